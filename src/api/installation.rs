//! The Installation kind, which is one Addon or Sync on one cluster. The Addon and Sync controllers write its
//! spec, and `controllers::installation` delivers that spec to the cluster and writes the status.

use std::{collections::BTreeMap, fmt, time::Duration};

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Adoption, Attempts, ChartSource, Check, Drift, DriftPolicy, DurationString, Operation, Phase, Report,
    Reported, Rules, Source, UnfinishedChange, UserValues, Values, is_default,
};
use crate::manifest::ObjectKey;

/// The label on an Installation that has the name of its Addon.
pub const ADDON_LABEL: &str = "moorage.dev/addon";
/// The label on an Installation that has the name of its Sync.
const SYNC_LABEL: &str = "moorage.dev/sync";
/// The label on an Installation that has the name of its Cluster.
pub const CLUSTER_LABEL: &str = "moorage.dev/cluster";

/// Everything that Moorage needs to run the Addon or Sync on one cluster. It is a full copy, so the
/// Installation keeps working if its offering is deleted.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "moorage.dev", version = "v1alpha1", kind = "Installation", namespaced, category = "moorage")]
#[kube(status = "InstallationStatus", derive = "PartialEq")]
#[kube(
    doc = "One Addon or Sync on one cluster. Moorage writes Installations; to change one, edit the Addon or Sync that owns it."
)]
#[kube(printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.cluster"))]
#[kube(printcolumn(name = "Version", type_ = "string", json_path = ".status.version"))]
#[kube(printcolumn(name = "Revision", type_ = "integer", json_path = ".status.revision"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Message", type_ = "string", json_path = ".status.message"))]
#[serde(rename_all = "camelCase")]
pub struct InstallationSpec {
    /// The Addon or Sync that owns this Installation.
    pub owner: Owner,
    /// The name of the Cluster to install on.
    pub cluster: String,
    /// The state that Moorage should bring the Installation to: `Managed`, `Paused`, `Released`,
    /// `Uninstalled` or `Abandoned`.
    pub goal: Goal,
    /// The Helm release's name.
    pub release_name: String,
    /// The namespace of the Helm release, and of objects that do not name one.
    pub target_namespace: String,
    /// The chart or manifests to deliver, with the offering's values and rules for the resolved version and
    /// preset.
    pub package: Package,
    /// Allows Moorage to take over an existing Helm release, or existing objects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adopt: Option<Adoption>,
    /// The OpenTelemetry trace of the rollout that last changed this Installation's desired state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<String>,
    /// The digest of the content of `valuesFrom` that the rollout has allowed on this cluster. Other content
    /// waits for the cluster's wave. If this field is absent, every change is delivered at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub values_digest: Option<String>,
    /// The digest of the chart on the appliance's disk, or of the mirrored objects, that the rollout has
    /// allowed on this cluster. If this field is absent, every change is delivered at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_digest: Option<String>,
    /// The Cluster's labels as of the last rollout that reached this cluster. Placeholders and `overrides`
    /// use these labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_labels: Option<BTreeMap<String, String>>,
    #[serde(flatten)]
    pub user_values: UserValues,
}

impl InstallationSpec {
    /// Returns the Installation's name. Owner and cluster names cannot contain a dot, so the name is unique.
    pub fn name(&self) -> String {
        format!("{}.{}.{}", self.owner.kind.noun(), self.owner.name, self.cluster)
    }

    /// Returns the user's drift policy, with the offering's `ignoreDrift` added.
    pub fn drift_policy(&self) -> DriftPolicy {
        DriftPolicy {
            mode: self.user_values.drift.mode,
            ignore: [&self.user_values.drift.ignore[..], &self.package.rules.ignore_drift].concat(),
        }
    }

    /// Returns the `before` checks for an operation: first those of the offering and the preset, then the
    /// user's.
    pub fn before(&self, operation: Operation) -> impl Iterator<Item = &Check> {
        let all = self.package.rules.before.iter().chain(&self.user_values.before);
        all.filter(move |check| self.user_values.enables_check(check, operation))
    }

    /// Returns the `after` checks for an operation, in the same order as [`Self::before`].
    pub fn after(&self, operation: Operation) -> impl Iterator<Item = &Check> {
        let all = self.package.rules.after.iter().chain(&self.user_values.after);
        all.filter(move |check| self.user_values.enables_check(check, operation))
    }

    pub fn timeout(&self) -> Duration {
        self.user_values.timeout.as_ref().map_or(Duration::from_mins(5), DurationString::duration)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Owner {
    /// The owner's kind: `Addon` or `Sync`.
    pub kind: OwnerKind,
    /// The owner's name.
    pub name: String,
    /// The owner's UID.
    pub uid: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum OwnerKind {
    #[default]
    Addon,
    Sync,
}

impl OwnerKind {
    /// Returns the kind as commands spell it, such as `addon`.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Addon => "addon",
            Self::Sync => "sync",
        }
    }

    /// Returns the key of the label that has the owner's name.
    pub fn label(self) -> &'static str {
        match self {
            Self::Addon => ADDON_LABEL,
            Self::Sync => SYNC_LABEL,
        }
    }
}

impl fmt::Display for OwnerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Owner {
    /// Returns the command that applies `verb` to this owner, such as `moorage addon retry NAME`.
    pub fn command(&self, verb: &str) -> String {
        format!("moorage {} {verb} {}", self.kind.noun(), self.name)
    }
}

/// Plain manifests, and how to deliver them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Manifests {
    /// Where Moorage fetches the manifests from.
    pub source: Source,
    /// The commit or digest to deliver. Defaults to the revision that the source had when Moorage first read
    /// it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// If true, Moorage deletes objects that are removed from the source. Defaults to false, which releases
    /// them and leaves them on the cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prune: bool,
    /// If true, Moorage accepts a source that has no objects. Defaults to false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_empty: bool,
}

impl Manifests {
    /// Returns the settings with which an offering's manifests are delivered.
    pub fn for_offering(source: Source) -> Self {
        Self { source, revision: None, prune: true, allow_empty: false }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Goal {
    #[default]
    Managed,
    Paused,
    Released,
    Uninstalled,
    Abandoned,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Package {
    /// The name of the Offering or, for a Sync, `sync/<name>`.
    pub offering: String,
    /// The version that the owner's spec resolved to.
    pub version: String,
    /// The channel that the version came from. Absent if the version did not come from a channel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel: Option<String>,
    /// The preset that the owner's spec resolved to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preset: Option<String>,
    /// The namespace that the offering installs into by default.
    pub namespace: String,
    /// The range of Kubernetes versions that this version supports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubernetes: Option<String>,
    /// If set, a failed upgrade to this version is not rolled back. The text gives the reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_rollback: Option<String>,
    /// Where the Helm chart comes from. A package has either `chart` or `manifests`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<ChartSource>,
    /// The plain manifests to deliver. A package has either `chart` or `manifests`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifests: Option<Manifests>,
    /// The offering's values for this version, merged with the preset's values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Values,
    #[serde(flatten)]
    pub rules: Rules,
}

/// The observed state of the Addon or Sync on this cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstallationStatus {
    #[serde(flatten)]
    pub report: Report,
    /// The version that is deployed on the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The preset that is deployed on the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preset: Option<String>,
    /// The last version that was Ready on the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_good: Option<String>,
    /// The number of the revision that is deployed. For a chart, this is the Helm release's revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<i32>,
    /// The UID of the deployed revision's release record. For manifests, this is a digest of the inputs that
    /// they were rendered from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision_uid: Option<String>,
    /// The install, upgrade, rollback or uninstall that is in progress, with the Helm hooks that it has
    /// started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<UnfinishedChange>,
    /// Whether the deployed revision has passed its `after` checks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checked: bool,
    /// Whether the delivered objects were unhealthy when Moorage last looked. Objects that are still starting
    /// after a change do not count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unhealthy: bool,
    #[serde(flatten)]
    pub attempts: Attempts,
    /// Whether Moorage has begun to write to the cluster for this Installation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub touched: bool,
    /// The `status.id` of the cluster that this status describes. If the Cluster's ID changes, Moorage
    /// installs again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    /// The number of delivered objects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub objects: Option<i64>,
    /// The first 500 delivered objects. `moorage addon export` writes all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inventory: Vec<ObjectKey>,
    /// The first 20 objects that have drifted and have not been repaired.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drift: Vec<Drift>,
    /// Delivered Jobs that have started and that Moorage has not seen succeed. If such a Job disappears, it
    /// does not count as finished.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unfinished_jobs: Vec<ObjectKey>,
    /// Digests of the last 1,000 delivered Jobs that have succeeded. Moorage does not run these Jobs again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub finished_jobs: Vec<String>,
    /// The last value of `spec.retry` for which Moorage ran the failed Jobs again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jobs_retried: Option<i64>,
    /// The CRDs that came from the chart's `crds/` directories.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub crds: Vec<String>,
    /// The highest chart version from which the CRDs in `crds` were applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crds_from: Option<String>,
    /// Informational messages from the last upgrade, or from releasing the add-on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

impl Installation {
    /// Returns whether Moorage has finished releasing, uninstalling or abandoning the Installation, as its
    /// spec asks.
    pub fn is_finished(&self) -> bool {
        // Deleting an object also raises its generation, so the report would not count as current.
        let report = if self.is_deleting() { self.report() } else { self.current_report() };
        report.is_some_and(|report| report.phase() == Phase::Unmanaged)
    }
}

impl Reported for Installation {
    fn report(&self) -> Option<&Report> {
        self.status.as_ref().map(|status| &status.report)
    }

    fn is_leaving(&self) -> bool {
        self.is_deleting() || !matches!(self.spec.goal, Goal::Managed | Goal::Paused)
    }
}
