//! The background task that deletes unused charts and source snapshots from the data directory. It collects
//! what the catalog, Syncs, Installations and revision records still refer to, and
//! `plan::appliance::garbage_collection` decides about each file. It runs after changes to those objects, and
//! when a download runs out of space.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use kube::ResourceExt;
use tokio::{
    select,
    time::{Instant, sleep_until},
};
use tracing::{debug, info, warn};

use super::Context;
use crate::{
    api::{OwnerKind, unreadable},
    concurrency::{blocking, check_cancelled},
    delivery::{
        Delivery, Error,
        referenced_files::{self, RecordNeeds},
    },
    os::files,
    plan::{
        addon::resolve,
        appliance::garbage_collection::{self, CollectionInput, Decision, FilesInUse, GRACE, StoredFile},
    },
    sources::{
        manifests::{CleanupRequest, Key},
        retention,
    },
    text::{chain, count},
    time::Backoff,
};

/// The interval between collections when nothing triggers one. It catches changes that are not watched, such
/// as a revision record that is deleted by hand.
const RESYNC_INTERVAL: Duration = Duration::from_hours(6);
/// The bounds of the pause between collections while objects are changing, so that a burst of changes causes
/// few collections.
const MIN_PAUSE: Duration = Duration::from_secs(2);
const MAX_PAUSE: Duration = Duration::from_mins(1);
/// Within those bounds, the pause is this many times as long as the last collection took, which keeps the CPU
/// use low.
const PAUSE_FACTOR: u32 = 100;
/// The factor that replaces [`PAUSE_FACTOR`] while a download is waiting for disk space.
const URGENT_PAUSE_FACTOR: u32 = 4;
const RETRY: Backoff = Backoff { initial: Duration::from_secs(5), max: Duration::from_mins(10) };

pub(super) async fn run(context: Arc<Context>) {
    // In read-only mode, the restored datastore may not know all that the clusters use. Confirming the
    // restore starts this task again.
    if context.delivery.fencing_identity.is_read_only {
        return;
    }
    let sources = &context.delivery.sources;
    let mut shortages = sources.cleanup_requests();
    let mut collector = Collector::default();
    let mut schedule = Schedule::starting_at(Instant::now());
    let mut waiting = Vec::<CleanupRequest>::new();
    loop {
        select! {
            () = context.garbage_collection_trigger.notified(), if !schedule.has_changes => schedule.has_changes = true,
            () = sources.stored(), if !schedule.has_changes => schedule.has_changes = true,
            Some(shortage) = shortages.recv() => {
                waiting.retain(CleanupRequest::is_awaited);
                waiting.push(shortage);
            }
            () = sleep_until(schedule.next(!waiting.is_empty())) => {
                let began = Instant::now();
                let short_of_space = waiting.iter().map(|shortage| shortage.namespace.clone()).collect();
                let outcome = collector.collect(&context, &short_of_space).await;
                if let Err(error) = &outcome {
                    warn!("cannot collect unused charts and sources: {}", chain(error));
                }
                schedule.record(began, Instant::now(), outcome.ok());
                waiting.clear();
            }
        }
    }
}

/// Decides when the next collection is due.
struct Schedule {
    ended: Instant,
    took: Duration,
    /// The pause before the next collection if nothing changes.
    pause: Duration,
    has_changes: bool,
    failures: u32,
}

impl Schedule {
    fn starting_at(now: Instant) -> Self {
        Self { ended: now, took: Duration::ZERO, pause: RESYNC_INTERVAL, has_changes: true, failures: 0 }
    }

    /// Records a finished collection. `next_expiry` is `None` if it failed.
    fn record(&mut self, began: Instant, ended: Instant, next_expiry: Option<Duration>) {
        let failures = if next_expiry.is_some() { 0 } else { self.failures.saturating_add(1) };
        let pause = next_expiry.unwrap_or_default();
        *self = Self { ended, took: ended - began, pause, has_changes: false, failures };
    }

    fn next(&self, is_urgent: bool) -> Instant {
        let minimum = |factor| self.took.saturating_mul(factor).clamp(MIN_PAUSE, MAX_PAUSE);
        let pause = match self.failures {
            0 if is_urgent => minimum(URGENT_PAUSE_FACTOR),
            0 if self.has_changes => minimum(PAUSE_FACTOR),
            0 => self.pause.max(minimum(PAUSE_FACTOR)),
            failures => RETRY.after(failures),
        };
        self.ended + pause
    }
}

#[derive(Default)]
struct Collector {
    records: RecordNeeds,
    /// The files that the last collection kept because they were in use.
    kept: Option<HashSet<PathBuf>>,
}

impl Collector {
    /// Runs one collection. Returns the time until the next grace period ends.
    async fn collect(
        &mut self,
        context: &Arc<Context>,
        short_of_space: &HashSet<String>,
    ) -> Result<Duration, Error> {
        // The order of these reads matters. A reference to a file moves from an Installation to its revision
        // records, so reading the caches before the records finds it in at least one. The files are listed
        // first, so a file that arrives meanwhile is not considered.
        let stored = on_disk(context, |delivery| {
            Ok([delivery.charts.list()?, delivery.sources.snapshots().list()?].concat())
        })
        .await?;
        let CachedReferences { mut needs, syncs } = read_caches(context);
        needs = with_charts(context, needs).await?;
        let undecided_scopes: HashSet<_> =
            stored.iter().filter(|file| !needs.may_include(file)).map(|file| file.scope.clone()).collect();
        if !undecided_scopes.is_empty() {
            self.records.add_to(&mut needs, &context.delivery, &undecided_scopes, &syncs).await?;
            needs = with_charts(context, needs).await?;
        }

        let situation = CollectionInput {
            in_use: &needs,
            kept_before: self.kept.as_ref(),
            over_budget: short_of_space,
            now: SystemTime::now(),
        };
        let verdicts = garbage_collection::decide(&stored, &situation);
        let plan: Vec<_> = stored.into_iter().zip(verdicts).collect();
        let kept = plan.iter().filter(|(_, verdict)| *verdict == Decision::Keep);
        let kept = kept.map(|(file, _)| file.path.clone()).collect();
        let next_expiry = on_disk(context, move |delivery| Ok(apply_decisions(delivery, &plan))).await?;
        self.kept = Some(kept);
        Ok(next_expiry)
    }
}

/// What the cached objects refer to.
struct CachedReferences {
    needs: FilesInUse,
    /// The namespace and name of every Sync.
    syncs: HashSet<(String, String)>,
}

/// Returns the files that the catalog, the Syncs and the Installations refer to. An unreadable object is
/// assumed to refer to every file that its kind can use.
fn read_caches(context: &Context) -> CachedReferences {
    let mut needs = FilesInUse::default();
    let mut syncs = HashSet::new();
    // Keep every offered version. It may be a step of a later upgrade, and its repository may be unreachable
    // by then.
    for offering in context.offerings.cache.state() {
        let spec = &offering.spec;
        if unreadable(&*offering).is_some() {
            referenced_files::add_unknown(&mut needs, OwnerKind::Addon, "");
        }
        for version in &spec.versions {
            let presets = spec.presets.keys().map(|preset| Some(preset.as_str())).chain([None]);
            for preset in presets {
                match resolve::package(&offering.name_any(), spec, &version.version, preset) {
                    Ok(package) => referenced_files::add_package(&mut needs, OwnerKind::Addon, "", &package),
                    Err(_) => referenced_files::add_unknown(&mut needs, OwnerKind::Addon, ""),
                }
            }
        }
    }
    // Keep a Sync's latest revision, which its rollout may not have given to any cluster yet.
    for sync in context.syncs.cache.state() {
        let namespace = sync.namespace().unwrap_or_default();
        if unreadable(&*sync).is_some() {
            referenced_files::add_unknown(&mut needs, OwnerKind::Sync, &namespace);
        }
        let revision = sync.status.as_ref().and_then(|status| status.revision.as_deref());
        for revision in [revision, None] {
            needs.items.extend(Key::of(&namespace, &sync.spec.source, revision).map(Key::into_need));
        }
        syncs.insert((namespace, sync.name_any()));
    }
    // An Installation that is waiting for its wave still has the previous package.
    for installation in context.installations.cache.state() {
        let namespace = installation.namespace().unwrap_or_default();
        let spec = &installation.spec;
        if unreadable(&*installation).is_some() {
            referenced_files::add_unknown(&mut needs, spec.owner.kind, &namespace);
        }
        referenced_files::add_package(&mut needs, spec.owner.kind, &namespace, &spec.package);
    }
    CachedReferences { needs, syncs }
}

async fn with_charts(context: &Arc<Context>, mut needs: FilesInUse) -> files::Result<FilesInUse> {
    on_disk(context, move |delivery| {
        delivery.charts.follow_pointers(&mut needs);
        Ok(needs)
    })
    .await
}

async fn on_disk<T: Send + 'static>(
    context: &Arc<Context>,
    work: impl FnOnce(&Delivery) -> files::Result<T> + Send + 'static,
) -> files::Result<T> {
    let context = context.clone();
    blocking(move || work(&context.delivery)).await
}

/// Applies the decision for each file, and returns the time until the next grace period ends. A failure on
/// one file is logged, and the other files are still processed.
fn apply_decisions(delivery: &Delivery, plan: &[(StoredFile, Decision)]) -> Duration {
    let mut next_expiry = RESYNC_INTERVAL;
    let mut removed = 0;
    for (file, verdict) in plan.iter().take_while(|_| check_cancelled().is_ok()) {
        let done = match verdict {
            Decision::Keep => Ok(()),
            Decision::MoveTo(namespace) => delivery.sources.snapshots().assign(&file.item, namespace),
            Decision::StartGrace => {
                retention::mark_used(&file.path);
                next_expiry = next_expiry.min(GRACE);
                Ok(())
            }
            Decision::Wait(left) => {
                next_expiry = next_expiry.min(*left);
                Ok(())
            }
            Decision::Remove => retention::remove(file).map(|is_gone| removed += usize::from(is_gone)),
        };
        if let Err(error) = done {
            warn!("{}", chain(&error));
        }
    }
    if removed > 0 {
        info!("deleted {} of unused charts and sources", count(removed, "file"));
    }
    debug!(files = plan.len() - removed, "collected charts and sources");
    next_expiry
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn collections_are_rare_when_idle_paced_when_busy_and_back_off_when_they_fail() {
        let quick = Duration::from_millis(1);
        let slow = Duration::from_secs(1);
        for (took, outcomes, has_changes, is_urgent, expected_seconds) in [
            (quick, &[Some(RESYNC_INTERVAL)][..], false, false, 6 * 3600),
            (quick, &[Some(GRACE)], false, false, 3600),
            (quick, &[Some(Duration::ZERO)], false, false, 2),
            (quick, &[Some(GRACE)], true, false, 2),
            (slow, &[Some(GRACE)], true, false, 60),
            (slow, &[Some(GRACE)], true, true, 4),
            (quick, &[None], true, true, 5),
            (quick, &[None, None, None], true, true, 20),
            (quick, &[None, None, Some(GRACE)], true, false, 2),
        ] {
            let began = Instant::now();
            let mut schedule = Schedule::starting_at(began);
            outcomes.iter().for_each(|outcome| schedule.record(began, began + took, *outcome));
            schedule.has_changes = has_changes;
            let pause = schedule.next(is_urgent) - (began + took);
            assert_eq!(pause.as_secs(), expected_seconds, "{took:?} {outcomes:?} {has_changes} {is_urgent}");
        }
    }
}
