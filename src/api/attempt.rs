//! One try at bringing one cluster to one spec, and what became of the earlier ones.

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
    pub gist: Gist,
    /// A digest of what is being tried. Anything else supersedes it.
    pub aim: String,
    /// The stages that it has entered, in order. It has none if it changed nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<Entered>,
    /// The checks that have begun.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckResult>,
}

/// What history keeps of an attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gist {
    /// It counts from 1 on each cluster.
    pub number: i64,
    /// Install, Upgrade or Uninstall.
    pub operation: Operation,
    /// The version that ran before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The version that it aims for.
    pub to: String,
    /// Running, Succeeded, Failed (and still tried), RollingBack, RolledBack, Stopped or Superseded.
    pub state: AttemptState,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// When it began.
    pub began: Timestamp,
    /// When it came to its state, unless that is Running or RollingBack.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
    /// The OpenTelemetry trace that it is part of.
    pub trace_id: String,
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
pub struct Entered {
    /// Before, Apply, Health, After or Rollback.
    pub stage: AttemptStage,
    /// When it began.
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

/// The part of an Installation's status that is about attempts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempts {
    /// The latest attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<Attempt>,
    /// The ten before it, oldest first, without those that changed nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Gist>,
    /// Whether the last good revision is set aside, for as long as what replaces it is unproven.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_way_back: bool,
    /// Why that revision cannot run on what has been put on the cluster since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_way_back: Option<String>,
    /// Since when a failed change has been on the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub broken_since: Option<Timestamp>,
}

impl Attempt {
    pub fn stage(&self) -> Option<AttemptStage> {
        self.stages.last().map(|entered| entered.stage)
    }

    /// Stages only go forward, whatever relapses.
    pub fn enter(&mut self, stage: AttemptStage, now: Timestamp) {
        if self.stage() < Some(stage) {
            self.stages.push(Entered { stage, began: now });
        }
    }

    pub fn changes_version(&self) -> bool {
        self.gist.from.as_ref() != Some(&self.gist.to)
    }

    pub fn has_jobs(&self) -> bool {
        self.checks.iter().any(|result| result.job.is_some())
    }

    pub fn is_going_back(&self) -> bool {
        matches!(self.gist.state, AttemptState::RollingBack | AttemptState::RolledBack)
    }
}

impl Attempts {
    /// Oldest first, the latest included.
    pub fn gists(&self) -> impl Iterator<Item = &Gist> {
        let latest = self.attempt.iter().filter(|attempt| !attempt.stages.is_empty());
        self.history.iter().chain(latest.map(|attempt| &attempt.gist))
    }
}
