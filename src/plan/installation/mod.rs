//! The state machine of an Installation, for both charts and manifests.
//!
//! The Installation controller calls [`decide`] in a loop, and carries out each [`Action`] until one ends the
//! reconcile. It collects what it learns in [`Observed`]. [`begin`] and [`complete`] apply an action's
//! effects to the status. A change takes these steps:
//!
//! ```text
//! before -> render -> preflight -> record intent -> hooks, apply, prune, hooks -> commit -> health -> after -> Ready
//! ```
//!
//! | Decision | Where it is made |
//! | --- | --- |
//! | Apply the spec, roll back, pause, release or uninstall? | `Decider::choose_target` |
//! | Is a change needed, or an adoption or an unlock first? | `Decider::converge` |
//! | Which step of a change comes next? | `Decider::change`, `Decider::continue_change` |
//! | **Is a failed change rolled back?** | [`attempt::next_state`], called by `Decider::conclusion` |
//! | Which spec does a rollback apply? | [`attempt::rollback_spec`] |
//! | What does a failed Addon or Sync among the objects mean? | [`children`] |
//! | Is the Helm release Moorage's, and may it be adopted? | [`helm_history`] |
//! | Has a Job that no longer exists finished? | [`jobs`] |
//! | Must a StatefulSet's pod be deleted to unblock its update? | [`stuck_pods::decide`] |
//!
//! A rollback takes two reconciles. The first stores the attempt's state `RollingBack`. The next one finds
//! that state in `Decider::manage`, and applies the last good revision with the same steps as any other
//! change.

pub mod attempt;
pub mod children;
pub mod helm_history;
pub mod jobs;
mod observed;
#[cfg(test)]
mod simulation;
pub mod stuck_pods;
#[cfg(test)]
mod tests;
mod transitions;

use std::time::Duration;

use jiff::Timestamp;
pub use observed::{
    Access, Ending, LastFailure, LatestRevision, Observed, Ownership, ReconcileTarget, Records, Spec,
};
pub use transitions::{begin, complete};

use super::{installation::attempt::RollbackOption, outcome::Outcome};
use crate::{
    api::{
        Attempt, AttemptStage, AttemptState, ChangeKind, ChangeStage, Cluster, Goal, HookRun, Installation,
        InstallationStatus, Phase, Reason, Report, Reported, UnfinishedChange,
    },
    time,
};

/// How long to wait for a person's `helm uninstall`. One that is still running looks the same as one that was
/// killed.
const UNINSTALL_GRACE: Duration = Duration::from_mins(1);

/// What the controller does next in a reconcile. The variants' names appear in debug logs.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Connects to the cluster, and finds out what [`Access`] there is.
    Connect,
    /// Reads the chart or source and the values that the spec names.
    ReadSpec,
    /// Fails with the error from reading the spec.
    RefuseSpec,
    /// Reads the Helm release's history, or Moorage's revision record.
    ReadRecords,
    /// Makes this the target of the reconcile, and reads what the target needs.
    SetTarget(ReconcileTarget),
    /// Begins an attempt with this aim (see [`attempt::aim`]).
    BeginAttempt(String),
    /// Ends an attempt that is still being tried, so that even the same aim begins a new attempt.
    GiveUpAttempt,
    /// Moves the attempt to a new state, such as `Succeeded` or `RollingBack`.
    Conclude(Conclusion),
    Run(Step),
    /// Records the unfinished change as a failed revision. The cause is given if the change failed, and is
    /// `None` if it is only no longer wanted.
    DropChange(Option<String>),
    /// Stops working on the target. The next action concludes the attempt or reports.
    End(Ending),
    /// Ends the reconcile with this status.
    Report(Outcome),
    /// Ends the reconcile, and stops managing the add-on on this cluster.
    StopManaging(UnmanagedReason),
}

/// The new state of an attempt, with the cause of a failure.
#[derive(Clone, Debug, PartialEq)]
pub struct Conclusion {
    pub state: AttemptState,
    pub cause: Option<String>,
    /// Whether the attempt has begun to change the cluster.
    pub has_changed: bool,
}

/// A unit of work that the controller carries out for [`Action::Run`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Sets a revision that a killed helm has left pending to failed.
    Unlock,
    /// Takes over a Helm release that `spec.adopt` allows Moorage to manage.
    Adopt,
    /// Accepts the deployed revision as the wanted one, if a change would have no effect.
    KeepIfEquivalent,
    /// Waits for dependencies and `before` checks. They come first, since a chart may not even render without them.
    Before,
    Render,
    /// Reads the rendered objects of an unfinished change back from its record.
    Resume,
    /// Checks that the change can be applied, before anything is written.
    Preflight,
    /// Saves a copy of the Ready revision's record, for a rollback.
    SaveLastGood,
    /// Stores in the status that the change has begun.
    RecordStart,
    /// Stores what will be applied, so that every object is in a record even if the daemon is killed.
    RecordIntent,
    PreHooks,
    Apply,
    Prune,
    PostHooks,
    /// Records the revision as deployed.
    Commit,
    /// Updates Moorage's record and the status to a revision that was found to be deployed already.
    NoteRevision,
    /// Repairs drift, and evaluates the health of the objects.
    Health,
    /// Runs the `after` checks.
    After,
    /// Reports health and drift, and writes nothing to the cluster.
    WatchPaused,
    /// Reports whether managing the Installation would change the cluster. This is the only step in read-only
    /// mode.
    Compare,
    /// Gives the ownership of the objects to helm or kubectl, to release the add-on.
    Release,
    /// Deletes Moorage's records of what has been uninstalled.
    DeleteRecords,
}

/// Why Moorage stops managing an Installation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UnmanagedReason {
    /// Moorage has nothing on the cluster to release or uninstall.
    Untouched,
    Abandoned,
    /// An uninstall found a Helm release that Moorage does not manage.
    NotOwned,
    Released,
    Uninstalled,
}

impl Action {
    /// Returns the action's name for a tracing span. The action's data is left out, since it may quote
    /// values.
    pub fn name(&self) -> String {
        let text = format!("{self:?}");
        let is_plain = matches!(self, Self::Run(_) | Self::SetTarget(_));
        if is_plain { text } else { text.chars().take_while(char::is_ascii_alphabetic).collect() }
    }
}

/// Returns the goal to act on. Deleting an Installation or its Cluster is not a request to uninstall, so it
/// leads to releasing or abandoning the add-on.
pub fn goal(installation: &Installation, cluster: Option<&Cluster>) -> Goal {
    match (installation.spec.goal, cluster) {
        (Goal::Abandoned, _) | (_, None) => Goal::Abandoned,
        (_, Some(cluster)) if cluster.is_deleting() && cluster.spec.abandon => Goal::Abandoned,
        (_, Some(cluster)) if cluster.is_deleting() || installation.is_deleting() => Goal::Released,
        (goal, _) => goal,
    }
}

/// Returns the next action. `status` is the stored status, with the changes that this reconcile has made so
/// far.
pub fn decide(
    installation: &Installation,
    status: &InstallationStatus,
    observed: &Observed,
    now: Timestamp,
) -> Action {
    let state = Decider { installation, status, observed, now };
    let stops_managing = matches!(observed.goal, Goal::Released | Goal::Uninstalled | Goal::Abandoned);
    match (observed.access, observed.target, &observed.ending) {
        (_, None, None) if stops_managing && !status.touched => {
            Action::StopManaging(UnmanagedReason::Untouched)
        }
        _ if observed.goal == Goal::Abandoned => Action::StopManaging(UnmanagedReason::Abandoned),
        (_, _, Some(ending)) => state.conclude(ending),
        (None, ..) => Action::Connect,
        (Some(Access::ReadOnly), ..) => Action::Run(Step::Compare),
        (_, None, _) => state.choose_target(),
        (_, Some(target), _) => match (&observed.records, target) {
            (None, _) => Action::ReadRecords,
            (Some(records), ReconcileTarget::Uninstall) => state.uninstall(records),
            (Some(records), ReconcileTarget::Unfinished) => state.finish_unwanted_change(records),
            (Some(records), _) => state.converge(records),
        },
    }
}

/// The inputs of [`decide`]. Each method decides one part of the state machine.
struct Decider<'a> {
    installation: &'a Installation,
    status: &'a InstallationStatus,
    observed: &'a Observed,
    now: Timestamp,
}

impl Decider<'_> {
    fn attempt(&self) -> Option<&Attempt> {
        self.status.attempts.attempt.as_ref()
    }

    fn is_rolling_back(&self) -> bool {
        self.attempt().is_some_and(Attempt::is_rollback)
    }

    fn has_done(&self, step: Step) -> bool {
        self.observed.done.contains(&step)
    }

    /// Returns the first of these steps that this reconcile has not completed.
    fn first_pending(&self, steps: &[Step]) -> Option<Action> {
        steps.iter().find(|step| !self.has_done(**step)).map(|step| Action::Run(*step))
    }

    /// Chooses the reconcile's target from the goal.
    fn choose_target(&self) -> Action {
        match self.observed.goal {
            Goal::Managed => self.manage(),
            // A pause ends the attempt, so that no deadline runs. A new attempt begins after the pause.
            Goal::Paused if self.is_rolling_back() => {
                self.end_change().unwrap_or(Action::Run(Step::WatchPaused))
            }
            Goal::Paused => self.end_attempt().unwrap_or(Action::Run(Step::WatchPaused)),
            Goal::Uninstalled => {
                self.ensure_attempt_for("uninstall").unwrap_or(Action::SetTarget(ReconcileTarget::Uninstall))
            }
            Goal::Released | Goal::Abandoned => self.end_attempt().unwrap_or_else(|| self.release()),
        }
    }

    /// Chooses the target of a managed Installation: its spec, or the last good revision after a decision to
    /// roll back.
    fn manage(&self) -> Action {
        let state = self.attempt().map(|latest| latest.summary.state);
        match &self.observed.spec {
            None => Action::ReadSpec,
            // A rollback needs nothing from the spec that failed.
            Some(Spec::Unreadable) if state == Some(AttemptState::RollingBack) => {
                Action::SetTarget(ReconcileTarget::LastGood)
            }
            Some(Spec::Unreadable) => Action::RefuseSpec,
            Some(Spec::AwaitsWave) if self.is_rolling_back() => Action::SetTarget(ReconcileTarget::LastGood),
            Some(Spec::AwaitsWave) => self.wait_for_wave(),
            Some(Spec::Read(content)) => {
                self.ensure_attempt_for(content).unwrap_or_else(|| match self.attempt() {
                    Some(latest) if latest.is_rollback() => Action::SetTarget(ReconcileTarget::LastGood),
                    // A stopped attempt that was applied completely is still watched, since it may yet become
                    // healthy.
                    Some(latest)
                        if latest.summary.state == AttemptState::Stopped
                            && !matches!(
                                latest.stage(),
                                Some(AttemptStage::Health | AttemptStage::After)
                            ) =>
                    {
                        Action::Report(self.stopped(latest))
                    }
                    _ => Action::SetTarget(ReconcileTarget::Spec),
                })
            }
        }
    }

    /// Keeps the deployed revision in place while changed inputs wait for their wave.
    fn wait_for_wave(&self) -> Action {
        let has_succeeded = self.attempt().is_none_or(|latest| {
            latest.summary.state == AttemptState::Succeeded
                && latest.summary.to == self.installation.spec.package.version
        });
        if has_succeeded {
            return Action::SetTarget(ReconcileTarget::Deployed);
        }
        self.end_change().unwrap_or_else(|| Action::Report(waiting_for_wave(self.installation)))
    }

    /// Returns the next action towards an attempt at this content, or `None` if the latest attempt is already
    /// that one.
    fn ensure_attempt_for(&self, content: &str) -> Option<Action> {
        let aim = attempt::aim(&self.installation.spec, content);
        let is_another = self.attempt().is_none_or(|latest| latest.aim != aim);
        is_another.then(|| self.end_attempt().unwrap_or(Action::BeginAttempt(aim)))
    }

    fn end_attempt(&self) -> Option<Action> {
        use AttemptState::{Failed, RollingBack, Running};
        let is_tried = |latest: &Attempt| {
            matches!(latest.summary.state, Running | RollingBack | Failed) && !latest.aim.is_empty()
        };
        self.end_change().or_else(|| self.attempt().is_some_and(is_tried).then_some(Action::GiveUpAttempt))
    }

    /// Returns the action that ends an unfinished change. A change with a running hook is finished first: the
    /// hook may be migrating a database, and the next change would delete it half-way.
    fn end_change(&self) -> Option<Action> {
        // An uninstall that is still wanted continues, even if other parts of the spec have changed.
        let is_still_wanted = |change: &UnfinishedChange| {
            change.kind == ChangeKind::Uninstall && self.observed.goal == Goal::Uninstalled
        };
        let change = self.status.change.as_ref().filter(|change| !is_still_wanted(change))?;
        let must_finish = change.has_running_hook()
            && change.kind != ChangeKind::Uninstall
            && self.observed.access == Some(Access::Full);
        Some(if must_finish {
            Action::SetTarget(ReconcileTarget::Unfinished)
        } else {
            Action::DropChange(None)
        })
    }

    fn release(&self) -> Action {
        match self.observed.records.as_ref().map(|records| &records.ownership) {
            None => Action::ReadRecords,
            Some(Ownership::Busy) => self.wait_for_helm(),
            Some(Ownership::Locked | Ownership::HalfUninstalled) => self.run_once(Step::Unlock),
            Some(_) => self
                .first_pending(&[Step::Release])
                .unwrap_or(Action::StopManaging(UnmanagedReason::Released)),
        }
    }

    fn uninstall(&self, records: &Records) -> Action {
        match records.ownership {
            Ownership::Busy => self.wait_for_helm(),
            Ownership::Adoptable | Ownership::Foreign(_) => Action::StopManaging(UnmanagedReason::NotOwned),
            _ if records.ownership == Ownership::Absent || self.has_done(Step::Commit) => self
                .first_pending(&[Step::DeleteRecords])
                .unwrap_or(Action::StopManaging(UnmanagedReason::Uninstalled)),
            _ => self.change(records, &[Step::Before, Step::Render, Step::Preflight]),
        }
    }

    fn finish_unwanted_change(&self, records: &Records) -> Action {
        match &self.status.change {
            Some(change) if records.ownership == Ownership::Ours => self.continue_change(change, records),
            Some(change) => self.drop_superseded_change(change, records),
            None => Action::DropChange(None),
        }
    }

    /// Drops a change whose revision is not the latest. If a person's helm has made a later revision, this
    /// first waits for any hook of the change that may still be running.
    fn drop_superseded_change(&self, change: &UnfinishedChange, records: &Records) -> Action {
        let is_superseded = records.latest.as_ref().is_some_and(|latest| latest.number > change.revision);
        let may_run = |run: &HookRun| {
            run.is_running() && time::between(run.began, self.now) < self.installation.spec.timeout()
        };
        if is_superseded && change.hooks.iter().any(may_run) {
            self.wait_for_helm()
        } else {
            Action::DropChange(None)
        }
    }

    /// Compares the records with the wanted revision, and decides whether to adopt, unlock, change or only
    /// check health.
    fn converge(&self, records: &Records) -> Action {
        let Some(wanted) = &self.observed.wanted else {
            return match self.observed.target {
                Some(ReconcileTarget::LastGood) => self.stop_without_rollback(),
                _ if self.status.checked && self.status.revision_uid.is_some() => self.check_health(),
                _ => Action::Report(waiting_for_wave(self.installation)),
            };
        };
        let current = records.latest.as_ref().filter(|latest| {
            latest.is_deployed && latest.made_from.as_ref() == Some(wanted) && self.status.change.is_none()
        });
        match (&records.ownership, current) {
            (Ownership::Foreign(conflict), _) => Action::End(Ending::Reached(conflict.clone())),
            (Ownership::Adoptable, _) => self.run_once(Step::Adopt),
            (Ownership::Busy, _) => self.wait_for_helm(),
            (Ownership::HalfUninstalled, _) if !self.has_waited_for_uninstall() => {
                let message = "an uninstall has begun, and may still be running";
                let wait = Outcome::pending(Reason::HalfUninstalled, message, UNINSTALL_GRACE * 2)
                    .with_next_step(
                        "Moorage installs it again. To remove it, use `moorage addon uninstall`.",
                    );
                Action::End(Ending::Reached(wait))
            }
            (Ownership::Locked | Ownership::HalfUninstalled, _) => self.run_once(Step::Unlock),
            (_, Some(latest)) if self.status.revision_uid.as_ref() != Some(&latest.uid) => {
                self.run_once(Step::NoteRevision)
            }
            (_, Some(_)) => self.check_health(),
            (_, None) if self.has_done(Step::Commit) => self.wait_for_helm(),
            (_, None) => {
                let mut steps = vec![Step::KeepIfEquivalent, Step::Before, Step::Render, Step::Preflight];
                let is_proven = self.status.checked && !self.status.attempts.has_way_back;
                steps.extend((is_proven && !self.is_rolling_back()).then_some(Step::SaveLastGood));
                self.change(records, &steps)
            }
        }
    }

    /// Begins or continues a change, unless its backoff or the tenant's write budget delays it. `preparation`
    /// has the steps that come before anything is written.
    fn change(&self, records: &Records, preparation: &[Step]) -> Action {
        if let Some(last) = self.observed.last_failure.as_ref().filter(|last| !last.is_due) {
            return Action::End(last.ending.clone());
        } else if let Some(change) = &self.status.change {
            return self.continue_change(change, records);
        }
        let is_exempt = self.is_rolling_back() || self.observed.target == Some(ReconcileTarget::Uninstall);
        if let Some(wait) = self.observed.budget_wait.as_ref().filter(|_| !is_exempt) {
            return Action::End(Ending::Reached(wait.clone()));
        }
        match (self.first_pending(preparation), self.attempt()) {
            // Someone else has changed the Helm release since it was Ready.
            (Some(Action::Run(Step::Before)), Some(done))
                if done.summary.state == AttemptState::Succeeded =>
            {
                Action::BeginAttempt(done.aim.clone())
            }
            (next, _) => next.unwrap_or(Action::Run(Step::RecordStart)),
        }
    }

    /// Returns the next step of a change that has begun, in this reconcile or an earlier one.
    fn continue_change(&self, change: &UnfinishedChange, records: &Records) -> Action {
        let is_recorded = records.latest.as_ref().is_some_and(|latest| {
            latest.number == change.revision
                && (latest.made_from.is_some() || change.kind == ChangeKind::Uninstall)
        });
        let first = if self.has_done(Step::RecordStart) {
            Step::RecordIntent
        } else if is_recorded {
            Step::Resume
        } else {
            return self.drop_superseded_change(change, records);
        };
        let steps: &[Step] = match change.stage {
            ChangeStage::PreHooks => &[first, Step::PreHooks],
            ChangeStage::Objects => &[first, Step::Preflight, Step::Apply, Step::Prune],
            ChangeStage::PostHooks => &[first, Step::PostHooks],
        };
        self.first_pending(steps).unwrap_or(Action::Run(Step::Commit))
    }

    fn check_health(&self) -> Action {
        let steps: &[Step] = if self.status.checked { &[Step::Health] } else { &[Step::Health, Step::After] };
        match (self.first_pending(steps), self.wait_for_children()) {
            (Some(Action::Run(Step::After)), Some(wait)) => Action::End(Ending::Inconclusive(wait.clone())),
            (Some(step), _) => step,
            (None, _) => Action::End(Ending::Reached(Outcome::ready(&self.observed.health))),
        }
    }

    /// Returns the wait for children that are still changing, if there are `after` checks. Those checks would
    /// otherwise test what is about to be replaced.
    fn wait_for_children(&self) -> Option<&Outcome> {
        let spec = &self.installation.spec;
        let has_checks = !spec.package.rules.after.is_empty() || !spec.user_values.after.is_empty();
        self.observed.children.as_ref().filter(|blocker| has_checks && blocker.phase != Phase::Failed)
    }

    /// Runs a step that must change the records. If the step is needed again, someone else is writing the
    /// records too.
    fn run_once(&self, step: Step) -> Action {
        self.first_pending(&[step]).unwrap_or_else(|| self.wait_for_helm())
    }

    fn wait_for_helm(&self) -> Action {
        let timeout = self.installation.spec.timeout().saturating_mul(2);
        let wait =
            Outcome::pending(Reason::HelmBusy, "another helm command is changing the Helm release", timeout)
                .with_next_step(
                    "Let it finish. If it was killed, Moorage unlocks the Helm release after spec.timeout.",
                );
        Action::End(Ending::Reached(wait))
    }

    fn has_waited_for_uninstall(&self) -> bool {
        let report = &self.status.report;
        let since = report.since.filter(|_| report.reason == Reason::HalfUninstalled);
        since.is_some_and(|since| time::between(since, self.now) >= UNINSTALL_GRACE)
    }

    fn stop_without_rollback(&self) -> Action {
        match self.attempt().filter(|latest| latest.summary.state == AttemptState::Stopped) {
            Some(latest) => Action::Report(self.stopped(latest)),
            None => {
                Action::Conclude(Conclusion { state: AttemptState::Stopped, cause: None, has_changed: false })
            }
        }
    }

    fn stopped(&self, latest: &Attempt) -> Outcome {
        attempt::stopped_outcome(&self.installation.spec, &self.status.attempts, &latest.summary)
    }

    /// Handles the end of the work, one action at a time: drops a failed change, concludes the attempt, and
    /// reports.
    fn conclude(&self, ending: &Ending) -> Action {
        let outcome = ending.outcome();
        let conclusion = self.conclusion(ending);
        let has_failed = match ending {
            // An unwanted change is not retried. But a transient error must not interrupt its running hook.
            Ending::Failed(_) if self.observed.target == Some(ReconcileTarget::Unfinished) => {
                self.report(outcome).phase() == Phase::Failed
                    || !self.status.change.as_ref().is_some_and(UnfinishedChange::has_running_hook)
            }
            Ending::Failed(_) if outcome.phase == Phase::Failed => self.observed.target.is_some(),
            _ => conclusion.is_some(),
        };
        if has_failed && self.status.change.is_some() {
            return Action::DropChange(Some(outcome.message.clone()));
        } else if let Some(conclusion) = conclusion {
            return Action::Conclude(conclusion);
        }
        let spec = &self.installation.spec;
        // While a hook is retried, the earlier failure stays in the status until there is a new result.
        let previous_failure =
            self.observed.last_failure.as_ref().map(|last| last.ending.outcome()).filter(|last| {
                last.phase == Phase::Failed
                    && self.status.change.is_some()
                    && matches!(ending, Ending::Reached(_))
            });
        // The attempt has been concluded without the children, so they can only change the report.
        let children = self.observed.children.as_ref().filter(|_| outcome.phase == Phase::Ready);
        let outcome = previous_failure.or(children).unwrap_or(outcome).clone();
        Action::Report(match (self.observed.target, self.attempt()) {
            (Some(ReconcileTarget::Spec), Some(latest)) => match latest.summary.state {
                AttemptState::Stopped => self.stopped(latest),
                // The rollback starts in the next reconcile, so that the decision is stored before it is
                // acted on.
                AttemptState::RollingBack => {
                    let starting = Outcome::new(Phase::Progressing, Reason::RollingBack, "starting");
                    attempt::rollback_outcome(spec, &latest.summary, starting)
                }
                _ => outcome,
            },
            (Some(ReconcileTarget::LastGood), Some(latest)) if !matches!(ending, Ending::Unreachable(_)) => {
                attempt::rollback_outcome(spec, &latest.summary, outcome)
            }
            _ => outcome,
        })
    }

    /// Returns the report that this outcome would lead to. A wait that has exceeded its timeout is reported
    /// as a failure.
    fn report(&self, outcome: &Outcome) -> Report {
        outcome.clone().into_report(
            Some(&self.status.report),
            self.installation.metadata.generation,
            self.now,
        )
    }

    /// Returns the attempt's new state, if this ending changes it. This is where a failure turns into a
    /// rollback.
    fn conclusion(&self, ending: &Ending) -> Option<Conclusion> {
        let (Ending::Reached(outcome) | Ending::Failed(outcome)) = ending else { return None };
        let latest = self.attempt()?;
        if self.observed.target == Some(ReconcileTarget::LastGood) {
            let state = attempt::next_state(latest, outcome.phase, RollbackOption::Unavailable)?;
            return Some(Conclusion { state, cause: None, has_changed: false });
        } else if self.observed.target != Some(ReconcileTarget::Spec) {
            return None;
        }
        let report = self.report(outcome);
        // A failure to read the records of a revision that was applied completely is no reason to roll back.
        let has_changed = latest.stage() >= Some(AttemptStage::Apply)
            && (self.status.revision_uid.is_none() || self.observed.records.is_some());
        let rollback = if has_changed {
            RollbackOption::of(&self.installation.spec, &self.status.attempts)
        } else {
            RollbackOption::Unavailable
        };
        let state = attempt::next_state(latest, report.phase(), rollback)?;
        Some(Conclusion { state, cause: Some(report.message), has_changed })
    }
}

/// Returns the outcome for an Installation whose changed inputs the rollout has not admitted yet.
pub fn waiting_for_wave(installation: &Installation) -> Outcome {
    let message = "its values or its source have changed, and it waits for its wave";
    Outcome::pending(Reason::WaitingForWave, message, Duration::from_hours(24))
        .with_next_step(format!("See `{}`.", installation.spec.owner.command("show")))
}
