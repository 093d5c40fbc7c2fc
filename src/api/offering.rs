//! What can be installed, and all that is known about operating it.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Check, Chore, Custody, DNS_LABEL, Ignore, KindRule, Recipe, Source, Upgrades, Values, is_default,
};

/// The versions, presets and rules of one add-on.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "moorage.dev", version = "v1alpha1", kind = "Offering", category = "moorage")]
#[kube(doc = "An add-on that can be installed, and all that is known about operating it.")]
#[kube(printcolumn(name = "Stable", type_ = "string", json_path = ".spec.channels.stable"))]
#[kube(printcolumn(name = "Preset", type_ = "string", json_path = ".spec.defaultPreset"))]
#[kube(printcolumn(name = "Description", type_ = "string", json_path = ".spec.description"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!has(self.defaultPreset) || (has(self.presets) && self.defaultPreset in self.presets)",
        "message": "defaultPreset must name one of the presets",
    },
]))]
pub struct OfferingSpec {
    /// One line on what it is, for the catalog.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The namespace to install into, which is made if it is missing. The offering's name if omitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = DNS_LABEL))]
    pub namespace: Option<String>,
    /// The versions on offer. Taking one away leaves the Addons that use it as they are.
    #[schemars(length(max = 256), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["version"]))]
    pub versions: Vec<Version>,
    /// Names for versions, which Addons can follow. `stable` is followed by default.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub channels: BTreeMap<String, String>,
    /// Supported sets of values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub presets: BTreeMap<String, Preset>,
    /// The preset of an Addon that names none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub default_preset: Option<String>,
    /// How one version leads to another.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upgrades: Upgrades,
    #[serde(flatten)]
    pub rules: Rules,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rules {
    /// Value paths that a tenant may set, with all below them, and stay Supported.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parameters: Vec<String>,
    /// Allow: any other value makes the Addon Customized. Deny: it is refused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub custom_values: CustomValues,
    /// Offerings that must be Ready on the same cluster first, and are uninstalled after this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    /// Checks that must hold before anything is changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub before: Vec<Check>,
    /// Checks that must hold, once the add-on is healthy, before it counts as Ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub after: Vec<Check>,
    /// Kinds whose objects Moorage never deletes unasked, and whose users' objects block an uninstall.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub precious: Vec<Precious>,
    /// How to read the health of the add-on's own kinds, whose objects then show in `moorage problems`. The first
    /// rule that matches a kind counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub kinds: Vec<KindRule>,
    /// Fields that the add-on itself, or something else, is meant to change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub ignore_drift: Vec<Ignore>,
    #[serde(flatten)]
    pub recipe: Recipe,
    #[serde(flatten)]
    pub custody: Custody,
    /// What `moorage addon run` can do.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub actions: BTreeMap<String, Chore>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum CustomValues {
    #[default]
    Allow,
    Deny,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.chart) != has(self.manifests)", "message": "a version has either a chart or manifests"},
]))]
pub struct Version {
    /// The add-on's own version.
    #[schemars(length(min = 1, max = 63))]
    pub version: String,
    /// The Kubernetes versions that it runs on, such as `>=1.33, <1.36`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubernetes: Option<String>,
    /// The versions from which it can be reached in one step, such as `>=1.20`, in place of `upgrades.stepBy`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// Why a failed upgrade from another version to this one must not be rolled back. Moorage stops and says this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_rollback: Option<String>,
    /// Where its chart is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<ChartSource>,
    /// Where its plain manifests are, in place of a chart. `${values.a}` in them takes a value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifests: Option<Source>,
    /// Values for this version, below the preset's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Values,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preset {
    /// What it is for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Values above the version's and below the Addon's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Values,
    #[serde(flatten)]
    pub recipe: Recipe,
    /// Checks that this preset adds to the offering's `before`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub before: Vec<Check>,
    /// Checks that this preset adds to the offering's `after`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub after: Vec<Check>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChartSource {
    /// `oci://` for a registry, `https://` for a repository or a .tgz, `file://` for a folder or archive on the
    /// appliance, or `bundle://` for a chart inside Moorage. Credentials belong in `secretRef`.
    #[schemars(
        length(max = 2048),
        regex(pattern = "^((oci|https?|bundle)://[^/@]+|file://(localhost)?)(/.*)?$")
    )]
    pub url: String,
    /// The chart's name, when `url` is a repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The chart's version in a registry or repository. The add-on's version if omitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The SHA-256 digest that the chart's archive must have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^(sha256:)?[0-9a-f]{64}$"))]
    pub digest: Option<String>,
    /// A Secret on the appliance with `username` and `password`, or `.dockerconfigjson`, and optionally `ca.crt`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
    /// Reach the registry without TLS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plain_http: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// The Secret's name.
    pub name: String,
    /// For an Offering, the Secret's namespace; `moorage-system` if omitted. A Sync always uses its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

impl SecretRef {
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(super::SYSTEM_NAMESPACE)
    }
}

/// The kinds that match all of the given fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minProperties" = 1))]
pub struct Precious {
    /// An API group, or `*.example.com` for all the groups below one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// A kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// A category that the kind's definition lists, such as `managed`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub category: Option<String>,
}
