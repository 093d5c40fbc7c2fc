//! Following one kind on the appliance.

use std::{pin::pin, sync::Arc};

use futures::StreamExt;
use kube::{
    Api, Resource, ResourceExt,
    core::DeserializeGuard,
    runtime::{
        reflector::{ObjectRef, store::Writer},
        watcher::{self, Event},
    },
};
use serde::de::DeserializeOwned;
use tracing::{debug, warn};

use crate::{
    clusters::{
        Connection, Kind,
        watches::{RECONNECT, WATCH_SECONDS},
    },
    support::chain,
};

pub enum Change<'a, K> {
    /// With what the cache held before.
    Applied(&'a K, Option<Arc<K>>),
    Deleted(&'a K),
    /// The watch began anew, so anything may have happened.
    Unknown,
}

/// Keeps a cache full, and reports each change once the cache shows it.
pub(super) async fn fill<K: Kind>(
    appliance: Connection,
    mut writer: Writer<K>,
    on_change: impl Fn(Change<'_, K>),
) {
    let cache = writer.as_reader();
    // One object that cannot be read must not stop the watch.
    let readable = |DeserializeGuard(object): DeserializeGuard<K>| {
        object
            .inspect_err(|invalid| {
                warn!(name = invalid.metadata.name, "ignoring a malformed {}", K::kind(&()))
            })
            .ok()
    };
    follow(appliance, move |event| {
        let event = match event {
            Event::Apply(object) => readable(object).map(Event::Apply),
            Event::Delete(object) => readable(object).map(Event::Delete),
            Event::InitApply(object) => readable(object).map(Event::InitApply),
            Event::Init => Some(Event::Init),
            Event::InitDone => Some(Event::InitDone),
        };
        let Some(mut event) = event else { return };
        let mut before = None;
        if let Event::Apply(object) | Event::InitApply(object) = &mut event {
            object.managed_fields_mut().clear();
            before = cache.get(&ObjectRef::from_obj(object));
        }
        writer.apply_watcher_event(&event);
        match &event {
            Event::Apply(object) => on_change(Change::Applied(object, before)),
            Event::Delete(object) => on_change(Change::Deleted(object)),
            Event::InitDone => on_change(Change::Unknown),
            Event::Init | Event::InitApply(_) => {}
        }
    })
    .await;
}

/// Never returns. It reconnects for as long as it takes.
pub(super) async fn follow<K>(appliance: Connection, mut on_event: impl FnMut(Event<K>))
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let config = watcher::Config::default().timeout(WATCH_SECONDS);
    let mut events = pin!(watcher::watcher(Api::<K>::all(appliance.client().clone()), config));
    let mut failures = 0;
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => on_event(Event::Init),
            Ok(event) => {
                failures = 0;
                on_event(event);
            }
            Err(error) => {
                debug!(kind = %K::kind(&()), "watch failed: {}", chain(&error));
                failures += 1;
                tokio::time::sleep(RECONNECT.after(failures)).await;
            }
        }
    }
}
