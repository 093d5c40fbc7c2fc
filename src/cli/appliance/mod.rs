//! The commands about the appliance itself, which run on its machine. This file has the small ones: `fetch`,
//! `kubeconfig`, `kubectl` and `helm`. Most of the work is done by `crate::appliance`.
//!
//! - `up`, `reset`: running the daemon, and removing the appliance.
//! - `status`, `doctor`: health, diagnosis and support bundles.
//! - `backup`, `confirm`: backing up, restoring, compacting, and ending read-only mode after a restore.
//! - `upgrade`: upgrading the engine.
//! - `bundle`: downloading everything for an installation without a network.
//! - `relocate`: `moorage move`, to an external cluster.
//! - `eject`: leaving Moorage for plain systemd units.

pub(super) mod backup;
pub(super) mod bundle;
pub(super) mod confirm;
pub(super) mod doctor;
pub(super) mod eject;
pub(super) mod relocate;
pub(super) mod reset;
pub(super) mod status;
pub(super) mod up;
pub(super) mod upgrade;

use std::{ffi::OsString, os::unix::process::CommandExt};

use anyhow::{Context, Result};

use super::local_session::LocalSession;
use crate::{
    appliance::{data_dir_lock, first_start, state::State},
    config::{Program, Settings},
    engine::{self, EngineKind},
    programs::Verification,
};

/// Downloads the programs that the engine needs, and verifies the digests of those already in the cache.
pub(super) async fn fetch(settings: &Settings) -> Result<()> {
    let own = data_dir_lock::existing_identity(&settings.data_dir).ok().filter(|identity| {
        settings.engine_version.is_none()
            && first_start::named_engine(settings).is_none_or(|named| named == identity.engine)
    });
    if own.as_ref().map(|identity| identity.engine).or(first_start::named_engine(settings))
        == Some(EngineKind::External)
    {
        engine::required_clients().ensure_installed(settings, Verification::Digests).await?;
        say!("helm and kubectl are downloaded to {} and verified.", settings.cache_dir.display());
        return Ok(());
    }
    let version = match own {
        Some(_) => State::of(&settings.data_dir)?.version,
        None => first_start::choose_version(settings).await,
    };
    engine::required_programs(settings, version).ensure_installed(settings, Verification::Digests).await?;
    say!(
        "The programs for engine version {version} are downloaded to {} and verified.",
        settings.cache_dir.display()
    );
    Ok(())
}

pub(super) fn kubeconfig(local: &LocalSession) -> Result<()> {
    say!("{}", local.api().credentials().clone().at(local.contact.server.clone()).to_kubeconfig("moorage"));
    Ok(())
}

/// Replaces this process with the bundled kubectl or helm. Returns only if the program cannot be started.
pub(super) fn exec_bundled(
    program: Program,
    local: &LocalSession,
    namespace: Option<&str>,
    arguments: &[OsString],
) -> Result<()> {
    let path = if program == Program::Helm { &local.contact.helm } else { &local.contact.kubectl };
    let mut command = std::process::Command::new(path);
    command.env("KUBECONFIG", local.settings.data_dir.admin_kubeconfig());
    command.args(namespace.map(|namespace| format!("--namespace={namespace}"))).args(arguments);
    Err(command.exec()).with_context(|| format!("cannot run {}", path.display()))
}
