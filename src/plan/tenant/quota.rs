//! Lists a tenant's quotas with their defaults filled in, and how much of each it uses. `moorage tenant
//! quota`, the HTTP API and the metrics all show this list.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Tenant;

/// One of a tenant's quotas.
#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct QuotaUse {
    /// The quota's field in the Tenant's `spec.quota`, such as `addons` or `storedMiB`.
    pub resource: String,
    pub limit: u64,
    /// How much the tenant uses. It is null for a rate, and for an amount that has not been measured.
    pub used: Option<u64>,
}

/// Returns the tenant's quotas. `pods` is the number of its pods, which the Tenant's status does not have.
pub fn of(tenant: &Tenant, pods: Option<u64>) -> Vec<QuotaUse> {
    let quota = tenant.spec.quota;
    let status = tenant.status.clone().unwrap_or_default();
    let lines = [
        ("addons", quota.addons().into(), Some(status.addons as u64)),
        ("syncs", quota.syncs().into(), Some(status.syncs as u64)),
        ("clusters", quota.clusters().into(), Some(status.clusters as u64)),
        ("pods", quota.pods().into(), pods),
        ("storedMiB", quota.stored_bytes() >> 20, status.stored_mib.map(Into::into)),
        ("sourceMiB", quota.source_bytes() >> 20, None),
        ("writeMiBPerMinute", quota.write_bytes_per_minute() >> 20, None),
        ("processorPercent", quota.processor_percent().into(), None),
    ];
    lines.map(|(resource, limit, used)| QuotaUse { resource: resource.into(), limit, used }).into()
}
