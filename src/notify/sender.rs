//! Delivers the messages of one outbox to one URL, in order, and retries failures with backoff. The notifier
//! runs one sender for each destination, so a destination that is down delays no other.

use std::{path::PathBuf, sync::Arc, time::Duration};

use parking_lot::Mutex;
use reqwest::{Client, Proxy, StatusCode, header, redirect};
use ring::hmac;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;
use url::Url;

use super::formats::Message;
use crate::{
    clusters::{
        egress_policy::{EgressDenied, EgressPolicy},
        egress_proxy,
    },
    crypto::digest::Digest,
    journal::{Journal, Log},
    os::files,
    text::{self, chain},
    time::{self, Backoff},
};

const MAX_SECRET_BYTES: u64 = 1 << 20;
const DEADLINE: Duration = Duration::from_secs(15);
const RETRY: Backoff = Backoff { initial: Duration::from_millis(500), max: Duration::from_mins(2) };
/// After this many consecutive failures, the destination is reported as a problem. A message that the
/// receiver rejects as invalid is then dropped.
const TRIES: u32 = 3;

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Secret(#[from] files::Error),
    #[error("its `secretFile` is empty")]
    EmptySecret,
    #[error(transparent)]
    Transfer(reqwest::Error),
    #[error("it responded with {0}")]
    Refused(StatusCode),
    #[error(transparent)]
    EgressDenied(#[from] EgressDenied),
    #[error(transparent)]
    EgressProxy(#[from] egress_proxy::Error),
    #[error("the egress proxy cannot reach it")]
    Unreachable,
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        Self::Transfer(error.without_url())
    }
}

/// The key that requests are signed with.
pub(super) enum SigningKey {
    /// A file, which is read for each message, so that the key can be changed without a restart.
    File(PathBuf),
    Text(String),
}

impl SigningKey {
    fn sign(&self, content: &str) -> Result<String, Failure> {
        let key = match self {
            Self::File(file) => text::read(file, MAX_SECRET_BYTES)?.trim().to_owned(),
            Self::Text(key) => key.clone(),
        };
        if key.is_empty() {
            return Err(Failure::EmptySecret);
        }
        Ok(hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), content.as_bytes())))
    }
}

/// Where a sender posts its messages, and how.
pub(super) struct Destination {
    pub url: Url,
    pub media_type: &'static str,
    pub signing_key: Option<SigningKey>,
    /// The policy of the tenant that chose the URL. If it is set, requests go through the egress proxy.
    pub egress_policy: Option<EgressPolicy>,
}

impl Destination {
    async fn connect(&self) -> Result<Client, Failure> {
        let mut builder = Client::builder().redirect(redirect::Policy::none()).timeout(DEADLINE);
        if let Some(policy) = &self.egress_policy {
            // The egress proxy would also refuse the address, but its reason would not reach the user.
            policy.admit(&self.url).await?;
            builder = builder.proxy(Proxy::all(egress_proxy::url(policy)?)?);
        }
        Ok(builder.build()?)
    }
}

/// The sender for one destination.
pub(super) struct Sender {
    /// The name of the sender's outbox in the journal.
    pub name: String,
    destination: Destination,
    outbox: Log<Message>,
    enqueued: Notify,
    last_error: Mutex<Option<String>>,
}

impl Sender {
    /// Creates a sender whose outbox keeps the latest `max_messages`.
    pub fn new(
        journal: &Journal,
        outbox_prefix: &str,
        max_messages: u64,
        destination: Destination,
    ) -> Arc<Self> {
        let Destination { url, media_type, .. } = &destination;
        let name = format!("{outbox_prefix}{}", Digest::of(format!("{url} {media_type}")).short());
        let outbox = journal.log(&name, max_messages);
        let (enqueued, last_error) = Default::default();
        Arc::new(Self { name, destination, outbox, enqueued, last_error })
    }

    /// Adds messages to the outbox.
    pub async fn enqueue(&self, messages: Vec<Message>) {
        self.outbox.add(messages).await;
        self.enqueued.notify_one();
    }

    /// Returns why delivery keeps failing, if it does.
    pub fn last_error(&self) -> Option<String> {
        self.last_error.lock().clone()
    }

    /// Returns what logs call the destination. That is at most its origin, because the rest of the URL may be
    /// a secret. A tenant's is named by its outbox, because even its host may be.
    pub fn label(&self) -> String {
        match self.destination.egress_policy {
            Some(_) => self.name.clone(),
            None => self.destination.url.origin().ascii_serialization(),
        }
    }

    /// Starts the task that delivers the outbox. It runs until the handle is dropped.
    pub fn start(self: &Arc<Self>) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(self.clone().run()))
    }

    /// Delivers messages as they arrive in the outbox. It never returns.
    async fn run(self: Arc<Self>) {
        let mut client = None;
        let mut failures = 0;
        let mut last = None;
        loop {
            let Some((number, message)) = self.outbox.oldest(1).await.pop() else {
                client = None;
                last = None;
                self.enqueued.notified().await;
                continue;
            };
            let this = Some((number, message.id.clone()));
            if this == last {
                // The journal failed to remove this message, for example on a full disk. Do not send it
                // again.
                tokio::time::sleep(RETRY.max).await;
            } else if let Err(failure) = self.send(&mut client, message).await {
                failures += 1;
                let last_error = chain(&failure);
                let is_permanent =
                    matches!(failure, Failure::Refused(status) if matches!(status.as_u16(), 400 | 413 | 422));
                if failures >= TRIES && self.last_error.lock().replace(last_error.clone()).is_none() {
                    warn!("cannot deliver to {}: {last_error}", self.label());
                }
                if failures < TRIES || !is_permanent {
                    tokio::time::sleep(RETRY.after(failures)).await;
                    continue;
                }
            } else {
                *self.last_error.lock() = None;
            }
            failures = 0;
            last = this;
            self.outbox.remove(vec![number]).await;
        }
    }

    async fn send(&self, client: &mut Option<Client>, Message { id, body }: Message) -> Result<(), Failure> {
        let destination = &self.destination;
        let client = match client {
            Some(client) => client,
            None => client.insert(destination.connect().await?),
        };
        let now = time::now().as_second();
        let mut request = client
            .post(destination.url.clone())
            .header(header::CONTENT_TYPE, destination.media_type)
            .header("x-moorage-id", id)
            .header("x-moorage-timestamp", now);
        if let Some(key) = &destination.signing_key {
            let signature = key.sign(&format!("{now}.{body}"))?;
            request = request.header("x-moorage-signature", format!("sha256={signature}"));
        }
        let response = request.body(body).send().await?;
        match response.status() {
            status if status.is_success() => Ok(()),
            _ if response.headers().contains_key(egress_proxy::REFUSAL_HEADER) => Err(Failure::Unreachable),
            status => Err(Failure::Refused(status)),
        }
    }
}
