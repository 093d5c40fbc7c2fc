//! Makes this appliance the managing appliance of a cluster, in place of another appliance or another copy of
//! this one. The daemon runs this for `moorage cluster claim`. When it claims from a copy, it first pauses
//! the Addons and Syncs that differ from the cluster.

use std::time::Duration;

use anyhow::{Result, bail};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    api::{CLUSTER_LABEL, Cluster, FIELD_MANAGER, Goal, Installation, LOCAL, Reason, Reported},
    clusters::if_found,
    delivery::Error,
    manifest::ObjectKey,
    operations::{Done, OperationContext},
};

/// How long to wait for the Installations. It is a little longer than the next probe takes to find the other
/// appliance.
const WAIT_TIMEOUT: Duration = Duration::from_secs(12);
const POLL: Duration = Duration::from_millis(200);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Claim {
    /// Refuse the claim unless the cluster's managing appliance is a copy of this one.
    only_from_copy: bool,
}

pub async fn claim(context: &OperationContext<'_>, name: &str, request: Claim) -> Result<Done> {
    let cluster = context.get::<Cluster>(name).await?;
    let delivery = context.delivery;
    if name == LOCAL {
        bail!("`local` is the appliance itself, so it cannot be claimed");
    } else if delivery.fencing_identity.is_read_only {
        bail!("this appliance is in read-only mode after a restore; run `moorage confirm` first");
    }
    let connection = delivery.clusters.connect(&cluster).await?;
    let kube_system = connection.kube_system().await?;
    match delivery.require_managed(&cluster, &kube_system).await {
        Ok(()) => Ok(Done::with_note(format!("This appliance already manages {name}."))),
        Err(Error::ManagedByAnotherAppliance { manager, .. }) => {
            let is_copy = manager.id == delivery.id();
            if request.only_from_copy && !is_copy {
                bail!("{name} is managed by {manager}; to take it over anyway, claim it by name");
            }
            if context.is_dry_run {
                let mut notes = if is_copy { list_what_differs(context, name).await? } else { Vec::new() };
                notes.push(format!("Would claim {name} from {manager}."));
                return Ok(Done { notes });
            }
            let mut notes = if is_copy { pause_what_differs(context, name).await? } else { Vec::new() };
            // Pausing takes a while, and the other appliance may have changed the fencing serial since, so
            // read it again.
            let kube_system = connection.kube_system().await?;
            delivery
                .set_managing_appliance(
                    &connection,
                    &kube_system,
                    Some(&delivery.fencing_identity.this_appliance),
                )
                .await?;
            delivery.claim_serial(&cluster, &connection).await?;
            notes.push(format!("Claimed {name} from {manager}."));
            Ok(Done { notes })
        }
        Err(Error::ManagedByAnotherCopy { .. }) if context.is_dry_run => {
            let mut notes = list_what_differs(context, name).await?;
            notes.push(format!("Would claim {name} from another copy of this appliance."));
            Ok(Done { notes })
        }
        Err(Error::ManagedByAnotherCopy { .. }) => {
            let mut notes = pause_what_differs(context, name).await?;
            delivery.claim_serial(&cluster, &connection).await?;
            notes.push(format!("Claimed {name}. Other copies of this appliance no longer manage it."));
            Ok(Done { notes })
        }
        Err(error) => Err(error.into()),
    }
}

/// Pauses each Addon and Sync that differs from the cluster, and returns a note for each. The cluster may
/// have newer state than this appliance, and only a person may decide to overwrite that.
async fn pause_what_differs(context: &OperationContext<'_>, cluster: &str) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for installation in &differing(context, cluster).await? {
        notes.extend(pause_owner(context, installation).await?);
    }
    let is_in_sync = |one: &Installation| has_reason(one, Reason::InSync);
    if let Some(late) =
        wait_for_active_installations(context, cluster, is_in_sync).await?.iter().find(|one| !is_in_sync(one))
    {
        let owner = &late.spec.owner;
        bail!(
            "{cluster} is not claimed, since {} {} is not paused yet; run this again",
            owner.kind,
            owner.name
        );
    }
    Ok(notes)
}

/// Returns a note for each Addon and Sync that [`pause_what_differs`] would pause.
async fn list_what_differs(context: &OperationContext<'_>, cluster: &str) -> Result<Vec<String>> {
    let note = |one: &Installation| {
        let owner = &one.spec.owner;
        let fate =
            if one.spec.goal == Goal::Uninstalled { "would not be uninstalled" } else { "would be paused" };
        format!("{} {} differs from the cluster, and {fate}.", owner.kind, owner.name)
    };
    Ok(differing(context, cluster).await?.iter().map(note).collect())
}

/// Returns the active Installations that differ from the cluster, or that are not compared with it in time.
async fn differing(context: &OperationContext<'_>, cluster: &str) -> Result<Vec<Installation>> {
    let is_compared =
        |one: &Installation| has_reason(one, Reason::InSync) || has_reason(one, Reason::AnotherMaster);
    let mut active = wait_for_active_installations(context, cluster, is_compared).await?;
    active.retain(|one| !has_reason(one, Reason::InSync));
    Ok(active)
}

fn has_reason(installation: &Installation, reason: Reason) -> bool {
    installation.current_report().is_some_and(|report| report.reason == reason)
}

/// Returns the Installations that could change or delete objects on the cluster. Waits until `condition` is
/// true of all of them, or until the timeout.
async fn wait_for_active_installations(
    context: &OperationContext<'_>,
    cluster: &str,
    condition: impl Fn(&Installation) -> bool,
) -> Result<Vec<Installation>> {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    let selector = format!("{CLUSTER_LABEL}={cluster}");
    loop {
        let mut active: Vec<Installation> =
            context.api.fetch_all(Some(&context.namespace), &selector).await?;
        active.retain(|one| matches!(one.spec.goal, Goal::Managed | Goal::Uninstalled) && !one.is_finished());
        if active.iter().all(&condition) || Instant::now() >= deadline {
            return Ok(active);
        }
        sleep(POLL).await;
    }
}

/// Pauses the Installation's owner, and returns a note. An owner that is being deleted cannot be paused, so
/// it is released instead of uninstalled.
async fn pause_owner(context: &OperationContext<'_>, installation: &Installation) -> Result<Option<String>> {
    let owner = &installation.spec.owner;
    let namespace = installation.namespace();
    let key =
        ObjectKey::new("moorage.dev/v1alpha1", &owner.kind.to_string(), namespace.as_deref(), &owner.name);
    let Some(live) = context.api.get_metadata(&key).await? else { return Ok(None) };
    let (spec, note) = if live["metadata"].get("deletionTimestamp").is_some() {
        (json!({"deletionPolicy": "Release"}), "was being uninstalled, and is released instead.".into())
    } else {
        let resume = owner.command("resume") + &context.namespace_flag();
        let note = format!("differs from the cluster, and is paused. Correct it, and run `{resume}`.");
        (json!({"management": "Paused"}), note)
    };
    if_found(context.api.merge(&key, &json!({"spec": spec}), FIELD_MANAGER).await)?;
    Ok(Some(format!("{} {} {note}", owner.kind, owner.name)))
}
