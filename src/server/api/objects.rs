//! Handles listing, reading, creating, patching and deleting Moorage's objects. Each request is relayed to
//! Kubernetes with the caller's token, so Kubernetes authorises it. Writes also pass the same validation as
//! the CLI's.

use std::{borrow::Cow, marker::PhantomData};

use axum::http::{Method, StatusCode};
use kube::ResourceExt;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    Failure,
    call::Call,
    openapi::OBJECT_NAME,
    route::{ApiResult, EmptyBody},
};
use crate::{
    api::{Addon, Application, Cluster, FIELD_MANAGER, SyncObject, Tenant},
    clusters::{Kind, RelayedRequest},
    manifest::{Fields, fields::remove_managed_fields},
    operations::{Done, EDIT_ATTEMPTS, OperationContext, Page, PlanId, Validate},
};

/// A Kubernetes object as raw JSON. It is relayed unchanged, so that Kubernetes rejects a misspelt field
/// instead of Moorage dropping it.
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

/// Prepares an object for a response. It removes `managedFields`, and adds a Cluster's last contact, which
/// may be newer than its stored status.
fn for_response<K>(call: &Call, mut object: Value) -> Object<K> {
    remove_managed_fields(&mut object);
    if let Some(heartbeat) = call.context.heartbeats.of(object.text("/metadata/uid"))
        && let Some(status) = object.get_mut("status").and_then(Value::as_object_mut)
    {
        status.insert("lastSeen".into(), json!(heartbeat.time));
        status.insert("latencyMilliseconds".into(), json!(heartbeat.latency()));
    }
    Object(object, PhantomData)
}

async fn relay<K: Kind>(
    call: &Call,
    method: Method,
    query: &[(&str, &str)],
    body: Option<&Value>,
) -> ApiResult<Value> {
    let namespace = call.namespace.as_deref();
    let name = Some(call.name.as_str()).filter(|name| !name.is_empty());
    Ok(call.caller.api.relay::<K>(RelayedRequest { method, namespace, name, query, body }).await?)
}

/// Relays a write with strict field validation, and returns the object that the API server produces.
pub(super) async fn write<K: Kind>(
    call: &Call,
    method: Method,
    body: &Value,
    is_dry_run: bool,
) -> ApiResult<Value> {
    let query = [
        ("fieldManager", FIELD_MANAGER),
        ("fieldValidation", "Strict"),
        ("dryRun", if is_dry_run { "All" } else { "" }),
    ];
    relay::<K>(call, method, &query, Some(body)).await
}

pub(super) async fn list<K: Kind>(call: &Call) -> ApiResult<Page<Object<K>>> {
    let options = &call.options;
    let namespace = call.namespace.as_deref();
    let page = call.caller.api.relay_list::<K>(namespace, &options.labels, options.limit(), &options.next);
    let (items, next) = page.await?;
    Ok(Page {
        items: items.into_iter().map(|object| for_response(call, object)).collect(),
        next: Some(next).filter(|next| !next.is_empty()),
    })
}

pub(super) async fn get<K: Kind>(call: &Call) -> ApiResult<Object<K>> {
    Ok(for_response(call, relay::<K>(call, Method::GET, &[], None).await?))
}

/// A kind that the API lets callers write.
pub(super) trait Writable: Validate + JsonSchema {
    /// Returns the ID of the plan to replace `stored` with this object.
    async fn plan(&self, _operator: &OperationContext<'_>, stored: &Self) -> anyhow::Result<PlanId> {
        Ok(PlanId::of(&(stored.uid(), stored.meta().generation, self.labels(), &json!(self)["spec"])))
    }

    /// Fails if something other than the object's own content rules out creating it.
    async fn require_creatable(&self, _operator: &OperationContext<'_>) -> anyhow::Result<()> {
        Ok(())
    }
}

impl Writable for Cluster {}

impl Writable for Application {}

impl Writable for Tenant {
    async fn require_creatable(&self, operator: &OperationContext<'_>) -> anyhow::Result<()> {
        operator.require_free_namespace(self).await
    }
}

impl Writable for Addon {
    async fn plan(&self, operator: &OperationContext<'_>, stored: &Self) -> anyhow::Result<PlanId> {
        operator.plan_of_spec(stored, self).await
    }
}

impl Writable for SyncObject {
    async fn plan(&self, operator: &OperationContext<'_>, stored: &Self) -> anyhow::Result<PlanId> {
        operator.plan_of_spec(stored, self).await
    }
}

pub(super) fn typed<K: Kind>(object: &Value) -> ApiResult<K> {
    K::deserialize(object).map_err(|error| Failure::invalid(error.to_string()))
}

// Each write starts with a dry run that uses the caller's token. Kubernetes has therefore authorised the
// caller and filled in the defaults before validation reads anything with the daemon's permissions.

pub(super) async fn create<K: Writable>(
    call: &Call,
    Object(mut object, _): Object<K>,
) -> ApiResult<Object<K>> {
    if let Some(fields) = object.as_object_mut() {
        fields.entry("apiVersion").or_insert(K::api_version(&()).into());
        fields.entry("kind").or_insert(K::kind(&()).into());
    }
    let admitted = write::<K>(call, Method::POST, &object, true).await?;
    let operator = call.privileged_operator();
    let proposed = typed::<K>(&admitted)?;
    proposed.require_creatable(&operator).await?;
    proposed.validate_in_daemon(&operator, None).await.map_err(Failure::unprocessable)?;
    if call.options.is_dry_run {
        return Ok(for_response(call, admitted));
    }
    Ok(for_response(call, write::<K>(call, Method::POST, &object, false).await?))
}

pub(super) async fn patch<K: Writable>(call: &Call, Patch(patch): Patch) -> ApiResult<Object<K>> {
    let operator = call.privileged_operator();
    for _ in 0..EDIT_ATTEMPTS {
        let admitted = write::<K>(call, Method::PATCH, &patch.clone().into(), true).await?;
        let proposed = typed::<K>(&admitted)?;
        let stored: K = stored(call).await?;
        if stored.resource_version() != proposed.resource_version() {
            continue;
        }
        call.operator().require_editable(&stored, &proposed).await?;
        proposed.validate_in_daemon(&operator, Some(&stored)).await.map_err(Failure::unprocessable)?;
        if operator.needs_plan_id() {
            call.review.check(proposed.plan(&operator, &stored).await?)?;
        }
        if call.options.is_dry_run {
            return Ok(for_response(call, admitted));
        }
        let mut guarded = patch.clone();
        if let Some(metadata) = guarded.entry("metadata").or_insert(json!({})).as_object_mut() {
            metadata.insert("resourceVersion".into(), json!(stored.resource_version()));
        }
        match write::<K>(call, Method::PATCH, &guarded.into(), false).await {
            Err(failure) if failure.status == StatusCode::CONFLICT => {}
            written => return Ok(for_response(call, written?)),
        }
    }
    Err(keeps_changing(call))
}

/// Deletes an object. The plan's ID covers the object's generation, because spec fields such as
/// `deletionPolicy` decide what a deletion does.
pub(super) async fn delete<K: Kind>(call: &Call, EmptyBody {}: EmptyBody) -> ApiResult<Done> {
    let operator = call.privileged_operator();
    relay::<K>(call, Method::DELETE, &[("dryRun", "All")], None).await?;
    call.operator().require_not_held(&stored::<K>(call).await?).await?;
    if !operator.needs_plan_id() {
        return relay::<K>(call, Method::DELETE, &[], None).await.map(|_| Done::default());
    }
    for _ in 0..EDIT_ATTEMPTS {
        let stored: K = stored(call).await?;
        call.review.check(PlanId::of(&("delete", stored.uid(), stored.meta().generation)))?;
        if call.options.is_dry_run {
            return Ok(Done::default());
        }
        let options =
            json!({"preconditions": {"uid": stored.uid(), "resourceVersion": stored.resource_version()}});
        match relay::<K>(call, Method::DELETE, &[], Some(&options)).await {
            Err(failure) if failure.status == StatusCode::CONFLICT => {}
            deleted => return deleted.map(|_| Done::default()),
        }
    }
    Err(keeps_changing(call))
}

/// Reads the path's object with the daemon's permissions. Its kind may be cluster-scoped.
async fn stored<K: Kind>(call: &Call) -> ApiResult<K> {
    let found = call.context.delivery.appliance.fetch(call.namespace.as_deref(), &call.name).await?;
    found.ok_or_else(|| Failure::new(StatusCode::NOT_FOUND, format!("{} has just been deleted", call.name)))
}

fn keeps_changing(call: &Call) -> Failure {
    Failure::new(StatusCode::CONFLICT, format!("{} keeps changing", call.name)).with_next_step("Try again.")
}
