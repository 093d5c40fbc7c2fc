//! How full a disk is, and whether something fits on it.

use std::path::{Path, PathBuf};

use indicatif::HumanBytes;

/// Always left free, so that the datastore can go on writing.
const RESERVE: u64 = 256 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Disk {
    pub free: u64,
    pub total: u64,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{what} would not fit: it needs {} in {}, with {} to spare, and {} is free; make room first",
    HumanBytes(*needed), place.display(), HumanBytes(RESERVE), HumanBytes(*free)
)]
pub struct NoRoom {
    what: &'static str,
    place: PathBuf,
    needed: u64,
    free: u64,
}

impl Disk {
    /// The disk that a path is on, or will be on.
    pub fn of(path: &Path) -> Option<Self> {
        let found =
            std::path::absolute(path).ok()?.ancestors().find_map(|path| rustix::fs::statvfs(path).ok())?;
        Some(Self { free: found.f_bavail * found.f_frsize, total: found.f_blocks * found.f_frsize })
            .filter(|disk| disk.total > 0)
    }

    pub fn percent_used(self) -> u64 {
        100 - self.free * 100 / self.total
    }
}

pub fn require_room(what: &'static str, needed: u64, place: &Path) -> Result<(), NoRoom> {
    match Disk::of(place) {
        Some(Disk { free, .. }) if free < needed.saturating_add(RESERVE) => {
            Err(NoRoom { what, place: place.into(), needed, free })
        }
        _ => Ok(()),
    }
}
