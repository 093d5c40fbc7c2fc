//! Putting charts and manifests on clusters, judging their health, and handing them over. Eject shares it with the daemon.

pub mod adoption;
mod crds;
mod departure;
mod deploy;
pub mod diff;
mod error;
mod external;
mod fencing;
mod handover;
pub mod health;
mod helm;
mod hooks;
pub mod kit;
pub mod lint;
pub mod manifests;
pub mod masking;
pub mod needs;
pub mod post_render;
mod preparation;
mod pulls;
pub mod recipe;
pub mod record;
mod rehearsal;
mod release;
mod rollout_inputs;
mod stored;
mod strategy;
mod strict;
pub mod stuck_pods;
pub mod takeover;
pub mod tracker;
pub mod transfer;
mod uninstall;
pub mod values;
mod wanted_objects;

use std::sync::Arc;

pub use departure::Departure;
pub use deploy::{Deployment, require_supported};
pub use error::{Error, Refusal, unreachable};
pub use fencing::Fencing;
pub use helm::Helm;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
pub use preparation::Prepared;
pub use release::Release;

use crate::{
    api::{Cluster, Installation, Package, Quota, SecretRef},
    artifacts::{
        Login,
        charts::{Chart, Store},
        registry::config::Registries,
        sources::Sources,
    },
    clusters::{self, Connection, Directory},
    delivery::record::Record,
    plan::{
        holder::Holder,
        marks::{Claim, Fingerprint},
        mastery::Mastery,
        resolve,
        secrets::Secrets,
        tenant,
        values::{self as trees, Tree, ValuePath},
    },
    support::convoy::Convoy,
};

pub struct Delivery {
    pub appliance: Connection,
    pub mastery: Mastery,
    pub fencing: Arc<Fencing>,
    pub helm: Helm,
    pub charts: Store,
    pub sources: Sources,
    pub registries: Arc<Registries>,
    /// Whether pods on `local` are pulled with those registries, as they are unless the engine is external.
    pub has_own_node: bool,
    pub clusters: Directory,
    /// By the Cluster's UID and resource version. All of its Installations come at once after a start.
    pub arrivals: Convoy<[Option<String>; 2], Connection>,
}

/// One holder's objects on one cluster.
pub struct Site {
    pub cluster: Connection,
    pub holder: Holder,
}

/// What a release should be made from.
pub struct Wanted {
    /// The chart's id in the store. Empty for manifests.
    pub chart: String,
    pub values: Tree,
    /// The values that came from Secrets.
    pub secret_paths: Vec<ValuePath>,
}

impl Wanted {
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint { chart: self.chart.clone(), values: trees::digest(&self.values) }
    }

    pub fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.add_from(&self.values, &self.secret_paths);
        secrets
    }
}

impl Delivery {
    /// None for the owner's namespaces. A restricted namespace that has no Tenant gets the defaults.
    pub async fn quota(&self, namespace: &str) -> Result<Option<Quota>, clusters::Error> {
        let quota = self.clusters.tenant(namespace).await?.map(|tenant| tenant.spec.quota);
        Ok(self.clusters.is_restricted(namespace).then(|| quota.unwrap_or_default()))
    }

    /// The appliance's id, as its marks give it.
    pub fn id(&self) -> &str {
        &self.mastery.us.id
    }

    /// A connection to the cluster, if its credentials still lead to the one that was enrolled, and that is ours.
    pub async fn connect(&self, cluster: &Cluster) -> Result<Connection, Error> {
        let arrive = async {
            let connection = self.clusters.connect(cluster).await?;
            self.admit(cluster, &connection.kube_system().await?).await?;
            Ok::<_, Error>(connection)
        };
        let connection = self.arrivals.read([cluster.uid(), cluster.resource_version()], arrive).await?;
        Ok(self.guarded(cluster, connection))
    }

    pub fn site(&self, cluster: Connection, installation: &Installation) -> Site {
        let spec = &installation.spec;
        match spec.package.manifests {
            Some(_) => Site {
                cluster,
                holder: Holder::of_manifests(spec.owner.kind, &Claim::of(self.id(), installation)),
            },
            None => Release::of(cluster, spec).site(),
        }
    }

    pub async fn wanted(&self, installation: &Installation, cluster: &Cluster) -> Result<Wanted, Error> {
        let (package, namespace) = (&installation.spec.package, installation.namespace().unwrap_or_default());
        let cluster = &*rollout_inputs::as_admitted(cluster, &installation.spec);
        let own =
            values::gather(&self.appliance, &namespace, &installation.spec.wishes, Some(cluster)).await?;
        // A Secret can change without the Addon, so the rule is applied here as well.
        resolve::permitted(&package.rules, &own)?;
        if let Some(tenant) = self.clusters.tenant(&namespace).await? {
            tenant::admit(&tenant, &installation.spec, &own)?;
        }
        let chart = match self.charts.known_id(package) {
            Some(id) => id,
            None if package.manifests.is_some() => String::new(),
            None => self.chart(package).await?.id(),
        };
        let values = trees::layered([&values::fill(package.values.parse(), cluster).await?, &own.tree]);
        recipe::require_secrecy(&package.rules.recipe, &own.tree, &own.secret_paths)?;
        recipe::require_valid(&package.rules.recipe, &values).await?;
        Ok(Wanted { chart, values, secret_paths: own.secret_paths })
    }

    /// What a recorded revision was made from, whatever has become of its Secrets since.
    pub async fn wanted_again(&self, record: &Record) -> Result<Wanted, Error> {
        let chart = match record.chart_id.clone().filter(|id| self.charts.archive(id).exists()) {
            Some(id) => id,
            None if record.spec.package.manifests.is_some() => String::new(),
            None => self.chart(&record.spec.package).await?.id(),
        };
        Ok(Wanted { chart, values: record.values.clone(), secret_paths: record.secret_paths() })
    }

    /// The very chart that is wanted, though a local one may have been edited since.
    async fn wanted_chart(&self, wanted: &Wanted, package: &Package) -> Result<Chart, Error> {
        match self.charts.by_id(wanted.chart.clone()).await {
            Some(chart) => Ok(chart),
            None => self.chart(package).await,
        }
    }

    pub async fn chart(&self, package: &Package) -> Result<Chart, Error> {
        let login = match package.chart.as_ref().and_then(|chart| chart.secret_ref.as_ref()) {
            Some(secret) => self.login(secret).await,
            None => Ok(self.login_without_secret()),
        };
        match login {
            Ok(login) => Ok(self.charts.get(package, &login).await?),
            // A chart that is already here needs no login.
            Err(error) => self.charts.kept(package).await.ok_or(error),
        }
    }

    async fn login(&self, secret: &SecretRef) -> Result<Login, Error> {
        let found = self.appliance.fetch::<Secret>(Some(secret.namespace()), &secret.name).await?;
        let login = found.and_then(Login::from_secret).ok_or_else(|| Error::NoLogin(secret.clone()))?;
        Ok(login.with_registries(self.registries.clone()))
    }

    /// For a source that names no Secret.
    fn login_without_secret(&self) -> Login {
        Login::default().with_registries(self.registries.clone())
    }
}
