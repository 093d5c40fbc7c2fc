//! `Connection` is the client for one cluster. This file has its construction and shared state: the HTTP
//! clients, the limit on concurrent reads, the discovery cache and the write guard. The sibling files add the
//! methods that send requests.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    sync::{Arc, LazyLock, OnceLock},
    thread::available_parallelism,
    time::{Duration, Instant},
};

use futures::future::BoxFuture;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use parking_lot::Mutex;

use super::{Credentials, Error, credentials::Restriction};
use crate::{
    concurrency::keyed_semaphore::{KeyedPermit, KeyedSemaphore},
    crypto::digest::Digest,
    manifest::ObjectKey,
    work,
};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The limit on concurrent reads. Each request in flight uses a TLS connection, and at start-up every
/// Installation reads at once.
const MAX_CONCURRENT_READS: usize = 12;
/// Limits each tenant's concurrent reads on the appliance's API server to the number of CPUs. More would only
/// take CPU time from other tenants.
static TENANT_READ_PERMITS: LazyLock<KeyedSemaphore<String>> = LazyLock::new(|| {
    KeyedSemaphore::new(available_parallelism().map_or(1, usize::from).min(MAX_CONCURRENT_READS))
});
/// How long a read waits for a permit before it proceeds without one, so that reads stuck on one kind's
/// webhook do not block the whole cluster.
const READ_PERMIT_TIMEOUT: Duration = Duration::from_secs(3);
const DISCOVERY_TTL: Duration = Duration::from_secs(1);
const MAX_SHAPES: usize = 1000;
pub(super) const FULL_OBJECT: &str = "application/json";
pub(super) const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
pub(super) const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// A client for one cluster. It is cheap to clone, and clones share their HTTP connections.
#[derive(Clone)]
pub struct Connection {
    shared: Arc<Shared>,
    guard: Option<Arc<dyn WriteGuard>>,
    pub(super) is_dry_run: bool,
}

/// A check that runs before each request that would change the cluster. It is a trait because fencing, which
/// implements it, is in `delivery`, a layer above this one.
pub trait WriteGuard: Send + Sync {
    /// Returns an error to prevent the write. `connection` has no guard, so its own writes do not recurse.
    fn before_write<'a>(&'a self, connection: &'a Connection) -> BoxFuture<'a, Result<(), Error>>;
}

struct Shared {
    client: kube::Client,
    config: kube::Config,
    /// A client that does not retry. It is created on first use.
    client_without_retries: OnceLock<kube::Client>,
    reads: KeyedSemaphore<()>,
    /// When a wait for the server to become ready last timed out.
    last_startup_timeout: Mutex<Option<Instant>>,
    credentials: Credentials,
    /// The appliance's own connection, if this one impersonates a tenant on the appliance.
    host: Option<Connection>,
    /// The discovery cache: the kinds that the cluster last served, by API version.
    kinds: Mutex<HashMap<String, Arc<Vec<APIResource>>>>,
    kinds_since: Mutex<Instant>,
    /// The digests of the object shapes in which the cluster has found no unknown field.
    shapes: Mutex<HashSet<Digest>>,
}

/// Selects objects of one kind by namespace, label selector and field selector.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Query {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub labels: String,
    pub fields: String,
}

impl Query {
    pub fn all(api_version: &str, kind: &str) -> Self {
        Self { api_version: api_version.into(), kind: kind.into(), ..Self::default() }
    }

    pub fn within(self, namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map(Into::into), ..self }
    }

    pub fn labelled(self, labels: impl Into<String>) -> Self {
        Self { labels: labels.into(), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        let name = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        Self { fields: format!("metadata.name={name}"), ..self }
    }
}

/// Returns the URL path segments for a kind's collection, or for one of its objects.
pub(super) fn path<'a>(api_version: &'a str, namespace: Option<&'a str>, rest: &[&'a str]) -> Vec<&'a str> {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let within = namespace.into_iter().flat_map(|namespace| ["namespaces", namespace]);
    [root].into_iter().chain(api_version.split('/')).chain(within).chain(rest.iter().copied()).collect()
}

impl Connection {
    pub fn open(credentials: &Credentials) -> Result<Self, Error> {
        Self::from_config(credentials.client_config()?, credentials.clone())
    }

    /// Opens a connection with other credentials. Call this on the appliance's connection, which a tenant's
    /// connection keeps as its `host`.
    pub(super) fn derive(&self, credentials: &Credentials) -> Result<Self, Error> {
        let is_tenant = matches!(credentials.restriction, Some(Restriction::AsTenant(_)));
        Self::build(credentials.client_config()?, credentials.clone(), is_tenant.then(|| self.clone()))
    }

    pub(super) fn from_config(config: kube::Config, credentials: Credentials) -> Result<Self, Error> {
        Self::build(config, credentials, None)
    }

    fn build(mut config: kube::Config, credentials: Credentials, host: Option<Self>) -> Result<Self, Error> {
        // kube panics on a token that cannot go into a header.
        if credentials.token().is_some_and(|token| !token.bytes().all(|byte| matches!(byte, b' '..=b'~'))) {
            return Err(Error::Client("the token has a line end, or a character that is not ASCII".into()));
        }
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let client = kube::Client::try_from(config.clone()).map_err(|error| Error::Client(error.into()))?;
        let shared = Arc::new(Shared {
            client,
            config,
            client_without_retries: OnceLock::new(),
            reads: KeyedSemaphore::new(MAX_CONCURRENT_READS),
            last_startup_timeout: Mutex::default(),
            credentials,
            host,
            kinds: Mutex::default(),
            kinds_since: Instant::now().into(),
            shapes: Mutex::default(),
        });
        Ok(Self { shared, guard: None, is_dry_run: false })
    }

    /// Returns a connection on which every write is a server-side dry run. The API server authorises,
    /// validates and admits the write, and responds as usual, but stores nothing.
    pub fn dry_run(&self) -> Self {
        Self { is_dry_run: true, ..self.clone() }
    }

    pub(super) fn client(&self) -> &kube::Client {
        &self.shared.client
    }

    /// Returns a client that does not retry. The ordinary client retries after 429, 503 and 504, which would
    /// hide a proxied Service's own response.
    pub(super) fn client_without_retries(&self) -> Result<&kube::Client, Error> {
        if let Some(client) = self.shared.client_without_retries.get() {
            return Ok(client);
        }
        let mut config = self.shared.config.clone();
        config.default_retry = false;
        let client = kube::Client::try_from(config).map_err(|error| Error::Client(error.into()))?;
        Ok(self.shared.client_without_retries.get_or_init(|| client))
    }

    /// Waits for a permit to read. Returns `None` if the wait times out, and the read then proceeds anyway.
    pub(super) async fn acquire_read_permit(&self) -> Option<KeyedPermit> {
        let permit = async {
            match work::tenant().filter(|_| self.is_appliance()) {
                Some(tenant) => TENANT_READ_PERMITS.acquire(tenant).await,
                None => self.shared.reads.acquire(()).await,
            }
        };
        tokio::time::timeout(READ_PERMIT_TIMEOUT, permit).await.ok()
    }

    pub fn credentials(&self) -> &Credentials {
        &self.shared.credentials
    }

    pub fn server(&self) -> &str {
        self.shared.credentials.server()
    }

    /// Returns the connection for reading the two facts that Moorage needs but a tenant may not read: the
    /// cluster's ID and its number of nodes.
    pub(super) fn host(&self) -> &Self {
        self.shared.host.as_ref().unwrap_or(self)
    }

    /// Returns whether this connection impersonates a tenant on the appliance, and so can access only one
    /// namespace.
    pub fn is_confined(&self) -> bool {
        self.shared.host.is_some()
    }

    /// Returns whether this connection leads to the appliance's API server, which all tenants share. The
    /// result is meaningful only during a tenant's work.
    pub(super) fn is_appliance(&self) -> bool {
        !matches!(self.shared.credentials.restriction, Some(Restriction::Proxied { .. }))
    }

    /// Returns the namespace that a query applies to. For a tenant on the appliance, a query of all
    /// namespaces covers only the tenant's own.
    pub(super) fn scope<'a>(&'a self, query: &'a Query, resource: &APIResource) -> Option<&'a str> {
        let tenant_namespace = self.shared.host.as_ref().and(self.shared.credentials.restricted_namespace());
        query.namespace.as_deref().or(tenant_namespace).filter(|_| resource.namespaced)
    }

    /// Returns an ID that only this connection and its clones have, for as long as one of them exists.
    pub(super) fn id(&self) -> usize {
        Arc::as_ptr(&self.shared).addr()
    }

    pub(super) fn last_startup_timeout(&self) -> &Mutex<Option<Instant>> {
        &self.shared.last_startup_timeout
    }

    pub(super) fn discovery_cache(&self) -> &Mutex<HashMap<String, Arc<Vec<APIResource>>>> {
        &self.shared.kinds
    }

    pub fn timeout_error(&self, deadline: Duration) -> Error {
        Error::Unreachable { server: self.server().into(), cause: format!("no response in {deadline:?}") }
    }

    /// Returns the categories of an object's kind from the discovery cache. They are cached once any request
    /// about that kind has been made.
    pub fn categories(&self, key: &ObjectKey) -> Vec<String> {
        let served = self.shared.kinds.lock().get(&key.api_version).cloned().unwrap_or_default();
        served
            .iter()
            .filter(|one| one.kind == key.kind)
            .find_map(|one| one.categories.clone())
            .unwrap_or_default()
    }

    /// Returns whether the cluster has already accepted an object of this shape without reporting unknown
    /// fields.
    pub fn has_accepted(&self, shape: Digest) -> bool {
        self.shared.shapes.lock().contains(&shape)
    }

    pub fn record_accepted(&self, shape: Digest) {
        let mut shapes = self.shared.shapes.lock();
        if shapes.len() >= MAX_SHAPES {
            shapes.clear();
        }
        shapes.insert(shape);
    }

    /// Clears the discovery cache. Call this before a decision that depends on whether a kind is still
    /// served.
    pub fn clear_discovery_cache(&self) {
        self.shared.kinds.lock().clear();
        *self.shared.kinds_since.lock() = Instant::now();
    }

    /// Clears the discovery cache unless that was done within the last second, so that the many changes of a
    /// rollout share one discovery.
    pub fn clear_stale_discovery_cache(&self) {
        if self.shared.kinds_since.lock().elapsed() > DISCOVERY_TTL {
            self.clear_discovery_cache();
        }
    }

    /// Returns this connection with a guard, which its clones share.
    pub fn guarded_by(mut self, guard: Arc<dyn WriteGuard>) -> Self {
        self.guard = Some(guard);
        self
    }

    pub fn unguarded(&self) -> Self {
        let mut connection = self.clone();
        connection.guard = None;
        connection
    }

    pub(super) async fn before_write(&self) -> Result<(), Error> {
        match &self.guard {
            Some(guard) => guard.before_write(&self.unguarded()).await,
            None => Ok(()),
        }
    }
}
