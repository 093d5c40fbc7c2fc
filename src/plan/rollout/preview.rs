//! Describes what a rollout would do before it is requested: its waves, upgrade paths and checks.
//! `operations::validation` builds the [`Preview`], and the CLI prints it.

use kube::ResourceExt;
use schemars::JsonSchema;
use serde::Serialize;

use super::{label_use, next_spec, runs_the_same, waves::Schedule};
use crate::{
    api::{Check, Cluster, Goal, InstallationOwner, Operation, Package, RolloutPolicy, Wave},
    manifest::ObjectKey,
    plan::{
        addon::upgrade_path,
        outcome::Outcome,
        rollout::{
            context::OwnerContext,
            installations::{self, Plan, Step},
            placement::{self, ClusterRelation},
        },
    },
};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    pub policy: RolloutPolicy,
    pub waves: Vec<WavePreview>,
    /// Why the wanted version would not be rolled back.
    pub no_rollback: Option<String>,
    /// The clusters on which the add-on would be released, uninstalled or abandoned.
    pub leaving: Vec<DeselectedCluster>,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeselectedCluster {
    pub name: String,
    /// What would happen on the cluster: Released, Uninstalled or Abandoned.
    pub goal: Goal,
    /// Whether the uninstall would wait for `confirm-removal`.
    pub needs_confirmation: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct WavePreview {
    pub number: u16,
    #[serde(flatten)]
    pub wave: Wave,
    pub clusters: Vec<ClusterPreview>,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterPreview {
    pub name: String,
    pub from: Option<String>,
    /// The versions that the cluster would go through, in order. The list is empty if nothing would change
    /// there.
    pub path: Vec<String>,
    pub refusal: Option<String>,
    pub next_step: Option<String>,
    pub before: Vec<Check>,
    pub after: Vec<Check>,
    /// Live objects that were edited, or are out of date, and would be overwritten.
    pub overwritten: Vec<ObjectKey>,
    /// Why the live objects could not be compared.
    pub not_compared: Option<String>,
}

impl Preview {
    pub fn of(
        owner: &impl InstallationOwner,
        package: &Package,
        context: &OwnerContext<'_>,
    ) -> Result<Self, Outcome> {
        let delivery_spec = owner.delivery_spec();
        let schedule = Schedule::of(&delivery_spec.rollout)?;
        let chosen = placement::targets(&delivery_spec.clusters, &context.clusters)?;
        let is_wanted = |name: &String| {
            chosen.clusters.contains(name)
                && matches!(
                    placement::goal(delivery_spec, name, ClusterRelation::Selected),
                    Goal::Managed | Goal::Paused
                )
        };
        let waves = (1..).zip(&schedule.waves).map(|(number, (wave, ..))| {
            let clusters = context
                .clusters
                .iter()
                .filter(|one| is_wanted(&one.name_any()) && schedule.wave_of(one.labels()) == number);
            WavePreview {
                number,
                wave: wave.clone(),
                clusters: clusters.map(|one| preview_cluster(one, owner, package, context)).collect(),
            }
        });
        let mut waves: Vec<_> = waves.filter(|wave| !wave.clusters.is_empty()).collect();
        if let Some(last) = waves.last_mut() {
            last.wave.soak = None;
        }
        Ok(Self {
            policy: delivery_spec.rollout.clone(),
            waves,
            no_rollback: package.no_rollback.clone(),
            leaving: leaving(owner, package, context),
        })
    }

    pub fn clusters(&self) -> impl Iterator<Item = &ClusterPreview> {
        self.waves.iter().flat_map(|wave| &wave.clusters)
    }
}

/// Returns the clusters that the owner's spec removes it from, including those where the removal has to wait.
fn leaving(
    owner: &impl InstallationOwner,
    package: &Package,
    context: &OwnerContext<'_>,
) -> Vec<DeselectedCluster> {
    let Plan { steps, removal, .. } = installations::decide(owner, Ok(package), context);
    let leaving = steps.iter().filter_map(|step| {
        let spec = match step {
            Step::Update(_, spec) => spec,
            Step::Keep(one) if !one.is_finished() => &one.spec,
            _ => return None,
        };
        let is_waiting = removal.waiting.contains(&spec.cluster);
        let goal = if is_waiting { Goal::Uninstalled } else { spec.goal };
        let needs_confirmation = is_waiting && removal.needs_confirmation();
        (!matches!(goal, Goal::Managed | Goal::Paused)).then(|| DeselectedCluster {
            name: spec.cluster.clone(),
            goal,
            needs_confirmation,
        })
    });
    leaving.collect()
}

fn preview_cluster(
    cluster: &Cluster,
    owner: &impl InstallationOwner,
    package: &Package,
    context: &OwnerContext<'_>,
) -> ClusterPreview {
    let name = cluster.name_any();
    let existing = context.installations.iter().find(|one| one.spec.cluster == name);
    let from = existing.and_then(|one| one.status.as_ref()?.version.clone());
    let unchanged = ClusterPreview { name, from, ..ClusterPreview::default() };
    let next =
        match next_spec(owner, package, cluster, existing, &label_use(owner, package, context), context) {
            Ok(next) => next,
            Err(refusal) => {
                return ClusterPreview {
                    refusal: Some(refusal.message),
                    next_step: refusal.next_step,
                    ..unchanged
                };
            }
        };
    if unchanged.from.as_ref() == Some(&package.version)
        && existing.is_some_and(|one| runs_the_same(&one.spec, &next))
    {
        return unchanged;
    }
    let operation = if unchanged.from.is_some() { Operation::Upgrade } else { Operation::Install };
    let of_cluster =
        cluster.spec.before.iter().filter(|check| next.user_values.enables_check(check, operation));
    let drift = existing.iter().flat_map(|one| &one.status).flat_map(|status| &status.drift);
    ClusterPreview {
        path: upgrade_path::steps(
            context.offering,
            package,
            next.user_values.force_version.as_deref(),
            cluster,
            existing,
        )
        .unwrap_or_default(),
        before: of_cluster.chain(next.before(operation)).cloned().collect(),
        after: next.after(operation).cloned().collect(),
        overwritten: drift.map(|drift| drift.object.clone()).collect(),
        ..unchanged
    }
}
