//! `moorage catalog`, for those who install offerings and those who write them.
//!
//! - `browse` lists the offerings that the namespace may install, or describes one.
//! - `init` writes a chart's first Offering, and `lint` validates offering files. They need no appliance.
//! - `check_values` asks the daemon about an Addon's values, for the commands that write Addons.

mod browse;
mod check_values;
mod init;
mod lint;

use anyhow::Result;
#[cfg(test)]
pub(super) use {browse::OfferingDetails, lint::Linted};

use super::session::Session;
use crate::config::Settings;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(super) struct Catalog {
    #[command(flatten)]
    browse: browse::Browse,
    #[command(subcommand)]
    subcommand: Option<Subcommand>,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Write a first Offering for a Helm chart. This needs no appliance
    Init(init::Init),
    /// Validate offering files before you publish them. This needs no appliance
    Lint(lint::Lint),
}

impl Catalog {
    pub async fn run(self, settings: &Settings, session: impl Fn() -> Result<Session>) -> Result<()> {
        match self.subcommand {
            Some(Subcommand::Init(init)) => init.run(settings).await,
            Some(Subcommand::Lint(lint)) => lint.run(settings).await,
            None => self.browse.run(&session()?).await,
        }
    }
}
