//! Changing a Deployment's strategy to `Recreate`, which server-side apply cannot do alone.
//!
//! The API server fills in `rollingUpdate` as a default. No manager owns that field, so no apply removes it, and it is
//! forbidden beside `Recreate`.

use serde_json::{Value, json};

use super::Site;
use crate::{
    clusters,
    manifest::{Fields, ObjectKey},
    plan::reshape,
};

/// Call before applying `declared`. It makes the holder the owner of that default, so that its apply removes it. The
/// Deployment itself is not changed, and so stays as it was if the apply never comes.
pub(super) async fn prepare(site: &Site, key: &ObjectKey, declared: &Value) -> Result<(), clusters::Error> {
    if key.group_kind() != ("apps", "Deployment") || declared.text("/spec/strategy/type") != "Recreate" {
        return Ok(());
    }
    let live = site.cluster.get(key).await?.unwrap_or_default();
    let (manager, mut entries) = (site.holder.manager(), live.items("/metadata/managedFields").to_vec());
    let own = entries.iter_mut().find(|entry| entry["manager"] == manager && entry["operation"] == "Apply");
    let Some(own) = own.filter(|_| live.pointer("/spec/strategy/rollingUpdate").is_some()) else {
        return Ok(());
    };
    let default = json!({".": {}, "f:maxSurge": {}, "f:maxUnavailable": {}});
    reshape::merge(own, &json!({"fieldsV1": {"f:spec": {"f:strategy": {"f:rollingUpdate": default}}}}));
    let metadata = json!({"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": entries});
    site.cluster.merge(key, &json!({"metadata": metadata}), manager).await.map(drop)
}
