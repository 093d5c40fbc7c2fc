//! Each Installation's tracker, and which watches feed it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;

use crate::{
    api::Installation,
    clusters::{
        Query,
        watches::{Interests, News, Only},
    },
    delivery::{Site, tracker::Tracker},
    plan::budget::Refusal,
};

#[derive(Default)]
pub struct Trackers(Mutex<HashMap<ObjectRef<Installation>, Fed>>);

#[derive(Default)]
struct Fed {
    tracker: Arc<Tracker>,
    queries: HashSet<Query>,
    /// The watches that the Installation has for other reasons, such as a check.
    others: HashSet<Query>,
    /// Whether a pass has come to its end with objects to watch.
    is_watched: bool,
    /// What it counts for in its tenant's budget.
    size: u64,
}

impl Trackers {
    pub(super) fn of(&self, installation: &ObjectRef<Installation>) -> Arc<Tracker> {
        self.0.lock().entry(installation.clone()).or_default().tracker.clone()
    }

    /// Counts the tracker's objects towards its namespace, and `besides` for the rest of the Installation's record.
    /// Only growth is refused, so that a tenant which is over its budget can still get under it.
    pub(super) fn charge(
        &self,
        installation: &ObjectRef<Installation>,
        besides: usize,
        budget: Option<u64>,
    ) -> Result<(), Refusal> {
        let size = (self.of(installation).size() + besides) as u64;
        let mut all = self.0.lock();
        let is_other = |other: &ObjectRef<Installation>| {
            other.namespace == installation.namespace && other != installation
        };
        let total =
            size + all.iter().filter(|(other, _)| is_other(other)).map(|(_, fed)| fed.size).sum::<u64>();
        let fed = all.entry(installation.clone()).or_default();
        if let Some(budget) = budget.filter(|budget| total > *budget && size > fed.size) {
            return Err(Refusal::Delivered { budget, total });
        }
        fed.size = size;
        Ok(())
    }

    /// Counts the tracker's objects, whatever the budget.
    pub(super) fn count(&self, installation: &ObjectRef<Installation>) {
        let size = self.of(installation).size() as u64;
        self.0.lock().entry(installation.clone()).and_modify(|fed| fed.size = size.max(fed.size));
    }

    /// Adds the tracker's own interests to the others.
    pub(super) fn watch(
        &self,
        installation: &ObjectRef<Installation>,
        site: &Site,
        interests: &mut Interests,
    ) {
        if let Some(fed) = self.0.lock().get_mut(installation) {
            (fed.queries, fed.others) = (fed.tracker.queries(site), interests.keys().cloned().collect());
            fed.is_watched = !fed.queries.is_empty();
            interests.extend(fed.queries.iter().map(|query| (query.clone(), Only::Any)));
        }
    }

    /// The watches that the tracker needs for what it has not read yet. They feed it from now on.
    pub(super) fn watch_unread(&self, installation: &ObjectRef<Installation>, site: &Site) -> Interests {
        let mut all = self.0.lock();
        let Some(fed) = all.get_mut(installation) else { return Interests::new() };
        let unread = fed.tracker.unread(site);
        fed.queries.extend(unread.iter().cloned());
        unread.into_iter().map(|query| (query, Only::Any)).collect()
    }

    pub fn calls_for_a_pass(
        &self,
        installation: &ObjectRef<Installation>,
        query: &Query,
        news: Option<News<'_>>,
    ) -> bool {
        let all = self.0.lock();
        all.get(installation).is_none_or(|fed| {
            !fed.queries.contains(query) || fed.tracker.hear(query, news) || fed.others.contains(query)
        })
    }

    pub fn watched(&self) -> usize {
        self.0.lock().values().filter(|fed| fed.is_watched).count()
    }

    pub fn remove(&self, installation: &ObjectRef<Installation>) {
        self.0.lock().remove(installation);
    }
}
