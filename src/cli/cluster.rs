//! `moorage cluster`: enrolling, listing, claiming and removing workload clusters. Enrolment runs here and
//! not in the daemon, so that the user's own kubeconfig never leaves this process. Only the token of the new
//! ServiceAccount is stored on the appliance.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use base64::prelude::*;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;

use super::{
    arguments::label,
    output::{self, Format},
    session::Session,
    wait::{Wait, WaitState},
};
use crate::{
    api::{Cluster, ClusterSpec, FIELD_MANAGER, KubeconfigRef, LOCAL, Phase, Reason, Reported},
    clusters::{
        Connection,
        enrolment::{self, ACCOUNT_ANNOTATION, CREATED_ANNOTATION, EXPIRING_ANNOTATION, Lifetime},
    },
    config::Name,
    operations::clusters::{Address, Admitted},
    plan::cluster::enrolment::{OLDEST_WORKLOAD_CLUSTER, require_version},
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Enrol a workload cluster, or renew the credentials of one that is already enrolled
    Add(Add),
    /// List the enrolled clusters
    List(Format),
    /// Release every add-on on a cluster, and revoke Moorage's access to it
    Remove(Remove),
    /// Take over a cluster that another appliance manages. The other appliance stops managing it
    Claim {
        /// The cluster's name
        #[arg(required_unless_present = "all")]
        name: Option<Name>,
        /// Claim every cluster in the namespace that another copy of this appliance manages
        #[arg(long, conflicts_with = "name")]
        all: bool,
        #[command(flatten)]
        wait: Wait,
    },
}

#[derive(clap::Args)]
pub(super) struct Add {
    /// The name to give the cluster in Moorage
    name: Name,
    /// An administrator's kubeconfig for the cluster. It is used once, to create a ServiceAccount, and only
    /// that account's token is stored
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
    /// The context to use from the kubeconfig [default: its current context]
    #[arg(long)]
    context: Option<String>,
    /// Label the cluster, so that add-ons and Syncs can select it. Repeat the flag for more
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
    /// Replace the enrolled cluster of this name, such as after a rebuild, and install its add-ons and Syncs
    /// again
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    wait: Wait,
}

#[derive(clap::Args)]
pub(super) struct Remove {
    /// The cluster's name
    name: Name,
    /// Remove the cluster even if it cannot be reached. Moorage's labels and ServiceAccount then remain on it
    #[arg(long)]
    abandon: bool,
    #[command(flatten)]
    wait: Wait,
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Add(add) => add.run(session).await,
            Self::Remove(remove) => remove.run(session).await,
            Self::Claim { name: Some(name), wait, .. } => claim(session, &name, json!({}), wait).await,
            Self::Claim { name: None, wait, .. } => claim_all(session, wait).await,
            Self::List(format) => list(session, format).await,
        }
    }
}

async fn claim(session: &Session, name: &str, request: serde_json::Value, wait: Wait) -> Result<()> {
    session.run_action::<Cluster>(name, "claim", &request).await?;
    if wait.wait {
        // The Cluster still reports the other appliance until its next probe, so a failure must not end the
        // wait.
        let check = async || {
            let is_ready = session.get::<Cluster>(name).await?.current_phase() == Phase::Ready;
            Ok(if is_ready { WaitState::Done } else { WaitState::Pending(None) })
        };
        wait.until::<Cluster>(session, name, check).await?;
    }
    Ok(())
}

async fn claim_all(session: &Session, wait: Wait) -> Result<()> {
    let mut clusters = session.all::<Cluster>().await?;
    clusters.retain(|cluster| cluster.report().is_some_and(|report| report.reason == Reason::AnotherMaster));
    if clusters.is_empty() {
        say!("No cluster in the namespace {} is managed by another appliance.", session.namespace);
    }
    let mut unclaimed = Vec::new();
    for name in clusters.iter().map(Cluster::name_any) {
        if let Err(error) = claim(session, &name, json!({"onlyFromCopy": true}), wait).await {
            remark!("{error:#}");
            unclaimed.push(name);
        }
    }
    anyhow::ensure!(unclaimed.is_empty(), "these clusters could not be claimed: {}", unclaimed.join(", "));
    Ok(())
}

async fn list(session: &Session, format: Format) -> Result<()> {
    let clusters: Vec<Cluster> =
        session.daemon.all(&format!("namespaces/{}/clusters", session.namespace)).await?;
    let header = ["NAME", "PHASE", "VERSION", "NODES", "LATENCY", "LAST SEEN", "LABELS", "MESSAGE"];
    format.show(&clusters, |clusters| output::table(header, clusters.iter().map(row)));
    Ok(())
}

fn row(cluster: &Cluster) -> [String; 8] {
    let status = cluster.status.clone().unwrap_or_default();
    let labels: Vec<_> = cluster.labels().iter().map(|(key, value)| format!("{key}={value}")).collect();
    let version = output::text(status.version);
    let nodes = output::text(status.nodes);
    let latency = output::text(status.latency_milliseconds.map(|latency| format!("{latency}ms")));
    let seen = output::text(status.last_seen.map(|seen| format!("{} ago", output::age(Some(seen)))));
    [
        cluster.name_any(),
        cluster.current_phase().to_string(),
        version,
        nodes,
        latency,
        seen,
        labels.join(","),
        status.report.message,
    ]
}

/// What the checks before an enrolment found out.
struct Checked {
    /// The name for Moorage's ServiceAccount.
    account: String,
    /// The new cluster's id, if it replaces an enrolled cluster of the same name.
    replacement: Option<String>,
}

impl Add {
    async fn run(self, session: &Session) -> Result<()> {
        let name = &*self.name;
        let existing = session.find::<Cluster>(name).await?;
        let reference = existing.as_ref().and_then(|cluster| cluster.spec.secret_ref.clone());
        let reference = reference.unwrap_or(KubeconfigRef { name: format!("{name}-kubeconfig"), key: None });
        let caller = enrolment::connect_as_caller(&self.kubeconfig, self.context.as_deref());
        let caller = caller.with_context(|| format!("cannot use {}", self.kubeconfig.display()))?;
        let Checked { account, replacement } =
            self.check(session, &caller, existing.as_ref(), &reference).await?;

        let credentials = enrolment::enrol(&caller, &account).await;
        let credentials = credentials.context(
            "cannot create Moorage's ServiceAccount, which requires a cluster administrator's kubeconfig",
        )?;
        Connection::open(&credentials)?
            .cluster_id()
            .await
            .context("the cluster does not accept the new ServiceAccount's token")?;
        let found = session.find::<Secret>(&reference.name).await?;
        let mut secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": reference.name, "namespace": session.namespace, "annotations": {ACCOUNT_ANNOTATION: account}},
            "data": {reference.key(): BASE64_STANDARD.encode(credentials.to_kubeconfig(name))},
        });
        if found.is_none_or(|found| found.annotations().contains_key(CREATED_ANNOTATION)) {
            secret["metadata"]["annotations"][CREATED_ANNOTATION] = "true".into();
        }
        if let Some(lifetime) = Lifetime::of(&credentials) {
            secret["metadata"]["annotations"][EXPIRING_ANNOTATION] = "true".into();
            remark!(
                "The cluster does not issue long-lived tokens. This token expires at {}, and the daemon renews it while it runs.",
                lifetime.expires
            );
        }
        session.api().apply(&secret, FIELD_MANAGER).await?;
        self.store(session, existing.is_some(), reference, replacement.as_deref()).await?;
        if self.wait.wait {
            // A failure from before the renewal says nothing about the new credentials.
            let earlier = existing.as_ref().and_then(Reported::report);
            let check = async || {
                let cluster = session.get::<Cluster>(name).await?;
                let is_stale = cluster.current_phase() == Phase::Failed && cluster.report() == earlier;
                Ok(if is_stale { WaitState::Pending(None) } else { WaitState::of(&cluster, &[Phase::Ready]) })
            };
            self.wait.until::<Cluster>(session, name, check).await?;
        }
        let done = match (&existing, &replacement) {
            (None, _) => "Enrolled",
            (Some(_), None) => "Renewed the credentials of",
            (Some(_), Some(_)) => "Replaced",
        };
        say!("{done} {name} at {}, as the ServiceAccount kube-system/{account}.", caller.server());
        if replacement.is_some() {
            remark!(
                "Its add-ons and Syncs are being installed again. If the old cluster still exists, delete its ClusterRoleBinding {account}."
            );
        }
        Ok(())
    }

    /// Checks everything that can be checked before anything is created on the cluster.
    async fn check(
        &self,
        session: &Session,
        caller: &Connection,
        existing: Option<&Cluster>,
        reference: &KubeconfigRef,
    ) -> Result<Checked> {
        let name = &*self.name;
        if name == LOCAL {
            bail!("`local` is the appliance itself; choose another name");
        } else if existing
            .is_some_and(|cluster| cluster.is_deleting() && (cluster.spec.abandon || self.replace))
        {
            bail!("{name} is being removed; add it when that is done");
        }
        let address = Address::of(caller.credentials());
        let Admitted { account } =
            session.daemon.post(&session.route::<Cluster>(name, "admission"), &address).await?;
        let secret = session.find::<Secret>(&reference.name).await?;
        if existing.is_none()
            && secret.is_some_and(|secret| !secret.annotations().contains_key(ACCOUNT_ANNOTATION))
        {
            bail!(
                "the Secret {} exists and is not Moorage's; choose another name for the cluster",
                reference.name
            );
        }
        session.api().dry_run_apply(&json!(self.cluster(session, reference.clone())), FIELD_MANAGER).await?;

        let id = caller.cluster_id().await?;
        let enrolled = existing.and_then(Cluster::id);
        if enrolled == Some(&id) {
            return Ok(Checked { account, replacement: None });
        }
        if let Some(other) = session.all::<Cluster>().await?.iter().find(|other| other.id() == Some(&id)) {
            bail!("that cluster is already enrolled here, as {}", other.name_any());
        } else if enrolled.is_some() && !self.replace {
            bail!(
                "{name} is already the name of another cluster; choose a different name or, if that cluster was rebuilt, pass --replace"
            );
        }
        require_version(&caller.version().await?, OLDEST_WORKLOAD_CLUSTER)
            .with_context(|| format!("upgrade {} first", caller.server()))?;
        Ok(Checked { account, replacement: enrolled.map(|_| id) })
    }

    fn cluster(&self, session: &Session, reference: KubeconfigRef) -> Cluster {
        let mut cluster =
            Cluster::new(&self.name, ClusterSpec { secret_ref: Some(reference), ..ClusterSpec::default() });
        cluster.metadata.namespace = Some(session.namespace.clone());
        cluster.labels_mut().extend(self.labels.clone());
        cluster
    }

    async fn store(
        &self,
        session: &Session,
        exists: bool,
        reference: KubeconfigRef,
        replacement: Option<&str>,
    ) -> Result<()> {
        if !exists {
            return Ok(session.api().create(&self.cluster(session, reference)).await.map(drop)?);
        }
        let update = async |cluster: &mut Cluster| {
            cluster.labels_mut().extend(self.labels.clone());
            if let Some(id) = replacement {
                cluster.spec.replace_with = Some(id.into());
            }
            Ok(())
        };
        session.edit(&self.name, update).await.map(drop)
    }
}

impl Remove {
    async fn run(self, session: &Session) -> Result<()> {
        let name = &*self.name;
        if name == LOCAL && !session.is_restricted {
            bail!("`local` is the appliance itself, and cannot be removed; release its add-ons instead");
        }
        let cluster = session.get::<Cluster>(name).await?;
        session.require_not_held(&cluster).await?;
        if self.abandon {
            session
                .edit(name, async |cluster: &mut Cluster| {
                    cluster.spec.abandon = true;
                    Ok(())
                })
                .await?;
        }
        session.api().remove(&cluster).await?;
        if !self.wait.wait {
            say!(
                "Removing {name}. Its add-ons keep running. Follow it with `moorage cluster list{}`.",
                session.namespace_flag()
            );
            return Ok(());
        }
        self.wait.until_gone::<Cluster>(session, name).await?;
        say!("Removed {name}. Its add-ons keep running, unmanaged.");
        Ok(())
    }
}
