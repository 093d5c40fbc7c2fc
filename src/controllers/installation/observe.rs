//! After a deployment: repair drift, wait for health and the `after` checks, and keep watching.

use kube::runtime::reflector::ObjectRef;

use super::Visit;
use crate::{
    api::{AttemptStage, CheckResult, Drift, DriftMode, DriftPolicy, Operation, Phase, Reason},
    controllers::events::Mood,
    delivery::{
        Error, Wanted,
        health::{self, Health},
        manifests,
        record::Record,
    },
    plan::{
        outcome::Outcome,
        step::{History, Status},
        versions,
    },
    support::text::{count, some_of},
};

const MOST_IN_INVENTORY: usize = 500;
const MOST_DRIFTS: usize = 20;

impl Visit<'_> {
    pub(super) async fn observe_chart(
        &mut self,
        history: &History,
        wanted: &Wanted,
    ) -> Result<Outcome, Error> {
        let Some(deployed) =
            history.latest().filter(|latest| latest.fingerprint() == Some(wanted.fingerprint()))
        else {
            return Ok(self.busy());
        };
        self.progress.status.touched = true;
        if self.progress.status.revision_uid.as_ref() != Some(&deployed.uid) {
            self.require_room_for_record().await?;
            let delivery = &self.context.delivery;
            let record =
                Record::capture(delivery, &self.release, deployed, self.installation, &wanted.secret_paths)
                    .await?;
            record.save(&delivery.appliance).await?;
            self.note_revision(record, deployed.uid.clone());
        }
        if !self.tracker.is_for(&deployed.uid) {
            self.load_delivered(&deployed.uid, &self.release.packed(deployed).await?).await?;
        }
        let was_upgraded = history.0.iter().any(|revision| revision.status == Status::Superseded);
        self.observe(if was_upgraded { Operation::Upgrade } else { Operation::Install }).await
    }

    pub(super) fn note_revision(&mut self, record: Record, uid: String) {
        let status = &mut self.progress.status;
        (status.revision, status.revision_uid, status.checked) = (Some(record.revision), Some(uid), false);
        status.objects = record.inventory.len().try_into().ok();
        status.inventory = record.inventory.into_iter().take(MOST_IN_INVENTORY).collect();
        if !record.crds.is_empty() {
            status.crds_from =
                Some(versions::higher(status.crds_from.as_deref(), &record.chart_version).into());
        }
        status.crds = record.crds;
    }

    /// Gives the tracker the objects of the revision that the status names. Says whether they could be had.
    pub(super) async fn load_tracker(&self) -> Result<bool, Error> {
        let Some(id) = &self.progress.status.revision_uid else { return Ok(false) };
        if self.tracker.is_for(id) {
            return Ok(true);
        }
        let objects = if self.installation.spec.package.manifests.is_some() {
            self.context.delivery.held(self.installation).await?.map(Record::into_packed)
        } else {
            match self.release.history().await?.0.iter().find(|revision| revision.uid == *id) {
                Some(revision) => Some(self.release.packed(revision).await?),
                None => None,
            }
        };
        let Some(objects) = objects else { return Ok(false) };
        self.load_delivered(id, &objects).await.map(|()| true)
    }

    pub(super) async fn observe(&mut self, operation: Operation) -> Result<Outcome, Error> {
        let spec = &self.installation.spec;
        self.progress.status.version =
            Some(spec.package.version.clone()).filter(|version| !version.is_empty());
        self.has_observed = true;
        if !self.progress.status.checked {
            self.enter(AttemptStage::Health);
        }
        let look = "Look at that object on the cluster. Moorage keeps watching it.";
        let mut health = self.check(&spec.drift_policy()).await?;
        if self.retry_jobs().await? {
            health = self.check(&spec.drift_policy()).await?;
        }
        let stuck = self.replace_stuck_pods().await.map(|failure| format!("; {failure}")).unwrap_or_default();
        match health {
            Health::Healthy => {}
            Health::Progressing(cause) => {
                return Ok(
                    Outcome::progressing(Reason::WaitingForHealth, cause + &stuck, spec.timeout()).then(look)
                );
            }
            Health::Failed(cause) if cause.starts_with("Job ") => {
                let retry = format!(
                    "Remove the cause, and run the Job again with `{}`.",
                    spec.owner.command("retry")
                );
                return Ok(Outcome::failed(Reason::Unhealthy, cause + &stuck).then(retry));
            }
            Health::Failed(cause) => return Ok(Outcome::failed(Reason::Unhealthy, cause + &stuck).then(look)),
        }
        if !self.progress.status.checked {
            if let Some(wait) = self.doubt(operation).await? {
                return Ok(Outcome { message: format!("{}{stuck}", wait.message), ..wait });
            }
            let status = &mut self.progress.status;
            let results = status.attempts.attempt.iter().flat_map(|latest| &latest.checks);
            status.notices.extend(results.filter_map(CheckResult::warning));
            status.checked = true;
        }
        let objects = count(self.tracker.len(), "object");
        Ok(Outcome::ready(format!("{objects} healthy{}{stuck}", self.drift_remark())))
    }

    /// No deadline runs during a pause: the attempt begins afresh after it.
    pub(super) async fn pause(&mut self) -> Result<Outcome, Error> {
        if !self.is_going_back() {
            self.give_up().await;
        }
        self.watch_paused().await
    }

    /// Reports, and writes nothing to the cluster.
    pub(super) async fn watch_paused(&mut self) -> Result<Outcome, Error> {
        let policy = DriftPolicy { mode: DriftMode::Report, ..self.installation.spec.drift_policy() };
        let state = match self.load_tracker().await? {
            false => "not completely installed".into(),
            true => match self.check(&policy).await? {
                Health::Healthy => format!("healthy{}", self.drift_remark()),
                Health::Progressing(cause) | Health::Failed(cause) => format!("not healthy: {cause}"),
            },
        };
        Ok(Outcome::new(Phase::Paused, Reason::Paused, format!("paused, and {state}")))
    }

    fn drift_remark(&self) -> String {
        self.progress.status.drift.first().map(|drift| format!("; {drift}")).unwrap_or_default()
    }

    async fn check(&mut self, policy: &DriftPolicy) -> Result<Health, Error> {
        let unread = self.context.trackers.watch_unread(&ObjectRef::from_obj(self.installation), &self.site);
        self.watch_before_reading(unread).await;
        let mut checked = self.tracker.check(&self.site, policy).await?;
        if policy.mode == DriftMode::Repair && self.remake_namespace().await? {
            checked = self.tracker.check(&self.site, policy).await?;
        }
        self.progress.look_again = checked.due;
        let mut drift = self.tracker.drift();
        drift.truncate(MOST_DRIFTS);
        let new: Vec<_> =
            drift.iter().filter(|one| !self.progress.status.drift.contains(one)).cloned().collect();
        self.tell(Reason::DriftRepaired, &checked.repaired).await;
        self.tell(Reason::Drifted, &new).await;
        self.progress.status.drift = drift;
        self.note_jobs().await;
        let health = health::of(
            &self.site.cluster,
            &self.tracker,
            &self.progress.status.unfinished_jobs,
            &mut self.interests,
        )
        .await;
        let explained = |cause| self.context.delivery.with_mirrors_answer(self.installation, cause);
        Ok(match health {
            Health::Healthy => Health::Healthy,
            Health::Progressing(cause) => Health::Progressing(explained(cause).await),
            Health::Failed(cause) => Health::Failed(explained(cause).await),
        })
    }

    /// Says whether the target namespace was gone. A chart's goes with its release, which is installed anew.
    async fn remake_namespace(&self) -> Result<bool, Error> {
        let spec = &self.installation.spec;
        let homeless = self.tracker.drift().into_iter().filter(|drift| drift.refused == Some(404));
        let homeless: Vec<_> = homeless.map(|drift| drift.object).collect();
        Ok(spec.package.manifests.is_some()
            && manifests::make_namespace(&self.site, &spec.target_namespace, &homeless).await?)
    }

    async fn tell(&self, reason: Reason, drift: &[Drift]) {
        if !drift.is_empty() {
            self.context.record(self.installation, Mood::Warning, reason, some_of(drift, 5)).await;
        }
    }
}
