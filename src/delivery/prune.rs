//! Handles the objects that an upgrade or uninstall removes from a chart or source. Preflight builds a
//! [`PrunePlan`] here, which says what to delete and what to keep, and refuses if users' objects depend on a
//! CRD. [`Target::prune`] carries the plan out after the apply step. The rules are in
//! `plan::apply::prune_protection`.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use super::{
    Error, Refusal, Target, Update,
    apply::wait_for_deletion,
    field_handover::{self, HandoverMode},
    protected_kinds::{CrdSummary, crds_matching, crds_named, protected_by_any_offering},
    prune_plan::PrunePlan,
};
use crate::{
    api::{ChangeKind, InstallationSpec},
    clusters::{self, Connection, RejectionKind, in_parallel},
    manifest::{Fields, ManifestObject, ObjectKey},
    plan::apply::{
        prune_protection::{self, AllowDeleting},
        stages::Stage,
    },
};

/// How long one reconcile waits for deletions. It then ends, and reports what it is waiting for.
const DELETION_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_OBJECTS: usize = 20_000;

impl Target<'_> {
    /// Deletes the removed objects that the prune plan allows, and releases the others. Call this after
    /// everything has been applied.
    pub async fn prune(&self, update: &mut Update) -> Result<(), Error> {
        let cluster = &self.applier.cluster;
        let is_uninstall = update.change.kind == ChangeKind::Uninstall;
        if is_uninstall {
            update.prune_plan.delete_custom_objects_and_crds(cluster).await?;
        }
        update.prune_plan.delete_objects(cluster).await?;
        let had_removed_objects = !update.removed.is_empty();
        let mut kept = std::mem::take(&mut update.removed);
        let to_delete = update.prune_plan.to_delete();
        kept.retain(|listed| !to_delete.contains(&listed.key.identity()));
        update.record.inventory.truncate(update.record.objects.len());
        if update.is_rollback {
            // The kept objects stay in the inventory, because the corrected change will declare them again.
            update.record.inventory.extend(kept.into_iter().map(|listed| listed.key));
        } else if !kept.is_empty() {
            field_handover::run(&self.applier, &kept, HandoverMode::Repair).await?;
        }
        match (&self.release, is_uninstall) {
            (None, true) => {
                for key in &self.installation.spec.package.rules.protection.leftovers {
                    cluster.delete(key, None).await?;
                }
            }
            (None, false) if had_removed_objects => update.record.save(&self.delivery.appliance).await?,
            _ => {}
        }
        Ok(())
    }
}

impl PrunePlan {
    /// Plans an uninstall. `crds` names the CRDs from the chart's `crds/`. They are not deleted, but their
    /// objects would lose their controller.
    pub(super) async fn of_uninstall(
        target: &Target<'_>,
        spec: &InstallationSpec,
        update: &Update,
        crds: &[String],
    ) -> Result<Self, Error> {
        let cluster = &target.applier.cluster;
        let mut served = crds_named(cluster, crds.iter().map(String::as_str)).await?;
        served.extend(crds_matching(cluster, &spec.package.rules.precious).await?);
        Self::build(target, spec, &update.record.inventory, &update.removed, served).await
    }

    /// Plans the pruning of `removed`. `own` lists all the Installation's objects, including the removed
    /// ones. The change is refused if users still have objects of a kind in `affected_crds`, or of a removed
    /// CRD.
    pub(super) async fn build(
        target: &Target<'_>,
        spec: &InstallationSpec,
        own: &[ObjectKey],
        removed: &[ManifestObject],
        mut affected_crds: Vec<CrdSummary>,
    ) -> Result<Self, Error> {
        let Target { delivery, applier, .. } = target;
        let cluster = &applier.cluster;
        let allowed = AllowDeleting(&spec.user_values.allow_deleting);
        let live =
            in_parallel(removed.iter().map(|listed| cluster.get_metadata(&listed.key)).collect()).await?;
        let declared =
            if removed.is_empty() { Vec::new() } else { protected_by_any_offering(delivery).await? };
        let is_uninstall = removed.len() == own.len();
        let mut prune_plan = Self::default();
        let mut own_crds = Vec::new();
        for (listed, live) in removed.iter().zip(live) {
            let (key, live) = match clusters::if_found(
                cluster.resource(&listed.key.api_version, &listed.key.kind).await,
            )? {
                Some(_) => (listed.key.clone(), live),
                None => {
                    let Some(live) = cluster.get_in_another_version(&listed.key).await? else { continue };
                    (ObjectKey::of(&live), Some(live))
                }
            };
            let key = &key;
            let Some(live) = live else { continue };
            let resource = cluster.resource(&key.api_version, &key.kind).await?;
            if key.group_kind() == ObjectKey::CRD && applier.owner.owns(&live) {
                own_crds.push(listed.key.name.as_str());
            }
            let categories = resource.categories.unwrap_or_default();
            // Any offering can protect a custom kind. Only the Installation's own offering can protect a
            // built-in kind, such as Secret.
            let others = declared.iter().filter(|_| key.group_kind().0.contains('.'));
            let protected = spec
                .package
                .rules
                .precious
                .iter()
                .chain(others)
                .any(|rule| rule.covers(key.group_kind(), &categories));
            let is_disposable = is_uninstall
                && spec
                    .package
                    .rules
                    .protection
                    .disposable
                    .iter()
                    .any(|rule| rule.covers(key.group_kind(), &categories));
            let allowed = is_disposable || allowed.covers(key.group_kind(), &resource.name);
            let reason = prune_protection::reason_to_keep(key, &live, &applier.owner, protected, allowed)
                .or_else(|| target.is_needed_to_sync(key).then(|| "the Sync itself needs it".into()));
            match reason.or_else(|| {
                prune_protection::has_keep_policy(&listed.object)
                    .then(|| prune_protection::KEEP_POLICY_REASON.into())
            }) {
                Some(reason) => prune_plan.kept.push((key.clone(), reason)),
                None => prune_plan.to_delete.push((key.clone(), live.text("/metadata/uid").into())),
            }
        }
        affected_crds.extend(crds_named(cluster, own_crds).await?);
        prune_plan.keep_containers_of_kept_objects(&affected_crds);
        affected_crds.retain(|crd| !allowed.covers(crd.group_kind(), &crd.plural));
        refuse_if_in_use(cluster, affected_crds, own, removed, &prune_plan.to_delete).await?;
        Ok(prune_plan)
    }

    /// Keeps the CRD and the namespace of each kept object, because deleting either would delete the object.
    fn keep_containers_of_kept_objects(&mut self, definitions: &[CrdSummary]) {
        let contains = |container: &ObjectKey, object: &ObjectKey| match container.group_kind() {
            ObjectKey::CRD => definitions
                .iter()
                .any(|crd| crd.name == container.name && crd.group_kind() == object.group_kind()),
            ("", "Namespace") => object.namespace.as_ref() == Some(&container.name),
            _ => false,
        };
        for (key, uid) in std::mem::take(&mut self.to_delete) {
            match self.kept.iter().find(|(kept, _)| contains(&key, kept)) {
                Some((dependent, _)) => self.kept.push((key, format!("{dependent} needs it"))),
                None => self.to_delete.push((key, uid)),
            }
        }
    }

    /// Deletes the objects in the reverse of the apply order, so that a webhook is deleted before its server.
    async fn delete_objects(&self, cluster: &Connection) -> Result<(), Error> {
        for stage in Stage::ALL.into_iter().rev() {
            delete_all(
                cluster,
                &self.to_delete.iter().filter(|(key, _)| Stage::of(key) == stage).collect::<Vec<_>>(),
            )
            .await?;
        }
        Ok(())
    }

    /// Deletes the custom objects and then their CRDs, and waits for each. An uninstall calls this first,
    /// while the controllers that handle their finalizers are still running.
    async fn delete_custom_objects_and_crds(&self, cluster: &Connection) -> Result<(), Error> {
        let crds: Vec<_> =
            self.to_delete.iter().filter(|(key, _)| key.group_kind() == ObjectKey::CRD).collect();
        let groups: HashSet<_> =
            crds.iter().filter_map(|(key, _)| Some(key.name.split_once('.')?.1)).collect();
        let custom = self.to_delete.iter().filter(|(key, _)| groups.contains(key.group_kind().0)).collect();
        for step in [custom, crds] {
            delete_all(cluster, &step).await?;
            let deadline = Instant::now() + DELETION_TIMEOUT;
            for (key, uid) in step {
                wait_for_deletion(cluster, key, uid, deadline).await?;
            }
        }
        Ok(())
    }
}

async fn delete_all(cluster: &Connection, to_delete: &[&(ObjectKey, String)]) -> Result<(), Error> {
    let delete = async |key: &ObjectKey, uid: &str| match cluster.delete(key, Some(uid)).await {
        Err(error) if error.is_conflict() => Ok(()),
        // Judged by its status code alone, this denial would be reported as revoked credentials.
        Err(clusters::Error::Rejected { message, kind: RejectionKind::DeniedByAdmission, .. }) => {
            Err(Error::from(Refusal::DeletionDenied { object: key.to_string(), message }))
        }
        deleted => deleted.map_err(Error::from),
    };
    in_parallel(to_delete.iter().map(|(key, uid)| delete(key, uid)).collect()).await?;
    Ok(())
}

/// Refuses if users have objects of these CRDs. The Installation's own objects count only if they stay in the
/// chart or source while their CRD is removed.
async fn refuse_if_in_use(
    cluster: &Connection,
    mut affected_crds: Vec<CrdSummary>,
    own: &[ObjectKey],
    removed: &[ManifestObject],
    to_delete: &[(ObjectKey, String)],
) -> Result<(), Error> {
    affected_crds.sort_by(|a, b| a.name.cmp(&b.name));
    affected_crds.dedup_by(|a, b| a.name == b.name);
    let stays = |key: &ObjectKey| {
        own.iter().any(|own| own.identity() == key.identity())
            && !removed.iter().any(|one| one.key.identity() == key.identity())
    };
    let mut objects = Vec::new();
    let mut crds = Vec::new();
    let mut kinds = Vec::new();
    for crd in affected_crds {
        let Some(query) = crd.query() else { continue };
        let before = objects.len();
        for object in cluster.list_metadata(&query, MAX_OBJECTS).await? {
            let key = ObjectKey::of(&object);
            if prune_protection::is_user_created(&key, &object, own) || stays(&key) {
                objects.push(key);
            }
        }
        if objects.len() > before {
            crds.push(crd.name);
            kinds.push(query);
        }
    }
    let would_delete =
        to_delete.iter().any(|(key, _)| key.group_kind() == ObjectKey::CRD && crds.contains(&key.name));
    if objects.is_empty() {
        Ok(())
    } else {
        Err(Refusal::InUse { objects, crds, kinds, would_delete, can_abandon: false }.into())
    }
}
