//! `moorage tenant`: the appliance owner's commands for tenants, and those that a tenant runs for itself.
//! They work on the appliance's machine and after `moorage login`, and are thin over `operations::tenants`.
//!
//! - `change`: `create` and `update`, whose flags are in `spec_flags`.
//! - `show`: `list`, `show` and `quota`. `usage` prints the usage report.
//! - `access`: issuing, renewing and revoking credentials.
//! - `receivers`: a tenant's own notification receivers.
//! - `offboard`: releasing everything that a tenant has, and deleting the Tenant.

mod access;
mod change;
mod offboard;
mod receivers;
mod show;
mod spec_flags;
mod usage;

use anyhow::Result;

use super::{local_session::LocalSession, login::SavedLogin, output::Format, session::Session};
use crate::config::Locations;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Create a tenant: a namespace for a team, with roles and quotas
    Create(change::Change),
    /// Change a tenant's members, quotas, permissions or labels
    Update(change::Change),
    /// List the tenants
    List(Format),
    /// Show a tenant's quotas, members and credentials
    Show(show::Show),
    /// Show how much of each of its quotas a tenant uses
    Quota(show::Show),
    /// Print a kubeconfig for a tenant, to use with kubectl and `moorage login`. It expires, and you can
    /// revoke it
    Kubeconfig(access::Issue),
    /// Renew the tenant's credential that you are logged in with, and update the saved login
    Renew(access::Renew),
    /// Revoke a tenant's credentials before they expire
    Revoke(access::Revoke),
    /// Send the notifications about a tenant's namespace to the tenant's own receivers
    #[command(subcommand)]
    Notify(receivers::Command),
    /// Release a tenant's add-ons and Syncs, write a handover kit, and end its access. Its workloads keep
    /// running
    Offboard(offboard::Offboard),
    /// Report add-on hours, clusters and availability by month, including those of past tenants
    Usage(usage::Report),
}

impl Command {
    pub async fn run(
        self,
        session: &Session,
        locations: &Locations,
        local: impl FnOnce() -> Result<LocalSession>,
    ) -> Result<()> {
        match self {
            Self::Create(change) => change.create(session).await,
            Self::Update(change) => change.update(session).await,
            Self::List(format) => show::list(session, format).await,
            Self::Show(show) => show.tenant(session).await,
            Self::Quota(show) => show.quota(session).await,
            Self::Kubeconfig(issue) => issue.run(session).await,
            Self::Renew(renew) => renew.run(session, locations).await,
            Self::Revoke(revoke) => revoke.run(session).await,
            Self::Notify(command) => command.run(session).await,
            Self::Offboard(offboard) => {
                let local = SavedLogin::current(locations)?.is_none().then(local).transpose()?;
                offboard.run(session, local.as_ref()).await
            }
            Self::Usage(report) => report.run(session).await,
        }
    }
}
