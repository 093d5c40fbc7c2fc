//! The rollout policy of an Addon or Sync, and the status of its rollouts. A rollout delivers one change to
//! all selected clusters, in waves. `plan::rollout` decides which clusters may change next.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DurationString, is_default};

/// An annotation with the value `<rollout id>/<wave number>`, which approves that rollout's waves up to that
/// number.
pub const APPROVE_ANNOTATION: &str = "moorage.dev/approve";
/// An annotation with the value `<rollout id>/<wave number>`. The waves up to that number skip soaks and
/// windows.
pub const HURRY_ANNOTATION: &str = "moorage.dev/hurry";
/// An annotation whose value is the ID of the uninstall from deselected clusters that the user has confirmed.
pub const CONFIRM_REMOVAL_ANNOTATION: &str = "moorage.dev/confirm-removal";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutPolicy {
    /// Groups of clusters that change one after another. A cluster belongs to the first wave that selects it,
    /// and clusters that no wave selects form a last wave. By default all clusters form one wave.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub waves: Vec<Wave>,
    /// The maximum number of clusters that may be changing at once. Defaults to a whole wave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_parallel: Option<u16>,
    /// The number of clusters that may fail without halting the rollout. Defaults to 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_failures: u16,
    /// The time windows in which a cluster may begin to change, such as `Sat,Sun 02:00-04:00`. By default a
    /// change may begin at any time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub windows: Vec<String>,
    /// The time zone of `windows`, such as `Europe/Berlin`. Defaults to UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    /// How long a wave may wait for approval before the wait counts as a failure. You can still approve the
    /// wave afterwards. Defaults to `72h`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval_timeout: Option<DurationString>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wave {
    /// Selects the wave's clusters by their labels. Defaults to all clusters that no earlier wave selects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub selector: LabelSelector,
    /// How long the wave's clusters must stay Ready before the next wave begins. By default the next wave
    /// begins at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak: Option<DurationString>,
    /// If true, the wave begins only after the `approve` command of the Addon, Sync or Offering. Defaults to
    /// false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval: bool,
    /// The time zone of the rollout's `windows` for this wave. Defaults to the rollout's `timeZone`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
}

/// The delivery of one change to all selected clusters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// The rollout's unique ID, which approvals refer to.
    pub id: String,
    /// The rollout's number, starting at 1 for each Addon or Sync.
    pub number: i64,
    /// The version or revision that the rollout delivers.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// A digest of the desired state that the rollout delivers. When the digest changes, a new rollout
    /// begins.
    pub digest: String,
    /// A digest of the changed inputs of each cluster, by cluster name. A cluster is listed if the rollout
    /// brings it new labels, a changed chart on the appliance's disk, or changed mirrored objects.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub inputs: BTreeMap<String, String>,
    /// The ID of the rollout's OpenTelemetry trace.
    pub trace_id: String,
    /// The rollout's state: `Progressing`, `Waiting`, `Halted`, `Succeeded` or `Superseded`.
    pub state: RolloutState,
    /// When Moorage first saw the change.
    pub began: Timestamp,
    /// When the rollout succeeded, halted or was superseded. A halted rollout continues if its failures
    /// clear.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
    /// The names of the clusters on which the change failed or was refused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<String>,
    /// The progress of each wave that has clusters. Rollouts in the history do not have this field.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waves: Vec<WaveStatus>,
}

/// The uninstall from clusters that are no longer selected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRemoval {
    /// The names of the clusters that are no longer selected. A cluster that is deselected within an hour of
    /// the previous uninstall joins the same list.
    pub clusters: Vec<String>,
    /// The number of clusters that were selected before these were deselected.
    pub out_of: u32,
    /// Whether the uninstall is waiting for you to run `confirm-removal` with the ID of its rollout. Removing
    /// more than half of the clusters needs a confirmation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_confirmation: bool,
    /// The progress of the uninstall, in waves. The rollout's ID changes when the set of clusters changes.
    pub rollout: Rollout,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum RolloutState {
    Progressing,
    Waiting,
    Halted,
    Succeeded,
    Superseded,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WaveStatus {
    /// The wave's position in `spec.rollout.waves`, starting at 1.
    pub number: u16,
    /// The wave's state: `Queued`, `AwaitingApproval`, `AwaitingWindow`, `Progressing`, `Soaking`, `Passed`
    /// or `Failed`.
    pub state: WaveState,
    /// The names of the wave's clusters.
    pub clusters: Vec<String>,
    /// The number of the wave's clusters on which the change is Ready.
    pub ready: i64,
    /// When the last of the wave's clusters finished the change. The soak counts from this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settled: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum WaveState {
    Queued,
    AwaitingApproval,
    AwaitingWindow,
    Progressing,
    Soaking,
    Passed,
    Failed,
}

impl fmt::Display for RolloutState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Display for WaveState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
