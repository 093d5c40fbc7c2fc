//! Stores the last log lines and events of the failing pods with an attempt that is about to be rolled back.
//! `execute` calls it when the rollback has been decided, and `clusters::failed_pods` does the reading.

use std::time::Duration;

use tokio::time::timeout;

use super::Reconcile;
use crate::{clusters::failed_pods, delivery::tracker::State, plan::installation::children::is_child};

/// The longest time by which reading logs may delay a rollback.
const DEADLINE: Duration = Duration::from_secs(10);
const MAX_PODS: usize = 2;
/// The most unhealthy objects that are searched for pods.
const MAX_OBJECTS: usize = 20;

impl Reconcile<'_> {
    /// Keeps whatever can be read in time. A failure to read must not prevent the rollback.
    pub(super) async fn keep_failed_pods(&mut self) {
        let mut unready = self.target.tracker.unhealthy_objects();
        unready.retain(|(key, state)| matches!(state, State::Unready(_)) && !is_child(key));
        let mut pods = Vec::new();
        let read = async {
            let Ok(secrets) = self.progress.secrets().await else { return };
            for (key, _) in unready.iter().take(MAX_OBJECTS) {
                pods.extend(
                    failed_pods::of(&self.target.applier.cluster, key, &secrets).await.unwrap_or_default(),
                );
                if pods.len() == MAX_PODS {
                    break;
                }
            }
        };
        let _ = timeout(DEADLINE, read).await;
        self.progress.status.attempts.keep_failed_pods(pods);
    }
}
