//! Finds an Installation's pods and reads their logs with secrets masked, for `moorage addon logs`.
//! `operations::inspect` chooses the containers, and the connection that reads them.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Target,
    masking::{read_credentials, read_enrolments, read_secrets},
    stuck_pods::is_owned,
};
use crate::{
    clusters::{
        Connection, Error, Query,
        pod_logs::{LogRange, secrets_used_by},
    },
    manifest::Fields,
    plan::masking::Secrets,
    text::chain,
    work,
};

/// The most pods in one namespace that are searched for the Installation's own.
const MAX_PODS: usize = 5000;
/// The most Secrets that the pods of one request may use.
const MAX_SECRETS: usize = 100;

/// The end of one container's log.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ContainerLog {
    /// The pod's namespace on the cluster.
    pub namespace: String,
    pub pod: String,
    pub container: String,
    /// The lines, oldest first, with secret values masked.
    pub lines: Vec<String>,
    /// Whether the lines reached the size limit, so that the latest ones are missing.
    pub truncated: bool,
    /// Why the log could not be read, as when the container has not started.
    pub error: Option<String>,
}

impl Target<'_> {
    /// Returns the metadata of the pods that the Installation owns, directly or through owner references. That
    /// includes the pods that an operator runs for the Installation's custom objects.
    pub async fn pods(&self) -> Result<Vec<Value>, Error> {
        let inventory = self.installation.status.iter().flat_map(|status| &status.inventory);
        let mut namespaces: BTreeSet<_> = inventory.filter_map(|key| key.namespace.as_deref()).collect();
        namespaces.insert(&self.installation.spec.target_namespace);
        let mut pods = Vec::new();
        // The pods of one workload have the same owners, so those are looked up once.
        let mut verdicts = HashMap::new();
        for namespace in namespaces {
            let query = Query::all("v1", "Pod").within(Some(namespace));
            for pod in self.applier.cluster.list_metadata(&query, MAX_PODS).await? {
                let owners = pod["metadata"]["ownerReferences"].to_string();
                let is_own = match verdicts.get(&owners) {
                    _ if self.applier.owner.owns(&pod) => true,
                    _ if self.applier.owner.is_owned_by_another(&pod) => false,
                    Some(verdict) => *verdict,
                    None => *verdicts.entry(owners).or_insert(self.owns_through_references(&pod).await?),
                };
                pods.extend(is_own.then_some(pod));
            }
        }
        Ok(pods)
    }

    async fn owns_through_references(&self, pod: &Value) -> Result<bool, Error> {
        match is_owned(&self.applier, pod).await {
            // The Installation cannot have created an owner that Moorage may not read.
            Err(error) if error.code() == Some(403) => Ok(false),
            verdict => verdict,
        }
    }

    /// Returns what to mask in the logs of these pods: the Installation's secret values, the credentials that
    /// others have delivered to the cluster, and the content of the Secrets that the pods use.
    pub async fn secrets_in_logs(&self, pods: &[Value]) -> Result<Secrets, Error> {
        let appliance = &self.delivery.appliance;
        let namespace = self.installation.namespace().unwrap_or_default();
        let sharing =
            read_enrolments(self.delivery).await?.masked_for(&namespace, &self.installation.spec.cluster);
        let mut secrets = read_secrets(appliance, self.installation).await?;
        let mut credentials = read_credentials(appliance, &sharing).await?;
        let used: BTreeSet<_> = pods.iter().flat_map(secrets_used_by).collect();
        if used.len() > MAX_SECRETS {
            return Err(Error::TooMany(MAX_SECRETS));
        }
        for key in &used {
            if let Some(secret) = self.applier.cluster.get(key).await? {
                // Any entry may be a password, whatever its name and however plain it looks.
                let mut entries = Secrets::default();
                entries.add_data_of(&secret);
                credentials.extend_within_limit(&entries);
            }
        }
        secrets.extend(&credentials);
        Ok(secrets)
    }
}

/// Reads and masks one container's log. A refusal of `reader` is an error. Any other failure concerns only this
/// container, and is reported in the result.
pub async fn read(
    reader: &Connection,
    pod: &Value,
    container: &str,
    range: LogRange,
    secrets: &Arc<Secrets>,
) -> Result<ContainerLog, Error> {
    let mut log = ContainerLog {
        namespace: pod.text("/metadata/namespace").into(),
        pod: pod.text("/metadata/name").into(),
        container: container.into(),
        lines: Vec::new(),
        truncated: false,
        error: None,
    };
    match reader.pod_log(pod, container, range).await {
        Ok(read) => {
            log.truncated = read.is_truncated;
            let secrets = secrets.clone();
            let masked = work::compute(move || secrets.mask(&read.text)).await;
            // A server that ignores `tailLines` could send very many short lines.
            log.lines = masked.lines().rev().take(range.tail as usize).map(Into::into).collect();
            log.lines.reverse();
        }
        Err(error) if matches!(error.code(), Some(401 | 403)) => return Err(error),
        Err(error) => log.error = Some(secrets.mask(&chain(&error))),
    }
    Ok(log)
}
