//! Offboards a tenant, whose workloads keep running. The releasing is shared with `moorage eject`.
//!
//! It takes three requests, and each can be repeated. [`Offboarding::begin`] suspends the tenant and starts
//! releasing what it has. [`OperationContext::handover`] then packs the handover folder. The caller deletes
//! the Tenant only when that folder is safely on its own disk.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context, Result, bail};
use flate2::{Compression, write::GzEncoder};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    api::{ABANDONED_ANNOTATION, Addon, Cluster, Installation, LOCAL, Phase, Reported, SyncObject, Tenant},
    appliance::{
        eject::{
            handover,
            release::{self, Released},
        },
        usage,
    },
    clusters::{Connection, Kind},
    operations::{OperationContext, PlanId},
    os::files,
    plan::{
        ownership::holder::Holder,
        tenant::usage::{csv, csv_by_offering},
    },
    text::truncated_list,
};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Offboarding {
    /// If true, clusters that cannot be reached are skipped. Moorage's labels and ServiceAccount remain on
    /// them.
    pub abandon: bool,
}

/// What offboarding a tenant does.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct OffboardingPlan {
    /// The steps, for people to read.
    pub steps: Vec<String>,
    /// The tenant's clusters, without `local`.
    pub clusters: Vec<String>,
    /// The clusters that cannot be reached.
    pub unreachable: Vec<String>,
}

impl OffboardingPlan {
    async fn of(api: &Connection, tenant: &str) -> Result<Self> {
        let mut clusters: Vec<Cluster> = api.fetch_all(Some(tenant), "").await?;
        clusters.retain(|cluster| cluster.name_any() != LOCAL);
        let installations: Vec<Installation> = api.fetch_all(Some(tenant), "").await?;
        let release = |Installation { spec, .. }: &Installation| {
            format!("release {} {} on {}", spec.owner.kind, spec.owner.name, spec.cluster)
        };
        let leave = |cluster: &Cluster| format!("remove Moorage's credentials from {}", cluster.name_any());
        let mut steps = vec!["end its members' access".into()];
        steps.extend(installations.iter().map(release).chain(clusters.iter().map(leave)));
        let failed = clusters.iter().filter(|cluster| cluster.current_phase() == Phase::Failed);
        Ok(Self {
            steps,
            clusters: clusters.iter().map(Cluster::name_any).collect(),
            unreachable: failed.map(Cluster::name_any).collect(),
        })
    }

    /// Fails if a cluster cannot be reached and is not to be abandoned.
    pub fn require_feasible(&self, offboarding: &Offboarding) -> Result<()> {
        if !self.unreachable.is_empty() && !offboarding.abandon {
            bail!(
                "{} cannot be reached; repair that, or pass --abandon",
                truncated_list(&self.unreachable, 5)
            );
        }
        Ok(())
    }
}

impl Offboarding {
    /// Suspends the tenant, and starts releasing everything in its namespace. The suspension comes first, so
    /// that its members cannot add anything that the handover folder would miss.
    pub async fn begin(self, operator: &OperationContext<'_>, name: &str) -> Result<OffboardingPlan> {
        let api = operator.api();
        let tenant = operator.tenant_to_offboard(name).await?;
        operator.require_not_held(&tenant).await?;
        require_not_held_from_outside::<Addon>(operator, name).await?;
        require_not_held_from_outside::<SyncObject>(operator, name).await?;
        require_not_held_from_outside::<Cluster>(operator, name).await?;
        let plan = OffboardingPlan::of(api, name).await?;
        operator.review.check(PlanId::of(&(tenant.uid(), &plan)))?;
        if operator.is_dry_run {
            return Ok(plan);
        }
        plan.require_feasible(&self)?;
        operator
            .edit_tenant(name, false, async |tenant| {
                tenant.spec.suspended = true;
                record_abandoned(tenant, &plan.unreachable);
                Ok(())
            })
            .await?;
        operator.until_tenant_applied(name).await?;
        if self.abandon {
            release::abandon_unreachable(api, Some(name)).await?;
        }
        release::begin_release(api, Some(name)).await?;
        Ok(plan)
    }
}

/// Fails if a Sync of another namespace holds one of the tenant's objects, because it would undo the release.
/// The tenant's own Syncs are released with the rest.
async fn require_not_held_from_outside<K: Kind>(operator: &OperationContext<'_>, tenant: &str) -> Result<()> {
    for object in operator.api().fetch_all::<K>(Some(tenant), "").await? {
        if Holder::of(object.meta()).is_some_and(|holder| holder.namespace != tenant) {
            operator.require_not_held(&object).await?;
        }
    }
    Ok(())
}

fn abandoned(tenant: &Tenant) -> BTreeSet<&str> {
    tenant.annotations().get(ABANDONED_ANNOTATION).into_iter().flat_map(|list| list.split(',')).collect()
}

/// Notes the clusters on the Tenant, because their Clusters are deleted before the README is written.
fn record_abandoned(tenant: &mut Tenant, clusters: &[String]) {
    let mut all = abandoned(tenant);
    all.extend(clusters.iter().map(String::as_str));
    let list = Vec::from_iter(all).join(",");
    if !list.is_empty() {
        tenant.annotations_mut().insert(ABANDONED_ANNOTATION.into(), list);
    }
}

impl OperationContext<'_> {
    /// Returns the Tenant, provided that the namespace of its name is its own to hand over.
    async fn tenant_to_offboard(&self, name: &str) -> Result<Tenant> {
        let tenant = self.tenant(name).await?;
        if self.namespace_conflict(&tenant).await?.is_some() {
            bail!(
                "the namespace {name} does not belong to this Tenant, so there is nothing to hand over; run `moorage kubectl delete tenant {name}`"
            );
        }
        Ok(tenant)
    }

    /// Returns the handover folder as a gzipped tar archive.
    pub async fn handover(&self, name: &str, scratch: &Path) -> Result<Vec<u8>> {
        files::create_private_dir(scratch)?;
        let staged = tempfile::tempdir_in(scratch).context("cannot create a temporary directory")?;
        self.write_handover(name, staged.path()).await?;
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        archive.append_dir_all("", staged.path())?;
        Ok(archive.into_inner()?.finish()?)
    }

    /// Writes the handover folder. Fails unless the tenant is suspended and everything of its has been released.
    pub async fn write_handover(&self, name: &str, folder: &Path) -> Result<()> {
        let tenant = self.tenant_to_offboard(name).await?;
        if !tenant.spec.suspended || !release::unreleased(self.api(), Some(name)).await?.is_empty() {
            bail!(
                "{name} has not been released yet\nStart offboarding it, and wait until its Installations are Unmanaged."
            );
        }
        let released = release::write_all_kits(self.delivery, Some(name), folder).await?;
        let used = usage::of_tenant(self.api(), &tenant).await?;
        files::write(&folder.join("usage.csv"), csv(&used))?;
        files::write(&folder.join("usage-by-offering.csv"), csv_by_offering(&used))?;
        Ok(files::write(&folder.join("README.md"), readme(&tenant, &released))?)
    }
}

fn readme(tenant: &Tenant, released: &[Released]) -> String {
    let name = tenant.name_any();
    let mut left = vec![format!(
        "The namespace `{name}` stays on the appliance, with any other objects in it. Only the appliance owner can access it."
    )];
    left.extend(abandoned(tenant).iter().map(|cluster| {
        format!("{cluster} could not be reached. Moorage's labels stay there; delete its ClusterRoleBinding `moorage-{cluster}-...` to end its access.")
    }));
    left.extend(tenant.spec.grants.iter().map(|offering| {
        format!("Your {offering} custom resources stay in that namespace, and the appliance owner's {offering} still reconciles them.")
    }));
    format!(
        "# Handover for {name}

Nothing was restarted, and nothing updates or repairs these any more. Moorage removes its credentials from your clusters.
Each kit has its own README and contains secrets. `local` is the appliance.

{}
## Left behind

{}",
        handover::list(released),
        left.iter().map(|line| format!("- {line}\n")).collect::<String>()
    )
}
