//! Chooses the parameters of a chart's first Offering, for `moorage catalog init`.
//!
//! A tenant may set any parameter, even on the appliance itself. The choice therefore leaves out the values
//! that decide what runs and with which rights, such as images, commands and service accounts.

use serde_json::Value;

use super::{chart_values::ChartValues, types};
use crate::{
    api::{ParameterSchema, ParameterType},
    plan::{
        masking,
        values::{Tree, ValuePath},
    },
};

/// How deep the usual settings are looked for, as in `prometheus.prometheusSpec.resources`.
const MAX_DEPTH: usize = 3;
/// The limit of `description` in an Offering's `parameterSchemas`.
const MAX_DESCRIPTION_CHARACTERS: usize = 1024;

/// The settings that most charts have for each component, in lower case.
const USUAL: [&str; 4] = ["resources", "nodeselector", "tolerations", "loglevel"];
/// A top-level value is not chosen if its name contains one of these.
const NOT_OFFERED: [&str; 19] = [
    "image",
    "registry",
    "repository",
    "tag",
    "version",
    "command",
    "args",
    "extra",
    "override",
    "namespace",
    "host",
    "privileged",
    "security",
    "serviceaccount",
    "rbac",
    "crd",
    "secret",
    "priority",
    "runtime",
];

/// Returns the paths that make good first parameters: simple top-level values, and each component's size,
/// placement and log level.
pub fn choose_parameters(chart: &ChartValues) -> Vec<ValuePath> {
    let mut chosen = Vec::new();
    collect(&chart.defaults, &[], &mut chosen);
    chosen
}

fn collect(level: &Tree, parents: &[String], chosen: &mut Vec<ValuePath>) {
    for (key, default) in level {
        let path = ValuePath([parents, std::slice::from_ref(key)].concat());
        if is_good_parameter(&path, default) {
            chosen.push(path);
        } else if let Value::Object(inner) = default
            && path.0.len() < MAX_DEPTH
        {
            collect(inner, &path.0, chosen);
        }
    }
}

fn is_good_parameter(path: &ValuePath, default: &Value) -> bool {
    let key = types::last_key(path);
    let is_simple = default.is_string() || default.is_number() || default.is_boolean();
    let is_volume_size = key == "size" && path.0.iter().any(|parent| parent == "persistence");
    // Below `rbac`, `resources` is a list of the kinds that a role grants.
    let is_usual = USUAL.contains(&key.as_str()) && !(key == "resources" && default.is_array());
    let is_harmless =
        !NOT_OFFERED.iter().any(|word| key.contains(word)) && !masking::looks_secret(path, default);
    is_usual
        || (is_simple
            && (types::is_replica_count(path) || is_volume_size || (path.0.len() == 1 && is_harmless)))
}

/// Returns the schema to write into the Offering. It has only a type and a description, because the limits
/// in the chart's schema apply anyway, and may differ in the chart's next version. A guessed type is left out,
/// because in the Offering it would refuse values.
pub fn schema(chart: &ChartValues, path: &ValuePath) -> ParameterSchema {
    let ParameterSchema { value_type, description, .. } = chart.describe(path);
    let is_count = types::is_replica_count(path) && value_type == Some(ParameterType::Integer);
    let value_type = value_type.filter(|_| is_count || chart.is_typed(path));
    let description = description.chars().take(MAX_DESCRIPTION_CHARACTERS).collect();
    ParameterSchema { value_type, description, ..ParameterSchema::default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    #[test]
    fn only_a_certain_type_is_written() {
        let chart = ChartValues {
            defaults: from_yaml("{replicas: 1, timeout: 30, tls: false}"),
            schema: from_yaml("properties: {tls: {type: boolean}}"),
            ..ChartValues::default()
        };
        let types =
            ["replicas", "timeout", "tls"].map(|path| schema(&chart, &ValuePath::parse(path)).value_type);
        assert_eq!(types, [Some(ParameterType::Integer), None, Some(ParameterType::Boolean)]);
    }

    #[test]
    fn sizes_and_simple_settings_are_chosen_and_what_runs_is_not() {
        let defaults = from_yaml(
            "{replicaCount: 1, message: hi, image: a, hostNetwork: false, adminPassword: '', nameOverride: '', env: [],
              resources: {limits: {cpu: 1}}, rbac: {resources: [pods]}, persistence: {size: 1Gi, path: /data},
              web: {replicas: 1, tolerations: [], port: 80, image: {tag: v1}}}",
        );
        let chosen = choose_parameters(&ChartValues { defaults, ..ChartValues::default() });
        assert_eq!(
            chosen.iter().map(ToString::to_string).collect::<Vec<_>>(),
            ["message", "persistence.size", "replicaCount", "resources", "web.replicas", "web.tolerations"]
        );
    }
}
