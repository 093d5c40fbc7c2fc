//! The apply step of a change: creates the CRDs and the namespace that the objects need, then has the tracker
//! apply the objects. It also has the methods of [`Applier`] that write a single object. They handle what
//! server-side apply cannot: immutable fields, lists with duplicate keys and defaulted update strategies.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Applier, Error, Target, Update, crds, external_resources::ExternalObjects, protected_kinds};
use crate::{
    api::{ChangeKind, Ignore, KindSelector},
    clusters::{self, Connection},
    crypto::digest::Digest,
    manifest::{Fields, ObjectKey},
    plan::{
        apply::{
            duplicate_keys,
            prune_protection::{self, AllowDeleting},
        },
        ownership::object_owner::{HELM, KUBECTL},
        render::patches,
    },
};

const DELETION_TIMEOUT: Duration = Duration::from_secs(5);
const DELETION_POLL: Duration = Duration::from_millis(100);

/// The settings of an Installation that affect how its objects are applied.
#[derive(Default)]
pub struct ApplyRules {
    pub ignore: Vec<Ignore>,
    allow_replacing: Vec<String>,
    protected: Vec<KindSelector>,
}

impl Target<'_> {
    /// Updates the chart's CRDs and creates its namespace. Call this first, because the hooks and the release
    /// record need them.
    pub async fn create_prerequisites(&self, update: &Update) -> Result<(), Error> {
        let Some(release) = self.release.as_ref().filter(|_| update.release.is_some()) else { return Ok(()) };
        let cluster = &self.applier.cluster;
        crds::apply(cluster, update.crd_plan.changed(true)).await?;
        let key = ObjectKey::core("Namespace", None, &release.namespace);
        if self.history.0.is_empty() && cluster.get_metadata(&key).await?.is_none() {
            // This matches the namespace that `helm install --create-namespace` creates.
            let metadata = json!({"name": key.name, "labels": {"name": key.name}});
            let plain = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata, "spec": {}});
            let declared = update.record.listed_where(|other| *other == key).pop();
            cluster
                .apply(
                    &declared.map_or(plain, |own| self.applier.owner.add_ownership(&key, own.object)),
                    HELM,
                )
                .await?;
        }
        crds::create_other_objects(release, &update.crd_plan.other_objects).await
    }

    /// Applies the update's objects, and succeeds only if all were applied. For an uninstall, it only
    /// prepares for the prune step.
    pub async fn apply(&mut self, update: &mut Update) -> Result<(), Error> {
        let spec = &self.installation.spec;
        if update.change.kind == ChangeKind::Uninstall {
            self.mark_revisions_uninstalling().await?;
            if let Some(rules) = &spec.package.rules.protection.external_resources
                && spec.user_values.abandon_resources
            {
                ExternalObjects::on(&self.applier.cluster, rules).await?.abandon().await?;
            }
            return Ok(());
        }
        update.jobs.delete_superseded(&self.applier).await?;
        self.ensure_namespace(&update.record.inventory).await?;
        let mut rules = ApplyRules {
            ignore: spec.drift_policy().ignore,
            allow_replacing: spec.user_values.allow_replacing.clone(),
            protected: spec.package.rules.precious.clone(),
        };
        if !rules.allow_replacing.is_empty() {
            rules.protected.extend(protected_kinds::protected_by_any_offering(self.delivery).await?);
        }
        let applied = self.tracker.apply(&self.applier, &update.to_take_over, &rules).await;
        if self.release.is_none() {
            let unapplied = self.tracker.unapplied();
            let run = update.record.declared().filter(|(key, _)| key.is_job() && !unapplied.contains(key));
            let run: Vec<_> = run.map(|(_, json)| Digest::of(json)).collect();
            if std::mem::replace(&mut update.record.jobs_run, run) != update.record.jobs_run {
                update.record.save(&self.delivery.appliance).await?;
            }
        }
        applied?;
        match update.unserved_kind.take() {
            Some(unserved) => {
                Err(Error::Apply { message: unserved.to_string(), is_transient: true, kind: None })
            }
            None => Ok(()),
        }
    }

    /// Creates the target namespace if these objects need it, it does not exist, and it is not one of them.
    /// Returns whether it was created.
    ///
    /// This is for manifests only. Deleting a chart's namespace deletes its Helm release too, and the chart
    /// is then installed again.
    pub async fn ensure_namespace(&self, objects: &[ObjectKey]) -> Result<bool, clusters::Error> {
        let name = &self.installation.spec.target_namespace;
        let key = ObjectKey::core("Namespace", None, name);
        let is_needed = self.release.is_none()
            && objects.iter().any(|object| object.namespace.as_ref() == Some(name))
            && !objects.contains(&key)
            && self.applier.cluster.get_metadata(&key).await?.is_none();
        if is_needed {
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            self.applier.cluster.apply(&namespace, KUBECTL).await?;
        }
        Ok(is_needed)
    }
}

impl Applier {
    /// Applies an object that already has its ownership labels.
    pub(super) async fn apply(&self, declared: &Value) -> Result<Value, clusters::Error> {
        self.own_default_strategy(declared).await?;
        apply_as(&self.cluster, declared, self.owner.manager()).await
    }

    /// Returns the object that [`Self::apply`] would store, without storing it.
    pub async fn dry_run(&self, declared: &Value) -> Result<Value, clusters::Error> {
        dry_run_as(&self.cluster, declared, self.owner.manager()).await
    }

    /// Takes field ownership of a workload's defaulted `rollingUpdate`, without changing any value.
    ///
    /// The API server sets that default and no field manager owns it, so an apply never removes it. The API
    /// server then rejects any other strategy, because the two cannot be combined.
    async fn own_default_strategy(&self, declared: &Value) -> Result<(), clusters::Error> {
        let key = ObjectKey::of(declared);
        let field = match key.group_kind() {
            ("apps", "Deployment") => "strategy",
            ("apps", "StatefulSet" | "DaemonSet") => "updateStrategy",
            _ => return Ok(()),
        };
        if matches!(declared["spec"][field].text("/type"), "" | "RollingUpdate") {
            return Ok(());
        }
        let live = self.cluster.get(&key).await?.unwrap_or_default();
        let manager = self.owner.manager();
        let mut entries = live.items("/metadata/managedFields").to_vec();
        let own =
            entries.iter_mut().find(|entry| entry["manager"] == manager && entry["operation"] == "Apply");
        let Some((own, default)) = own.zip(live["spec"][field]["rollingUpdate"].as_object()) else {
            return Ok(());
        };
        let steps = default.keys().map(|name| format!("f:{name}")).chain([".".into()]);
        let owned: Value = steps.map(|step| (step, json!({}))).collect();
        patches::merge(
            own,
            &json!({"fieldsV1": {"f:spec": {format!("f:{field}"): {"f:rollingUpdate": owned}}}}),
        );
        let metadata =
            json!({"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": entries});
        self.cluster.merge(&key, &json!({"metadata": metadata}), manager).await.map(drop)
    }

    /// Deletes the object so that it can be recreated, if the rules allow that. Call this when an apply was
    /// rejected because of an immutable field.
    pub(super) async fn delete_to_replace(
        &self,
        key: &ObjectKey,
        rules: &ApplyRules,
        rejection: String,
    ) -> Result<(), Error> {
        let Some(live) = self.cluster.get(key).await? else { return Ok(()) };
        let resource = self.cluster.resource(&key.api_version, &key.kind).await?;
        let categories = resource.categories.unwrap_or_default();
        // The remedy is part of the message, because the report of a rollback keeps only the message.
        if !prune_protection::may_replace(key, &live, &categories, &rules.protected) {
            return Err(Error::Immutable(format!("{rejection}; it may hold data, so it is never replaced")));
        } else if !AllowDeleting(&rules.allow_replacing).covers(key.group_kind(), &resource.name) {
            let flag = format!("`--allow-replacing {}` (spec.allowReplacing)", key.kind);
            return Err(Error::Immutable(format!("{rejection}; with {flag} it is deleted and recreated")));
        }
        let uid = live.text("/metadata/uid");
        self.cluster.delete(key, Some(uid)).await?;
        wait_for_deletion(&self.cluster, key, uid, Instant::now() + DELETION_TIMEOUT).await
    }
}

/// Waits until the object with this UID is gone. At the deadline it fails, naming the remaining finalizers.
pub(super) async fn wait_for_deletion(
    cluster: &Connection,
    key: &ObjectKey,
    uid: &str,
    deadline: Instant,
) -> Result<(), Error> {
    while let Some(live) = cluster.get_metadata(key).await?.filter(|live| live.text("/metadata/uid") == uid) {
        if Instant::now() > deadline {
            let finalizers = live.items("/metadata/finalizers").iter().map(|name| name.text("").to_owned());
            return Err(Error::DeletionPending { object: key.to_string(), finalizers: finalizers.collect() });
        }
        tokio::time::sleep(DELETION_POLL).await;
    }
    Ok(())
}

/// Applies an object as this field manager, even if one of its lists has a duplicate key.
///
/// Server-side apply rejects such a list. So this does a dry run without the duplicates, puts them back into
/// the result, and stores that result with the dry run's `managedFields`.
pub(super) async fn apply_as(
    cluster: &Connection,
    declared: &Value,
    manager: &str,
) -> Result<Value, clusters::Error> {
    if !duplicate_keys::has_any(declared) {
        return cluster.apply(declared, manager).await;
    }
    let mut merged = dry_run_as(cluster, declared, manager).await?;
    let owners = merged["metadata"]["managedFields"].take();
    let stored = match merged.text("/metadata/resourceVersion") {
        "" => {
            // The dry run's result has generated fields that cannot be reused, such as a Job's selector.
            cluster.create_as(declared, manager).await?
        }
        _ => cluster.replace_as(&merged, manager).await?,
    };
    let metadata = json!({"uid": stored["metadata"]["uid"], "managedFields": owners});
    cluster.merge(&ObjectKey::of(declared), &json!({"metadata": metadata}), manager).await
}

async fn dry_run_as(cluster: &Connection, declared: &Value, manager: &str) -> Result<Value, clusters::Error> {
    if !duplicate_keys::has_any(declared) {
        return cluster.dry_run_apply(declared, manager).await;
    }
    let mut sent = declared.clone();
    duplicate_keys::drop_duplicates("", &mut sent);
    let mut merged = cluster.dry_run_apply(&sent, manager).await?;
    duplicate_keys::restore("", &mut merged, declared);
    Ok(merged)
}
