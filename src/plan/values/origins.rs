//! Lists an add-on's values with the origin of each, in a form that is safe to show. `delivery::value_origins`
//! reads the layers, and `moorage addon values` prints the result.

use std::{collections::BTreeSet, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{MASK, OwnValues, Tree, ValuePath, layered, leaves};

/// Where a value is set. The variants are in order of precedence, lowest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind")]
pub enum ValueOrigin {
    /// The chart's own defaults.
    Chart,
    /// The offering's values for the version.
    Offering,
    Preset {
        name: String,
    },
    /// An entry of `spec.valuesFrom`.
    ConfigMap {
        name: String,
    },
    /// An entry of `spec.valuesFrom`.
    Secret {
        name: String,
    },
    /// The Addon's `spec.values`.
    Values,
    /// An entry of `spec.overrides`, counted from 0.
    Override {
        index: usize,
    },
}

impl fmt::Display for ValueOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Chart => f.write_str("chart"),
            Self::Offering => f.write_str("offering"),
            Self::Preset { name } => write!(f, "preset {name}"),
            Self::ConfigMap { name } => write!(f, "ConfigMap {name}"),
            Self::Secret { name } => write!(f, "Secret {name}"),
            Self::Values => f.write_str("spec.values"),
            Self::Override { index } => write!(f, "spec.overrides[{index}]"),
        }
    }
}

/// One value, with its origin. A list counts as one value.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct EffectiveValue {
    /// The value's path, as `--set` takes it. A key that only a Secret has is `***`, unless it is the first.
    pub path: String,
    /// The value, which is `***` if it is masked. A null removes the chart's default.
    pub value: Value,
    pub masked: bool,
    pub origin: ValueOrigin,
    /// Whether the deployed revision has this value. It does not while a change is pending or rolled back.
    pub deployed: bool,
}

/// Everything that determines an add-on's values on one cluster.
#[derive(Default)]
pub struct Inputs {
    /// The chart's defaults.
    pub defaults: Tree,
    /// The values above the defaults, as they are written, from the lowest precedence to the highest.
    pub layers: Vec<(ValueOrigin, Tree)>,
    /// The layers merged, with their placeholders filled in. Its `secret_paths` are the values from Secrets.
    pub merged: OwnValues,
    /// The paths of further values to mask.
    pub confidential: Vec<ValuePath>,
    /// The merged values of the deployed revision, if there is one. They include the chart's defaults only if
    /// that revision has this chart.
    pub deployed: Option<Tree>,
}

impl Inputs {
    /// Returns every value that the templates see, sorted by path.
    pub fn explain(&self) -> Vec<EffectiveValue> {
        let all = layered([&self.defaults, &self.merged.tree]);
        let from_secrets: BTreeSet<_> = self.merged.secret_paths.iter().collect();
        let confidential: BTreeSet<_> = self.confidential.iter().collect();
        let describe = |(path, value): (ValuePath, &Value)| {
            let origin = self.origin_of(&path);
            let is_from_secret = from_secrets.contains(&path) || matches!(origin, ValueOrigin::Secret { .. });
            let masked = is_from_secret || confidential.contains(&path);
            EffectiveValue {
                deployed: self.deployed.as_ref().is_some_and(|deployed| path.get(deployed) == Some(value)),
                path: if is_from_secret { self.without_secret_keys(path) } else { path }.to_string(),
                value: if masked { MASK.into() } else { value.clone() },
                masked,
                origin,
            }
        };
        let mut values: Vec<_> = leaves(&all).into_iter().map(describe).collect();
        values.sort_by(|a, b| a.path.cmp(&b.path));
        values.dedup_by(|later, kept| {
            let is_repeat = (&later.path, &later.origin) == (&kept.path, &kept.origin);
            kept.deployed &= !is_repeat || later.deployed;
            is_repeat
        });
        values
    }

    fn origin_of(&self, path: &ValuePath) -> ValueOrigin {
        let highest = self.layers.iter().rev().find(|(_, layer)| sets(layer, path));
        highest.map_or(ValueOrigin::Chart, |(origin, _)| origin.clone())
    }

    /// Masks the keys of a path from a Secret, except for those that are written somewhere else too.
    fn without_secret_keys(&self, path: ValuePath) -> ValuePath {
        if self.merged.target_paths.contains(&path) {
            return path;
        }
        let public = self.layers.iter().filter(|(origin, _)| !matches!(origin, ValueOrigin::Secret { .. }));
        let is_known = |prefix: &ValuePath| {
            public
                .clone()
                .map(|(_, layer)| layer)
                .chain([&self.defaults])
                .any(|layer| prefix.get(layer).is_some())
        };
        let known = prefixes(&path).take_while(is_known).last().map(|prefix| prefix.to_string());
        self.merged.masked(path, known.as_slice())
    }
}

/// Returns the path's first key, then its first two, and so on up to the whole path.
fn prefixes(path: &ValuePath) -> impl Iterator<Item = ValuePath> {
    (1..=path.0.len()).map(|length| ValuePath(path.0[..length].to_vec()))
}

/// Returns whether the layer sets the path, either itself or through a placeholder that stands for a map.
fn sets(layer: &Tree, path: &ValuePath) -> bool {
    let is_placeholder = |value: &Value| value.as_str().is_some_and(|text| text.starts_with("${"));
    path.get(layer).is_some_and(|value| !value.is_object())
        || prefixes(path).any(|prefix| prefix.get(layer).is_some_and(is_placeholder))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    fn inputs(defaults: &str, layers: &[(ValueOrigin, &str)]) -> Inputs {
        let layers: Vec<(_, Tree)> =
            layers.iter().map(|(origin, yaml)| (origin.clone(), from_yaml(yaml))).collect();
        let merged = layered(layers.iter().map(|(_, layer)| layer)).into();
        Inputs { defaults: from_yaml(defaults), layers, merged, ..Inputs::default() }
    }

    fn lines(inputs: &Inputs) -> Vec<String> {
        inputs.explain().iter().map(|one| format!("{}={} {}", one.path, one.value, one.origin)).collect()
    }

    #[test]
    fn a_value_comes_from_the_highest_layer_that_sets_it() {
        let mut inputs = inputs(
            "{a: 0, b: 0, c: {d: 0, e: 0}, f: 0}",
            &[
                (ValueOrigin::Offering, "{b: 1, c: {d: 1}}"),
                (ValueOrigin::Values, "{b: 1, f: null, labels: '${cluster.labels}'}"),
                (ValueOrigin::Override { index: 2 }, "{c: {e: [2]}}"),
            ],
        );
        inputs.merged.tree["labels"] = from_yaml("{env: prod}");
        let expected = [
            "a=0 chart",
            "b=1 spec.values",
            "c.d=1 offering",
            "c.e=[2] spec.overrides[2]",
            "f=null spec.values",
            r#"labels.env="prod" spec.values"#,
        ];
        assert_eq!(lines(&inputs), expected);
    }

    #[test]
    fn neither_the_values_of_a_secret_nor_its_own_keys_are_shown() {
        let secret = ValueOrigin::Secret { name: "s".into() };
        let content =
            "{db: {user: hunter2}, tokens: {hunter2: a, hunter3: b}, key: {file: hunter2}, hunter4}";
        let mut inputs =
            inputs("{db: {user: ''}}", &[(secret, content), (ValueOrigin::Values, "{pin: 1234}")]);
        inputs.merged.target_paths = vec![ValuePath::parse("key.file")];
        inputs.confidential = vec![ValuePath::parse("pin")];
        let expected = [
            r#"***="***" Secret s"#,
            r#"db.user="***" Secret s"#,
            r#"key.file="***" Secret s"#,
            r#"pin="***" spec.values"#,
            r#"tokens.***="***" Secret s"#,
        ];
        assert_eq!(lines(&inputs), expected);
    }

    #[test]
    fn a_value_is_deployed_only_if_the_revision_has_it() {
        let mut inputs = inputs("{a: 0, b: 0, c: 0}", &[(ValueOrigin::Values, "{b: 1}")]);
        let deployed = |inputs: &Inputs| inputs.explain().iter().map(|one| one.deployed).collect::<Vec<_>>();
        assert_eq!(deployed(&inputs), [false; 3]);
        inputs.deployed = Some(from_yaml("{b: 1, c: 1}"));
        assert_eq!(deployed(&inputs), [false, true, false], "another chart's defaults are not this one's");
    }
}
