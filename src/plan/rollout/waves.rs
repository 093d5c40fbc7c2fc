//! Decides which clusters may begin a change now, by applying `spec.rollout`: waves, soaks, approvals,
//! windows, `maxParallel` and `maxFailures`. Both rollouts and removals call [`advance`].
//! `WaveEvaluator::evaluate_wave` is where a rollout halts.

use std::{collections::BTreeMap, time::Duration};

use jiff::{Timestamp, tz::TimeZone};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};

use crate::{
    api::{
        APPROVE_ANNOTATION, Cluster, DurationString, HURRY_ANNOTATION, InstallationOwner, Reason, Rollout,
        RolloutPolicy, RolloutState, Wave, WaveState, WaveStatus,
    },
    config::Window,
    plan::outcome::Outcome,
    text::truncated_list,
    time,
};

const APPROVAL_TIMEOUT: Duration = Duration::from_hours(72);
/// How long after its expected end a soak or the wait for a window counts as stuck.
const MARGIN: Duration = Duration::from_mins(10);

/// How far one cluster is in a rollout.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClusterProgress {
    NotStarted,
    InProgress,
    Done,
    Failed,
}

/// One cluster in a rollout.
pub struct Member<'a> {
    pub cluster: &'a Cluster,
    pub progress: ClusterProgress,
    pub is_installed: bool,
    /// Whether this rollout has changed the cluster's Installation.
    pub has_begun: bool,
    /// Whether an attempt is under way on the cluster. It may belong to an earlier rollout.
    pub is_busy: bool,
    pub is_rolling_back: bool,
}

/// The result of [`advance`].
#[derive(Default)]
pub struct WaveDecision {
    /// The clusters that must wait for their wave.
    pub waiting: Vec<String>,
    pub wait: Option<Outcome>,
    pub requeue_after: Option<Duration>,
}

/// A parsed rollout policy. It has one extra wave at the end, for the clusters that no other wave selects.
pub struct Schedule {
    pub waves: Vec<(Wave, Selector, TimeZone)>,
    windows: Vec<Window>,
}

impl Schedule {
    pub fn of(policy: &RolloutPolicy) -> Result<Self, Outcome> {
        let read_wave = |wave: Wave| {
            let selector = Selector::try_from(wave.selector.clone())
                .map_err(|error| format!("a wave's selector: {error}"))?;
            let zone = match wave.time_zone.as_ref().or(policy.time_zone.as_ref()) {
                Some(name) => TimeZone::get(name).map_err(|_| {
                    format!("the appliance's tzdata has no time zone `{name}`; write it like Europe/Berlin")
                })?,
                None => TimeZone::UTC,
            };
            Ok((wave, selector, zone))
        };
        let read = || {
            Ok(Self {
                waves: policy
                    .waves
                    .iter()
                    .cloned()
                    .chain([Wave::default()])
                    .map(read_wave)
                    .collect::<Result<_, String>>()?,
                windows: policy.windows.iter().map(|text| text.parse()).collect::<Result<_, String>>()?,
            })
        };
        read().map_err(|problem: String| {
            Outcome::failed(Reason::InvalidRollout, format!("spec.rollout: {problem}"))
                .with_next_step("Correct it. Until then no cluster is changed.")
        })
    }

    /// Returns the number of the first wave that selects these labels, counting from 1.
    pub fn wave_of(&self, labels: &BTreeMap<String, String>) -> u16 {
        let matching = (1..).zip(&self.waves).find(|(_, (_, selector, _))| selector.matches(labels));
        matching.map_or(1, |(number, _)| number)
    }

    /// Returns when the next window opens, or `None` if a window is open or there are no windows.
    pub fn next_opening(&self, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
        if self.windows.iter().any(|window| window.is_open_in(zone, now)) {
            return None;
        }
        self.windows.iter().filter_map(|window| window.next_opening(zone, now)).min()
    }
}

/// One wave with its clusters.
struct WaveGroup<'a> {
    number: u16,
    wave: &'a Wave,
    zone: &'a TimeZone,
    members: Vec<&'a Member<'a>>,
}

impl WaveGroup<'_> {
    fn clusters_at(&self, progress: ClusterProgress) -> Vec<String> {
        self.members.iter().filter(|one| one.progress == progress).map(|one| one.cluster.name_any()).collect()
    }

    fn has(&self, progress: ClusterProgress) -> bool {
        self.members.iter().any(|one| one.progress == progress)
    }

    fn has_begun(&self) -> bool {
        self.members.iter().any(|one| one.has_begun)
    }

    fn soak(&self) -> Duration {
        self.wave.soak.as_ref().map(DurationString::duration).unwrap_or_default()
    }

    fn is_settled(&self) -> bool {
        !self.has(ClusterProgress::NotStarted) && !self.has(ClusterProgress::InProgress)
    }

    fn describe(&self) -> String {
        let names: Vec<_> = self.members.iter().map(|one| one.cluster.name_any()).collect();
        format!("wave {} ({})", self.number, truncated_list(&names, 3))
    }

    /// Returns the wave's state while an earlier wave has not passed.
    fn idle_state(&self) -> WaveState {
        match (
            self.has(ClusterProgress::InProgress),
            self.has(ClusterProgress::NotStarted),
            self.has(ClusterProgress::Failed),
        ) {
            (true, ..) => WaveState::Progressing,
            (_, true, _) => WaveState::Queued,
            (.., true) => WaveState::Failed,
            _ => WaveState::Passed,
        }
    }
}

/// The state that is carried from one wave to the next while they are evaluated in order.
struct WaveEvaluator<'a> {
    policy: &'a RolloutPolicy,
    schedule: &'a Schedule,
    now: Timestamp,
    /// The last wave that has been approved.
    approved: u16,
    /// The last wave that has been approved with `--now`.
    approved_now: u16,
    approve_command: String,
    /// The wait for an Application's `before` checks, or for a halted channel. No cluster may begin while
    /// there is one.
    outside_wait: Option<Outcome>,
    /// How many more clusters may begin to change.
    free_slots: usize,
    failed: Vec<String>,
    /// Whether the change is Ready on any cluster of the waves so far.
    is_proven: bool,
    admitted: Vec<String>,
    decision: WaveDecision,
}

/// Updates the rollout's state and waves, and returns the clusters that have to wait.
pub fn advance(
    owner: &impl InstallationOwner,
    rollout: &mut Rollout,
    members: &[Member<'_>],
    outside_wait: Option<Outcome>,
    now: Timestamp,
) -> Result<WaveDecision, Outcome> {
    let policy = &owner.delivery_spec().rollout;
    let schedule = Schedule::of(policy)?;
    // A cluster that joins after the rollout has succeeded gets the change at once. A cluster whose upgrade
    // is no longer refused reopens the rollout, and so waits for its window.
    let has_outdated_cluster =
        members.iter().any(|one| one.is_installed && one.progress == ClusterProgress::NotStarted);
    if (rollout.state == RolloutState::Succeeded && !has_outdated_cluster) || members.is_empty() {
        return Ok(WaveDecision::default());
    }
    let groups = (1..).zip(&schedule.waves).map(|(number, (wave, _, zone))| {
        let members = members.iter().filter(|one| schedule.wave_of(one.cluster.labels()) == number).collect();
        WaveGroup { number, wave, zone, members }
    });
    let groups: Vec<_> = groups.filter(|group| !group.members.is_empty()).collect();
    let changing =
        members.iter().filter(|one| one.progress == ClusterProgress::InProgress || one.is_busy).count();
    let mut evaluator = WaveEvaluator {
        policy,
        schedule: &schedule,
        now,
        approved: last_wave_in(APPROVE_ANNOTATION, owner, rollout),
        approved_now: last_wave_in(HURRY_ANNOTATION, owner, rollout),
        approve_command: approve_command(owner),
        outside_wait,
        free_slots: policy.max_parallel.map_or(usize::MAX, usize::from).saturating_sub(changing),
        failed: Vec::new(),
        is_proven: false,
        admitted: Vec::new(),
        decision: WaveDecision::default(),
    };
    rollout.waves = evaluator.evaluate_all(&groups, &rollout.waves);
    rollout.state =
        match rollout.waves.iter().map(|wave| wave.state).find(|state| *state != WaveState::Passed) {
            None => RolloutState::Succeeded,
            Some(WaveState::Failed) => RolloutState::Halted,
            Some(WaveState::Progressing) => RolloutState::Progressing,
            Some(_) => RolloutState::Waiting,
        };
    let has_ended = matches!(rollout.state, RolloutState::Succeeded | RolloutState::Halted);
    let halted_since = rollout.ended.filter(|_| rollout.state == RolloutState::Halted);
    rollout.ended = has_ended.then(|| halted_since.unwrap_or(now));
    rollout.failed = evaluator.failed;
    let behind = groups.iter().flat_map(|group| group.clusters_at(ClusterProgress::NotStarted));
    Ok(WaveDecision {
        waiting: behind.filter(|name| !evaluator.admitted.contains(name)).collect(),
        ..evaluator.decision
    })
}

/// Returns the wave of this rollout that an annotation names, or 0.
pub fn last_wave_in(annotation: &str, owner: &impl InstallationOwner, rollout: &Rollout) -> u16 {
    let named = owner.annotations().get(annotation).and_then(|text| text.split_once('/'));
    named.filter(|(id, _)| *id == rollout.id).and_then(|(_, wave)| wave.parse().ok()).unwrap_or(0)
}

pub fn approval_timeout(policy: &RolloutPolicy) -> Duration {
    policy.approval_timeout.as_ref().map_or(APPROVAL_TIMEOUT, DurationString::duration)
}

fn approve_command<P: InstallationOwner>(owner: &P) -> String {
    let namespace = owner.namespace().filter(|namespace| namespace != "default");
    let flag = namespace.map(|namespace| format!(" -n {namespace}")).unwrap_or_default();
    format!("moorage {} approve {}{flag}", P::KIND.noun(), owner.name_any())
}

impl WaveEvaluator<'_> {
    fn evaluate_all(&mut self, groups: &[WaveGroup<'_>], before: &[WaveStatus]) -> Vec<WaveStatus> {
        let mut waves = Vec::<WaveStatus>::new();
        for (index, group) in groups.iter().enumerate() {
            let earlier = before.iter().find(|wave| wave.number == group.number);
            // The time during which the wave was failed does not count towards its soak.
            let since = earlier.filter(|wave| wave.state != WaveState::Failed).and_then(|wave| wave.settled);
            let settled = group.is_settled().then(|| since.unwrap_or(self.now));
            let later = &groups[index + 1..];
            // Once a later wave has begun, a cluster that becomes unready again delays it, but needs no
            // second soak.
            let soaked = since.filter(|since| {
                time::later(*since, group.soak()) <= self.now && later.iter().any(WaveGroup::has_begun)
            });
            let state = match waves.iter().all(|wave| wave.state == WaveState::Passed) {
                true => self.evaluate_wave(group, later, settled),
                false => group.idle_state(),
            };
            waves.push(WaveStatus {
                number: group.number,
                state,
                clusters: group.members.iter().map(|one| one.cluster.name_any()).collect(),
                ready: group.clusters_at(ClusterProgress::Done).len().try_into().unwrap_or_default(),
                settled: settled.or(soaked).filter(|_| state != WaveState::Failed),
            });
        }
        waves
    }

    /// Returns the state of a wave whose earlier waves have all passed. `Failed` halts the rollout.
    fn evaluate_wave(
        &mut self,
        group: &WaveGroup<'_>,
        later: &[WaveGroup<'_>],
        settled: Option<Timestamp>,
    ) -> WaveState {
        self.failed.extend(group.clusters_at(ClusterProgress::Failed));
        self.is_proven |= group.has(ClusterProgress::Done);
        let budget = usize::from(self.policy.max_failures);
        let is_over_budget = self.failed.len() > budget;
        let rolling_back = group
            .members
            .iter()
            .filter(|one| one.progress == ClusterProgress::InProgress && one.is_rolling_back)
            .count();
        let protects_others = later.iter().any(|next| next.has(ClusterProgress::NotStarted));
        // Without a policy, clusters are independent of each other.
        let has_policy = *self.policy != RolloutPolicy::default();
        let state = match settled {
            _ if has_policy && is_over_budget => WaveState::Failed,
            // A cluster that is rolling back has failed, although it reports that only when the rollback
            // ends.
            None if has_policy && self.failed.len() + rolling_back > budget => WaveState::Progressing,
            None => self.admit(group),
            Some(_) if !protects_others => WaveState::Passed,
            // A change stops if all canaries have failed, even within `maxFailures`.
            Some(_) if !self.is_proven => WaveState::Failed,
            Some(since) => self.wait_for_soak(group, since),
        };
        if is_over_budget { WaveState::Failed } else { state }
    }

    /// Admits as many of the wave's clusters as `maxParallel` allows, unless the wave waits for approval, a
    /// window, an Application or a channel.
    fn admit(&mut self, group: &WaveGroup<'_>) -> WaveState {
        let wave = group.describe();
        let command = &self.approve_command;
        let may_wait = group.has(ClusterProgress::NotStarted);
        let opening = self
            .schedule
            .next_opening(group.zone, self.now)
            .filter(|_| may_wait && self.approved_now < group.number);
        let (state, wait) = if may_wait && group.wave.approval && self.approved < group.number {
            let timeout = approval_timeout(self.policy);
            let wait =
                Outcome::pending(Reason::WaitingForApproval, format!("{wave} waits for approval"), timeout);
            (WaveState::AwaitingApproval, wait.with_next_step(format!("Run `{command}`.")))
        } else if let Some(opening) = opening {
            self.decision.requeue_after = Some(time::between(self.now, opening));
            let time = opening.to_zoned(group.zone.clone()).strftime("%a %F %R %Z");
            let wait = Outcome::pending(
                Reason::WaitingForWindow,
                format!("{wave} waits for the window at {time}"),
                MARGIN,
            );
            let wait = Outcome { deadline: Some(time::later(opening, MARGIN)), ..wait };
            (
                WaveState::AwaitingWindow,
                wait.with_next_step(format!("Let it wait, or run `{command} --now`.")),
            )
        } else if let Some(outside_wait) = self.outside_wait.take().filter(|_| may_wait) {
            (WaveState::Queued, outside_wait)
        } else {
            let behind =
                group.members.iter().copied().filter(|one| one.progress == ClusterProgress::NotStarted);
            // A cluster that is busy with an earlier change already counts towards `maxParallel`.
            let (busy, idle): (Vec<_>, Vec<_>) = behind.partition(|one| one.is_busy);
            self.admitted.extend(
                busy.iter().chain(idle.iter().take(self.free_slots)).map(|one| one.cluster.name_any()),
            );
            return WaveState::Progressing;
        };
        self.decision.wait = Some(wait);
        state
    }

    fn wait_for_soak(&mut self, group: &WaveGroup<'_>, since: Timestamp) -> WaveState {
        let until = time::later(since, group.soak());
        if until <= self.now || self.approved_now > group.number {
            return WaveState::Passed;
        }
        self.decision.requeue_after = Some(time::between(self.now, until));
        let wait = Outcome::progressing(
            Reason::Soaking,
            format!("{} soaks until {until}", group.describe()),
            MARGIN,
        );
        let wait = Outcome { deadline: Some(time::later(until, MARGIN)), ..wait };
        self.decision.wait =
            Some(wait.with_next_step(format!("Let it soak, or run `{} --now`.", self.approve_command)));
        WaveState::Soaking
    }
}
