//! Installing, upgrading and uninstalling, each after a look at what it would do.

use serde_json::Value;

use super::{
    Delivery, Error, Refusal, Release, Wanted, crds,
    departure::Departure,
    helm::{self, Invocation},
    in_parallel,
    release::Listed,
};
use crate::{
    api::InstallationSpec,
    manifest::{Fields, ObjectKey},
    plan::{
        crds::dropped_stored_version,
        marks::Claim,
        protection,
        step::{Change, History, Status},
        versions,
    },
};

const KEPT_REVISIONS: usize = 10;

/// One change to one release.
pub struct Deployment<'a> {
    pub delivery: &'a Delivery,
    pub release: &'a Release,
    pub spec: &'a InstallationSpec,
    pub history: &'a History,
    pub wanted: &'a Wanted,
    pub change: Change,
}

impl Deployment<'_> {
    /// Returns what is worth knowing afterwards. `crds_from`, as in an Installation's status, is kept up to date.
    pub async fn run(&self, claim: &Claim, crds_from: &mut Option<String>) -> Result<Vec<String>, Error> {
        let Self { delivery, release, history, .. } = self;
        let chart = delivery.chart(&self.spec.package).await?;
        let definitions = crds::plan(self, &chart, crds_from.as_deref()).await?;
        if !definitions.changes.is_empty() {
            *crds_from = Some(versions::higher(crds_from.as_deref(), &chart.version).into());
        }
        let changes = |exists| {
            definitions.changes.iter().filter(|change| change.1 == exists).map(|change| &change.0).collect()
        };
        // Helm cannot even rehearse with a kind that is missing. Definitions that exist wait for the verdict.
        crds::apply(&release.cluster, changes(false)).await?;
        let old = release.objects(history.live()).await?;
        let departure = match self.rehearse(&old).await {
            // The chart may use an API version that only its new definitions have.
            Err(Error::Helm(helm::Error::Failed(cause))) if cause.contains("no matches for kind") => {
                crds::apply(&release.cluster, changes(true)).await?;
                self.rehearse(&old).await?
            }
            rehearsed => rehearsed?,
        };
        crds::apply(&release.cluster, changes(true)).await?;
        departure.protect(release, history).await?;
        self.drop_old_failures().await?;
        delivery.helm.run(self.invocation(self.flags(claim).await?)).await?;
        departure.sweep(&release.cluster).await?;
        Ok([definitions.notices, departure.notices()].concat())
    }

    async fn flags(&self, claim: &Claim) -> Result<Vec<String>, Error> {
        let labels = claim.labels(self.history.next_number(), Some(&self.wanted.fingerprint()));
        let labels: Vec<_> = labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let mut flags = vec![format!("--labels={}", labels.join(","))];
        // Helm refuses to force conflicts on a release that is applied client-side.
        let is_server_side = match self.history.latest().filter(|_| self.change == Change::Upgrade) {
            Some(latest) => self.release.read(latest).await?.is_server_side(),
            None => true,
        };
        flags.extend(is_server_side.then(|| "--force-conflicts".into()));
        // Given the flag, Helm 4 applies over a namespace that exists.
        let namespace = ObjectKey::core("Namespace", None, &self.release.namespace);
        if self.change == Change::Install && self.release.cluster.get_metadata(&namespace).await?.is_none() {
            flags.push("--create-namespace".into());
        }
        Ok(flags)
    }

    fn invocation(&self, mut flags: Vec<String>) -> Invocation<'_> {
        let verb = match self.change {
            Change::Install => {
                flags.push("--replace".into());
                "install"
            }
            Change::Upgrade => {
                // Without the first, Helm keeps the old values whenever there are no new ones.
                flags.extend(["--reset-values".into(), format!("--history-max={KEPT_REVISIONS}")]);
                "upgrade"
            }
        };
        flags.push("--skip-crds".into());
        let chart = Some((self.delivery.charts.archive(&self.wanted.chart), self.wanted));
        Invocation {
            cluster: Some(&self.release.cluster),
            release: self.release.id(),
            verb,
            chart,
            flags,
            timeout: self.spec.timeout(),
        }
    }

    /// What Helm would apply.
    pub(super) async fn render(&self) -> Result<Vec<Listed>, Error> {
        // Ownership is judged afterwards, with a message that names the owner.
        let flags = ["--dry-run=server", "--take-ownership", "--output=json"].map(String::from).into();
        let printed = match self.delivery.helm.run(self.invocation(flags)).await {
            // The deployed revision has a kind that is gone, which Helm is made to forget only after this.
            Err(helm::Error::Failed(cause)) if cause.contains("current release manifest") => {
                return self.render_as_template(&["--dry-run=server", "--take-ownership"]).await;
            }
            printed => printed?,
        };
        let release: Value = serde_json::from_str(&printed)
            .map_err(|_| Error::unreadable("Helm's output", "it is not JSON"))?;
        self.release.list(release.text("/manifest")).await
    }

    /// Needs nothing of the stored release, and without flags nothing of the cluster either.
    pub(super) async fn render_as_template(&self, flags: &[&str]) -> Result<Vec<Listed>, Error> {
        let upgrade = (self.change == Change::Upgrade).then_some("--is-upgrade");
        let flags = flags.iter().copied().chain(["--no-hooks"]).chain(upgrade).map(String::from).collect();
        let printed = self
            .delivery
            .helm
            .run(Invocation { verb: "template", flags, ..self.invocation(Vec::new()) })
            .await?;
        self.release.list(&printed).await
    }

    async fn rehearse(&self, old: &[Listed]) -> Result<Departure, Error> {
        self.judge(old, &self.render().await?).await
    }

    /// Refuses a change from `old` to `new` that would lose something, or take it from its owner.
    pub(super) async fn judge(&self, old: &[Listed], new: &[Listed]) -> Result<Departure, Error> {
        if new.is_empty() && !old.is_empty() {
            return Err(Refusal::EmptyRender.into());
        }
        in_parallel(new.iter().map(|listed| self.may_write(listed, listed.is_among(old))).collect()).await?;
        Departure::of_upgrade(self.release, self.spec, old, new).await
    }

    async fn may_write(&self, listed: &Listed, was_ours: bool) -> Result<(), Error> {
        let (cluster, is_crd) = (&self.release.cluster, listed.key.group_kind() == ObjectKey::CRD);
        let live =
            if is_crd { cluster.get(&listed.key).await? } else { cluster.get_metadata(&listed.key).await? };
        let Some(live) = live else { return Ok(()) };
        if !protection::release_of(&live).map_or(was_ours, |owner| owner == self.release.id()) {
            return Err(
                Refusal::Foreign { object: listed.key.clone(), owner: protection::owner(&live) }.into()
            );
        }
        match dropped_stored_version(&listed.object, &live).filter(|_| is_crd) {
            Some(version) => Err(Refusal::DropsStored { crd: listed.key.name.clone(), version }.into()),
            None => Ok(()),
        }
    }

    /// `--history-max` is for upgrades only, and an install may fail for ever.
    async fn drop_old_failures(&self) -> Result<(), Error> {
        let excess = (self.history.0.len() + 1).saturating_sub(KEPT_REVISIONS);
        for revision in self.history.0.iter().take(excess).filter(|_| self.change == Change::Install) {
            self.release.delete_record(revision).await?;
        }
        Ok(())
    }
}

impl Delivery {
    /// What an uninstall would leave behind, unless it is refused. `crds` is as in an Installation's status.
    pub async fn plan_uninstall(
        &self,
        release: &Release,
        spec: &InstallationSpec,
        crds: &[String],
    ) -> Result<Departure, Error> {
        Departure::of_uninstall(release, spec, &release.history().await?, crds).await
    }

    pub async fn uninstall(
        &self,
        release: &Release,
        spec: &InstallationSpec,
        departure: &Departure,
    ) -> Result<(), Error> {
        let history = release.history().await?;
        departure.protect(release, &history).await?;
        if history.latest().is_some_and(|latest| latest.status != Status::Uninstalled) {
            let (cluster, release) = (Some(&release.cluster), release.id());
            self.helm
                .run(Invocation {
                    cluster,
                    release,
                    verb: "uninstall",
                    chart: None,
                    flags: Vec::new(),
                    timeout: spec.timeout(),
                })
                .await?;
        }
        departure.sweep(&release.cluster).await
    }
}
