//! What only the appliance can say or do about a cluster.

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, Missing, Operator};
use crate::{
    api::{Cluster, LOCAL},
    clusters::{Credentials, enrolment},
    delivery::Error,
    manifest::ObjectKey,
};

/// Where a cluster's API server is.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Address {
    server: String,
    proxy_url: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Admitted {
    /// The ServiceAccount to make for Moorage, in the cluster's `kube-system`.
    pub account: String,
}

impl Address {
    pub fn of(credentials: &Credentials) -> Self {
        Self { server: credentials.server().into(), proxy_url: credentials.proxy_url().map(Into::into) }
    }

    /// Whether the namespace may enrol a cluster there.
    pub async fn admit(self, operator: &Operator<'_>, name: &str) -> Result<Admitted> {
        let (delivery, namespace) = (operator.delivery, &operator.namespace);
        if delivery.appliance.get_metadata(&ObjectKey::core("Namespace", None, namespace)).await?.is_none() {
            bail!(Missing(format!(
                "there is no namespace {namespace}; make it with `moorage kubectl create namespace {namespace}`"
            )));
        }
        delivery.clusters.admit(namespace, Credentials::anonymous(self.server, self.proxy_url)).await?;
        Ok(Admitted { account: enrolment::account_name(delivery.id(), namespace, name) })
    }
}

/// Makes this appliance the cluster's master.
pub async fn claim(operator: &Operator<'_>, name: &str) -> Result<Done> {
    let (cluster, delivery) = (operator.get::<Cluster>(name).await?, operator.delivery);
    if name == LOCAL {
        bail!("`local` is the appliance itself, and always its own");
    } else if delivery.mastery.is_held {
        bail!("this appliance is restored and not confirmed; run `moorage confirm` first");
    }
    let connection = delivery.clusters.connect(&cluster).await?;
    let kube_system = connection.kube_system().await?;
    let note = match delivery.admit(&cluster, &kube_system) {
        Ok(()) => format!("{name} is this appliance's already."),
        Err(Error::AnotherMaster { master, .. }) => {
            delivery.mark(&connection, &kube_system, Some(&delivery.mastery.us)).await?;
            format!("Claimed {name} from {master}.")
        }
        Err(error) => return Err(error.into()),
    };
    Ok(Done::saying(note))
}
