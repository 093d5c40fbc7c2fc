//! Reads a bounded part of a container's log, and finds the Secrets whose content it may have. The text is not
//! masked.

use std::collections::BTreeSet;

use http::Method;
use serde_json::Value;

use super::{Connection, Error, connection::path, request::Request};
use crate::manifest::{Fields, ObjectKey};

/// The most bytes that are read from one container's log.
pub const MAX_LOG_BYTES: usize = 256 << 10;

/// Which part of a container's log to read.
#[derive(Clone, Copy)]
pub struct LogRange {
    /// The number of lines, counted from the end.
    pub tail: u32,
    /// The age in seconds of the oldest line.
    pub since_seconds: Option<u32>,
    /// Whether to read the log of the container's previous run.
    pub previous: bool,
}

impl LogRange {
    /// Returns the last lines of the container's current run.
    pub fn last(lines: u32) -> Self {
        Self { tail: lines, since_seconds: None, previous: false }
    }
}

/// The whole lines that were read from a log.
pub struct LogText {
    pub text: String,
    /// Whether the size limit was reached, so that the latest lines are missing.
    pub is_truncated: bool,
}

impl Connection {
    pub async fn pod_log(&self, pod: &Value, container: &str, range: LogRange) -> Result<LogText, Error> {
        let route = ["pods", pod.text("/metadata/name"), "log"];
        let request = Request::new(Method::GET, path("v1", Some(pod.text("/metadata/namespace")), &route))
            .query("container", container)
            .query("tailLines", &range.tail.to_string())
            .query(
                "sinceSeconds",
                &range.since_seconds.map(|seconds| seconds.to_string()).unwrap_or_default(),
            )
            .query("previous", &range.previous.to_string())
            .query("limitBytes", &MAX_LOG_BYTES.to_string());
        match self.exchange(request.accept("*/*").build()?).await? {
            (200 | 204, log) => Ok(whole_lines(&log)),
            (code, _) => Err(Error::rejected(code, format!("the response was {code}"))),
        }
    }
}

/// Returns the pod's init containers, followed by its other containers.
pub fn containers_of(pod: &Value) -> impl Iterator<Item = &Value> {
    pod.items("/spec/initContainers").iter().chain(pod.items("/spec/containers"))
}

/// Returns the Secrets that a pod has in its environment or its volumes.
pub fn secrets_used_by(pod: &Value) -> BTreeSet<ObjectKey> {
    let mut names = Vec::new();
    for container in containers_of(pod) {
        names.extend(container.items("/env").iter().map(|one| one.text("/valueFrom/secretKeyRef/name")));
        names.extend(container.items("/envFrom").iter().map(|one| one.text("/secretRef/name")));
    }
    for volume in pod.items("/spec/volumes") {
        names.push(volume.text("/secret/secretName"));
        names.extend(volume.items("/projected/sources").iter().map(|one| one.text("/secret/name")));
    }
    let key = |name| ObjectKey::core("Secret", Some(pod.text("/metadata/namespace")), name);
    names.into_iter().filter(|name| !name.is_empty()).map(key).collect()
}

/// Applies the size limit, which a server may not keep to. A line that the limit cuts is dropped, because
/// masking would not recognise half of a secret.
fn whole_lines(log: &[u8]) -> LogText {
    let kept = match log.get(..MAX_LOG_BYTES) {
        Some(allowed) => &allowed[..memchr::memrchr(b'\n', allowed).map_or(0, |end| end + 1)],
        None => log,
    };
    LogText { text: String::from_utf8_lossy(kept).into(), is_truncated: log.len() >= MAX_LOG_BYTES }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    #[test]
    fn every_way_of_using_a_secret_is_found() {
        let pod = from_yaml(
            "{metadata: {namespace: shop}, spec: {
                initContainers: [{env: [{name: A, value: plain}, {name: B, valueFrom: {secretKeyRef: {name: a}}}]}],
                containers: [{envFrom: [{configMapRef: {name: plain}}, {secretRef: {name: b}}]}],
                volumes: [{secret: {secretName: c}}, {projected: {sources: [{secret: {name: d}}]}}, {emptyDir: {}}]}}",
        );
        assert_eq!(
            secrets_used_by(&pod),
            ["a", "b", "c", "d"].map(|name| ObjectKey::core("Secret", Some("shop"), name)).into()
        );
    }

    #[test]
    fn a_line_that_the_limit_cuts_is_dropped() {
        for (log, text, is_truncated) in [
            ("one\ntwo".to_owned(), "one\ntwo", false),
            (format!("one\n{}", "x".repeat(MAX_LOG_BYTES - 4)), "one\n", true),
            ("x".repeat(2 * MAX_LOG_BYTES) + "\n", "", true),
        ] {
            let kept = whole_lines(log.as_bytes());
            assert_eq!((kept.text.as_str(), kept.is_truncated), (text, is_truncated));
        }
    }
}
