//! Installing, upgrading, pausing and resuming.

use anyhow::{Result, bail};
use kube::ResourceExt;

use super::{
    choices::{Changes, Choices},
    require_managed, resolve,
};
use crate::{
    api::{Addon, AddonSpec, LOCAL, Management, Phase, Placement, Reported},
    cli::{session::Session, wait::Wait},
    config::Name,
    plan::resolve::Resolution,
    support::text::some_of,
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
    choices: Choices,
    #[command(flatten)]
    wait: Wait,
}

impl Install {
    pub async fn run(self, session: &Session) -> Result<()> {
        let name = self.name.map_or(self.offering.clone(), String::from);
        let mut spec = AddonSpec {
            offering: self.offering,
            target_namespace: self.target_namespace.map(String::from),
            ..AddonSpec::default()
        };
        self.choices.apply(session, &self.choices.read_files()?, &mut spec).await?;
        if spec.clusters == Placement::default() {
            session.cluster(LOCAL).await?;
        }
        let mut addon = Addon::new(&name, spec);
        addon.metadata.namespace = Some(session.namespace.clone());
        let resolution = resolve(session, &addon, &[]).await?;
        match session.find::<Addon>(&name).await? {
            None => drop(session.api().create(&addon).await?),
            // So that a script can be run twice.
            Some(existing) if existing.spec == addon.spec && !existing.is_deleting() => {}
            Some(existing) => {
                require_managed(session, &existing)?;
                bail!(
                    "there is an add-on {name} already; change it with `moorage addon upgrade {name}`, or pass another --name"
                );
            }
        }
        announce("Installing", &name, &resolution);
        follow(session, &name, self.wait).await
    }
}

#[derive(clap::Args)]
pub(in crate::cli) struct Upgrade {
    name: Name,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    wait: Wait,
}

impl Upgrade {
    pub async fn run(self, session: &Session) -> Result<()> {
        let (name, from_files) = (&*self.name, self.changes.choices.read_files()?);
        let installations = session.installations(&session.get(name).await?).await?;
        let change = async |addon: &mut Addon| {
            require_managed(session, addon)?;
            self.changes.apply(session, &from_files, addon).await?;
            resolve(session, addon, &installations).await.map(drop)
        };
        let changed = session.edit(name, change).await?;
        let addon = session.get(name).await?;
        announce(
            if changed { "Changing" } else { "Keeping" },
            name,
            &resolve(session, &addon, &installations).await?,
        );
        if addon.spec.management == Management::Paused {
            say!(
                "It is paused, so nothing happens until `moorage addon resume {name}{}`.",
                session.namespace_flag()
            );
            return Ok(());
        }
        follow(session, name, self.wait).await
    }
}

#[derive(clap::Args)]
pub(in crate::cli) struct Switch {
    name: Name,
    #[command(flatten)]
    wait: Wait,
}

impl Switch {
    pub async fn set(self, session: &Session, management: Management) -> Result<()> {
        let name = &*self.name;
        session
            .edit(name, async |addon: &mut Addon| {
                require_managed(session, addon).map(|()| addon.spec.management = management)
            })
            .await?;
        if management == Management::Managed {
            say!("Resumed {name}.");
            return follow(session, name, self.wait).await;
        }
        if self.wait.wait {
            self.wait.until_in::<Addon>(session, name, &[Phase::Paused]).await?;
        }
        say!(
            "Paused {name}. Nothing is changed on its clusters until `moorage addon resume {name}{}`.",
            session.namespace_flag()
        );
        Ok(())
    }
}

pub(super) fn announce(doing: &str, name: &str, resolution: &Resolution) {
    let package = &resolution.package;
    let preset = package.preset.as_ref().map_or(String::new(), |preset| format!(", preset {preset}"));
    say!("{doing} {name}: {} {}{preset}.", package.offering, package.version);
    if !resolution.custom.is_empty() {
        say!(
            "It is Customized by {}, so it waits for your consent to each new version.",
            some_of(&resolution.custom, 5)
        );
    }
    resolution.notices(name).iter().for_each(|notice| say!("{notice}"));
}

/// Waits for the add-on if asked to, or else says how to follow it.
pub(super) async fn follow(session: &Session, name: &str, wait: Wait) -> Result<()> {
    if !wait.wait {
        say!("Follow it with `moorage addon show {name}{}`.", session.namespace_flag());
        return Ok(());
    }
    wait.until_in::<Addon>(session, name, &[Phase::Ready, Phase::Paused, Phase::Unmanaged]).await?;
    let addon: Addon = session.get(name).await?;
    for installation in session.installations(&addon).await?.iter().filter(|one| !one.is_finished()) {
        let notices = installation.status.iter().flat_map(|status| &status.notices);
        notices.for_each(|notice| say!("{}: {notice}.", installation.spec.cluster));
    }
    say!("{} is {}.", addon.name_any(), addon.report().map_or("ready", |report| &report.message));
    Ok(())
}
