//! Reads a chart's `values.schema.json`, to describe one value or to check the values that a user sets.
//!
//! Helm checks the merged values against the whole schema when it renders. This check comes earlier and sees
//! only the user's part, so it must never be stricter than Helm. It therefore skips the keywords that depend
//! on other values, such as `required` and `if`, and any that it does not know, and it fetches no reference.

use std::collections::HashMap;

use regex::Regex;
use serde_json::Value;

use super::types::{self, MAX_CHOICES_SHOWN};
use crate::{
    api::{ParameterSchema, ParameterType},
    manifest::Fields,
    plan::values::{MASK, OwnValues, Tree, ValuePath},
    text::{suggest, truncated_list},
};

/// References can form cycles and can multiply the work. Whatever lies beyond these limits is left to Helm.
const MAX_DEPTH: usize = 64;
const MAX_STEPS: usize = 100_000;
const MAX_REFERENCES: usize = 16;

/// Follows `$ref` within the document. Returns `None` if the reference leads elsewhere or nowhere.
fn resolved<'a>(root: &'a Value, mut schema: &'a Value) -> Option<&'a Value> {
    for _ in 0..MAX_REFERENCES {
        let Some(reference) = schema["$ref"].as_str() else { return Some(schema) };
        schema = root.pointer(reference.strip_prefix('#')?)?;
    }
    None
}

/// Returns the schema of the value at `path`, if the document names it.
pub fn at<'a>(root: &'a Value, path: &ValuePath) -> Option<&'a Value> {
    path.0.iter().try_fold(root, |schema, key| resolved(root, schema)?["properties"].get(key))
}

/// Returns what the document says about the value at `path`, as far as a [`ParameterSchema`] can express it.
pub fn describe(root: &Value, path: &ValuePath) -> ParameterSchema {
    let Some(named) = at(root, path) else { return ParameterSchema::default() };
    let schema = resolved(root, named).unwrap_or(named);
    let alternatives = schema.items("/anyOf").iter().chain(schema.items("/oneOf"));
    let forms = alternatives.filter_map(|one| resolved(root, one)).chain([schema]);
    let mut names: Vec<_> = forms.flat_map(type_names).filter(|name| *name != "null").collect();
    names.sort_unstable();
    names.dedup();
    let value_type = match names[..] {
        [name] => type_named(name),
        ["integer", "string"] => Some(ParameterType::IntOrString),
        ["integer", "number"] => Some(ParameterType::Number),
        _ => None,
    };
    let description = [named, schema].iter().find_map(|one| one["description"].as_str());
    ParameterSchema {
        value_type,
        description: description.unwrap_or_default().trim().into(),
        choices: choices(schema),
        minimum: schema["minimum"].as_i64(),
        maximum: schema["maximum"].as_i64(),
        pattern: schema["pattern"].as_str().map(Into::into),
    }
}

fn type_names(schema: &Value) -> Vec<&str> {
    schema.items("/type").iter().chain([&schema["type"]]).filter_map(Value::as_str).collect()
}

fn type_named(name: &str) -> Option<ParameterType> {
    serde_json::from_value(name.into()).ok()
}

fn choices(schema: &Value) -> Vec<String> {
    let text = |choice: &Value| choice.as_str().map_or_else(|| choice.to_string(), Into::into);
    schema.items("/enum").iter().filter(|choice| !choice.is_null()).map(text).collect()
}

/// Returns a message for each of the values that Helm would refuse. No message quotes a value, or a key from
/// a Secret that the schema does not have too.
pub fn violations(root: &Value, values: &OwnValues) -> Vec<String> {
    let mut checker =
        Checker { root, secret_paths: &values.secret_paths, steps: 0, patterns: HashMap::new() };
    checker.check(root, &values.tree.clone().into(), &Place::default())
}

/// Where a value is, in a form that is safe to show.
#[derive(Clone, Default)]
struct Place {
    shown: String,
    /// Whether a Secret supplied anything under the same top-level key.
    is_secret: bool,
    /// How many schemas have been entered on the way here.
    depth: usize,
}

struct Checker<'a> {
    root: &'a Value,
    secret_paths: &'a [ValuePath],
    steps: usize,
    /// The compiled patterns. `None` stands for one whose syntax the regex crate does not have.
    patterns: HashMap<&'a str, Option<Regex>>,
}

impl<'a> Checker<'a> {
    fn check(&mut self, schema: &'a Value, value: &Value, place: &Place) -> Vec<String> {
        self.steps += 1;
        if self.steps > MAX_STEPS || place.depth > MAX_DEPTH || types::is_exempt(value) {
            return Vec::new();
        }
        let Some(schema) = resolved(self.root, schema) else { return Vec::new() };
        let place = &Place { depth: place.depth + 1, ..place.clone() };
        let subject = if place.shown.is_empty() { "the values".into() } else { format!("`{}`", place.shown) };
        if let Some(problem) = self.unmet(schema, value) {
            return vec![format!("{subject} {problem}")];
        }
        let mut found = match value {
            Value::Object(fields) => self.check_fields(schema, fields, place),
            Value::Array(items) if schema.get("prefixItems").is_none() => {
                let check_item = |(index, item)| {
                    let place = Place { shown: format!("{}[{index}]", place.shown), ..place.clone() };
                    self.check(&schema["items"], item, &place)
                };
                items.iter().enumerate().flat_map(check_item).collect()
            }
            _ => Vec::new(),
        };
        for part in schema.items("/allOf") {
            found.extend(self.check(part, value, place));
        }
        // A part of the values may fit several forms, so `oneOf` cannot insist on exactly one.
        for forms in [schema.items("/anyOf"), schema.items("/oneOf")] {
            if !forms.is_empty() && !forms.iter().any(|form| self.check(form, value, place).is_empty()) {
                found.push(format!("{subject} must have one of the forms in the chart's values.schema.json"));
            }
        }
        found
    }

    fn check_fields(&mut self, schema: &'a Value, fields: &Tree, place: &Place) -> Vec<String> {
        let mut found = Vec::new();
        for (key, value) in fields {
            let named = schema["properties"].get(key);
            let inner = self.enter(place, key, named.is_some());
            let mut applicable = Vec::from_iter(named);
            for (pattern, part) in schema["patternProperties"].as_object().into_iter().flatten() {
                match self.matches(pattern, key) {
                    Some(true) => applicable.push(part),
                    Some(false) => {}
                    None => applicable.push(&Value::Null),
                }
            }
            if applicable.is_empty() && schema["additionalProperties"] == false && !value.is_null() {
                let known = schema["properties"].as_object().into_iter().flat_map(Tree::keys);
                let meant = suggest::nearest(key, known.map(String::as_str)).filter(|_| !inner.is_secret);
                let hint = meant.map(|meant| format!(" (did you mean `{meant}`?)")).unwrap_or_default();
                found.push(format!("`{}` is not a value of the chart{hint}", inner.shown));
            } else if applicable.is_empty() {
                applicable.extend(schema.get("additionalProperties"));
            }
            for part in applicable {
                found.extend(self.check(part, value, &inner));
            }
        }
        found
    }

    /// Returns the place of a key. Keys from a Secret may be secret, since YAML reads `password: {hunter2}` as
    /// a map whose key is the password.
    fn enter(&self, place: &Place, key: &str, is_in_schema: bool) -> Place {
        let is_top = place.shown.is_empty();
        let has_secret = || self.secret_paths.iter().any(|path| path.0.first().is_some_and(|top| top == key));
        let is_secret = place.is_secret || (is_top && has_secret());
        let key = ValuePath(vec![if is_secret && !is_in_schema { MASK } else { key }.into()]);
        let shown = if is_top { key.to_string() } else { format!("{}.{key}", place.shown) };
        Place { shown, is_secret, depth: place.depth }
    }

    /// Returns what the value must be, if one of the keywords about the value itself refuses it.
    fn unmet(&mut self, schema: &'a Value, value: &Value) -> Option<String> {
        let names = type_names(schema);
        if !names.is_empty() && !names.iter().any(|name| has_json_type(value, name)) {
            let wanted: Vec<_> = names.iter().filter_map(|name| Some(type_named(name)?.in_words())).collect();
            let needs_quotes = names.contains(&"string") && (value.is_number() || value.is_boolean());
            let hint = if needs_quotes { " (put it in quotes, or use --set-string)" } else { "" };
            let wanted = if wanted.is_empty() { "null".into() } else { wanted.join(" or ") };
            return Some(format!("must be {wanted}{hint}"));
        }
        // A map is merged with the chart's defaults first, and a list may have placeholders.
        if value.is_object() || value.is_array() {
            return None;
        }
        let is_same =
            |choice: &Value| choice == value || (choice.is_number() && choice.as_f64() == value.as_f64());
        if schema["enum"].is_array() && !schema.items("/enum").iter().any(is_same) {
            return Some(format!("must be one of {}", truncated_list(&choices(schema), MAX_CHOICES_SHOWN)));
        }
        if let Some(number) = value.as_f64() {
            if let Some(least) = schema["minimum"].as_f64().filter(|least| number < *least) {
                return Some(format!("must be at least {least}"));
            }
            return schema["maximum"]
                .as_f64()
                .filter(|most| number > *most)
                .map(|most| format!("must be at most {most}"));
        }
        let pattern = schema["pattern"].as_str()?;
        (!self.matches(pattern, value.as_str()?)?).then(|| format!("must match {pattern}"))
    }

    fn matches(&mut self, pattern: &'a str, text: &str) -> Option<bool> {
        let compiled = self.patterns.entry(pattern).or_insert_with(|| Regex::new(pattern).ok());
        Some(compiled.as_ref()?.is_match(text))
    }
}

fn has_json_type(value: &Value, name: &str) -> bool {
    match name {
        "string" => value.is_string(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        "null" => value.is_null(),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::{fixtures::from_yaml, values};

    fn schema() -> Value {
        from_yaml(
            "{$ref: '#/$defs/root', $defs: {
               count: {type: integer, minimum: 0, maximum: 9, description: How many.},
               loop: {allOf: [{$ref: '#/$defs/loop'}, {$ref: '#/$defs/loop'}]},
               root: {type: object, required: [tag], additionalProperties: false, patternProperties: {'^x-': {type: boolean}},
                 properties: {
                   replicas: {$ref: '#/$defs/count'},
                   tag: {type: [string, 'null'], pattern: '^v'},
                   level: {enum: [info, 2]},
                   surge: {oneOf: [{type: integer}, {type: string}]},
                   ports: {type: array, items: {required: [name], properties: {port: {type: integer}}}},
                   tokens: {additionalProperties: {type: string}},
                   remote: {$ref: 'https://example.com/schema.json'},
                   lookahead: {pattern: '^(?!a)'},
                   endless: {$ref: '#/$defs/loop'}}}}}",
        )
    }

    #[test]
    fn only_what_helm_would_refuse_is_refused() {
        for (values, expected) in [
            ("replicas: 2.0, level: 2.0, surge: 25%, x-a: true, ports: [{port: 80}]", ""),
            ("replicas: null, other: null, tag: '${cluster.name}'", ""),
            ("remote: 1, lookahead: a, endless: 1", ""),
            ("replicas: banana", "`replicas` must be an integer"),
            ("replicas: '2'", "`replicas` must be an integer"),
            ("replicas: 10", "`replicas` must be at most 9"),
            ("replicas: -1", "`replicas` must be at least 0"),
            ("tag: 1", "`tag` must be text (put it in quotes, or use --set-string)"),
            ("tag: latest", "`tag` must match ^v"),
            ("level: loud", "`level` must be one of info, 2"),
            ("surge: true", "`surge` must have one of the forms in the chart's values.schema.json"),
            ("ports: [{}, {port: web}]", "`ports[1].port` must be an integer"),
            ("x-a: 1", "`x-a` must be true or false"),
            ("replica: 1", "`replica` is not a value of the chart (did you mean `replicas`?)"),
        ] {
            let own = from_yaml::<Tree>(&format!("{{{values}}}")).into();
            assert_eq!(violations(&schema(), &own).join("; "), expected, "{values}");
        }
    }

    #[test]
    fn neither_values_nor_keys_from_a_secret_are_shown() {
        for (content, expected) in [
            ("replicas: hunter2", "`replicas` must be an integer"),
            ("tokens: {hunter2: []}", "`tokens.***` must be text"),
            ("hunter2: 1", "`***` is not a value of the chart"),
        ] {
            let tree: Tree = from_yaml(content);
            let secret_paths = values::leaves(&tree).into_iter().map(|(path, _)| path).collect();
            assert_eq!(violations(&schema(), &OwnValues { secret_paths, ..tree.into() }), [expected]);
        }
    }

    #[test]
    fn a_value_is_described_through_references_and_alternatives() {
        for (path, expected) in [
            ("replicas", "{type: integer, minimum: 0, maximum: 9, description: How many.}"),
            ("tag", "{type: string, pattern: '^v'}"),
            ("level", "{enum: [info, '2']}"),
            ("surge", "{type: intOrString}"),
            ("remote.size", "{}"),
        ] {
            assert_eq!(describe(&schema(), &ValuePath::parse(path)), from_yaml(expected), "{path}");
        }
    }
}
