//! Runs the reconciles of each kind: one at a time for each object, and many objects in parallel. It takes
//! objects from `queue`, applies the concurrency limits and tenants' CPU throttles, and calls the kind's
//! `reconcile` function. It retries a failed reconcile with backoff.

use std::{
    collections::{HashMap, HashSet},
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
use parking_lot::Mutex;
use serde_json::json;
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::{Instrument, debug, info_span, warn};

use super::{in_flight::InFlightGuard, informer::Informer};
use crate::{
    api::{self, Addon, Application, Cluster, Installation, Offering, Reported, SyncObject, Tenant},
    clusters::{Error, Kind},
    concurrency::keyed_semaphore::KeyedSemaphore,
    controllers::{Context, journal_subject},
    text::chain,
    time::Backoff,
    work::{self, Abandoned, Scope, json_size::JsonSize},
};

/// The maximum number of concurrent reconciles in one concurrency group. Many more would overload the API
/// servers until every request timed out.
const MAX_CONCURRENT: usize = 16;
/// After this time a reconcile is assumed to be waiting for something, and gives its permit to the next one.
const MAX_PERMIT_TIME: Duration = Duration::from_secs(10);

/// The approximate time that the daemon and the API server spend on a reconcile that has nothing to do.
const USUAL_COST: Duration = Duration::from_millis(15);

/// The backoff after a conflict. It starts short, because a first conflict only means that someone else has
/// just written the object.
const AFTER_CONFLICT: Backoff = Backoff { initial: Duration::from_millis(100), max: Duration::from_mins(1) };
const AFTER_FAILURE: Backoff = Backoff { initial: Duration::from_secs(1), max: Duration::from_mins(1) };

/// The controller task of each kind. Dropping this value aborts the tasks and their reconciles.
pub struct Runner {
    context: Arc<Context>,
    stop: CancellationToken,
    tasks: JoinSet<()>,
    pub abort_handles: Vec<AbortHandle>,
}

impl Runner {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, stop: CancellationToken::new(), tasks: JoinSet::new(), abort_handles: Vec::new() }
    }

    /// Starts the controller of one kind. `concurrency_group` returns the group, within its namespace, whose
    /// concurrency limit an object shares. It returns `None` for no limit, which suits reconciles that mostly
    /// wait.
    pub fn start<K: Reconciled, Fut: Future<Output = Result<Action, Error>> + Send + 'static>(
        &mut self,
        informer: fn(&Context) -> &Informer<K>,
        reconcile: fn(K, Arc<Context>) -> Fut,
        concurrency_group: fn(&K) -> Option<&str>,
    ) {
        let context = self.context.clone();
        let stop = self.stop.clone();
        let permits = KeyedSemaphore::new(MAX_CONCURRENT);
        let (failures, reported) = Default::default();
        let controller =
            Controller { context, stop, informer, reconcile, concurrency_group, permits, failures, reported };
        self.abort_handles.push(self.tasks.spawn(Arc::new(controller).run()));
    }

    /// Stops starting reconciles, and waits for the running ones.
    pub async fn drain(&mut self) {
        self.stop.cancel();
        while self.tasks.join_next().await.is_some() {}
    }
}

/// A kind that has a controller.
pub trait Reconciled: Kind + Reported {
    /// Returns the namespace whose work the object's reconcile counts as.
    fn charged_namespace(&self) -> Option<String> {
        self.namespace()
    }

    /// Returns whether the object's reconcile will only release or delete it.
    fn will_only_release(&self, _: &Context) -> bool {
        self.is_leaving()
    }
}

impl Reconciled for Offering {}
impl Reconciled for Addon {}
impl Reconciled for SyncObject {}
impl Reconciled for Application {}
impl Reconciled for Cluster {}

impl Reconciled for Tenant {
    fn charged_namespace(&self) -> Option<String> {
        Some(self.name_any())
    }
}

impl Reconciled for Installation {
    fn will_only_release(&self, context: &Context) -> bool {
        let cluster = ObjectRef::new(&self.spec.cluster).within(&self.namespace().unwrap_or_default());
        self.is_leaving() || context.clusters.cache.get(&cluster).is_none_or(|cluster| cluster.is_deleting())
    }
}

/// The controller of one kind.
struct Controller<K: Kind, Fut> {
    context: Arc<Context>,
    stop: CancellationToken,
    informer: fn(&Context) -> &Informer<K>,
    reconcile: fn(K, Arc<Context>) -> Fut,
    concurrency_group: fn(&K) -> Option<&str>,
    /// The permits to reconcile, by namespace and concurrency group.
    permits: KeyedSemaphore<(String, String)>,
    /// The number of consecutive failed reconciles of each object.
    failures: Mutex<HashMap<ObjectRef<K>, u32>>,
    /// For each unreadable object, the resource version at which its status already says so.
    reported: Mutex<HashMap<ObjectRef<K>, Option<String>>>,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Api(#[from] Error),
    #[error(transparent)]
    Abandoned(#[from] Abandoned),
    #[error("its reconcile has panicked")]
    Panic,
}

impl<K: Reconciled, Fut: Future<Output = Result<Action, Error>> + Send + 'static> Controller<K, Fut> {
    async fn run(self: Arc<Self>) {
        let Informer { cache, queue, .. } = (self.informer)(&self.context);
        let mut just_listed: HashSet<_> = cache.state().iter().map(|object| object.uid()).collect();
        let reconcile_once = |cached: Arc<K>, this: Arc<Self>| {
            let is_first = just_listed.remove(&cached.uid());
            let span = info_span!(
                "reconcile",
                kind = %K::kind(&()),
                namespace = cached.meta().namespace.as_deref().map(tracing::field::display),
                name = %cached.name_any(),
            );
            let reconcile = async move { this.reconcile_with_limits(&cached, is_first).await };
            // Each reconcile has its own task, so that one that is slow or panics affects no other.
            let task = AbortOnDropHandle::new(tokio::spawn(reconcile.instrument(span)));
            Box::pin(async { task.await.unwrap_or(Err(Failure::Panic)) })
        };
        let retry = |object: Arc<K>, failure: &Failure, this: Arc<Self>| this.retry(&object, failure);
        let queued = queue.clone().into_stream().take_until(self.stop.clone().cancelled_owned());
        applier(
            reconcile_once,
            retry,
            self.clone(),
            cache.clone(),
            queued.map(Ok::<_, Infallible>),
            Config::default(),
        )
        .count()
        .await;
    }

    /// Waits for a permit, and then reconciles the object within its tenant's CPU and memory limits.
    /// `is_first` is true for the first reconcile of an object that existed at the start.
    async fn reconcile_with_limits(&self, cached: &K, is_first: bool) -> Result<Action, Failure> {
        let key = ObjectRef::from_obj(cached);
        let namespace = cached.charged_namespace();
        let informer = (self.informer)(&self.context);
        let superseded = self.stop.child_token();
        let entry = informer.in_flight.register(cached, superseded.clone());
        informer.cache.get(&key).iter().for_each(|latest| informer.in_flight.cancel_if_outdated(latest));
        let tenant = namespace.as_deref().filter(|name| self.context.delivery.clusters.is_restricted(name));
        // The reconcile of a Tenant itself is not throttled. It is what suspends the tenant, so it must not
        // queue behind the tenant's other work.
        let cpu_throttle =
            tenant.map(|name| self.context.cpu_throttle_of(name)).filter(|_| cached.namespace().is_some());
        if let Some(cpu_throttle) = cpu_throttle.as_ref().filter(|_| is_first && !cached.is_deleting()) {
            // Spread out the first reconciles, because a start enqueues all objects at once. An object that
            // changes meanwhile skips the wait.
            superseded
                .run_until_cancelled(cpu_throttle.stagger(USUAL_COST))
                .await
                .ok_or(Abandoned::Superseded)?;
        }
        // A tenant has one group and keeps each permit until the reconcile ends, so that its load delays only
        // itself. Objects that are being released or deleted have a second group.
        let concurrency_group = match tenant {
            Some(_) => Some(if cached.will_only_release(&self.context) { "leaving" } else { "" }),
            None => (self.concurrency_group)(cached),
        };
        let permit =
            async { Some(self.permits.acquire((namespace.clone()?, concurrency_group?.into())).await) };
        let permit = work::run(None, superseded.clone(), work::interruptible(permit)).await?;
        // The reconcile of a Tenant also has its own memory share, for the same reason.
        let share =
            tenant.map(|name| if cpu_throttle.is_some() { name.to_owned() } else { format!("{name}/own") });
        let scope = Scope::throttled(share.as_deref(), cpu_throttle, superseded);
        // The future is large, so it is created only after the permit is acquired.
        let reconcile_once = Box::pin(scope.run(async {
            if tenant.is_some() {
                // Every request for a large object is expensive for the API server, so reserve its size
                // before the first one.
                work::reserve(parsed_size(cached)).await;
            }
            self.reconcile_once(&key, &entry, is_first).await
        }));
        let action = match permit {
            Some(permit) if tenant.is_none() => permit.hold_at_most(MAX_PERMIT_TIME, reconcile_once).await,
            _permit => reconcile_once.await,
        }??;
        self.failures.lock().remove(&key);
        Ok(action)
    }

    /// Reads the object and calls the kind's `reconcile` function.
    async fn reconcile_once(
        &self,
        key: &ObjectRef<K>,
        entry: &InFlightGuard<'_, K>,
        is_first: bool,
    ) -> Result<Action, Error> {
        let began = Instant::now();
        let context = &self.context;
        // Only the first reconcile may use the cache. Later, the cache may lag behind this controller's own
        // last write.
        let object = match is_first {
            true => (self.informer)(context).cache.get(key).map(Arc::unwrap_or_clone),
            false => context.delivery.appliance.fetch(key.namespace.as_deref(), &key.name).await?,
        };
        object.iter().for_each(|object| entry.set_generation(object));
        let result = match object {
            Some(object) if api::unreadable(&object).is_some() && !object.will_only_release(context) => {
                self.report_unreadable(&object).await
            }
            Some(object) => (self.reconcile)(object, context.clone()).await,
            None => Ok(Action::await_change()),
        };
        context.metrics.record_reconcile(&K::kind(&()), began.elapsed(), result.is_ok());
        result
    }

    /// Stores the status that decoding gave to an unreadable object, so that kubectl shows the error. If the
    /// stored status was the unreadable part, this repairs the object.
    async fn report_unreadable(&self, object: &K) -> Result<Action, Error> {
        let key = ObjectRef::from_obj(object);
        // An unreadable object may be large, so even a write that changes nothing is expensive.
        if self.reported.lock().get(&key) == Some(&object.resource_version()) {
            return Ok(Action::await_change());
        }
        warn!(subject = journal_subject(object), "{}", object.latest_report().message);
        let written = self.context.delivery.appliance.set_status(object, &json!(object)["status"]).await?;
        if api::unreadable(&written).is_none() {
            return Ok(Action::requeue(Duration::ZERO));
        }
        let mut reported = self.reported.lock();
        reported.retain(|key, _| self.exists(key));
        reported.insert(key, written.resource_version());
        Ok(Action::await_change())
    }

    fn exists(&self, key: &ObjectRef<K>) -> bool {
        (self.informer)(&self.context).cache.get(key).is_some()
    }

    fn retry(&self, object: &K, failure: &Failure) -> Action {
        let backoff = match failure {
            Failure::Abandoned(Abandoned::Superseded) => return Action::requeue(AFTER_CONFLICT.initial),
            Failure::Api(error) if matches!(error.code(), Some(404 | 409)) => AFTER_CONFLICT,
            _ => AFTER_FAILURE,
        };
        let mut failures = self.failures.lock();
        failures.retain(|key, _| self.exists(key));
        let consecutive = failures.entry(ObjectRef::from_obj(object)).or_default();
        *consecutive = consecutive.saturating_add(1);
        let pause = backoff.after(*consecutive);
        if pause < AFTER_FAILURE.initial {
            debug!(subject = journal_subject(object), "the object changed during its reconcile");
        } else {
            warn!(subject = journal_subject(object), "{}", chain(failure));
        }
        Action::requeue(pause)
    }
}

fn parsed_size(object: &impl Kind) -> usize {
    JsonSize::of_json(&serde_json::to_string(object).unwrap_or_default()).parsed_size()
}
