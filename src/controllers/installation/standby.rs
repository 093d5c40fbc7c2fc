//! Keeping a cluster as it is while changed values, a changed local chart or changed mirrored objects wait for its wave.

use std::time::Duration;

use super::Visit;
use crate::{
    api::{AttemptState, Operation, OwnerKind, Reason},
    delivery::{Error, Wanted, values::digest_of_sources},
    plan::outcome::Outcome,
};

impl Visit<'_> {
    /// Whether what the Installation would be made from now is not what its wave has let through.
    pub(super) async fn awaits_its_wave(&self) -> Result<bool, Error> {
        let spec = &self.installation.spec;
        let delivery = &self.context.delivery;
        let namespace = &self.progress.namespace;
        if spec.values_digest.is_some() {
            match digest_of_sources(&delivery.appliance, namespace, &spec.wishes, &spec.owner.uid).await {
                Ok(present) if present == spec.values_digest => {}
                Err(error @ Error::Cluster(_)) => return Err(error),
                // The owner reports values that cannot be read.
                _ => return Ok(true),
            }
        }
        Ok(spec.source_digest.is_some()
            && delivery.source_digest(namespace, &spec.package, &spec.owner.uid).await? != spec.source_digest)
    }

    pub(super) async fn stand_by(&mut self) -> Result<Outcome, Error> {
        let spec = &self.installation.spec;
        // The owner starts the rollout, and watches neither charts nor mirrored objects itself.
        match spec.owner.kind {
            OwnerKind::Addon => self.context.addons.wake(Some(&self.progress.namespace), &spec.owner.name),
            OwnerKind::Sync => self.context.syncs.wake(Some(&self.progress.namespace), &spec.owner.name),
        }
        if self.is_going_back() {
            return self.fall_back().await;
        }
        let is_through = self.attempt().is_none_or(|latest| {
            latest.gist.state == AttemptState::Succeeded && latest.gist.to == spec.package.version
        });
        if is_through && let Some(wanted) = self.lost_release().await? {
            self.progress.note_secrets(&wanted);
            return self.converge(&wanted).await;
        }
        if is_through && self.progress.status.checked && self.load_tracker().await? {
            return self.observe(Operation::Upgrade).await;
        }
        let wait = Outcome::pending(
            Reason::WaitingForWave,
            "its values or its source have changed, and it waits for its wave",
            Duration::from_hours(24),
        );
        Ok(wait.then(format!("See `{}`.", spec.owner.command("show"))))
    }

    /// What the release was made from, if someone has uninstalled it and it is not Ready again yet.
    async fn lost_release(&self) -> Result<Option<Wanted>, Error> {
        let delivery = &self.context.delivery;
        if self.installation.spec.package.chart.is_none()
            || (self.progress.status.checked && self.release.history().await?.deployed().is_some())
        {
            return Ok(None);
        }
        let Some(record) = delivery.held(self.installation).await? else { return Ok(None) };
        if !record.chart_id.as_ref().is_some_and(|id| delivery.charts.archive(id).exists()) {
            return Ok(None);
        }
        delivery.wanted_again(&record).await.map(Some)
    }
}
