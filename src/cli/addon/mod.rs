//! `moorage addon`.

mod adopt;
mod change;
mod picks;
mod show;

use anyhow::Result;

use super::{life, output::Format, session::Session};
use crate::{
    api::{Addon, Installation},
    config::Name,
    delivery::{self, values},
    plan::resolve::{self, Resolution},
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Install an offering from the catalog
    Install(change::Install),
    /// List the add-ons
    List(life::show::List),
    /// Show one add-on, on each of its clusters
    Show {
        name: Name,
        #[command(flatten)]
        format: Format,
    },
    /// Show what an upgrade with the same flags would do on each cluster
    Diff(change::Diff),
    /// Change an add-on's version, preset, values or clusters
    Upgrade(change::Upgrade),
    /// Take a released add-on back, or take over a Helm release
    Adopt(adopt::Adopt),
    #[command(flatten)]
    Life(life::Command),
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Install(install) => install.run(session).await,
            Self::List(list) => list.run(session, show::HEADER, show::row).await,
            Self::Show { name, format } => life::show::show(session, &name, format, show::lines).await,
            Self::Diff(diff) => diff.run(session).await,
            Self::Upgrade(upgrade) => upgrade.run(session).await,
            Self::Adopt(adopt) => adopt.run(session).await,
            Self::Life(command) => command.run::<Addon>(session).await,
        }
    }
}

/// Resolves a spec as the daemon will, so that a slip is refused before anything is written.
async fn resolve(session: &Session, addon: &Addon, installations: &[Installation]) -> Result<Resolution> {
    let values = match values::gather(session.api(), &session.namespace, &addon.spec.wishes, None).await {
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
