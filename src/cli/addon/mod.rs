//! `moorage addon`.

mod adopt;
mod change;
mod choices;
mod diff;
mod export;
mod release;
mod set;
mod show;
mod uninstall;

use anyhow::{Result, bail};
use kube::ResourceExt;

use super::{output::Format, session::Session};
use crate::{
    api::{Addon, Installation, Management, Reported},
    config::Name,
    delivery::{self, values},
    plan::resolve::{self, Resolution},
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Install an offering from the catalog
    Install(change::Install),
    /// List the add-ons
    List(show::List),
    /// Show one add-on, on each of its clusters
    Show {
        name: Name,
        #[command(flatten)]
        format: Format,
    },
    /// Show what an upgrade with the same flags would do on each cluster
    Diff(diff::Diff),
    /// Change an add-on's version, preset, values or clusters
    Upgrade(change::Upgrade),
    /// Keep reporting on an add-on, and change nothing
    Pause(change::Switch),
    /// Manage a paused add-on again
    Resume(change::Switch),
    /// Stop managing an add-on. It keeps running, as a plain Helm release
    Release(release::Release),
    /// Write the kit for carrying on without Moorage, even after the Addon was deleted
    Export(export::Export),
    /// Take a released add-on back, or take over a Helm release
    Adopt(adopt::Adopt),
    /// Remove an add-on from its clusters, and delete the Addon
    Uninstall(uninstall::Uninstall),
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Install(install) => install.run(session).await,
            Self::List(list) => list.run(session).await,
            Self::Show { name, format } => show::show(session, &name, format).await,
            Self::Diff(diff) => diff.run(session).await,
            Self::Upgrade(upgrade) => upgrade.run(session).await,
            Self::Pause(switch) => switch.set(session, Management::Paused).await,
            Self::Resume(switch) => switch.set(session, Management::Managed).await,
            Self::Release(release) => release.run(session).await,
            Self::Export(export) => export.run(session).await,
            Self::Adopt(adopt) => adopt.run(session).await,
            Self::Uninstall(uninstall) => uninstall.run(session).await,
        }
    }
}

/// Resolves a spec as the daemon will, so that a slip is refused before anything is written.
async fn resolve(session: &Session, addon: &Addon, installations: &[Installation]) -> Result<Resolution> {
    let values = match values::gather(session.api(), &session.namespace, &addon.spec.wishes).await {
        Ok(gathered) => gathered.tree,
        // The Addon will wait for it.
        Err(delivery::Error::Values(values::Error::NoObject(_))) => addon.spec.wishes.values.0.clone(),
        Err(error) => return Err(error.into()),
    };
    let catalog = session.catalog().await?;
    Ok(resolve::resolve(
        &addon.spec,
        &catalog.iter().collect::<Vec<_>>(),
        &values,
        resolve::installed(installations),
    )?)
}

fn require_managed(session: &Session, addon: &Addon) -> Result<()> {
    let (name, flag) = (addon.name_any(), session.namespace_flag());
    if addon.spec.management == Management::Unmanaged {
        bail!(
            "{name} is released, so it is yours to change with helm; to take it back, run `moorage addon adopt {name}{flag}`"
        );
    } else if addon.is_deleting() {
        bail!("{name} is being deleted; see `moorage addon show {name}{flag}`");
    }
    Ok(())
}
