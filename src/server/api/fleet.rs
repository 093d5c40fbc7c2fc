//! Handles `GET /fleet`, which lists the version of every add-on on every cluster. The entries come from the
//! controllers' caches, for the namespaces that the caller may view, so no workload cluster is contacted.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use kube::{Resource, ResourceExt};

use super::{
    call::{Call, Parameter},
    overview::visible_namespaces,
    own_parameters::{Form, OwnParameter},
    route::{ApiResult, Route},
};
use crate::{
    api::Addon,
    clusters::Query,
    manifest::Fields,
    operations::Page,
    plan::fleet::{self, FleetEntry},
};

const OFFERING: OwnParameter =
    OwnParameter { name: "offering", description: "Limit the response to this offering.", form: Form::Text };
const VERSION: OwnParameter = OwnParameter {
    name: "version",
    description: "Limit the response to the clusters on which this version is deployed.",
    form: Form::Text,
};
const OUTDATED: OwnParameter = OwnParameter {
    name: "outdated",
    description: "If true, list only what is outdated. If false, list only what is not.",
    form: Form::Flag,
};

pub(super) fn route() -> Route {
    Route::get("/fleet", "List each add-on's version on each cluster, and whether it is outdated", list)
        .paged()
        .with(Parameter::Namespace)
        .with(Parameter::Cluster)
        .with(Parameter::LabelSelector)
        .with(Parameter::Own(&OFFERING))
        .with(Parameter::Own(&VERSION))
        .with(Parameter::Own(&OUTDATED))
}

async fn list(call: &Call) -> ApiResult<Page<FleetEntry>> {
    let addons = selected_addons(call).await?;
    let installations = call.context.installations.cache.state();
    let catalog = call.privileged_operator().catalog().await?;
    let mut entries =
        fleet::entries(addons.iter().map(Arc::as_ref), installations.iter().map(Arc::as_ref), &catalog);
    if let Some(cluster) = call.options.cluster.as_deref() {
        entries.retain(|one| one.cluster.as_deref() == Some(cluster));
    }
    if let Some(version) = call.options.own.get::<String>(&VERSION) {
        entries.retain(|one| one.version.as_ref() == Some(&version));
    }
    if let Some(is_outdated) = call.options.own.get::<bool>(&OUTDATED) {
        entries.retain(|one| one.outdated.is_some() == is_outdated);
    }
    call.options.page(entries)
}

/// Returns the Addons that the caller may view, and that have the requested namespace, offering and labels.
async fn selected_addons(call: &Call) -> ApiResult<Vec<Arc<Addon>>> {
    let requested = call.options.namespace.as_deref();
    let mut addons = call.context.addons.cache.state();
    addons.retain(|addon| requested.is_none_or(|requested| namespace_of(addon) == requested));
    if let Some(offering) = call.options.own.get::<String>(&OFFERING) {
        addons.retain(|addon| addon.spec.offering == offering);
    }
    // The namespaces to search for labels, where `None` stands for all of them.
    let mut searched = vec![requested.map(String::from)];
    if !call.caller.can_view(None).await? {
        let homes: BTreeSet<_> = addons.iter().map(|addon| namespace_of(addon).to_owned()).collect();
        let visible = visible_namespaces(call, homes).await?;
        addons.retain(|addon| visible.contains(namespace_of(addon)));
        searched = visible.into_iter().map(Some).collect();
    }
    if !call.options.labels.is_empty() {
        let matching = uids_with_labels(call, &searched).await?;
        addons.retain(|addon| addon.uid().is_some_and(|uid| matching.contains(&uid)));
    }
    Ok(addons)
}

fn namespace_of(addon: &Addon) -> &str {
    addon.metadata.namespace.as_deref().unwrap_or_default()
}

/// Returns the UIDs of the Addons that match the request's label selector. The API server evaluates the
/// selector, so that it means the same here as on every other route.
async fn uids_with_labels(call: &Call, namespaces: &[Option<String>]) -> ApiResult<HashSet<String>> {
    let mut uids = HashSet::new();
    for namespace in namespaces {
        let addons = Query::all(&Addon::api_version(&()), &Addon::kind(&())).within(namespace.as_deref());
        let query = addons.labelled(&call.options.labels);
        let note = |addon: &serde_json::Value| {
            uids.insert(addon.text("/metadata/uid").to_owned());
        };
        call.context.delivery.appliance.scan_metadata(&query, note).await?;
    }
    Ok(uids)
}
