//! From an Addon and all around it to the Installations that should exist.

use std::{collections::BTreeSet, time::Duration};

use kube::ResourceExt;

use super::{
    outcome::Outcome,
    placement::{self, Tie},
    resolve::{self, Resolution},
    summary,
    values::Tree,
};
use crate::api::{
    Addon, Cluster, DeletionPolicy, Goal, Installation, InstallationSpec, Management, Offering, Reported,
    Wishes,
};

pub struct Seen<'a> {
    pub catalog: Vec<&'a Offering>,
    /// Those in the Addon's namespace.
    pub clusters: Vec<&'a Cluster>,
    /// Those that bear the Addon's name, even if an earlier Addon made them.
    pub installations: &'a [Installation],
    /// The tenant's values, or why they cannot be had.
    pub values: Result<Tree, Outcome>,
    /// Whether the namespace or one of Moorage's CRDs is being deleted.
    pub swept: bool,
    pub restricted: bool,
}

#[derive(Debug, PartialEq)]
pub enum Step<'a> {
    Keep(&'a Installation),
    Create(InstallationSpec),
    Update(&'a Installation, InstallationSpec),
    Delete(&'a Installation),
}

pub struct Plan<'a> {
    pub steps: Vec<Step<'a>>,
    pub resolution: Option<Resolution>,
    /// What is wrong with the Addon itself.
    pub trouble: Option<Outcome>,
}

/// A spec that cannot be resolved changes nothing that runs, and never stands in the way of leaving.
pub fn decide<'a>(addon: &Addon, seen: &Seen<'a>) -> Plan<'a> {
    let (own, inherited): (Vec<_>, Vec<_>) =
        seen.installations.iter().partition(|one| addon.uid().as_ref() == Some(&one.spec.owner.uid));
    let installed = resolve::installed(own.iter().copied());
    let resolved = seen
        .values
        .clone()
        .and_then(|values| Ok(resolve::resolve(&addon.spec, &seen.catalog, &values, installed)?));
    let targets = placement::targets(&addon.spec.clusters, &seen.clusters);
    let chosen = targets.as_ref().ok().map(|targets| &targets.clusters);

    let resolution = resolved.as_ref().ok();
    // A name that matches nothing may be a slip for the very cluster that now looks left out.
    let is_doubtful = addon.spec.deletion_policy == DeletionPolicy::Uninstall
        && targets.as_ref().is_ok_and(|targets| !targets.missing.is_empty());
    let kept = chosen.filter(|_| !is_doubtful);
    let mut steps: Vec<_> =
        own.iter().map(|one| revise(addon, one, tie(addon, one, kept, seen), resolution)).collect();
    let is_new = |cluster: &&String| {
        !addon.is_deleting() && !seen.installations.iter().any(|one| one.spec.cluster == **cluster)
    };
    let new = chosen.into_iter().flatten().filter(is_new);
    let specs = new.filter_map(|cluster| {
        Some(placement::installation(addon, cluster, Tie::Wanted, &resolution?.package, None))
    });
    steps.extend(specs.filter(|spec| spec.goal == Goal::Managed).map(Step::Create));

    let enrolled: Vec<_> = seen.clusters.iter().map(|cluster| cluster.name_any()).collect();
    let missing = targets.as_ref().ok().and_then(|targets| targets.missing.first());
    let trouble = (resolved.as_ref().err().or(targets.as_ref().err()).cloned())
        .or_else(|| missing.map(|name| summary::missing_cluster(name, &enrolled, seen.restricted)))
        .or_else(|| inherited.first().map(|one| predecessor(one)));
    let is_leaving = addon.is_deleting() || addon.spec.management == Management::Unmanaged;
    Plan { steps, resolution: resolved.ok(), trouble: trouble.filter(|_| !is_leaving) }
}

/// `chosen` is unknown while the choice has a mistake in it, and then no cluster counts as left out.
fn tie(
    addon: &Addon,
    installation: &Installation,
    chosen: Option<&BTreeSet<String>>,
    seen: &Seen<'_>,
) -> Tie {
    let name = &installation.spec.cluster;
    let is_enrolled =
        seen.clusters.iter().any(|cluster| cluster.name_any() == *name && !cluster.is_deleting());
    match (seen.swept || !is_enrolled, addon.is_deleting()) {
        (true, _) => Tie::SweptAway,
        (_, true) => Tie::Deleted,
        _ if chosen.is_none_or(|chosen| chosen.contains(name)) => Tie::Wanted,
        _ => Tie::LeftOut,
    }
}

fn revise<'a>(
    addon: &Addon,
    installation: &'a Installation,
    tie: Tie,
    resolution: Option<&Resolution>,
) -> Step<'a> {
    if tie != Tie::Wanted && installation.is_finished() {
        return if installation.is_deleting() {
            Step::Keep(installation)
        } else {
            Step::Delete(installation)
        };
    }
    let old = &installation.spec;
    let goal = placement::goal(&addon.spec, &old.cluster, tie);
    let spec = match resolution.filter(|_| matches!(goal, Goal::Managed | Goal::Paused)) {
        Some(resolution) => placement::installation(addon, &old.cluster, tie, &resolution.package, Some(old)),
        None => {
            let Wishes { allow_deleting, timeout, .. } = addon.spec.wishes.clone();
            InstallationSpec {
                goal,
                wishes: Wishes { allow_deleting, timeout, ..old.wishes.clone() },
                ..old.clone()
            }
        }
    };
    if spec == *old { Step::Keep(installation) } else { Step::Update(installation, spec) }
}

fn predecessor(installation: &Installation) -> Outcome {
    let message =
        format!("an earlier Addon of this name is still letting go of {}", installation.spec.cluster);
    Outcome::pending("WaitingForPredecessor", message, Duration::from_mins(10))
        .then("See `moorage problems`.")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{api::Phase, plan::fixtures::from_yaml};

    fn addon(metadata: &str, spec: &str) -> Addon {
        from_yaml(&format!("{{metadata: {{name: a, uid: u, {metadata}}}, spec: {{offering: o, {spec}}}}}"))
    }

    /// The goals after planning, given that the Addon was on `one` and `two`, and the Addon's own trouble.
    fn goals(addon: &Addon, enrolled: &[&str], swept: bool) -> (Vec<Goal>, Option<Phase>) {
        let offering: Offering = from_yaml(
            "{metadata: {name: o}, spec: {versions: [{version: '1', chart: {url: 'bundle://o'}}]}}",
        );
        let clusters: Vec<Cluster> = ["one", "two"].map(|name| Cluster::new(name, Default::default())).into();
        let mut seen = Seen {
            catalog: vec![&offering],
            clusters: clusters.iter().collect(),
            installations: &[],
            values: Ok(Tree::new()),
            swept: false,
            restricted: false,
        };
        let created = |step| match step {
            Step::Create(spec) => Installation::new("i", spec),
            other => panic!("{other:?}"),
        };
        let first = self::addon("", "clusters: {names: [one, two]}");
        let installations: Vec<_> = decide(&first, &seen).steps.into_iter().map(created).collect();
        (seen.installations, seen.swept) = (&installations, swept);
        assert!(
            swept || decide(&first, &seen).steps.iter().all(|step| matches!(step, Step::Keep(_))),
            "it must settle"
        );
        seen.clusters.retain(|cluster| enrolled.contains(&cluster.name_any().as_str()));
        let plan = decide(addon, &seen);
        let goal = |step: &Step<'_>| match step {
            Step::Keep(kept) => kept.spec.goal,
            Step::Update(_, spec) => spec.goal,
            other => panic!("{other:?}"),
        };
        (plan.steps.iter().map(goal).collect(), plan.trouble.map(|trouble| trouble.phase))
    }

    #[test]
    fn only_a_deliberate_removal_uninstalls() {
        use Goal::*;
        let (both, deleted) = (&["one", "two"][..], "deletionTimestamp: '2026-01-01T00:00:00Z'");
        let broken_selector = "clusters: {selector: {matchExpressions: [{key: a, operator: Near}]}}";
        for (metadata, spec, enrolled, swept, expected) in [
            ("", "clusters: {names: [one]}", both, false, ([Managed, Uninstalled], None)),
            (deleted, "clusters: {names: [one, two]}", both, false, ([Uninstalled, Uninstalled], None)),
            (deleted, "clusters: {names: [one, two]}", both, true, ([Released, Released], None)),
            (
                "",
                "clusters: {names: [one, two]}",
                &["one"],
                false,
                ([Managed, Released], Some(Phase::Pending)),
            ),
            ("", "clusters: {names: [one, twoo]}", both, false, ([Managed, Managed], Some(Phase::Pending))),
            ("", broken_selector, both, false, ([Managed, Managed], Some(Phase::Failed))),
            (
                "",
                "version: '9', clusters: {names: [one, two]}",
                both,
                false,
                ([Managed, Managed], Some(Phase::Failed)),
            ),
            ("", "version: '9', management: Unmanaged", both, false, ([Released, Released], None)),
        ] {
            let addon = addon(metadata, &format!("deletionPolicy: Uninstall, {spec}"));
            assert_eq!(
                goals(&addon, enrolled, swept),
                (expected.0.to_vec(), expected.1),
                "{metadata} {spec}"
            );
        }
    }
}
