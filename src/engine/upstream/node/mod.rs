//! The parts that make this machine a node: the scheduler, containerd, the kubelet, kube-proxy and CoreDNS.

mod dns;
mod firewall;
mod host;
mod image;
mod kubelet;
mod ledger;
mod network;
mod runtime;
mod teardown;
mod tools;

use std::{
    net::Ipv4Addr,
    path::PathBuf,
    time::{Duration, Instant},
};

use serde_json::json;
pub(super) use teardown::undo;

use super::workshop::Workshop;
use crate::{
    clusters::Connection,
    config::{DataDir, Program},
    engine::{
        Error, Identity, ports,
        supervisor::{Part, Supervisor},
    },
    manifest::{Fields, ObjectKey},
};

const READY_TIMEOUT: Duration = Duration::from_mins(2);
const READY_POLL: Duration = Duration::from_millis(200);

/// The node's folders.
struct Places {
    /// In the data directory.
    state: PathBuf,
    /// Under `/run`: gone after a reboot, and short enough for a socket's path.
    run: PathBuf,
}

impl Places {
    fn new(data_dir: &DataDir, identity: &Identity) -> Self {
        Self { state: data_dir.engine().join("node"), run: format!("/run/moorage-{}", identity.id).into() }
    }

    fn runtime_socket(&self) -> PathBuf {
        self.run.join("containerd.sock")
    }
}

pub(super) struct Node {
    name: String,
    places: Places,
    image: PathBuf,
    scheduler: Part,
    containerd: Part,
    kubelet: Part,
    proxy: Part,
    dns: Part,
}

impl Node {
    pub async fn prepare(workshop: &mut Workshop<'_>) -> Result<Self, Error> {
        let (settings, identity) = (workshop.settings, workshop.identity);
        let places = Places::new(&settings.data_dir, identity);

        tools::require()?;
        ports::listen("the kubelet", (Ipv4Addr::UNSPECIFIED, kubelet::PORT).into(), "pass --no-node")?;
        network::check_free(identity).await?;
        let image = image::assemble(&places)?;
        let quirks = host::Quirks::of(&host::Facts::gather(settings.data_dir.root()));
        quirks.announce();

        ledger::Ledger::record(&places).await?;
        network::set_up(identity, settings.api_port).await?;
        ports::listen("CoreDNS", (identity.network.gateway(), 53).into(), "pass --no-node")?;

        Ok(Self {
            scheduler: workshop.controller(Program::KubeScheduler, "/readyz")?,
            containerd: runtime::containerd(workshop, &places, &quirks)?,
            kubelet: kubelet::kubelet(workshop, &places, &quirks)?,
            proxy: proxy(workshop)?,
            dns: dns::coredns(workshop)?,
            name: identity.node_name.clone(),
            places,
            image,
        })
    }

    pub async fn start(&self, supervisor: &Supervisor, api: &Connection) -> Result<(), Error> {
        supervisor.start([self.scheduler.clone(), self.containerd.clone()]).await?;
        runtime::import(&self.places, &self.image).await?;
        supervisor.start([self.kubelet.clone()]).await?;
        self.wait_until_ready(api).await?;
        for object in dns::access_rules() {
            api.ensure(object).await?;
        }
        Ok(supervisor.start([self.proxy.clone(), self.dns.clone()]).await?)
    }

    async fn wait_until_ready(&self, api: &Connection) -> Result<(), Error> {
        let key = ObjectKey::core("Node", None, &self.name);
        let began = Instant::now();
        loop {
            let node = api.get(&key).await?.unwrap_or_default();
            if node.condition_with("Ready", "True").is_some() {
                return Ok(());
            }
            if began.elapsed() > READY_TIMEOUT {
                let cause =
                    node.condition("Ready").map_or("it never registered", |ready| ready.text("/message"));
                return Err(Error::Host(format!("its Node is not ready ({cause}); see logs/kubelet.log")));
            }
            tokio::time::sleep(READY_POLL).await;
        }
    }
}

fn proxy(workshop: &mut Workshop<'_>) -> Result<Part, Error> {
    let (health, metrics) = (workshop.reserve_port()?, workshop.reserve_port()?);
    let config = json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": workshop.kubeconfig(Program::KubeProxy, "system:kube-proxy", None)?},
        "hostnameOverride": workshop.identity.node_name,
        "clusterCIDR": workshop.identity.network.pods,
        "healthzBindAddress": health,
        "metricsBindAddress": metrics,
        "mode": "iptables",
        // It would turn on route_localnet, which lets the network reach loopback-only servers.
        "iptables": {"localhostNodePorts": false},
        // Zero leaves the host's own connection tracking settings as they are.
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
    });
    let config = workshop.write_config("kube-proxy.json", config)?;
    Ok(workshop.part(Program::KubeProxy, format!("http://{health}/livez")).file("config", &config))
}
