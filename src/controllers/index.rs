//! Secondary indexes on the controllers' caches, like the indexers of a client-go informer. `routing` and the
//! controllers use them to find related objects without scanning a cache. `runtime::cache` updates each cache
//! and its index together.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use kube::{
    ResourceExt,
    runtime::{
        reflector::{ObjectRef, Store, store::Writer},
        watcher::Event,
    },
};
use parking_lot::RwLock;

use crate::{
    api::{
        Addon, Application, Cluster, Installation, InstallationOwner, LOCAL, Offering, OwnerKind, SyncObject,
        Tenant, UserValues, ValuesKind,
    },
    clusters::Kind,
};

/// An object's namespace and name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct NamespacedName {
    namespace: String,
    name: String,
}

impl NamespacedName {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn of(object: &impl ResourceExt) -> Self {
        Self::in_namespace_of(object, &object.name_any())
    }

    /// Returns the name of another object in the same namespace as `object`.
    pub fn in_namespace_of(object: &impl ResourceExt, name: &str) -> Self {
        Self { namespace: object.namespace().unwrap_or_default(), name: name.into() }
    }

    /// Returns the name of an Installation's cluster. `local` gets no namespace, because it is the same
    /// cluster in every namespace.
    pub fn of_shared_cluster(installation: &Installation) -> Self {
        match installation.spec.cluster.as_str() {
            LOCAL => Self::new("", LOCAL),
            cluster => Self::in_namespace_of(installation, cluster),
        }
    }
}

/// A key to look up objects by. Each variant says which objects it finds.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Namespace(String),
    /// The objects whose `valuesFrom` names this Secret or ConfigMap.
    ValuesFrom(ValuesKind, NamespacedName),
    /// The objects that take the credentials for a chart, a source or a cluster from this Secret.
    Credentials(NamespacedName),
    /// The Installations that are delivered through this Cluster.
    Cluster(NamespacedName),
    /// The Installations on this cluster, as [`NamespacedName::of_shared_cluster`] names it.
    SharedCluster(NamespacedName),
    /// The Installations of this offering on this shared cluster.
    Provides(NamespacedName, String),
    /// The Installations that depend on this offering on this shared cluster.
    DependsOn(NamespacedName, String),
    /// The Installations whose owner has this UID.
    OwnerUid(String),
    /// The Installations that are labelled with this owner's name, including those of a deleted owner that
    /// had the same name.
    OwnerLabel(OwnerKind, NamespacedName),
    /// The Addons of the offering with this name.
    Offering(String),
    /// The Applications that have this member.
    Member(OwnerKind, NamespacedName),
    /// The Syncs in this namespace that have a `dependsOn`.
    HasDependencies(String),
    /// The Clusters that point to the cluster with this id.
    ClusterId(String),
    /// The Tenants that have grants.
    HasGrants,
}

/// A kind whose cache has an index.
pub(super) trait Indexed: Kind {
    /// Returns the keys that find this object. The key of its namespace is added automatically.
    fn keys(&self) -> Vec<Key>;
}

impl Indexed for Offering {
    fn keys(&self) -> Vec<Key> {
        Vec::new()
    }
}

impl Indexed for Tenant {
    fn keys(&self) -> Vec<Key> {
        if self.spec.grants.is_empty() { Vec::new() } else { vec![Key::HasGrants] }
    }
}

impl Indexed for Cluster {
    fn keys(&self) -> Vec<Key> {
        let secret = self
            .spec
            .secret_ref
            .iter()
            .map(|secret| Key::Credentials(NamespacedName::in_namespace_of(self, &secret.name)));
        secret.chain(self.id().map(|id| Key::ClusterId(id.into()))).collect()
    }
}

impl Indexed for Application {
    fn keys(&self) -> Vec<Key> {
        let members = |kind| {
            self.spec
                .member_names(kind)
                .iter()
                .map(move |name| Key::Member(kind, NamespacedName::in_namespace_of(self, name)))
        };
        members(OwnerKind::Addon).chain(members(OwnerKind::Sync)).collect()
    }
}

impl Indexed for Addon {
    fn keys(&self) -> Vec<Key> {
        let mut keys = values_keys(self, self.user_values());
        keys.push(Key::Offering(self.spec.offering.clone()));
        keys
    }
}

impl Indexed for SyncObject {
    fn keys(&self) -> Vec<Key> {
        let mut keys = values_keys(self, self.user_values());
        keys.extend(
            self.spec
                .source
                .secret_ref()
                .map(|secret| Key::Credentials(NamespacedName::in_namespace_of(self, &secret.name))),
        );
        if !self.spec.depends_on.is_empty() {
            keys.push(Key::HasDependencies(self.namespace().unwrap_or_default()));
        }
        keys
    }
}

impl Indexed for Installation {
    fn keys(&self) -> Vec<Key> {
        let package = &self.spec.package;
        let cluster = NamespacedName::of_shared_cluster(self);
        let mut keys = values_keys(self, &self.spec.user_values);
        let chart_secret = package.chart.as_ref().and_then(|chart| chart.secret_ref.as_ref());
        let secret = chart_secret.or_else(|| package.manifests.as_ref()?.source.secret_ref());
        keys.extend(
            secret.map(|secret| Key::Credentials(NamespacedName::new(secret.namespace(), &secret.name))),
        );
        keys.extend(
            package.rules.depends_on.iter().map(|need| Key::DependsOn(cluster.clone(), need.clone())),
        );
        for kind in [OwnerKind::Addon, OwnerKind::Sync] {
            keys.extend(
                self.labels()
                    .get(kind.label())
                    .map(|owner| Key::OwnerLabel(kind, NamespacedName::in_namespace_of(self, owner))),
            );
        }
        keys.extend([
            Key::OwnerUid(self.spec.owner.uid.clone()),
            Key::Cluster(NamespacedName::in_namespace_of(self, &self.spec.cluster)),
            Key::Provides(cluster.clone(), package.offering.clone()),
            Key::SharedCluster(cluster),
        ]);
        keys
    }
}

fn values_keys(object: &impl ResourceExt, user_values: &UserValues) -> Vec<Key> {
    user_values
        .values_from
        .iter()
        .map(|from| Key::ValuesFrom(from.kind, NamespacedName::in_namespace_of(object, &from.name)))
        .collect()
}

fn all_keys(object: &impl Indexed) -> impl Iterator<Item = Key> {
    object.keys().into_iter().chain(object.namespace().map(Key::Namespace))
}

type Entries<K> = HashMap<Key, HashSet<Arc<ObjectRef<K>>>>;

/// The read side of one kind's index.
pub(super) struct Index<K: Kind> {
    cache: Store<K>,
    /// The objects under each key. The lock is held while the cache is written, so that readers never see the
    /// cache and the index disagree.
    entries: Arc<RwLock<Entries<K>>>,
}

impl<K: Kind> Index<K> {
    /// Returns the objects that have this key, in no particular order.
    pub fn find(&self, key: &Key) -> Vec<Arc<K>> {
        self.entries.read().get(key).into_iter().flatten().filter_map(|one| self.cache.get(one)).collect()
    }

    pub fn count(&self, key: &Key) -> usize {
        self.entries.read().get(key).map_or(0, HashSet::len)
    }
}

/// Writes a cache and its index together.
pub(super) struct IndexWriter<K: Kind> {
    writer: Writer<K>,
    entries: Arc<RwLock<Entries<K>>>,
}

impl<K: Indexed> IndexWriter<K> {
    pub fn new() -> Self {
        Self { writer: Writer::default(), entries: Arc::default() }
    }

    pub fn cache(&self) -> Store<K> {
        self.writer.as_reader()
    }

    pub fn index(&self) -> Index<K> {
        Index { cache: self.cache(), entries: self.entries.clone() }
    }

    pub fn apply(&mut self, event: &Event<K>) {
        let cache = self.cache();
        let mut entries = self.entries.write();
        // Remove the keys of the cached object, because the object in the event may have different keys.
        if let Event::Apply(object) | Event::Delete(object) = event
            && let Some(old) = cache.get(&ObjectRef::from_obj(object))
        {
            remove(&mut entries, &old);
        }
        self.writer.apply_watcher_event(event);
        match event {
            Event::Apply(object) => insert(&mut entries, object),
            // The cache switches to a new list only when the list is complete.
            Event::InitDone => {
                entries.clear();
                cache.state().iter().for_each(|object| insert(&mut entries, object));
            }
            Event::Delete(_) | Event::Init | Event::InitApply(_) => {}
        }
    }
}

fn insert<K: Indexed>(entries: &mut Entries<K>, object: &K) {
    let reference = Arc::new(ObjectRef::from_obj(object));
    for key in all_keys(object) {
        entries.entry(key).or_default().insert(reference.clone());
    }
}

fn remove<K: Indexed>(entries: &mut Entries<K>, object: &K) {
    let reference = ObjectRef::from_obj(object);
    for key in all_keys(object) {
        let Some(objects) = entries.get_mut(&key) else { continue };
        objects.remove(&reference);
        if objects.is_empty() {
            entries.remove(&key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::InstallationSpec;

    fn installation(namespace: &str, name: &str, cluster: &str) -> Installation {
        let mut one =
            Installation::new(name, InstallationSpec { cluster: cluster.into(), ..Default::default() });
        one.metadata.namespace = Some(namespace.into());
        one
    }

    fn found(writer: &IndexWriter<Installation>, key: &Key) -> String {
        let mut names: Vec<_> = writer.index().find(key).iter().map(|one| one.name_any()).collect();
        assert_eq!(writer.index().count(key), names.len());
        names.sort();
        names.join(" ")
    }

    #[test]
    fn the_index_follows_changes_deletions_and_relists() {
        let on = |name, cluster| installation("blue", name, cluster);
        let mut writer = IndexWriter::new();
        for (step, (event, expected)) in [
            (Event::Init, ["", ""]),
            (Event::InitApply(on("a", "eu")), ["", ""]),
            (Event::InitDone, ["a", ""]),
            (Event::Apply(on("b", "eu")), ["a b", ""]),
            (Event::Apply(on("b", "eu")), ["a b", ""]),
            (Event::Apply(on("a", "us")), ["b", "a"]),
            // This list fails half-way, and is read again.
            (Event::Init, ["b", "a"]),
            (Event::InitApply(on("lost", "eu")), ["b", "a"]),
            (Event::Init, ["b", "a"]),
            (Event::InitApply(on("b", "us")), ["b", "a"]),
            (Event::InitApply(on("c", "eu")), ["b", "a"]),
            (Event::InitDone, ["c", "b"]),
            // The deleted object's last state never reached the cache.
            (Event::Delete(on("c", "us")), ["", "b"]),
            (Event::Delete(on("unknown", "us")), ["", "b"]),
            (Event::Delete(on("b", "us")), ["", ""]),
        ]
        .into_iter()
        .enumerate()
        {
            writer.apply(&event);
            let seen = ["eu", "us"]
                .map(|cluster| found(&writer, &Key::Cluster(NamespacedName::new("blue", cluster))));
            assert_eq!(seen, expected, "step {step}");
        }
        assert!(writer.entries.read().is_empty());
    }

    #[test]
    fn only_local_is_the_same_cluster_in_every_namespace() {
        let mut writer = IndexWriter::new();
        for (namespace, name, cluster) in
            [("blue", "a", LOCAL), ("red", "b", LOCAL), ("blue", "c", "eu"), ("red", "d", "eu")]
        {
            let mut one = installation(namespace, name, cluster);
            one.spec.package.rules.depends_on = vec!["db".into()];
            writer.apply(&Event::Apply(one));
        }
        for (cluster, own, sharing) in [(LOCAL, "a", "a b"), ("eu", "c", "c")] {
            let shared = NamespacedName::of_shared_cluster(&installation("blue", "db", cluster));
            assert_eq!(found(&writer, &Key::Cluster(NamespacedName::new("blue", cluster))), own);
            assert_eq!(found(&writer, &Key::DependsOn(shared.clone(), "db".into())), sharing);
            assert_eq!(found(&writer, &Key::SharedCluster(shared)), sharing);
        }
    }
}
