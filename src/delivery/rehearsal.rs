//! A dry run of a deployment, and the verdict on what it shows.

use serde_json::Value;

use super::{
    Deployment, Error, Refusal,
    departure::{self, Departure},
    helm::{self, Invocation},
    release::Listed,
};
use crate::{
    api::Precious,
    clusters::in_parallel,
    manifest::{Fields, ObjectKey},
    plan::{
        crds::dropped_stored_version,
        holder::{self, Holder},
        protection::{self, Allowed},
        step::Change,
    },
};

const HOOK: &str = "helm.sh/hook";

pub(super) struct Rendered {
    pub objects: Vec<Listed>,
    /// The hooks that would run, and that Helm makes room for by deleting whatever has their name.
    hooks: Vec<Listed>,
}

impl Deployment<'_> {
    /// Returns the new objects too. `crds` are the definitions in the new chart's `crds/`.
    pub(super) async fn rehearse(
        &self,
        old: &[Listed],
        crds: &[String],
    ) -> Result<(Vec<Listed>, Departure), Error> {
        let new = self.render().await?;
        let departure = self.judge(old, &new, crds).await?;
        Ok((new.objects, departure))
    }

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
        let release: Value = serde_json::from_str(&printed)
            .map_err(|_| Error::unreadable("Helm's output", "it is not JSON"))?;
        let hooks = release.items("/hooks").iter().map(|hook| hook.text("/manifest"));
        self.sort(&hooks.chain([release.text("/manifest")]).collect::<Vec<_>>().join("\n---\n")).await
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
        let annotation = |listed: &Listed, name: &str| {
            listed.object["metadata"]["annotations"][name].as_str().map(str::to_lowercase)
        };
        let all = self.release.list(manifest).await?;
        let (mut hooks, objects): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|listed| annotation(listed, HOOK).is_some());
        let event = if self.change == Change::Install { "-install" } else { "-upgrade" };
        hooks.retain(|hook| {
            let policy = annotation(hook, "helm.sh/hook-delete-policy");
            annotation(hook, HOOK).is_some_and(|events| events.contains(event))
                && policy.is_none_or(|policy| policy.contains("before-hook-creation"))
        });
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
        let has_custom_hook = new.hooks.iter().any(|hook| is_custom(&hook.key));
        let declared =
            if has_custom_hook { departure::declared_precious(self.delivery).await? } else { Vec::new() };
        in_parallel(new.hooks.iter().map(|hook| self.may_replace(&hook.key, &declared)).collect()).await?;
        Departure::of_upgrade(self.delivery, self.release, self.spec, old, &new.objects, crds).await
    }

    fn is_ours(&self, live: &Value, if_unmarked: bool) -> bool {
        Holder::marked_on(live).map_or(if_unmarked, |marked| marked == self.release.site().holder)
    }

    async fn may_write(&self, listed: &Listed, was_listed: bool) -> Result<(), Error> {
        let (cluster, key) = (&self.release.cluster, &listed.key);
        let is_crd = key.group_kind() == ObjectKey::CRD;
        let live = if is_crd { cluster.get(key).await? } else { cluster.get_metadata(key).await? };
        let Some(live) = live else { return Ok(()) };
        let was_ours = was_listed || (is_crd && self.known_crds.contains(&key.name));
        if !self.is_ours(&live, was_ours) {
            return Err(foreign(key, &live));
        }
        match dropped_stored_version(&listed.object, &live).filter(|_| is_crd) {
            Some(version) => Err(Refusal::DropsStored { crd: key.name.clone(), version }.into()),
            None => Ok(()),
        }
    }

    /// `declared` is what any offering calls precious.
    async fn may_replace(&self, hook: &ObjectKey, declared: &[Precious]) -> Result<(), Error> {
        let cluster = &self.release.cluster;
        // Helm never deletes a definition for a hook.
        let Some(live) = cluster.get_metadata(hook).await?.filter(|_| hook.group_kind() != ObjectKey::CRD)
        else {
            return Ok(());
        };
        let is_a_hook = live["metadata"]["annotations"].get(HOOK).is_some();
        if !self.is_ours(&live, is_a_hook) {
            return Err(foreign(hook, &live));
        }
        let resource = cluster.resource(&hook.api_version, &hook.kind).await?;
        let is_allowed = Allowed(&self.spec.wishes.allow_deleting).covers(hook.group_kind(), &resource.name);
        let mut precious = self.spec.package.rules.precious.clone();
        if is_custom(hook) {
            precious.extend_from_slice(declared);
        }
        if protection::may_hold_data(hook, &resource.categories.unwrap_or_default(), &precious) && !is_allowed
        {
            return Err(Refusal::HookReplaces { object: hook.to_string(), kind: hook.kind.clone() }.into());
        }
        Ok(())
    }
}

fn is_custom(key: &ObjectKey) -> bool {
    key.group_kind().0.contains('.')
}

fn foreign(key: &ObjectKey, live: &Value) -> Error {
    Refusal::Foreign { object: key.to_string(), owner: holder::owner(live) }.into()
}
