//! From a Cluster object to a connection, with the limits that its namespace is under.

use std::{
    collections::{BTreeSet, HashMap},
    net::IpAddr,
};

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use parking_lot::Mutex;

use super::{Connection, Credentials, Error, Refusal, reach};
use crate::api::Cluster;

#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("Secret {name} with the key `{key}` does not exist")]
    NoSecret { name: String, key: String },
    #[error("the kubeconfig in Secret {name} is refused")]
    Kubeconfig { name: String, source: Refusal },
    #[error("its address leads to {0}, which only the `ownerNamespaces` may reach")]
    Privileged(IpAddr),
    #[error(transparent)]
    Api(#[from] Error),
}

pub struct Directory {
    local: Connection,
    owner_namespaces: BTreeSet<String>,
    /// By the Cluster's UID.
    open: Mutex<HashMap<Option<String>, Connection>>,
}

impl Directory {
    pub fn new(local: Connection, owner_namespaces: BTreeSet<String>) -> Self {
        Self { local, owner_namespaces, open: Mutex::default() }
    }

    pub fn owner_namespaces(&self) -> &BTreeSet<String> {
        &self.owner_namespaces
    }

    pub fn is_restricted(&self, namespace: &str) -> bool {
        !self.owner_namespaces.contains(namespace)
    }

    /// The Secret with the cluster's credentials, if it has one and that exists.
    pub async fn secret(&self, cluster: &Cluster) -> Result<Option<Secret>, Error> {
        match &cluster.spec.secret_ref {
            Some(secret) => self.local.fetch(cluster.metadata.namespace.as_deref(), &secret.name).await,
            None => Ok(None),
        }
    }

    /// The same connection as last time, unless the credentials have changed.
    pub async fn connect(&self, cluster: &Cluster) -> Result<Connection, Unusable> {
        let Some(reference) = &cluster.spec.secret_ref else { return Ok(self.local.clone()) };
        let (name, key) = (reference.name.clone(), reference.key());
        let Some(kubeconfig) = self.secret(cluster).await?.and_then(|secret| secret.data?.remove(key)) else {
            return Err(Unusable::NoSecret { name, key: key.into() });
        };
        let credentials =
            Credentials::parse(&kubeconfig.0).map_err(|source| Unusable::Kubeconfig { name, source })?;

        self.admit(&cluster.namespace().unwrap_or_default(), &credentials).await?;
        let mut open = self.open.lock();
        if let Some(known) =
            open.get(&cluster.metadata.uid).filter(|known| *known.credentials() == credentials)
        {
            return Ok(known.clone());
        }
        let connection = Connection::open(&credentials)?;
        open.insert(cluster.uid(), connection.clone());
        Ok(connection)
    }

    /// Refuses an address that the namespace may not point the appliance at.
    pub async fn admit(&self, namespace: &str, credentials: &Credentials) -> Result<(), Unusable> {
        if !self.is_restricted(namespace) {
            return Ok(());
        }
        for url in [&credentials.cluster.server].into_iter().chain(&credentials.cluster.proxy_url) {
            if let Some(address) = reach::privileged_address(url).await {
                return Err(Unusable::Privileged(address));
            }
        }
        Ok(())
    }

    pub fn forget(&self, cluster: &Cluster) {
        self.open.lock().remove(&cluster.metadata.uid);
    }
}
