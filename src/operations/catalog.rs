//! The catalog as one namespace sees it: the offerings that it may install, and their parameters. `validation`
//! refuses the Addons that do not keep to it.

use std::time::Duration;

use anyhow::{Result, bail};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NotFound, OperationContext, Scope};
use crate::{
    api::{Addon, AddonSpec, Offering, Package, Tenant},
    plan::{
        addon::resolve,
        catalog::{
            Allowed,
            chart_values::ChartValues,
            parameters::{self, Parameter},
        },
        values::OwnValues,
    },
    text::suggest,
};

/// How long a request waits for a chart that is not in the store yet.
pub(super) const CHART_DEADLINE: Duration = Duration::from_secs(15);

/// An offering that a namespace may install.
#[derive(Serialize, JsonSchema)]
pub struct CatalogEntry {
    #[serde(flatten)]
    pub offering: Offering,
    /// The clusters on which the namespace may install it.
    pub allowed: Allowed,
}

/// The parameters of one version and preset of an offering.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OfferingParameters {
    /// The version that the defaults are for.
    pub version: String,
    /// The preset that the defaults are for.
    pub preset: Option<String>,
    pub parameters: Vec<Parameter>,
    /// Why the chart could not be read. The parameters then have only what the offering itself says.
    pub chart_error: Option<String>,
}

impl OfferingParameters {
    pub fn new(offering: &Offering, package: &Package, chart: Result<ChartValues, String>) -> Self {
        Self {
            version: package.version.clone(),
            preset: package.preset.clone(),
            chart_error: chart.as_ref().err().cloned(),
            parameters: parameters::list(&offering.spec, package, &chart.unwrap_or_default()),
        }
    }
}

/// Returns the package that a new Addon with this version and preset would get. Each has its usual default.
pub fn package_for_new_addon(
    offering: &Offering,
    version: Option<String>,
    preset: Option<String>,
) -> Result<Package, NotFound> {
    let spec = AddonSpec { offering: offering.name_any(), version, preset, ..AddonSpec::default() };
    let resolved = resolve::resolve_now(&Addon::new("", spec), &[offering], &OwnValues::default(), []);
    resolved.map(|resolution| resolution.package).map_err(|error| NotFound(error.to_string()))
}

impl Scope {
    /// Returns the Tenant whose rules apply in this namespace, if there is one and the caller may read it.
    pub(super) async fn governing_tenant(&self) -> Result<Option<Tenant>> {
        if !self.is_restricted {
            return Ok(None);
        }
        match self.api().fetch(None, &self.namespace).await {
            // A Tenant's members may read it, so this caller has rights from elsewhere.
            Err(error) if error.code() == Some(403) => Ok(None),
            fetched => Ok(fetched?),
        }
    }

    /// Returns the offerings that this namespace may install on some cluster.
    pub async fn installable(&self) -> Result<Vec<CatalogEntry>> {
        let tenant = self.governing_tenant().await?;
        let entry = |offering: Offering| {
            let allowed = match self.is_restricted {
                true => Allowed::in_restricted_namespace(tenant.as_ref(), &offering.name_any()),
                false => Allowed::EVERYWHERE,
            };
            allowed.anywhere().then_some(CatalogEntry { offering, allowed })
        };
        Ok(self.catalog().await?.into_iter().filter_map(entry).collect())
    }

    /// Returns an offering that this namespace may install. The error suggests only such offerings.
    pub async fn catalog_entry(&self, name: &str) -> Result<CatalogEntry> {
        let mut entries = self.installable().await?;
        if let Some(index) = entries.iter().position(|entry| entry.offering.name_any() == name) {
            return Ok(entries.swap_remove(index));
        }
        let hint =
            suggest::hint(name, entries.iter().filter_map(|entry| entry.offering.metadata.name.as_deref()));
        let place = if self.is_restricted { format!(" for {}", self.namespace) } else { String::new() };
        bail!(NotFound(format!("there is no offering `{name}`{place}; {hint}")))
    }
}

impl OperationContext<'_> {
    /// Describes the parameters of an offering that this namespace may install.
    pub async fn parameters(
        &self,
        name: &str,
        version: Option<String>,
        preset: Option<String>,
    ) -> Result<OfferingParameters> {
        let CatalogEntry { offering, .. } = self.catalog_entry(name).await?;
        let package = package_for_new_addon(&offering, version, preset)?;
        let chart = self.delivery.chart_values(&package, CHART_DEADLINE).await;
        Ok(OfferingParameters::new(&offering, &package, chart))
    }
}
