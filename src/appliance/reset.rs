//! Removes an appliance, for `moorage reset`. It stops leftover processes, has `engine` undo its changes to
//! the host, and deletes the appliance's files.

use std::path::PathBuf;

use anyhow::Result;

use super::data_dir_lock;
use crate::{
    config::{DataDir, Settings},
    engine::{self, Identity, supervisor},
    os::files,
};

/// Removes the appliance, but keeps backups and files that Moorage did not create. The identity is deleted
/// last, so that an interrupted reset can be run again.
pub async fn reset(settings: &Settings) -> Result<()> {
    let data_dir = &settings.data_dir;
    let identity = data_dir_lock::existing_identity(data_dir)?;
    data_dir_lock::refuse_if_ejected(data_dir)?;
    let _lock = data_dir_lock::lock(data_dir)?;
    supervisor::stop_orphans(data_dir).await?;
    engine::tear_down(settings, &identity).await?;
    for path in paths_to_remove(data_dir, &identity) {
        files::remove(&path)?;
    }
    // These stay if they still have other files.
    for directory in identity.k3s_dir.as_deref().into_iter().chain([data_dir.root()]) {
        let _ = std::fs::remove_dir(directory);
    }
    Ok(())
}

/// Returns the files and directories that a reset deletes, in that order. Some of them may not exist.
pub fn paths_to_remove(data_dir: &DataDir, identity: &Identity) -> Vec<PathBuf> {
    let in_k3s_dir =
        |directory: &PathBuf| ["server", "agent", "data", "storage"].map(|name| directory.join(name));
    let of_k3s = identity.k3s_dir.iter().flat_map(in_k3s_dir);
    of_k3s
        .chain(data_dir.contents())
        .chain([data_dir.volumes(), data_dir.identity(), data_dir.lock()])
        .collect()
}
