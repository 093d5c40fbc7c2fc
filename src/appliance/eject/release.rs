//! The part of an eject that works through the Kubernetes API: it releases every Addon and Sync, writes their
//! handover kits, and removes Moorage's own kinds. Offboarding a tenant uses the same functions for one
//! namespace.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    api::{
        self, Addon, Application, Cluster, DeletionPolicy, DeliverySpec, FIELD_MANAGER, Installation,
        InstallationOwner, LOCAL, Management, Phase, Reported, SYSTEM_NAMESPACE, SyncObject, Tenant,
    },
    clusters::{Connection, Kind, Query, if_found},
    delivery::{Delivery, kit, record::Record},
    manifest::{Fields, ObjectKey},
    text::chain,
};

const POLL: Duration = Duration::from_millis(250);
const MAX_OBJECTS: usize = 100_000;

/// The record of one Addon or Sync that was released on one cluster.
#[derive(Clone, Serialize, Deserialize)]
pub struct Released {
    pub what: String,
    pub cluster: String,
    pub namespace: String,
    /// The handover kit's directory, relative to the handover folder, or the reason why there is no kit.
    pub kit: Result<PathBuf, String>,
}

/// A progress callback. Each poll calls it with a description of what is being waited for.
pub type OnWait<'a> = &'a dyn Fn(String);

fn key<K: Kind>(object: &K) -> ObjectKey {
    ObjectKey::new(
        &K::api_version(&()),
        &K::kind(&()),
        object.meta().namespace.as_deref(),
        &object.name_any(),
    )
}

/// Lists the Clusters other than `local`. In all of this module, `home` limits a function to one namespace.
async fn remote_clusters(api: &Connection, only_namespace: Option<&str>) -> Result<Vec<Cluster>> {
    Ok(api
        .fetch_all::<Cluster>(only_namespace, "")
        .await?
        .into_iter()
        .filter(|one| one.name_any() != LOCAL)
        .collect())
}

/// Abandons and deletes the failed Clusters: those that are unreachable, or that another appliance manages.
pub async fn abandon_unreachable(api: &Connection, only_namespace: Option<&str>) -> Result<()> {
    for cluster in
        remote_clusters(api, only_namespace).await?.iter().filter(|one| one.current_phase() == Phase::Failed)
    {
        if_found(api.merge(&key(cluster), &json!({"spec": {"abandon": true}}), FIELD_MANAGER).await)?;
        api.remove(cluster).await?;
    }
    Ok(())
}

/// Calls `set_unmanaged` for every object of one kind that needs it, and returns all the objects.
async fn set_all_unmanaged<P: InstallationOwner + Kind>(
    api: &Connection,
    only_namespace: Option<&str>,
) -> Result<Vec<P>, crate::clusters::Error> {
    let owners = api.fetch_all::<P>(only_namespace, "").await?;
    let is_done = |delivery_spec: &DeliverySpec| {
        (delivery_spec.management, delivery_spec.deletion_policy)
            == (Management::Unmanaged, DeletionPolicy::Release)
    };
    // An unreadable object is always patched, because its decoded spec may differ from the stored one.
    for owner in
        owners.iter().filter(|owner| !is_done(owner.delivery_spec()) || api::unreadable(*owner).is_some())
    {
        set_unmanaged(api, owner).await?;
    }
    Ok(owners)
}

/// Marks an Addon or Sync as unmanaged, so that deleting it uninstalls nothing.
pub async fn set_unmanaged(
    api: &Connection,
    owner: &(impl InstallationOwner + Kind),
) -> Result<(), crate::clusters::Error> {
    let patch = json!({"spec": {"management": "Unmanaged", "deletionPolicy": "Release"}});
    if_found(api.merge(&key(owner), &patch, FIELD_MANAGER).await).map(drop)
}

/// Polls until `left` returns no objects.
async fn wait_until_none<K: Kind + Reported>(
    on_wait: OnWait<'_>,
    left: impl AsyncFn() -> Result<Vec<K>>,
) -> Result<()> {
    while let Some(first) = left().await?.first() {
        on_wait(format!("{}: {}", key(first), first.latest_report().message));
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

/// Starts releasing every Addon and Sync, and does not wait for the controllers to finish.
pub async fn begin_release(api: &Connection, only_namespace: Option<&str>) -> Result<()> {
    set_all_unmanaged::<Addon>(api, only_namespace).await?;
    set_all_unmanaged::<SyncObject>(api, only_namespace).await?;
    Ok(())
}

/// Returns the Installations that have not been released yet.
pub async fn unreleased(api: &Connection, only_namespace: Option<&str>) -> Result<Vec<Installation>> {
    let mut installations = api.fetch_all::<Installation>(only_namespace, "").await?;
    installations.retain(|one| !one.is_finished());
    Ok(installations)
}

/// Waits until every Installation has been released.
pub async fn until_released(
    api: &Connection,
    only_namespace: Option<&str>,
    on_wait: OnWait<'_>,
) -> Result<()> {
    wait_until_none(on_wait, async || unreleased(api, only_namespace).await).await
}

/// Releases every Addon and Sync on every cluster, and writes their kits.
pub async fn release_all(
    delivery: &Delivery,
    only_namespace: Option<&str>,
    directory: &Path,
    on_wait: OnWait<'_>,
) -> Result<Vec<Released>> {
    begin_release(&delivery.appliance, only_namespace).await?;
    until_released(&delivery.appliance, only_namespace, on_wait).await?;
    write_all_kits(delivery, only_namespace, directory).await
}

/// Writes the kit of every Addon and Sync on every cluster.
pub async fn write_all_kits(
    delivery: &Delivery,
    only_namespace: Option<&str>,
    directory: &Path,
) -> Result<Vec<Released>> {
    let addons = delivery.appliance.fetch_all::<Addon>(only_namespace, "").await?;
    let syncs = delivery.appliance.fetch_all::<SyncObject>(only_namespace, "").await?;
    Ok([write_kits(delivery, &addons, directory).await?, write_kits(delivery, &syncs, directory).await?]
        .concat())
}

async fn write_kits<P: InstallationOwner>(
    delivery: &Delivery,
    owners: &[P],
    directory: &Path,
) -> Result<Vec<Released>> {
    let mut all = Vec::new();
    for owner in owners {
        let only_namespace = owner.namespace().unwrap_or_default();
        let name = owner.name_any();
        let records = Record::all_of(&delivery.appliance, &only_namespace, P::KIND, &name).await?;
        for record in records.iter().filter(|record| owner.original_uid() == record.spec.owner.uid) {
            let cluster = record.spec.cluster.clone();
            let namespace = record.spec.target_namespace.clone();
            let inside = Path::new("kits")
                .join(&only_namespace)
                .join(format!("{}-{name}", P::KIND.noun()))
                .join(&cluster);
            let kit = match kit::write(delivery, record, &directory.join(&inside)).await {
                Err(error @ crate::delivery::Error::File(_)) => return Err(error.into()),
                written => written.map(|()| inside).map_err(|error| chain(&error)),
            };
            all.push(Released {
                what: format!("{} {only_namespace}/{name}", P::KIND),
                cluster,
                namespace,
                kit,
            });
        }
    }
    Ok(all)
}

/// Deletes the Applications, Addons, Syncs, remote Clusters and Tenants. The controllers then remove the
/// ownership labels and ServiceAccounts from the workload clusters.
pub async fn delete_managed_objects(api: &Connection, on_wait: OnWait<'_>) -> Result<()> {
    remove_all(api, api.fetch_all::<Application>(None, "").await?, on_wait).await?;
    remove_all(api, set_all_unmanaged::<Addon>(api, None).await?, on_wait).await?;
    remove_all(api, set_all_unmanaged::<SyncObject>(api, None).await?, on_wait).await?;
    for cluster in remote_clusters(api, None).await? {
        api.remove(&cluster).await?;
    }
    wait_until_none(on_wait, async || remote_clusters(api, None).await).await?;
    remove_all(api, api.fetch_all::<Tenant>(None, "").await?, on_wait).await
}

async fn remove_all<K: Kind + Reported>(
    api: &Connection,
    objects: Vec<K>,
    on_wait: OnWait<'_>,
) -> Result<()> {
    for object in objects {
        api.remove(&object).await?;
    }
    wait_until_none(on_wait, async || Ok(api.fetch_all::<K>(None, "").await?)).await
}

/// Removes Moorage's CRDs, revision records, admission policies and namespace. Call this after the
/// controllers have stopped, because they would recreate them.
pub async fn remove_kinds(api: &Connection, on_wait: OnWait<'_>) -> Result<()> {
    let owners = api.fetch_all::<Addon>(None, "").await?.len()
        + api.fetch_all::<SyncObject>(None, "").await?.len()
        + api.fetch_all::<Tenant>(None, "").await?.len();
    if owners + api.fetch_all::<Installation>(None, "").await?.len() + remote_clusters(api, None).await?.len()
        > 0
    {
        bail!(
            "an Addon, Sync, Cluster or Tenant was made meanwhile; restart the daemon, and run `moorage eject` again"
        );
    }
    for application in api.fetch_all::<Application>(None, "").await? {
        api.remove_finalizer(&application).await?;
    }
    for local in api.fetch_all::<Cluster>(None, "").await? {
        api.remove_finalizer(&local).await?;
    }
    for definition in api::definition_names().map(ObjectKey::crd) {
        api.delete(&definition, None).await?;
        while api.get_metadata(&definition).await?.is_some() {
            on_wait(format!("{definition} is being deleted"));
            tokio::time::sleep(POLL).await;
        }
    }
    Record::delete_all(api).await?;
    for policy in crate::plan::tenant::objects::admission_keys() {
        api.delete(&policy, None).await?;
    }
    // Keep the namespace if it contains anything of the appliance owner's, such as a chart repository's
    // credentials.
    for kind in ["Secret", "ConfigMap", "Pod", "PersistentVolumeClaim", "Service"] {
        let found =
            api.list_metadata(&Query::all("v1", kind).within(Some(SYSTEM_NAMESPACE)), MAX_OBJECTS).await?;
        if found.iter().any(|object| object.text("/metadata/name") != "kube-root-ca.crt") {
            return Ok(());
        }
    }
    Ok(api.delete(&ObjectKey::core("Namespace", None, SYSTEM_NAMESPACE), None).await?)
}
