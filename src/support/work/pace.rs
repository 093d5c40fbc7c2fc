//! A tenant's share of the processor.
//!
//! Its large steps use up credit, which comes back with time. While it has little, they run one after another, and
//! while it is in debt they wait. So a burst runs at full speed, and a flood leaves most of the machine to others.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout},
};

/// The credit of a tenant that has done nothing large for a while.
const MOST_CREDIT: Duration = Duration::from_secs(10);
/// With less, steps take turns. Each is charged only when it ends, so many at once would overdraw it by far.
const AMPLE_CREDIT: Duration = Duration::from_secs(5);
/// So much of each step is free, and ordinary work therefore never waits.
const FREE: Duration = Duration::from_millis(5);
/// A step that takes longer is probably waiting for a server. The next begins beside it, and it is charged no more.
const LONGEST_STEP: Duration = Duration::from_secs(10);
/// A debt is looked at again after this long, since the share may have been raised.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub struct Pace {
    account: Mutex<Account>,
    /// Held by the step that is next.
    queue: tokio::sync::Mutex<()>,
    running: Arc<Semaphore>,
}

#[derive(Clone, Copy)]
struct Account {
    /// Of one processor.
    share: f64,
    /// In seconds, at the time `at`. A debt is negative.
    credit: f64,
    at: Instant,
}

impl Account {
    fn as_of(self, now: Instant) -> Self {
        let earned = now.duration_since(self.at).as_secs_f64() * self.share;
        Self { credit: (self.credit + earned).min(MOST_CREDIT.as_secs_f64()), at: now, ..self }
    }
}

impl Default for Pace {
    /// It has no credit at first, since a start is when all tenants' objects are due at once.
    fn default() -> Self {
        let account = Account { share: 1.0, credit: 0.0, at: Instant::now() };
        Self { account: account.into(), queue: Default::default(), running: Semaphore::new(1).into() }
    }
}

impl Pace {
    pub fn set_share(&self, percent: u16) {
        let mut account = self.account.lock();
        *account = Account { share: f64::from(percent.max(1)) / 100.0, ..account.as_of(Instant::now()) };
    }

    /// How long it takes until the tenant is out of debt, unless it is.
    pub fn rest(&self) -> Option<Duration> {
        let Account { share, credit, .. } = self.account.lock().as_of(Instant::now());
        (credit < 0.0).then(|| Duration::from_secs_f64(-credit / share))
    }

    /// Whether a step is under way or waiting.
    pub(super) fn is_busy(&self) -> bool {
        self.running.available_permits() == 0 || self.queue.try_lock().is_err()
    }

    pub(super) fn charge(&self, spent: Duration) {
        let mut account = self.account.lock();
        *account = account.as_of(Instant::now());
        account.credit -= spent.min(LONGEST_STEP).saturating_sub(FREE).as_secs_f64();
    }

    /// First come, first served.
    pub(super) async fn begin_step(self: Arc<Self>) -> Step {
        let mut turn = None;
        if self.account.lock().as_of(Instant::now()).credit < AMPLE_CREDIT.as_secs_f64() {
            let _next = self.queue.lock().await;
            turn =
                timeout(LONGEST_STEP, self.running.clone().acquire_owned()).await.ok().and_then(Result::ok);
            while let Some(rest) = self.rest() {
                sleep(rest.clamp(FREE, LONGEST_SLEEP)).await;
            }
        }
        Step { pace: self, began: Instant::now(), _turn: turn }
    }
}

/// Its time is charged when it is dropped.
pub struct Step {
    pace: Arc<Pace>,
    began: Instant,
    _turn: Option<OwnedSemaphorePermit>,
}

impl Step {
    pub fn end_uncharged(mut self) {
        self.began = Instant::now();
    }

    /// Charges the time so far, and blocks the thread while the tenant is in debt and `is_wanted` holds.
    pub(super) fn pause(&mut self, is_wanted: impl Fn() -> bool) {
        const SLICE: Duration = Duration::from_millis(50);
        if self.began.elapsed() < SLICE {
            return;
        }
        self.pace.charge(self.began.elapsed());
        while let Some(rest) = self.pace.rest().filter(|_| is_wanted()) {
            std::thread::sleep(rest.min(SLICE));
        }
        self.began = Instant::now();
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        self.pace.charge(self.began.elapsed());
    }
}
