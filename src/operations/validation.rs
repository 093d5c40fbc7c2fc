//! Validates objects before they are stored, so that the user gets an error at once instead of a failed
//! status later. The command line and the HTTP API both call it, and it applies the same rules as the
//! controllers.

use anyhow::{Result, anyhow, bail};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    NotFound, OperationContext, Scope, SecretBackedValue,
    catalog::{CHART_DEADLINE, CatalogEntry},
};
use crate::{
    api::{
        Addon, AddonSpec, Application, Cluster, LOCAL, Offering, Package, Placement, SyncObject, UserValues,
    },
    checks,
    clusters::Kind,
    delivery::{self, recipe, values::Error::Rejected},
    plan::{
        addon::resolve::Resolution,
        catalog::{
            admission::{self, Candidate, Refusal, TenantRules, Write},
            chart_values::ChartValues,
        },
        masking::Secrets,
        rollout::{context::OwnerContext, preview::Preview},
        values::{self, OwnValues, ValuePath, size_limits},
    },
};

/// A kind that users write, and that is validated before it is stored.
pub trait Validate: Kind {
    /// Fails for anything that the controllers would refuse. `stored` is `None` for a new object. Unchanged
    /// parts are not validated again, so that an object with a mistake in it can still be paused or released.
    async fn validate(&self, scope: &Scope, stored: Option<&Self>) -> Result<()>;

    /// Like [`Self::validate`], with the checks added that need the daemon's charts.
    async fn validate_in_daemon(&self, context: &OperationContext<'_>, stored: Option<&Self>) -> Result<()> {
        self.validate(context, stored).await
    }
}

impl Validate for Addon {
    async fn validate(&self, scope: &Scope, stored: Option<&Self>) -> Result<()> {
        let placement = stored.map(|stored| &stored.spec.delivery_spec.clusters);
        scope.require_clusters(&self.spec.delivery_spec.clusters, placement).await?;
        if let Some(stored) = stored.filter(|stored| what_to_run(&stored.spec) == what_to_run(&self.spec)) {
            // Only the clusters can have changed, and a missing or broken Secret must not block a release.
            let write =
                Write { proposed: Candidate::from_spec(self), stored: Some(Candidate::from_spec(stored)) };
            return scope.require_allowed(&write).await;
        }
        size_limits::check_spec(&self.spec, Some(&self.spec.user_values), None)?;
        scope.validate_addon(self, &[]).await?.require_feasible()
    }

    async fn validate_in_daemon(&self, context: &OperationContext<'_>, stored: Option<&Self>) -> Result<()> {
        self.validate(context, stored).await?;
        if stored.is_some_and(|stored| what_to_run(&stored.spec) == what_to_run(&self.spec)) {
            return Ok(());
        }
        context.check_values(self).await?.require_accepted()
    }
}

impl Validate for SyncObject {
    async fn validate(&self, scope: &Scope, stored: Option<&Self>) -> Result<()> {
        if stored.is_none_or(|stored| stored.spec.user_values != self.spec.user_values) {
            size_limits::check_spec(&self.spec, Some(&self.spec.user_values), Some(&self.spec.source))?;
        }
        let placement = stored.map(|stored| &stored.spec.delivery_spec.clusters);
        scope.require_clusters(&self.spec.delivery_spec.clusters, placement).await
    }
}

impl Validate for Application {
    async fn validate(&self, scope: &Scope, stored: Option<&Self>) -> Result<()> {
        if stored.is_some_and(|stored| stored.spec == self.spec) {
            return Ok(());
        }
        checks::validate_application(&self.spec).await.map_err(anyhow::Error::msg)?;
        scope.cluster(self.spec.cluster()).await.map(drop)
    }
}

impl Validate for Cluster {
    /// Accepts every Cluster. Its Secret may be created later, so only the schema can be checked, which the
    /// API server does.
    async fn validate(&self, _: &Scope, _: Option<&Self>) -> Result<()> {
        Ok(())
    }
}

/// Returns the spec without the fields that only say where the add-on runs and how it is managed.
fn what_to_run(spec: &AddonSpec) -> AddonSpec {
    let mut user_values =
        UserValues { with_checks: spec.user_values.with_checks.clone(), ..UserValues::default() };
    user_values.copy_values_from(&spec.user_values);
    AddonSpec { delivery_spec: Default::default(), user_values, ..spec.clone() }
}

/// The result of validating an Addon: what it resolves to, and what it would do on each cluster.
pub struct ValidatedAddon {
    pub resolution: Resolution,
    pub preview: Preview,
}

impl ValidatedAddon {
    /// Fails if a cluster would refuse the change and no cluster would carry it out. A refusal on some
    /// clusters does not block the others.
    pub fn require_feasible(&self) -> Result<()> {
        let is_feasible = self.preview.clusters().any(|one| !one.path.is_empty());
        let refused =
            self.preview.clusters().find_map(|one| one.refusal.as_ref().zip(one.next_step.as_ref()));
        match refused.filter(|_| !is_feasible) {
            Some((refusal, next_step)) => bail!("nothing was changed; {refusal}\n{next_step}"),
            None => Ok(()),
        }
    }
}

/// A spec whose values are to be checked. The Addon need not exist.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProposedValues {
    pub spec: AddonSpec,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ValuesVerdict {
    /// Why the values would be refused, or null if they would be accepted.
    refusal: Option<Refusal>,
}

impl ValuesVerdict {
    pub fn require_accepted(self) -> Result<()> {
        self.refusal.map_or(Ok(()), |refusal| Err(refusal.into()))
    }
}

impl OperationContext<'_> {
    /// Checks the values that differ from the stored Addon's against the offering and its chart.
    pub async fn check_values(&self, addon: &Addon) -> Result<ValuesVerdict> {
        let offering = match self.catalog_entry(&addon.spec.offering).await {
            Ok(CatalogEntry { offering, .. }) => offering,
            // An Addon may outlive its offering, or its tenant's right to install it.
            Err(error) if error.is::<NotFound>() => return Ok(ValuesVerdict { refusal: None }),
            Err(error) => return Err(error),
        };
        let stored = self.find::<Addon>(&addon.name_any()).await?;
        let write = self.write_of(addon, stored.as_ref(), &[]).await;
        Ok(ValuesVerdict {
            refusal: self.delivery.check_values(&write, &offering, CHART_DEADLINE).await.err(),
        })
    }
}

impl Scope {
    /// Fails if the Tenant or the offering does not allow the Addon's clusters, version, preset or values.
    /// `pending` has the values whose Secrets the Addon refers to, but which will be created only if it is
    /// valid.
    pub async fn validate_addon(
        &self,
        addon: &Addon,
        pending: &[SecretBackedValue],
    ) -> Result<ValidatedAddon> {
        let stored = self.find::<Addon>(&addon.name_any()).await?;
        let write = self.write_of(addon, stored.as_ref(), pending).await;
        self.require_allowed(&write).await?;
        let installations = self.installations(addon).await?;
        let resolution = self.resolve(addon, &installations).await?;
        self.require_valid_values(&addon.spec.user_values, &resolution.package, pending).await?;

        let catalog = self.catalog().await?;
        let clusters = self.all::<Cluster>().await?;
        let offering = catalog.iter().find(|one| one.name_any() == addon.spec.offering);
        if let Some(offering) = offering {
            admission::check_values(offering, &ChartValues::default(), &write.changed_values())?;
        }
        let seen = OwnerContext {
            clusters: clusters.iter().collect(),
            installations: &installations,
            offering: offering.map(|one| &one.spec),
            ..OwnerContext::default()
        };
        let preview =
            Preview::of(addon, &resolution.package, &seen).map_err(|mistake| anyhow!(mistake.message))?;
        Ok(ValidatedAddon { resolution, preview })
    }

    async fn write_of<'a>(
        &self,
        addon: &'a Addon,
        stored: Option<&'a Addon>,
        pending: &[SecretBackedValue],
    ) -> Write<'a> {
        let proposed = self.candidate(addon, pending).await;
        let stored = match stored {
            Some(stored) => Some(self.candidate(stored, &[]).await),
            None => None,
        };
        Write { proposed, stored }
    }

    /// Reads the Addon's `valuesFrom`. If that fails, the values are those of the spec alone: the Addon waits
    /// for a missing source, and [`Self::resolve`] reports a broken one.
    async fn candidate<'a>(&self, addon: &'a Addon, pending: &[SecretBackedValue]) -> Candidate<'a> {
        let common = UserValues { overrides: Vec::new(), ..addon.spec.user_values.clone() };
        match self.gather_with(&common, pending).await {
            Ok(values) => Candidate { addon, values },
            Err(_) => Candidate::from_spec(addon),
        }
    }

    /// Gathers the values as if the Secrets in `pending` existed.
    async fn gather_with(
        &self,
        user_values: &UserValues,
        pending: &[SecretBackedValue],
    ) -> Result<OwnValues, delivery::Error> {
        let mut user_values = user_values.clone();
        user_values.values_from.retain(|source| !pending.iter().any(|value| value.name == source.name));
        let mut own = delivery::values::gather(self.api(), &self.namespace, &user_values, None).await?;
        for SecretBackedValue { path, content, .. } in pending {
            let path = ValuePath::parse(path);
            values::merge(&mut own.tree, &path.tree_with(content.as_str().into()));
            own.secret_paths.push(path.clone());
            own.target_paths.push(path);
        }
        Ok(own)
    }

    /// Fails if the namespace's Tenant does not allow the write.
    async fn require_allowed(&self, write: &Write<'_>) -> Result<()> {
        let Some(tenant) = self.governing_tenant().await? else { return Ok(()) };
        let name = &write.proposed.addon.spec.offering;
        let offering = self.api().fetch::<Offering>(None, name).await?;
        if write.stored.is_none() && offering.is_none() {
            // For a typo, this suggests the name of an offering that the tenant may install.
            self.catalog_entry(name).await?;
        }
        let clusters = self.all::<Cluster>().await?;
        write.check_tenant(&TenantRules {
            tenant: &tenant,
            offering: offering.as_ref().map(|offering| &offering.spec),
            clusters: clusters.iter().collect(),
        })?;
        if write.stored.is_none() {
            admission::check_quota(&tenant, self.all::<Addon>().await?.len())?;
        }
        Ok(())
    }

    /// Fails if `placement` newly names a cluster that is not enrolled.
    pub async fn require_clusters(&self, placement: &Placement, stored: Option<&Placement>) -> Result<()> {
        if *placement == Placement::default() && stored != Some(placement) {
            self.cluster(LOCAL).await?;
        }
        for name in &placement.names {
            if stored.is_none_or(|stored| !stored.names.contains(name)) {
                self.cluster(name).await?;
            }
        }
        Ok(())
    }

    /// Applies the offering's rules for values as the daemon will. Values that differ by cluster are left for
    /// the daemon to check.
    async fn require_valid_values(
        &self,
        user_values: &UserValues,
        package: &Package,
        pending: &[SecretBackedValue],
    ) -> Result<()> {
        let recipe = &package.rules.recipe;
        for plain in user_values.overrides.iter().map(|one| &one.values).chain([&user_values.values]) {
            recipe::require_secret_sources(recipe, &plain.parse(), &[])?;
        }
        if !user_values.overrides.is_empty() || serde_json::to_string(&user_values.values)?.contains("${") {
            return Ok(());
        }
        let own = match self.gather_with(user_values, pending).await {
            // A missing Secret or ConfigMap is not an error, because the Addon will wait for it.
            Err(delivery::Error::Values(error)) if error.may_appear_later() => return Ok(()),
            gathered => gathered?,
        };
        // Mask the message, because a rule may quote a value and the caller may not have the right to read
        // Secrets.
        let mut secrets = Secrets::default();
        secrets.add_from(&own.tree, &own.secret_paths);
        match recipe::require_valid(recipe, &values::layered([&package.values.parse(), &own.tree])).await {
            Err(Rejected(message)) => Err(Rejected(secrets.mask(&message)).into()),
            verdict => Ok(verdict?),
        }
    }
}
