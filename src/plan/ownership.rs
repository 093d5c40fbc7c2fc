//! Leaves `helm` the only owner of the chart's fields, so that a later `helm upgrade` meets no conflict.
//!
//! A forced apply cannot do this: it would put the chart's values back, and it leaves a co-owner whose value
//! is equal. So `managedFields` is edited, and no value changes.

use serde_json::{Value, json};

use crate::manifest::{
    Fields,
    fields::{self, FieldSet},
};

pub const HELM: &str = "helm";

fn is_helm(entry: &Value) -> bool {
    entry["manager"] == HELM && entry["operation"] == "Apply"
}

pub fn helm_fields(entries: &[Value]) -> FieldSet {
    entries.iter().filter(|entry| is_helm(entry)).flat_map(fields::owned_by).collect()
}

/// Whether anyone but Helm has written more than the object's status.
pub fn is_shared(entries: &[Value]) -> bool {
    entries.iter().any(|entry| !is_helm(entry) && entry["subresource"] != "status")
}

/// The other managers, each with those of the chart's fields that it owns.
pub fn rivals(entries: &[Value], chart: &FieldSet) -> Vec<(String, FieldSet)> {
    let overlap = |entry: &Value| (entry.text("/manager").to_owned(), &fields::owned_by(entry) & chart);
    entries
        .iter()
        .filter(|entry| !is_helm(entry))
        .map(overlap)
        .filter(|(_, shared)| !shared.is_empty())
        .collect()
}

/// The entries with the chart's fields moved to Helm. Other managers keep all of their other fields.
pub fn repaired(entries: &[Value], chart: &FieldSet, api_version: &str) -> Vec<Value> {
    let with_fields = |entry: &Value, set: FieldSet| {
        let mut entry = entry.clone();
        entry["fieldsV1"] = fields::encode(&set);
        (!set.is_empty()).then_some(entry)
    };
    let fresh =
        json!({"manager": HELM, "operation": "Apply", "apiVersion": api_version, "fieldsType": "FieldsV1"});
    let helm = with_fields(
        entries.iter().find(|entry| is_helm(entry)).unwrap_or(&fresh),
        &helm_fields(entries) | chart,
    );
    let others = entries.iter().filter(|entry| !is_helm(entry));
    helm.into_iter()
        .chain(others.filter_map(|entry| with_fields(entry, &fields::owned_by(entry) - chart)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_repair_helm_has_the_charts_fields_alone_and_others_keep_theirs() {
        let universe: Vec<Vec<String>> =
            ["f:a", "f:a/f:b", "f:a/f:c", "f:l/k:1", "f:l/k:1/f:x", "f:l/k:2/f:x", "f:z"]
                .map(|path| path.split('/').map(Into::into).collect())
                .into();
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let mut some = || universe.iter().filter(|_| rng.bool()).cloned().collect::<FieldSet>();
            let chart = some();
            let managers = [(HELM, "Apply"), (HELM, "Update"), ("kubectl", "Apply")];
            let before: Vec<_> = managers
                .map(|(manager, operation)| json!({"manager": manager, "operation": operation, "fieldsV1": fields::encode(&some())}))
                .into_iter()
                .skip(rng.usize(..2))
                .collect();

            let after = repaired(&before, &chart, "v1");
            assert!(rivals(&after, &chart).is_empty() && helm_fields(&after).is_superset(&chart));
            let foreign = |entries: &[Value]| {
                let others = entries.iter().filter(|entry| !is_helm(entry));
                others
                    .map(|entry| &fields::owned_by(entry) - &chart)
                    .filter(|set| !set.is_empty())
                    .collect::<Vec<_>>()
            };
            assert_eq!(foreign(&after), foreign(&before));
            assert_eq!(repaired(&after, &chart, "v1"), after);
        }
    }
}
