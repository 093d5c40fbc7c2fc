//! Counts what a tenant has at one moment: its clusters, and its add-ons by offering, preset and
//! availability. This is where "available" is defined, for both the usage report and the metrics.

use std::{collections::BTreeMap, iter::Sum};

use serde::{Deserialize, Serialize};

use crate::api::{AttemptState, Goal, Installation, InstallationStatus, OwnerKind, Phase, Reason};

/// The reasons for which Moorage does not look at an Installation's objects, so that its last known health
/// says nothing about the present.
const UNOBSERVED: [Reason; 8] = [
    Reason::ClusterUnreachable,
    Reason::BadCredentials,
    Reason::Forbidden,
    Reason::AnotherCluster,
    Reason::AnotherMaster,
    Reason::WaitingForCluster,
    Reason::Duplicate,
    Reason::NotAllowed,
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Availability {
    Available,
    Unavailable,
    /// The time counts neither for nor against the tenant's availability.
    Unmeasured,
}

impl Availability {
    fn of(goal: Goal, status: &InstallationStatus) -> Self {
        let has_never_been_ready = status.last_good.is_none();
        // Moorage does not check the objects' health while a change waits or is refused.
        let is_change_blocked = matches!(status.report.phase(), Phase::Pending | Phase::Failed)
            && !matches!(status.report.reason(), Reason::RolledBack | Reason::WaitingForWave);
        if goal == Goal::Paused || has_never_been_ready || UNOBSERVED.contains(&status.report.reason()) {
            Self::Unmeasured
        } else if status.unhealthy || status.attempts.broken_since.is_some() {
            Self::Unavailable
        } else if is_change_blocked {
            Self::Unmeasured
        } else {
            Self::Available
        }
    }
}

/// All that one Installation contributes to its tenant's [`Level`].
#[derive(Debug, PartialEq)]
pub struct Metered<'a> {
    offering: &'a str,
    preset: &'a str,
    availability: Availability,
}

impl<'a> Metered<'a> {
    /// Returns `None` if the Installation does not count. An add-on counts from its first deployment until it
    /// is released or uninstalled.
    pub fn of(installation: &'a Installation) -> Option<Self> {
        let spec = &installation.spec;
        let status = installation.status.as_ref().filter(|status| status.version.is_some())?;
        let counts = spec.owner.kind == OwnerKind::Addon && matches!(spec.goal, Goal::Managed | Goal::Paused);
        // The spec's preset may be waiting for a check, or may have been rolled back. But a status from before
        // `preset` existed gets it only with its next health check, which a paused add-on does not have.
        let has_succeeded =
            status.attempts.attempt.as_ref().is_some_and(|one| one.summary.state == AttemptState::Succeeded);
        let preset = status.preset.as_ref().or(spec.package.preset.as_ref().filter(|_| has_succeeded));
        counts.then(|| Self {
            offering: &spec.package.offering,
            preset: preset.map_or("", String::as_str),
            availability: Availability::of(spec.goal, status),
        })
    }
}

/// An amount of add-ons, or of add-on seconds, with the parts of it that are available and unavailable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub total: u64,
    pub available: u64,
    pub unavailable: u64,
}

impl Tally {
    pub fn unmeasured(self) -> u64 {
        self.total.saturating_sub(self.available).saturating_sub(self.unavailable)
    }

    /// Returns the available share of what was measured, from 0 to 1, or `None` if nothing was measured. It
    /// is rounded down to six places, so that it is 1 only if nothing was unavailable.
    pub fn availability(self) -> Option<f64> {
        let measured = u128::from(self.available) + u128::from(self.unavailable);
        let millionths = (u128::from(self.available) * 1_000_000).checked_div(measured)?;
        Some(millionths as f64 / 1_000_000.0)
    }

    pub(super) fn add(&mut self, other: Self, times: u64) {
        let add = |sum: &mut u64, amount: u64| *sum = sum.saturating_add(amount.saturating_mul(times));
        add(&mut self.total, other.total);
        add(&mut self.available, other.available);
        add(&mut self.unavailable, other.unavailable);
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut sum = Self::default();
        tallies.for_each(|tally| sum.add(tally, 1));
        sum
    }
}

/// Tallies by offering, and then by preset. The preset is empty for add-ons that have none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ByOffering(BTreeMap<String, BTreeMap<String, Tally>>);

impl ByOffering {
    /// Returns each offering and preset with its tally, in alphabetical order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str, Tally)> {
        self.0.iter().flat_map(|(offering, presets)| {
            presets.iter().map(|(preset, tally)| (offering.as_str(), preset.as_str(), *tally))
        })
    }

    pub fn sum(&self) -> Tally {
        self.iter().map(|(_, _, tally)| tally).sum()
    }

    pub(super) fn entry(&mut self, offering: &str, preset: &str) -> &mut Tally {
        self.0.entry(offering.into()).or_default().entry(preset.into()).or_default()
    }
}

/// How many add-ons and clusters a tenant has at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Level {
    /// Each Addon counts once for each cluster that it is on.
    pub addons: u64,
    pub clusters: u64,
    /// The same add-ons by offering. A record of format 1 does not have this.
    #[serde(default)]
    pub offerings: ByOffering,
}

impl Level {
    pub fn of<'a>(installations: impl IntoIterator<Item = &'a Installation>, clusters: usize) -> Self {
        let mut offerings = ByOffering::default();
        for Metered { offering, preset, availability } in installations.into_iter().filter_map(Metered::of) {
            let tally = offerings.entry(offering, preset);
            tally.total += 1;
            tally.available += u64::from(availability == Availability::Available);
            tally.unavailable += u64::from(availability == Availability::Unavailable);
        }
        Self { addons: offerings.sum().total, clusters: clusters as u64, offerings }
    }
}

#[cfg(test)]
mod tests {
    use super::{Availability::*, *};
    use crate::plan::fixtures::from_yaml;

    #[test]
    fn an_add_on_is_unavailable_only_if_it_is_known_to_be_broken() {
        let broken = "brokenSince: '2027-01-01T00:00:00Z'";
        for (goal, status, expected) in [
            (Goal::Managed, "lastGood: a, phase: Ready, reason: Ready", Available),
            (Goal::Managed, "lastGood: a, phase: Progressing, reason: WaitingForHealth", Available),
            (Goal::Managed, "lastGood: a, reason: WaitingForWave", Available),
            (Goal::Managed, "lastGood: a, phase: Failed, reason: ChartUnavailable", Unmeasured),
            (Goal::Managed, "lastGood: a, phase: Pending, reason: WaitingForCheck", Unmeasured),
            (Goal::Managed, "lastGood: a, reason: RolledBack", Available),
            (Goal::Managed, "lastGood: a, reason: RolledBack, unhealthy: true", Unavailable),
            (Goal::Managed, "lastGood: a, reason: WaitingForHealth, unhealthy: true", Unavailable),
            (Goal::Managed, &format!("lastGood: a, reason: RollingBack, {broken}"), Unavailable),
            (Goal::Managed, "reason: Unhealthy, unhealthy: true", Unmeasured),
            (Goal::Managed, "lastGood: a, reason: ClusterUnreachable", Unmeasured),
            (Goal::Managed, "lastGood: a, reason: BadCredentials, unhealthy: true", Unmeasured),
            (Goal::Paused, "lastGood: a, reason: Paused, unhealthy: true", Unmeasured),
        ] {
            assert_eq!(Availability::of(goal, &from_yaml(&format!("{{{status}}}"))), expected, "{status}");
        }
    }

    #[test]
    fn only_deployed_add_ons_that_are_still_managed_count() {
        let installation = |kind, goal, status: &str| {
            let mut one = Installation::new("a", Default::default());
            one.spec.owner.kind = kind;
            one.spec.goal = goal;
            one.spec.package.offering = "db".into();
            one.spec.package.preset = Some("wanted".into());
            one.status = Some(from_yaml(status));
            one
        };
        let ready = "{version: a, lastGood: a, phase: Ready}";
        let with_preset = "{version: a, lastGood: a, phase: Ready, preset: ha}";
        let all = [
            installation(OwnerKind::Addon, Goal::Managed, ready),
            installation(OwnerKind::Addon, Goal::Managed, with_preset),
            installation(OwnerKind::Addon, Goal::Paused, with_preset),
            installation(OwnerKind::Addon, Goal::Managed, "{}"),
            installation(OwnerKind::Addon, Goal::Released, ready),
            installation(OwnerKind::Sync, Goal::Managed, ready),
        ];
        let level = Level::of(&all, 1);
        let tally = |total| Tally { total, available: 1, unavailable: 0 };
        assert_eq!(level.addons, 3);
        assert_eq!(Vec::from_iter(level.offerings.iter()), [("db", "", tally(1)), ("db", "ha", tally(2))]);
    }

    #[test]
    fn availability_is_never_rounded_up() {
        let of = |available, unavailable| Tally { total: u64::MAX, available, unavailable }.availability();
        assert_eq!([of(0, 0), of(5, 0), of(3, 1)], [None, Some(1.0), Some(0.75)]);
        assert_eq!(of(1 << 60, 1), Some(0.999_999));
    }
}
