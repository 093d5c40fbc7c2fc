//! One command's way into the local appliance.

use anyhow::{Context, Result, anyhow, bail};
use kube::ResourceExt;

use super::output::tidied;
use crate::{
    api::{Cluster, Installation, LOCAL, Placed},
    appliance::{Live, home, state::State},
    clusters::{Connection, Credentials, Kind},
    config::Settings,
    daemon::{self, Contact, Request, Status},
    delivery::Delivery,
    engine::Identity,
    journal::Entry,
    plan::installations::is_own,
    problems::Problem,
    support::{
        files::{self, Stamped},
        suggest,
    },
};

const STARTING: &str = "the appliance is still starting; try again in a moment";
const POLL: std::time::Duration = std::time::Duration::from_millis(200);
const LARGEST_KUBECONFIG: u64 = 1 << 20;
/// Controllers write the status of the object that is being edited.
const EDIT_ATTEMPTS: usize = 20;

pub(super) struct Session {
    pub settings: Settings,
    pub identity: Identity,
    pub state: State,
    pub contact: Contact,
    pub delivery: Delivery,
    pub namespace: String,
}

impl Session {
    pub fn open(settings: Settings, namespace: Option<&str>) -> Result<Self> {
        let data_dir = &settings.data_dir;
        let (identity, state) = (home::existing(data_dir)?, State::of(data_dir)?);
        home::refuse_if_ejected(data_dir)?;
        if !home::is_in_use(data_dir) {
            bail!("the appliance is not running; start it with `moorage up` or `systemctl start moorage`");
        }
        let contact = Contact::load(&data_dir.contact())?.context(STARTING)?;
        let kubeconfig =
            files::if_present(files::read_limited(&data_dir.admin_kubeconfig(), LARGEST_KUBECONFIG))?;
        let kubeconfig = kubeconfig.context(STARTING)?;
        let appliance =
            Connection::open(&Credentials::parse(&kubeconfig).context("cannot use admin.kubeconfig")?)?;
        let delivery = daemon::delivery(&settings, &contact, state.mastery(&identity), appliance);
        Ok(Self {
            settings,
            identity,
            state,
            contact,
            delivery,
            namespace: namespace.unwrap_or("default").into(),
        })
    }

    pub fn api(&self) -> &Connection {
        &self.delivery.appliance
    }

    pub fn daemon_settings(&self) -> Result<Settings> {
        Ok(self.settings.clone().or_last_run()?)
    }

    pub fn live<'a>(&'a self, settings: &'a Settings) -> Live<'a> {
        Live {
            settings,
            identity: &self.identity,
            state: &self.state,
            datastore: &self.contact.datastore,
            api: self.api(),
        }
    }

    pub async fn status(&self) -> Result<Status> {
        self.contact
            .ask(&self.settings.data_dir, "/internal/status", &[])
            .await
            .context("the daemon does not answer")
    }

    pub async fn problems(&self) -> Result<Vec<Problem>> {
        self.contact
            .ask(&self.settings.data_dir, "/internal/problems", &[])
            .await
            .context("the daemon does not answer")
    }

    /// The whole journal.
    pub async fn history(&self) -> Result<Vec<Entry>> {
        self.contact
            .ask(&self.settings.data_dir, "/internal/history", &[])
            .await
            .context("the daemon does not answer")
    }

    pub async fn request(&self, request: &Request) -> Result<()> {
        self.contact.request(&self.settings.data_dir, request).await
    }

    /// Until a later run of the engine than this session's is ready.
    pub async fn until_restarted(&self) -> Result<()> {
        while home::is_in_use(&self.settings.data_dir) {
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

    /// What a suggested command needs in order to work in this namespace.
    pub fn namespace_flag(&self) -> String {
        if self.namespace == "default" { String::new() } else { format!(" -n {}", self.namespace) }
    }

    pub async fn all<K: Kind>(&self) -> Result<Vec<K>> {
        Ok(tidied(self.api().fetch_all(Some(&self.namespace), "").await?))
    }

    pub async fn find<K: Kind>(&self, name: &str) -> Result<Option<K>> {
        Ok(self.api().fetch(Some(&self.namespace), name).await?)
    }

    pub async fn get<K: Kind>(&self, name: &str) -> Result<K> {
        if let Some(object) = self.find(name).await? {
            return Ok(object);
        }
        let names: Vec<_> = self.all::<K>().await?.iter().map(ResourceExt::name_any).collect();
        let hint = suggest::hint(name, names.iter().map(String::as_str));
        bail!("there is no {} `{name}` in the namespace {}; {hint}", K::kind(&()), self.namespace)
    }

    pub async fn cluster(&self, name: &str) -> Result<Cluster> {
        if name == LOCAL
            && self.delivery.clusters.is_restricted(&self.namespace)
            && self.find::<Cluster>(name).await?.is_none()
        {
            bail!(
                "only the `ownerNamespaces` may use the cluster `local`; name one of this namespace's own with --cluster"
            );
        }
        self.get(name).await
    }

    /// Changes an object, starting afresh if someone else changes it meanwhile. Says whether anything changed.
    pub async fn edit<K: Kind + PartialEq>(
        &self,
        name: &str,
        change: impl AsyncFn(&mut K) -> Result<()>,
    ) -> Result<bool> {
        for _ in 0..EDIT_ATTEMPTS {
            let before: K = self.get(name).await?;
            let mut after = before.clone();
            change(&mut after).await?;
            if after == before {
                return Ok(false);
            }
            match self.api().replace(&after).await {
                Err(error) if error.is_conflict() => {}
                written => return Ok(written.map(|_| true)?),
            }
        }
        Err(anyhow!("{name} keeps changing; try again"))
    }

    pub async fn installations<P: Placed>(&self, owner: &P) -> Result<Vec<Installation>> {
        let mut found: Vec<Installation> = self
            .api()
            .fetch_all(Some(&self.namespace), &format!("{}={}", P::KIND.label(), owner.name_any()))
            .await?;
        found.retain(|one| is_own(owner, one));
        Ok(tidied(found))
    }
}
