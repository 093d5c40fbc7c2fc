//! Everything that has failed or is waiting, in one list.

use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;

use crate::{
    api::{Addon, Cluster, Installation, Phase, Placed, Report, Reported, SyncObject},
    appliance::doctor::{Finding, Severity},
    clusters::{Connection, Error, Kind},
    engine::supervisor::{PartState, PartStatus},
    plan::{installations::is_own, summary::DIFFERS},
    support::text::some_of,
};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub cluster: Option<String>,
    pub phase: Phase,
    pub reason: String,
    pub message: String,
    pub next_step: Option<String>,
    pub since: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
}

/// Failures first, then waits. Each is listed once, where its cause is.
pub async fn collect(
    appliance: &Connection,
    namespace: Option<&str>,
    parts: &[PartStatus],
    findings: &[Finding],
) -> Result<Vec<Problem>, Error> {
    let (clusters, addons, syncs, installations) = tokio::try_join!(
        appliance.fetch_all::<Cluster>(namespace, ""),
        appliance.fetch_all::<Addon>(namespace, ""),
        appliance.fetch_all::<SyncObject>(namespace, ""),
        appliance.fetch_all::<Installation>(namespace, ""),
    )?;
    let mut problems: Vec<_> =
        parts.iter().filter_map(of_part).chain(findings.iter().map(of_finding)).collect();
    problems.extend(
        clusters
            .iter()
            .filter_map(|cluster| Some(Problem { cluster: Some(cluster.name_any()), ..of(cluster)? })),
    );
    problems.extend(addons.iter().filter(|addon| !only_repeats(*addon, &installations)).filter_map(of));
    problems.extend(syncs.iter().filter(|sync| !only_repeats(*sync, &installations)).filter_map(of));
    problems.extend(installations.iter().filter_map(|installation| {
        let (owner, cluster) = (installation.spec.owner.clone(), Some(installation.spec.cluster.clone()));
        Some(Problem {
            kind: owner.kind.to_string(),
            name: owner.name,
            cluster,
            ..of(installation).or_else(|| of_drift(installation))?
        })
    }));
    problems.sort_by_key(|problem| problem.phase != Phase::Failed);
    Ok(problems)
}

/// An owner's message mostly sums up one of its Installations, and then begins with that cluster's name.
fn only_repeats(owner: &impl Placed, installations: &[Installation]) -> bool {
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
        phase: installation.current_phase(),
        reason: reason.into(),
        message: some_of(drift, 3),
        next_step: Some(next_step.into()),
        ..Problem::default()
    })
}

fn of<K: Kind + Reported>(object: &K) -> Option<Problem> {
    let report = object.latest_word();
    let phase = report.phase();
    let Report { reason, message, next_step, since, deadline, .. } = report;
    let (kind, namespace, name) = (K::kind(&()).into(), object.namespace(), object.name_any());
    (matches!(phase, Phase::Pending | Phase::Progressing | Phase::Failed) || reason == DIFFERS).then_some(
        Problem { kind, namespace, name, cluster: None, phase, reason, message, next_step, since, deadline },
    )
}

fn of_part(part: &PartStatus) -> Option<Problem> {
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

fn of_finding(finding: &Finding) -> Problem {
    Problem {
        kind: "Appliance".into(),
        name: finding.check.clone(),
        phase: if finding.severity == Severity::Failure { Phase::Failed } else { Phase::Pending },
        reason: format!("{:?}", finding.severity),
        message: finding.message.clone(),
        next_step: finding.remedy.clone(),
        ..Problem::default()
    }
}
