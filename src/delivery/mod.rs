//! Installs charts and manifests on clusters, checks their health, and releases them. The controllers, the
//! operations and `moorage eject` call it. The decisions are mostly in `plan`, and this module does the reads
//! and writes.
//!
//! A change to a [`Target`] takes the same steps for a chart and for manifests:
//!
//! 1. `render` turns a [`DesiredState`] into an [`Update`], using `values`, `recipe` and `crds`.
//! 2. `preflight` compares the update with what is installed, and refuses an unsafe change.
//! 3. `revisions` records the intent, in the formats that `record` defines.
//! 4. `hooks` runs the chart's hooks, before and after the next two steps.
//! 5. `apply` writes the objects, using `jobs` and `takeover`.
//! 6. `prune` deletes the removed objects, subject to `protected_kinds` and `external_resources`.
//! 7. `revisions` commits the change.
//!
//! The steps share the types in `desired_state`, `update`, `prune_plan` and `error`. The other modules are:
//!
//! - After a change: `tracker` (drift), `health`, `stuck_pods` and `image_pull_errors`.
//! - Starting and ending management: `adoption`, `handover`, `field_handover` and `kit`.
//! - For commands: `diff`, `lint`, `logs`, `chart_values`, `value_origins`, `direct_apply` and `wait`.
//! - For the controllers: `fencing`, `masking`, `rollout_inputs` and `referenced_files`.

pub mod adoption;
mod apply;
mod chart_values;
mod children;
mod crds;
mod desired_state;
pub mod diff;
pub mod direct_apply;
mod error;
mod external_resources;
mod fencing;
pub mod field_handover;
mod handover;
pub mod health;
pub mod hooks;
mod image_pull_errors;
mod jobs;
pub mod kit;
pub mod lint;
pub mod logs;
pub mod masking;
mod preflight;
mod protected_kinds;
mod prune;
mod prune_plan;
pub mod recipe;
pub mod record;
pub mod referenced_files;
mod render;
mod revisions;
mod rollout_inputs;
pub mod stuck_pods;
pub mod takeover;
pub mod tracker;
mod update;
pub mod value_origins;
pub mod values;
pub mod wait;

use std::sync::Arc;

pub use desired_state::DesiredState;
pub use error::{Error, Refusal, unreachable};
pub use fencing::Fencing;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
pub use preflight::require_supported;
pub use render::{RenderCache, helm::Helm};
pub use update::Update;

use self::{record::Release, tracker::Tracker};
use crate::{
    api::{Cluster, Installation, Package, Quota, SecretRef},
    clusters::{self, Connection, ConnectionPool},
    concurrency::singleflight::Singleflight,
    download::{Login, registry_config::Registries},
    plan::{
        cluster::managing_appliance::FencingIdentity,
        installation::helm_history::History,
        ownership::{object_owner::ObjectOwner, release_labels::OwnershipClaim},
    },
    sources::{
        charts::{Chart, Store},
        manifests::Sources,
    },
};

/// The connections, stores and programs that all deliveries share.
pub struct Delivery {
    pub appliance: Connection,
    pub fencing_identity: FencingIdentity,
    pub fencing: Arc<Fencing>,
    pub helm: Helm,
    pub renders: RenderCache,
    pub charts: Store,
    pub sources: Sources,
    pub registries: Arc<Registries>,
    /// Whether the images of pods on `local` are pulled through `registries`. This is false with an external
    /// engine.
    pub has_own_node: bool,
    pub clusters: ConnectionPool,
    /// Shares one connection attempt among a Cluster's Installations, which all reconcile at once after a
    /// start. The key is the Cluster's UID and resource version.
    pub connection_attempts: Singleflight<[Option<String>; 2], Connection>,
}

/// A connection to a cluster, together with the owner on whose behalf objects are applied there.
pub struct Applier {
    pub cluster: Connection,
    pub owner: ObjectOwner,
}

/// One Installation on its cluster. Each step of a change is a method of this type.
pub struct Target<'a> {
    pub delivery: &'a Delivery,
    pub installation: &'a Installation,
    pub applier: Applier,
    pub tracker: Arc<Tracker>,
    /// The Helm release, or `None` for manifests.
    pub release: Option<Release>,
    /// The Helm release's revisions. This is empty until [`Self::read_history`] is called.
    pub history: History,
}

impl<'a> Target<'a> {
    pub fn new(delivery: &'a Delivery, installation: &'a Installation, cluster: Connection) -> Self {
        let spec = &installation.spec;
        let release = spec.package.manifests.is_none().then(|| Release::of(cluster.clone(), spec));
        let applier = release.as_ref().map(Release::applier).unwrap_or_else(|| Applier {
            cluster,
            owner: ObjectOwner::of_manifests(
                spec.owner.kind,
                &OwnershipClaim::of(delivery.id(), installation),
            ),
        });
        Self {
            delivery,
            installation,
            applier,
            tracker: Arc::default(),
            release,
            history: History::default(),
        }
    }

    /// Returns the claim that identifies this appliance and Installation in ownership labels.
    pub fn claim(&self) -> OwnershipClaim {
        OwnershipClaim::of(self.delivery.id(), self.installation)
    }
}

impl Delivery {
    /// Returns a restricted namespace's quota, which is the default quota if it has no Tenant. Returns `None`
    /// for the appliance owner's namespaces.
    pub async fn quota(&self, namespace: &str) -> Result<Option<Quota>, clusters::Error> {
        let quota = self.clusters.tenant(namespace).await?.map(|tenant| tenant.spec.quota);
        Ok(self.clusters.is_restricted(namespace).then(|| quota.unwrap_or_default()))
    }

    /// Returns the appliance's id, as it appears in ownership labels.
    pub fn id(&self) -> &str {
        &self.fencing_identity.this_appliance.id
    }

    /// Connects to the cluster. It fails unless the credentials still lead to the enrolled cluster and this
    /// appliance manages it.
    pub async fn connect(&self, cluster: &Cluster) -> Result<Connection, Error> {
        let connect = async {
            let connection = self.clusters.connect(cluster).await?;
            self.require_managed(cluster, &connection.kube_system().await?).await?;
            Ok::<_, Error>(connection)
        };
        let connection =
            self.connection_attempts.read([cluster.uid(), cluster.resource_version()], connect).await?;
        Ok(self.guarded(cluster, connection))
    }

    /// Returns the Installation's latest revision record, unless it was released or belongs to an earlier
    /// owner.
    pub async fn managed_record(&self, installation: &Installation) -> Result<Option<record::Record>, Error> {
        let record = record::Record::load(&self.appliance, installation).await?;
        Ok(record.filter(|record| record.spec.owner == installation.spec.owner && record.released.is_none()))
    }

    /// Returns the stored chart with this id, even if its local source has since been edited. If the store no
    /// longer has it, this returns the package's chart.
    async fn chart_by_id(&self, id: &str, package: &Package) -> Result<Chart, Error> {
        match self.charts.by_id(id.into()).await {
            Some(chart) => Ok(chart),
            None => self.chart(package).await,
        }
    }

    /// Returns the package's chart, downloading it if necessary.
    pub async fn chart(&self, package: &Package) -> Result<Chart, Error> {
        let login = match package.chart.as_ref().and_then(|chart| chart.secret_ref.as_ref()) {
            Some(secret) => self.login(secret).await,
            None => Ok(self.login_without_secret()),
        };
        match login {
            Ok(login) => Ok(self.charts.get(package, &login).await?),
            // A chart that is already in the store needs no login.
            Err(error) => self.charts.cached(package).await.ok_or(error),
        }
    }

    async fn login(&self, secret: &SecretRef) -> Result<Login, Error> {
        let found = self.appliance.fetch::<Secret>(Some(secret.namespace()), &secret.name).await?;
        let login = found.and_then(Login::from_secret).ok_or_else(|| Error::NoLogin(secret.clone()))?;
        Ok(login.with_registries(self.registries.clone()))
    }

    /// Returns the login for a source that names no Secret.
    fn login_without_secret(&self) -> Login {
        Login::default().with_registries(self.registries.clone())
    }
}
