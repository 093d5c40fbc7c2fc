//! The Tenant controller. It creates a tenant's namespace, quota, roles and ServiceAccounts, as
//! `plan::tenant` defines them, and keeps the tenant's usage record. `deletion` finalizes a deleted Tenant,
//! and `routing` decides which changes enqueue a Tenant. `receivers` reads a tenant's own notification
//! receivers, and `metrics` has the metrics that name tenants.

mod deletion;
pub(super) mod metrics;
pub(super) mod receivers;
pub(super) mod routing;

use std::{collections::btree_map::Entry, sync::Arc, time::Duration};

use k8s_openapi::{
    api::core::v1::{Namespace, ResourceQuota, ResourceQuotaStatus, ServiceAccount},
    apimachinery::pkg::api::resource::Quantity,
};
use kube::{ResourceExt, runtime::controller::Action};
use serde_json::{Value, json};

use super::{Context, FAILURE_BACKOFF, RESYNC_INTERVAL, requeue_for, setup};
use crate::{
    api::{LOCAL, Phase, Reason, Reported, SYSTEM_NAMESPACE, TENANT_LABEL, Tenant, TenantStatus},
    appliance::{tenancy, usage},
    clusters::{self, Connection, Query, ServedKind},
    delivery::Error,
    manifest::Fields,
    plan::{
        outcome::Outcome,
        tenant::{
            self, NamespaceState,
            images::ImagePulls,
            objects,
            roles::{self, Granted},
            usage::Level,
        },
    },
    text::count,
    time::{self, Backoff},
};

/// The field manager of the objects that are created for tenants. It differs from that of Syncs, because
/// releasing a Sync removes its manager's field ownership from an object.
const MANAGER: &str = "moorage-tenants";
/// The interval between reconciles of a Tenant that is not Ready. Not everything that it may wait for is
/// watched.
const WAITING_BACKOFF: Backoff = Backoff { max: Duration::from_secs(15), ..FAILURE_BACKOFF };

pub(super) async fn reconcile(tenant: Tenant, context: Arc<Context>) -> Result<Action, clusters::Error> {
    let appliance = &context.delivery.appliance;
    let name = tenant.name_any();
    let tenant = appliance.add_finalizer(tenant).await?;
    let outcome = match converge(&tenant, &context).await {
        Ok(Some(outcome)) => outcome,
        Ok(None) => return appliance.remove_finalizer(&tenant).await.map(|()| Action::await_change()),
        Err(Error::Cluster(error)) if error.is_conflict() => return Err(error),
        Err(error) => error.outcome(),
    };
    let stored_mib = if outcome.phase == Phase::Ready { stored_mib(&tenant, &context).await? } else { None };
    let now = time::now();
    let status = TenantStatus {
        stored_mib,
        report: outcome.report_for(&tenant, now),
        addons: context.addons.in_namespace(&name).len(),
        syncs: context.syncs.in_namespace(&name).len(),
        clusters: own_clusters(&context, &name),
    };
    if tenant.status.as_ref() != Some(&status) {
        appliance.set_status(&tenant, &status).await?;
        context.journal_report_change(&tenant, tenant.report(), &status.report).await;
    }
    let interval = if status.report.phase() == Phase::Ready {
        RESYNC_INTERVAL
    } else {
        WAITING_BACKOFF.since(status.report.since)
    };
    let expiries = roles::unexpired(&tenant, now).map(|credential| time::between(now, credential.expires));
    Ok(requeue_for(&status.report, expiries.fold(interval, Duration::min)))
}

/// Returns the tenant's storage use in MiB. After a start, it returns the figure in the status until the
/// storage has been measured again.
async fn stored_mib(tenant: &Tenant, context: &Context) -> Result<Option<u32>, clusters::Error> {
    let built_in = objects::limits(tenant.spec.quota).into_iter().filter_map(|limit| limit.counts);
    let mut kinds: Vec<_> =
        built_in.chain(objects::DERIVED).map(|(version, kind)| Query::all(version, kind)).collect();
    kinds.extend(
        granted_kinds(tenant, context).await?.iter().map(|one| Query::all(&one.api_version, &one.kind)),
    );
    let measured = context
        .measure_storage(tenant, kinds)
        .map(|bytes| bytes.div_ceil(1 << 20).try_into().unwrap_or(u32::MAX));
    Ok(measured.or_else(|| tenant.status.as_ref()?.stored_mib))
}

fn own_clusters(context: &Context, tenant: &str) -> usize {
    context.clusters.in_namespace(tenant).iter().filter(|cluster| cluster.name_any() != LOCAL).count()
}

/// Brings the tenant's objects in line with its spec. Returns `None` when a deleted Tenant's finalizer can be
/// removed.
async fn converge(tenant: &Tenant, context: &Context) -> Result<Option<Outcome>, Error> {
    let appliance = &context.delivery.appliance;
    let name = tenant.name_any();
    let namespace: Option<Namespace> = appliance.fetch(None, &name).await?;
    let namespace_state = tenancy::namespace_status(&context.delivery, &name, namespace.as_ref()).await?;
    let conflict = tenant::namespace_conflict(tenant, namespace_state);
    if conflict.is_some() || (tenant.is_deleting() && namespace_state != NamespaceState::Own) {
        // The tenant may have had the namespace until the appliance owner took it back, so revoke any
        // remaining access.
        receivers::forget(&name, context);
        deletion::revoke(appliance, tenant).await?;
        return Ok(conflict.filter(|_| !tenant.is_deleting()));
    }
    let is_terminating = namespace.is_some_and(|namespace| namespace.metadata.deletion_timestamp.is_some());
    if !is_terminating {
        provision(tenant, context).await?;
    }
    receivers::load(tenant, context).await?;
    record_usage(tenant, context).await?;
    if tenant.is_deleting() {
        return deletion::finalize(tenant, context).await;
    } else if is_terminating {
        let wait = Outcome::pending(
            Reason::NamespaceClosing,
            "its namespace is being deleted",
            Duration::from_mins(10),
        );
        return Ok(Some(
            wait.with_next_step("Moorage will recreate it. To prevent that, delete the Tenant too."),
        ));
    }
    setup::add_local(appliance, &name).await?;
    let catalog: Vec<_> =
        context.offerings.cache.state().iter().map(|offering| offering.name_any()).collect();
    Ok(Some(tenant::invalid_entry(tenant, &catalog).unwrap_or_else(|| ready_outcome(tenant))))
}

async fn record_usage(tenant: &Tenant, context: &Context) -> Result<(), Error> {
    let name = tenant.name_any();
    let installations = context.installations.in_namespace(&name);
    let level = Level::of(installations.iter().map(Arc::as_ref), own_clusters(context, &name));
    let record = usage::record(&context.delivery.appliance, tenant, level).await?;
    context.metrics.tenants.set_usage(&name, record);
    Ok(())
}

fn ready_outcome(tenant: &Tenant) -> Outcome {
    if tenant.spec.suspended {
        return Outcome::new(Phase::Ready, Reason::Suspended, "suspended: its members have no access");
    }
    let credentials = roles::unexpired(tenant, time::now()).count();
    Outcome::ready(format!(
        "{} and {}",
        count(tenant.spec.members.len(), "member"),
        count(credentials, "credential")
    ))
}

/// Applies the tenant's namespace, limits, ServiceAccounts and roles. The limits come first, so that nobody
/// has access before they are enforced.
async fn provision(tenant: &Tenant, context: &Context) -> Result<(), clusters::Error> {
    let appliance = &context.delivery.appliance;
    let name = tenant.name_any();
    let now = time::now();
    let has_credentials = context.delivery.has_own_node && context.delivery.registries.has_credentials();
    let pulls = if has_credentials { ImagePulls::AsOwner } else { ImagePulls::Anonymously };
    for object in
        objects::admission().into_iter().chain([objects::namespace(tenant, pulls), objects::quota(tenant)])
    {
        appliance.ensure_as(object, MANAGER).await?;
    }
    seed_quota(appliance, tenant).await?;
    let accounts = roles::accounts(tenant, now);
    for object in accounts.iter().cloned().chain(roles::all(tenant, &granted(tenant, context).await?, now)) {
        appliance.ensure_as(object, MANAGER).await?;
    }
    delete_other_accounts(appliance, &name, &accounts).await
}

/// Deletes the tenant's ServiceAccounts that are not in `kept`, which permanently invalidates their tokens.
async fn delete_other_accounts(
    appliance: &Connection,
    tenant: &str,
    kept: &[Value],
) -> Result<(), clusters::Error> {
    let label = format!("{TENANT_LABEL}={tenant}");
    for account in appliance.fetch_all::<ServiceAccount>(Some(SYSTEM_NAMESPACE), &label).await? {
        if !kept.iter().any(|kept| kept.text("/metadata/name") == account.name_any()) {
            appliance.remove(&account).await?;
        }
    }
    Ok(())
}

/// Fills in the status of the tenant's ResourceQuota. Quota admission enforces the status, which Kubernetes
/// writes only later, and for new kinds up to a minute later.
async fn seed_quota(appliance: &Connection, tenant: &Tenant) -> Result<(), clusters::Error> {
    let name = tenant.name_any();
    let Some(mut quota) = appliance.fetch::<ResourceQuota>(Some(&name), objects::QUOTA).await? else {
        return Ok(());
    };
    let hard = quota.spec.take().and_then(|spec| spec.hard);
    let before = quota.status.take().unwrap_or_default();
    let mut used = before.used.clone().unwrap_or_default();
    for limit in objects::limits(tenant.spec.quota) {
        if let Entry::Vacant(entry) = used.entry(limit.name) {
            let mut found = 0;
            if let Some((api_version, kind)) = limit.counts {
                appliance
                    .scan_metadata(&Query::all(api_version, kind).within(Some(&name)), |_| found += 1)
                    .await?;
            }
            entry.insert(Quantity(format!("{found}")));
        }
    }
    let status = ResourceQuotaStatus { hard, used: Some(used) };
    if status != before {
        appliance.set_status(&quota, &json!(status)).await?;
    }
    Ok(())
}

/// Returns the served kinds that the tenant's `spec.grants` give access to.
async fn granted_kinds(tenant: &Tenant, context: &Context) -> Result<Vec<ServedKind>, clusters::Error> {
    let offerings =
        context.offerings.cache.state_filter(|offering| tenant.spec.grants.contains(&offering.name_any()));
    let protected_kinds: Vec<_> =
        offerings.iter().flat_map(|offering| &offering.spec.rules.precious).collect();
    let mut kinds = if protected_kinds.is_empty() {
        Vec::new()
    } else {
        context.delivery.appliance.served_kinds().await?
    };
    kinds.retain(|served| {
        roles::can_be_granted(&served.group)
            && protected_kinds
                .iter()
                .any(|rule| rule.covers((&served.group, &served.kind), &served.categories))
    });
    Ok(kinds)
}

/// Returns the resource names of the granted kinds, by API group.
async fn granted(tenant: &Tenant, context: &Context) -> Result<Granted, clusters::Error> {
    let mut granted = Granted::new();
    for served in granted_kinds(tenant, context).await? {
        let plural = context.delivery.appliance.resource(&served.api_version, &served.kind).await?.name;
        granted.entry(served.group).or_default().push(plural);
    }
    granted.values_mut().for_each(|plurals| plurals.sort());
    Ok(granted)
}
