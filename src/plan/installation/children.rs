//! Decides what an Installation's children mean for its status. A child is a delivered object of one of
//! Moorage's own kinds, such as an Addon in a Sync's repository.
//!
//! A child has its own rollout, deadlines and rollback. So its health never decides the parent's attempt, and
//! only shows in the parent's report. `delivery::children` keeps children out of the parent's rollback.

use std::{collections::HashSet, time::Duration};

use kube::{Resource, ResourceExt, api::ObjectMeta};

use crate::{
    api::{Application, Reason, SyncObject},
    manifest::{
        ObjectKey,
        readiness::{Cause, Readiness},
    },
    plan::{application, outcome::Outcome, ownership::holder::Holder, sync::dependency_name},
    text::truncated_list,
};

/// How long a parent waits for a child. A child fails at its own deadlines long before, unless no controller
/// is running for it.
const TIMEOUT: Duration = Duration::from_hours(24);
/// The waits that a rollout policy asks for. They can last for days, and say nothing about health.
const PLANNED_WAITS: [Reason; 8] = [
    Reason::ChannelHalted,
    Reason::RemovalPending,
    Reason::Soaking,
    Reason::WaitingForApplication,
    Reason::WaitingForApproval,
    Reason::WaitingForConfirmation,
    Reason::WaitingForWave,
    Reason::WaitingForWindow,
];

/// Returns whether a delivered object is of one of Moorage's own kinds.
pub fn is_child(key: &ObjectKey) -> bool {
    key.group_kind().0 == "moorage.dev"
}

/// Returns the notice that a rollback has left these objects' children alone, if there are any.
pub fn rollback_notice(objects: &[ObjectKey]) -> Option<String> {
    let children: Vec<_> = objects.iter().filter(|key| is_child(key)).collect();
    (!children.is_empty()).then(|| format!("not rolled back with the Sync: {}", truncated_list(&children, 3)))
}

/// The combined state of an Installation's children.
#[derive(Debug, Default, PartialEq)]
pub struct Children {
    /// What to report in place of Ready, if a child has failed or is still changing.
    pub blocker: Option<Outcome>,
    /// The children whose rollouts continue without the parent waiting for them.
    pub rolling_out: Vec<ObjectKey>,
}

impl Children {
    /// Summarises the children that are not ready. A failure takes precedence over a wait.
    pub fn of(unready: Vec<(ObjectKey, Readiness)>) -> Self {
        let mut failed = Vec::new();
        let mut changing = Vec::new();
        let mut rolling_out = Vec::new();
        for (key, readiness) in unready {
            match readiness {
                Readiness::Current => {}
                Readiness::Failed(cause) => failed.push((key, cause.message)),
                Readiness::InProgress(cause) if is_planned(&key, &cause) => rolling_out.push(key),
                Readiness::InProgress(cause) => changing.push((key, cause.message)),
                Readiness::Terminating => changing.push((key, "it is being deleted".into())),
            }
        }
        let failure = describe(&failed).map(|(message, see)| {
            Outcome::failed(Reason::ChildFailed, message)
                .with_next_step(format!("Correct it in the source; see `{see}`."))
        });
        let wait = describe(&changing).map(|(message, see)| {
            Outcome::progressing(Reason::WaitingForChildren, message, TIMEOUT)
                .with_next_step(format!("Let it finish; see `{see}`."))
        });
        Self { blocker: failure.or(wait), rolling_out }
    }

    /// Returns the text to append to the message of a parent that is Ready.
    pub fn suffix(&self) -> String {
        match self.rolling_out.as_slice() {
            [] => String::new(),
            keys => format!("; still rolling out: {}", truncated_list(keys, 3)),
        }
    }
}

/// Returns whether the child waits because its policy says so. An Offering's rollout always does, since it
/// follows the waves and windows of every tenant.
fn is_planned(key: &ObjectKey, cause: &Cause) -> bool {
    key.kind == "Offering"
        || Reason::parse(&cause.reason).is_some_and(|reason| PLANNED_WAITS.contains(&reason))
}

/// Returns a message that quotes the first child and names the others, and the command that shows the first.
fn describe(children: &[(ObjectKey, String)]) -> Option<(String, String)> {
    let ((key, message), others) = children.split_first()?;
    let others: Vec<_> = others.iter().map(|(key, _)| key).collect();
    let also =
        if others.is_empty() { String::new() } else { format!(" (also {})", truncated_list(&others, 3)) };
    let command = match (key.kind.as_str(), &key.namespace) {
        ("Addon" | "Sync", Some(namespace)) => {
            format!("moorage {} show {} -n {namespace}", key.kind.to_lowercase(), key.name)
        }
        _ => "moorage problems".into(),
    };
    Some((format!("{key}: {}{also}", message.trim_end_matches('.')), command))
}

/// Returns `sync` and everything that waits for it, directly or not: the Sync that holds it, the Syncs that
/// depend on it, and the Applications that it is a member of. If `sync` waited for one of these in turn,
/// neither would ever be Ready, and each would quote the other's message.
pub fn waiting_for(
    sync: &SyncObject,
    syncs: &[&SyncObject],
    applications: &[&Application],
) -> HashSet<ObjectKey> {
    let holds = |holder: &SyncObject, held: &ObjectMeta| {
        Holder::of(held).is_some_and(|named| named.key() == key_of(holder))
    };
    let mut found = HashSet::from([key_of(sync)]);
    let mut pending = vec![sync];
    while let Some(awaited) = pending.pop() {
        let including: Vec<_> =
            applications.iter().filter(|one| application::includes(one, awaited)).collect();
        found.extend(including.iter().map(|one| key_of(**one)));
        let name = dependency_name(&awaited.name_any());
        let waits = |other: &&&SyncObject| {
            holds(other, &awaited.metadata)
                || other.spec.depends_on.contains(&name)
                || including.iter().any(|one| holds(other, &one.metadata))
        };
        pending.extend(syncs.iter().filter(waits).filter(|other| found.insert(key_of(**other))).copied());
    }
    found
}

fn key_of<K: Resource<DynamicType = ()>>(object: &K) -> ObjectKey {
    ObjectKey::new(&K::api_version(&()), &K::kind(&()), object.namespace().as_deref(), &object.name_any())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    fn child(kind: &str, name: &str, reason: &str) -> (ObjectKey, Readiness) {
        let cause = Cause { reason: reason.into(), message: "why".into() };
        let readiness = match reason {
            "RolledBack" | "Halted" => Readiness::Failed(cause),
            _ => Readiness::InProgress(cause),
        };
        (ObjectKey::new("moorage.dev/v1alpha1", kind, (kind != "Offering").then_some("n"), name), readiness)
    }

    #[test]
    fn a_parent_reports_failures_and_waits_only_for_changes_that_are_under_way() {
        let upgrading = || child("Addon", "a", "Upgrading");
        let failed = |name| child("Addon", name, "RolledBack");
        for (unready, expected) in [
            (vec![], ""),
            (vec![upgrading()], "WaitingForChildren Addon n/a: why"),
            (vec![upgrading(), failed("b"), failed("c")], "ChildFailed Addon n/b: why (also Addon n/c)"),
            (vec![child("Addon", "a", "WaitingForApproval")], "; still rolling out: Addon n/a"),
            (vec![child("Sync", "a", "WaitingForWindow")], "; still rolling out: Sync n/a"),
            (vec![child("Offering", "a", "NotObserved")], "; still rolling out: Offering a"),
        ] {
            let children = Children::of(unready);
            let blocker = children.blocker.as_ref().map(|one| format!("{} {}", one.reason, one.message));
            assert_eq!(blocker.unwrap_or(children.suffix()), expected);
        }
    }

    #[test]
    fn everything_that_waits_for_a_sync_is_found_even_in_a_circle() {
        let metadata = |name: &str, holder: &str| {
            format!(
                "metadata: {{name: {name}, namespace: ns, labels: {{moorage.dev/holder: i, \
                 moorage.dev/held-by: Sync.{holder}, moorage.dev/held-in: ns}}}}"
            )
        };
        let sync = |name, holder, needs: &str| -> SyncObject {
            from_yaml(&format!(
                "{{{}, spec: {{source: {{inline: []}}, dependsOn: [{needs}]}}}}",
                metadata(name, holder)
            ))
        };
        let syncs = [
            sync("root", "root", ""),
            sync("child", "root", ""),
            sync("later", "root", "sync/root"),
            sync("last", "root", "sync/later"),
            sync("a", "b", ""),
            sync("b", "a", ""),
        ];
        let application: Application =
            from_yaml(&format!("{{{}, spec: {{syncs: [a]}}}}", metadata("shop", "a")));
        for (index, expected) in [(0, "last later root"), (1, "child last later root"), (4, "a b shop")] {
            let found = waiting_for(&syncs[index], &syncs.each_ref(), &[&application]);
            let mut names: Vec<_> = found.into_iter().map(|key| key.name).collect();
            names.sort();
            assert_eq!(names.join(" "), expected);
        }
    }
}
