//! Whether an Installation's objects are healthy and, if not, the real cause.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde_json::Value;

use super::{
    Error, Release,
    tracker::{State, Tracker},
};
use crate::{
    clusters::{
        self, Connection, Query,
        watches::{Interests, Only},
    },
    manifest::{
        Fields, ObjectKey,
        readiness::{self, Readiness},
    },
};

const MOST_PODS: usize = 500;
const MOST_EVENTS: usize = 500;

#[derive(Debug, PartialEq)]
pub enum Health {
    Healthy,
    /// Not yet, and why.
    Progressing(String),
    Failed(String),
}

/// Of a tracker that has just been checked. `unfinished_jobs` is as in an Installation's status, and `interests` gains
/// what could change the explanation.
pub async fn of(
    cluster: &Connection,
    tracker: &Tracker,
    unfinished_jobs: &mut Vec<ObjectKey>,
    interests: &mut Interests,
) -> Health {
    let (doubted, mut unready) = (std::mem::take(unfinished_jobs), Vec::new());
    for (key, state) in tracker.troubles() {
        let (failed, message, is_in_doubt) = match state {
            State::Missing if doubted.contains(&key) => {
                (true, "it is gone, and never succeeded".into(), true)
            }
            State::Missing if !key.is_job() => (true, "it is missing".into(), false),
            State::Taken(owner) => (true, format!("it now belongs to {owner}"), false),
            State::Unready { readiness, is_job_in_doubt } => match *readiness {
                Readiness::Failed(cause) => (true, cause.message, is_job_in_doubt),
                Readiness::InProgress(cause) => (false, cause.message, is_job_in_doubt),
                Readiness::Terminating | Readiness::Current => {
                    (false, "it is being deleted".into(), is_job_in_doubt)
                }
            },
            State::Unapplied | State::Unknown => (false, "it has not been looked at yet".into(), false),
            // A finished Job may be cleaned up.
            State::Missing | State::Healthy => continue,
        };
        unfinished_jobs.extend(is_in_doubt.then(|| key.clone()));
        unready.push((failed, key, message));
    }
    let Some((failed, key, message)) = unready.iter().min_by_key(|(failed, ..)| !failed) else {
        return Health::Healthy;
    };
    interests.extend(
        key.namespace
            .as_deref()
            .map(|namespace| (Query::all("v1", "Pod").within(Some(namespace)), Only::Any)),
    );
    let cause = cause_below(cluster, key).await;
    let others = if unready.len() > 1 { format!(" (and {} more)", unready.len() - 1) } else { String::new() };
    let message = format!("{key}: {}{cause}{others}", message.trim_end_matches('.'));
    if *failed { Health::Failed(message) } else { Health::Progressing(message) }
}

/// To be appended to an object's message. It is a courtesy, and a failure to find one hides nothing.
pub async fn cause_below(cluster: &Connection, key: &ObjectKey) -> String {
    let cause = async { explain(cluster, key, &cluster.get(key).await.ok()??).await.ok()? };
    cause.await.map_or(String::new(), |cause| format!(": {cause}"))
}

/// A hook's Job that has not finished, with what holds it back.
pub async fn unfinished_hook(release: &Release) -> Result<Option<String>, Error> {
    let jobs = release
        .cluster
        .list(&Query::all("batch/v1", "Job").within(Some(&release.namespace)), MOST_PODS)
        .await?;
    let is_running_hook = |job: &&Value| {
        job["metadata"]["annotations"].get("helm.sh/hook").is_some()
            && ["Complete", "Failed"].iter().all(|end| job.condition_with(end, "True").is_none())
    };
    let Some(job) =
        jobs.iter().filter(is_running_hook).max_by_key(|job| job.text("/metadata/creationTimestamp"))
    else {
        return Ok(None);
    };
    let key = ObjectKey::of(job);
    Ok(Some(
        explain(&release.cluster, &key, job)
            .await?
            .map_or(key.to_string(), |cause| format!("{key}: {cause}")),
    ))
}

/// What lies below an object's own status: its pods' trouble, or a warning about it.
async fn explain(
    cluster: &Connection,
    key: &ObjectKey,
    live: &Value,
) -> Result<Option<String>, clusters::Error> {
    let selector = serde_json::from_value::<LabelSelector>(live["spec"]["selector"].clone()).ok();
    let selector = selector
        .and_then(|selector| Selector::try_from(selector).ok())
        .filter(|selector| !selector.selects_all());
    let Some(selector) = selector.filter(|_| live["spec"].get("template").is_some()) else {
        return warning(cluster, key.namespace.as_deref(), live).await;
    };
    if cluster.count_nodes().await? == 0 {
        return Ok(Some("the cluster has no nodes to run pods on".into()));
    }
    if let Some(failure) = live.condition_with("ReplicaFailure", "True") {
        return Ok(Some(failure.text("/message").into()));
    }
    let query = Query::all("v1", "Pod").within(key.namespace.as_deref()).labelled(selector.to_string());
    let mut pods = cluster.list(&query, MOST_PODS).await?;
    pods.retain(|pod| {
        pod.condition_with("Ready", "True").is_none() && pod["metadata"].get("deletionTimestamp").is_none()
    });
    pods.sort_by(|a, b| b.text("/metadata/creationTimestamp").cmp(a.text("/metadata/creationTimestamp")));
    let about = |pod: &Value, trouble: String| format!("pod {}: {trouble}", pod.text("/metadata/name"));
    match (pods.iter().find_map(|pod| Some(about(pod, readiness::pod_trouble(pod)?))), pods.first()) {
        (Some(trouble), _) => Ok(Some(trouble)),
        (None, Some(pod)) => {
            Ok(warning(cluster, key.namespace.as_deref(), pod).await?.map(|warning| about(pod, warning)))
        }
        (None, None) => warning(cluster, key.namespace.as_deref(), live).await,
    }
}

async fn warning(
    cluster: &Connection,
    namespace: Option<&str>,
    object: &Value,
) -> Result<Option<String>, clusters::Error> {
    let fields = format!("type=Warning,involvedObject.uid={}", object.text("/metadata/uid"));
    let events =
        cluster.list(&Query { fields, ..Query::all("v1", "Event").within(namespace) }, MOST_EVENTS).await?;
    Ok(events
        .iter()
        .max_by_key(|event| event.text("/lastTimestamp"))
        .map(|event| event.text("/message").into()))
}
