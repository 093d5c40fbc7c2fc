//! Decides how a channel's new version reaches the Addons that follow the channel. The Offering controller
//! calls [`advance`], stores the rollout in the Offering's status, and writes an [`Admission`] on each Addon
//! whose turn has come. That Addon then takes the version to its clusters by its own rollout.
//!
//! | Decision | Where it is made |
//! | --- | --- |
//! | Does a new rollout begin, and is it a rollback? | `current_rollout` |
//! | Which Addons take part, and does one count as failed? | [`members`] |
//! | Does a wave begin, widen, soak, or halt the rollout? | `waves::evaluate` |
//! | Which version does an Addon have until its turn? | [`channel_version`](super::addon::channel_version) |
//! | What do `approve`, `halt`, `resume` and `rollback` change? | [`requests`] |
//!
//! `summary` words the status, and [`view`] lists the Addons for the appliance owner.

pub mod members;
pub mod requests;
mod summary;
#[cfg(test)]
mod tests;
pub mod view;
mod waves;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kube::ResourceExt;

use self::{
    members::{AddonProgress, Direction, Follower, Member},
    waves::{Evaluation, Wait, WaveGroup},
};
pub use self::{summary::Channel, waves::WaveKind};
use super::{
    addon::{channel_version::delivered, resolve},
    outcome::Outcome,
    rollout::waves::Schedule,
};
use crate::{
    api::{
        self, Addon, Admission, ChannelRollout, FORCE_ONCE_ANNOTATION, Offering, OfferingStatus, Phase,
        Report, RolloutPolicy, RolloutRequests, RolloutState,
    },
    crypto::digest::Digest,
};

/// The result of [`advance`].
pub struct Decision<'a> {
    pub rollout: ChannelRollout,
    /// The Addons whose admission changes, each as it is stored and as it is to be.
    pub edits: Vec<(&'a Addon, Addon)>,
    /// When the decision changes although no object does.
    pub due: Option<Timestamp>,
}

/// Advances the rollout of `version` to one channel. `followers` are all Addons of the offering.
pub fn advance<'a>(
    offering: &Offering,
    channel: &str,
    version: &str,
    followers: &[Follower<'a>],
    now: Timestamp,
) -> Decision<'a> {
    let rollout = current_rollout(offering, channel, version, followers, now);
    let mut decision = Decision { rollout, edits: Vec::new(), due: None };
    let outcome = match decision.rollout.state {
        RolloutState::Succeeded => None,
        _ => Some(decision.advance(offering, channel, followers, now).unwrap_or_else(|mistake| {
            decision.rollout.state = RolloutState::Halted;
            Outcome { message: format!("{channel}: {}", mistake.message), ..mistake }
        })),
    };
    let report = &mut decision.rollout.report;
    if let Some(outcome) = outcome {
        *report = report_of(outcome, Some(report), offering, now);
    }
    report.observed_generation = offering.metadata.generation;
    decision
}

/// Returns the Offering's status, which reports the channel that needs the most attention.
pub fn status(
    offering: &Offering,
    channels: BTreeMap<String, ChannelRollout>,
    now: Timestamp,
) -> OfferingStatus {
    let unsettled =
        channels.values().map(|rollout| &rollout.report).filter(|one| one.phase() != Phase::Ready);
    let report =
        unsettled.min_by_key(|report| report.phase() != Phase::Failed).cloned().unwrap_or_else(|| {
            let previous = offering.status.as_ref().map(|status| &status.report);
            report_of(Outcome::ready("no rollout is under way"), previous, offering, now)
        });
    OfferingStatus { report, channels }
}

/// Returns a report without conditions. An Offering is usable as soon as it is stored, so tools that wait for
/// conditions must not wait for a rollout, which may take days.
fn report_of(outcome: Outcome, previous: Option<&Report>, offering: &Offering, now: Timestamp) -> Report {
    Report { conditions: Vec::new(), ..outcome.into_report(previous, offering.metadata.generation, now) }
}

/// Returns the id of the rollout that would follow the channel's latest one. It is not random, so that a
/// command can name the rollout that it is about to cause.
fn next_id(offering: &Offering, channel: &str, version: &str) -> (i64, String) {
    let number = offering.rollout(channel).map_or(1, |last| last.number.saturating_add(1));
    let uid = api::original_uid(&offering.metadata);
    (number, format!("{number}-{:.8}", Digest::of(format!("{uid}/{channel}/{number}/{version}")).short()))
}

/// Returns the stored rollout with the latest requests. A new rollout begins if the channel has moved, or if
/// the requests are for the next rollout.
fn current_rollout(
    offering: &Offering,
    channel: &str,
    version: &str,
    followers: &[Follower<'_>],
    now: Timestamp,
) -> ChannelRollout {
    let requests = RolloutRequests::of(offering, channel);
    let requests_for = |id: &str| if requests.rollout == id { requests.clone() } else { Default::default() };
    let (number, id) = next_id(offering, channel, version);
    let (from, is_rollback) = match offering.rollout(channel) {
        Some(last) if last.version == version && requests.rollout != id => {
            return ChannelRollout { requests: requests_for(&last.id), ..last.clone() };
        }
        Some(last) if last.version == version => (last.from.clone(), last.is_rollback),
        Some(last) if last.from.as_deref() == Some(version) && !last.is_rollback => {
            (Some(last.version.clone()), true)
        }
        Some(last) => (Some(last.trusted_version().into()), false),
        None => (version_before(channel, version, followers), false),
    };
    // An Offering that has no status yet may have been at this version for a long time. The few Addons that are
    // behind still need a rollout, but a rollback must not take all the others to their version.
    let is_usual = offering.rollout(channel).is_none() && from.as_deref() == Some(version);
    let is_established = is_usual && !followers.iter().any(|one| one.would_upgrade(channel, version));
    let rollout = ChannelRollout {
        requests: requests_for(&id),
        id,
        number,
        version: version.into(),
        from: from.filter(|_| !is_usual),
        is_rollback,
        state: RolloutState::Progressing,
        report: Report::default(),
        began: now,
        progressed: now,
        failures: Vec::new(),
        waves: Vec::new(),
    };
    if !is_established {
        return rollout;
    }
    let outcome = Channel { offering: &offering.name_any(), name: channel }.succeeded(&rollout, 0);
    ChannelRollout {
        state: RolloutState::Succeeded,
        report: report_of(outcome, None, offering, now),
        ..rollout
    }
}

/// Returns the version that a channel without a stored rollout has had. That is `version` itself if it is the most
/// common one, and more Addons have it than would upgrade to it. Otherwise those that would upgrade decide it.
fn version_before(channel: &str, version: &str, followers: &[Follower<'_>]) -> Option<String> {
    let upgrading = followers.iter().filter(|one| one.would_upgrade(channel, version));
    let (usual, count) = most_common_version(channel, followers.iter())?;
    if usual == version && count > upgrading.clone().count() {
        return Some(usual);
    }
    Some(most_common_version(channel, upgrading).map_or(usual, |(old, _)| old))
}

/// Returns the version that most of these Addons have, and how many have it.
fn most_common_version<'a>(
    channel: &str,
    followers: impl Iterator<Item = &'a Follower<'a>>,
) -> Option<(String, usize)> {
    let mut counts = BTreeMap::<_, usize>::new();
    for package in followers.filter_map(|one| delivered(channel, &one.installations)) {
        *counts.entry(&package.version).or_default() += 1;
    }
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(version, count)| (version.clone(), count))
}

/// The policy of a rollout, and its Addons in their waves.
struct Waves<'a> {
    policy: RolloutPolicy,
    schedule: Schedule,
    groups: Vec<WaveGroup<'a>>,
}

impl<'a> Waves<'a> {
    fn of(
        offering: &Offering,
        channel: &str,
        rollout: &ChannelRollout,
        followers: &[Follower<'a>],
    ) -> Result<Self, Outcome> {
        resolve::find_version(&offering.spec, &rollout.version)?;
        // A rollback is urgent and its version is known, so it waits for no approval, soak or window.
        let policy =
            if rollout.is_rollback { RolloutPolicy::default() } else { offering.spec.rollout.clone() };
        let schedule = Schedule::of(&policy)?;
        let members = followers.iter().filter_map(|one| Member::of(one, &offering.spec, channel, rollout));
        let groups = WaveGroup::all(&schedule, members.collect());
        Ok(Self { policy, schedule, groups })
    }

    fn members(&self) -> impl Iterator<Item = &Member<'a>> {
        self.groups.iter().flat_map(|group| &group.members)
    }
}

impl<'a> Decision<'a> {
    /// Updates a rollout that has not succeeded, and returns its outcome. Fails if the Offering has a mistake.
    fn advance(
        &mut self,
        offering: &Offering,
        channel: &str,
        followers: &[Follower<'a>],
        now: Timestamp,
    ) -> Result<Outcome, Outcome> {
        let stored = self.rollout.clone();
        let all = Waves::of(offering, channel, &stored, followers)?;
        let Evaluation { waves, wait, admitted, failures, due } =
            waves::evaluate(&all.policy, &all.schedule, &stored, &all.groups, now);
        // The failed Addons may all have left the channel, so that there is no wave to fail.
        let has_failed_without_waves = waves.is_empty() && !failures.is_empty();
        let state = match wait.as_ref().map(|(_, wait)| wait) {
            Some(Wait::Failures(_) | Wait::HaltedByOwner) => RolloutState::Halted,
            Some(Wait::Addons) => RolloutState::Progressing,
            Some(_) => RolloutState::Waiting,
            None if has_failed_without_waves => RolloutState::Halted,
            None => RolloutState::Succeeded,
        };
        self.edits = edits(&all, admitted, &failures, &stored, state);
        self.due = due;
        // An Addon that stays behind takes the version of a rollout that has succeeded, but an Addon that goes
        // back does so only when it is admitted. So success waits until all admissions are stored.
        let state = if state == RolloutState::Succeeded && !self.edits.is_empty() {
            RolloutState::Progressing
        } else {
            state
        };
        let has_progressed = (state, &waves) != (stored.state, &stored.waves);
        self.rollout = ChannelRollout {
            state,
            waves,
            failures: failures.into_iter().collect(),
            progressed: if has_progressed { now } else { stored.progressed },
            ..stored.clone()
        };

        let channel = Channel { offering: &offering.name_any(), name: channel };
        let left_out = all.members().filter(|one| one.progress != AddonProgress::Ready).count();
        Ok(match (wait, all.groups.last()) {
            (Some((group, wait)), _) => channel.waiting(&self.rollout, &all.policy, group, &wait),
            _ if has_failed_without_waves => channel.failed(&self.rollout, self.rollout.failures.len()),
            (None, Some(last)) if state != RolloutState::Succeeded => {
                channel.waiting(&self.rollout, &all.policy, last, &Wait::Addons)
            }
            _ => channel.succeeded(&self.rollout, left_out),
        })
    }
}

/// Returns the changes to Addons. `admitted` are those whose turn has come.
fn edits<'a>(
    waves: &Waves<'a>,
    mut admitted: Vec<&Member<'a>>,
    failures: &BTreeSet<String>,
    rollout: &ChannelRollout,
    state: RolloutState,
) -> Vec<(&'a Addon, Addon)> {
    // A rollback that downgrades none of an Addon's clusters cannot do harm, so it does not wait for its turn.
    let is_urgent = |one: &Member<'_>| match one.direction {
        Direction::Upgrade => false,
        Direction::Cancel => rollout.is_rollback,
        Direction::Downgrade => rollout.is_rollback && !rollout.requests.downgrade,
    };
    admitted.retain(|one| state != RolloutState::Halted && !is_urgent(one));
    let urgent = waves.members().filter(|one| one.is_waiting() && is_urgent(one));
    let admissions = urgent.chain(admitted).map(|member| {
        let mut addon = member.addon.clone();
        Admission { rollout: rollout.id.clone(), is_representative: member.is_representative() }
            .annotate(&mut addon);
        if member.direction == Direction::Downgrade && rollout.requests.downgrade {
            addon.spec.user_values.force_version = Some(rollout.version.clone());
            addon.annotations_mut().insert(FORCE_ONCE_ANNOTATION.into(), "true".into());
        }
        (member.addon, addon)
    });
    // An Addon that is still waiting for its own window or approval must not begin after a halt. One that has
    // failed keeps its turn, so that it can clear its failure.
    let has_not_begun = |one: &&Member<'_>| {
        one.admission.is_some()
            && one.direction == Direction::Upgrade
            && one.version != rollout.version
            && one.progress != AddonProgress::Failed
            && !failures.contains(&one.opaque_id())
    };
    let withdrawn =
        waves.members().filter(|_| state == RolloutState::Halted).filter(has_not_begun).map(|member| {
            let mut addon = member.addon.clone();
            Admission::withdraw(&mut addon);
            (member.addon, addon)
        });
    admissions.chain(withdrawn).collect()
}
