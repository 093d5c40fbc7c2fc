//! Which objects each change on the appliance concerns.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{
    Resource, ResourceExt,
    api::{ObjectMeta, PartialObjectMeta},
    runtime::{
        reflector::{self, ObjectRef, store::Writer},
        watcher::Event,
    },
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Context, Watched,
    cache::{self, Change},
    metrics::Metrics,
    queue::Queue,
};
use crate::{
    api::{Addon, Cluster, Installation, Offering, Reported, ValuesKind, Wishes},
    clusters::{Kind, watches::Watches},
    delivery::Delivery,
    journal::Journal,
    plan::order,
};

impl<K: Kind> Watched<K> {
    fn new() -> (Self, Writer<K>) {
        let (cache, writer) = reflector::store();
        (Self { cache, queue: Queue::new() }, writer)
    }

    pub(super) fn wake(&self, namespace: Option<&str>, name: &str) {
        self.queue.add(ObjectRef::new(name).within(namespace.unwrap_or_default()));
    }

    fn wake_those(&self, is_concerned: impl Fn(&K) -> bool) {
        self.cache
            .state_filter(is_concerned)
            .iter()
            .for_each(|object| self.queue.add(ObjectRef::from_obj(object)));
    }

    /// Its own status is of no news to a controller.
    fn wake_unless_only_status_changed(&self, object: &K, before: Option<&K>) {
        let essence = |object: &K| (object.uid(), object.meta().generation, object.finalizers().to_vec());
        if before.map(essence) != Some(essence(object)) {
            self.queue.add(ObjectRef::from_obj(object));
        }
    }
}

/// Returns once every cache is full, since a half-full one would read as "nothing is there".
pub(super) async fn start(
    delivery: Delivery,
    journal: Journal,
    metrics: Arc<Metrics>,
) -> (Arc<Context>, Vec<AbortOnDropHandle<()>>) {
    let (offerings, offering_writer) = reflector::store();
    let ((addons, addon_writer), (clusters, cluster_writer)) = (Watched::new(), Watched::new());
    let (installations, installation_writer) = Watched::new();
    let due = installations.queue.clone();
    let watches = Watches::new(move |installation| due.add(installation));
    let context = Arc::new(Context {
        delivery,
        journal,
        metrics,
        offerings,
        addons,
        clusters,
        installations,
        watches,
        setbacks: Default::default(),
        fights: Default::default(),
    });
    let tasks = vec![
        fill(&context, offering_writer, offering_changed),
        fill(&context, addon_writer, addon_changed),
        fill(&context, cluster_writer, cluster_changed),
        fill(&context, installation_writer, installation_changed),
        follow_metadata::<Secret>(&context, ValuesKind::Secret),
        follow_metadata::<ConfigMap>(&context, ValuesKind::ConfigMap),
    ];
    let _ = tokio::join!(
        context.offerings.wait_until_ready(),
        context.addons.cache.wait_until_ready(),
        context.clusters.cache.wait_until_ready(),
        context.installations.cache.wait_until_ready(),
    );
    (context, tasks)
}

fn fill<K: Kind>(
    context: &Arc<Context>,
    writer: Writer<K>,
    route: fn(&Context, Change<'_, K>),
) -> AbortOnDropHandle<()> {
    let (appliance, context) = (context.delivery.appliance.clone(), context.clone());
    AbortOnDropHandle::new(tokio::spawn(cache::fill(appliance, writer, move |change| {
        route(&context, change)
    })))
}

fn follow_metadata<K: Kind>(context: &Arc<Context>, kind: ValuesKind) -> AbortOnDropHandle<()> {
    let (appliance, context) = (context.delivery.appliance.clone(), context.clone());
    AbortOnDropHandle::new(tokio::spawn(cache::follow(
        appliance,
        move |event: Event<PartialObjectMeta<K>>| match event {
            Event::Apply(object) | Event::Delete(object) => source_changed(&context, kind, &object.metadata),
            Event::InitDone => wake_all(&context),
            Event::Init | Event::InitApply(_) => {}
        },
    )))
}

fn wake_all(context: &Context) {
    context.addons.wake_those(|_| true);
    context.clusters.wake_those(|_| true);
    context.installations.wake_those(|_| true);
}

/// Any Addon may be concerned, through a cycle of dependencies.
fn offering_changed(context: &Context, _: Change<'_, Offering>) {
    context.addons.wake_those(|_| true);
}

fn addon_changed(context: &Context, change: Change<'_, Addon>) {
    match change {
        Change::Applied(addon, before) => {
            context.addons.wake_unless_only_status_changed(addon, before.as_deref())
        }
        Change::Deleted(addon) => {
            context.installations.wake_those(|one| addon.metadata.uid.as_ref() == Some(&one.spec.owner.uid))
        }
        Change::Unknown => wake_all(context),
    }
}

fn cluster_changed(context: &Context, change: Change<'_, Cluster>) {
    let cluster = match change {
        Change::Applied(cluster, before) => {
            context.clusters.wake_unless_only_status_changed(cluster, before.as_deref());
            cluster
        }
        Change::Deleted(cluster) => {
            context.delivery.clusters.forget(cluster);
            cluster
        }
        Change::Unknown => return wake_all(context),
    };
    context.addons.wake_those(|addon| addon.metadata.namespace == cluster.metadata.namespace);
    wake_installations_on(context, cluster);
}

fn wake_installations_on(context: &Context, cluster: &Cluster) {
    let name = cluster.name_any();
    context
        .installations
        .wake_those(|one| one.metadata.namespace == cluster.metadata.namespace && one.spec.cluster == name);
}

fn installation_changed(context: &Context, change: Change<'_, Installation>) {
    let installation = match change {
        Change::Applied(installation, before) => {
            context.installations.wake_unless_only_status_changed(installation, before.as_deref());
            installation
        }
        Change::Deleted(installation) => {
            context.watches.unsubscribe(&ObjectRef::from_obj(installation));
            context.setbacks.clear(installation);
            context.clusters.wake_those(|cluster| {
                cluster.is_deleting() && cluster.name_any() == installation.spec.cluster
            });
            installation
        }
        Change::Unknown => return wake_all(context),
    };
    context.addons.wake(installation.metadata.namespace.as_deref(), &installation.spec.owner.name);
    let needs = |one: &Installation, other: &Installation| {
        one.spec.package.rules.depends_on.contains(&other.spec.package.offering)
    };
    context.installations.wake_those(|other| {
        order::share_a_cluster(installation, other)
            && (needs(installation, other) || needs(other, installation))
    });
}

/// A Secret or ConfigMap may hold values, a cluster's credentials or a chart's.
fn source_changed(context: &Context, kind: ValuesKind, source: &ObjectMeta) {
    let is_it = |namespace: Option<&str>, name: &str| {
        (namespace, Some(name)) == (source.namespace.as_deref(), source.name.as_deref())
    };
    let has_values = |user: &ObjectMeta, wishes: &Wishes| {
        wishes
            .values_from
            .iter()
            .any(|from| from.kind == kind && is_it(user.namespace.as_deref(), &from.name))
    };
    context.addons.wake_those(|addon| has_values(addon.meta(), &addon.spec.wishes));
    context.installations.wake_those(|one| has_values(one.meta(), &one.spec.wishes));
    if kind == ValuesKind::Secret {
        context.installations.wake_those(|one| {
            one.spec.package.chart.secret_ref.iter().any(|login| is_it(Some(login.namespace()), &login.name))
        });
        let holds_credentials = |cluster: &Cluster| {
            cluster
                .spec
                .secret_ref
                .iter()
                .any(|secret| is_it(cluster.metadata.namespace.as_deref(), &secret.name))
        };
        context.clusters.wake_those(holds_credentials);
        context
            .clusters
            .cache
            .state_filter(holds_credentials)
            .iter()
            .for_each(|cluster| wake_installations_on(context, cluster));
    }
}
