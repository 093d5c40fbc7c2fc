//! Installing and upgrading.

use anyhow::{Result, bail};

use super::{
    picks::{Picks, Revisions},
    preview,
    secret_files::SecretFiles,
};
use crate::{
    api::{Addon, AddonSpec, LOCAL, Placement, Reported},
    cli::{
        life::{self, follow},
        output::Format,
        session::Session,
        wait::Wait,
    },
    config::Name,
    operations::{announcement, require_managed},
    plan::resolve::Resolution,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Install {
    /// One of those that `moorage catalog` lists
    offering: String,
    /// The add-on's name, and its Helm release's [default: the offering's]
    #[arg(long)]
    name: Option<Name>,
    /// The namespace to install into [default: the offering's]
    #[arg(long, value_name = "NAME")]
    target_namespace: Option<Name>,
    #[command(flatten)]
    picks: Picks,
    #[command(flatten)]
    secrets: SecretFiles,
    #[command(flatten)]
    wait: Wait,
}

impl Install {
    pub async fn run(self, session: &Session) -> Result<()> {
        let name = self.name.map_or(self.offering.clone(), String::from);
        let mut addon = Addon::new(&name, AddonSpec { offering: self.offering, ..AddonSpec::default() });
        addon.metadata.namespace = Some(session.namespace.clone());
        addon.spec.stance.target_namespace = self.target_namespace.map(String::from);
        self.picks.apply(session, &self.picks.choices.read_files()?, &mut addon).await?;
        let secrets = self.secrets.read(session, &name).await?;
        secrets.refer(&mut addon);
        if addon.spec.stance.clusters == Placement::default() {
            session.cluster(LOCAL).await?;
        }
        let resolution = session.resolve(&addon, &[]).await?;
        secrets.judge(session, &addon, &resolution.package).await?;
        match session.find::<Addon>(&name).await? {
            None => {
                secrets.store(session, &addon, &[]).await?;
                session.api().create(&addon).await?;
            }
            // So that a script can be run twice.
            Some(existing) if existing.spec == addon.spec && !existing.is_deleting() => {}
            Some(existing) => {
                require_managed(session, &existing)?;
                bail!(
                    "there is an add-on {name} already; change it with `{}`, or pass another --name",
                    session.command::<Addon>("upgrade", &name)
                );
            }
        }
        announce("Installing", &name, &resolution);
        follow::<Addon>(session, &name, self.wait).await
    }
}

#[derive(clap::Args)]
pub(in crate::cli) struct Upgrade {
    name: Name,
    #[command(flatten)]
    revisions: Revisions,
    /// Go straight to the version, even if that is a downgrade, off the upgrade path, or outside its Kubernetes range
    #[arg(long)]
    force: bool,
    /// Show the waves, and each cluster's path and checks, and change nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    secrets: SecretFiles,
    #[command(flatten)]
    wait: Wait,
}

impl Upgrade {
    pub async fn run(self, session: &Session) -> Result<()> {
        let (name, from_files) = (&*self.name, self.revisions.picks.choices.read_files()?);
        let installations = session.installations(&session.get::<Addon>(name).await?).await?;
        let secrets = self.secrets.read(session, name).await?;
        let revise = async |addon: &mut Addon| {
            require_managed(session, addon)?;
            self.revisions.apply(session, &from_files, addon).await?;
            secrets.refer(addon);
            let package = session.resolve(addon, &installations).await?.package;
            secrets.judge(session, addon, &package).await?;
            // Leave that was given for one version is not kept for a later return to it.
            let forced = &mut addon.spec.wishes.force_version;
            *forced = Some(package.version.clone())
                .filter(|version| self.force || forced.as_ref() == Some(version));
            preview::of(session, addon, &package, &installations).await
        };
        if self.dry_run {
            let preview = revise(&mut session.get(name).await?).await?;
            self.format.show(&preview, preview::describe);
            return preview::require_a_way(&preview);
        }
        let change = async |addon: &mut Addon| {
            preview::require_a_way(&revise(addon).await?)?;
            secrets.store(session, addon, &installations).await
        };
        let changed = session.edit(name, change).await?;
        let addon = session.get(name).await?;
        announce(
            if changed { "Changing" } else { "Keeping" },
            name,
            &session.resolve(&addon, &installations).await?,
        );
        follow::<Addon>(session, name, self.wait).await
    }
}

#[derive(clap::Args)]
pub(in crate::cli) struct Diff {
    name: Name,
    #[command(flatten)]
    revisions: Revisions,
    #[command(flatten)]
    format: Format,
}

impl Diff {
    pub async fn run(self, session: &Session) -> Result<()> {
        let mut addon: Addon = session.get(&self.name).await?;
        self.revisions.apply(session, &self.revisions.picks.choices.read_files()?, &mut addon).await?;
        let resolution = session.resolve(&addon, &session.installations(&addon).await?).await?;
        resolution.notices(&self.name).iter().for_each(|notice| remark!("{notice}"));
        life::diff::run(session, &addon, self.format).await
    }
}

fn announce(doing: &str, name: &str, resolution: &Resolution) {
    announcement(doing, name, resolution).iter().for_each(|line| say!("{line}"));
}
