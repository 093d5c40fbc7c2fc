//! Limits the memory and CPU that reconciles and API requests use for each tenant. All of a tenant's work
//! shares one memory budget, and computes on one thread at a time, so a tenant's burst delays only that
//! tenant. Reconciles are also slowed by the tenant's [`CpuThrottle`].
//!
//! The controller runtime and the server run each unit of work in a task-local [`Scope`]. Code that is about
//! to parse or compute calls [`reserve`] or [`compute`], and need not know which tenant it runs for. Outside
//! a scope there are no limits.
//!
//! - `cpu`: runs computations within the current tenant's CPU limits.
//! - `cpu_throttle`: a tenant's CPU budget over time.
//! - `memory`: makes the current work wait until its tenant has the memory that it needs.
//! - `memory_reservations`: decides which work may reserve memory.
//! - [`json_size`]: estimates and limits the memory that JSON needs, before it is parsed.
//! - [`gzip`]: decompresses after reserving the memory.

mod cpu;
mod cpu_throttle;
pub mod gzip;
pub mod json_size;
mod memory;
mod memory_reservations;

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    select,
    sync::{Notify, Semaphore, SetOnce},
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use self::memory_reservations::{Reservations, TaskPath};
pub use self::{
    cpu::{
        begin_step, begin_step_if_large, charge, compute, pause_if_throttled, time_throttled,
        wait_for_throttle, without_waiting,
    },
    cpu_throttle::{CpuThrottle, Step},
    memory::{SMALL, measured, reserve},
};
use crate::concurrency::per_key::PerKey;

/// Superseded work still runs to completion, unless it has spent this long in [`interruptible`] steps.
const GRACE: Duration = Duration::from_secs(1);

static TENANT_RESOURCES: LazyLock<PerKey<String, TenantResources>> = LazyLock::new(PerKey::default);

tokio::task_local! {
    static CURRENT: Arc<Subtask>;
}

/// The reason why work was dropped at an `await`. This leaves the same state behind as killing the daemon
/// would.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Abandoned {
    #[error("a newer change has superseded it")]
    Superseded,
    #[error("other work for this tenant holds all the memory that it may use")]
    OutOfMemory,
}

/// The memory reservations and CPU permits that all of one tenant's work shares.
struct TenantResources {
    tenant: String,
    reservations: Mutex<Reservations>,
    released: Notify,
    cpu: Arc<Semaphore>,
    throttled_cpu: Arc<Semaphore>,
}

/// The state of one unit of work, which is a reconcile or a request.
struct Work {
    resources: Option<Arc<TenantResources>>,
    throttle: Option<Arc<CpuThrottle>>,
    /// Whether the work has reserved more than a small amount of memory.
    is_large: AtomicBool,
    superseded: CancellationToken,
    abandoned: SetOnce<Abandoned>,
    /// The time spent in [`interruptible`] so far.
    spent: Mutex<Duration>,
    /// The time spent waiting in [`begin_step`] so far.
    waited: Mutex<Duration>,
}

/// A unit of work, or one of its concurrent subtasks. Dropping it frees its memory reservation.
struct Subtask {
    work: Arc<Work>,
    task_path: TaskPath,
}

impl Drop for Subtask {
    fn drop(&mut self) {
        if let Some(resources) = &self.work.resources {
            resources.release(|all| all.remove(&self.task_path));
        }
    }
}

fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn current() -> Option<Arc<Subtask>> {
    CURRENT.try_with(Arc::clone).ok()
}

/// The limits for one unit of work. Without a tenant, the work is the appliance owner's, and its memory and
/// CPU are not limited.
pub struct Scope(Arc<Subtask>);

impl Scope {
    pub fn new(tenant: Option<&str>, superseded: CancellationToken) -> Self {
        Self::throttled(tenant, None, superseded)
    }

    /// Creates a scope for background work, whose large steps wait for the tenant's CPU throttle.
    pub fn throttled(
        tenant: Option<&str>,
        throttle: Option<Arc<CpuThrottle>>,
        superseded: CancellationToken,
    ) -> Self {
        let work = Arc::new(Work {
            resources: tenant
                .map(|tenant| TENANT_RESOURCES.get_or_create(tenant.into(), || TenantResources::new(tenant))),
            throttle,
            is_large: AtomicBool::new(false),
            superseded,
            abandoned: SetOnce::new(),
            spent: Mutex::default(),
            waited: Mutex::default(),
        });
        Self(Arc::new(Subtask { work, task_path: vec![new_id()] }))
    }

    /// Runs the future in this scope. Memory that the future reserves stays reserved until the scope is
    /// dropped.
    pub async fn run<T>(&self, future: impl Future<Output = T>) -> Result<T, Abandoned> {
        select! {
            biased;
            done = CURRENT.scope(self.0.clone(), future) => Ok(done),
            why = self.0.work.abandoned.wait() => Err(*why),
        }
    }
}

/// Runs the future in a [`Scope`] of its own.
pub async fn run<T>(
    tenant: Option<&str>,
    superseded: CancellationToken,
    future: impl Future<Output = T>,
) -> Result<T, Abandoned> {
    Scope::new(tenant, superseded).run(future).await
}

/// Returns the name under which the current work is limited, such as `acme` or `acme/locked`. Returns `None`
/// unless this is a tenant's work in the daemon.
pub fn tenant() -> Option<String> {
    Some(current()?.work.resources.as_ref()?.tenant.clone())
}

/// Runs a future that holds a lock for which other work waits. The future gets a separate memory budget,
/// because the work with the tenant's oldest reservation may be waiting for that lock. As in
/// [`without_waiting`], its steps are charged but do not wait for the CPU throttle.
pub async fn under_lock<T>(future: impl Future<Output = T>) -> T {
    let (Some(subtask), Some(tenant)) = (current(), tenant()) else { return future.await };
    let scope = Scope::throttled(
        Some(&format!("{tenant}/locked")),
        subtask.work.throttle.clone(),
        CancellationToken::new(),
    );
    match scope.run(without_waiting(future)).await {
        Ok(done) => done,
        Err(why) => subtask.work.abandon(why).await,
    }
}

/// Runs one of several concurrent futures as a subtask. The subtasks' reservations add up, and each is freed
/// when its future ends.
pub async fn subtask<T>(future: impl Future<Output = T>) -> T {
    let Some(parent) = current().filter(|parent| parent.work.resources.is_some()) else {
        return future.await;
    };
    let task_path = [&parent.task_path[..], &[new_id()]].concat();
    CURRENT.scope(Arc::new(Subtask { work: parent.work.clone(), task_path }), future).await
}

/// Runs a slow step that changes nothing. If the work is superseded, the whole work may be abandoned during
/// this step.
pub async fn interruptible<T>(future: impl Future<Output = T>) -> T {
    let Some(subtask) = current() else { return future.await };
    let began = Instant::now();
    let grace = GRACE.saturating_sub(*subtask.work.spent.lock());
    select! {
        biased;
        done = future => {
            *subtask.work.spent.lock() += began.elapsed();
            done
        }
        _ = async { tokio::join!(sleep(grace), subtask.work.superseded.cancelled()) } => {
            subtask.work.abandon(Abandoned::Superseded).await
        }
    }
}

impl TenantResources {
    fn new(tenant: &str) -> Self {
        Self {
            tenant: tenant.into(),
            reservations: Mutex::default(),
            released: Notify::new(),
            cpu: Semaphore::new(1).into(),
            throttled_cpu: Semaphore::new(1).into(),
        }
    }

    /// Applies `change` to the reservations, and wakes the waiters if it returns true to say that it freed
    /// something.
    fn release(&self, change: impl FnOnce(&mut Reservations) -> bool) {
        if change(&mut self.reservations.lock()) {
            self.released.notify_waiters();
        }
    }
}

impl Work {
    /// Abandons the work. This never returns, because [`Scope::run`] drops the calling future.
    async fn abandon<T>(&self, why: Abandoned) -> T {
        let _ = self.abandoned.set(why);
        std::future::pending().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn superseded_work_is_abandoned_only_in_a_slow_step_that_changes_nothing() {
        let superseded = CancellationToken::new();
        superseded.cancel();
        assert_eq!(run(None, superseded.clone(), interruptible(async { 7 })).await, Ok(7));
        let endless_brief_steps = async {
            loop {
                interruptible(sleep(GRACE / 10)).await;
            }
        };
        assert_eq!(run(None, superseded, endless_brief_steps).await, Err::<(), _>(Abandoned::Superseded));
    }
}
