//! Computes what a proposed spec would change on each cluster. It plans the Installations as the controller
//! would, and has `delivery::diff` compare each with the live objects. The `diff` commands use it, and so do
//! `resume` and `adopt`.

use anyhow::{Result, anyhow};
use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{OperationContext, Owner};
use crate::{
    api::{Addon, Cluster, Goal, Installation, Management, OwnerKind, Package, Reason, Reported, SyncObject},
    delivery::{self, diff},
    plan::{
        self,
        rollout::{
            context::OwnerContext,
            installations::{self, Plan, Step},
        },
    },
    text::chain,
};

/// How many clusters are compared at once. Each comparison runs helm, or keeps all of a source's objects in
/// memory.
pub(super) const MAX_CONCURRENT_CLUSTERS: usize = 4;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    /// The complete proposed spec. If it is omitted, the current spec is used.
    pub spec: Option<Map<String, Value>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ClusterDiff")]
pub struct ClusterDiff {
    pub cluster: String,
    pub goal: Goal,
    #[serde(flatten)]
    pub diff: diff::Diff,
    /// The reason why the diff could not be computed.
    pub error: Option<String>,
}

impl ClusterDiff {
    /// Returns whether there is a change, a refusal or an error to show.
    pub fn has_anything_to_show(&self) -> bool {
        self.error.is_some()
            || self.goal == Goal::Uninstalled
            || self.diff.refusal.is_some()
            || !self.diff.changes.is_empty()
    }
}

/// The result of resuming or adopting, which may overwrite changes that others have made to the objects.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct DiffedPlan {
    pub notes: Vec<String>,
    /// What will change on each cluster. It is included only for a dry run or a confirmed plan.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<ClusterDiff>,
}

impl DiffedPlan {
    /// Adds the diff to `notes`, if the caller reviews the plan. `owner` has the spec that the action will
    /// store. The action does not depend on the diff, so a failure only adds a note.
    pub async fn of<P: Resolvable>(context: &OperationContext<'_>, owner: &P, notes: Vec<String>) -> Self {
        let mut plan = Self { notes, clusters: Vec::new() };
        if context.needs_plan_id() {
            match run(&context.privileged(), owner.clone()).await {
                Ok(clusters) => plan.clusters = clusters,
                Err(error) => {
                    plan.notes.push(format!("The diff could not be computed: {}", chain(error.as_ref())))
                }
            }
        }
        plan
    }

    /// Returns the lines that the diffs remove, for use in the plan's id. Added lines are left out: they
    /// follow from the spec, and differ at each render if a chart generates random passwords or certificates.
    pub fn overwritten(&self) -> Value {
        let on_cluster = |cluster: &ClusterDiff| {
            let changes = cluster.diff.changes.iter().map(|change| {
                let removed: Vec<_> = change.diff.lines().filter(|line| line.starts_with('-')).collect();
                json!([change.object, change.action, removed])
            });
            json!([cluster.cluster, cluster.goal, cluster.error.is_some(), changes.collect::<Vec<_>>()])
        };
        self.clusters.iter().map(on_cluster).collect()
    }
}

/// An Addon or Sync whose spec can be resolved to a package, in the same way as its controller does it.
pub trait Resolvable: Owner {
    async fn package(&self, context: &OperationContext<'_>) -> Result<Package>;
}

impl Resolvable for Addon {
    async fn package(&self, context: &OperationContext<'_>) -> Result<Package> {
        Ok(context.resolve(self, &context.installations(self).await?).await?.package)
    }
}

impl Resolvable for SyncObject {
    async fn package(&self, context: &OperationContext<'_>) -> Result<Package> {
        let reader = context.delivery.reader(OwnerKind::Sync, &context.namespace, &self.spec.source).await?;
        let revision = context.delivery.sources.revision(&self.spec.source, &reader).await?;
        plan::sync::package(self, revision, &[]).map_err(|outcome| anyhow!(outcome.message))
    }
}

/// Returns the diff for each cluster. The spec of `owner` already includes the proposed changes.
pub async fn run<P: Resolvable>(context: &OperationContext<'_>, mut owner: P) -> Result<Vec<ClusterDiff>> {
    let package = &owner.package(context).await?;
    // For a paused or released owner, show what managing it again would change.
    owner.delivery_spec_mut().management = Management::Managed;
    owner.meta_mut().namespace = Some(context.namespace.clone());
    let existing = context.installations(&owner).await?;
    let clusters = context.all::<Cluster>().await?;
    let seen = OwnerContext {
        clusters: clusters.iter().collect(),
        installations: &existing,
        restricted: context.is_restricted,
        ..OwnerContext::default()
    };
    let on_cluster = async |planned: Planned<'_>| {
        planned
            .compare(context, async |cluster| diff::of(context.delivery, &planned.after, cluster).await)
            .await
    };
    let diffs: Vec<_> = Planned::all(owner, package, &seen).into_iter().map(&on_cluster).collect();
    stream::iter(diffs).buffered(MAX_CONCURRENT_CLUSTERS).try_collect().await
}

/// One Installation as it is, and as it would be once a change has been rolled out.
pub(super) struct Planned<'a> {
    pub before: Option<&'a Installation>,
    pub after: Installation,
    needs_confirmation: bool,
}

impl<'a> Planned<'a> {
    pub fn all(mut owner: impl Owner, package: &Package, seen: &OwnerContext<'a>) -> Vec<Self> {
        // Ignore the waves, so that the diff shows the final state of every cluster.
        owner.delivery_spec_mut().rollout = Default::default();
        let Plan { steps, removal, .. } = installations::decide(&owner, Ok(package), seen);
        let plan = |step: Step<'a>| {
            let before = step.stored();
            let mut after = match step {
                Step::Create(spec) => Installation::new("", spec),
                Step::Update(existing, spec) => Installation { spec, ..existing.clone() },
                Step::Keep(existing) | Step::Delete(existing) => existing.clone(),
            };
            after.metadata.namespace.clone_from(&owner.meta().namespace);
            let is_removed = removal.waiting.contains(&after.spec.cluster);
            if is_removed {
                after.spec.goal = Goal::Uninstalled;
            }
            Self { before, after, needs_confirmation: is_removed && removal.needs_confirmation() }
        };
        steps.into_iter().map(plan).collect()
    }

    /// Returns the cluster's diff. `compare_objects` is called only if the objects there are to be managed.
    pub async fn compare(
        &self,
        context: &OperationContext<'_>,
        compare_objects: impl AsyncFnOnce(&Cluster) -> Result<diff::Diff, delivery::Error>,
    ) -> Result<ClusterDiff> {
        let spec = &self.after.spec;
        let mut result = ClusterDiff {
            cluster: spec.cluster.clone(),
            goal: spec.goal,
            diff: diff::Diff::default(),
            error: None,
        };
        if spec.goal == Goal::Managed {
            let cluster = context.cluster(&spec.cluster).await?;
            if let Some(report) =
                cluster.current_report().filter(|report| report.reason == Reason::ClusterUnreachable)
            {
                return Ok(ClusterDiff { error: Some(report.message.clone()), ..result });
            }
            match compare_objects(&cluster).await {
                Ok(diff) => result.diff = diff,
                Err(error) => result.error = Some(chain(&error)),
            }
        }
        if self.needs_confirmation {
            result.diff.notices.push("the uninstall would wait for `confirm-removal`".into());
        }
        Ok(result)
    }
}
