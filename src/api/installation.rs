//! One Addon or Sync on one cluster.

use std::{collections::BTreeMap, fmt, time::Duration};

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Adoption, Attempts, ChartSource, Check, Drift, DriftPolicy, Operation, Phase, Report, Reported, Rules,
    Source, Span, Values, Wishes, is_default,
};
use crate::manifest::ObjectKey;

/// On an Installation, the name of its Addon.
pub const ADDON_LABEL: &str = "moorage.dev/addon";
/// On an Installation, the name of its Sync.
const SYNC_LABEL: &str = "moorage.dev/sync";
/// On an Installation, the name of its Cluster.
pub const CLUSTER_LABEL: &str = "moorage.dev/cluster";

/// All that is needed to run the add-on on one cluster, so that it outlasts its offering.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "moorage.dev", version = "v1alpha1", kind = "Installation", namespaced, category = "moorage")]
#[kube(status = "InstallationStatus", derive = "PartialEq")]
#[kube(doc = "One Addon or Sync on one cluster. Moorage writes these; change their owner instead.")]
#[kube(printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.cluster"))]
#[kube(printcolumn(name = "Version", type_ = "string", json_path = ".status.version"))]
#[kube(printcolumn(name = "Revision", type_ = "integer", json_path = ".status.revision"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Message", type_ = "string", json_path = ".status.message"))]
#[serde(rename_all = "camelCase")]
pub struct InstallationSpec {
    /// The object that wants it.
    pub owner: Owner,
    /// The Cluster that it is on.
    pub cluster: String,
    /// Managed, Paused, Released, Uninstalled or Abandoned.
    pub goal: Goal,
    /// The Helm release's name.
    pub release_name: String,
    /// The Helm release's namespace.
    pub target_namespace: String,
    /// What the offering says about the chosen version and preset.
    pub package: Package,
    /// Permission to take over an existing release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adopt: Option<Adoption>,
    /// The trace of the rollout that last changed what is to run here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<String>,
    /// The digest of `valuesFrom` that its wave has let through. Without one, every change is followed at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub values_digest: Option<String>,
    /// Likewise for a chart that is read from the appliance, or for mirrored objects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_digest: Option<String>,
    /// The cluster's labels as its wave has let them through. Placeholders and overrides see these.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_labels: Option<BTreeMap<String, String>>,
    #[serde(flatten)]
    pub wishes: Wishes,
}

impl InstallationSpec {
    /// Neither part can hold a dot, so no two Installations get the same name.
    pub fn name(&self) -> String {
        format!("{}.{}.{}", self.owner.kind.noun(), self.owner.name, self.cluster)
    }

    /// The tenant's policy, with the offering's rules added.
    pub fn drift_policy(&self) -> DriftPolicy {
        DriftPolicy {
            mode: self.wishes.drift.mode,
            ignore: [&self.wishes.drift.ignore[..], &self.package.rules.ignore_drift].concat(),
        }
    }

    /// The offering's and the preset's `before` checks for an operation, then the tenant's.
    pub fn before(&self, operation: Operation) -> impl Iterator<Item = &Check> {
        let all = self.package.rules.before.iter().chain(&self.wishes.before);
        all.filter(move |check| self.wishes.calls_for(check, operation))
    }

    pub fn after(&self, operation: Operation) -> impl Iterator<Item = &Check> {
        let all = self.package.rules.after.iter().chain(&self.wishes.after);
        all.filter(move |check| self.wishes.calls_for(check, operation))
    }

    pub fn timeout(&self) -> Duration {
        self.wishes.timeout.as_ref().map_or(Duration::from_mins(5), Span::duration)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Owner {
    /// Its kind.
    pub kind: OwnerKind,
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum OwnerKind {
    #[default]
    Addon,
    Sync,
}

impl OwnerKind {
    /// As in commands.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Addon => "addon",
            Self::Sync => "sync",
        }
    }

    /// The label that holds the owner's name.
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
    /// The command that does this to it.
    pub fn command(&self, verb: &str) -> String {
        format!("moorage {} {verb} {}", self.kind.noun(), self.name)
    }
}

/// Plain manifests, and how to deliver them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Manifests {
    /// Where they are.
    pub source: Source,
    /// The commit or digest to deliver. Without one, whatever the source stood at when it was first read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// Delete what leaves the source. Otherwise it is released.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prune: bool,
    /// Accept a source with no objects in it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_empty: bool,
}

impl Manifests {
    /// As an offering delivers them.
    pub fn offered(source: Source) -> Self {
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
    /// The offering's name, or `sync/<name>`.
    pub offering: String,
    /// The resolved version.
    pub version: String,
    /// The channel that led to the version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel: Option<String>,
    /// The resolved preset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preset: Option<String>,
    /// The offering's namespace.
    pub namespace: String,
    /// The Kubernetes versions that it runs on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubernetes: Option<String>,
    /// Why a failed upgrade to this version must not be rolled back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_rollback: Option<String>,
    /// Where its chart is, unless it has manifests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<ChartSource>,
    /// Its manifests, unless it has a chart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifests: Option<Manifests>,
    /// The version's values with the preset's on top.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Values,
    #[serde(flatten)]
    pub rules: Rules,
}

/// How the add-on is doing on this cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstallationStatus {
    #[serde(flatten)]
    pub report: Report,
    /// The add-on's version that is deployed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The version that was last Ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_good: Option<String>,
    /// The Helm revision that is deployed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<i32>,
    /// The UID of that revision's record or, for manifests, a digest of all that they were made from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision_uid: Option<String>,
    /// Whether that revision has passed its `after` checks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checked: bool,
    #[serde(flatten)]
    pub attempts: Attempts,
    /// Whether Moorage has begun to write to the cluster for this Installation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub touched: bool,
    /// The `status.id` of the Cluster that all this is about. When that changes, it is installed again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    /// How many objects the release has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub objects: Option<i64>,
    /// The first 500 of them. `moorage addon export` writes them all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inventory: Vec<ObjectKey>,
    /// The first 20 objects that have drifted and are not repaired.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drift: Vec<Drift>,
    /// Jobs that were started and not seen to succeed, and so do not count as finished if they vanish.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unfinished_jobs: Vec<ObjectKey>,
    /// Digests of the last 1,000 Jobs that have succeeded, which are not run again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub finished_jobs: Vec<String>,
    /// The last `spec.retry` for which failed Jobs were run again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jobs_retried: Option<i64>,
    /// The definitions that came from the chart's `crds/` folders.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub crds: Vec<String>,
    /// The highest chart version that those came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crds_from: Option<String>,
    /// What the last upgrade or release found that is worth knowing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

impl Installation {
    /// Whether Moorage has let go, one way or another, as the spec asks.
    pub fn is_finished(&self) -> bool {
        // A deletion raises the generation too.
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
