//! `moorage cluster add`. Enrolment runs here and not in the daemon, so that the user's own kubeconfig never
//! leaves this process. Only the token of the new ServiceAccount is stored on the appliance.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use base64::prelude::*;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    api::{Cluster, ClusterSpec, FIELD_MANAGER, KubeconfigRef, LOCAL, Phase, Reported},
    cli::{
        arguments::label,
        session::Session,
        wait::{Wait, WaitState},
    },
    clusters::{
        Connection,
        enrolment::{self, ACCOUNT_ANNOTATION, CREATED_ANNOTATION, EXPIRING_ANNOTATION, Lifetime},
    },
    config::Name,
    operations::clusters::{Address, Admitted},
    plan::cluster::enrolment::{OLDEST_WORKLOAD_CLUSTER, require_version},
};

const NEEDS_ADMINISTRATOR: &str =
    "cannot create Moorage's ServiceAccount, which requires a cluster administrator's kubeconfig";

#[derive(clap::Args)]
pub(in crate::cli) struct Add {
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
    /// Check the cluster, the kubeconfig's rights and the name, without changing anything
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    wait: Wait,
}

/// What the checks before an enrolment found out.
struct Checked {
    /// The name for Moorage's ServiceAccount.
    account: String,
    /// The new cluster's id, if it replaces an enrolled cluster of the same name.
    replacement: Option<String>,
}

impl Add {
    pub async fn run(self, session: &Session) -> Result<()> {
        let name = &*self.name;
        let existing = session.find::<Cluster>(name).await?;
        let reference = existing.as_ref().and_then(|cluster| cluster.spec.secret_ref.clone());
        let reference = reference.unwrap_or(KubeconfigRef { name: format!("{name}-kubeconfig"), key: None });
        let caller = enrolment::connect_as_caller(&self.kubeconfig, self.context.as_deref());
        let caller = caller.with_context(|| format!("cannot use {}", self.kubeconfig.display()))?;
        let Checked { account, replacement } =
            self.check(session, &caller, existing.as_ref(), &reference).await?;
        // If the appliance would refuse the Cluster, nothing is to be left on the cluster.
        self.store(&session.dry_run_if(true), existing.is_some(), reference.clone(), replacement.as_deref())
            .await?;
        if self.dry_run {
            enrolment::dry_run(&caller, &account).await.context(NEEDS_ADMINISTRATOR)?;
            let would = match (&existing, &replacement) {
                (None, _) => "enrol",
                (Some(_), None) => "renew the credentials of",
                (Some(_), Some(_)) => "replace",
            };
            say!(
                "Would {would} {name} at {}, as the ServiceAccount kube-system/{account}. Nothing was changed.",
                caller.server()
            );
            return Ok(());
        }

        let credentials = enrolment::enrol(&caller, &account).await.context(NEEDS_ADMINISTRATOR)?;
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
