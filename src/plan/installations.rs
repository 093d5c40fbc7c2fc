//! From an Addon or a Sync, and all around it, to the Installations that should exist.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use kube::ResourceExt;

use super::{
    outcome::Outcome,
    placement::{self, Tie},
    rollout::{self, Course},
    summary,
};
use crate::{
    api::{
        Application, Cluster, DeletionPolicy, Goal, Installation, InstallationSpec, Management, OfferingSpec,
        Package, Phase, Placed, Reported, RolloutState, Spread, Wishes,
    },
    support::text::some_of,
};

#[derive(Default)]
pub struct Seen<'a> {
    /// Those in the owner's namespace.
    pub clusters: Vec<&'a Cluster>,
    /// Those that bear the owner's name, even if an earlier object of that name made them.
    pub installations: &'a [Installation],
    /// Whether the namespace or one of Moorage's CRDs is being deleted.
    pub swept: bool,
    pub restricted: bool,
    /// An Addon's, for the versions on the way to the wanted one.
    pub offering: Option<&'a OfferingSpec>,
    /// Stands for what `valuesFrom` holds, if changes to that are to go in waves.
    pub values_digest: Option<String>,
    /// Those of the namespace, whose `before` checks may hold a rollout up.
    pub applications: Vec<&'a Application>,
    pub now: Timestamp,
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
    /// What is wrong with the owner itself.
    pub trouble: Option<Outcome>,
    /// None while nothing can be rolled out.
    pub course: Option<Course>,
}

impl Plan<'_> {
    /// The owner's status, given its Installations as they are after the steps, and any trouble with taking those.
    pub fn sum_up(
        &self,
        owner: &impl Placed,
        setback: Option<Outcome>,
        installations: &[Installation],
    ) -> (Outcome, Spread) {
        let course = self.course.as_ref();
        let troubles = [self.trouble.clone(), setback, course.and_then(|course| course.obstacle.clone())];
        let own = troubles.into_iter().flatten().min_by_key(|trouble| trouble.phase != Phase::Failed);
        let is_heard =
            |one: &&Installation| course.is_none_or(|course| !course.bystanders.contains(&one.spec.cluster));
        let mut outcome = summary::summarise(
            owner.stance().management,
            own,
            &installations.iter().filter(is_heard).collect::<Vec<_>>(),
        );
        let held = course.map(|course| course.held.as_slice()).unwrap_or_default();
        if !held.is_empty() && course.is_some_and(|course| course.rollout.state == RolloutState::Halted) {
            outcome.message += &format!("; the rollout is halted before {}", some_of(held, 3));
        }
        let mut spread = summary::spread(installations, held);
        (spread.rollout, spread.history) = match course {
            Some(course) => (Some(course.rollout.clone()), course.history.clone()),
            None => owner.spread().map(|old| (old.rollout.clone(), old.history.clone())).unwrap_or_default(),
        };
        (outcome, spread)
    }
}

pub fn is_own(owner: &impl Placed, installation: &Installation) -> bool {
    owner.lineage() == installation.spec.owner.uid
}

/// A package that cannot be had changes nothing that runs, and never stands in the way of leaving.
pub fn decide<'a>(owner: &impl Placed, package: Result<&Package, &Outcome>, seen: &Seen<'a>) -> Plan<'a> {
    let stance = owner.stance();
    let (own, inherited): (Vec<_>, Vec<_>) = seen.installations.iter().partition(|one| is_own(owner, one));
    let targets = placement::targets(&stance.clusters, &seen.clusters);
    let chosen = targets.as_ref().ok().map(|targets| &targets.clusters);
    let missing = targets.as_ref().ok().and_then(|targets| targets.missing.first());

    // A name that matches nothing may be a slip for the very cluster that now looks left out.
    let kept = chosen.filter(|_| missing.is_none() || stance.deletion_policy == DeletionPolicy::Release);
    let is_leaving = owner.is_deleting() || stance.management == Management::Unmanaged;
    let is_ours_to_change = |name: &str| {
        chosen.is_some_and(|chosen| chosen.contains(name))
            && placement::goal(stance, name, Tie::Wanted) == Goal::Managed
            && !inherited.iter().any(|one| one.spec.cluster == name)
    };
    let existing = |name: &str| own.iter().copied().find(|one| one.spec.cluster == name);
    let wanted = seen.clusters.iter().copied().filter(|cluster| is_ours_to_change(&cluster.name_any()));
    let mut places: Vec<_> = wanted.map(|cluster| (cluster, existing(&cluster.name_any()))).collect();
    places.sort_by_key(|(cluster, _)| &cluster.metadata.name);
    let deliverable = package.ok().filter(|_| !is_leaving && !places.is_empty());
    let (mut course, mistake) =
        match deliverable.map(|package| rollout::advance(owner, package, &places, seen)).transpose() {
            Ok(course) => (course, None),
            Err(mistake) => (None, Some(mistake)),
        };
    let mut admitted = course.as_mut().map(|course| std::mem::take(&mut course.admitted)).unwrap_or_default();
    let revised = own.iter().map(|one| {
        revise(
            owner,
            one,
            tie(owner, one, kept, seen),
            admitted.remove(&one.spec.cluster),
            seen.values_digest.as_ref(),
        )
    });
    let mut steps: Vec<_> = revised.collect();
    steps.extend(admitted.into_values().map(Step::Create));

    let enrolled: Vec<_> = seen.clusters.iter().map(|cluster| cluster.name_any()).collect();
    let trouble = (package.err().or(targets.as_ref().err()).cloned())
        .or(mistake)
        .or_else(|| missing.map(|name| summary::missing_cluster(name, &enrolled, seen.restricted)))
        .or_else(|| inherited.first().map(|one| predecessor(one)));
    Plan { steps, trouble: trouble.filter(|_| !is_leaving), course }
}

/// `chosen` is unknown while the choice has a mistake in it, and then no cluster counts as left out.
fn tie(
    owner: &impl Placed,
    installation: &Installation,
    chosen: Option<&BTreeSet<String>>,
    seen: &Seen<'_>,
) -> Tie {
    let name = &installation.spec.cluster;
    let is_enrolled =
        seen.clusters.iter().any(|cluster| cluster.name_any() == *name && !cluster.is_deleting());
    match (seen.swept || !is_enrolled, owner.is_deleting()) {
        (true, _) => Tie::SweptAway,
        (_, true) => Tie::Deleted,
        _ if chosen.is_none_or(|chosen| chosen.contains(name)) => Tie::Wanted,
        _ => Tie::LeftOut,
    }
}

fn revise<'a>(
    owner: &impl Placed,
    installation: &'a Installation,
    tie: Tie,
    admitted: Option<InstallationSpec>,
    values_digest: Option<&String>,
) -> Step<'a> {
    if tie != Tie::Wanted && installation.is_finished() {
        return if installation.is_deleting() {
            Step::Keep(installation)
        } else {
            Step::Delete(installation)
        };
    }
    let old = &installation.spec;
    let goal = placement::goal(owner.stance(), &old.cluster, tie);
    let spec = admitted.unwrap_or_else(|| with_content_kept(old, goal, owner.wishes(), values_digest));
    if spec == *old { Step::Keep(installation) } else { Step::Update(installation, spec) }
}

/// What an Installation gets when no rollout has admitted it.
fn with_content_kept(
    old: &InstallationSpec,
    goal: Goal,
    wanted: &Wishes,
    values_digest: Option<&String>,
) -> InstallationSpec {
    let Wishes { guard, abandon_resources, allow_deleting, drift, timeout, before, with_checks, .. } =
        wanted.clone();
    let mut wishes = Wishes { guard, abandon_resources, allow_deleting, drift, ..old.wishes.clone() };
    // On a cluster that stays, these would begin a new attempt at what may be a version that was rolled back.
    if !matches!(goal, Goal::Managed | Goal::Paused) {
        (wishes.timeout, wishes.before, wishes.with_checks) = (timeout, before, with_checks);
    }
    // A policy that came with this very change must hold `valuesFrom` back too.
    let first_digest = values_digest.filter(|_| wanted.values_from == old.wishes.values_from);
    let values_digest = old.values_digest.as_ref().or(first_digest).cloned();
    InstallationSpec { goal, wishes, values_digest, ..old.clone() }
}

fn predecessor(installation: &Installation) -> Outcome {
    let InstallationSpec { owner, cluster, .. } = &installation.spec;
    let message = format!("an earlier {} of this name is still letting go of {cluster}", owner.kind);
    Outcome::pending("WaitingForPredecessor", message, Duration::from_mins(10))
        .then("See `moorage problems`.")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        api::{Addon, Offering},
        plan::{fixtures::from_yaml, resolve},
    };

    fn addon(metadata: &str, spec: &str) -> Addon {
        from_yaml(&format!("{{metadata: {{name: a, uid: u, {metadata}}}, spec: {{offering: o, {spec}}}}}"))
    }

    /// The goals after planning, given that the Addon was on `one` and `two`, and the Addon's own trouble.
    fn goals(addon: &Addon, enrolled: &[&str], swept: bool) -> (Vec<Goal>, Option<Phase>) {
        let offering: Offering = from_yaml(
            "{metadata: {name: o}, spec: {versions: [{version: '1', chart: {url: 'bundle://o'}}]}}",
        );
        let package = |addon: &Addon| {
            resolve::resolve(&addon.spec, &[&offering], &Default::default(), None)
                .map(|found| found.package)
                .map_err(Outcome::from)
        };
        let clusters: Vec<Cluster> = ["one", "two"].map(|name| Cluster::new(name, Default::default())).into();
        let mut seen = Seen { clusters: clusters.iter().collect(), ..Seen::default() };
        let created = |step| match step {
            Step::Create(spec) => Installation::new("i", spec),
            other => panic!("{other:?}"),
        };
        let first = self::addon("", "clusters: {names: [one, two]}");
        let installations: Vec<_> =
            decide(&first, package(&first).as_ref(), &seen).steps.into_iter().map(created).collect();
        (seen.installations, seen.swept) = (&installations, swept);
        assert!(
            swept
                || decide(&first, package(&first).as_ref(), &seen)
                    .steps
                    .iter()
                    .all(|step| matches!(step, Step::Keep(_))),
            "it must settle"
        );
        seen.clusters.retain(|cluster| enrolled.contains(&cluster.name_any().as_str()));
        let plan = decide(addon, package(addon).as_ref(), &seen);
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
