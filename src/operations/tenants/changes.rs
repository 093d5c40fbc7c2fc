//! Describes an edit of a Tenant field by field, for `tenant update --dry-run`.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use serde_json::{Value, json};

use crate::api::Tenant;

/// Returns a line for each label and each field of the spec that differs, such as `quota.addons: 5 -> 10`.
pub(super) fn between(before: &Tenant, after: &Tenant) -> Vec<String> {
    let [before, after] = [before, after].map(fields);
    let paths: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let shown = |value: Option<&Value>| value.map_or("(not set)".into(), Value::to_string);
    paths
        .into_iter()
        .filter(|path| before.get(*path) != after.get(*path))
        .map(|path| format!("{path}: {} -> {}", shown(before.get(path)), shown(after.get(path))))
        .collect()
}

fn fields(tenant: &Tenant) -> BTreeMap<String, Value> {
    let mut all = json!(tenant.spec);
    all["labels"] = json!(tenant.labels());
    let mut fields = BTreeMap::new();
    for (name, value) in all.as_object().into_iter().flatten() {
        match value.as_object() {
            Some(inner) => {
                fields.extend(inner.iter().map(|(key, value)| (format!("{name}.{key}"), value.clone())))
            }
            None => fields.extend([(name.clone(), value.clone())]),
        }
    }
    fields
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    #[test]
    fn only_what_differs_is_listed() {
        let before = Tenant::new("a", from_yaml("{quota: {addons: 5, syncs: 1}, offerings: [db]}"));
        let mut after = Tenant::new("a", from_yaml("{quota: {addons: 10, syncs: 1}}"));
        after.labels_mut().insert("ring".into(), "canary".into());
        assert_eq!(
            between(&before, &after),
            [
                r#"labels.ring: (not set) -> "canary""#,
                r#"offerings: ["db"] -> (not set)"#,
                "quota.addons: 5 -> 10"
            ]
        );
    }
}
