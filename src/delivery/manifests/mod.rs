//! Delivering plain manifests: working out what changes, applying it, and pruning from the inventory.

pub mod direct;
mod jobs;
pub mod outcome;
pub mod render;
mod source;

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
pub use source::Inputs;

use self::jobs::JobPlan;
use super::{
    Delivery, Error, Refusal, Site,
    departure::Departure,
    record::Record,
    release::Listed,
    takeover,
    tracker::Tracker,
    transfer::{self, Act},
};
use crate::{
    api::Installation,
    clusters,
    manifest::ObjectKey,
    plan::{holder::KUBECTL, jobs::Job},
    support::{digest::Digest, text::count},
};

/// From what is on a cluster to what its source says.
pub struct Update {
    /// Its inventory has the new objects, and after them those that leave.
    record: Record,
    /// Objects that have been ours, and so may be taken back even without their mark.
    familiar: HashSet<ObjectKey>,
    /// A kind that the cluster does not serve yet. Its objects are left out.
    unserved: Option<clusters::Error>,
    is_rollback: bool,
    jobs: JobPlan,
    notices: Vec<String>,
    pub is_first: bool,
    pub changes_objects: bool,
}

pub struct Approved {
    /// The objects that exist and will be taken over.
    pub taken: Vec<Value>,
    pub departure: Departure,
}

impl Delivery {
    /// The record of what an Installation holds, unless it has let go of that.
    pub async fn held(&self, installation: &Installation) -> Result<Option<Record>, Error> {
        let record = Record::load(&self.appliance, installation).await?;
        Ok(record.filter(|record| record.spec.owner == installation.spec.owner && record.released.is_none()))
    }

    /// Renders the source, and loads the tracker with it. Nothing is written.
    pub async fn plan_update(
        &self,
        site: &Site,
        installation: &Installation,
        inputs: &Inputs,
        tracker: &Tracker,
        jobs_finished_elsewhere: &[String],
    ) -> Result<Update, Error> {
        let (spec, last) = (&installation.spec, Record::load(&self.appliance, installation).await?);
        let previous = last.as_ref().filter(|record| record.spec.owner == spec.owner);
        // An adoption carries on from an owner that was deleted.
        let run_before = previous.or(last.as_ref().filter(|_| spec.adopt.is_some()));
        let was_released =
            spec.adopt.is_some() && last.as_ref().is_some_and(|record| record.released.is_some());
        let held = previous.filter(|record| record.released.is_none());
        if held.is_some_and(|record| !record.chart_name.is_empty()) {
            return Err(Refusal::OtherDelivery.into());
        }
        let mut rendered = self.render(&site.cluster, installation, inputs).await?;
        let is_rollback = inputs.earlier.is_some();
        if is_rollback {
            let present: HashSet<_> =
                held.iter().flat_map(|record| record.declared()).map(|(key, _)| key).collect();
            let returning = rendered.objects.iter().map(|(key, _)| key).filter(|key| !present.contains(key));
            let given_away = takeover::given_away(site, &returning.cloned().collect::<Vec<_>>()).await?;
            rendered.objects.retain(|(key, _)| !given_away.contains(key));
        }
        // After an apply that did not finish, the record says what was meant, not what is there.
        let is_complete = installation.status.as_ref().is_some_and(|status| status.revision_uid.is_some());
        let applied: HashMap<_, _> =
            held.filter(|_| is_complete).iter().flat_map(|record| record.declared()).collect();
        let mut finished = tracker.job_watch().succeeded();
        finished.extend(installation.status.iter().flat_map(|status| status.finished_jobs.clone()));
        finished.extend_from_slice(jobs_finished_elsewhere);
        let mut jobs = JobPlan::of(site, &rendered.objects, run_before, &finished, is_rollback).await?;
        tracker.load(&inputs.id, &rendered.objects, |key, json| {
            jobs.skipped.contains(key) || applied.get(key).is_some_and(|old| *old == json)
        });
        let unapplied = tracker.unapplied();
        jobs.starting.retain(|job| unapplied.contains(&job.key));

        let (mut inventory, objects): (Vec<_>, Vec<_>) = rendered.objects.into_iter().unzip();
        let wanted: HashSet<_> = inventory.iter().map(ObjectKey::identity).collect();
        let leaving: Vec<_> = held
            .iter()
            .flat_map(|record| &record.inventory)
            .filter(|key| !wanted.contains(&key.identity()))
            .cloned()
            .collect();
        let changes_objects =
            !is_complete || !leaving.is_empty() || !unapplied.is_empty() || rendered.unserved.is_some();
        inventory.extend(leaving);
        let revision = installation
            .status
            .as_ref()
            .and_then(|status| status.revision)
            .unwrap_or(0)
            .saturating_add(changes_objects.into());
        Ok(Update {
            record: Record {
                revision,
                inventory,
                objects,
                jobs_run: std::mem::take(&mut jobs.applied_before),
                values: inputs.wanted.values.clone(),
                secret_paths: inputs.secret_paths(),
                ..Record::blank(installation)
            },
            is_first: !was_released
                && installation.status.as_ref().is_none_or(|status| status.revision.is_none()),
            familiar: previous.iter().flat_map(|record| record.inventory.iter().cloned()).collect(),
            unserved: rendered.unserved,
            is_rollback,
            jobs,
            notices: rendered.notices,
            changes_objects,
        })
    }
}

impl Update {
    pub fn describe(&self) -> String {
        format!("applying {}", count(self.record.objects.len(), "object"))
    }

    pub(super) fn objects(&self) -> Vec<Listed> {
        self.record.listed().into_iter().take(self.record.objects.len()).collect()
    }

    fn leaving(&self) -> Vec<Listed> {
        self.record.inventory[self.record.objects.len()..].iter().map(Listed::bare).collect()
    }

    pub fn wanted_keys(&self) -> &[ObjectKey] {
        &self.record.inventory[..self.record.objects.len()]
    }

    /// The objects that are known to have left the source.
    pub fn leaving_keys(&self) -> &[ObjectKey] {
        if self.unserved.is_some() { &[] } else { &self.record.inventory[self.record.objects.len()..] }
    }

    /// The Jobs that it will create.
    pub fn starting_jobs(&self) -> &[Job] {
        &self.jobs.starting
    }

    pub fn prunes(&self) -> bool {
        let spec = &self.record.spec;
        // A rollback takes away what the failed change made, unless that may have been adopted.
        match self.is_rollback {
            true => spec.adopt.is_none(),
            false => {
                spec.package.manifests.as_ref().is_some_and(|manifests| manifests.prune)
                    && self.unserved.is_none()
            }
        }
    }

    /// Refuses an update that would take another's object, or prune what users depend on.
    pub async fn judge(
        &self,
        delivery: &Delivery,
        site: &Site,
        tracker: &Tracker,
    ) -> Result<Approved, Error> {
        let (spec, leaving) = (&self.record.spec, self.leaving());
        let taken = tracker.claim(site, |key| spec.adopt.is_some() || self.familiar.contains(key)).await?;
        if !self.prunes() || leaving.is_empty() {
            return Ok(Approved { taken, departure: Departure::default().noting(&self.notices) });
        }
        let all: Vec<_> = self.record.inventory.iter().map(Listed::bare).collect();
        Ok(Approved {
            taken,
            departure: Departure::survey(
                delivery,
                site,
                spec,
                &all,
                &leaving.iter().collect::<Vec<_>>(),
                Vec::new(),
            )
            .await?
            .noting(&self.notices),
        })
    }

    /// For when no object changes.
    pub fn into_record(self) -> Record {
        self.record
    }

    /// The Syncs and Addons among the objects. One of them may want an object that is leaving.
    pub fn declared_owners(&self) -> Vec<ObjectKey> {
        let is_owner = |key: &&ObjectKey| matches!(key.group_kind(), ("moorage.dev", "Sync" | "Addon"));
        self.wanted_keys().iter().filter(is_owner).cloned().collect()
    }

    /// Succeeds only if everything was applied.
    pub async fn apply(
        &mut self,
        delivery: &Delivery,
        site: &Site,
        tracker: &Tracker,
        taken: &[Value],
    ) -> Result<(), Error> {
        self.jobs.delete_superseded(site).await?;
        // Stored first, so that a kill leaves no object that the inventory does not know.
        self.record.save(&delivery.appliance).await?;
        make_namespace(site, &self.record.spec.target_namespace, &self.record.inventory).await?;
        let applied = tracker.apply(site, taken, &self.record.spec.drift_policy().ignore).await;
        if self.note_jobs_run(tracker) {
            self.record.save(&delivery.appliance).await?;
        }
        applied?;
        if let Some(unserved) = self.unserved.take() {
            return Err(Error::Apply { message: unserved.to_string(), is_passing: true, kind: None });
        }
        Ok(())
    }

    /// Call after a successful [`Self::apply`].
    pub async fn prune(
        mut self,
        delivery: &Delivery,
        site: &Site,
        departure: Departure,
    ) -> Result<Record, Error> {
        let leaving = self.leaving();
        if !leaving.is_empty() {
            self.record.inventory.truncate(self.record.objects.len());
            if self.is_rollback {
                // What it spares stays in the inventory, since the corrected change will want it again.
                departure.sweep(&site.cluster).await?;
                let doomed = departure.doomed();
                self.record
                    .inventory
                    .extend(leaving.into_iter().map(|listed| listed.key).filter(|key| !doomed.contains(key)));
            } else {
                remove(site, leaving, &departure).await?;
            }
            self.record.save(&delivery.appliance).await?;
        }
        Ok(self.record)
    }

    /// Says whether there are new ones.
    fn note_jobs_run(&mut self, tracker: &Tracker) -> bool {
        let (unapplied, Record { inventory, objects, jobs_run, .. }) =
            (tracker.unapplied(), &mut self.record);
        let run = inventory.iter().zip(objects).filter(|(key, _)| key.is_job() && !unapplied.contains(key));
        let run: Vec<_> = run.map(|(_, json)| Digest::of(json)).collect();
        std::mem::replace(jobs_run, run) != *jobs_run
    }
}

/// Makes the namespace if these objects need it, and it is neither there nor among them. Says whether it did.
pub async fn make_namespace(site: &Site, name: &str, objects: &[ObjectKey]) -> Result<bool, clusters::Error> {
    let key = ObjectKey::core("Namespace", None, name);
    let is_needed = objects.iter().any(|object| object.namespace.as_deref() == Some(name))
        && !objects.contains(&key)
        && site.cluster.get_metadata(&key).await?.is_none();
    if is_needed {
        site.cluster
            .apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}), KUBECTL)
            .await?;
    }
    Ok(is_needed)
}

/// Deletes what the departure dooms, and releases the rest.
pub(super) async fn remove(
    site: &Site,
    mut leaving: Vec<Listed>,
    departure: &Departure,
) -> Result<(), Error> {
    departure.sweep(&site.cluster).await?;
    let doomed = departure.doomed();
    leaving.retain(|listed| !doomed.contains(&listed.key));
    transfer::run(site, &leaving, Act::Repair).await.map(drop)
}
