//! `tenant create` and `tenant update`, and what every command that changes a tenant shares: the `--dry-run`
//! flag and the wait for the Tenant controller.

use anyhow::{Result, bail};

use super::spec_flags::TenantFlags;
use crate::{
    api::{Tenant, TenantSpec},
    cli::{
        session::Session,
        wait::{Wait, WaitState},
    },
    config::Name,
    operations::tenants::is_applied,
};

#[derive(Clone, Copy, clap::Args)]
pub(super) struct DryRun {
    /// Check the request and show what it would do, without changing anything
    #[arg(id = "dry_run", long = "dry-run")]
    pub is_set: bool,
}

impl DryRun {
    /// Adds the flag to a route of the daemon's API.
    pub fn route(self, path: &str) -> String {
        format!("{path}?dryRun={}", self.is_set)
    }

    /// Prints what a command did, or what it would do.
    pub fn print(self, lines: &[String]) {
        lines.iter().for_each(|line| say!("{line}"));
        if self.is_set {
            say!("Nothing was changed.");
        }
    }
}

pub(super) async fn wait_until_applied(session: &Session, name: &str, wait: Wait) -> Result<()> {
    let check = async || {
        let tenant = session.tenant(name).await?;
        Ok(if is_applied(&tenant) { WaitState::Done } else { WaitState::of(&tenant, &[]) })
    };
    wait.until::<Tenant>(session, name, check).await
}

#[derive(clap::Args)]
pub(in crate::cli) struct Change {
    /// The tenant's name, which is also the name of its namespace
    name: Name,
    #[command(flatten)]
    flags: TenantFlags,
    #[command(flatten)]
    dry_run: DryRun,
    // The command always waits, because the controller needs only a moment.
    #[command(flatten)]
    wait: Wait,
}

impl Change {
    pub(super) async fn create(self, session: &Session) -> Result<()> {
        let name = &self.name;
        let mut tenant = Tenant::new(name, TenantSpec::default());
        self.flags.apply(&mut tenant)?;
        if session.api().fetch::<Tenant>(None, name).await?.is_some() {
            bail!("the Tenant {name} exists already; change it with `moorage tenant update {name}`");
        }
        // Only the daemon knows whether the namespace is free.
        session.daemon.post::<Tenant>(&self.dry_run.route("tenants"), &tenant).await?;
        if self.dry_run.is_set {
            self.dry_run.print(&[format!("Would create the Tenant {name}, with the namespace {name}.")]);
            return Ok(());
        }
        wait_until_applied(session, name, self.wait).await?;
        say!("{name} is ready. Hand out access with `moorage tenant kubeconfig {name} > {name}.kubeconfig`.");
        Ok(())
    }

    pub(super) async fn update(self, session: &Session) -> Result<()> {
        let name = &self.name;
        let changes =
            session.update_tenant(name, self.dry_run.is_set, |tenant| self.flags.apply(tenant)).await?;
        if self.dry_run.is_set {
            let summary = match &changes[..] {
                [] => format!("{name} has these settings already."),
                changes => format!("Would change {name}:\n  {}", changes.join("\n  ")),
            };
            self.dry_run.print(&[summary]);
            return Ok(());
        }
        wait_until_applied(session, name, self.wait).await?;
        say!("Updated {name}.");
        Ok(())
    }
}
