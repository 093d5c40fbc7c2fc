//! How an offering makes its objects out of published manifests and a tenant's values.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Source, Values, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Recipe {
    /// Constant data, which the expressions here see as `facts`, beside `values`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub facts: Values,
    /// What the values must satisfy before anything is changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub value_rules: Vec<ValueRule>,
    /// Value paths that a tenant may set only from a Secret.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secret_values: Vec<String>,
    /// CEL expressions that each give a list of lines, which `moorage catalog NAME` prints in sorted order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub instructions: Vec<String>,
    /// Manifests besides the version's own. `${version}` in them stands for the version.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
    /// CEL expressions over `object`, which has `apiVersion`, `kind`, `metadata` and the names of a CRD's
    /// `spec.versions`. It is left out unless all hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filters: Vec<String>,
    /// Changes to the objects that are left, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<ObjectPatch>,
    /// CEL expressions that each give a list of further objects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub generators: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ValueRule {
    /// A CEL expression that must be true.
    pub expect: String,
    /// What a person should do if it is not. `${values...}` is filled in.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObjectPatch {
    /// A CEL expression, as in `filters`, that picks the objects.
    pub when: String,
    /// Merged into each. Lists of named items merge by name, and an item with `$patch: delete` is removed.
    pub merge: Values,
}

impl Recipe {
    /// Adds a preset's part, and settles the version.
    pub fn complete(&mut self, preset: Self, version: &str) {
        self.facts.edit(|facts| facts.extend(preset.facts.parse()));
        self.value_rules.extend(preset.value_rules);
        self.secret_values.extend(preset.secret_values);
        self.instructions.extend(preset.instructions);
        self.sources.extend(preset.sources);
        self.filters.extend(preset.filters);
        self.patches.extend(preset.patches);
        self.generators.extend(preset.generators);
        for text in self.sources.iter_mut().flat_map(Source::locators) {
            *text = text.replace("${version}", version);
        }
    }

    /// Whether it bears on which objects there are, and so needs manifests and not a chart.
    pub fn shapes_objects(&self) -> bool {
        !(self.sources.is_empty()
            && self.filters.is_empty()
            && self.patches.is_empty()
            && self.generators.is_empty())
    }
}
