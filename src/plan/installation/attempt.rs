//! Decides when an attempt succeeds, fails or is rolled back. An attempt is one try at one change on one
//! cluster, and is recorded in the Installation's status.
//!
//! **[`next_state`] is where Moorage decides to roll back**, given the [`RollbackOption`] for the change. The
//! state machine in the parent module calls it at the end of a reconcile. The messages about rollbacks are
//! here too.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::{
    api::{
        Attempt, AttemptStage, AttemptState, AttemptSummary, Attempts, CheckResult, Goal, Installation,
        InstallationSpec, InstallationStatus, OnFailure, Operation, Phase, Reason, Rollout, RolloutState,
    },
    crypto::digest::Digest,
    plan::outcome::Outcome,
};

const MAX_HISTORY: usize = 10;
/// The shortest timeout of a rollback. A short `spec.timeout` is meant for the change, and must not fail its
/// rollback.
const MIN_ROLLBACK_TIMEOUT: Duration = Duration::from_mins(5);

/// Whether an attempt that has failed can be rolled back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RollbackOption {
    /// The last good revision is saved, and `onFailure` is `RollBack`.
    Allowed,
    /// This is a first install, the failure changed nothing, or `onFailure` is `KeepTrying`.
    Unavailable,
    /// The offering's `noRollback` says that the old version cannot run on what the new one leaves behind.
    /// This applies regardless of `onFailure`.
    Unsafe,
}

impl RollbackOption {
    /// Returns the option for the latest attempt.
    pub fn of(spec: &InstallationSpec, attempts: &Attempts) -> Self {
        match spec.user_values.on_failure {
            _ if !attempts.has_way_back => Self::Unavailable,
            _ if no_rollback_reason(spec, attempts).is_some() => Self::Unsafe,
            OnFailure::RollBack => Self::Allowed,
            OnFailure::KeepTrying => Self::Unavailable,
        }
    }
}

/// Returns the `noRollback` text that forbids a rollback. It comes from the wanted version, or from a version
/// that was applied since the last good revision.
pub fn no_rollback_reason<'a>(spec: &'a InstallationSpec, attempts: &'a Attempts) -> Option<&'a String> {
    let changes_version = attempts.attempt.as_ref().is_some_and(Attempt::changes_version);
    attempts.no_way_back.as_ref().or(spec.package.no_rollback.as_ref().filter(|_| changes_version))
}

/// Which revision of an Installation was good before the latest change to its Addon or Sync.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GoodRevision {
    /// The running revision, since the change has not reached the cluster or was rolled back.
    Running,
    /// The revision that was saved before the change was applied.
    Saved,
}

/// Returns the revision that the `rollback` command goes back to, if any was good. `rollout` is the rollout
/// of the owner's current spec, if that has led to one.
pub fn good_revision_before_change(
    status: &InstallationStatus,
    rollout: Option<&Rollout>,
) -> Option<GoodRevision> {
    let has_succeeded = status.attempts.attempt.as_ref().zip(rollout).is_some_and(|(latest, rollout)| {
        latest.summary.state == AttemptState::Succeeded
            && (rollout.state == RolloutState::Succeeded || latest.summary.trace_id == rollout.trace_id)
    });
    if status.attempts.has_way_back || has_succeeded {
        Some(GoodRevision::Saved)
    } else {
        status.checked.then_some(GoodRevision::Running)
    }
}

/// Returns an attempt's aim: a digest of everything that it tries. A different aim begins a new attempt.
/// `content` identifies the chart or manifests with their values.
pub fn aim(spec: &InstallationSpec, content: &str) -> String {
    let rules = &spec.package.rules;
    let user_values = &spec.user_values;
    let checks =
        json!([rules.before, rules.after, user_values.before, user_values.after, user_values.with_checks]);
    let mut parts = vec![
        json!(content),
        json!(spec.package.version),
        checks,
        json!(user_values.timeout),
        json!(user_values.retry),
    ];
    // With this permission, a change that was rolled back may succeed.
    parts.extend(user_values.allow_replacing.iter().map(|kind| json!(kind)));
    Digest::of(json!(parts).to_string()).short()
}

/// Moves the latest attempt into the history, and begins the next.
pub fn begin(installation: &Installation, status: &mut InstallationStatus, aim: String, now: Timestamp) {
    let spec = &installation.spec;
    let attempts = &mut status.attempts;
    let number = attempts.summaries().last().map_or(1, |last| last.number.saturating_add(1));
    attempts.history = attempts.summaries().cloned().collect();
    trim(&mut attempts.history);
    let operation = match (spec.goal, status.revision) {
        (Goal::Uninstalled, _) => Operation::Uninstall,
        (_, Some(_)) => Operation::Upgrade,
        (_, None) => Operation::Install,
    };
    let own_trace = || Digest::of(format!("{}/{}/{now}", spec.owner.uid, spec.cluster)).short();
    let summary = AttemptSummary {
        number,
        operation,
        from: status.last_good.clone().or(status.version.clone()),
        to: spec.package.version.clone(),
        state: AttemptState::Running,
        cause: None,
        failed_pods: Vec::new(),
        began: now,
        ended: None,
        trace_id: spec.trace.clone().filter(|_| operation != Operation::Uninstall).unwrap_or_else(own_trace),
    };
    // A change that has not succeeded is no basis for comparison, so the baselines from before it are kept.
    let earlier = attempts.attempt.take().filter(|_| attempts.has_way_back);
    let mut checks = earlier.map(|earlier| earlier.checks).unwrap_or_default();
    checks.retain(|result| !result.baselines.is_empty());
    checks.iter_mut().for_each(CheckResult::reset);
    attempts.attempt = Some(Attempt { summary, aim, stages: Vec::new(), checks });
}

/// Continues a failed attempt that makes progress again as a new attempt, with its own result and spans. The
/// results of its checks still count.
pub fn resume(attempts: &mut Attempts, now: Timestamp) {
    let Some(latest) = attempts.attempt.as_mut().filter(|one| one.summary.state == AttemptState::Failed)
    else {
        return;
    };
    attempts.history.push(latest.summary.clone());
    trim(&mut attempts.history);
    let summary = &mut latest.summary;
    summary.number = summary.number.saturating_add(1);
    summary.state = AttemptState::Running;
    summary.began = now;
    summary.ended = None;
    summary.cause = None;
    latest.stages.drain(..latest.stages.len().saturating_sub(1));
    latest.stages.iter_mut().for_each(|entered| entered.began = now);
}

/// Moves the latest attempt on to a stage, unless it has succeeded or is past that stage.
pub fn enter(attempts: &mut Attempts, stage: AttemptStage, now: Timestamp) {
    if attempts.attempt.as_ref().is_some_and(|latest| latest.stage() < Some(stage)) {
        resume(attempts, now);
    }
    let latest = attempts.attempt.iter_mut().filter(|one| one.summary.state != AttemptState::Succeeded);
    latest.for_each(|one| one.enter(stage, now));
}

fn trim(history: &mut Vec<AttemptSummary>) {
    history.drain(..history.len().saturating_sub(MAX_HISTORY));
}

/// Returns the attempt's new state after a reconcile that ended in `phase`, or `None` if the state stays.
///
/// A failed attempt is rolled back if it has begun to apply objects and a rollback is allowed. It is stopped
/// if a rollback is unsafe. In all other cases it is marked as failed and is retried. This function is not
/// called for an unreachable cluster, since the change is not the cause of that.
pub fn next_state(attempt: &Attempt, phase: Phase, rollback: RollbackOption) -> Option<AttemptState> {
    use AttemptState::*;
    let has_failed = phase == Phase::Failed && attempt.stage().is_some();
    let rollback =
        if attempt.stage() >= Some(AttemptStage::Apply) { rollback } else { RollbackOption::Unavailable };
    let next_state = match (attempt.summary.state, rollback) {
        (Running | Failed | Stopped, _) if phase == Phase::Ready => Succeeded,
        (RollingBack, _) if phase == Phase::Ready => RolledBack,
        (Running | Failed, RollbackOption::Allowed) if has_failed => RollingBack,
        (Running | Failed, RollbackOption::Unsafe) if has_failed => Stopped,
        (Running, RollbackOption::Unavailable) if has_failed => Failed,
        _ => return None,
    };
    Some(next_state)
}

fn failure(summary: &AttemptSummary) -> String {
    let what =
        if summary.from.as_ref().is_none_or(|from| *from == summary.to) { "the change" } else { &summary.to };
    format!("{what} failed: {}", summary.cause.as_deref().unwrap_or_default())
}

/// Returns the spec that a rollback applies: the package and values of the good revision, with the other
/// settings of the current spec.
pub fn rollback_spec(failed: &InstallationSpec, good: &InstallationSpec) -> InstallationSpec {
    let mut spec = InstallationSpec { package: good.package.clone(), ..failed.clone() };
    spec.user_values.copy_values_from(&good.user_values);
    if good.timeout() > failed.timeout() {
        spec.user_values.timeout = good.user_values.timeout.clone();
    }
    spec
}

/// Returns the outcome to report during or after a rollback. `inner` is the outcome of reconciling the last
/// good revision.
pub fn rollback_outcome(spec: &InstallationSpec, summary: &AttemptSummary, inner: Outcome) -> Outcome {
    let to = summary.from.as_deref().filter(|from| *from != summary.to).unwrap_or("the last good revision");
    let failure = failure(summary);
    let owner = &spec.owner;
    let mut next_step = format!(
        "Correct the spec, make the rollback permanent with `{}`, or try the change again with `{}`.",
        owner.command("rollback"),
        owner.command("retry")
    );
    if !summary.failed_pods.is_empty() {
        next_step += &format!(" `{}` has the failed pod's log and events.", owner.command("history"));
    }
    match (summary.state, inner.phase) {
        (_, Phase::Ready) => {
            Outcome::failed(Reason::RolledBack, format!("rolled back to {to}, since {failure}"))
                .with_next_step(next_step)
        }
        (AttemptState::RolledBack, _) => {
            let message = format!("rolled back to {to}, since {failure}; and now {}", inner.message);
            Outcome::failed(Reason::RolledBack, message).with_next_step(next_step)
        }
        (_, Phase::Failed) => {
            let message = format!("cannot roll back to {to}: {}; before that, {failure}", inner.message);
            Outcome::failed(Reason::RollbackFailed, message)
                .with_next_step(inner.next_step.unwrap_or(next_step))
        }
        _ => {
            let message = format!("rolling back to {to} ({}), since {failure}", inner.message);
            let timeout = spec.timeout().max(MIN_ROLLBACK_TIMEOUT).saturating_mul(2);
            Outcome::progressing(Reason::RollingBack, message, timeout)
                .with_next_step(inner.next_step.as_deref().unwrap_or("Let it finish."))
        }
    }
}

/// Returns the outcome for a failed attempt that cannot be rolled back safely.
pub fn stopped_outcome(spec: &InstallationSpec, attempts: &Attempts, summary: &AttemptSummary) -> Outcome {
    let why = no_rollback_reason(spec, attempts)
        .map_or("the record of the last good revision is lost", String::as_str);
    let message =
        format!("stopped, and not rolled back ({}); {}", why.trim_end_matches('.'), failure(summary));
    Outcome::failed(Reason::RollbackUnsafe, message).with_next_step(format!(
        "Correct the spec, or remove the cause and run `{}`.",
        spec.owner.command("retry")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        api::{AttemptStage::*, AttemptState::*, CheckState},
        plan::fixtures::from_yaml,
    };

    fn begun(count: usize, stage: Option<AttemptStage>) -> InstallationStatus {
        let installation = Installation::new("a", InstallationSpec::default());
        let mut status = InstallationStatus::default();
        for _ in 0..count {
            begin(&installation, &mut status, "aim".into(), Timestamp::UNIX_EPOCH);
            stage.into_iter().for_each(|stage| {
                status.attempts.attempt.as_mut().unwrap().enter(stage, Timestamp::UNIX_EPOCH)
            });
        }
        status
    }

    #[test]
    fn only_a_change_that_reached_the_cluster_is_rolled_back_and_only_once() {
        for (state, stage, phase, rollback, expected) in [
            (Running, Before, Phase::Failed, RollbackOption::Allowed, Some(Failed)),
            (Failed, Before, Phase::Failed, RollbackOption::Allowed, None),
            (Running, Apply, Phase::Progressing, RollbackOption::Allowed, None),
            (Running, Apply, Phase::Failed, RollbackOption::Allowed, Some(RollingBack)),
            (Running, After, Phase::Failed, RollbackOption::Unsafe, Some(Stopped)),
            (Running, Health, Phase::Failed, RollbackOption::Unavailable, Some(Failed)),
            (Failed, Health, Phase::Failed, RollbackOption::Unavailable, None),
            (Failed, Health, Phase::Ready, RollbackOption::Unavailable, Some(Succeeded)),
            (Stopped, Health, Phase::Ready, RollbackOption::Unsafe, Some(Succeeded)),
            (Succeeded, After, Phase::Failed, RollbackOption::Allowed, None),
            (RollingBack, Rollback, Phase::Failed, RollbackOption::Allowed, None),
            (RollingBack, Rollback, Phase::Ready, RollbackOption::Allowed, Some(RolledBack)),
            (RolledBack, Rollback, Phase::Ready, RollbackOption::Unavailable, None),
        ] {
            let mut attempt = begun(1, Some(stage)).attempts.attempt.unwrap();
            attempt.summary.state = state;
            assert_eq!(
                next_state(&attempt, phase, rollback),
                expected,
                "{state:?} {stage:?} {phase} {rollback:?}"
            );
        }
    }

    #[test]
    fn a_version_that_forbids_rollback_still_does_so_once_it_is_superseded() {
        let mut attempts = Attempts { has_way_back: true, ..begun(1, Some(Apply)).attempts };
        assert_eq!(RollbackOption::of(&InstallationSpec::default(), &attempts), RollbackOption::Allowed);
        attempts.no_way_back = Some("it migrates".into());
        assert_eq!(RollbackOption::of(&InstallationSpec::default(), &attempts), RollbackOption::Unsafe);
    }

    #[test]
    fn rolling_back_a_change_that_has_not_arrived_keeps_what_runs() {
        let rollout = |trace: &str, state: &str| -> Rollout {
            from_yaml(&format!(
                "{{id: i, number: 2, version: v, digest: d, traceId: {trace}, state: {state}, began: '2026-01-01T00:00:00Z'}}"
            ))
        };
        for (state, has_way_back, checked, rollout, expected) in [
            (Succeeded, false, true, Some(rollout("own", "Waiting")), Some(GoodRevision::Saved)),
            (Succeeded, false, true, Some(rollout("later", "Succeeded")), Some(GoodRevision::Saved)),
            (Succeeded, false, true, Some(rollout("later", "Waiting")), Some(GoodRevision::Running)),
            (Succeeded, false, true, None, Some(GoodRevision::Running)),
            (Running, false, true, Some(rollout("own", "Progressing")), Some(GoodRevision::Running)),
            (Running, true, false, Some(rollout("own", "Progressing")), Some(GoodRevision::Saved)),
            (RolledBack, false, true, Some(rollout("own", "Halted")), Some(GoodRevision::Running)),
            (Failed, false, false, Some(rollout("own", "Halted")), None),
        ] {
            let mut status = InstallationStatus { checked, ..begun(1, Some(Before)) };
            status.attempts.has_way_back = has_way_back;
            let summary = &mut status.attempts.attempt.as_mut().unwrap().summary;
            summary.state = state;
            summary.trace_id = "own".into();
            assert_eq!(
                good_revision_before_change(&status, rollout.as_ref()),
                expected,
                "{state:?} {rollout:?}"
            );
        }
    }

    fn with_results(has_way_back: bool) -> InstallationStatus {
        let mut status = begun(1, Some(Before));
        status.attempts.has_way_back = has_way_back;
        status.attempts.attempt.as_mut().unwrap().checks = from_yaml(
            "[{id: a, name: migrate, moment: Before, state: Passed},
              {id: b, name: slo, moment: After, state: Failed, baselines: {value: '1'}}]",
        );
        status
    }

    #[test]
    fn baselines_outlast_an_unproven_change_and_verdicts_do_not() {
        for (has_way_back, expected) in [(true, vec![(CheckState::Pending, 1)]), (false, Vec::new())] {
            let mut status = with_results(has_way_back);
            let installation = Installation::new("a", InstallationSpec::default());
            begin(&installation, &mut status, "other".into(), Timestamp::UNIX_EPOCH);
            let checks = status.attempts.attempt.unwrap().checks;
            assert_eq!(
                checks.iter().map(|one| (one.state, one.baselines.len())).collect::<Vec<_>>(),
                expected
            );
        }
    }

    #[test]
    fn a_failure_that_clears_stays_in_history_and_repeats_no_check() {
        let mut attempts = with_results(false).attempts;
        attempts.attempt.as_mut().unwrap().summary.state = Failed;
        (0..2).for_each(|_| resume(&mut attempts, Timestamp::MAX));
        assert_eq!(
            attempts.summaries().map(|summary| (summary.number, summary.state)).collect::<Vec<_>>(),
            [(1, Failed), (2, Running)]
        );
        assert!(attempts.attempt.unwrap().checks[0].has_passed());
    }

    #[test]
    fn history_is_bounded_and_leaves_out_what_changed_nothing() {
        let numbers = |status: InstallationStatus| {
            status.attempts.summaries().map(|summary| summary.number).collect::<Vec<_>>()
        };
        assert_eq!(numbers(begun(30, Some(Apply))), (20..=30).collect::<Vec<_>>());
        assert!(numbers(begun(30, None)).is_empty());
    }
}
