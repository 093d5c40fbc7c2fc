//! Which offering is wanted, where and how.

use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Management, OwnerKind, Placed, RELEASE_NAME, Report, Reported, Spread, Stance, Wishes};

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
    /// The Helm release's name, in place of the Addon's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 53), regex(pattern = RELEASE_NAME))]
    pub release_name: Option<String>,
    #[serde(flatten)]
    pub stance: Stance,
    #[serde(flatten)]
    pub wishes: Wishes,
}

/// How the Addon is doing on all of its clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AddonStatus {
    #[serde(flatten)]
    pub report: Report,
    /// The version that the spec resolves to. `running` has the one that is deployed.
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
    #[serde(flatten)]
    pub spread: Spread,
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
        self.is_deleting() || self.spec.stance.management == Management::Unmanaged
    }
}

impl Placed for Addon {
    const KIND: OwnerKind = OwnerKind::Addon;

    fn stance(&self) -> &Stance {
        &self.spec.stance
    }

    fn stance_mut(&mut self) -> &mut Stance {
        &mut self.spec.stance
    }

    fn spread(&self) -> Option<&Spread> {
        self.status.as_ref().map(|status| &status.spread)
    }

    fn wishes(&self) -> &Wishes {
        &self.spec.wishes
    }

    fn wishes_mut(&mut self) -> &mut Wishes {
        &mut self.spec.wishes
    }

    fn release_name(&self) -> String {
        self.spec.release_name.clone().unwrap_or_else(|| self.name_any())
    }
}
