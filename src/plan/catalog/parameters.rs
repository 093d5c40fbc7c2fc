//! Describes an offering's parameters to its users, and checks their values. What the offering says in
//! `parameterSchemas` comes first, and the chart supplies the rest.

use std::collections::BTreeMap;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{chart_values::ChartValues, types};
use crate::{
    api::{OfferingSpec, Package, ParameterSchema},
    plan::values::{self, OwnValues, Tree, ValuePath},
    text::suggest,
};

/// One value that an Addon may set and remain Supported.
#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Parameter {
    /// The value's path, as `--set` takes it.
    pub path: String,
    #[serde(flatten)]
    pub schema: ParameterSchema,
    /// The value that applies unless the Addon sets one. It comes from the preset, the version or the chart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    /// Whether the value must come from a Secret.
    pub secret: bool,
}

/// Returns the parameters of one version and preset, in the offering's order. A path below a parameter is
/// listed too if it has a schema of its own.
pub fn list(offering: &OfferingSpec, package: &Package, chart: &ChartValues) -> Vec<Parameter> {
    let defaults = values::effective(&chart.defaults, &package.values.parse());
    let declared = declared(offering);
    let mut paths = Vec::new();
    for parameter in package.rules.parameters.iter().map(|path| ValuePath::parse(path)) {
        for path in [&parameter].into_iter().chain(declared.keys().filter(|path| path.is_within(&parameter)))
        {
            if !paths.contains(path) {
                paths.push(path.clone());
            }
        }
    }
    let secrets: Vec<_> =
        package.rules.recipe.secret_values.iter().map(|path| ValuePath::parse(path)).collect();
    let describe = |path: ValuePath| {
        let of_chart = chart.describe(&path);
        let has_secret = secrets.iter().any(|secret| secret.is_within(&path) || path.is_within(secret));
        let default = path.get(&defaults).filter(|_| !has_secret);
        let mut schema = match declared.get(&path) {
            Some(own) => completed(own, of_chart),
            None => of_chart,
        };
        if package.chart.is_none() && schema.value_type.is_none() {
            schema.value_type = default.and_then(|default| types::guess(&path, default));
        }
        let secret = secrets.iter().any(|secret| path.is_within(secret));
        Parameter { path: path.to_string(), schema, default: default.cloned(), secret }
    };
    paths.into_iter().map(describe).collect()
}

fn declared(offering: &OfferingSpec) -> BTreeMap<ValuePath, &ParameterSchema> {
    offering.parameter_schemas.iter().map(|(path, schema)| (ValuePath::parse(path), schema)).collect()
}

/// Returns the offering's schema, with the chart's in the fields that it leaves out.
fn completed(own: &ParameterSchema, of_chart: ParameterSchema) -> ParameterSchema {
    let own = own.clone();
    ParameterSchema {
        value_type: own.value_type.or(of_chart.value_type),
        description: if own.description.is_empty() { of_chart.description } else { own.description },
        choices: if own.choices.is_empty() { of_chart.choices } else { own.choices },
        minimum: own.minimum.or(of_chart.minimum),
        maximum: own.maximum.or(of_chart.maximum),
        pattern: own.pattern.or(of_chart.pattern),
    }
}

/// Returns a message for each value that does not fit the offering's schemas or the chart's.
pub fn violations(offering: &OfferingSpec, chart: &ChartValues, own: &OwnValues) -> Vec<String> {
    let declared = declared(offering);
    let is_declared = |path: &ValuePath| declared.get(path).is_some_and(|schema| schema.value_type.is_some());
    let mut found = against_declared(offering, &own.tree);
    found.extend(chart.violations(own, is_declared));
    found
}

fn against_declared(offering: &OfferingSpec, values: &Tree) -> Vec<String> {
    let check = |(path, schema): (ValuePath, &ParameterSchema)| {
        Some(format!("`{path}` {}", types::unmet(schema, path.get(values)?)?))
    };
    declared(offering).into_iter().filter_map(check).collect()
}

/// Returns the mistakes in an offering's `parameterSchemas`, for `lint`.
pub fn mistakes(offering: &OfferingSpec) -> Vec<String> {
    let parameters = &offering.rules.parameters;
    let mut found = Vec::new();
    for (text, schema) in &offering.parameter_schemas {
        let mut report = |problem: String| found.push(format!("parameterSchemas: `{text}` {problem}"));
        let path = ValuePath::parse(text);
        if !parameters.iter().any(|parameter| path.is_within(&ValuePath::parse(parameter))) {
            report(format!(
                "is not in `parameters`; {}",
                suggest::hint(text, parameters.iter().map(String::as_str))
            ));
        }
        if schema.pattern.as_ref().is_some_and(|pattern| Regex::new(pattern).is_err()) {
            report("has a pattern that is not a regular expression".into());
        }
        if schema.minimum.zip(schema.maximum).is_some_and(|(least, most)| least > most) {
            report("has a minimum above its maximum".into());
        }
    }
    let versions = offering.versions.iter().map(|one| (format!("version {}", one.version), &one.values));
    let presets = offering.presets.iter().map(|(name, preset)| (format!("preset {name}"), &preset.values));
    for (part, values) in versions.chain(presets) {
        let problems = against_declared(offering, &values.parse());
        found.extend(problems.iter().map(|problem| format!("{part}: {problem}")));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::{addon::resolve, fixtures::from_yaml};

    fn offering(rest: &str) -> OfferingSpec {
        from_yaml(&format!(
            "{{versions: [{{version: '1', chart: {{url: 'bundle://a'}}, values: {{level: warn}}}}], {rest}}}"
        ))
    }

    #[test]
    fn the_offering_comes_first_and_the_chart_supplies_the_rest() {
        let offering = offering(
            "presets: {ha: {values: {replicas: 2}}}, parameters: [replicas, level, resources, token], secretValues: [token],
             parameterSchemas: {replicas: {maximum: 5}, level: {description: Ours}, resources.cpu: {type: quantity}}",
        );
        let chart = ChartValues {
            defaults: from_yaml("{replicas: 1, level: info, resources: {cpu: 1}, token: changeme}"),
            schema: from_yaml("properties: {level: {type: string, enum: [info, warn], description: Theirs}}"),
            comments: [(ValuePath::parse("replicas"), "How many".into())].into(),
        };
        let package = resolve::package("a", &offering, "1", Some("ha")).unwrap();
        let expected: Vec<Parameter> = from_yaml(
            "[{path: replicas, type: integer, maximum: 5, description: How many, default: 2, secret: false},
              {path: level, type: string, enum: [info, warn], description: Ours, default: warn, secret: false},
              {path: resources, type: object, default: {cpu: 1}, secret: false},
              {path: resources.cpu, type: quantity, default: 1, secret: false},
              {path: token, type: string, secret: true}]",
        );
        assert_eq!(list(&offering, &package, &chart), expected);
    }

    #[test]
    fn schemas_are_no_part_of_what_an_installation_gets() {
        let package = |rest| resolve::package("a", &offering(rest), "1", None).unwrap();
        assert_eq!(
            package("parameters: [a], parameterSchemas: {a: {type: integer}}"),
            package("parameters: [a]")
        );
    }

    #[test]
    fn each_mistake_in_the_schemas_is_named() {
        for (rest, expected) in [
            ("parameterSchemas: {level.a: {}}", ""),
            (
                "parameterSchemas: {levl: {}}",
                "parameterSchemas: `levl` is not in `parameters`; did you mean `level`?",
            ),
            (
                "parameterSchemas: {level: {pattern: '('}}",
                "parameterSchemas: `level` has a pattern that is not a regular expression",
            ),
            (
                "parameterSchemas: {level: {minimum: 2, maximum: 1}}",
                "parameterSchemas: `level` has a minimum above its maximum",
            ),
            ("parameterSchemas: {level: {enum: [info]}}", "version 1: `level` must be one of info"),
        ] {
            assert_eq!(mistakes(&offering(&format!("parameters: [level], {rest}"))).concat(), expected);
        }
    }
}
