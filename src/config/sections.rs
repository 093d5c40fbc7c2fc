//! The tables of the settings file.

use std::{
    fmt,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use super::{Period, Window};

/// Keys of k3s's configuration that backups, upgrades and eject depend on, each with what to use instead.
const RESERVED: [(&str, &str); 11] = [
    ("data-dir", "set `k3s.dataDir`"),
    ("datastore-endpoint", "set `k3s.datastore`"),
    ("https-listen-port", "set `apiPort`"),
    ("cluster-cidr", "set `podCidr`"),
    ("service-cidr", "set `serviceCidr`"),
    ("disable-agent", "set `noNode`"),
    ("node-name", "it is fixed at the first start"),
    ("write-kubeconfig", "use `moorage kubeconfig`"),
    ("cluster-init", "embedded etcd is not supported"),
    ("server", "an appliance is a cluster of its own"),
    ("log", "its log is in the data directory"),
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct K3sSection {
    pub data_dir: Option<PathBuf>,
    /// In place of SQLite. It may hold a password.
    pub datastore: Option<String>,
    /// Passed on to k3s.
    #[serde(default)]
    pub config: Map<String, Value>,
}

impl K3sSection {
    pub(super) const KEYS: [&str; 3] = ["config", "dataDir", "datastore"];

    pub(super) fn over(self, below: Self) -> Self {
        let config = below.config.into_iter().chain(self.config).collect();
        Self {
            data_dir: self.data_dir.or(below.data_dir),
            datastore: self.datastore.or(below.datastore),
            config,
        }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let is_set = |key: &str| self.config.keys().any(|set| set.trim_end_matches('+') == key);
        match RESERVED.iter().find(|(key, _)| is_set(key)) {
            Some((key, instead)) => Err(format!("`k3s.config.{key}` cannot be set: {instead}")),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct BackupSection {
    pub enabled: bool,
    pub every: Period,
    pub keep: NonZeroUsize,
    /// `backups` in the data directory, if not given.
    pub to: Option<Place>,
    /// age recipients.
    pub encrypt_to: Vec<String>,
}

impl BackupSection {
    pub(super) const KEYS: [&str; 5] = ["enabled", "encryptTo", "every", "keep", "to"];
}

impl Default for BackupSection {
    fn default() -> Self {
        let (every, keep) = (Period(Duration::from_hours(24)), const { NonZeroUsize::new(7).unwrap() });
        Self { enabled: true, every, keep, to: None, encrypt_to: Vec::new() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UpgradeSection {
    pub channel: String,
    pub window: Window,
}

impl UpgradeSection {
    pub(super) const KEYS: [&str; 2] = ["channel", "window"];
}

/// The owner's own certificate for the daemon, as PEM.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TlsSection {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

impl TlsSection {
    pub(super) const KEYS: [&str; 2] = ["certFile", "keyFile"];
}

/// A file or folder, here or in S3-compatible storage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Place {
    Local(PathBuf),
    S3 { bucket: String, key: String },
}

impl Place {
    pub fn join(&self, name: &str) -> Self {
        match self {
            Self::Local(folder) => Self::Local(folder.join(name)),
            Self::S3 { bucket, key } => {
                Self::S3 { bucket: bucket.clone(), key: Path::new(key).join(name).display().to_string() }
            }
        }
    }
}

impl FromStr for Place {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.contains("://") && !text.is_empty() {
            return Ok(Self::Local(text.into()));
        }
        let url =
            Url::parse(text).ok().filter(|url| url.scheme() == "s3" && url.authority().find('@').is_none());
        let in_bucket = |url: Url| {
            Some(Self::S3 { bucket: url.host_str()?.into(), key: url.path().trim_matches('/').into() })
        };
        url.and_then(in_bucket)
            .ok_or_else(|| "write a path, or s3://BUCKET/PATH with no credentials in it".into())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::S3 { bucket, key } => write!(f, "s3://{bucket}/{key}"),
        }
    }
}

as_text!(Place);
