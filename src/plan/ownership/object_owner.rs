//! Says who owns an object on a cluster. A chart's objects have Helm's annotations, and plain manifests have
//! Moorage's ownership labels. `delivery` adds these when it applies an object, and checks them before it
//! changes or deletes one.

use serde_json::{Value, json};

use super::release_labels::OwnershipClaim;
use crate::{
    api::{FIELD_MANAGER, OwnerKind, SOURCE_FILE_ANNOTATION},
    crypto::digest::Digest,
    manifest::{Fields, ObjectKey},
    plan::values,
    text::one_line,
};

pub const HELM: &str = "helm";
/// The manager of `kubectl apply --server-side`.
pub const KUBECTL: &str = "kubectl";
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
/// The label with the owner's id. Ownership uses labels and not annotations, since a Deployment copies its
/// annotations to its ReplicaSets, where they would never be removed.
pub(super) const HOLDER_LABEL: &str = "moorage.dev/holder";
/// The label that names the owner for people, as `Sync.<name>` or `Addon.<name>`.
pub(super) const HELD_BY_LABEL: &str = "moorage.dev/held-by";
/// The label with the owner's namespace on the appliance.
pub(super) const HELD_IN_LABEL: &str = "moorage.dev/held-in";
pub const OWNERSHIP_LABELS: [&str; 3] = [HOLDER_LABEL, HELD_BY_LABEL, HELD_IN_LABEL];
/// The label on an object that its owner has given up in an ownership transfer, for another Sync or Addon to
/// take.
pub const HANDED_OVER_LABEL: &str = "moorage.dev/handed-over";

/// The owner of an object on a cluster.
#[derive(Clone, Debug, PartialEq)]
pub enum ObjectOwner {
    /// A Helm release.
    HelmRelease { namespace: String, name: String },
    /// An Installation of plain manifests.
    Installation {
        /// The Installation's id, as `<appliance>.<digest>`.
        id: String,
        by: String,
        namespace: String,
    },
    /// The person who runs `moorage apply`, which adds no ownership labels.
    Person,
}

impl ObjectOwner {
    pub fn of_manifests(kind: OwnerKind, claim: &OwnershipClaim) -> Self {
        let OwnershipClaim { appliance, namespace, addon: name, owner, cluster } = claim;
        Self::Installation {
            id: format!("{appliance}.{}", installation_digest(owner, cluster)),
            by: format!("{kind}.{name}"),
            namespace: namespace.clone(),
        }
    }

    /// Returns the owner that a live object's labels or annotations name.
    pub fn read_from(object: &Value) -> Option<Self> {
        let labels = &object["metadata"]["labels"];
        let annotations = &object["metadata"]["annotations"];
        if let Some(id) = labels[HOLDER_LABEL].as_str() {
            let [by, namespace] =
                [HELD_BY_LABEL, HELD_IN_LABEL].map(|label| labels[label].as_str().unwrap_or("?").into());
            return Some(Self::Installation { id: id.into(), by, namespace });
        }
        Some(Self::HelmRelease {
            namespace: annotations[RELEASE_NAMESPACE].as_str()?.into(),
            name: annotations[RELEASE_NAME].as_str()?.into(),
        })
    }

    pub fn owns(&self, live: &Value) -> bool {
        match (self, Self::read_from(live)) {
            (Self::Installation { id, .. }, Some(Self::Installation { id: labelled, .. })) => *id == labelled,
            (_, labelled) => labelled.as_ref() == Some(self),
        }
    }

    /// Returns whether the object is labelled as another owner's. An object without ownership labels has no
    /// owner.
    pub fn is_owned_by_another(&self, live: &Value) -> bool {
        Self::read_from(live).is_some() && !self.owns(live)
    }

    /// Returns the field manager that applies this owner's objects.
    pub fn manager(&self) -> &'static str {
        match self {
            Self::HelmRelease { .. } => HELM,
            Self::Installation { .. } => FIELD_MANAGER,
            Self::Person => KUBECTL,
        }
    }

    /// Returns the field manager that takes over when the add-on is released, and the command that uses that
    /// manager.
    pub fn next_manager(&self) -> (&'static str, &'static str) {
        match self {
            Self::HelmRelease { .. } => (HELM, "helm upgrade"),
            Self::Installation { .. } | Self::Person => (KUBECTL, "kubectl apply --server-side"),
        }
    }

    /// Returns a label selector for the objects of all owners of this type, so that they can share a watch.
    pub fn selector(&self) -> &'static str {
        match self {
            Self::HelmRelease { .. } => "app.kubernetes.io/managed-by=Helm",
            Self::Installation { .. } => HOLDER_LABEL,
            Self::Person => "",
        }
    }

    /// Returns the merge patch for `metadata` that removes this owner's labels or annotations.
    pub fn label_removal_patch(&self) -> Value {
        match self {
            Self::HelmRelease { .. } => json!({"annotations": {RELEASE_NAME: null, RELEASE_NAMESPACE: null}}),
            Self::Installation { .. } => {
                json!({"labels": {HOLDER_LABEL: null, HELD_BY_LABEL: null, HELD_IN_LABEL: null}})
            }
            Self::Person => json!({}),
        }
    }

    /// Returns the manifest as it is sent to the API server, with its namespace and ownership labels added.
    pub fn add_ownership(&self, key: &ObjectKey, mut object: Value) -> Value {
        let mut metadata = match self {
            Self::HelmRelease { namespace, name } => json!({
                "labels": {"app.kubernetes.io/managed-by": "Helm"},
                "annotations": {RELEASE_NAME: name, RELEASE_NAMESPACE: namespace},
            }),
            Self::Installation { id, by, namespace } => {
                json!({"labels": {HOLDER_LABEL: id, HELD_BY_LABEL: by, HELD_IN_LABEL: namespace}})
            }
            Self::Person => json!({}),
        };
        metadata["namespace"] = json!(key.namespace);
        if let (Some(own), Some(additions)) =
            (object.get_mut("metadata").and_then(Value::as_object_mut), metadata.as_object())
        {
            values::merge(own, additions);
            own.retain(|_, value| !value.is_null());
        }
        object
    }
}

/// Returns the part of an Installation's id that follows the appliance's id.
pub(super) fn installation_digest(owner_uid: &str, cluster: &str) -> String {
    Digest::of(format!("{owner_uid}/{cluster}")).short()
}

/// Returns whether the object's owner has given it up, so that any Sync or Addon may take it.
pub fn is_handed_over(live: &Value) -> bool {
    live["metadata"]["labels"].get(HANDED_OVER_LABEL).is_some() && ObjectOwner::read_from(live).is_none()
}

/// Describes the owner of a live object, for a message.
pub fn owner(object: &Value) -> String {
    let creator =
        object.items("/metadata/managedFields").iter().find(|entry| entry.get("subresource").is_none());
    match (ObjectOwner::read_from(object), creator) {
        (Some(ObjectOwner::HelmRelease { namespace, name }), _) => {
            format!("the Helm release {namespace}/{name}")
        }
        (Some(ObjectOwner::Installation { id, by, namespace }), _) => {
            let appliance = id.split('.').next().unwrap_or_default();
            let file = object["metadata"]["annotations"][SOURCE_FILE_ANNOTATION].as_str();
            let file = file.map(|file| format!(", which has it in {}", one_line(file))).unwrap_or_default();
            format!("{} of appliance {appliance}{file}", by.replacen('.', &format!(" {namespace}/"), 1))
        }
        (_, Some(entry)) => format!("whoever made it with `{}`", entry.text("/manager")),
        _ => "someone else".into(),
    }
}
