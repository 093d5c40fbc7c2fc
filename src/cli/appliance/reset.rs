//! `moorage reset`: asks for confirmation, and has `appliance::reset` remove the appliance.

use anyhow::Result;

use crate::{
    appliance::{self, data_dir_lock},
    cli::confirmation::Confirmation,
    config::{DataDir, Settings},
    engine::Identity,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Reset {
    /// List what would be deleted, without changing anything
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    confirmation: Confirmation,
}

impl Reset {
    pub async fn run(self, settings: &Settings) -> Result<()> {
        let identity = data_dir_lock::existing_identity(&settings.data_dir)?;
        if self.dry_run {
            return describe(&settings.data_dir, &identity);
        }
        let place = settings.data_dir.root().display();
        self.confirmation.ask(&format!(
            "This removes appliance {} in {place}, with all of its pods, volumes and data.\nWhat it installed on other clusters keeps running.",
            identity.id
        ))?;
        appliance::reset(settings).await?;
        say!(
            "Removed the appliance in {place}. Any backups and their key are still in that directory.\nDownloaded programs are still in {}.",
            settings.cache_dir.display()
        );
        Ok(())
    }
}

/// Prints what a reset would do. A running daemon is reported last, so that the list can be read before the
/// daemon is stopped.
fn describe(data_dir: &DataDir, identity: &Identity) -> Result<()> {
    data_dir_lock::refuse_if_ejected(data_dir)?;
    say!("Would stop the pods of appliance {}, undo its changes to this machine, and delete:", identity.id);
    for path in appliance::paths_to_remove(data_dir, identity).iter().filter(|path| path.exists()) {
        say!("  {}", path.display());
    }
    say!("Backups, their key and what runs on other clusters would stay. Nothing was changed.");
    data_dir_lock::require_stopped(data_dir)
}
