//! `diff`.

use anyhow::{Result, bail};
use serde::Serialize;

use super::Owner;
use crate::{
    api::{Cluster, Goal, Installation, Management, Package},
    cli::{output::Format, session::Session},
    delivery::diff,
    plan::installations::{self, Seen, Step},
    support::{chain, text::count},
};

#[derive(Serialize)]
struct OnCluster {
    cluster: String,
    goal: Goal,
    #[serde(flatten)]
    diff: diff::Diff,
    /// Why there is no diff.
    error: Option<String>,
}

/// `owner` has the changes in it, and `package` is what it then resolves to.
pub(in crate::cli) async fn run<P: Owner>(
    session: &Session,
    mut owner: P,
    package: &Package,
    format: Format,
) -> Result<()> {
    // For one that is paused or released, this is what managing it again would do.
    owner.stance_mut().management = Management::Managed;
    let (existing, clusters) = (session.installations(&owner).await?, session.all::<Cluster>().await?);
    let restricted = session.delivery.clusters.is_restricted(&session.namespace);
    let seen =
        Seen { clusters: clusters.iter().collect(), installations: &existing, swept: false, restricted };
    let mut all = Vec::new();
    for step in installations::decide(&owner, Ok(package), &seen).steps {
        let mut installation = match step {
            Step::Create(spec) => Installation::new("", spec),
            Step::Update(existing, spec) => Installation { spec, ..existing.clone() },
            Step::Keep(existing) | Step::Delete(existing) => existing.clone(),
        };
        installation.metadata.namespace = Some(session.namespace.clone());
        all.push(compare(session, &installation).await?);
    }
    format.show(&all, |all| all.iter().for_each(describe));
    match all.iter().filter(|one| one.error.is_some()).count() {
        0 => Ok(()),
        failed => bail!("there is no diff for {}", count(failed, "cluster")),
    }
}

async fn compare(session: &Session, installation: &Installation) -> Result<OnCluster> {
    let spec = &installation.spec;
    let mut result = OnCluster {
        cluster: spec.cluster.clone(),
        goal: spec.goal,
        diff: diff::Diff::default(),
        error: None,
    };
    if spec.goal == Goal::Managed {
        match diff::of(&session.delivery, installation, &session.cluster(&spec.cluster).await?).await {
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
