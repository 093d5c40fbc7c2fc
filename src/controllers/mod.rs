//! The Kubernetes controllers of Moorage's own kinds. The daemon starts them with [`PreparedControllers`],
//! and the HTTP API reads their caches through [`Context`]. They gather inputs, let `plan` make the
//! decisions, and call `delivery` to change clusters. A reconcile always reads its object again, so the work
//! queue holds only names and a restart needs no special handling.
//!
//! - One controller for each kind: `offering`, `addon`, `sync`, `installation`, `application`, `cluster` and
//!   `tenant`.
//! - Shared by Addons and Syncs: `owner`, `owned_installations` and `label_uses`.
//! - Caches and work queues: `runtime` holds them and runs the reconciles, `index` looks up cached objects,
//!   and `routing` and `git_webhook` decide which objects to enqueue.
//! - State that reconciles share: `credentials` (values to mask), `heartbeats` (last contact with each
//!   cluster) and `other_owners` (which objects the other Addons and Syncs want).
//! - Reporting: `events`, `metrics`, `change_feed`, `problem_list` and `resource_watchers`.
//! - Background tasks: `setup` (CRDs and other built-in objects), `admission` (the admission webhook) and
//!   `garbage_collection` (unused charts and sources).

mod addon;
pub mod admission;
mod application;
pub mod change_feed;
mod cluster;
mod credentials;
mod events;
mod garbage_collection;
mod git_webhook;
pub mod heartbeats;
mod index;
mod installation;
mod label_uses;
pub mod metrics;
mod offering;
mod other_owners;
mod owned_installations;
mod owner;
mod problem_list;
mod resource_watchers;
mod routing;
pub mod runtime;
mod setup;
mod sync;
mod tenant;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::{
    ResourceExt,
    runtime::{controller::Action, reflector::ObjectRef},
};
use tokio::task::AbortHandle;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::debug;

pub use self::runtime::informer::Informer;
use self::{
    heartbeats::Heartbeats,
    installation::{Backoffs, SecretsCache, Trackers},
    metrics::Metrics,
    resource_watchers::ResourceWatchers,
    runtime::runner::Runner,
    sync::Polls,
};
use crate::{
    api::{
        Addon, Application, Cluster, Installation, Offering, OwnerKind, Phase, Report, Reported, SyncObject,
        Tenant,
    },
    checks,
    clusters::{self, Kind, shared_watches::Watches},
    delivery::{self, Delivery},
    journal::{Entry, Journal},
    notify::Notifier,
    text::chain,
    time::{self, Backoff},
};

/// The interval at which an object is reconciled when nothing triggers it. Watches trigger all normal work,
/// so this only catches a change that they missed.
const RESYNC_INTERVAL: Duration = Duration::from_mins(10);
/// The backoff between reconciles of an object that keeps failing.
const FAILURE_BACKOFF: Backoff = Backoff { initial: Duration::from_secs(2), max: Duration::from_mins(1) };
/// How long running reconciles may continue after the daemon is told to stop.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(15);

/// The state that all controllers share: the caches, the work queues and everything that is remembered
/// between reconciles.
pub struct Context {
    pub delivery: Delivery,
    /// When the controllers started. Nothing was watched for some time before that.
    started: Timestamp,
    journal: Journal,
    pub notifier: Notifier,
    metrics: Arc<Metrics>,
    offerings: Informer<Offering>,
    pub addons: Informer<Addon>,
    pub clusters: Informer<Cluster>,
    pub installations: Informer<Installation>,
    pub syncs: Informer<SyncObject>,
    pub applications: Informer<Application>,
    /// The watches that Applications have on their clusters.
    application_watches: Watches<ObjectRef<Application>>,
    pub tenants: Informer<Tenant>,
    /// The watches that Installations have on their clusters.
    watches: Watches<ObjectRef<Installation>>,
    /// The watches on the appliance's own objects that Installations mirror to their clusters.
    mirror_watches: Watches<ObjectRef<Installation>>,
    expectations: owned_installations::Expectations,
    budgets: admission::Budgets,
    edits: admission::Edits,
    secrets: SecretsCache,
    credentials: credentials::CredentialsCache,
    backoffs: Backoffs,
    trackers: Arc<Trackers>,
    polls: Polls,
    other_owners: other_owners::OtherOwners,
    label_uses: label_uses::LabelUses,
    /// Triggers garbage collection. It is notified when a chart or a source may no longer be needed.
    garbage_collection_trigger: tokio::sync::Notify,
    pub changes: change_feed::ChangeFeed,
    pub heartbeats: Heartbeats,
    pub resource_watchers: ResourceWatchers,
}

/// The running controllers and their background tasks. Dropping this value aborts them all.
pub struct Controllers {
    pub context: Arc<Context>,
    runner: Runner,
    background: Vec<AbortOnDropHandle<()>>,
}

/// Controllers whose caches are filled, but which do not reconcile until [`Self::start`] is called.
pub struct PreparedControllers {
    context: Arc<Context>,
    built_ins: setup::BuiltIns,
    background: Vec<AbortOnDropHandle<()>>,
}

impl PreparedControllers {
    /// Installs Moorage's CRDs and fills the caches, and returns when both are ready. The admission webhook
    /// runs only if `admission` is given.
    pub async fn new(
        delivery: Delivery,
        journal: Journal,
        notifier: Notifier,
        metrics: Arc<Metrics>,
        admission: Option<admission::Identity>,
    ) -> Result<Self, clusters::Error> {
        let webhook = match admission {
            Some(identity) => Some(admission::Webhook::open(&delivery.appliance, identity).await?),
            None => None,
        };
        let mut built_ins = setup::BuiltIns::start(&delivery).await?;
        let (context, mut background) = routing::start(delivery, journal, notifier, metrics).await;
        tenant::receivers::load_all(&context).await;
        if let Some(webhook) = webhook {
            let configuration = webhook.configuration.clone();
            background.push(AbortOnDropHandle::new(tokio::spawn(webhook.serve(context.clone()))));
            built_ins.register_webhook(&context.delivery.appliance, configuration).await?;
        }
        Ok(Self { context, built_ins, background })
    }

    /// Starts the controller of each kind, and the background tasks.
    pub fn start(self) -> Controllers {
        let Self { context, built_ins, mut background } = self;
        background.push(AbortOnDropHandle::new(tokio::spawn(built_ins.keep_restored(context.clone()))));
        background.push(AbortOnDropHandle::new(tokio::spawn(resource_watchers::run(context.clone()))));
        background.push(AbortOnDropHandle::new(tokio::spawn(tenant::routing::watch_provisioned_objects(
            context.clone(),
        ))));
        background.push(AbortOnDropHandle::new(tokio::spawn(garbage_collection::run(context.clone()))));
        let mut runner = Runner::new(context.clone());
        runner.start(|all| &all.offerings, offering::reconcile, |_| None);
        runner.start(|all| &all.addons, addon::reconcile, |_| Some(""));
        runner.start(|all| &all.installations, installation::reconcile, |one| Some(&one.spec.cluster));
        runner.start(|all| &all.syncs, sync::reconcile, |_| None);
        runner.start(|all| &all.applications, application::reconcile, |_| None);
        runner.start(|all| &all.clusters, cluster::reconcile, |_| None);
        runner.start(|all| &all.tenants, tenant::reconcile, |_| None);
        Controllers { context, runner, background }
    }
}

impl Controllers {
    /// Aborts every running reconcile, and its `helm` process, when `signal` is cancelled. This works even
    /// while the task that owns the controllers is busy.
    pub fn abort_on(&mut self, signal: CancellationToken) {
        let abort_handles = self.runner.abort_handles.clone();
        self.background.push(AbortOnDropHandle::new(tokio::spawn(async move {
            signal.cancelled().await;
            abort_handles.iter().for_each(AbortHandle::abort);
        })));
    }

    /// Stops the controllers, after giving running reconciles [`DRAIN_TIMEOUT`] to finish. The next start
    /// resumes any work that was interrupted.
    pub async fn stop(mut self) {
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, self.runner.drain()).await;
    }
}

/// Returns the name by which the journal refers to an object: `<kind>/<namespace>/<name>`.
pub fn journal_subject<K: Kind>(object: &K) -> String {
    format!(
        "{}/{}/{}",
        K::kind(&()).to_lowercase(),
        object.namespace().unwrap_or_default(),
        object.name_any()
    )
}

impl Context {
    /// Returns how many Installations have been reconciled since the start and have objects that are watched
    /// for drift.
    pub fn watched_installations(&self) -> usize {
        self.trackers.watched()
    }

    /// Enqueues an Addon or a Sync.
    fn enqueue_owner(&self, kind: OwnerKind, namespace: Option<&str>, name: &str) {
        match kind {
            OwnerKind::Addon => self.addons.enqueue(namespace, name),
            OwnerKind::Sync => self.syncs.enqueue(namespace, name),
        }
    }

    /// Makes the Syncs that have this index key poll their sources at once.
    fn poll_syncs(&self, key: &index::Key) {
        self.syncs.index.find(key).iter().for_each(|sync| self.polls.request_poll(sync));
        self.syncs.enqueue_by(key);
    }

    /// Drops everything that is kept in memory for an Installation.
    fn forget_installation(&self, installation: &Installation) {
        let reference = ObjectRef::from_obj(installation);
        self.watches.unsubscribe(&reference);
        self.mirror_watches.unsubscribe(&reference);
        self.trackers.remove(&reference);
        self.secrets.forget(installation);
        self.backoffs.clear(installation);
    }

    /// Deletes the check Jobs of owners that are being removed. If the cluster is not Ready, or the appliance
    /// is in read-only mode, the Jobs are left to expire, so that they never delay the removal.
    async fn delete_check_jobs(&self, cluster: Option<&Cluster>, owners: &[String]) {
        let is_usable = |one: &&Cluster| {
            one.current_phase() == Phase::Ready && !self.delivery.fencing_identity.is_read_only
        };
        let Some(cluster) = cluster.filter(is_usable) else { return };
        let cleared = async {
            let connection = self.delivery.connect(cluster).await?;
            for owner in owners {
                checks::clear_jobs(&connection, owner).await?;
            }
            Ok::<_, delivery::Error>(())
        };
        if let Err(error) = cleared.await {
            debug!(cluster = cluster.name_any(), "cannot delete the Jobs of checks: {}", chain(&error));
        }
    }

    /// Adds a journal entry if an object's phase or reason has changed. A change of the message alone is not
    /// recorded.
    async fn journal_report_change<K: Kind>(&self, object: &K, before: Option<&Report>, after: &Report) {
        if before.is_none_or(|before| (before.phase, &before.reason) != (after.phase, &after.reason)) {
            self.journal.record(Entry::new(journal_subject(object), &after.reason, &after.message)).await;
        }
    }
}

/// Returns the action that requeues an object after `interval`, or at the report's deadline if that is
/// sooner.
fn requeue_for(report: &Report, interval: Duration) -> Action {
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
