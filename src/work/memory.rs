//! Makes the current work wait until its tenant's memory budget has room for what it is about to allocate.
//! [`Reservations`] decides whose turn it is.

use std::{pin::pin, sync::atomic::Ordering, time::Duration};

use tokio::time::{Instant, timeout, timeout_at};

use super::{
    Abandoned, Subtask, TenantResources, Work, current, interruptible, memory_reservations::Reservations,
};

/// A reservation of up to this many bytes never waits.
pub const SMALL: usize = 256 << 10;
/// A waiter gives up if the oldest reservation has belonged to the same work for this long, because that work
/// may be waiting for a lock that the waiter holds.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// Work in [`measured`] that takes longer than this is assumed to be waiting for a server, and lets the next
/// one start.
const MEASURING_TIMEOUT: Duration = Duration::from_secs(10);

/// Call this before allocating this much memory. It waits until the tenant's budget has room. The reservation
/// lasts until the work or subtask ends.
pub async fn reserve(bytes: usize) {
    if let Some(subtask) = current().filter(|_| bytes > SMALL) {
        subtask.work.is_large.store(true, Ordering::Relaxed);
        subtask.wait_until(|all| all.try_reserve(&subtask.task_path, bytes)).await;
    }
}

/// Runs a future whose memory use is known only afterwards, and then reserves what `size_of` returns. A
/// tenant runs one such future at a time, plus one for the work with its oldest reservation.
pub async fn measured<T>(future: impl Future<Output = T>, size_of: impl FnOnce(&T) -> usize) -> T {
    let Some((subtask, resources)) =
        current().and_then(|subtask| Some((subtask.clone(), subtask.work.resources.clone()?)))
    else {
        return future.await;
    };
    subtask.wait_until(|all| all.try_begin_measuring(&subtask.task_path)).await;
    let mut future = pin!(future);
    let mut permit = Some(Measuring(&resources));
    let done = loop {
        match timeout(MEASURING_TIMEOUT, &mut future).await {
            Ok(done) => break done,
            Err(_) if subtask.work.may_be_throttled() => {}
            Err(_) => drop(permit.take()),
        }
    };
    if let size @ SMALL.. = size_of(&done) {
        subtask.work.is_large.store(true, Ordering::Relaxed);
        resources.reservations.lock().raise(&subtask.task_path, size);
    }
    done
}

struct Measuring<'a>(&'a TenantResources);

impl Drop for Measuring<'_> {
    fn drop(&mut self) {
        self.0.release(Reservations::end_measuring);
    }
}

impl Work {
    /// Returns whether the tenant's CPU throttle is busy. If so, a long wait does not mean that anything is
    /// stuck.
    fn may_be_throttled(&self) -> bool {
        self.throttle.as_ref().is_some_and(|throttle| throttle.is_busy())
    }
}

impl Subtask {
    async fn wait_until(&self, is_granted: impl Fn(&mut Reservations) -> bool) {
        let Some(resources) = &self.work.resources else { return };
        let mut oldest = None;
        let mut deadline = Instant::now() + STALL_TIMEOUT;
        loop {
            let released = resources.released.notified();
            let oldest_now = {
                let mut all = resources.reservations.lock();
                if is_granted(&mut all) {
                    return;
                }
                all.oldest_work()
            };
            if std::mem::replace(&mut oldest, oldest_now) != oldest_now {
                deadline = Instant::now() + STALL_TIMEOUT;
            }
            match interruptible(timeout_at(deadline, released)).await {
                Ok(()) => {}
                Err(_) if self.work.may_be_throttled() => deadline += STALL_TIMEOUT,
                Err(_) => return self.work.abandon(Abandoned::OutOfMemory).await,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{future::pending, sync::atomic::AtomicU64};

    use futures::{
        FutureExt,
        future::{BoxFuture, join_all},
        poll,
    };
    use tokio_util::sync::CancellationToken;

    use super::*;
    use crate::work::{memory_reservations::CAPACITY, run, subtask, under_lock};

    /// Reserves the memory, increments the counter, and then waits for ever.
    async fn hold(bytes: usize, holders: &AtomicU64) {
        reserve(bytes).await;
        holders.fetch_add(1, Ordering::Relaxed);
        pending().await
    }

    fn of<'a>(tenant: &'a str, future: impl Future<Output = ()> + Send + 'a) -> BoxFuture<'a, ()> {
        run(Some(tenant), CancellationToken::new(), future).map(Result::unwrap).boxed()
    }

    #[tokio::test]
    async fn large_work_queues_behind_its_own_tenant_only() {
        let holders = AtomicU64::new(0);
        let mut all = [("greedy", CAPACITY), ("greedy", CAPACITY), ("greedy", SMALL), ("modest", CAPACITY)]
            .map(|(tenant, bytes)| of(tenant, hold(bytes, &holders)));
        let mut counts = Vec::new();
        for work in &mut all {
            let _ = poll!(work);
            counts.push(holders.load(Ordering::Relaxed));
        }
        assert_eq!(counts, [1, 1, 2, 3]);
        let [first, mut second, ..] = all;
        drop(first);
        let _ = poll!(&mut second);
        assert_eq!(holders.load(Ordering::Relaxed), 4);
    }

    #[tokio::test]
    async fn only_the_oldest_subtask_of_the_oldest_work_exceeds_the_capacity() {
        let holders = AtomicU64::new(0);
        let mut work = of("parts", async {
            reserve(CAPACITY).await;
            join_all((0..3).map(|_| subtask(hold(CAPACITY, &holders)))).await;
        });
        let _ = poll!(&mut work);
        assert_eq!(holders.load(Ordering::Relaxed), 1);
    }

    #[tokio::test]
    async fn work_under_a_lock_does_not_wait_for_the_memory_of_those_who_wait_for_the_lock() {
        let holders = AtomicU64::new(0);
        let mut oldest = of("locking", hold(CAPACITY, &holders));
        let mut locking = of("locking", under_lock(hold(CAPACITY, &holders)));
        let _ = (poll!(&mut oldest), poll!(&mut locking));
        assert_eq!(holders.load(Ordering::Relaxed), 2);
    }
}
