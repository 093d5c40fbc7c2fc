//! The problems of the appliance, and of Moorage's own kinds.

use std::sync::Arc;

use kube::ResourceExt;

use super::Problem;
use crate::{
    api::{Installation, Phase, Placed, Report, Reported},
    appliance::doctor::{Finding, Severity},
    clusters::Kind,
    engine::supervisor::{PartState, PartStatus},
    plan::{installations::is_own, summary::DIFFERS},
    support::text::some_of,
};

pub const APPLIANCE: &str = "Appliance";

pub fn of_owner<P: Placed + Kind + Reported>(
    owner: &P,
    installations: &[Arc<Installation>],
) -> Option<Problem> {
    of(owner).filter(|_| !only_repeats(owner, installations))
}

/// Under the name of its Addon or Sync.
pub fn of_installation(installation: &Installation) -> Option<Problem> {
    let (owner, cluster) = (installation.spec.owner.clone(), Some(installation.spec.cluster.clone()));
    Some(Problem {
        kind: owner.kind.to_string(),
        name: owner.name,
        cluster,
        ..of(installation).or_else(|| of_drift(installation))?
    })
}

/// An owner's message mostly sums up one of its Installations, and then begins with that cluster's name.
fn only_repeats(owner: &impl Placed, installations: &[Arc<Installation>]) -> bool {
    let mut own = installations.iter().filter(|one| is_own(owner, one));
    owner
        .current_report()
        .is_some_and(|report| own.any(|one| report.message.starts_with(&format!("{}: ", one.spec.cluster))))
}

fn of_drift(installation: &Installation) -> Option<Problem> {
    let drift = installation.status.as_ref().map(|status| &status.drift).filter(|drift| !drift.is_empty())?;
    let (reason, next_step) = match drift.iter().any(|one| one.fighting) {
        true => ("Fighting", "Stop the other writer, or leave the field to it with spec.drift.ignore."),
        false => (
            "Drifted",
            "Put it back, change the source or the values, or leave the field with spec.drift.ignore.",
        ),
    };
    Some(Problem {
        namespace: installation.namespace(),
        home: installation.namespace(),
        phase: installation.current_phase(),
        reason: reason.into(),
        message: some_of(drift, 3),
        next_step: Some(next_step.into()),
        ..Problem::default()
    })
}

pub fn of<K: Kind + Reported>(object: &K) -> Option<Problem> {
    let report = object.latest_word();
    let phase = report.phase();
    let Report { reason, message, next_step, since, deadline, .. } = report;
    let (kind, namespace, name) = (K::kind(&()).into(), object.namespace(), object.name_any());
    (matches!(phase, Phase::Pending | Phase::Progressing | Phase::Failed) || reason == DIFFERS).then_some(
        Problem {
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
        },
    )
}

pub fn of_part(part: &PartStatus) -> Option<Problem> {
    let phase = match part.state {
        PartState::Running => return None,
        PartState::Starting => Phase::Progressing,
        PartState::Unhealthy | PartState::Restarting => Phase::Failed,
    };
    Some(Problem {
        kind: "Part".into(),
        name: part.name.clone(),
        phase,
        reason: format!("{:?}", part.state),
        message: part.last_failure.clone().unwrap_or_else(|| "it is starting".into()),
        next_step: Some(format!("See logs/{}.log in the data directory.", part.name)),
        ..Problem::default()
    })
}

pub fn of_finding(finding: &Finding) -> Problem {
    Problem {
        kind: APPLIANCE.into(),
        name: finding.check.clone(),
        phase: if finding.severity == Severity::Failure { Phase::Failed } else { Phase::Pending },
        reason: format!("{:?}", finding.severity),
        message: finding.message.clone(),
        next_step: finding.remedy.clone(),
        ..Problem::default()
    }
}
