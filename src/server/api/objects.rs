//! Moorage's objects, relayed to and from Kubernetes with the caller's token.

use std::{borrow::Cow, marker::PhantomData};

use axum::http::Method;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    call::Call,
    openapi::OBJECT_NAME,
    route::{Answer, Nothing},
};
use crate::{
    api::FIELD_MANAGER,
    clusters::{Kind, Relayed},
    manifest::Fields,
    operations::{Done, Page},
};

/// An object as Kubernetes has it. It is not parsed here, so that a misspelt field is refused there and not dropped.
#[derive(Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub(super) struct Object<K>(Value, #[serde(skip)] PhantomData<K>);

impl<K: Kind + JsonSchema> JsonSchema for Object<K> {
    fn schema_name() -> Cow<'static, str> {
        K::kind(&())
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = K::json_schema(generator);
        let name = json!({"type": "string", "maxLength": 253, "pattern": OBJECT_NAME});
        let metadata = json!({"type": "object", "properties": {"name": name}, "required": ["name"], "additionalProperties": true});
        if let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) {
            properties.insert("apiVersion".into(), json!({"const": K::api_version(&())}));
            properties.insert("kind".into(), json!({"const": K::kind(&())}));
            properties.insert("metadata".into(), metadata);
            if let Some(status) = properties.get_mut("status").and_then(Value::as_object_mut) {
                status.insert("readOnly".into(), true.into());
            }
        }
        schema.insert("required".into(), json!(["metadata", "spec"]));
        schema
    }
}

/// A JSON merge patch, in which a null removes a field.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct Patch(Map<String, Value>);

impl JsonSchema for Patch {
    fn schema_name() -> Cow<'static, str> {
        "MergePatch".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let parts = json!({"metadata": {"type": "object"}, "spec": {"type": "object"}});
        json_schema!({"type": "object", "properties": parts, "additionalProperties": true})
    }
}

/// Without the API server's bookkeeping, and with what the daemon has seen of a cluster since it last wrote.
fn shown<K>(call: &Call, mut object: Value) -> Object<K> {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    if let Some(sighting) = call.context.sightings.of(object.text("/metadata/uid"))
        && let Some(status) = object.get_mut("status").and_then(Value::as_object_mut)
    {
        status.insert("lastSeen".into(), json!(sighting.time));
        status.insert("latencyMilliseconds".into(), json!(sighting.latency()));
    }
    Object(object, PhantomData)
}

async fn relay<K: Kind>(
    call: &Call,
    method: Method,
    query: &[(&str, &str)],
    body: Option<&Value>,
) -> Answer<Value> {
    let (namespace, name) =
        (call.namespace.as_deref(), Some(call.name.as_str()).filter(|name| !name.is_empty()));
    Ok(call.caller.api.relay::<K>(Relayed { method, namespace, name, query, body }).await?)
}

/// What the API server makes of a write.
pub(super) async fn write<K: Kind>(
    call: &Call,
    method: Method,
    body: &Value,
    is_dry_run: bool,
) -> Answer<Value> {
    let query = [
        ("fieldManager", FIELD_MANAGER),
        ("fieldValidation", "Strict"),
        ("dryRun", if is_dry_run { "All" } else { "" }),
    ];
    relay::<K>(call, method, &query, Some(body)).await
}

pub(super) async fn list<K: Kind>(call: &Call) -> Answer<Page<Object<K>>> {
    let options = &call.options;
    let query = [
        ("limit", &*options.limit().to_string()),
        ("continue", &options.next),
        ("labelSelector", &options.labels),
    ];
    let list = relay::<K>(call, Method::GET, &query, None).await?;
    Ok(Page {
        items: list.items("/items").iter().map(|object| shown(call, object.clone())).collect(),
        next: Some(list.text("/metadata/continue").to_owned()).filter(|next| !next.is_empty()),
    })
}

pub(super) async fn get<K: Kind>(call: &Call) -> Answer<Object<K>> {
    Ok(shown(call, relay::<K>(call, Method::GET, &[], None).await?))
}

pub(super) async fn create<K: Kind>(call: &Call, Object(mut object, _): Object<K>) -> Answer<Object<K>> {
    if let Some(fields) = object.as_object_mut() {
        fields.entry("apiVersion").or_insert(K::api_version(&()).into());
        fields.entry("kind").or_insert(K::kind(&()).into());
    }
    Ok(shown(call, write::<K>(call, Method::POST, &object, call.options.is_dry_run).await?))
}

pub(super) async fn patch<K: Kind>(call: &Call, Patch(patch): Patch) -> Answer<Object<K>> {
    Ok(shown(call, write::<K>(call, Method::PATCH, &patch.into(), call.options.is_dry_run).await?))
}

pub(super) async fn delete<K: Kind>(call: &Call, Nothing {}: Nothing) -> Answer<Done> {
    relay::<K>(call, Method::DELETE, &[("dryRun", if call.options.is_dry_run { "All" } else { "" })], None)
        .await?;
    Ok(Done::default())
}
