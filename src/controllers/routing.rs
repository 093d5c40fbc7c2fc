//! Which objects each change on the appliance concerns.

use std::{sync::Arc, time::Duration};

use kube::{
    Resource, ResourceExt,
    api::ObjectMeta,
    runtime::{
        reflector::{self, ObjectRef, store::Writer},
        watcher::Event,
    },
};
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Context, Watched,
    cache::{self, Change},
    installation::Trackers,
    metrics::Metrics,
    queue::Queue,
    running::Running,
    tenant,
};
use crate::{
    api::{
        Addon, Application, Cluster, Installation, Offering, OwnerKind, Package, Placed, Reported,
        SyncObject, ValuesKind, Wishes,
    },
    clusters::{Follower, Kind, Query, watches::Watches},
    delivery::Delivery,
    journal::Journal,
    notify::Notifier,
    plan::{application::includes, order},
    support::time,
};

const LIST_PATIENCE: Duration = Duration::from_secs(5);

impl<K: Kind> Watched<K> {
    fn new() -> (Self, Writer<K>) {
        let (cache, writer) = reflector::store();
        (Self { cache, queue: Queue::new(), running: Running::default() }, writer)
    }

    pub(super) fn wake(&self, namespace: Option<&str>, name: &str) {
        self.queue.add(ObjectRef::new(name).within(namespace.unwrap_or_default()));
    }

    pub(super) fn wake_those(&self, is_concerned: impl Fn(&K) -> bool) {
        self.cache
            .state_filter(is_concerned)
            .iter()
            .for_each(|object| self.queue.add(ObjectRef::from_obj(object)));
    }

    /// Its own status is of no news to a controller.
    pub(super) fn wake_unless_only_status_changed(&self, object: &K, before: Option<&K>) {
        let essence = |object: &K| {
            (
                object.uid(),
                object.meta().generation,
                object.finalizers().to_vec(),
                object.annotations().clone(),
            )
        };
        self.running.note_change(object);
        if before.map(essence) != Some(essence(object)) {
            self.queue.add(ObjectRef::from_obj(object));
        }
    }
}

/// Returns once every cache is full, since a half-full one would read as "nothing is there".
pub(super) async fn start(
    delivery: Delivery,
    journal: Journal,
    notifier: Notifier,
    metrics: Arc<Metrics>,
) -> (Arc<Context>, Vec<AbortOnDropHandle<()>>) {
    let (offerings, offering_writer) = reflector::store();
    let ((addons, addon_writer), (clusters, cluster_writer)) = (Watched::new(), Watched::new());
    let (installations, installation_writer) = Watched::new();
    let (tenants, tenant_writer) = Watched::new();
    let ((syncs, sync_writer), trackers) = (Watched::new(), Arc::new(Trackers::default()));
    let (due, also_due, hearers) =
        (installations.queue.clone(), installations.queue.clone(), trackers.clone());
    let watches = Watches::with_news(move |installation, query, news| {
        if hearers.calls_for_a_pass(&installation, query, news) {
            due.add(installation);
        }
    });
    let mirrors = Watches::new(move |installation| also_due.add(installation));
    let (applications, application_writer) = Watched::new();
    let due_applications = applications.queue.clone();
    let (setbacks, polls, sightings) = Default::default();
    let context = Arc::new(Context {
        delivery,
        started: time::now(),
        journal,
        notifier,
        metrics,
        offerings,
        addons,
        syncs,
        clusters,
        tenants,
        installations,
        watches,
        mirrors,
        applications,
        application_watches: Watches::new(move |application| due_applications.add(application)),
        trackers,
        setbacks,
        polls,
        sightings,
        changes: Default::default(),
        budgets: Default::default(),
        secrets: Default::default(),
        credentials: Default::default(),
        broods: Default::default(),
        neighbours: Default::default(),
        label_uses: Default::default(),
        collection: Default::default(),
        lookouts: Default::default(),
    });
    let (secrets_listed, maps_listed) = <(CancellationToken, CancellationToken)>::default();
    let tasks = vec![
        fill(&context, offering_writer, offering_changed),
        fill(&context, addon_writer, addon_changed),
        fill(&context, sync_writer, sync_changed),
        fill(&context, application_writer, application_changed),
        fill(&context, tenant_writer, tenant::routes::tenant_changed),
        fill(&context, cluster_writer, cluster_changed),
        fill(&context, installation_writer, installation_changed),
        follow_metadata(&context, ValuesKind::Secret, secrets_listed.clone()),
        follow_metadata(&context, ValuesKind::ConfigMap, maps_listed.clone()),
    ];
    let _ = tokio::join!(
        context.offerings.wait_until_ready(),
        context.addons.cache.wait_until_ready(),
        context.syncs.cache.wait_until_ready(),
        context.applications.cache.wait_until_ready(),
        context.tenants.cache.wait_until_ready(),
        context.clusters.cache.wait_until_ready(),
        context.installations.cache.wait_until_ready(),
        // Either list wakes everything, which would then get a second pass. That is not worth waiting long for.
        timeout(LIST_PATIENCE, secrets_listed.cancelled()),
        timeout(LIST_PATIENCE, maps_listed.cancelled()),
    );
    context.broods.note_listed(&context.installations.cache.state());
    (context, tasks)
}

fn fill<K: Kind>(
    context: &Arc<Context>,
    writer: Writer<K>,
    route: fn(&Context, Change<'_, K>),
) -> AbortOnDropHandle<()> {
    let (appliance, context) = (context.delivery.appliance.clone(), context.clone());
    AbortOnDropHandle::new(tokio::spawn(async move {
        cache::fill(appliance, writer, &context.changes, |change| route(&context, change)).await
    }))
}

fn follow_metadata(
    context: &Arc<Context>,
    kind: ValuesKind,
    listed: CancellationToken,
) -> AbortOnDropHandle<()> {
    let context = context.clone();
    AbortOnDropHandle::new(tokio::spawn(async move {
        let mut follower =
            Follower::of_metadata(&context.delivery.appliance, &Query::all("v1", kind.name())).await;
        loop {
            match follower.next().await {
                Ok(Event::Apply(object) | Event::Delete(object)) => source_changed(&context, kind, &object),
                Ok(Event::InitDone) => {
                    wake_all(&context);
                    listed.cancel();
                }
                Ok(Event::Init | Event::InitApply(_)) | Err(_) => {}
            }
        }
    }))
}

fn wake_all(context: &Context) {
    context.addons.wake_those(|_| true);
    context.syncs.wake_those(|_| true);
    context.applications.wake_those(|_| true);
    context.clusters.wake_those(|_| true);
    context.installations.wake_those(|_| true);
}

/// Any Addon may be concerned, through a cycle of dependencies.
fn offering_changed(context: &Context, _: Change<'_, Offering>) {
    context.collection.notify_one();
    context.lookouts.stir();
    context.tenants.wake_those(|_| true);
    context.addons.wake_those(|_| true);
}

fn application_changed(context: &Context, change: Change<'_, Application>) {
    let application = match change {
        Change::Applied(application, before) => {
            context.applications.wake_unless_only_status_changed(application, before.as_deref());
            if let Some(before) = before {
                wake_members(context, &before);
            }
            application
        }
        Change::Deleted(application) => {
            context.application_watches.unsubscribe(&ObjectRef::from_obj(application));
            application
        }
        Change::Unknown => return wake_all(context),
    };
    wake_members(context, application);
}

fn wake_members(context: &Context, application: &Application) {
    context.addons.wake_those(|addon| includes(application, addon));
    context.syncs.wake_those(|sync| includes(application, sync));
}

fn wake_applications_of(context: &Context, change: &Change<'_, impl Placed>) {
    if let Change::Applied(owner, _) | Change::Deleted(owner) = change {
        context.applications.wake_those(|application| includes(application, *owner));
    }
}

fn addon_changed(context: &Context, change: Change<'_, Addon>) {
    wake_applications_of(context, &change);
    tenant::routes::count(context, &change);
    match change {
        Change::Applied(addon, before) => {
            context.neighbours.note_change(addon, before.as_deref());
            context.addons.wake_unless_only_status_changed(addon, before.as_deref())
        }
        Change::Deleted(addon) => {
            context.label_uses.forget(addon);
            context.installations.wake_those(|one| addon.lineage() == one.spec.owner.uid)
        }
        Change::Unknown => wake_all(context),
    }
}

/// Its siblings may be concerned, through a cycle of dependencies.
fn sync_changed(context: &Context, change: Change<'_, SyncObject>) {
    context.collection.notify_one();
    wake_applications_of(context, &change);
    tenant::routes::count(context, &change);
    let sync = match change {
        Change::Applied(sync, before) => {
            context.neighbours.note_change(sync, before.as_deref());
            context.syncs.wake_unless_only_status_changed(sync, before.as_deref());
            Some(sync).filter(|_| before.is_none_or(|before| before.spec.depends_on != sync.spec.depends_on))
        }
        Change::Deleted(sync) => {
            context.polls.forget(sync);
            context.label_uses.forget(sync);
            context.installations.wake_those(|one| sync.lineage() == one.spec.owner.uid);
            Some(sync)
        }
        Change::Unknown => return wake_all(context),
    };
    if let Some(sync) = sync {
        context.syncs.wake_those(|other| {
            other.metadata.namespace == sync.metadata.namespace && !other.spec.depends_on.is_empty()
        });
    }
}

fn cluster_changed(context: &Context, change: Change<'_, Cluster>) {
    context.lookouts.stir();
    tenant::routes::count(context, &change);
    let cluster = match change {
        Change::Applied(cluster, before) => {
            context.clusters.wake_unless_only_status_changed(cluster, before.as_deref());
            cluster
        }
        Change::Deleted(cluster) => {
            context.delivery.clusters.forget(cluster);
            context.sightings.forget(cluster);
            cluster
        }
        Change::Unknown => return wake_all(context),
    };
    context.addons.wake_those(|addon| addon.metadata.namespace == cluster.metadata.namespace);
    context.syncs.wake_those(|sync| sync.metadata.namespace == cluster.metadata.namespace);
    context.applications.wake_those(|one| one.metadata.namespace == cluster.metadata.namespace);
    wake_installations_on(context, cluster);
}

fn wake_installations_on(context: &Context, cluster: &Cluster) {
    let name = cluster.name_any();
    context
        .installations
        .wake_those(|one| one.metadata.namespace == cluster.metadata.namespace && one.spec.cluster == name);
}

fn installation_changed(context: &Context, change: Change<'_, Installation>) {
    context.collection.notify_one();
    tenant::routes::meter(context, &change);
    let installation = match change {
        Change::Applied(installation, before) => {
            context.broods.forget(installation);
            context.installations.wake_unless_only_status_changed(installation, before.as_deref());
            installation
        }
        Change::Deleted(installation) => {
            context.forget(installation);
            context.clusters.wake_those(|cluster| {
                cluster.is_deleting() && cluster.name_any() == installation.spec.cluster
            });
            installation
        }
        Change::Unknown => return wake_all(context),
    };
    let (namespace, owner) = (installation.metadata.namespace.as_deref(), &installation.spec.owner);
    match owner.kind {
        OwnerKind::Addon => context.addons.wake(namespace, &owner.name),
        OwnerKind::Sync => context.syncs.wake(namespace, &owner.name),
    }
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
    context.syncs.wake_those(|sync| has_values(sync.meta(), &sync.spec.wishes));
    context.installations.wake_those(|one| has_values(one.meta(), &one.spec.wishes));
    if kind == ValuesKind::Secret {
        context.installations.wake_those(|one| {
            let Package { chart, manifests, .. } = &one.spec.package;
            let login = chart
                .as_ref()
                .and_then(|chart| chart.secret_ref.as_ref())
                .or(manifests.as_ref().and_then(|manifests| manifests.source.secret_ref()));
            login.is_some_and(|login| is_it(Some(login.namespace()), &login.name))
        });
        let logs_in = |sync: &SyncObject| {
            sync.spec
                .source
                .secret_ref()
                .is_some_and(|login| is_it(sync.metadata.namespace.as_deref(), &login.name))
        };
        context.syncs.cache.state_filter(logs_in).iter().for_each(|sync| context.polls.nudge(sync));
        context.syncs.wake_those(logs_in);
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
