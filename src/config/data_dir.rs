//! Where things are in the data directory.

use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct DataDir(PathBuf);

impl DataDir {
    pub fn new(root: PathBuf) -> Self {
        Self(root)
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    /// What makes this folder an appliance: its id, engine and network.
    pub fn identity(&self) -> PathBuf {
        self.0.join("appliance.json")
    }

    pub fn lock(&self) -> PathBuf {
        self.0.join("daemon.lock")
    }

    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.0.join("admin.kubeconfig")
    }

    pub fn pki(&self) -> PathBuf {
        self.0.join("pki")
    }

    /// The engine's own state: its datastore, its generated configuration and the node.
    pub fn engine(&self) -> PathBuf {
        self.0.join("engine")
    }

    pub fn charts(&self) -> PathBuf {
        self.0.join("charts")
    }

    /// Manifests from Git and the like, as they were last read.
    pub fn sources(&self) -> PathBuf {
        self.0.join("sources")
    }

    pub fn journal(&self) -> PathBuf {
        self.0.join("journal")
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    fn run(&self) -> PathBuf {
        self.0.join("run")
    }

    /// How the command line reaches the running daemon.
    pub fn contact(&self) -> PathBuf {
        self.run().join("contact.json")
    }

    /// The files by which the daemon recognises its child processes.
    pub fn leashes(&self) -> PathBuf {
        self.run().join("leashes")
    }

    /// Short-lived private files, cleared at every start.
    pub fn scratch(&self) -> PathBuf {
        self.run().join("scratch")
    }

    /// All that Moorage keeps here, apart from the identity and the lock.
    pub fn contents(&self) -> [PathBuf; 8] {
        [
            self.engine(),
            self.charts(),
            self.sources(),
            self.journal(),
            self.logs(),
            self.run(),
            self.admin_kubeconfig(),
            self.pki(),
        ]
    }
}
