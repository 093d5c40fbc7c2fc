//! One watch that never gives up: it lists, follows, backs off, and lists again when it must.

use std::{fmt::Debug, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use kube::{
    Api, Resource,
    api::{ApiResource, GroupVersionKind},
    core::DynamicResourceScope,
    runtime::watcher::{self, Config, Event},
};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};
use tracing::debug;

use super::{Connection, Query, request::DEADLINE};
use crate::support::{chain, text::one_line, time::Backoff};

/// A watch that died in silence is noticed when this runs out.
const WATCH_SECONDS: u32 = 50;
const PAGE: u32 = 100;
const RECONNECT: Backoff = Backoff { first: Duration::from_millis(50), longest: Duration::from_secs(2) };
const DISCOVERY_RETRY: Duration = Duration::from_millis(500);

pub struct Follower<K> {
    api: Api<K>,
    config: Config,
    events: BoxStream<'static, watcher::Result<Event<K>>>,
    is_listing: bool,
    failures: u32,
}

/// A try that failed. The pause after it is over.
pub struct Setback {
    pub in_a_row: u32,
    /// The server's words, if trying again is unlikely to help.
    pub refusal: Option<String>,
}

impl<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static> Follower<K> {
    /// Of all objects of a kind that is known when compiling.
    pub fn of_all(cluster: &Connection) -> Self
    where
        K::DynamicType: Default,
    {
        Self::new(Api::all(cluster.client().clone()), Config::default())
    }

    /// Waits for as long as the cluster does not serve the kind.
    pub async fn of(cluster: &Connection, query: &Query) -> Self
    where
        K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        let served = loop {
            match cluster.resource(&query.api_version, &query.kind).await {
                Ok(served) => break served,
                Err(_) => sleep(DISCOVERY_RETRY).await,
            }
        };
        let (group, version) = query.api_version.split_once('/').unwrap_or(("", &query.api_version));
        let kind = GroupVersionKind::gvk(group, version, &query.kind);
        let (client, kind) =
            (cluster.client().clone(), ApiResource::from_gvk_with_plural(&kind, &served.name));
        let api = match cluster.scope(query, &served) {
            Some(namespace) => Api::namespaced_with(client, namespace, &kind),
            None => Api::all_with(client, &kind),
        };
        Self::new(api, Config::default().labels(&query.labels).fields(&query.fields))
    }

    fn new(api: Api<K>, config: Config) -> Self {
        let config = config.timeout(WATCH_SECONDS).page_size(PAGE);
        let events = watcher::watcher(api.clone(), config.clone()).boxed();
        Self { api, config, events, is_listing: false, failures: 0 }
    }

    pub(super) fn list_anew(&mut self) {
        self.events = watcher::watcher(self.api.clone(), self.config.clone()).boxed();
    }

    pub async fn next(&mut self) -> Result<Event<K>, Setback> {
        // kube gives a watch a deadline, but not a page of the list before it.
        let next = match self.is_listing {
            true => timeout(DEADLINE, self.events.next()).await.ok().flatten(),
            false => self.events.next().await,
        };
        let error = match next {
            Some(Ok(event)) => {
                self.is_listing = matches!(event, Event::Init | Event::InitApply(_));
                if !self.is_listing {
                    self.failures = 0;
                }
                return Ok(event);
            }
            Some(Err(error)) => Some(error),
            None => {
                self.list_anew();
                None
            }
        };
        let cause = error.as_ref().map_or("its list got no answer".into(), |error| chain(error));
        debug!(path = self.api.resource_url(), "watch failed: {cause}");
        self.failures = self.failures.saturating_add(1);
        sleep(RECONNECT.after(self.failures)).await;
        Err(Setback { in_a_row: self.failures, refusal: error.and_then(refusal) })
    }
}

/// A kind that has gone, a version that has expired and a busy server are no refusals.
fn refusal(error: watcher::Error) -> Option<String> {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status))
        | watcher::Error::WatchStartFailed(kube::Error::Api(status))
        | watcher::Error::WatchFailed(kube::Error::Api(status))
        | watcher::Error::WatchError(status) => {
            (!matches!(status.code, 401 | 404 | 410 | 429)).then(|| one_line(&status.message))
        }
        _ => None,
    }
}
