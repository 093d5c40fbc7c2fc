//! Shows what a change would do to the live objects, with secrets masked. [`of`] runs the same render and
//! preflight steps as a real change, but writes nothing. The `live` module compares each object with the
//! cluster. [`isolated`] is the comparison for callers who may not make the change.

pub mod isolated;
mod live;

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::live::{Comparison, Differences};
use super::{Delivery, DesiredState, Error, Target, record::Record, require_supported};
pub use crate::plan::apply::diff::{Action, ObjectChange};
use crate::{
    api::{Cluster, Installation},
    manifest::{ManifestObject, ObjectKey},
    plan::{addon::adoption, masking::Secrets},
    text::truncated_list,
};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Diff {
    pub changes: Vec<ObjectChange>,
    pub notices: Vec<String>,
    /// The reason why Moorage would refuse the change, if it would.
    pub refusal: Option<String>,
}

impl From<Differences> for Diff {
    fn from(Differences { changes, unrepaired }: Differences) -> Self {
        let notice =
            format!("drift is only reported, so it would stay in {}", truncated_list(&unrepaired, 10));
        Self { changes, notices: Vec::from_iter((!unrepaired.is_empty()).then_some(notice)), refusal: None }
    }
}

/// Compares the live objects with those that the Installation's spec would produce.
pub async fn of(delivery: &Delivery, installation: &Installation, cluster: &Cluster) -> Result<Diff, Error> {
    let mut target = Target::new(delivery, installation, delivery.connect(cluster).await?);
    target.read_history().await?;
    let desired = delivery.desired(installation, cluster).await?;
    let mut diff = Diff::default();
    match fill(&mut diff, &target, &desired).await {
        Err(Error::Refused(refusal)) => diff.refusal = Some(format!("{refusal}. {}", refusal.next_step())),
        filled => filled?,
    }
    Ok(diff)
}

/// Runs the steps of a change up to and including preflight. If the change is refused, `diff` keeps what was
/// found before the refusal.
async fn fill(diff: &mut Diff, target: &Target<'_>, desired: &DesiredState) -> Result<(), Error> {
    let spec = &target.installation.spec;
    let status = target.installation.status.clone().unwrap_or_default();
    let secrets = secrets_to_mask(target, desired).await?;
    let comparison = async |old: &[ManifestObject], new: &[ManifestObject], applied| {
        let comparison = Comparison {
            applier: &target.applier,
            policy: spec.drift_policy(),
            secrets: &secrets,
            old,
            new,
            applied,
        };
        comparison.run().await.map(Diff::from)
    };
    // With no upgrade due, compare the deployed manifest. Many charts generate new certificates at each
    // render, and those would show as changes that never happen.
    if let Some((release, deployed)) = target.release.as_ref().zip(target.history.latest())
        && target.has_equivalent_release(desired).await?
    {
        let objects = ManifestObject::parse_all(release.objects_of(deployed).await?);
        *diff = comparison(&objects, &objects, HashSet::new()).await?;
        return Ok(());
    }
    let definitions = target.plan_crds(desired, status.crds_from.as_deref()).await?;
    let mut update = target.render(desired, definitions, false).await?;
    let installed = target.compare(&mut update, &status, &status.finished_jobs).await?;
    let mut new = update.record.listed();
    new.truncate(update.desired_keys().len());
    let wanted_keys: HashSet<_> = update.record.inventory.iter().map(ObjectKey::identity).collect();
    let old = installed.listed_where(|key| wanted_keys.contains(&key.identity()));
    *diff = comparison(&old, &new, target.tracker.unapplied().into_iter().collect()).await?;
    diff.changes.extend(update.crd_plan.changes.iter().map(|(crd, exists)| ObjectChange {
        object: ObjectKey::of(crd),
        action: if *exists { Action::Update } else { Action::Create },
        diff: String::new(),
    }));
    require_supported(&target.applier.cluster, &spec.package).await?;
    target.preflight(&mut update, &status).await?;
    let to_delete = update.prune_plan.to_delete();
    for change in diff.changes.iter_mut().filter(|change| change.action == Action::Remove) {
        if !to_delete.contains(&change.object.identity()) {
            change.action = Action::Release;
        }
    }
    diff.notices.extend(update.notices());
    Ok(())
}

/// Returns the secrets in both the desired values and the deployed values.
async fn secrets_to_mask(target: &Target<'_>, desired: &DesiredState) -> Result<Secrets, Error> {
    let mut secrets = desired.secrets();
    let mut paths = desired.secret_paths.clone();
    if let Some(record) = Record::load(&target.delivery.appliance, target.installation).await? {
        paths.extend(record.secret_paths());
        secrets.add_from(&record.values, &paths);
    }
    for (release, revision) in target
        .release
        .iter()
        .flat_map(|release| target.history.live().iter().map(move |one| (release, one)))
        .collect::<Vec<_>>()
    {
        // A Helm release that someone else installed has no revision record that lists its secret values.
        let live = release.read(revision).await?.values();
        paths.extend(adoption::declared_secret_paths(&live, &target.installation.spec.package.rules.recipe));
        secrets.add_from(&live, &paths);
    }
    Ok(secrets)
}
