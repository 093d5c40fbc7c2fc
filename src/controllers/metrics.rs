//! The Prometheus metrics of the controllers. `runtime::runner` counts reconciles, and the Installation
//! controller counts deployments. No label here contains a user's names or the text of an error. The metrics
//! that name tenants are in `tenant::metrics`.

use std::time::Duration;

use prometheus_client::{
    metrics::{counter::Counter, family::Family, histogram::Histogram},
    registry::{Registry, Unit},
};

use super::tenant::metrics::TenantMetrics;

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    reconciles: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram>,
    pub(super) deployments: Deployments,
    pub(super) tenants: TenantMetrics,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            reconciles: Family::default(),
            deployments: Deployments::default(),
            tenants: TenantMetrics::default(),
            durations: Family::new_with_constructor(|| {
                Histogram::new([0.01, 0.05, 0.25, 1.0, 5.0, 30.0, 300.0])
            }),
        }
    }
}

impl Metrics {
    pub(super) fn record_reconcile(&self, kind: &str, took: Duration, succeeded: bool) {
        let result = if succeeded { "ok" } else { "error" };
        self.reconciles.get_or_create(&[("kind", kind.into()), ("result", result.into())]).inc();
        self.durations.get_or_create(&[("kind", kind.into())]).observe(took.as_secs_f64());
    }

    pub fn register(&self, registry: &mut Registry) {
        self.deployments.register(registry);
        registry.register("reconciles", "Reconciles by each controller", self.reconciles.clone());
        registry.register_with_unit(
            "reconcile_duration",
            "How long reconciles take",
            Unit::Seconds,
            self.durations.clone(),
        );
    }
}

/// The four DORA measures of delivery: frequency, duration, failure rate and time to restore.
pub(super) struct Deployments {
    results: Family<Labels<1>, Counter>,
    durations: Histogram,
    restores: Histogram,
}

impl Default for Deployments {
    fn default() -> Self {
        let seconds = || Histogram::new([1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0, 14_400.0, 86_400.0]);
        let deployments = Self { results: Family::default(), durations: seconds(), restores: seconds() };
        // Create both series at 0, because Prometheus would miss the first increase of a series that starts
        // at 1.
        for succeeded in [true, false] {
            deployments.counter(succeeded);
        }
        deployments
    }
}

impl Deployments {
    fn counter(&self, succeeded: bool) -> Counter {
        self.results.get_or_create_owned(&[("result", if succeeded { "succeeded" } else { "failed" }.into())])
    }

    pub fn record_deployment(&self, succeeded: bool, took: Duration) {
        self.counter(succeeded).inc();
        self.durations.observe(took.as_secs_f64());
    }

    pub fn record_restore(&self, after: Duration) {
        self.restores.observe(after.as_secs_f64());
    }

    fn register(&self, registry: &mut Registry) {
        registry.register("deployments", "Changes that reached a cluster, by result", self.results.clone());
        let took = "How long a deployment takes, from its first check to its result";
        let restored = "How long it takes to get from a failed change to a healthy revision";
        registry.register_with_unit("deployment_duration", took, Unit::Seconds, self.durations.clone());
        registry.register_with_unit("restore_duration", restored, Unit::Seconds, self.restores.clone());
    }
}
