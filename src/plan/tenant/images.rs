//! Which images a tenant's pods may use while the appliance's node pulls with the owner's credentials.
//!
//! Every image is judged, and not only those of the owner's registries: a tenant's own registry could redirect the node to
//! one of those, and an image that is already there can be named by its id.

use serde_json::{Value, json};

use crate::api::{BUNDLED_IMAGE, Tenant};

/// On a namespace, both the label that the policy selects and the annotation that lists the images. They outlast the
/// Tenant, or workloads that were refused their pods would get them then.
const ALLOWED_IMAGES: &str = "moorage.dev/allowed-images";
/// After a colon comes a tag. With a slash further on it is a port, and so another registry.
const REFUSED: &str = "variables.images.filter(image, !(image in variables.earlier) && \
    !variables.allowed.exists(allowed, image == allowed || \
        image.startsWith(allowed + '/') || image.startsWith(allowed + '@') || \
        (image.startsWith(allowed + ':') && image.lastIndexOf('/') < size(allowed))))";

/// Whose credentials the appliance's node pulls images with. It cannot tell one pod's pull from another's.
#[derive(Clone, Copy, PartialEq)]
pub enum Pulls {
    Anonymously,
    AsOwner,
}

pub(super) fn restrict(namespace: &mut Value, tenant: &Tenant) {
    let allowed = tenant.spec.allowed_images.iter().map(|image| image.trim_end_matches('/'));
    namespace["metadata"]["labels"][ALLOWED_IMAGES] = "listed".into();
    namespace["metadata"]["annotations"][ALLOWED_IMAGES] =
        Vec::from_iter(allowed.chain([BUNDLED_IMAGE])).join(",").into();
}

/// The spec of a ValidatingAdmissionPolicy. A pod that exists can still be changed in other ways.
pub(super) fn policy() -> Value {
    let pods = json!({
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE", "UPDATE"],
        "resources": ["pods", "pods/ephemeralcontainers"],
    });
    json!({
        "matchConstraints": {
            "resourceRules": [pods],
            "namespaceSelector": {"matchExpressions": [{"key": ALLOWED_IMAGES, "operator": "Exists"}]},
        },
        "variables": [
            {"name": "images", "expression": images_in("object")},
            {"name": "earlier", "expression": format!("oldObject == null ? [] : {}", images_in("oldObject"))},
            {"name": "allowed", "expression": format!("namespaceObject.metadata.annotations['{ALLOWED_IMAGES}'].split(',')")},
            {"name": "refused", "expression": REFUSED},
        ],
        "validations": [{
            "expression": "size(variables.refused) == 0",
            "messageExpression": "'the appliance pulls images with the credentials of its owner, so a tenant may use only \
                those that the owner allows; ask for ' + string(variables.refused[0]) + ' in the allowedImages of the Tenant'",
        }],
    })
}

/// A CEL expression for the images of a pod.
fn images_in(pod: &str) -> String {
    let of_containers = ["containers", "initContainers", "ephemeralContainers"]
        .map(|list| format!("{pod}.spec.?{list}.orValue([]).map(one, one.image) + "));
    format!(
        "{}{pod}.spec.?volumes.orValue([]).map(one, has(one.image), one.image.reference)",
        of_containers.concat()
    )
}
