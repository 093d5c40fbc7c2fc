//! The way to Ready for plain manifests.

use kube::runtime::reflector::ObjectRef;

use super::{
    Visit,
    setbacks::{Effort, Turn},
};
use crate::{
    api::{LOCAL, Operation, Reason, Source},
    clusters::{
        Query,
        watches::{Interests, Only},
    },
    delivery::{self, Error, manifests::Inputs},
    plan::{marks::Fingerprint, outcome::Outcome},
};

/// Each is watched with the appliance's own connection. A change to a further kind is found by the timer.
const MOST_MIRRORED_KINDS: usize = 32;

impl Visit<'_> {
    pub(super) async fn deliver(&mut self, inputs: &Inputs) -> Result<Outcome, Error> {
        if self.progress.status.revision_uid.as_ref() == Some(&inputs.id) && !self.load_tracker().await? {
            // The record is lost, so the source is applied afresh.
            self.progress.status.revision_uid = None;
        }
        if self.progress.status.revision_uid.as_ref() != Some(&inputs.id)
            && let Some(wait) = self.update(inputs).await.map_err(|error| inputs.mask(error))?
        {
            return Ok(wait);
        }
        self.observe(if self.progress.status.revision > Some(1) {
            Operation::Upgrade
        } else {
            Operation::Install
        })
        .await
    }

    pub(super) fn watch_mirrored(&self, source: &Source) {
        let mirrored = if let Source::Objects(objects) = source { objects.as_slice() } else { &[] };
        let mut interests = Interests::new();
        for object in mirrored {
            let kind = Query::all(&object.api_version, &object.kind).within(Some(&self.progress.namespace));
            if interests.len() == MOST_MIRRORED_KINDS && !interests.contains_key(&kind) {
                continue;
            }
            if let Only::Objects(names) =
                interests.entry(kind).or_insert_with(|| Only::Objects(Default::default()))
            {
                names.insert((Some(self.progress.namespace.clone()), object.name.clone()));
            }
        }
        self.context.mirrors.subscribe(
            &ObjectRef::from_obj(self.installation),
            &self.context.delivery.appliance,
            interests,
        );
    }

    /// Returns the wait that keeps it from being tried, if there is one.
    async fn update(&mut self, inputs: &Inputs) -> Result<Option<Outcome>, Error> {
        let (delivery, installation) = (&self.context.delivery, self.installation);
        let wanted = Some(Fingerprint { chart: inputs.id.clone(), values: String::new() });
        let effort = Effort { generation: installation.metadata.generation, wanted };
        let turn = self.context.setbacks.turn(installation, &effort);
        if let Turn::Wait(failure) = turn {
            return Ok(Some(failure));
        } else if let Some(wait) = self.wait_for_write_budget() {
            return Ok(Some(wait));
        }
        self.progress.effort = Some(effort);
        delivery::require_supported(&self.site.cluster, &installation.spec.package).await?;
        let finished = self.jobs_finished_elsewhere();
        let mut update =
            delivery.plan_update(&self.site, installation, inputs, &self.tracker, &finished).await?;
        if let Err(refusal) = self.require_room(&inputs.wanted.values).await {
            // The tracker has just been loaded with the very objects for which there is no room.
            self.tracker.unload();
            return Err(refusal);
        }
        let changes_objects = update.changes_objects;
        if changes_objects {
            if let Some(wait) =
                self.obstacle(if update.is_first { Operation::Install } else { Operation::Upgrade }).await?
            {
                return Ok(Some(wait));
            }
            self.give_away(update.leaving_keys(), update.prunes()).await?;
            let mut approved = match update.judge(delivery, &self.site, &self.tracker).await {
                Ok(approved) => approved,
                Err(refusal) => {
                    self.ask_for(update.wanted_keys(), refusal).await?;
                    update.judge(delivery, &self.site, &self.tracker).await?
                }
            };
            self.commit_to_change().await?;
            self.note_received(&approved.taken).await?;
            // Until it is through, what is on the cluster is no revision at all.
            let was_whole = self.progress.status.revision_uid.take().is_some();
            if matches!(turn, Turn::First) || was_whole || !self.progress.status.touched {
                self.progress.announce(Reason::Applying, &update.describe()).await?;
            }
            self.await_jobs(update.starting_jobs()).await?;
            self.progress.status.notices = approved.departure.notices();
            update.apply(delivery, &self.site, &self.tracker, &approved.taken).await?;
            let owners = update.declared_owners();
            if installation.spec.cluster == LOCAL && !owners.is_empty() && !update.leaving_keys().is_empty() {
                // This very change may have made the Sync or Addon that an object moves to.
                self.context.until_cached(&owners).await?;
                self.give_away(update.leaving_keys(), update.prunes()).await?;
                approved = update.judge(delivery, &self.site, &self.tracker).await?;
            }
            let record = update.prune(delivery, &self.site, approved.departure).await?;
            self.note_revision(record, inputs.id.clone());
        } else {
            update.into_record().save(&delivery.appliance).await?;
            self.progress.status.revision_uid = Some(inputs.id.clone());
        }
        self.progress.effort = None;
        self.context.setbacks.clear(installation);
        Ok(None)
    }
}
