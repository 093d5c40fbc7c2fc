//! Shows what changed objects would do on the clusters of one namespace's Addons and Syncs. An Addon or a Sync
//! is affected by a change to itself, to its Offering or Tenant, to a Cluster's labels, or to a ConfigMap of its values.
//!
//! Moorage's objects are read with the caller's own rights. What is rendered, and how, depends on whether the
//! caller could make the change: see [`Access`].

use anyhow::{Context, Result, anyhow, bail};
use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::declared::{Declared, DeclaredSet, named, overridden};
use crate::{
    api::{
        Addon, Cluster, Goal, Installation, LOCAL, Offering, OfferingSpec, OwnerKind, Package, SyncObject,
        Tenant, ValuesKind,
    },
    delivery::diff::{
        self, Diff,
        isolated::{self, ValuesReader},
    },
    manifest::ObjectKey,
    operations::{
        OperationContext, Owner,
        catalog::CHART_DEADLINE,
        diff::{ClusterDiff, MAX_CONCURRENT_CLUSTERS, Planned},
    },
    plan::{
        self,
        addon::{channel_version::is_managed, resolve},
        apply::diff::known_sources::{fetched_sources, unknown_source},
        catalog::{
            admission::{self, Candidate, Write},
            chart_values::ChartValues,
        },
        channel::members,
        rollout::{context::OwnerContext, placement, preview::Preview, summary},
        tenant,
        values::{OwnValues, size_limits},
    },
    sources::manifests::Requester,
    text::chain,
    work,
};

/// The kinds whose changes can affect a cluster, as their group, kind and resource.
pub const RELEVANT_KINDS: [(&str, &str, &str); 6] = [
    ("moorage.dev", "Offering", "offerings"),
    ("moorage.dev", "Tenant", "tenants"),
    ("moorage.dev", "Addon", "addons"),
    ("moorage.dev", "Sync", "syncs"),
    ("moorage.dev", "Cluster", "clusters"),
    ("", "ConfigMap", "configmaps"),
];

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChangedObjects {
    /// The Offerings, Addons, Syncs, Clusters, ConfigMaps and the Tenant that would change, each complete.
    pub objects: Vec<Map<String, Value>>,
}

/// What the caller may do with the changed objects.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// The caller could store all of them, so a diff shows nothing that the caller could not get anyway.
    Writer,
    /// The caller may view every namespace. It gets isolated renders of the sources that the appliance already
    /// uses.
    ApplianceViewer,
    /// Like `ApplianceViewer`, but its Offerings and Tenants are ignored, since those are the appliance owner's.
    NamespaceViewer,
}

/// How the objects on the clusters were compared.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Comparison {
    /// The new render was compared with the live objects, and had the checks of a real change.
    Live,
    /// The new render was compared with a render of the stored spec. Neither read a Secret or a cluster's objects.
    Isolated,
    /// Nothing was rendered. The notices or the error say why.
    None,
}

/// What would change on the clusters of one Addon or Sync.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct OwnerDiff {
    pub kind: OwnerKind,
    pub namespace: String,
    pub name: String,
    pub comparison: Comparison,
    pub notices: Vec<String>,
    /// The reason why the Addon or Sync would fail.
    pub error: Option<String>,
    /// The clusters on which something would change.
    pub clusters: Vec<VersionedClusterDiff>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct VersionedClusterDiff {
    /// The version or revision that the cluster is given now. It is null if nothing is installed there.
    pub from: Option<String>,
    /// The version or revision that it would be given.
    pub to: String,
    #[serde(flatten)]
    pub diff: ClusterDiff,
}

impl OwnerDiff {
    pub fn has_error(&self) -> bool {
        let has_error =
            |one: &VersionedClusterDiff| one.diff.error.is_some() || one.diff.diff.refusal.is_some();
        self.error.is_some() || self.clusters.iter().any(has_error)
    }
}

impl ChangedObjects {
    /// Returns a diff for each affected Addon and Sync in the context's namespace.
    pub async fn run(self, context: &OperationContext<'_>, access: Access) -> Result<Vec<OwnerDiff>> {
        let state = State::read(context, self.parse(&context.namespace)?, access).await?;
        let mut diffs = Vec::new();
        let addons: Vec<Addon> = context.all().await?;
        for addon in &overridden(&addons, &state.changed.addons) {
            let is_declared = named(&state.changed.addons, &addon.name_any()).is_some();
            let is_offering_changed = named(&state.changed.offerings, &addon.spec.offering).is_some();
            if let Some(mut owner) = state.affected(addon, &addons, is_declared, is_offering_changed) {
                let result = owner.compare_addon().await;
                diffs.extend(owner.finish(result));
            }
        }
        let syncs: Vec<SyncObject> = context.all().await?;
        let proposed = overridden(&syncs, &state.changed.syncs);
        for sync in &proposed {
            let is_declared = named(&state.changed.syncs, &sync.name_any()).is_some();
            if let Some(mut owner) = state.affected(sync, &syncs, is_declared, false) {
                let result = owner.compare_sync(&syncs, &proposed).await;
                diffs.extend(owner.finish(result));
            }
        }
        Ok(diffs)
    }

    /// Parses the objects. No API server has checked them, so they are checked against their CRDs here.
    fn parse(self, namespace: &str) -> Result<DeclaredSet> {
        let mut changed = DeclaredSet::default();
        for object in self.objects.into_iter().map(Value::Object) {
            let key = ObjectKey::of(&object);
            let is_cluster_scoped = matches!(key.kind.as_str(), "Offering" | "Tenant");
            if !is_cluster_scoped && key.namespace.as_deref() != Some(namespace) {
                bail!("{key} is not in the namespace {namespace}");
            }
            changed.add(
                &Declared::parse(&object).map_err(|problems| anyhow!("{key}: {}", problems.join("; ")))?,
            );
        }
        changed.tenants.retain(|tenant| tenant.name_any() == namespace);
        Ok(changed)
    }
}

/// The namespace as it would be after the change.
struct State<'a> {
    context: &'a OperationContext<'a>,
    access: Access,
    changed: DeclaredSet,
    stored_catalog: Vec<Offering>,
    catalog: Vec<Offering>,
    /// The enrolled Clusters, with their new labels.
    clusters: Vec<Cluster>,
    stored_tenant: Option<Tenant>,
}

impl<'a> State<'a> {
    async fn read(
        context: &'a OperationContext<'a>,
        mut changed: DeclaredSet,
        access: Access,
    ) -> Result<Self> {
        if access == Access::NamespaceViewer {
            changed.offerings.clear();
            changed.tenants.clear();
        }
        let stored_catalog = context.catalog().await?;
        let mut clusters: Vec<Cluster> = context.all().await?;
        // Only the labels are taken, because a Cluster's spec names a Secret.
        for cluster in &mut clusters {
            if let Some(declared) = named(&changed.clusters, &cluster.name_any()) {
                cluster.metadata.labels.clone_from(&declared.metadata.labels);
            }
        }
        // What a channel's rollout has reached is not in the files.
        for offering in &mut changed.offerings {
            offering.status = named(&stored_catalog, &offering.name_any()).and_then(|one| one.status.clone());
        }
        Ok(Self {
            context,
            access,
            catalog: overridden(&stored_catalog, &changed.offerings),
            stored_catalog,
            clusters,
            stored_tenant: context.delivery.clusters.tenant(&context.namespace).await?,
            changed,
        })
    }

    fn tenant(&self) -> Option<&Tenant> {
        self.changed.tenants.first().or(self.stored_tenant.as_ref())
    }

    /// Returns the Addon or Sync as it would be, unless nothing that it depends on has changed.
    fn affected<P: Owner>(
        &'a self,
        proposed: &P,
        all_stored: &'a [P],
        is_declared: bool,
        is_offering_changed: bool,
    ) -> Option<Affected<'a, P>> {
        let has_new_values = proposed.user_values().values_from.iter().any(|source| {
            let mut config_maps = self.changed.config_maps.iter();
            source.kind == ValuesKind::ConfigMap
                && config_maps.any(|one| one["metadata"]["name"] == source.name)
        });
        let has_new_surroundings = !self.changed.clusters.is_empty() || !self.changed.tenants.is_empty();
        if !is_declared && !is_offering_changed && !has_new_values && !has_new_surroundings {
            return None;
        }
        let stored = named(all_stored, &proposed.name_any());
        if stored.is_some_and(|stored| stored.is_deleting()) {
            return None;
        }
        // The identity is the stored object's, whatever the request says.
        let mut owner = proposed.clone();
        *owner.meta_mut() = stored.map_or_else(Default::default, |stored| stored.meta().clone());
        owner.meta_mut().name = Some(proposed.name_any());
        owner.meta_mut().namespace = Some(self.context.namespace.clone());
        // A live comparison reads the stored Tenant and ConfigMaps.
        let is_live = self.access == Access::Writer && !has_new_values && self.changed.tenants.is_empty();
        Some(Affected {
            state: self,
            owner,
            stored,
            is_declared,
            has_new_values,
            comparison: if is_live { Comparison::Live } else { Comparison::Isolated },
            notices: Vec::new(),
        })
    }

    /// Returns whether the change itself brings this cluster, which therefore cannot be contacted yet.
    fn is_new_cluster(&self, name: &str) -> bool {
        named(&self.changed.clusters, name).is_some() || (name == LOCAL && !self.changed.tenants.is_empty())
    }
}

/// One Addon or Sync that the change may affect.
struct Affected<'a, P> {
    state: &'a State<'a>,
    owner: P,
    stored: Option<&'a P>,
    /// Whether the Addon or Sync itself is among the changed objects.
    is_declared: bool,
    /// Whether a ConfigMap in its `valuesFrom` is among them.
    has_new_values: bool,
    comparison: Comparison,
    notices: Vec<String>,
}

impl Affected<'_, Addon> {
    async fn compare_addon(&mut self) -> Result<Vec<VersionedClusterDiff>> {
        let state = self.state;
        let spec = &self.owner.spec;
        size_limits::check_spec(spec, Some(&spec.user_values), None)?;
        let existing = state.context.installations(&self.owner).await?;
        let own = match self.comparison {
            Comparison::Live => state.context.privileged().own_values(&spec.user_values).await?,
            _ => self.values_reader().gather(&spec.user_values, None).await?,
        };
        self.require_still_allowed(&existing, &own)?;
        let resolve_now =
            |catalog| resolve::resolve_now(&self.owner, &Vec::from_iter(catalog), &own, &existing);
        let resolved = if self.is_moved_by_channel(&existing) {
            resolve::resolve(spec, &Vec::from_iter(&state.catalog), &own, resolve::installed(&existing))
        } else {
            resolve_now(&state.catalog)
        };
        // An Addon that fails already is not the fault of a Cluster's new label.
        let is_as_before =
            !self.is_declared && !self.has_new_values && resolved == resolve_now(&state.stored_catalog);
        if is_as_before && (resolved.is_err() || state.changed.clusters.is_empty()) {
            return Ok(Vec::new());
        }
        let resolution = resolved?;
        let offering = named(&state.catalog, &spec.offering);
        let known = named(&state.stored_catalog, &spec.offering).map(packages_of).unwrap_or_default();
        if !is_as_before {
            self.notices = resolution.notices(&self.owner.name_any());
        }
        self.require_known_sources(&resolution.package, known, &existing);
        if let Some(offering) = offering.filter(|_| self.is_declared) {
            self.check_value_types(offering, &resolution.package).await?;
        }
        self.compare_clusters(&resolution.package, offering.map(|one| &one.spec), &existing).await
    }

    /// Returns whether the change moves the Addon's channel, and the Addon would end up at that version.
    fn is_moved_by_channel(&self, existing: &[Installation]) -> bool {
        let spec = &self.owner.spec;
        let Some(channel) = spec.followed_channel() else { return false };
        let [before, after] = [&self.state.stored_catalog, &self.state.catalog]
            .map(|catalog| named(catalog, &spec.offering)?.spec.channels.get(channel));
        let existing = Vec::from_iter(existing);
        let stays = |head: &str| members::stays_ahead(channel, head, &existing, false);
        after.is_some_and(|head| before != after && !stays(head))
    }

    /// Fails if the admission webhook would refuse one of the Addon's new values.
    async fn check_value_types(&self, offering: &Offering, package: &Package) -> Result<()> {
        let write = Write {
            proposed: Candidate::from_spec(&self.owner),
            stored: self.stored.map(Candidate::from_spec),
        };
        let layers = write.changed_values();
        let mut chart = ChartValues::default();
        if !layers.is_empty() && self.comparison != Comparison::None {
            chart =
                self.state.context.delivery.chart_values(package, CHART_DEADLINE).await.unwrap_or_default();
        }
        let offering = offering.clone();
        let checked = work::compute(move || admission::check_values(&offering, &chart, &layers)).await;
        checked.map_err(|refusal| anyhow!(refusal.cause))
    }
}

/// Returns the package of each version and preset of an offering.
fn packages_of(offering: &Offering) -> Vec<Package> {
    let spec = &offering.spec;
    let presets = || spec.presets.keys().map(|preset| Some(preset.as_str())).chain([None]);
    let choices = spec.versions.iter().flat_map(|one| presets().map(move |preset| (&one.version, preset)));
    let packages = choices.filter_map(|(version, preset)| resolve::package("", spec, version, preset).ok());
    packages.collect()
}

impl Affected<'_, SyncObject> {
    async fn compare_sync(
        &mut self,
        stored: &[SyncObject],
        proposed: &[SyncObject],
    ) -> Result<Vec<VersionedClusterDiff>> {
        let context = self.state.context;
        let sync = self.owner.clone();
        let source = &sync.spec.source;
        size_limits::check_spec(&sync.spec, Some(&sync.spec.user_values), Some(source))?;
        let existing = context.installations(&sync).await?;
        self.require_still_allowed(&existing, &OwnValues::default())?;
        let siblings: Vec<_> = proposed.iter().collect();
        let package_at = |revision| {
            plan::sync::package(&sync, revision, &siblings).map_err(|outcome| anyhow!(outcome.message))
        };
        let known = stored.iter().filter_map(|one| plan::sync::package(one, None, &[]).ok());
        self.require_known_sources(&package_at(None)?, known.collect(), &existing);
        // An unchanged source keeps its revision, so that the diff has only what this change causes.
        let unchanged = self.stored.filter(|stored| stored.spec.source == *source);
        let mut revision = unchanged.and_then(|stored| plan::sync::delivered(stored, &existing));
        if revision.is_none() && self.comparison != Comparison::None {
            let reader = context.delivery.reader(OwnerKind::Sync, &context.namespace, source).await?;
            revision = context.delivery.sources.revision(source, &reader).await?;
        }
        self.compare_clusters(&package_at(revision)?, None, &existing).await
    }
}

impl<P: Owner> Affected<'_, P> {
    fn values_reader(&self) -> ValuesReader<'_> {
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
    fn require_known_sources(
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
    fn require_still_allowed(&self, existing: &[Installation], own: &OwnValues) -> Result<()> {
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

    async fn compare_clusters(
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
    fn finish(self, result: Result<Vec<VersionedClusterDiff>>) -> Option<OwnerDiff> {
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
