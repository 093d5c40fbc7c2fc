//! Following one kind on the appliance.

use std::sync::Arc;

use kube::{
    Resource, ResourceExt,
    core::DeserializeGuard,
    runtime::{
        reflector::{ObjectRef, store::Writer},
        watcher::Event,
    },
};
use serde::de::DeserializeOwned;
use tracing::warn;

use crate::clusters::{Connection, Follower, Kind};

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
    let mut follower = Follower::of_all(&appliance);
    loop {
        if let Ok(event) = follower.next().await {
            on_event(event);
        }
    }
}
