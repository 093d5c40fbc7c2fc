//! The upstream engine: etcd and the Kubernetes programs, each a process of its own.

mod control_plane;
mod node;
mod workshop;

use control_plane::ControlPlane;
use node::Node;
use workshop::Workshop;

use super::{Engine, Error, Identity, ports::Reserved, supervisor::Supervisor};
use crate::{
    artifacts::programs::Programs,
    clusters::{Connection, Credentials},
    config::{Program, Settings},
};

pub struct Upstream {
    control_plane: ControlPlane,
    node: Option<Node>,
    admin: Credentials,
    _ports: Vec<Reserved>,
}

impl Engine for Upstream {
    fn programs(settings: &Settings) -> Vec<Program> {
        use Program::*;
        let mut programs = vec![Etcd, KubeApiserver, KubeControllerManager];
        if settings.runs_node() {
            programs.extend([KubeScheduler, Kubelet, KubeProxy, Coredns, CniPlugins]);
        }
        programs
    }

    async fn prepare(settings: &Settings, identity: &Identity, programs: &Programs) -> Result<Self, Error> {
        let mut workshop = Workshop::open(settings, identity, programs)?;
        let control_plane = ControlPlane::prepare(&mut workshop)?;
        let node = if settings.runs_node() { Some(Node::prepare(&mut workshop).await?) } else { None };
        Ok(Self { control_plane, node, admin: workshop.admin, _ports: workshop.ports })
    }

    async fn start_api(&self, supervisor: &Supervisor) -> Result<Credentials, Error> {
        supervisor.start([self.control_plane.etcd.clone()]).await?;
        supervisor.start([self.control_plane.api_server.clone()]).await?;
        Ok(self.admin.clone())
    }

    async fn start_rest(&self, supervisor: &Supervisor, api: &Connection) -> Result<(), Error> {
        supervisor.start([self.control_plane.controller_manager.clone()]).await?;
        match &self.node {
            Some(node) => node.start(supervisor, api).await,
            None => Ok(()),
        }
    }

    async fn undo(settings: &Settings, identity: &Identity) -> Result<(), Error> {
        node::undo(&settings.data_dir, identity).await
    }
}
