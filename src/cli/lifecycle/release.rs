//! `addon release` and `sync release`: stops managing the objects and leaves them running. The daemon plans
//! and requests this in `operations::release`. The command waits for the controllers, exports the handover
//! kit, and reports on each cluster.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::{Owner, export};
use crate::{
    api::{Goal, Installation, Phase, Reported},
    cli::{
        output::Format,
        review::PlanFlags,
        session::Session,
        wait::{Wait, WaitState},
    },
    config::Name,
    operations::release::{ClusterRelease, ReleaseOptions, State},
    text::{count, truncated_list},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Release {
    /// The name of the add-on or Sync
    name: Name,
    #[command(flatten)]
    terms: ReleaseOptions,
    #[command(flatten)]
    review: PlanFlags,
    /// Also write the handover kit to this new or empty directory
    #[arg(long, value_name = "DIR", conflicts_with = "dry_run")]
    export: Option<PathBuf>,
    /// Also delete the Addon or Sync object from the appliance. `export` and `adopt` still work afterwards
    #[arg(long, conflicts_with_all = ["clusters", "dry_run"])]
    forget: bool,
    #[command(flatten)]
    format: Format,
    // The command always waits, because it has to report the result on each cluster.
    #[command(flatten)]
    wait: Wait,
}

impl Release {
    pub(super) async fn run<P: Owner>(self, session: &Session) -> Result<()> {
        let owner: P = session.get(&self.name).await?;
        if self.forget {
            session.require_not_held(&owner).await?;
        }
        self.export.as_deref().map(export::require_empty).transpose()?;
        let route = session.route::<P>(&self.name, &format!("release?{}", self.review.query()));
        let (mut all, plan) =
            session.daemon.post_for_plan::<Vec<ClusterRelease>>(&route, &self.terms).await?;
        if !self.review.dry_run {
            self.wait_and_export::<P>(session, &mut all).await?;
        }
        self.format.show(&all, |all| all.iter().for_each(describe));
        self.review.print_id_if_dry_run(plan);
        let name = &self.name;
        let [release, adopt, export] =
            ["release", "adopt", "export"].map(|verb| session.command::<P>(verb, name));
        if let Some(ClusterRelease { cluster, .. }) = all.iter().find(|one| one.state == State::Unreachable) {
            let later =
                if self.review.dry_run { "" } else { "Moorage releases it there as soon as it can. " };
            bail!(
                "{cluster} is unreachable. {later}To give up on it, run `{release} --cluster {cluster} --abandon`"
            );
        }
        if self.forget {
            session.api().remove(&owner).await?;
            self.wait.until_gone::<P>(session, name).await?;
        }
        match (self.format.is_json(), self.review.dry_run, &self.export) {
            (true, ..) => {}
            (_, true, _) => say!("Nothing was changed."),
            (.., Some(_)) => {
                say!("{name} keeps running, unmanaged. To manage it again, run `{adopt}`.")
            }
            (.., None) => {
                say!("{name} keeps running, unmanaged. To get its handover kit, run `{export} DIR`.")
            }
        }
        Ok(())
    }

    /// Waits until the reachable clusters are released, writes the kits, and updates `all` with the results.
    async fn wait_and_export<P: Owner>(&self, session: &Session, all: &mut [ClusterRelease]) -> Result<()> {
        let awaited: Vec<_> =
            all.iter().filter(|one| one.state != State::Unreachable).map(|one| &one.cluster).collect();
        let is_every_cluster = awaited.len() == all.len() && self.terms.clusters.is_empty();
        self.wait
            .until::<Installation>(session, &self.name, async || {
                progress::<P>(session, &self.name, &awaited).await
            })
            .await?;
        if is_every_cluster {
            let settled = async || {
                Ok(session
                    .find::<P>(&self.name)
                    .await?
                    .map_or(WaitState::Done, |owner| WaitState::of(&owner, &[Phase::Unmanaged])))
            };
            self.wait.until::<P>(session, &self.name, settled).await?;
        }
        let mut records = export::records::<P>(session, &self.name).await?;
        records.retain(|record| all.iter().any(|one| one.cluster == record.cluster));
        let kits = match &self.export {
            Some(directory) => export::write::<P>(session, &self.name, &records, directory).await?,
            None => Vec::new(),
        };
        for one in all {
            let position = records.iter().position(|record| record.cluster == one.cluster);
            one.kit = position.and_then(|position| kits.get(position).cloned());
            if one.state == State::Planned {
                one.state = State::Released;
                one.plan.findings =
                    position.map(|position| records[position].findings.clone()).unwrap_or_default();
            }
        }
        Ok(())
    }
}

async fn progress<P: Owner>(session: &Session, name: &str, clusters: &[&String]) -> Result<WaitState> {
    let Some(owner) = session.find::<P>(name).await? else { return Ok(WaitState::Done) };
    let installations = session.installations(&owner).await?;
    let waiting =
        installations.iter().find(|one| clusters.contains(&&one.spec.cluster) && !one.is_finished());
    // Until the owner's controller has given the Installation its new goal, the report is about an earlier
    // change.
    let has_goal = |one: &&Installation| owner.current_report().is_some() && one.spec.goal != Goal::Managed;
    Ok(waiting.map_or(WaitState::Done, |one| {
        WaitState::Pending(Some(one).filter(has_goal).and_then(|one| one.current_report().cloned()))
    }))
}

fn describe(ClusterRelease { cluster, release, state, plan, error, kit }: &ClusterRelease) {
    let objects = count(plan.objects, "object");
    match state {
        State::Planned => {
            say!("{cluster}: would remove Moorage's labels from {release}, and leave its {objects} running")
        }
        State::Released if plan.objects == 0 => {
            say!("{cluster}: Moorage has no labels to remove from {release}")
        }
        State::Released => {
            say!("{cluster}: released {release}; checked its {objects}, and restarted nothing")
        }
        State::Abandoned => say!("{cluster}: abandoned; Moorage's labels stay on {release}"),
        State::Unreachable => say!("{cluster}: {}", error.as_deref().unwrap_or_default()),
    }
    let moved = if *state == State::Planned { "would move" } else { "moved" };
    for repair in &plan.repairs {
        say!(
            "  {moved} the ownership of {} in {} away from `{}`",
            truncated_list(&repair.fields, 3),
            repair.object,
            repair.manager
        );
    }
    plan.findings.iter().for_each(|finding| say!("  note: {finding}"));
    kit.iter().for_each(|directory| say!("  kit: {}", directory.join("README.md").display()));
}
