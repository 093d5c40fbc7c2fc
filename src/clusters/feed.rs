//! A watch that hands over whole objects, and keeps none.

use std::time::Duration;

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use kube::{
    api::DynamicObject,
    runtime::watcher::{self, Event},
};
use serde_json::{Value, json};

use super::{
    Connection, Query,
    watches::{self, WATCH_SECONDS},
};
use crate::support::{text::one_line, time::Backoff};

const RECONNECT: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(10) };
const PAGE: u32 = 100;
/// An API server that is starting refuses for a moment.
const REFUSALS: u32 = 5;

pub enum Heard {
    /// Every object follows, and then `Listed`.
    Listing,
    Object(Value),
    Gone(Value),
    Listed,
    /// Again and again, with this message. The feed keeps trying, and lists anew when it can.
    Refused(String),
}

struct Feed {
    cluster: Connection,
    query: Query,
    events: Option<BoxStream<'static, watcher::Result<Event<DynamicObject>>>>,
    failures: u32,
}

impl Connection {
    /// It never ends, and waits for as long as the cluster is away or does not serve the kind.
    pub fn feed(&self, query: Query) -> BoxStream<'static, Heard> {
        let feed = Feed { cluster: self.clone(), query, events: None, failures: 0 };
        stream::unfold(feed, |mut feed| async move { Some((feed.next().await, feed)) }).boxed()
    }
}

impl Feed {
    async fn next(&mut self) -> Heard {
        loop {
            match self.event().await {
                Some(Ok(Event::Init)) => return Heard::Listing,
                Some(Ok(Event::InitApply(object))) => return Heard::Object(self.plain(object)),
                Some(Ok(Event::InitDone)) => return self.working(Heard::Listed),
                Some(Ok(Event::Apply(object))) => return self.working(Heard::Object(self.plain(object))),
                Some(Ok(Event::Delete(object))) => return self.working(Heard::Gone(self.plain(object))),
                Some(Err(error)) => {
                    self.failures = self.failures.saturating_add(1);
                    tokio::time::sleep(RECONNECT.after(self.failures)).await;
                    if let Some(message) = refusal(error).filter(|_| self.failures >= REFUSALS) {
                        self.events = None;
                        return Heard::Refused(message);
                    }
                }
                None => self.events = None,
            }
        }
    }

    async fn event(&mut self) -> Option<watcher::Result<Event<DynamicObject>>> {
        if self.events.is_none() {
            let config = watcher::Config::default().fields(&self.query.fields).labels(&self.query.labels);
            let api = watches::api(&self.cluster, &self.query).await;
            self.events = Some(watcher::watcher(api, config.timeout(WATCH_SECONDS).page_size(PAGE)).boxed());
        }
        self.events.as_mut()?.next().await
    }

    fn working(&mut self, heard: Heard) -> Heard {
        self.failures = 0;
        heard
    }

    fn plain(&self, mut object: DynamicObject) -> Value {
        object.metadata.managed_fields = None;
        let mut object = json!(object);
        // Lists of built-in kinds do not say what their items are.
        (object["apiVersion"], object["kind"]) = (json!(self.query.api_version), json!(self.query.kind));
        object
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
