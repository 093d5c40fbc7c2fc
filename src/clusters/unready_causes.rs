//! Finds out why an object is not ready when its own status does not say, from its pods, its Events and its
//! logs. `delivery` and the controllers append the result to status messages.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde_json::Value;

use super::{Connection, Error, Query, pod_logs::LogRange};
use crate::{
    manifest::{Fields, ObjectKey, readiness},
    plan::masking::Secrets,
};

const MAX_PODS: usize = 500;
const LOG_LINES: u32 = 10;
const LOG_CHARACTERS: usize = 1000;

/// Returns `: CAUSE` to append to a message about the object. The cause is optional, so errors give an empty
/// string.
pub async fn cause_suffix(cluster: &Connection, key: &ObjectKey) -> String {
    let cause = async { explain(cluster, key, &cluster.get(key).await.ok()??).await.ok()? };
    cause.await.map_or(String::new(), |cause| format!(": {cause}"))
}

/// Returns the underlying reason why an object is not ready: a problem with its pods, or its latest Warning
/// event.
pub async fn explain(cluster: &Connection, key: &ObjectKey, live: &Value) -> Result<Option<String>, Error> {
    if pod_selector(live).is_none() {
        return latest_warning(cluster, key.namespace.as_deref(), live).await;
    }
    if cluster.count_nodes().await? == 0 {
        return Ok(Some("the cluster has no nodes to run pods on".into()));
    }
    if let Some(failure) = live.condition_with("ReplicaFailure", "True") {
        return Ok(Some(failure.text("/message").into()));
    }
    let mut pods = pods_of(cluster, live).await?;
    pods.retain(|pod| {
        pod.condition_with("Ready", "True").is_none() && pod["metadata"].get("deletionTimestamp").is_none()
    });
    pods.sort_by(|a, b| b.text("/metadata/creationTimestamp").cmp(a.text("/metadata/creationTimestamp")));
    let about = |pod: &Value, problem: String| format!("pod {}: {problem}", pod.text("/metadata/name"));
    match (pods.iter().find_map(|pod| Some(about(pod, readiness::pod_problem(pod)?))), pods.first()) {
        (Some(problem), _) => Ok(Some(problem)),
        (None, Some(pod)) => Ok(latest_warning(cluster, key.namespace.as_deref(), pod)
            .await?
            .map(|latest_warning| about(pod, latest_warning))),
        (None, None) => latest_warning(cluster, key.namespace.as_deref(), live).await,
    }
}

/// Returns the last log lines of a pod's failed container, or else of its first container, to append to a
/// message.
pub async fn log_tail(cluster: &Connection, pod: &Value, secrets: &Secrets) -> String {
    let mut statuses =
        pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"));
    let failed =
        statuses.find(|status| status.number("/state/terminated/exitCode").is_some_and(|code| code != 0));
    let container = failed.map_or(pod.text("/spec/containers/0/name"), |status| status.text("/name"));
    let log = cluster.pod_log(pod, container, LogRange::last(LOG_LINES)).await.map(|log| log.text);
    // Mask before truncating, because masking would not recognise half of a secret.
    let log = secrets.mask(&log.unwrap_or_default()).lines().collect::<Vec<_>>().join(" | ");
    let tail: String = log.chars().skip(log.chars().count().saturating_sub(LOG_CHARACTERS)).collect();
    if tail.is_empty() { tail } else { format!("; its log ends: {tail}") }
}

/// Returns the pods that a workload selects. Other kinds of object have none.
pub async fn pods_of(cluster: &Connection, workload: &Value) -> Result<Vec<Value>, Error> {
    let Some(selector) = pod_selector(workload) else { return Ok(Vec::new()) };
    let query = Query::all("v1", "Pod").within(workload["metadata"]["namespace"].as_str());
    cluster.list(&query.labelled(selector.to_string()), MAX_PODS).await
}

fn pod_selector(workload: &Value) -> Option<Selector> {
    workload["spec"].get("template")?;
    let selector = serde_json::from_value::<LabelSelector>(workload["spec"]["selector"].clone()).ok()?;
    Selector::try_from(selector).ok().filter(|selector| !selector.selects_all())
}

/// Returns the message of the latest Warning event about an object.
async fn latest_warning(
    cluster: &Connection,
    namespace: Option<&str>,
    object: &Value,
) -> Result<Option<String>, Error> {
    let events = cluster.events_about(namespace, object, Some("Warning")).await?;
    Ok(events
        .iter()
        .max_by_key(|event| event.text("/lastTimestamp"))
        .map(|event| event.text("/message").into()))
}
