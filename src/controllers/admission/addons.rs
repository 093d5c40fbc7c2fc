//! Refuses an Addon that its Tenant does not allow, or whose values have the wrong types, when it is written
//! straight to the API server, as kubectl and `moorage apply` do. `plan::catalog::admission` decides.
//!
//! This check only gives an early answer, since the controllers enforce the same rules. It therefore admits a
//! write that it cannot judge in time. It reads no Secret or ConfigMap, which may be applied after the Addon.

use std::time::Duration;

use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::{
    api::{Addon, Cluster, Offering, Reported},
    controllers::Context,
    plan::{
        catalog::admission::{Candidate, Refusal, TenantRules, Write},
        stored::decode,
    },
    work,
};

/// Both limits leave time for the rest of the review before the API server gives up on the webhook.
const DEADLINE: Duration = Duration::from_secs(5);
const CHART_DEADLINE: Duration = Duration::from_secs(3);

/// A write that creates an Addon or changes its spec.
pub(super) struct AddonWrite {
    namespace: String,
    proposed: Addon,
    stored: Option<Addon>,
}

impl AddonWrite {
    /// Parses the objects of a request. Returns `None` if there is nothing to judge.
    pub fn parse(namespace: &str, proposed: &str, stored: Option<&str>) -> Option<Self> {
        let proposed: Addon = decode::typed(proposed).ok()?;
        let stored: Option<Addon> = stored.map(decode::typed).transpose().ok()?;
        let is_unchanged = stored.as_ref().is_some_and(|stored| stored.spec == proposed.spec);
        (!is_unchanged && !proposed.is_leaving()).then(|| Self {
            namespace: namespace.into(),
            proposed,
            stored,
        })
    }

    /// Returns the `Status` that refuses the write, if it is refused.
    pub async fn refusal(&self, context: &Context) -> Option<Value> {
        let tenant =
            Some(self.namespace.as_str()).filter(|name| context.delivery.clusters.is_restricted(name));
        let throttle = tenant.map(|name| context.cpu_throttle_of(name));
        let scope = work::Scope::throttled(tenant, throttle, CancellationToken::new());
        timeout(DEADLINE, scope.run(self.judge(context))).await.ok()?.ok()?
    }

    async fn judge(&self, context: &Context) -> Option<Value> {
        let delivery = &context.delivery;
        // The caches may not have an Offering or a Tenant that was written just before the Addon.
        let offering = delivery.appliance.fetch::<Offering>(None, &self.proposed.spec.offering).await.ok()?;
        let tenant = delivery.clusters.tenant(&self.namespace).await.ok()?;
        let write = Write {
            proposed: Candidate::from_spec(&self.proposed),
            stored: self.stored.as_ref().map(Candidate::from_spec),
        };
        if let Some(tenant) = &tenant {
            let clusters: Vec<Cluster> =
                delivery.appliance.fetch_all(Some(&tenant.name_any()), "").await.ok()?;
            let offering = offering.as_ref().map(|offering| &offering.spec);
            if let Err(refusal) =
                write.check_tenant(&TenantRules { tenant, offering, clusters: clusters.iter().collect() })
            {
                return Some(status(403, "Forbidden", &refusal));
            }
        }
        let refusal = delivery.check_values(&write, &offering?, CHART_DEADLINE).await.err()?;
        Some(status(422, "Invalid", &refusal))
    }
}

fn status(code: u16, reason: &str, Refusal { cause, next_step }: &Refusal) -> Value {
    json!({"code": code, "reason": reason, "message": format!("{cause}. {next_step}")})
}
