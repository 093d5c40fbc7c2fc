//! The appliance's own age key. Backups are encrypted to it unless the settings name other recipients. Marker
//! files beside the key record whether the appliance owner has saved a copy, so that `doctor` can warn if
//! there is none.

use std::{
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use age::secrecy::ExposeSecret;
use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

use crate::{
    config::{DataDir, StorageLocation},
    os::files::{self, IoContext},
    text,
};

/// The first line of the key file. It distinguishes a saved copy of an appliance's key from someone's
/// personal key, which a restore must not leave on the machine.
const HEADING: &str =
    "# The backup key of a Moorage appliance. Pass this file to `moorage restore --identity`.";
const MAX_FILE_BYTES: u64 = 1 << 20;
/// The names of empty marker files beside the key. CLI commands also write them, so they cannot be fields of
/// `State`.
const COPIED: &str = "copied";
const USED_OUTSIDE: &str = "used-outside";

/// The appliance's backup key, loaded from the data directory.
pub struct Key {
    directory: PathBuf,
    identity: age::pq::Identity,
}

/// Whether the key has a copy, and otherwise which backups would become unreadable if the data directory were
/// lost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyStatus {
    /// No backup has needed a key yet.
    Absent,
    /// The key has no copy, and every backup that needs it is also in the data directory.
    UsedInside,
    /// The key has no copy, and backups outside the data directory need it.
    UsedOutside,
    /// The appliance owner has saved a copy of the key.
    Copied,
}

pub fn path(data_dir: &DataDir) -> PathBuf {
    data_dir.backup_key().join("key.txt")
}

pub(super) fn is_readable(data_dir: &DataDir) -> bool {
    text::read(&path(data_dir), MAX_FILE_BYTES).is_ok_and(|text| parse(&text).is_some())
}

pub fn status(data_dir: &DataDir) -> KeyStatus {
    let has = |marker: &str| data_dir.backup_key().join(marker).exists();
    if !path(data_dir).exists() {
        KeyStatus::Absent
    } else if has(COPIED) {
        KeyStatus::Copied
    } else if has(USED_OUTSIDE) {
        KeyStatus::UsedOutside
    } else {
        KeyStatus::UsedInside
    }
}

/// Returns whether `place` is outside the data directory.
pub fn is_outside(place: &StorageLocation, data_dir: &DataDir) -> bool {
    match place {
        StorageLocation::Local(path) => {
            !canonical_ancestor(path).starts_with(canonical_ancestor(data_dir.root()))
        }
        StorageLocation::S3 { .. } => true,
    }
}

/// Returns the canonical form of the path's nearest existing ancestor.
fn canonical_ancestor(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
    absolute.ancestors().find_map(|ancestor| ancestor.canonicalize().ok()).unwrap_or(absolute)
}

/// Installs the key file that a restore used as this appliance's key. Does nothing if the machine already has
/// a key, or if the file is a personal key.
pub(super) fn install_saved_copy(saved: &Path, data_dir: &DataDir) -> Result<()> {
    let text = text::read(saved, MAX_FILE_BYTES)?;
    if let Some(identity) = parse(&text).filter(|_| text.starts_with(HEADING)) {
        let key = Key { directory: data_dir.backup_key(), identity };
        if key.store(&path(data_dir))? {
            key.mark_copied()?;
        }
    }
    Ok(())
}

fn parse(text: &str) -> Option<age::pq::Identity> {
    text.lines().find_map(|line| line.trim().parse().ok())
}

impl Key {
    /// Loads the key, and first generates one if there is none.
    pub fn open(data_dir: &DataDir) -> Result<Self> {
        let path = path(data_dir);
        let directory = data_dir.backup_key();
        if !path.exists() {
            Self { directory: directory.clone(), identity: age::pq::Identity::generate() }.store(&path)?;
        }
        let identity = parse(&text::read(&path, MAX_FILE_BYTES)?).with_context(|| {
            format!("{} is damaged; put your copy back, or remove it to get a new key", path.display())
        })?;
        Ok(Self { directory, identity })
    }

    /// Loads the key if there is one. Unlike [`Self::open`], this writes nothing.
    pub fn find(data_dir: &DataDir) -> Result<Option<Self>> {
        path(data_dir).exists().then(|| Self::open(data_dir)).transpose()
    }

    /// Writes the key, or returns false if one already exists. The daemon and a CLI command may call this
    /// concurrently.
    fn store(&self, path: &Path) -> Result<bool> {
        if path.exists() {
            return Ok(false);
        }
        files::create_private_dir(&self.directory)?;
        // Any existing markers describe an earlier key that was removed.
        for marker in [COPIED, USED_OUTSIDE] {
            files::remove(&self.directory.join(marker))?;
        }
        match self.write_new(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            written => Ok(written.map(|()| true)?),
        }
    }

    /// Writes the key durably with mode 0600. Fails if the file exists.
    fn write_new(&self, path: &Path) -> files::Result<()> {
        let write = || {
            let mut staged = NamedTempFile::new_in(files::parent_of(path))?;
            writeln!(staged, "{}", self.file_text())?;
            staged.as_file().sync_all()?;
            staged.persist_noclobber(path)?;
            std::fs::File::open(files::parent_of(path))?.sync_all()
        };
        write().io_context("write", path)
    }

    /// Returns the secret key in the file format of `age-keygen`.
    pub fn file_text(&self) -> String {
        format!("{HEADING}\n{}", self.identity.to_string().expose_secret())
    }

    pub fn recipient(&self) -> String {
        self.identity.to_public().to_string()
    }

    /// Saves a copy of the key outside the data directory.
    pub fn save_to(&self, file: &Path, data_dir: &DataDir) -> Result<()> {
        Self::check_destination(Some(self), file, data_dir)?;
        if !file.exists() {
            self.write_new(file)?;
        }
        Ok(self.mark_copied()?)
    }

    /// Fails if `key` may not be saved to the file. It is `None` if it has not been generated yet. A different
    /// file is never overwritten, because it may be the only copy of another key.
    pub fn check_destination(key: Option<&Self>, file: &Path, data_dir: &DataDir) -> Result<()> {
        if !is_outside(&StorageLocation::Local(file.into()), data_dir) {
            bail!("{} would be lost together with the data directory; choose another place", file.display());
        }
        match files::if_present(text::read(file, MAX_FILE_BYTES))? {
            Some(text) if key.is_none_or(|key| text.trim_end() != key.file_text()) => {
                bail!("{} exists, and is not this key; choose another name", file.display())
            }
            _ => Ok(()),
        }
    }

    pub fn mark_copied(&self) -> files::Result<()> {
        files::write_durably(&self.directory.join(COPIED), "")
    }

    pub(super) fn mark_used_outside(&self) -> files::Result<()> {
        files::write_durably(&self.directory.join(USED_OUTSIDE), "")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_generated_once_and_only_a_saved_copy_is_installed() {
        let directory = tempfile::tempdir().unwrap();
        let [first, second] = ["first", "second"].map(|name| DataDir::new(directory.path().join(name)));
        assert_eq!(status(&first), KeyStatus::Absent);
        let key = Key::open(&first).unwrap();
        assert_eq!(Key::open(&first).unwrap().recipient(), key.recipient());
        assert_eq!(status(&first), KeyStatus::UsedInside);
        key.mark_used_outside().unwrap();
        assert_eq!(status(&first), KeyStatus::UsedOutside);

        let personal = directory.path().join("personal");
        files::write(&personal, age::pq::Identity::generate().to_string().expose_secret()).unwrap();
        assert!(key.save_to(&personal, &first).is_err());
        assert!(key.save_to(&first.root().join("copy"), &first).is_err());
        assert_eq!(status(&first), KeyStatus::UsedOutside);
        let saved = directory.path().join("saved");
        key.save_to(&saved, &first).unwrap();
        assert_eq!(status(&first), KeyStatus::Copied);

        install_saved_copy(&personal, &second).unwrap();
        assert_eq!(status(&second), KeyStatus::Absent);
        install_saved_copy(&saved, &second).unwrap();
        assert_eq!(status(&second), KeyStatus::Copied);
        assert_eq!(Key::open(&second).unwrap().recipient(), key.recipient());

        files::remove(&path(&first)).unwrap();
        Key::open(&first).unwrap();
        assert_eq!(status(&first), KeyStatus::UsedInside);
    }
}
