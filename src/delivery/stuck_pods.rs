//! Deletes a pod that blocks a StatefulSet's rolling update because it never became ready on a superseded
//! revision. This module finds an Installation's StatefulSets, including those that an operator created for
//! its custom objects. `plan::installation::stuck_pods` chooses the pod.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    Applier,
    tracker::{State, Tracker},
};
use crate::{
    clusters::{Error, Query, unready_causes::pods_of},
    manifest::{Fields, ObjectKey},
    plan::installation::stuck_pods::{self, Decision},
    time,
    work::json_size::JsonSize,
};

/// The most owner references that are followed for one StatefulSet. This also ends a cycle of references.
const MAX_OWNER_REFERENCES: usize = 8;

/// Where to search for an Installation's StatefulSets.
pub struct Scope {
    pub query: Query,
    /// The API groups of the Installation's custom objects, for which an operator may create StatefulSets.
    pub owner_groups: BTreeSet<String>,
}

impl Scope {
    pub fn within(namespace: Option<&str>) -> Self {
        Self { query: Query::all("apps/v1", "StatefulSet").within(namespace), owner_groups: BTreeSet::new() }
    }

    /// Returns the scope of the tracker's objects, or `None` if none is an unready StatefulSet or could own
    /// one.
    pub fn of(tracker: &Tracker) -> Option<Self> {
        let mut namespaces = BTreeSet::new();
        let mut owner_groups = BTreeSet::new();
        tracker.visit(|key, state| {
            let (group, kind) = key.group_kind();
            let is_custom = group.contains('.') && !group.ends_with(".k8s.io");
            if is_custom {
                owner_groups.insert(group.to_owned());
            }
            if is_custom || ((group, kind) == ("apps", "StatefulSet") && *state != State::Healthy) {
                namespaces.insert(key.namespace.clone());
            }
        });
        // An owner reference stays within a namespace, unless the owner is cluster-scoped.
        let only = namespaces.pop_first()?.filter(|_| namespaces.is_empty());
        Some(Self { owner_groups, ..Self::within(only.as_deref()) })
    }
}

/// The result of one search for stuck pods.
#[derive(Default)]
pub struct Replacements {
    /// A sentence for each pod that was deleted.
    pub done: Vec<String>,
    /// Whether a pod may soon be due for deletion. No event will announce that, so the caller must check
    /// again.
    pub is_waiting: bool,
    /// Which pod could not be deleted, and why.
    pub failure: Option<String>,
}

/// The limit on the parsed size of the StatefulSets examined in one call, which allows for hundreds. The rest
/// are examined in a later call.
const MAX_PARSED_BYTES: usize = 16 << 20;

/// Deletes at most one stuck pod of each StatefulSet, with the rights of the applier's connection.
pub async fn replace(applier: &Applier, scope: &Scope) -> Result<Replacements, Error> {
    let mut sets = Vec::new();
    let mut replacements = Replacements::default();
    let mut size = 0;
    let keep = |set: Value| {
        if size < MAX_PARSED_BYTES && stuck_pods::may_be_stuck(&set) {
            size += JsonSize::of(&set).parsed_size();
            sets.push(set);
        }
    };
    applier.cluster.scan(&scope.query, keep).await?;
    for set in &sets {
        // A StatefulSet that cannot be read must not block the others.
        if let Err(error) = replace_in(applier, set, &mut replacements).await {
            tracing::debug!(%error, set = %ObjectKey::of(set), "cannot look for stuck pods");
        }
    }
    Ok(replacements)
}

async fn replace_in(applier: &Applier, set: &Value, replacements: &mut Replacements) -> Result<(), Error> {
    if !is_owned(applier, set).await? {
        return Ok(());
    }
    let pods = pods_of(&applier.cluster, set).await?;
    let decision = stuck_pods::decide(set, &pods, time::now());
    replacements.is_waiting |= decision != Decision::DoNothing;
    let Decision::Replace(pod) = decision else { return Ok(()) };
    let stuck = format!(
        "{}, which was not ready on the superseded revision {} of {}",
        ObjectKey::of(pod),
        stuck_pods::revision(pod),
        ObjectKey::of(set)
    );
    match applier.cluster.delete_unchanged(pod).await {
        Ok(()) => replacements.done.push(format!("deleted {stuck}")),
        // It may have become ready since it was read.
        Err(error) if error.is_conflict() => {}
        Err(error) => replacements.failure = Some(format!("cannot delete {stuck}: {error}")),
    }
    Ok(())
}

/// Returns whether the Installation owns the object, directly or through owner references. The search
/// stops at an object that has another owner.
pub(super) async fn is_owned(applier: &Applier, set: &Value) -> Result<bool, Error> {
    let namespace = Some(set.text("/metadata/namespace"));
    let mut objects = vec![set.clone()];
    let mut owners_read = 0;
    while let Some(object) = objects.pop() {
        if applier.owner.owns(&object) {
            return Ok(true);
        } else if applier.owner.is_owned_by_another(&object) {
            continue;
        }
        for owner in object.items("/metadata/ownerReferences").iter().take(MAX_OWNER_REFERENCES - owners_read)
        {
            owners_read += 1;
            let key = ObjectKey::new(
                owner.text("/apiVersion"),
                owner.text("/kind"),
                namespace,
                owner.text("/name"),
            );
            let live = applier.cluster.get_metadata(&key).await?;
            objects.extend(live.filter(|live| live["metadata"]["uid"] == owner["uid"]));
        }
    }
    Ok(false)
}
