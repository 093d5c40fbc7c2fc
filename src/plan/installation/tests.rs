//! Tests of single decisions of the state machine, and of the order of its steps. `simulation.rs` tests whole
//! runs.

use super::{Step::*, *};
use crate::plan::fixtures::from_yaml;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// An Installation that is Ready at revision 1 of `old`, in a reconcile that has reached its cluster.
struct Case {
    installation: Installation,
    status: InstallationStatus,
    observed: Observed,
}

impl Case {
    fn ready() -> Self {
        let installation = Installation::new("a", Default::default());
        let mut status: InstallationStatus =
            from_yaml("{touched: true, checked: true, revision: 1, revisionUid: u1}");
        attempt::begin(&installation, &mut status, attempt::aim(&installation.spec, "old"), at(0));
        status.attempts.attempt.as_mut().unwrap().summary.state = AttemptState::Succeeded;
        Self {
            installation,
            status,
            observed: Observed { access: Some(Access::Full), ..Observed::default() },
        }
    }

    fn decide(&self) -> Action {
        decide(&self.installation, &self.status, &self.observed, at(100))
    }

    /// Carries out actions until the reconcile ends, and returns their names. Each succeeds, except for the
    /// step `stop`.
    fn run(&mut self, wanted: &str, stop: Option<Step>) -> String {
        let mut names = Vec::new();
        loop {
            let action = self.decide();
            names.push(match &action {
                Action::Run(step) => format!("{step:?}"),
                Action::Report(outcome) => format!("-> {}", outcome.reason),
                Action::StopManaging(reason) => format!("-> {reason:?}"),
                Action::Conclude(conclusion) => format!("{:?}", conclusion.state),
                Action::ReadSpec | Action::ReadRecords | Action::End(_) => String::new(),
                other => other.name(),
            });
            if matches!(action, Action::Report(_) | Action::StopManaging(_)) {
                names.retain(|name| !name.is_empty());
                return names.join(" ");
            }
            begin(&action, &self.installation, &mut self.status, &mut self.observed, at(100));
            if stop.is_some_and(|step| action == Action::Run(step)) {
                self.observed.ending = Some(Ending::Failed(Outcome::failed(Reason::ApplyFailed, "no")));
                continue;
            }
            self.fake_effects(&action, wanted);
            complete(&action, &mut self.status, &mut self.observed);
        }
    }

    fn fake_effects(&mut self, action: &Action, wanted: &str) {
        let records = |number: i32, made_from: &str| Records {
            ownership: Ownership::Ours,
            latest: Some(LatestRevision {
                number,
                uid: format!("u{number}"),
                made_from: Some(made_from.into()),
                is_deployed: true,
            }),
        };
        match action {
            Action::ReadSpec => self.observed.spec = Some(Spec::Read(wanted.into())),
            Action::ReadRecords if self.status.change.is_some() => {
                self.observed.records = Some(records(2, "other"))
            }
            Action::ReadRecords => self.observed.records = Some(records(1, "old")),
            Action::SetTarget(_) => self.observed.wanted = Some(wanted.into()),
            Action::Run(Preflight) => {
                self.observed.planned = Some(UnfinishedChange::new(ChangeKind::Upgrade, 2))
            }
            Action::Run(SaveLastGood) => self.status.attempts.has_way_back = true,
            Action::Run(Commit) => {
                self.observed.records = Some(records(2, wanted));
                self.status.revision_uid = Some("u2".into());
                self.status.checked = false;
            }
            _ => {}
        }
    }

    fn with_hook(mut self, is_running: bool) -> Self {
        let run = HookRun {
            succeeded: (!is_running).then(|| at(2)),
            ..HookRun::new(0, ChangeStage::PreHooks, at(1))
        };
        self.status.change =
            Some(UnfinishedChange { hooks: vec![run], ..UnfinishedChange::new(ChangeKind::Upgrade, 2) });
        self
    }

    fn with_goal(mut self, goal: Goal) -> Self {
        self.observed.goal = goal;
        self
    }
}

#[test]
fn each_goal_takes_its_steps_in_order() {
    const CHANGE: &str = "RecordStart RecordIntent PreHooks Apply Prune PostHooks Commit";
    for (goal, wanted, expected) in [
        (Goal::Managed, "old", "SetTarget(Spec) Health -> Ready".to_owned()),
        (
            Goal::Managed,
            "new",
            format!(
                "BeginAttempt SetTarget(Spec) KeepIfEquivalent Before Render Preflight SaveLastGood {CHANGE} Health After \
                 Succeeded -> Ready"
            ),
        ),
        (Goal::Released, "", "Release -> Released".into()),
        (Goal::Abandoned, "", "-> Abandoned".into()),
        (
            Goal::Uninstalled,
            "",
            format!(
                "BeginAttempt SetTarget(Uninstall) Before Render Preflight {CHANGE} DeleteRecords -> Uninstalled"
            ),
        ),
    ] {
        assert_eq!(Case::ready().with_goal(goal).run(wanted, None), expected, "{goal:?}");
    }
}

#[test]
fn only_a_failure_that_has_reached_the_cluster_is_rolled_back() {
    for (step, expected) in [
        (Before, "Before Failed -> ApplyFailed"),
        (Render, "Render Failed -> ApplyFailed"),
        (Preflight, "Preflight Failed -> ApplyFailed"),
        (PreHooks, "PreHooks DropChange RollingBack -> RollingBack"),
        (Apply, "Apply DropChange RollingBack -> RollingBack"),
        (PostHooks, "PostHooks DropChange RollingBack -> RollingBack"),
        (Health, "Health RollingBack -> RollingBack"),
        (After, "After RollingBack -> RollingBack"),
    ] {
        let names = Case::ready().run("new", Some(step));
        assert!(names.ends_with(expected), "{names}");
    }
}

#[test]
fn a_change_whose_hook_is_running_is_finished_before_anything_else() {
    let finish = Action::SetTarget(ReconcileTarget::Unfinished);
    for (goal, access, is_running, expected) in [
        (Goal::Managed, Access::Full, true, &finish),
        (Goal::Paused, Access::Full, true, &finish),
        (Goal::Released, Access::Full, true, &finish),
        (Goal::Uninstalled, Access::Full, true, &finish),
        (Goal::Managed, Access::Full, false, &Action::DropChange(None)),
        (Goal::Released, Access::ReleaseOnly, true, &Action::DropChange(None)),
        (Goal::Managed, Access::ReadOnly, true, &Action::Run(Compare)),
    ] {
        let mut case = Case::ready().with_hook(is_running).with_goal(goal);
        case.observed.access = Some(access);
        case.observed.spec = Some(Spec::Read("new".into()));
        assert_eq!(case.decide(), *expected, "{goal:?} {access:?} {is_running}");
    }
    assert_eq!(
        Case::ready().with_hook(true).with_goal(Goal::Released).run("", None),
        "SetTarget(Unfinished) Resume PreHooks Preflight Apply Prune PostHooks Commit Release -> Released"
    );
}

#[test]
fn a_running_hook_is_cut_short_only_by_a_failure_or_its_deadline() {
    let transient = Outcome::progressing(Reason::ApiError, "500", Duration::from_mins(2));
    let failure = Outcome::failed(Reason::HookFailed, "no");
    // The hook began at second 1, and belongs to revision 2.
    for (latest, ending, second, expected) in [
        (2, None, 100, "Run(Resume)"),
        (2, Some(transient), 100, "Report"),
        (2, Some(failure), 100, "DropChange"),
        (3, None, 100, "End"),
        (3, None, 400, "DropChange"),
    ] {
        let mut case = Case::ready().with_hook(true);
        let latest = LatestRevision {
            number: latest,
            uid: "u".into(),
            made_from: Some("a".into()),
            is_deployed: false,
        };
        case.observed.records = Some(Records { ownership: Ownership::Ours, latest: Some(latest) });
        case.observed.target = Some(ReconcileTarget::Unfinished);
        case.observed.ending = ending.map(Ending::Failed);
        let action = decide(&case.installation, &case.status, &case.observed, at(second));
        assert_eq!(action.name(), expected, "{:?} at {second}", case.observed);
    }
}

#[test]
fn an_uninstall_continues_under_a_new_attempt() {
    let mut case = Case::ready().with_hook(true).with_goal(Goal::Uninstalled);
    case.status.change.as_mut().unwrap().kind = ChangeKind::Uninstall;
    let names = case.run("", None);
    assert!(names.starts_with("BeginAttempt SetTarget(Uninstall) Resume PreHooks Preflight"), "{names}");
}

#[test]
fn a_helm_release_is_changed_only_when_it_is_ours_and_idle() {
    let conflict = Outcome::failed(Reason::Conflict, "theirs");
    for (target, ownership, expected) in [
        (ReconcileTarget::Spec, Ownership::Absent, "Run(KeepIfEquivalent)"),
        (ReconcileTarget::Spec, Ownership::Adoptable, "Run(Adopt)"),
        (ReconcileTarget::Spec, Ownership::Foreign(conflict.clone()), "Conflict"),
        (ReconcileTarget::Spec, Ownership::Busy, "HelmBusy"),
        (ReconcileTarget::Spec, Ownership::Locked, "Run(Unlock)"),
        (ReconcileTarget::Spec, Ownership::HalfUninstalled, "HalfUninstalled"),
        (ReconcileTarget::Uninstall, Ownership::Absent, "Run(DeleteRecords)"),
        (ReconcileTarget::Uninstall, Ownership::Foreign(conflict), "StopManaging"),
        (ReconcileTarget::Uninstall, Ownership::Adoptable, "StopManaging"),
        (ReconcileTarget::Uninstall, Ownership::Busy, "HelmBusy"),
    ] {
        let mut case = Case::ready();
        case.observed.target = Some(target);
        case.observed.wanted = Some("new".into());
        case.observed.records = Some(Records { ownership: ownership.clone(), latest: None });
        let found = match case.decide() {
            Action::End(ending) => ending.outcome().reason.to_string(),
            action => action.name(),
        };
        assert_eq!(found, expected, "{target:?} {ownership:?}");
    }
}

#[test]
fn a_change_waits_for_its_back_off_and_its_budget() {
    let failure = Ending::Failed(Outcome::failed(Reason::HelmFailed, "no"));
    let wait = Outcome::pending(Reason::WaitingForWriteBudget, "later", Duration::from_hours(1));
    for (is_due, budget_wait, expected) in [
        (false, None, "-> HelmFailed"),
        (true, Some(wait), "-> WaitingForWriteBudget"),
        (true, None, "-> Ready"),
    ] {
        let mut case = Case::ready();
        case.observed.last_failure = Some(LastFailure { ending: failure.clone(), is_due });
        case.observed.budget_wait = budget_wait;
        let names = case.run("new", None);
        assert!(names.ends_with(expected) && names.contains("Render") == (expected == "-> Ready"), "{names}");
    }
}

#[test]
fn an_untouched_installation_is_released_without_connecting() {
    for goal in [Goal::Released, Goal::Uninstalled, Goal::Abandoned] {
        let mut case = Case::ready().with_goal(goal);
        case.status.touched = false;
        case.observed.access = None;
        assert_eq!(case.decide(), Action::StopManaging(UnmanagedReason::Untouched));
    }
}

#[test]
fn a_child_changes_the_report_but_never_the_attempt() {
    let failed = Outcome::failed(Reason::ChildFailed, "no");
    let changing = Outcome::progressing(Reason::WaitingForChildren, "soon", Duration::ZERO);
    for (child, checks, expected) in [
        (&failed, "[]", "Health After Succeeded -> ChildFailed"),
        (&failed, "[{name: a}]", "Health After Succeeded -> ChildFailed"),
        (&changing, "[]", "Health After Succeeded -> WaitingForChildren"),
        // This wait has already timed out, and still does not lead to a rollback.
        (&changing, "[{name: a}]", "Commit Health -> WaitingForChildren"),
    ] {
        let mut case = Case::ready();
        case.installation.spec.user_values.after = from_yaml(checks);
        case.observed.children = Some(child.clone());
        let actions = case.run("new", None);
        assert!(actions.ends_with(expected), "{actions}");
    }
}
