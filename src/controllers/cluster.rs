//! Probes each cluster, keeps its credentials fresh, and lets go of it when it is removed.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use base64::prelude::*;
use k8s_openapi::api::core::v1::Secret;
use kube::{ResourceExt, runtime::controller::Action};
use serde_json::json;

use super::{Context, next_pass, subject};
use crate::{
    api::{CLUSTER_LABEL, Cluster, ClusterStatus, FIELD_MANAGER, Goal, Installation, LOCAL, Phase, Reported},
    clusters::{
        self, Connection,
        enrolment::{self, ACCOUNT_ANNOTATION, CREATED_ANNOTATION, Lifetime},
    },
    delivery::Error,
    journal::Entry,
    manifest::{Fields, ObjectKey},
    plan::{mastery::Standing, outcome::Outcome, skew::VERSION_SKEW},
    support::{text::some_of, time},
};

const PROBE_INTERVAL: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) async fn reconcile(cluster: Cluster, context: Arc<Context>) -> Result<Action, clusters::Error> {
    let appliance = &context.delivery.appliance;
    let cluster = appliance.hold(cluster).await?;
    // Held, so that deleting the namespace leaves the way in until all is released.
    let secret = match context.delivery.clusters.secret(&cluster).await? {
        Some(secret) => Some(appliance.hold(secret).await?),
        None => None,
    };
    let mut status = cluster.status.clone().unwrap_or_default();
    let outcome = if cluster.is_deleting() {
        match remove(&cluster, secret.as_ref(), &context).await? {
            Some(outcome) => outcome,
            None => return Ok(Action::await_change()),
        }
    } else {
        probe(&cluster, secret.as_ref(), &context, &mut status).await.unwrap_or_else(|error| {
            // Connections that died in silence, and the watches on them, must not outlive the outage.
            context.delivery.clusters.forget(&cluster);
            failure(&error)
        })
    };
    status.report = outcome.report_for(&cluster, time::now());
    if cluster.status.as_ref() != Some(&status) {
        status.last_seen = context.sightings.last_seen(&cluster).or(status.last_seen);
        appliance.set_status(&cluster, &status).await?;
        context.note(&cluster, cluster.report(), &status.report).await;
    }
    Ok(next_pass(
        &status.report,
        if status.report.phase() == Phase::Ready { PROBE_INTERVAL } else { RETRY_INTERVAL },
    ))
}

fn failure(error: &Error) -> Outcome {
    Outcome { phase: Phase::Failed, patience: None, ..error.outcome() }
}

async fn probe(
    cluster: &Cluster,
    secret: Option<&Secret>,
    context: &Context,
    status: &mut ClusterStatus,
) -> Result<Outcome, Error> {
    let connection = context.delivery.clusters.connect(cluster).await?;
    status.server = Some(connection.server().into());
    let facts = async {
        let kube_system = connection.kube_system().await?;
        // The second request finds the connection made, so it is the one to time.
        let (began, version) = (Instant::now(), connection.version().await?);
        Ok::<_, clusters::Error>((kube_system, version, began.elapsed(), connection.count_nodes().await?))
    };
    let (kube_system, version, latency, nodes) = tokio::time::timeout(PROBE_TIMEOUT, facts)
        .await
        .map_err(|_| connection.silent_for(PROBE_TIMEOUT))??;
    let delivery = &context.delivery;
    status.id.get_or_insert_with(|| kube_system.text("/metadata/uid").into());
    delivery.admit(cluster, &kube_system)?;
    let may_write = secret.is_some() && !delivery.mastery.is_held;
    if may_write && delivery.mastery.standing(&kube_system) == Standing::Unmarked {
        match delivery.mark(&connection, &kube_system, Some(&delivery.mastery.us)).await {
            // Credentials that someone narrowed may not allow it, and a conflict is for the next probe.
            Err(error) if matches!(error.code(), Some(403 | 409)) => {}
            marked => marked?,
        }
    }
    status.latency_milliseconds =
        context.sightings.add(cluster, latency).latency_to_write(status.latency_milliseconds);
    // A tenant can do nothing about the appliance's own version.
    let is_tenants_local = cluster.name_any() == LOCAL
        && delivery.clusters.is_restricted(&cluster.namespace().unwrap_or_default());
    let skew = delivery.helm.skew(&version).filter(|_| !is_tenants_local);
    let lifetime = Lifetime::of(connection.credentials());
    (status.version, status.nodes, status.credentials_expire) =
        (Some(version), Some(nodes), lifetime.map(|life| life.expires));
    if let Some(secret) =
        secret.filter(|_| may_write && lifetime.is_some_and(|life| life.is_half_over(time::now())))
    {
        renew(cluster, secret, &connection, context).await?;
    }
    // Its provider may upgrade a cluster at any time, and its add-ons must not be stranded by that.
    Ok(match skew {
        Some(skew) => {
            Outcome::new(Phase::Ready, VERSION_SKEW, format!("it answers and is managed, but {skew}"))
                .then(skew.remedy())
        }
        None => Outcome::ready("it answers"),
    })
}

fn account(secret: &Secret) -> Option<&String> {
    secret.annotations().get(ACCOUNT_ANNOTATION)
}

/// Only a token that `cluster add` made is ours to replace.
async fn renew(
    cluster: &Cluster,
    secret: &Secret,
    connection: &Connection,
    context: &Context,
) -> Result<(), clusters::Error> {
    let Some((account, reference)) = account(secret).zip(cluster.spec.secret_ref.as_ref()) else {
        return Ok(());
    };
    let kubeconfig = enrolment::renew(connection, account).await?.to_kubeconfig(&cluster.name_any());
    let patch = json!({
        "metadata": {"resourceVersion": secret.metadata.resource_version},
        "data": {reference.key(): BASE64_STANDARD.encode(kubeconfig)},
    });
    let key = ObjectKey::core("Secret", cluster.metadata.namespace.as_deref(), &reference.name);
    context.delivery.appliance.merge(&key, &patch, FIELD_MANAGER).await?;
    context.journal.record(Entry::new(subject(cluster), "Renewed", "its token was half-way to expiry")).await;
    Ok(())
}

/// Returns what holds the removal up, if anything does.
async fn remove(
    cluster: &Cluster,
    secret: Option<&Secret>,
    context: &Context,
) -> Result<Option<Outcome>, clusters::Error> {
    let (appliance, name, namespace) =
        (&context.delivery.appliance, cluster.name_any(), cluster.metadata.namespace.as_deref());
    let or_abandon = format!(
        "Make it reachable, renew its credentials with `moorage cluster add`, or give it up with `moorage cluster remove {name} --abandon`."
    );
    if context.delivery.mastery.is_held && !cluster.spec.abandon {
        let wait = Outcome::failed("Restored", "it is to be removed, but the restore is not confirmed");
        return Ok(Some(wait.then("Run `moorage confirm`.")));
    }
    let left: Vec<Installation> = appliance.fetch_all(namespace, &format!("{CLUSTER_LABEL}={name}")).await?;
    if let Some(stuck) = left.iter().find(|one| {
        one.spec.goal == Goal::Released && one.current_phase() == Phase::Failed && !cluster.spec.abandon
    }) {
        let message =
            format!("{}: {}", stuck.spec.owner.name, stuck.report().map_or("", |report| &report.message));
        return Ok(Some(Outcome::failed("CannotRelease", message).then(or_abandon)));
    } else if !left.is_empty() {
        let names: Vec<_> = left.iter().map(|one| &one.spec.owner.name).collect();
        let outcome = Outcome::progressing(
            "Releasing",
            format!("releasing {}", some_of(&names, 5)),
            Duration::from_mins(10),
        );
        return Ok(Some(outcome.then("See `moorage problems`.")));
    }
    let (others, installations): (Vec<Cluster>, Vec<Installation>) =
        tokio::try_join!(appliance.fetch_all(namespace, ""), appliance.fetch_all(namespace, ""))?;
    let shares_secret = |other: &Cluster| {
        let is_in_use =
            !other.is_deleting() || installations.iter().any(|one| one.spec.cluster == other.name_any());
        is_in_use
            && other.spec.secret_ref.as_ref().map(|reference| reference.name.clone())
                == secret.map(Secret::name_any)
    };
    let own_secret = secret.filter(|_| !others.iter().any(shares_secret));
    if secret.is_some() && !cluster.spec.abandon {
        let account = own_secret.and_then(account);
        // Credentials of someone else's that no longer work are no reason to stay.
        if let Err(error) = withdraw(cluster, account, context).await
            && account.is_some()
        {
            return Ok(Some(failure(&error).then(or_abandon)));
        }
    }
    if let Some(secret) = own_secret {
        appliance.unhold(secret).await?;
        if secret.annotations().contains_key(CREATED_ANNOTATION) {
            appliance.remove(secret).await?;
        }
    }
    appliance.unhold(cluster).await?;
    context.journal.record(Entry::new(subject(cluster), "Removed", "it is no longer enrolled")).await;
    Ok(None)
}

/// Takes the mark off the cluster, unless it is enrolled here twice, and revokes the account.
async fn withdraw(cluster: &Cluster, account: Option<&String>, context: &Context) -> Result<(), Error> {
    let (delivery, id) = (&context.delivery, |cluster: &Cluster| cluster.status.as_ref()?.id.clone());
    let connection = delivery.clusters.connect(cluster).await?;
    let is_twin = |other: &Cluster| id(other) == id(cluster) && !other.is_deleting();
    match connection.kube_system().await {
        // An earlier attempt got through.
        Err(error) if matches!(error.code(), Some(401 | 403)) => {}
        Err(error) => return Err(error.into()),
        Ok(kube_system) => match delivery.mastery.standing(&kube_system) {
            // It has the same account, and still needs it.
            Standing::Twin(_) => return Ok(()),
            Standing::Ours if context.clusters.cache.find(is_twin).is_none() => {
                delivery.mark(&connection, &kube_system, None).await?
            }
            _ => {}
        },
    }
    match account {
        Some(account) => Ok(enrolment::revoke(&connection, account).await?),
        None => Ok(()),
    }
}
