//! Applies the effects of each [`Action`] to the Installation's status and to [`Observed`]. The controller
//! calls [`begin`] before it carries out an action, and [`complete`] after the action has succeeded.

use jiff::Timestamp;

use super::{Action, Conclusion, Observed, ReconcileTarget, Step, UnmanagedReason};
use crate::{
    api::{
        Attempt, AttemptStage, AttemptState, Attempts, ChangeStage, Goal, Installation, InstallationStatus,
        Phase, Reason,
    },
    plan::{installation::attempt, outcome::Outcome},
};

/// Call this before carrying out an action, so that the status is up to date if the action stores it.
pub fn begin(
    action: &Action,
    installation: &Installation,
    status: &mut InstallationStatus,
    observed: &mut Observed,
    now: Timestamp,
) {
    let is_rolling_back = status.attempts.attempt.as_ref().is_some_and(Attempt::is_rollback);
    match action {
        Action::SetTarget(target) => observed.target = Some(*target),
        Action::End(ending) => observed.ending = Some(ending.clone()),
        Action::BeginAttempt(aim) => attempt::begin(installation, status, aim.clone(), now),
        Action::GiveUpAttempt => {
            if status
                .attempts
                .attempt
                .as_ref()
                .is_some_and(|latest| latest.summary.state != AttemptState::Failed)
            {
                end_attempt(status, AttemptState::Superseded, None, now);
            }
            status.attempts.attempt.iter_mut().for_each(|latest| latest.aim.clear());
        }
        Action::Conclude(Conclusion { state, cause, has_changed }) => {
            if *state != AttemptState::Succeeded {
                attempt::resume(&mut status.attempts, now);
                if *has_changed {
                    status.attempts.broken_since.get_or_insert(now);
                }
            }
            end_attempt(status, *state, cause.clone(), now);
        }
        Action::Run(Step::Adopt | Step::NoteRevision) => status.touched = true,
        Action::Run(Step::Before) if !is_rolling_back => {
            attempt::enter(&mut status.attempts, AttemptStage::Before, now)
        }
        Action::Run(Step::RecordStart) => {
            status.touched = true;
            status.change = observed.planned.clone();
            // Until the change is committed, the objects on the cluster match no revision.
            status.revision_uid = None;
            if observed.target != Some(ReconcileTarget::Uninstall) {
                if status.attempts.has_way_back {
                    status.attempts.no_way_back =
                        attempt::no_rollback_reason(&installation.spec, &status.attempts).cloned();
                }
                attempt::enter(&mut status.attempts, AttemptStage::Apply, now);
            }
        }
        Action::Run(Step::Health) => {
            status.touched = true;
            status.version =
                Some(installation.spec.package.version.clone()).filter(|version| !version.is_empty());
            status.preset.clone_from(&installation.spec.package.preset);
            if !status.checked {
                attempt::enter(&mut status.attempts, AttemptStage::Health, now);
            }
        }
        _ => {}
    }
}

/// Call this when an action has succeeded.
pub fn complete(action: &Action, status: &mut InstallationStatus, observed: &mut Observed) {
    let mut move_to = |stage| status.change.iter_mut().for_each(|change| change.stage = stage);
    match action {
        Action::Run(Step::PreHooks) => move_to(ChangeStage::Objects),
        Action::Run(Step::Prune) => move_to(ChangeStage::PostHooks),
        Action::Run(Step::Unlock | Step::Adopt) => observed.records = None,
        Action::Run(Step::After) => status.checked = true,
        Action::Run(Step::Commit) | Action::DropChange(_) => status.change = None,
        _ => {}
    }
    if let Action::Run(step) = action {
        observed.done.insert(*step);
    }
    if observed.target == Some(ReconcileTarget::Unfinished) && status.change.is_none() {
        // The change's record was written with a later spec, so it is written again if that revision is
        // wanted later.
        if observed.goal == Goal::Managed {
            status.revision_uid = None;
        }
        let Observed { goal, access, spec, .. } = std::mem::take(observed);
        *observed = Observed { goal, access, spec, ..Observed::default() };
    }
}

fn end_attempt(status: &mut InstallationStatus, state: AttemptState, cause: Option<String>, now: Timestamp) {
    use AttemptState::{RolledBack, RollingBack, Succeeded};
    let Some(latest) = &mut status.attempts.attempt else { return };
    latest.summary.state = state;
    latest.summary.cause = cause.or(latest.summary.cause.take()).filter(|_| state != Succeeded);
    latest.summary.ended = (state != RollingBack).then_some(now);
    if state == RollingBack {
        latest.enter(AttemptStage::Rollback, now);
    }
    if matches!(state, Succeeded | RolledBack) {
        status.attempts.has_way_back = false;
        status.attempts.broken_since = None;
        status.last_good = status.version.clone();
    }
}

impl UnmanagedReason {
    /// Clears what the status says about the cluster, since the next manager may change anything there.
    /// Returns the outcome to report.
    pub fn apply_to(self, status: &mut InstallationStatus) -> Outcome {
        let history = status.attempts.summaries().cloned().collect();
        let attempts = Attempts { history, ..Attempts::default() };
        let earlier = std::mem::take(status);
        *status = match self {
            Self::Uninstalled => InstallationStatus {
                notices: earlier.notices,
                crds_from: earlier.crds_from,
                ..InstallationStatus::default()
            },
            _ => InstallationStatus {
                touched: false,
                revision_uid: None,
                change: None,
                drift: Vec::new(),
                last_good: None,
                attempts,
                ..earlier
            },
        };
        let (reason, message) = match self {
            Self::Untouched => (Reason::Released, "nothing here is Moorage's"),
            Self::Abandoned => (Reason::Abandoned, "abandoned: Moorage's labels stay there"),
            Self::NotOwned => {
                (Reason::Released, "the Helm release belongs to someone else, so it was not uninstalled")
            }
            Self::Released => {
                (Reason::Released, "released: it keeps running, and Moorage no longer manages it")
            }
            Self::Uninstalled => (Reason::Uninstalled, "uninstalled"),
        };
        Outcome::new(Phase::Unmanaged, reason, message)
    }
}
