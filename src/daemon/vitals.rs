//! The running daemon's state, as its server shows it.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use serde::{Deserialize, Serialize};

use super::Contact;
use crate::{
    api::{Phase, Reported},
    clusters::Kind,
    config::Settings,
    controllers::{Context, Watched, metrics::Metrics},
    engine::{
        EngineKind, Identity,
        supervisor::{PartState, PartStatus, Supervisor},
    },
    journal::Journal,
    support::time,
};

type Labelled<Metric> = Family<Vec<(&'static str, String)>, Metric>;

pub struct Vitals {
    pub contact: Contact,
    pub journal: Journal,
    pub(super) identity: Identity,
    pub(super) supervisor: Supervisor,
    pub(super) metrics: Arc<Metrics>,
    is_node: bool,
    started: Timestamp,
    /// Set from the end of start-up to the beginning of shutdown.
    running: Mutex<Option<Arc<Context>>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub id: String,
    pub version: String,
    pub engine: EngineKind,
    /// Whether pods run on this machine.
    pub node: bool,
    pub server: String,
    pub pid: u32,
    pub started: Timestamp,
    pub ready: bool,
    pub parts: Vec<PartStatus>,
}

impl Vitals {
    pub(super) fn new(settings: &Settings, identity: &Identity, contact: Contact, journal: Journal) -> Self {
        Self {
            contact,
            supervisor: Supervisor::new(settings.data_dir.clone(), journal.clone()),
            journal,
            identity: identity.clone(),
            metrics: Arc::default(),
            is_node: settings.runs_node(),
            started: time::now(),
            running: Mutex::default(),
        }
    }

    pub(super) fn set_running(&self, context: Option<Arc<Context>>) {
        *self.running.lock() = context;
    }

    pub fn controllers(&self) -> Option<Arc<Context>> {
        self.running.lock().clone()
    }

    /// Why the appliance is not ready, if it is not.
    pub fn unready(&self) -> Option<String> {
        let down = self.supervisor.status().into_iter().find(|part| part.state != PartState::Running);
        let down = down.map(|part| format!("{} is {:?}", part.name, part.state).to_lowercase());
        down.or_else(|| self.running.lock().is_none().then(|| "the controllers are not running".into()))
    }

    pub fn status(&self) -> Status {
        Status {
            id: self.identity.id.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            engine: self.identity.engine,
            node: self.is_node,
            server: self.contact.server.clone(),
            pid: std::process::id(),
            started: self.started,
            ready: self.unready().is_none(),
            parts: self.supervisor.status(),
        }
    }

    /// In the OpenMetrics text format.
    pub fn metrics_text(&self) -> String {
        let (up, restarts, objects) =
            (Labelled::<Gauge>::default(), Labelled::<Counter>::default(), Labelled::<Gauge>::default());
        for part in self.supervisor.status() {
            let labels = vec![("part", part.name)];
            up.get_or_create(&labels).set((part.state == PartState::Running).into());
            restarts.get_or_create(&labels).inc_by(part.restarts.into());
        }
        if let Some(context) = self.controllers() {
            count_phases(&context.addons, &objects);
            count_phases(&context.syncs, &objects);
            count_phases(&context.clusters, &objects);
            count_phases(&context.installations, &objects);
        }
        let mut registry = Registry::with_prefix("moorage");
        registry.register("part_up", "Whether each part of the engine is running and healthy", up);
        registry.register("part_restarts", "Restarts of each part of the engine", restarts);
        registry.register("objects", "Moorage's objects by kind and phase", objects);
        self.metrics.register(&mut registry);
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}

fn count_phases<K: Kind + Reported>(watched: &Watched<K>, gauges: &Labelled<Gauge>) {
    let gauge = |phase: Phase| {
        gauges.get_or_create_owned(&vec![("kind", K::kind(&()).into()), ("phase", phase.to_string())])
    };
    // A phase that nothing is in reads 0, and is not absent.
    Phase::ALL.into_iter().for_each(|phase| drop(gauge(phase)));
    for object in watched.cache.state() {
        gauge(object.current_phase()).inc();
    }
}
