//! Decides which clusters get a change to an Addon or a Sync now, and which keep what they have.
//! `controllers::owner` enters at [`installations::decide`], which calls [`advance`]. All state that must
//! survive a reconcile is in the owner's status.
//!
//! | Decision | Where it is made |
//! | --- | --- |
//! | Which clusters are selected, and what is the goal on each? | [`placement`] |
//! | Which Installations are created, updated or deleted? | [`installations::decide`] |
//! | Does a change begin a new rollout? | `current_rollout`, with [`labels`] for cluster labels |
//! | Which spec does a cluster get next? | `next_spec` |
//! | Does a wave begin, soak, wait, or halt the rollout? | `waves::advance` |
//! | Which wave does an approval apply to? | [`approve`] |
//! | Does uninstalling from deselected clusters need confirmation? | [`removal::advance`] |
//! | Is an object pruned, or left for another Sync or Addon? | [`ownership_transfer`] |
//! | What does the `rollback` command change in the spec? | [`manual_rollback`] |
//! | Which phase and message does the owner report? | [`summary`] |
//!
//! [`context`] has the inputs of these decisions, [`preview`] describes a rollout before it is requested, and
//! [`trace`] turns one into OpenTelemetry spans. A rollout halts, but never rolls back. Each cluster decides
//! that separately, in [`attempt::next_state`](super::installation::attempt::next_state).

pub mod context;
pub mod installations;
pub mod labels;
pub mod manual_rollback;
pub mod ownership_transfer;
pub mod placement;
pub mod preview;
pub mod removal;
pub mod summary;
#[cfg(test)]
mod tests;
pub mod trace;
pub mod waves;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use kube::ResourceExt;
use serde_json::json;

use self::{
    labels::LabelUse,
    waves::{ClusterProgress, Member},
};
use super::{
    addon::{resolve, upgrade_path},
    application,
    outcome::Outcome,
    rollout::{context::OwnerContext, placement::ClusterRelation},
    values,
};
use crate::{
    api::{
        APPROVE_ANNOTATION, AttemptState, Cluster, Goal, HURRY_ANNOTATION, Installation, InstallationOwner,
        InstallationSpec, LOCAL, Package, Phase, Reason, Reported, Rollout, RolloutState, UserValues,
        WaveState,
    },
    crypto::digest::Digest,
};

const MAX_HISTORY: usize = 10;
/// The fields of a package and of the user values that say how to manage what runs, and do not change it. A
/// change to only these fields begins no rollout.
const NOT_CONTENT: [&str; 22] = [
    "abandonResources",
    "actions",
    "after",
    "allowDeleting",
    "allowReplacing",
    "before",
    "channel",
    "customValues",
    "dependsOn",
    "drift",
    "forceVersion",
    "ignoreDrift",
    "instructions",
    "kinds",
    "kubernetes",
    "noRollback",
    "onFailure",
    "parameters",
    "precious",
    "skipHooks",
    "timeout",
    "withChecks",
];

/// The state of a rollout after this reconcile.
pub struct RolloutProgress {
    pub rollout: Rollout,
    pub history: Vec<Rollout>,
    /// The Installation specs that may be written now, by cluster. The other clusters wait for their wave.
    pub admitted: BTreeMap<String, InstallationSpec>,
    /// The clusters that the owner's status ignores. Their problems come from an earlier rollout, or are
    /// within `maxFailures`.
    pub ignored_clusters: BTreeSet<String>,
    /// The clusters that wait for their wave.
    pub waiting: Vec<String>,
    /// Why the rollout is not complete, if no Installation reports that.
    pub blocker: Option<Outcome>,
    /// The time until a soak ends or a window opens.
    pub requeue_after: Option<Duration>,
}

/// Advances the rollout of `package`, and decides which clusters get it now. `managed_clusters` are the
/// clusters on which the owner is to be managed, each with its Installation.
pub fn advance(
    owner: &impl InstallationOwner,
    package: &Package,
    managed_clusters: &[(&Cluster, Option<&Installation>)],
    context: &OwnerContext<'_>,
) -> Result<RolloutProgress, Outcome> {
    let label_use = label_use(owner, package, context);
    let specs: Vec<_> = managed_clusters
        .iter()
        .map(|(cluster, existing)| next_spec(owner, package, cluster, *existing, &label_use, context))
        .collect();
    let has_next = |(_, existing): &(_, Option<&Installation>), next: &Result<InstallationSpec, Outcome>| {
        existing.zip(next.as_ref().ok()).is_some_and(|(old, next)| runs_the_same(&old.spec, next))
    };
    let are_current: Vec<_> = managed_clusters
        .iter()
        .zip(&specs)
        .map(|(managed_cluster, next)| has_next(managed_cluster, next))
        .collect();
    let traces: Vec<_> =
        managed_clusters.iter().filter_map(|(_, existing)| (*existing)?.spec.trace.as_ref()).collect();
    let inputs = managed_clusters.iter().zip(&specs).filter_map(|((cluster, existing), next)| {
        let old = existing.filter(|one| matches!(one.spec.goal, Goal::Managed | Goal::Paused))?;
        Some((cluster.name_any(), changed_inputs(&old.spec, next.as_ref().ok()?, &label_use)?))
    });
    let pending =
        PendingChanges { is_any_behind: are_current.contains(&false), traces, inputs: inputs.collect() };
    let (mut rollout, history) = current_rollout(owner, package, context, pending);

    let members = managed_clusters.iter().zip(&specs).zip(&are_current).map(
        |(((cluster, existing), next), is_current)| {
            let has_begun = existing.is_some_and(|one| one.spec.trace.as_ref() == Some(&rollout.trace_id));
            let progress = match (existing, next) {
                (_, Err(_)) => ClusterProgress::Failed,
                (Some(one), Ok(next)) if *is_current => match one.current_phase() {
                    Phase::Failed => ClusterProgress::Failed,
                    Phase::Ready if next.package.version == package.version => ClusterProgress::Done,
                    _ => ClusterProgress::InProgress,
                },
                // An adoption cannot wait for its wave. The old spec would overwrite what has run since the
                // add-on was released.
                (Some(one), _) if has_begun || !matches!(one.spec.goal, Goal::Managed | Goal::Paused) => {
                    ClusterProgress::InProgress
                }
                _ => ClusterProgress::NotStarted,
            };
            let in_progress = existing
                .filter(|one| one.current_phase() == Phase::Progressing)
                .and_then(|one| Some(one.status.as_ref()?.attempts.attempt.as_ref()?.summary.state));
            let is_rolling_back = in_progress == Some(AttemptState::RollingBack);
            let is_busy = is_rolling_back || in_progress == Some(AttemptState::Running);
            Member {
                cluster,
                progress,
                is_installed: existing.is_some(),
                has_begun,
                is_busy,
                is_rolling_back,
            }
        },
    );
    let members: Vec<_> = members.collect();
    let outside_wait = context.channel_halt.clone().or_else(|| {
        application::wait_for_before_checks(owner, &rollout.id, context.applications.iter().copied())
    });
    let decision = waves::advance(owner, &mut rollout, &members, outside_wait, context.now)?;
    if rollout.state == RolloutState::Succeeded {
        rollout.inputs.clear();
    }

    let mut admitted = BTreeMap::new();
    let mut refusals = Vec::new();
    for (((cluster, _), next), is_current) in managed_clusters.iter().zip(specs).zip(are_current) {
        match next {
            Err(refusal) => refusals.push(refusal),
            Ok(_) if decision.waiting.contains(&cluster.name_any()) => {}
            Ok(spec) => {
                let trace = if is_current { spec.trace } else { Some(rollout.trace_id.clone()) };
                admitted.insert(cluster.name_any(), InstallationSpec { trace, ..spec });
            }
        }
    }
    let is_active = matches!(rollout.state, RolloutState::Progressing | RolloutState::Waiting);
    let tolerated = rollout.failed.iter().filter(|_| is_active);
    let is_busy = |name: &String| members.iter().any(|one| one.is_busy && one.cluster.name_any() == *name);
    Ok(RolloutProgress {
        ignored_clusters: decision
            .waiting
            .iter()
            .chain(tolerated)
            .filter(|name| !is_busy(name))
            .cloned()
            .collect(),
        blocker: refusals.into_iter().find(|_| !is_active).or(decision.wait),
        waiting: decision.waiting,
        requeue_after: decision.requeue_after,
        admitted,
        rollout,
        history,
    })
}

/// Returns the Installation spec for the cluster's next step on the upgrade path to `target`.
fn next_spec(
    owner: &impl InstallationOwner,
    target: &Package,
    cluster: &Cluster,
    existing: Option<&Installation>,
    label_use: &LabelUse,
    context: &OwnerContext<'_>,
) -> Result<InstallationSpec, Outcome> {
    let name = cluster.name_any();
    let forced = owner.user_values().force_version.as_deref();
    let mut spec = placement::installation(
        owner,
        &name,
        ClusterRelation::Selected,
        target,
        existing.map(|one| &one.spec),
    );
    if existing.is_none()
        && context.restricted
        && name == LOCAL
        && owner.delivery_spec().target_namespace.is_none()
    {
        // A tenant may not use the offering's namespace on `local`.
        spec.target_namespace = owner.namespace().unwrap_or_default();
    }
    let steps =
        upgrade_path::steps(context.offering, target, forced, cluster, existing).map_err(|refusal| {
            refusal.outcome(&name, &format!("{} --version {}", spec.owner.command("upgrade"), target.version))
        })?;
    if let (Some(offering), [first, _, ..]) = (context.offering, &steps[..]) {
        let step = resolve::package(&target.offering, offering, first, target.preset.as_deref())?;
        spec.package = Package { channel: target.channel.clone(), ..step };
    } else if forced == Some(&target.version) {
        spec.package.kubernetes = None;
    }
    spec.values_digest = context.values_digest.clone();
    spec.source_digest = context.source_digest.clone().filter(|_| spec.package.version == target.version);
    // A label that nothing reads leaves the Installation as it is, so that it does not interrupt a soak.
    let effect = |labels| label_use.effect(labels, &spec.user_values.overrides);
    let kept = existing.and_then(|old| {
        let given = old.spec.cluster_labels.as_ref().filter(|given| *given != cluster.labels())?;
        (effect(given) == effect(cluster.labels()) && runs_the_same(&old.spec, &spec)).then_some(given)
    });
    spec.cluster_labels = Some(kept.unwrap_or(cluster.labels()).clone());
    Ok(spec)
}

/// Returns the cluster labels that the placeholders in the package, its source and the values read.
fn label_use(owner: &impl InstallationOwner, package: &Package, context: &OwnerContext<'_>) -> LabelUse {
    let mut found =
        if package.manifests.is_some() { context.source_label_use.clone() } else { LabelUse::NONE };
    found.add_from(content(package, owner.user_values()).into());
    found
}

/// Returns a digest of the cluster labels and the source in `new`, if either differs from that in `old`.
fn changed_inputs(old: &InstallationSpec, new: &InstallationSpec, label_use: &LabelUse) -> Option<String> {
    let effect = |spec: &InstallationSpec| {
        spec.cluster_labels.as_ref().map(|labels| label_use.effect(labels, &new.user_values.overrides))
    };
    (differ(&effect(old), &effect(new)) || differ(&old.source_digest, &new.source_digest))
        .then(|| format!("{:.12}", Digest::of(json!([effect(new), new.source_digest]).to_string()).short()))
}

/// Returns whether an input has changed. One that was not recorded before, or is no longer recorded, has not.
fn differ<T: PartialEq>(old: &Option<T>, new: &Option<T>) -> bool {
    old.is_some() && new.is_some() && old != new
}

/// Returns the parts of a package and of the user values that determine what runs on a cluster.
fn content(package: &Package, user_values: &UserValues) -> values::Tree {
    // Turning `guard` off is part of releasing, so it is not content. The offering's objects for the guard
    // are content.
    let user_values = UserValues { guard: Default::default(), ..user_values.clone() };
    // Stored rollout ids are digests of this JSON, so its keys must not change.
    let mut parts = json!({"package": package, "wishes": user_values})
        .as_object_mut()
        .map(std::mem::take)
        .unwrap_or_default();
    for part in parts.values_mut().filter_map(|part| part.as_object_mut()) {
        part.retain(|field, _| !NOT_CONTENT.contains(&field.as_str()));
    }
    parts
}

/// Returns whether going from one spec to the other changes nothing on the cluster.
fn runs_the_same(old: &InstallationSpec, new: &InstallationSpec) -> bool {
    old == new
        || (!differ(&old.values_digest, &new.values_digest)
            && !differ(&old.source_digest, &new.source_digest)
            && !differ(&old.cluster_labels, &new.cluster_labels)
            && content(&old.package, &old.user_values) == content(&new.package, &new.user_values))
}

/// What the Installations say about the need for a new rollout.
struct PendingChanges<'a> {
    is_any_behind: bool,
    /// The trace ids of the rollouts that last changed the Installations.
    traces: Vec<&'a String>,
    /// The digests for [`Rollout::inputs`], of the clusters that have not received their changed inputs yet.
    inputs: BTreeMap<String, String>,
}

/// Returns the current rollout and the history. A new rollout begins if the content or a cluster's inputs
/// have changed.
fn current_rollout(
    owner: &impl InstallationOwner,
    package: &Package,
    context: &OwnerContext<'_>,
    pending: PendingChanges<'_>,
) -> (Rollout, Vec<Rollout>) {
    let content = values::digest(&content(package, owner.user_values()));
    let digest_with = |values_from: Option<&String>| Digest::of(format!("{content}/{values_from:?}")).short();
    let digest = digest_with(context.values_digest.as_ref());
    let last = owner.rollout();
    let mut history =
        owner.fleet_status().map(|fleet_status| fleet_status.history.clone()).unwrap_or_default();
    let number = last.map_or(1, |last| last.number.saturating_add(1));
    // The id is not random, so that a kill before the status is written leads to the same rollout again.
    let trace_id = Digest::of(format!("{}/{number}/{digest}", owner.original_uid())).short();
    if let Some(last) = last {
        // Recording a digest of `valuesFrom` for the first time is not a change.
        let delivers_the_same = (last.digest == digest || last.digest == digest_with(None))
            && pending.inputs.iter().all(|(cluster, inputs)| last.inputs.get(cluster) == Some(inputs));
        let has_nothing_to_do = last.state == RolloutState::Succeeded && !pending.is_any_behind;
        let has_next_begun = pending.traces.contains(&&trace_id);
        if (delivers_the_same || has_nothing_to_do) && !has_next_begun {
            return (Rollout { digest, ..last.clone() }, history);
        }
        let state = if last.ended.is_some() { last.state } else { RolloutState::Superseded };
        history.insert(
            0,
            Rollout {
                state,
                ended: last.ended.or(Some(context.now)),
                waves: Vec::new(),
                inputs: BTreeMap::new(),
                ..last.clone()
            },
        );
        history.truncate(MAX_HISTORY);
    }
    let rollout = Rollout {
        id: format!("{number}-{trace_id:.8}"),
        number,
        version: package.version.clone(),
        digest,
        inputs: pending.inputs,
        trace_id,
        state: RolloutState::Progressing,
        began: context.now,
        ended: None,
        failed: Vec::new(),
        waves: Vec::new(),
    };
    (rollout, history)
}

/// Why there is no wave to approve.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NotApprovable {
    #[error("its latest change has not been reconciled yet; try again in a moment")]
    Unseen,
    #[error(
        "its rollout is halted, and an approval cannot resume it; fix the failure, or go back with `rollback`"
    )]
    Halted,
    #[error("none of its waves waits for approval; pass --now to end a soak or the wait for a window")]
    NotWaiting,
}

/// Returns whether the status still reports a wait that an approval has ended. `observedGeneration` cannot
/// show this, since an approval is an annotation.
pub fn has_unseen_approval(owner: &impl InstallationOwner) -> bool {
    let reports_wait =
        owner.current_report().is_some_and(|report| report.reason == Reason::WaitingForApproval);
    let is_approved = |rollout: &Rollout| {
        let approved = waves::last_wave_in(APPROVE_ANNOTATION, owner, rollout);
        rollout.waves.iter().any(|wave| wave.state == WaveState::AwaitingApproval && wave.number <= approved)
    };
    removal::has_unseen_confirmation(owner) || (reports_wait && rollouts(owner).any(is_approved))
}

/// Returns the rollout of the content, and then that of a removal. Only one wave is approved at a time, in
/// this order.
fn rollouts(owner: &impl InstallationOwner) -> impl Iterator<Item = &Rollout> {
    owner.rollout().into_iter().chain(owner.removal().map(|removal| &removal.rollout))
}

/// Returns the rollout and the number of the wave that an approval would start. With `now`, a wave that waits
/// for a soak or a window counts too.
pub fn wave_to_approve(owner: &impl InstallationOwner, now: bool) -> Result<(&Rollout, u16), NotApprovable> {
    owner.current_report().and(rollouts(owner).next()).ok_or(NotApprovable::Unseen)?;
    let is_halted = |rollout: &Rollout| rollout.state == RolloutState::Halted;
    let found = rollouts(owner).filter(|rollout| !is_halted(rollout)).find_map(|rollout| {
        let is_soaking = rollout.waves.iter().any(|wave| wave.state == WaveState::Soaking);
        let waiting = rollout.waves.iter().find(|wave| match wave.state {
            WaveState::AwaitingApproval => true,
            WaveState::AwaitingWindow => now,
            WaveState::Queued => now && is_soaking,
            _ => false,
        });
        Some((rollout, waiting?.number))
    });
    found.ok_or(if rollouts(owner).any(is_halted) {
        NotApprovable::Halted
    } else {
        NotApprovable::NotWaiting
    })
}

/// Annotates `owner` so that the wave that waits for approval begins, and returns the wave's number. With
/// `now`, the wave also skips a soak or a window.
pub fn approve(owner: &mut impl InstallationOwner, now: bool) -> Result<u16, NotApprovable> {
    let (rollout, number) = wave_to_approve(owner, now)?;
    let approval = format!("{}/{number}", rollout.id);
    if now {
        owner.annotations_mut().insert(HURRY_ANNOTATION.into(), approval.clone());
    }
    owner.annotations_mut().insert(APPROVE_ANNOTATION.into(), approval);
    Ok(number)
}
