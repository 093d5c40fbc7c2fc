//! Saves the last log lines and events of the pods that made a change fail. The Installation controller calls
//! it just before a rollback, which deletes those pods.

use serde_json::Value;

use super::{
    Connection, Error,
    pod_logs::{LogRange, secrets_used_by},
    unready_causes::pods_of,
};
use crate::{
    api::FailedPod,
    manifest::{Fields, ObjectKey},
    plan::masking::Secrets,
    text::{chain, one_line},
};

const MAX_LOG_LINES: u32 = 20;
const MAX_EVENTS: usize = 8;
const MAX_LINE_CHARACTERS: usize = 240;
/// The most Secrets that are read to mask one pod's log. The log of a pod with more is left out.
const MAX_SECRETS: usize = 32;

/// Returns what is known about the newest failing pod of a workload, or about the object itself if it is a
/// pod. The text is masked with `secrets`, and with the content of every Secret that the pod uses.
pub async fn of(
    cluster: &Connection,
    key: &ObjectKey,
    secrets: &Secrets,
) -> Result<Option<FailedPod>, Error> {
    let Some(live) = cluster.get(key).await? else { return Ok(None) };
    let pods = if key.group_kind() == ("", "Pod") { vec![live] } else { pods_of(cluster, &live).await? };
    let failing = pods.iter().filter_map(|pod| Some((pod, failing_container(pod)?)));
    let Some((pod, container)) = failing.max_by_key(|(pod, _)| pod.text("/metadata/creationTimestamp"))
    else {
        return Ok(None);
    };
    let namespace = pod.text("/metadata/namespace");
    let name = pod.text("/metadata/name");
    let mut secrets = secrets.clone();
    let log = match add_secrets_of(cluster, pod, &mut secrets).await {
        true => log_of(cluster, pod, container).await,
        false => "(The log is not kept, because the pod's Secrets cannot be read to mask it.)".into(),
    };
    let mut events = cluster.events_about(Some(namespace), pod, None).await.unwrap_or_default();
    events.sort_by(|a, b| a.text("/lastTimestamp").cmp(b.text("/lastTimestamp")));
    let events: Vec<_> =
        events.iter().map(|event| format!("{}: {}", event.text("/reason"), event.text("/message"))).collect();
    Ok(Some(FailedPod {
        name: one_line(&format!("{namespace}/{name}")),
        container: one_line(container.text("/name")),
        log: last_lines(&log, MAX_LOG_LINES as usize, &secrets),
        events: last_lines(&events.join("\n"), MAX_EVENTS, &secrets),
    }))
}

/// Returns the status of the container that keeps a pod from being ready, or the first container's spec if the
/// pod has not started. Returns `None` for a pod that is ready, has succeeded or is being deleted.
fn failing_container(pod: &Value) -> Option<&Value> {
    let is_fine = pod.condition_with("Ready", "True").is_some() || pod.text("/status/phase") == "Succeeded";
    if is_fine || !pod.text("/metadata/deletionTimestamp").is_empty() {
        return None;
    }
    let mut statuses =
        pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"));
    statuses
        .find(|status| status["ready"] != true && status.number("/state/terminated/exitCode") != Some(0))
        .or(pod.items("/status/containerStatuses").first())
        .or(pod.items("/spec/containers").first())
}

/// Returns the end of a container's log, or why it cannot be read. For a container that has crashed and
/// started again, that is the log of the run that crashed.
async fn log_of(cluster: &Connection, pod: &Value, container: &Value) -> String {
    let has_restarted =
        container["state"].get("running").is_some() && container.number("/restartCount") > Some(0);
    let read = async |previous| {
        let range = LogRange { previous, ..LogRange::last(MAX_LOG_LINES) };
        cluster.pod_log(pod, container.text("/name"), range).await.map(|log| log.text)
    };
    match read(has_restarted).await {
        Ok(log) if !log.is_empty() => log,
        first => match read(!has_restarted).await.or(first) {
            Ok(log) => log,
            Err(error) => format!("(The log cannot be read: {})", chain(&error)),
        },
    }
}

/// Adds the content of the pod's Secrets to the values to mask, and returns whether all could be read.
async fn add_secrets_of(cluster: &Connection, pod: &Value, secrets: &mut Secrets) -> bool {
    let used = secrets_used_by(pod);
    for key in used.iter().take(MAX_SECRETS) {
        match cluster.get(key).await {
            Ok(secret) => secret.iter().for_each(|secret| secrets.add_data_of(secret)),
            Err(_) => return false,
        }
    }
    used.len() <= MAX_SECRETS
}

/// Returns the last lines of a text. It is masked first, because half of a secret would not be recognised.
fn last_lines(text: &str, most: usize, secrets: &Secrets) -> Vec<String> {
    let masked = secrets.mask(text);
    let lines: Vec<_> = masked.lines().map(one_line).filter(|line| !line.is_empty()).collect();
    let last = lines.iter().skip(lines.len().saturating_sub(most));
    last.map(|line| line.chars().take(MAX_LINE_CHARACTERS).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    #[test]
    fn the_container_to_quote_is_the_first_that_has_not_done_its_part() {
        let done = "{name: init, ready: false, state: {terminated: {exitCode: 0}}}";
        for (status, expected) in [
            (
                format!(
                    "initContainerStatuses: [{done}], containerStatuses: [{{name: a, ready: true}}, {{name: b}}]"
                ),
                Some("b"),
            ),
            ("initContainerStatuses: [{name: init}], containerStatuses: [{name: a}]".into(), Some("init")),
            ("phase: Pending".into(), Some("a")),
            ("phase: Succeeded".into(), None),
            ("conditions: [{type: Ready, status: 'True'}]".into(), None),
        ] {
            let pod: Value =
                from_yaml(&format!("{{spec: {{containers: [{{name: a}}]}}, status: {{{status}}}}}"));
            assert_eq!(
                failing_container(&pod).map(|container| container.text("/name")),
                expected,
                "{status}"
            );
        }
    }

    #[test]
    fn a_secret_at_the_end_of_a_long_line_is_masked_before_the_line_is_cut() {
        let mut secrets = Secrets::default();
        secrets.add(&"hunter2-hunter2".into());
        let padding = "x".repeat(MAX_LINE_CHARACTERS - 8);
        let lines = last_lines(&format!("first\n\u{1b}second\n{padding} hunter2-hunter2\n"), 2, &secrets);
        assert_eq!(lines, ["second".to_owned(), format!("{padding} ***")]);
    }
}
