//! The session of a command that runs on the appliance's own machine, such as `backup` or `status`. It reads
//! the administrator's kubeconfig and the daemon's address from the data directory, and can use the daemon's
//! internal routes.

use std::{ops::Deref, time::Duration};

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;

use super::{client::Client, session::Session};
use crate::{
    appliance::{RunningAppliance, data_dir_lock, state::State},
    clusters::{Connection, Credentials},
    config::Settings,
    daemon::{self, ConnectionInfo, Request, Status},
    delivery::Delivery,
    engine::Identity,
    journal::Entry,
    operations::Scope,
    os::files::{self, VersionedJson},
    problems::Problem,
};

const STARTING: &str = "the appliance is still starting; try again in a moment";
const POLL: Duration = Duration::from_millis(200);
const MAX_KUBECONFIG_BYTES: u64 = 1 << 20;

/// A [`Session`] with administrator's rights, together with the running appliance's settings and state on
/// disk.
pub(super) struct LocalSession {
    pub session: Session,
    pub settings: Settings,
    pub identity: Identity,
    pub state: State,
    pub contact: ConnectionInfo,
    pub delivery: Delivery,
}

impl Deref for LocalSession {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl LocalSession {
    /// Opens the session. Fails if there is no appliance in the data directory, or its daemon is not running.
    pub fn open(settings: Settings, namespace: Option<&str>) -> Result<Self> {
        let data_dir = &settings.data_dir;
        let identity = data_dir_lock::existing_identity(data_dir)?;
        let state = State::of(data_dir)?;
        data_dir_lock::refuse_if_ejected(data_dir)?;
        if !data_dir_lock::is_in_use(data_dir) {
            bail!("the appliance is not running; start it with `moorage up` or `systemctl start moorage`");
        }
        let contact = ConnectionInfo::load(&data_dir.connection_info())?.context(STARTING)?;
        let kubeconfig =
            files::if_present(files::read_limited(&data_dir.admin_kubeconfig(), MAX_KUBECONFIG_BYTES))?;
        let kubeconfig = kubeconfig.context(STARTING)?;
        let appliance =
            Connection::open(&Credentials::parse(&kubeconfig).context("cannot use admin.kubeconfig")?)?;
        let namespace = namespace.unwrap_or("default").to_owned();
        let session = Session {
            scope: Scope {
                api: appliance.clone(),
                is_restricted: !contact.owner_namespaces.contains(&namespace),
                namespace,
            },
            daemon: Client::new(contact.client(data_dir)?, &contact.internal_url(), contact.token.clone()),
            kubectl: contact.kubectl.clone(),
        };
        let delivery = daemon::delivery(&settings, &identity, &state, &contact, appliance)?;
        Ok(Self { session, settings, identity, state, contact, delivery })
    }

    /// Returns the settings that the daemon was started with, which may have included flags.
    pub fn daemon_settings(&self) -> Result<Settings> {
        Ok(self.settings.clone().or_last_run()?)
    }

    pub fn live<'a>(&'a self, settings: &'a Settings) -> RunningAppliance<'a> {
        RunningAppliance {
            settings,
            identity: &self.identity,
            state: &self.state,
            datastore: &self.contact.datastore,
            api: self.api(),
        }
    }

    pub async fn status(&self) -> Result<Status> {
        self.read("/internal/status").await
    }

    pub async fn problems(&self) -> Result<Vec<Problem>> {
        self.read("/internal/problems").await
    }

    /// Returns the whole journal.
    pub async fn history(&self) -> Result<Vec<Entry>> {
        self.read("/internal/history").await
    }

    async fn read<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.contact.get(&self.settings.data_dir, route, &[]).await.context("the daemon does not respond")
    }

    pub async fn request(&self, request: &Request) -> Result<()> {
        self.contact.request(&self.settings.data_dir, request).await
    }

    /// Waits until the engine has restarted since this session was opened, and is ready. Each run has a new
    /// token.
    pub async fn until_restarted(&self) -> Result<()> {
        while data_dir_lock::is_in_use(&self.settings.data_dir) {
            if let Ok(later) = Self::open(self.settings.clone(), None)
                && later.contact.token != self.contact.token
                && later.status().await.is_ok_and(|status| status.ready)
            {
                return Ok(());
            }
            tokio::time::sleep(POLL).await;
        }
        bail!("the daemon has stopped; see its log")
    }
}
