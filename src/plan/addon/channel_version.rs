//! Decides which version of its channel an Addon may have while a rollout of that channel is under way.
//! [`resolve`](super::resolve) calls it. An Addon waits unless the rollout has admitted it, so a moved channel
//! changes nothing until the Offering controller has acted.

use std::time::Duration;

use kube::ResourceExt;

use crate::{
    api::{
        Addon, Admission, ChannelRollout, Goal, Installation, Offering, Package, Phase, Reason, Reported,
        RolloutState,
    },
    plan::{outcome::Outcome, versions},
};

/// How long an Addon may wait for a halted rollout before that counts as a failure.
const HALT_TIMEOUT: Duration = Duration::from_hours(72);

/// An Addon's reason to have another version than its channel has.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    /// The version that the Addon has meanwhile.
    pub version: String,
    pub channel: String,
    /// The channel's version.
    pub head: String,
}

impl Hold {
    pub fn notice(&self) -> String {
        let Self { version, channel, head } = self;
        match is_lower(head, version) {
            true => {
                format!("The channel {channel} has gone back to {head}, and this add-on stays at {version}")
            }
            false => format!(
                "Version {head} is being rolled out to the channel {channel}, and has not reached this add-on yet"
            ),
        }
    }
}

pub fn is_lower(version: &str, other: &str) -> bool {
    versions::parse(version).zip(versions::parse(other)).is_some_and(|(version, other)| version < other)
}

pub fn is_managed(installation: &Installation) -> bool {
    matches!(installation.spec.goal, Goal::Managed | Goal::Paused)
}

/// Returns whether going back to `version` is a downgrade. It is none if that was the last good version.
pub fn has_moved_past(installation: &Installation, version: &str) -> bool {
    let Some(status) = &installation.status else { return false };
    status.last_good.as_deref() != Some(version)
        && status.last_good.iter().chain(&status.version).any(|reached| is_lower(version, reached))
}

/// Returns the highest package that the channel has delivered to these Installations of one Addon.
pub fn delivered<'a>(channel: &str, installations: &[&'a Installation]) -> Option<&'a Package> {
    highest_managed(installations).filter(|package| package.channel.as_deref() == Some(channel))
}

fn highest_managed<'a>(installations: &[&'a Installation]) -> Option<&'a Package> {
    let packages = installations.iter().filter(|one| is_managed(one)).map(|one| &one.spec.package);
    packages.max_by_key(|package| versions::parse(&package.version))
}

/// Returns the rollout of the version that the channel has now, if the controller has begun it.
fn current_rollout<'a>(offering: &'a Offering, channel: &str) -> Option<&'a ChannelRollout> {
    offering.rollout(channel).filter(|rollout| offering.spec.channels.get(channel) == Some(&rollout.version))
}

/// Returns the version that the Addon must have instead of its channel's, if there is one.
pub fn hold(addon: &Addon, offering: &Offering, installations: &[&Installation]) -> Option<Hold> {
    let channel = addon.spec.followed_channel()?;
    let head = offering.spec.channels.get(channel)?;
    let rollout = current_rollout(offering, channel);
    if rollout.is_some_and(|rollout| Admission::to(rollout, addon).is_some()) {
        return None;
    }
    let version = match delivered(channel, installations) {
        Some(Package { version, .. }) => {
            let has_succeeded = rollout.is_some_and(|rollout| rollout.state == RolloutState::Succeeded);
            Some(version.as_str()).filter(|version| !has_succeeded || is_lower(head, version))?
        }
        // The Addon is new to the channel. It gets the trusted version, or keeps a later one until its turn.
        None => {
            let trusted = rollout?.trusted_version();
            // An upgrade that has not succeeded is called off, unless it cannot be rolled back.
            let is_ahead = installations.iter().filter(|one| is_managed(one)).any(|one| {
                let package = &one.spec.package;
                has_moved_past(one, trusted)
                    || (package.no_rollback.is_some() && is_lower(trusted, &package.version))
            });
            let version = match highest_managed(installations).map(|package| package.version.as_str()) {
                Some(own) if is_ahead => is_lower(own, head).then_some(own)?,
                _ => trusted,
            };
            offering.spec.version(version).map(|_| version)?
        }
    };
    (version != head).then(|| Hold { version: version.into(), channel: channel.into(), head: head.clone() })
}

/// Returns why an Addon that has taken `version` to some of its clusters must not take it to the others. That
/// is so if the version's rollout has been halted or replaced.
pub fn halt(
    addon: &Addon,
    offering: &Offering,
    version: &str,
    installations: &[&Installation],
) -> Option<Outcome> {
    let channel = addon.spec.followed_channel()?;
    let rollout = offering.rollout(channel)?;
    let is_stopped = rollout.state == RolloutState::Halted || rollout.version != version;
    let is_behind = |one: &&Installation| is_managed(one) && is_lower(&one.spec.package.version, version);
    // The tenant must stay free to repair a cluster on which the version has failed.
    let has_failed = |one: &&Installation| {
        one.spec.package.version == version
            && one.report().is_some_and(|report| report.phase() == Phase::Failed)
    };
    // A channel's first rollout may have replaced no version, and so have none to trust.
    let is_on_trial = is_lower(rollout.trusted_version(), version)
        || (rollout.from.is_none() && rollout.version == version);
    let must_wait = is_stopped
        && is_on_trial
        && installations.iter().any(is_behind)
        && !installations.iter().any(has_failed);
    must_wait.then(|| {
        let message = if rollout.version == version {
            format!("the rollout of {version} to the channel {channel} has stopped")
        } else {
            format!(
                "{version} goes to no further cluster, because the channel {channel} has moved to {}",
                rollout.version
            )
        };
        Outcome::pending(Reason::ChannelHalted, message, HALT_TIMEOUT).with_next_step(format!(
            "Wait for the appliance owner, or continue with `moorage addon upgrade {} --version {version}`.",
            addon.name_any()
        ))
    })
}
