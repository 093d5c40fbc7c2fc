//! Finds the fields of an object that its kind does not have.

use serde_json::Value;

use crate::manifest::{Fields, ObjectKey};

/// By a definition that the cluster does not have yet. None if it is not the definition of the object's kind.
pub fn by_definition(object: &Value, crd: &Value) -> Option<Vec<String>> {
    let key = ObjectKey::of(object);
    if key.group_kind() != (crd.text("/spec/group"), crd.text("/spec/names/kind")) {
        return None;
    }
    let (_, version) = key.api_version.split_once('/')?;
    let version = crd.items("/spec/versions").iter().find(|one| one["name"] == version)?;
    let mut found = Vec::new();
    walk(object, &version["schema"]["openAPIV3Schema"], "", &mut found);
    Some(found)
}

fn walk(value: &Value, schema: &Value, path: &str, found: &mut Vec<String>) {
    if !schema.is_object() {
        return;
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        walk(item, &schema["items"], &format!("{path}[{index}]"), found);
    }
    let is_resource = path.is_empty() || schema["x-kubernetes-embedded-resource"] == true;
    for (name, field) in value.as_object().into_iter().flatten() {
        if is_resource && matches!(name.as_str(), "apiVersion" | "kind" | "metadata") {
            continue;
        }
        let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        match schema["properties"].get(name).or(schema.get("additionalProperties")) {
            Some(inner) => walk(field, inner, &path, found),
            None if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
            None => found.push(path),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    #[test]
    fn a_definition_tells_which_fields_are_unknown() {
        let crd = from_yaml(
            "spec: {group: a.io, names: {kind: A}, versions: [{name: v1, schema: {openAPIV3Schema: {properties: {
               list: {items: {properties: {size: {}}}}, map: {additionalProperties: {type: string}},
               free: {x-kubernetes-preserve-unknown-fields: true}}}}}]}",
        );
        let unknown = |kind: &str, fields: &str| {
            let object = format!("{{apiVersion: a.io/v1, kind: {kind}, metadata: {{name: a}}, {fields}}}");
            by_definition(&from_yaml(&object), &crd).map(|found| found.join(" "))
        };
        assert_eq!(unknown("A", "list: [{size: 1}], map: {a: b}, free: {a: {b: c}}").unwrap(), "");
        assert_eq!(unknown("A", "list: [{sise: 1}], mop: {}").unwrap(), "list[0].sise mop");
        assert_eq!(unknown("B", "mop: {}"), None);
    }
}
