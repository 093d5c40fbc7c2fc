//! The upstream engine: etcd and the Kubernetes programs, each a process of its own.

mod control_plane;
mod node;
mod volumes;
mod workshop;

use control_plane::ControlPlane;
pub(super) use control_plane::etcd_dir;
use node::Node;
pub use node::rewriter;
pub(super) use node::undo;
use workshop::Workshop;

use super::{
    Error, Ground,
    ports::{self, Supply},
    supervisor::{Part, Supervisor},
};
use crate::clusters::{Connection, Credentials};

pub struct Upstream {
    control_plane: ControlPlane,
    node: Option<Node>,
    pub admin: Credentials,
    /// The same, naming its files, so that it follows their renewal.
    pub admin_kubeconfig: String,
    _ports: Supply,
}

impl Upstream {
    pub async fn prepare(ground: Ground<'_>, ports: Supply) -> Result<Self, Error> {
        ports::require_free(ground.settings, ground.identity.engine)?;
        let mut workshop = Workshop::open(ground, ports)?;
        let control_plane = ControlPlane::prepare(&mut workshop)?;
        let node = if ground.settings.runs_node() {
            Some(Node::prepare(&mut workshop, ground).await?)
        } else {
            None
        };
        let Workshop { admin, admin_kubeconfig, ports, .. } = workshop;
        Ok(Self { control_plane, node, admin, admin_kubeconfig, _ports: ports })
    }

    pub(super) async fn start_api(&self, supervisor: &Supervisor) -> Result<Credentials, Error> {
        supervisor.start([self.control_plane.etcd.clone()]).await?;
        supervisor.start([self.control_plane.api_server.clone()]).await?;
        Ok(self.admin.clone())
    }

    pub(super) async fn start_rest(&self, supervisor: &Supervisor, api: &Connection) -> Result<(), Error> {
        supervisor.start([self.control_plane.controller_manager.clone()]).await?;
        match &self.node {
            Some(node) => node.start(supervisor, api).await,
            None => Ok(()),
        }
    }

    pub(super) async fn attend(&self, api: &Connection) {
        if let Some(node) = &self.node {
            node.attend(api).await;
        }
    }

    pub fn etcd_access(&self) -> Vec<String> {
        self.control_plane.etcd_access.clone()
    }

    /// In the order of starting.
    pub fn parts(&self) -> Vec<&Part> {
        let ControlPlane { etcd, api_server, controller_manager, .. } = &self.control_plane;
        [etcd, api_server, controller_manager]
            .into_iter()
            .chain(self.node.iter().flat_map(Node::parts))
            .collect()
    }

    /// What must run at every boot before the node's parts do, if the daemon does not.
    pub fn network_script(&self) -> Option<&str> {
        self.node.as_ref().map(|node| node.network_script.as_str())
    }
}
