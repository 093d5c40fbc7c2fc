//! Handles `POST /namespaces/{namespace}/diff`. Any viewer of the namespace may call it, so this module finds out
//! what the caller could do with the submitted objects, and `operations::files::owners` renders no more than that.

use super::{Failure, call::Call, caller::Permission, route::ApiResult};
use crate::operations::files::owners::{Access, ChangedObjects, OwnerDiff, RELEVANT_KINDS};

pub(super) async fn diff(call: &Call, changed: ChangedObjects) -> ApiResult<Vec<OwnerDiff>> {
    let access = access(call, &changed).await?;
    changed.run(&call.operator(), access).await.map_err(Failure::unprocessable)
}

async fn access(call: &Call, changed: &ChangedObjects) -> ApiResult<Access> {
    if may_write(call, changed).await? {
        Ok(Access::Writer)
    } else if call.caller.can_view(None).await? {
        Ok(Access::ApplianceViewer)
    } else {
        Ok(Access::NamespaceViewer)
    }
}

async fn may_write(call: &Call, changed: &ChangedObjects) -> ApiResult<bool> {
    for (group, kind, resource) in RELEVANT_KINDS {
        if !changed.objects.iter().any(|object| object.get("kind").is_some_and(|given| given == kind)) {
            continue;
        }
        // A Role in the namespace grants nothing on a cluster-scoped kind.
        let namespace = call.namespace.as_deref().filter(|_| !matches!(kind, "Offering" | "Tenant"));
        for verb in ["create", "update"] {
            if !call.caller.has(&Permission::new(verb, group, resource).scoped_to(namespace, None)).await? {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
