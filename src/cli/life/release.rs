//! `release`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::Serialize;

use super::{Owner, export};
use crate::{
    api::{DeletionPolicy, Goal, Installation, Management, Phase, Reported},
    cli::{
        output::Format,
        session::Session,
        wait::{Verdict, Wait},
    },
    config::Name,
    delivery::transfer::Plan,
    support::{
        chain, suggest,
        text::{count, some_of},
    },
};

#[derive(clap::Args)]
pub(in crate::cli) struct Release {
    name: Name,
    /// Only from these clusters. It stays managed on the others
    #[arg(long = "cluster", value_name = "NAME")]
    clusters: Vec<Name>,
    /// Show the plan, and change nothing
    #[arg(long, conflicts_with_all = ["export", "forget"])]
    dry_run: bool,
    /// Write the handover kit to this new or empty folder
    #[arg(long, value_name = "DIR")]
    export: Option<PathBuf>,
    /// Give up on clusters that cannot be reached. Moorage's labels stay there
    #[arg(long)]
    abandon: bool,
    /// Delete it afterwards. `export` and `adopt` still work
    #[arg(long, conflicts_with = "clusters")]
    forget: bool,
    #[command(flatten)]
    format: Format,
    // A release always waits, since its report is the point.
    #[command(flatten)]
    wait: Wait,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
enum State {
    Planned,
    Unreachable,
    Released,
    Abandoned,
}

#[derive(Serialize)]
struct OnCluster {
    cluster: String,
    release: String,
    state: State,
    #[serde(flatten)]
    plan: Plan,
    /// Why the cluster is out of reach.
    error: Option<String>,
    kit: Option<PathBuf>,
}

impl Release {
    pub(super) async fn run<P: Owner>(self, session: &Session) -> Result<()> {
        let owner: P = session.get(&self.name).await?;
        self.export.as_deref().map(export::require_empty).transpose()?;
        let installations = self.choose(session.installations(&owner).await?)?;
        let mut all = futures::future::try_join_all(
            installations.iter().map(|installation| plan(session, installation)),
        )
        .await?;
        if !self.dry_run {
            self.carry_out::<P>(session, &mut all).await?;
        }
        self.format.show(&all, |all| all.iter().for_each(describe));
        let name = &self.name;
        let [release, adopt, export] =
            ["release", "adopt", "export"].map(|verb| session.command::<P>(verb, name));
        if let Some(OnCluster { cluster, .. }) = all.iter().find(|one| one.state == State::Unreachable) {
            let later = if self.dry_run { "" } else { "Moorage releases it there as soon as it can. " };
            bail!(
                "{cluster} is unreachable. {later}To give up on it, run `{release} --cluster {cluster} --abandon`"
            );
        }
        if self.forget {
            session.api().remove(&owner).await?;
            self.wait.until_gone::<P>(session, name).await?;
        }
        match (self.format.is_json(), self.dry_run, &self.export) {
            (true, ..) => {}
            (_, true, _) => say!("Nothing was changed."),
            (.., Some(_)) => {
                say!("{name} runs on, unmanaged. To take it back: `{adopt}`.")
            }
            (.., None) => {
                say!("{name} runs on, unmanaged. For all that you need to carry on: `{export} DIR`.")
            }
        }
        Ok(())
    }

    fn choose(&self, mut installations: Vec<Installation>) -> Result<Vec<Installation>> {
        let on = || installations.iter().map(|one| one.spec.cluster.as_str());
        if let Some(stray) = self.clusters.iter().find(|name| !on().any(|cluster| cluster == &***name)) {
            bail!("{} is not on a cluster `{stray}`; {}", self.name, suggest::hint(stray, on()));
        }
        installations.retain(|one| {
            self.clusters.is_empty() || self.clusters.iter().any(|name| **name == one.spec.cluster)
        });
        Ok(installations)
    }

    async fn carry_out<P: Owner>(&self, session: &Session, all: &mut [OnCluster]) -> Result<()> {
        all.iter_mut()
            .filter(|one| self.abandon && one.state == State::Unreachable)
            .for_each(|one| one.state = State::Abandoned);
        session
            .edit(&self.name, async |owner: &mut P| {
                self.ask(owner, all);
                Ok(())
            })
            .await?;
        let awaited: Vec<_> =
            all.iter().filter(|one| one.state != State::Unreachable).map(|one| &one.cluster).collect();
        let is_whole = awaited.len() == all.len() && self.clusters.is_empty();
        self.wait
            .until::<Installation>(session, &self.name, async || {
                progress::<P>(session, &self.name, &awaited).await
            })
            .await?;
        if is_whole {
            let settled = async || {
                Ok(session
                    .find::<P>(&self.name)
                    .await?
                    .map_or(Verdict::Done, |owner| Verdict::of(&owner, &[Phase::Unmanaged])))
            };
            self.wait.until::<P>(session, &self.name, settled).await?;
        }
        let mut records = export::records::<P>(session, &self.name, &self.clusters).await?;
        records.retain(|record| all.iter().any(|one| one.cluster == record.spec.cluster));
        let kits = match &self.export {
            Some(folder) => export::write(session, &records, folder).await?,
            None => Vec::new(),
        };
        for one in all {
            let position = records.iter().position(|record| record.spec.cluster == one.cluster);
            one.kit = position.and_then(|position| kits.get(position).cloned());
            if one.state == State::Planned {
                one.state = State::Released;
                one.plan.findings = position
                    .and_then(|position| Some(records[position].released.clone()?.findings))
                    .unwrap_or_default();
            }
        }
        Ok(())
    }

    fn ask(&self, owner: &mut impl Owner, all: &[OnCluster]) {
        let add = |list: &mut Vec<String>, cluster: &String| {
            list.extend((!list.contains(cluster)).then(|| cluster.clone()))
        };
        for one in all {
            if one.state == State::Abandoned {
                add(&mut owner.stance_mut().abandoned_on, &one.cluster);
            } else if !self.clusters.is_empty() {
                add(&mut owner.stance_mut().released_from, &one.cluster);
            }
        }
        if self.clusters.is_empty() {
            let stance = owner.stance_mut();
            (stance.management, stance.deletion_policy) = (Management::Unmanaged, DeletionPolicy::Release);
        }
    }
}

async fn plan(session: &Session, installation: &Installation) -> Result<OnCluster> {
    let spec = &installation.spec;
    let release = match spec.package.chart {
        Some(_) => format!("the Helm release {}/{}", spec.target_namespace, spec.release_name),
        None => format!("the objects of {}", spec.owner.name),
    };
    let mut result = OnCluster {
        cluster: spec.cluster.clone(),
        release,
        state: State::Planned,
        plan: Plan::default(),
        error: None,
        kit: None,
    };
    if installation.is_finished() {
        result.state = if spec.goal == Goal::Abandoned { State::Abandoned } else { State::Planned };
        return Ok(result);
    }
    let (cluster, delivery) = (session.cluster(&spec.cluster).await?, &session.delivery);
    let survey = async { delivery.plan_release(delivery.connect(&cluster).await?, installation).await };
    match survey.await {
        Ok(plan) => result.plan = plan,
        Err(error) if error.is_out_of_reach() => {
            (result.state, result.error) = (State::Unreachable, Some(chain(&error)))
        }
        // The daemon meets the same trouble, and reports it if it lasts.
        Err(error) => result.plan.findings.push(format!("there is no plan: {}", chain(&error))),
    }
    Ok(result)
}

async fn progress<P: Owner>(session: &Session, name: &str, clusters: &[&String]) -> Result<Verdict> {
    let Some(owner) = session.find::<P>(name).await? else { return Ok(Verdict::Done) };
    let installations = session.installations(&owner).await?;
    let waiting =
        installations.iter().find(|one| clusters.contains(&&one.spec.cluster) && !one.is_finished());
    // Until the owner's controller has passed the goal on, a report is about something else.
    let has_goal = |one: &&Installation| owner.current_report().is_some() && one.spec.goal != Goal::Managed;
    Ok(waiting.map_or(Verdict::Done, |one| {
        Verdict::NotYet(Some(one).filter(has_goal).and_then(|one| one.current_report().cloned()))
    }))
}

fn describe(OnCluster { cluster, release, state, plan, error, kit }: &OnCluster) {
    let objects = count(plan.objects, "object");
    match state {
        State::Planned => {
            say!("{cluster}: would take Moorage's labels off {release}, and leave its {objects} running")
        }
        State::Released if plan.objects == 0 => say!("{cluster}: nothing of Moorage's is on {release}"),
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
            some_of(&repair.fields, 3),
            repair.object,
            repair.manager
        );
    }
    plan.findings.iter().for_each(|finding| say!("  note: {finding}"));
    kit.iter().for_each(|folder| say!("  kit: {}", folder.join("README.md").display()));
}
