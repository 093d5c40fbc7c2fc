//! Which manifests or objects are wanted on which clusters.

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Management, OwnerKind, Placed, Report, Reported, Source, Span, Spread, Stance, Wishes, is_default,
};

/// On a Sync, any change of this has its source looked at at once.
pub const REFRESH_ANNOTATION: &str = "moorage.dev/refresh";

/// What the tenant wants.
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
    doc = "Manifests that are kept in sync on some clusters. Deleting it releases the objects, which stay."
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
    /// Where the manifests are: exactly one of git, oci, image, http, objects and inline.
    pub source: Source,
    /// How often a Git, OCI or image source is looked at. 1m if omitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<Span>,
    /// Lets a signed request to `/hooks/<namespace>/<name>` have the source looked at at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub webhook: Option<Webhook>,
    /// Delete what leaves the source. Otherwise it is released.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prune: bool,
    /// Accept a source with no objects in it. Otherwise that is taken for a mistake.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_empty: bool,
    /// Offerings, and Syncs as `sync/<name>`, that must be Ready on the same cluster first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    #[serde(flatten)]
    pub stance: Stance,
    #[serde(flatten)]
    pub wishes: Wishes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    /// The Secret in this namespace whose key `token` signs the requests.
    pub secret_ref: WebhookSecret,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WebhookSecret {
    /// The Secret's name.
    pub name: String,
}

/// How the Sync is doing on all of its clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SyncStatus {
    #[serde(flatten)]
    pub report: Report,
    /// The commit or digest that is being delivered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The value of the annotation `moorage.dev/refresh` that has been acted on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refreshed: Option<String>,
    #[serde(flatten)]
    pub spread: Spread,
}

impl Reported for SyncObject {
    fn report(&self) -> Option<&Report> {
        self.status.as_ref().map(|status| &status.report)
    }

    fn is_leaving(&self) -> bool {
        self.is_deleting() || self.spec.stance.management == Management::Unmanaged
    }
}

impl Placed for SyncObject {
    const KIND: OwnerKind = OwnerKind::Sync;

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
}
