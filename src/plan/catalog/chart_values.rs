//! What a chart says about its values: their defaults, their schema and their comments. `sources::charts`
//! reads those from the chart's files.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{json_schema, types};
use crate::{
    api::{ParameterSchema, ParameterType},
    plan::values::{self, OwnValues, Tree, ValuePath},
    text::one_line,
};

#[derive(Default)]
pub struct ChartValues {
    /// The default values, including those of subcharts.
    pub defaults: Tree,
    /// The content of `values.schema.json`, or null if the chart has none.
    pub schema: Value,
    /// The descriptions in the comments of `values.yaml`.
    pub comments: BTreeMap<ValuePath, String>,
}

impl ChartValues {
    /// Describes a value from the schema or, where that is silent, from its default and its comment.
    pub fn describe(&self, path: &ValuePath) -> ParameterSchema {
        let mut described = json_schema::describe(&self.schema, path);
        if !self.is_typed(path) {
            described.value_type = path.get(&self.defaults).and_then(|default| types::guess(path, default));
        }
        let comment = self.comments.get(path).filter(|_| described.description.is_empty());
        described.description = one_line(comment.unwrap_or(&described.description));
        described
    }

    /// Returns whether the schema says which types the value may have.
    pub(super) fn is_typed(&self, path: &ValuePath) -> bool {
        const KEYWORDS: [&str; 6] = ["type", "enum", "$ref", "anyOf", "oneOf", "allOf"];
        json_schema::at(&self.schema, path)
            .is_some_and(|schema| KEYWORDS.iter().any(|one| schema.get(one).is_some()))
    }

    /// Returns a message for each value that the chart cannot use. `is_declared` says whether the offering
    /// gives a value's type, in which case none is guessed.
    pub fn violations(&self, own: &OwnValues, is_declared: impl Fn(&ValuePath) -> bool) -> Vec<String> {
        let mut found = json_schema::violations(&self.schema, own);
        // A guess is certain enough to refuse a value only for a number of replicas. Even there, some charts
        // take a template, or an empty text for "leave it to the autoscaler".
        for (path, value) in values::leaves(&own.tree) {
            let is_count =
                types::is_replica_count(&path) && path.get(&self.defaults).is_some_and(Value::is_number);
            let may_work = types::is_exempt(value)
                || types::has_type(value, ParameterType::Integer)
                || value.as_str().is_some_and(|text| text.is_empty() || text.contains("{{"));
            if is_count && !may_work && !self.is_typed(&path) && !is_declared(&path) {
                found.push(format!("`{path}` must be {}", ParameterType::Integer.in_words()));
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    #[test]
    fn a_default_alone_refuses_only_a_replica_count_that_is_no_number() {
        let chart = ChartValues {
            defaults: from_yaml(
                "{replicaCount: 1, web: {replicas: 1}, db: {replicas: 1}, cpu: 1, tls: false}",
            ),
            schema: from_yaml("properties: {web: {properties: {replicas: {type: [integer, string]}}}}"),
            ..ChartValues::default()
        };
        for (values, expected) in [
            ("replicaCount: banana", "`replicaCount` must be an integer"),
            ("replicaCount: '2'", ""),
            ("replicaCount: ''", ""),
            ("replicaCount: '{{ .Values.size }}'", ""),
            ("web: {replicas: auto}", ""),
            ("db: {replicas: auto}", ""),
            ("{cpu: 500m, tls: auto, replicas: many}", ""),
        ] {
            let found = chart.violations(&from_yaml::<Tree>(values).into(), |path| path.0[0] == "db");
            assert_eq!(found.concat(), expected, "{values}");
        }
    }
}
