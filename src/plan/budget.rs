//! A tenant's budget in the datastore: how much it has stored, how fast it writes, and which writes to refuse.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use super::outcome::Outcome;
use crate::{
    api::Quota,
    support::{extent::Extent, time},
};

/// Each refusal says this, which tells it from any other denial.
pub const OVER_BUDGET: &str = "over its budget";
/// The daemon's caches spend about this much on a node outside free-form data, however short its text.
const NODE_WEIGHT: u64 = 32;
/// A small write costs the datastore and the controllers about as much as one of this size.
const LEAST_WRITE: u64 = 4 << 10;
/// Controllers write ordinary objects for free, and may always make or add this much.
const ORDINARY: u64 = 32 << 10;
/// What it takes to release an add-on or to take a label off, with the entry in `managedFields`.
const SLIGHT: u64 = 1 << 10;
const MINUTE: Duration = Duration::from_mins(1);
/// What controllers have written keeps the members waiting for no longer than this.
const MOST_MINUTES_OWED: u64 = 5;
/// A write that was admitted is in the datastore after this long, or has failed.
const IN_FLIGHT: Duration = Duration::from_secs(3);

/// What an object counts for.
pub fn weight(extent: Extent) -> u64 {
    (extent.bytes as u64).max(extent.nodes as u64 * NODE_WEIGHT)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writer {
    Member,
    /// Moorage, delivering to `local` as the tenant. It waits for the rate before it begins a change, and not within one.
    Delivery,
    /// Kubernetes, Moorage, an add-on or the owner, mostly as a result of what the tenant has written.
    Controller,
    /// A status or a revision record. It tells of what has happened already, so it is counted and never refused.
    Report,
}

/// In the datastore as a whole.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Room {
    #[default]
    Enough,
    OnlyForTheOwner,
}

#[derive(Clone, Debug)]
pub struct Write {
    pub uid: String,
    pub writer: Writer,
    /// The object's weight, unless it is new.
    pub before: Option<u64>,
    pub after: u64,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "the tenant is {OVER_BUDGET} of {} MiB in the datastore (quota.storedMiB): it has {} KiB, and this adds {} KiB. \
         Delete what is not needed, or ask the owner for `moorage tenant update --max-stored-mib`",
        .budget >> 20, .stored.div_ceil(1 << 10), .growth.div_ceil(1 << 10)
    )]
    Stored { budget: u64, stored: u64, growth: u64 },
    #[error(
        "the tenant is {OVER_BUDGET} of {} MiB of writes in a minute (quota.writeMiBPerMinute). \
         Try again in {}, or ask the owner for `moorage tenant update --max-write-mib-per-minute`",
        .budget >> 20, time::roughly(*.wait + Duration::from_secs(1))
    )]
    Rate { budget: u64, wait: Duration },
    #[error(
        "the tenant is {OVER_BUDGET} of {} KiB for all that it has delivered, compressed (half of quota.storedMiB): \
         this would make it {} KiB. Deliver less, or ask the owner for `moorage tenant update --max-stored-mib`",
        .budget >> 10, .total.div_ceil(1 << 10)
    )]
    Delivered { budget: u64, total: u64 },
    #[error(
        "the appliance's datastore is nearly full and the rest is kept for its owner, so a tenant that adds to it is \
         {OVER_BUDGET}. Delete what is not needed, or ask the owner to see `moorage problems`"
    )]
    Full,
}

/// For a message that has a refusal in it.
pub fn outcome(message: &str) -> Outcome {
    Outcome::failed("OverBudget", message).then("What runs is left as it is, and Moorage keeps trying.")
}

/// For a change that is not begun yet, since it would write records and statuses.
pub fn waiting_for_rate(quota: Quota) -> Outcome {
    let message =
        format!("the tenant has used its {} MiB of writes in a minute", quota.write_bytes_per_minute() >> 20);
    Outcome::pending("WaitingForWriteBudget", message, Duration::from_mins(30))
        .then("It goes on by itself. The owner can raise the rate with `moorage tenant update --max-write-mib-per-minute`.")
}

#[derive(Default)]
pub struct Ledger {
    /// By UID.
    objects: HashMap<String, Entry>,
    /// The bytes that had been written ahead of the rate at that time. A minute's worth is allowed.
    ahead: Option<(u64, Instant)>,
}

struct Entry {
    weight: u64,
    /// When the object, and when its weight, became known.
    known: Instant,
    weighed: Instant,
}

impl Ledger {
    pub fn stored(&self) -> u64 {
        self.objects.values().map(|entry| entry.weight).sum()
    }

    pub fn judge(&self, write: &Write, quota: Quota, room: Room, now: Instant) -> Result<(), Refusal> {
        let (budget, stored) = (quota.stored_bytes(), self.stored());
        let growth = write.after.saturating_sub(write.before.unwrap_or(0));
        let is_exempt = match write.writer {
            Writer::Report => true,
            Writer::Controller => growth <= ORDINARY,
            // Leaving must work at any time. Records can take a tenant well past its budget.
            Writer::Member | Writer::Delivery => {
                growth == 0 || (write.before.is_some() && growth <= SLIGHT && stored < 4 * budget)
            }
        };
        if !is_exempt && stored + growth > budget {
            return Err(Refusal::Stored { budget, stored, growth });
        } else if !is_exempt && room == Room::OnlyForTheOwner {
            return Err(Refusal::Full);
        }
        // Only what has been written already counts, so that no object is too large to ever be written.
        match self.wait(quota, now).filter(|_| write.writer == Writer::Member) {
            Some(wait) => Err(Refusal::Rate { budget: quota.write_bytes_per_minute(), wait }),
            None => Ok(()),
        }
    }

    /// How long it takes until the tenant is within its rate again, unless it is.
    pub fn wait(&self, quota: Quota, now: Instant) -> Option<Duration> {
        let per_minute = quota.write_bytes_per_minute();
        let debt = self.ahead(per_minute, now).checked_sub(per_minute)?;
        Some(MINUTE.mul_f64(debt as f64 / per_minute as f64))
    }

    fn ahead(&self, per_minute: u64, now: Instant) -> u64 {
        let earned = |then| (now.duration_since(then).div_duration_f64(MINUTE) * per_minute as f64) as u64;
        self.ahead.map_or(0, |(bytes, then)| bytes.saturating_sub(earned(then)))
    }

    /// The datastore keeps each version of an object whole until it is compacted, so a write costs the whole object.
    pub fn book(&mut self, write: Write, quota: Quota, now: Instant) {
        let cost = match write.writer {
            Writer::Member | Writer::Delivery => write.after.max(LEAST_WRITE),
            Writer::Controller | Writer::Report => write.after.saturating_sub(ORDINARY),
        };
        let per_minute = quota.write_bytes_per_minute();
        self.ahead =
            Some(((self.ahead(per_minute, now) + cost).min(per_minute * (1 + MOST_MINUTES_OWED)), now));
        let known = self.objects.get(&write.uid).map_or(now, |entry| entry.known);
        self.objects.insert(write.uid, Entry { weight: write.after, known, weighed: now });
    }

    /// Takes in a list of all that exists, which was begun at `began`. A weight of None leaves the known one.
    pub fn correct(&mut self, found: HashMap<String, Option<u64>>, began: Instant) {
        self.objects.retain(|uid, entry| found.contains_key(uid) || entry.known + IN_FLIGHT > began);
        for (uid, weight) in found.into_iter().filter_map(|(uid, weight)| Some((uid, weight?))) {
            let entry = self.objects.entry(uid).or_insert(Entry { weight, known: began, weighed: began });
            if entry.weighed + IN_FLIGHT <= began {
                entry.weight = weight;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Writer::*, *};

    const MIB: u64 = 1 << 20;

    fn write(uid: &str, writer: Writer, before: Option<u64>, after: u64) -> Write {
        Write { uid: uid.into(), writer, before, after }
    }

    #[test]
    fn a_tenant_at_its_budget_can_shrink_and_leave_but_not_grow() {
        let (mut ledger, now) = (Ledger::default(), Instant::now());
        ledger.correct([("all".into(), Some(64 * MIB))].into(), now);
        for (writer, before, after, is_admitted) in [
            (Member, None, 100, false),
            (Member, Some(MIB), MIB + 2000, false),
            (Member, Some(MIB), MIB + 300, true),
            (Member, Some(MIB), 100, true),
            (Delivery, None, 100, false),
            (Controller, None, 5000, true),
            (Controller, None, MIB, false),
            (Report, None, MIB, true),
        ] {
            let verdict =
                ledger.judge(&write("a", writer, before, after), Quota::default(), Room::Enough, now);
            assert_eq!(verdict.is_ok(), is_admitted, "{writer:?} {before:?} {after}");
            let verdict = Ledger::default().judge(
                &write("a", writer, before, after),
                Quota::default(),
                Room::OnlyForTheOwner,
                now,
            );
            assert_eq!(
                verdict.err(),
                (!is_admitted).then_some(Refusal::Full),
                "{writer:?} {before:?} {after}"
            );
        }
    }

    #[test]
    fn writes_are_held_to_the_rate_and_what_they_cause_counts_too() {
        let (mut ledger, quota, now) = (Ledger::default(), Quota::default(), Instant::now());
        let again = |writer| write("a", writer, Some(MIB), MIB);
        let mut admitted = 0;
        while ledger.judge(&again(Member), quota, Room::Enough, now).is_ok() {
            ledger.book(again(Member), quota, now);
            admitted += 1;
        }
        assert_eq!((admitted, ledger.stored()), (16, MIB));
        assert!(ledger.judge(&again(Member), quota, Room::Enough, now + Duration::from_secs(1)).is_ok());

        (0..1000).for_each(|_| ledger.book(again(Report), quota, now));
        assert!(
            [Controller, Delivery]
                .iter()
                .all(|writer| ledger.judge(&again(*writer), quota, Room::Enough, now).is_ok())
        );
        let refusal = Refusal::Rate { budget: 16 * MIB, wait: 5 * MINUTE };
        assert_eq!(ledger.judge(&again(Member), quota, Room::Enough, now), Err(refusal));
        let raised = Quota { write_mib_per_minute: Some(100), ..quota };
        assert!(ledger.judge(&again(Member), raised, Room::Enough, now).is_ok());
    }

    #[test]
    fn a_list_corrects_the_ledger_except_for_writes_that_it_may_have_missed() {
        let (mut ledger, early) = (Ledger::default(), Instant::now());
        let late = early + MINUTE;
        for (uid, when) in
            [("deleted", early), ("wrong", early), ("kept", early), ("new", late), ("grown", late)]
        {
            ledger.book(write(uid, Member, None, 1000), Quota::default(), when);
        }
        let found = [("wrong", Some(1)), ("kept", None), ("grown", Some(10)), ("unknown", Some(100))];
        ledger.correct(found.map(|(uid, weight)| (uid.into(), weight)).into(), late);
        assert_eq!(ledger.stored(), 3101);
    }
}
