//! `addon history` and `sync history`. The changes and rollouts come from the status of the Addon or Sync,
//! and the attempts from the statuses of its Installations.

use anyhow::Result;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::Owner;
use crate::{
    api::{AttemptSummary, ChangeRecord, FailedPod, Installation, Rollout},
    cli::{
        output::{self, Format},
        session::Session,
    },
    config::Name,
    time,
};

#[derive(clap::Args)]
pub(in crate::cli) struct History {
    /// The name of the add-on or Sync
    name: Name,
    #[command(flatten)]
    format: Format,
}

/// The changes and rollouts of an Addon or Sync, and its attempts on all clusters, oldest first.
#[derive(Serialize, JsonSchema)]
pub(in crate::cli) struct HistoryOutput {
    changes: Vec<ChangeRecord>,
    rollouts: Vec<Rollout>,
    attempts: Vec<OnCluster>,
}

#[derive(Serialize, JsonSchema)]
struct OnCluster {
    cluster: String,
    #[serde(flatten)]
    summary: AttemptSummary,
}

impl History {
    pub(super) async fn run<P: Owner>(self, session: &Session) -> Result<()> {
        let owner: P = session.get(&self.name).await?;
        let mut attempts = Vec::new();
        for Installation { spec, status, .. } in session.installations(&owner).await? {
            let gists = status.iter().flat_map(|status| status.attempts.summaries()).cloned();
            attempts.extend(gists.map(|summary| OnCluster { cluster: spec.cluster.clone(), summary }));
        }
        attempts.sort_by_key(|one| one.summary.began);
        let rollouts = owner
            .fleet_status()
            .iter()
            .flat_map(|fleet| fleet.history.iter().rev().chain(&fleet.rollout))
            .cloned()
            .collect();
        let changes =
            owner.fleet_status().iter().flat_map(|fleet| fleet.changes.iter().rev()).cloned().collect();
        self.format.show(&HistoryOutput { changes, rollouts, attempts }, describe);
        Ok(())
    }
}

fn describe(HistoryOutput { changes, rollouts, attempts }: &HistoryOutput) {
    if !changes.is_empty() {
        let rows = changes.iter().map(|one| {
            [output::age(Some(one.time)), one.by.clone(), output::text(one.rollout), one.changed.join("; ")]
        });
        output::table(["AGO", "BY", "ROLLOUT", "CHANGED"], rows);
        say!("");
    }
    let took = |began, ended: Option<Timestamp>| {
        output::text(ended.map(|ended| time::roughly(time::between(began, ended))))
    };
    let rows = rollouts.iter().map(|one| {
        [
            one.number.to_string(),
            one.version.clone(),
            one.state.to_string(),
            output::age(Some(one.began)),
            took(one.began, one.ended),
            one.trace_id.clone(),
        ]
    });
    output::table(["ROLLOUT", "VERSION", "STATE", "AGO", "TOOK", "TRACE"], rows);
    say!("");
    let rows = attempts.iter().map(|OnCluster { cluster, summary }| {
        [
            cluster.clone(),
            output::text(summary.from.as_ref()),
            summary.to.clone(),
            format!("{:?}", summary.state),
            output::age(Some(summary.began)),
            took(summary.began, summary.ended),
            output::text(summary.cause.as_ref()),
        ]
    });
    output::table(["CLUSTER", "FROM", "TO", "STATE", "AGO", "TOOK", "CAUSE"], rows);
    attempts.iter().for_each(describe_failed_pods);
}

fn describe_failed_pods(OnCluster { cluster, summary }: &OnCluster) {
    for FailedPod { name, container, log, events } in &summary.failed_pods {
        say!(
            "\nPod {name} on {cluster}, before the rollback {} ago:",
            output::age(summary.ended.or(Some(summary.began)))
        );
        for (title, lines) in [(format!("Log of container {container}"), log), ("Events".into(), events)] {
            say!("  {title}:{}", if lines.is_empty() { " none" } else { "" });
            lines.iter().for_each(|line| say!("    {line}"));
        }
    }
}
