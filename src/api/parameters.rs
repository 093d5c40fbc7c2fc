//! The types and descriptions of an offering's parameters, in `spec.parameterSchemas`. They are not part of
//! the offering's `Rules`, so they are never copied into an Installation and a change to them rolls nothing
//! out. `plan::catalog` checks values against them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a parameter is for, and which values it accepts. Every field is optional.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ParameterSchema {
    /// The value's type: `string`, `integer`, `number`, `boolean`, `array`, `object`, `intOrString`, or
    /// `quantity` for a Kubernetes quantity such as `500m` or `2Gi`. By default the chart decides.
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    pub value_type: Option<ParameterType>,
    /// What the parameter does. Defaults to the description in the chart's `values.schema.json` or to the
    /// comment in its `values.yaml`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 1024))]
    pub description: String,
    /// The only values that are accepted, as text. By default any value of the type is accepted.
    #[serde(default, rename = "enum", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub choices: Vec<String>,
    /// The lowest number that is accepted. By default there is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub minimum: Option<i64>,
    /// The highest number that is accepted. By default there is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub maximum: Option<i64>,
    /// A regular expression that must match somewhere in the value. By default any text is accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub pattern: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ParameterType {
    String,
    Integer,
    Number,
    Boolean,
    Array,
    Object,
    IntOrString,
    Quantity,
}

impl ParameterType {
    /// Returns the type's name, as an Offering spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Integer => "integer",
            Self::Number => "number",
            Self::Boolean => "boolean",
            Self::Array => "array",
            Self::Object => "object",
            Self::IntOrString => "intOrString",
            Self::Quantity => "quantity",
        }
    }

    /// Returns the words that complete "The value must be".
    pub fn in_words(self) -> &'static str {
        match self {
            Self::String => "text",
            Self::Integer => "an integer",
            Self::Number => "a number",
            Self::Boolean => "true or false",
            Self::Array => "a list",
            Self::Object => "a map",
            Self::IntOrString => "an integer or text",
            Self::Quantity => "a quantity, such as 500m or 2Gi",
        }
    }
}
