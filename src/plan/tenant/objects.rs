//! A tenant's namespace, and the limits that the API server enforces in it.

use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{
    api::{BUNDLED_IMAGE, Quota, TENANT_LABEL, Tenant},
    manifest::ObjectKey,
};

pub const QUOTA: &str = "moorage-tenant";
const POLICY: &str = "moorage-tenants";
/// On a tenant's namespace, where the admission policy can read it. Without it any image is allowed.
pub const ALLOWED_IMAGES: &str = "moorage.dev/allowed-images";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const MOORAGE: &str = "moorage.dev/v1alpha1";
/// Of each kind that has no quota of its own, so that no tenant fills the datastore with it.
const MOST_OBJECTS: u32 = 500;

pub(super) fn made_for(
    tenant: &str,
    (api_version, kind, namespace): (&str, &str, Option<&str>),
    name: &str,
    mut object: Value,
) -> Value {
    (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
    object["metadata"] = json!({"name": name, "labels": {TENANT_LABEL: tenant}});
    if let Some(namespace) = namespace {
        object["metadata"]["namespace"] = namespace.into();
    }
    object
}

/// Whose credentials the appliance's node pulls images with. It cannot tell one pod's pull from another's.
#[derive(Clone, Copy, PartialEq)]
pub enum Pulls {
    Anonymously,
    AsOwner,
}

/// It has no owner reference, so that nothing in it goes with the Tenant.
pub fn namespace(tenant: &Tenant, pulls: Pulls) -> Value {
    let name = tenant.name_any();
    let mut namespace = made_for(&name, ("v1", "Namespace", None), &name, json!({}));
    namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = "restricted".into();
    if pulls == Pulls::AsOwner {
        let allowed = tenant.spec.allowed_images.iter().map(|image| image.trim_end_matches('/'));
        let allowed: Vec<_> = allowed.chain([BUNDLED_IMAGE]).collect();
        namespace["metadata"]["annotations"] = json!({ALLOWED_IMAGES: allowed.join(",")});
    }
    namespace
}

/// One line of a ResourceQuota.
pub struct Limit {
    pub name: String,
    /// The API version and kind whose objects it counts, if it is a plain count.
    pub counts: Option<(&'static str, &'static str)>,
    pub most: u32,
}

pub fn limits(quota: Quota) -> Vec<Limit> {
    let counted = [
        (MOORAGE, "Addon", quota.addons()),
        (MOORAGE, "Sync", quota.syncs()),
        // One is `local`.
        (MOORAGE, "Cluster", quota.clusters() + 1),
        (MOORAGE, "Application", quota.addons() + quota.syncs()),
        ("v1", "Pod", quota.pods()),
        ("v1", "PersistentVolumeClaim", quota.pods()),
        ("v1", "Service", 50),
        ("v1", "Secret", MOST_OBJECTS),
        ("v1", "ConfigMap", MOST_OBJECTS),
        ("v1", "ServiceAccount", MOST_OBJECTS),
        ("apps/v1", "Deployment", MOST_OBJECTS),
        ("apps/v1", "StatefulSet", MOST_OBJECTS),
        ("apps/v1", "ReplicaSet", MOST_OBJECTS),
        ("batch/v1", "Job", MOST_OBJECTS),
        ("batch/v1", "CronJob", MOST_OBJECTS),
        ("autoscaling/v2", "HorizontalPodAutoscaler", MOST_OBJECTS),
    ];
    let counted = counted.map(|(api_version, kind, most)| {
        let name = match (api_version.split_once('/'), kind.to_lowercase()) {
            // Unlike `count/pods`, it leaves out those that have finished.
            (None, noun) if noun == "pod" => "pods".into(),
            (None, noun) => format!("count/{noun}s"),
            (Some((group, _)), noun) => format!("count/{noun}s.{group}"),
        };
        Limit { name, counts: Some((api_version, kind)), most }
    });
    let ports = ["services.nodeports", "services.loadbalancers"].map(|name| Limit {
        name: name.into(),
        counts: None,
        most: 0,
    });
    counted.into_iter().chain(ports).collect()
}

pub fn quota(tenant: &Tenant) -> Value {
    let line = |limit: Limit| (limit.name, Value::from(limit.most.to_string()));
    let (name, hard) = (tenant.name_any(), Value::from_iter(limits(tenant.spec.quota).into_iter().map(line)));
    made_for(&name, ("v1", "ResourceQuota", Some(&name)), QUOTA, json!({"spec": {"hard": hard}}))
}

/// Every image is judged, and not only those of the owner's registries: a tenant's own registry could redirect the node to
/// one of those, and an image that is already there can be named by its id.
const REFUSED_IMAGES: &str = "variables.allowed == '' ? [] : variables.images.filter(image, \
    !(image in variables.earlier) && !variables.allowed.split(',').exists(allowed, \
        image == allowed || ['/', ':', '@'].exists(next, image.startsWith(allowed + next))))";

/// A CEL expression for the images of a pod. A Service has none.
fn images_in(object: &str) -> String {
    let of_containers = ["containers", "initContainers", "ephemeralContainers"]
        .map(|list| format!("{object}.spec.?{list}.orValue([]).map(one, one.image) + "));
    format!(
        "{}{object}.spec.?volumes.orValue([]).map(one, has(one.image), one.image.reference)",
        of_containers.concat()
    )
}

/// For all tenants at once. With `externalIPs`, a Service takes over any address for the whole appliance. With
/// one of Kubernetes' own priorities, a pod evicts the owner's add-ons.
pub fn admission() -> [Value; 2] {
    let guarded = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["services", "pods", "pods/ephemeralcontainers"]});
    let policy = json!({
        "matchConstraints": {
            "resourceRules": [guarded],
            "namespaceSelector": {"matchExpressions": [{"key": TENANT_LABEL, "operator": "Exists"}]},
        },
        "variables": [
            {"name": "images", "expression": images_in("object")},
            {"name": "earlier", "expression": format!("oldObject == null ? [] : {}", images_in("oldObject"))},
            {"name": "allowed", "expression": format!("namespaceObject.metadata.?annotations[?'{ALLOWED_IMAGES}'].orValue('')")},
            {"name": "refused", "expression": REFUSED_IMAGES},
        ],
        "validations": [{
            "expression": "size(variables.refused) == 0",
            "messageExpression": "'the appliance pulls images with the credentials of its owner, so a tenant may use only those that the owner allows; ask for ' + string(variables.refused[0]) + ' in the allowedImages of the Tenant'",
        }, {
            "expression": "!has(object.spec.externalIPs) || size(object.spec.externalIPs) == 0",
            "message": "a tenant's Service may not have externalIPs",
        }, {
            "expression": "!has(object.spec.priorityClassName) || !object.spec.priorityClassName.startsWith('system-')",
            "message": "a tenant's pod may not have a system priority",
        }],
    });
    [
        ("ValidatingAdmissionPolicy", policy),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": POLICY, "validationActions": ["Deny"]})),
    ]
    .map(|(kind, spec)| json!({"apiVersion": ADMISSION, "kind": kind, "metadata": {"name": POLICY}, "spec": spec}))
}

pub fn admission_keys() -> [ObjectKey; 2] {
    admission().each_ref().map(ObjectKey::of)
}
