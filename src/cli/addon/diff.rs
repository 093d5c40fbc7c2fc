//! `moorage addon diff`.

use anyhow::{Result, bail};
use serde::Serialize;

use super::{choices::Changes, resolve};
use crate::{
    api::{Addon, Cluster, Goal, Installation, InstallationSpec, Management},
    cli::{output::Format, session::Session},
    config::Name,
    delivery::{diff, values},
    plan::{
        self,
        addon::{Seen, Step},
    },
    support::{chain, text::count},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Diff {
    name: Name,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct OnCluster {
    cluster: String,
    goal: Goal,
    #[serde(flatten)]
    diff: diff::Diff,
    /// Why there is no diff.
    error: Option<String>,
}

impl Diff {
    pub async fn run(self, session: &Session) -> Result<()> {
        let mut addon: Addon = session.get(&self.name).await?;
        let installations = session.installations(&addon).await?;
        self.changes.apply(session, &self.changes.choices.read_files()?, &mut addon).await?;
        resolve(session, &addon, &installations)
            .await?
            .notices(&self.name)
            .iter()
            .for_each(|notice| remark!("{notice}"));
        // For a paused or released add-on, this is what managing it again would do.
        addon.spec.management = Management::Managed;
        let (catalog, clusters) = (session.catalog().await?, session.all::<Cluster>().await?);
        let seen = Seen {
            catalog: catalog.iter().collect(),
            clusters: clusters.iter().collect(),
            installations: &installations,
            values: Ok(values::gather(session.api(), &session.namespace, &addon.spec.wishes).await?.tree),
            swept: false,
            restricted: session.delivery.clusters.is_restricted(&session.namespace),
        };
        let mut all = Vec::new();
        for step in plan::addon::decide(&addon, &seen).steps {
            all.push(match step {
                Step::Create(spec) => compare(session, &spec, None).await?,
                Step::Update(existing, spec) => compare(session, &spec, Some(existing)).await?,
                Step::Keep(existing) | Step::Delete(existing) => {
                    compare(session, &existing.spec, Some(existing)).await?
                }
            });
        }
        self.format.show(&all, |all| all.iter().for_each(describe));
        match all.iter().filter(|one| one.error.is_some()).count() {
            0 => Ok(()),
            failed => bail!("there is no diff for {}", count(failed, "cluster")),
        }
    }
}

async fn compare(
    session: &Session,
    spec: &InstallationSpec,
    existing: Option<&Installation>,
) -> Result<OnCluster> {
    let mut result = OnCluster {
        cluster: spec.cluster.clone(),
        goal: spec.goal,
        diff: diff::Diff::default(),
        error: None,
    };
    if spec.goal == Goal::Managed {
        let status = existing.and_then(|existing| existing.status.clone()).unwrap_or_default();
        let release = session.release(spec).await?;
        match async { diff::of(&session.delivery, &release?, &session.namespace, spec, &status).await }.await
        {
            Ok(diff) => result.diff = diff,
            Err(error) => result.error = Some(chain(&error)),
        }
    }
    Ok(result)
}

fn describe(OnCluster { cluster, goal, diff, error }: &OnCluster) {
    match (goal, error, diff.changes.len()) {
        (_, Some(error), _) => say!("{cluster}: {error}"),
        (Goal::Uninstalled, ..) => say!("{cluster}: it would be uninstalled"),
        (Goal::Released | Goal::Abandoned, ..) => say!("{cluster}: released, so it runs on as it is"),
        (.., 0) => say!("{cluster}: no change"),
        (.., changes) => say!("{cluster}: {} would change", count(changes, "object")),
    }
    diff.refusal.iter().for_each(|refusal| say!("{cluster}: this would be refused: {refusal}"));
    diff.notices.iter().for_each(|notice| say!("{cluster}: {notice}."));
    for change in &diff.changes {
        say!("\n{:?} {}\n{}", change.action, change.object, change.diff);
    }
}
