//! The state of the running daemon: its readiness, findings and metrics. The daemon's tasks update it, and
//! the HTTPS server reads it to serve status, health and metrics requests.

use std::{collections::BTreeMap, env, sync::Arc};

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ConnectionInfo, Daemon, Request, request_queue::RequestSender};
use crate::{
    api::{Phase, Reported},
    appliance::{
        doctor::{self, Finding},
        state::BackedUp,
    },
    clusters::Kind,
    config::{EngineVersion, Settings},
    controllers::{Context, Informer, metrics::Metrics},
    engine::{
        EngineKind,
        certificates::{self, Certificate},
        datastore::{Level, Space},
        supervisor::{ComponentState, ComponentStatus, Supervisor},
    },
    journal::Journal,
    notify::Notifier,
    problems::Problem,
    time,
};

type Labelled<Metric> = Family<Vec<(&'static str, String)>, Metric>;

/// The state of one run of the engine, shared by the daemon's tasks and the HTTPS server.
pub struct DaemonHealth {
    pub connection_info: ConnectionInfo,
    pub(super) daemon: Arc<Daemon>,
    pub(super) supervisor: Supervisor,
    pub(super) metrics: Arc<Metrics>,
    request_sender: RequestSender,
    /// The finding of each maintenance task whose last attempt failed, keyed by the name of its check.
    failed_checks: Mutex<BTreeMap<&'static str, Finding>>,
    /// The problems that have opened and not cleared, keyed by ID.
    pub(super) open_problems: Mutex<Arc<BTreeMap<String, Problem>>>,
    /// How full the datastore is. `None` until the engine has started, and for an external datastore.
    datastore_space: Mutex<Option<Space>>,
    is_node: bool,
    /// The time at which this run of the engine began.
    pub(super) started: Timestamp,
    /// The controllers' context, which is set from the end of start-up to the beginning of shutdown.
    running: Mutex<Option<Arc<Context>>>,
    idle_reason: Mutex<Option<String>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub id: String,
    pub version: String,
    pub engine: EngineKind,
    pub engine_version: EngineVersion,
    pub epoch: u64,
    /// Whether pods run on this machine.
    pub node: bool,
    pub server: String,
    pub pid: u32,
    pub started: Timestamp,
    pub ready: bool,
    /// The reason why this daemon deliberately runs no controllers, for example because it is a standby.
    pub idle: Option<String>,
    pub parts: Vec<ComponentStatus>,
    pub last_backup: Option<BackedUp>,
    /// The warnings and failures among the appliance's own checks.
    pub findings: Vec<Finding>,
}

impl DaemonHealth {
    pub(super) fn new(
        daemon: Arc<Daemon>,
        connection_info: ConnectionInfo,
        is_node: bool,
        request_sender: RequestSender,
    ) -> Self {
        Self {
            connection_info,
            supervisor: Supervisor::new(daemon.settings.data_dir.clone(), daemon.journal.clone()),
            daemon,
            metrics: Arc::default(),
            request_sender,
            failed_checks: Mutex::default(),
            open_problems: Mutex::default(),
            datastore_space: Mutex::default(),
            is_node,
            started: time::now(),
            running: Mutex::default(),
            idle_reason: Mutex::default(),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.daemon.settings
    }

    pub fn certificates(&self) -> Vec<Certificate> {
        let Daemon { settings, identity, .. } = &*self.daemon;
        let owners = settings.tls.as_ref().and_then(|tls| certificates::read_user_supplied(&tls.cert_file));
        certificates::list_all(settings, identity).into_iter().chain(owners).collect()
    }

    pub fn journal(&self) -> &Journal {
        &self.daemon.journal
    }

    pub fn notifier(&self) -> &Notifier {
        &self.daemon.notifier
    }

    /// Passes a request to the daemon's request loop, and waits for the result.
    pub async fn request(&self, request: Request) -> Result<(), String> {
        let (reply, response) = tokio::sync::oneshot::channel();
        self.request_sender
            .try_send((request, reply))
            .map_err(|_| "the daemon is busy or restarting; try again")?;
        response.await.map_err(|_| "the daemon restarted before it handled the request; try again")?
    }

    /// Sets or clears the finding of one check. A new or changed finding is also logged.
    pub fn set_finding(&self, check: &'static str, finding: Option<Finding>) {
        let mut failed_checks = self.failed_checks.lock();
        let earlier = failed_checks.remove(check);
        if let Some(finding) = finding {
            if earlier.as_ref() != Some(&finding) {
                tracing::warn!("{finding}");
            }
            failed_checks.insert(check, finding);
        }
    }

    pub(super) fn set_datastore_space(&self, space: Space) {
        *self.datastore_space.lock() = Some(space);
        if let Some(context) = self.controllers() {
            context.set_datastore_nearly_full(self.is_datastore_nearly_full());
        }
    }

    /// Returns whether live objects take so much of the datastore that the rest must be reserved for the
    /// appliance owner.
    fn is_datastore_nearly_full(&self) -> bool {
        self.datastore_space.lock().is_some_and(|space| space.level() != Level::Normal)
    }

    /// Returns the current warnings and failures of the appliance itself.
    pub(super) async fn findings(&self) -> Vec<Finding> {
        let Daemon { settings, identity, keeper, .. } = &*self.daemon;
        let found = doctor::maintenance(settings, Some((identity, &keeper.get()))).await;
        let unwritten = self.journal().failure().map(|cause| {
            let remedy =
                "Check the disk. History and notifications wait in memory, and Moorage keeps trying.";
            Finding::failure("journal", cause, remedy)
        });
        let undelivered = Some(self.notifier().failures().join("; ")).filter(|causes| !causes.is_empty());
        let remedy =
            "Check that receiver, and the [[notify]] and otlpEndpoint settings. Moorage keeps trying.";
        found
            .into_iter()
            .filter(Finding::needs_attention)
            .chain(undelivered.map(|causes| Finding::warning("notify", causes, remedy)))
            .chain(unwritten)
            .chain(self.failed_checks.lock().values().cloned())
            .collect()
    }

    pub(super) fn set_controllers(&self, context: Option<Arc<Context>>) {
        *self.running.lock() = context;
    }

    pub fn idle_reason(&self) -> Option<String> {
        self.idle_reason.lock().clone()
    }

    /// Sets or clears the reason why the controllers deliberately do not run. A new reason is logged and sent
    /// to systemd.
    pub(super) fn set_idle_reason(&self, why: Option<String>) {
        let earlier = std::mem::replace(&mut *self.idle_reason.lock(), why.clone());
        if let Some(why) = why.filter(|why| earlier.as_ref() != Some(why)) {
            tracing::info!("{why}");
            super::systemd::status(&why);
        }
    }

    pub fn controllers(&self) -> Option<Arc<Context>> {
        self.running.lock().clone()
    }

    /// Returns why the appliance is not ready, or `None` if it is ready.
    pub fn unready_reason(&self) -> Option<String> {
        let down =
            self.supervisor.status().into_iter().find(|component| component.state != ComponentState::Running);
        let down =
            down.map(|component| format!("{} is {:?}", component.name, component.state).to_lowercase());
        down.or_else(|| self.idle_reason())
            .or_else(|| self.running.lock().is_none().then(|| "the controllers are not running".into()))
    }

    pub async fn status(&self) -> Status {
        let findings = self.findings().await;
        let state = self.daemon.keeper.get();
        Status {
            id: self.daemon.identity.id.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            engine: self.daemon.identity.engine,
            engine_version: state.version,
            epoch: state.epoch,
            last_backup: state.last_backup,
            findings,
            node: self.is_node,
            server: self.connection_info.server.clone(),
            pid: std::process::id(),
            started: self.started,
            ready: self.unready_reason().is_none(),
            idle: self.idle_reason(),
            parts: self.supervisor.status(),
        }
    }

    /// Returns the daemon's metrics in the OpenMetrics text format. Those that name tenants are included only
    /// `with_tenants`.
    pub async fn metrics_text(&self, with_tenants: bool) -> String {
        let findings = Labelled::<Gauge>::default();
        let last_backup = Gauge::<i64>::default();
        let found = self.findings().await;
        for Finding { check, severity, .. } in found.clone() {
            findings.get_or_create(&vec![("check", check), ("severity", format!("{severity:?}"))]).inc();
        }
        last_backup.set(self.daemon.keeper.get().last_backup.map_or(0, |backup| backup.time.as_second()));
        let up = Labelled::<Gauge>::default();
        let restarts = Labelled::<Counter>::default();
        let objects = Labelled::<Gauge>::default();
        for component in self.supervisor.status() {
            let labels = vec![("part", component.name)];
            up.get_or_create(&labels).set((component.state == ComponentState::Running).into());
            restarts.get_or_create(&labels).inc_by(component.restarts.into());
        }
        let watched = Gauge::<i64>::default();
        if let Some(context) = self.controllers() {
            watched.set(context.watched_installations() as i64);
            count_phases(&context.addons, &objects);
            count_phases(&context.syncs, &objects);
            count_phases(&context.applications, &objects);
            count_phases(&context.clusters, &objects);
            count_phases(&context.installations, &objects);
        }
        let mut registry = Registry::with_prefix("moorage");
        registry.register("part_up", "Whether each component of the engine is running and healthy", up);
        registry.register("part_restarts", "Restarts of each component of the engine", restarts);
        registry.register("objects", "Moorage's objects by kind and phase", objects);
        registry.register(
            "watched_installations",
            "Installations whose objects are watched for drift",
            watched,
        );
        registry.register("findings", "What is wrong with the appliance itself, by check", findings);
        registry.register(
            "last_backup_timestamp_seconds",
            "When the last scheduled backup was taken",
            last_backup,
        );
        let nearly_full = Gauge::<i64>::default();
        nearly_full.set(self.is_datastore_nearly_full().into());
        registry.register(
            "datastore_nearly_full",
            "Whether live objects take three quarters of the datastore's quota",
            nearly_full,
        );
        self.register_problems(&found, &mut registry);
        self.metrics.register(&mut registry);
        if let Some(context) = self.controllers().filter(|_| with_tenants) {
            context.register_tenant_metrics(&mut registry);
        }
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}

fn count_phases<K: Kind + Reported>(watched: &Informer<K>, gauges: &Labelled<Gauge>) {
    let gauge = |phase: Phase| {
        gauges.get_or_create_owned(&vec![("kind", K::kind(&()).into()), ("phase", phase.to_string())])
    };
    // Create every gauge, so that a phase with no objects reads 0 instead of being absent.
    Phase::ALL.into_iter().for_each(|phase| drop(gauge(phase)));
    for object in watched.cache.state() {
        gauge(object.current_phase()).inc();
    }
}
