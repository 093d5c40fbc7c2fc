//! The checks between rendering a change and applying it. [`Target::compare`] works out how the update
//! differs from what is installed. [`Target::preflight`] then refuses a change that would lose data or take
//! an object from its owner. Neither writes to the cluster, so `diff` calls them too.

use std::collections::{HashMap, HashSet};

use super::{
    Delivery, Error, Refusal, Target, Update, external_resources::ExternalObjects, jobs::JobPlan,
    prune_plan::PrunePlan, record::Record, takeover,
};
use crate::{
    api::{ChangeKind, Installation, InstallationStatus, Package},
    clusters::{self, Connection, RejectionKind, in_parallel},
    manifest::{ManifestObject, ObjectKey},
    plan::{
        apply::crds::dropped_stored_version, installation::helm_history::State, stored::unknown_fields,
        versions,
    },
    text::count,
};

impl Target<'_> {
    /// Works out what changes, and loads the new objects into the tracker. Returns a record of the objects
    /// that the Installation owns now.
    ///
    /// `finished_jobs` has the digests of the Jobs that have succeeded.
    pub async fn compare(
        &self,
        update: &mut Update,
        status: &InstallationStatus,
        finished_jobs: &[String],
    ) -> Result<Record, Error> {
        let installed = self.installed(update).await?;
        let owned = &installed.owned;
        let record = &mut update.record;
        let mut objects: Vec<_> = record.inventory.drain(..).zip(record.objects.drain(..)).collect();
        if update.is_rollback {
            let present: HashSet<_> = owned.declared().map(|(key, _)| key).collect();
            let returning = objects.iter().map(|(key, _)| key).filter(|key| !present.contains(key));
            let transferred =
                takeover::transferred(&self.applier, &returning.cloned().collect::<Vec<_>>()).await?;
            objects.retain(|(key, _)| !transferred.contains(key));
            if let Some((release, stored)) = self.release.as_ref().zip(update.release.as_mut()) {
                stored.remove_objects(&transferred, &release.namespace);
            }
        }
        update.jobs =
            JobPlan::of(&self.applier, &objects, &installed, finished_jobs, update.is_rollback).await?;

        // After an unfinished apply, the record lists the intended objects, which may not all be on the
        // cluster.
        let complete = status.revision_uid.as_ref();
        let mut applied = HashMap::new();
        if self.release.is_none() {
            applied.extend(owned.declared().filter(|_| complete.is_some()));
        } else {
            // Like Helm, an upgrade reapplies objects that have drifted. It skips only those known to be
            // unchanged.
            let is_known =
                complete.is_some_and(|uid| self.tracker.is_for(uid) && self.history.is_only_live(uid));
            self.tracker.forget_possibly_changed(is_known && update.hooks.is_empty());
        }
        self.tracker.load(&update.tracker_id(), &objects, |key, json| {
            update.jobs.skipped.contains(key) || applied.get(key).is_some_and(|old| *old == json)
        });
        let unapplied = self.tracker.unapplied();
        update.jobs.starting.retain(|job| unapplied.contains(&job.key));

        let desired: HashSet<_> = objects.iter().map(|(key, _)| key.identity()).collect();
        // A CRD that has moved from the templates to `crds/` is still part of the chart.
        let has_moved =
            |key: &ObjectKey| key.group_kind() == ObjectKey::CRD && update.crd_plan.names.contains(&key.name);
        update.removed = owned.listed_where(|key| !desired.contains(&key.identity()) && !has_moved(key));
        update.set_objects(objects);
        update.record.inventory.extend(update.removed.iter().map(|listed| listed.key.clone()));
        update.record.jobs_run = std::mem::take(&mut update.jobs.applied_before);
        update.changes_objects = complete.is_none()
            || !update.removed.is_empty()
            || !unapplied.is_empty()
            || update.unserved_kind.is_some();
        if self.release.is_none() && update.change.kind != ChangeKind::Uninstall {
            let is_first = status.revision.is_none() && !installed.was_released;
            update.record.revision =
                status.revision.unwrap_or(0).saturating_add(update.changes_objects.into());
            update.change.revision = update.record.revision;
            update.change.kind = ChangeKind::of(is_first, update.is_rollback);
        }
        self.complete_release_record(update, &installed).await?;
        update.previously_owned = installed.previously_owned;
        // A CRD may have moved from `crds/` to the templates, and a hook may have created an object with the
        // same name as one in the manifest.
        update.previously_owned.extend(status.crds.iter().map(|name| ObjectKey::crd(name)));
        let hooks = update.hooks.iter().filter(|_| update.is_resumed).flat_map(|hook| &hook.objects);
        update.previously_owned.extend(hooks.map(|listed| listed.key.clone()));
        update.is_compared = true;
        if update.release.is_some() && update.record.objects.is_empty() && !update.removed.is_empty() {
            return Err(Refusal::EmptyRender.into());
        }
        Ok(installed.owned)
    }

    /// Decides which objects are taken over and which are deleted, and refuses an unsafe change. It writes
    /// nothing. Call this after [`Self::compare`].
    pub async fn preflight(&self, update: &mut Update, status: &InstallationStatus) -> Result<(), Error> {
        if !update.is_resumed {
            self.refuse_unsafe_hook_deletions(&update.hooks).await?;
        }
        if !update.removed.is_empty() {
            // Refresh discovery, to tell whether an object is gone or only its API version is no longer
            // served.
            self.applier.cluster.clear_discovery_cache();
        }
        if update.change.kind == ChangeKind::Uninstall {
            return self.preflight_uninstall(update, status).await;
        }
        // Manifests can wait for a missing kind. Helm installs nothing from a chart that uses one.
        if let Some(unserved) = update.unserved_kind.as_ref().filter(|_| update.release.is_some()) {
            return Err(Refusal::UnservedKind(unserved.to_string()).into());
        }
        let spec = &self.installation.spec;
        let adopts_objects = spec.adopt.is_some() && self.release.is_none();
        let bootstrapped = self.itself_and_holders(update.desired_keys()).await?;
        let may_take = |key: &ObjectKey| {
            adopts_objects || update.previously_owned.contains(key) || bootstrapped.contains(key)
        };
        update.to_take_over = self.tracker.check_ownership(&self.applier, may_take).await?;
        let unapplied: HashSet<_> = self.tracker.unapplied().into_iter().collect();
        let crds =
            update.record.listed_where(|key| key.group_kind() == ObjectKey::CRD && unapplied.contains(key));
        in_parallel(crds.iter().map(|crd| refuse_dropped_version(&self.applier.cluster, crd)).collect())
            .await?;
        // A rollback skips this check, because an earlier revision must be restorable exactly.
        if update.release.is_some() && !update.is_rollback && !update.is_resumed {
            self.refuse_unknown_fields(update, &crds, &unapplied).await?;
        }
        if update.prunes() && !update.removed.is_empty() {
            update.prune_plan =
                PrunePlan::build(self, spec, &update.record.inventory, &update.removed, Vec::new()).await?;
        }
        Ok(())
    }

    async fn preflight_uninstall(
        &self,
        update: &mut Update,
        status: &InstallationStatus,
    ) -> Result<(), Error> {
        let spec = &self.installation.spec;
        let mut permitted = spec.clone();
        let rules = spec.package.rules.protection.external_resources.as_ref();
        if let Some(rules) = rules.filter(|_| spec.user_values.abandon_resources) {
            let external = ExternalObjects::on(&self.applier.cluster, rules).await?;
            let objects = count(external.abandonable().await?.len(), "object");
            update.notices =
                vec![format!("abandoning {objects}: each object is deleted, and its cloud resource is kept")];
            permitted.user_values.allow_deleting.extend(external.kinds.into_iter().map(|kind| kind.name));
        }
        let mut prune_plan = PrunePlan::of_uninstall(self, &permitted, update, &status.crds).await;
        if let Err(Error::Refused(Refusal::InUse { can_abandon, .. })) = &mut prune_plan {
            *can_abandon = rules.is_some() && !spec.user_values.abandon_resources;
        }
        update.prune_plan = prune_plan?;
        Ok(())
    }

    /// Refuses if an object has a field that its schema lacks. Hooks run before the objects are applied, so a
    /// misspelt field would otherwise be found only after a migration hook had run.
    async fn refuse_unknown_fields(
        &self,
        update: &Update,
        crds: &[ManifestObject],
        unapplied: &HashSet<ObjectKey>,
    ) -> Result<(), Error> {
        let hooks: Vec<_> = update.hooks.iter().flat_map(|hook| &hook.objects).collect();
        // The cluster may not have these CRDs yet.
        let mut definitions: Vec<_> = update.crd_plan.changes.iter().map(|(crd, _)| crd).collect();
        definitions.extend(crds.iter().chain(hooks.iter().copied()).map(|listed| &listed.object));
        let objects = update.record.listed_where(|key| unapplied.contains(key));
        let check = async |listed: &ManifestObject| {
            let ManifestObject { key, object } = listed;
            let fields = match definitions.iter().find_map(|crd| unknown_fields::by_definition(object, crd)) {
                Some(fields) => fields,
                None => self.unknown_fields_by_dry_run(listed).await?,
            };
            match fields.is_empty() {
                true => Ok(()),
                false => Err(Error::from(Refusal::UnknownFields { object: key.to_string(), fields })),
            }
        };
        in_parallel(objects.iter().chain(hooks.iter().copied()).map(check).collect()).await.map(drop)
    }

    async fn unknown_fields_by_dry_run(
        &self,
        ManifestObject { key, object }: &ManifestObject,
    ) -> Result<Vec<String>, Error> {
        let cluster = &self.applier.cluster;
        let shape = unknown_fields::shape_of_built_in(object);
        if shape.is_some_and(|shape| cluster.has_accepted(shape)) {
            return Ok(Vec::new());
        }
        match self.applier.dry_run(&self.applier.owner.add_ownership(key, object.clone())).await {
            Err(clusters::Error::Rejected {
                kind: RejectionKind::SchemaViolation { unknown_fields },
                ..
            }) => {
                return Ok(unknown_fields);
            }
            // The API server validates the schema first, so a 404 for a missing namespace means that the
            // fields are valid.
            Ok(_) | Err(clusters::Error::Rejected { code: 404, .. }) => {
                shape.into_iter().for_each(|shape| cluster.record_accepted(shape))
            }
            // Any other rejection may no longer occur once the hooks and the other objects exist.
            Err(clusters::Error::Rejected { code, .. }) if !matches!(code, 401 | 429) => {}
            Err(clusters::Error::UnknownKind { .. }) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(Vec::new())
    }
}

async fn refuse_dropped_version(cluster: &Connection, crd: &ManifestObject) -> Result<(), Error> {
    match cluster.get(&crd.key).await?.and_then(|live| dropped_stored_version(&crd.object, &live)) {
        Some(version) => Err(Refusal::DropsStoredVersion { crd: crd.key.name.clone(), version }.into()),
        None => Ok(()),
    }
}

impl Delivery {
    /// Returns notices about what an uninstall would leave on the cluster, or the refusal. It changes
    /// nothing.
    pub async fn plan_uninstall(
        &self,
        cluster: &Connection,
        installation: &Installation,
    ) -> Result<Vec<String>, Error> {
        let mut target = Target::new(self, installation, cluster.clone());
        target.read_history().await?;
        if matches!(target.release_state(), Some(State::Absent | State::Foreign(..))) {
            return Ok(Vec::new());
        }
        let status = installation.status.clone().unwrap_or_default();
        let mut update = target.render_uninstall().await?;
        target.compare(&mut update, &status, &[]).await?;
        target.preflight(&mut update, &status).await?;
        Ok(update.notices())
    }
}

/// Refuses if the cluster's Kubernetes version is outside the package's `kubernetes` range.
pub async fn require_supported(cluster: &Connection, package: &Package) -> Result<(), Error> {
    let Some(range) = package.kubernetes.clone() else { return Ok(()) };
    let admitted = versions::range(&range)
        .map_err(|problem| Error::unreadable("the offering's `kubernetes`", problem))?;
    let found = cluster.version().await?;
    if versions::admits(&admitted, &found) {
        return Ok(());
    }
    Err(Refusal::UnsupportedKubernetes {
        package: format!("{} {}", package.offering, package.version),
        range,
        found,
    }
    .into())
}
