//! Looks into one add-on on one cluster: its effective values, and the logs of its pods. Both are read with the
//! appliance's access, and returned with secrets masked.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{NotFound, OperationContext};
use crate::{
    api::{Addon, Cluster, Installation, LOCAL},
    clusters::{
        Connection, in_parallel,
        pod_logs::{LogRange, MAX_LOG_BYTES, containers_of},
    },
    delivery::{
        Target,
        logs::{self, ContainerLog},
        value_origins::EffectiveValues,
    },
    manifest::{Fields, ObjectKey},
    text::{suggest, truncated_list},
    work,
};

pub const DEFAULT_LOG_LINES: u32 = 100;
pub const MAX_LOG_LINES: u32 = 2000;
const MAX_PODS: usize = 10;
/// The most pods that are passed over in the search for a container.
const MAX_SEARCHED_PODS: usize = 200;
const MAX_CONTAINERS: usize = 30;
const PARALLEL_READS: usize = 6;

/// Which logs to read.
pub struct LogRequest {
    pub pod: Option<String>,
    pub container: Option<String>,
    pub range: LogRange,
}

/// The logs of an add-on's pods on one cluster.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AddonLogs {
    pub cluster: String,
    /// The logs, from the oldest pod to the newest.
    pub containers: Vec<ContainerLog>,
    /// The names of the pods that have logs which were left out, because of the limits on one request.
    pub omitted_pods: Vec<String>,
}

impl OperationContext<'_> {
    /// Returns the add-on's Installation on a cluster. The cluster need not be named if there is only one.
    pub async fn installation_on(&self, name: &str, cluster: Option<&str>) -> Result<Installation> {
        let mut all = self.installations(&self.get::<Addon>(name).await?).await?;
        all.retain(|one| !one.is_finished());
        let clusters: Vec<_> = all.iter().map(|one| one.spec.cluster.clone()).collect();
        let listed = truncated_list(&clusters, 10);
        all.retain(|one| cluster.is_none_or(|cluster| one.spec.cluster == cluster));
        match (all.pop(), cluster) {
            (Some(only), _) if all.is_empty() => Ok(only),
            (Some(_), _) => bail!("{name} is on several clusters: {listed}\nChoose one with --cluster."),
            (None, Some(cluster)) if !clusters.is_empty() => {
                bail!(NotFound(format!("{name} is not on the cluster {cluster}, but on {listed}")))
            }
            (None, _) => bail!(NotFound(format!(
                "Moorage manages {name} on no cluster; see `{}`",
                self.command::<Addon>("show", name)
            ))),
        }
    }

    pub async fn effective_values(&self, installation: &Installation) -> Result<EffectiveValues> {
        let cluster = self.privileged().get::<Cluster>(&installation.spec.cluster).await?;
        let addon = self.get(&installation.spec.owner.name).await?;
        Ok(self.delivery.effective_values(&addon, installation, &cluster).await?)
    }

    /// Reads the logs of the Installation's newest pods. On the appliance itself they are read with the
    /// caller's rights. On any other cluster they are read with Moorage's, so authorise the caller first.
    pub async fn logs(&self, installation: &Installation, request: &LogRequest) -> Result<AddonLogs> {
        let name = &installation.spec.cluster;
        let cluster = self.privileged().get::<Cluster>(name).await?;
        let target = Target::new(self.delivery, installation, self.delivery.connect(&cluster).await?);
        let mut found = target.pods().await?;
        if let Some(wanted) = &request.pod {
            require_among("pod", wanted, found.iter().map(pod_name))?;
            found.retain(|pod| pod_name(pod) == wanted);
        }
        found.sort_by(|a, b| newest_first(a).cmp(&newest_first(b)));
        let (pods, too_old) =
            newest_pods(&target.applier.cluster, &found, request.container.as_deref()).await?;

        let mut containers = chosen_containers(&pods, request.container.as_deref())?;
        let too_many = containers.split_off(containers.len().min(MAX_CONTAINERS));
        containers.sort_by_key(|(pod, _)| Reverse(newest_first(pod)));
        let mut omitted_pods: Vec<_> =
            too_many.iter().map(|(pod, _)| *pod).chain(too_old).map(|pod| pod_name(pod).to_owned()).collect();
        omitted_pods.dedup();

        let secrets = Arc::new(target.secrets_in_logs(&pods).await?);
        // Each log is in memory as lines, and again in the response.
        work::reserve(2 * MAX_LOG_BYTES * containers.len()).await;
        let reader = if name == LOCAL { self.api() } else { &target.applier.cluster };
        let reads = containers
            .iter()
            .map(|(pod, container)| logs::read(reader, pod, container, request.range, &secrets));
        let containers = stream::iter(reads).buffered(PARALLEL_READS).try_collect().await?;
        Ok(AddonLogs { cluster: name.clone(), containers, omitted_pods })
    }
}

fn pod_name(pod: &Value) -> &str {
    pod.text("/metadata/name")
}

fn newest_first(pod: &Value) -> Reverse<(&str, &str)> {
    Reverse((pod.text("/metadata/creationTimestamp"), pod_name(pod)))
}

/// Reads the first pods that have the container, and returns them with the pods that were not read. If none has
/// it, all that were read are returned, so that the error can suggest their containers.
async fn newest_pods<'a>(
    cluster: &Connection,
    mut unread: &'a [Value],
    container: Option<&str>,
) -> Result<(Vec<Value>, &'a [Value])> {
    let is_wanted =
        |pod: &Value| container.is_none_or(|name| containers_of(pod).any(|one| one["name"] == name));
    let mut wanted = Vec::new();
    let mut others = Vec::new();
    while !unread.is_empty() && wanted.len() < MAX_PODS && others.len() < MAX_SEARCHED_PODS {
        let next;
        (next, unread) = unread.split_at(unread.len().min(MAX_PODS - wanted.len()));
        for pod in read_in_full(cluster, next).await? {
            if is_wanted(&pod) { wanted.push(pod) } else { others.push(pod) }
        }
    }
    Ok((if wanted.is_empty() { others } else { wanted }, unread))
}

/// Reads the pods of which only the metadata is known. A pod that has been deleted since is left out.
async fn read_in_full(cluster: &Connection, metadata: &[Value]) -> Result<Vec<Value>> {
    let keys: Vec<_> = metadata.iter().map(ObjectKey::of).collect();
    Ok(in_parallel(keys.iter().map(|key| cluster.get(key)).collect()).await?.into_iter().flatten().collect())
}

/// Returns each pod with each of its containers, or only with the one of the wanted name.
fn chosen_containers<'a>(pods: &'a [Value], wanted: Option<&str>) -> Result<Vec<(&'a Value, &'a str)>> {
    let of_pod = |pod: &'a Value| containers_of(pod).map(move |container| (pod, container.text("/name")));
    let mut all: Vec<_> = pods.iter().flat_map(of_pod).collect();
    if let Some(wanted) = wanted.filter(|_| !all.is_empty()) {
        require_among("container", wanted, all.iter().map(|(_, container)| *container))?;
        all.retain(|(_, container)| *container == wanted);
    }
    Ok(all)
}

fn require_among<'a>(what: &str, wanted: &str, names: impl Iterator<Item = &'a str>) -> Result<()> {
    let names: BTreeSet<_> = names.collect();
    if !names.contains(wanted) {
        bail!(NotFound(format!(
            "the add-on has no {what} `{wanted}` there; {}",
            suggest::hint(wanted, names)
        )));
    }
    Ok(())
}
