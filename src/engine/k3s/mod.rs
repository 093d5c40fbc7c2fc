//! The k3s engine: one process, which holds the control plane, the datastore and the node.

mod care;
mod config;
mod teardown;

use std::{
    net::Ipv4Addr,
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::{Map, Value};
pub(super) use teardown::undo;

use super::{
    Error, Ground,
    host::{self, busybox, tools},
    node::Expected,
    ports,
    supervisor::{Part, Probe, Supervisor},
};
use crate::{
    artifacts::{offline, registry::config::Registries},
    clusters::{Connection, Credentials},
    config::{K3sSection, Program},
    manifest::yaml,
    support::{
        files::{self, Doing},
        process,
    },
};

/// Where k3s keeps the password with which its node registers, wherever its own folder is.
pub const NODE_PASSWORD: &str = "/etc/rancher/node/password";
const STOP_GRACE: Duration = Duration::from_secs(30);
const FIRST_MINOR_AGAINST_CGROUP_V1: u32 = 35;

pub struct K3s {
    /// Its configuration, without what only the daemon needs.
    pub keys: Map<String, Value>,
    pub proxy: Vec<(String, String)>,
    folder: PathBuf,
    kubeconfig: PathBuf,
    part: Part,
    node: Option<Expected>,
}

impl K3s {
    pub(super) async fn prepare(ground: Ground<'_>, folder: &Path) -> Result<Self, Error> {
        let Ground { settings, identity, programs, version } = ground;
        ports::require_free(settings, identity.engine)?;
        care::clear_obstacles(folder)?;
        let own = settings.data_dir.engine();
        let busybox = if settings.runs_node() { busybox::assemble(&own).ok() } else { None };
        let host = config::Host {
            addresses: host::addresses::own(),
            has_busybox: busybox.is_some(),
            has_faulty_iptables: tools::has_faulty_iptables().await,
            needs_cgroup_v1: version.minor >= FIRST_MINOR_AGAINST_CGROUP_V1 && !tools::has_cgroup_v2(),
        };
        if let Some(images) = programs.find(Program::K3sImages).filter(|_| settings.runs_node()) {
            let named =
                |path: PathBuf| (path.file_name().unwrap_or_default().to_string_lossy().into_owned(), path);
            let mut archives: Vec<_> = busybox.into_iter().chain(offline::images()).map(named).collect();
            archives.push((care::images_name(version, images), images.into()));
            care::place_images(folder, &archives)?;
        }

        let (keys, proxy) =
            (config::keys(settings, identity, &host), config::proxy(settings, identity, &host));
        let (file, kubeconfig) = (own.join("config/k3s.yaml"), own.join("config/k3s.kubeconfig"));
        let mut written = keys.clone();
        written.insert("write-kubeconfig".into(), kubeconfig.display().to_string().into());
        let registries =
            Registries::in_use(&settings.data_dir)?.save_for_k3s(&own.join("config/registries"))?;
        written.insert(K3sSection::REGISTRIES_KEY.into(), registries.display().to_string().into());
        files::write(&file, yaml::write(&written))?;
        // The last start's may hold a certificate that is about to be replaced.
        files::remove(&kubeconfig)?;

        let part = Part::new("k3s", programs.path(Program::K3s), Probe::Api(kubeconfig.clone()))
            .word("server")
            .file("config", &file)
            .env(proxy.clone())
            // It tells k3s that systemd is there, and so which cgroup driver a stock installation would use.
            .env(process::inherited(&["INVOCATION_ID"]))
            .stopping_within(STOP_GRACE);
        let address = keys.get("node-ip").and_then(|address| address.as_str()?.parse::<Ipv4Addr>().ok());
        let node = settings.runs_node().then(|| Expected::new(ground, address, "k3s"));
        Ok(Self { keys, proxy, folder: folder.into(), kubeconfig, part, node })
    }

    pub(super) async fn start_api(&self, supervisor: &Supervisor) -> Result<Credentials, Error> {
        supervisor.start([self.part.clone()]).await?;
        let written = std::fs::read(&self.kubeconfig).doing("read", &self.kubeconfig)?;
        Ok(Credentials::parse(&written).map_err(std::io::Error::other).doing("read", &self.kubeconfig)?)
    }

    pub(super) async fn start_rest(&self, api: &Connection) -> Result<(), Error> {
        match &self.node {
            Some(node) => node.wait(api).await,
            None => Ok(()),
        }
    }

    pub(super) fn tidy(&self) -> files::Result<()> {
        care::prune_payloads(&self.folder)
    }
}
