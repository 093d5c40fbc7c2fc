//! Decides whether an API server would accept an object of one of Moorage's own kinds, from that kind's CRD:
//! its schema, its CEL rules and its defaults. `moorage lint` uses this where there is no API server, and
//! `moorage diff` where the caller may not ask it for a dry run.

use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{Resource, core::cel};
use regex::Regex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    api,
    manifest::{Fields, schema},
    text::suggest,
};

pub const API_VERSION: &str = "moorage.dev/v1alpha1";

/// What the CRD of one of Moorage's kinds says.
pub struct Definition {
    pub kind: String,
    pub is_namespaced: bool,
    schema: Value,
}

static DEFINITIONS: LazyLock<[Definition; 7]> = LazyLock::new(|| {
    api::definitions().map(|crd| Definition {
        is_namespaced: crd.spec.scope == "Namespaced",
        schema: json!(
            crd.spec.versions.first().and_then(|one| one.schema.as_ref()?.open_api_v3_schema.as_ref())
        ),
        kind: crd.spec.names.kind,
    })
});

pub fn definitions() -> &'static [Definition] {
    &*DEFINITIONS
}

/// Returns the definition of the object's kind, if that is one of Moorage's.
pub fn definition_of(object: &Value) -> Option<&'static Definition> {
    definitions().iter().find(|one| object["apiVersion"] == API_VERSION && object["kind"] == one.kind)
}

/// Returns the object as its Rust type, or else every reason why an API server would refuse to create it.
pub fn parse<K: Resource<DynamicType = ()> + DeserializeOwned>(object: &Value) -> Result<K, Vec<String>> {
    let kind = K::kind(&());
    let Some(definition) = definition_of(object).filter(|definition| definition.kind == kind) else {
        return Err(vec![format!("it must have `apiVersion: {API_VERSION}` and `kind: {kind}`")]);
    };
    match definition.violations(object, None) {
        found if found.is_empty() => {
            serde_json::from_value(definition.as_stored(object)).map_err(|error| vec![error.to_string()])
        }
        found => Err(found),
    }
}

impl Definition {
    /// Returns the object as an API server would store it: without null fields, and with defaults.
    pub fn as_stored(&self, object: &Value) -> Value {
        let mut object = object.clone();
        schema::remove_nulls(&self.schema, &mut object);
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|_, field| !field.is_null());
        }
        cel::apply_defaults(&self.schema, &object)
    }

    /// Returns why an API server would refuse the object. With `stored`, that includes changes to immutable
    /// fields.
    pub fn violations(&self, object: &Value, stored: Option<&Value>) -> Vec<String> {
        let object = self.as_stored(object);
        let mut found = metadata_violations(&object["metadata"]);
        found.extend(schema::violations(&self.schema, &object));
        // The rules assume that every field has the right type.
        if found.is_empty()
            && let Err(broken) = cel::Validator::new().validate(&self.schema, &object, stored)
        {
            found.extend(broken.iter().map(ToString::to_string));
        }
        found
    }
}

/// Checks the metadata, which no CRD's schema describes.
fn metadata_violations(metadata: &Value) -> Vec<String> {
    static SCHEMA: LazyLock<Value> = LazyLock::new(|| schemars::schema_for!(ObjectMeta).into());
    static LABEL_WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("^[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$").expect("a test uses it")
    });
    static NAMESPACE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$").expect("a test uses it"));
    const LABEL_RULE: &str = "use at most 63 letters, digits, `-`, `_` and `.`";

    let entries = |map: &'_ Value| map.as_object().cloned().unwrap_or_default();
    let known = entries(&SCHEMA["properties"]);
    let mut found = Vec::new();
    for name in entries(metadata).keys().filter(|name| !known.contains_key(*name)) {
        let hint = suggest::hint(name, known.keys().map(String::as_str));
        found.push(format!("metadata.{name} is not a field; {hint}"));
    }
    if metadata.text("/name").starts_with('-') || metadata.text("/name").ends_with('-') {
        found.push("metadata.name must begin and end with a letter or a digit".into());
    }
    if !NAMESPACE.is_match(metadata.text("/namespace")) {
        found.push("metadata.namespace must be at most 63 lower-case letters, digits and hyphens".into());
    }
    for (key, value) in entries(&metadata["labels"]) {
        let value = value.text("");
        if !LABEL_WORD.is_match(key.split_once('/').map_or(&key, |(_, name)| name)) {
            found.push(format!("metadata.labels: `{key}` is not a label's name; {LABEL_RULE}"));
        } else if !value.is_empty() && !LABEL_WORD.is_match(value) {
            found.push(format!("metadata.labels.{key} cannot be `{value}`; {LABEL_RULE}"));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{api::Addon, plan::fixtures::from_yaml};

    fn object(kind: &str, metadata: &str, spec: &str) -> Value {
        from_yaml(&format!(
            "{{apiVersion: {API_VERSION}, kind: {kind}, metadata: {{{metadata}}}, spec: {{{spec}}}}}"
        ))
    }

    #[test]
    fn each_mistake_is_named() {
        for (kind, metadata, spec, expected) in [
            ("Addon", "name: a", "offering: o, version: '1', channel: c", "set version or channel, not both"),
            ("Addon", "name: A", "offering: o", "lower-case letters"),
            ("Addon", "name: a-", "offering: o", "must begin and end"),
            ("Addon", "name: a, namespace: A", "offering: o", "metadata.namespace must be"),
            ("Addon", "name: a, lables: {}", "offering: o", "did you mean `labels`?"),
            ("Addon", "name: a, labels: {team: a b}", "offering: o", "metadata.labels.team cannot be"),
            ("Addon", "name: a", "offering: o, retry: 1.5", "spec.retry must be a whole number"),
            ("Addon", "name: a", "offering: o, adopt: [{cluster: c, revision: 3000000000}]", "at most"),
            ("Sync", "name: a", "source: {}", "spec.source needs exactly one of"),
            ("Cluster", "name: eu", "", "needs a secretRef"),
            ("Tenant", "name: a", "grants: [o]", "acceptSharedIdentity"),
        ] {
            let object = object(kind, metadata, spec);
            let found = definition_of(&object).unwrap().violations(&object, None);
            assert!(matches!(&found[..], [message] if message.contains(expected)), "{object}: {found:?}");
        }
    }

    #[test]
    fn an_immutable_field_is_checked_against_the_stored_object() {
        let stored = object("Addon", "name: a", "offering: one");
        let definition = definition_of(&stored).unwrap();
        assert_eq!(definition.violations(&stored, Some(&stored)), [""; 0]);
        let found = definition.violations(&object("Addon", "name: a", "offering: two"), Some(&stored));
        assert!(found[0].contains("cannot change"), "{found:?}");
    }

    #[test]
    fn an_empty_field_is_absent_but_a_null_value_stays() {
        let spec = "offering: o, valuesFrom: null, clusters: null, values: {a: null}";
        let addon: Addon = parse(&object("Addon", "name: a, labels: null", spec)).unwrap();
        assert_eq!(addon.spec.user_values.values.json(), r#"{"a":null}"#);
    }
}
