//! Fetches plain manifests from Git, OCI registries, container images and URLs. Callers use [`Sources`] to
//! poll a source's revision and to get its objects. Each revision is fetched once and cached on disk as a
//! snapshot. Fetches for a restricted namespace are limited in disk space, memory, time and concurrency.
//!
//! - [`git`], `download`, `image`: fetch each type of source.
//! - `workspace`: the temporary directory of one fetch.
//! - `links`: resolves symbolic links without leaving the source.
//! - [`tree`]: reads the objects from the fetched files, and runs Kustomize.
//! - `snapshots`: the cache of objects by source and revision.
//! - `commands`: runs git and Kustomize.
//! - `budget`, `queues`, `limit`: a restricted namespace's disk budget, its concurrency limits, and the
//!   errors for exceeding a limit.

mod budget;
mod commands;
mod download;
pub mod git;
mod image;
mod limit;
mod links;
mod queues;
mod snapshots;
#[cfg(test)]
mod tests;
pub mod tree;
mod workspace;

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};
use url::Url;

use self::{
    budget::{Budgets, Charge},
    links::{LinkError, Links},
    queues::Queues,
    snapshots::Loaded,
    workspace::Workspace,
};
pub use self::{
    limit::Limit,
    snapshots::{Key, Snapshots},
};
use crate::{
    api::{Quota, Source},
    concurrency::{blocking, keyed_semaphore::KeyedSemaphore},
    config::DataDir,
    download::{
        Login, archive, http,
        registry::{self, Artifact},
    },
    manifest::yaml,
    os::files,
    work,
};

const POLL_TIMEOUT: Duration = Duration::from_secs(30);
const FETCH_TIMEOUT: Duration = Duration::from_mins(5);
/// How long a fetch waits for its namespace's unneeded snapshots to be deleted.
const COLLECTION_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CLEANUP_REQUESTS: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] files::Error),
    #[error(transparent)]
    Http(#[from] http::Error),
    #[error(transparent)]
    Registry(#[from] registry::Error),
    #[error(transparent)]
    Limit(#[from] Limit),
    /// The source cannot be reached or read.
    #[error("{0}")]
    Access(String),
    /// The source was fetched, but its content is invalid.
    #[error("{0}")]
    Content(String),
}

/// The namespace that a source is read for, with its credentials and quota.
#[derive(Default)]
pub struct Requester {
    /// Part of every cache key, so that no namespace reads what another's credentials fetched.
    pub namespace: String,
    pub login: Login,
    /// The tenant's quota, or `None` for the appliance owner.
    pub quota: Option<Quota>,
    /// Whether a viewer has chosen the revision. Kustomize then runs as it does for a tenant.
    pub is_for_viewer: bool,
}

impl Requester {
    fn is_restricted(&self) -> bool {
        self.login.egress_policy.is_some()
    }

    /// Returns the limit on the total size of one source's manifests.
    fn manifest_limit(&self) -> ManifestLimit {
        let tenants = self.quota.map(|quota| quota.manifest_bytes()).filter(|bytes| *bytes < yaml::MAX_BYTES);
        match tenants {
            Some(bytes) => ManifestLimit { bytes, namespace: Some(self.namespace.clone()) },
            None => ManifestLimit::GENERAL,
        }
    }
}

/// The limit on the total size of one source's manifests.
#[derive(Clone)]
struct ManifestLimit {
    bytes: u64,
    /// The namespace whose quota sets the limit, if that limit is lower than the general one.
    namespace: Option<String>,
}

impl ManifestLimit {
    const GENERAL: Self = Self { bytes: yaml::MAX_BYTES, namespace: None };

    fn exceeded(&self) -> Error {
        match self.namespace.clone() {
            Some(namespace) => Limit::Manifests { namespace, limit: self.bytes }.into(),
            None => Error::Content(format!("the manifests are over the limit of {} MiB", self.bytes >> 20)),
        }
    }
}

/// A request to delete a namespace's unneeded snapshots, because a fetch has run out of disk space. Drop the
/// request when done. The fetch is then retried once, if any snapshots were deleted.
pub struct CleanupRequest {
    pub namespace: String,
    done: oneshot::Sender<()>,
}

impl CleanupRequest {
    /// Returns whether the fetch is still waiting for this request.
    pub fn is_awaited(&self) -> bool {
        !self.done.is_closed()
    }
}

/// Polls and fetches manifest sources, and caches the objects of each revision.
pub struct Sources {
    snapshots: Snapshots,
    scratch: PathBuf,
    kubectl: PathBuf,
    /// One lock for each snapshot, so that a source that goes to many clusters is fetched once.
    fetching: KeyedSemaphore<Key>,
    queues: Queues,
    budgets: Arc<Budgets>,
    /// The channel to the garbage collector, which knows which snapshots are needed. This module never
    /// deletes a snapshot.
    cleanup_requests: Mutex<Option<mpsc::Sender<CleanupRequest>>>,
    stored: Notify,
}

/// The state of one fetch of a revision into a workspace.
struct Fetch<'a> {
    revision: Option<&'a str>,
    requester: &'a Requester,
    workspace: Workspace,
    queues: &'a Queues,
}

impl Fetch<'_> {
    /// Runs a local step that uses a lot of memory or CPU, in the namespace's processing queue.
    async fn process<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        self.queues.process(self.requester, work).await
    }
}

impl Sources {
    pub fn new(data_dir: &DataDir, kubectl: PathBuf) -> Self {
        Self::with_directories(data_dir.sources(), data_dir.scratch(), kubectl)
    }

    pub fn with_directories(directory: PathBuf, scratch: PathBuf, kubectl: PathBuf) -> Self {
        let snapshots = Snapshots { directory };
        Self {
            budgets: Budgets::new(snapshots.clone(), scratch.clone()),
            snapshots,
            scratch,
            kubectl,
            fetching: KeyedSemaphore::new(1),
            queues: Queues::new(),
            cleanup_requests: Mutex::default(),
            stored: Notify::new(),
        }
    }

    pub fn snapshots(&self) -> &Snapshots {
        &self.snapshots
    }

    /// Subscribes to future cleanup requests. Each call replaces the previous subscriber.
    pub fn cleanup_requests(&self) -> mpsc::Receiver<CleanupRequest> {
        let (sender, receiver) = mpsc::channel(MAX_CLEANUP_REQUESTS);
        *self.cleanup_requests.lock() = Some(sender);
        receiver
    }

    /// Waits until a snapshot has been stored since this method last returned.
    pub async fn stored(&self) {
        self.stored.notified().await;
    }

    /// Returns the source's current commit or digest, or `None` for a type of source whose content cannot
    /// change.
    pub async fn revision(&self, source: &Source, requester: &Requester) -> Result<Option<String>, Error> {
        let request = async {
            check_egress(source, requester).await?;
            Ok(match source {
                Source::Git(git) => Some(git::revision(git, requester, &self.scratch).await?),
                Source::Image(image) => Some(digest_at(&image.url, image.plain_http, requester).await?),
                Source::Oci(oci) => Some(digest_at(&oci.url, oci.plain_http, requester).await?),
                _ => None,
            })
        };
        match source {
            // These sources contact no server, so they do not queue behind polls that hang.
            Source::Http(_) | Source::Objects(_) | Source::Inline(_) => request.await,
            _ => self.queues.polls.run(source, requester, POLL_TIMEOUT, request).await,
        }
    }

    /// Returns the source's objects as compact JSON. Without a revision, returns the objects from when the
    /// source was first read.
    pub async fn objects(
        &self,
        source: &Source,
        revision: Option<&str>,
        requester: &Requester,
    ) -> Result<Vec<String>, Error> {
        let key = Key::of(&requester.namespace, source, revision).ok_or_else(not_fetched)?;
        let _permit = self.fetching.acquire(key.clone()).await;
        if let Some(objects) = self.load(&key, requester).await? {
            return Ok(objects);
        }
        // Wait for the CPU throttle here, so that the wait does not count towards the fetch's deadline.
        work::wait_for_throttle().await;
        let fetch = || {
            let work = Box::pin(self.fetch(&key, source, revision, requester));
            self.queues.fetches.run(source, requester, FETCH_TIMEOUT, work)
        };
        match fetch().await {
            Err(Error::Limit(limit))
                if limit.is_disk_space() && self.free_disk_space(&requester.namespace).await =>
            {
                fetch().await
            }
            outcome => outcome,
        }
    }

    async fn load(&self, key: &Key, requester: &Requester) -> Result<Option<Vec<String>>, Error> {
        let snapshots = self.snapshots.clone();
        let key = key.clone();
        let limit = requester.manifest_limit();
        let permit = self.queues.acquire_load_permit(requester).await;
        blocking(move || {
            let _permit = permit;
            match snapshots.load(&key, limit.bytes) {
                Loaded::Objects(objects) => Ok(Some(objects)),
                Loaded::TooLarge => Err(limit.exceeded()),
                Loaded::Missing => Ok(None),
            }
        })
        .await
    }

    /// Asks the garbage collector to delete the namespace's unneeded snapshots, and returns whether that
    /// freed any space.
    async fn free_disk_space(&self, namespace: &str) -> bool {
        let usage = async || {
            let snapshots = self.snapshots.clone();
            let namespace = namespace.to_owned();
            blocking(move || snapshots.usage(&namespace).unwrap_or_default()).await
        };
        let before = usage().await;
        let Some(collector) = self.cleanup_requests.lock().clone().filter(|_| before > 0) else {
            return false;
        };
        let (done, is_done) = oneshot::channel();
        let request = async {
            // If there is no receiver, the request is dropped here, which also ends the wait.
            drop(collector.send(CleanupRequest { namespace: namespace.into(), done }).await);
            is_done.await
        };
        let _ = tokio::time::timeout(COLLECTION_TIMEOUT, request).await;
        usage().await < before
    }

    /// Opens a charge against the namespace's disk budget. Returns `None` for the appliance owner, who has no
    /// budget.
    async fn charge(&self, requester: &Requester) -> Result<Option<Charge>, Error> {
        let Some(quota) = requester.quota else { return Ok(None) };
        let budgets = self.budgets.clone();
        let namespace = requester.namespace.clone();
        blocking(move || budgets.open(&namespace, quota.source_bytes()).map(Some)).await
    }

    async fn fetch(
        &self,
        key: &Key,
        source: &Source,
        revision: Option<&str>,
        requester: &Requester,
    ) -> Result<Vec<String>, Error> {
        check_egress(source, requester).await?;
        let workspace = Workspace::new(&self.scratch, self.charge(requester).await?)?;
        let fetch = Fetch { revision, requester, workspace, queues: &self.queues };
        let read = self.read(source, &fetch).await;
        let read = read.map_err(|error| fetch.workspace.exceeded().map_or(error, Error::Limit));
        // Delete the workspace before saving, so that the source's files and its snapshot need not fit in the
        // budget together.
        fetch.workspace.close().await;
        self.save(key, read?, requester).await
    }

    async fn save(
        &self,
        key: &Key,
        objects: Vec<String>,
        requester: &Requester,
    ) -> Result<Vec<String>, Error> {
        let snapshots = self.snapshots.clone();
        let key = key.clone();
        let mut charge = self.charge(requester).await?;
        let saved = blocking(move || {
            if let Some(charge) = &mut charge {
                charge.set(Snapshots::size_of(&objects))?;
            }
            snapshots.save(&key, &objects)?;
            charge.as_ref().map_or(Ok(()), Charge::measure_snapshots).map(|()| objects)
        });
        saved.await.inspect(|_| self.stored.notify_one())
    }

    async fn read(&self, source: &Source, fetch: &Fetch<'_>) -> Result<Vec<String>, Error> {
        fetch.workspace.create_dir(&fetch.workspace.root())?;
        let (path, links) = match source {
            Source::Git(git) => (git.path.as_str(), git::check_out(git, fetch).await?),
            Source::Oci(oci) => (oci.path.as_str(), download::pull(oci, fetch).await?),
            Source::Http(http) => (http.path.as_str(), download::get(http, fetch).await?),
            Source::Image(image) => ("", image::extract(image, fetch).await.map(|()| Links::default())?),
            Source::Objects(_) | Source::Inline(_) => return Err(not_fetched()),
        };
        fetch.process(self.read_path(path, links, fetch)).await
    }

    async fn read_path(&self, path: &str, links: Links, fetch: &Fetch<'_>) -> Result<Vec<String>, Error> {
        let root = fetch.workspace.root();
        let inside = Path::new(path.trim_start_matches('/'));
        let broken = {
            let workspace = fetch.workspace.clone();
            let inside = inside.to_owned();
            blocking(move || links.follow(&workspace, &inside)).await?
        };
        let matters = |(link, fault): &&(PathBuf, LinkError)| {
            may_hide_manifests(link, inside) && (*fault != LinkError::Lfs || tree::is_manifest(link))
        };
        if let Some(link) = broken.iter().find(matters) {
            return Err(Error::Content(cannot_follow(link)));
        }
        if !archive::stays_inside(inside) || !root.join(inside).exists() {
            return Err(Error::Content(format!("the source has no path `{path}`")));
        }
        let tree = tree::Tree {
            root: root.clone(),
            kubectl: self.kubectl.clone(),
            is_restricted: fetch.requester.is_restricted() || fetch.requester.is_for_viewer,
        };
        let objects = tree.read_within(&root.join(inside), fetch.requester.manifest_limit()).await;
        objects.map_err(|error| explain_broken_link(error, &broken))
    }
}

fn not_fetched() -> Error {
    Error::Access("this type of source cannot be fetched".into())
}

fn cannot_follow((link, fault): &(PathBuf, LinkError)) -> String {
    format!("{} {fault}; replace it with the actual files, or remove it", link.display())
}

/// Adds the cause to a Kustomize error that names a broken link. Kustomize only sees that the file is
/// missing.
fn explain_broken_link(error: Error, broken: &[(PathBuf, LinkError)]) -> Error {
    let Error::Content(message) = &error else { return error };
    match broken.iter().find(|(link, _)| message.contains(&format!("./{}", link.display()))) {
        Some(link) => Error::Content(format!("{}: {message}", cannot_follow(link))),
        None => error,
    }
}

/// Returns whether a broken link could have led to manifests in the directory. Such a link must be an error,
/// because skipping it would look as if those manifests had been removed from the source.
fn may_hide_manifests(link: &Path, directory: &Path) -> bool {
    let steps = |path: &Path| -> Vec<String> {
        path.iter().filter(|step| *step != ".").map(|step| step.to_string_lossy().into()).collect()
    };
    let is_prose = |name: &String| name.ends_with(".md") || name.chars().all(|c| c.is_ascii_uppercase());
    steps(directory).starts_with(&steps(link))
        || steps(link).strip_prefix(steps(directory).as_slice()).is_some_and(|below| {
            !below.iter().any(|step| step.starts_with('.')) && !below.last().is_some_and(is_prose)
        })
}

/// Checks the source against a restricted namespace's egress policy, so that the namespace cannot read the
/// appliance's files or connect to addresses that trust the appliance. Returns the checked addresses, which
/// SSH needs because it does not use the egress proxy.
async fn check_egress(source: &Source, requester: &Requester) -> Result<Vec<IpAddr>, Error> {
    let address = source.describe();
    let Some(egress_policy) =
        requester.login.egress_policy.as_ref().filter(|egress_policy| !egress_policy.allows_file(&address))
    else {
        return Ok(Vec::new());
    };
    if address.starts_with("file:") {
        return Err(Error::Access(
            "only the `ownerNamespaces` may read the appliance's files, beyond a Tenant's `allowedFolders`"
                .into(),
        ));
    }
    // Parse the host as that of an HTTPS URL, for every scheme.
    let rest =
        address.split_once("://").map_or_else(|| address.replacen(':', "/", 1), |(_, rest)| rest.into());
    match Url::parse(&format!("https://{rest}")) {
        _ if matches!(source, Source::Objects(_) | Source::Inline(_)) => Ok(Vec::new()),
        Ok(url) if !rest.contains(['\\', '#', '?']) => {
            egress_policy.admit(&url).await.map_err(|refusal| Error::Access(refusal.to_string()))
        }
        _ => Err(Error::Access(
            "its host cannot be determined; use a valid address without `\\`, `#` or `?`".into(),
        )),
    }
}

async fn digest_at(url: &str, plain_http: bool, requester: &Requester) -> Result<String, Error> {
    Ok(Artifact::at(url, plain_http, &requester.login)?.resolve().await?.digest)
}
