//! Refuses a chart's objects if one has a field that its kind does not.
//!
//! Helm drops such a field in silence when it applies client-side, and fails half-way when it applies server-side.

use serde_json::Value;

use super::{Error, Refusal, Site, release::Listed};
use crate::{
    clusters::{self, RefusalKind, in_parallel},
    manifest::ObjectKey,
    plan::{crds, unknown_fields},
};

/// `definitions` are the CRDs that come with the objects, which the cluster may not have yet.
pub(super) async fn refuse_unknown_fields(
    site: &Site,
    objects: &[&Listed],
    definitions: &[&Value],
) -> Result<(), Error> {
    in_parallel(objects.iter().map(|listed| check(site, listed, definitions)).collect()).await.map(drop)
}

async fn check(site: &Site, Listed { key, object }: &Listed, definitions: &[&Value]) -> Result<(), Error> {
    let fields = match definitions.iter().find_map(|crd| unknown_fields::by_definition(object, crd)) {
        Some(fields) => fields,
        None => ask_the_cluster(site, key, object.clone()).await?,
    };
    if fields.is_empty() {
        Ok(())
    } else {
        Err(Refusal::UnknownFields { object: key.to_string(), fields }.into())
    }
}

/// The API server reads an apply by its schema before all else, so the object's namespace need not exist yet.
async fn ask_the_cluster(site: &Site, key: &ObjectKey, mut object: Value) -> Result<Vec<String>, Error> {
    if key.group_kind() == ObjectKey::CRD {
        crds::drop_patch_hints(&mut object);
    }
    match site.cluster.preview(&site.holder.stamp(key, object), site.holder.manager()).await {
        Err(clusters::Error::Refused { kind: RefusalKind::SchemaViolation { unknown_fields }, .. }) => {
            Ok(unknown_fields)
        }
        // Any other objection may be gone once the hooks and the other objects are there, and is Helm's to report.
        Err(clusters::Error::Refused { code, .. }) if !matches!(code, 401 | 429) => Ok(Vec::new()),
        Ok(_) | Err(clusters::Error::UnknownKind { .. }) => Ok(Vec::new()),
        Err(error) => Err(error.into()),
    }
}
