//! Finds the other Syncs and Addons on an Installation's cluster, and works out which objects they want
//! there. `installation::ownership_transfer` uses this before it deletes or takes over an object. The results
//! come from each owner's latest spec and the latest revision of its source. The owner's Installation cannot
//! be used for this, because it may not exist yet, or may be waiting for a wave or for the next poll.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use kube::{ResourceExt, runtime::reflector::ObjectRef};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Context, index::Key};
use crate::{
    api::{
        self, Addon, Cluster, Goal, Installation, InstallationOwner, InstallationSpec, LOCAL, Owner,
        OwnerKind, Package, Phase, Report, Reported, Source, SyncObject,
    },
    clusters::in_parallel,
    concurrency::keyed_semaphore::KeyedSemaphore,
    delivery::{Error, values},
    manifest::ObjectKey,
    plan::{
        self,
        addon::resolve,
        outcome::Outcome,
        rollout::{
            ownership_transfer,
            placement::{self, ClusterRelation},
        },
        stored::decode,
    },
    work,
};

/// How long a result is cached, such as the objects that a chart renders with the same values.
const CACHE_TTL: Duration = Duration::from_mins(1);
const CACHE_TIMEOUT: Duration = Duration::from_secs(10);
const CACHE_POLL: Duration = Duration::from_millis(20);

/// What is remembered about all owners between reconciles.
#[derive(Default)]
pub(super) struct OtherOwners {
    /// When each owner's spec last changed, by the owner's lineage id. Only recent changes are kept.
    changes: Mutex<HashMap<String, Instant>>,
    /// When each owner was first found unreadable, by its lineage id. A paused owner does not detect that
    /// itself.
    unreadable: Mutex<HashMap<String, Instant>>,
    revisions: QueryCache<Option<String>>,
    charts: QueryCache<Vec<ObjectKey>>,
}

impl OtherOwners {
    /// Records the time if the owner's spec has changed.
    pub fn record_change<P: InstallationOwner>(&self, owner: &P, before: Option<&P>) {
        if before.is_none_or(|before| before.meta().generation != owner.meta().generation) {
            self.unreadable.lock().remove(owner.original_uid());
            let mut changes = self.changes.lock();
            changes.retain(|_, at| at.elapsed() < ownership_transfer::MAX_DELAY);
            changes.insert(owner.original_uid().into(), Instant::now());
        }
    }

    /// Records whether the owner could be read, and returns for how long it has been unreadable.
    pub fn record_readability(&self, owner: &Owner, is_readable: bool) -> Duration {
        let mut unreadable = self.unreadable.lock();
        if is_readable {
            unreadable.remove(&owner.uid);
            return Duration::ZERO;
        }
        unreadable.entry(owner.uid.clone()).or_insert_with(Instant::now).elapsed()
    }

    /// Waits until the `kubectl apply` that changed this owner has probably finished changing other owners
    /// too.
    pub async fn wait_for_apply_to_finish(&self, owner: &Owner) {
        while let Some(pause) = self.pause(owner).filter(|pause| !pause.is_zero()) {
            tokio::time::sleep(pause).await;
        }
    }

    fn pause(&self, owner: &Owner) -> Option<Duration> {
        let changes = self.changes.lock();
        Some(ownership_transfer::pause(changes.get(&owner.uid)?.elapsed(), changes.values().max()?.elapsed()))
    }
}

/// A cache that lets many Installations share the result of an expensive query. Only one query runs at a time
/// for each key.
struct QueryCache<T> {
    locks: KeyedSemaphore<String>,
    results: Mutex<HashMap<String, CachedResult<T>>>,
}

/// A result, with the time at which its query started.
type CachedResult<T> = (Instant, Result<T, Outcome>);

impl<T> Default for QueryCache<T> {
    fn default() -> Self {
        Self { locks: KeyedSemaphore::new(1), results: Mutex::default() }
    }
}

impl<T: Clone> QueryCache<T> {
    async fn get(
        &self,
        query_key: String,
        is_fresh: impl Fn(Instant) -> bool,
        query: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Outcome> {
        let _lock = self.locks.acquire(query_key.clone()).await;
        if let Some((_, result)) =
            self.results.lock().get(&query_key).filter(|(started, _)| is_fresh(*started))
        {
            return result.clone();
        }
        let started = Instant::now();
        let result = work::under_lock(Box::pin(query)).await.map_err(|error| error.outcome());
        let mut results = self.results.lock();
        results.retain(|_, (started, _)| started.elapsed() < CACHE_TTL);
        results.insert(query_key, (started, result.clone()));
        result
    }
}

enum OwnerObject {
    Addon(Arc<Addon>),
    Sync(Arc<SyncObject>),
}

/// Another Sync or Addon, with its goal and its Installation on one cluster.
pub(super) struct OtherOwner {
    spec: OwnerObject,
    pub owner: Owner,
    pub cluster: Arc<Cluster>,
    pub goal: Goal,
    /// The owner's report, if it is about the owner's current spec.
    pub report: Option<Report>,
    pub installation: Option<Arc<Installation>>,
}

impl Context {
    /// Waits until the caches have these Syncs and Addons, which have just been applied to the appliance.
    pub(super) async fn wait_until_cached(&self, owners: &[ObjectKey]) -> Result<(), Error> {
        let applied =
            in_parallel(owners.iter().map(|key| self.delivery.appliance.get_metadata(key)).collect()).await?;
        let is_cached = |(key, live): (&ObjectKey, &Option<Value>)| {
            let namespace = key.namespace.as_deref().unwrap_or_default();
            let cached = if key.kind == "Addon" {
                self.addons
                    .cache
                    .get(&ObjectRef::new(&key.name).within(namespace))
                    .and_then(|one| one.metadata.generation)
            } else {
                self.syncs
                    .cache
                    .get(&ObjectRef::new(&key.name).within(namespace))
                    .and_then(|one| one.metadata.generation)
            };
            cached >= live.as_ref().and_then(|live| live["metadata"]["generation"].as_i64())
        };
        let began = Instant::now();
        while !owners.iter().zip(&applied).all(is_cached) {
            if began.elapsed() > CACHE_TIMEOUT {
                let message = "Moorage has not yet seen the Syncs and Addons that it has just applied".into();
                return Err(Error::Apply { message, is_transient: true, kind: None });
            }
            tokio::time::sleep(CACHE_POLL).await;
        }
        Ok(())
    }

    /// Returns the other owners that are on the same cluster, or are going to be. An owner in a restricted
    /// namespace sees only that namespace, and is not seen from outside it. A tenant therefore cannot take
    /// another tenant's objects, delay its changes or learn that it exists.
    pub(super) fn other_owners_of(&self, this: &Installation, cluster: &Cluster) -> Vec<OtherOwner> {
        let is_unrestricted =
            |one: &Cluster| !self.delivery.clusters.is_restricted(&one.namespace().unwrap_or_default());
        let mut same = match cluster.id().filter(|_| is_unrestricted(cluster)) {
            Some(id) => self.clusters.index.find(&Key::ClusterId(id.into())),
            None => Vec::new(),
        };
        same.retain(|other| other.uid() != cluster.uid() && is_unrestricted(other));
        same.extend(
            self.clusters.cache.get(&ObjectRef::from_obj(cluster)).filter(|own| own.uid() == cluster.uid()),
        );
        let mut found = Vec::new();
        for cluster in same {
            let namespace = cluster.namespace().unwrap_or_default();
            for addon in self.addons.in_namespace(&namespace) {
                found.push(self.other_owner(&*addon, OwnerObject::Addon(addon.clone()), &cluster));
            }
            for sync in self.syncs.in_namespace(&namespace) {
                found.push(self.other_owner(&*sync, OwnerObject::Sync(sync.clone()), &cluster));
            }
        }
        found.retain(|one| {
            one.owner != this.spec.owner && (one.targets_cluster() || one.installation.is_some())
        });
        found
    }

    fn other_owner<P: InstallationOwner>(
        &self,
        placed: &P,
        spec: OwnerObject,
        cluster: &Arc<Cluster>,
    ) -> OtherOwner {
        let owner = Owner { kind: P::KIND, name: placed.name_any(), uid: placed.original_uid().into() };
        let name =
            InstallationSpec { owner: owner.clone(), cluster: cluster.name_any(), ..Default::default() }
                .name();
        let reference = ObjectRef::new(&name).within(&placed.namespace().unwrap_or_default());
        OtherOwner {
            spec,
            cluster: cluster.clone(),
            goal: ownership_transfer::goal_on(placed, cluster),
            report: placed.current_report().cloned(),
            installation: self.installations.cache.get(&reference).filter(|one| one.spec.owner == owner),
            owner,
        }
    }

    /// Returns the objects that an Installation would deliver.
    pub(super) async fn objects_of(
        &self,
        installation: &Installation,
        cluster: &Cluster,
    ) -> Result<Vec<ObjectKey>, Outcome> {
        let delivery = &self.delivery;
        let spec = &installation.spec;
        let wanted = delivery.desired(installation, cluster).await.map_err(|error| error.outcome())?;
        let render = delivery.objects_of(installation, &wanted, cluster);
        // Sources of manifests have their own cache.
        if spec.package.manifests.is_some() {
            return render.await.map_err(|error| error.outcome());
        }
        let query_key = json!([spec.owner.uid, spec.cluster, wanted.id()]);
        self.other_owners
            .charts
            .get(query_key.to_string(), |started| started.elapsed() < CACHE_TTL, render)
            .await
    }
}

impl OtherOwner {
    pub fn targets_cluster(&self) -> bool {
        matches!(self.goal, Goal::Managed | Goal::Paused)
    }

    pub fn namespace(&self) -> String {
        self.cluster.namespace().unwrap_or_default()
    }

    pub fn source(&self) -> Option<&Source> {
        match &self.spec {
            OwnerObject::Addon(_) => None,
            OwnerObject::Sync(sync) => Some(&sync.spec.source),
        }
    }

    /// Returns the namespaces on the cluster in which this owner is known to put objects.
    pub fn target_namespaces(&self) -> Vec<&str> {
        let named = match &self.spec {
            OwnerObject::Addon(addon) => addon.delivery_spec().target_namespace.as_deref(),
            OwnerObject::Sync(sync) => sync.delivery_spec().target_namespace.as_deref().or(Some("default")),
        };
        let installed = self.installation.as_deref();
        let inventory = installed.iter().flat_map(|one| &one.status).flat_map(|status| &status.inventory);
        let mut namespaces: Vec<_> = inventory.filter_map(|key| key.namespace.as_deref()).collect();
        namespaces.extend(named);
        namespaces.extend(installed.map(|one| one.spec.target_namespace.as_str()));
        namespaces
    }

    /// Clears the backoff of this owner's Installation, and enqueues it.
    pub fn enqueue(&self, context: &Context) {
        if let Some(installation) = &self.installation {
            context.backoffs.clear(installation);
            context.installations.enqueue(Some(&self.namespace()), &installation.name_any());
        }
    }

    /// Returns the Installation that this owner's latest spec calls for, or `None` if its existing
    /// Installation is up to date and Ready. A Sync's revision comes from a query that started after `since`.
    pub async fn next_installation(
        &self,
        context: &Context,
        since: Instant,
    ) -> Result<Option<Installation>, Outcome> {
        let unreadable = match &self.spec {
            OwnerObject::Addon(addon) => api::unreadable(&**addon),
            OwnerObject::Sync(sync) => api::unreadable(&**sync),
        };
        if let Some(problem) = unreadable {
            return Err(decode::outcome(problem));
        }
        let is_ready = self.report.as_ref().is_some_and(|report| report.phase() == Phase::Ready);
        let ready = self.installation.as_ref().filter(|one| is_ready && one.current_phase() == Phase::Ready);
        match &self.spec {
            OwnerObject::Addon(_) if ready.is_some() => Ok(None),
            OwnerObject::Addon(addon) => {
                let appliance = &context.delivery.appliance;
                let own = values::gather(appliance, &self.namespace(), &addon.spec.user_values, None).await;
                let own = own.map_err(|error| error.outcome())?;
                let catalog = context.offerings.cache.state();
                let catalog: Vec<_> = catalog.iter().map(Arc::as_ref).collect();
                let resolution = resolve::resolve_now(addon, &catalog, &own, self.installation.as_deref())?;
                Ok(Some(self.build_installation(context, &**addon, &resolution.package)))
            }
            OwnerObject::Sync(sync) => {
                let revision = latest_revision(context, sync, since).await?;
                let delivered = ready.and_then(|one| one.spec.package.manifests.as_ref());
                if delivered.is_some_and(|manifests| manifests.revision == revision) {
                    return Ok(None);
                }
                if sync.status.as_ref().is_some_and(|status| status.revision != revision) {
                    // Tell the Sync now, so that it does not wait for its next poll.
                    context.polls.request_poll(sync);
                    context.syncs.enqueue(Some(&self.namespace()), &self.owner.name);
                }
                Ok(Some(self.build_installation(
                    context,
                    &**sync,
                    &plan::sync::package(sync, revision, &[])?,
                )))
            }
        }
    }

    /// Builds, in memory only, the Installation that would deliver `package` to this cluster.
    fn build_installation(
        &self,
        context: &Context,
        owner: &impl InstallationOwner,
        package: &Package,
    ) -> Installation {
        let existing = self.installation.as_ref().map(|one| &one.spec);
        let mut spec = placement::installation(
            owner,
            &self.cluster.name_any(),
            ClusterRelation::Selected,
            package,
            existing,
        );
        let is_confined = spec.cluster == LOCAL && context.delivery.clusters.is_restricted(&self.namespace());
        if is_confined && existing.is_none() && owner.delivery_spec().target_namespace.is_none() {
            spec.target_namespace = self.namespace();
        }
        let mut installation = Installation::new(&spec.name(), spec);
        installation.metadata.namespace = Some(self.namespace());
        installation
    }
}

async fn latest_revision(
    context: &Context,
    sync: &SyncObject,
    since: Instant,
) -> Result<Option<String>, Outcome> {
    let delivery = &context.delivery;
    let namespace = sync.namespace().unwrap_or_default();
    // Leave out the path, so that Syncs which follow different directories of one branch share the result.
    let mut source = sync.spec.source.clone();
    match &mut source {
        Source::Git(git) => git.path.clear(),
        Source::Oci(oci) => oci.path.clear(),
        Source::Image(_) => {}
        Source::Http(_) | Source::Objects(_) | Source::Inline(_) => return Ok(None),
    }
    let query = async {
        let reader = delivery.reader(OwnerKind::Sync, &namespace, &source).await?;
        Ok(delivery.sources.revision(&source, &reader).await?)
    };
    context
        .other_owners
        .revisions
        .get(json!([namespace, source]).to_string(), |started| started >= since, query)
        .await
}
