//! One destination for notifications, with the topics that it wants. The appliance owner's receivers come
//! from the settings, and a tenant's from `tenants`.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Announcement,
    formats::{self, Message},
    sender::Sender,
};
use crate::config::{NotifyFormat, Topic};

#[derive(Clone)]
pub(super) struct Subscription {
    pub format: NotifyFormat,
    /// The topics to send. An empty list means all of them.
    pub topics: Vec<Topic>,
}

#[derive(Clone)]
pub(super) struct Receiver {
    /// The first subscription that has an announcement's topic decides its format.
    pub subscriptions: Vec<Subscription>,
    pub sender: Arc<Sender>,
}

impl Receiver {
    /// Encodes an announcement. Returns `None` if the receiver does not want this kind of announcement.
    pub fn encode(&self, announcement: &Announcement, appliance: &str, time: Timestamp) -> Option<Message> {
        let wants = |Subscription { topics, .. }: &&Subscription| {
            topics.is_empty() || topics.iter().any(|topic| topic.includes(announcement.kind))
        };
        Some(formats::encode(self.subscriptions.iter().find(wants)?.format, announcement, appliance, time))
    }
}
