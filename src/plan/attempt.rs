//! When an attempt begins, succeeds, or is given up, and what is said about one that failed.

use jiff::Timestamp;
use serde_json::json;

use super::outcome::Outcome;
use crate::{
    api::{
        Attempt, AttemptStage, AttemptState, Attempts, Gist, Goal, Installation, InstallationSpec,
        InstallationStatus, OnFailure, Operation, Phase,
    },
    support::digest::Digest,
};
const KEPT: usize = 10;
pub const ROLLING_BACK: &str = "RollingBack";
pub const ROLLED_BACK: &str = "RolledBack";

/// What is open to an attempt that has failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WayBack {
    Open,
    /// A first install, or its owner has asked to keep trying.
    None,
    /// The offering says that the old version cannot run on what the new one leaves.
    Unsafe,
}

impl WayBack {
    pub fn of(spec: &InstallationSpec, attempts: &Attempts) -> Self {
        let changes_version =
            attempts.attempt.as_ref().is_some_and(|one| one.gist.from.as_ref() != Some(&one.gist.to));
        match spec.wishes.on_failure {
            _ if !attempts.has_way_back => Self::None,
            _ if spec.package.no_rollback.is_some() && changes_version => Self::Unsafe,
            OnFailure::RollBack => Self::Open,
            OnFailure::KeepTrying => Self::None,
        }
    }
}

/// Names all that an attempt tries. `content` stands for the chart or manifests with their values.
pub fn aim(spec: &InstallationSpec, content: &str) -> String {
    let (rules, wishes) = (&spec.package.rules, &spec.wishes);
    let checks = json!([rules.before, rules.after, wishes.before, wishes.after, wishes.with_checks]);
    Digest::of(json!([content, spec.package.version, checks, wishes.timeout, wishes.retry]).to_string())
        .short()
}

/// Puts the latest attempt into history, and makes the next.
pub fn begin(installation: &Installation, status: &mut InstallationStatus, aim: String, now: Timestamp) {
    let (spec, attempts) = (&installation.spec, &mut status.attempts);
    let number = attempts.gists().last().map_or(1, |last| last.number.saturating_add(1));
    attempts.history = attempts.gists().cloned().collect();
    attempts.history.drain(..attempts.history.len().saturating_sub(KEPT));
    let operation = match (spec.goal, status.revision) {
        (Goal::Uninstalled, _) => Operation::Uninstall,
        (_, Some(_)) => Operation::Upgrade,
        (_, None) => Operation::Install,
    };
    let own_trace = || Digest::of(format!("{}/{}/{now}", spec.owner.uid, spec.cluster)).short();
    let gist = Gist {
        number,
        operation,
        from: status.last_good.clone().or(status.version.clone()),
        to: spec.package.version.clone(),
        state: AttemptState::Running,
        cause: None,
        began: now,
        ended: None,
        trace_id: spec.trace.clone().filter(|_| operation != Operation::Uninstall).unwrap_or_else(own_trace),
    };
    attempts.attempt = Some(Attempt { gist, aim, stages: Vec::new(), checks: Vec::new() });
}

/// The state that follows from a pass that ended in `phase`, if it is another. Trouble that is not the change's own
/// doing, such as a cluster out of reach, never comes here.
pub fn next(attempt: &Attempt, phase: Phase, way_back: WayBack) -> Option<AttemptState> {
    use AttemptState::*;
    let has_failed = phase == Phase::Failed && attempt.stage() >= Some(AttemptStage::Apply);
    let next = match (attempt.gist.state, way_back) {
        (Running | Failed | Stopped, _) if phase == Phase::Ready => Succeeded,
        (RollingBack, _) if phase == Phase::Ready => RolledBack,
        (Running | Failed, WayBack::Open) if has_failed => RollingBack,
        (Running | Failed, WayBack::Unsafe) if has_failed => Stopped,
        (Running, WayBack::None) if has_failed => Failed,
        _ => return None,
    };
    Some(next)
}

fn failure(gist: &Gist) -> String {
    let what = if gist.from.as_ref().is_none_or(|from| *from == gist.to) { "the change" } else { &gist.to };
    format!("{what} failed: {}", gist.cause.as_deref().unwrap_or_default())
}

/// The outcome of a pass that held the cluster to its last good revision, and that by itself ended as `inner`.
pub fn going_back(spec: &InstallationSpec, gist: &Gist, inner: Outcome) -> Outcome {
    let to = gist.from.as_deref().filter(|from| *from != gist.to).unwrap_or("the last good revision");
    let (failure, owner) = (failure(gist), &spec.owner);
    let next_step = format!(
        "Correct it, go back for good with `{}`, or try it again with `{}`.",
        owner.command("rollback"),
        owner.command("retry")
    );
    match (gist.state, inner.phase) {
        (_, Phase::Ready) => {
            Outcome::failed(ROLLED_BACK, format!("rolled back to {to}, since {failure}")).then(next_step)
        }
        (AttemptState::RolledBack, _) => {
            let message = format!("rolled back to {to}, since {failure}; and now {}", inner.message);
            Outcome::failed(ROLLED_BACK, message).then(next_step)
        }
        (_, Phase::Failed) => {
            let message = format!("cannot roll back to {to}: {}; before that, {failure}", inner.message);
            Outcome::failed("RollbackFailed", message).then(inner.next_step.unwrap_or(next_step))
        }
        _ => {
            let message = format!("rolling back to {to} ({}), since {failure}", inner.message);
            Outcome::progressing(ROLLING_BACK, message, spec.timeout().saturating_mul(2))
                .then("Let it finish.")
        }
    }
}

pub fn stopped(spec: &InstallationSpec, gist: &Gist) -> Outcome {
    let why = spec.package.no_rollback.as_deref().unwrap_or("the record of the last good revision is lost");
    let message = format!("stopped, and not rolled back ({}); {}", why.trim_end_matches('.'), failure(gist));
    Outcome::failed("RollbackUnsafe", message).then(format!(
        "Go forward: correct the spec, or remove the cause and run `{}`.",
        spec.owner.command("retry")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{AttemptStage::*, AttemptState::*};

    fn begun(count: usize, stage: Option<AttemptStage>) -> InstallationStatus {
        let (installation, mut status) =
            (Installation::new("a", InstallationSpec::default()), InstallationStatus::default());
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
        for (state, stage, phase, way_back, expected) in [
            (Running, Before, Phase::Failed, WayBack::Open, None),
            (Running, Apply, Phase::Progressing, WayBack::Open, None),
            (Running, Apply, Phase::Failed, WayBack::Open, Some(RollingBack)),
            (Running, After, Phase::Failed, WayBack::Unsafe, Some(Stopped)),
            (Running, Health, Phase::Failed, WayBack::None, Some(Failed)),
            (Failed, Health, Phase::Failed, WayBack::None, None),
            (Failed, Health, Phase::Ready, WayBack::None, Some(Succeeded)),
            (Stopped, Health, Phase::Ready, WayBack::Unsafe, Some(Succeeded)),
            (Succeeded, After, Phase::Failed, WayBack::Open, None),
            (RollingBack, Rollback, Phase::Failed, WayBack::Open, None),
            (RollingBack, Rollback, Phase::Ready, WayBack::Open, Some(RolledBack)),
            (RolledBack, Rollback, Phase::Ready, WayBack::None, None),
        ] {
            let mut attempt = begun(1, Some(stage)).attempts.attempt.unwrap();
            attempt.gist.state = state;
            assert_eq!(next(&attempt, phase, way_back), expected, "{state:?} {stage:?} {phase} {way_back:?}");
        }
    }

    #[test]
    fn history_is_bounded_and_leaves_out_what_changed_nothing() {
        let numbers =
            |status: InstallationStatus| status.attempts.gists().map(|gist| gist.number).collect::<Vec<_>>();
        assert_eq!(numbers(begun(30, Some(Apply))), (20..=30).collect::<Vec<_>>());
        assert!(numbers(begun(30, None)).is_empty());
    }
}
