//! The operations on tenants. This file reads, validates and changes Tenant objects.
//!
//! - `access` issues, renews and revokes credentials.
//! - `offboard` releases everything that a tenant has, and packs its handover folder.
//! - `receivers` edits a tenant's own notification receivers.
//! - `changes` describes an edit, for dry runs.

mod access;
mod changes;
mod offboard;
mod receivers;

use std::time::Duration;

pub use access::{Endpoints, IssuedCredential, NewCredential, Revocation};
use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::ResourceQuota;
use kube::ResourceExt;
pub use offboard::{Offboarding, OffboardingPlan};
pub use receivers::ReceiverSummary;
use serde_json::json;

use super::{NotFound, OperationContext, Scope, validation::Validate};
use crate::{
    api::{Phase, Reported, Tenant},
    appliance::{tenancy, usage},
    plan::{
        self,
        outcome::Outcome,
        tenant::{
            objects,
            quota::{self, QuotaUse},
            usage::Usage,
        },
    },
    text::suggest,
    time::{self, Backoff},
};

/// How long an operation waits for the Tenant controller, which normally needs less than a second.
const APPLY_TIMEOUT: Duration = Duration::from_mins(2);
const APPLY_POLL: Backoff = Backoff { initial: Duration::from_millis(25), max: Duration::from_millis(500) };

/// Returns whether the controller has applied the Tenant's spec. An invalid entry, such as an unknown
/// offering, does not prevent that, because the rest of the spec still applies.
pub fn is_applied(tenant: &Tenant) -> bool {
    tenant
        .current_report()
        .is_some_and(|report| report.phase() == Phase::Ready || plan::tenant::is_invalid_entry(report))
}

impl Validate for Tenant {
    async fn validate(&self, scope: &Scope, stored: Option<&Self>) -> Result<()> {
        let entries = |Self { spec, .. }: &Self| {
            json!([spec.offerings, spec.local_offerings, spec.grants, spec.allowed_networks])
        };
        if stored.is_some_and(|stored| entries(stored) == entries(self)) {
            return Ok(());
        }
        let catalog: Vec<_> = scope.catalog().await?.iter().map(ResourceExt::name_any).collect();
        match plan::tenant::invalid_entry(self, &catalog) {
            Some(invalid) => bail!("{}", invalid.message),
            None => Ok(()),
        }
    }
}

impl Scope {
    /// Returns the Tenant, or fails with a message that suggests similar names.
    pub async fn tenant(&self, name: &str) -> Result<Tenant> {
        if let Some(tenant) = self.api().fetch(None, name).await? {
            return Ok(tenant);
        }
        let names: Vec<_> =
            self.api().fetch_all::<Tenant>(None, "").await?.iter().map(Tenant::name_any).collect();
        let hint = suggest::hint(name, names.iter().map(String::as_str));
        bail!(NotFound(format!("there is no Tenant `{name}`; {hint}")))
    }

    /// Validates and stores a change to a Tenant's spec or labels. Returns a line for each field that changes.
    pub async fn update_tenant(
        &self,
        name: &str,
        is_dry_run: bool,
        change: impl Fn(&mut Tenant) -> Result<()>,
    ) -> Result<Vec<String>> {
        self.edit_tenant(name, is_dry_run, async |tenant| {
            let stored = tenant.clone();
            change(tenant)?;
            tenant.validate(self, Some(&stored)).await?;
            Ok(changes::between(&stored, tenant))
        })
        .await
    }

    /// Like [`Self::edit`] for a Tenant, and returns the result of `change`. In a dry run the API server
    /// checks the edit, and stores nothing.
    async fn edit_tenant<T>(
        &self,
        name: &str,
        is_dry_run: bool,
        change: impl AsyncFn(&mut Tenant) -> Result<T>,
    ) -> Result<T> {
        let scope =
            Self { api: if is_dry_run { self.api.dry_run() } else { self.api.clone() }, ..self.clone() };
        let result = parking_lot::Mutex::new(None);
        let keeping_result = async |tenant: &mut Tenant| {
            let latest = change(tenant).await?;
            *result.lock() = Some(latest);
            Ok(())
        };
        scope.edit_from(name, async || self.tenant(name).await, keeping_result).await?;
        result.into_inner().context("the edit was not tried")
    }
}

impl OperationContext<'_> {
    /// Returns why the Tenant may not have the namespace of its name, if it may not.
    async fn namespace_conflict(&self, tenant: &Tenant) -> Result<Option<Outcome>> {
        let name = tenant.name_any();
        let namespace = self.delivery.appliance.fetch(None, &name).await?;
        let state = tenancy::namespace_status(self.delivery, &name, namespace.as_ref()).await?;
        Ok(plan::tenant::namespace_conflict(tenant, state))
    }

    /// Fails unless a new Tenant may have the namespace of its name.
    pub async fn require_free_namespace(&self, tenant: &Tenant) -> Result<()> {
        match self.namespace_conflict(tenant).await? {
            Some(refusal) => bail!("{}\n{}", refusal.message, refusal.next_step.unwrap_or_default()),
            None => Ok(()),
        }
    }

    /// Returns the Tenant for one of its members. The error suggests no other names, because a member's token
    /// is accepted for a few seconds after its Tenant is deleted.
    async fn callers_tenant(&self, name: &str) -> Result<Tenant> {
        let found = self.api().fetch(None, name).await?;
        Ok(found.ok_or_else(|| NotFound(format!("there is no Tenant `{name}`")))?)
    }

    pub async fn tenant_quota(&self, name: &str) -> Result<Vec<QuotaUse>> {
        let tenant = self.callers_tenant(name).await?;
        let enforced = self.api().fetch::<ResourceQuota>(Some(name), objects::QUOTA).await?;
        let pods = enforced.and_then(|quota| quota.status?.used?.get("pods")?.0.parse().ok());
        Ok(quota::of(&tenant, pods))
    }

    /// Returns a tenant's usage. `with_earlier` adds that of deleted Tenants with the same name, which only
    /// the appliance owner may see.
    pub async fn tenant_usage(&self, name: &str, with_earlier: bool) -> Result<Vec<Usage>> {
        if !with_earlier {
            return Ok(usage::of_tenant(self.api(), &self.callers_tenant(name).await?).await?);
        }
        let rows = usage::of_name(self.api(), name).await?;
        if rows.is_empty() {
            self.tenant(name).await?;
        }
        Ok(rows)
    }

    /// Waits until the controller has applied the Tenant's spec, and so has granted or ended access.
    async fn until_tenant_applied(&self, name: &str) -> Result<()> {
        let deadline = time::later(time::now(), APPLY_TIMEOUT);
        let mut polls = 0;
        loop {
            let tenant = self.tenant(name).await?;
            let report = tenant.latest_report();
            if is_applied(&tenant) {
                return Ok(());
            } else if report.phase() == Phase::Failed || time::now() >= deadline {
                bail!(
                    "the Tenant {name} is not ready: {}\nSee `moorage tenant show {name}`.",
                    report.message
                );
            }
            polls += 1;
            tokio::time::sleep(APPLY_POLL.after(polls)).await;
        }
    }
}
