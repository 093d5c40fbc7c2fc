//! The Installation controller, which brings one Addon or Sync on one cluster to its goal. It runs a loop:
//! [`plan::decide`] chooses the next action, this module carries it out, and the result is the input to the
//! next decision.
//!
//! - The loop: `observe` reads what the state machine asks for, `execute` runs its steps, and `status` stores
//!   the result.
//! - Individual steps: `preconditions`, `hooks`, `jobs`, `health`, `stuck_pods`, `failed_pods` and
//!   `ownership_transfer`.
//! - Guards: `enrolment` (the cluster's identity), `budget` (tenants' limits) and `masking` (secrets in
//!   messages).
//! - State between reconciles: `backoff` and `trackers`.

mod backoff;
mod budget;
mod enrolment;
mod execute;
mod failed_pods;
mod health;
mod hooks;
mod jobs;
mod masking;
mod observe;
mod ownership_transfer;
mod preconditions;
mod status;
mod stuck_pods;
mod trackers;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

pub(super) use backoff::Backoffs;
use jiff::Timestamp;
use kube::{
    ResourceExt,
    runtime::{controller::Action as Requeue, reflector::ObjectRef},
};
pub(super) use masking::SecretsCache;
use tracing::{Instrument, debug_span};
pub(super) use trackers::Trackers;

use self::{observe::ClusterAccess, status::Progress};
use super::{Context, Informer, RESYNC_INTERVAL, events::installation_status_id, requeue_for};
use crate::{
    api::{Attempt, Cluster, Goal, Installation, InstallationOwner, OwnerKind, Phase, Reported},
    checks,
    clusters::{self, Connection, Kind, shared_watches::Subscriptions},
    delivery::{DesiredState, Error, Target, Update},
    plan::{
        installation::{self as plan, Action, Ending, Observed, UnmanagedReason},
        outcome::Outcome,
        rollout::installations::is_own,
    },
    time,
};

pub(super) async fn reconcile(
    installation: Installation,
    context: Arc<Context>,
) -> Result<Requeue, clusters::Error> {
    context.notifier.commit_staged(&installation_status_id(&installation, installation.report())).await;
    let appliance = &context.delivery.appliance;
    if !installation.is_deleting() && is_orphan(&installation, &context).await? {
        appliance.remove(&installation).await?;
        return Ok(Requeue::await_change());
    }
    let mut progress = Progress::new(appliance.add_finalizer(installation).await?, context.clone());
    let mut interval = RESYNC_INTERVAL;
    if !progress.installation.is_finished() {
        let outcome = advance(&mut progress).await;
        interval = progress.interval_after(&outcome);
        if let Some(latest) = &mut progress.status.attempts.attempt {
            checks::reset_periods_if_skipped(&mut latest.checks, &outcome);
        }
        progress.report(outcome).await?;
    }
    if progress.status.report.phase() == Phase::Unmanaged {
        context.forget_installation(&progress.installation);
        if progress.installation.is_deleting() {
            appliance.remove_finalizer(&progress.installation).await?;
        }
        return Ok(Requeue::await_change());
    }
    Ok(requeue_for(&progress.status.report, interval))
}

/// Returns whether the Installation's owner no longer exists. That happens when someone removes the owner's
/// finalizer by hand.
async fn is_orphan(installation: &Installation, context: &Context) -> Result<bool, clusters::Error> {
    async fn is_missing<P: InstallationOwner + Kind>(
        owners: &Informer<P>,
        installation: &Installation,
        appliance: &Connection,
    ) -> Result<bool, clusters::Error> {
        let namespace = installation.namespace().unwrap_or_default();
        let name = &installation.spec.owner.name;
        let cached = owners.cache.get(&ObjectRef::new(name).within(&namespace));
        if cached.is_some_and(|owner| is_own(&*owner, installation)) {
            return Ok(false);
        }
        let stored = appliance.fetch::<P>(Some(&namespace), name).await?;
        Ok(!stored.is_some_and(|owner| is_own(&owner, installation)))
    }
    match installation.spec.owner.kind {
        OwnerKind::Addon => is_missing(&context.addons, installation, &context.delivery.appliance).await,
        OwnerKind::Sync => is_missing(&context.syncs, installation, &context.delivery.appliance).await,
    }
}

/// Connects to the cluster, runs the state machine until it has an outcome, and registers the watches for the
/// next reconcile.
async fn advance(progress: &mut Progress) -> Outcome {
    let context = progress.context.clone();
    let installation = progress.installation.clone();
    let cluster =
        context.clusters.cache.get(&ObjectRef::new(&installation.spec.cluster).within(&progress.namespace));
    let observed = Observed { goal: plan::goal(&installation, cluster.as_deref()), ..Observed::default() };
    let cluster = match (plan::decide(&installation, &progress.status, &observed, time::now()), cluster) {
        (Action::Connect, Some(cluster)) => cluster,
        (action, cluster) => {
            if observed.goal != Goal::Abandoned && progress.attempt().is_some_and(Attempt::has_jobs) {
                context
                    .delete_check_jobs(cluster.as_deref(), std::slice::from_ref(&installation.spec.owner.uid))
                    .await;
            }
            let reason =
                if let Action::StopManaging(reason) = action { reason } else { UnmanagedReason::Abandoned };
            return reason.apply_to(&mut progress.status);
        }
    };
    let link = match progress.connect(&cluster, observed.goal).await {
        Ok(Ok(link)) => link,
        Ok(Err(wait)) => return wait,
        Err(error) => {
            return progress.record_failure(&error, observed.goal, error.ending()).outcome().clone();
        }
    };
    let ClusterAccess { connection, access, fencing_error } = link;
    let rollback_installation = OnceLock::new();
    let mut reconcile = Reconcile {
        target: context.target(&installation, connection),
        observed: Observed { access: Some(access), ..observed },
        progress,
        context: &context,
        installation: &installation,
        rollback_installation: &rollback_installation,
        cluster: &cluster,
        fencing_error,
        subscriptions: Subscriptions::new(),
        spec_error: None,
        wanted: None,
        update: None,
    };
    let outcome = reconcile.run().await;
    reconcile.delete_check_jobs().await;
    let reference = ObjectRef::from_obj(&installation);
    context.trackers.watch(&reference, &reconcile.target.applier, &mut reconcile.subscriptions);
    context.watches.subscribe(&reference, &reconcile.target.applier.cluster, reconcile.subscriptions);
    outcome
}

/// The state of one reconcile of an Installation, from the moment it has a connection to the cluster.
struct Reconcile<'a> {
    progress: &'a mut Progress,
    context: &'a Context,
    /// The Installation to reconcile. During a rollback, this has the spec of the last good revision.
    installation: &'a Installation,
    /// Owns the value that `installation` refers to during a rollback.
    rollback_installation: &'a OnceLock<Installation>,
    cluster: &'a Cluster,
    target: Target<'a>,
    /// The fencing error, if another copy of the appliance manages the cluster.
    fencing_error: Option<Error>,
    /// What to watch on the cluster until the next reconcile.
    subscriptions: Subscriptions,
    observed: Observed,
    /// Why the spec could not be read. It is reported when the state machine refuses the spec.
    spec_error: Option<Error>,
    /// The desired state, once it has been read.
    wanted: Option<DesiredState>,
    /// The rendered change, once there is one.
    update: Option<Box<Update>>,
}

impl Reconcile<'_> {
    /// Runs actions until the state machine has an outcome to report.
    async fn run(&mut self) -> Outcome {
        loop {
            let now = time::now();
            let action = plan::decide(self.installation, &self.progress.status, &self.observed, now);
            match action {
                Action::Report(outcome) => {
                    // The report must use the same time as the decision. If a deadline passed in between, the
                    // report and the attempt would disagree.
                    self.progress.decided_at = Some(now);
                    return outcome;
                }
                Action::StopManaging(reason) => return reason.apply_to(&mut self.progress.status),
                _ => {}
            }
            let attempts = self.progress.status.attempts.clone();
            plan::begin(
                &action,
                self.installation,
                &mut self.progress.status,
                &mut self.observed,
                Timestamp::now(),
            );
            let span = debug_span!("step", name = action.name());
            match Box::pin(self.execute(&action, &attempts)).instrument(span).await {
                Ok(None) => plan::complete(&action, &mut self.progress.status, &mut self.observed),
                Ok(Some(outcome)) => self.observed.ending = Some(self.masked(Ending::Reached(outcome)).await),
                Err(error) => {
                    let is_watching = matches!(action, Action::Run(plan::Step::Health | plan::Step::After));
                    let ending = match error.ending() {
                        // The change has been applied completely, so an error while observing it does not
                        // fail it.
                        Ending::Failed(outcome) if is_watching => Ending::Inconclusive(outcome),
                        ending => ending,
                    };
                    let ending = self.masked(ending).await;
                    self.observed.ending =
                        Some(self.progress.record_failure(&error, self.observed.goal, ending));
                }
            }
        }
    }

    /// Masks the secrets in an ending's message, which may be stored as an attempt's cause or in Helm's
    /// release record. If the secrets cannot be read, the ending is changed to one that does not fail the
    /// attempt.
    async fn masked(&self, mut ending: Ending) -> Ending {
        let Ok(masked) = self.progress.masked(ending.outcome().clone()).await else {
            return Ending::Unreachable(ending.outcome().clone());
        };
        *ending.outcome_mut() = masked;
        ending
    }

    /// Requests another reconcile after `after` at the latest.
    fn requeue_after(&mut self, after: Duration) {
        self.progress.requeue_after = Some(self.progress.requeue_after.map_or(after, |due| due.min(after)));
    }

    /// Starts watches before the objects are read, so that no change between the read and the watch is
    /// missed.
    async fn watch_before_reading(&self, subscriptions: Subscriptions) {
        let reference = ObjectRef::from_obj(self.installation);
        self.context
            .watches
            .subscribe_before_reading(&reference, &self.target.applier.cluster, subscriptions)
            .await;
    }
}

impl Context {
    fn target<'a>(&'a self, installation: &'a Installation, connection: Connection) -> Target<'a> {
        let tracker = self.trackers.of(&ObjectRef::from_obj(installation));
        let target = Target { tracker, ..Target::new(&self.delivery, installation, connection) };
        target
            .tracker
            .set_health_rules(&target.applier, self.rulebook(Some(&installation.spec.package.rules)));
        target
    }
}
