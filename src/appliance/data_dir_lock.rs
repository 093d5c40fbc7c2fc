//! Locks the data directory, so that only one process uses it at a time. The daemon and the commands that
//! change the directory call `lock`. This module also has the checks that those commands make first, such as
//! that the appliance exists and has not been ejected.

use std::{
    fs::{File, TryLockError},
    io::Write,
    time::Duration,
};

use anyhow::{Result, bail};

use super::state::State;
use crate::{
    config::DataDir,
    engine::{EngineKind, Identity},
    os::files::{self, IoContext, VersionedJson},
};

/// Locks the data directory until the returned file is dropped. The kernel releases the lock however the
/// process ends.
pub fn lock(data_dir: &DataDir) -> Result<File> {
    let path = data_dir.lock();
    files::create_private_dir(data_dir.root())?;
    let mut file = File::options().append(true).create(true).open(&path).io_context("open", &path)?;
    // Retry briefly, because `is_in_use` in another process holds the lock for an instant.
    let refused = |_: &u32| file.try_lock().is_err();
    (0..20).take_while(refused).for_each(|_| std::thread::sleep(Duration::from_millis(5)));
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => bail!(
            "another Moorage (process {}) is using {}; stop it first, or choose another --data-dir",
            files::read_text(&path)?.trim(),
            data_dir.root().display()
        ),
        Err(TryLockError::Error(error)) => Err(error).io_context("lock", &path)?,
    }
    file.set_len(0).and_then(|()| writeln!(file, "{}", std::process::id())).io_context("write", &path)?;
    Ok(file)
}

/// Returns the appliance's identity, or fails if the directory has no appliance.
pub fn existing_identity(data_dir: &DataDir) -> Result<Identity> {
    match Identity::load(&data_dir.identity())? {
        Some(identity) => Ok(identity),
        None => bail!(
            "there is no appliance in {}; start one with `moorage up`, or pass its --data-dir",
            data_dir.root().display()
        ),
    }
}

pub fn refuse_if_ejected(data_dir: &DataDir) -> Result<()> {
    if data_dir.ejected().exists() {
        bail!(
            "the cluster in {} has been ejected, and is no longer Moorage's. If that was cut short, run `moorage eject` again",
            data_dir.root().display()
        );
    }
    Ok(())
}

/// Fails if the appliance runs in an external cluster. `instead` tells the user what to do in that case.
pub fn require_own_engine(identity: &Identity, alternative: &str) -> Result<()> {
    if identity.engine == EngineKind::External {
        bail!("this daemon uses an external cluster, and has no engine of its own. {alternative}");
    }
    Ok(())
}

/// Fails if the appliance has moved to another cluster. Commands that need the controllers call this.
pub fn refuse_if_moved(state: &State) -> Result<()> {
    match &state.moved {
        Some(moved) => bail!("{moved}; run this where one of the daemons is, or see `moorage move --help`"),
        None => Ok(()),
    }
}

/// Fails if the daemon is running. Commands that need the data directory to themselves call this.
pub fn require_stopped(data_dir: &DataDir) -> Result<()> {
    if is_in_use(data_dir) {
        bail!(
            "the daemon is running; stop it first, for example with `systemctl stop moorage`. Pods keep running"
        );
    }
    Ok(())
}

/// Returns whether another process, normally the daemon, holds the lock.
pub fn is_in_use(data_dir: &DataDir) -> bool {
    File::open(data_dir.lock()).is_ok_and(|file| file.try_lock_shared().is_err())
}
