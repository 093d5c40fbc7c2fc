//! Estimates what an object would look like after an apply. `delivery::diff` uses this where a dry run is
//! rejected or does not show the whole result.

use serde_json::Value;

use crate::{
    manifest::{Fields, LAST_APPLIED},
    plan::{apply::drift, ownership::object_owner::OWNERSHIP_LABELS, values},
};

/// The metadata fields that the API server maintains.
const SERVER_FIELDS: [&str; 5] =
    ["managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"];

/// Returns the object without its status, the metadata that the API server maintains, and Moorage's ownership
/// labels.
pub fn comparable_content(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
    }
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|field, _| !SERVER_FIELDS.contains(&field.as_str()));
        for part in ["labels", "annotations"] {
            if let Some(Value::Object(entries)) = metadata.get_mut(part) {
                entries.retain(|key, _| key != LAST_APPLIED && !OWNERSHIP_LABELS.contains(&key.as_str()));
            }
        }
        metadata.retain(|_, value| value.as_object().is_none_or(|entries| !entries.is_empty()));
    }
    object
}

/// Returns `live` with the declared values laid over it. This estimates an apply whose dry run was rejected.
pub fn overlay(live: Value, declared: &Value) -> Value {
    match (live, declared) {
        (Value::Object(mut fields), Value::Object(wanted)) => {
            for (name, value) in wanted.iter().filter(|(_, value)| !value.is_null()) {
                let field = fields.entry(name).or_insert(Value::Null);
                *field = overlay(field.take(), value);
            }
            fields.into()
        }
        (Value::Array(items), Value::Array(wanted)) if items.len() == wanted.len() => {
            items.into_iter().zip(wanted).map(|(item, wanted)| overlay(item, wanted)).collect()
        }
        _ => declared.clone(),
    }
}

/// Returns the part of `live` that is owned according to `owned`, the `fieldsV1` of an entry in
/// `managedFields`.
pub fn owned_part(live: &Value, owned: &Value) -> Value {
    match live {
        Value::Object(fields) if owned.as_object().is_some_and(|steps| !steps.is_empty()) => {
            let part = |(name, field): (&String, &Value)| {
                Some((name.clone(), owned_part(field, owned.get(format!("f:{name}"))?)))
            };
            Value::Object(fields.iter().filter_map(part).collect())
        }
        Value::Array(items) if owned.as_object().is_some_and(|steps| !steps.is_empty()) => {
            let part = |item: &Value| match drift::owned_item(owned, item) {
                Value::Null => owned.get(format!("v:{item}")).map(|_| item.clone()),
                fields => Some(owned_part(item, fields)),
            };
            items.iter().filter_map(part).collect()
        }
        _ => live.clone(),
    }
}

/// Removes from `object` what `old` declares and `new` does not. List items are matched by name, if they have one.
pub fn remove_dropped(object: &mut Value, old: &Value, new: &Value) {
    match (object, old) {
        (Value::Object(fields), Value::Object(earlier)) => fields.retain(|name, field| {
            let Some(old) = earlier.get(name).filter(|old| !old.is_null()) else { return true };
            remove_dropped(field, old, &new[name]);
            let has_remainder = field.as_object().is_some_and(|rest| !rest.is_empty())
                || field.as_array().is_some_and(|rest| !rest.is_empty());
            // A value that differs from the old one is a default that replaced it, or was set by someone
            // else.
            !new[name].is_null() || has_remainder || !(field == old || field.is_object() || field.is_array())
        }),
        (Value::Array(items), Value::Array(earlier)) => items.retain_mut(|item| {
            let is_it = |other: &&Value| match item.get("name") {
                Some(name) => other.get("name") == Some(name),
                None => *other == item,
            };
            match (earlier.iter().find(is_it), new.items("").iter().find(is_it)) {
                (Some(old), Some(new)) => remove_dropped(item, old, new),
                (Some(_), None) => return false,
                (None, _) => {}
            }
            true
        }),
        _ => {}
    }
}

/// Estimates a server-side apply of `declared` by `manager`, for a caller who may not ask for a dry run.
///
/// If `replaces_lists` is false, the items of a list keep the fields that only the live object has. That suits
/// the built-in kinds, whose lists are full of defaults.
pub fn applied(live: &Value, declared: &Value, manager: &str, replaces_lists: bool) -> Value {
    let mut after = match (live.as_object(), declared.as_object()) {
        (Some(live), Some(declared)) if replaces_lists => values::layered([live, declared]).into(),
        _ => overlay(live.clone(), declared),
    };
    let entries = live.items("/metadata/managedFields");
    if let Some(own) = entries.iter().find(|one| one["manager"] == manager && one["operation"] == "Apply") {
        remove_dropped(&mut after, &owned_part(live, &own["fieldsV1"]), declared);
    }
    after
}

/// Gives `new` the old value wherever two renders of the old inputs disagree. A chart that generates passwords
/// or certificates would otherwise seem to change them every time.
pub fn keep_generated(new: &mut Value, old: &Value, old_again: &Value) {
    match (new, old) {
        _ if old == old_again => {}
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter_mut().for_each(|(name, field)| keep_generated(field, &old[name], &old_again[name]))
        }
        (Value::Array(items), Value::Array(_)) => {
            for (index, item) in items.iter_mut().enumerate() {
                keep_generated(item, &old[index], &old_again[index]);
            }
        }
        (new, _) => new.clone_from(old),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    #[test]
    fn a_manager_owns_no_default_and_no_item_of_another() {
        let live = from_yaml("{replicas: 1, env: [{name: a, value: x, default: y}, {name: b}]}");
        let owned = from_yaml(r#"{"f:env": {'k:{"name":"a"}': {".": {}, "f:name": {}, "f:value": {}}}}"#);
        assert_eq!(owned_part(&live, &owned), from_yaml::<Value>("{env: [{name: a, value: x}]}"));
    }

    #[test]
    fn an_apply_removes_only_what_its_manager_declared_before() {
        let live = from_yaml(
            r#"{metadata: {managedFields: [{manager: kubectl, operation: Apply, fieldsV1: {"f:spec": {"f:own": {}, "f:list": {}}}}]},
                spec: {own: 1, foreign: 2, list: [{a: 1, default: 2}]}}"#,
        );
        let declared = from_yaml("{spec: {list: [{a: 3}]}}");
        for (manager, replaces_lists, expected) in [
            ("kubectl", true, "{foreign: 2, list: [{a: 3}]}"),
            ("kubectl", false, "{foreign: 2, list: [{a: 3, default: 2}]}"),
            ("another", true, "{own: 1, foreign: 2, list: [{a: 3}]}"),
        ] {
            let after = applied(&live, &declared, manager, replaces_lists);
            assert_eq!(after["spec"], from_yaml::<Value>(expected), "{manager}");
        }
    }

    #[test]
    fn generated_values_are_not_changes() {
        let mut new = from_yaml("{key: c, size: 2, env: [{value: z}, {value: added}]}");
        let old = from_yaml("{key: a, size: 1, env: [{value: x}]}");
        keep_generated(&mut new, &old, &from_yaml("{key: b, size: 1, env: [{value: w}]}"));
        assert_eq!(new, from_yaml::<Value>("{key: a, size: 2, env: [{value: x}, {value: added}]}"));
    }

    #[test]
    fn only_what_the_manifest_dropped_is_removed() {
        for (live, old, new, expected) in [
            ("{data: {a: 1, b: 2, c: 3}}", "{data: {a: 1, b: 2}}", "{data: {a: 1}}", "{data: {a: 1, c: 3}}"),
            ("{data: {a: 1}, more: {b: 2, c: 3}}", "{data: {a: 1}, more: {b: 2}}", "{}", "{more: {c: 3}}"),
            ("{replicas: 1}", "{replicas: 3}", "{}", "{replicas: 1}"),
            (
                "{env: [{name: a, value: x}, {name: b}, {name: c}]}",
                "{env: [{name: a, value: x}, {name: b}]}",
                "{env: [{name: a}]}",
                "{env: [{name: a}, {name: c}]}",
            ),
        ] {
            let mut object = from_yaml(live);
            remove_dropped(&mut object, &from_yaml(old), &from_yaml(new));
            assert_eq!(object, from_yaml::<Value>(expected), "{live}");
        }
    }
}
