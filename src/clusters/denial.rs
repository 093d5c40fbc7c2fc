//! Telling a real denial from that of an API server which is starting.
//!
//! Until it has read its roles and policies, an API server answers 403 even to an administrator. Taken at its word,
//! that would fail checks, roll changes back, and pass for credentials that are revoked already.

use super::{Connection, Error};

/// How a denial that is not to be believed begins.
pub const NOT_READY: &str = "the API server is not ready";

impl Connection {
    /// Rewords a denial if it is not to be believed. Everyone who is signed in may ask whether a server is ready, so
    /// a refusal to say counts as no.
    pub async fn doubt(&self, denial: &str) -> Option<String> {
        let is_starting = matches!(self.require_ready().await.err()?.code(), Some(403 | 500));
        is_starting.then(|| format!("{NOT_READY}: {denial}"))
    }

    /// Makes such a denial the passing trouble that it is.
    pub(super) async fn weigh(&self, error: Error) -> Error {
        match &error {
            Error::Refused { code: 403, message } => {
                self.doubt(message).await.map_or(error, |message| Error::Refused { code: 503, message })
            }
            _ => error,
        }
    }
}
