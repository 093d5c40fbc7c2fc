//! Which offering is wanted, where and how.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DNS_LABEL, Phase, RELEASE_NAME, Report, Reported, Span, Values, ValuesSource, is_default};

/// On an Addon, has `allowDeleting` cleared once the Addon is Ready. The command line sets it.
pub const ALLOW_ONCE_ANNOTATION: &str = "moorage.dev/allow-deleting-once";

/// What the tenant wants.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(group = "moorage.dev", version = "v1alpha1", kind = "Addon", namespaced, category = "moorage")]
#[kube(status = "AddonStatus", derive = "PartialEq")]
#[kube(
    doc = "An offering that is wanted on some clusters. Deleting it releases the add-on, which keeps running."
)]
#[kube(validation = Rule::new("self.metadata.name.matches('^[-a-z0-9]{1,53}$')")
    .message("the name must be at most 53 lower-case letters, digits and hyphens"))]
#[kube(printcolumn(name = "Offering", type_ = "string", json_path = ".spec.offering"))]
#[kube(printcolumn(name = "Version", type_ = "string", json_path = ".status.version"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.ready"))]
#[kube(printcolumn(name = "Support", type_ = "string", json_path = ".status.support"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Message", type_ = "string", json_path = ".status.message"))]
#[x_kube(validation = Rule::new("!(has(self.version) && has(self.channel))").message("set version or channel, not both"))]
#[x_kube(validation = Rule::new(
    "self.offering == oldSelf.offering \
     && has(self.releaseName) == has(oldSelf.releaseName) \
     && (!has(self.releaseName) || self.releaseName == oldSelf.releaseName) \
     && has(self.targetNamespace) == has(oldSelf.targetNamespace) \
     && (!has(self.targetNamespace) || self.targetNamespace == oldSelf.targetNamespace)"
).message("offering, releaseName and targetNamespace cannot change; make another Addon"))]
#[serde(rename_all = "camelCase")]
pub struct AddonSpec {
    /// The name of an Offering.
    #[schemars(length(min = 1, max = 253))]
    pub offering: String,
    /// Stay on this version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Follow this channel. With neither this nor a version, `stable` is followed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel: Option<String>,
    /// Lets a Customized Addon follow its channel to this version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted_version: Option<String>,
    /// One of the offering's presets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preset: Option<String>,
    /// Where it is wanted. `local` if omitted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusters: Placement,
    /// Managed; Paused, to report and touch nothing; or Unmanaged, to release it.
    #[serde(default)]
    pub management: Management,
    /// What deleting the Addon, or leaving a cluster out, does there: Release or Uninstall.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// The namespace to install into, in place of the offering's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub target_namespace: Option<String>,
    /// The Helm release's name, in place of the Addon's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 53), regex(pattern = RELEASE_NAME))]
    pub release_name: Option<String>,
    /// Clusters on which it is released, while it stays managed on the others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub released_from: Vec<String>,
    /// Clusters to let go of without reaching them. Moorage's labels stay on the Helm release there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub abandoned_on: Vec<String>,
    /// Existing Helm releases that may be taken over.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub adopt: Vec<Adoption>,
    #[serde(flatten)]
    pub wishes: Wishes,
}

/// What an Addon passes on to each of its Installations unchanged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wishes {
    /// Secrets and ConfigMaps with values, above the preset's. Later ones win, and changes are followed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub values_from: Vec<ValuesSource>,
    /// Values above all others. A null removes the chart's default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Values,
    /// How long Helm's hooks, and then becoming healthy, may each take. 5m if omitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// Lifts the protection from these: a CRD's name, with its users' objects, or a kind such as
    /// PersistentVolumeClaim.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow_deleting: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Placement {
    /// Clusters in this namespace, by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub names: Vec<String>,
    /// Clusters in this namespace, by label, besides any named.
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
    /// The cluster that the release is on.
    pub cluster: String,
    /// Only while this is its latest revision, so that no later change of someone else's is overwritten.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<i32>,
    /// And only if that revision's record has this UID, since Helm counts from 1 again after an uninstall.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
}

/// How the Addon is doing on all of its clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AddonStatus {
    #[serde(flatten)]
    pub report: Report,
    /// The version that the spec resolves to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The preset that the spec resolves to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preset: Option<String>,
    /// The channel's version, while it waits to be accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub available_version: Option<String>,
    /// Supported, or Customized if it sets values beyond the offering's parameters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub support: Option<Support>,
    /// The value paths that make it Customized.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub custom_values: Vec<String>,
    /// Things worth knowing that hold nothing up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
    /// On how many of its clusters it is Ready, such as `2/3`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub ready: String,
    /// Its phase on each cluster. The Installations have the details.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<ClusterPhase>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Support {
    Supported,
    Customized,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterPhase {
    /// The cluster's name.
    pub name: String,
    /// The add-on's phase there.
    pub phase: Phase,
}

impl Reported for Addon {
    fn report(&self) -> Option<&Report> {
        self.status.as_ref().map(|status| &status.report)
    }
}
