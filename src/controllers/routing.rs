//! Decides which objects to enqueue when an object on the appliance changes. [`start`] builds the [`Context`]
//! and starts one watch for each of Moorage's kinds, and for the metadata of Secrets and ConfigMaps. Each
//! `*_changed` function handles the events of one kind, and finds the affected objects through `index`.

use std::{sync::Arc, time::Duration};

use kube::{
    ResourceExt,
    api::ObjectMeta,
    runtime::{reflector::ObjectRef, watcher::Event},
};
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Context, Informer,
    index::{IndexWriter, Indexed, Key, NamespacedName},
    installation::Trackers,
    metrics::Metrics,
    offering,
    runtime::cache::{self, Change},
    tenant,
};
use crate::{
    api::{
        Addon, Application, Cluster, Installation, InstallationOwner, Offering, OwnerKind, Reported,
        SyncObject, ValuesKind,
    },
    clusters::{Query, Watcher, shared_watches::Watches},
    delivery::Delivery,
    journal::Journal,
    notify::Notifier,
    time,
};

/// How long a start waits for the first lists of Secrets and ConfigMaps.
const LIST_TIMEOUT: Duration = Duration::from_secs(5);

/// Builds the context and starts the watches. It returns when every cache is filled, because a controller
/// would treat an object that is not cached yet as missing.
pub(super) async fn start(
    delivery: Delivery,
    journal: Journal,
    notifier: Notifier,
    metrics: Arc<Metrics>,
) -> (Arc<Context>, Vec<AbortOnDropHandle<()>>) {
    let (offerings, offering_writer) = Informer::new();
    let (addons, addon_writer) = Informer::new();
    let (clusters, cluster_writer) = Informer::new();
    let (installations, installation_writer) = Informer::new();
    let (tenants, tenant_writer) = Informer::new();
    let (syncs, sync_writer) = Informer::new();
    let trackers = Arc::new(Trackers::default());
    let installation_queue = installations.queue.clone();
    let mirror_queue = installations.queue.clone();
    let event_trackers = trackers.clone();
    let watches = Watches::with_events(move |installation, query, event| {
        if event_trackers.needs_reconcile(&installation, query, event) {
            installation_queue.add(installation);
        }
    });
    let mirror_watches = Watches::new(move |installation| mirror_queue.add(installation));
    let (applications, application_writer) = Informer::new();
    let application_queue = applications.queue.clone();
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
        mirror_watches,
        applications,
        application_watches: Watches::new(move |application| application_queue.add(application)),
        trackers,
        backoffs: Default::default(),
        polls: Default::default(),
        heartbeats: Default::default(),
        changes: Default::default(),
        budgets: Default::default(),
        edits: Default::default(),
        secrets: Default::default(),
        credentials: Default::default(),
        expectations: Default::default(),
        other_owners: Default::default(),
        label_uses: Default::default(),
        garbage_collection_trigger: Default::default(),
        resource_watchers: Default::default(),
    });
    let (secrets_listed, maps_listed) = <(CancellationToken, CancellationToken)>::default();
    let tasks = vec![
        spawn_reflector(&context, offering_writer, offering_changed),
        spawn_reflector(&context, addon_writer, addon_changed),
        spawn_reflector(&context, sync_writer, sync_changed),
        spawn_reflector(&context, application_writer, application_changed),
        spawn_reflector(&context, tenant_writer, |context, change| {
            offering::tenant_changed(context, &change);
            tenant::routing::tenant_changed(context, change)
        }),
        spawn_reflector(&context, cluster_writer, cluster_changed),
        spawn_reflector(&context, installation_writer, installation_changed),
        watch_metadata(&context, ValuesKind::Secret, secrets_listed.clone()),
        watch_metadata(&context, ValuesKind::ConfigMap, maps_listed.clone()),
    ];
    let _ = tokio::join!(
        context.offerings.cache.wait_until_ready(),
        context.addons.cache.wait_until_ready(),
        context.syncs.cache.wait_until_ready(),
        context.applications.cache.wait_until_ready(),
        context.tenants.cache.wait_until_ready(),
        context.clusters.cache.wait_until_ready(),
        context.installations.cache.wait_until_ready(),
        // The end of either list enqueues everything, so waiting saves a second reconcile of each object.
        // That is worth only a short wait.
        timeout(LIST_TIMEOUT, secrets_listed.cancelled()),
        timeout(LIST_TIMEOUT, maps_listed.cancelled()),
    );
    context.expectations.record_initial_list(&context.installations.cache.state());
    (context, tasks)
}

fn spawn_reflector<K: Indexed>(
    context: &Arc<Context>,
    writer: IndexWriter<K>,
    route: fn(&Context, Change<'_, K>),
) -> AbortOnDropHandle<()> {
    let appliance = context.delivery.appliance.clone();
    let context = context.clone();
    AbortOnDropHandle::new(tokio::spawn(async move {
        cache::reflect(appliance, writer, &context.changes, |change| route(&context, change)).await
    }))
}

/// Watches the metadata of all Secrets or ConfigMaps, and cancels `listed` when the first list is complete.
fn watch_metadata(
    context: &Arc<Context>,
    kind: ValuesKind,
    listed: CancellationToken,
) -> AbortOnDropHandle<()> {
    let context = context.clone();
    AbortOnDropHandle::new(tokio::spawn(async move {
        let mut watcher =
            Watcher::of_metadata(&context.delivery.appliance, &Query::all("v1", kind.name())).await;
        loop {
            match watcher.next().await {
                Ok(Event::Apply(object) | Event::Delete(object)) => {
                    secret_or_config_map_changed(&context, kind, &object)
                }
                Ok(Event::InitDone) => {
                    enqueue_all(&context);
                    listed.cancel();
                }
                Ok(Event::Init | Event::InitApply(_)) | Err(_) => {}
            }
        }
    }))
}

fn enqueue_all(context: &Context) {
    context.offerings.enqueue_all();
    context.addons.enqueue_all();
    context.syncs.enqueue_all();
    context.applications.enqueue_all();
    context.clusters.enqueue_all();
    context.installations.enqueue_all();
}

/// A changed spec enqueues every Addon and Tenant, because it can put any Addon into a dependency cycle.
fn offering_changed(context: &Context, change: Change<'_, Offering>) {
    match change {
        Change::Applied(offering, before) => {
            context.offerings.enqueue_unless_only_status_changed(offering, before.as_deref());
            let spec_version = |one: &Offering| (one.uid(), one.metadata.generation);
            if let Some(before) = before.filter(|before| spec_version(before) == spec_version(offering)) {
                return offering::status_changed(context, offering, &before);
            }
        }
        Change::Deleted(_) => {}
        Change::Relisted => context.offerings.enqueue_all(),
    }
    context.garbage_collection_trigger.notify_one();
    context.resource_watchers.notify_changed();
    context.tenants.enqueue_all();
    context.addons.enqueue_all();
}

fn application_changed(context: &Context, change: Change<'_, Application>) {
    let application = match change {
        Change::Applied(application, before) => {
            context.applications.enqueue_unless_only_status_changed(application, before.as_deref());
            if let Some(before) = before {
                enqueue_members(context, &before);
            }
            application
        }
        Change::Deleted(application) => {
            context.application_watches.unsubscribe(&ObjectRef::from_obj(application));
            application
        }
        Change::Relisted => return enqueue_all(context),
    };
    enqueue_members(context, application);
}

fn enqueue_members(context: &Context, application: &Application) {
    for kind in [OwnerKind::Addon, OwnerKind::Sync] {
        for name in application.spec.member_names(kind) {
            context.enqueue_owner(kind, application.metadata.namespace.as_deref(), name);
        }
    }
}

fn enqueue_applications_of<P: InstallationOwner>(context: &Context, change: &Change<'_, P>) {
    if let Change::Applied(owner, _) | Change::Deleted(owner) = change {
        context.applications.enqueue_by(&Key::Member(P::KIND, NamespacedName::of(*owner)));
    }
}

fn addon_changed(context: &Context, change: Change<'_, Addon>) {
    enqueue_applications_of(context, &change);
    tenant::routing::counted_object_changed(context, &change);
    if let Change::Applied(addon, _) | Change::Deleted(addon) = &change {
        offering::enqueue_if_rolling_out(context, &addon.spec.offering);
    }
    match change {
        Change::Applied(addon, before) => {
            context.other_owners.record_change(addon, before.as_deref());
            context.addons.enqueue_unless_only_status_changed(addon, before.as_deref())
        }
        Change::Deleted(addon) => {
            context.label_uses.forget(addon);
            context.installations.enqueue_by(&Key::OwnerUid(addon.original_uid().into()));
        }
        Change::Relisted => enqueue_all(context),
    }
}

/// Also enqueues the namespace's other Syncs that have dependencies, because the change may create or break a
/// dependency cycle.
fn sync_changed(context: &Context, change: Change<'_, SyncObject>) {
    context.garbage_collection_trigger.notify_one();
    enqueue_applications_of(context, &change);
    tenant::routing::counted_object_changed(context, &change);
    let sync = match change {
        Change::Applied(sync, before) => {
            context.other_owners.record_change(sync, before.as_deref());
            context.syncs.enqueue_unless_only_status_changed(sync, before.as_deref());
            Some(sync).filter(|_| before.is_none_or(|before| before.spec.depends_on != sync.spec.depends_on))
        }
        Change::Deleted(sync) => {
            context.polls.forget(sync);
            context.label_uses.forget(sync);
            context.installations.enqueue_by(&Key::OwnerUid(sync.original_uid().into()));
            Some(sync)
        }
        Change::Relisted => return enqueue_all(context),
    };
    if let Some(sync) = sync {
        context.syncs.enqueue_by(&Key::HasDependencies(sync.namespace().unwrap_or_default()));
    }
}

fn cluster_changed(context: &Context, change: Change<'_, Cluster>) {
    context.resource_watchers.notify_changed();
    tenant::routing::counted_object_changed(context, &change);
    let cluster = match change {
        Change::Applied(cluster, before) => {
            context.clusters.enqueue_unless_only_status_changed(cluster, before.as_deref());
            cluster
        }
        Change::Deleted(cluster) => {
            context.delivery.clusters.forget(cluster);
            context.heartbeats.forget(cluster);
            cluster
        }
        Change::Relisted => return enqueue_all(context),
    };
    let namespace = Key::Namespace(cluster.namespace().unwrap_or_default());
    context.addons.enqueue_by(&namespace);
    context.syncs.enqueue_by(&namespace);
    context.applications.enqueue_by(&namespace);
    enqueue_installations_on(context, cluster);
}

fn enqueue_installations_on(context: &Context, cluster: &Cluster) {
    context.installations.enqueue_by(&Key::Cluster(NamespacedName::of(cluster)));
}

fn installation_changed(context: &Context, change: Change<'_, Installation>) {
    context.garbage_collection_trigger.notify_one();
    tenant::routing::installation_changed(context, &change);
    let installation = match change {
        Change::Applied(installation, before) => {
            context.expectations.forget(installation);
            context.installations.enqueue_unless_only_status_changed(installation, before.as_deref());
            installation
        }
        Change::Deleted(installation) => {
            context.forget_installation(installation);
            let cluster = ObjectRef::new(&installation.spec.cluster)
                .within(&installation.namespace().unwrap_or_default());
            if context.clusters.cache.get(&cluster).is_some_and(|cluster| cluster.is_deleting()) {
                context.clusters.queue.add(cluster);
            }
            installation
        }
        Change::Relisted => return enqueue_all(context),
    };
    let owner = &installation.spec.owner;
    context.enqueue_owner(owner.kind, installation.metadata.namespace.as_deref(), &owner.name);
    let package = &installation.spec.package;
    offering::enqueue_if_rolling_out(context, &package.offering);
    let cluster = NamespacedName::of_shared_cluster(installation);
    for dependency in &package.rules.depends_on {
        context.installations.enqueue_by(&Key::Provides(cluster.clone(), dependency.clone()));
    }
    context.installations.enqueue_by(&Key::DependsOn(cluster, package.offering.clone()));
}

/// Enqueues the objects that take values or credentials from a changed Secret or ConfigMap.
fn secret_or_config_map_changed(context: &Context, kind: ValuesKind, source: &ObjectMeta) {
    let (Some(namespace), Some(name)) = (&source.namespace, &source.name) else { return };
    let values = Key::ValuesFrom(kind, NamespacedName::new(namespace, name));
    context.addons.enqueue_by(&values);
    context.syncs.enqueue_by(&values);
    context.installations.enqueue_by(&values);
    if kind == ValuesKind::Secret {
        let credentials = Key::Credentials(NamespacedName::new(namespace, name));
        context.installations.enqueue_by(&credentials);
        context.poll_syncs(&credentials);
        for cluster in context.clusters.enqueue_by(&credentials) {
            enqueue_installations_on(context, &cluster);
        }
    }
}
