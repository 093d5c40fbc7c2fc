//! Applies the tracker's unapplied objects with server-side apply, stage by stage. Preflight first calls
//! [`Tracker::check_ownership`] to find existing objects that must be taken over. The apply step then calls
//! [`Tracker::apply`].

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

use super::{LIST_THRESHOLD, Tracker, check::defer_to_others};
use crate::{
    clusters::{self, Query, RejectionKind, in_parallel},
    delivery::{Applier, Error, Refusal, apply::ApplyRules, children, crds, error::apply_error, takeover},
    manifest::{Fields, ObjectKey},
    plan::{
        apply::{drift, stages::Stage},
        ownership::{
            field_takeover::{as_sole_owner, inherited},
            object_owner::{self, ObjectOwner},
        },
    },
};

impl Tracker {
    /// Refuses if an unapplied object exists and has another owner. `may_take` decides about existing objects
    /// that have no ownership labels.
    ///
    /// Returns the metadata of the objects that must be taken over, or whose fields another tool co-owns.
    pub async fn check_ownership(
        &self,
        applier: &Applier,
        may_take: impl Fn(&ObjectKey) -> bool,
    ) -> Result<Vec<Value>, Error> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for key in self.unapplied() {
            groups
                .entry((key.api_version.clone(), key.kind.clone(), key.namespace.clone()))
                .or_default()
                .push(key);
        }
        let (many, few): (Vec<_>, Vec<_>) =
            groups.into_values().partition(|keys| keys.len() >= LIST_THRESHOLD);
        let groups: Vec<_> = many.into_iter().chain(few.into_iter().flatten().map(|key| vec![key])).collect();
        let not_solely_owned: Vec<_> =
            in_parallel(groups.iter().map(|keys| not_solely_owned(applier, keys)).collect())
                .await?
                .into_iter()
                .flatten()
                .collect();
        let may_take = |live: &Value| {
            applier.owner.owns(live) || object_owner::is_handed_over(live) || may_take(&ObjectKey::of(live))
        };
        // Manifests may share a namespace that has no owner. A chart may not, because Helm takes over no
        // object without its ownership labels.
        let is_release = matches!(applier.owner, ObjectOwner::HelmRelease { .. });
        let is_shared = |live: &Value| !is_release && ObjectKey::of(live).group_kind() == ("", "Namespace");
        let is_refused =
            |live: &&Value| applier.owner.is_owned_by_another(live) || !(may_take(live) || is_shared(live));
        match not_solely_owned.iter().find(is_refused) {
            Some(live) if is_release || applier.owner.is_owned_by_another(live) => {
                Err(Refusal::OwnedByAnother {
                    object: ObjectKey::of(live).to_string(),
                    owner: object_owner::owner(live),
                }
                .into())
            }
            Some(live) => Err(Refusal::Unadopted {
                object: ObjectKey::of(live).to_string(),
                owner: object_owner::owner(live),
            }
            .into()),
            // A shared namespace is not taken over, so its labels keep their field managers.
            None => Ok(not_solely_owned.into_iter().filter(|live| may_take(live)).collect()),
        }
    }

    /// Applies as many of the unapplied objects as possible, and returns the first permanent failure, or else
    /// the first transient one. `taken` is the result of [`Self::check_ownership`].
    pub async fn apply(&self, applier: &Applier, taken: &[Value], rules: &ApplyRules) -> Result<(), Error> {
        // `moorage apply` takes over no fields, as kubectl would not.
        let taken = if applier.owner == ObjectOwner::Person { &[] } else { taken };
        in_parallel(taken.iter().map(|live| takeover::prepare(applier, live)).collect()).await?;
        let taken: HashSet<_> = taken.iter().map(ObjectKey::of).collect();
        let unapplied = self.unapplied();
        let mut failures = Vec::new();
        let is_transient = |failure: &Error| {
            matches!(failure, Error::Apply { is_transient: true, .. } | Error::DeletionPending { .. })
        };
        for stage in Stage::ALL {
            // After a permanent failure, skip the webhooks: without their server they would block the
            // cluster. A transient failure may be caused by a webhook, so it does not stop them.
            if stage == Stage::Interceptors && !failures.iter().all(is_transient) {
                break;
            }
            let apply = async |key: &ObjectKey| match self
                .apply_one(applier, key, rules, taken.contains(key))
                .await
            {
                Err(error @ Error::Cluster(_)) => Err(error),
                applied => Ok(applied.err()),
            };
            let applies = unapplied.iter().filter(|key| Stage::of(key) == stage).map(apply);
            failures.extend(in_parallel(applies.collect()).await?.into_iter().flatten());
            if stage == Stage::Definitions && !failures.is_empty() {
                break;
            }
        }
        let others = failures.len().saturating_sub(1);
        let Some(mut worst) = failures.into_iter().min_by_key(is_transient) else { return Ok(()) };
        if let Error::Apply { message, .. } | Error::Immutable(message) = &mut worst
            && others > 0
        {
            *message += &format!(" (and {others} more)");
        }
        Err(worst)
    }

    async fn apply_one(
        &self,
        applier: &Applier,
        key: &ObjectKey,
        rules: &ApplyRules,
        is_taken: bool,
    ) -> Result<(), Error> {
        self.reserve_for(key).await;
        let mut declared = self.declared(applier, key);
        if drift::may_have_ignored_fields(key, &declared, &rules.ignore)
            && let Some(live) = applier.cluster.get(key).await?
        {
            defer_to_others(applier, key, &mut declared, &live, &rules.ignore).await?;
        }
        let mut live = match applier.apply(&declared).await.map_err(|error| apply_error(&declared, error)) {
            Err(Error::Apply { message, kind: Some(RejectionKind::Immutable { .. }), .. })
                if applier.owner != ObjectOwner::Person =>
            {
                applier.delete_to_replace(key, rules, message).await?;
                declared["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion"));
                applier.apply(&declared).await.map_err(|error| apply_error(&declared, error))?
            }
            applied => applied?,
        };
        if is_taken {
            let owned = takeover::become_sole_owner(applier, key, Some(live.clone())).await;
            live = owned.map_err(|error| apply_error(&declared, error))?.unwrap_or(live);
        }
        if key.group_kind() == ObjectKey::CRD {
            live = crds::wait_until_established(&applier.cluster, live).await?;
        } else if key.group_kind() == ("moorage.dev", "Tenant") {
            live = children::wait_until_provisioned(&applier.cluster, live).await?;
        }
        self.record_observation(applier, key, Some(&live), None);
        Ok(())
    }
}

/// Returns the metadata of the objects that exist and that this owner does not own alone. All `keys` must
/// have the same kind and namespace.
async fn not_solely_owned(applier: &Applier, keys: &[ObjectKey]) -> Result<Vec<Value>, clusters::Error> {
    let Some(first) = keys.first() else { return Ok(Vec::new()) };
    let names: HashSet<_> = keys.iter().map(|key| key.name.as_str()).collect();
    let mut found = Vec::new();
    let mut visit = |live: &Value| {
        if !names.contains(live.text("/metadata/name")) {
            return;
        }
        let live = json!({"apiVersion": first.api_version, "kind": first.kind, "metadata": live["metadata"]});
        let manager = applier.owner.manager();
        let is_solely_owned = applier.owner.owns(&live)
            && as_sole_owner(live.items("/metadata/managedFields"), manager).is_none()
            && (manager != object_owner::HELM || inherited(&live, manager).is_none());
        if !is_solely_owned {
            found.push(live);
        }
    };
    match keys {
        [only] => applier.cluster.get_metadata(only).await?.iter().for_each(visit),
        _ => {
            applier
                .cluster
                .scan_metadata(
                    &Query::all(&first.api_version, &first.kind).within(first.namespace.as_deref()),
                    &mut visit,
                )
                .await?
        }
    }
    Ok(found)
}
