//! Attempts, as an Installation's status records them. An attempt is one try at bringing one cluster to one
//! spec, from the `before` checks to success or rollback. `plan::installation` decides how an attempt
//! advances.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CheckResult, Operation, is_default};

/// What to do when an upgrade fails after it has changed the cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
pub enum OnFailure {
    #[default]
    RollBack,
    KeepTrying,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    #[serde(flatten)]
    pub summary: AttemptSummary,
    /// A digest of the desired state that the attempt delivers. The attempt is superseded when the desired
    /// state changes.
    pub aim: String,
    /// The stages that the attempt has entered, in order. Empty if the attempt changed nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageEntry>,
    /// The results of the checks that have begun in this attempt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckResult>,
}

/// The summary of an attempt, which is kept in the history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AttemptSummary {
    /// The attempt's number, starting at 1 on each cluster.
    pub number: i64,
    /// What the attempt does: `Install`, `Upgrade` or `Uninstall`.
    pub operation: Operation,
    /// The version that was running before the attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The version that the attempt delivers.
    pub to: String,
    /// The attempt's state: `Running`, `Succeeded`, `Failed`, `RollingBack`, `RolledBack`, `Stopped` or
    /// `Superseded`. Moorage keeps retrying an attempt that is `Failed`.
    pub state: AttemptState,
    /// Why the attempt failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// The pods that were failing when the attempt was rolled back. Only the latest attempt that had such pods
    /// keeps them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_pods: Vec<FailedPod>,
    /// When the attempt began.
    pub began: Timestamp,
    /// When the attempt reached its state. Absent while the state is `Running` or `RollingBack`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
    /// The ID of the OpenTelemetry trace that the attempt belongs to.
    pub trace_id: String,
}

/// What a failing pod showed just before a rollback deleted it. Secret values are masked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FailedPod {
    /// The pod's namespace and name.
    pub name: String,
    /// The container that kept the pod from being ready.
    pub container: String,
    /// The last lines of that container's log.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<String>,
    /// The pod's last events, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum AttemptState {
    Running,
    Succeeded,
    Failed,
    RollingBack,
    RolledBack,
    Stopped,
    Superseded,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StageEntry {
    /// The stage: `Before`, `Apply`, `Health`, `After` or `Rollback`.
    pub stage: AttemptStage,
    /// When the attempt entered the stage.
    pub began: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
pub enum AttemptStage {
    Before,
    Apply,
    Health,
    After,
    Rollback,
}

/// The part of an Installation's status that records its attempts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempts {
    /// The latest attempt to install, upgrade or uninstall on this cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<Attempt>,
    /// Up to 10 earlier attempts, oldest first. Attempts that changed nothing are left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<AttemptSummary>,
    /// Whether Moorage has saved the last good revision for a rollback. It is kept until the new revision has
    /// succeeded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_way_back: bool,
    /// Why the last good revision cannot run with what has been applied to the cluster since, which rules out
    /// a rollback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_way_back: Option<String>,
    /// The time since which a failed change has been on the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub broken_since: Option<Timestamp>,
}

impl Attempt {
    pub fn stage(&self) -> Option<AttemptStage> {
        self.stages.last().map(|entered| entered.stage)
    }

    /// Records that the attempt has entered a stage. Stages only move forward, so an earlier stage is
    /// ignored, even if an object becomes unhealthy again.
    pub fn enter(&mut self, stage: AttemptStage, now: Timestamp) {
        if self.stage() < Some(stage) {
            self.stages.push(StageEntry { stage, began: now });
        }
    }

    pub fn changes_version(&self) -> bool {
        self.summary.from.as_ref() != Some(&self.summary.to)
    }

    pub fn has_jobs(&self) -> bool {
        self.checks.iter().any(|result| result.job.is_some())
    }

    pub fn is_rollback(&self) -> bool {
        matches!(self.summary.state, AttemptState::RollingBack | AttemptState::RolledBack)
    }
}

impl Attempts {
    /// Stores the pods with the latest attempt. Earlier attempts lose theirs, to keep the status small.
    pub fn keep_failed_pods(&mut self, pods: Vec<FailedPod>) {
        if let Some(latest) = self.attempt.as_mut().filter(|_| !pods.is_empty()) {
            self.history.iter_mut().for_each(|earlier| earlier.failed_pods.clear());
            latest.summary.failed_pods = pods;
        }
    }

    /// Returns the summaries of the attempts that changed something, oldest first, including the latest
    /// attempt.
    pub fn summaries(&self) -> impl Iterator<Item = &AttemptSummary> {
        let latest = self.attempt.iter().filter(|attempt| !attempt.stages.is_empty());
        self.history.iter().chain(latest.map(|attempt| &attempt.summary))
    }
}
