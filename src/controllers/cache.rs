//! Following one kind on the appliance.

use std::sync::Arc;

use kube::{
    ResourceExt,
    runtime::{
        reflector::{ObjectRef, store::Writer},
        watcher::Event,
    },
};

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
    let mut follower = Follower::<K>::of_all(&appliance);
    loop {
        let Ok(mut event) = follower.next().await else { continue };
        let mut before = None;
        if let Event::Apply(object) | Event::InitApply(object) = &mut event {
            object.meta_mut().managed_fields = None;
            before = cache.get(&ObjectRef::from_obj(object));
            // During a list the old objects are held too, and a clone shares their free-form data.
            if let Some(same) =
                before.as_deref().filter(|old| old.resource_version() == object.resource_version())
            {
                object.clone_from(same);
            }
        }
        writer.apply_watcher_event(&event);
        match &event {
            Event::Apply(object) => on_change(Change::Applied(object, before)),
            Event::Delete(object) => on_change(Change::Deleted(object)),
            Event::InitDone => on_change(Change::Unknown),
            Event::Init | Event::InitApply(_) => {}
        }
    }
}
