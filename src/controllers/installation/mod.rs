//! Takes one add-on or Sync on one cluster towards its goal.

mod admission;
mod attempt;
mod budget;
mod compare;
mod converge;
mod deliver;
mod enrolment;
mod gates;
mod handover;
mod jobs;
mod leave;
mod masking;
mod observe;
mod rollback;
mod setbacks;
mod standby;
mod stuck_pods;
mod trackers;

use std::{sync::Arc, time::Duration};

pub(super) use admission::Admissions;
use jiff::Timestamp;
use kube::{
    ResourceExt,
    runtime::{controller::Action, reflector::ObjectRef},
};
pub(super) use masking::SecretsCache;
pub(super) use setbacks::Setbacks;
pub(super) use trackers::Trackers;

use self::{admission::Place, setbacks::Effort};
use super::{Context, SAFETY_NET, Watched, events::installation_status_id, next_pass};
use crate::{
    api::{
        self, Attempt, Attempts, Cluster, Goal, Installation, InstallationStatus, OwnerKind, Phase, Placed,
        Reason, Reported,
    },
    checks,
    clusters::{self, Connection, Kind, watches::Interests},
    delivery::{self, Error, Release, Site, tracker::Tracker},
    plan::{decode, installations::is_own, marks::Claim, outcome::Outcome, secrets::Secrets},
    support::time::{self, Backoff},
};

/// Not everything that explains a wait is watched: events are not, nor a cluster's version.
/// The pause grows only once the wait has become a failure.
const WHILE_WAITING: Backoff = Backoff { first: Duration::from_secs(5), longest: Duration::from_secs(30) };

pub(super) async fn reconcile(
    installation: Installation,
    context: Arc<Context>,
) -> Result<Action, clusters::Error> {
    context.notifier.settle(&installation_status_id(&installation, installation.report())).await;
    let appliance = &context.delivery.appliance;
    if !installation.is_deleting() && is_orphan(&installation, &context).await? {
        appliance.remove(&installation).await?;
        return Ok(Action::await_change());
    }
    let mut progress = Progress::new(appliance.hold(installation).await?, context.clone());
    let mut interval = SAFETY_NET;
    if !progress.installation.is_finished() {
        let outcome;
        (outcome, interval) = progress.advance().await;
        if let Some(latest) = &mut progress.status.attempts.attempt {
            checks::note_gap(&mut latest.checks, &outcome);
        }
        progress.report(outcome).await?;
    }
    if progress.status.report.phase() == Phase::Unmanaged {
        context.forget(&progress.installation);
        if progress.installation.is_deleting() {
            appliance.unhold(&progress.installation).await?;
        }
        return Ok(Action::await_change());
    }
    Ok(next_pass(&progress.status.report, progress.look_again.map_or(interval, |due| due.min(interval))))
}

/// Its owner went without waiting, because someone removed the finalizer.
async fn is_orphan(installation: &Installation, context: &Context) -> Result<bool, clusters::Error> {
    async fn is_gone<P: Placed + Kind>(
        owners: &Watched<P>,
        installation: &Installation,
        appliance: &Connection,
    ) -> Result<bool, clusters::Error> {
        let (namespace, name) = (installation.namespace().unwrap_or_default(), &installation.spec.owner.name);
        let is_cached = owners
            .cache
            .get(&ObjectRef::new(name).within(&namespace))
            .is_some_and(|owner| is_own(&*owner, installation));
        Ok(!is_cached
            && !appliance
                .fetch::<P>(Some(&namespace), name)
                .await?
                .is_some_and(|owner| is_own(&owner, installation)))
    }
    match installation.spec.owner.kind {
        OwnerKind::Addon => is_gone(&context.addons, installation, &context.delivery.appliance).await,
        OwnerKind::Sync => is_gone(&context.syncs, installation, &context.delivery.appliance).await,
    }
}

/// An Installation, and its status as it takes shape during a pass.
struct Progress {
    context: Arc<Context>,
    /// With the status as it was last written.
    installation: Installation,
    namespace: String,
    status: InstallationStatus,
    /// The Helm operation that this pass tried, or held back.
    effort: Option<Effort>,
    place: Place,
    /// When something that was put off is due.
    look_again: Option<Duration>,
    has_jobs_to_clear: bool,
    /// When the attempt was judged. A deadline must not pass between that and the report, or they would disagree.
    weighed_at: Option<Timestamp>,
    /// The secrets among the values that are wanted now, once they have been read.
    wanted_secrets: Secrets,
}

/// The part of a pass that has reached the cluster.
struct Visit<'a> {
    progress: &'a mut Progress,
    context: &'a Context,
    installation: &'a Installation,
    cluster: &'a Cluster,
    site: Site,
    tracker: Arc<Tracker>,
    /// Of no account for plain manifests.
    release: Release,
    claim: Claim,
    interests: Interests,
    /// Whether the pass got as far as the health of what is wanted.
    has_observed: bool,
}

impl Progress {
    fn new(installation: Installation, context: Arc<Context>) -> Self {
        let (namespace, status) =
            (installation.namespace().unwrap_or_default(), installation.status.clone().unwrap_or_default());
        Self {
            place: Place::of(&installation, context.clone()),
            context,
            installation,
            namespace,
            status,
            effort: None,
            look_again: None,
            has_jobs_to_clear: false,
            weighed_at: None,
            wanted_secrets: Secrets::default(),
        }
    }

    /// Returns how far it got, and when to look again if nothing happens.
    async fn advance(&mut self) -> (Outcome, Duration) {
        let spec = &self.installation.spec;
        let cluster = self.context.clusters.cache.get(&ObjectRef::new(&spec.cluster).within(&self.namespace));
        let goal = goal(&self.installation, cluster.as_deref());
        let result = match cluster {
            _ if matches!(goal, Goal::Released | Goal::Uninstalled | Goal::Abandoned)
                && !self.status.touched =>
            {
                if goal != Goal::Abandoned
                    && self.status.attempts.attempt.as_ref().is_some_and(Attempt::has_jobs)
                {
                    self.context.clear_jobs(cluster.as_deref(), std::slice::from_ref(&spec.owner.uid)).await;
                }
                Ok(self.let_go(Reason::Released, "nothing here is Moorage's"))
            }
            Some(cluster) if goal != Goal::Abandoned => self.visit(&cluster, goal).await,
            _ => Ok(self.let_go(Reason::Abandoned, "abandoned: Moorage's labels stay there")),
        };
        let setbacks = &self.context.setbacks;
        match result {
            Ok(outcome) if matches!(outcome.phase, Phase::Ready | Phase::Paused | Phase::Unmanaged) => {
                setbacks.clear(&self.installation);
                (outcome, SAFETY_NET)
            }
            Ok(outcome) if self.place.is_waiting => (outcome, SAFETY_NET),
            Ok(outcome) if outcome.reason == Reason::RolledBack => {
                let due = setbacks.remaining(&self.installation);
                (outcome, due.unwrap_or(SAFETY_NET))
            }
            Ok(outcome) => {
                let report = &self.status.report;
                let failed_since = report
                    .since
                    .filter(|_| report.phase() == Phase::Failed && report.reason == outcome.reason);
                (outcome, setbacks.remaining(&self.installation).unwrap_or(WHILE_WAITING.since(failed_since)))
            }
            Err(error) => {
                let outcome = if goal == Goal::Managed || goal == Goal::Paused {
                    error.outcome()
                } else {
                    leave::failure(&self.installation, &error)
                };
                let delay = setbacks.add(&self.installation, self.effort.take(), &outcome, error.backoff());
                (outcome, delay)
            }
        }
    }

    async fn visit(&mut self, cluster: &Cluster, goal: Goal) -> Result<Outcome, Error> {
        let (context, installation) = (self.context.clone(), self.installation.clone());
        let delivery = &context.delivery;
        self.follow_replacement(cluster).await?;
        if !self.status.touched && matches!(goal, Goal::Released | Goal::Uninstalled) {
            return Ok(self.let_go(
                Reason::Released,
                "its cluster was replaced, and nothing on the new one is Moorage's",
            ));
        }
        // Its `before` checks may be the very part that is missing.
        if let Some(problem) = api::unreadable(cluster).filter(|_| goal == Goal::Managed) {
            return Ok(decode::outcome(problem).then(format!("Correct the Cluster {}.", cluster.name_any())));
        }
        // The probe has found that out already, and wakes this when the cluster is back.
        if let Some(report) =
            cluster.current_report().filter(|report| report.reason == Reason::ClusterUnreachable)
            && matches!(goal, Goal::Managed | Goal::Paused)
        {
            return Ok(delivery::unreachable(&report.message));
        }
        let mut fenced = None;
        let connection = match delivery.connect(cluster).await {
            Err(error) if goal == Goal::Managed && delivery.is_left_to_a_copy(&error) => {
                fenced = Some(error);
                // The guard would refuse any write.
                delivery.guarded(cluster, delivery.clusters.connect(cluster).await?)
            }
            // So that a namespace which the owner has since restricted can still leave.
            Err(Error::Credentials(clusters::Unusable::Restricted)) if goal == Goal::Released => {
                delivery.appliance.clone()
            }
            connected => connected?,
        };
        if goal == Goal::Managed
            && let Some(wait) = self.wait_for_enrolment(cluster)
        {
            return Ok(wait);
        }
        let reference = ObjectRef::from_obj(&installation);
        let mut visit = Visit::new(self, &context, &installation, cluster, connection);
        visit.tracker.judge_by(&visit.site, context.rulebook(Some(&installation.spec.package.rules)));
        if installation.spec.package.chart.is_some() {
            visit.release.watch_records(&mut visit.interests);
            visit.watch_before_reading(visit.interests.clone()).await;
        }
        let result = match goal {
            _ if delivery.mastery.is_held => visit.compare(goal).await,
            Goal::Managed => match &fenced {
                Some(fenced) => visit.compare_while_fenced(fenced).await,
                None => visit.manage().await,
            },
            Goal::Paused => visit.pause().await,
            Goal::Uninstalled => visit.uninstall().await,
            Goal::Released | Goal::Abandoned => visit.release().await,
        };
        visit.clear_jobs().await;
        context.trackers.watch(&reference, &visit.site, &mut visit.interests);
        context.watches.subscribe(&reference, &visit.site.cluster, visit.interests);
        result
    }

    fn let_go(&mut self, reason: Reason, message: &str) -> Outcome {
        (self.status.touched, self.status.revision_uid, self.status.drift) = (false, None, Vec::new());
        // Whoever carries on may change anything, so nothing known of it holds for an adoption.
        let history = self.status.attempts.gists().cloned().collect();
        (self.status.attempts, self.status.last_good) = (Attempts { history, ..Attempts::default() }, None);
        Outcome::new(Phase::Unmanaged, reason, message)
    }

    /// Says what is about to be done. It is stored first, so that a kill cannot hide that the cluster was touched.
    async fn announce(&mut self, reason: Reason, message: &str) -> Result<(), clusters::Error> {
        self.status.touched = true;
        if self.status.attempts.attempt.as_ref().is_some_and(Attempt::is_going_back) {
            return self.save().await;
        }
        let outcome = Outcome::progressing(reason, message, self.installation.spec.timeout());
        self.report(outcome.then("Let it finish. A hook of a chart may take up to spec.timeout.")).await
    }

    async fn report(&mut self, outcome: Outcome) -> Result<(), clusters::Error> {
        let now = self.weighed_at.unwrap_or_else(time::now);
        self.status.report = self.masked(outcome).await?.report_for(&self.installation, now);
        let context = self.context.clone();
        let before = self.installation.clone();
        let status = self.status.clone();
        context.store_progress(&before, &status, self.save()).await
    }

    async fn save(&mut self) -> Result<(), clusters::Error> {
        if self.installation.status.as_ref() != Some(&self.status) {
            let written =
                self.context.delivery.appliance.set_status(&self.installation, &self.status).await?;
            // A newer spec is for the next pass.
            if written.metadata.generation == self.installation.metadata.generation {
                self.installation.metadata = written.metadata;
            }
            self.installation.status = Some(self.status.clone());
        }
        Ok(())
    }
}

/// Whatever deletes an Installation or its Cluster has not asked for an uninstall.
fn goal(installation: &Installation, cluster: Option<&Cluster>) -> Goal {
    match (installation.spec.goal, cluster) {
        (Goal::Abandoned, _) | (_, None) => Goal::Abandoned,
        (_, Some(cluster)) if cluster.is_deleting() && cluster.spec.abandon => Goal::Abandoned,
        (_, Some(cluster)) if cluster.is_deleting() || installation.is_deleting() => Goal::Released,
        (goal, _) => goal,
    }
}

impl<'a> Visit<'a> {
    fn new(
        progress: &'a mut Progress,
        context: &'a Context,
        installation: &'a Installation,
        cluster: &'a Cluster,
        connection: Connection,
    ) -> Self {
        Self {
            progress,
            context,
            installation,
            cluster,
            site: context.delivery.site(connection.clone(), installation),
            tracker: context.trackers.of(&ObjectRef::from_obj(installation)),
            release: Release::of(connection, &installation.spec),
            claim: Claim::of(context.delivery.id(), installation),
            interests: Interests::new(),
            has_observed: false,
        }
    }

    async fn watch_before_reading(&self, interests: Interests) {
        let reference = ObjectRef::from_obj(self.installation);
        self.context.watches.subscribe_before_reading(&reference, &self.site.cluster, interests).await;
    }
}
