//! One Addon on one cluster.

use std::time::Duration;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Adoption, ChartSource, Phase, Report, Reported, Rules, Span, Values, Wishes, is_default};
use crate::manifest::ObjectKey;

/// On an Installation, the name of its Addon.
pub const ADDON_LABEL: &str = "moorage.dev/addon";
/// On an Installation, the name of its Cluster.
pub const CLUSTER_LABEL: &str = "moorage.dev/cluster";

/// All that is needed to run the add-on on one cluster, so that it outlasts its offering.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "moorage.dev", version = "v1alpha1", kind = "Installation", namespaced, category = "moorage")]
#[kube(status = "InstallationStatus", derive = "PartialEq")]
#[kube(doc = "One Addon on one cluster. Moorage writes these; change the Addon instead.")]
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
    #[serde(flatten)]
    pub wishes: Wishes,
}

impl InstallationSpec {
    /// Neither part can hold a dot, so no two Installations get the same name.
    pub fn name(&self) -> String {
        format!("{}.{}.{}", self.owner.kind.to_lowercase(), self.owner.name, self.cluster)
    }

    pub fn timeout(&self) -> Duration {
        self.wishes.timeout.as_ref().map_or(Duration::from_mins(5), Span::duration)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Owner {
    /// Its kind.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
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
    /// The offering's name.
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
    /// Where its chart is.
    pub chart: ChartSource,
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
    /// The Helm revision that is deployed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<i32>,
    /// The UID of that revision's record, since Helm counts from 1 again after an uninstall.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision_uid: Option<String>,
    /// Whether that revision has passed its `after` checks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checked: bool,
    /// Whether Moorage has begun to write to the cluster for this Installation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub touched: bool,
    /// How many objects the release has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub objects: Option<i64>,
    /// The first 500 of them. `moorage addon export` writes them all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inventory: Vec<ObjectKey>,
    /// Jobs that were last seen failed or unfinished, and so do not count as finished if they vanish.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unfinished_jobs: Vec<ObjectKey>,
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
}
