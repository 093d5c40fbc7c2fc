//! Delivering plain manifests: working out what changes, applying it, and pruning from the inventory.

pub mod direct;
pub mod outcome;
pub mod render;
mod source;

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
pub use source::Inputs;

use super::{
    Delivery, Error, Refusal, Site,
    departure::Departure,
    record::Record,
    release::Listed,
    tracker::Tracker,
    transfer::{self, Act},
};
use crate::{
    api::Installation,
    clusters,
    manifest::ObjectKey,
    plan::holder::KUBECTL,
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
    notices: Vec<String>,
    pub is_first: bool,
    pub changes_objects: bool,
}

pub struct Approved {
    /// The objects that exist and will be taken over.
    taken: Vec<Value>,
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
        let rendered = self.render(&site.cluster, installation, inputs).await?;
        // After an apply that did not finish, the record says what was meant, not what is there.
        let is_complete = installation.status.as_ref().is_some_and(|status| status.revision_uid.is_some());
        let applied: HashMap<_, _> = held
            .filter(|_| is_complete)
            .iter()
            .flat_map(|record| record.inventory.iter().zip(&record.objects))
            .collect();
        let (mut jobs_run, mut cleaned_up) = (Vec::new(), HashSet::new());
        for (key, json) in rendered.objects.iter().filter(|(key, _)| key.is_job()) {
            let digest = Digest::of(json);
            if run_before.is_some_and(|record| record.jobs_run.contains(&digest)) {
                jobs_run.push(digest);
                cleaned_up.extend(site.cluster.get_metadata(key).await?.is_none().then_some(key));
            }
        }
        tracker.load(&inputs.id, &rendered.objects, |key, json| {
            cleaned_up.contains(key) || applied.get(key).is_some_and(|old| *old == json)
        });

        let (mut inventory, objects): (Vec<_>, Vec<_>) = rendered.objects.into_iter().unzip();
        let wanted: HashSet<_> = inventory.iter().map(ObjectKey::identity).collect();
        let leaving: Vec<_> = held
            .iter()
            .flat_map(|record| &record.inventory)
            .filter(|key| !wanted.contains(&key.identity()))
            .cloned()
            .collect();
        let changes_objects = !is_complete
            || !leaving.is_empty()
            || !tracker.unapplied().is_empty()
            || rendered.unserved.is_some();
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
                jobs_run,
                values: inputs.wanted.values.clone(),
                secret_paths: inputs.secret_paths(),
                ..Record::blank(installation)
            },
            is_first: !was_released
                && installation.status.as_ref().is_none_or(|status| status.revision.is_none()),
            familiar: previous.iter().flat_map(|record| record.inventory.iter().cloned()).collect(),
            unserved: rendered.unserved,
            is_rollback: inputs.earlier.is_some(),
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

    /// Refuses an update that would take another's object, or prune what users depend on.
    pub async fn judge(
        &self,
        delivery: &Delivery,
        site: &Site,
        tracker: &Tracker,
    ) -> Result<Approved, Error> {
        let (spec, leaving) = (&self.record.spec, self.leaving());
        let taken = tracker.claim(site, |key| spec.adopt.is_some() || self.familiar.contains(key)).await?;
        // A rollback takes away what the failed change made, unless that may have been adopted.
        let prunes = match self.is_rollback {
            true => spec.adopt.is_none(),
            false => {
                spec.package.manifests.as_ref().is_some_and(|manifests| manifests.prune)
                    && self.unserved.is_none()
            }
        };
        if !prunes || leaving.is_empty() {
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

    /// Nothing is pruned unless everything was applied.
    pub async fn run(
        mut self,
        delivery: &Delivery,
        site: &Site,
        tracker: &Tracker,
        Approved { taken, departure }: Approved,
    ) -> Result<Record, Error> {
        // Stored first, so that a kill leaves no object that the inventory does not know.
        self.record.save(&delivery.appliance).await?;
        make_namespace(site, &self.record.spec.target_namespace, &self.record.inventory).await?;
        let applied = tracker.apply(site, &taken, &self.record.spec.drift_policy().ignore).await;
        if self.note_jobs_run(tracker) {
            self.record.save(&delivery.appliance).await?;
        }
        applied?;
        if let Some(unserved) = self.unserved.take() {
            return Err(Error::Apply { message: unserved.to_string(), is_passing: true });
        }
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
