//! Shows what changed objects would do on the clusters of one namespace's Addons and Syncs. An Addon or a Sync
//! is affected by a change to itself, to its Offering or Tenant, to a Cluster's labels, or to a ConfigMap of its values.
//!
//! Moorage's objects are read with the caller's own rights. What is rendered, and how, depends on whether the
//! caller could make the change: see [`Access`].

mod addon;
mod clusters;
mod sync;

use anyhow::{Result, anyhow, bail};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::declared::{Declared, DeclaredSet, named, overridden};
use crate::{
    api::{Addon, Cluster, LOCAL, Offering, OwnerKind, SyncObject, Tenant, ValuesKind},
    manifest::ObjectKey,
    operations::{OperationContext, Owner, diff::ClusterDiff},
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
