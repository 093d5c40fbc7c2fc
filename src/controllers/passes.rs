//! Running one kind's passes: one at a time for each object, and many side by side.

use std::{
    collections::HashSet,
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::StreamExt;
use kube::{
    ResourceExt,
    runtime::{
        applier,
        controller::{Action, Config},
        reflector::ObjectRef,
    },
};
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::{debug, warn};

use super::{Context, Watched, subject};
use crate::{
    clusters::{Error, Kind},
    support::{chain, turns::Turns},
};

/// In one lane. Far more would only crowd the API servers until every request timed out.
const MOST_AT_ONCE: usize = 16;
/// A pass that takes longer is waiting for something, and makes way.
const LONGEST_TURN: Duration = Duration::from_secs(10);

/// A task for each kind. Dropping it ends them, and their passes.
pub(super) struct Drivers {
    context: Arc<Context>,
    stop: CancellationToken,
    tasks: JoinSet<()>,
    pub halts: Vec<AbortHandle>,
}

impl Drivers {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, stop: CancellationToken::new(), tasks: JoinSet::new(), halts: Vec::new() }
    }

    /// `lane` says where in its namespace an object queues. Passes that mostly wait for others need not.
    pub fn start<K: Kind, Pass: Future<Output = Result<Action, Error>> + Send + 'static>(
        &mut self,
        watched: fn(&Context) -> &Watched<K>,
        reconcile: fn(K, Arc<Context>) -> Pass,
        lane: fn(&K) -> Option<&str>,
    ) {
        let controller = Controller { watched, reconcile, lane };
        self.halts.push(self.tasks.spawn(controller.drive(self.context.clone(), self.stop.clone())));
    }

    /// Takes no more work, and waits for what is under way.
    pub async fn drain(&mut self) {
        self.stop.cancel();
        while self.tasks.join_next().await.is_some() {}
    }
}

struct Controller<K: Kind, Pass> {
    watched: fn(&Context) -> &Watched<K>,
    reconcile: fn(K, Arc<Context>) -> Pass,
    lane: fn(&K) -> Option<&str>,
}

impl<K: Kind, Pass: Future<Output = Result<Action, Error>> + Send + 'static> Controller<K, Pass> {
    async fn drive(self, context: Arc<Context>, stop: CancellationToken) {
        let (this, turns) = (Arc::new(self), Arc::new(Turns::new(MOST_AT_ONCE)));
        let Watched { cache, queue } = (this.watched)(&context);
        let mut just_listed: HashSet<_> = cache.state().iter().map(|object| object.uid()).collect();
        let pass = move |cached: Arc<K>, context: Arc<Context>| {
            let (this, turns, is_first) = (this.clone(), turns.clone(), just_listed.remove(&cached.uid()));
            let work = async move {
                let namespace = cached.namespace().unwrap_or_default();
                let is_restricted = context.delivery.clusters.is_restricted(&namespace);
                // Made only when its turn has come, since a pass is large.
                let pass = || Box::pin(this.pass(ObjectRef::from_obj(&*cached), is_first, context));
                match (this.lane)(&cached) {
                    // A tenant has one lane and keeps its turns, so that its flood queues behind itself.
                    _ if is_restricted => {
                        let _turn = turns.take((namespace, String::new())).await;
                        pass().await
                    }
                    Some(lane) => {
                        turns.take((namespace, lane.into())).await.lapsing(LONGEST_TURN, pass()).await
                    }
                    None => pass().await,
                }
            };
            // A task of its own, so that a slow or panicking pass affects no other.
            let task = AbortOnDropHandle::new(tokio::spawn(work));
            Box::pin(async { task.await.unwrap_or(Ok(Action::requeue(Duration::from_mins(1)))) })
        };
        let due = queue.clone().into_stream().take_until(stop.cancelled_owned()).map(Ok::<_, Infallible>);
        applier(pass, retry, context.clone(), cache.clone(), due, Config::default()).count().await;
    }

    async fn pass(&self, key: ObjectRef<K>, is_first: bool, context: Arc<Context>) -> Result<Action, Error> {
        let began = Instant::now();
        // Later, the cache may lag behind this controller's own last write.
        let object = match is_first {
            true => (self.watched)(&context).cache.get(&key).map(Arc::unwrap_or_clone),
            false => context.delivery.appliance.fetch(key.namespace.as_deref(), &key.name).await?,
        };
        let result = match object {
            Some(object) => (self.reconcile)(object, context.clone()).await,
            None => Ok(Action::await_change()),
        };
        context.metrics.passed(&K::kind(&()), began.elapsed(), result.is_ok());
        result
    }
}

fn retry<K: Kind>(object: Arc<K>, error: &Error, _: Arc<Context>) -> Action {
    if error.is_conflict() || error.code() == Some(404) {
        debug!(subject = subject(&*object), "it changed meanwhile");
        return Action::requeue(Duration::from_millis(100));
    }
    warn!(subject = subject(&*object), "{}", chain(error));
    Action::requeue(Duration::from_secs(2))
}
