//! The pinned programs: which they are, and getting them into the cache.

mod install;
mod progress;
mod unpack;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
};

use futures::{StreamExt, TryStreamExt, stream};
pub use install::Scrutiny;
use rattler_conda_types::{Channel, ChannelConfig};
use serde::Deserialize;
use url::Url;

use super::http;
use crate::{
    config::{Program, Settings},
    support::{
        blocking,
        digest::Digest,
        files::{self, Doing},
    },
};

const PARALLEL_DOWNLOADS: usize = 3;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot fetch {file}; check the network, HTTPS_PROXY and the `mirror` setting, then run `moorage fetch`"
    )]
    Download { file: String, source: http::Error },
    #[error("{url} is not the pinned file ({difference}), so nothing was kept; check the mirror or proxy")]
    Altered { url: String, difference: String },
    #[error(
        "the programs are pinned for {pinned} only; name this machine's own under [binaries] in the settings"
    )]
    Architecture { pinned: String },
    #[error("`binaries.{}` names {}, which does not exist", program.name(), path.display())]
    Missing { program: Program, path: PathBuf },
    #[error("the `mirror` setting must be an http or https address")]
    Mirror,
    #[error(transparent)]
    Http(#[from] http::Error),
    #[error(transparent)]
    File(#[from] files::Error),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pins {
    channel: String,
    platform: String,
    arch: String,
    packages: Vec<Package>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Package {
    file: String,
    size: u64,
    sha256: Digest,
    programs: BTreeMap<Program, PathBuf>,
}

impl Pins {
    fn bundled() -> Self {
        toml::from_str(include_str!("../../../bundles/engines/upstream.toml")).expect("a test reads the pins")
    }

    fn url(&self, package: &Package, mirror: Option<&Url>) -> Result<Url, Error> {
        let channel =
            || Channel::from_name(&self.channel, &ChannelConfig::default_with_root_dir("/".into())).base_url;
        let mut url = mirror.cloned().unwrap_or_else(|| channel().into());
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Error::Mirror);
        }
        url.path_segments_mut()
            .map_err(|()| Error::Mirror)?
            .pop_if_empty()
            .extend([&self.platform, &package.file]);
        Ok(url)
    }
}

impl Package {
    fn name(&self) -> &str {
        self.file.trim_end_matches(".conda").trim_end_matches(".tar.bz2")
    }

    fn folder(&self, cache: &Path) -> PathBuf {
        cache.join(format!("{}-{:.12}", self.name(), self.sha256.short()))
    }
}

/// Where each program is: where the settings say, or else in the cache.
pub struct Programs(BTreeMap<Program, PathBuf>);

impl Programs {
    /// Downloads whichever of `needed` the cache lacks. With a full cache it makes no connection.
    pub async fn provide(settings: &Settings, needed: &[Program], scrutiny: Scrutiny) -> Result<Self, Error> {
        let pins = Pins::bundled();
        let cache = &settings.cache_dir;
        if let Some((&program, path)) = settings.binaries.iter().find(|(_, path)| !path.exists()) {
            return Err(Error::Missing { program, path: path.clone() });
        }
        let from_cache =
            |program: &Program| needed.contains(program) && !settings.binaries.contains_key(program);
        let lacking: Vec<&Package> = pins
            .packages
            .iter()
            .filter(|package| package.programs.keys().any(from_cache))
            .filter(|package| !install::is_intact(&package.folder(cache), scrutiny))
            .collect();
        if !lacking.is_empty() {
            fetch(&pins, &lacking, settings, scrutiny).await?;
        }
        let cached = pins.packages.iter().flat_map(|package| {
            package.programs.iter().map(|(program, inside)| (*program, package.folder(cache).join(inside)))
        });
        Ok(Self(cached.chain(settings.binaries.clone()).collect()))
    }

    pub fn path(&self, program: Program) -> &Path {
        &self.0[&program]
    }
}

async fn fetch(
    pins: &Pins,
    lacking: &[&Package],
    settings: &Settings,
    scrutiny: Scrutiny,
) -> Result<(), Error> {
    if pins.arch != std::env::consts::ARCH {
        return Err(Error::Architecture { pinned: pins.arch.clone() });
    }
    let cache = &settings.cache_dir;
    let _lock = lock(cache.clone()).await?;
    install::sweep(cache)?;

    let (client, display) = (http::client(&Default::default())?, progress::Display::default());
    let mut installs = Vec::new();
    // Another process may have done some of the work while this one waited for the lock.
    for package in lacking.iter().filter(|package| !install::is_intact(&package.folder(cache), scrutiny)) {
        installs.push(install::install(
            package,
            pins.url(package, settings.mirror.as_ref())?,
            cache,
            &client,
            &display,
        ));
    }
    stream::iter(installs).buffer_unordered(PARALLEL_DOWNLOADS).try_collect().await
}

async fn lock(cache: PathBuf) -> files::Result<File> {
    blocking(move || {
        fs::create_dir_all(&cache).doing("create", &cache)?;
        let folder = File::open(&cache).doing("open", &cache)?;
        folder.lock().doing("lock", &cache)?;
        Ok(folder)
    })
    .await
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn every_program_is_pinned_exactly_once() {
        let mut pinned: Vec<_> =
            Pins::bundled().packages.into_iter().flat_map(|one| one.programs.into_keys()).collect();
        pinned.sort();
        assert_eq!(pinned, Program::value_variants());
    }

    #[test]
    fn a_mirror_stands_in_for_the_channel() {
        let pins = Pins::bundled();
        let url =
            |mirror: &str| pins.url(&pins.packages[0], Some(&mirror.parse().unwrap())).map(String::from).ok();
        let expected = format!("https://example.com/forge/linux-64/{}", pins.packages[0].file);
        assert_eq!(url("https://example.com/forge"), Some(expected.clone()));
        assert_eq!(url("https://example.com/forge/"), Some(expected));
        assert_eq!(url("ftp://example.com"), None);
    }
}
