//! [`Scope`] reads and edits Moorage's objects in one namespace of the appliance, with the caller's own
//! rights. The command line and the HTTP API both build their operations on it.

use anyhow::{Result, bail};
use kube::ResourceExt;

use super::{NotFound, Owner};
use crate::{
    api::{
        Addon, Cluster, DeliverySpec, Installation, InstallationOwner, LOCAL, Management, Offering,
        Placement, Source, SyncObject, SyncSpec, UserValues,
    },
    clusters::{Connection, Kind},
    config::Name,
    delivery::{self, values},
    plan::{
        addon::resolve::{self, Resolution},
        rollout::installations::is_own,
        values::OwnValues,
    },
    text::suggest,
};

/// How often an edit is tried. Conflicts are common, because controllers write the status of the same object.
pub const EDIT_ATTEMPTS: usize = 20;

/// A connection to the appliance's Kubernetes API with the caller's rights, and the namespace to work in.
#[derive(Clone)]
pub struct Scope {
    pub api: Connection,
    pub namespace: String,
    /// Whether the namespace is outside `ownerNamespaces`. The daemon enforces the restrictions. Here they
    /// only affect messages and plans.
    pub is_restricted: bool,
}

impl Scope {
    pub fn api(&self) -> &Connection {
        &self.api
    }

    /// Returns a command line to suggest in a message, such as `moorage addon show db -n shop`.
    pub fn command<P: Owner>(&self, verb: &str, name: &str) -> String {
        format!("moorage {} {verb} {name}{}", P::KIND.noun(), self.namespace_flag())
    }

    /// Returns the `-n` flag that a suggested command needs for this namespace, which is empty for `default`.
    pub fn namespace_flag(&self) -> String {
        if self.namespace == "default" { String::new() } else { format!(" -n {}", self.namespace) }
    }

    pub async fn all<K: Kind>(&self) -> Result<Vec<K>> {
        Ok(without_managed_fields(self.api().fetch_all(Some(&self.namespace), "").await?))
    }

    pub async fn find<K: Kind>(&self, name: &str) -> Result<Option<K>> {
        Ok(self.api().fetch(Some(&self.namespace), name).await?)
    }

    /// Returns the object, or fails with a message that suggests similar names.
    pub async fn get<K: Kind>(&self, name: &str) -> Result<K> {
        if let Some(object) = self.find(name).await? {
            return Ok(object);
        }
        let names: Vec<_> = self.all::<K>().await?.iter().map(ResourceExt::name_any).collect();
        let hint = suggest::hint(name, names.iter().map(String::as_str));
        bail!(NotFound(format!(
            "there is no {} `{name}` in the namespace {}; {hint}",
            K::kind(&()),
            self.namespace
        )))
    }

    pub async fn cluster(&self, name: &str) -> Result<Cluster> {
        if name == LOCAL && self.is_restricted && self.find::<Cluster>(name).await?.is_none() {
            bail!(
                "only the `ownerNamespaces` may use the cluster `local`; name one of this namespace's own with --cluster"
            );
        }
        self.get(name).await
    }

    /// Applies `change` to the object and writes it, starting again if someone else writes it first. Returns
    /// whether anything changed. It refuses an edit that belongs in the source of a Sync that holds the object.
    pub async fn edit<K: Kind + PartialEq>(
        &self,
        name: &str,
        change: impl AsyncFn(&mut K) -> Result<()>,
    ) -> Result<bool> {
        self.edit_from(name, async || self.get::<K>(name).await, change).await
    }

    /// Like [`Self::edit`], for an object that `read` fetches in another way, such as a cluster-scoped one.
    pub async fn edit_from<K: Kind + PartialEq>(
        &self,
        name: &str,
        read: impl AsyncFn() -> Result<K>,
        change: impl AsyncFn(&mut K) -> Result<()>,
    ) -> Result<bool> {
        for _ in 0..EDIT_ATTEMPTS {
            let before = read().await?;
            let mut after = before.clone();
            change(&mut after).await?;
            if after == before {
                return Ok(false);
            }
            self.require_editable(&before, &after).await?;
            match self.api().update(&before, &after).await {
                Err(error) if error.is_conflict() => {}
                written => return Ok(written.map(|_| true)?),
            }
        }
        bail!("{name} keeps changing; try again")
    }

    pub async fn installations<P: InstallationOwner>(&self, owner: &P) -> Result<Vec<Installation>> {
        let mut found: Vec<Installation> = self
            .api()
            .fetch_all(Some(&self.namespace), &format!("{}={}", P::KIND.label(), owner.name_any()))
            .await?;
        found.retain(|one| is_own(owner, one));
        Ok(without_managed_fields(found))
    }

    pub fn new_sync(&self, name: &str, source: Source) -> SyncObject {
        let delivery_spec = DeliverySpec::default();
        let user_values = UserValues::default();
        let spec = SyncSpec {
            source,
            interval: None,
            webhook: None,
            prune: false,
            allow_empty: false,
            depends_on: Vec::new(),
            delivery_spec,
            user_values,
        };
        let mut sync = SyncObject::new(name, spec);
        sync.metadata.namespace = Some(self.namespace.clone());
        sync
    }

    pub async fn catalog(&self) -> Result<Vec<Offering>> {
        Ok(without_managed_fields(self.api().fetch_all(None, "").await?))
    }

    /// Resolves an Addon's spec as the daemon will, so that a mistake is refused before anything is written.
    pub async fn resolve(&self, addon: &Addon, installations: &[Installation]) -> Result<Resolution> {
        let values = self.own_values(&addon.spec.user_values).await?;
        let catalog = self.catalog().await?;
        Ok(resolve::resolve_now(addon, &catalog.iter().collect::<Vec<_>>(), &values, installations)?)
    }

    /// Returns the values that a spec sets for any cluster, including those from `valuesFrom`.
    pub async fn own_values(&self, user_values: &UserValues) -> Result<OwnValues> {
        match values::gather(self.api(), &self.namespace, user_values, None).await {
            Ok(gathered) => Ok(gathered),
            // A missing Secret or ConfigMap is not an error, because the Addon will wait for it.
            Err(delivery::Error::Values(error)) if error.may_appear_later() => {
                Ok(user_values.values.parse().into())
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Adds cluster names to a placement, and fails if one of them is not enrolled.
    pub async fn add_names(&self, placement: &mut Placement, names: &[Name]) -> Result<()> {
        for name in names.iter().map(Name::to_string) {
            self.cluster(&name).await?;
            if !placement.names.contains(&name) {
                placement.names.push(name);
            }
        }
        Ok(())
    }

    /// Adds clusters to a placement without losing any. An empty placement means `local`, so `local` is then
    /// added too.
    pub async fn add_clusters(&self, placement: &mut Placement, names: &[Name]) -> Result<()> {
        if *placement == Placement::default() && names.iter().any(|name| **name != *LOCAL) {
            placement.names.push(LOCAL.into());
        } else if *placement == Placement::default() {
            return Ok(());
        }
        self.add_names(placement, names).await
    }
}

/// Fails if the owner has been released or is being deleted.
pub fn require_managed<P: Owner>(scope: &Scope, owner: &P) -> Result<()> {
    let name = owner.name_any();
    if owner.delivery_spec().management == Management::Unmanaged {
        bail!(
            "{name} is released, so Moorage does not change it; to manage it again, run `{}`",
            scope.command::<P>("adopt", &name)
        );
    } else if owner.is_deleting() {
        bail!("{name} is being deleted; see `{}`", scope.command::<P>("show", &name));
    }
    Ok(())
}

/// Fails if the spec has changed between `read`, from which an action was planned, and `stored`, which it is
/// about to write.
pub(super) fn require_unchanged<K: Kind>(read: &K, stored: &K) -> Result<()> {
    if (read.uid(), read.meta().generation) != (stored.uid(), stored.meta().generation) {
        bail!(
            "nothing was changed; someone else has just changed {}\nReview that change, and try again.",
            read.name_any()
        );
    }
    Ok(())
}

/// Returns the objects without their `managedFields`.
pub fn without_managed_fields<K: ResourceExt>(mut objects: Vec<K>) -> Vec<K> {
    objects.iter_mut().for_each(|object| object.meta_mut().managed_fields = None);
    objects
}
