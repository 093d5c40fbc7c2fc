//! Watches on workload clusters, shared by all who care about the same kind. They keep no objects: an event
//! only wakes its subscribers, who then read what they need.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, PartialObjectMeta},
    core::DynamicResourceScope,
    runtime::watcher::{self, Event},
};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use tracing::debug;

use super::{Connection, Query};
use crate::support::{chain, time::Backoff};

/// A watch that died in silence is noticed when this runs out.
pub const WATCH_SECONDS: u32 = 50;
pub const RECONNECT: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(2) };

/// Which of a watch's objects one subscriber cares about.
#[derive(Clone, Debug, PartialEq)]
pub enum Only {
    Any,
    /// By namespace and name.
    Objects(HashSet<(Option<String>, String)>),
    /// In a namespace, by the start of their names.
    Prefixed(String, String),
}

impl Only {
    fn covers(&self, object: &ObjectMeta) -> bool {
        let name = object.name.clone().unwrap_or_default();
        match self {
            Self::Any => true,
            Self::Objects(objects) => objects.contains(&(object.namespace.clone(), name)),
            Self::Prefixed(namespace, prefix) => {
                object.namespace.as_ref() == Some(namespace) && name.starts_with(prefix)
            }
        }
    }
}

pub type Interests = HashMap<Query, Only>;

type Subscribers<S> = Arc<Mutex<HashMap<S, Only>>>;
/// Told which watch has news and, unless anything may have happened, about which object.
type Wake<S> = Arc<dyn Fn(S, &Query, Option<News<'_>>) + Send + Sync>;

#[derive(Clone, Copy)]
pub struct News<'a> {
    pub object: &'a ObjectMeta,
    /// Deleted, or no longer selected.
    pub is_gone: bool,
}

pub struct Watches<S> {
    /// By connection and query.
    running: Mutex<HashMap<(usize, Query), Watch<S>>>,
    wake: Wake<S>,
}

struct Watch<S> {
    subscribers: Subscribers<S>,
    _task: AbortOnDropHandle<()>,
}

impl<S: Clone + Eq + Hash + Send + 'static> Watches<S> {
    pub fn new(wake: impl Fn(S) + Send + Sync + 'static) -> Self {
        Self::with_news(move |subscriber, _, _| wake(subscriber))
    }

    pub fn with_news(wake: impl Fn(S, &Query, Option<News<'_>>) + Send + Sync + 'static) -> Self {
        Self { running: Mutex::default(), wake: Arc::new(wake) }
    }

    /// Replaces what a subscriber watches. If that is anything new it is woken once, since it may have missed
    /// an event between reading and subscribing.
    pub fn subscribe(&self, subscriber: &S, cluster: &Connection, interests: Interests) {
        self.keep_only(subscriber, |(connection, query)| {
            *connection == cluster.id() && interests.contains_key(query)
        });
        let mut running = self.running.lock();
        for (query, only) in interests {
            let watch = running.entry((cluster.id(), query.clone())).or_insert_with(|| {
                let subscribers = Subscribers::default();
                let task = tokio::spawn(follow(
                    cluster.clone(),
                    query.clone(),
                    subscribers.clone(),
                    self.wake.clone(),
                ));
                Watch { subscribers, _task: AbortOnDropHandle::new(task) }
            });
            if watch.subscribers.lock().insert(subscriber.clone(), only.clone()) != Some(only) {
                (self.wake)(subscriber.clone(), &query, None);
            }
        }
    }

    pub fn unsubscribe(&self, subscriber: &S) {
        self.keep_only(subscriber, |_| false);
    }

    fn keep_only(&self, subscriber: &S, is_wanted: impl Fn(&(usize, Query)) -> bool) {
        self.running.lock().retain(|key, watch| {
            let mut subscribers = watch.subscribers.lock();
            if !is_wanted(key) {
                subscribers.remove(subscriber);
            }
            !subscribers.is_empty()
        });
    }
}

async fn follow<S: Clone>(cluster: Connection, query: Query, subscribers: Subscribers<S>, wake: Wake<S>) {
    let notify = |news: Option<News<'_>>| {
        let subscribers = subscribers.lock();
        let concerned =
            subscribers.iter().filter(|(_, only)| news.is_none_or(|news| only.covers(news.object)));
        concerned.for_each(|(subscriber, _)| wake(subscriber.clone(), &query, news));
    };
    let config = watcher::Config::default()
        .labels(&query.labels)
        .fields(&query.fields)
        .timeout(WATCH_SECONDS)
        .page_size(250);
    let mut events =
        pin!(watcher::watcher(api::<PartialObjectMeta<DynamicObject>>(&cluster, &query).await, config));
    let mut failures = 0;
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(object)) => notify(Some(News { object: &object.metadata, is_gone: false })),
            Ok(Event::Delete(object)) => notify(Some(News { object: &object.metadata, is_gone: true })),
            // Anything may have happened before this list.
            Ok(Event::InitDone) => {
                failures = 0;
                notify(None);
            }
            Ok(Event::Init | Event::InitApply(_)) => {}
            Err(error) => {
                debug!(server = cluster.server(), kind = query.kind, "watch failed: {}", chain(&error));
                failures += 1;
                tokio::time::sleep(RECONNECT.after(failures)).await;
            }
        }
    }
}

/// Waits for as long as the cluster does not serve the kind.
pub(super) async fn api<K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>>(
    cluster: &Connection,
    query: &Query,
) -> Api<K> {
    let served = loop {
        match cluster.resource(&query.api_version, &query.kind).await {
            Ok(served) => break served,
            Err(_) => tokio::time::sleep(RECONNECT.longest / 4).await,
        }
    };
    let (group, version) = query.api_version.split_once('/').unwrap_or(("", &query.api_version));
    let resource =
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, &query.kind), &served.name);
    match cluster.scope(query, &served) {
        Some(namespace) => Api::namespaced_with(cluster.client().clone(), namespace, &resource),
        None => Api::all_with(cluster.client().clone(), &resource),
    }
}
