//! Damps a fight with another controller over one object: the more often it is repaired, the longer the pause.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{api::Installation, manifest::ObjectKey, support::time::Backoff};

/// So many repairs in a row, each undone at once, are no accident.
const FREE_ROUNDS: u32 = 5;
/// A repair that lasted this long ends the fight.
const PEACE: Duration = Duration::from_secs(10);
const PAUSE: Backoff = Backoff { first: Duration::from_secs(5), longest: Duration::from_mins(5) };
const FORGOTTEN: Duration = Duration::from_mins(10);

#[derive(Clone, Copy)]
struct Fight {
    rounds: u32,
    repaired: Instant,
    /// Whether it was seen undone before peace came.
    undone: bool,
}

impl Fight {
    /// Called whenever the object needs repair. Returns how long to hold back, or else counts the repair.
    fn hold_back(&mut self, now: Instant) -> Option<Duration> {
        let since = now.saturating_duration_since(self.repaired);
        self.undone |= since < PEACE;
        let pause = if self.undone && self.rounds >= FREE_ROUNDS {
            PAUSE.after(self.rounds - FREE_ROUNDS + 1)
        } else {
            Duration::ZERO
        };
        if since < pause {
            return Some(pause - since);
        }
        *self = Self {
            rounds: if self.undone { self.rounds.saturating_add(1) } else { 1 },
            repaired: now,
            undone: false,
        };
        None
    }
}

/// By the Installation's UID and the object.
#[derive(Default)]
pub struct Fights(Mutex<HashMap<(Option<String>, ObjectKey), Fight>>);

impl Fights {
    pub(super) fn hold_back(&self, installation: &Installation, object: &ObjectKey) -> Option<Duration> {
        let (mut all, now) = (self.0.lock(), Instant::now());
        all.retain(|_, fight| fight.repaired.elapsed() < FORGOTTEN);
        let fresh = Fight { rounds: 0, repaired: now, undone: false };
        all.entry((installation.metadata.uid.clone(), object.clone())).or_insert(fresh).hold_back(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repairs_slow_down_while_they_are_undone_and_speed_up_after_peace() {
        let began = Instant::now();
        let mut fight = Fight { rounds: 0, repaired: began, undone: false };
        let mut repairs = |seconds: std::ops::Range<u64>| -> Vec<u64> {
            seconds.filter(|second| fight.hold_back(began + Duration::from_secs(*second)).is_none()).collect()
        };
        assert_eq!(repairs(0..80), [0, 1, 2, 3, 4, 9, 19, 39, 79]);
        assert_eq!(repairs(100..103), [100, 101, 102]);
    }
}
