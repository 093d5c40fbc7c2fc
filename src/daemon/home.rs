//! Taking possession of a data directory.

use std::{
    fs::{File, TryLockError},
    io::Write,
    time::Duration,
};

use anyhow::{Result, bail};
use tracing::warn;

use crate::{
    config::{DataDir, EngineChoice, Settings},
    engine::Identity,
    support::files::{self, Doing, Stamped},
};

/// Held until the file is dropped. The kernel frees it however the process ends.
pub(super) fn lock(data_dir: &DataDir) -> Result<File> {
    let path = data_dir.lock();
    files::create_private_dir(data_dir.root())?;
    let mut file = File::options().append(true).create(true).open(&path).doing("open", &path)?;
    // A command that asks whether the daemon runs holds the lock for an instant.
    let refused = |_: &u32| file.try_lock().is_err();
    (0..20).take_while(refused).for_each(|_| std::thread::sleep(Duration::from_millis(5)));
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => bail!(
            "another Moorage (process {}) is using {}; stop it first, or choose another --data-dir",
            files::read_text(&path)?.trim(),
            data_dir.root().display()
        ),
        Err(TryLockError::Error(error)) => Err(error).doing("lock", &path)?,
    }
    file.set_len(0).and_then(|()| writeln!(file, "{}", std::process::id())).doing("write", &path)?;
    Ok(file)
}

/// The identity of an appliance that exists.
pub fn existing(data_dir: &DataDir) -> Result<Identity> {
    match Identity::load(&data_dir.identity())? {
        Some(identity) => Ok(identity),
        None => bail!(
            "there is no appliance in {}; start one with `moorage up`, or pass its --data-dir",
            data_dir.root().display()
        ),
    }
}

/// The appliance's identity, which the first start makes.
pub(super) fn identity(settings: &Settings) -> Result<Identity> {
    let data_dir = &settings.data_dir;
    let Some(identity) = Identity::load(&data_dir.identity())? else {
        // `reset` removes these, so they must be ours.
        if let Some(taken) = data_dir.contents().iter().find(|path| path.exists()) {
            bail!(
                "{} exists, but its folder is not an appliance; choose an empty --data-dir",
                taken.display()
            );
        }
        if settings.engine == EngineChoice::Auto {
            warn!(
                "this build has no k3s engine, so the upstream one is used; pass --engine upstream to say so"
            );
        }
        let identity = Identity::new(settings);
        identity.save(&data_dir.identity())?;
        return Ok(identity);
    };
    if identity.network != settings.network && !data_dir.admin_kubeconfig().exists() {
        // It has never got as far as an API server, so nothing has an address yet.
        let identity = Identity { network: settings.network, ..identity };
        identity.save(&data_dir.identity())?;
        return Ok(identity);
    } else if identity.network != settings.network {
        let (pods, services) = (identity.network.pods, identity.network.services);
        bail!(
            "this appliance has podCidr {pods} and serviceCidr {services}, which cannot change; set those, or start over with `moorage reset`"
        );
    }
    Ok(identity)
}

/// Whether a daemon holds the lock.
pub fn is_in_use(data_dir: &DataDir) -> bool {
    File::open(data_dir.lock()).is_ok_and(|file| file.try_lock_shared().is_err())
}
