//! Compares an affected Addon's or Sync's new package with what each of its clusters has, as far as the caller's
//! [`Access`] allows.

use anyhow::{Context, Result, anyhow, bail};
use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;

use super::{Access, Affected, Comparison, OwnerDiff, VersionedClusterDiff};
use crate::{
    api::{Cluster, Goal, Installation, OfferingSpec, Package},
    delivery::diff::{
        self, Diff,
        isolated::{self, ValuesReader},
    },
    operations::{
        Owner,
        diff::{ClusterDiff, MAX_CONCURRENT_CLUSTERS, Planned},
    },
    plan::{
        addon::channel_version::is_managed,
        apply::diff::known_sources::{fetched_sources, unknown_source},
        rollout::{context::OwnerContext, placement, preview::Preview, summary},
        tenant,
        values::OwnValues,
    },
    sources::manifests::Requester,
    text::chain,
};

impl<P: Owner> Affected<'_, P> {
    pub(super) fn values_reader(&self) -> ValuesReader<'_> {
        let context = self.state.context;
        ValuesReader {
            delivery: context.delivery,
            namespace: &context.namespace,
            caller: context.api(),
            stored: self.stored.map_or(&[], |stored| &stored.user_values().values_from),
            config_maps: &self.state.changed.config_maps,
        }
    }

    /// Turns rendering off if a viewer names a source that is neither `known` nor installed. Call this before
    /// anything is fetched.
    pub(super) fn require_known_sources(
        &mut self,
        package: &Package,
        mut known: Vec<Package>,
        existing: &[Installation],
    ) {
        known.extend(existing.iter().map(|one| one.spec.package.clone()));
        if let Some(source) = unknown_source(package, &known).filter(|_| self.state.access != Access::Writer)
        {
            self.comparison = Comparison::None;
            self.notices
                .push(format!("It was not rendered, because a viewer may not have Moorage read {source}"));
        }
    }

    /// Fetches the sources before the render does. Whoever can push a branch chooses what its kustomization
    /// refers to, so for a viewer it may refer to nothing outside the source.
    async fn fetch_for_viewer(&self, package: &Package, existing: &[Installation]) -> Result<()> {
        let context = self.state.context;
        if self.state.access == Access::Writer || self.comparison == Comparison::None {
            return Ok(());
        }
        let installed: Vec<_> = existing.iter().flat_map(|one| fetched_sources(&one.spec.package)).collect();
        for (source, revision) in fetched_sources(package).filter(|one| !installed.contains(one)) {
            let reader = context.delivery.reader(P::KIND, &context.namespace, source).await?;
            let reader = Requester { is_for_viewer: true, ..reader };
            let fetched = context.delivery.sources.objects(source, revision, &reader).await;
            fetched.with_context(|| format!("cannot read {} for a viewer", source.describe()))?;
        }
        Ok(())
    }

    /// Fails if the changed Tenant would refuse one of the Installations that it allows now.
    pub(super) fn require_still_allowed(&self, existing: &[Installation], own: &OwnValues) -> Result<()> {
        let state = self.state;
        let Some((before, after)) = state.stored_tenant.as_ref().zip(state.changed.tenants.first()) else {
            return Ok(());
        };
        // An Addon or a Sync that changes too is judged by what it would become.
        for one in existing.iter().filter(|one| !self.is_declared && is_managed(one)) {
            if tenant::admit(before, &one.spec, own).is_ok() {
                tenant::admit(after, &one.spec, own)?;
            }
        }
        Ok(())
    }

    pub(super) async fn compare_clusters(
        &mut self,
        package: &Package,
        offering: Option<&OfferingSpec>,
        existing: &[Installation],
    ) -> Result<Vec<VersionedClusterDiff>> {
        let state = self.state;
        let seen = |offering| OwnerContext {
            clusters: state.clusters.iter().collect(),
            installations: existing,
            restricted: state.context.is_restricted,
            offering,
            ..OwnerContext::default()
        };
        // With the offering, a plan has only the first step of an upgrade path. So the preview has the offering
        // and finds the refusals, and the diff is planned without it.
        let preview =
            Preview::of(&self.owner, package, &seen(offering)).map_err(|mistake| anyhow!(mistake.message))?;
        self.check_named_clusters()?;
        self.fetch_for_viewer(package, existing).await?;
        let mut diffs = Vec::new();
        for one in preview.clusters() {
            if let Some(refusal) = &one.refusal {
                let refusal = Some(format!("{refusal}. {}", one.next_step.as_deref().unwrap_or_default()));
                let diff = Diff { refusal, ..Diff::default() };
                let diff = ClusterDiff { cluster: one.name.clone(), goal: Goal::Managed, diff, error: None };
                diffs.push(VersionedClusterDiff {
                    from: one.from.clone(),
                    to: package.version.clone(),
                    diff,
                });
            } else if one.path.len() > 1 {
                self.notices.push(format!("On {} it goes through {}", one.name, one.path.join(", ")));
            }
        }
        let mut planned = Planned::all(self.owner.clone(), package, &seen(None));
        planned.retain(|one| {
            let is_refused = diffs.iter().any(|refused| refused.diff.cluster == one.after.spec.cluster);
            !is_refused
                && (self.has_new_values || one.before.is_none_or(|before| before.spec != one.after.spec))
        });
        let comparisons: Vec<_> = planned.iter().map(|one| self.compare_cluster(one)).collect();
        let compared: Vec<_> =
            stream::iter(comparisons).buffered(MAX_CONCURRENT_CLUSTERS).try_collect().await?;
        diffs.extend(compared.into_iter().flatten());
        Ok(diffs)
    }

    /// Fails if the changed spec names a cluster that is neither enrolled nor part of the change.
    fn check_named_clusters(&mut self) -> Result<()> {
        let state = self.state;
        let enrolled: Vec<_> = state.clusters.iter().collect();
        let targets = placement::targets(&self.owner.delivery_spec().clusters, &enrolled).unwrap_or_default();
        for name in targets.missing.iter().filter(|_| self.is_declared) {
            if !state.is_new_cluster(name) {
                let names: Vec<_> = enrolled.iter().map(|one| one.name_any()).collect();
                bail!(summary::missing_cluster(name, &names, state.context.is_restricted).message);
            }
            self.notices
                .push(format!("It was not rendered for {name}, because that cluster is not enrolled yet"));
        }
        Ok(())
    }

    /// Returns the diff for one cluster, unless nothing would change there.
    async fn compare_cluster(&self, planned: &Planned<'_>) -> Result<Option<VersionedClusterDiff>> {
        let state = self.state;
        let after = &planned.after;
        let before = planned.before.filter(|one| one.spec.goal != Goal::Uninstalled);
        let compare_objects = async |cluster: &Cluster| match self.comparison {
            Comparison::Live => diff::of(state.context.delivery, after, cluster).await,
            Comparison::Isolated => {
                isolated::of(self.values_reader(), before, after, cluster, state.tenant()).await
            }
            Comparison::None => Ok(Diff::default()),
        };
        let diff = planned.compare(state.context, compare_objects).await?;
        let from = before.map(|one| one.spec.package.version.clone());
        let to = after.spec.package.version.clone();
        let is_changed = diff.has_anything_to_show()
            || self.comparison == Comparison::None
            || from.as_ref() != Some(&to)
            || before.is_some_and(|one| one.spec.goal != after.spec.goal);
        Ok(is_changed.then_some(VersionedClusterDiff { from, to, diff }))
    }

    /// Returns the report, unless there is nothing to report.
    pub(super) fn finish(self, result: Result<Vec<VersionedClusterDiff>>) -> Option<OwnerDiff> {
        let error = result.as_ref().err().map(|error| chain(error.as_ref()));
        let clusters = result.unwrap_or_default();
        let is_shown = error.is_some() || !clusters.is_empty() || !self.notices.is_empty();
        is_shown.then(|| OwnerDiff {
            kind: P::KIND,
            namespace: self.state.context.namespace.clone(),
            name: self.owner.name_any(),
            comparison: if error.is_some() { Comparison::None } else { self.comparison },
            notices: self.notices,
            error,
            clusters,
        })
    }
}
