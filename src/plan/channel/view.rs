//! Lists the Addons of a channel's rollout in their waves, both to preview a rollout and to watch one. It
//! names tenants, so only the appliance owner may see it.

use jiff::Timestamp;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    WaveKind, Waves, advance,
    members::{AddonProgress, Follower, Member},
};
use crate::api::{ChannelRollout, Offering, Reported, Wave, WaveState};

/// The rollout of one channel, with the Addons that it affects.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChannelView {
    pub channel: String,
    pub rollout: ChannelRollout,
    pub waves: Vec<WaveView>,
    /// The number of the offering's Addons that are pinned to a version, and so are not affected.
    pub pinned: usize,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WaveView {
    pub number: u16,
    pub kind: WaveKind,
    pub state: WaveState,
    #[serde(flatten)]
    pub wave: Wave,
    /// The wave's Addons. Those that are queued are in the order in which they get the version.
    pub addons: Vec<AddonView>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AddonView {
    pub namespace: String,
    pub name: String,
    /// The versions that are deployed on the Addon's clusters, separated by commas.
    pub running: String,
    pub progress: AddonProgress,
    /// The Addon's own status message.
    pub message: String,
}

impl ChannelView {
    /// Describes the rollout of `version` as the controller would see it now. The Offering may have edits that
    /// are not stored.
    pub fn of(
        offering: &Offering,
        channel: &str,
        version: &str,
        followers: &[Follower<'_>],
        now: Timestamp,
    ) -> Self {
        let rollout = advance(offering, channel, version, followers, now).rollout;
        // A mistake in the Offering is in the rollout's message, and leaves no waves to show.
        let groups =
            Waves::of(offering, channel, &rollout, followers).map(|all| all.groups).unwrap_or_default();
        let waves = groups.into_iter().map(|group| {
            let status = rollout.waves.iter().find(|wave| wave.number == group.number);
            WaveView {
                number: group.number,
                kind: group.kind,
                state: status.map_or(WaveState::Passed, |wave| wave.state),
                addons: group.members.iter().map(AddonView::of).collect(),
                wave: group.wave,
            }
        });
        let waves = waves.collect();
        let pinned =
            followers.iter().filter(|one| one.addon.spec.version.is_some() && !one.addon.is_leaving());
        Self { channel: channel.into(), rollout, waves, pinned: pinned.count() }
    }
}

impl AddonView {
    fn of(member: &Member<'_>) -> Self {
        let addon = member.addon;
        Self {
            namespace: addon.namespace().unwrap_or_default(),
            name: addon.name_any(),
            running: addon
                .status
                .as_ref()
                .map(|status| status.fleet_status.running.clone())
                .unwrap_or_default(),
            progress: member.progress,
            message: addon.latest_report().message,
        }
    }
}
