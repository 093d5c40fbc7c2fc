//! The Offering controller. It rolls out each channel's version to the Addons that follow the channel, as
//! `plan::channel` decides. It writes the Offering's status and the Addons' admissions, and the Addon
//! controller does the rest.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use kube::{
    ResourceExt,
    runtime::{controller::Action, reflector::ObjectRef},
};
use serde_json::json;
use tracing::warn;

use super::{Context, RESYNC_INTERVAL, index::Key, journal_subject, requeue_for, runtime::cache::Change};
use crate::{
    api::{Addon, ChannelRollout, Installation, InstallationOwner, Offering, RolloutState, Tenant},
    clusters::Error,
    journal::Entry,
    notify::Announcement,
    plan::channel::{
        self, Decision,
        members::{Audience, Follower},
    },
    text::chain,
    time,
};

pub(super) async fn reconcile(offering: Offering, context: Arc<Context>) -> Result<Action, Error> {
    // In read-only mode no Addon can try a version, and their statuses are those of the backup.
    if context.delivery.fencing_identity.is_read_only && offering.status.is_some() {
        return Ok(Action::await_change());
    }
    let cached = CachedFollower::all(&offering, &context);
    let mut channels = BTreeMap::new();
    let mut interval = RESYNC_INTERVAL;
    for (name, version) in &offering.spec.channels {
        let followers = cached.iter().map(CachedFollower::borrow).collect();
        let Decision { rollout, due, .. } = advance(&context, &offering, name, version, followers).await?;
        interval = due.map_or(interval, |due| interval.min(time::between(time::now(), due)));
        announce(&context, &offering, name, &rollout).await;
        channels.insert(name.clone(), rollout);
    }
    let status = channel::status(&offering, channels, time::now());
    if offering.status.as_ref() != Some(&status) {
        context.delivery.appliance.set_status(&offering, &status).await?;
    }
    Ok(requeue_for(&status.report, interval))
}

/// Advances one channel's rollout, and writes its admissions.
async fn advance<'a>(
    context: &Context,
    offering: &Offering,
    channel: &str,
    version: &str,
    mut followers: Vec<Follower<'a>>,
) -> Result<Decision<'a>, Error> {
    loop {
        let decision = channel::advance(offering, channel, version, &followers, time::now());
        // The Addon controller ignores an admission to a rollout that is not in its cache. The arrival of the
        // status there enqueues the Offering again.
        if !is_cached(context, offering, channel, &decision.rollout) {
            return Ok(decision);
        }
        let mut unwritable = HashSet::new();
        for (stored, edited) in &decision.edits {
            match context.delivery.appliance.update(*stored, edited).await {
                Ok(_) => {}
                // The cache is behind. The event that updates it enqueues the Offering again, and the next
                // decision begins with the same Addon.
                Err(error) if matches!(error.code(), Some(404 | 409)) => {}
                Err(error) if matches!(error.code(), Some(400 | 403 | 413 | 422)) => {
                    warn!(subject = journal_subject(*stored), "left out of a rollout: {}", chain(&error));
                    unwritable.insert(stored.uid());
                }
                Err(error) => return Err(error),
            }
        }
        if unwritable.is_empty() {
            return Ok(decision);
        }
        // One tenant's Addon must not hold up the others. It takes the version once the rollout has succeeded.
        followers.retain(|one| !unwritable.contains(&one.addon.uid()));
    }
}

fn is_cached(context: &Context, offering: &Offering, channel: &str, rollout: &ChannelRollout) -> bool {
    let cached = context.offerings.cache.get(&ObjectRef::from_obj(offering));
    cached.is_some_and(|cached| cached.rollout(channel).is_some_and(|cached| cached.id == rollout.id))
}

/// Records and announces a change of a rollout's state. Call this before the status is written, so that a kill
/// in between repeats the notification instead of losing it.
async fn announce(context: &Context, offering: &Offering, channel: &str, rollout: &ChannelRollout) {
    let before = offering.rollout(channel).filter(|before| before.id == rollout.id);
    let affects_nobody = before.is_none() && rollout.waves.is_empty();
    if affects_nobody || before.is_some_and(|before| before.state == rollout.state) {
        return;
    }
    let subject = journal_subject(offering);
    let message = &rollout.report.message;
    context.journal.record(Entry::new(subject.clone(), &format!("Rollout{}", rollout.state), message)).await;
    let announcement = Announcement {
        kind: "rollout.channel",
        subject,
        text: format!(
            "Offering {}: rollout {} is {}: {message}",
            offering.name_any(),
            rollout.number,
            rollout.state
        ),
        namespace: None,
        data: json!({"channel": channel, "rollout": rollout}),
    };
    context.notifier.announce(announcement).await;
}

/// The cached objects that a [`Follower`] borrows.
struct CachedFollower {
    addon: Arc<Addon>,
    installations: Vec<Arc<Installation>>,
    tenant: Option<Arc<Tenant>>,
    is_restricted: bool,
}

impl CachedFollower {
    fn all(offering: &Offering, context: &Context) -> Vec<Self> {
        let addons = context.addons.index.find(&Key::Offering(offering.name_any()));
        let with_surroundings = |addon: Arc<Addon>| {
            let namespace = addon.namespace().unwrap_or_default();
            Self {
                installations: context.installations.index.find(&Key::OwnerUid(addon.original_uid().into())),
                tenant: context.tenants.cache.get(&ObjectRef::new(&namespace)),
                is_restricted: context.delivery.clusters.is_restricted(&namespace),
                addon,
            }
        };
        addons.into_iter().map(with_surroundings).collect()
    }

    fn borrow(&self) -> Follower<'_> {
        Follower {
            addon: &self.addon,
            installations: self.installations.iter().map(Arc::as_ref).collect(),
            audience: Audience::of(self.is_restricted, self.tenant.as_deref()),
        }
    }
}

fn is_rolling_out(offering: &Offering) -> bool {
    let mut rollouts = offering.status.iter().flat_map(|status| status.channels.values());
    rollouts.any(|rollout| rollout.state != RolloutState::Succeeded)
}

/// Enqueues the Offering of this name if one of its rollouts is unfinished. Call this when one of its Addons
/// or Installations has changed.
pub(super) fn enqueue_if_rolling_out(context: &Context, name: &str) {
    if let Some(offering) =
        context.offerings.cache.get(&ObjectRef::new(name)).filter(|one| is_rolling_out(one))
    {
        context.offerings.queue.add(ObjectRef::from_obj(&offering));
    }
}

/// Enqueues the unfinished rollouts when a Tenant's labels change, because those decide its wave.
pub(super) fn tenant_changed(context: &Context, change: &Change<'_, Tenant>) {
    if !matches!(change, Change::Applied(tenant, Some(before)) if tenant.labels() == before.labels()) {
        context
            .offerings
            .cache
            .state()
            .iter()
            .for_each(|one| enqueue_if_rolling_out(context, &one.name_any()));
    }
}

/// Handles a change of an Offering's status. Addons depend only on which rollout is the latest, and on whether
/// it is halted or has succeeded, so the progress of a wave enqueues nothing.
pub(super) fn status_changed(context: &Context, offering: &Offering, before: &Offering) {
    let milestones = |offering: &Offering| -> Vec<_> {
        let rollouts = offering.status.iter().flat_map(|status| status.channels.values());
        let end = |state| {
            Some(state).filter(|state| matches!(state, RolloutState::Halted | RolloutState::Succeeded))
        };
        rollouts.map(|rollout| (rollout.id.clone(), end(rollout.state))).collect()
    };
    if milestones(offering) != milestones(before) {
        enqueue_if_rolling_out(context, &offering.name_any());
        context.addons.enqueue_by(&Key::Offering(offering.name_any()));
    }
}
