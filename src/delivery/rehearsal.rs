//! A dry run of a deployment, and the verdict on what it shows.

use super::{
    Deployment, Error, Refusal,
    departure::Departure,
    helm::{self, Invocation},
    hooks,
    release::Listed,
    stored::Stored,
};
use crate::{
    api::Operation,
    clusters::in_parallel,
    manifest::ObjectKey,
    plan::{
        crds::dropped_stored_version,
        holder::{self, Holder},
        step::Change,
    },
};

pub(super) struct Rendered {
    pub objects: Vec<Listed>,
    pub hooks: Vec<Listed>,
}

impl Deployment<'_> {
    pub(super) async fn render(&self) -> Result<Rendered, Error> {
        // Ownership is judged afterwards, with a message that names the owner.
        let flags = ["--dry-run=server", "--take-ownership", "--output=json"].map(String::from).into();
        let printed = match self.delivery.helm.run(self.invocation(flags)).await {
            // The deployed revision has a kind that is gone, which Helm is made to forget only after this.
            Err(helm::Error::Failed(cause)) if cause.contains("current release manifest") => {
                return self.render_as_template(&["--dry-run=server", "--take-ownership"]).await;
            }
            printed => printed?,
        };
        let release = Stored::parse(printed, self.release.cluster.limit_on_objects()).await;
        let release = release.map_err(|error| Error::unreadable("Helm's output", error))?;
        self.sort(&[&release.hooks(), release.manifest()].join("\n---\n")).await
    }

    /// Needs nothing of the stored release, and without flags nothing of the cluster either.
    pub(super) async fn render_as_template(&self, flags: &[&str]) -> Result<Rendered, Error> {
        let upgrade = (self.change == Change::Upgrade).then_some("--is-upgrade");
        let flags = flags.iter().copied().chain(upgrade).map(String::from).collect();
        self.sort(
            &self
                .delivery
                .helm
                .run(Invocation { verb: "template", flags, ..self.invocation(Vec::new()) })
                .await?,
        )
        .await
    }

    async fn sort(&self, manifest: &str) -> Result<Rendered, Error> {
        let all = self.release.list(manifest).await?;
        let (hooks, objects) = all.into_iter().partition(|listed| hooks::is_hook(&listed.object));
        Ok(Rendered { objects, hooks })
    }

    /// Refuses a change that would lose something, or take it from its owner.
    pub(super) async fn judge(
        &self,
        old: &[Listed],
        new: &Rendered,
        crds: &[String],
    ) -> Result<Departure, Error> {
        if new.objects.is_empty() && !old.is_empty() {
            return Err(Refusal::EmptyRender.into());
        }
        in_parallel(new.objects.iter().map(|listed| self.may_write(listed, listed.is_among(old))).collect())
            .await?;
        let operation = if self.change == Change::Install { Operation::Install } else { Operation::Upgrade };
        hooks::refuse_losses(self.delivery, self.release, self.spec, &new.hooks, operation).await?;
        Departure::of_upgrade(self.delivery, self.release, self.spec, old, &new.objects, crds).await
    }

    async fn may_write(&self, listed: &Listed, was_listed: bool) -> Result<(), Error> {
        let (cluster, key) = (&self.release.cluster, &listed.key);
        let is_crd = key.group_kind() == ObjectKey::CRD;
        let live = if is_crd { cluster.get(key).await? } else { cluster.get_metadata(key).await? };
        let Some(live) = live else { return Ok(()) };
        let was_ours =
            was_listed || (is_crd && self.known_crds.contains(&key.name)) || holder::is_handed_over(&live);
        if !Holder::marked_on(&live).map_or(was_ours, |marked| marked == self.release.site().holder) {
            return Err(Refusal::Foreign { object: key.to_string(), owner: holder::owner(&live) }.into());
        }
        match dropped_stored_version(&listed.object, &live).filter(|_| is_crd) {
            Some(version) => Err(Refusal::DropsStored { crd: key.name.clone(), version }.into()),
            None => Ok(()),
        }
    }
}
