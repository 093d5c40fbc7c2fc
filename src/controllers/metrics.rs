//! What the controllers count. No label holds a user's names or an error's text.

use std::time::Duration;

use prometheus_client::{
    metrics::{counter::Counter, family::Family, histogram::Histogram},
    registry::{Registry, Unit},
};

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    passes: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            passes: Family::default(),
            durations: Family::new_with_constructor(|| {
                Histogram::new([0.01, 0.05, 0.25, 1.0, 5.0, 30.0, 300.0])
            }),
        }
    }
}

impl Metrics {
    pub(super) fn passed(&self, kind: &str, took: Duration, succeeded: bool) {
        let result = if succeeded { "ok" } else { "error" };
        self.passes.get_or_create(&[("kind", kind.into()), ("result", result.into())]).inc();
        self.durations.get_or_create(&[("kind", kind.into())]).observe(took.as_secs_f64());
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("reconciles", "Passes of each controller", self.passes.clone());
        registry.register_with_unit(
            "reconcile_duration",
            "How long passes take",
            Unit::Seconds,
            self.durations.clone(),
        );
    }
}
