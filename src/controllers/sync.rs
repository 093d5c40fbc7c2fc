//! The Sync controller. It polls a Sync's source for the latest revision, and checks that the revision can be
//! read. `owner` then passes the revision to the Sync's Installations, and this module writes the Sync's
//! status.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use kube::{ResourceExt, runtime::controller::Action};
use parking_lot::Mutex;

use super::{
    Context, RESYNC_INTERVAL, journal_subject, owned_installations,
    owner::{self, OwnerResult},
};
use crate::{
    api::{
        DurationString, Management, Manifests, OwnerKind, REFRESH_ANNOTATION, Reported, Source, SyncObject,
        SyncStatus,
    },
    clusters,
    delivery::Error,
    journal::Entry,
    plan::{self, outcome::Outcome, rollout::installations::is_own},
    time::Backoff,
    work,
};

const DEFAULT_INTERVAL: Duration = Duration::from_mins(1);
/// The minimum time between two polls of a source, however many webhooks arrive.
const MIN_INTERVAL: Duration = Duration::from_secs(1);

pub(super) async fn reconcile(sync: SyncObject, context: Arc<Context>) -> Result<Action, clusters::Error> {
    let appliance = &context.delivery.appliance;
    let sync = appliance.add_finalizer(sync).await?;
    let existing = owned_installations::of(&sync, &context).await?;
    let delivered = plan::sync::delivered(&sync, existing.iter().filter(|one| is_own(&sync, one)));
    let is_followed = sync.spec.delivery_spec.management == Management::Managed && !sync.is_deleting();
    let (polled, interval) =
        if is_followed { poll(&sync, &context).await } else { (Ok(delivered.clone()), RESYNC_INTERVAL) };
    // If the source is down or the commit is broken, keep delivering the last good revision.
    let (revision, source_failure) = match polled {
        Err(failure) if delivered.is_some() => (Ok(delivered), Some(failure)),
        polled => (polled, None),
    };
    let siblings = context.syncs.in_namespace(&sync.namespace().unwrap_or_default());
    let package = revision.and_then(|revision| {
        plan::sync::package(&sync, revision, &siblings.iter().map(Arc::as_ref).collect::<Vec<_>>())
    });
    let OwnerResult { status, next } = owner::reconcile_installations(
        &sync,
        &context,
        &existing,
        (package.as_ref(), source_failure),
        (None, None),
        interval,
    )
    .await?;
    let Some((report, fleet_status)) = status else { return Ok(next) };
    let revision = package
        .ok()
        .map_or_else(|| sync.status.as_ref()?.revision.clone(), |package| package.manifests?.revision);
    let status = SyncStatus {
        report,
        fleet_status,
        revision,
        refreshed: sync.annotations().get(REFRESH_ANNOTATION).cloned(),
    };
    if sync.status.as_ref() != Some(&status) {
        appliance.set_status(&sync, &status).await?;
    }
    Ok(next)
}

/// The last poll of each Sync's source, by the Sync's UID.
#[derive(Default)]
pub struct Polls(Mutex<HashMap<Option<String>, Poll>>);

#[derive(Clone, Default)]
struct Poll {
    /// The Sync's generation and refresh annotation at the time of the poll.
    spec_id: (Option<i64>, Option<String>),
    began: Option<Instant>,
    /// Whether an early poll has been requested, for example by a webhook.
    is_requested: bool,
    failures: u32,
    result: Option<Result<Option<String>, Outcome>>,
}

impl Polls {
    /// Makes the Sync's next reconcile poll the source without waiting for the interval.
    pub(super) fn request_poll(&self, sync: &SyncObject) {
        self.0.lock().entry(sync.uid()).or_default().is_requested = true;
    }

    pub(super) fn forget(&self, sync: &SyncObject) {
        self.0.lock().remove(&sync.uid());
    }
}

impl Poll {
    fn remaining(&self, interval: Duration) -> Duration {
        let pause = match self.failures {
            _ if self.is_requested => MIN_INTERVAL,
            0 => interval,
            failures => Backoff { initial: Duration::from_secs(2), max: interval }.after(failures),
        };
        self.began.map_or(Duration::ZERO, |began| pause.max(MIN_INTERVAL).saturating_sub(began.elapsed()))
    }
}

/// Returns the source's revision, and the time until the next poll. The source is contacted only if a poll is
/// due.
async fn poll(sync: &SyncObject, context: &Context) -> (Result<Option<String>, Outcome>, Duration) {
    let has_revisions = matches!(sync.spec.source, Source::Git(_) | Source::Oci(_) | Source::Image(_));
    let interval = sync
        .spec
        .interval
        .as_ref()
        .map_or(if has_revisions { DEFAULT_INTERVAL } else { RESYNC_INTERVAL }, DurationString::duration);
    let spec_id = (sync.metadata.generation, sync.annotations().get(REFRESH_ANNOTATION).cloned());
    let update = |change: &dyn Fn(&mut Poll)| {
        let mut polls = context.polls.0.lock();
        let poll = polls.entry(sync.uid()).or_default();
        change(poll);
        poll.clone()
    };
    let last = update(&|_| {});
    if let Some(result) =
        last.result.clone().filter(|_| last.spec_id == spec_id && !last.remaining(interval).is_zero())
    {
        return (result, last.remaining(interval));
    }
    // Clear the last result. Otherwise a cancelled poll would leave it in place for the new spec.
    update(&|poll| {
        poll.spec_id = spec_id.clone();
        poll.began = Some(Instant::now());
        poll.is_requested = false;
        poll.result = None;
    });
    let result = read_revision(sync, context).await.map_err(|error| error.outcome());
    if let Err(failure) = &result
        && last.failures == 0
    {
        context
            .journal
            .record(Entry::new(journal_subject(sync), failure.reason.as_str(), &failure.message))
            .await;
    }
    let now = update(&|poll| {
        poll.failures = if result.is_ok() { 0 } else { poll.failures + 1 };
        poll.result = Some(result.clone());
    });
    (result, now.remaining(interval))
}

/// Returns the source's latest revision. A new revision is read completely first, so that no Installation is
/// given a broken one.
async fn read_revision(sync: &SyncObject, context: &Context) -> Result<Option<String>, Error> {
    let delivery = &context.delivery;
    let spec = &sync.spec;
    let reader =
        delivery.reader(OwnerKind::Sync, &sync.namespace().unwrap_or_default(), &spec.source).await?;
    let revision = work::interruptible(delivery.sources.revision(&spec.source, &reader)).await?;
    let is_known = |status: &SyncStatus| {
        revision.is_some() && status.revision == revision && sync.current_report().is_some()
    };
    let manifests = Manifests {
        source: spec.source.clone(),
        revision: revision.clone(),
        prune: spec.prune,
        allow_empty: spec.allow_empty,
    };
    let has_failed = context.polls.0.lock().get(&sync.uid()).is_some_and(|poll| poll.failures > 0);
    if has_failed || !sync.status.as_ref().is_some_and(is_known) {
        delivery.read_source(&manifests, &reader).await?;
    }
    Ok(revision)
}
