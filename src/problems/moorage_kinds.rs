//! Converts the statuses of Moorage's own objects, the engine's components and the host's findings to
//! problems. The controllers and the daemon call it when they build the problem list. An Installation that is
//! only waiting for a failed cluster or dependency is grouped under that cause.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::ResourceExt;

use super::{
    Problem,
    finding::{Finding, Severity},
};
use crate::{
    api::{
        Cluster, Installation, InstallationOwner, Offering, Operation, Phase, Reason, Report, Reported,
        Tenant,
    },
    clusters::Kind,
    engine::supervisor::{ComponentState, ComponentStatus},
    plan::{addon::dependencies, outcome::Outcome, rollout::installations::is_own, tenant::budget},
    text::truncated_list,
    time,
};

/// The `kind` of problems with the appliance itself.
pub const APPLIANCE: &str = "Appliance";
/// The longest chain of dependencies that is followed to its cause.
const MAX_CHAIN_DEPTH: usize = 16;
/// Throttling that lasts less than this is not reported.
const BRIEF_THROTTLING: Duration = Duration::from_secs(3);

/// Returns the problem of an Addon or Sync, unless it only repeats that of one of its Installations.
pub fn of_owner<P: InstallationOwner + Kind + Reported>(
    owner: &P,
    installations: &[Arc<Installation>],
) -> Option<Problem> {
    of(owner).filter(|_| !only_repeats(owner, installations))
}

/// Returns a Tenant's problem, which the members of its namespace may see.
pub fn of_tenant(tenant: &Tenant) -> Option<Problem> {
    Some(Problem { home: Some(tenant.name_any()), ..of(tenant)? })
}

/// Returns the problem of a tenant whose work has been waiting for CPU since `since`. This is kept out of the
/// Tenant's status, which would otherwise be rewritten constantly.
pub fn of_throttled(tenant: &Tenant, since: Timestamp, now: Timestamp) -> Option<Problem> {
    let Outcome { phase, reason, message, next_step, .. } = budget::throttled(tenant.spec.quota);
    (time::between(since, now) >= BRIEF_THROTTLING).then(|| Problem {
        kind: "Tenant".into(),
        name: tenant.name_any(),
        home: Some(tenant.name_any()),
        phase,
        reason: reason.into(),
        message,
        next_step,
        since: Some(since),
        ..Problem::default()
    })
}

/// Returns the problem of an Offering that is unreadable or has an unfinished rollout. An Offering is usable
/// before its first reconcile, so waiting for that is no problem.
pub fn of_offering(offering: &Offering) -> Option<Problem> {
    offering.current_report().and_then(|_| of(offering))
}

/// Returns the problems of all Clusters and Installations. An Installation that is only waiting for a failed
/// cluster or dependency is grouped under that problem.
pub fn of_fleet(
    clusters: &[Arc<Cluster>],
    installations: &[Arc<Installation>],
    is_restricted: impl Fn(&str) -> bool,
) -> Vec<Problem> {
    let with_problems: Vec<_> =
        installations.iter().filter_map(|one| Some((&**one, of_installation(one)?))).collect();
    let mut problems: Vec<_> = with_problems.iter().map(|(_, problem)| problem.clone()).collect();
    let mut outages = HashMap::new();
    for cluster in clusters {
        if let Some(problem) = of(&**cluster) {
            let problem = Problem { cluster: Some(cluster.name_any()), ..problem };
            outages.insert(outage_key(&problem), problems.len());
            problems.push(problem);
        }
    }
    let awaited = |at: &usize| {
        let (this, problem) = with_problems.get(*at)?;
        if problem.reason != Reason::WaitingForDependency {
            return outages.get(&outage_key(problem)).copied();
        }
        let is_relevant =
            |other: &Installation| dependencies::is_relevant(this, Operation::Install, other, &is_restricted);
        let relevant: Vec<&Installation> =
            installations.iter().map(Arc::as_ref).filter(|&other| is_relevant(other)).collect();
        with_problems
            .iter()
            .position(|&(other, _)| is_relevant(other) && dependencies::waits_for(this, other, &relevant))
    };
    let root = |start| {
        let (depth, end) =
            std::iter::successors(Some(start), &awaited).take(MAX_CHAIN_DEPTH).enumerate().last()?;
        ((1..MAX_CHAIN_DEPTH - 1).contains(&depth) && problems[end].phase == Phase::Failed).then_some(end)
    };
    let roots: Vec<_> = (0..problems.len()).map(root).collect();
    for (at, root) in roots.iter().enumerate().filter_map(|(at, root)| Some((at, (*root)?))) {
        let waiting = Problem { phase: Phase::Pending, deadline: None, ..problems[at].clone() };
        problems[root].waiting.push(waiting);
    }
    problems.into_iter().zip(roots).filter_map(|(problem, root)| root.is_none().then_some(problem)).collect()
}

/// Returns the key that matches an Installation's problem to its Cluster's. An Installation that is blocked
/// by its cluster reports the same reason as the Cluster.
fn outage_key(problem: &Problem) -> (Option<String>, Option<String>, String) {
    (problem.home.clone(), problem.cluster.clone(), problem.reason.clone())
}

/// Returns an Installation's problem, under the name of its Addon or Sync.
fn of_installation(installation: &Installation) -> Option<Problem> {
    let owner = installation.spec.owner.clone();
    let cluster = Some(installation.spec.cluster.clone());
    Some(Problem {
        kind: owner.kind.to_string(),
        name: owner.name,
        cluster,
        ..of(installation).or_else(|| of_drift(installation))?
    })
}

/// Returns whether the owner's message only repeats that of one of its Installations. Such a message begins
/// with the name of that Installation's cluster.
fn only_repeats(owner: &impl InstallationOwner, installations: &[Arc<Installation>]) -> bool {
    let mut own = installations.iter().filter(|one| is_own(owner, one));
    owner
        .current_report()
        .is_some_and(|report| own.any(|one| report.message.starts_with(&format!("{}: ", one.spec.cluster))))
}

fn of_drift(installation: &Installation) -> Option<Problem> {
    let drift = installation.status.as_ref().map(|status| &status.drift).filter(|drift| !drift.is_empty())?;
    let (reason, next_step) = match drift.iter().any(|one| one.fighting) {
        true => (Reason::Fighting, "Stop the other writer, or leave the field to it with spec.drift.ignore."),
        false => (
            Reason::Drifted,
            "Undo the change, change the source or the values, or ignore the field with spec.drift.ignore.",
        ),
    };
    Some(Problem {
        namespace: installation.namespace(),
        home: installation.namespace(),
        phase: installation.current_phase(),
        reason: reason.into(),
        message: truncated_list(drift, 3),
        next_step: Some(next_step.into()),
        ..Problem::default()
    })
}

/// Returns an object's problem, if it is Pending, Progressing or Failed, or if its reason is a warning.
pub fn of<K: Kind + Reported>(object: &K) -> Option<Problem> {
    let report = object.latest_report();
    let phase = report.phase();
    let is_warning = matches!(report.reason(), Reason::Differs | Reason::VersionSkew | Reason::ExpiringToken);
    let Report { reason, message, next_step, since, deadline, .. } = report;
    let kind = K::kind(&()).into();
    let namespace = object.namespace();
    let name = object.name_any();
    (matches!(phase, Phase::Pending | Phase::Progressing | Phase::Failed) || is_warning).then_some(Problem {
        kind,
        home: namespace.clone(),
        namespace,
        name,
        phase,
        reason,
        message,
        next_step,
        since,
        deadline,
        ..Problem::default()
    })
}

/// Returns the problem of an engine component that is not running.
pub fn of_component(component: &ComponentStatus) -> Option<Problem> {
    let (phase, reason) = match component.state {
        ComponentState::Running => return None,
        ComponentState::Starting => (Phase::Progressing, Reason::Starting),
        ComponentState::Unhealthy => (Phase::Failed, Reason::Unhealthy),
        ComponentState::Restarting => (Phase::Failed, Reason::Restarting),
    };
    Some(Problem {
        kind: "Part".into(),
        name: component.name.clone(),
        phase,
        reason: reason.into(),
        message: component.last_failure.clone().unwrap_or_else(|| "it is starting".into()),
        next_step: Some(format!("See logs/{}.log in the data directory.", component.name)),
        ..Problem::default()
    })
}

pub fn of_finding(finding: &Finding) -> Problem {
    let (phase, reason) = match finding.severity {
        Severity::Failure => (Phase::Failed, Reason::Failure),
        Severity::Warning | Severity::Ok => (Phase::Pending, Reason::Warning),
    };
    Problem {
        kind: APPLIANCE.into(),
        name: finding.check.clone(),
        phase,
        reason: reason.into(),
        message: finding.message.clone(),
        next_step: finding.remedy.clone(),
        ..Problem::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{ClusterStatus, InstallationSpec, InstallationStatus, LOCAL};

    fn report(phase: Phase, reason: &str) -> Report {
        Report { phase: Some(phase), reason: reason.into(), ..Report::default() }
    }

    /// Returns the namespace of the `db` that a wait on `local` is grouped under. Only `red` and `blue` are
    /// restricted.
    fn cause_of_a_wait_in(home: &str, databases: &[(&str, Phase)]) -> Option<String> {
        let local = |namespace: &str, name: &str, report: Report| {
            let mut spec = InstallationSpec { cluster: LOCAL.into(), ..InstallationSpec::default() };
            spec.package.offering = name.into();
            spec.package.rules.depends_on.extend((name == "app").then(|| "db".into()));
            let status = InstallationStatus { report, ..Default::default() };
            let mut one = Installation { status: Some(status), ..Installation::new(name, spec) };
            one.metadata.namespace = Some(namespace.into());
            one.metadata.uid = Some(format!("{namespace}/{name}"));
            Arc::new(one)
        };
        let mut installations: Vec<_> = databases
            .iter()
            .map(|&(namespace, phase)| local(namespace, "db", report(phase, "Any")))
            .collect();
        installations.push(local(home, "app", report(Phase::Pending, Reason::WaitingForDependency.as_str())));
        let problems = of_fleet(&[], &installations, |namespace| matches!(namespace, "red" | "blue"));
        problems.into_iter().find(|one| !one.waiting.is_empty())?.home
    }

    #[test]
    fn a_wait_is_grouped_across_the_owners_namespaces() {
        for home in ["default", "blue"] {
            assert_eq!(cause_of_a_wait_in(home, &[("platform", Phase::Failed)]).as_deref(), Some("platform"));
        }
    }

    #[test]
    fn a_wait_is_not_grouped_under_another_tenants_addon_of_the_same_name() {
        let databases = [("red", Phase::Failed), ("blue", Phase::Failed)];
        assert_eq!(cause_of_a_wait_in("blue", &databases).as_deref(), Some("blue"));
        assert_eq!(cause_of_a_wait_in("default", &databases), None);
    }

    #[test]
    fn a_wait_is_not_grouped_under_a_dependency_that_another_addon_provides() {
        assert_eq!(cause_of_a_wait_in("blue", &[("platform", Phase::Failed), ("blue", Phase::Ready)]), None);
    }

    #[test]
    fn installations_are_grouped_under_a_failed_cluster_or_dependency() {
        let waits = "WaitingForDependency";
        let away = "ClusterUnreachable";
        let installations = [
            ("top", "up", "middle", Phase::Pending, waits),
            ("middle", "up", "base", Phase::Failed, waits),
            ("base", "up", "none", Phase::Failed, "HelmFailed"),
            ("base", "down", "none", Phase::Failed, away),
            ("own", "down", "none", Phase::Failed, "InvalidSource"),
            ("base", "busy", "none", Phase::Progressing, "Installing"),
            ("middle", "busy", "base", Phase::Pending, waits),
            ("hen", "up", "egg", Phase::Failed, waits),
            ("egg", "up", "hen", Phase::Failed, waits),
        ]
        .map(|(name, cluster, need, phase, reason)| {
            let mut spec = InstallationSpec { cluster: cluster.into(), ..InstallationSpec::default() };
            spec.owner.name = name.into();
            spec.package.offering = name.into();
            spec.package.rules.depends_on = vec![need.into()];
            let status = InstallationStatus { report: report(phase, reason), ..Default::default() };
            let mut one = Installation { status: Some(status), ..Installation::new(name, spec) };
            one.metadata.uid = Some(format!("{name}/{cluster}"));
            Arc::new(one)
        });
        let status = ClusterStatus { report: report(Phase::Failed, away), ..Default::default() };
        let down = Cluster { status: Some(status), ..Cluster::new("down", Default::default()) };
        let line = |one: &Problem| {
            let waiting: String = one.waiting.iter().map(|waiting| format!(" +{}", waiting.name)).collect();
            format!("{} {}{waiting}", one.name, one.cluster.clone().unwrap())
        };
        assert_eq!(
            of_fleet(&[Arc::new(down)], &installations, |_| false).iter().map(line).collect::<Vec<_>>(),
            [
                "base up +top +middle",
                "own down",
                "base busy",
                "middle busy",
                "hen up",
                "egg up",
                "down down +base"
            ]
        );
    }
}
