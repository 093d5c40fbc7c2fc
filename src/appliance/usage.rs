//! Stores each tenant's usage record in a ConfigMap, so that backups include it and it outlives the Tenant.
//! The Tenant controller updates the records, and `plan::tenant::usage` does the arithmetic.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    api::{FIELD_MANAGER, SYSTEM_NAMESPACE, TENANT_LABEL, Tenant, original_uid},
    clusters::Connection,
    delivery::Error,
    os::files::VersionedJson,
    plan::tenant::usage::{Customer, Level, Usage, UsageRecord},
    time,
};

const KEY: &str = "ledger.json";

fn unreadable(problem: std::io::Error) -> Error {
    Error::Unreadable { what: format!("a usage record in {SYSTEM_NAMESPACE}"), problem: problem.to_string() }
}

fn read(stored: &ConfigMap) -> Result<UsageRecord, Error> {
    let text = stored.data.as_ref().and_then(|data| data.get(KEY));
    UsageRecord::from_json(text.map_or(&[], String::as_bytes)).map_err(unreadable)
}

fn record_name(tenant: &str) -> String {
    format!("usage.{tenant}")
}

fn customer(tenant: &Tenant) -> Customer<'_> {
    let uid = original_uid(&tenant.metadata);
    // `moorage move` gives a Tenant a new creation time, which says nothing about when it began.
    let created = tenant.creation_timestamp().filter(|_| tenant.metadata.uid.as_deref() == Some(uid));
    Customer { uid, created: created.map(|created| created.0).unwrap_or_default() }
}

/// Returns the record for a tenant's name, which is empty if none is stored.
async fn fetch(api: &Connection, tenant: &str) -> Result<UsageRecord, Error> {
    let stored = api.fetch(Some(SYSTEM_NAMESPACE), &record_name(tenant)).await?;
    Ok(stored.as_ref().map(read).transpose()?.unwrap_or_default())
}

/// Records a tenant's current usage, and returns its record. Writes nothing unless the record has changed.
pub async fn record(api: &Connection, tenant: &Tenant, level: Level) -> Result<UsageRecord, Error> {
    let name = tenant.name_any();
    let mut usage_record = fetch(api, &name).await?;
    if usage_record.update(&tenant.spec.description, customer(tenant), level, time::now()) {
        let metadata = json!({"name": record_name(&name), "namespace": SYSTEM_NAMESPACE, "labels": {TENANT_LABEL: name}});
        let data = json!({KEY: String::from_utf8_lossy(&usage_record.to_json().map_err(unreadable)?)});
        let stored = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        api.apply(&stored, FIELD_MANAGER).await?;
    }
    Ok(usage_record)
}

/// Returns the usage up to now of every tenant, including deleted ones.
pub async fn of_all(api: &Connection) -> Result<Vec<Usage>, Error> {
    let mut rows = Vec::new();
    for stored in api.fetch_all::<ConfigMap>(Some(SYSTEM_NAMESPACE), TENANT_LABEL).await? {
        let tenant = stored.labels().get(TENANT_LABEL).map_or("", String::as_str);
        rows.extend(read(&stored)?.usage(tenant, time::now()));
    }
    Ok(rows)
}

/// Returns the usage up to now of every Tenant that has had this name.
pub async fn of_name(api: &Connection, name: &str) -> Result<Vec<Usage>, Error> {
    Ok(fetch(api, name).await?.usage(name, time::now()))
}

/// Returns the usage that a tenant may see, which leaves out that of earlier Tenants with its name.
pub async fn of_tenant(api: &Connection, tenant: &Tenant) -> Result<Vec<Usage>, Error> {
    let name = tenant.name_any();
    Ok(fetch(api, &name).await?.only_of(customer(tenant)).usage(&name, time::now()))
}
