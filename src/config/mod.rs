//! The appliance's settings. Flags take precedence over environment variables, then the TOML settings file,
//! then settings restored from a backup, then the defaults. Every command and the daemon call
//! [`Settings::load`].
//!
//! - `layer` has the keys that a user can set, and parses the settings file.
//! - `sections`, `notify` and `oidc` are the file's tables, and `k3s_keys` lists the valid keys of
//!   `[k3s.config]`.
//! - `types`, `schedule` and `version` are the validated types of single settings.
//! - `data_dir` has the paths in the data directory.
//! - `last_run` saves the settings that the daemon last started with.

/// Makes serde and the JSON schema treat a type as a string, through its `FromStr` and `Display`.
macro_rules! as_text {
    ($type:ty) => {
        impl TryFrom<String> for $type {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$type> for String {
            fn from(value: $type) -> Self {
                value.to_string()
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                String::json_schema(generator)
            }
        }
    };
}

mod data_dir;
mod k3s_keys;
mod last_run;
mod layer;
mod notify;
mod oidc;
mod schedule;
mod sections;
mod types;
mod version;

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    net::{Ipv4Addr, SocketAddr},
    num::NonZeroU16,
    path::{Path, PathBuf},
    time::Duration,
};

pub use data_dir::DataDir;
use ipnet::Ipv4Net;
pub use layer::SettingsLayer;
pub use notify::{NotifyFormat, NotifySection, Topic, WebAddress};
pub use oidc::OidcSection;
pub use schedule::{Period, Window};
pub use sections::{BackupSection, K3sSection, StorageLocation, TlsSection, UpgradeSection};
pub use types::{EngineChoice, HostName, LogFormat, LogLevel, Name, Network, Program, Size};
use url::Url;
pub use version::EngineVersion;

use crate::{
    os::{
        files::{self, IoContext},
        process,
    },
    text::{self, suggest},
};

const SYSTEM_FILE: &str = "/etc/moorage/config.toml";
const SYSTEM_MANIFESTS: &str = "/etc/moorage/manifests";
const SYSTEM_DATA_DIR: &str = "/var/lib/moorage";
pub const DEFAULT_K3S_DIR: &str = "/var/lib/rancher/k3s";
pub const CERTIFICATE_LIFETIME: Duration = Duration::from_hours(24 * 365);
/// The default size limit of the datastore, which is also etcd's default.
const DATASTORE_QUOTA: u64 = 2 << 30;
const MAX_FILE_BYTES: u64 = 1 << 20;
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

/// The effective settings, with the defaults filled in and all paths absolute. [`SettingsLayer`] describes
/// each field.
#[derive(Clone, Debug)]
pub struct Settings {
    pub data_dir: DataDir,
    pub cache_dir: PathBuf,
    pub engine: EngineChoice,
    pub engine_version: Option<EngineVersion>,
    /// The kubeconfig of the cluster that the external engine uses.
    pub kubeconfig: Option<PathBuf>,
    pub no_node: bool,
    pub expose_node: bool,
    pub no_pod_firewall: bool,
    /// The datastore's size limit, in bytes.
    pub datastore_quota: u64,
    pub api_port: u16,
    pub listen: SocketAddr,
    pub external_address: Option<HostName>,
    pub owner_namespaces: BTreeSet<String>,
    pub mirror: Option<Url>,
    pub k3s_mirror: Option<Url>,
    /// The `registries.yaml` file with mirrors and credentials, if the user has named one.
    pub registries: Option<PathBuf>,
    pub network: Network,
    pub manifests_dir: PathBuf,
    pub certificate_lifetime: Duration,
    pub k3s: K3sSection,
    pub oidc: Option<OidcSection>,
    pub backup: BackupSection,
    pub upgrade: Option<UpgradeSection>,
    pub tls: Option<TlsSection>,
    pub binaries: BTreeMap<Program, PathBuf>,
    pub notify: Vec<NotifySection>,
    pub otlp_endpoint: Option<WebAddress>,
    pub log_level: LogLevel,
    pub log_format: LogFormat,
    /// The proxy variables from the environment, such as `HTTPS_PROXY`, with their values.
    pub proxy: Vec<(String, String)>,
    /// The settings that were set explicitly, without the defaults.
    pub explicit: SettingsLayer,
}

/// The global flags that locate the settings file and the directories that every command needs.
#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Locations")]
pub struct Locations {
    /// The settings file [default: /etc/moorage/config.toml, if it exists]
    #[arg(long, global = true, env = "MOORAGE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The directory for the appliance's state [default: /var/lib/moorage for root, else
    /// ~/.local/share/moorage]
    #[arg(long, global = true, env = "MOORAGE_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// The directory for verified downloads [default: /var/cache/moorage for root, else ~/.cache/moorage]
    #[arg(long, global = true, env = "MOORAGE_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,
}

impl Settings {
    /// Loads and merges the settings from all sources. `given` has the flags and the environment variables,
    /// which clap has already merged.
    pub fn load(locations: &Locations, given: SettingsLayer) -> Result<Self, Error> {
        check_variables(env::vars_os().filter_map(|(name, _)| name.into_string().ok()))?;
        let system_file = Some(Path::new(SYSTEM_FILE)).filter(|path| path.exists());
        let file = locations.config.as_deref().or(system_file);
        let file = file.map(|path| read(path, SettingsLayer::parse)).transpose()?.unwrap_or_default();
        let data_dir = locations.data_dir.clone();
        let cache_dir = locations.cache_dir.clone();
        let settings = Self::from_layer(SettingsLayer { data_dir, cache_dir, ..given }.merge_over(file))?;
        match settings.data_dir.restored_settings() {
            restored if restored.exists() => Self::from_layer(
                settings.explicit.merge_over(read(&restored, SettingsLayer::parse_restored)?),
            ),
            _ => Ok(settings),
        }
    }

    /// Fills in the defaults, makes the paths absolute and validates combinations of settings.
    fn from_layer(mut layer: SettingsLayer) -> Result<Self, Error> {
        let absolute = |path: PathBuf| std::path::absolute(&path).io_context("find", &path);
        for path in layer.paths() {
            *path = absolute(path.clone())?;
        }
        let explicit = layer.clone();
        let data_dir =
            layer.data_dir.map_or_else(|| default_dir("/var/lib", "XDG_DATA_HOME", ".local/share"), Ok)?;
        let cache_dir =
            layer.cache_dir.map_or_else(|| default_dir("/var/cache", "XDG_CACHE_HOME", ".cache"), Ok)?;
        let network = Network::new(
            layer.pod_cidr.unwrap_or(DEFAULT_PODS),
            layer.service_cidr.unwrap_or(DEFAULT_SERVICES),
        );
        let engine = match (layer.engine.unwrap_or_default(), &layer.kubeconfig) {
            (EngineChoice::Auto | EngineChoice::External, Some(_)) => EngineChoice::External,
            (_, Some(_)) => return Err(Error::Value("`kubeconfig` is for the external engine only".into())),
            (engine, None) => engine,
        };
        Ok(Self {
            data_dir: DataDir::new(absolute(data_dir)?),
            cache_dir: absolute(cache_dir)?,
            engine,
            kubeconfig: layer.kubeconfig,
            no_node: layer.no_node.unwrap_or_default(),
            expose_node: layer.expose_node.unwrap_or_default(),
            no_pod_firewall: layer.no_pod_firewall.unwrap_or_default(),
            datastore_quota: layer.datastore_quota.map_or(DATASTORE_QUOTA, |size| size.0),
            api_port: layer.api_port.map_or(6443, NonZeroU16::get),
            listen: layer.listen.unwrap_or((Ipv4Addr::LOCALHOST, 8443).into()),
            external_address: layer.external_address,
            owner_namespaces: match layer.owner_namespaces {
                Some(names) => names.into_iter().map(String::from).collect(),
                None => ["default".into()].into(),
            },
            mirror: layer.mirror,
            network: network.map_err(Error::Value)?,
            engine_version: layer.engine_version,
            k3s_mirror: layer.k3s_mirror,
            registries: layer.registries,
            manifests_dir: layer.manifests_dir.unwrap_or(SYSTEM_MANIFESTS.into()),
            certificate_lifetime: layer.certificate_lifetime.map_or(CERTIFICATE_LIFETIME, |period| period.0),
            k3s: layer.k3s.unwrap_or_default(),
            backup: layer.backup.unwrap_or_default(),
            upgrade: layer.upgrade,
            tls: layer.tls,
            oidc: layer.oidc,
            binaries: layer.binaries,
            notify: layer.notify.unwrap_or_default(),
            otlp_endpoint: layer.otlp_endpoint,
            proxy: process::inherited(&process::PROXY_VARIABLES),
            explicit,
            log_level: layer.log_level.unwrap_or_default(),
            log_format: layer.log_format.unwrap_or_default(),
        })
    }

    /// Returns the data directory for the k3s of a new appliance. Only the appliance in `/var/lib/moorage`
    /// uses k3s's own default directory.
    pub fn k3s_dir(&self) -> PathBuf {
        match &self.k3s.data_dir {
            Some(directory) => directory.clone(),
            None if self.data_dir.root() == Path::new(SYSTEM_DATA_DIR) => DEFAULT_K3S_DIR.into(),
            None => self.data_dir.root().join("k3s"),
        }
    }

    /// Returns whether this machine runs pods as well as the control plane.
    pub fn runs_node(&self) -> bool {
        !self.no_node && is_root() && self.engine != EngineChoice::External
    }

    /// Returns whether pods or other machines connect to the API server, so that it must listen on every
    /// address.
    pub fn has_remote_clients(&self) -> bool {
        self.runs_node() || self.external_address.is_some()
    }

    /// Returns the address on which the API server listens.
    pub fn api_address(&self) -> SocketAddr {
        (if self.has_remote_clients() { Ipv4Addr::UNSPECIFIED } else { Ipv4Addr::LOCALHOST }, self.api_port)
            .into()
    }

    #[cfg(test)]
    pub fn from_text(file: &str) -> Self {
        Self::from_layer(SettingsLayer::parse(file, Path::new("/")).unwrap()).unwrap()
    }
}

fn read(
    path: &Path,
    parse: fn(&str, &Path) -> Result<SettingsLayer, String>,
) -> Result<SettingsLayer, Error> {
    parse(&text::read(path, MAX_FILE_BYTES)?, path.parent().unwrap_or(path))
        .map_err(|problem| Error::Content { path: path.to_owned(), problem })
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Returns the default `moorage` directory: under `for_root` for root, or else under the XDG variable or the
/// home directory.
fn default_dir(for_root: &str, variable: &str, below_home: &str) -> Result<PathBuf, Error> {
    let for_user = || {
        let named = env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        named.or_else(|| Some(env::home_dir()?.join(below_home)))
    };
    let parent = if is_root() { Some(for_root.into()) } else { for_user() };
    parent
        .map(|parent| parent.join("moorage"))
        .ok_or_else(|| Error::Value("there is no home directory; pass --data-dir and --cache-dir".into()))
}

/// Refuses a `MOORAGE_` variable that looks like a misspelt setting. Other unknown variables are allowed,
/// because Kubernetes sets variables such as `MOORAGE_SERVICE_HOST` in pods.
fn check_variables(names: impl Iterator<Item = String>) -> Result<(), Error> {
    let known: Vec<String> = SettingsLayer::variable_names().chain(["CONFIG".into()]).collect();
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
            SettingsLayer::parse("apiPort = 7000\nnoNode = true\ndataDir = 'state'", Path::new("/etc/x"))
                .unwrap();
        let given = SettingsLayer {
            api_port: NonZeroU16::new(7001),
            cache_dir: Some("/c".into()),
            ..SettingsLayer::default()
        };
        let settings = Settings::from_layer(given.merge_over(file)).unwrap();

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
