//! Takes backups. A backup is one file with everything needed to recreate the appliance, except the data in
//! its volumes. The daemon takes backups on a schedule, on request, and before an upgrade or an eject.
//!
//! `archive` is the file format, `key` is the encryption key, `storage` reads and writes directories and S3,
//! and `restore` restores a backup.

mod archive;
pub mod key;
pub mod restore;
pub mod storage;

use std::{
    collections::BTreeSet,
    fmt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use archive::Recipients;
use jiff::Timestamp;
use key::Key;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{RunningAppliance, state::BackedUp};
use crate::{
    clusters::{self, Connection, Query},
    concurrency::blocking,
    config::{BackupSection, DataDir, EngineVersion, StorageLocation},
    crypto::digest::Digest,
    engine::{Identity, datastore::Datastore, k3s::NODE_PASSWORD, pki},
    journal::Entry,
    manifest::Fields,
    os::{
        disk,
        files::{self, VersionedJson},
    },
    time,
};

const CONTENTS: &str = "backup.json";
const SNAPSHOT: &str = "datastore";
const JOURNAL: &str = "journal.json";
const SETTINGS: &str = "settings.toml";
const REGISTRIES: &str = "registries";
const MAX_VOLUMES: usize = 10_000;
const KEPT_BEFORE_CHANGES: usize = 2;

/// The keys that a backup is encrypted to.
#[derive(Clone, Debug, PartialEq)]
pub enum Encryption {
    /// The appliance's own key, from `key`.
    OwnKey,
    /// The age public keys that the appliance owner has given.
    PublicKeys(Vec<String>),
    None,
}

impl Encryption {
    pub fn of(settings: &BackupSection) -> Self {
        if settings.uses_own_key() {
            Self::OwnKey
        } else if settings.encrypt {
            Self::PublicKeys(settings.encrypt_to.clone())
        } else {
            Self::None
        }
    }
}

/// The description of a backup, which is the first file in its archive.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Contents {
    /// The version of Moorage that wrote the backup.
    pub moorage: String,
    pub taken: Timestamp,
    pub appliance: Identity,
    pub version: EngineVersion,
    pub epoch: u64,
    pub cluster_id: String,
    /// The total uncompressed size of the backup's other files.
    pub bytes: u64,
    /// Whether the backup contains the datastore. An external datastore is not backed up.
    pub has_datastore: bool,
    /// The PersistentVolumes that existed. The backup does not contain their data.
    pub volumes: Vec<Volume>,
    applied: BTreeSet<Digest>,
}

impl VersionedJson for Contents {
    const FORMAT: u32 = 1;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Volume {
    pub name: String,
    pub claim: Option<String>,
    pub capacity: String,
    /// The volume's directory, if it is on the appliance's own disk.
    pub path: Option<String>,
}

impl fmt::Display for Volume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.claim.as_ref().unwrap_or(&self.name), self.capacity)?;
        self.path.iter().try_for_each(|path| write!(f, " in {path}"))
    }
}

/// The journal's entries, as a backup stores them.
#[derive(Serialize, Deserialize)]
struct History {
    entries: Vec<Entry>,
}

impl VersionedJson for History {
    const FORMAT: u32 = 1;
}

/// Lists the appliance's PersistentVolumes.
pub async fn volumes(api: &Connection) -> Result<Vec<Volume>, clusters::Error> {
    let describe = |volume: &serde_json::Value| Volume {
        name: volume.text("/metadata/name").into(),
        claim: volume["spec"]
            .get("claimRef")
            .map(|claim| format!("{}/{}", claim.text("/namespace"), claim.text("/name"))),
        capacity: volume.text("/spec/capacity/storage").into(),
        path: ["local", "hostPath"]
            .iter()
            .find_map(|kind| Some(volume["spec"][kind]["path"].as_str()?.into())),
    };
    Ok(api.list(&Query::all("v1", "PersistentVolume"), MAX_VOLUMES).await?.iter().map(describe).collect())
}

/// Returns the files that a backup copies unchanged. Each pair is a name in the archive and a path on the
/// machine.
fn copied_files(data_dir: &DataDir, identity: &Identity) -> Vec<(&'static str, PathBuf)> {
    let mut all = vec![("pki", data_dir.pki()), ("charts", data_dir.charts())];
    if let Some(directory) = &identity.k3s_dir {
        all.push(("k3s/token", directory.join("server/token")));
        all.push(("k3s/manifests", directory.join("server/manifests")));
        all.push(("k3s/node-password", NODE_PASSWORD.into()));
    }
    all
}

/// Fails unless there is room to assemble a backup. Returns its estimated size before compression.
async fn require_scratch_space(datastore: &Datastore, data_dir: &DataDir) -> Result<u64> {
    let estimate = datastore.usage().await.bytes + files::size(&data_dir.charts());
    disk::require_free_space("the backup", 2 * estimate, &data_dir.scratch())?;
    Ok(estimate)
}

/// Makes the checks that [`take`] begins with, and writes nothing. Returns the backup's estimated size before
/// compression.
pub async fn check(
    appliance: RunningAppliance<'_>,
    place: &StorageLocation,
    encryption: &Encryption,
) -> Result<u64> {
    let data_dir = &appliance.settings.data_dir;
    match encryption {
        Encryption::OwnKey => drop(Key::find(data_dir)?),
        Encryption::PublicKeys(keys) => drop(Recipients::parse(keys)?),
        Encryption::None => {}
    }
    let estimate = require_scratch_space(appliance.datastore, data_dir).await?;
    storage::check(place, &data_dir.scratch(), estimate)?;
    Ok(estimate)
}

/// Takes a backup of the running appliance and writes it to `place`.
pub async fn take(
    appliance: RunningAppliance<'_>,
    journal: Vec<Entry>,
    place: &StorageLocation,
    encryption: &Encryption,
) -> Result<Contents> {
    let RunningAppliance { settings, identity, state, datastore, api } = appliance;
    let recipients = recipients(encryption, place, &settings.data_dir)?;
    let scratch = settings.data_dir.scratch();
    let estimate = require_scratch_space(datastore, &settings.data_dir).await?;
    files::create_private_dir(&scratch)?;
    let mut staged = storage::stage(place, &scratch, estimate)?;
    let staging_dir = tempfile::tempdir_in(&scratch)?;
    let directory = staging_dir.path().to_owned();

    // Take the snapshot first. A chart is kept for an hour after its last use, so every chart that the
    // snapshot names still exists when the charts are copied.
    let taken = time::now();
    datastore.snapshot(&directory.join(SNAPSHOT)).await?;
    let mut wanted = copied_files(&settings.data_dir, identity);
    wanted.push((REGISTRIES, settings.data_dir.registries()));
    // k3s regenerates these from the datastore and the token. They are included only for manual recovery.
    let keys = |k3s: &Path| [("k3s/tls", k3s.join("server/tls")), ("k3s/cred", k3s.join("server/cred"))];
    wanted.extend(identity.k3s_dir.as_deref().map(keys).into_iter().flatten());
    for (name, path) in wanted.into_iter().filter(|(_, path)| path.exists()) {
        let copy = directory.join(name);
        blocking(move || files::copy(&path, &copy)).await?;
    }
    files::remove(&pki::issued_dir(&directory.join("pki")))?;
    files::write(&directory.join(SETTINGS), settings.for_another_machine()?)?;
    History { entries: journal }.save(&directory.join(JOURNAL))?;
    let contents = Contents {
        moorage: env!("CARGO_PKG_VERSION").into(),
        taken,
        appliance: identity.clone(),
        version: state.version,
        epoch: state.epoch,
        cluster_id: api.cluster_id().await?,
        bytes: files::size(&directory),
        has_datastore: !matches!(datastore, Datastore::External),
        volumes: volumes(api).await?,
        applied: state.applied.clone(),
    };
    contents.save(&directory.join(CONTENTS))?;

    let written = blocking(move || {
        archive::write(&directory, CONTENTS, &recipients, staged.as_file_mut()).map(|()| staged)
    });
    async { storage::put(written.await?, place).await }
        .await
        .with_context(|| format!("cannot write {place}"))?;
    Ok(contents)
}

fn recipients(encryption: &Encryption, place: &StorageLocation, data_dir: &DataDir) -> Result<Recipients> {
    match encryption {
        Encryption::OwnKey => {
            let key = Key::open(data_dir)?;
            if key::is_outside(place, data_dir) {
                key.mark_used_outside()?;
            }
            Recipients::parse(&[key.recipient()])
        }
        Encryption::PublicKeys(keys) => Recipients::parse(keys),
        Encryption::None => Recipients::parse(&[]),
    }
}

/// Returns the name for a new backup in a series. The names within a series sort by age.
pub fn file_name(series: &str, encryption: &Encryption) -> String {
    let extension = if *encryption == Encryption::None { "tar.zst" } else { "tar.zst.age" };
    format!("{series}-{}.{extension}", time::now().strftime("%Y%m%dT%H%M%SZ"))
}

/// Adds a backup to a series in a directory. The series' oldest backups are deleted only after that has
/// succeeded.
async fn add_to_series(
    series: &str,
    directory: &StorageLocation,
    keep: usize,
    appliance: RunningAppliance<'_>,
    journal: Vec<Entry>,
) -> Result<StorageLocation> {
    let encryption = Encryption::of(&appliance.settings.backup);
    let name = file_name(series, &encryption);
    take(appliance, journal, &directory.join(&name), &encryption).await?;
    for expired in expired(storage::list(directory).await?, series, &name, keep) {
        storage::delete(&directory.join(&expired)).await?;
    }
    Ok(directory.join(&name))
}

/// Returns the names to delete so that the series has `keep` backups. `newest` is always kept, even if its
/// name sorts earlier because the clock was set back.
fn expired(mut names: Vec<String>, series: &str, newest: &str, keep: usize) -> Vec<String> {
    let is_in_series = |name: &str| {
        let rest = name.strip_prefix(series).and_then(|rest| rest.strip_prefix('-')?.split_once("Z."));
        rest.is_some_and(|(time, extension)| {
            time.len() == 15 && matches!(extension, "tar.zst" | "tar.zst.age")
        })
    };
    names.retain(|name| is_in_series(name) && name != newest);
    names.sort();
    names.truncate((names.len() + 1).saturating_sub(keep));
    names
}

/// Takes the backup that the `backup` settings schedule, and deletes expired ones.
pub async fn take_scheduled(appliance: RunningAppliance<'_>, journal: Vec<Entry>) -> Result<BackedUp> {
    let schedule = &appliance.settings.backup;
    let series = format!("scheduled-{}", appliance.identity.id);
    let directory =
        schedule.to.clone().unwrap_or(StorageLocation::Local(appliance.settings.data_dir.backups()));
    let place = add_to_series(&series, &directory, schedule.keep.get(), appliance, journal).await?;
    Ok(BackedUp { time: time::now(), place: place.to_string() })
}

/// Takes a backup before a risky change. The backup goes in the data directory, so that restoring it needs no
/// network.
pub async fn take_before(
    change: &str,
    appliance: RunningAppliance<'_>,
    journal: Vec<Entry>,
) -> Result<PathBuf> {
    let directory = StorageLocation::Local(appliance.settings.data_dir.backups());
    let series = format!("before-{change}-{}", appliance.identity.id);
    Ok(add_to_series(&series, &directory, KEPT_BEFORE_CHANGES, appliance, journal).await?.to_string().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_oldest_of_the_series_expire() {
        let name = |series: &str, day: u32| format!("{series}-2026010{day}T000000Z.tar.zst");
        let others =
            [name("other", 1), "daily-notes.txt".into(), name("daily", 1) + ".mine", name("daily-b", 1)];
        let all = [&others[..], &[1, 3, 2, 4].map(|day| name("daily", day))].concat();
        assert_eq!(expired(all.clone(), "daily", &name("daily", 4), 2), [1, 2].map(|day| name("daily", day)));
        assert_eq!(
            expired(all.clone(), "daily", &name("daily", 1), 1),
            [2, 3, 4].map(|day| name("daily", day))
        );
        assert!(expired(all, "daily", &name("daily", 4), 9).is_empty());
    }
}
