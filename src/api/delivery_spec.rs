//! The fields that Addons and Syncs have in common. [`DeliverySpec`] says on which clusters to deliver and
//! how to roll out, [`UserValues`] is copied to each Installation, and [`FleetStatus`] reports the result on
//! each cluster. The [`InstallationOwner`] trait lets planners and controllers treat both kinds alike.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use kube::{Resource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Check, ClusterRemoval, DNS_LABEL, DriftPolicy, DurationString, Guard, OnFailure, Operation, OwnerKind,
    Phase, Reported, Rollout, RolloutPolicy, Values, ValuesSource, is_default,
};

/// An annotation that makes Moorage clear `allowDeleting`, and the `adopt` entries without a revision, once
/// the Addon or Sync is Ready. The command line sets it, so that a flag applies to one change only.
pub const ONCE_ANNOTATION: &str = "moorage.dev/permissions-once";

/// An annotation that makes Moorage clear `allowReplacing` once the Addon or Sync is Ready. It is separate
/// from [`ONCE_ANNOTATION`], so that one flag does not clear the other field where the user's YAML declares
/// it.
pub const REPLACE_ONCE_ANNOTATION: &str = "moorage.dev/replace-once";

/// An annotation on an object that `moorage move` has copied, with the value `ORIGINAL_UID/CURRENT_UID`. It
/// counts only while the second UID is the object's own, so any other copy of the object does not inherit its
/// identity.
pub const LINEAGE_ANNOTATION: &str = "moorage.dev/lineage";

/// Returns the UID that the object had on its first control plane. Ownership labels and revision records
/// refer to the object by this UID, even after `moorage move`.
pub fn original_uid(metadata: &ObjectMeta) -> &str {
    let current_uid = metadata.uid.as_deref().unwrap_or_default();
    let annotated =
        metadata.annotations.as_ref().and_then(|all| all.get(LINEAGE_ANNOTATION)?.split_once('/'));
    annotated.filter(|(_, copy)| *copy == current_uid).map_or(current_uid, |(original, _)| original)
}

/// A kind that owns Installations: an Addon or a Sync.
pub trait InstallationOwner: Reported + Resource<DynamicType = ()> + Sized {
    const KIND: OwnerKind;

    fn delivery_spec(&self) -> &DeliverySpec;
    fn delivery_spec_mut(&mut self) -> &mut DeliverySpec;
    fn user_values(&self) -> &UserValues;
    fn user_values_mut(&mut self) -> &mut UserValues;
    fn fleet_status(&self) -> Option<&FleetStatus>;

    fn rollout(&self) -> Option<&Rollout> {
        self.fleet_status()?.rollout.as_ref()
    }

    fn removal(&self) -> Option<&ClusterRemoval> {
        self.fleet_status()?.removal.as_ref()
    }

    /// Returns the UID by which Installations, revision records and ownership labels refer to this owner.
    fn original_uid(&self) -> &str {
        original_uid(self.meta())
    }

    fn release_name(&self) -> String {
        self.name_any()
    }
}

/// The clusters to which an Addon or Sync is delivered, and how Moorage manages it on them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeliverySpec {
    /// The clusters to install on, by name or by label. Defaults to the cluster `local`, which is the
    /// appliance itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusters: Placement,
    /// Whether Moorage manages the objects. `Managed` delivers changes. `Paused` only reports status, and
    /// changes nothing. `Unmanaged` releases the objects, which keep running. Defaults to `Managed`.
    #[serde(default)]
    pub management: Management,
    /// What happens on a cluster when you delete this Addon or Sync, or remove the cluster from `clusters`.
    /// `Release` leaves the objects running, and `Uninstall` deletes them. Defaults to `Release`.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// The namespace on the cluster for objects that do not name one. Moorage creates it if it is missing.
    /// Defaults to the offering's namespace for an Addon, to `default` for a Sync, and to the tenant's own
    /// namespace for a tenant on `local`. This field cannot be changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub target_namespace: Option<String>,
    /// The names of clusters on which Moorage releases the objects and leaves them running. The other
    /// clusters stay managed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub released_from: Vec<String>,
    /// Clusters to uninstall from, while the other clusters stay managed. If you remove an entry, Moorage
    /// installs on that cluster again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uninstalled_from: Vec<ClusterUninstall>,
    /// The names of clusters that Moorage stops managing without contacting them, for example because they
    /// are unreachable. Moorage's labels stay on the objects there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub abandoned_on: Vec<String>,
    /// Clusters on which Moorage may take over an existing Helm release, or existing objects that nothing
    /// else manages. By default Moorage takes over nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub adopt: Vec<Adoption>,
    /// How a change is rolled out across the clusters. By default all clusters change at once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout: RolloutPolicy,
}

impl DeliverySpec {
    pub fn uninstall_on(&self, cluster: &str) -> Option<&ClusterUninstall> {
        self.uninstalled_from.iter().find(|entry| entry.cluster == cluster)
    }

    pub fn cancel_uninstall_on(&mut self, cluster: &str) {
        self.uninstalled_from.retain(|entry| entry.cluster != cluster);
    }
}

/// An uninstall from one cluster. It has its own permissions, so that they apply to no other cluster or
/// change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterUninstall {
    /// The name of the Cluster to uninstall from.
    pub cluster: String,
    /// The protected CRDs and kinds that this uninstall may delete. `spec.allowDeleting` does not apply to
    /// this uninstall. Defaults to none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow_deleting: Vec<String>,
    /// If true, this uninstall may remove users' objects that represent external resources, and leaves those
    /// resources in place. `spec.abandonResources` does not apply to this uninstall. Defaults to false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub abandon_resources: bool,
    /// If true, this uninstall skips the chart's delete hooks, even if `spec.skipHooks` is false. Defaults to
    /// false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_hooks: bool,
}

impl ClusterUninstall {
    /// Writes this uninstall's permissions into the values that are copied to the cluster's Installation.
    pub fn apply_permissions(&self, user_values: &mut UserValues) {
        user_values.allow_deleting.clone_from(&self.allow_deleting);
        user_values.abandon_resources = self.abandon_resources;
        user_values.skip_hooks |= self.skip_hooks;
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Override {
    /// Selects the clusters that the override applies to, by their labels.
    pub selector: LabelSelector,
    /// The values for those clusters. They take precedence over `spec.values`.
    pub values: Values,
}

/// The values, checks and permissions that an Addon or Sync passes unchanged to each of its Installations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserValues {
    /// Secrets and ConfigMaps in this namespace that supply values. They take precedence over the preset's
    /// values, and later entries over earlier ones. Moorage delivers changes to their content.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub values_from: Vec<ValuesSource>,
    /// Values for the chart or manifests. They take precedence over `valuesFrom`. A null removes the chart's
    /// default. Placeholders such as `${cluster.name}` are filled in for each cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Values,
    /// Values for selected clusters only. They take precedence over `values`, and later entries over earlier
    /// ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub overrides: Vec<Override>,
    /// What Moorage does when someone else changes or deletes a delivered object. By default Moorage repairs
    /// the object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drift: DriftPolicy,
    /// What Moorage does when an upgrade fails after it has changed a cluster. `RollBack` returns to the last
    /// good revision, and `KeepTrying` retries the upgrade. Defaults to `RollBack`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
    /// The time limit for each Helm hook, and then for the objects to become healthy. Defaults to `5m`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<DurationString>,
    /// Protected objects that Moorage may delete. An entry is a kind such as `PersistentVolumeClaim`, an API
    /// group, or the name of a CRD, which also covers users' objects of that CRD. Defaults to none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow_deleting: Vec<String>,
    /// Kinds, such as `Job`, whose objects Moorage may delete and recreate when a change affects an immutable
    /// field. Protected objects are never replaced. Defaults to none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow_replacing: Vec<String>,
    /// Whether to deliver the offering's guard, such as an admission policy that blocks deletions: `Keep` or
    /// `Remove`. A guard that is kept stays on the cluster when you release the add-on. Defaults to `Keep`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub guard: Guard,
    /// If true, an uninstall may remove users' objects that represent external resources, such as cloud
    /// databases. The external resources are left in place. Defaults to false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub abandon_resources: bool,
    /// If true, an uninstall skips the chart's delete hooks. Defaults to false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_hooks: bool,
    /// Allows a direct change to this version, even if that is a downgrade, skips steps of the upgrade path,
    /// or is outside the version's Kubernetes range. Moorage removes this field once the spec resolves to
    /// another version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub force_version: Option<String>,
    /// Increase this number to retry a change that was rolled back. Defaults to 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry: i64,
    /// Checks that must pass before Moorage changes anything on a cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub before: Vec<Check>,
    /// Checks that run once the objects are healthy, and must pass before the change counts as Ready on a
    /// cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub after: Vec<Check>,
    /// The names of the offering's optional checks to run. By default no optional check runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub with_checks: Vec<String>,
}

impl UserValues {
    /// Replaces `values`, `valuesFrom` and `overrides` with those of `other`.
    pub fn copy_values_from(&mut self, other: &Self) {
        self.values = other.values.clone();
        self.values_from = other.values_from.clone();
        self.overrides = other.overrides.clone();
    }

    /// Returns whether the check should run: it applies to the operation, and `withChecks` lists it if it is
    /// optional.
    pub fn enables_check(&self, check: &Check, operation: Operation) -> bool {
        check.applies_to(operation) && (!check.optional || self.with_checks.contains(&check.name))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Placement {
    /// The names of Clusters in this namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub names: Vec<String>,
    /// Selects Clusters in this namespace by their labels, in addition to those in `names`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Management {
    #[default]
    Managed,
    Paused,
    Unmanaged,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Release,
    Uninstall,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Adoption {
    /// The name of the Cluster on which Moorage may take over the Helm release or the objects.
    pub cluster: String,
    /// Allows the takeover only while this is the Helm release's latest revision, so that Moorage overwrites
    /// no later change by someone else. By default any revision may be taken over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<i32>,
    /// Allows the takeover only if that revision's release record has this UID. The number alone is
    /// ambiguous, because Helm restarts it at 1 after an uninstall.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
}

/// The status of an Addon or Sync on each of its clusters, and the progress of its rollouts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FleetStatus {
    /// The number of clusters that are Ready out of all selected clusters, such as `2/3`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub ready: String,
    /// The versions or revisions that are deployed on the clusters, separated by commas.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub running: String,
    /// The phase on each cluster. Each cluster's Installation has the details.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<ClusterPhase>,
    /// The progress of the latest change across the clusters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// Up to 10 earlier rollouts, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Rollout>,
    /// Who changed what, for the last 20 changes, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<ChangeRecord>,
    /// The progress of the uninstall from clusters that are no longer selected. This field is kept for an
    /// hour after the uninstall ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removal: Option<ClusterRemoval>,
}

/// One edit of the spec, or one rollout that began without an edit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChangeRecord {
    /// When the change was made.
    pub time: Timestamp,
    /// Who made the change: a user, a Sync with its revision, or a channel.
    pub by: String,
    /// The fields that changed. Values that could be secret are left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<String>,
    /// The number of the rollout that the change began, if it began one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<i64>,
}

impl FleetStatus {
    /// Returns the deployed versions for display, followed by the wanted version unless only that version is
    /// deployed.
    pub fn versions(&self, wanted: Option<&str>) -> String {
        match (self.running.as_str(), wanted) {
            ("", Some(wanted)) => format!("none (wanted: {wanted})"),
            (running, Some(wanted)) if running != wanted => format!("{running} (wanted: {wanted})"),
            (running, _) => running.into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterPhase {
    /// The cluster's name.
    pub name: String,
    /// The phase of the Installation on that cluster.
    pub phase: Phase,
}
