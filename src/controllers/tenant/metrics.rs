//! The Prometheus metrics that carry a tenant and an offering. They name customers, so the server shows them
//! only to the appliance owner. They are built at each scrape, from the caches and from a copy of each usage
//! record, so that a deleted tenant leaves no series behind.

use std::{
    collections::{BTreeMap, HashMap},
    sync::atomic::AtomicU64,
};

use kube::{ResourceExt, runtime::reflector::ObjectRef};
use parking_lot::Mutex;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::{
    api::{Installation, OwnerKind, Reported, Tenant},
    controllers::Context,
    plan::tenant::{
        quota,
        usage::{Usage, UsageRecord, month_of},
    },
    time,
};

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

/// What the controllers remember about each tenant for its metrics.
#[derive(Default)]
pub struct TenantMetrics(Mutex<HashMap<String, Remembered>>);

#[derive(Clone, Default)]
struct Remembered {
    usage: UsageRecord,
    /// The number of deployments, by offering and by whether they succeeded.
    deployments: BTreeMap<(String, bool), u64>,
}

impl TenantMetrics {
    pub(super) fn set_usage(&self, tenant: &str, usage: UsageRecord) {
        self.0.lock().entry(tenant.into()).or_default().usage = usage.without_past_months(time::now());
    }

    pub(super) fn forget(&self, tenant: &str) {
        self.0.lock().remove(tenant);
    }
}

/// Returns the `offering` label. It is empty for a Sync, because a tenant can make up any number of Syncs'
/// names.
fn offering_of(installation: &Installation) -> &str {
    match installation.spec.owner.kind {
        OwnerKind::Addon => &installation.spec.package.offering,
        OwnerKind::Sync => "",
    }
}

impl Context {
    /// Counts a deployment for the Installation's tenant, if it has one.
    pub(in crate::controllers) fn record_tenant_deployment(
        &self,
        installation: &Installation,
        succeeded: bool,
    ) {
        let namespace = installation.namespace().unwrap_or_default();
        if self.tenants.cache.get(&ObjectRef::new(&namespace)).is_some() {
            let mut all = self.metrics.tenants.0.lock();
            let deployments = &mut all.entry(namespace).or_default().deployments;
            *deployments.entry((offering_of(installation).into(), succeeded)).or_default() += 1;
        }
    }

    pub fn register_tenant_metrics(&self, registry: &mut Registry) {
        let series = Series::default();
        let problems = self.problems();
        let mut standing = HashMap::<&str, u32>::new();
        for home in problems.iter().filter(|one| one.needs_action()).filter_map(|one| one.home.as_deref()) {
            *standing.entry(home).or_default() += 1;
        }
        for tenant in self.tenants.cache.state() {
            let name = tenant.name_any();
            let remembered = self.metrics.tenants.0.lock().get(&name).cloned().unwrap_or_default();
            let of_tenant = TenantSeries { all: &series, tenant: &name };
            of_tenant.set(
                &series.standing_problems,
                &[],
                standing.get(&*name).map_or(0.0, |count| (*count).into()),
            );
            of_tenant.add_quota(&tenant);
            self.installations.in_namespace(&name).iter().for_each(|one| of_tenant.add_installation(one));
            of_tenant.add_deployments(&remembered.deployments);
            of_tenant.add_usage(remembered.usage);
        }
        series.register(registry.sub_registry_with_prefix("tenant"));
    }
}

#[derive(Default)]
struct Series {
    installations: Gauges,
    deployments: Family<Labels, Counter>,
    standing_problems: Gauges,
    quota_limit: Gauges,
    quota_used: Gauges,
    addons: Gauges,
    availability: Gauges,
    offering_availability: Gauges,
    addon_hours: Gauges,
    cluster_hours: Gauges,
}

impl Series {
    fn register(self, registry: &mut Registry) {
        registry.register(
            "deployments",
            "Changes that reached a tenant's cluster, by result",
            self.deployments,
        );
        for (name, help, gauges) in [
            ("installations", "A tenant's Installations by offering, version and phase", self.installations),
            (
                "standing_problems",
                "A tenant's problems that need a person's attention",
                self.standing_problems,
            ),
            ("quota_limit", "Each of a tenant's quotas", self.quota_limit),
            ("quota_used", "How much of each quota a tenant uses", self.quota_used),
            ("addons", "A tenant's billed add-ons, by whether they are available now", self.addons),
            ("availability_ratio", "A tenant's availability in this month so far", self.availability),
            ("offering_availability_ratio", "The same by offering and preset", self.offering_availability),
            ("addon_hours", "A tenant's add-on hours in this month so far", self.addon_hours),
            ("cluster_hours", "A tenant's cluster hours in this month so far", self.cluster_hours),
        ] {
            registry.register(name, help, gauges);
        }
    }
}

/// Adds one tenant's series.
struct TenantSeries<'a> {
    all: &'a Series,
    tenant: &'a str,
}

impl TenantSeries<'_> {
    fn labels(&self, others: &[(&'static str, &str)]) -> Labels {
        let all = [("tenant", self.tenant)].into_iter().chain(others.iter().copied());
        all.map(|(name, value)| (name, value.into())).collect()
    }

    fn set(&self, gauges: &Gauges, labels: &[(&'static str, &str)], value: f64) {
        gauges.get_or_create(&self.labels(labels)).set(value);
    }

    fn deployments(&self, offering: &str, succeeded: bool) -> Counter {
        let result = if succeeded { "succeeded" } else { "failed" };
        self.all.deployments.get_or_create_owned(&self.labels(&[("offering", offering), ("result", result)]))
    }

    fn add_quota(&self, tenant: &Tenant) {
        for line in quota::of(tenant, None) {
            let labels = [("resource", line.resource.as_str())];
            self.set(&self.all.quota_limit, &labels, line.limit as f64);
            if let Some(used) = line.used {
                self.set(&self.all.quota_used, &labels, used as f64);
            }
        }
    }

    fn add_installation(&self, installation: &Installation) {
        let offering = offering_of(installation);
        // A Sync's version is a commit, and a series for each commit would fill Prometheus.
        let status = installation.status.as_ref().filter(|_| !offering.is_empty());
        let version = status.and_then(|status| status.version.as_deref()).unwrap_or_default();
        let phase = installation.current_phase().to_string();
        let labels = self.labels(&[("offering", offering), ("version", version), ("phase", &phase)]);
        self.all.installations.get_or_create(&labels).inc();
        // Create both counters at 0, because Prometheus would miss the first increase of one that starts at 1.
        for succeeded in [true, false] {
            self.deployments(offering, succeeded);
        }
    }

    fn add_deployments(&self, counts: &BTreeMap<(String, bool), u64>) {
        for ((offering, succeeded), count) in counts {
            self.deployments(offering, *succeeded).inc_by(*count);
        }
    }

    fn add_usage(&self, record: UsageRecord) {
        for (offering, preset, tally) in record.level().offerings.iter() {
            let states = [
                ("available", tally.available),
                ("unavailable", tally.unavailable),
                ("unmeasured", tally.unmeasured()),
            ];
            for (state, count) in states {
                let labels = [("offering", offering), ("preset", preset), ("state", state)];
                self.set(&self.all.addons, &labels, count as f64);
            }
        }
        let now = time::now();
        if let Some(month) = record.usage(self.tenant, now).iter().find(|row| row.month == month_of(now)) {
            self.add_month(month);
        }
    }

    fn add_month(&self, month: &Usage) {
        self.set(&self.all.cluster_hours, &[], month.cluster_hours);
        if let Some(share) = month.service_level.availability {
            self.set(&self.all.availability, &[], share);
        }
        for line in &month.offerings {
            let [offering, preset] =
                [&line.offering, &line.preset].map(|name| name.as_deref().unwrap_or_default());
            let labels = [("offering", offering), ("preset", preset)];
            self.set(&self.all.addon_hours, &labels, line.addon_hours);
            if let Some(share) = line.service_level.availability {
                self.set(&self.all.offering_availability, &labels, share);
            }
        }
    }
}
