//! A Tenant's deletion: all is released, and the namespace stays with whatever else is in it.

use std::{sync::Arc, time::Duration};

use kube::ResourceExt;
use serde_json::json;

use super::{MANAGER, drop_accounts, within};
use crate::{
    api::{
        Addon, Application, Cluster, Installation, Management, Phase, Placed, Reported, SyncObject,
        TENANT_LABEL, Tenant,
    },
    appliance::{eject::release::unmanage, usage},
    clusters::{self, Connection, Kind, if_found},
    controllers::Context,
    delivery::Error,
    manifest::ObjectKey,
    plan::{
        outcome::Outcome,
        tenant::roles::{self, Granted},
        usage::Level,
    },
    support::time,
};

/// Returns what it waits for, if anything.
pub(super) async fn dissolve(tenant: &Tenant, context: &Context) -> Result<Option<Outcome>, Error> {
    let (appliance, name) = (&context.delivery.appliance, tenant.name_any());
    // Each deletion wakes this, and the lists below read all that the tenant has.
    if let Some(wait) = waiting_for_releases(context, &name) {
        return Ok(Some(wait));
    }
    let home = Some(name.as_str());
    let (addons, syncs) =
        (unmanage::<Addon>(appliance, home).await?, unmanage::<SyncObject>(appliance, home).await?);
    let (addon, sync) = (remove_all(appliance, &addons).await?, remove_all(appliance, &syncs).await?);
    let application = remove_all(appliance, &appliance.fetch_all::<Application>(home, "").await?).await?;
    let installations: Vec<Installation> = appliance.fetch_all(home, "").await?;
    if let Some(wait) = waiting_for(&installations).or(addon).or(sync).or(application) {
        return Ok(Some(wait));
    }
    if let Some(wait) = remove_all(appliance, &appliance.fetch_all::<Cluster>(home, "").await?).await? {
        return Ok(Some(wait));
    }
    revoke(appliance, tenant).await?;
    // Without the label, a later Tenant of this name does not inherit the namespace unasked. The quota stays, or
    // workloads that were denied pods would get them now.
    let unmarked = json!({"metadata": {"labels": {TENANT_LABEL: null}, "annotations": {clusters::DIGEST_ANNOTATION: null}}});
    if_found(appliance.merge(&ObjectKey::core("Namespace", None, &name), &unmarked, MANAGER).await)?;
    Ok(None)
}

/// By the caches, and only once every Addon and Sync there has been told to let go and to go.
fn waiting_for_releases(context: &Context, tenant: &str) -> Option<Outcome> {
    fn is_told(owner: &Arc<impl Placed>) -> bool {
        owner.is_deleting() && owner.stance().management == Management::Unmanaged
    }
    fn plain<K: Kind>(objects: Vec<Arc<K>>) -> Vec<K> {
        objects.into_iter().map(Arc::unwrap_or_clone).collect()
    }
    let (addons, syncs) = (within(&context.addons, tenant), within(&context.syncs, tenant));
    if !(addons.iter().all(is_told) && syncs.iter().all(is_told)) {
        return None;
    }
    let owner = waiting_for(&plain(addons)).or(waiting_for(&plain(syncs)))?;
    waiting_for(&plain(within(&context.installations, tenant))).or(Some(owner))
}

/// Takes away every right, and closes the ledger.
pub(super) async fn revoke(appliance: &Connection, tenant: &Tenant) -> Result<(), Error> {
    for key in roles::all(tenant, &Granted::new(), time::now()).iter().map(ObjectKey::of) {
        if appliance.get_metadata(&key).await?.is_some() {
            appliance.delete(&key, None).await?;
        }
    }
    drop_accounts(appliance, &tenant.name_any(), &[]).await?;
    usage::book(appliance, tenant, Level::default()).await
}

async fn remove_all<K: Kind + Reported>(
    appliance: &Connection,
    objects: &[K],
) -> Result<Option<Outcome>, Error> {
    for object in objects.iter().filter(|object| !object.is_deleting()) {
        appliance.remove(object).await?;
    }
    Ok(waiting_for(objects))
}

fn waiting_for<K: Kind + Reported>(objects: &[K]) -> Option<Outcome> {
    let object = objects.iter().max_by_key(|object| object.current_phase() == Phase::Failed)?;
    let mut message = format!("letting go of {} {}", K::kind(&()), object.name_any());
    // That it is healthy explains no wait.
    if object.current_phase() == Phase::Failed {
        message = format!("{message}: {}", object.latest_word().message);
    }
    Some(Outcome::progressing("Releasing", message, Duration::from_mins(10)).then(format!(
        "To give up on a cluster, run `moorage cluster remove NAME --abandon -n {}`.",
        object.namespace().unwrap_or_default()
    )))
}
