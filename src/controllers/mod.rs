//! The controllers. Each pass reads its object afresh, so a wake-up carries nothing and a restart is ordinary.

mod addon;
mod application;
mod board;
mod brood;
mod cache;
mod cluster;
mod events;
mod installation;
mod lookouts;
pub mod metrics;
mod owner;
mod queue;
mod routing;
pub mod setup;
pub mod sightings;
mod sync;
mod tenant;
mod webhook;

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
        reflector::{ObjectRef, Store},
    },
};
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::{debug, warn};

use self::{
    installation::{Setbacks, Trackers},
    lookouts::Lookouts,
    metrics::Metrics,
    queue::Queue,
    sightings::Sightings,
    sync::Polls,
};
use crate::{
    api::{Addon, Application, Cluster, Installation, Offering, Phase, Report, Reported, SyncObject, Tenant},
    checks,
    clusters::{self, Kind, watches::Watches},
    delivery::{self, Delivery},
    journal::{Entry, Journal},
    notify::Notifier,
    support::{chain, time, turns::Turns},
};

/// Watches drive everything. This only catches what they might miss.
const SAFETY_NET: Duration = Duration::from_mins(10);
/// Of each kind, so that a flood of work in one restricted namespace queues behind itself.
const MOST_PASSES_PER_TENANT: usize = 16;
/// How long a running helm may go on when the daemon stops.
const DRAIN: Duration = Duration::from_secs(15);

/// One kind's cache, and the objects of it that are due for a pass.
pub struct Watched<K: Kind> {
    pub cache: Store<K>,
    queue: Arc<Queue<K>>,
}

pub struct Context {
    pub delivery: Delivery,
    journal: Journal,
    pub notifier: Notifier,
    metrics: Arc<Metrics>,
    offerings: Store<Offering>,
    pub addons: Watched<Addon>,
    pub clusters: Watched<Cluster>,
    pub installations: Watched<Installation>,
    pub syncs: Watched<SyncObject>,
    pub applications: Watched<Application>,
    /// On each Application's cluster.
    application_watches: Watches<ObjectRef<Application>>,
    pub tenants: Watched<Tenant>,
    /// On each Installation's cluster.
    watches: Watches<ObjectRef<Installation>>,
    /// On the appliance, for the objects that Installations mirror.
    mirrors: Watches<ObjectRef<Installation>>,
    broods: brood::Broods,
    setbacks: Setbacks,
    trackers: Arc<Trackers>,
    polls: Polls,
    pub sightings: Sightings,
    pub lookouts: Lookouts,
}

pub struct Controllers {
    pub context: Arc<Context>,
    stop: CancellationToken,
    passes: JoinSet<()>,
    halts: Vec<AbortHandle>,
    background: Vec<AbortOnDropHandle<()>>,
}

impl Controllers {
    /// Returns once Moorage's kinds are served and every cache is full.
    pub async fn start(
        delivery: Delivery,
        journal: Journal,
        notifier: Notifier,
        metrics: Arc<Metrics>,
    ) -> Result<Self, clusters::Error> {
        let keeper = setup::Keeper::start(&delivery).await?;
        let (context, mut background) = routing::start(delivery, journal, notifier, metrics).await;
        background.push(AbortOnDropHandle::new(tokio::spawn(keeper.keep(context.clone()))));
        background.push(AbortOnDropHandle::new(tokio::spawn(lookouts::keep(context.clone()))));
        background
            .push(AbortOnDropHandle::new(tokio::spawn(tenant::routes::follow_furniture(context.clone()))));
        let (stop, mut passes) = (CancellationToken::new(), JoinSet::new());
        let halts = vec![
            passes.spawn(drive(context.clone(), |context| &context.addons, addon::reconcile, stop.clone())),
            passes.spawn(drive(context.clone(), |context| &context.tenants, tenant::reconcile, stop.clone())),
            passes.spawn(drive(context.clone(), |context| &context.syncs, sync::reconcile, stop.clone())),
            passes.spawn(drive(
                context.clone(),
                |context| &context.applications,
                application::reconcile,
                stop.clone(),
            )),
            passes.spawn(drive(
                context.clone(),
                |context| &context.clusters,
                cluster::reconcile,
                stop.clone(),
            )),
            passes.spawn(drive(
                context.clone(),
                |context| &context.installations,
                installation::reconcile,
                stop.clone(),
            )),
        ];
        Ok(Self { context, stop, passes, halts, background })
    }

    /// Ends every pass where it is, and its helm, however busy the task that owns the controllers is then.
    pub fn halt_on(&mut self, signal: CancellationToken) {
        let halts = self.halts.clone();
        self.background.push(AbortOnDropHandle::new(tokio::spawn(async move {
            signal.cancelled().await;
            halts.iter().for_each(AbortHandle::abort);
        })));
    }

    /// Lets passes finish for a while. What is cut short, the next start takes up.
    pub async fn stop(mut self) {
        self.stop.cancel();
        for _ in 0..2 {
            let _ =
                tokio::time::timeout(DRAIN, async { while self.passes.join_next().await.is_some() {} }).await;
            self.context.delivery.helm.interrupt();
        }
    }
}

/// Runs passes for one kind: one at a time for each object, and any number side by side.
async fn drive<K: Kind, Pass: Future<Output = Result<Action, clusters::Error>> + Send + 'static>(
    context: Arc<Context>,
    watched: fn(&Context) -> &Watched<K>,
    reconcile: fn(K, Arc<Context>) -> Pass,
    stop: CancellationToken,
) {
    let turns = Arc::new(Turns::new(MOST_PASSES_PER_TENANT));
    let Watched { cache, queue } = watched(&context);
    let mut just_listed: HashSet<_> = cache.state().iter().map(|object| object.uid()).collect();
    let pass = move |cached: Arc<K>, context: Arc<Context>| {
        let (turns, is_first) = (turns.clone(), just_listed.remove(&cached.uid()));
        let work = async move {
            let turn = match cached
                .namespace()
                .filter(|namespace| context.delivery.clusters.is_restricted(namespace))
            {
                Some(tenant) => Some(turns.take(tenant).await),
                None => None,
            };
            let began = Instant::now();
            // The cache may lag behind this controller's own last write, or have aged in the wait for a turn.
            let object = match is_first && turn.is_none() {
                true => Some(Arc::unwrap_or_clone(cached)),
                false => {
                    let (namespace, name) = (cached.meta().namespace.as_deref(), cached.name_any());
                    context.delivery.appliance.fetch(namespace, &name).await?
                }
            };
            let result = match object {
                Some(object) => reconcile(object, context.clone()).await,
                None => Ok(Action::await_change()),
            };
            context.metrics.passed(&K::kind(&()), began.elapsed(), result.is_ok());
            result
        };
        // A task of its own, so that a slow or panicking pass affects no other.
        let task = AbortOnDropHandle::new(tokio::spawn(work));
        Box::pin(async { task.await.unwrap_or(Ok(Action::requeue(Duration::from_mins(1)))) })
    };
    let retry = |object: Arc<K>, error: &clusters::Error, _| {
        if error.is_conflict() || error.code() == Some(404) {
            debug!(subject = subject(&*object), "it changed meanwhile");
            return Action::requeue(Duration::from_millis(100));
        }
        warn!(subject = subject(&*object), "{}", chain(error));
        Action::requeue(Duration::from_secs(2))
    };
    let due = queue.clone().into_stream().take_until(stop.cancelled_owned()).map(Ok::<_, Infallible>);
    applier(pass, retry, context.clone(), cache.clone(), due, Config::default()).count().await;
}

/// An object as the journal names it.
pub fn subject<K: Kind>(object: &K) -> String {
    format!(
        "{}/{}/{}",
        K::kind(&()).to_lowercase(),
        object.namespace().unwrap_or_default(),
        object.name_any()
    )
}

impl Context {
    /// How many have been looked at since the start, and have objects that are watched for drift.
    pub fn watched_installations(&self) -> usize {
        self.trackers.watched()
    }

    /// Drops all that is kept in memory for an Installation.
    fn forget(&self, installation: &Installation) {
        let reference = ObjectRef::from_obj(installation);
        self.watches.unsubscribe(&reference);
        self.mirrors.unsubscribe(&reference);
        self.trackers.remove(&reference);
        self.setbacks.clear(installation);
    }

    /// Deletes the Jobs of checks whose owner is leaving, if that holds no one up. Otherwise they expire.
    async fn clear_jobs(&self, cluster: Option<&Cluster>, owners: &[String]) {
        let is_at_hand =
            |one: &&Cluster| one.current_phase() == Phase::Ready && !self.delivery.mastery.is_held;
        let Some(cluster) = cluster.filter(is_at_hand) else { return };
        let cleared = async {
            let connection = self.delivery.connect(cluster).await?;
            for owner in owners {
                checks::clear_jobs(&connection, owner).await?;
            }
            Ok::<_, delivery::Error>(())
        };
        if let Err(error) = cleared.await {
            debug!(cluster = cluster.name_any(), "the Jobs of checks stay: {}", chain(&error));
        }
    }

    /// Records a change of phase or reason. A change of wording is not history.
    async fn note<K: Kind>(&self, object: &K, before: Option<&Report>, after: &Report) {
        if before.is_none_or(|before| (before.phase, &before.reason) != (after.phase, &after.reason)) {
            self.journal.record(Entry::new(subject(object), &after.reason, &after.message)).await;
        }
    }
}

/// Comes back after `interval`, or at the report's deadline if that is sooner.
fn next_pass(report: &Report, interval: Duration) -> Action {
    let now = time::now();
    let deadline =
        report.deadline.filter(|deadline| *deadline > now).map(|deadline| time::between(now, deadline));
    let overdue = report.deadline.is_some_and(|deadline| deadline <= now) && report.phase() != Phase::Failed;
    Action::requeue(if overdue {
        Duration::ZERO
    } else {
        deadline.map_or(interval, |deadline| deadline.min(interval))
    })
}
