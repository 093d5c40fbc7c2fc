//! Removes from one of Moorage's objects the parts that its Rust type cannot hold, guided by the CRD's
//! schema. The parent module calls [`to_fit`] when an object fails to parse.

use jiff::{Timestamp, civil::Date};
use serde_json::{Map, Value, json, value::RawValue};

use super::RawFields;
use crate::{
    manifest::{
        Fields,
        limits::{ANY_SIZE, STORED_OBJECT},
    },
    work::json_size::{JsonSize, LimitExceeded},
};

/// If an object is too large as a whole, each list and each piece of free-form data over this size is
/// removed.
const MAX_KEPT_SIZE: usize = 1 << 20;

/// Returns the remaining `spec` and `status`, and a fault for each part that was removed. The faults quote no
/// value.
pub(super) fn to_fit(json: &str, schema: &Value) -> (Value, Vec<String>) {
    let mut fields: RawFields<'_> = serde_json::from_str(json).unwrap_or_default();
    fields.retain(|name, _| matches!(name.as_str(), "spec" | "status"));
    let size = fields.values().map(|raw| JsonSize::of_json(raw.get())).sum::<JsonSize>().parsed_size();
    let mut trimmer = Trimmer { excess: STORED_OBJECT.check_size(size).err(), faults: Vec::new() };
    (trimmer.fields(fields, schema, ""), trimmer.faults)
}

struct Trimmer {
    /// The limit that the object as a whole exceeds, if any.
    excess: Option<LimitExceeded>,
    faults: Vec<String>,
}

impl Trimmer {
    fn value(&mut self, raw: &RawValue, schema: &Value, path: &str) -> Option<Value> {
        self.try_value(raw.get(), schema, path)
            .map_err(|problem| self.faults.push(format!("{path}: {problem}")))
            .ok()
    }

    fn try_value(&mut self, json: &str, schema: &Value, path: &str) -> Result<Value, String> {
        let kind = schema.text("/type");
        let mistyped = |_| format!("it must be of type {kind}");
        let is_free_form = schema["x-kubernetes-preserve-unknown-fields"] == true;
        if let Some(excess) = self.excess.as_ref().filter(|_| is_free_form || kind == "array")
            && JsonSize::of_json(json).parsed_size() > MAX_KEPT_SIZE
        {
            return Err(excess.to_string());
        }
        match kind {
            "object" if is_free_form => {
                ANY_SIZE.check(JsonSize::of_json(json)).map_err(|excess| excess.to_string())?;
                serde_json::from_str(json).map(Value::Object).map_err(mistyped)
            }
            "object" => Ok(self.fields(serde_json::from_str(json).map_err(mistyped)?, schema, path)),
            "array" => {
                let items: Vec<&RawValue> = serde_json::from_str(json).map_err(mistyped)?;
                let item = |(index, raw)| self.value(raw, &schema["items"], &format!("{path}[{index}]"));
                Ok(items.into_iter().enumerate().filter_map(item).collect())
            }
            "boolean" => serde_json::from_str(json).map(Value::Bool).map_err(mistyped),
            "integer" => integer(json, schema),
            _ => text(serde_json::from_str(json).map_err(mistyped)?, schema),
        }
    }

    fn fields(&mut self, fields: RawFields<'_>, schema: &Value, path: &str) -> Value {
        let at = |name: &str| format!("{path}.{name}").trim_start_matches('.').to_owned();
        let mut kept = Map::new();
        let faults_before = self.faults.len();
        for (name, raw) in fields.into_iter().filter(|(_, raw)| raw.get() != "null") {
            let inner = schema["properties"].get(&name).or(schema.get("additionalProperties"));
            kept.extend(
                inner.and_then(|inner| self.value(raw, inner, &at(&name))).map(|value| (name, value)),
            );
        }
        for name in required(schema, &kept) {
            if self.faults.len() == faults_before {
                self.faults.push(format!("{}: it is missing", at(name)));
            }
            kept.insert(name.into(), blank(&schema["properties"][name]));
        }
        kept.into()
    }
}

fn integer(json: &str, schema: &Value) -> Result<Value, String> {
    let end = |keyword, otherwise| schema[keyword].as_f64().map_or(otherwise, |end| end as i64);
    let minimum = end("minimum", i64::MIN);
    let maximum = end("maximum", i64::MAX);
    let number = json.parse().ok().filter(|number: &i64| (minimum..=maximum).contains(number));
    number.map(Value::from).ok_or(format!("it must be a whole number from {minimum} to {maximum}"))
}

fn text(text: String, schema: &Value) -> Result<Value, String> {
    let choices = schema.items("/enum");
    if schema["format"] == "date-time" && text.parse::<Timestamp>().is_err() {
        Err("it must be a time before the year 9999".into())
    } else if schema["format"] == "date" && text.parse::<Date>().is_err() {
        Err("it must be a date such as 2027-06-30".into())
    } else if !choices.is_empty() && !choices.contains(&text.as_str().into()) {
        Err(format!("it must be one of {}", json!(choices)))
    } else {
        Ok(text.into())
    }
}

/// Returns the required fields that a map lacks. If it has none of its `oneOf` alternatives, the last one is
/// used, which for a Source is an empty `inline`.
fn required<'a>(schema: &'a Value, present: &Map<String, Value>) -> Vec<&'a str> {
    let names = |schema: &'a Value| schema.items("/required").iter().filter_map(Value::as_str);
    let alternatives = schema.items("/oneOf");
    let has_one = alternatives.iter().flat_map(names).any(|name| present.contains_key(name));
    let stand_in = alternatives.last().filter(|_| !has_one).into_iter().flat_map(names);
    names(schema).chain(stand_in).filter(|name| !present.contains_key(*name)).collect()
}

/// Returns the smallest value that the schema allows.
fn blank(schema: &Value) -> Value {
    match schema.text("/type") {
        "object" => {
            let field = |name: &str| (name.to_owned(), blank(&schema["properties"][name]));
            Value::Object(required(schema, &Map::new()).into_iter().map(field).collect())
        }
        "array" => json!([]),
        "boolean" => false.into(),
        "integer" => 0.into(),
        _ if schema["format"] == "date-time" => json!(Timestamp::UNIX_EPOCH),
        _ if schema["format"] == "date" => json!(Date::ZERO),
        _ => schema.items("/enum").first().cloned().unwrap_or("".into()),
    }
}
