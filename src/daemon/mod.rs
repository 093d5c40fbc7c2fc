//! Start-up, wiring and shutdown.

mod contact;
pub mod home;
pub mod logging;
mod reset;
mod vitals;

use std::{net::TcpListener, sync::Arc};

use anyhow::{Context as _, Result, bail};
pub use contact::Contact;
pub use reset::reset;
use tokio::{
    select,
    signal::unix::{Signal, SignalKind, signal},
};
use tracing::{info, warn};
pub use vitals::{Status, Vitals};

use crate::{
    artifacts::{
        charts::Store,
        programs::{Programs, Scrutiny},
        sources::Sources,
    },
    clusters::{Connection, Directory},
    config::{self, Program, Settings},
    controllers::Controllers,
    delivery::{Delivery, Helm},
    engine::{
        Engine, EngineKind, Identity, WithEngine,
        pki::{self, Authority, CLUSTER_AUTHORITY, Issued, Subject},
        ports, supervisor,
    },
    journal::{Entry, Journal},
    support::files::{self, Stamped},
};

/// Runs until it is told to stop. `serve` answers HTTPS on the listener, and returns only if it cannot.
pub async fn run(
    settings: &Settings,
    serve: impl AsyncFnOnce(TcpListener, Issued, Arc<Vitals>) -> Result<()>,
) -> Result<()> {
    let _lock = home::lock(&settings.data_dir)?;
    let identity = home::identity(settings)?;
    identity.engine.dispatch(Up { settings, identity: &identity, serve }).await
}

/// Fills the cache with all that `up` needs with these settings, checking every byte of what is there.
pub async fn fetch(settings: &Settings) -> Result<()> {
    struct Fetch<'a>(&'a Settings);
    impl WithEngine for Fetch<'_> {
        type Output = Result<Programs>;
        async fn with<E: Engine>(self) -> Self::Output {
            programs::<E>(self.0, Scrutiny::Digests).await
        }
    }
    EngineKind::from(settings.engine).dispatch(Fetch(settings)).await.map(drop)
}

async fn programs<E: Engine>(settings: &Settings, scrutiny: Scrutiny) -> Result<Programs> {
    let needed = [E::programs(settings), vec![Program::Helm, Program::Kubectl]].concat();
    Ok(Programs::provide(settings, &needed, scrutiny).await?)
}

struct Up<'a, Serve> {
    settings: &'a Settings,
    identity: &'a Identity,
    serve: Serve,
}

impl<Serve: AsyncFnOnce(TcpListener, Issued, Arc<Vitals>) -> Result<()>> WithEngine for Up<'_, Serve> {
    type Output = Result<()>;

    async fn with<E: Engine>(self) -> Result<()> {
        let Self { settings, identity, serve } = self;
        let data_dir = &settings.data_dir;
        let listener = ports::listen("the daemon", settings.listen, "choose another address with --listen")?;
        let programs = programs::<E>(settings, Scrutiny::Sizes).await?;
        supervisor::stop_orphans(data_dir).await?;
        files::remove(&data_dir.scratch())?;
        say_if_no_node(settings);

        let mut signals = Signals::new()?;
        let engine = E::prepare(settings, identity, &programs).await?;
        let contact = Contact::new(settings, listener.local_addr()?, &programs);
        let names = [pki::own_names(settings), vec![contact.host()]].concat();
        let certificate =
            Authority::open(&data_dir.pki(), CLUSTER_AUTHORITY)?.issue("daemon", Subject::Server(&names))?;
        contact.save(&data_dir.contact())?;
        let vitals = Arc::new(Vitals::new(settings, identity, contact, Journal::open(&data_dir.journal())?));

        let mut controllers = None;
        let work = async {
            boot(&engine, settings, &vitals, &mut controllers).await?;
            std::future::pending().await
        };
        let result = select! {
            failure = work => failure,
            failure = serve(listener, certificate, vitals.clone()) => failure.context("the HTTPS server failed"),
            () = signals.next() => Ok(()),
        };
        select! {
            () = shut_down(&vitals, controllers) => files::remove(&data_dir.contact())?,
            () = signals.next() => bail!("stopped in haste; the next start tidies up"),
        }
        result
    }
}

async fn boot(
    engine: &impl Engine,
    settings: &Settings,
    vitals: &Vitals,
    controllers: &mut Option<Controllers>,
) -> Result<()> {
    let data_dir = &settings.data_dir;
    let admin = engine.start_api(&vitals.supervisor).await?;
    files::write(&data_dir.admin_kubeconfig(), admin.to_kubeconfig("moorage"))?;
    let appliance = Connection::open(&admin)?;
    let mut delivery = delivery(settings, &vitals.contact, &vitals.identity, appliance.clone());
    delivery.helm = delivery.helm.on_leash(data_dir);
    let own = async {
        let started = Controllers::start(delivery, vitals.journal.clone(), vitals.metrics.clone()).await;
        let started = controllers.insert(started.context("cannot set up Moorage's own kinds")?);
        Ok::<_, anyhow::Error>(started.context.clone())
    };
    let (context, ()) =
        tokio::try_join!(own, async { Ok(engine.start_rest(&vitals.supervisor, &appliance).await?) })?;
    vitals.set_running(Some(context));
    vitals
        .journal
        .record(Entry::appliance(
            "Ready",
            format!("the kubeconfig is {}", data_dir.admin_kubeconfig().display()),
        ))
        .await;
    Ok(())
}

/// The same for the daemon and for commands that look at releases themselves.
pub fn delivery(
    settings: &Settings,
    contact: &Contact,
    identity: &Identity,
    appliance: Connection,
) -> Delivery {
    Delivery {
        id: identity.id.clone(),
        helm: Helm::new(contact.helm.clone(), settings.data_dir.scratch()),
        charts: Store::new(settings.data_dir.charts()),
        sources: Sources::new(&settings.data_dir, contact.kubectl.clone()),
        clusters: Directory::new(appliance.clone(), contact.owner_namespaces.clone()),
        appliance,
    }
}

async fn shut_down(vitals: &Vitals, controllers: Option<Controllers>) {
    info!("stopping; pods keep running");
    vitals.set_running(None);
    if let Some(controllers) = controllers {
        controllers.stop().await;
    }
    vitals.supervisor.stop().await;
    vitals.journal.record(Entry::appliance("Stopped", "every part has stopped")).await;
}

fn say_if_no_node(settings: &Settings) {
    if settings.no_node {
        info!("this is a control plane only (--no-node), so pods do not run here");
    } else if !config::is_root() {
        warn!("without root this is a control plane only, so pods do not run here");
    }
}

struct Signals(Signal, Signal);

impl Signals {
    fn new() -> std::io::Result<Self> {
        Ok(Self(signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?))
    }

    async fn next(&mut self) {
        select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}
