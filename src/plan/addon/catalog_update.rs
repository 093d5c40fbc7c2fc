//! Updates a bundled Offering without losing the appliance owner's edits to it. The edits are found in
//! `managedFields`. The controllers' setup calls this before it applies the bundled catalog.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{api::FIELD_MANAGER, manifest::Fields};

/// Pairs of fields that are kept or replaced together. The second field names entries of the first, so a mix
/// of old and new could name an entry that does not exist.
const KEPT_TOGETHER: [[&str; 2]; 2] = [["versions", "channels"], ["presets", "defaultPreset"]];

/// Copies into `bundled` each field of the live spec that the appliance owner has written.
/// Returns the names of the fields that differed.
pub fn keep_edits(bundled: &mut Value, live: &Value) -> Vec<String> {
    // The bundled catalog is applied, whereas the owner's commands update.
    let is_an_edit = |entry: &&Value| entry["manager"] != FIELD_MANAGER || entry["operation"] == "Update";
    let by_others = live.items("/metadata/managedFields").iter().filter(is_an_edit);
    let written = by_others.filter_map(|entry| entry["fieldsV1"]["f:spec"].as_object()).flatten();
    let mut edited: BTreeSet<_> = written.filter_map(|(field, _)| field.strip_prefix("f:")).collect();
    for pair in KEPT_TOGETHER {
        if pair.iter().any(|field| edited.contains(field)) {
            edited.extend(pair);
        }
    }
    let Some(spec) = bundled["spec"].as_object_mut() else { return Vec::new() };
    edited.retain(|field| spec.get(*field) != live["spec"].get(field));
    for field in &edited {
        match live["spec"].get(field) {
            Some(value) => spec.insert((*field).into(), value.clone()),
            None => spec.remove(*field),
        };
    }
    edited.into_iter().map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_someone_else_wrote_is_kept_with_the_fields_that_it_refers_to() {
        let spec = |age: &str| json!({"description": age, "versions": [age], "channels": {"stable": age}});
        for (manager, operation, field, expected) in [
            ("moorage", "Apply", "f:description", &[][..]),
            ("moorage", "Update", "f:channels", &["channels", "versions"]),
            ("kubectl-edit", "Update", "f:description", &["description"]),
            ("kubectl", "Apply", "f:channels", &["channels", "versions"]),
        ] {
            let entry =
                json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": {field: {}}}});
            let live = json!({"metadata": {"managedFields": [entry]}, "spec": spec("old")});
            let mut bundled = json!({"spec": spec("new")});
            assert_eq!(keep_edits(&mut bundled, &live), expected);
            for (name, value) in bundled["spec"].as_object().unwrap() {
                let age = if expected.contains(&name.as_str()) { "old" } else { "new" };
                assert_eq!(*value, spec(age)[name], "{manager}: {name}");
            }
        }
    }
}
