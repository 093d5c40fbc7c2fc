//! Plan ids, which ensure that an action does exactly what the user reviewed.
//!
//! An action computes what it would do, and a digest of that is the plan's id. A dry run only reports the id.
//! The real run computes it again from the object that it is about to write, and stops if the caller
//! confirmed a different id.

use std::{collections::BTreeMap, fmt, str::FromStr};

use anyhow::Result;
use kube::ResourceExt;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;

use super::{Owner, Scope};
use crate::{
    api::{Cluster, Package, Placement},
    crypto::digest::Digest,
    manifest::ObjectKey,
    plan::rollout::placement,
};

/// A short digest of what an action would do.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PlanId(String);

/// The error for an action whose plan is no longer the one that the caller confirmed.
#[derive(Debug, thiserror::Error)]
#[error(
    "nothing was changed; the plan {0} is out of date, because something has changed since it was shown\n\
     Review the plan again, and confirm the new one."
)]
pub struct StalePlan(pub PlanId);

impl PlanId {
    const DIGITS: usize = 16;
    pub const PATTERN: &str = "^[0-9a-f]{16}$";

    /// Returns the id of the plan that `facts` describe. The same plan must always give the same facts. They
    /// must not include secret values, because anyone who sees the id could test guesses against it.
    pub fn of(facts: &impl Serialize) -> Self {
        let mut facts = json!(facts);
        facts.sort_all_objects();
        let mut digits = Digest::of(facts.to_string()).short();
        digits.truncate(Self::DIGITS);
        Self(digits)
    }

    /// Fails if the caller confirmed a different plan. Confirming a plan is optional.
    pub fn require(&self, confirmed: Option<&Self>) -> Result<(), StalePlan> {
        match confirmed {
            Some(confirmed) if confirmed != self => Err(StalePlan(confirmed.clone())),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for PlanId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromStr for PlanId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() == Self::DIGITS && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')) {
            return Ok(Self(text.into()));
        }
        Err(format!("the id of a plan is {} hexadecimal digits, as printed by a dry run", Self::DIGITS))
    }
}

/// The plan that one request confirms, if any, and the plan that the action computed for it.
#[derive(Default)]
pub struct PlanCheck {
    confirmed: Option<PlanId>,
    computed: Mutex<Option<PlanId>>,
}

impl PlanCheck {
    pub fn confirming(confirmed: Option<PlanId>) -> Self {
        Self { confirmed, computed: Mutex::default() }
    }

    pub fn is_confirming(&self) -> bool {
        self.confirmed.is_some()
    }

    /// Records the computed plan, and fails if the caller confirmed a different one. Call this before the
    /// first write.
    pub fn check(&self, computed: PlanId) -> Result<(), StalePlan> {
        computed.require(self.confirmed.as_ref())?;
        *self.computed.lock() = Some(computed);
        Ok(())
    }

    /// Returns the computed plan, or `None` if the action has no plan.
    pub fn computed(&self) -> Option<PlanId> {
        self.computed.lock().clone()
    }
}

impl Scope {
    /// Returns the id of the plan that gives the `stored` owner the spec of `proposed`, which resolves to
    /// `package`. A diff, a dry run and the change itself all compute the same id.
    pub async fn plan_of_change<P: Owner>(
        &self,
        stored: &P,
        proposed: &P,
        package: Option<&Package>,
    ) -> Result<PlanId> {
        let mut source_versions = Vec::new();
        for source in &proposed.user_values().values_from {
            let key = ObjectKey::core(source.kind.name(), Some(&self.namespace), &source.name);
            let object = self.api().get_metadata(&key).await?.unwrap_or_default();
            source_versions.push(object["metadata"]["resourceVersion"].clone());
        }
        let enrolled = self.all::<Cluster>().await?;
        let placements = [stored, proposed].map(|owner| &owner.delivery_spec().clusters);
        Ok(PlanId::of(&json!({
            "uid": stored.uid(),
            "generation": stored.meta().generation,
            "spec": json!(proposed)["spec"],
            "package": package,
            "valuesFrom": source_versions,
            "clusters": affected_clusters(placements, &enrolled),
        })))
    }
}

/// Returns the clusters that are selected before or after a change, with the labels that decide their waves and
/// values. Other clusters are left out, because in a large fleet one of them is always being enrolled or
/// labelled, and no plan would stay valid for long enough to be reviewed.
fn affected_clusters<'a>(
    placements: [&Placement; 2],
    enrolled: &'a [Cluster],
) -> BTreeMap<String, &'a BTreeMap<String, String>> {
    let enrolled = Vec::from_iter(enrolled);
    // An invalid selector delivers to no cluster.
    let targets = placements.map(|placement| placement::targets(placement, &enrolled).unwrap_or_default());
    let labelled = enrolled.into_iter().map(|cluster| (cluster.name_any(), cluster.labels()));
    labelled.filter(|(name, _)| targets.iter().any(|targets| targets.clusters.contains(name))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_another_plan_than_the_confirmed_one_is_refused() {
        let shown = PlanId::of(&json!({"version": "1.0.0"}));
        let other = PlanId::of(&json!({"version": "2.0.0"}));
        let confirming = PlanCheck::confirming(shown.to_string().parse().ok());
        assert!(confirming.check(shown).is_ok());
        assert!(confirming.check(other.clone()).is_err());
        assert!(PlanCheck::default().check(other).is_ok());
    }

    #[test]
    fn a_plan_depends_on_the_clusters_that_lose_or_get_the_change_and_on_no_other() {
        let enrolled = [("leaving", "old"), ("joining", "new"), ("apart", "other")].map(|(name, ring)| {
            let mut cluster = Cluster::new(name, Default::default());
            cluster.labels_mut().insert("ring".into(), ring.into());
            cluster
        });
        let [before, after] = ["old", "new"].map(|ring| {
            serde_json::from_value(json!({"selector": {"matchLabels": {"ring": ring}}})).unwrap()
        });
        assert_eq!(
            json!(affected_clusters([&before, &after], &enrolled)),
            json!({"joining": {"ring": "new"}, "leaving": {"ring": "old"}})
        );
    }

    #[test]
    fn a_missing_id_in_a_script_is_not_taken_for_no_plan() {
        for text in ["", "null", "0123456789abcde", "0123456789ABCDEF"] {
            assert!(text.parse::<PlanId>().is_err(), "{text}");
        }
    }
}
