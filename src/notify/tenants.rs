//! The receivers that tenants set for themselves. They are kept in one Secret in the tenant's namespace,
//! which the Tenant controller passes to [`Notifier::set_tenant_receivers`].
//!
//! Such a receiver gets only the announcements of its own namespace, through the egress proxy. It has its own
//! outbox and task, so one that is down delays no other.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Notifier, formats,
    receiver::{Receiver, Subscription},
    sender::{Destination, Sender, SigningKey},
};
use crate::{
    clusters::egress_policy::EgressPolicy,
    config::{NotifyFormat, Topic, WebAddress},
    journal::Journal,
    manifest::yaml,
};

pub const MAX_RECEIVERS: usize = 5;
pub const MAX_RECEIVER_BYTES: usize = 4096;
const MAX_MESSAGES: u64 = 1000;
const OUTBOX_PREFIX: &str = "tenant-outbox/";

/// Where and how a tenant wants to be notified. It has no `Debug`, because its URL and key are secrets.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReceiverSpec {
    /// The URL to which Moorage posts notifications.
    #[schemars(with = "String")]
    pub url: WebAddress,
    /// The format of the request body. Defaults to `json`.
    #[serde(default)]
    pub format: NotifyFormat,
    /// The topics that the receiver is notified about. Defaults to all topics.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub topics: Vec<Topic>,
    /// The key that Moorage signs each request with. By default requests are not signed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signing_key: Option<String>,
}

/// Why an entry of the Secret is not used. No message quotes the entry, which is secret.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum InvalidReceiver {
    #[error("it is larger than {MAX_RECEIVER_BYTES} bytes")]
    TooLarge,
    #[error(
        "it must be YAML with an http or https `url`, and optionally `format`, `topics` and `signingKey`"
    )]
    Malformed,
    #[error("its signing key is empty")]
    EmptyKey,
    #[error("a tenant may have only {MAX_RECEIVERS} receivers")]
    TooMany,
}

/// A receiver's name, and its settings or why they cannot be used.
pub type ReceiverEntry = (String, Result<ReceiverSpec, InvalidReceiver>);

impl ReceiverSpec {
    pub fn parse(stored: &[u8]) -> Result<Self, InvalidReceiver> {
        if stored.len() > MAX_RECEIVER_BYTES {
            return Err(InvalidReceiver::TooLarge);
        }
        let document = str::from_utf8(stored).ok().and_then(|text| yaml::documents(text).ok()?.pop());
        let spec = document.and_then(|document| Self::deserialize(document).ok());
        match spec.ok_or(InvalidReceiver::Malformed)? {
            Self { signing_key: Some(key), .. } if key.is_empty() => Err(InvalidReceiver::EmptyKey),
            spec => Ok(spec),
        }
    }

    /// Reads a tenant's Secret. Of the entries beyond the limit, only the first is returned, to report it.
    pub fn all_in(secret: &Secret) -> Vec<ReceiverEntry> {
        let entries = secret.data.iter().flatten().take(MAX_RECEIVERS + 1).enumerate();
        entries
            .map(|(position, (name, stored))| {
                let spec = if position < MAX_RECEIVERS {
                    Self::parse(&stored.0)
                } else {
                    Err(InvalidReceiver::TooMany)
                };
                (name.clone(), spec)
            })
            .collect()
    }
}

/// A tenant's receiver that gets no notifications.
pub struct ReceiverFailure {
    pub tenant: String,
    pub name: String,
    pub cause: String,
}

/// A valid receiver, with the task that delivers its outbox.
struct Running {
    spec: ReceiverSpec,
    egress_policy: EgressPolicy,
    receiver: Receiver,
    _delivery: AbortOnDropHandle<()>,
}

impl Running {
    fn start(
        journal: &Journal,
        outbox_prefix: &str,
        spec: ReceiverSpec,
        egress_policy: EgressPolicy,
    ) -> Self {
        let destination = Destination {
            url: spec.url.0.clone(),
            media_type: formats::media_type(spec.format),
            signing_key: spec.signing_key.clone().map(SigningKey::Text),
            egress_policy: Some(egress_policy.clone()),
        };
        let sender = Sender::new(journal, outbox_prefix, MAX_MESSAGES, destination);
        let subscriptions = vec![Subscription { format: spec.format, topics: spec.topics.clone() }];
        Self { spec, egress_policy, _delivery: sender.start(), receiver: Receiver { subscriptions, sender } }
    }
}

/// One tenant's receivers, by name.
type Receivers = HashMap<String, Result<Running, InvalidReceiver>>;

fn outboxes(receivers: &Receivers) -> impl Iterator<Item = &String> {
    receivers.values().flatten().map(|running| &running.receiver.sender.name)
}

/// The receivers of all tenants.
pub(super) struct TenantReceivers {
    journal: Journal,
    by_tenant: Mutex<HashMap<String, Receivers>>,
}

impl TenantReceivers {
    pub fn new(journal: &Journal) -> Self {
        Self { journal: journal.clone(), by_tenant: Mutex::default() }
    }

    pub fn of(&self, tenant: &str) -> Vec<Receiver> {
        let by_tenant = self.by_tenant.lock();
        let running = by_tenant.get(tenant).into_iter().flat_map(HashMap::values).flatten();
        running.map(|running| running.receiver.clone()).collect()
    }

    /// Returns the receiver that has this outbox.
    pub fn with_outbox(&self, outbox: &str) -> Option<Receiver> {
        let (tenant, _) = outbox.strip_prefix(OUTBOX_PREFIX)?.split_once('/')?;
        self.of(tenant).into_iter().find(|receiver| receiver.sender.name == outbox)
    }
}

impl Notifier {
    /// Replaces a tenant's receivers. A receiver keeps its outbox for as long as its name, URL and media type
    /// stay the same.
    pub fn set_tenant_receivers(&self, tenant: &str, entries: Vec<ReceiverEntry>, policy: &EgressPolicy) {
        let TenantReceivers { journal, by_tenant } = &self.0.tenants;
        let mut by_tenant = by_tenant.lock();
        let mut before = by_tenant.remove(tenant).unwrap_or_default();
        let mut unused: Vec<_> = outboxes(&before).cloned().collect();
        let mut keep_or_start = |name: &str, spec: ReceiverSpec| {
            let running = before.remove(name).and_then(Result::ok);
            running.filter(|running| running.spec == spec && running.egress_policy == *policy).unwrap_or_else(
                || Running::start(journal, &format!("{OUTBOX_PREFIX}{tenant}/{name}/"), spec, policy.clone()),
            )
        };
        let mut after = Receivers::new();
        for (name, spec) in entries {
            let running = spec.map(|spec| keep_or_start(&name, spec));
            after.insert(name, running);
        }
        unused.retain(|outbox| outboxes(&after).all(|used| used != outbox));
        if !after.is_empty() {
            by_tenant.insert(tenant.into(), after);
        }
        drop(by_tenant);
        drop(before);
        if !unused.is_empty() {
            journal.discard_logs(|name| unused.iter().any(|outbox| outbox == name));
        }
    }

    /// Drops the receivers of tenants that no longer exist, and deletes the outboxes that no receiver has.
    /// Call this once every tenant's receivers have been set after a start.
    pub fn retain_tenants(&self, exists: impl Fn(&str) -> bool) {
        let tenants = &self.0.tenants;
        tenants.by_tenant.lock().retain(|tenant, _| exists(tenant));
        tenants
            .journal
            .discard_logs(|name| name.starts_with(OUTBOX_PREFIX) && tenants.with_outbox(name).is_none());
    }

    /// Returns the tenants' receivers that are invalid, or to which delivery keeps failing.
    pub fn tenant_failures(&self) -> Vec<ReceiverFailure> {
        let mut failures = Vec::new();
        for (tenant, receivers) in self.0.tenants.by_tenant.lock().iter() {
            for (name, receiver) in receivers {
                let cause = match receiver {
                    Ok(running) => running.receiver.sender.last_error(),
                    Err(invalid) => Some(invalid.to_string()),
                };
                let failure = |cause| ReceiverFailure { tenant: tenant.clone(), name: name.clone(), cause };
                failures.extend(cause.map(failure));
            }
        }
        failures
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::{InvalidReceiver::*, *};

    #[test]
    fn an_entry_is_understood_whole_or_refused() {
        for (stored, expected) in [
            ("{url: 'https://a.example/b', format: slack, topics: [problem], signingKey: c}", None),
            ("https://a.example/b", Some(Malformed)),
            ("{url: 'file:///etc/passwd'}", Some(Malformed)),
            ("{url: 'https://a.example', secretFile: /etc/passwd}", Some(Malformed)),
            ("{url: 'https://a.example', signingKey: ''}", Some(EmptyKey)),
            (&format!("{{url: 'https://a.example/{}'}}", "b".repeat(MAX_RECEIVER_BYTES)), Some(TooLarge)),
        ] {
            assert_eq!(ReceiverSpec::parse(stored.as_bytes()).err(), expected, "{stored}");
        }
    }

    #[test]
    fn a_secret_that_was_written_by_hand_has_the_same_limit() {
        let entry = |number| (format!("r{number:02}"), ByteString("url: https://a.example".into()));
        let secret = Secret { data: Some((0..50).map(entry).collect()), ..Secret::default() };
        let faults: Vec<_> = ReceiverSpec::all_in(&secret).into_iter().map(|(_, spec)| spec.err()).collect();
        assert_eq!(faults, [None, None, None, None, None, Some(TooMany)]);
    }
}
