//! Handles the routes that span namespaces: `/me`, `/problems` and `/timeline`. The data is read with the
//! daemon's permissions, and then filtered to the namespaces that the caller may view.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use kube::{ResourceExt, runtime::reflector::ObjectRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{call::Call, caller::Permission, route::ApiResult};
use crate::{
    api::Tenant,
    clusters::Query,
    journal::Log,
    manifest::Fields,
    operations::Page,
    os::files::VersionedJson,
    problems::{
        Problem,
        timeline::{self, TimelineEntry},
    },
};

const PARALLEL_REVIEWS: usize = 16;
const MAX_NAMESPACES: usize = 10_000;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CallerInfo {
    pub user: String,
    pub is_owner: bool,
    pub namespaces: BTreeSet<String>,
    /// The subset of `namespaces` that acts with the appliance's own permissions.
    pub owner_namespaces: BTreeSet<String>,
    pub kubernetes: Kubernetes,
}

/// The appliance's Kubernetes API, which accepts the same token.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kubernetes {
    pub server: String,
    pub certificate_authority_data: Option<String>,
}

pub(super) async fn me(call: &Call) -> ApiResult<CallerInfo> {
    let caller = &call.caller;
    let delivery = &call.context.delivery;
    let mut namespaces = delivery.clusters.owner_namespaces().clone();
    if caller.can_view(None).await? {
        // List only the namespaces that Moorage uses. Most of the others contain only add-ons' workloads.
        namespaces.extend(
            delivery.appliance.fetch_all::<Tenant>(None, "").await?.iter().map(ResourceExt::name_any),
        );
        namespaces.extend(call.context.clusters.cache.state().iter().filter_map(|one| one.namespace()));
        namespaces.extend(call.context.addons.cache.state().iter().filter_map(|one| one.namespace()));
        namespaces.extend(call.context.syncs.cache.state().iter().filter_map(|one| one.namespace()));
    } else {
        let all = delivery.appliance.list_metadata(&Query::all("v1", "Namespace"), MAX_NAMESPACES).await?;
        namespaces =
            visible_namespaces(call, all.iter().map(|one| one.text("/metadata/name").into()).collect())
                .await?;
    }
    Ok(CallerInfo {
        user: caller.user.clone(),
        is_owner: caller.has(&Permission::of_owner()).await?,
        owner_namespaces: &namespaces & delivery.clusters.owner_namespaces(),
        namespaces,
        kubernetes: Kubernetes {
            server: call.api.health.connection_info.server.clone(),
            certificate_authority_data: delivery.appliance.credentials().authority_data().map(Into::into),
        },
    })
}

pub(super) async fn problems(call: &Call) -> ApiResult<Page<Problem>> {
    let mut all = call.api.health.problems().await;
    if !call.caller.can_view(None).await? {
        let homes = all.iter().flat_map(Problem::with_waiting).filter_map(|one| one.home.clone()).collect();
        let seen = visible_namespaces(call, homes).await?;
        all = all.into_iter().flat_map(|problem| problem.visible_to(&seen)).collect();
    }
    if let Some(namespace) = call.options.namespace.as_deref() {
        all.retain(|problem| problem.with_waiting().any(|one| one.home.as_deref() == Some(namespace)));
    }
    call.options.page(all)
}

pub(super) async fn timeline(call: &Call) -> ApiResult<Page<TimelineEntry>> {
    latest(
        call,
        timeline::log(call.api.health.journal()),
        |transition| &transition.problem.home,
        |transition| transition.time,
    )
    .await
}

/// Returns a page of a log, newest first. The console polls every second, so only as much of the log is read
/// as the page needs.
pub(super) async fn latest<T: VersionedJson + Send + 'static>(
    call: &Call,
    log: Log<T>,
    home: fn(&T) -> &Option<String>,
    time: fn(&T) -> Timestamp,
) -> ApiResult<Page<T>> {
    let needed = call.options.start()?.saturating_add(call.options.limit() + 1);
    let mut max_items = needed;
    loop {
        let read = log.latest(max_items, |_| true).await;
        let is_all = read.len() < max_items;
        let seen = filter_visible(call, read, home, time).await?;
        if is_all || seen.len() >= needed {
            return call.options.page(seen.into_iter().rev());
        }
        max_items = max_items.saturating_mul(16);
    }
}

/// Keeps the entries that match the requested namespace and that the caller may view. A tenant sees no entry
/// from before its Tenant was created.
async fn filter_visible<T>(
    call: &Call,
    mut all: Vec<T>,
    home: fn(&T) -> &Option<String>,
    time: fn(&T) -> Timestamp,
) -> ApiResult<Vec<T>> {
    if let Some(namespace) = call.options.namespace.as_deref() {
        all.retain(|one| home(one).as_deref() == Some(namespace));
    }
    if !call.caller.can_view(None).await? {
        let seen = visible_namespaces(call, all.iter().filter_map(|one| home(one).clone()).collect()).await?;
        let tenant_created =
            |home: &str| call.context.tenants.cache.get(&ObjectRef::new(home))?.creation_timestamp();
        all.retain(|one| {
            home(one).as_ref().is_some_and(|home| {
                seen.contains(home)
                    && tenant_created(home).is_none_or(|tenant_created| time(one) >= tenant_created.0)
            })
        });
    }
    Ok(all)
}

/// Returns the subset of the namespaces that the caller may view.
pub(super) async fn visible_namespaces(
    call: &Call,
    namespaces: BTreeSet<String>,
) -> ApiResult<BTreeSet<String>> {
    let review =
        async |namespace: String| Ok(call.caller.can_view(Some(&namespace)).await?.then_some(namespace));
    let seen: ApiResult<Vec<_>> =
        stream::iter(namespaces).map(review).buffer_unordered(PARALLEL_REVIEWS).try_collect().await;
    Ok(seen?.into_iter().flatten().collect())
}
