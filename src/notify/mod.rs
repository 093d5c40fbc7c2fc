//! Sends notifications to webhooks, Slack and CloudEvents receivers, and traces to an OpenTelemetry
//! collector. The controllers and the problem timeline call [`Notifier`]. Each destination has an outbox in
//! the journal, so that nothing is lost in a restart. `receiver` chooses what a destination gets, `formats`
//! encodes the messages, and `sender` delivers one outbox. `staged` ties a notification to the write of a
//! status, and `tenants` has the tenants' own receivers.

mod formats;
mod receiver;
mod sender;
mod staged;
mod tenants;

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::broadcast;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use self::{
    formats::Message,
    receiver::{Receiver, Subscription},
    sender::{Destination, Sender, SigningKey},
    staged::Staging,
    tenants::TenantReceivers,
};
pub use self::{
    staged::StatusId,
    tenants::{InvalidReceiver, MAX_RECEIVER_BYTES, MAX_RECEIVERS, ReceiverFailure, ReceiverSpec},
};
use crate::{config::NotifySection, journal::Journal};

/// How many announcements a live subscriber may fall behind before it misses some.
const SUBSCRIBER_CAPACITY: usize = 256;
/// The prefix of the name in the journal of each outbox that the settings configure.
const OUTBOX_PREFIX: &str = "outbox/";
const MAX_MESSAGES: u64 = 10_000;

/// Something that happened, before it is encoded for a receiver.
#[derive(Clone, Debug, Serialize)]
pub struct Announcement {
    /// The type of event, such as `problem.opened` or `rollout.phase`.
    pub kind: &'static str,
    /// The namespace on the appliance whose members may see the announcement. If it is not set, only
    /// appliance owners may.
    pub namespace: Option<String>,
    pub subject: String,
    /// A description for people to read.
    pub text: String,
    pub data: Value,
}

/// The handle through which notifications and traces are sent. It is cheap to clone, and delivery continues
/// until the last clone is dropped.
#[derive(Clone)]
pub struct Notifier(Arc<Shared>);

struct Shared {
    appliance: String,
    /// The appliance owner's receivers.
    receivers: Vec<Receiver>,
    tenants: TenantReceivers,
    collector: Option<Arc<Sender>>,
    staging: Staging,
    live: broadcast::Sender<Announcement>,
    _deliveries: Vec<AbortOnDropHandle<()>>,
}

impl Notifier {
    /// Starts a sender for each destination, which first delivers what an earlier run left in its outbox. The
    /// outboxes of destinations that are no longer configured are deleted.
    pub fn start(
        sections: &[NotifySection],
        collector: Option<&Url>,
        appliance: &str,
        journal: &Journal,
    ) -> Self {
        let sender_to = |url, media_type, signing_key| {
            let destination = Destination { url, media_type, signing_key, egress_policy: None };
            Sender::new(journal, OUTBOX_PREFIX, MAX_MESSAGES, destination)
        };
        let mut receivers: Vec<Receiver> = Vec::new();
        for NotifySection { url, format, secret_file, topics } in sections.iter().cloned() {
            let sender = sender_to(url.0, formats::media_type(format), secret_file.map(SigningKey::File));
            let subscription = Subscription { format, topics };
            // Sections with the same outbox share a sender, because two senders would deliver everything
            // twice.
            match receivers.iter().position(|other| other.sender.name == sender.name) {
                Some(known) => receivers[known].subscriptions.push(subscription),
                None => receivers.push(Receiver { subscriptions: vec![subscription], sender }),
            }
        }
        let collector =
            collector.map(|endpoint| sender_to(formats::traces_url(endpoint), formats::JSON, None));
        let senders: Vec<_> = receivers.iter().map(|receiver| &receiver.sender).chain(&collector).collect();
        journal.discard_logs(|name| {
            name.starts_with(OUTBOX_PREFIX) && senders.iter().all(|sender| sender.name != name)
        });
        Self(Arc::new(Shared {
            appliance: appliance.into(),
            _deliveries: senders.into_iter().map(Sender::start).collect(),
            receivers,
            tenants: TenantReceivers::new(journal),
            collector,
            staging: Staging::new(journal),
            live: broadcast::Sender::new(SUBSCRIBER_CAPACITY),
        }))
    }

    /// Announces something that happened now. When this returns, it is in the outbox of every receiver that
    /// wants it.
    pub async fn announce(&self, announcement: Announcement) {
        self.announce_all(vec![(Timestamp::now(), announcement)]).await;
    }

    /// Announces several things, each with the time at which it happened. Repeating an announcement with the
    /// same time gives it the same id.
    pub async fn announce_all(&self, announcements: Vec<(Timestamp, Announcement)>) {
        let mut by_outbox = HashMap::<String, (Arc<Sender>, Vec<Message>)>::new();
        for (sender, message) in announcements.iter().flat_map(|(time, one)| self.encode(one, *time)) {
            by_outbox.entry(sender.name.clone()).or_insert((sender, Vec::new())).1.push(message);
        }
        for (sender, messages) in by_outbox.into_values() {
            sender.enqueue(messages).await;
        }
        announcements.into_iter().for_each(|(_, announcement)| self.broadcast(announcement));
    }

    /// Encodes an announcement for each receiver that wants it. This is the only place that chooses the
    /// receivers: the appliance owner's, and those of the tenant whose namespace the announcement is about.
    fn encode(&self, announcement: &Announcement, time: Timestamp) -> Vec<(Arc<Sender>, Message)> {
        let tenants = announcement.namespace.as_ref().map(|name| self.0.tenants.of(name)).unwrap_or_default();
        let encode = |receiver: &Receiver| {
            Some((receiver.sender.clone(), receiver.encode(announcement, &self.0.appliance, time)?))
        };
        self.0.receivers.iter().chain(&tenants).filter_map(encode).collect()
    }

    /// Returns the sender that has this outbox, unless its destination has been removed.
    fn sender_of(&self, outbox: &str) -> Option<Arc<Sender>> {
        let configured = self.senders().find(|sender| sender.name == outbox).cloned();
        configured.or_else(|| Some(self.0.tenants.with_outbox(outbox)?.sender))
    }

    fn broadcast(&self, announcement: Announcement) {
        // Sending fails only when there is no subscriber.
        let _ = self.0.live.send(announcement);
    }

    fn senders(&self) -> impl Iterator<Item = &Arc<Sender>> {
        self.0.receivers.iter().map(|receiver| &receiver.sender).chain(&self.0.collector)
    }

    /// Queues spans for the collector, if one is configured. `request` is an `ExportTraceServiceRequest` in
    /// OTLP's JSON encoding.
    pub async fn export_spans(&self, request: Value) {
        if let Some(collector) = &self.0.collector {
            collector.enqueue(vec![Message::of_spans(&request)]).await;
        }
    }

    /// Returns a channel of the announcements that are made from now on.
    pub fn subscribe(&self) -> broadcast::Receiver<Announcement> {
        self.0.live.subscribe()
    }

    /// Returns an error message for each destination in the settings to which delivery keeps failing.
    pub fn failures(&self) -> Vec<String> {
        let describe = |sender: &Arc<Sender>| {
            Some(format!("cannot deliver to {}: {}", sender.label(), sender.last_error()?))
        };
        self.senders().filter_map(describe).collect()
    }
}
