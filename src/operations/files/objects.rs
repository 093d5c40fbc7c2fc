//! Compares the objects in a user's files with those on the appliance, using only the caller's own rights. The
//! API server's dry run gives the result of each apply. For a caller who may not write the object, the result is
//! estimated instead.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::PathBuf,
};

use anyhow::Result;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::FileObject;
use crate::{
    api::{Cluster, LOCAL, SyncObject, ValuesSource},
    clusters::{self, Query, RejectionKind, in_parallel},
    delivery::{
        Applier,
        values::{self, Variables},
    },
    manifest::{Fields, ManifestObject, ObjectKey, limits::OBJECT, normalise},
    operations::Scope,
    plan::{
        apply::diff::{
            self,
            estimate::{self, comparable_content},
        },
        masking::Secrets,
        ownership::object_owner::{self, ObjectOwner},
        stored::own_kinds::{self, API_VERSION},
        values::unread_secrets::UnreadSecrets,
    },
    text::chain,
};

/// The most objects of one kind that are searched for those that a Sync holds.
const MAX_LISTED: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub enum ObjectOutcome {
    Unchanged,
    Create,
    Update,
    /// The object has left the Sync's source, and would be deleted.
    Remove,
    /// The object has left the Sync's source, and would stay on the appliance.
    Release,
    /// The object is a Secret that the caller may not read, or its placeholders need one.
    NotCompared,
    /// The object would be refused, or cannot be compared.
    Error,
}

/// What would happen to one object on the appliance.
#[derive(Serialize, JsonSchema)]
pub struct ObjectDiff {
    /// The file that has the object. It is null for an object that has left the files.
    pub file: Option<PathBuf>,
    pub object: ObjectKey,
    pub outcome: ObjectOutcome,
    /// The change as a unified diff, with secret values masked.
    pub diff: String,
    /// The error, or a notice about the outcome.
    pub message: Option<String>,
    /// The object as it would be stored, if it would change.
    #[serde(skip)]
    pub proposed: Option<Value>,
    /// Whether this is an Addon that the stored Offering or Tenant refuses, and the files change that one.
    #[serde(skip)]
    pub depends_on_changed_rules: bool,
}

impl ObjectDiff {
    fn new(
        file: Option<PathBuf>,
        object: ObjectKey,
        outcome: ObjectOutcome,
        message: Option<String>,
    ) -> Self {
        Self {
            file,
            object,
            outcome,
            diff: String::new(),
            message,
            proposed: None,
            depends_on_changed_rules: false,
        }
    }
}

/// Who would apply the objects.
#[derive(Clone, Copy)]
pub enum AppliedBy<'a> {
    /// The caller, with `moorage apply`. An object that the caller may not write is an error.
    Caller,
    /// Whoever applies each object now, such as a Sync. `of_new` is the Sync that would apply the others.
    CurrentOwner { of_new: Option<&'a SyncObject> },
}

impl AppliedBy<'_> {
    fn is_caller(self) -> bool {
        matches!(self, Self::Caller)
    }
}

/// Returns what applying each object would do. `scope.namespace` is for the objects that name none.
pub async fn compare(
    scope: &Scope,
    objects: &[FileObject],
    applied_by: AppliedBy<'_>,
) -> Result<Vec<ObjectDiff>> {
    let comparison = Comparison { scope, objects, applied_by };
    let mut diffs = in_parallel(objects.iter().map(|one| comparison.of(one)).collect()).await?;
    let mut seen = HashMap::new();
    for (diff, one) in diffs.iter_mut().zip(objects) {
        let first: &FileObject = seen.entry(diff.object.clone()).or_insert(one);
        if first.object != one.object {
            let message = format!("it is also in {}, with different content", first.file.display());
            *diff =
                ObjectDiff::new(diff.file.take(), diff.object.clone(), ObjectOutcome::Error, Some(message));
        }
    }
    Ok(diffs)
}

/// Why an object has no diff.
enum Failure {
    /// The object is at fault, or the caller's rights are.
    Refused(String),
    /// The result depends on a Secret, for this reason.
    NotCompared(&'static str),
    /// No object can be compared.
    Appliance(clusters::Error),
}

impl From<clusters::Error> for Failure {
    fn from(error: clusters::Error) -> Self {
        match error {
            clusters::Error::Unreachable { .. } | clusters::Error::Rejected { code: 401, .. } => {
                Self::Appliance(error)
            }
            _ => Self::Refused(chain(&error)),
        }
    }
}

/// The result of an apply that has not happened.
struct Applied {
    live: Option<Value>,
    /// The object that would be stored.
    after: Value,
    /// Whether admission has denied the dry run, by rules that the files change.
    was_denied: bool,
}

struct Comparison<'a> {
    scope: &'a Scope,
    objects: &'a [FileObject],
    applied_by: AppliedBy<'a>,
}

impl Comparison<'_> {
    async fn of(&self, FileObject { file, object }: &FileObject) -> Result<ObjectDiff, clusters::Error> {
        let key = self.scope.api().resolve_namespace(ObjectKey::of(object), &self.scope.namespace).await?;
        let result = |outcome, message| ObjectDiff::new(Some(file.clone()), key.clone(), outcome, message);
        let mut secrets = Secrets::default();
        add_secrets(&mut secrets, object);
        let Applied { live, after, was_denied } = match self.try_apply(&key, object.clone()).await {
            Ok(applied) => applied,
            Err(Failure::Refused(message)) => {
                return Ok(result(ObjectOutcome::Error, Some(secrets.mask(&message))));
            }
            Err(Failure::NotCompared(why)) => {
                return Ok(result(ObjectOutcome::NotCompared, Some(why.into())));
            }
            Err(Failure::Appliance(error)) => return Err(error),
        };
        live.iter().for_each(|live| add_secrets(&mut secrets, live));
        let outcome = if live.is_some() { ObjectOutcome::Update } else { ObjectOutcome::Create };
        let listed = |object| ManifestObject { key: key.clone(), object: comparable_content(object) };
        let after = [listed(after)];
        Ok(match diff::compare(live.map(listed).as_slice(), &after, &secrets).pop() {
            Some(change) => {
                let [after] = after;
                ObjectDiff {
                    diff: change.diff,
                    proposed: Some(after.object),
                    depends_on_changed_rules: was_denied,
                    ..result(outcome, None)
                }
            }
            None => result(ObjectOutcome::Unchanged, None),
        })
    }

    async fn try_apply(&self, key: &ObjectKey, mut declared: Value) -> Result<Applied, Failure> {
        let live = match self.scope.api().get(key).await {
            Err(error) if error.code() == Some(403) && key.group_kind() == ("", "Secret") => {
                return Err(match self.applied_by {
                    AppliedBy::Caller => error.into(),
                    AppliedBy::CurrentOwner { .. } => Failure::NotCompared("you may not read this Secret"),
                });
            }
            found => found?,
        };
        let owner = live.as_ref().and_then(ObjectOwner::read_from);
        if let Some(live) = live.as_ref().filter(|_| owner.is_some() && self.applied_by.is_caller()) {
            return Err(Failure::Refused(format!("it belongs to {}", object_owner::owner(live))));
        }
        if declared.to_string().contains("${")
            && let Some(sync) = self.sync_that_applies(owner.as_ref()).await?
        {
            self.fill_placeholders(&mut declared, &sync).await?;
        }
        normalise::for_apply(&mut declared).map_err(Failure::Refused)?;
        if let Some(metadata) = declared["metadata"].as_object_mut() {
            metadata.remove("namespace");
            metadata.extend(key.namespace.clone().map(|namespace| ("namespace".into(), namespace.into())));
        }
        let applier =
            Applier { cluster: self.scope.api().clone(), owner: owner.unwrap_or(ObjectOwner::Person) };
        let declared = applier.owner.add_ownership(key, declared);
        let dry_run = applier.dry_run(&declared).await;
        let was_denied = dry_run.as_ref().is_err_and(is_denial);
        let mut after = match dry_run {
            Ok(after) => after,
            Err(error) if self.is_only_the_dry_run_refused(key, &declared, &error).await? => {
                estimated(live.as_ref(), &declared, applier.owner.manager())?
            }
            Err(error) => return Err(error.into()),
        };
        live.iter().for_each(|live| keep_moorages_annotations(&mut after, live));
        // For a new object, show what the files say instead of the API server's defaults and generated fields.
        let is_own_kind = own_kinds::definition_of(&declared).is_some();
        Ok(Applied { after: if live.is_none() && !is_own_kind { declared } else { after }, live, was_denied })
    }

    async fn sync_that_applies(&self, owner: Option<&ObjectOwner>) -> Result<Option<SyncObject>, Failure> {
        let AppliedBy::CurrentOwner { of_new } = self.applied_by else { return Ok(None) };
        let stored = match owner {
            Some(ObjectOwner::Installation { by, namespace, .. }) => {
                let Some(name) = by.strip_prefix("Sync.") else { return Ok(None) };
                match self.scope.api().fetch(Some(namespace), name).await {
                    Err(error) if error.code() == Some(403) => {
                        return Err(Failure::NotCompared(
                            "you may not read the Sync that fills in its placeholders",
                        ));
                    }
                    fetched => fetched?,
                }
            }
            _ => of_new.cloned(),
        };
        Ok(stored.map(|stored: SyncObject| {
            let declared = self.in_files("Sync", &stored.namespace().unwrap_or_default(), &stored.name_any());
            let spec = declared.and_then(|sync| serde_json::from_value(sync["spec"].clone()).ok());
            SyncObject { spec: spec.unwrap_or(stored.spec), ..stored }
        }))
    }

    fn in_files(&self, kind: &str, namespace: &str, name: &str) -> Option<&Value> {
        self.objects.iter().map(|one| &one.object).find(|object| {
            let key = ObjectKey::of(object);
            let own_namespace = key.namespace.as_ref().unwrap_or(&self.scope.namespace);
            key.kind == kind && key.name == name && own_namespace == namespace
        })
    }

    /// Fills in the object's placeholders as the Sync would once the files are applied, unless that needs a
    /// Secret's values.
    async fn fill_placeholders(&self, object: &mut Value, sync: &SyncObject) -> Result<(), Failure> {
        let api = self.scope.api();
        let namespace = sync.namespace().unwrap_or_default();
        let local: Cluster = api
            .fetch(Some(&namespace), LOCAL)
            .await?
            .unwrap_or_else(|| Cluster::new(LOCAL, Default::default()));
        let mut user_values = sync.spec.user_values.clone();
        let secrets = UnreadSecrets::take_from(&mut user_values.values_from);
        let in_files = |source: &ValuesSource| self.in_files("ConfigMap", &namespace, &source.name).cloned();
        let own = values::gather_with_proposed(api, &namespace, &user_values, Some(&local), in_files).await;
        let own = own.map_err(|error| Failure::Refused(chain(&error)))?;
        let mut filler = Variables::of(&local).with_values(&own.tree).into_filler(OBJECT);
        if filler.expressions_in(object).iter().any(|expression| secrets.may_affect(expression, &own.tree)) {
            return Err(Failure::NotCompared("its placeholders may take values from a Secret"));
        }
        filler.fill(object).map_err(Failure::Refused)
    }

    /// Returns whether the object is an Addon, and the files change its Tenant or its Offering. The admission
    /// webhook has judged it by the stored ones.
    async fn has_changed_rules(&self, key: &ObjectKey, declared: &Value) -> Result<bool, Failure> {
        let rules =
            [("Tenant", key.namespace.as_deref()), ("Offering", Some(declared.text("/spec/offering")))];
        let is_rule = |one: &&FileObject| {
            let other = ObjectKey::of(&one.object);
            other.api_version == API_VERSION && rules.contains(&(&other.kind, Some(&other.name)))
        };
        for rule in self.objects.iter().filter(|_| key.kind == "Addon").filter(is_rule) {
            if Box::pin(self.of(rule)).await?.proposed.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns whether the real apply could succeed although its dry run has failed: either an earlier object
    /// provides what it needs, or someone with more rights will apply it.
    async fn is_only_the_dry_run_refused(
        &self,
        key: &ObjectKey,
        declared: &Value,
        error: &clusters::Error,
    ) -> Result<bool, Failure> {
        let api = self.scope.api();
        Ok(match error {
            clusters::Error::UnknownKind { .. } => self.has_definition_of(key),
            clusters::Error::Rejected { code: 404, .. } => self.has_namespace_of(key),
            _ if is_denial(error) && self.has_changed_rules(key, declared).await? => true,
            clusters::Error::Rejected { code: 403, .. } if !self.applied_by.is_caller() => {
                let resource = api.resource(&key.api_version, &key.kind).await?.name;
                let (group, _) = key.group_kind();
                let may = async |verb| {
                    let access = json!({"verb": verb, "group": group, "resource": resource, "namespace": key.namespace});
                    api.is_allowed(&access).await
                };
                !(may("patch").await? && may("create").await?)
            }
            _ => false,
        })
    }

    fn has_definition_of(&self, key: &ObjectKey) -> bool {
        self.objects.iter().any(|FileObject { object, .. }| {
            ObjectKey::of(object).group_kind() == ObjectKey::CRD
                && key.group_kind() == (object.text("/spec/group"), object.text("/spec/names/kind"))
        })
    }

    /// Returns whether the files have the object's Namespace, or a Tenant that creates it.
    fn has_namespace_of(&self, key: &ObjectKey) -> bool {
        self.objects.iter().map(|one| ObjectKey::of(&one.object)).any(|other| {
            matches!(other.group_kind(), ("", "Namespace") | ("moorage.dev", "Tenant"))
                && key.namespace.as_ref() == Some(&other.name)
        })
    }
}

fn is_denial(error: &clusters::Error) -> bool {
    error.kind() == Some(&RejectionKind::DeniedByAdmission)
}

/// Returns the result of an apply without asking the API server. Moorage's own kinds are checked as it would
/// check them.
fn estimated(live: Option<&Value>, declared: &Value, manager: &str) -> Result<Value, Failure> {
    let definition = own_kinds::definition_of(declared);
    let after = live
        .map_or(declared.clone(), |live| estimate::applied(live, declared, manager, definition.is_some()));
    let Some(definition) = definition else { return Ok(after) };
    let after = comparable_content(after);
    match definition.violations(&after, live) {
        found if found.is_empty() => Ok(definition.as_stored(&after)),
        found => Err(Failure::Refused(found.join("; "))),
    }
}

/// Puts back the annotations that Moorage adds when it applies an object, and that are therefore in no file.
fn keep_moorages_annotations(after: &mut Value, live: &Value) {
    for (name, value) in live["metadata"]["annotations"].as_object().into_iter().flatten() {
        if name.starts_with("moorage.dev/") && after["metadata"]["annotations"][name].is_null() {
            after["metadata"]["annotations"][name] = value.clone();
        }
    }
}

/// Adds the values that look secret, and the data of each Secret, even of one that is inline in a Sync.
fn add_secrets(secrets: &mut Secrets, object: &Value) {
    fn add_data(secrets: &mut Secrets, value: &Value) {
        if value["kind"] == "Secret" {
            secrets.add(&value["data"]);
            secrets.add(&value["stringData"]);
        }
        let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
        fields.chain(value.items("")).for_each(|inner| add_data(secrets, inner));
    }
    object.as_object().into_iter().for_each(|fields| secrets.add_from(fields, &[]));
    add_data(secrets, object);
}

/// Returns the objects that `sync` holds on the appliance and that are not among `present`. It searches
/// Moorage's kinds and the kinds in `present`, as far as the caller may list them.
pub async fn departed(scope: &Scope, sync: &SyncObject, present: &[ObjectDiff]) -> Result<Vec<ObjectDiff>> {
    let holder = format!("Sync.{}", sync.metadata.name.as_deref().unwrap_or_default());
    let is_held = |object: &Value| {
        matches!(ObjectOwner::read_from(object), Some(ObjectOwner::Installation { by, namespace, .. })
            if by == holder && Some(&namespace) == sync.metadata.namespace.as_ref())
    };
    let wanted: HashSet<_> = present.iter().map(|one| one.object.identity()).collect();
    let own = own_kinds::definitions().iter().map(|one| (API_VERSION, one.kind.as_str()));
    let in_files = present.iter().map(|one| (one.object.api_version.as_str(), one.object.kind.as_str()));
    let mut departed = Vec::new();
    for (api_version, kind) in own.chain(in_files).collect::<BTreeSet<_>>() {
        for object in list_readable(scope, api_version, kind).await?.iter().filter(|one| is_held(one)) {
            let key =
                ObjectKey { api_version: api_version.into(), kind: kind.into(), ..ObjectKey::of(object) };
            if !wanted.contains(&key.identity()) {
                departed.push(departure(scope, key, sync.spec.prune).await?);
            }
        }
    }
    Ok(departed)
}

/// Lists a kind's metadata in every namespace or, if the caller may not, in its own.
async fn list_readable(scope: &Scope, api_version: &str, kind: &str) -> Result<Vec<Value>, clusters::Error> {
    for namespace in [None, Some(scope.namespace.as_str())] {
        let query = Query::all(api_version, kind).within(namespace);
        match clusters::if_found(scope.api().list_metadata(&query, MAX_LISTED).await) {
            Err(error) if error.code() == Some(403) => {}
            listed => return Ok(listed?.unwrap_or_default()),
        }
    }
    Ok(Vec::new())
}

async fn departure(scope: &Scope, key: ObjectKey, is_pruned: bool) -> Result<ObjectDiff> {
    if !is_pruned {
        let message = "the Sync does not prune, so the object stays".into();
        return Ok(ObjectDiff::new(None, key, ObjectOutcome::Release, Some(message)));
    }
    let mut message = None;
    if matches!(key.group_kind(), ("moorage.dev", "Addon" | "Sync")) {
        let live = scope.api().get(&key).await?.unwrap_or_default();
        message = Some(match live.text("/spec/deletionPolicy") {
            "Uninstall" => {
                "its deletionPolicy is Uninstall, so it would be uninstalled from its clusters".into()
            }
            _ => "what it has installed would be released, and keep running".into(),
        });
    }
    Ok(ObjectDiff::new(None, key, ObjectOutcome::Remove, message))
}
