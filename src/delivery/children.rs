//! The parts of a change that concern children, which are delivered objects of Moorage's own kinds. A
//! rollback leaves them as they are, a Sync may take over its own object and never prunes it, and a new Tenant
//! is provisioned before anything is applied in its namespace. `plan::installation::children` decides what
//! their health means.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    Error, Target,
    record::{Record, Slot},
};
use crate::{
    api::{LOCAL, SYSTEM_NAMESPACE, Source},
    clusters::{Connection, in_parallel},
    manifest::{Fields, ObjectKey},
    plan::{
        installation::children::is_child,
        ownership::{field_changes, holder::Holder, object_owner::OWNERSHIP_LABELS},
    },
};

/// How long one reconcile waits for a new Tenant. The apply is retried after that.
const TENANT_TIMEOUT: Duration = Duration::from_secs(20);
const TENANT_POLL: Duration = Duration::from_millis(50);
/// The most Syncs that are followed from a Sync to the one that holds it.
const MAX_HOLDERS: usize = 16;

impl Target<'_> {
    /// Rewrites the last good revision, once for each rollback, so that it has the children as they are now.
    /// The same goes for the Secrets and ConfigMaps that they read, since reverting those would change the
    /// children too.
    ///
    /// The live objects are used, because the failed change may have applied only some of its manifests.
    pub async fn keep_children(&self, good: &mut Record, attempt: i64) -> Result<(), Error> {
        if self.release.is_some() || good.children_kept_for == Some(attempt) {
            return Ok(());
        }
        let failed = self.delivery.managed_record(self.installation).await?.unwrap_or_default();
        let known: BTreeSet<_> = good.inventory.iter().chain(&failed.inventory).cloned().collect();
        let mut untouched: BTreeSet<_> = known.iter().filter(|key| is_child(key)).cloned().collect();
        if untouched.is_empty() {
            return Ok(());
        }
        let mut objects = self.as_applied(&untouched).await?;
        let inputs: BTreeSet<_> = objects
            .iter()
            .flat_map(|(key, child)| inputs_of(key, child))
            .filter(|key| known.contains(key))
            .collect();
        objects.extend(self.as_applied(&inputs).await?);
        untouched.extend(inputs);

        let mut objects: BTreeMap<_, _> =
            objects.into_iter().map(|(key, object)| (key, object.to_string())).collect();
        let restored = good.declared().filter(|(key, _)| !untouched.contains(key));
        objects.extend(restored.map(|(key, json)| (key.clone(), json.clone())));
        (good.inventory, good.objects) = objects.into_iter().unzip();
        good.children_kept_for = Some(attempt);
        good.save_in(Slot::LastGood, &self.delivery.appliance).await
    }

    /// Returns the manifests that these objects were last applied from. Objects that the Installation no longer
    /// has are left out.
    async fn as_applied(&self, keys: &BTreeSet<ObjectKey>) -> Result<Vec<(ObjectKey, Value)>, Error> {
        let read = async |key: &ObjectKey| {
            let live = self.applier.cluster.get(key).await?;
            let live = live.filter(|live| {
                self.applier.owner.owns(live) && live.text("/metadata/deletionTimestamp").is_empty()
            });
            Ok::<_, Error>(
                live.map(|live| (key.clone(), without_ownership(field_changes::applied_manifest(&live)))),
            )
        };
        Ok(in_parallel(keys.iter().map(read).collect()).await?.into_iter().flatten().collect())
    }

    /// Returns the key of the Addon or Sync itself, if it delivers to the cluster that it is stored on.
    fn own_key(&self) -> Option<ObjectKey> {
        let spec = &self.installation.spec;
        let namespace = self.installation.metadata.namespace.as_deref();
        (spec.cluster == LOCAL).then(|| {
            ObjectKey::new("moorage.dev/v1alpha1", &spec.owner.kind.to_string(), namespace, &spec.owner.name)
        })
    }

    /// Returns the Sync itself and the Syncs above it, if `desired` has any Sync. Someone had to create the
    /// first of them by hand, so a source that declares one of them may take it over without `adopt`.
    pub(super) async fn itself_and_holders(&self, desired: &[ObjectKey]) -> Result<Vec<ObjectKey>, Error> {
        let mut found = Vec::new();
        let mut next =
            self.own_key().filter(|_| desired.iter().any(|key| is_child(key) && key.kind == "Sync"));
        while let Some(key) = next.filter(|key| !found.contains(key) && found.len() < MAX_HOLDERS) {
            let live = self.delivery.appliance.get_metadata(&key).await?.unwrap_or_default();
            let metadata = serde_json::from_value(live["metadata"].clone()).unwrap_or_default();
            next = Holder::of(&metadata).map(|holder| holder.key());
            found.push(key);
        }
        Ok(found)
    }

    /// Returns whether the Sync could not go on without this object: the Sync itself, its Cluster, or the
    /// credentials for its source.
    pub(super) fn is_needed_to_sync(&self, key: &ObjectKey) -> bool {
        let Some(own) = self.own_key().filter(|own| own.namespace == key.namespace) else { return false };
        let source = self.installation.spec.package.manifests.as_ref().map(|manifests| &manifests.source);
        match key.group_kind() {
            ("moorage.dev", "Cluster") => key.name == LOCAL,
            ("", "Secret") => {
                source.and_then(Source::secret_ref).is_some_and(|secret| secret.name == key.name)
            }
            _ => key.identity() == own.identity(),
        }
    }
}

fn without_ownership(mut manifest: Value) -> Value {
    if let Some(Value::Object(labels)) = manifest.pointer_mut("/metadata/labels") {
        labels.retain(|label, _| !OWNERSHIP_LABELS.contains(&label.as_str()));
    }
    manifest
}

/// Returns the Secrets and ConfigMaps that a child's spec names, in `valuesFrom` or in a `secretRef`.
fn inputs_of(key: &ObjectKey, child: &Value) -> Vec<ObjectKey> {
    let input = |kind: &str, reference: &Value| {
        let namespace = reference["namespace"].as_str().or(key.namespace.as_deref());
        ObjectKey::core(kind, namespace.or(Some(SYSTEM_NAMESPACE)), reference.text("/name"))
    };
    let mut found: Vec<_> =
        child.items("/spec/valuesFrom").iter().map(|one| input(one.text("/kind"), one)).collect();
    let mut pending = vec![&child["spec"]];
    while let Some(value) = pending.pop() {
        found.extend(value.get("secretRef").map(|reference| input("Secret", reference)));
        pending.extend(value.as_array().into_iter().flatten());
        pending.extend(value.as_object().into_iter().flat_map(|fields| fields.values()));
    }
    found
}

/// Waits until a new Tenant has been reconciled once, which creates its namespace. Returns the Tenant as it is
/// then.
pub(super) async fn wait_until_provisioned(cluster: &Connection, mut live: Value) -> Result<Value, Error> {
    let began = Instant::now();
    let key = ObjectKey::of(&live);
    while live.number("/status/observedGeneration").is_none() {
        if began.elapsed() > TENANT_TIMEOUT {
            let message = format!("{key} has no namespace yet");
            return Err(Error::Apply { message, is_transient: true, kind: None });
        }
        tokio::time::sleep(TENANT_POLL + began.elapsed() / 8).await;
        live = cluster.get(&key).await?.unwrap_or(live);
    }
    Ok(live)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    #[test]
    fn the_inputs_of_a_child_are_its_values_and_credentials() {
        for (namespace, spec, expected) in [
            (Some("n"), "valuesFrom: [{kind: ConfigMap, name: a}]", "ConfigMap n/a"),
            (Some("n"), "source: {git: {url: u, secretRef: {name: a}}}", "Secret n/a"),
            (None, "versions: [{chart: {secretRef: {name: a}}}]", "Secret moorage-system/a"),
            (Some("n"), "offering: a", ""),
        ] {
            let key = ObjectKey::new("moorage.dev/v1alpha1", "Any", namespace, "child");
            let found = inputs_of(&key, &from_yaml(&format!("spec: {{{spec}}}")));
            assert_eq!(found.iter().map(ToString::to_string).collect::<String>(), expected);
        }
    }
}
