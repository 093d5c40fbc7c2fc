//! The routes about tenants: the appliance owner's, which manage them, and those with which a tenant sees its
//! own usage, renews its credential and sets its receivers. `routes` adds them to its list.

use axum::{
    http::{Method, header},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use tokio_util::sync::CancellationToken;

use super::{
    call::{
        Call,
        Parameter::{DryRun, Month},
    },
    caller::Permission,
    objects,
    route::{ApiResult, EmptyBody, Route},
};
use crate::{
    api::Tenant,
    appliance::usage,
    daemon,
    notify::ReceiverSpec,
    operations::{
        Page,
        tenants::{Endpoints, IssuedCredential, NewCredential, Offboarding, Revocation},
    },
    plan::tenant::usage::Usage,
    work,
};

const PARALLEL_REVIEWS: usize = 16;

pub(super) fn routes() -> Vec<Route> {
    [owners_routes(), members_routes()].into_iter().flatten().collect()
}

fn owners_routes() -> Vec<Route> {
    let update = Permission::to::<Tenant>("update");
    let delete = Permission::to::<Tenant>("delete");
    let one = "/tenants/{name}";
    vec![
        Route::new(Method::POST, "/tenants", "Create one Tenant", objects::create::<Tenant>)
            .creating()
            .with(DryRun),
        Route::new(Method::PATCH, one, "Update one Tenant with a JSON merge patch", objects::patch::<Tenant>)
            .reviewable(),
        Route::new(
            Method::DELETE,
            one,
            "Delete one Tenant, and release all that it has",
            objects::delete::<Tenant>,
        )
        .reviewable(),
        Route::new(Method::POST, "/tenants/{name}/credentials", "Issue a credential for the tenant", issue)
            .with(DryRun)
            .requiring(update.clone()),
        Route::new(
            Method::POST,
            "/tenants/{name}/revoke",
            "Revoke credentials of the tenant",
            async |call: &Call, revocation: Revocation| {
                Ok(revocation.run(&call.operator(), &call.name, call.options.is_dry_run).await?)
            },
        )
        .with(DryRun)
        .requiring(update.clone()),
        Route::new(
            Method::POST,
            "/tenants/{name}/offboard",
            "Suspend the tenant and start releasing all that it has, and return the plan for doing so",
            async |call: &Call, offboarding: Offboarding| {
                Ok(offboarding.begin(&call.privileged_operator(), &call.name).await?)
            },
        )
        .reviewable()
        .requiring(update.clone())
        .requiring(delete.clone()),
        Route::stream(
            "/tenants/{name}/handover",
            "Download the handover folder of a tenant that is being offboarded, including secret values",
            "application/gzip",
            handover,
        )
        .requiring(update)
        .requiring(delete)
        .audited(true),
    ]
}

fn members_routes() -> Vec<Route> {
    let get = Permission::to::<Tenant>("get");
    let receiver = "/namespaces/{namespace}/receivers/{name}";
    vec![
        Route::get("/usage", "List the monthly usage of every tenant that the caller may see", all_usage)
            .paged()
            .with(Month),
        Route::get("/tenants/{name}/usage", "List the tenant's monthly usage and availability", usage_of_one)
            .paged()
            .with(Month)
            .requiring(get.clone()),
        Route::get(
            "/tenants/{name}/quota",
            "List the tenant's quotas, and how much of each it uses",
            async |call: &Call| Ok(call.privileged_operator().tenant_quota(&call.name).await?),
        )
        .requiring(get),
        Route::new(Method::POST, "/me/renew", "Renew the tenant's credential that the caller uses", renew)
            .with(DryRun),
        Route::get(
            "/namespaces/{namespace}/receivers",
            "List the tenant's notification receivers, without their secrets",
            async |call: &Call| {
                call.options.page(call.operator().receivers(&call.context.notifier.tenant_failures()).await?)
            },
        )
        .paged()
        .requiring(Permission::to::<Secret>("get")),
        Route::new(
            Method::PUT,
            receiver,
            "Add or replace one of the tenant's notification receivers",
            async |call: &Call, spec: ReceiverSpec| {
                Ok(call.operator().set_receiver(&call.name, &spec).await?)
            },
        )
        .with(DryRun)
        .requiring(Permission::to::<Secret>("update")),
        Route::new(
            Method::DELETE,
            receiver,
            "Remove one of the tenant's notification receivers",
            async |call: &Call, EmptyBody {}| Ok(call.operator().remove_receiver(&call.name).await?),
        )
        .with(DryRun)
        .requiring(Permission::to::<Secret>("update")),
    ]
}

fn endpoints(call: &Call) -> ApiResult<Endpoints> {
    let health = &call.api.health;
    let settings = health.settings();
    Ok(Endpoints {
        kubernetes: health.connection_info.server.clone(),
        daemon: health.connection_info.public_url(settings),
        daemon_authority: daemon::authority(&settings.data_dir).map_err(anyhow::Error::from)?,
        has_external_address: settings.external_address.is_some(),
        listens_on_loopback: settings.listen.ip().is_loopback(),
    })
}

async fn issue(call: &Call, credential: NewCredential) -> ApiResult<IssuedCredential> {
    Ok(credential.issue(&call.operator(), &call.name, &endpoints(call)?).await?)
}

/// The caller may not write its Tenant, so this uses the daemon's permissions. The caller's own name decides
/// which credential is renewed.
async fn renew(call: &Call, EmptyBody {}: EmptyBody) -> ApiResult<IssuedCredential> {
    Ok(call.privileged_operator().renew_credential(&call.caller.user, &endpoints(call)?).await?)
}

async fn handover(call: &Call) -> ApiResult<Response> {
    let scratch = call.api.health.settings().data_dir.scratch();
    let operator = call.privileged_operator();
    // The tenant's clusters decide how much is read, so the tenant's limits apply.
    let packing =
        work::run(Some(&call.name), CancellationToken::new(), operator.handover(&call.name, &scratch));
    let archive = packing.await??;
    let disposition = format!("attachment; filename=\"{}-handover.tar.gz\"", call.name);
    Ok(([(header::CONTENT_DISPOSITION, disposition)], archive).into_response())
}

/// Returns whether the caller may see the usage of all tenants, including deleted ones.
async fn sees_all(call: &Call) -> ApiResult<bool> {
    call.caller.has(&Permission::to::<Tenant>("list")).await
}

async fn all_usage(call: &Call) -> ApiResult<Page<Usage>> {
    let appliance = &call.context.delivery.appliance;
    if sees_all(call).await? {
        return page_of_month(call, usage::of_all(appliance).await.map_err(anyhow::Error::from)?);
    }
    let mut tenants = call.context.tenants.cache.state();
    tenants.sort_by_key(|tenant| tenant.name_any());
    let visible_rows = async |tenant: &Tenant| -> ApiResult<Vec<Usage>> {
        let permission = Permission::to::<Tenant>("get").scoped_to(None, Some(&tenant.name_any()));
        if !call.caller.has(&permission).await? {
            return Ok(Vec::new());
        }
        Ok(usage::of_tenant(appliance, tenant).await.map_err(anyhow::Error::from)?)
    };
    let rows = stream::iter(&tenants).map(|tenant| visible_rows(tenant)).buffered(PARALLEL_REVIEWS);
    page_of_month(call, rows.try_concat().await?)
}

async fn usage_of_one(call: &Call) -> ApiResult<Page<Usage>> {
    let with_earlier = sees_all(call).await?;
    page_of_month(call, call.privileged_operator().tenant_usage(&call.name, with_earlier).await?)
}

fn page_of_month(call: &Call, mut rows: Vec<Usage>) -> ApiResult<Page<Usage>> {
    rows.retain(|row| call.options.month.as_ref().is_none_or(|month| *month == row.month));
    call.options.page(rows)
}
