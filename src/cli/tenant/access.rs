//! `tenant kubeconfig`, `tenant renew` and `tenant revoke`. `operations::tenants` does the work.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;

use super::change::{DryRun, wait_until_applied};
use crate::{
    api::TenantRole,
    cli::{login::SavedLogin, session::Session, wait::Wait},
    config::{Locations, Name, Period},
    operations::tenants::{IssuedCredential, NewCredential, Revocation},
    os::files,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Issue {
    /// The tenant's name
    name: Name,
    /// The person or system that will use the credential. This becomes part of its name, which the audit
    /// trail shows
    #[arg(long = "for", value_name = "NAME")]
    user: Option<Name>,
    /// The role to grant: admin or viewer
    #[arg(long, default_value = "admin", value_parser = role)]
    role: TenantRole,
    /// How long the credential is valid, such as 12h or 90d
    #[arg(long, value_name = "TIME", default_value = "30d")]
    expires: Period,
    /// Let the credential's holder renew it, each time for as long again, until you revoke it
    #[arg(long)]
    renewable: bool,
    #[command(flatten)]
    dry_run: DryRun,
    // The command always waits, so only `--timeout` matters.
    #[command(flatten)]
    wait: Wait,
}

fn role(text: &str) -> Result<TenantRole, &'static str> {
    TenantRole::ALL
        .into_iter()
        .find(|role| role.noun().eq_ignore_ascii_case(text))
        .ok_or("write admin or viewer")
}

impl Issue {
    pub async fn run(self, session: &Session) -> Result<()> {
        let route = self.dry_run.route(&format!("tenants/{}/credentials", self.name));
        let request = NewCredential {
            user: self.user,
            role: self.role,
            expires: self.expires,
            renewable: self.renewable,
        };
        let issued = tokio::time::timeout(self.wait.timeout, session.daemon.post(&route, &request)).await;
        let IssuedCredential { tenant, name, role, expires, kubeconfig, notes, .. } =
            issued.with_context(|| format!("timed out waiting for {}", self.name))??;
        match kubeconfig {
            Some(kubeconfig) => {
                say!("{kubeconfig}");
                remark!(
                    "The kubeconfig expires at {expires}. To revoke it sooner, run `moorage tenant revoke {tenant} {name}`."
                );
            }
            None => remark!(
                "Would issue a credential for {tenant} with the role {}, until {expires}.\nNothing was changed.",
                role.noun()
            ),
        }
        notes.iter().for_each(|note| remark!("{note}"));
        Ok(())
    }
}

#[derive(clap::Args)]
pub(in crate::cli) struct Renew {
    /// Also write a kubeconfig with the renewed credential to this file, for kubectl
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    dry_run: DryRun,
}

impl Renew {
    pub async fn run(self, session: &Session, locations: &Locations) -> Result<()> {
        let login = SavedLogin::current(locations)?.context(
            "you are not logged in; run `moorage login` with the kubeconfig that you want to renew",
        )?;
        let renewed: IssuedCredential =
            session.daemon.post(&self.dry_run.route("me/renew"), &json!({})).await?;
        let IssuedCredential { name, expires, token, kubeconfig, .. } = renewed;
        let Some((token, kubeconfig)) = token.zip(kubeconfig) else {
            say!("Would renew {name} until {expires}.\nNothing was changed.");
            return Ok(());
        };
        login.replace_token(&token)?;
        say!("Renewed {name} until {expires}, and updated the saved login.");
        if let Some(file) = &self.out {
            files::write_durably(file, kubeconfig)?;
            say!("Wrote the kubeconfig to {}.", file.display());
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub(in crate::cli) struct Revoke {
    /// The tenant's name
    name: Name,
    /// The credentials to revoke, as `moorage tenant show` lists them
    #[arg(value_name = "CREDENTIAL", required_unless_present = "all")]
    credentials: Vec<String>,
    /// Revoke every credential of the tenant
    #[arg(long, conflicts_with = "credentials")]
    all: bool,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    wait: Wait,
}

impl Revoke {
    pub async fn run(self, session: &Session) -> Result<()> {
        let revocation = Revocation { credentials: self.credentials, all: self.all };
        let done = revocation.run(session, &self.name, self.dry_run.is_set).await?;
        if !self.dry_run.is_set {
            wait_until_applied(session, &self.name, self.wait).await?;
        }
        self.dry_run.print(&done.notes);
        Ok(())
    }
}
