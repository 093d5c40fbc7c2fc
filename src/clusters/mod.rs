//! Moorage's Kubernetes client, for the appliance and for workload clusters. Everything that talks to an API
//! server uses `Connection`. It adds deadlines and size limits to kube's client, because a tenant's cluster
//! cannot be trusted.
//!
//! - Connecting: `connection_pool` turns a Cluster into a `connection`, using `credentials`. `enrolment` creates
//!   Moorage's ServiceAccount on a cluster.
//! - Reading and writing: `typed`, `untyped`, `lists`, `discovery`, `subresources`, `pod_logs`, `relay` and
//!   `import` add methods to `Connection`.
//! - HTTP: `request`, `response`, `pagination`, `rejection` and `startup_denial`.
//! - Watching: `watcher` is one watch. `object_watch` and `shared_watches` build on it.
//! - Restricted namespaces: `egress_policy` says where they may connect, and `egress_proxy` enforces that.
//! - Diagnosis: `unready_causes` and `volume_binding` explain why an object is not ready.

mod connection;
mod connection_pool;
mod credentials;
mod discovery;
pub mod egress_policy;
pub mod egress_proxy;
pub mod enrolment;
pub mod failed_pods;
mod import;
mod lists;
pub mod object_watch;
mod pagination;
pub mod pod_logs;
mod rejection;
mod relay;
mod request;
mod response;
pub mod shared_watches;
mod startup_denial;
mod subresources;
mod typed;
pub mod unready_causes;
mod untyped;
pub mod volume_binding;
mod watcher;

pub use connection::{Connection, Query, WriteGuard};
pub use connection_pool::{ConnectError, ConnectionPool};
pub use credentials::{Credentials, KubeconfigError};
pub use discovery::ServedKind;
use futures::{StreamExt, TryStreamExt, stream};
pub use rejection::RejectionKind;
pub use relay::RelayedRequest;
pub use typed::Kind;
pub use untyped::DIGEST_ANNOTATION;
pub use watcher::Watcher;

use crate::{plan::stored::decode::Unreadable, text::chain, work};

const PARALLEL_REQUESTS: usize = 32;

/// A failed request to an API server.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{message}")]
    Rejected { code: u16, message: String, kind: RejectionKind },
    #[error("cannot reach {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("nothing was written to {server}: {cause}")]
    NotWritten { server: String, cause: String },
    #[error("the cluster does not serve {kind} in {api_version}")]
    UnknownKind { api_version: String, kind: String },
    #[error("there are more than {0} objects to read")]
    TooMany(usize),
    #[error("a response from {server} is over the limit of {} MiB", response::MAX_RESPONSE_BYTES >> 20)]
    TooLarge { server: String },
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error("cannot set up a client")]
    Client(#[source] Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Creates an API error with Moorage's own message, as if an API server had returned it.
    pub fn rejected(code: u16, message: String) -> Self {
        Self::Rejected { code, message, kind: RejectionKind::Other }
    }

    fn unreachable(server: &str, error: &(dyn std::error::Error + 'static)) -> Self {
        let root = std::iter::successors(Some(error), |&error| error.source()).last();
        Self::Unreachable { server: server.into(), cause: chain(root.unwrap_or(error)) }
    }

    /// Creates the error for an unparseable response. It omits the parser's message, which could quote a
    /// Secret.
    fn malformed(server: &str) -> Self {
        Self::Unreachable { server: server.into(), cause: "its response is not what Kubernetes sends".into() }
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Rejected { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Returns why the API server rejected the request, if it did.
    pub fn kind(&self) -> Option<&RejectionKind> {
        match self {
            Self::Rejected { kind, .. } => Some(kind),
            _ => None,
        }
    }

    /// Returns whether the cluster's RBAC, validation, admission policies or webhooks denied a write.
    pub fn is_denial(&self) -> bool {
        matches!(self.code(), Some(400 | 403 | 422))
            || matches!(
                self.kind(),
                Some(
                    RejectionKind::DeniedByAdmission
                        | RejectionKind::WebhookUnavailable
                        | RejectionKind::OverBudget
                )
            )
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }
}

/// Turns "no such object" and "no such kind" into `None`.
pub fn if_found<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Rejected { code: 404, .. } | Error::UnknownKind { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// Runs the requests with bounded concurrency, and returns their results in order.
pub async fn in_parallel<T, E>(requests: Vec<impl Future<Output = Result<T, E>>>) -> Result<Vec<T>, E> {
    stream::iter(requests).map(work::subtask).buffered(PARALLEL_REQUESTS).try_collect().await
}
