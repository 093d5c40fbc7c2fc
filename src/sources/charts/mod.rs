//! Fetches Helm charts and caches them in the data directory. Callers pass a package to [`Store::get`] and
//! receive a [`Chart`]. The cache holds one archive for each chart id, and one pointer file for each chart
//! source, which contains that id.
//!
//! - `chart`: a chart's files in memory, with its default values and CRDs.
//! - `directory`: packs a chart from a local directory.
//! - `discovery`: finds the newest version and the digest of a chart that no Offering has yet.
//! - `oci`: pulls a chart from an OCI registry.
//! - `repository`: pulls a chart from a Helm repository.

mod chart;
mod directory;
mod discovery;
mod oci;
mod repository;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

pub use chart::Chart;
pub use discovery::{Discovered, discover};
use url::Url;

use super::retention;
use crate::{
    api::{ChartSource, Package},
    concurrency::{blocking, singleflight::Singleflight},
    crypto::digest::Digest,
    download::{Login, http, offline, registry},
    embedded,
    os::files::{self, IoContext},
    plan::appliance::garbage_collection::{FilesInUse, Item, Scope, StoredFile},
    text::suggest,
};

const MAX_ARCHIVE_BYTES: u64 = 20 << 20;
const POINTERS: &str = "sources";
const FETCH_TIMEOUT: Duration = Duration::from_mins(5);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] files::Error),
    #[error(transparent)]
    Http(#[from] http::Error),
    #[error(transparent)]
    Registry(#[from] registry::Error),
    #[error("it is not a Helm chart")]
    Malformed(#[source] io::Error),
    #[error("{0}")]
    Source(String),
}

/// The parsed and validated location of a chart.
#[derive(Debug)]
pub enum Location {
    Registry { repository: String, version: String },
    Repository { url: Url, name: String, version: String },
    Archive(Url),
    File(PathBuf),
    Bundle(String),
}

impl Location {
    pub fn of(package: &Package) -> Result<Self, Error> {
        let ChartSource { url, name, version: stated, .. } = source_of(package)?;
        let version = stated.clone().unwrap_or_else(|| package.version.clone());
        let invalid = |why: &str| Error::Source(format!("chart.url is not valid: {why}"));
        let parsed = Url::parse(url).map_err(|error| invalid(&error.to_string()))?;
        let rest = url.split_once("://").map_or("", |(_, rest)| rest).trim_end_matches('/');
        match (parsed.scheme(), name) {
            ("oci", name) => {
                let repository = oci::with_name(rest, name.as_deref());
                let tagged = oci::tagged_version(&repository).filter(|_| stated.is_none());
                Ok(Self::Registry { repository, version: tagged.unwrap_or(version) })
            }
            ("http" | "https", _) if !repository::is_repository(&parsed) => Ok(Self::Archive(parsed)),
            ("http" | "https", Some(name)) => {
                Ok(Self::Repository { url: parsed, name: name.clone(), version })
            }
            ("http" | "https", None) => {
                Err(invalid("it does not end in .tgz, and a repository needs chart.name"))
            }
            ("file", _) => {
                parsed.to_file_path().map(Self::File).map_err(|()| invalid("write file:///absolute/path"))
            }
            ("bundle", _) => Ok(Self::Bundle(rest.into())),
            _ => Err(invalid("it must start with oci://, https://, http://, file:// or bundle://")),
        }
    }

    pub fn is_remote(&self) -> bool {
        !matches!(self, Self::File(_) | Self::Bundle(_))
    }
}

/// The chart cache on disk. A remote chart is downloaded once, because a published version never changes. A
/// local chart is read again on every call.
#[derive(Clone)]
pub struct Store {
    directory: PathBuf,
    /// Reads in progress, by pointer file. All of an add-on's Installations request its chart at the same
    /// time.
    reads: Arc<Singleflight<PathBuf, Chart>>,
}

impl Store {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, reads: Arc::default() }
    }

    /// Returns the path of the cached archive with this chart id.
    pub fn archive(&self, id: &str) -> PathBuf {
        self.directory.join(format!("{id}.tgz"))
    }

    /// Returns the path of the file that contains the id of the chart last read from this package's source.
    fn pointer(&self, package: &Package) -> PathBuf {
        self.directory.join(POINTERS).join(pointer_name(package))
    }

    /// Lists the cached archives and pointer files, for garbage collection.
    pub fn list(&self) -> files::Result<Vec<StoredFile>> {
        let digest = |name: &str| retention::is_digest(name).then(|| name.to_owned());
        let archive = |name: &str| digest(name.strip_suffix(".tgz")?).map(Item::Chart);
        let pointer = |name: &str| digest(name).map(Item::ChartPointer);
        let mut stored = retention::list(&self.directory, &Scope::Charts, archive)?;
        stored.extend(retention::list(&self.directory.join(POINTERS), &Scope::Charts, pointer)?);
        Ok(stored)
    }

    /// Adds to `needs` the chart that each needed pointer file refers to.
    pub fn follow_pointers(&self, needs: &mut FilesInUse) {
        let mut charts = Vec::new();
        for item in needs.items.keys() {
            let Item::ChartPointer(name) = item else { continue };
            match files::if_present(files::read_text(&self.directory.join(POINTERS).join(name))) {
                Ok(None) => {}
                Ok(Some(id)) if retention::is_digest(&id) => charts.push((Item::Chart(id), Scope::Charts)),
                // The pointer is damaged. It is rewritten when its chart is next read.
                _ => drop(needs.unknown.insert(Scope::Charts)),
            }
        }
        needs.items.extend(charts);
    }

    fn read_pointer(&self, package: &Package) -> Option<String> {
        let pointer = self.pointer(package);
        retention::mark_used(&pointer);
        files::read_text(&pointer).ok()
    }

    /// Returns the id of a remote chart that is already cached, without opening its archive.
    pub fn cached_id(&self, package: &Package) -> Option<String> {
        Location::of(package).ok().filter(Location::is_remote)?;
        self.read_pointer(package).filter(|id| retention::mark_used(&self.archive(id)))
    }

    /// Returns the chart that was last read from this package's source, if the cached copy is intact.
    pub async fn cached(&self, package: &Package) -> Option<Chart> {
        self.by_id(self.read_pointer(package)?).await
    }

    fn read_cached_archive(&self, package: &Package) -> Option<Vec<u8>> {
        std::fs::read(self.archive(&files::read_text(&self.pointer(package)).ok()?)).ok()
    }

    /// Returns the cached chart with this id, if its files still match the id.
    pub async fn by_id(&self, id: String) -> Option<Chart> {
        let path = self.archive(&id);
        retention::mark_used(&path);
        blocking(move || Chart::unpack(&std::fs::read(path).ok()?).ok().filter(|chart| chart.id() == id))
            .await
    }

    /// Returns the package's chart, and fetches and caches it if necessary.
    pub async fn get(&self, package: &Package, login: &Login) -> Result<Chart, Error> {
        self.reads.read(self.pointer(package), self.read(package, login)).await
    }

    async fn read(&self, package: &Package, login: &Login) -> Result<Chart, Error> {
        let location = Location::of(package)?;
        // If a local chart has been moved away, use the cached copy, so that a running add-on does not fail.
        let is_gone = matches!(&location, Location::File(path) if !path.exists());
        if (location.is_remote() || is_gone)
            && let Some(chart) = self.cached(package).await
        {
            return Ok(chart);
        }
        let archive = match Self::new(offline::charts())
            .read_cached_archive(package)
            .filter(|_| location.is_remote())
        {
            Some(packaged) => packaged,
            None => tokio::time::timeout(FETCH_TIMEOUT, fetch(location, source_of(package)?, login))
                .await
                .map_err(|_| Error::Source(format!("the download took over {FETCH_TIMEOUT:?}")))??,
        };
        check_digest(source_of(package)?.digest.as_deref(), &archive, "chart.digest")?;

        let store = self.clone();
        let pointer = self.pointer(package);
        blocking(move || {
            let chart = Chart::unpack(&archive).map_err(Error::Malformed)?;
            let id = chart.id();
            for (path, content) in [(store.archive(&id), archive), (pointer, id.into_bytes())] {
                retention::mark_used(&path);
                if std::fs::read(&path).ok().as_ref() != Some(&content) {
                    files::write_durably(&path, content)?;
                }
            }
            Ok(chart)
        })
        .await
    }
}

/// Returns the name of a package's pointer file, which is a digest of the chart's address and version.
pub fn pointer_name(package: &Package) -> String {
    let ChartSource { url, name, version, digest, .. } = package.chart.clone().unwrap_or_default();
    let source = serde_json::json!([url, name, version.as_ref().unwrap_or(&package.version), digest]);
    Digest::of(source.to_string()).short()
}

async fn fetch(location: Location, source: &ChartSource, login: &Login) -> Result<Vec<u8>, Error> {
    match location {
        Location::Registry { repository, version } => {
            oci::pull(&repository, &version, source.plain_http, login).await
        }
        Location::Repository { url, name, version } => repository::pull(url, &name, &version, login).await,
        Location::Archive(url) => Ok(http::get(&url, &url, MAX_ARCHIVE_BYTES, login).await?),
        Location::File(path) if path.is_dir() => {
            Ok(blocking(move || directory::pack(&path).io_context("read", &path)).await?)
        }
        Location::File(path) => Ok(blocking(move || files::read_limited(&path, MAX_ARCHIVE_BYTES)).await?),
        Location::Bundle(name) => match embedded::files(&format!("charts/{name}")) {
            found if found.is_empty() => {
                let all = embedded::files("charts");
                let names = all
                    .iter()
                    .filter(|(path, _)| path.ends_with("Chart.yaml"))
                    .filter_map(|(path, _)| path.parent()?.to_str());
                Err(Error::Source(format!("no chart `{name}` is bundled; {}", suggest::hint(&name, names))))
            }
            found => Ok(chart::pack(found).io_context("pack", Path::new(&name))?),
        },
    }
}

fn source_of(package: &Package) -> Result<&ChartSource, Error> {
    package.chart.as_ref().ok_or_else(|| Error::Source("this version has no chart".into()))
}

fn check_digest(expected: Option<&str>, archive: &[u8], stated_by: &str) -> Result<(), Error> {
    let found = Digest::of(archive);
    match expected {
        Some(expected) if expected.parse::<Digest>().ok() != Some(found) => {
            Err(Error::Source(format!("its digest is {found}, but {stated_by} says {expected}")))
        }
        _ => Ok(()),
    }
}
