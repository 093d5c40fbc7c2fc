//! Tests that each of Moorage's types can hold all that its schema allows, and that damaged objects are read
//! in part.

use fastrand::Rng;
use regex::Regex;
use serde_json::Map;

use super::*;
use crate::api::{
    Addon, Application, Cluster, Installation, Offering, Phase, Reason, Reported, Source, SyncObject, Tenant,
};

const TIMES: [&str; 9] = [
    "0000-01-01T00:00:00+23:59",
    "1970-01-01t00:00:00z",
    "9998-12-31T23:59:59.999999999-23:59",
    "9999-12-31T23:59:59Z",
    "9999-12-31T23:59:59-23:59",
    // Kubernetes accepts these as times too.
    "2027-01-01T00:00:00.1234567891Z",
    "2027-01-01T00:00:00+99:99",
    "2027-01-01T00:00:00x1Z",
    "2027-01-01T00:00:00,1Z",
];

/// Returns a value that an API server would accept, at the extremes of what the schema allows. Only the
/// keywords that affect a Rust type count, so a name may break its pattern.
fn extreme(schema: &Value, random: &mut Rng) -> Value {
    match schema.text("/type") {
        "object" if schema["x-kubernetes-preserve-unknown-fields"] == true => {
            json!({"": [null, -0.5, 1e300, u64::MAX, {}]})
        }
        "object" => {
            let chosen = random.choice(schema.items("/oneOf"));
            let is_required = |name: &str| {
                [schema].into_iter().chain(chosen).any(|one| one.items("/required").contains(&name.into()))
            };
            let mut fields = Map::new();
            for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
                if is_required(name) || (chosen.is_none() && random.u8(..4) > 0) {
                    fields.insert(name.clone(), extreme(inner, random));
                }
            }
            fields.extend(
                schema.get("additionalProperties").map(|inner| (String::new(), extreme(inner, random))),
            );
            fields.into()
        }
        "array" => (0..random.usize(..3)).map(|_| extreme(&schema["items"], random)).collect(),
        "boolean" => random.bool().into(),
        "integer" => {
            let (keyword, widest) = if random.bool() { ("minimum", i64::MIN) } else { ("maximum", i64::MAX) };
            schema[keyword].as_f64().map_or(widest, |end| end as i64).into()
        }
        "string" if schema["format"] == "date-time" => {
            let pattern = Regex::new(schema.text("/pattern")).unwrap();
            json!(random.choice(TIMES.into_iter().filter(|time| pattern.is_match(time)).collect::<Vec<_>>()))
        }
        "string" if schema["format"] == "date" => json!(random.choice(["0000-01-01", "9999-12-31"])),
        "string" => random.choice(schema.items("/enum")).cloned().unwrap_or("\0é".into()),
        other => panic!("the generator does not know the type `{other}`"),
    }
}

/// Replaces a random part of the value with something that is unlikely to fit its schema.
fn damage(value: &mut Value, random: &mut Rng) {
    let inner = match value {
        Value::Object(fields) => random.choice(fields.values_mut()),
        Value::Array(items) => random.choice(items.iter_mut()),
        _ => None,
    };
    match inner.filter(|_| random.u8(..8) > 0) {
        Some(inner) => damage(inner, random),
        None => {
            *value = random.choice([json!(0.5), json!("?"), json!([[0]]), json!({}), Value::Null]).unwrap()
        }
    }
}

fn stored(kind: &str, mut object: Value) -> Value {
    object["apiVersion"] = "moorage.dev/v1alpha1".into();
    object["kind"] = kind.into();
    object["metadata"] = json!({"name": "odd", "namespace": "acme", "generation": 3, "finalizers": ["a"]});
    object
}

fn assert_matches_schema<K: Resource<DynamicType = ()> + DeserializeOwned>() {
    let kind = K::kind(&());
    let mut random = Rng::with_seed(16);
    for _ in 0..40 {
        let mut object = stored(&kind, extreme(&SCHEMAS[&*kind], &mut random));
        if let Err(error) = serde_json::from_str::<K>(&object.to_string()) {
            panic!("the schema of {kind} allows what its type cannot hold: {error}\n{object}");
        }
        for _ in 0..5 {
            damage(&mut object[if random.bool() { "spec" } else { "status" }], &mut random);
            let read = typed::<K>(&object.to_string()).unwrap_or_else(|error| panic!("{error}\n{object}"));
            let is_whole = serde_json::from_value::<K>(object.clone()).is_ok();
            assert!(!is_whole || api::unreadable(&read).is_none(), "{object}");
            assert_eq!(read.meta().finalizers, Some(vec!["a".into()]));
        }
    }
}

#[test]
fn each_type_holds_all_that_its_schema_allows_and_is_read_in_part_from_anything_else() {
    assert_matches_schema::<Offering>();
    assert_matches_schema::<Addon>();
    assert_matches_schema::<SyncObject>();
    assert_matches_schema::<Cluster>();
    assert_matches_schema::<Installation>();
    assert_matches_schema::<Tenant>();
    assert_matches_schema::<Application>();
    assert_eq!(SCHEMAS.len(), 7, "a new kind belongs in this test");
}

fn nested(depth: usize) -> String {
    format!("{}0{}", r#"{"a":"#.repeat(depth), "}".repeat(depth))
}

fn sync_with(field: &str) -> String {
    let spec = json!({"source": {"git": {"url": "https://example.com/a"}}, "prune": true, "FIELD": 0});
    stored("Sync", json!({"spec": spec, "status": {"revision": "abc"}}))
        .to_string()
        .replace(r#""FIELD":0"#, field)
}

#[test]
fn an_unreadable_object_names_its_fault_and_keeps_all_the_rest() {
    let many = format!("[{}]", vec![r#"{"a":0}"#; 150_000].join(","));
    for (field, fault) in [
        (format!(r#""values":{}"#, nested(130)), "spec.values: nesting is over the limit of 100 levels"),
        (format!(r#""values":{}"#, nested(9000)), "spec.values: nesting is over the limit of 100 levels"),
        (
            format!(r#""values":{{"l":{many}}}"#),
            "spec.values: it is over the limit of 48 MiB of parsed size for a stored object",
        ),
        (
            r#""adopt":[{"cluster":"eu","revision":2147483648}]"#.into(),
            "spec.adopt[0].revision: it must be a whole number from -2147483648 to 2147483647",
        ),
        (
            r#""management":"hunter2""#.into(),
            r#"spec.management: it must be one of ["Managed","Paused","Unmanaged"]"#,
        ),
    ] {
        let sync: SyncObject = typed(&sync_with(&field)).unwrap();
        assert_eq!(api::unreadable(&sync), Some(fault));
        assert_eq!(
            (sync.current_phase(), sync.latest_report().reason()),
            (Phase::Failed, Reason::Unreadable)
        );
        assert!(sync.spec.prune && matches!(sync.spec.source, Source::Git(_)));
        assert_eq!(sync.status.unwrap().revision.as_deref(), Some("abc"));
    }
}

#[test]
fn neither_deep_managed_fields_nor_a_copied_annotation_make_an_object_unreadable() {
    for metadata in [
        format!(r#""managedFields":[{{"fieldsV1":{}}}],"name""#, nested(500)),
        format!(r#""annotations":{{"{UNREADABLE_ANNOTATION}":"?"}},"name""#),
    ] {
        let json = sync_with(r#""retry":1"#).replace(r#""name""#, &metadata);
        let sync: SyncObject = typed(&json).unwrap();
        assert_eq!((api::unreadable(&sync), sync.spec.user_values.retry), (None, 1));
        assert_eq!(super::metadata(&json).unwrap().name.as_deref(), Some("odd"));
    }
}

#[test]
fn an_object_of_any_kind_that_is_over_the_limits_is_still_there_by_name() {
    let object = untyped(&sync_with(&format!(r#""values":{}"#, nested(130)))).unwrap();
    assert_eq!(object.condition_with("Stalled", "True").unwrap()["reason"], "Unreadable");
    assert_eq!(
        require_readable(&object).unwrap_err().to_string(),
        "acme/odd cannot be read: nesting is over the limit of 120 levels"
    );
    assert!(require_readable(&untyped(&sync_with(r#""retry":1"#)).unwrap()).is_ok());
    assert!(untyped("[]").is_err());
}

#[test]
fn a_credential_may_expire_at_the_very_end_of_time() {
    let credential = json!({"name": "ci", "role": "Admin", "expires": "9999-12-31T23:59:59Z"});
    let json = stored("Tenant", json!({"spec": {"credentials": [credential]}})).to_string();
    let tenant: Tenant = typed(&json).unwrap();
    assert_eq!(api::unreadable(&tenant), None);
    assert_eq!(tenant.spec.credentials[0].expires.to_string(), "9998-12-31T23:59:59Z");
}
