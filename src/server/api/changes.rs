//! One watch on each of Moorage's kinds, for the event streams and the audit trail.

use std::{collections::HashMap, convert::Infallible, pin::pin, time::Duration};

use futures::{StreamExt, future::join_all};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, PartialObjectMeta},
    runtime::watcher::{self, Event},
};
use serde_json::json;

use super::{Api, audit::Deed};
use crate::{
    api::definitions,
    clusters::{
        Connection,
        watches::{RECONNECT, WATCH_SECONDS},
    },
    notify::Announcement,
    support::{text::one_line, time},
};

const POLL: Duration = Duration::from_millis(100);

impl Api {
    pub(in crate::server) async fn follow_changes(&self) -> Infallible {
        let appliance = loop {
            match self.vitals.controllers() {
                Some(context) => break context.delivery.appliance.clone(),
                None => tokio::time::sleep(POLL).await,
            }
        };
        join_all(definitions().map(|definition| self.follow(&appliance, resource(&definition)))).await;
        std::future::pending().await
    }

    async fn follow(&self, appliance: &Connection, resource: ApiResource) {
        let objects =
            kube::Api::<PartialObjectMeta<DynamicObject>>::all_with(appliance.client().clone(), &resource);
        let mut events = pin!(watcher::watcher(objects, watcher::Config::default().timeout(WATCH_SECONDS)));
        let (mut generations, mut has_listed, mut failures) = (HashMap::new(), false, 0);
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Apply(object) | Event::InitApply(object)) => {
                    let object = object.metadata;
                    let before = generations.insert(object.uid.clone(), object.generation);
                    if has_listed {
                        self.tell(&resource.kind, &object, "object.changed", deed(before, &object)).await;
                    }
                }
                Ok(Event::Delete(object)) => {
                    generations.remove(&object.metadata.uid);
                    self.tell(&resource.kind, &object.metadata, "object.deleted", Some("deleted".into()))
                        .await;
                }
                Ok(Event::InitDone) => (has_listed, failures) = (true, 0),
                Ok(Event::Init) => {}
                Err(_) => {
                    failures += 1;
                    tokio::time::sleep(RECONNECT.after(failures)).await;
                }
            }
        }
    }

    async fn tell(&self, kind: &str, object: &ObjectMeta, event: &'static str, deed: Option<String>) {
        let (namespace, name) = (object.namespace.clone(), object.name.clone().unwrap_or_default());
        let (subject, data) = (format!("{kind} {name}"), json!({"kind": kind, "name": name}));
        // It fails when no one is listening.
        let _ = self.changes.send(Announcement {
            kind: event,
            namespace: namespace.clone(),
            subject,
            text: String::new(),
            data,
        });
        // Installations are Moorage's own doing.
        if let Some(deed) = deed.filter(|_| kind != "Installation") {
            let action = format!("{kind} {deed}");
            Deed { time: time::now(), user: None, address: None, namespace, action, name, status: None }
                .record(self.vitals.journal())
                .await;
        }
    }
}

fn resource(CustomResourceDefinition { spec, .. }: &CustomResourceDefinition) -> ApiResource {
    let version = spec.versions.first().map_or("", |version| &version.name);
    ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk(&spec.group, version, &spec.names.kind),
        &spec.names.plural,
    )
}

/// What was done to an object that was last seen at this generation, if anything was.
fn deed(before: Option<Option<i64>>, object: &ObjectMeta) -> Option<String> {
    let writes = object.managed_fields.iter().flatten().filter(|entry| entry.subresource.is_none());
    let manager = writes.max_by_key(|entry| entry.time.clone()).and_then(|entry| entry.manager.as_deref());
    let with = manager.map(|manager| format!(" with {}", one_line(manager))).unwrap_or_default();
    match before {
        None => Some(format!("created{with}")),
        Some(generation) if generation == object.generation => None,
        Some(_) if object.deletion_timestamp.is_some() => Some("marked for deletion".into()),
        Some(_) => Some(format!("changed{with}")),
    }
}
