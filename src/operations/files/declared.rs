//! Parses an object from a user's files into its kind's Rust type, and refuses what an API server would
//! refuse.

use serde_json::Value;

use crate::{
    api::{Addon, Application, Cluster, Offering, SyncObject, Tenant},
    manifest::{Fields, ObjectKey},
    plan::stored::own_kinds::{self, API_VERSION},
    text::suggest,
};

pub(super) enum Declared {
    Offering(Box<Offering>),
    Addon(Box<Addon>),
    Sync(Box<SyncObject>),
    Cluster(Box<Cluster>),
    Tenant(Box<Tenant>),
    Application(Box<Application>),
    /// A ConfigMap, which may supply values.
    ConfigMap(Value),
    /// An object of any other kind that is not Moorage's.
    Other,
}

impl Declared {
    pub fn parse(object: &Value) -> Result<Self, Vec<String>> {
        let key = ObjectKey::of(object);
        if key.group_kind() == ("", "ConfigMap") {
            return Ok(Self::ConfigMap(object.clone()));
        }
        let kinds = || own_kinds::definitions().iter().map(|one| one.kind.as_str());
        // Other projects have kinds of the same names, so only a group that looks like Moorage's is claimed.
        let (group, _) = key.api_version.split_once('/').unwrap_or((&key.api_version, ""));
        if suggest::nearest(group, ["moorage.dev", "moorage"]).is_none() {
            return Ok(Self::Other);
        }
        Ok(match object.text("/kind") {
            "Offering" => Self::Offering(Box::new(own_kinds::parse(object)?)),
            "Addon" => Self::Addon(Box::new(own_kinds::parse(object)?)),
            "Sync" => Self::Sync(Box::new(own_kinds::parse(object)?)),
            "Cluster" => Self::Cluster(Box::new(own_kinds::parse(object)?)),
            "Tenant" => Self::Tenant(Box::new(own_kinds::parse(object)?)),
            "Application" => Self::Application(Box::new(own_kinds::parse(object)?)),
            "Installation" => {
                return Err(vec!["only Moorage writes Installations; write an Addon or a Sync".into()]);
            }
            _ if key.api_version != API_VERSION && group != "moorage.dev" => Self::Other,
            kind => {
                return Err(vec![format!("Moorage has no kind `{kind}`; {}", suggest::hint(kind, kinds()))]);
            }
        })
    }
}

/// The objects of one request or one set of files, by kind.
#[derive(Default)]
pub(super) struct DeclaredSet {
    pub offerings: Vec<Offering>,
    pub addons: Vec<Addon>,
    pub syncs: Vec<SyncObject>,
    pub clusters: Vec<Cluster>,
    pub tenants: Vec<Tenant>,
    pub config_maps: Vec<Value>,
}

impl DeclaredSet {
    pub fn add(&mut self, declared: &Declared) {
        match declared {
            Declared::Offering(offering) => self.offerings.push(*offering.clone()),
            Declared::Addon(addon) => self.addons.push(*addon.clone()),
            Declared::Sync(sync) => self.syncs.push(*sync.clone()),
            Declared::Cluster(cluster) => self.clusters.push(*cluster.clone()),
            Declared::Tenant(tenant) => self.tenants.push(*tenant.clone()),
            Declared::ConfigMap(config_map) => self.config_maps.push(config_map.clone()),
            Declared::Application(_) | Declared::Other => {}
        }
    }
}

/// Returns the object of this name.
pub(super) fn named<'a, K: kube::Resource>(objects: &'a [K], name: &str) -> Option<&'a K> {
    objects.iter().find(|one| one.meta().name.as_deref() == Some(name))
}

/// Returns `stored`, with each `declared` object added or in the place of the one of its name.
pub(super) fn overridden<K: kube::ResourceExt + Clone>(stored: &[K], declared: &[K]) -> Vec<K> {
    let kept = stored.iter().filter(|one| named(declared, &one.name_any()).is_none());
    kept.chain(declared).cloned().collect()
}
