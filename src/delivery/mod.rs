//! Putting charts on clusters, judging their health, and handing them over. The daemon and the CLI share it.

pub mod adoption;
mod crds;
mod departure;
mod deploy;
pub mod diff;
mod error;
pub mod handover;
pub mod health;
mod helm;
pub mod kit;
pub mod lint;
pub mod record;
mod rehearsal;
mod release;
mod stored;
pub mod values;

pub use deploy::{Deployment, require_supported};
pub use error::{Error, Refusal};
use futures::{StreamExt, TryStreamExt, stream};
pub use helm::Helm;
use k8s_openapi::api::core::v1::Secret;
pub use release::Release;

use crate::{
    api::{Cluster, InstallationSpec, Package},
    artifacts::charts::{Chart, Login, Store},
    clusters::{Connection, Directory},
    plan::{
        marks::Fingerprint,
        resolve,
        secrets::Secrets,
        values::{self as trees, Tree, ValuePath},
    },
};

const PARALLEL_REQUESTS: usize = 16;

pub struct Delivery {
    pub appliance: Connection,
    /// The appliance's id, as its marks give it.
    pub id: String,
    pub helm: Helm,
    pub charts: Store,
    pub clusters: Directory,
}

/// What a release should be made from.
pub struct Wanted {
    /// The chart's id in the store.
    pub chart: String,
    pub values: Tree,
    /// The values that came from Secrets.
    pub secret_paths: Vec<ValuePath>,
}

impl Wanted {
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint { chart: self.chart.clone(), values: trees::digest(&self.values) }
    }

    fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.add_from(&self.values, &self.secret_paths);
        secrets
    }
}

impl Delivery {
    /// A connection to the cluster, if its credentials still lead to the cluster that was enrolled.
    pub async fn connect(&self, cluster: &Cluster) -> Result<Connection, Error> {
        let connection = self.clusters.connect(cluster).await?;
        let enrolled = cluster.status.as_ref().and_then(|status| status.id.as_ref());
        match enrolled {
            Some(enrolled) if *enrolled != connection.cluster_id().await? => Err(Error::AnotherCluster),
            _ => Ok(connection),
        }
    }

    /// `namespace` is the Addon's, where its `valuesFrom` are.
    pub async fn wanted(&self, namespace: &str, spec: &InstallationSpec) -> Result<Wanted, Error> {
        let own = values::gather(&self.appliance, namespace, &spec.wishes).await?;
        // A Secret can change without the Addon, so the rule is applied here as well.
        resolve::permitted(&spec.package.rules, &own.tree)?;
        let chart = match self.charts.known_id(&spec.package) {
            Some(id) => id,
            None => self.chart(&spec.package).await?.id(),
        };
        let values = trees::layered([&spec.package.values.0, &own.tree]);
        Ok(Wanted { chart, values, secret_paths: own.secret_paths })
    }

    pub async fn chart(&self, package: &Package) -> Result<Chart, Error> {
        let login = match &package.chart.secret_ref {
            Some(secret) => {
                let found = self.appliance.fetch::<Secret>(Some(secret.namespace()), &secret.name).await?;
                found.and_then(Login::from_secret).ok_or_else(|| Error::NoLogin(secret.clone()))
            }
            None => Ok(Login::default()),
        };
        match login {
            Ok(login) => Ok(self.charts.get(package, &login).await?),
            // A chart that is already here needs no login.
            Err(error) => self.charts.kept(package).await.ok_or(error),
        }
    }
}

/// The results in order, with a bounded number of requests in flight.
async fn in_parallel<T, E>(work: Vec<impl Future<Output = Result<T, E>>>) -> Result<Vec<T>, E> {
    stream::iter(work).buffered(PARALLEL_REQUESTS).try_collect().await
}
