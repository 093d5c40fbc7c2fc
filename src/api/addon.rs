//! The Addon kind, which asks for an offering to be installed on some clusters. `controllers::addon` resolves
//! it against the catalog and creates one Installation for each cluster. The fields that an Addon shares with
//! a Sync are in `delivery_spec`.

use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    DeliverySpec, FleetStatus, InstallationOwner, Management, OwnerKind, RELEASE_NAME, Report, Reported,
    UserValues,
};

/// The offering to install, the clusters to install it on, and its version and values.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(group = "moorage.dev", version = "v1alpha1", kind = "Addon", namespaced, category = "moorage")]
#[kube(status = "AddonStatus", derive = "PartialEq")]
#[kube(
    doc = "Installs an offering from the catalog on one or more clusters. By default, deleting an Addon releases the add-on: Moorage stops managing it, and it keeps running."
)]
#[kube(validation = Rule::new("self.metadata.name.matches('^[-a-z0-9]{1,53}$')")
    .message("the name must be at most 53 lower-case letters, digits and hyphens"))]
#[kube(printcolumn(name = "Offering", type_ = "string", json_path = ".spec.offering"))]
#[kube(printcolumn(name = "Version", type_ = "string", json_path = ".status.version"))]
#[kube(printcolumn(name = "Running", type_ = "string", json_path = ".status.running"))]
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
    /// The name of the Offering to install. This field cannot be changed.
    #[schemars(length(min = 1, max = 253))]
    pub offering: String,
    /// Pins the add-on to this version of the offering. Cannot be set together with `channel`. By default the
    /// add-on follows a channel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The offering's channel to follow. Moorage upgrades the add-on when the rollout of the channel's
    /// new version reaches it. Cannot be set together with `version`. Defaults to `stable`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel: Option<String>,
    /// Accepts the channel's new version for a Customized Addon. An Addon with custom values stays on its
    /// current version until this field equals `status.availableVersion`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted_version: Option<String>,
    /// The name of the offering's preset to use. A preset is a supported set of values. Defaults to the
    /// preset that is already installed or, for a first install, to the offering's `defaultPreset`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preset: Option<String>,
    /// The name of the Helm release. Defaults to the Addon's name. This field cannot be changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 53), regex(pattern = RELEASE_NAME))]
    pub release_name: Option<String>,
    #[serde(flatten)]
    pub delivery_spec: DeliverySpec,
    #[serde(flatten)]
    pub user_values: UserValues,
}

impl AddonSpec {
    /// Returns the name of the channel that the Addon follows, unless it is pinned to a version.
    pub fn followed_channel(&self) -> Option<&str> {
        self.version.is_none().then(|| self.channel.as_deref().unwrap_or(super::DEFAULT_CHANNEL))
    }
}

/// The observed state of the Addon across all of its clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AddonStatus {
    #[serde(flatten)]
    pub report: Report,
    /// The version that the spec currently resolves to. `running` shows the versions that are deployed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The preset that the spec currently resolves to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preset: Option<String>,
    /// The channel's new version, while a Customized Addon waits for you to set it in `spec.acceptedVersion`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub available_version: Option<String>,
    /// The notice that support for `version` ends, if the offering has deprecated that version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deprecated: Option<super::Deprecation>,
    /// `Supported` if the Addon sets only values that the offering lists in `parameters`, and `Customized`
    /// otherwise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub support: Option<Support>,
    /// The paths of the values that are outside the offering's `parameters`, and so make the Addon
    /// Customized.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub custom_values: Vec<String>,
    /// Informational messages about the Addon. They do not block any change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
    #[serde(flatten)]
    pub fleet_status: FleetStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Support {
    Supported,
    Customized,
}

impl Reported for Addon {
    fn report(&self) -> Option<&Report> {
        self.status.as_ref().map(|status| &status.report)
    }

    fn is_leaving(&self) -> bool {
        self.is_deleting() || self.spec.delivery_spec.management == Management::Unmanaged
    }
}

impl InstallationOwner for Addon {
    const KIND: OwnerKind = OwnerKind::Addon;

    fn delivery_spec(&self) -> &DeliverySpec {
        &self.spec.delivery_spec
    }

    fn delivery_spec_mut(&mut self) -> &mut DeliverySpec {
        &mut self.spec.delivery_spec
    }

    fn fleet_status(&self) -> Option<&FleetStatus> {
        self.status.as_ref().map(|status| &status.fleet_status)
    }

    fn user_values(&self) -> &UserValues {
        &self.spec.user_values
    }

    fn user_values_mut(&mut self) -> &mut UserValues {
        &mut self.spec.user_values
    }

    fn release_name(&self) -> String {
        self.spec.release_name.clone().unwrap_or_else(|| self.name_any())
    }
}
