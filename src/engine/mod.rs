//! What runs the control plane, behind one interface.

mod identity;
pub mod pki;
pub mod ports;
pub mod supervisor;
mod upstream;

use std::path::PathBuf;

pub use identity::{EngineKind, Identity};
use supervisor::Supervisor;
use upstream::Upstream;

use crate::{
    artifacts::programs::Programs,
    clusters::{self, Connection, Credentials},
    config::{Program, Settings},
    support::files,
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] files::Error),
    #[error(transparent)]
    Pki(#[from] pki::Error),
    #[error(transparent)]
    Port(#[from] ports::Error),
    #[error(transparent)]
    Part(#[from] supervisor::Error),
    #[error(transparent)]
    Api(#[from] clusters::Error),
    #[error("{} is missing, and the stored Secrets cannot be read without it; put it back, or start over with `moorage reset`", .0.display())]
    LostKey(PathBuf),
    #[error("this machine cannot run pods: {0}. Pass --no-node for a control plane only")]
    Host(String),
    #[error("`{command}` failed: {output}")]
    Command { command: String, output: String },
}

pub trait Engine {
    /// The bundled programs that it runs with these settings.
    fn programs(settings: &Settings) -> Vec<Program>;

    /// Writes keys and configuration, and checks the host. Starts nothing.
    async fn prepare(settings: &Settings, identity: &Identity, programs: &Programs) -> Result<Self, Error>
    where
        Self: Sized;

    /// Starts all that the Kubernetes API needs, and returns the administrator's way in.
    async fn start_api(&self, supervisor: &Supervisor) -> Result<Credentials, Error>;

    /// Starts everything else. The daemon sets itself up meanwhile.
    async fn start_rest(&self, supervisor: &Supervisor, api: &Connection) -> Result<(), Error>;

    /// Ends the pods and undoes every change outside the data directory. Its parts are already stopped.
    async fn undo(settings: &Settings, identity: &Identity) -> Result<(), Error>;
}

/// Work that is the same for every engine, to be done with whichever one a data directory has.
pub trait WithEngine {
    type Output;

    async fn with<E: Engine>(self) -> Self::Output;
}

impl EngineKind {
    pub async fn dispatch<W: WithEngine>(self, work: W) -> W::Output {
        match self {
            Self::Upstream => work.with::<Upstream>().await,
        }
    }
}
