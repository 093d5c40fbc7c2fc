//! Removes an appliance, and undoes what it did to the host.

use anyhow::Result;

use super::home;
use crate::{
    config::Settings,
    engine::{Engine, Error, Identity, WithEngine, supervisor},
    support::files,
};

/// The identity goes last, so that a reset which is cut short can be run again. Others' files in the folder stay.
pub async fn reset(settings: &Settings) -> Result<()> {
    let data_dir = &settings.data_dir;
    let identity = home::existing(data_dir)?;
    let _lock = home::lock(data_dir)?;
    supervisor::stop_orphans(data_dir).await?;
    identity.engine.dispatch(Undo(settings, &identity)).await?;
    for path in data_dir.contents().into_iter().chain([data_dir.identity(), data_dir.lock()]) {
        files::remove(&path)?;
    }
    let _ = std::fs::remove_dir(data_dir.root());
    Ok(())
}

struct Undo<'a>(&'a Settings, &'a Identity);

impl WithEngine for Undo<'_> {
    type Output = Result<(), Error>;

    async fn with<E: Engine>(self) -> Self::Output {
        E::undo(self.0, self.1).await
    }
}
