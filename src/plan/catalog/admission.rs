//! Decides whether a write of an Addon is refused before it is stored: because the Tenant does not allow it,
//! or because a value has the wrong type.
//!
//! Only what the write adds is judged. An Addon that the rules have overtaken keeps running, and can still be
//! paused, released, uninstalled and deleted. The controllers enforce the Tenant's rules again on every
//! reconcile, so whatever cannot be decided here is admitted.

use std::collections::BTreeSet;

use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Allowed, chart_values::ChartValues, parameters};
use crate::{
    api::{Addon, Cluster, Goal, Offering, OfferingSpec, Package, Reported, Tenant},
    plan::{
        addon::resolve,
        outcome::Outcome,
        rollout::placement::{self, ClusterRelation},
        tenant,
        values::{self, OwnValues, Tree, ValuePath},
    },
    text::{count, truncated_list},
};

/// The most invalid values that one refusal lists.
const MAX_VIOLATIONS_SHOWN: usize = 5;

/// Why a write is refused.
#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AddonRefusal")]
#[error("nothing was changed; {cause}\n{next_step}")]
pub struct Refusal {
    /// What is wrong.
    pub cause: String,
    /// What to do about it.
    pub next_step: String,
}

impl From<Outcome> for Refusal {
    fn from(outcome: Outcome) -> Self {
        Self { cause: outcome.message, next_step: outcome.next_step.unwrap_or_default() }
    }
}

/// An Addon, with the values that it sets on every cluster: `valuesFrom` and `values`, without the overrides.
pub struct Candidate<'a> {
    pub addon: &'a Addon,
    pub values: OwnValues,
}

impl<'a> Candidate<'a> {
    /// Takes the values from the spec alone. The value at a `targetPath` is unknown, and is taken as a null,
    /// which counts as set and fits every type.
    pub fn from_spec(addon: &'a Addon) -> Self {
        let user_values = &addon.spec.user_values;
        let mut tree = Tree::new();
        let required = user_values.values_from.iter().filter(|source| !source.optional);
        for path in required.filter_map(|source| source.target_path.as_deref()) {
            values::merge(&mut tree, &ValuePath::parse(path).tree_with(Value::Null));
        }
        values::merge(&mut tree, &user_values.values.parse());
        Self { addon, values: tree.into() }
    }

    /// Returns the clusters that the spec asks Moorage to manage, including named ones that are not enrolled.
    fn managed_clusters(&self, enrolled: &[&Cluster]) -> BTreeSet<String> {
        let delivery_spec = &self.addon.spec.delivery_spec;
        let targets = placement::targets(&delivery_spec.clusters, enrolled).unwrap_or_default();
        let is_managed = |cluster: &String| {
            let goal = placement::goal(delivery_spec, cluster, ClusterRelation::Selected);
            matches!(goal, Goal::Managed | Goal::Paused)
        };
        targets.clusters.into_iter().chain(targets.missing).filter(is_managed).collect()
    }

    fn values_on(&self, cluster: Option<&Cluster>) -> OwnValues {
        let labels = cluster.map(|cluster| cluster.labels().clone()).unwrap_or_default();
        let mut own = self.values.clone();
        for one in &self.addon.spec.user_values.overrides {
            if Selector::try_from(one.selector.clone()).is_ok_and(|selector| selector.matches(&labels)) {
                values::merge(&mut own.tree, &one.values.parse());
            }
        }
        own
    }

    /// Returns why the Installation on this cluster would fail under the tenant's rules, if it would.
    fn refusal_on(&self, cluster: &str, rules: &TenantRules<'_>) -> Option<Refusal> {
        let mut own = self.values_on(rules.clusters.iter().find(|one| one.name_any() == cluster).copied());
        let mut package = Package {
            offering: self.addon.spec.offering.clone(),
            namespace: rules.tenant.name_any(),
            ..Package::default()
        };
        match rules.offering {
            Some(offering) => package.rules = offering.rules.clone(),
            // The Offering may be applied after its Addon, and only it knows which values are custom.
            None => own = OwnValues::default(),
        }
        let installation =
            placement::installation(self.addon, cluster, ClusterRelation::Selected, &package, None);
        let outcome = match tenant::admit(rules.tenant, &installation, &own) {
            Err(refusal) => Outcome::from(&refusal),
            Ok(()) => resolve::check_custom_values(&package.rules, &own).err()?.into(),
        };
        Some(outcome.into())
    }
}

/// What decides whether a tenant may have an Addon.
pub struct TenantRules<'a> {
    pub tenant: &'a Tenant,
    /// The Addon's offering, unless the catalog does not have it.
    pub offering: Option<&'a OfferingSpec>,
    /// The Clusters in the tenant's namespace.
    pub clusters: Vec<&'a Cluster>,
}

/// The creation or update of an Addon.
pub struct Write<'a> {
    pub proposed: Candidate<'a>,
    /// The Addon that is replaced, or `None` for a new one.
    pub stored: Option<Candidate<'a>>,
}

impl Write<'_> {
    /// Fails if the write asks for something that the tenant may not have.
    pub fn check_tenant(&self, rules: &TenantRules<'_>) -> Result<(), Refusal> {
        if self.proposed.addon.is_leaving() {
            return Ok(());
        }
        let wanted = self.proposed.managed_clusters(&rules.clusters);
        let managed = self.stored.iter().flat_map(|stored| stored.managed_clusters(&rules.clusters));
        let managed: BTreeSet<_> = managed.collect();
        let changes_content = self.changes_content();
        let mut standing = Vec::new();
        for cluster in wanted.iter().filter(|cluster| changes_content || !managed.contains(*cluster)) {
            let Some(refusal) = self.proposed.refusal_on(cluster, rules) else { continue };
            let stored = self.stored.as_ref().filter(|_| managed.contains(cluster));
            if stored.and_then(|stored| stored.refusal_on(cluster, rules)).as_ref() != Some(&refusal) {
                return Err(refusal);
            }
            standing.push(refusal);
        }
        // A cluster that is refused already does not block a change for the others.
        if standing.len() == wanted.len()
            && let Some(refusal) = standing.pop()
        {
            return Err(refusal);
        }
        // A selector may match no cluster yet.
        let offering = &self.proposed.addon.spec.offering;
        if self.stored.is_none() && !Allowed::in_restricted_namespace(Some(rules.tenant), offering).anywhere()
        {
            return Err(Outcome::from(&tenant::Refusal::Offering(offering.clone())).into());
        }
        Ok(())
    }

    /// Returns whether the write changes the version, the preset or the values.
    fn changes_content(&self) -> bool {
        let Some(stored) = &self.stored else { return true };
        let old = &stored.addon.spec;
        let new = &self.proposed.addon.spec;
        old.version != new.version
            || old.channel != new.channel
            || old.accepted_version != new.accepted_version
            || old.preset != new.preset
            || old.user_values.values != new.user_values.values
            || old.user_values.values_from != new.user_values.values_from
            || old.user_values.overrides != new.user_values.overrides
    }

    /// Returns the values that the write adds or changes: first those for all clusters, then each override's.
    pub fn changed_values(&self) -> Vec<OwnValues> {
        if self.proposed.addon.is_leaving() || !self.changes_content() {
            return Vec::new();
        }
        let overrides = |candidate: &Candidate<'_>| -> Vec<Tree> {
            candidate.addon.spec.user_values.overrides.iter().map(|one| one.values.parse()).collect()
        };
        let mut common = self.proposed.values.clone();
        let mut for_some = overrides(&self.proposed);
        if let Some(stored) = &self.stored {
            remove_unchanged(&mut common.tree, &stored.values.tree);
            for old in overrides(stored) {
                for_some.iter_mut().for_each(|new| remove_unchanged(new, &old));
            }
        }
        let layers = [common].into_iter().chain(for_some.into_iter().map(OwnValues::from));
        layers.filter(|layer| !layer.tree.is_empty()).collect()
    }

    /// Returns the package whose chart will get the values, unless the catalog cannot provide it.
    pub fn package(&self, offering: &Offering) -> Option<Package> {
        let new = &self.proposed.addon.spec;
        let mut spec = new.clone();
        // An Addon that stays on its channel may be behind it, while it waits for its turn or for `--accept`.
        if let Some(Candidate { addon: old, .. }) = &self.stored
            && new.version.is_none()
            && old.spec.version.is_none()
            && old.spec.channel == new.channel
            && old.spec.accepted_version == new.accepted_version
        {
            spec.version = old.status.as_ref().and_then(|status| status.version.clone());
        }
        Some(
            resolve::resolve_now(&Addon::new("", spec), &[offering], &OwnValues::default(), []).ok()?.package,
        )
    }
}

fn remove_unchanged(new: &mut Tree, old: &Tree) {
    new.retain(|key, value| match (value, old.get(key)) {
        (Value::Object(inner), Some(Value::Object(old_inner))) => {
            remove_unchanged(inner, old_inner);
            !inner.is_empty()
        }
        (value, old_value) => old_value != Some(&*value),
    });
}

/// Fails if one of the values does not fit the offering's schemas or the chart's.
pub fn check_values(offering: &Offering, chart: &ChartValues, layers: &[OwnValues]) -> Result<(), Refusal> {
    let found = layers.iter().flat_map(|layer| parameters::violations(&offering.spec, chart, layer));
    let found = Vec::from_iter(found.collect::<BTreeSet<_>>());
    if found.is_empty() {
        return Ok(());
    }
    Err(Refusal {
        cause: truncated_list(&found, MAX_VIOLATIONS_SHOWN),
        next_step: format!(
            "Correct the values. `moorage catalog {}` describes the parameters.",
            offering.name_any()
        ),
    })
}

/// Fails if a tenant that has this many Addons may not create another. The API server enforces the quota
/// too, but only after a command has stored the new Addon's Secrets.
pub fn check_quota(tenant: &Tenant, addons: usize) -> Result<(), Refusal> {
    let limit = tenant.spec.quota.addons() as usize;
    if addons < limit {
        return Ok(());
    }
    Err(Refusal {
        cause: format!("exceeded quota: this tenant may have {}, and has {addons}", count(limit, "add-on")),
        next_step: "Uninstall one, or ask the appliance owner to raise the Tenant's `quota.addons`.".into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    fn addon(spec: &str) -> Addon {
        from_yaml(&format!("{{metadata: {{name: a, namespace: t}}, spec: {{offering: web, {spec}}}}}"))
    }

    fn offering(rest: &str) -> Offering {
        let versions =
            "[{version: '1', chart: {url: 'bundle://a'}}, {version: '2', chart: {url: 'bundle://a'}}]";
        Offering::new("web", from_yaml(&format!("{{versions: {versions}, parameters: [size], {rest}}}")))
    }

    fn write<'a>(stored: Option<&'a Addon>, proposed: &'a Addon) -> Write<'a> {
        Write { proposed: Candidate::from_spec(proposed), stored: stored.map(Candidate::from_spec) }
    }

    fn refusal(
        tenant: &str,
        offering: Option<&Offering>,
        stored: Option<&Addon>,
        proposed: &Addon,
    ) -> String {
        let clusters: Vec<Cluster> = from_yaml(
            "[{metadata: {name: local}, spec: {}}, {metadata: {name: eu, labels: {env: prod}}, spec: {}}]",
        );
        let rules = TenantRules {
            tenant: &Tenant::new("t", from_yaml(&format!("{{{tenant}}}"))),
            offering: offering.map(|offering| &offering.spec),
            clusters: clusters.iter().collect(),
        };
        write(stored, proposed).check_tenant(&rules).err().map(|refusal| refusal.cause).unwrap_or_default()
    }

    const EU: &str = "clusters: {names: [eu]}";

    #[test]
    fn a_forbidden_install_is_refused() {
        let near = "localOfferings: [web]";
        let for_prod = "overrides: [{selector: {matchLabels: {env: prod}}, values: {other: 1}}]";
        for (tenant, spec, expected) in [
            ("", EU, ""),
            ("", "clusters: {names: [later]}", ""),
            ("offerings: []", EU, "may not install web"),
            ("offerings: []", "clusters: {selector: {matchLabels: {env: none}}}", "may not install web"),
            ("", "", "may not install web on `local`"),
            ("", "management: Paused", "may not install web on `local`"),
            ("", "clusters: {selector: {}}", "may not install web on `local`"),
            (near, "values: {size: 1}", ""),
            (near, "values: {other: 1}", "and not other"),
            (near, "valuesFrom: [{kind: Secret, name: s, targetPath: other}]", "and not other"),
            (near, &format!("clusters: {{names: [local, eu]}}, {for_prod}"), ""),
            (near, "targetNamespace: default", "and not default"),
        ] {
            let cause = refusal(tenant, Some(&offering("")), None, &addon(spec));
            assert!(cause.ends_with(expected) && cause.is_empty() == expected.is_empty(), "{spec}: {cause}");
        }
        let custom = addon(&format!("{EU}, values: {{other: 1}}"));
        assert!(
            refusal("", Some(&offering("customValues: Deny")), None, &custom).ends_with("and not `other`")
        );
    }

    #[test]
    fn an_addon_may_come_before_its_offering_if_the_tenant_may_install_it() {
        let early = addon("values: {size: 1}");
        assert_eq!(refusal("localOfferings: [web]", None, None, &early), "");
        assert_ne!(refusal("", None, None, &early), "");
    }

    #[test]
    fn an_addon_that_is_no_longer_allowed_can_be_left_but_not_changed() {
        let stored = addon(EU);
        for (change, is_refused) in [
            ("management: Paused", false),
            ("management: Unmanaged, version: '2'", false),
            ("releasedFrom: [eu], guard: Remove", false),
            ("uninstalledFrom: [{cluster: eu}], deletionPolicy: Uninstall, allowDeleting: [Secret]", false),
            ("version: '2'", true),
            ("values: {size: 2}", true),
        ] {
            let cause = refusal(
                "offerings: []",
                Some(&offering("")),
                Some(&stored),
                &addon(&format!("{EU}, {change}")),
            );
            assert_eq!(!cause.is_empty(), is_refused, "{change}");
        }
        let released = addon(&format!("{EU}, management: Unmanaged"));
        assert_ne!(refusal("offerings: []", Some(&offering("")), Some(&released), &stored), "");
    }

    #[test]
    fn a_cluster_that_is_refused_already_does_not_block_the_others() {
        let both = "clusters: {names: [eu, local]}";
        let changed = addon(&format!("{both}, values: {{size: 2}}"));
        assert_eq!(refusal("", Some(&offering("")), Some(&addon(both)), &changed), "");
        assert_ne!(refusal("", Some(&offering("")), Some(&addon(EU)), &addon(both)), "");
    }

    #[test]
    fn only_values_that_the_write_changes_are_checked() {
        let offering = offering("parameterSchemas: {size: {type: integer}}");
        let in_override = "overrides: [{selector: {}, values: {size: big}}]";
        for (stored, proposed, is_refused) in [
            (None, "values: {size: big}", true),
            (None, &format!("values: {{size: 1}}, {in_override}"), true),
            (Some("values: {size: big}"), "values: {size: huge}", true),
            (Some("values: {size: big}"), "values: {size: big, other: 1}, version: '2'", false),
            (Some(in_override), &format!("values: {{size: 1}}, {in_override}"), false),
            (Some(""), "values: {size: big}, management: Unmanaged", false),
        ] {
            let layers = write(stored.map(addon).as_ref(), &addon(proposed)).changed_values();
            assert_eq!(
                check_values(&offering, &ChartValues::default(), &layers).is_err(),
                is_refused,
                "{proposed}"
            );
        }
    }

    #[test]
    fn values_are_checked_against_the_version_that_will_get_them() {
        let offering = offering("channels: {stable: '2'}");
        let mut behind = addon("");
        behind.status = Some(from_yaml("version: '1'"));
        for (proposed, expected) in
            [("values: {size: 1}", "1"), ("acceptedVersion: '2'", "2"), ("version: '2'", "2")]
        {
            assert_eq!(write(Some(&behind), &addon(proposed)).package(&offering).unwrap().version, expected);
        }
    }
}
