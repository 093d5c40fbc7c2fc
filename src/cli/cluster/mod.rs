//! `moorage cluster`: the commands about workload clusters. This file has `remove` and `claim`.
//!
//! - `add`: enrolling a cluster, renewing its credentials and replacing it.
//! - `show`: `list` and `show`.

mod add;
pub(super) mod show;

use anyhow::{Result, bail};
use kube::ResourceExt;
use serde_json::json;

use super::{
    session::Session,
    wait::{Wait, WaitState},
};
use crate::{
    api::{Cluster, LOCAL, Phase, Reason, Reported},
    config::Name,
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Enrol a workload cluster, or renew the credentials of one that is already enrolled
    Add(add::Add),
    /// List the enrolled clusters
    List(show::List),
    /// Show a cluster's status, and the add-ons and Syncs on it
    Show(show::Show),
    /// Release every add-on on a cluster, and revoke Moorage's access to it
    Remove(Remove),
    /// Take over a cluster that another appliance manages. The other appliance stops managing it
    Claim(Claim),
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Add(add) => add.run(session).await,
            Self::List(list) => list.run(session).await,
            Self::Show(show) => show.run(session).await,
            Self::Remove(remove) => remove.run(session).await,
            Self::Claim(claim) => claim.run(session).await,
        }
    }
}

#[derive(clap::Args)]
pub(super) struct Remove {
    /// The cluster's name
    name: Name,
    /// Remove the cluster even if it cannot be reached. Moorage's labels and ServiceAccount then remain on it
    #[arg(long)]
    abandon: bool,
    /// List the add-ons and Syncs that would be released, without changing anything
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    wait: Wait,
}

impl Remove {
    async fn run(self, session: &Session) -> Result<()> {
        let session = &session.dry_run_if(self.dry_run);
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
        if self.dry_run {
            return self.describe(session, &cluster).await;
        } else if !self.wait.wait {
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

    /// Prints what the removal would do.
    async fn describe(&self, session: &Session, cluster: &Cluster) -> Result<()> {
        let name = &*self.name;
        let is_abandoned = self.abandon || cluster.spec.abandon;
        let verb = if is_abandoned { "abandon" } else { "release" };
        for one in show::installations_on(session, name).await?.iter().filter(|one| !one.is_finished()) {
            say!("Would {verb} {} {}, which keeps running.", one.spec.owner.kind, one.spec.owner.name);
        }
        let report = cluster.latest_report();
        if is_abandoned {
            say!("Moorage's labels and ServiceAccount would remain on the cluster.");
        } else if report.reason == Reason::ClusterUnreachable {
            say!("The removal would wait until the cluster responds, unless you pass --abandon.");
        }
        say!("Would remove {name}. Nothing was changed.");
        Ok(())
    }
}

#[derive(clap::Args)]
pub(super) struct Claim {
    /// The cluster's name
    #[arg(required_unless_present = "all")]
    name: Option<Name>,
    /// Claim every cluster in the namespace that another copy of this appliance manages
    #[arg(long, conflicts_with = "name")]
    all: bool,
    /// Show which appliance manages the cluster and what would be paused, without changing anything
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    wait: Wait,
}

impl Claim {
    async fn run(self, session: &Session) -> Result<()> {
        match &self.name {
            Some(name) => self.claim(session, name).await?,
            None => self.claim_all(session).await?,
        }
        if self.dry_run {
            say!("Nothing was changed.");
        }
        Ok(())
    }

    async fn claim(&self, session: &Session, name: &str) -> Result<()> {
        let action = if self.dry_run { "claim?dryRun=true" } else { "claim" };
        session.run_action::<Cluster>(name, action, &json!({"onlyFromCopy": self.all})).await?;
        if self.wait.wait && !self.dry_run {
            // The Cluster still reports the other appliance until its next probe, so a failure must not end
            // the wait.
            let check = async || {
                let is_ready = session.get::<Cluster>(name).await?.current_phase() == Phase::Ready;
                Ok(if is_ready { WaitState::Done } else { WaitState::Pending(None) })
            };
            self.wait.until::<Cluster>(session, name, check).await?;
        }
        Ok(())
    }

    async fn claim_all(&self, session: &Session) -> Result<()> {
        let mut clusters = session.all::<Cluster>().await?;
        clusters
            .retain(|cluster| cluster.report().is_some_and(|report| report.reason == Reason::AnotherMaster));
        if clusters.is_empty() {
            say!("No cluster in the namespace {} is managed by another appliance.", session.namespace);
        }
        let mut unclaimed = Vec::new();
        for name in clusters.iter().map(Cluster::name_any) {
            if let Err(error) = self.claim(session, &name).await {
                remark!("{error:#}");
                unclaimed.push(name);
            }
        }
        anyhow::ensure!(
            unclaimed.is_empty(),
            "these clusters could not be claimed: {}",
            unclaimed.join(", ")
        );
        Ok(())
    }
}
