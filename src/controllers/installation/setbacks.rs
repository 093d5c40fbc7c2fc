//! Failures in a row, for back-off. A failed Helm operation wakes its own Installation, and would otherwise spin.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{
    api::Installation,
    plan::{marks::Fingerprint, outcome::Outcome},
    support::time::Backoff,
};

/// A new spec, chart or value is a new effort, and is made at once.
#[derive(Clone, PartialEq)]
pub(super) struct Effort {
    pub generation: Option<i64>,
    /// None for an uninstall.
    pub wanted: Option<Fingerprint>,
}

struct Setback {
    effort: Option<Effort>,
    failures: u32,
    until: Instant,
    outcome: Outcome,
}

pub(super) enum Turn {
    First,
    /// After this failure.
    Again(Outcome),
    /// Too soon after the failure, which stands.
    Wait(Outcome),
}

/// By the Installation's UID. Kept in memory only: a restart simply tries again.
#[derive(Default)]
pub struct Setbacks(Mutex<HashMap<Option<String>, Setback>>);

impl Setbacks {
    pub(super) fn turn(&self, installation: &Installation, effort: &Effort) -> Turn {
        match self
            .0
            .lock()
            .get(&installation.metadata.uid)
            .filter(|last| last.effort.as_ref() == Some(effort))
        {
            Some(last) if last.until > Instant::now() => Turn::Wait(last.outcome.clone()),
            Some(last) => Turn::Again(last.outcome.clone()),
            None => Turn::First,
        }
    }

    /// Returns how long to wait.
    pub(super) fn add(
        &self,
        installation: &Installation,
        effort: Option<Effort>,
        outcome: &Outcome,
        backoff: Backoff,
    ) -> Duration {
        let mut all = self.0.lock();
        let last = all.get(&installation.metadata.uid).filter(|last| last.effort == effort);
        let failures = last.map_or(1, |last| last.failures.saturating_add(1));
        let delay = backoff.after(failures);
        let setback = Setback { effort, failures, until: Instant::now() + delay, outcome: outcome.clone() };
        all.insert(installation.metadata.uid.clone(), setback);
        delay
    }

    pub(super) fn remaining(&self, installation: &Installation) -> Option<Duration> {
        self.0.lock().get(&installation.metadata.uid)?.until.checked_duration_since(Instant::now())
    }

    pub fn clear(&self, installation: &Installation) {
        self.0.lock().remove(&installation.metadata.uid);
    }
}
