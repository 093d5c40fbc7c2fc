//! Compares two versions of one of Moorage's objects field by field, and finds out which fields a Sync has
//! applied. [`holder`](super::holder) uses this to refuse an edit, and [`authors`](super::authors) to describe
//! one.

use serde_json::{Map, Value};

use super::managed_fields::is_apply_by;
use crate::{api::FIELD_MANAGER, manifest::Fields, plan::values::ValuePath};

/// A field whose value differs. A list counts as one field.
#[derive(Debug, PartialEq)]
pub struct FieldChange<'a> {
    /// The path from the object's root, such as `spec.values.replicas`.
    pub path: ValuePath,
    pub before: Option<&'a Value>,
    pub after: Option<&'a Value>,
}

/// Returns the fields below `root`, such as `["spec"]`, that differ between two objects.
pub fn between<'a>(before: &'a Value, after: &'a Value, root: &[&str]) -> Vec<FieldChange<'a>> {
    let below = |object: &'a Value| root.iter().try_fold(object, |parent, key| parent.get(key));
    let path = ValuePath(root.iter().map(ToString::to_string).collect());
    let mut found = Vec::new();
    collect(FieldChange { path, before: below(before), after: below(after) }, &mut found);
    found
}

fn collect<'a>(field: FieldChange<'a>, found: &mut Vec<FieldChange<'a>>) {
    let FieldChange { path, before, after } = &field;
    if before == after {
        return;
    } else if !before.iter().chain(after).all(|side| side.is_object()) {
        return found.push(field);
    }
    let mut keys: Vec<_> =
        before.iter().chain(after).filter_map(|side| side.as_object()).flat_map(Map::keys).collect();
    keys.sort();
    keys.dedup();
    for key in keys {
        let path = ValuePath([&path.0[..], std::slice::from_ref(key)].concat());
        let [before, after] = [*before, *after].map(|side| side?.get(key));
        collect(FieldChange { path, before, after }, found);
    }
}

/// Returns the `fieldsV1` of what Moorage has applied to the object, or null.
fn applied_fields(object: &Value) -> &Value {
    let entry =
        object.items("/metadata/managedFields").iter().find(|entry| is_apply_by(entry, FIELD_MANAGER));
    entry.map_or(&Value::Null, |entry| &entry["fieldsV1"])
}

/// Returns whether the manifest that Moorage applied to the object has this field.
pub fn is_declared(object: &Value, path: &ValuePath) -> bool {
    let mut owned = applied_fields(object);
    for (depth, key) in path.0.iter().enumerate() {
        // A map that is owned without its entries is atomic, as a label selector is. An empty `spec` is not.
        if depth > 1 && owned.as_object().is_some_and(Map::is_empty) {
            return true;
        }
        owned = &owned[format!("f:{key}")];
    }
    !owned.is_null()
}

/// Returns the manifest that Moorage last applied to a live object, as far as `managedFields` shows it.
/// Applying the result changes nothing.
pub fn applied_manifest(live: &Value) -> Value {
    let mut manifest = Value::Object(owned_part(live, applied_fields(live)));
    manifest["apiVersion"] = live["apiVersion"].clone();
    manifest["kind"] = live["kind"].clone();
    manifest["metadata"]["name"] = live["metadata"]["name"].clone();
    manifest
}

fn owned_part(live: &Value, owned: &Value) -> Map<String, Value> {
    let part = |(step, inner): (&String, &Value)| {
        let key = step.strip_prefix("f:")?;
        let value = live.get(key)?;
        let is_whole = !value.is_object() || inner.as_object().is_none_or(Map::is_empty);
        Some((key.to_owned(), if is_whole { value.clone() } else { owned_part(value, inner).into() }))
    };
    owned.as_object().into_iter().flatten().filter_map(part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    fn live() -> Value {
        from_yaml(
            "{apiVersion: v, kind: K, status: {phase: Ready},
              spec: {version: 2, retry: 1, selector: {a: b}, names: [x], values: {a: {b: 1, c: 2}, d: null}},
              metadata: {name: one, uid: u, managedFields: [
                {manager: moorage, operation: Update, fieldsV1: {'f:spec': {'f:retry': {}}}},
                {manager: moorage, operation: Apply, fieldsV1: {'f:spec': {'f:version': {}, 'f:selector': {},
                  'f:names': {}, 'f:values': {'.': {}, 'f:a': {'f:b': {}}, 'f:d': {}}}}}]}}",
        )
    }

    #[test]
    fn changes_are_listed_by_their_innermost_field() {
        let before: Value = from_yaml("{spec: {same: 1, list: [a], values: {a: {b: 1}, c: 1}}}");
        let after: Value = from_yaml("{spec: {same: 1, list: [a, b], values: {c: {d: 1}, e: null}}}");
        let paths: Vec<_> =
            between(&before, &after, &["spec"]).iter().map(|one| one.path.to_string()).collect();
        assert_eq!(paths, ["spec.list", "spec.values.a.b", "spec.values.c", "spec.values.e"]);
    }

    #[test]
    fn only_applied_fields_are_declared() {
        for (path, expected) in [
            ("spec.version", true),
            ("spec.selector.other", true),
            ("spec.values.a.b", true),
            ("spec.values.a.c", false),
            ("spec.retry", false),
        ] {
            assert_eq!(is_declared(&live(), &ValuePath::parse(path)), expected, "{path}");
        }
    }

    #[test]
    fn the_applied_manifest_has_nothing_that_others_wrote() {
        let expected: Value = from_yaml(
            "{apiVersion: v, kind: K, metadata: {name: one},
              spec: {version: 2, selector: {a: b}, names: [x], values: {a: {b: 1}, d: null}}}",
        );
        assert_eq!(applied_manifest(&live()), expected);
    }
}
