//! The steps that follow a deployment: repairing drift, waiting for the objects to become healthy, and
//! running the `after` checks. `execute` calls them on each reconcile of a deployed Installation. The
//! comparison with the live objects is done by `delivery::tracker`.

use std::sync::Arc;

use kube::runtime::reflector::ObjectRef;

use super::{Reconcile, execute::Stop};
use crate::{
    api::{CheckResult, Drift, DriftMode, DriftPolicy, LOCAL, OwnerKind, Phase, Reason},
    controllers::events::EventType,
    delivery::{
        Error,
        health::{self, Health},
    },
    plan::{
        installation::{
            children::{self, Children},
            waiting_for_wave,
        },
        outcome::Outcome,
    },
    text::{count, truncated_list},
};

/// The maximum number of entries in `status.drift`.
const MAX_DRIFT_ENTRIES: usize = 20;

impl Reconcile<'_> {
    /// Loads the objects of the status's revision into the tracker. Returns `false` if there is no such
    /// revision, or its record is missing.
    pub(super) async fn load_tracker(&self) -> Result<bool, Error> {
        let Some(uid) = &self.progress.status.revision_uid else { return Ok(false) };
        if self.target.tracker.is_for(uid) {
            return Ok(true);
        }
        let Some(objects) = self.target.objects_of_revision(uid).await? else { return Ok(false) };
        self.load_delivered(uid, &objects).await.map(|()| true)
    }

    /// Checks drift and health. Returns the outcome to report unless all objects are healthy.
    pub(super) async fn check_health(&mut self) -> Result<Stop, Error> {
        let spec = &self.installation.spec;
        if !self.load_tracker().await? {
            return Ok(Some(waiting_for_wave(self.installation)));
        }
        let next_step = "Look at that object on the cluster. Moorage keeps watching it.";
        let mut health = self.check_objects(&spec.drift_policy()).await?;
        if self.retry_jobs().await? {
            health = self.check_objects(&spec.drift_policy()).await?;
        }
        let stuck = self.replace_stuck_pods().await.map(|failure| format!("; {failure}")).unwrap_or_default();
        Ok(Some(match health {
            Health::Healthy => {
                let children = self.children();
                let objects = count(self.target.tracker.len() - children.rolling_out.len(), "object");
                self.observed.health =
                    format!("{objects} healthy{}{}{stuck}", children.suffix(), self.drift_suffix());
                self.observed.children = children.blocker;
                return Ok(None);
            }
            Health::Progressing(cause) => {
                Outcome::progressing(Reason::WaitingForHealth, cause + &stuck, spec.timeout())
                    .with_next_step(next_step)
            }
            Health::Failed(cause)
                if self.target.tracker.has_failed_job(&self.progress.status.unfinished_jobs) =>
            {
                let retry = format!(
                    "Remove the cause, and run the Job again with `{}`.",
                    spec.owner.command("retry")
                );
                Outcome::failed(Reason::Unhealthy, cause + &stuck).with_next_step(retry)
            }
            Health::Failed(cause) => {
                Outcome::failed(Reason::Unhealthy, cause + &stuck).with_next_step(next_step)
            }
        }))
    }

    /// Runs the `after` checks. When they have passed, their warnings are added to the notices.
    pub(super) async fn check_after(&mut self) -> Result<Stop, Error> {
        let wait = self.run_after_checks(self.target.last_operation(&self.progress.status)).await?;
        let status = &mut self.progress.status;
        let results = status.attempts.attempt.iter().flat_map(|latest| &latest.checks);
        status.notices.extend(results.filter(|_| wait.is_none()).filter_map(CheckResult::warning));
        Ok(wait)
    }

    /// Reports the health and drift of a paused Installation, and writes nothing to the cluster.
    pub(super) async fn watch_paused(&mut self) -> Result<Outcome, Error> {
        self.read_history().await?;
        let policy = DriftPolicy { mode: DriftMode::Report, ..self.installation.spec.drift_policy() };
        let state = match self.load_tracker().await? {
            false => "not completely installed".into(),
            true => match self.check_objects(&policy).await? {
                Health::Healthy => match self.children().blocker {
                    Some(blocker) => format!("not healthy: {}", blocker.message),
                    None => format!("healthy{}", self.drift_suffix()),
                },
                Health::Progressing(cause) | Health::Failed(cause) => format!("not healthy: {cause}"),
            },
        };
        Ok(Outcome::new(Phase::Paused, Reason::Paused, format!("paused, and {state}")))
    }

    /// Returns the state of the children, apart from those that are themselves waiting for this Sync.
    fn children(&self) -> Children {
        let spec = &self.installation.spec;
        let mut unready = health::unready_children(&self.target.tracker);
        if !unready.is_empty()
            && (spec.owner.kind, spec.cluster.as_str()) == (OwnerKind::Sync, LOCAL)
            && let Some(own) = self
                .context
                .syncs
                .cache
                .get(&ObjectRef::new(&spec.owner.name).within(&self.progress.namespace))
        {
            let syncs = self.context.syncs.cache.state();
            let applications = self.context.applications.cache.state();
            let waiting = children::waiting_for(
                &own,
                &syncs.iter().map(Arc::as_ref).collect::<Vec<_>>(),
                &applications.iter().map(Arc::as_ref).collect::<Vec<_>>(),
            );
            unready.retain(|(key, _)| !waiting.contains(key));
        }
        Children::of(unready)
    }

    fn drift_suffix(&self) -> String {
        self.progress.status.drift.first().map(|drift| format!("; {drift}")).unwrap_or_default()
    }

    /// Compares the live objects with the revision, handles drift as `policy` says, and returns their health.
    async fn check_objects(&mut self, policy: &DriftPolicy) -> Result<Health, Error> {
        let unread =
            self.context.trackers.watch_unread(&ObjectRef::from_obj(self.installation), &self.target.applier);
        self.watch_before_reading(unread).await;
        let mut checked = self.target.tracker.check(&self.target.applier, policy).await?;
        if policy.mode == DriftMode::Repair && self.recreate_namespace().await? {
            checked = self.target.tracker.check(&self.target.applier, policy).await?;
        }
        checked.due.into_iter().for_each(|due| self.requeue_after(due));
        let mut drift = self.target.tracker.drift();
        drift.truncate(MAX_DRIFT_ENTRIES);
        let new: Vec<_> =
            drift.iter().filter(|one| !self.progress.status.drift.contains(one)).cloned().collect();
        self.record_drift(Reason::DriftRepaired, &checked.repaired).await;
        self.record_drift(Reason::Drifted, &new).await;
        self.progress.status.drift = drift;
        self.update_job_status().await;
        let health = health::of(
            &self.target.applier.cluster,
            &self.target.tracker,
            &self.progress.status.unfinished_jobs,
            &mut self.subscriptions,
        )
        .await;
        let status = &mut self.progress.status;
        status.unhealthy = match health {
            Health::Healthy => false,
            // Objects that are starting are expected after a change, but not in a revision that was Ready.
            Health::Progressing(_) => status.unhealthy || status.checked,
            Health::Failed(_) => true,
        };
        let explained = |cause| self.context.delivery.with_mirror_errors(self.installation, cause);
        Ok(match health {
            Health::Healthy => Health::Healthy,
            Health::Progressing(cause) => Health::Progressing(explained(cause).await),
            Health::Failed(cause) => Health::Failed(explained(cause).await),
        })
    }

    /// Creates the target namespace again if it has been deleted. Returns whether it was missing.
    async fn recreate_namespace(&self) -> Result<bool, Error> {
        let without_namespace =
            self.target.tracker.drift().into_iter().filter(|drift| drift.refused == Some(404));
        Ok(self
            .target
            .ensure_namespace(&without_namespace.map(|drift| drift.object).collect::<Vec<_>>())
            .await?)
    }

    async fn record_drift(&self, reason: Reason, drift: &[Drift]) {
        if !drift.is_empty() {
            self.context
                .record_event(self.installation, EventType::Warning, reason, truncated_list(drift, 5))
                .await;
        }
    }
}
