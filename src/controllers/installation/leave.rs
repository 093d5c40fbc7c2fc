//! The two ways out: releasing and uninstalling.

use super::{
    Visit,
    setbacks::{Effort, Turn},
};
use crate::{
    api::{Attempt, Installation, InstallationStatus, Operation, Phase, Reason},
    clusters::watches::Only,
    delivery::{Error, Refusal, record::Record},
    plan::{outcome::Outcome, step::State},
};

/// Someone is waiting to leave, so a cluster that cannot be reached is a failure at once, with the way round it.
pub(super) fn failure(installation: &Installation, error: &Error) -> Outcome {
    let (release, cluster) = (installation.spec.owner.command("release"), &installation.spec.cluster);
    let outcome = error.outcome();
    if !error.is_out_of_reach() {
        return outcome;
    }
    Outcome { phase: Phase::Failed, patience: None, ..outcome }.then(format!(
        "Moorage finishes when it can reach the cluster. To give up on it, run `{release} --cluster {cluster} --abandon`."
    ))
}

impl Visit<'_> {
    pub(super) async fn release(&mut self) -> Result<Outcome, Error> {
        self.give_up().await;
        self.progress.has_jobs_to_clear |= self.attempt().is_some_and(Attempt::has_jobs);
        let (delivery, installation) = (&self.context.delivery, self.installation);
        if installation.spec.package.manifests.is_some() {
            self.progress.status.notices = delivery.release_manifests(&self.site, installation).await?;
        } else {
            let history = self.release.history().await?;
            match self.state(&history) {
                State::Busy => return Ok(self.busy()),
                State::Interrupted(revision) | State::HalfUninstalled(revision) => {
                    self.release.settle(revision).await?
                }
                State::Absent | State::Foreign(..) | State::Settled(_) => {}
            }
            if history.claim().as_ref() == Some(&self.claim) {
                self.progress.status.notices = delivery.release_chart(&self.release, installation).await?;
            }
        }
        Ok(self.progress.let_go(Reason::Released, "released: it runs on, unmanaged"))
    }

    pub(super) async fn uninstall(&mut self) -> Result<Outcome, Error> {
        let is_there = self.installation.spec.package.manifests.is_some()
            || match self.state(&self.release.history().await?) {
                State::Busy => return Ok(self.busy()),
                State::Foreign(..) => {
                    return Ok(self
                        .progress
                        .let_go(Reason::Released, "the release is someone else's, so it stays"));
                }
                State::Absent => false,
                State::Interrupted(_) | State::HalfUninstalled(_) | State::Settled(_) => true,
            };
        if is_there && let Some(wait) = self.remove().await? {
            return Ok(wait);
        }
        self.progress.has_jobs_to_clear |= self.attempt().is_some_and(|latest| !latest.checks.is_empty());
        Record::delete(&self.context.delivery.appliance, &self.progress.namespace, &self.installation.spec)
            .await?;
        let status = &mut self.progress.status;
        let (notices, crds_from) = (std::mem::take(&mut status.notices), status.crds_from.take());
        *status = InstallationStatus { notices, crds_from, ..InstallationStatus::default() };
        Ok(self.progress.let_go(Reason::Uninstalled, "uninstalled"))
    }

    /// Returns the wait that keeps it from being tried, if there is one.
    async fn remove(&mut self) -> Result<Option<Outcome>, Error> {
        let (delivery, installation) = (&self.context.delivery, self.installation);
        if let Some(wait) = self.obstacle(Operation::Uninstall).await? {
            return Ok(Some(wait));
        }
        let leaving = delivery.installed_objects(&self.site.cluster, installation).await?;
        self.give_away(&leaving, true).await?;
        let departure =
            delivery.plan_uninstall(&self.site.cluster, installation).await.inspect_err(|error| {
                if let Error::Refused(Refusal::InUse { kinds, .. }) = error {
                    self.interests.extend(kinds.iter().map(|kind| (kind.clone(), Only::Any)));
                }
            })?;
        let effort = Effort { generation: installation.metadata.generation, wanted: None };
        let turn = self.context.setbacks.turn(installation, &effort);
        if let Some(wait) = self.wait_for(&turn) {
            return Ok(Some(wait));
        }
        if matches!(turn, Turn::First) {
            // Should it be wanted again half-way, nothing of it can be taken for granted.
            (self.progress.status.notices, self.progress.status.revision_uid) = (departure.notices(), None);
            self.tracker.load("", &[], |_, _| false);
            self.progress.announce(Reason::Uninstalling, "uninstalling").await?;
        }
        self.progress.effort = Some(effort);
        delivery.uninstall(&self.site.cluster, installation, &departure).await?;
        Ok(None)
    }
}
