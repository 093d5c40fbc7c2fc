//! Checks a value against the schema that an offering gives its parameter, and guesses a type from a chart's
//! default value.
//!
//! The check is looser than JSON Schema, because the way a value is passed decides its JSON type. `--set`
//! makes `1.5` text and `42` a number, and a value from a Secret is always text. Templates print both alike.
//! A boolean is the exception, because a template takes the text "false" for true.

use regex::Regex;
use serde_json::Value;

use crate::{
    api::{ParameterSchema, ParameterType},
    manifest::quantity,
    plan::values::ValuePath,
    text::truncated_list,
};

/// The most choices that a message lists.
pub(super) const MAX_CHOICES_SHOWN: usize = 12;

/// Returns whether nothing can be said about the value: a null removes a default, and a placeholder gets its
/// value and its type on each cluster.
pub(super) fn is_exempt(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.contains("${cluster"))
}

/// Returns what the value must be, if it does not fit the schema. The result never quotes the value, which
/// may be secret.
pub fn unmet(schema: &ParameterSchema, value: &Value) -> Option<String> {
    if is_exempt(value) {
        return None;
    }
    if let Some(wanted) = schema.value_type.filter(|wanted| !has_type(value, *wanted)) {
        return Some(format!("must be {}", wanted.in_words()));
    }
    let text = scalar_text(value);
    if !schema.choices.is_empty() && !text.as_ref().is_some_and(|text| schema.choices.contains(text)) {
        return Some(format!("must be one of {}", truncated_list(&schema.choices, MAX_CHOICES_SHOWN)));
    }
    let text = text?;
    if let Some(number) = quantity::parse(text.trim()) {
        if let Some(least) = schema.minimum.filter(|least| number < *least as f64) {
            return Some(format!("must be at least {least}"));
        }
        if let Some(most) = schema.maximum.filter(|most| number > *most as f64) {
            return Some(format!("must be at most {most}"));
        }
    }
    // An invalid pattern is the offering's mistake, which `lint` reports. It must not block the users.
    let pattern = Regex::new(schema.pattern.as_ref()?).ok()?;
    (!pattern.is_match(&text)).then(|| format!("must match {pattern}"))
}

fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

pub(super) fn has_type(value: &Value, wanted: ParameterType) -> bool {
    let text = scalar_text(value);
    // A value from a file usually ends in a newline.
    let word = text.as_deref().map(str::trim);
    let number = word.and_then(|word| word.parse::<f64>().ok()).filter(|number| number.is_finite());
    let is_integer = number.is_some_and(|number| number.fract() == 0.0);
    match wanted {
        ParameterType::String => word.is_some(),
        ParameterType::Integer => is_integer,
        ParameterType::Number => number.is_some(),
        ParameterType::Boolean => value.is_boolean(),
        ParameterType::Array => value.is_array(),
        ParameterType::Object => value.is_object(),
        ParameterType::IntOrString => is_integer || value.is_string(),
        ParameterType::Quantity => word.and_then(quantity::parse).is_some(),
    }
}

/// Returns the last key of the path in lower case, for comparing it with the names that charts agree on.
pub(super) fn last_key(path: &ValuePath) -> String {
    path.0.last().map(|key| key.to_lowercase()).unwrap_or_default()
}

/// Returns whether the value's name says that it is a number of replicas.
pub(super) fn is_replica_count(path: &ValuePath) -> bool {
    let key = last_key(path);
    key.ends_with("replicas") || key.ends_with("replicacount")
}

/// Guesses a value's type from its default and its name. The default alone misleads: `maxUnavailable: 1` also
/// takes `25%`, and `cpu: 1` also takes `500m`.
pub(super) fn guess(path: &ValuePath, default: &Value) -> Option<ParameterType> {
    let key = last_key(path);
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| key.ends_with(ending));
    let is_amount = ends_with(&["cpu", "memory", "storage", "size", "sizelimit"]);
    Some(match default {
        Value::Null => return None,
        Value::Bool(_) => ParameterType::Boolean,
        // Many charts write `{}` for an empty list, or `[]` for an empty map.
        Value::Object(_) if ends_with(&["tolerations", "imagepullsecrets"]) => ParameterType::Array,
        Value::Array(_) if ends_with(&["nodeselector"]) => ParameterType::Object,
        Value::Array(_) => ParameterType::Array,
        Value::Object(_) => ParameterType::Object,
        Value::Number(_) if is_replica_count(path) => ParameterType::Integer,
        _ if is_amount && has_type(default, ParameterType::Quantity) => ParameterType::Quantity,
        _ if ends_with(&["maxunavailable", "minavailable", "maxsurge"]) => ParameterType::IntOrString,
        Value::Number(_) if ends_with(&["port", "level"]) => ParameterType::IntOrString,
        Value::Number(_) => ParameterType::Number,
        Value::String(_) => ParameterType::String,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    #[test]
    fn a_value_fits_however_it_was_passed() {
        for (schema, accepted, refused, message) in [
            (
                "type: integer",
                r#"[3, 3.0, "3\n", null, "${cluster.labels.n}"]"#,
                "[banana, 1.5, '', true, [1]]",
                "an integer",
            ),
            ("type: number", "[1, 0.5, '0.5']", "[banana, 'NaN', 'inf', {}]", "a number"),
            ("type: string", "[a, 42, true, '']", "[[a], {a: b}]", "text"),
            ("type: boolean", "[true, false]", "[maybe, 1, 'false']", "true or false"),
            ("type: intOrString", "[1, 25%]", "[1.5, true, []]", "an integer or text"),
            ("type: quantity", "[1, 0.5, 500m, 2Gi]", "[2GB, lots]", "a quantity"),
            ("type: array", "[[], [1]]", "[a, {}]", "a list"),
            ("type: object", "[{}, {a: 1}]", "[a, []]", "a map"),
            ("enum: [info, '2']", "[info, 2, '2']", "[loud, [info]]", "one of info, 2"),
            ("minimum: 1", "[1, '2', 1Gi]", "[0, '-1', 500m]", "at least 1"),
            ("maximum: 5", "[5]", "[6, 1Ki]", "at most 5"),
            ("pattern: '^[0-9]+d$'", "[10d]", "[10, 10days]", "match ^[0-9]+d$"),
            ("pattern: '('", "[a]", "[]", ""),
        ] {
            let schema: ParameterSchema = from_yaml(&format!("{{{schema}}}"));
            for value in from_yaml::<Vec<Value>>(accepted) {
                assert_eq!(unmet(&schema, &value), None, "{value}");
            }
            for value in from_yaml::<Vec<Value>>(refused) {
                let problem = unmet(&schema, &value);
                assert!(problem.as_ref().is_some_and(|text| text.contains(message)), "{value}: {problem:?}");
            }
        }
    }

    #[test]
    fn a_guess_allows_for_what_kubernetes_accepts_in_that_place() {
        for (path, default, expected) in [
            ("web.replicaCount", "1", "integer"),
            ("pdb.maxUnavailable", "1", "intOrString"),
            ("service.targetPort", "80", "intOrString"),
            ("limits.cpu", "1", "quantity"),
            ("persistence.size", "8Gi", "quantity"),
            ("size", "large", "string"),
            ("imagePullSecrets", "{}", "array"),
            ("sampleRate", "1", "number"),
            ("transport", "tcp", "string"),
        ] {
            let guessed = guess(&ValuePath::parse(path), &from_yaml(default));
            assert_eq!(guessed.map(ParameterType::name), Some(expected), "{path}");
        }
    }
}
