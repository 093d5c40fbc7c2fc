//! Settings: flags over the environment, over a TOML file, over the defaults.

mod data_dir;
mod layer;
mod values;

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    net::{Ipv4Addr, SocketAddr},
    num::NonZeroU16,
    path::{Path, PathBuf},
};

pub use data_dir::DataDir;
use ipnet::Ipv4Net;
pub use layer::Layer;
use url::Url;
pub use values::{EngineChoice, HostName, LogFormat, LogLevel, Name, Network, Program};

use crate::support::{files, files::Doing, suggest, text};

const SYSTEM_FILE: &str = "/etc/moorage/config.toml";
const LARGEST_FILE: u64 = 1 << 20;
const DEFAULT_PODS: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 42, 0, 0), 16);
const DEFAULT_SERVICES: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 43, 0, 0), 16);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] files::Error),
    #[error("{}: {problem}", path.display())]
    Content { path: PathBuf, problem: String },
    #[error("unknown environment variable `{typed}`; did you mean `{meant}`?")]
    Variable { typed: String, meant: String },
    #[error("{0}")]
    Value(String),
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub data_dir: DataDir,
    pub cache_dir: PathBuf,
    pub engine: EngineChoice,
    pub no_node: bool,
    pub api_port: u16,
    pub listen: SocketAddr,
    pub external_address: Option<HostName>,
    pub owner_namespaces: BTreeSet<String>,
    pub mirror: Option<Url>,
    pub network: Network,
    pub binaries: BTreeMap<Program, PathBuf>,
    pub log_level: LogLevel,
    pub log_format: LogFormat,
}

/// The files and folders that every command needs to find.
#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Locations")]
pub struct Locations {
    /// The settings file [default: /etc/moorage/config.toml, if it exists]
    #[arg(long, global = true, env = "MOORAGE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The appliance's state [default: /var/lib/moorage for root, else ~/.local/share/moorage]
    #[arg(long, global = true, env = "MOORAGE_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Verified downloads [default: /var/cache/moorage for root, else ~/.cache/moorage]
    #[arg(long, global = true, env = "MOORAGE_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,
}

impl Settings {
    /// `given` holds the flags and the environment, which clap has already merged.
    pub fn load(locations: &Locations, given: Layer) -> Result<Self, Error> {
        check_variables(env::vars_os().filter_map(|(name, _)| name.into_string().ok()))?;
        let system_file = Some(Path::new(SYSTEM_FILE)).filter(|path| path.exists());
        let file = match locations.config.as_deref().or(system_file) {
            Some(path) => Layer::parse(&text::read(path, LARGEST_FILE)?, path.parent().unwrap_or(path))
                .map_err(|problem| Error::Content { path: path.to_owned(), problem })?,
            None => Layer::default(),
        };
        let (data_dir, cache_dir) = (locations.data_dir.clone(), locations.cache_dir.clone());
        Self::complete(Layer { data_dir, cache_dir, ..given }.over(file))
    }

    fn complete(layer: Layer) -> Result<Self, Error> {
        let absolute = |path: PathBuf| std::path::absolute(&path).doing("find", &path);
        let data_dir =
            layer.data_dir.map_or_else(|| usual_dir("/var/lib", "XDG_DATA_HOME", ".local/share"), Ok)?;
        let cache_dir =
            layer.cache_dir.map_or_else(|| usual_dir("/var/cache", "XDG_CACHE_HOME", ".cache"), Ok)?;
        let binaries = layer.binaries.into_iter().map(|(program, path)| Ok((program, absolute(path)?)));
        let network = Network::new(
            layer.pod_cidr.unwrap_or(DEFAULT_PODS),
            layer.service_cidr.unwrap_or(DEFAULT_SERVICES),
        );
        Ok(Self {
            data_dir: DataDir::new(absolute(data_dir)?),
            cache_dir: absolute(cache_dir)?,
            engine: layer.engine.unwrap_or_default(),
            no_node: layer.no_node.unwrap_or_default(),
            api_port: layer.api_port.map_or(6443, NonZeroU16::get),
            listen: layer.listen.unwrap_or((Ipv4Addr::LOCALHOST, 8443).into()),
            external_address: layer.external_address,
            owner_namespaces: match layer.owner_namespaces {
                Some(names) => names.into_iter().map(String::from).collect(),
                None => ["default".into()].into(),
            },
            mirror: layer.mirror,
            network: network.map_err(Error::Value)?,
            binaries: binaries.collect::<files::Result<_>>()?,
            log_level: layer.log_level.unwrap_or_default(),
            log_format: layer.log_format.unwrap_or_default(),
        })
    }

    /// Whether this machine also runs pods.
    pub fn runs_node(&self) -> bool {
        !self.no_node && is_root()
    }
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn usual_dir(for_root: &str, variable: &str, below_home: &str) -> Result<PathBuf, Error> {
    let for_user = || {
        let named = env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        named.or_else(|| Some(env::home_dir()?.join(below_home)))
    };
    let parent = if is_root() { Some(for_root.into()) } else { for_user() };
    parent
        .map(|parent| parent.join("moorage"))
        .ok_or_else(|| Error::Value("there is no home directory; pass --data-dir and --cache-dir".into()))
}

/// Refuses only near misses: Kubernetes itself sets variables such as `MOORAGE_SERVICE_HOST` in pods.
fn check_variables(names: impl Iterator<Item = String>) -> Result<(), Error> {
    let known: Vec<String> = Layer::variables().chain(["CONFIG".into()]).collect();
    for typed in names {
        let Some(name) = typed.strip_prefix("MOORAGE_") else { continue };
        match suggest::nearest(name, known.iter().map(String::as_str)) {
            Some(meant) if meant != name => {
                return Err(Error::Variable { meant: format!("MOORAGE_{meant}"), typed });
            }
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_given_value_beats_the_file_and_the_file_beats_the_default() {
        let file =
            Layer::parse("apiPort = 7000\nnoNode = true\ndataDir = 'state'", Path::new("/etc/x")).unwrap();
        let given =
            Layer { api_port: NonZeroU16::new(7001), cache_dir: Some("/c".into()), ..Layer::default() };
        let settings = Settings::complete(given.over(file)).unwrap();

        assert_eq!((settings.api_port, settings.no_node), (7001, true));
        assert_eq!(settings.data_dir.root(), Path::new("/etc/x/state"));
        assert_eq!(settings.listen.to_string(), "127.0.0.1:8443");
        assert_eq!(settings.owner_namespaces, ["default".to_owned()].into());
    }

    #[test]
    fn a_misspelt_variable_is_refused_and_an_unrelated_one_is_not() {
        let check =
            |name: &str| check_variables([name.to_owned()].into_iter()).map_err(|error| error.to_string());
        assert_eq!(
            check("MOORAGE_DATADIR").unwrap_err(),
            "unknown environment variable `MOORAGE_DATADIR`; did you mean `MOORAGE_DATA_DIR`?"
        );
        for fine in ["MOORAGE_DATA_DIR", "MOORAGE_SERVICE_HOST", "MOORAGE_PORT", "MOORAGE_TEST_DATA", "PATH"]
        {
            assert_eq!(check(fine), Ok(()), "{fine}");
        }
    }
}
