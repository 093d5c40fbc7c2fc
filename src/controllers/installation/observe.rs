//! After a deployment: record it, wait for health and the `after` checks, and keep watching.

use super::Visit;
use crate::{
    api::{Operation, Phase},
    checks::{self, Moment},
    controllers::subject,
    delivery::{
        Error, Wanted,
        health::{self, Health},
        record::Record,
    },
    journal::Entry,
    manifest::ObjectKey,
    plan::{
        outcome::Outcome,
        step::{History, Revision, Status},
        versions,
    },
    support::text::{count, some_of},
};

const MOST_IN_STATUS: usize = 500;

impl Visit<'_> {
    pub(super) async fn observe(&mut self, history: &History, wanted: &Wanted) -> Result<Outcome, Error> {
        let spec = &self.installation.spec;
        let Some(deployed) =
            history.latest().filter(|latest| latest.fingerprint() == Some(wanted.fingerprint()))
        else {
            return Ok(self.busy());
        };
        self.progress.status.touched = true;
        if self.progress.status.revision_uid.as_ref() != Some(&deployed.uid) {
            self.record(deployed, wanted).await?;
        }
        self.progress.status.version = Some(spec.package.version.clone());
        let inventory = self.inventory().await?;
        let look = "Look at that object on the cluster. Moorage keeps watching it.";
        match health::of(
            &self.release.cluster,
            &inventory,
            &mut self.progress.status.unfinished_jobs,
            &mut self.interests,
        )
        .await?
        {
            Health::Healthy => self.after_checks(history, inventory.len()).await,
            Health::Progressing(cause) => {
                Ok(Outcome::progressing("WaitingForHealth", cause, spec.timeout()).then(look))
            }
            Health::Failed(cause) => Ok(Outcome::failed("Unhealthy", cause).then(look)),
            Health::Missing(objects) => {
                if let Some(wait) = self.context.fights.hold_back(self.installation, &objects[0]) {
                    self.progress.look_again = Some(wait);
                    return Ok(Outcome::failed("Fighting", format!("{} keeps being deleted", objects[0]))
                        .then("Find out what deletes it."));
                }
                health::restore(&self.release, deployed, &objects).await?;
                let objects = some_of(&objects, 5);
                self.context
                    .journal
                    .record(Entry::new(subject(self.installation), "Restored", &objects))
                    .await;
                Ok(Outcome::progressing(
                    "WaitingForHealth",
                    format!("{objects} had been deleted"),
                    spec.timeout(),
                )
                .then(look))
            }
        }
    }

    async fn record(&mut self, deployed: &Revision, wanted: &Wanted) -> Result<(), Error> {
        let (delivery, owner) =
            (&self.context.delivery, (self.progress.namespace.as_str(), &self.installation.spec));
        let record = Record::capture(delivery, &self.release, deployed, owner, &wanted.secret_paths).await?;
        record.save(&delivery.appliance).await?;
        let status = &mut self.progress.status;
        (status.revision, status.revision_uid, status.checked) =
            (Some(deployed.number), Some(deployed.uid.clone()), false);
        status.unfinished_jobs.clear();
        status.objects = record.inventory.len().try_into().ok();
        status.inventory = record.inventory.into_iter().take(MOST_IN_STATUS).collect();
        if !record.crds.is_empty() {
            status.crds_from =
                Some(versions::higher(status.crds_from.as_deref(), &record.chart_version).into());
        }
        status.crds = record.crds;
        Ok(())
    }

    async fn inventory(&self) -> Result<Vec<ObjectKey>, Error> {
        let status = &self.progress.status;
        if status.inventory.len() < MOST_IN_STATUS {
            return Ok(status.inventory.clone());
        }
        let record =
            Record::load(&self.context.delivery.appliance, &self.progress.namespace, &self.installation.spec)
                .await?;
        Ok(record.map_or_else(|| status.inventory.clone(), |record| record.inventory))
    }

    async fn after_checks(&mut self, history: &History, objects: usize) -> Result<Outcome, Error> {
        if !self.progress.status.checked {
            let was_upgraded = history.0.iter().any(|revision| revision.status == Status::Superseded);
            let operation = if was_upgraded { Operation::Upgrade } else { Operation::Install };
            let after: Vec<_> = self
                .installation
                .spec
                .package
                .rules
                .after
                .iter()
                .filter(|check| check.applies_to(operation))
                .collect();
            if let Some(wait) =
                checks::obstacle(&self.release.cluster, after, Moment::After, &mut self.interests).await?
            {
                return Ok(wait);
            }
            self.progress.status.checked = true;
        }
        Ok(Outcome::ready(format!("{} healthy", count(objects, "object"))))
    }

    /// Reports, and writes nothing to the cluster.
    pub(super) async fn watch_paused(&mut self) -> Result<Outcome, Error> {
        let inventory = self.inventory().await?;
        let state = match health::of(
            &self.release.cluster,
            &inventory,
            &mut self.progress.status.unfinished_jobs,
            &mut self.interests,
        )
        .await?
        {
            Health::Healthy if self.progress.status.revision.is_none() => "not installed".into(),
            Health::Healthy => "healthy".into(),
            Health::Missing(objects) => format!("missing {}", some_of(&objects, 5)),
            Health::Progressing(cause) | Health::Failed(cause) => format!("not healthy: {cause}"),
        };
        Ok(Outcome::new(Phase::Paused, "Paused", format!("paused, and {state}")))
    }
}
