//! The flags of `moorage up`, and its dry run, which makes the checks of `moorage doctor`. `cli::execute`
//! starts the daemon.

use anyhow::Result;

use super::doctor;
use crate::{
    appliance::data_dir_lock,
    config::{Settings, SettingsLayer},
    engine::Identity,
    os::files::VersionedJson,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Up {
    /// Check the settings and this machine as `moorage doctor` does, without starting anything
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub layer: SettingsLayer,
}

pub(in crate::cli) async fn dry_run(settings: &Settings) -> Result<()> {
    let data_dir = &settings.data_dir;
    data_dir_lock::refuse_if_ejected(data_dir)?;
    data_dir_lock::require_stopped(data_dir)?;
    let findings = doctor::run_checks(settings).await?;
    doctor::describe(&findings);
    doctor::require_no_failure(&findings)?;
    let appliance = match Identity::load(&data_dir.identity())? {
        Some(identity) => format!("start appliance {}", identity.id),
        None => "create an appliance".into(),
    };
    say!("\nWould {appliance} in {}. Nothing was changed.", data_dir.root().display());
    Ok(())
}
