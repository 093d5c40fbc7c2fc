//! Validates an object against the schema in one of Moorage's own CRDs, without an API server. This lets a
//! command report mistakes in a file, such as a misspelt field, before anything is stored.

use serde_json::Value;

use super::Fields;
use crate::text::suggest;

/// Returns a message for each way in which the object violates the schema. Only the keywords that Moorage's
/// CRDs use are supported, and their CEL rules are not evaluated.
pub fn violations(schema: &Value, object: &Value) -> Vec<String> {
    let mut found = Vec::new();
    let mut content = object.as_object().cloned().unwrap_or_default();
    content.retain(|key, _| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata"));
    check(schema, &content.into(), "", &mut found);
    found
}

fn check(schema: &Value, value: &Value, path: &str, found: &mut Vec<String>) {
    match (schema.text("/type"), value) {
        (_, Value::Null) | ("boolean", Value::Bool(_)) | ("", _) => {}
        ("integer", Value::Number(number)) if number.is_f64() => {
            found.push(format!("{path} must be a whole number"))
        }
        ("integer" | "number", Value::Number(_)) => found.extend(range(schema, value, path)),
        ("object", Value::Object(_)) if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
        ("object", Value::Object(fields)) => {
            let at = |name: &str| format!("{path}.{name}").trim_start_matches('.').to_owned();
            let required = schema.items("/required").iter().filter_map(Value::as_str);
            found.extend(
                required.filter(|name| value[name].is_null()).map(|name| format!("{} is missing", at(name))),
            );
            found.extend(size(schema, "Properties", fields.len(), path));
            found.extend(alternatives(schema, value, path));
            for (name, field) in fields {
                match schema["properties"].get(name).or(schema.get("additionalProperties")) {
                    Some(inner) => check(inner, field, &at(name), found),
                    None => {
                        let known = schema["properties"]
                            .as_object()
                            .into_iter()
                            .flat_map(|known| known.keys().map(String::as_str));
                        found.push(format!("{} is not a field; {}", at(name), suggest::hint(name, known)));
                    }
                }
            }
        }
        ("array", Value::Array(items)) => {
            found.extend(size(schema, "Items", items.len(), path));
            items
                .iter()
                .enumerate()
                .for_each(|(index, item)| check(&schema["items"], item, &format!("{path}[{index}]"), found));
        }
        ("string", Value::String(text)) => {
            found.extend(size(schema, "Length", text.chars().count(), path));
            let choices = schema.items("/enum");
            let pattern = schema.text("/pattern");
            if !choices.is_empty() && !choices.contains(value) {
                found.push(format!(
                    "{path} cannot be `{text}`; {}",
                    suggest::hint(text, choices.iter().filter_map(Value::as_str))
                ));
            } else if regex::Regex::new(pattern).is_ok_and(|pattern| !pattern.is_match(text)) {
                found.push(format!("{path} must match {pattern}"));
            }
        }
        ("string", Value::Number(_) | Value::Bool(_)) => {
            found.push(format!("{path} must be text; put it in quotes"))
        }
        (wanted, _) => found.push(format!("{path} must be of type {wanted}")),
    }
}

fn range(schema: &Value, number: &Value, path: &str) -> Option<String> {
    let number = number.as_f64()?;
    let too_large = schema["maximum"].as_f64().filter(|most| number > *most);
    let too_small = schema["minimum"].as_f64().filter(|least| number < *least);
    too_large
        .map(|most| format!("{path} must be at most {most}"))
        .or(too_small.map(|least| format!("{path} must be at least {least}")))
}

/// Checks an object that must have exactly one of several fields, such as a Sync's `source`.
fn alternatives(schema: &Value, object: &Value, path: &str) -> Option<String> {
    let fields: Vec<_> = schema.items("/oneOf").iter().map(|one| one.text("/required/0")).collect();
    let given = fields.iter().filter(|name| !object[**name].is_null()).count();
    (!fields.is_empty() && given != 1).then(|| format!("{path} needs exactly one of {}", fields.join(", ")))
}

/// Removes the fields that are null, such as `values:` with nothing below it, as an API server does. Nulls in
/// free-form data stay, because they remove a chart's default.
pub fn remove_nulls(schema: &Value, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| remove_nulls(&schema["items"], item)),
        Value::Object(fields) => fields.retain(|name, field| {
            let Some(inner) = schema["properties"].get(name).or(schema.get("additionalProperties")) else {
                return true;
            };
            remove_nulls(inner, field);
            !field.is_null() || inner == &Value::Bool(true)
        }),
        _ => {}
    }
}

fn size(schema: &Value, unit: &str, size: usize, path: &str) -> Option<String> {
    let limit = |end: &str| usize::try_from(schema.number(&format!("/{end}{unit}"))?).ok();
    let too_long =
        limit("max").filter(|most| size > *most).map(|most| format!("{path} is longer than {most}"));
    too_long.or_else(|| limit("min").filter(|least| size < *least).map(|_| format!("{path} is empty")))
}
