//! Changing a Deployment's strategy to `Recreate`, which server-side apply cannot do alone.
//!
//! The API server fills in `rollingUpdate` as a default. No manager owns that field, so no apply removes it, and it is
//! forbidden beside `Recreate`.

use serde_json::{Value, json};

use crate::{
    clusters::{self, Connection},
    manifest::{Fields, ObjectKey},
};

/// Holds the field only between two requests.
const MANAGER: &str = "moorage-strategy";

/// Call before applying `declared`. It does nothing for any other object, and restarts no pod.
pub(super) async fn prepare(
    cluster: &Connection,
    key: &ObjectKey,
    declared: &Value,
) -> Result<(), clusters::Error> {
    if key.group_kind() != ("apps", "Deployment") || declared.text("/spec/strategy/type") != "Recreate" {
        return Ok(());
    }
    let Some(mut live) = cluster.get(key).await? else { return Ok(()) };
    if live.pointer("/spec/strategy/rollingUpdate").is_some() {
        let patch = json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}});
        live = cluster.merge(key, &patch, MANAGER).await?;
    }
    // As a co-owner, this manager would keep `Recreate` after a later version has dropped it.
    let entries = live.items("/metadata/managedFields");
    if let Some(index) = entries.iter().position(|entry| entry["manager"] == MANAGER) {
        let others = [&entries[..index], &entries[index + 1..]].concat();
        let metadata =
            json!({"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": others});
        cluster.merge(key, &json!({"metadata": metadata}), MANAGER).await?;
    }
    Ok(())
}
