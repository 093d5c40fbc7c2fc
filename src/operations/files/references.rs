//! Looks up what one object in a user's files says about another: an Addon's offering and tenant, its
//! ConfigMaps of values, an Application's members. The appliance may have objects that the files lack, so a
//! name that is not found is a mistake only if it is close to one that is.

use kube::ResourceExt;

use super::declared::{Declared, DeclaredSet, named, overridden};
use crate::{
    api::{Addon, LOCAL, Offering, Package, Placement, SyncObject, Tenant, ValuesKind},
    delivery::{
        diff::isolated::add_source,
        lint::Finding,
        values::{self, values_in},
    },
    embedded,
    manifest::{Fields, ObjectKey},
    operations::Owner,
    plan::{
        rollout::placement::{self, ClusterRelation},
        stored::own_kinds::{self, API_VERSION},
        tenant,
        values::{OwnValues, merge},
    },
    text::suggest,
};

/// The values of an Addon or a Sync, as far as the files show them.
pub(super) struct KnownValues {
    pub own: OwnValues,
    /// Whether these are exactly the values on every cluster.
    pub is_complete: bool,
}

pub(super) struct References<'a> {
    /// The keys of all objects, even those with mistakes.
    keys: &'a [ObjectKey],
    declared: DeclaredSet,
    /// The offerings in the files, and the bundled ones that they do not replace.
    catalog: Vec<Offering>,
}

impl<'a> References<'a> {
    pub fn new<'b>(keys: &'a [ObjectKey], valid: impl IntoIterator<Item = &'b Declared>) -> Self {
        let mut declared = DeclaredSet::default();
        valid.into_iter().for_each(|one| declared.add(one));
        let mut bundled: Vec<Offering> =
            embedded::offerings().iter().filter_map(|one| own_kinds::parse(one).ok()).collect();
        bundled.retain(|one| !keys.contains(&ObjectKey::new(API_VERSION, "Offering", None, &one.name_any())));
        Self { keys, catalog: overridden(&bundled, &declared.offerings), declared }
    }

    pub fn catalog(&self) -> Vec<&Offering> {
        self.catalog.iter().collect()
    }

    pub fn syncs_in(&self, namespace: &str) -> Vec<&SyncObject> {
        self.declared
            .syncs
            .iter()
            .filter(|one| one.metadata.namespace.as_deref() == Some(namespace))
            .collect()
    }

    /// Merges the owner's values as `delivery::values::gather` does. Secrets are not read even if they are in the
    /// files, because a finding may quote a value.
    pub fn values_of(&self, owner: &impl Owner) -> Result<KnownValues, values::Error> {
        let user_values = owner.user_values();
        let namespace = owner.namespace().unwrap_or_default();
        let mut own = OwnValues::default();
        let mut is_complete = user_values.overrides.is_empty() && !user_values.values.json().contains("${");
        for source in &user_values.values_from {
            let config_map = self.declared.config_maps.iter().find(|one| {
                source.kind == ValuesKind::ConfigMap
                    && (one.text("/metadata/namespace"), one.text("/metadata/name"))
                        == (&namespace, &source.name)
            });
            let read = match config_map.map(|config_map| values_in(source, config_map)).transpose() {
                Err(values::Error::NoKey { .. }) if source.optional => continue,
                read => read?,
            };
            is_complete &= read.is_some();
            add_source(&mut own, source, read);
        }
        merge(&mut own.tree, &user_values.values.parse());
        user_values.overrides.iter().for_each(|one| merge(&mut own.tree, &one.values.parse()));
        Ok(KnownValues { own, is_complete })
    }

    /// Fails if the files have the Addon's Tenant, and it does not allow the Addon on one of its clusters.
    pub fn require_allowed(&self, addon: &Addon, package: &Package, own: &OwnValues) -> Result<(), String> {
        let namespace = addon.namespace().unwrap_or_default();
        let Some(tenant) = named(&self.declared.tenants, &namespace) else { return Ok(()) };
        let delivery_spec = &addon.spec.delivery_spec;
        let by_default = (delivery_spec.clusters == Placement::default()).then_some(LOCAL);
        for cluster in delivery_spec.clusters.names.iter().map(String::as_str).chain(by_default) {
            let mut spec = placement::installation(addon, cluster, ClusterRelation::Selected, package, None);
            // On `local`, a tenant's default is its own namespace.
            spec.target_namespace = delivery_spec.target_namespace.clone().unwrap_or(namespace.clone());
            tenant::admit(tenant, &spec, own).map_err(|refusal| refusal.to_string())?;
        }
        Ok(())
    }

    /// Returns a finding for each name in the object that seems to refer to nothing.
    pub fn check(&self, declared: &Declared) -> Vec<Finding> {
        let found: Vec<_> = match declared {
            Declared::Offering(offering) => {
                offering.spec.rules.depends_on.iter().map(|name| self.dependency(None, name)).collect()
            }
            Declared::Addon(addon) => {
                self.clusters_of(&**addon).into_iter().chain([self.offering(&addon.spec.offering)]).collect()
            }
            Declared::Sync(sync) => {
                let namespace = sync.metadata.namespace.as_deref();
                let dependencies = sync.spec.depends_on.iter().map(|name| self.dependency(namespace, name));
                dependencies.chain(self.clusters_of(&**sync)).collect()
            }
            Declared::Tenant(tenant) => offerings_named_by(tenant).map(|name| self.offering(name)).collect(),
            Declared::Application(application) => {
                let namespace = application.metadata.namespace.as_deref();
                let spec = &application.spec;
                let addons = spec.addons.iter().map(|name| self.sibling("Addon", namespace, name));
                let syncs = spec.syncs.iter().map(|name| self.sibling("Sync", namespace, name));
                addons.chain(syncs).chain([self.sibling("Cluster", namespace, spec.cluster())]).collect()
            }
            Declared::Cluster(_) | Declared::ConfigMap(_) | Declared::Other => Vec::new(),
        };
        found.into_iter().flatten().collect()
    }

    fn names(&self, kind: &str, namespace: Option<&str>) -> Vec<&'a str> {
        let is_match = |key: &&ObjectKey| key.kind == kind && key.namespace.as_deref() == namespace;
        self.keys.iter().filter(is_match).map(|key| key.name.as_str()).collect()
    }

    fn offering(&self, name: &str) -> Option<Finding> {
        let in_catalog = self.catalog.iter().filter_map(|one| one.metadata.name.as_deref());
        let in_files = self.names("Offering", None);
        let known: Vec<_> = in_catalog.chain(in_files.iter().copied()).collect();
        if known.contains(&name) {
            return None;
        }
        Some(match suggest::nearest(name, known) {
            Some(meant) if in_files.contains(&meant) => Finding::Error(format!(
                "there is no offering `{name}`; did you mean `{meant}`? If not, lint its file too"
            )),
            // A provider's own offering may have a name that is close to a bundled one.
            meant => Finding::Warning(format!(
                "the offering `{name}` is neither in these files nor bundled, so nothing was checked against it{}",
                meant.map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default()
            )),
        })
    }

    fn dependency(&self, namespace: Option<&str>, name: &str) -> Option<Finding> {
        match name.strip_prefix("sync/") {
            Some(sync) => self.sibling("Sync", namespace, sync),
            None => self.offering(name),
        }
    }

    fn clusters_of(&self, owner: &impl Owner) -> Vec<Option<Finding>> {
        let names = &owner.delivery_spec().clusters.names;
        names.iter().map(|name| self.sibling("Cluster", owner.meta().namespace.as_deref(), name)).collect()
    }

    /// Only warns, because names such as `eu-1` and `eu-2` are close without either being a typo.
    fn sibling(&self, kind: &str, namespace: Option<&str>, name: &str) -> Option<Finding> {
        let mut known = self.names(kind, namespace);
        known.extend((kind == "Cluster").then_some(LOCAL));
        if known.contains(&name) {
            return None;
        }
        let meant = suggest::nearest(name, known)?;
        Some(Finding::Warning(format!("the {kind} `{name}` is not in these files; did you mean `{meant}`?")))
    }
}

pub(super) fn offerings_named_by(tenant: &Tenant) -> impl Iterator<Item = &String> {
    let spec = &tenant.spec;
    spec.offerings.iter().flatten().chain(&spec.local_offerings).chain(&spec.grants)
}
