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
};

#[derive(Default)]
pub struct Trackers(Mutex<HashMap<ObjectRef<Installation>, Fed>>);

#[derive(Default)]
struct Fed {
    tracker: Arc<Tracker>,
    queries: HashSet<Query>,
    /// The watches that the Installation has for other reasons, such as a check.
    others: HashSet<Query>,
}

impl Trackers {
    pub(super) fn of(&self, installation: &ObjectRef<Installation>) -> Arc<Tracker> {
        self.0.lock().entry(installation.clone()).or_default().tracker.clone()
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
            interests.extend(fed.queries.iter().map(|query| (query.clone(), Only::Any)));
        }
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
        self.0.lock().values().filter(|fed| !fed.queries.is_empty()).count()
    }

    pub fn remove(&self, installation: &ObjectRef<Installation>) {
        self.0.lock().remove(installation);
    }
}
