//! Sends the notifications about an object's new status only if that status is stored. The controllers call
//! [`Notifier::stage`] before they write a status, and [`Notifier::commit_staged`] afterwards.
//!
//! The status and the outboxes are in different stores, so no single write covers both. The notifications are
//! therefore staged in the journal first, and move to the outboxes once the status is known to be stored. A
//! kill in between loses none, and a status that was never stored is never announced.

use std::collections::HashMap;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::{Announcement, Notifier, formats::Message};
use crate::{
    journal::{Journal, Log},
    os::files::VersionedJson,
};

const MAX_STAGED: u64 = 10_000;

/// Identifies one status of one object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StatusId {
    pub object_uid: String,
    /// Any text that distinguishes this status from the previous one.
    pub status: String,
}

/// The notifications that are waiting for one status to be stored.
#[derive(Clone, Serialize, Deserialize)]
struct Staged {
    about: StatusId,
    /// The messages, each with the name of its outbox.
    letters: Vec<(String, Message)>,
    /// The announcement for live subscribers. It is not stored, because their connections end at a restart.
    #[serde(skip)]
    announcement: Option<Announcement>,
}

impl VersionedJson for Staged {
    const FORMAT: u32 = 1;
}

pub(super) struct Staging {
    log: Log<Staged>,
    /// A copy of the log by object UID, so that a reconcile with nothing staged does not read the journal.
    by_object: OnceCell<Mutex<HashMap<String, Staged>>>,
}

impl Staging {
    pub fn new(journal: &Journal) -> Self {
        Self { log: journal.log("staged-notifications", MAX_STAGED), by_object: OnceCell::new() }
    }

    async fn by_object(&self) -> &Mutex<HashMap<String, Staged>> {
        let load = || async {
            let stored = self.log.oldest(usize::MAX).await.into_iter();
            Mutex::new(stored.map(|(_, staged)| (staged.about.object_uid.clone(), staged)).collect())
        };
        self.by_object.get_or_init(load).await
    }

    async fn remove_from_log(&self, object_uid: &str) {
        let stored = self.log.oldest(usize::MAX).await.into_iter();
        let of_object = stored.filter(|(_, staged)| staged.about.object_uid == object_uid);
        self.log.remove(of_object.map(|(number, _)| number).collect()).await;
    }
}

impl Notifier {
    /// Stages the notifications for a status. Call this before writing the status, and call
    /// [`Self::commit_staged`] after it.
    pub async fn stage(&self, about: StatusId, announcement: Option<Announcement>, spans: Option<Value>) {
        let messages = announcement.iter().flat_map(|one| self.encode(one, Timestamp::now()));
        let mut letters: Vec<_> = messages.map(|(sender, message)| (sender.name.clone(), message)).collect();
        if let Some((collector, spans)) = self.0.collector.as_ref().zip(spans) {
            letters.push((collector.name.clone(), Message::of_spans(&spans)));
        }
        let staged = Staged { about, letters, announcement };
        self.0.staging.by_object().await.lock().insert(staged.about.object_uid.clone(), staged.clone());
        if !staged.letters.is_empty() {
            self.0.staging.log.add([staged]).await;
        }
    }

    /// Sends an object's staged notifications if they are about the `stored` status, and otherwise drops
    /// them. Also call this at the start of each reconcile, to finish what a kill or a failed write left
    /// behind.
    pub async fn commit_staged(&self, stored: &StatusId) {
        let staging = &self.0.staging;
        let Some(staged) = staging.by_object().await.lock().remove(&stored.object_uid) else { return };
        if staged.about == *stored {
            for (outbox, message) in &staged.letters {
                if let Some(sender) = self.sender_of(outbox) {
                    sender.enqueue(vec![message.clone()]).await;
                }
            }
            staged.announcement.into_iter().for_each(|announcement| self.broadcast(announcement));
        }
        if !staged.letters.is_empty() {
            staging.remove_from_log(&stored.object_uid).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_status_that_was_stored_is_announced_and_only_once() {
        let directory = tempfile::tempdir().unwrap();
        let notifier = Notifier::start(&[], None, "appliance", &Journal::open(directory.path()).unwrap());
        let mut subscriber = notifier.subscribe();
        let id = |status: &str| StatusId { object_uid: "uid".into(), status: status.into() };
        for (staged, stored) in [("Ready", "Pending"), ("Failed", "Failed")] {
            let announcement = Announcement {
                kind: "rollout.phase",
                namespace: None,
                subject: "addon/default/a".into(),
                text: staged.into(),
                data: Value::Null,
            };
            notifier.stage(id(staged), Some(announcement), None).await;
            notifier.commit_staged(&id(stored)).await;
            notifier.commit_staged(&id(staged)).await;
        }
        assert_eq!(subscriber.try_recv().unwrap().text, "Failed");
        assert!(subscriber.try_recv().is_err());
    }
}
