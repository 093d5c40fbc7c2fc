//! `moorage addon`: the subcommands that only Addons have. Those shared with Syncs are in `cli::lifecycle`.
//!
//! - `change`: `install`, `upgrade` and `diff`.
//! - `edit`, `by_label`: the change that `upgrade` makes, and making it to many Addons.
//! - `inspect`: `values` and `logs`.
//! - `offering_flags`: the flags that choose a version, a channel and a preset.
//! - `secret_files`: `--secret-file`, which stores a value in a Secret.
//! - `preview`: the output of `upgrade --dry-run`.
//! - `show`: the Addon's columns in `list` and its lines in `show`.

pub(super) mod by_label;
mod change;
mod edit;
mod inspect;
mod offering_flags;
mod preview;
mod secret_files;
mod show;

use anyhow::Result;

use super::{lifecycle, output::Format, review::PlanFlags, session::Session, wait::Wait};
use crate::{
    api::Addon,
    config::Name,
    operations::{AdoptAddon, RunAction},
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Install an offering from the catalog
    Install(change::Install),
    /// List the add-ons
    List(lifecycle::show::List),
    /// Show an add-on's settings, and its status on each cluster
    Show {
        /// The add-on's name
        name: Name,
        #[command(flatten)]
        format: Format,
    },
    /// Show an add-on's values on a cluster, and where each comes from. Secret values are masked
    Values(inspect::Values),
    /// Print the logs of an add-on's pods on a cluster. Secret values are masked
    Logs(inspect::Logs),
    /// Show what `addon upgrade` with the same flags would change on each cluster
    Diff(change::Diff),
    /// Change an add-on's version, preset, values or clusters, or those of every add-on that -l selects
    Upgrade(change::Upgrade),
    /// Run an action that the add-on's offering defines, such as replacing servers after an upgrade
    Run {
        /// The add-on's name
        name: Name,
        #[command(flatten)]
        action: RunAction,
        #[command(flatten)]
        review: PlanFlags,
    },
    /// Manage a released add-on again, or take over an existing Helm release
    Adopt {
        /// The add-on's name. It is also the name of the Helm release, unless you pass --release-name
        name: Name,
        #[command(flatten)]
        adopt: AdoptAddon,
        #[command(flatten)]
        review: PlanFlags,
        #[command(flatten)]
        wait: Wait,
    },
    #[command(flatten)]
    Lifecycle(lifecycle::Command),
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Install(install) => install.run(session).await,
            Self::List(list) => list.run(session, show::HEADER, show::row).await,
            Self::Show { name, format } => lifecycle::show::show(session, &name, format, show::lines).await,
            Self::Values(values) => values.run(session).await,
            Self::Logs(logs) => logs.run(session).await,
            Self::Diff(diff) => diff.run(session).await,
            Self::Upgrade(upgrade) => upgrade.run(session).await,
            Self::Run { name, action, review } => {
                session.run_planned_action::<Addon>(&name, "run", &action, &review).await
            }
            Self::Adopt { name, adopt, review, wait } => {
                lifecycle::adopt::<Addon>(session, &name, &adopt, &review, wait).await
            }
            Self::Lifecycle(command) => command.run::<Addon>(session).await,
        }
    }
}
