//! Runs the CPU-heavy steps of the current work within its tenant's limits: one computation at a time, at the
//! pace that the tenant's [`CpuThrottle`](super::CpuThrottle) allows.

use std::{cell::RefCell, sync::atomic::Ordering, time::Duration};

use tokio::time::Instant;

use super::{Step, current, interruptible};
use crate::concurrency::{blocking, check_cancelled};

tokio::task_local! {
    /// Set while the task is inside [`without_waiting`].
    static IS_URGENT: ();
}

thread_local! {
    /// The step of the [`compute`] call that this thread is running.
    static STEP: RefCell<Option<Step>> = const { RefCell::new(None) };
}

/// Runs a future whose steps are charged to the CPU budget but start at once. Use it for work that has a
/// deadline, or that holds something for which other tenants wait. Call [`wait_for_throttle`] first, or the
/// tenant could overspend without limit.
pub async fn without_waiting<T>(future: impl Future<Output = T>) -> T {
    IS_URGENT.scope((), future).await
}

fn is_urgent() -> bool {
    IS_URGENT.try_with(|()| ()).is_ok()
}

/// Returns how long the current work has waited for the CPU throttle so far.
pub fn time_throttled() -> Duration {
    current().map_or(Duration::ZERO, |subtask| *subtask.work.waited.lock())
}

/// Waits until the tenant's CPU budget is no longer negative.
pub async fn wait_for_throttle() {
    drop(begin_step().await);
}

/// Call this before a CPU-heavy step, and drop the result after the step. Returns `None` for work that has no
/// CPU throttle.
pub async fn begin_step() -> Option<Step> {
    let work = current()?.work.clone();
    let throttle = work.throttle.clone()?;
    if is_urgent() {
        return Some(throttle.begin_urgent_step());
    }
    let began = Instant::now();
    let step = interruptible(throttle.begin_step()).await;
    *work.waited.lock() += began.elapsed();
    Some(step)
}

/// Like [`begin_step`], for a step whose cost is not known in advance. It applies only to work that has
/// already reserved a large amount of memory.
pub async fn begin_step_if_large() -> Option<Step> {
    if current()?.work.is_large.load(Ordering::Relaxed) { begin_step().await } else { None }
}

/// Charges CPU time that was spent outside a [`Step`], such as in a child process.
pub fn charge(spent: Duration) {
    if let Some(throttle) = current().and_then(|subtask| subtask.work.throttle.clone()) {
        throttle.charge(spent);
    }
}

/// Like [`blocking`], but within the tenant's CPU limits, and [`interruptible`]. Use it for large data and
/// users' expressions, which may take seconds.
pub async fn compute<T: Send + 'static>(computation: impl FnOnce() -> T + Send + 'static) -> T {
    // A throttled computation may sleep while it holds its permit, so work that must not wait uses a separate
    // permit.
    let cpu = current().and_then(|subtask| {
        let resources = subtask.work.resources.as_ref()?;
        let is_throttled = subtask.work.throttle.is_some() && !is_urgent();
        Some(if is_throttled { &resources.throttled_cpu } else { &resources.cpu }.clone())
    });
    let mut step = begin_step().await;
    interruptible(async {
        let permit = match cpu {
            Some(cpu) => cpu.acquire_owned().await.ok(),
            None => None,
        };
        step.iter_mut().for_each(Step::restart);
        // The thread holds the permit, because it keeps running briefly after it is cancelled.
        blocking(move || {
            let _held = (permit, ThreadStepGuard::set(step));
            computation()
        })
        .await
    })
    .await
}

/// Call this regularly during a long computation in [`compute`]. It blocks the thread while the tenant's CPU
/// budget is negative.
pub fn pause_if_throttled() {
    STEP.with_borrow_mut(|step| step.iter_mut().for_each(|step| step.pause(|| check_cancelled().is_ok())));
}

/// A guard that ends the thread's step, even after a panic, because the thread is reused for other work.
struct ThreadStepGuard;

impl ThreadStepGuard {
    fn set(step: Option<Step>) -> Self {
        STEP.set(step);
        Self
    }
}

impl Drop for ThreadStepGuard {
    fn drop(&mut self) {
        STEP.take();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio_util::sync::CancellationToken;

    use super::*;
    use crate::work::{Abandoned, CpuThrottle, SMALL, Scope, reserve, under_lock};

    #[tokio::test]
    async fn a_throttled_tenant_waits_only_with_large_work_and_can_be_superseded() {
        let throttle = Arc::new(CpuThrottle::default());
        throttle.set_share(1);
        throttle.charge(Duration::from_secs(10));
        let superseded = CancellationToken::new();
        superseded.cancel();
        for (bytes, outcome) in [(SMALL, Ok(())), (SMALL + 1, Err(Abandoned::Superseded))] {
            let scope = Scope::throttled(Some("indebted"), Some(throttle.clone()), superseded.clone());
            let request = async {
                reserve(bytes).await;
                drop(begin_step_if_large().await);
            };
            assert_eq!(scope.run(request).await, outcome);
        }
        let scope = Scope::throttled(Some("indebted"), Some(throttle), CancellationToken::new());
        assert_eq!(scope.run(without_waiting(compute(|| 7))).await, Ok(7));
        assert_eq!(scope.run(under_lock(compute(|| 7))).await, Ok(7));
    }
}
