//! Decides which Addons take part in a channel's rollout, and how far each of them is. [`super::advance`]
//! passes the result to `waves`.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    api::{
        self, Addon, Admission, ChannelRollout, Installation, InstallationOwner, Management, OfferingSpec,
        Phase, Reason, Report, Reported, RolloutPolicy, Support, Tenant,
    },
    crypto::digest::Digest,
    plan::addon::channel_version::{delivered, has_moved_past, is_lower, is_managed},
};

/// The reasons for which an Addon cannot try a version, and which say nothing about that version.
const BLOCKING_REASONS: [Reason; 18] = [
    Reason::AnotherCluster,
    Reason::AnotherMaster,
    Reason::BadCredentials,
    Reason::ClusterUnreachable,
    Reason::DependencyCycle,
    Reason::InvalidRollout,
    Reason::InvalidSelector,
    Reason::NoSuchCluster,
    Reason::NotAllowed,
    Reason::NotInCatalog,
    Reason::OverBudget,
    Reason::Restricted,
    Reason::Suspended,
    Reason::ValuesDenied,
    Reason::WaitingForApproval,
    Reason::WaitingForCluster,
    Reason::WaitingForConfirmation,
    Reason::WaitingForValues,
];

/// The waits whose length a tenant chooses, and which the appliance owner may therefore skip.
const DELAYING_REASONS: [Reason; 4] =
    [Reason::Soaking, Reason::WaitingForApplication, Reason::WaitingForDependency, Reason::WaitingForWindow];

/// An Addon of the offering, with the objects around it.
pub struct Follower<'a> {
    pub addon: &'a Addon,
    pub installations: Vec<&'a Installation>,
    pub audience: Audience<'a>,
}

impl Follower<'_> {
    /// Returns whether the Addon would take this version of its channel now, if no rollout held it back.
    pub fn would_upgrade(&self, channel: &str, version: &str) -> bool {
        self.addon.spec.followed_channel() == Some(channel)
            && self.addon.delivery_spec().management == Management::Managed
            && !needs_acceptance(self.addon, version)
            && delivered(channel, &self.installations).is_some_and(|old| is_lower(&old.version, version))
    }
}

/// Whose namespace an Addon is in.
#[derive(Clone, Copy)]
pub enum Audience<'a> {
    /// A tenant, with the labels of its Tenant.
    Tenant(&'a BTreeMap<String, String>),
    /// A restricted namespace that has no Tenant.
    Other,
    Owner,
}

impl<'a> Audience<'a> {
    pub fn of(is_restricted: bool, tenant: Option<&'a Tenant>) -> Self {
        match tenant {
            _ if !is_restricted => Self::Owner,
            Some(tenant) => Self::Tenant(tenant.labels()),
            None => Self::Other,
        }
    }
}

/// How far one Addon is in a channel's rollout.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum AddonProgress {
    /// The rollout has not reached the Addon.
    Queued,
    Changing,
    /// The Addon waits for one of its own windows or soaks, for a dependency or for an Application.
    Delayed,
    /// The Addon is Customized, so its tenant must accept the version.
    AwaitingAcceptance,
    /// The Addon cannot change now. For example, it is paused, it waits for its own approval, or its cluster is
    /// unreachable.
    Blocked,
    /// The Addon runs a later version than the channel has, and is not downgraded.
    Staying,
    Ready,
    Failed,
}

impl fmt::Display for AddonProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// What the rollout's version means for one Addon.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Upgrade,
    /// The Addon abandons an upgrade that has succeeded on none of its clusters.
    Cancel,
    Downgrade,
}

/// An Addon whose version the rollout changes.
pub struct Member<'a> {
    pub addon: &'a Addon,
    pub audience: Audience<'a>,
    /// The highest version among the Addon's Installations.
    pub version: &'a str,
    pub direction: Direction,
    pub admission: Option<Admission>,
    pub progress: AddonProgress,
}

impl<'a> Member<'a> {
    /// Returns the Addon's part in the rollout, unless it does not follow the channel or needs no change.
    pub fn of(
        follower: &Follower<'a>,
        offering: &OfferingSpec,
        channel: &str,
        rollout: &ChannelRollout,
    ) -> Option<Self> {
        let Follower { addon, installations, audience } = follower;
        if addon.spec.followed_channel() != Some(channel) || addon.is_leaving() {
            return None;
        }
        let package = delivered(channel, installations)?;
        let target = &rollout.version;
        let admission = Admission::to(rollout, *addon);
        if (admission.is_none() && package.version == *target) || api::unreadable(*addon).is_some() {
            return None;
        }
        let is_ahead = installations.iter().any(|one| is_managed(one) && has_moved_past(one, target));
        let direction = match is_lower(target, &package.version) {
            false => Direction::Upgrade,
            true if is_ahead => Direction::Downgrade,
            true => Direction::Cancel,
        };
        let stays = stays_ahead(channel, target, installations, rollout.requests.downgrade);
        let has_lost_preset =
            package.preset.as_ref().is_some_and(|name| !offering.presets.contains_key(name));
        let progress = match &admission {
            None if stays => AddonProgress::Staying,
            _ if has_lost_preset => AddonProgress::Blocked,
            admission => progress(addon, target, direction, admission.as_ref()),
        };
        Some(Self { addon, audience: *audience, version: &package.version, direction, admission, progress })
    }

    /// Returns whether the rollout has yet to admit the Addon.
    pub fn is_waiting(&self) -> bool {
        self.admission.is_none() && self.progress != AddonProgress::Staying
    }

    /// Returns whether the Addon has been given the version in vain. A cluster that the version does not support
    /// is usually the tenant's problem, but it may also be a mistake in the version's `kubernetes`.
    pub fn has_tried_in_vain(&self) -> bool {
        let is_unsupported =
            self.report().is_some_and(|report| report.reason() == Reason::UnsupportedKubernetes);
        self.progress == AddonProgress::Failed || (self.admission.is_some() && is_unsupported)
    }

    pub fn is_representative(&self) -> bool {
        let is_healthy = || self.addon.current_phase() == Phase::Ready && !is_customized(self.addon);
        self.admission.as_ref().map_or_else(is_healthy, |admission| admission.is_representative)
    }

    /// Returns the key by which Addons are admitted. Those that show soonest whether a version works go first.
    pub fn admission_order(&self) -> impl Ord + use<> {
        let has_own_schedule = self.addon.delivery_spec().rollout != RolloutPolicy::default();
        (!self.is_representative(), has_own_schedule, self.addon.namespace(), self.addon.name_any())
    }

    /// Returns an ID for the Addon that tells other tenants nothing about it.
    pub fn opaque_id(&self) -> String {
        format!("{:.12}", Digest::of(self.addon.original_uid()).short())
    }

    pub fn report(&self) -> Option<&'a Report> {
        self.addon.current_report()
    }

    pub fn ready_since(&self) -> Option<Timestamp> {
        self.report().filter(|_| self.progress == AddonProgress::Ready)?.since
    }
}

/// Returns whether an Addon keeps a later version although its channel goes back to `target`.
pub fn stays_ahead(channel: &str, target: &str, installations: &[&Installation], downgrades: bool) -> bool {
    // An upgrade that has reached only some clusters is always called off, to protect the others.
    let is_complete =
        installations.iter().filter(|one| is_managed(one)).all(|one| has_moved_past(one, target));
    delivered(channel, installations).is_some_and(|package| {
        is_lower(target, &package.version) && (package.no_rollback.is_some() || (is_complete && !downgrades))
    })
}

fn is_customized(addon: &Addon) -> bool {
    addon.status.as_ref().is_some_and(|status| status.support == Some(Support::Customized))
}

fn needs_acceptance(addon: &Addon, version: &str) -> bool {
    is_customized(addon) && addon.spec.accepted_version.as_deref() != Some(version)
}

fn progress(
    addon: &Addon,
    target: &str,
    direction: Direction,
    admission: Option<&Admission>,
) -> AddonProgress {
    let (phase, reason) = addon
        .current_report()
        .map_or((Phase::Pending, Reason::Starting), |report| (report.phase(), report.reason()));
    // An admission does not change the generation, so a current status may still be about the old version.
    let is_about_target =
        addon.status.as_ref().is_some_and(|status| status.version.as_deref() == Some(target));
    let is_blocked = addon.delivery_spec().management == Management::Paused
        || matches!(phase, Phase::Paused | Phase::Unmanaged)
        || BLOCKING_REASONS.contains(&reason)
        || (!is_about_target && reason == Reason::InvalidValues)
        || (is_about_target && matches!(reason, Reason::DowngradeRefused | Reason::UnsupportedKubernetes));
    match (phase, reason) {
        _ if !is_about_target && direction == Direction::Upgrade && needs_acceptance(addon, target) => {
            AddonProgress::AwaitingAcceptance
        }
        _ if is_blocked => AddonProgress::Blocked,
        _ if admission.is_none() => AddonProgress::Queued,
        _ if !is_about_target || reason == Reason::ChannelHalted => AddonProgress::Changing,
        (Phase::Failed, _) | (_, Reason::RollingBack) => AddonProgress::Failed,
        _ if DELAYING_REASONS.contains(&reason) => AddonProgress::Delayed,
        (Phase::Ready, _) => AddonProgress::Ready,
        _ => AddonProgress::Changing,
    }
}
