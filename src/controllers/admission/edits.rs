//! Remembers who has edited the spec of an Addon or a Sync, from the moment the webhook admits the write
//! until the owner's reconcile has stored that in the status. Only admission knows the user of a write.
//! `plan::ownership::authors` words the entries.

use std::collections::{BTreeMap, VecDeque};

use kube::{ResourceExt, runtime::reflector::ObjectRef};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use crate::{
    api::{
        Addon, ChangeRecord, FIELD_MANAGER, InstallationOwner, LOCAL, Management, Package, Rollout,
        SyncObject, TENANT_USER,
    },
    clusters::Kind,
    controllers::Context,
    plan::{
        ownership::{
            authors::{self, Edit},
            holder::Holder,
        },
        stored::decode,
    },
    time,
};

/// How many edits are remembered. Each is needed only until the next reconcile of its object.
const MAX_EDITS: usize = 1024;
/// The user as which the daemon writes for the owner namespaces.
const DAEMON_USER: &str = "admin";

/// The latest admitted edits, oldest first.
#[derive(Default)]
pub(in crate::controllers) struct Edits(Mutex<VecDeque<AdmittedEdit>>);

/// An edit that the webhook has admitted. The API server may still have rejected it, for example because
/// another write came first, so it counts only if the stored spec has its digest.
struct AdmittedEdit {
    uid: String,
    digest_before: Option<String>,
    digest_after: String,
    edit: Edit,
}

#[derive(Deserialize)]
struct AdmissionReview<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

/// The parts of an admission request that say who wrote what.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    user_info: UserInfo,
    options: Option<Options>,
    #[serde(borrow)]
    object: &'a RawValue,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct UserInfo {
    username: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    field_manager: Option<String>,
}

impl Request<'_> {
    /// Returns whether the write has the user and the field manager with which Syncs apply their objects.
    fn may_be_from_a_sync(&self) -> bool {
        let user = &self.user_info.username;
        let manager = self.options.as_ref().and_then(|options| options.field_manager.as_deref());
        manager == Some(FIELD_MANAGER) && (user == DAEMON_USER || user.starts_with(TENANT_USER))
    }
}

impl Context {
    /// Remembers the write in an AdmissionReview, if it changes the spec of an Addon or a Sync.
    pub(super) fn remember_edit(&self, kind: &str, review: &str) {
        let admitted = match kind {
            "Addon" => self.read_edit::<Addon>(review),
            "Sync" => self.read_edit::<SyncObject>(review),
            _ => None,
        };
        if let Some(admitted) = admitted {
            let mut edits = self.edits.0.lock();
            if edits.len() == MAX_EDITS {
                edits.pop_front();
            }
            edits.push_back(admitted);
        }
    }

    fn read_edit<K: Kind>(&self, review: &str) -> Option<AdmittedEdit> {
        let AdmissionReview { request } = serde_json::from_str(review).ok()?;
        let object = decode::typed::<K>(request.object.get()).ok()?;
        let old_object = request.old_object.map(|old| decode::typed::<K>(old.get())).transpose().ok()?;
        let generation = object.meta().generation?;
        if old_object.as_ref().is_some_and(|old| old.meta().generation == Some(generation)) {
            return None;
        }
        let before = old_object.map(|old| json!(old));
        let after = json!(object);
        let holder = self.holder_as_author(&object).filter(|_| {
            request.may_be_from_a_sync() && authors::touches_declared_fields(before.as_ref(), &after)
        });
        let edit = Edit {
            generation,
            time: time::now(),
            by: holder.unwrap_or_else(|| authors::shortened(&request.user_info.username)),
            changed: authors::describe(before.as_ref(), &after),
        };
        Some(AdmittedEdit {
            uid: object.uid()?,
            digest_before: before.as_ref().map(authors::spec_digest),
            digest_after: authors::spec_digest(&after),
            edit,
        })
    }

    /// Names the Sync that holds the object, with the revision that it is delivering to the appliance.
    fn holder_as_author<K: Kind>(&self, object: &K) -> Option<String> {
        let holder = Holder::of(object.meta())?;
        // A tenant can put any label on its own objects, and must not learn another namespace's revision.
        let may_be_read = object.namespace().as_ref() == Some(&holder.namespace)
            || !self.delivery.clusters.is_restricted(&holder.namespace);
        let reference = ObjectRef::new(&format!("sync.{}.{LOCAL}", holder.name)).within(&holder.namespace);
        let sync = self.syncs.cache.get(&ObjectRef::new(&holder.name).within(&holder.namespace));
        // A paused Sync applies nothing, so the write is a command's, which has the same user and field manager.
        if sync.as_ref().is_some_and(|sync| sync.spec.delivery_spec.management == Management::Paused) {
            return None;
        }
        let installation = self
            .installations
            .cache
            .get(&reference)
            .filter(|_| may_be_read && sync.is_some_and(|sync| holder.is(&sync)));
        Some(authors::sync_author(
            &holder,
            installation.as_ref().map(|one| one.spec.package.version.as_str()),
        ))
    }

    /// Returns the owner's `status.changes`, with the edits since its last status and any new rollout added.
    pub(in crate::controllers) fn change_history<P: InstallationOwner + Kind>(
        &self,
        owner: &P,
        rollout: Option<&Rollout>,
        package: Option<&Package>,
    ) -> Vec<ChangeRecord> {
        let is_edited = owner.current_report().is_none() && !owner.is_deleting();
        let mut edits = if is_edited { self.edits.since_last_status(owner) } else { Vec::new() };
        if is_edited && edits.is_empty() {
            edits.push(authors::unseen_edit(owner, self.holder_as_author(owner), time::now()));
        }
        authors::extend_history(owner, edits, rollout, package)
    }
}

impl Edits {
    /// Returns the edits that led to the owner's spec, oldest first. It follows the digests back from that
    /// spec, and so leaves out writes that were admitted but not stored.
    fn since_last_status<P: InstallationOwner + Kind>(&self, owner: &P) -> Vec<Edit> {
        let reported = owner.report().and_then(|report| report.observed_generation).unwrap_or(0);
        let uid = owner.uid().unwrap_or_default();
        let mut digest = Some(authors::spec_digest(&json!(owner)));
        let mut generation = owner.meta().generation.unwrap_or(0);
        let mut found = BTreeMap::new();
        let edits = self.0.lock();
        while generation > reported
            && let Some(admitted) = edits.iter().rfind(|one| {
                one.uid == uid
                    && one.edit.generation == generation
                    && Some(&one.digest_after) == digest.as_ref()
            })
        {
            found.insert(generation, admitted.edit.clone());
            digest.clone_from(&admitted.digest_before);
            generation -= 1;
        }
        found.into_values().collect()
    }
}
