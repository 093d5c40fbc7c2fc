//! Summarises the health of an Installation's objects for its status. It takes the state of each object from
//! the tracker. For the worst object it asks `clusters::unready_causes` for the underlying cause, such as a
//! crashing pod.

use super::tracker::{State, Tracker};
use crate::{
    clusters::{
        Connection, Query,
        shared_watches::{ObjectFilter, Subscriptions},
        unready_causes::cause_suffix,
    },
    manifest::{ObjectKey, readiness::Readiness},
    plan::installation::children::is_child,
};

/// The combined health of an Installation's objects.
#[derive(Debug, PartialEq)]
pub enum Health {
    Healthy,
    /// An object is not ready yet, for the given cause.
    Progressing(String),
    Failed(String),
}

/// Returns the tracker's children that exist and are not ready. [`of`] leaves these out.
pub fn unready_children(tracker: &Tracker) -> Vec<(ObjectKey, Readiness)> {
    let unready = |(key, state)| match state {
        State::Unready(readiness) if is_child(&key) => Some((key, *readiness)),
        _ => None,
    };
    tracker.unhealthy_objects().into_iter().filter_map(unready).collect()
}

/// Returns the health of the tracker's objects. Call this right after [`Tracker::check`].
///
/// `unfinished_jobs` comes from the Installation's status. The watches whose events could change the reported
/// cause are added to `subscriptions`.
pub async fn of(
    cluster: &Connection,
    tracker: &Tracker,
    unfinished_jobs: &[ObjectKey],
    subscriptions: &mut Subscriptions,
) -> Health {
    let mut unready = Vec::new();
    for (key, state) in tracker.unhealthy_objects() {
        let (failed, message) = match state {
            State::Missing if unfinished_jobs.contains(&key) => {
                (true, "it is gone, and never succeeded as far as Moorage saw".into())
            }
            State::Missing if !key.is_job() => (true, "it is missing".into()),
            State::OwnedByAnother(owner) => (true, format!("it now belongs to {owner}")),
            State::Unready(_) if is_child(&key) => continue,
            State::Unready(readiness) => match *readiness {
                Readiness::Failed(cause) => (true, cause.message),
                Readiness::InProgress(cause) => (false, cause.message),
                Readiness::Terminating | Readiness::Current => (false, "it is being deleted".into()),
            },
            State::Unapplied | State::Unknown => (false, "it has not been checked yet".into()),
            // A finished Job may be cleaned up.
            State::Missing | State::Healthy => continue,
        };
        unready.push((failed, key, message));
    }
    let Some((failed, key, message)) = unready.iter().min_by_key(|(failed, ..)| !failed) else {
        return Health::Healthy;
    };
    subscriptions.extend(
        key.namespace
            .as_deref()
            .map(|namespace| (Query::all("v1", "Pod").within(Some(namespace)), ObjectFilter::Any)),
    );
    let cause = cause_suffix(cluster, key).await;
    let others = if unready.len() > 1 { format!(" (and {} more)", unready.len() - 1) } else { String::new() };
    let message = format!("{key}: {}{cause}{others}", message.trim_end_matches('.'));
    if *failed { Health::Failed(message) } else { Health::Progressing(message) }
}
