//! Runs a chart's hooks as Helm does: by event, weight and name, and with their delete policies. The
//! Installation controller calls these methods one step at a time.
//!
//! Nothing here waits for a hook. A watch triggers the next reconcile when the hook's Job or Pod changes.

use super::{
    Error, Refusal, Target,
    apply::apply_as,
    crds,
    error::apply_error,
    protected_kinds,
    record::{DeletePolicy, Hook},
};
use crate::{
    api::KindSelector,
    clusters::{
        in_parallel,
        pod_logs::secrets_used_by,
        unready_causes::{cause_suffix, log_tail, pods_of},
    },
    manifest::{Fields, ManifestObject, ObjectKey, readiness},
    plan::{
        apply::prune_protection::{self, AllowDeleting},
        installation::jobs::Job,
        masking::Secrets,
        ownership::object_owner::{self, HELM, ObjectOwner},
    },
};

/// The progress of a hook.
pub enum HookState {
    /// The hook has not been created, or was deleted before its end was seen.
    Missing,
    Running,
    Succeeded,
    Failed,
}

impl Target<'_> {
    /// Deletes the hook's objects, if it has the delete policy `when`. Before creation, it returns an object
    /// that is still terminating, if there is one.
    pub async fn delete_hook(&self, hook: &Hook, when: DeletePolicy) -> Result<Option<ObjectKey>, Error> {
        let mut terminating = None;
        for ManifestObject { key, object } in
            hook.objects.iter().filter(|_| hook.delete_policies.contains(&when))
        {
            self.applier.cluster.delete(key, None).await.map_err(|error| apply_error(object, error))?;
            if when == DeletePolicy::BeforeCreation && self.applier.cluster.get_metadata(key).await?.is_some()
            {
                terminating = Some(key.clone());
            }
        }
        Ok(terminating)
    }

    /// Applies the hook's objects, without waiting for a Job or Pod to finish.
    pub async fn start_hook(&self, hook: &Hook) -> Result<(), Error> {
        let cluster = &self.applier.cluster;
        let watch = self.tracker.hook_watch();
        watch.retain(|_| false);
        for ManifestObject { key, object } in &hook.objects {
            if key.is_job() {
                watch.add(cluster, &Job::of(key, object)).await;
            }
            // Helm puts no ownership labels on a hook.
            let key =
                cluster.resolve_namespace(key.clone(), &self.installation.spec.target_namespace).await?;
            let declared = ObjectOwner::Person.add_ownership(&key, object.clone());
            let live =
                apply_as(cluster, &declared, HELM).await.map_err(|error| apply_error(&declared, error))?;
            if key.group_kind() == ObjectKey::CRD {
                crds::wait_until_established(cluster, live).await?;
            }
        }
        Ok(())
    }

    /// Returns the progress of a hook that has been started.
    pub async fn hook_state(&self, hook: &Hook) -> Result<HookState, Error> {
        let watch = self.tracker.hook_watch();
        for ManifestObject { key, object } in hook.awaited() {
            let state = match self.applier.cluster.get(key).await? {
                Some(live) if key.is_job() && live.condition_with("Complete", "True").is_some() => continue,
                Some(live) if key.is_job() && live.condition_with("Failed", "True").is_some() => {
                    HookState::Failed
                }
                Some(_) if key.is_job() => {
                    watch.add(&self.applier.cluster, &Job::of(key, object)).await;
                    HookState::Running
                }
                Some(live) => match live.text("/status/phase") {
                    "Succeeded" => continue,
                    "Failed" => HookState::Failed,
                    _ => HookState::Running,
                },
                None => match watch.end_of(key).await {
                    Some(true) => continue,
                    Some(false) => HookState::Failed,
                    None => HookState::Missing,
                },
            };
            return Ok(state);
        }
        Ok(HookState::Succeeded)
    }

    /// Returns the name of the hook's Job or Pod, with the cause of its delay or failure.
    pub async fn describe_hook(&self, hook: &Hook) -> String {
        let Some(ManifestObject { key, .. }) = hook.awaited().next() else { return String::new() };
        let cause = cause_suffix(&self.applier.cluster, key).await;
        self.delivery.with_mirror_errors(self.installation, format!("{key}{cause}")).await
    }

    /// Returns the end of the log of the hook's latest pod, to append to a message. Returns `None` if the
    /// pod's Secrets cannot be read, because the log could not be masked.
    pub async fn hook_log(&self, hook: &Hook, mut secrets: Secrets) -> Option<String> {
        let cluster = &self.applier.cluster;
        let live = cluster.get(&hook.awaited().next()?.key).await.ok()??;
        let pods = if live["kind"] == "Pod" { vec![live] } else { pods_of(cluster, &live).await.ok()? };
        let pod = pods.iter().max_by_key(|pod| {
            (readiness::pod_problem(pod).is_some(), pod.text("/metadata/creationTimestamp"))
        })?;
        for key in secrets_used_by(pod) {
            cluster.get(&key).await.ok()?.iter().for_each(|secret| secrets.add_data_of(secret));
        }
        Some(log_tail(cluster, pod, &secrets).await)
    }

    /// Refuses if one of these hooks would delete an object that has another owner or may hold data.
    pub(super) async fn refuse_unsafe_hook_deletions(&self, hooks: &[Hook]) -> Result<(), Error> {
        // A hook is applied over an object that exists, so every policy can delete that object.
        let deleting = hooks.iter().filter(|hook| !hook.delete_policies.is_empty());
        let keys: Vec<_> = deleting.flat_map(|hook| &hook.objects).map(|listed| &listed.key).collect();
        let has_custom_hook = keys.iter().any(|key| is_custom(key));
        let declared = if has_custom_hook {
            protected_kinds::protected_by_any_offering(self.delivery).await?
        } else {
            Vec::new()
        };
        in_parallel(keys.iter().map(|key| self.require_deletable(key, &declared)).collect()).await.map(drop)
    }

    /// Refuses if the hook's existing object must not be deleted. `declared` has the protected kinds of all
    /// offerings.
    async fn require_deletable(&self, hook: &ObjectKey, declared: &[KindSelector]) -> Result<(), Error> {
        let spec = &self.installation.spec;
        let Some(live) = self.applier.cluster.get_metadata(hook).await? else { return Ok(()) };
        let is_hook = live["metadata"]["annotations"].get("helm.sh/hook").is_some();
        if !ObjectOwner::read_from(&live).map_or(is_hook, |marked| marked == self.applier.owner) {
            return Err(Refusal::OwnedByAnother {
                object: hook.to_string(),
                owner: object_owner::owner(&live),
            }
            .into());
        }
        let resource = self.applier.cluster.resource(&hook.api_version, &hook.kind).await?;
        let is_allowed =
            AllowDeleting(&spec.user_values.allow_deleting).covers(hook.group_kind(), &resource.name);
        let mut protected = spec.package.rules.precious.clone();
        if is_custom(hook) {
            protected.extend_from_slice(declared);
        }
        if prune_protection::may_hold_data(hook, &resource.categories.unwrap_or_default(), &protected)
            && !is_allowed
        {
            return Err(
                Refusal::HookWouldDeleteData { object: hook.to_string(), kind: hook.kind.clone() }.into()
            );
        }
        Ok(())
    }
}

fn is_custom(key: &ObjectKey) -> bool {
    key.group_kind().0.contains('.')
}
