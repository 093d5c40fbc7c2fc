//! Decides which Addons get a channel's new version now, by applying the Offering's `spec.rollout`. The waves
//! are evaluated in order, and [`Evaluator::evaluate_wave`] is where a rollout halts.

use std::{collections::BTreeSet, time::Duration};

use jiff::{Timestamp, tz::TimeZone};

use super::members::{AddonProgress, Audience, Member};
use crate::{
    api::{ChannelRollout, ChannelWave, DurationString, RolloutPolicy, Wave, WaveState},
    plan::rollout::waves::Schedule,
    time,
};

/// How long the first Addon must stay Ready before a rollout widens. A container without a readiness probe is
/// Ready for a moment even if it then crashes.
pub const FIRST_SOAK: Duration = Duration::from_secs(10);
/// The most failures that a status lists. A rollout with this many halts, whatever its `maxFailures` is.
const MAX_FAILURES: usize = 1000;

/// One wave with its Addons.
pub struct WaveGroup<'a> {
    pub number: u16,
    pub kind: WaveKind,
    pub wave: Wave,
    zone: TimeZone,
    pub members: Vec<Member<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub enum WaveKind {
    /// One of `spec.rollout.waves`.
    Declared,
    /// The tenants that no declared wave selects.
    RemainingTenants,
    OwnerNamespaces,
}

impl<'a> WaveGroup<'a> {
    /// Sorts the members into waves, and leaves out the waves that have none.
    pub fn all(schedule: &Schedule, members: Vec<Member<'a>>) -> Vec<Self> {
        let declared = schedule.waves.len() - 1;
        let kinds = std::iter::repeat_n(WaveKind::Declared, declared);
        let kinds = kinds.chain([WaveKind::RemainingTenants, WaveKind::OwnerNamespaces]);
        let waves = schedule.waves.iter().chain(schedule.waves.last());
        let mut groups: Vec<_> = (1..)
            .zip(kinds.zip(waves))
            .map(|(number, (kind, (wave, _, zone)))| Self {
                number,
                kind,
                wave: wave.clone(),
                zone: zone.clone(),
                members: Vec::new(),
            })
            .collect();
        for member in members {
            let index = match member.audience {
                Audience::Tenant(labels) => usize::from(schedule.wave_of(labels)) - 1,
                Audience::Other => declared,
                Audience::Owner => declared + 1,
            };
            groups[index].members.push(member);
        }
        groups.retain(|group| !group.members.is_empty());
        groups.iter_mut().for_each(|group| group.members.sort_by_cached_key(Member::admission_order));
        groups
    }

    pub fn at(&self, progress: AddonProgress) -> impl Iterator<Item = &Member<'a>> {
        self.members.iter().filter(move |one| one.progress == progress)
    }

    fn has(&self, progress: AddonProgress) -> bool {
        self.at(progress).next().is_some()
    }

    fn waiting(&self) -> impl Iterator<Item = &Member<'a>> {
        self.members.iter().filter(|one| one.is_waiting())
    }

    fn is_settled(&self, skips_delays: bool) -> bool {
        !self.has(AddonProgress::Queued)
            && !self.has(AddonProgress::Changing)
            && (skips_delays || !self.has(AddonProgress::Delayed))
    }

    fn status(&self, state: WaveState, settled: Option<Timestamp>) -> ChannelWave {
        let count = |number: usize| number.try_into().unwrap_or(u32::MAX);
        ChannelWave {
            number: self.number,
            state,
            addons: count(self.members.len()),
            ready: count(self.at(AddonProgress::Ready).count()),
            settled,
        }
    }
}

/// Why a wave has not passed.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    Failures(usize),
    HaltedByOwner,
    Approval,
    Window(jiff::Zoned),
    Addons,
    /// No Addon has tried the version, and those of this wave cannot.
    BlockedAddons,
    Soak(Timestamp),
}

impl Wait {
    fn wave_state(&self) -> WaveState {
        match self {
            Self::Failures(_) => WaveState::Failed,
            Self::HaltedByOwner => WaveState::Queued,
            Self::Approval => WaveState::AwaitingApproval,
            Self::Window(_) => WaveState::AwaitingWindow,
            Self::Addons | Self::BlockedAddons => WaveState::Progressing,
            Self::Soak(_) => WaveState::Soaking,
        }
    }
}

/// The result of [`evaluate`].
#[derive(Default)]
pub struct Evaluation<'g, 'a> {
    pub waves: Vec<ChannelWave>,
    /// The first wave that has not passed, and why. The rollout has succeeded if there is none.
    pub wait: Option<(&'g WaveGroup<'a>, Wait)>,
    pub admitted: Vec<&'g Member<'a>>,
    pub failures: BTreeSet<String>,
    /// When the result changes although no object does.
    pub due: Option<Timestamp>,
}

/// The state that is carried from one wave to the next.
struct Evaluator<'g, 'a> {
    policy: &'g RolloutPolicy,
    schedule: &'g Schedule,
    rollout: &'g ChannelRollout,
    groups: &'g [WaveGroup<'a>],
    now: Timestamp,
    /// Since when each Addon of the waves so far has been Ready at the new version.
    successes: Vec<Timestamp>,
    result: Evaluation<'g, 'a>,
}

pub fn evaluate<'g, 'a>(
    policy: &'g RolloutPolicy,
    schedule: &'g Schedule,
    rollout: &'g ChannelRollout,
    groups: &'g [WaveGroup<'a>],
    now: Timestamp,
) -> Evaluation<'g, 'a> {
    // A tenant that pins or deletes its failed Addon has not shown that the version works, so only a success
    // clears a failure.
    let mut failures: BTreeSet<_> = rollout.failures.iter().cloned().collect();
    if !failures.is_empty() {
        let recovered = groups.iter().flat_map(|group| group.at(AddonProgress::Ready)).map(Member::opaque_id);
        for id in recovered.chain(rollout.requests.ignored_failures.iter().cloned()) {
            failures.remove(&id);
        }
    }
    let result = Evaluation { failures, ..Evaluation::default() };
    let mut evaluator = Evaluator { policy, schedule, rollout, groups, now, successes: Vec::new(), result };
    let failed = groups.iter().flat_map(|group| group.at(AddonProgress::Failed));
    evaluator.record_failures(failed.filter(|one| one.is_representative()));
    for (index, group) in groups.iter().enumerate() {
        let status = evaluator.status_of(group, &groups[index + 1..]);
        evaluator.result.waves.push(status);
    }
    evaluator.result
}

/// Returns whether this many failures halt a rollout.
pub fn is_over_budget(policy: &RolloutPolicy, failures: usize) -> bool {
    failures > usize::from(policy.max_failures) || failures >= MAX_FAILURES
}

impl<'g, 'a> Evaluator<'g, 'a> {
    fn status_of(&mut self, group: &'g WaveGroup<'a>, later: &[WaveGroup<'a>]) -> ChannelWave {
        let earlier = self.rollout.waves.iter().find(|wave| wave.number == group.number);
        let since = earlier.and_then(|wave| wave.settled);
        let has_passed = || self.is_done(group);
        if self.result.wait.is_some() {
            return group.status(if has_passed() { WaveState::Passed } else { WaveState::Queued }, since);
        } else if self.halt().is_some() && !later.is_empty() && has_passed() {
            // The halt is reported for the wave that it has stopped.
            return group.status(WaveState::Passed, since);
        }
        // Once a later wave has begun, an Addon that becomes unready again delays it, but needs no second
        // soak.
        let has_later_begun = later.iter().flat_map(|next| &next.members).any(|one| one.admission.is_some());
        let (wait, settled) = match self.evaluate_wave(group, later) {
            Err(wait) => (Some(wait), since.filter(|_| has_later_begun)),
            Ok(()) => {
                let settled = since.unwrap_or(self.now);
                (self.soak(group, later, settled), Some(settled))
            }
        };
        let status = group.status(wait.as_ref().map_or(WaveState::Passed, Wait::wave_state), settled);
        self.result.wait = wait.map(|wait| (group, wait));
        status
    }

    /// Returns whether the wave has no Addon left to change, and no failure that counts.
    fn is_done(&self, group: &WaveGroup<'_>) -> bool {
        let counts = |one: &Member<'_>| self.result.failures.contains(&one.opaque_id());
        group.is_settled(false)
            && group.waiting().next().is_none()
            && !group.at(AddonProgress::Failed).any(counts)
    }

    fn halt(&self) -> Option<Wait> {
        let failures = self.result.failures.len();
        match is_over_budget(self.policy, failures) {
            true => Some(Wait::Failures(failures)),
            false => self.rollout.requests.halt.then_some(Wait::HaltedByOwner),
        }
    }

    /// Admits what it can of a wave whose earlier waves have passed. Succeeds if only the soak is left.
    fn evaluate_wave(&mut self, group: &'g WaveGroup<'a>, later: &[WaveGroup<'a>]) -> Result<(), Wait> {
        self.successes.extend(group.members.iter().filter_map(Member::ready_since));
        self.halt().map_or(Ok(()), Err)?;
        if self.successes.is_empty() && !group.has(AddonProgress::Changing) {
            self.require_no_failure(group)?;
        }
        if group.waiting().next().is_some() {
            self.require_open(group)?;
            let slots = self.free_slots(group);
            self.result.admitted.extend(group.at(AddonProgress::Queued).take(slots));
        }
        if !group.is_settled(self.is_skipped(group)) {
            return Err(Wait::Addons);
        } else if self.successes.is_empty() {
            self.require_no_untried_release(group, later)?;
        }
        // These Addons change when their tenants or clusters let them, which nothing needs to wait for.
        self.result.admitted.extend(group.waiting());
        Ok(())
    }

    fn record_failures(&mut self, failed: impl Iterator<Item = &'g Member<'a>>) {
        let ids =
            failed.map(Member::opaque_id).filter(|id| !self.rollout.requests.ignored_failures.contains(id));
        let room = MAX_FAILURES.saturating_sub(self.result.failures.len());
        let new: Vec<_> = ids.filter(|id| !self.result.failures.contains(id)).take(room).collect();
        self.result.failures.extend(new);
    }

    /// Returns whether the appliance owner has asked for the next wave to begin at once.
    fn is_skipped(&self, group: &WaveGroup<'_>) -> bool {
        self.rollout.requests.approved_now > group.number
    }

    fn require_open(&mut self, group: &WaveGroup<'_>) -> Result<(), Wait> {
        let requests = &self.rollout.requests;
        if group.wave.approval && requests.approved < group.number {
            return Err(Wait::Approval);
        }
        match self.schedule.next_opening(&group.zone, self.now) {
            Some(opening) if requests.approved_now < group.number => {
                self.result.due = Some(opening);
                Err(Wait::Window(opening.to_zoned(group.zone.clone())))
            }
            _ => Ok(()),
        }
    }

    /// Returns how many more of the wave's Addons may begin to change.
    ///
    /// A declared wave changes all at once. The other waves begin with one Addon, and each success allows one
    /// more at a time, so the number doubles with each round.
    fn free_slots(&mut self, group: &WaveGroup<'_>) -> usize {
        let changing = |one: &WaveGroup<'_>| {
            let delayed = if self.is_skipped(one) { 0 } else { one.at(AddonProgress::Delayed).count() };
            one.at(AddonProgress::Changing).count() + delayed
        };
        let changing: usize = self.groups.iter().filter(|one| one.number <= group.number).map(changing).sum();
        let first_soak_ends = self.successes.iter().min().map(|since| time::later(*since, FIRST_SOAK));
        let limit = match (group.kind, first_soak_ends) {
            (WaveKind::Declared, _) => usize::MAX,
            (_, Some(end)) if end > self.now => {
                self.result.due = Some(end);
                0
            }
            _ => 1 + self.successes.len(),
        };
        self.policy.max_parallel.map_or(limit, |most| limit.min(most.into())).saturating_sub(changing)
    }

    /// Fails if any attempt has failed. This is for when none has succeeded, so even those count that are within
    /// `maxFailures` or not representative.
    fn require_no_failure(&mut self, group: &'g WaveGroup<'a>) -> Result<(), Wait> {
        self.record_failures(group.members.iter().filter(|one| one.has_tried_in_vain()));
        match self.result.failures.len() {
            0 => Ok(()),
            failures => Err(Wait::Failures(failures)),
        }
    }

    /// Fails if going on from a settled wave would give several Addons a version that none has tried.
    fn require_no_untried_release(&self, group: &WaveGroup<'_>, later: &[WaveGroup<'_>]) -> Result<(), Wait> {
        let blocked = group.at(AddonProgress::Blocked).count();
        let after_them = later.iter().flat_map(WaveGroup::waiting).count();
        // Customized Addons do not change when they are admitted, and a wave that widens tries the version itself.
        let is_next_declared = later.first().is_some_and(|next| next.kind == WaveKind::Declared);
        let is_untried = blocked > 0 || (group.has(AddonProgress::AwaitingAcceptance) && is_next_declared);
        let would_release_many = is_untried && blocked + after_them > 1;
        if would_release_many && !self.is_skipped(group) { Err(Wait::BlockedAddons) } else { Ok(()) }
    }

    fn soak(&mut self, group: &WaveGroup<'_>, later: &[WaveGroup<'_>], settled: Timestamp) -> Option<Wait> {
        let until = time::later(settled, group.wave.soak.as_ref().map(DurationString::duration)?);
        let protects_others = later.iter().any(|next| next.waiting().next().is_some());
        (protects_others && until > self.now && !self.is_skipped(group)).then(|| {
            self.result.due = Some(until);
            Wait::Soak(until)
        })
    }
}
