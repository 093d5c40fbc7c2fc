//! The rollouts of an Offering's channels. When a channel moves, the new version reaches the Addons that
//! follow it in stages. `plan::channel` decides which Addons get it next.
//!
//! Every tenant can read an Offering, so nothing here names a tenant or an Addon.

use std::collections::BTreeMap;

use jiff::{Timestamp, civil::Date};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Report, RolloutState, WaveState, is_default};

/// The channel that an Addon follows if it names neither a channel nor a version.
pub const DEFAULT_CHANNEL: &str = "stable";

/// An annotation on an Offering, whose value is the [`RolloutRequests`] of each channel as JSON.
const REQUESTS_ANNOTATION: &str = "moorage.dev/rollout-requests.v1";
/// An annotation on an Addon, whose value is an [`Admission`] as JSON.
const ADMISSION_ANNOTATION: &str = "moorage.dev/admission.v1";

/// The observed state of the Offering's channels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OfferingStatus {
    #[serde(flatten)]
    pub report: Report,
    /// The latest rollout of each channel, by the channel's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub channels: BTreeMap<String, ChannelRollout>,
}

/// The delivery of a channel's new version to the Addons that follow the channel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChannelRollout {
    /// The rollout's unique ID.
    pub id: String,
    /// The rollout's number, starting at 1 for each channel.
    pub number: i64,
    /// The version that the rollout delivers.
    pub version: String,
    /// The version that the rollout replaces. New Addons get it until the rollout has succeeded, unless the
    /// rollout is a rollback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// Whether the channel has returned to the version that the previous rollout replaced.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_rollback: bool,
    /// The rollout's state: `Progressing`, `Waiting`, `Halted` or `Succeeded`.
    pub state: RolloutState,
    #[serde(flatten)]
    pub report: Report,
    /// When Moorage first saw that the channel had moved.
    pub began: Timestamp,
    /// When the rollout last made progress. The deadlines of its waits count from this time.
    pub progressed: Timestamp,
    /// One opaque ID for each Addon that has failed at this version. A failure stays in the list if its Addon
    /// is deleted or leaves the channel.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<String>,
    /// The appliance owner's requests that this status takes into account.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requests: RolloutRequests,
    /// The progress of each wave that has Addons.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waves: Vec<ChannelWave>,
}

impl ChannelRollout {
    /// Returns the version that is known to be good while this rollout has not succeeded.
    pub fn trusted_version(&self) -> &str {
        let is_on_trial = self.state != RolloutState::Succeeded && !self.is_rollback;
        self.from.as_deref().filter(|_| is_on_trial).unwrap_or(&self.version)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChannelWave {
    /// The wave's position in `spec.rollout.waves`, starting at 1. The next two numbers are those of the
    /// remaining tenants and of the owner namespaces.
    pub number: u16,
    /// The wave's state: `Queued`, `AwaitingApproval`, `AwaitingWindow`, `Progressing`, `Soaking`, `Passed`
    /// or `Failed`.
    pub state: WaveState,
    /// The number of Addons in the wave.
    pub addons: u32,
    /// The number of the wave's Addons that are Ready at the new version.
    pub ready: u32,
    /// When the last of the wave's Addons finished the change. The soak counts from this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settled: Option<Timestamp>,
}

/// What the appliance owner has asked of one rollout, with the `moorage offering` commands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutRequests {
    /// The ID of the rollout that the requests are for. They do not apply to a later rollout.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub rollout: String,
    /// The number of the last wave that is approved.
    #[serde(skip_serializing_if = "is_default")]
    pub approved: u16,
    /// The number of the last wave that begins without waiting for a window or for the wave before it.
    #[serde(skip_serializing_if = "is_default")]
    pub approved_now: u16,
    /// Whether the appliance owner has halted the rollout.
    #[serde(skip_serializing_if = "is_default")]
    pub halt: bool,
    /// The IDs of the failures that no longer halt the rollout.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignored_failures: Vec<String>,
    /// Whether Addons that run a later version are downgraded.
    #[serde(skip_serializing_if = "is_default")]
    pub downgrade: bool,
}

impl RolloutRequests {
    /// Returns the latest requests for a channel, which may be for an earlier rollout.
    pub fn of(offering: &impl ResourceExt, channel: &str) -> Self {
        Self::by_channel(offering).remove(channel).unwrap_or_default()
    }

    pub fn annotate(self, offering: &mut impl ResourceExt, channel: &str) {
        let mut all = Self::by_channel(offering);
        all.insert(channel.into(), self);
        offering.annotations_mut().insert(REQUESTS_ANNOTATION.into(), json!(all).to_string());
    }

    fn by_channel(offering: &impl ResourceExt) -> BTreeMap<String, Self> {
        let json = offering.annotations().get(REQUESTS_ANNOTATION);
        json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }
}

/// The record that a channel's rollout has reached an Addon, which may therefore take the new version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Admission {
    pub rollout: String,
    /// Whether the Addon was Ready and Supported at the time. If it was not, a failure says little about the
    /// version.
    pub is_representative: bool,
}

impl Admission {
    /// Returns the Addon's admission to this rollout, if it has one.
    pub fn to(rollout: &ChannelRollout, addon: &impl ResourceExt) -> Option<Self> {
        let admission: Self = serde_json::from_str(addon.annotations().get(ADMISSION_ANNOTATION)?).ok()?;
        (admission.rollout == rollout.id).then_some(admission)
    }

    pub fn annotate(&self, addon: &mut impl ResourceExt) {
        addon.annotations_mut().insert(ADMISSION_ANNOTATION.into(), json!(self).to_string());
    }

    pub fn withdraw(addon: &mut impl ResourceExt) {
        addon.annotations_mut().remove(ADMISSION_ANNOTATION);
    }
}

/// A notice that support for a version ends. Moorage shows it to the version's users, and changes nothing on
/// that date.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Deprecation {
    /// The last day on which the version is supported, such as `2027-06-30`.
    pub date: Date,
    /// What the version's users should do or know.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 512))]
    pub message: String,
}

impl Deprecation {
    /// Returns the notice for the version's users. It is true both before and after the date.
    pub fn notice(&self, version: &str) -> String {
        let Self { date, message } = self;
        let notice = format!("Version {version} is deprecated: its last day of support is {date}. {message}");
        notice.trim_end().into()
    }
}
