//! Telling a real denial from that of an API server which is starting.
//!
//! Until it has read its roles and policies, an API server answers 403 even to an administrator. Taken at its word,
//! that would fail checks, roll changes back, and pass for credentials that are revoked already.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use regex::Regex;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{Connection, Error};

const LONGEST_START: Duration = Duration::from_secs(30);
/// For so long, a server that did not get ready is not waited for again. It may never say that it is.
const RESPITE: Duration = Duration::from_mins(10);
const POLL: Duration = Duration::from_millis(250);

static RBAC_DENIAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"User "([^"]+)" cannot (\w+) resource "([^"/]+)/?([^"]*)" in API group "([^"]*)"(?: in the namespace "([^"]+)")?"#,
    )
    .expect("a test uses it")
});

/// When a server was last waited for in vain.
#[derive(Default)]
pub(super) struct Disappointment(Mutex<Option<Instant>>);

impl Connection {
    /// Asks, and asks again if it was denied by a server that was not ready. A denied request has had no effect.
    pub(super) async fn past_a_start<T, Answer: Future<Output = Result<T, Error>>>(
        &self,
        ask: impl Fn() -> Answer,
    ) -> Result<T, Error> {
        match ask().await {
            Err(error) if error.code() == Some(403) && Box::pin(self.waits_for_a_start()).await => {
                ask().await
            }
            answer => answer,
        }
    }

    async fn waits_for_a_start(&self) -> bool {
        let Disappointment(last) = self.disappointment();
        if last.lock().is_some_and(|when| when.elapsed() < RESPITE) || !self.is_starting().await {
            return false;
        }
        let ready = async {
            while self.is_starting().await {
                sleep(POLL).await;
            }
        };
        if timeout(LONGEST_START, ready).await.is_err() {
            *last.lock() = Some(Instant::now());
        }
        true
    }

    /// Everyone who is signed in may ask whether a server is ready, so a refusal to say counts as no.
    async fn is_starting(&self) -> bool {
        self.require_ready().await.is_err_and(|error| matches!(error.code(), Some(403 | 500)))
    }

    /// Whether another program's failure tells that these credentials were denied what they are allowed by now.
    pub async fn has_relented(&self, failure: &str) -> bool {
        let Some((user, attributes)) = denied_in(failure) else { return false };
        // A webhook may be quoting a denial that it has met itself.
        self.is_allowed(&attributes).await.unwrap_or(false)
            && self.user_name().await.is_ok_and(|me| me == user)
    }
}

/// Who was denied, and what.
fn denied_in(failure: &str) -> Option<(&str, Value)> {
    let denial = RBAC_DENIAL.captures(failure)?;
    let [user, verb, resource, subresource, group, namespace] =
        [1, 2, 3, 4, 5, 6].map(|part| denial.get(part).map_or("", |part| part.as_str()));
    Some((
        user,
        json!({"verb": verb, "resource": resource, "subresource": subresource, "group": group, "namespace": namespace}),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_names_what_was_denied() {
        for (failure, expected) in [
            (
                r#"configmaps "a" is forbidden: User "u" cannot get resource "configmaps" in API group "" in the namespace "n""#,
                Some(["get", "configmaps", "", "", "n"]),
            ),
            (
                r#"User "u" cannot patch resource "things/status" in API group "a.io" at the cluster scope"#,
                Some(["patch", "things", "status", "a.io", ""]),
            ),
            (r#"pods "a" is forbidden: exceeded quota: q"#, None),
        ] {
            let parts = |(user, denied): (&str, Value)| {
                assert_eq!(user, "u");
                ["verb", "resource", "subresource", "group", "namespace"].map(|part| denied[part].clone())
            };
            assert_eq!(
                denied_in(failure).map(parts),
                expected.map(|words| words.map(Value::from)),
                "{failure}"
            );
        }
    }
}
