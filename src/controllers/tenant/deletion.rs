//! Finalizes a deleted Tenant for the Tenant controller. It releases the tenant's Addons and Syncs, removes
//! its Applications, Clusters and receivers, and revokes its access. The namespace stays, with everything
//! else that is in it.

use std::{sync::Arc, time::Duration};

use kube::ResourceExt;
use serde_json::json;

use super::{MANAGER, delete_other_accounts};
use crate::{
    api::{InstallationOwner, Management, Phase, RECEIVERS_SECRET, Reason, Reported, TENANT_LABEL, Tenant},
    appliance::{eject::release::set_unmanaged, usage},
    clusters::{self, Connection, Kind, if_found},
    controllers::{Context, Informer},
    delivery::Error,
    manifest::ObjectKey,
    plan::{
        outcome::Outcome,
        tenant::{
            roles::{self, Granted},
            usage::Level,
        },
    },
    time,
};

/// Takes the deletion as far as it can go now. Returns what it is waiting for, or `None` when it is complete.
pub(super) async fn finalize(tenant: &Tenant, context: &Context) -> Result<Option<Outcome>, Error> {
    let appliance = &context.delivery.appliance;
    let name = tenant.name_any();
    let addons = remaining(&context.addons, appliance, &name).await?;
    let syncs = remaining(&context.syncs, appliance, &name).await?;
    unmanage_all(appliance, &addons).await?;
    unmanage_all(appliance, &syncs).await?;
    let addon = remove_all(appliance, &addons).await?;
    let sync = remove_all(appliance, &syncs).await?;
    let application =
        remove_all(appliance, &remaining(&context.applications, appliance, &name).await?).await?;
    let installations = remaining(&context.installations, appliance, &name).await?;
    if let Some(wait) = waiting_for(&installations).or(addon).or(sync).or(application) {
        return Ok(Some(wait));
    }
    if let Some(wait) = remove_all(appliance, &remaining(&context.clusters, appliance, &name).await?).await? {
        return Ok(Some(wait));
    }
    revoke(appliance, tenant).await?;
    // A later Tenant that adopts the namespace must not send its notifications to this one's receivers.
    appliance.delete(&ObjectKey::core("Secret", Some(&name), RECEIVERS_SECRET), None).await?;
    // Remove the label, so that a later Tenant of the same name does not take over the namespace
    // automatically. Keep the quota, or workloads that were denied pods would get them now.
    let unlabelled = json!({"metadata": {"labels": {TENANT_LABEL: null}, "annotations": {clusters::DIGEST_ANNOTATION: null}}});
    if_found(appliance.merge(&ObjectKey::core("Namespace", None, &name), &unlabelled, MANAGER).await)?;
    Ok(None)
}

/// Returns the tenant's remaining objects of one kind. It uses the cache, because a list at each deletion
/// would read all that the tenant has. If the cache has none, it asks the API server to confirm that.
async fn remaining<K: Kind>(
    watched: &Informer<K>,
    appliance: &Connection,
    tenant: &str,
) -> Result<Vec<Arc<K>>, Error> {
    let cached = watched.in_namespace(tenant);
    if !cached.is_empty() {
        return Ok(cached);
    }
    Ok(appliance.fetch_all(Some(tenant), "").await?.into_iter().map(Arc::new).collect())
}

/// Sets the owners to `Unmanaged`. An owner that is not being deleted yet is written regardless of its cached
/// state, because a stale cache could cause an uninstall.
async fn unmanage_all<P: InstallationOwner + Kind>(
    appliance: &Connection,
    owners: &[Arc<P>],
) -> Result<(), Error> {
    for owner in owners {
        if !owner.is_deleting() || owner.delivery_spec().management != Management::Unmanaged {
            set_unmanaged(appliance, &**owner).await?;
        }
    }
    Ok(())
}

/// Deletes all of the tenant's roles, bindings and ServiceAccounts, and sets its usage record to zero.
pub(super) async fn revoke(appliance: &Connection, tenant: &Tenant) -> Result<(), Error> {
    for key in roles::all(tenant, &Granted::new(), time::now()).iter().map(ObjectKey::of) {
        if appliance.get_metadata(&key).await?.is_some() {
            appliance.delete(&key, None).await?;
        }
    }
    delete_other_accounts(appliance, &tenant.name_any(), &[]).await?;
    usage::record(appliance, tenant, Level::default()).await.map(drop)
}

async fn remove_all<K: Kind + Reported>(
    appliance: &Connection,
    objects: &[Arc<K>],
) -> Result<Option<Outcome>, Error> {
    for object in objects.iter().filter(|object| !object.is_deleting()) {
        appliance.remove(&**object).await?;
    }
    Ok(waiting_for(objects))
}

fn waiting_for<K: Kind + Reported>(objects: &[Arc<K>]) -> Option<Outcome> {
    let object = objects.iter().max_by_key(|object| object.current_phase() == Phase::Failed)?;
    let mut message = format!("releasing {} {}", K::kind(&()), object.name_any());
    // Add the object's message only if it has failed, because any other message does not explain the wait.
    if object.current_phase() == Phase::Failed {
        message = format!("{message}: {}", object.latest_report().message);
    }
    Some(Outcome::progressing(Reason::Releasing, message, Duration::from_mins(10)).with_next_step(format!(
        "To give up on a cluster, run `moorage cluster remove NAME --abandon -n {}`.",
        object.namespace().unwrap_or_default()
    )))
}
