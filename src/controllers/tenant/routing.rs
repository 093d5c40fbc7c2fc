//! Decides which changes enqueue a Tenant. `controllers::routing` calls it for the objects that a Tenant's
//! status and usage record count. It also watches the objects that were created for tenants, and CRDs.

use std::{sync::Arc, time::Duration};

use kube::{ResourceExt, runtime::reflector::ObjectRef};
use tokio::sync::Notify;

use super::receivers;
use crate::{
    api::{Installation, TENANT_LABEL, Tenant},
    clusters::{
        Kind, Query,
        shared_watches::{ObjectFilter, Watches},
    },
    controllers::{Context, index::Key, runtime::cache::Change},
    manifest::ObjectKey,
    plan::tenant::{roles::RBAC, usage::Metered},
};

/// How long to wait after a CRD changes. Discovery lags slightly behind CRDs, and hundreds of them can arrive
/// together.
const DISCOVERY_LAG: Duration = Duration::from_secs(1);

fn enqueue_tenant(context: &Context, name: &str) {
    if let Some(tenant) = context.tenants.cache.get(&ObjectRef::new(name)) {
        context.tenants.queue.add(ObjectRef::from_obj(&tenant));
    }
}

fn enqueue_tenant_of(context: &Context, object: &impl Kind) {
    enqueue_tenant(context, &object.namespace().unwrap_or_default());
}

/// Enqueues the Tenant when an object of a kind that its status counts is created or deleted.
pub fn counted_object_changed<K: Kind>(context: &Context, change: &Change<'_, K>) {
    if let Change::Applied(object, None) | Change::Deleted(object) = change {
        enqueue_tenant_of(context, *object);
    }
}

/// Enqueues the Tenant when an Installation counts differently in its usage or its availability.
pub fn installation_changed(context: &Context, change: &Change<'_, Installation>) {
    match change {
        Change::Applied(one, before) if Metered::of(one) == before.as_deref().and_then(Metered::of) => {}
        Change::Applied(one, _) | Change::Deleted(one) => enqueue_tenant_of(context, *one),
        Change::Relisted => context.tenants.enqueue_all(),
    }
}

/// Enqueues a changed Tenant. When its new spec has been reconciled, this also enqueues the objects in its
/// namespace, which may now be allowed more or less.
pub fn tenant_changed(context: &Context, change: Change<'_, Tenant>) {
    let name = match change {
        Change::Applied(tenant, before) => {
            context.tenants.enqueue_unless_only_status_changed(tenant, before.as_deref());
            let acted_on = |tenant: &Tenant| tenant.status.as_ref()?.report.observed_generation;
            if before.is_some_and(|before| acted_on(&before) == acted_on(tenant)) {
                return;
            }
            tenant.name_any()
        }
        Change::Deleted(tenant) => {
            context.budgets.forget(&tenant.name_any());
            context.metrics.tenants.forget(&tenant.name_any());
            receivers::forget(&tenant.name_any(), context);
            tenant.name_any()
        }
        Change::Relisted => return context.tenants.enqueue_all(),
    };
    let namespace = Key::Namespace(name);
    context.poll_syncs(&namespace);
    context.clusters.enqueue_by(&namespace);
    context.installations.enqueue_by(&namespace);
}

/// Watches the objects that were created for tenants, so that a deleted one is restored. Also watches CRDs,
/// which may add granted kinds, and the Secrets with the tenants' receivers.
pub async fn watch_provisioned_objects(context: Arc<Context>) {
    let new_kinds = Arc::new(Notify::new());
    let watches = Watches::with_events({
        let context = context.clone();
        let new_kinds = new_kinds.clone();
        move |(), query, event| match event {
            _ if query.kind == ObjectKey::CRD.1 => new_kinds.notify_one(),
            Some(event) if *query == receivers::secrets() => {
                enqueue_tenant(&context, event.object.namespace.as_deref().unwrap_or_default())
            }
            Some(event) if !event.is_deleted => {}
            event => match event.and_then(|event| event.object.labels.as_ref()?.get(TENANT_LABEL)) {
                Some(name) => enqueue_tenant(&context, name),
                None => context.tenants.enqueue_all(),
            },
        }
    });
    let provisioned = [("v1", "Namespace"), ("v1", "ResourceQuota"), (RBAC, "Role"), (RBAC, "RoleBinding")];
    let queries = provisioned.map(|(api_version, kind)| Query::all(api_version, kind).labelled(TENANT_LABEL));
    let others = [Query::all("apiextensions.k8s.io/v1", ObjectKey::CRD.1), receivers::secrets()];
    let queries = queries.into_iter().chain(others);
    watches.subscribe(
        &(),
        &context.delivery.appliance,
        queries.map(|query| (query, ObjectFilter::Any)).collect(),
    );
    loop {
        new_kinds.notified().await;
        tokio::time::sleep(DISCOVERY_LAG).await;
        context.tenants.enqueue_by(&Key::HasGrants);
    }
}
