//! Gives the notifier each tenant's own notification receivers, from the Secret in the tenant's namespace.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Secret;
use kube::{ResourceExt, runtime::reflector::ObjectRef};
use tracing::warn;

use crate::{
    api::{RECEIVERS_SECRET, Reported, Tenant},
    clusters::{self, Query, egress_policy::EgressPolicy},
    controllers::Context,
    manifest::Fields,
    notify::ReceiverSpec,
    plan,
    text::chain,
};

/// Returns the query for every tenant's Secret.
pub(super) fn secrets() -> Query {
    Query::all("v1", "Secret").named(RECEIVERS_SECRET)
}

/// Reads a tenant's receivers. A suspended tenant has none, since its members may see nothing.
pub(super) async fn load(tenant: &Tenant, context: &Context) -> Result<(), clusters::Error> {
    let name = tenant.name_any();
    let secret: Option<Secret> = match tenant.spec.suspended || tenant.is_deleting() {
        true => None,
        false => context.delivery.appliance.fetch(Some(&name), RECEIVERS_SECRET).await?,
    };
    let Some(secret) = secret else {
        forget(&name, context);
        return Ok(());
    };
    let policy = context.delivery.clusters.egress_policy(&name).await?.unwrap_or_default();
    context.notifier.set_tenant_receivers(&name, ReceiverSpec::all_in(&secret), &policy);
    Ok(())
}

pub(super) fn forget(tenant: &str, context: &Context) {
    context.notifier.set_tenant_receivers(tenant, Vec::new(), &EgressPolicy::default());
}

/// Reads the receivers of all tenants. Call this before the controllers start, so that a tenant misses no
/// notification from before its own first reconcile. After a failure, that reconcile reads them.
pub async fn load_all(context: &Context) {
    let load_each = async {
        let listed = context.delivery.appliance.list_metadata(&secrets(), usize::MAX).await?;
        let mut loaded = BTreeSet::new();
        for namespace in listed.iter().map(|secret| secret.text("/metadata/namespace")) {
            let tenant = context.tenants.cache.get(&ObjectRef::new(namespace));
            let has_namespace = |tenant: &Tenant| {
                tenant.report().is_some_and(|report| !plan::tenant::is_namespace_conflict(report))
            };
            if let Some(tenant) = tenant.filter(|tenant| has_namespace(tenant)) {
                load(&tenant, context).await?;
                loaded.insert(tenant.name_any());
            }
        }
        Ok::<_, clusters::Error>(loaded)
    };
    match load_each.await {
        Ok(loaded) => context.notifier.retain_tenants(|tenant| loaded.contains(tenant)),
        Err(error) => warn!("cannot read the tenants' notification receivers: {}", chain(&error)),
    }
}
