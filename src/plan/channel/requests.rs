//! Edits an Offering as the appliance owner's commands ask: move a channel, and approve, halt, resume or roll
//! back its rollout. `operations::channels` calls these functions. Each request names one rollout, so it never
//! applies to a version that the owner has not seen.

use super::next_id;
use crate::{
    api::{ChannelRollout, Offering, RolloutRequests, RolloutState, WaveState},
    plan::addon::resolve,
};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Unknown(#[from] resolve::Error),
    #[error("the channel's latest change has not been reconciled yet; try again in a moment")]
    Unseen,
    #[error("no rollout is under way: the channel is at {0}")]
    NotUnderWay(String),
    #[error("the rollout is halted, and an approval cannot resume it; use `resume` or `rollback`")]
    Halted,
    #[error("the rollout is not halted")]
    NotHalted,
    #[error("no wave waits for approval; pass --now to end a soak, or a wait for a window or for tenants")]
    NotWaiting,
    #[error("the channel has had no other version than {0}; choose one with `promote`")]
    NoEarlierVersion(String),
}

/// Points the channel at a version, and creates the channel if it is new.
pub fn promote(offering: &mut Offering, channel: &str, version: &str) -> Result<(), Refusal> {
    resolve::find_version(&offering.spec, version)?;
    offering.spec.channels.insert(channel.into(), version.into());
    Ok(())
}

/// Lets the next wave begin, and returns its number. With `now`, the wave also waits for no window, and the
/// wave before it neither soaks nor waits for tenants.
pub fn approve(offering: &mut Offering, channel: &str, now: bool) -> Result<u16, Refusal> {
    let (rollout, mut requests) = under_way(offering, channel)?;
    // An earlier request may be about to halt the rollout, or to change which wave is next.
    if observed(offering, channel).is_none() {
        return Err(Refusal::Unseen);
    } else if rollout.state == RolloutState::Halted {
        return Err(Refusal::Halted);
    }
    let mut unpassed = rollout.waves.iter().skip_while(|wave| wave.state == WaveState::Passed);
    let current = unpassed.next().ok_or(Refusal::NotWaiting)?;
    let number = match current.state {
        WaveState::AwaitingApproval => current.number,
        _ if !now => return Err(Refusal::NotWaiting),
        WaveState::AwaitingWindow => current.number,
        _ => unpassed.next().map_or(current.number.saturating_add(1), |next| next.number),
    };
    requests.approved = requests.approved.max(number);
    if now {
        requests.approved_now = requests.approved_now.max(number);
    }
    requests.annotate(offering, channel);
    Ok(number)
}

pub fn halt(offering: &mut Offering, channel: &str) -> Result<(), Refusal> {
    let (_, requests) = under_way(offering, channel)?;
    RolloutRequests { halt: true, ..requests }.annotate(offering, channel);
    Ok(())
}

/// Ends a halt, and returns the number of failures that are ignored from now on. A further failure halts the
/// rollout again.
pub fn resume(offering: &mut Offering, channel: &str) -> Result<usize, Refusal> {
    let (rollout, mut requests) = under_way(offering, channel)?;
    let failures = if rollout.state == RolloutState::Halted { rollout.failures } else { Vec::new() };
    if !requests.halt && failures.is_empty() {
        return Err(Refusal::NotHalted);
    }
    requests.halt = false;
    requests.ignored_failures.retain(|id| !failures.contains(id));
    requests.ignored_failures.extend(failures.iter().cloned());
    requests.annotate(offering, channel);
    Ok(failures.len())
}

/// Points the channel at the version that its latest rollout replaced, and allows the downgrades that this
/// needs. If the channel is back there already, as after a revert in Git, it only allows the downgrades.
pub fn roll_back(offering: &mut Offering, channel: &str) -> Result<String, Refusal> {
    let rollout = latest(offering, channel)?;
    let version = match rollout.from {
        Some(from) if !rollout.is_rollback => from,
        Some(_) => rollout.version,
        None => return Err(Refusal::NoEarlierVersion(rollout.version)),
    };
    promote(offering, channel, &version)?;
    let (_, id) = next_id(offering, channel, &version);
    RolloutRequests { rollout: id, downgrade: true, ..RolloutRequests::default() }
        .annotate(offering, channel);
    Ok(version)
}

/// Returns the channel's rollout, if its status reflects the spec and every request.
pub fn observed<'a>(offering: &'a Offering, channel: &str) -> Option<&'a ChannelRollout> {
    let version = offering.spec.channels.get(channel)?;
    let rollout = offering.rollout(channel)?;
    let requests = RolloutRequests::of(offering, channel);
    let (_, next) = next_id(offering, channel, version);
    let has_unseen_request =
        requests.rollout == next || (requests.rollout == rollout.id && requests != rollout.requests);
    let is_current = rollout.report.observed_generation == offering.metadata.generation;
    (is_current && !has_unseen_request).then_some(rollout)
}

fn latest(offering: &Offering, channel: &str) -> Result<ChannelRollout, Refusal> {
    let version = resolve::find_channel(&offering.spec, channel)?;
    offering.rollout(channel).filter(|rollout| rollout.version == version).cloned().ok_or(Refusal::Unseen)
}

/// Returns the unfinished rollout, and the requests that have been made for it so far.
fn under_way(offering: &Offering, channel: &str) -> Result<(ChannelRollout, RolloutRequests), Refusal> {
    let rollout = latest(offering, channel)?;
    let requests = RolloutRequests::of(offering, channel);
    if requests.rollout == next_id(offering, channel, &rollout.version).1 {
        return Err(Refusal::Unseen);
    } else if rollout.state == RolloutState::Succeeded {
        return Err(Refusal::NotUnderWay(rollout.version));
    }
    let requests = match requests.rollout == rollout.id {
        true => requests,
        false => RolloutRequests { rollout: rollout.id.clone(), ..RolloutRequests::default() },
    };
    Ok((rollout, requests))
}
