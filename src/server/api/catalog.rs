//! Handles the routes of the catalog. Each shows a caller only the offerings that they may install, and
//! `operations::catalog` decides which those are.

use std::collections::BTreeSet;

use axum::http::{Method, StatusCode};
use kube::ResourceExt;
use serde_json::json;

use super::{
    Failure,
    call::{Call, Parameter},
    caller::Permission,
    objects::{self, Object},
    overview,
    own_parameters::{Form, OwnParameter},
    route::{ApiResult, Route},
};
use crate::{
    api::{Addon, Offering},
    manifest::Fields,
    operations::{
        Page, ProposedValues, Scope, ValuesVerdict,
        catalog::{CatalogEntry, OfferingParameters},
    },
};

const VERSION: OwnParameter =
    OwnParameter { name: "version", description: "Describe this version of the offering.", form: Form::Text };
const PRESET: OwnParameter =
    OwnParameter { name: "preset", description: "Describe this preset of the offering.", form: Form::Text };

pub(super) fn routes() -> Vec<Route> {
    let in_namespace = [
        Route::get(
            "/namespaces/{namespace}/catalog",
            "List the offerings that the namespace may install",
            entries,
        )
        .paged(),
        Route::get(
            "/namespaces/{namespace}/catalog/{name}",
            "Get one offering that the namespace may install",
            entry,
        ),
        Route::get(
            "/namespaces/{namespace}/catalog/{name}/parameters",
            "Get the types, defaults and descriptions of an offering's parameters",
            parameters,
        )
        .with(Parameter::Own(&VERSION))
        .with(Parameter::Own(&PRESET)),
        Route::new(
            Method::POST,
            "/namespaces/{namespace}/addons/{name}/check-values",
            "Check the values of a proposed spec against the offering and its chart",
            check_values,
        )
        .audited(false),
    ];
    let global = [
        Route::get("/catalog", "List the offerings that the caller may install", list)
            .paged()
            .with(Parameter::LabelSelector),
        Route::get("/catalog/{name}", "Get one offering", get),
    ];
    global.into_iter().chain(in_namespace.map(|route| route.requiring(Permission::to_view(None)))).collect()
}

async fn entries(call: &Call) -> ApiResult<Page<CatalogEntry>> {
    call.options.page(call.operator().installable().await?)
}

async fn entry(call: &Call) -> ApiResult<CatalogEntry> {
    Ok(call.operator().catalog_entry(&call.name).await?)
}

async fn parameters(call: &Call) -> ApiResult<OfferingParameters> {
    let options = &call.options;
    Ok(call.operator().parameters(&call.name, options.own.get(&VERSION), options.own.get(&PRESET)).await?)
}

async fn check_values(call: &Call, ProposedValues { spec }: ProposedValues) -> ApiResult<ValuesVerdict> {
    Ok(call.operator().check_values(&Addon::new(&call.name, spec)).await?)
}

async fn list(call: &Call) -> ApiResult<Page<Object<Offering>>> {
    let mut page = objects::list::<Offering>(call).await?;
    if let Some(names) = names_for_caller(call).await? {
        page.items.retain(|offering| names.contains(json!(offering).text("/metadata/name")));
    }
    Ok(page)
}

async fn get(call: &Call) -> ApiResult<Object<Offering>> {
    if names_for_caller(call).await?.is_some_and(|names| !names.contains(&call.name)) {
        return Err(Failure::new(
            StatusCode::NOT_FOUND,
            format!("there is no offering `{}` for you", call.name),
        )
        .with_next_step("Ask the appliance's owner to allow it."));
    }
    objects::get::<Offering>(call).await
}

/// Returns the offerings that the caller's namespaces may install, or `None` if no Tenant limits the caller.
async fn names_for_caller(call: &Call) -> ApiResult<Option<BTreeSet<String>>> {
    if call.caller.can_view(None).await? {
        return Ok(None);
    }
    let me = overview::me(call).await?;
    if me.namespaces.is_empty() || !me.owner_namespaces.is_empty() {
        return Ok(None);
    }
    let mut names = BTreeSet::new();
    for namespace in me.namespaces {
        let scope = Scope { namespace, is_restricted: true, ..call.operator().scope };
        names.extend(scope.installable().await?.iter().map(|entry| entry.offering.name_any()));
    }
    Ok(Some(names))
}
