//! Runs one `problems::resource_watcher` for each cluster, to find unhealthy objects of the add-ons' own
//! kinds. It starts and stops the watchers as Clusters are added and removed. It restarts a watcher when the
//! cluster's credentials or the offerings' health rules change.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use tokio::{select, sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{Context, credentials::ClusterCredentials};
use crate::{
    api::{Cluster, LOCAL, Rules},
    checks::object_health::HealthRules,
    clusters::Connection,
    problems::{Problem, resource_watcher::ResourceWatcher},
    time,
};

/// How often a cluster's credentials are checked, because its Secret can change while the Cluster does not.
const RECONNECT_INTERVAL: Duration = Duration::from_secs(30);

/// A Cluster's namespace and name. The appliance itself has no namespace, because any number of namespaces
/// may use it as `local`.
type ClusterKey = (Option<String>, String);

/// The resource watcher of each cluster.
#[derive(Default)]
pub struct ResourceWatchers {
    watchers: Mutex<BTreeMap<ClusterKey, Arc<ResourceWatcher>>>,
    /// Signalled whenever a Cluster or an Offering changes.
    changes: watch::Sender<()>,
}

impl ResourceWatchers {
    pub(super) fn notify_changed(&self) {
        self.changes.send_replace(());
    }

    /// Returns the problems on all clusters. `tenants` are the names of the tenants' namespaces.
    pub(super) fn problems(&self, tenants: &HashSet<String>) -> Vec<Problem> {
        let watchers = self.watchers.lock().clone();
        let mut all = Vec::new();
        for (key, watcher) in watchers {
            // Only the appliance is shared by tenants.
            let private = if key.0.is_none() { tenants } else { &HashSet::new() };
            all.extend(
                watcher.problems(time::now(), private).into_iter().map(|problem| with_cluster(problem, &key)),
            );
        }
        all
    }

    /// Returns whether this problem would be listed if it still existed. That is not so before its cluster
    /// has been read.
    pub fn would_show(&self, problem: &Problem) -> bool {
        let (Some(_), Some(cluster)) = (&problem.api_version, &problem.cluster) else { return true };
        let key = (problem.home.clone().filter(|_| cluster != LOCAL), cluster.clone());
        let watchers = self.watchers.lock();
        !watchers.is_empty() && watchers.get(&key).is_none_or(|watcher| watcher.would_show(problem))
    }
}

/// Sets the cluster and the home namespace of a problem and of the problems that wait for it.
fn with_cluster(mut problem: Problem, key @ (namespace, cluster): &ClusterKey) -> Problem {
    problem.waiting = problem.waiting.into_iter().map(|waiting| with_cluster(waiting, key)).collect();
    Problem {
        home: namespace.clone().or(problem.namespace.clone()),
        cluster: Some(cluster.clone()),
        ..problem
    }
}

impl Context {
    /// Returns the health rules of all offerings. The rules in `first` take precedence.
    pub fn rulebook(&self, first: Option<&Rules>) -> HealthRules {
        let mut offerings = self.offerings.cache.state();
        offerings.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        HealthRules::of(first.into_iter().chain(offerings.iter().map(|offering| &offering.spec.rules)))
    }
}

/// Keeps one watcher task running for each remote Cluster, and one for the appliance.
pub(super) async fn run(context: Arc<Context>) {
    let mut changes = context.resource_watchers.changes.subscribe();
    let mut tasks = BTreeMap::new();
    loop {
        let remote =
            context.clusters.cache.state_filter(|cluster: &Cluster| cluster.spec.secret_ref.is_some());
        let named = |cluster: &Arc<Cluster>| {
            Some((cluster.metadata.namespace.clone(), cluster.metadata.name.clone()?))
        };
        let keys: Vec<ClusterKey> = remote.iter().filter_map(named).chain([(None, LOCAL.into())]).collect();
        {
            let mut watchers = context.resource_watchers.watchers.lock();
            watchers.retain(|key, _| keys.contains(key));
            tasks.retain(|key, _| keys.contains(key));
            for key in keys {
                watchers.entry(key.clone()).or_insert_with(|| {
                    let watcher = Arc::<ResourceWatcher>::default();
                    let task = tokio::spawn(run_watcher(context.clone(), key.clone(), watcher.clone()));
                    tasks.insert(key, AbortOnDropHandle::new(task));
                    watcher
                });
            }
        }
        // This cannot fail, because the context owns the sender.
        let _ = changes.changed().await;
    }
}

/// Runs one cluster's watcher, and restarts it whenever the credentials or the rules change.
async fn run_watcher(context: Arc<Context>, key: ClusterKey, watcher: Arc<ResourceWatcher>) {
    let mut changes = context.resource_watchers.changes.subscribe();
    let secrets = Arc::new(ClusterCredentials {
        context: context.clone(),
        namespace: key.0.clone(),
        cluster: key.1.clone(),
    });
    loop {
        let rules = context.rulebook(None);
        let version = resource_version(&context, &key);
        let Some(cluster) = connect(&context, &key).await else {
            let _ = timeout(RECONNECT_INTERVAL, changes.changed()).await;
            continue;
        };
        let until_outdated = async {
            let mut seen = version;
            while context.rulebook(None) == rules {
                let is_due = timeout(RECONNECT_INTERVAL, changes.changed()).await.is_err();
                let before = std::mem::replace(&mut seen, resource_version(&context, &key));
                if (is_due || before != seen)
                    && connect(&context, &key)
                        .await
                        .is_none_or(|new| new.credentials() != cluster.credentials())
                {
                    break;
                }
            }
        };
        select! {
            never = watcher.clone().run(cluster.clone(), rules.clone(), secrets.clone()) => match never {},
            () = until_outdated => {}
        }
    }
}

fn cluster(context: &Context, (namespace, name): &ClusterKey) -> Option<Arc<Cluster>> {
    context.clusters.cache.get(&ObjectRef::new(name).within(namespace.as_ref()?))
}

fn resource_version(context: &Context, key: &ClusterKey) -> Option<String> {
    cluster(context, key)?.metadata.resource_version.clone()
}

/// Connects to a cluster. Errors are dropped, because the Cluster's own status reports them.
async fn connect(context: &Context, key: &ClusterKey) -> Option<Connection> {
    match key.0 {
        None => Some(context.delivery.appliance.clone()),
        Some(_) => {
            // Wait for the cluster's id. Its objects may quote the credentials of other namespaces that have
            // enrolled it, and only the id identifies those.
            let enrolled = cluster(context, key).filter(|cluster| cluster.id().is_some())?;
            context.delivery.clusters.connect(&enrolled).await.ok()
        }
    }
}
