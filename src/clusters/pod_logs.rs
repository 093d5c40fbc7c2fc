//! Reads a bounded part of a container's log, for `moorage addon logs`. The text is not masked.

use http::Method;

use super::{Connection, Error, connection::path, request::Request};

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

/// The whole lines that were read from a log.
pub struct LogText {
    pub text: String,
    /// Whether the size limit was reached, so that the latest lines are missing.
    pub is_truncated: bool,
}

impl Connection {
    pub async fn pod_log(
        &self,
        namespace: &str,
        pod: &str,
        container: &str,
        range: LogRange,
    ) -> Result<LogText, Error> {
        let request = Request::new(Method::GET, path("v1", Some(namespace), &["pods", pod, "log"]))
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
