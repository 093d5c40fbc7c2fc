//! The Offering kind, which is one entry of the catalog: an add-on's versions, its presets and the rules for
//! operating it. `plan::addon::resolve` combines an Offering with an Addon into the package that an
//! Installation delivers, and `plan::channel` rolls out a channel's new version.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ChannelRollout, Check, DNS_LABEL, Deprecation, Ignore, KindRule, OfferingAction, OfferingStatus,
    ParameterSchema, Recipe, Report, Reported, ResourceProtection, RolloutPolicy, Source, Upgrades, Values,
    is_default,
};

/// The versions, presets and operating rules of one add-on.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "moorage.dev", version = "v1alpha1", kind = "Offering", category = "moorage")]
#[kube(status = "OfferingStatus", derive = "PartialEq")]
#[kube(
    doc = "An entry of the catalog: an add-on that Addons can install, with its versions, its presets and the rules for operating it."
)]
#[kube(printcolumn(name = "Stable", type_ = "string", json_path = ".spec.channels.stable"))]
#[kube(printcolumn(name = "Preset", type_ = "string", json_path = ".spec.defaultPreset"))]
#[kube(printcolumn(name = "Description", type_ = "string", json_path = ".spec.description"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Rollout", type_ = "string", json_path = ".status.message"))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!has(self.defaultPreset) || (has(self.presets) && self.defaultPreset in self.presets)",
        "message": "defaultPreset must name one of the presets",
    },
]))]
pub struct OfferingSpec {
    /// A one-line description of the add-on, which the catalog shows.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The namespace that the add-on is installed into, unless the Addon sets `targetNamespace`. Moorage
    /// creates it if it is missing. Defaults to the offering's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = DNS_LABEL))]
    pub namespace: Option<String>,
    /// The versions that can be installed. Removing a version does not affect the Addons that already run it.
    #[schemars(length(max = 256), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["version"]))]
    pub versions: Vec<Version>,
    /// Maps each channel's name to a version. When that version changes, the Addons that follow the channel
    /// are upgraded in stages, as `rollout` says. Addons follow `stable` by default.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub channels: BTreeMap<String, String>,
    /// How a channel's new version reaches the Addons that follow the channel. Here the waves select Tenants
    /// by their labels, and `maxParallel` and `maxFailures` count Addons. The remaining tenants come next, and
    /// the owner namespaces last. By default one Addon gets the version first, and the rollout widens as it
    /// succeeds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout: RolloutPolicy,
    /// Supported sets of values, by name. An Addon chooses one with `spec.preset`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub presets: BTreeMap<String, Preset>,
    /// The preset for a new Addon that does not name one. Changing it does not affect installed add-ons. By
    /// default no preset is used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub default_preset: Option<String>,
    /// Restricts which versions can be upgraded to directly. By default an upgrade may skip any versions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upgrades: Upgrades,
    /// The types and descriptions of parameters, by path. A new value that does not fit is refused before the
    /// Addon is stored. Changing this field does not affect installed add-ons.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parameter_schemas: BTreeMap<String, ParameterSchema>,
    #[serde(flatten)]
    pub rules: Rules,
}

impl OfferingSpec {
    pub fn version(&self, version: &str) -> Option<&Version> {
        self.versions.iter().find(|one| one.version == version)
    }

    pub fn deprecation(&self, version: &str) -> Option<&Deprecation> {
        self.version(version)?.deprecated.as_ref()
    }
}

impl Offering {
    /// Returns the channel's latest rollout, which may be of an earlier version than the spec has.
    pub fn rollout(&self, channel: &str) -> Option<&ChannelRollout> {
        self.status.as_ref()?.channels.get(channel)
    }
}

impl Reported for Offering {
    fn report(&self) -> Option<&Report> {
        self.status.as_ref().map(|status| &status.report)
    }
}

/// An offering's rules for operating the add-on. They are copied into the package of each Installation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rules {
    /// The paths of the values that an Addon may set and remain Supported. A path includes all the values
    /// below it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parameters: Vec<String>,
    /// What happens if an Addon sets a value outside `parameters`. `Allow` marks the Addon as Customized, and
    /// `Deny` refuses the change. Defaults to `Allow`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub custom_values: CustomValues,
    /// The names of offerings that must be Ready on the same cluster before this add-on is installed. They
    /// are uninstalled only after this add-on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    /// Checks that must pass before Moorage changes the add-on on a cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub before: Vec<Check>,
    /// Checks that run once the add-on is healthy, and must pass before it counts as Ready on a cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub after: Vec<Check>,
    /// The protected kinds. Moorage deletes an object of such a kind only if `allowDeleting` permits it, and
    /// users' objects of such a kind block an uninstall.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub precious: Vec<KindSelector>,
    /// Health rules for the kinds that the add-on defines. Unhealthy objects of these kinds appear in
    /// `moorage problems`. The first rule that matches a kind applies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub kinds: Vec<KindRule>,
    /// Fields of the delivered objects that the add-on or another controller is expected to change. Changes
    /// to them are not drift.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub ignore_drift: Vec<Ignore>,
    #[serde(flatten)]
    pub recipe: Recipe,
    #[serde(flatten)]
    pub protection: ResourceProtection,
    /// The actions that `moorage addon run` can run, by name. An action patches users' objects on request.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub actions: BTreeMap<String, OfferingAction>,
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
    /// The add-on's version, as Addons and channels refer to it.
    #[schemars(length(min = 1, max = 63))]
    pub version: String,
    /// The range of Kubernetes versions that this version supports, such as `>=1.33, <1.36`. By default any
    /// version is accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubernetes: Option<String>,
    /// The range of versions that can be upgraded to this one in a single step, such as `>=1.20`. By default
    /// `upgrades.stepBy` decides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// If set, Moorage does not roll back a failed upgrade from another version to this one. It stops, and
    /// shows this text as the reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_rollback: Option<String>,
    /// Marks the version as deprecated. The catalog and the Addons that run the version show the date.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deprecated: Option<Deprecation>,
    /// Where this version's Helm chart comes from. Set either `chart` or `manifests`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<ChartSource>,
    /// Where this version's plain manifests come from. Placeholders such as `${values.a}` in them are filled
    /// in. Set either `chart` or `manifests`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifests: Option<Source>,
    /// The base values for this version. The preset's and the Addon's values take precedence over them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Values,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preset {
    /// A description of what the preset is for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The preset's values. They take precedence over the version's values, and the Addon's values take
    /// precedence over them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Values,
    #[serde(flatten)]
    pub recipe: Recipe,
    /// Checks that this preset adds to the offering's `before` checks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub before: Vec<Check>,
    /// Checks that this preset adds to the offering's `after` checks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub after: Vec<Check>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChartSource {
    /// The chart's address: `oci://` for a registry, `https://` for a Helm repository or a .tgz archive,
    /// `file://` for a directory or archive on the appliance, or `bundle://` for a chart that is built into
    /// Moorage. Put credentials in `secretRef`, not in the address.
    #[schemars(
        length(max = 2048),
        regex(pattern = "^((oci|https?|bundle)://[^/@]+|file://(localhost)?)(/.*)?$")
    )]
    pub url: String,
    /// The chart's name. Set it when `url` is a Helm repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The chart's version in the registry or repository. Defaults to the add-on's version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The SHA-256 digest that the chart's archive must have. By default the archive is not pinned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^(sha256:)?[0-9a-f]{64}$"))]
    pub digest: Option<String>,
    /// A Secret on the appliance with the credentials for `url`: `username` and `password`, or
    /// `.dockerconfigjson`, and optionally `ca.crt`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
    /// If true, Moorage connects to the registry without TLS. Defaults to false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plain_http: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// The Secret's name.
    pub name: String,
    /// The Secret's namespace, for an Offering. Defaults to `moorage-system`. A Sync always uses its own
    /// namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

impl SecretRef {
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(super::SYSTEM_NAMESPACE)
    }
}

/// Selects the kinds that match all of the fields that are set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minProperties" = 1))]
pub struct KindSelector {
    /// Matches kinds in this API group. `*.example.com` matches every group below `example.com`. By default
    /// any group matches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// Matches kinds with this name. By default any name matches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// Matches kinds whose CRD lists this category, such as `managed`. By default categories are not
    /// compared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub category: Option<String>,
}
