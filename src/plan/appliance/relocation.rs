//! Decides which objects are copied when the appliance moves to another cluster, and how each is rewritten
//! for that cluster. `appliance::relocation` does the reading and writing.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{self, LOCAL, SYSTEM_NAMESPACE},
    manifest::{Fields, ObjectKey},
};

/// The fields that contain users' data, which is not searched for references.
const OPAQUE: [&str; 2] = ["values", "inline"];

pub fn is_own_kind(object: &Value) -> bool {
    object.text("/apiVersion").starts_with("moorage.dev/")
}

/// Returns whether the object can be copied. Service account tokens and the root CA are valid only in their
/// cluster.
pub fn is_portable(object: &Value) -> bool {
    object["type"] != "kubernetes.io/service-account-token"
        && object["metadata"]["name"] != "kube-root-ca.crt"
}

/// Returns the namespace of a Tenant, or `None` for any other object.
pub fn tenant_namespace(object: &Value) -> Option<&str> {
    (is_own_kind(object) && object["kind"] == "Tenant").then(|| object.text("/metadata/name"))
}

/// Returns the namespaces that must exist before these objects can be created.
pub fn namespaces(objects: &[Value]) -> BTreeSet<&str> {
    objects.iter().filter_map(|one| one["metadata"]["namespace"].as_str().or(tenant_namespace(one))).collect()
}

/// Returns the objects on the appliance that one of Moorage's objects refers to: Secrets with credentials,
/// `valuesFrom` sources, mirrored objects and a tenant's receivers.
pub fn referenced_objects(object: &Value) -> Vec<ObjectKey> {
    fn search(field: &str, value: &Value, own_namespace: Option<&str>, found: &mut Vec<ObjectKey>) {
        match (value, value["name"].as_str()) {
            (Value::Array(items), _) => {
                items.iter().for_each(|item| search(field, item, own_namespace, found))
            }
            (_, Some(name)) if field.to_lowercase().ends_with("secretref") => {
                // Only cluster-scoped objects, which belong to the appliance owner, may name a Secret's
                // namespace.
                let namespace = own_namespace.or(value["namespace"].as_str()).unwrap_or(SYSTEM_NAMESPACE);
                found.push(ObjectKey::core("Secret", Some(namespace), name));
            }
            (_, Some(name)) if ["valuesFrom", "objects"].contains(&field) && own_namespace.is_some() => {
                let api_version = value["apiVersion"].as_str().unwrap_or("v1");
                found.push(ObjectKey::new(api_version, value.text("/kind"), own_namespace, name));
            }
            (Value::Object(fields), _) => fields
                .iter()
                .filter(|(field, _)| !OPAQUE.contains(&field.as_str()))
                .for_each(|(field, inner)| search(field, inner, own_namespace, found)),
            _ => {}
        }
    }
    let mut found = Vec::new();
    search("spec", &object["spec"], object["metadata"]["namespace"].as_str(), &mut found);
    if object["kind"] == "Tenant" {
        found.push(ObjectKey::core("Secret", Some(object.text("/metadata/name")), api::RECEIVERS_SECRET));
    }
    found
}

/// Returns the object without the fields that the old cluster set. `managedFields` stays, so that whoever
/// applied the object can apply it again.
pub fn without_server_fields(original: &Value) -> Value {
    let mut object = original.clone();
    let mut strip = |pointer: &str, fields: &[&str]| {
        if let Some(Value::Object(all)) = object.pointer_mut(pointer) {
            all.retain(|field, _| !fields.contains(&field.as_str()));
        }
    };
    strip("", &["status"]);
    // The garbage collector would delete an object whose owner reference points to a missing UID.
    strip("/metadata", &["uid", "resourceVersion", "generation", "creationTimestamp", "ownerReferences"]);
    if original["kind"] == "Service" && original["spec"]["clusterIP"] != "None" {
        strip("/spec", &["clusterIP", "clusterIPs"]);
    }
    object
}

/// Returns the value of the lineage annotation, which lets the copy keep the identity of the original's first
/// UID.
pub fn lineage_annotation(original: &Value, copy: &Value) -> String {
    let metadata = Deserialize::deserialize(&original["metadata"]).unwrap_or_default();
    format!("{}/{}", api::original_uid(&metadata), copy.text("/metadata/uid"))
}

/// Returns the status for the copy, whose `generation` starts again. Each `observedGeneration` is rewritten
/// so that a current status stays current and an outdated one stays outdated.
pub fn status(original: &Value, copy: &Value) -> Option<Value> {
    fn renumber(value: &mut Value, old: &Value, new: &Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| renumber(item, old, new)),
            Value::Object(fields) => {
                if let Some(seen) = fields.get_mut("observedGeneration") {
                    *seen = if seen == old { new.clone() } else { json!(0) };
                }
                fields.values_mut().for_each(|inner| renumber(inner, old, new));
            }
            _ => {}
        }
    }
    let is_old_local = original["kind"] == "Cluster" && original["metadata"]["name"] == LOCAL;
    let mut status = original.get("status").filter(|_| !is_old_local)?.clone();
    renumber(&mut status, &original["metadata"]["generation"], &copy["metadata"]["generation"]);
    Some(status)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    #[test]
    fn references_are_followed_and_users_data_is_not() {
        let object = from_yaml(
            "{metadata: {namespace: a}, spec: {secretRef: {name: login, namespace: b}, valuesFrom: [{kind: ConfigMap, name: tuning}],
              source: {objects: [{apiVersion: x.io/v1, kind: Thing, name: mirrored}], inline: [{secretRef: {name: no1}}]},
              before: [{name: check, http: {secretRef: {name: token}}}], values: {secretRef: {name: no2}}}}",
        );
        assert!(referenced_objects(&object).iter().all(|key| key.namespace.as_deref() == Some("a")));
        let found: BTreeSet<_> =
            referenced_objects(&object).into_iter().map(|key| format!("{} {}", key.kind, key.name)).collect();
        assert_eq!(
            Vec::from_iter(found),
            ["ConfigMap tuning", "Secret login", "Secret token", "Thing mirrored"]
        );
    }

    #[test]
    fn a_status_is_as_current_as_it_was() {
        let copy = json!({"metadata": {"generation": 1}});
        for (observed, expected) in [(7, 1), (6, 0), (1, 0)] {
            let reporting =
                |at| json!({"observedGeneration": at, "conditions": [{"observedGeneration": at}]});
            let original = json!({"metadata": {"generation": 7}, "status": reporting(observed)});
            assert_eq!(status(&original, &copy), Some(reporting(expected)));
        }
    }

    #[test]
    fn a_tenants_receivers_move_with_it() {
        let found = referenced_objects(&json!({"kind": "Tenant", "metadata": {"name": "acme"}}));
        assert_eq!(found, [ObjectKey::core("Secret", Some("acme"), "moorage-notifications")]);
    }

    #[test]
    fn lineage_outlasts_moves_but_is_not_inherited_by_a_users_copy() {
        let object =
            |uid, noted| json!({"metadata": {"uid": uid, "annotations": {api::LINEAGE_ANNOTATION: noted}}});
        for (noted, expected) in [("", "b/c"), ("a/b", "a/c"), ("a/other", "b/c")] {
            assert_eq!(lineage_annotation(&object("b", noted), &object("c", "")), expected);
        }
    }
}
