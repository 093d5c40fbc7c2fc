//! Whether a release's objects are healthy and, if not, the real cause.

use std::collections::{BTreeSet, HashSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde_json::Value;

use super::{Error, Release, in_parallel};
use crate::{
    clusters::{
        self, Connection, Query,
        watches::{Interests, Only},
    },
    manifest::{
        Fields, ObjectKey,
        readiness::{self, Readiness},
    },
    plan::{ownership::HELM, step::Revision},
    support::time,
};

const MOST_PODS: usize = 500;
const MOST_EVENTS: usize = 500;

#[derive(Debug, PartialEq)]
pub enum Health {
    Healthy,
    Missing(Vec<ObjectKey>),
    /// Not yet, and why.
    Progressing(String),
    Failed(String),
}

/// `interests` gains whatever could change the answer. `unfinished_jobs` is as in an Installation's status.
pub async fn of(
    cluster: &Connection,
    inventory: &[ObjectKey],
    unfinished_jobs: &mut Vec<ObjectKey>,
    interests: &mut Interests,
) -> Result<Health, Error> {
    for key in inventory {
        let kind = Query::all(&key.api_version, &key.kind).labelled("app.kubernetes.io/managed-by=Helm");
        if let Only::Objects(objects) = interests.entry(kind).or_insert_with(|| Only::Objects(HashSet::new()))
        {
            objects.insert((key.namespace.clone(), key.name.clone()));
        }
    }
    let live = in_parallel(inventory.iter().map(|key| read(cluster, key)).collect()).await?;
    let (mut missing, mut unready) = (Vec::new(), Vec::new());
    for (key, live) in inventory.iter().zip(live) {
        let judged = live.map(|live| (readiness::of(&live, time::now()), live));
        if let Some((readiness, job)) = judged.as_ref().filter(|_| key.group_kind() == ("batch", "Job")) {
            // One that cleans up after itself may finish and vanish between two looks.
            let may_vanish = job.number("/spec/ttlSecondsAfterFinished").is_some()
                && job.condition_with("Failed", "True").is_none();
            let is_done =
                *readiness == Readiness::Current || job.condition_with("Complete", "True").is_some();
            unfinished_jobs.retain(|other| other != key);
            unfinished_jobs.extend((!is_done && !may_vanish).then(|| key.clone()));
        }
        match judged {
            None if unfinished_jobs.contains(key) => {
                unready.push((true, key, Value::Null, "it is gone, and never succeeded".into()))
            }
            // A finished Job may be cleaned up, and must not run again.
            None if key.group_kind() == ("batch", "Job") => {}
            None => missing.push(key.clone()),
            Some((Readiness::Current, _)) => {}
            Some((Readiness::Terminating, live)) => {
                unready.push((false, key, live, "it is being deleted".to_owned()))
            }
            Some((Readiness::InProgress(cause), live)) => unready.push((false, key, live, cause.message)),
            Some((Readiness::Failed(cause), live)) => unready.push((true, key, live, cause.message)),
        }
    }
    if !missing.is_empty() {
        return Ok(Health::Missing(missing));
    }
    unready.sort_by_key(|(failed, ..)| !failed);
    let namespaces: BTreeSet<_> =
        unready.iter().filter_map(|(_, key, ..)| key.namespace.as_deref()).collect();
    interests.extend(
        namespaces.into_iter().map(|namespace| (Query::all("v1", "Pod").within(Some(namespace)), Only::Any)),
    );
    let Some((failed, key, live, message)) = unready.first() else { return Ok(Health::Healthy) };
    // The explanation is a courtesy, and a failure to find one hides nothing.
    let cause =
        explain(cluster, key, live).await.ok().flatten().map_or(String::new(), |cause| format!(": {cause}"));
    let others = if unready.len() > 1 { format!(" (and {} more)", unready.len() - 1) } else { String::new() };
    let message = format!("{key}: {}{cause}{others}", message.trim_end_matches('.'));
    Ok(if *failed { Health::Failed(message) } else { Health::Progressing(message) })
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

/// These have no status, and may be large or secret.
async fn read(cluster: &Connection, key: &ObjectKey) -> Result<Option<Value>, clusters::Error> {
    match key.group_kind() {
        ("", "ConfigMap" | "Secret") => cluster.get_metadata(key).await,
        _ => cluster.get(key).await,
    }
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
    if cluster.count("v1", "Node").await? == 0 {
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

/// Makes objects of a deployed revision again, as Helm made them.
pub async fn restore(release: &Release, revision: &Revision, missing: &[ObjectKey]) -> Result<(), Error> {
    let objects = release.objects(std::slice::from_ref(revision)).await?;
    for listed in objects.iter().filter(|listed| missing.contains(&listed.key)) {
        release.cluster.apply(&release.as_helm_applies(listed), HELM).await?;
    }
    Ok(())
}
