//! The line for helm on each cluster. Whoever waits in it has no pass running, so a thousand cost next to nothing.

use std::{collections::HashMap, sync::Arc, time::Duration};

use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;

use super::{Context, Visit, setbacks::Turn};
use crate::{
    api::{Installation, Reason},
    plan::{line::Line, outcome::Outcome},
};

/// A few more than helm has slots for, so that the next is prepared when one is free.
const MOST_CHANGES: usize = 8;
const PATIENCE: Duration = Duration::from_hours(24);

/// A Cluster's namespace and name.
type Destination = (Option<String>, String);

#[derive(Default)]
pub struct Admissions(Mutex<HashMap<Destination, Line<ObjectRef<Installation>>>>);

fn destination(installation: &Installation) -> Destination {
    (installation.metadata.namespace.clone(), installation.spec.cluster.clone())
}

/// An Installation's place, which it gives up when its pass ends in any way but by waiting for its turn.
pub(super) struct Place {
    context: Arc<Context>,
    destination: Destination,
    holder: ObjectRef<Installation>,
    pub is_waiting: bool,
}

impl Place {
    pub fn of(installation: &Installation, context: Arc<Context>) -> Self {
        let (destination, holder) = (destination(installation), ObjectRef::from_obj(installation));
        Self { context, destination, holder, is_waiting: false }
    }

    fn is_at_the_front(&mut self) -> bool {
        let mut lines = self.context.admissions.0.lock();
        let line = lines.entry(self.destination.clone()).or_insert_with(|| Line::new(MOST_CHANGES));
        self.is_waiting = !line.join(&self.holder);
        !self.is_waiting
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.context.move_up(&self.destination, Some(&self.holder).filter(|_| !self.is_waiting));
    }
}

impl Context {
    pub(in crate::controllers) fn leave_the_line(&self, installation: &Installation) {
        self.move_up(&destination(installation), Some(&ObjectRef::from_obj(installation)));
    }

    /// One that was deleted gets no pass, and so could never leave by itself.
    fn move_up(&self, destination: &Destination, leaving: Option<&ObjectRef<Installation>>) {
        let mut lines = self.admissions.0.lock();
        let Some(line) = lines.get_mut(destination) else { return };
        let called = line.retain(|one| Some(one) != leaving && self.installations.cache.get(one).is_some());
        called.into_iter().for_each(|one| self.installations.queue.add(one));
        if line.is_empty() {
            lines.remove(destination);
        }
    }
}

impl Visit<'_> {
    /// The wait that keeps helm from being run now, if there is one. A rollback does not queue.
    pub(super) fn wait_for(&mut self, turn: &Turn) -> Option<Outcome> {
        match turn {
            Turn::Wait(failure) => Some(failure.clone()),
            // Its time is running, and must not run out in the line.
            Turn::Again(failure) if failure.patience.is_some() => None,
            _ if self.is_going_back() || self.progress.place.is_at_the_front() => None,
            Turn::Again(failure) => Some(failure.clone()),
            Turn::First => {
                let cause = format!("{MOST_CHANGES} other changes to this cluster are under way");
                Some(Outcome::pending(Reason::WaitingForTurn, cause, PATIENCE).then("Let them finish."))
            }
        }
    }
}
