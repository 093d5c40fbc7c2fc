//! What has changed, for the event streams and the audit trail: Moorage's objects, and the list of problems.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    convert::Infallible,
    time::Duration,
};

use futures::future::{join, join_all};
use kube::{
    api::{ApiResource, ObjectMeta},
    runtime::watcher::Event,
};
use serde_json::{Value, json};

use super::{Api, audit::Deed};
use crate::{
    api::resources,
    clusters::{Connection, Follower, Query},
    notify::Announcement,
    problems::Problem,
    support::{text::one_line, time},
};

const POLL: Duration = Duration::from_millis(100);
const PROBLEMS_TICK: Duration = Duration::from_millis(500);

/// By UID.
type Known = HashMap<Option<String>, ObjectMeta>;

impl Api {
    pub(in crate::server) async fn follow_changes(&self) -> Infallible {
        let appliance = loop {
            match self.vitals.controllers() {
                Some(context) => break context.delivery.appliance.clone(),
                None => tokio::time::sleep(POLL).await,
            }
        };
        let kinds = join_all(resources().map(|resource| self.follow(&appliance, resource)));
        join(kinds, self.follow_problems()).await.1
    }

    /// Only standing problems are announced, and once. A console also shows waits, and each new message.
    async fn follow_problems(&self) -> Infallible {
        let mut before = BTreeMap::<Option<String>, BTreeMap<String, Problem>>::new();
        loop {
            tokio::time::sleep(PROBLEMS_TICK).await;
            let Some(context) = self.vitals.controllers().filter(|_| self.changes.receiver_count() > 0)
            else {
                continue;
            };
            let mut now = BTreeMap::<Option<String>, BTreeMap<String, Problem>>::new();
            for problem in context.problems() {
                for one in problem.with_waiting() {
                    now.entry(one.home.clone()).or_default().insert(one.id(), one.clone());
                }
            }
            let homes: BTreeSet<_> = now.keys().chain(before.keys()).cloned().collect();
            for home in homes.into_iter().filter(|home| now.get(home) != before.get(home)) {
                self.send("problems.changed", home, "Problems".into(), json!({}));
            }
            before = now;
        }
    }

    fn send(&self, kind: &'static str, namespace: Option<String>, subject: String, data: Value) {
        // It fails when no one is listening.
        let _ = self.changes.send(Announcement { kind, namespace, subject, text: String::new(), data });
    }

    async fn follow(&self, appliance: &Connection, resource: ApiResource) {
        let all = Query::all(&resource.api_version, &resource.kind);
        let mut follower = Follower::of_metadata(appliance, &all).await;
        let (mut known, mut has_listed) = (Known::new(), false);
        // Those that were known before the list that is being read, and have not been in it yet.
        let mut unlisted = Known::new();
        loop {
            match follower.next().await {
                Ok(Event::Apply(object) | Event::InitApply(object)) => {
                    let before = known.insert(object.uid.clone(), brief(&object));
                    let before = before.or(unlisted.remove(&object.uid)).map(|before| before.generation);
                    if has_listed {
                        self.tell(&resource.kind, &object, "object.changed", deed(before, &object)).await;
                    }
                }
                Ok(Event::Delete(object)) => {
                    known.remove(&object.uid);
                    self.tell(&resource.kind, &object, "object.deleted", Some("deleted".into())).await;
                }
                Ok(Event::Init) => unlisted.extend(known.drain()),
                Ok(Event::InitDone) => {
                    for object in std::mem::take(&mut unlisted).into_values() {
                        self.tell(&resource.kind, &object, "object.deleted", Some("deleted".into())).await;
                    }
                    has_listed = true;
                }
                Err(_) => {}
            }
        }
    }

    async fn tell(&self, kind: &str, object: &ObjectMeta, event: &'static str, deed: Option<String>) {
        let (namespace, name) = (object.namespace.clone(), object.name.clone().unwrap_or_default());
        self.send(event, namespace.clone(), format!("{kind} {name}"), json!({"kind": kind, "name": name}));
        // Installations are Moorage's own doing.
        if let Some(deed) = deed.filter(|_| kind != "Installation") {
            let action = format!("{kind} {deed}");
            Deed { time: time::now(), user: None, address: None, namespace, action, name, status: None }
                .record(self.vitals.journal())
                .await;
        }
    }
}

fn brief(object: &ObjectMeta) -> ObjectMeta {
    let (name, namespace) = (object.name.clone(), object.namespace.clone());
    ObjectMeta { name, namespace, generation: object.generation, ..ObjectMeta::default() }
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
