//! The commands and flags that Addons and Syncs have in common.

pub mod choices;
pub mod diff;
pub mod export;
mod pause;
mod release;
pub mod show;
mod uninstall;

use anyhow::{Result, bail};
use kube::ResourceExt;

use super::{session::Session, wait::Wait};
use crate::{
    api::{Adoption, Management, ONCE_ANNOTATION, Phase, Placed, Placement, Stance},
    clusters::Kind,
    config::Name,
    delivery::record::Record,
};

/// An Addon or a Sync.
pub(super) trait Owner: Placed + Kind + PartialEq {}
impl<P: Placed + Kind + PartialEq> Owner for P {}

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Keep reporting on it, and change nothing
    Pause(pause::Switch),
    /// Manage it again after a pause
    Resume(pause::Switch),
    /// Stop managing it. It keeps running, for helm or kubectl to carry on with
    Release(release::Release),
    /// Write the kit for carrying on without Moorage, even after it was deleted
    Export(export::Export),
    /// Remove it from its clusters, and delete it
    Uninstall(uninstall::Uninstall),
}

impl Command {
    pub async fn run<P: Owner>(self, session: &Session) -> Result<()> {
        match self {
            Self::Pause(switch) => switch.set::<P>(session, Management::Paused).await,
            Self::Resume(switch) => switch.set::<P>(session, Management::Managed).await,
            Self::Release(release) => release.run::<P>(session).await,
            Self::Export(export) => export.run::<P>(session).await,
            Self::Uninstall(uninstall) => uninstall.run::<P>(session).await,
        }
    }
}

impl Session {
    /// A command to suggest.
    pub(super) fn command<P: Owner>(&self, verb: &str, name: &str) -> String {
        format!("moorage {} {verb} {name}{}", P::KIND.noun(), self.namespace_flag())
    }
}

pub(super) fn require_managed<P: Owner>(session: &Session, owner: &P) -> Result<()> {
    let name = owner.name_any();
    if owner.stance().management == Management::Unmanaged {
        bail!(
            "{name} is released, so it is yours to change; to take it back, run `{}`",
            session.command::<P>("adopt", &name)
        );
    } else if owner.is_deleting() {
        bail!("{name} is being deleted; see `{}`", session.command::<P>("show", &name));
    }
    Ok(())
}

/// Waits for it if asked to, or else says how to follow it.
pub(super) async fn follow<P: Owner>(session: &Session, name: &str, wait: Wait) -> Result<()> {
    if session.get::<P>(name).await?.stance().management == Management::Paused {
        say!("It is paused, so nothing happens until `{}`.", session.command::<P>("resume", name));
        return Ok(());
    } else if !wait.wait {
        say!("Follow it with `{}`.", session.command::<P>("show", name));
        return Ok(());
    }
    wait.until_in::<P>(session, name, &[Phase::Ready, Phase::Paused, Phase::Unmanaged]).await?;
    let owner: P = session.get(name).await?;
    for installation in session.installations(&owner).await?.iter().filter(|one| !one.is_finished()) {
        let notices = installation.status.iter().flat_map(|status| &status.notices);
        notices.for_each(|notice| say!("{}: {notice}.", installation.spec.cluster));
    }
    say!("{name} is {}.", owner.report().map_or("ready", |report| &report.message));
    Ok(())
}

/// Lets plain manifests take over the objects that nothing else manages, until they are Ready.
pub(super) async fn adopt_objects<P: Owner>(
    session: &Session,
    name: &str,
    only: &[Name],
    wait: Wait,
) -> Result<()> {
    let installations = session.installations(&session.get::<P>(name).await?).await?;
    let mut clusters: Vec<_> = installations.iter().map(|one| one.spec.cluster.clone()).collect();
    if let Some(stray) = only.iter().find(|name| !clusters.contains(&name.to_string())) {
        bail!("{name} is not on the cluster {stray}");
    }
    let others: Vec<_> = clusters
        .extract_if(.., |cluster| !only.is_empty() && !only.iter().any(|name| **name == **cluster))
        .collect();
    let permit = async |owner: &mut P| {
        owner.annotations_mut().insert(ONCE_ANNOTATION.into(), "true".into());
        let stance = owner.stance_mut();
        if stance.management == Management::Unmanaged {
            (stance.management, stance.released_from) = (Management::Managed, others.clone());
        }
        stance.released_from.retain(|cluster| !clusters.contains(cluster));
        stance.abandoned_on.retain(|cluster| !clusters.contains(cluster));
        stance.adopt = anything_on(&clusters);
        Ok(())
    };
    session.edit(name, permit).await?;
    say!("Adopting {name}. Its objects become as its source says.");
    follow::<P>(session, name, wait).await
}

/// Makes a deleted owner of plain manifests anew, where its records say that it was.
pub(super) async fn revive<P: Owner>(
    session: &Session,
    mut owner: P,
    records: &[Record],
    wait: Wait,
) -> Result<()> {
    let (name, last) = (owner.name_any(), records.first().map(|record| &record.spec));
    let names: Vec<_> = records.iter().map(|record| record.spec.cluster.clone()).collect();
    *owner.wishes_mut() = last.map(|last| last.wishes.clone()).unwrap_or_default();
    *owner.stance_mut() = Stance {
        adopt: anything_on(&names),
        clusters: Placement { names, selector: None },
        target_namespace: last.map(|last| last.target_namespace.clone()),
        ..Stance::default()
    };
    owner.meta_mut().namespace = Some(session.namespace.clone());
    owner.annotations_mut().insert(ONCE_ANNOTATION.into(), "true".into());
    session.api().create(&owner).await?;
    say!("Adopting {name}. Its objects become as its source says.");
    follow::<P>(session, &name, wait).await
}

fn anything_on(clusters: &[String]) -> Vec<Adoption> {
    clusters.iter().map(|cluster| Adoption { cluster: cluster.clone(), revision: None, uid: None }).collect()
}
