//! How far a change to one cluster has come. It is stored, so that a restart carries on and runs no hook twice.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Operation, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UnfinishedChange {
    /// Install, Upgrade, Rollback or Uninstall.
    pub kind: ChangeKind,
    /// The revision that it makes or, for an uninstall, removes.
    pub revision: i32,
    /// PreHooks, Objects or PostHooks.
    pub stage: ChangeStage,
    /// The chart's hooks that have been started, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<HookRun>,
    /// The paths of its values that came from Secrets, since the spec may have moved on by its end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secret_paths: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ChangeKind {
    #[default]
    Install,
    Upgrade,
    Rollback,
    Uninstall,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ChangeStage {
    #[default]
    PreHooks,
    Objects,
    PostHooks,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HookRun {
    /// Its place among the hooks in Helm's record, from 0.
    pub index: u32,
    /// PreHooks or PostHooks.
    pub stage: ChangeStage,
    /// When it was started.
    pub began: Timestamp,
    /// When it was seen to have succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub succeeded: Option<Timestamp>,
    /// Whether it was seen to have failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: bool,
}

impl UnfinishedChange {
    pub fn new(kind: ChangeKind, revision: i32) -> Self {
        Self { kind, revision, ..Self::default() }
    }

    pub fn has_running_hook(&self) -> bool {
        self.hooks.iter().any(HookRun::is_running)
    }
}

impl HookRun {
    pub fn new(index: u32, stage: ChangeStage, began: Timestamp) -> Self {
        Self { index, stage, began, succeeded: None, failed: false }
    }

    pub fn is_running(&self) -> bool {
        self.succeeded.is_none() && !self.failed
    }
}

impl ChangeKind {
    pub fn of(is_first: bool, is_rollback: bool) -> Self {
        match (is_first, is_rollback) {
            (true, _) => Self::Install,
            (false, true) => Self::Rollback,
            (false, false) => Self::Upgrade,
        }
    }

    /// The operation as checks name it.
    pub fn operation(self) -> Operation {
        match self {
            Self::Install => Operation::Install,
            Self::Upgrade | Self::Rollback => Operation::Upgrade,
            Self::Uninstall => Operation::Uninstall,
        }
    }

    /// The event of the hooks that run at this stage, as Helm spells it.
    pub fn hook_event(self, stage: ChangeStage) -> String {
        let prefix = if stage == ChangeStage::PreHooks { "pre" } else { "post" };
        let operation = match self {
            Self::Install => "install",
            Self::Upgrade => "upgrade",
            Self::Rollback => "rollback",
            Self::Uninstall => "delete",
        };
        format!("{prefix}-{operation}")
    }
}
