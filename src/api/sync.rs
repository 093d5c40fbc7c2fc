//! The Sync kind, which keeps plain manifests from a source applied on some clusters. `controllers::sync`
//! polls the source and creates one Installation for each cluster. The fields that a Sync shares with an
//! Addon are in `delivery_spec`.

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    DeliverySpec, DurationString, FleetStatus, InstallationOwner, Management, OwnerKind, Report, Reported,
    Source, UserValues, is_default,
};

/// An annotation on a Sync. Any change of its value makes Moorage poll the source at once.
pub const REFRESH_ANNOTATION: &str = "moorage.dev/refresh";
/// An annotation that a Sync puts on the objects of Moorage's own kinds that it delivers. Its value is the path
/// of the object's file in the source.
pub const SOURCE_FILE_ANNOTATION: &str = "moorage.dev/source-file";

/// The source of the manifests, and the clusters to apply them on.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "moorage.dev",
    version = "v1alpha1",
    kind = "Sync",
    root = "SyncObject",
    namespaced,
    category = "moorage"
)]
#[kube(status = "SyncStatus", derive = "PartialEq")]
#[kube(
    doc = "Keeps manifests from a source, such as a Git repository, applied on one or more clusters. By default, deleting a Sync releases its objects: Moorage stops managing them, and they stay on the clusters."
)]
#[kube(validation = Rule::new("self.metadata.name.matches('^[-a-z0-9]{1,53}$')")
    .message("the name must be at most 53 lower-case letters, digits and hyphens"))]
#[kube(printcolumn(name = "Revision", type_ = "string", json_path = ".status.revision"))]
#[kube(printcolumn(name = "Running", type_ = "string", json_path = ".status.running"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.ready"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Message", type_ = "string", json_path = ".status.message"))]
#[x_kube(validation = Rule::new(
    "has(self.targetNamespace) == has(oldSelf.targetNamespace) \
     && (!has(self.targetNamespace) || self.targetNamespace == oldSelf.targetNamespace)"
).message("targetNamespace cannot change; make another Sync"))]
#[serde(rename_all = "camelCase")]
pub struct SyncSpec {
    /// Where the manifests come from. Set exactly one of `git`, `oci`, `image`, `http`, `objects` and
    /// `inline`.
    pub source: Source,
    /// How often Moorage polls a Git, OCI or image source for changes. Defaults to `1m`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<DurationString>,
    /// Enables a webhook: a signed request to `/hooks/<namespace>/<name>` makes Moorage poll the source at
    /// once. Disabled by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub webhook: Option<Webhook>,
    /// If true, Moorage deletes objects that are removed from the source. Defaults to false, which releases
    /// them and leaves them on the cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prune: bool,
    /// If true, Moorage accepts a source that has no objects. Defaults to false, which treats an empty source
    /// as an error.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_empty: bool,
    /// The offerings and Syncs that must be Ready on the same cluster before this Sync is applied. Write an
    /// offering by its name, and a Sync as `sync/<name>`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    #[serde(flatten)]
    pub delivery_spec: DeliverySpec,
    #[serde(flatten)]
    pub user_values: UserValues,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    /// The Secret in this namespace whose key `token` is used to verify the requests.
    pub secret_ref: WebhookSecret,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WebhookSecret {
    /// The Secret's name.
    pub name: String,
}

/// The observed state of the Sync across all of its clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SyncStatus {
    #[serde(flatten)]
    pub report: Report,
    /// The source's commit or digest that Moorage is delivering.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The last value of the annotation `moorage.dev/refresh` that Moorage has handled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refreshed: Option<String>,
    #[serde(flatten)]
    pub fleet_status: FleetStatus,
}

impl Reported for SyncObject {
    fn report(&self) -> Option<&Report> {
        self.status.as_ref().map(|status| &status.report)
    }

    fn is_leaving(&self) -> bool {
        self.is_deleting() || self.spec.delivery_spec.management == Management::Unmanaged
    }
}

impl InstallationOwner for SyncObject {
    const KIND: OwnerKind = OwnerKind::Sync;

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
}
