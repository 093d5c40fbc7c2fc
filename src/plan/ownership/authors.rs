//! Says who changed an Addon or a Sync, and what changed, for `history`. The admission webhook describes each
//! [`Edit`] of a spec, and the owner's next reconcile adds it to the status with [`extend_history`]. A rollout
//! that no edit explains is attributed to the channel, the source or the other inputs.

use jiff::Timestamp;
use serde_json::Value;

use super::{
    field_changes::{self, FieldChange},
    holder::Holder,
};
use crate::{
    api::{ChangeRecord, FIELD_MANAGER, InstallationOwner, OwnerKind, Package, Rollout},
    crypto::digest::Digest,
    plan::masking,
    text::one_line,
};

const MAX_RECORDS: usize = 20;
const MAX_FIELDS: usize = 8;
const MAX_CHARACTERS: usize = 160;
/// The fields of a spec whose text is shown. Any other text may be a password, so only its path is shown.
const PUBLIC_FIELDS: [&str; 20] = [
    "abandonedOn",
    "acceptedVersion",
    "allowDeleting",
    "allowReplacing",
    "channel",
    "clusters.names",
    "deletionPolicy",
    "dependsOn",
    "drift.mode",
    "forceVersion",
    "interval",
    "management",
    "onFailure",
    "preset",
    "releasedFrom",
    "source.git.path",
    "source.git.ref",
    "timeout",
    "version",
    "withChecks",
];

/// One write to a spec.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    /// The object's generation after the write.
    pub generation: i64,
    pub time: Timestamp,
    pub by: String,
    pub changed: Vec<String>,
}

/// Returns a digest that tells apart two writes that compete for one generation.
pub fn spec_digest(object: &Value) -> String {
    Digest::of(object["spec"].to_string()).short()
}

/// Describes how a spec has changed, without any secret value. `before` is `None` for a new object.
pub fn describe(before: Option<&Value>, after: &Value) -> Vec<String> {
    let Some(before) = before else { return vec!["created".into()] };
    let changes = field_changes::between(before, after, &["spec"]);
    let mut lines: Vec<_> = changes.iter().take(MAX_FIELDS).map(describe_field).collect();
    if changes.len() > MAX_FIELDS {
        lines.push(format!("and {} more", changes.len() - MAX_FIELDS));
    }
    lines
}

fn describe_field(FieldChange { path, before, after }: &FieldChange<'_>) -> String {
    let full_path = path.to_string();
    let name = full_path.strip_prefix("spec.").unwrap_or(&full_path);
    let is_shown = |value: &&Value| {
        PUBLIC_FIELDS.contains(&name)
            || value.is_boolean()
            || (value.is_number() && !masking::looks_secret(path, value))
    };
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let are_shown = before.iter().chain(after).all(is_shown);
    shortened(&match (before, after) {
        (_, None) => format!("{name} removed"),
        (Some(before), Some(after)) if are_shown => format!("{name}: {} -> {}", text(before), text(after)),
        (None, Some(after)) if are_shown => format!("{name}: {}", text(after)),
        (Some(_), _) => format!("{name} changed"),
        (None, _) => format!("{name} set"),
    })
}

/// Returns the text as one short line that is safe to store in a status.
pub fn shortened(text: &str) -> String {
    one_line(text).chars().take(MAX_CHARACTERS).collect()
}

/// Returns whether a write touches the fields that the object's holder applies. Moorage's other writes, such
/// as `retry`, leave those fields alone.
pub fn touches_declared_fields(before: Option<&Value>, after: &Value) -> bool {
    let before = before.unwrap_or(&Value::Null);
    field_changes::between(before, after, &["spec"])
        .iter()
        .any(|change| [before, after].iter().any(|object| field_changes::is_declared(object, &change.path)))
}

/// Names a Sync as an author. `revision` is the commit or digest that it is delivering.
pub fn sync_author(holder: &Holder, revision: Option<&str>) -> String {
    let at = revision.filter(|revision| !revision.is_empty()).map(|revision| format!(" at {revision}"));
    format!("Sync {}/{}{}", holder.namespace, holder.name, at.unwrap_or_default())
}

/// Returns the edit for a generation that the webhook did not see. `managedFields` names the tool that wrote
/// last, but not its user. `holder` is the author to name if that tool was a Sync.
pub fn unseen_edit(owner: &impl InstallationOwner, holder: Option<String>, now: Timestamp) -> Edit {
    let metadata = owner.meta();
    let writes = metadata.managed_fields.iter().flatten().filter(|entry| {
        entry.subresource.is_none()
            && entry.fields_v1.as_ref().is_some_and(|fields| fields.0.get("f:spec").is_some())
    });
    let last = writes.max_by_key(|entry| &entry.time);
    let manager = last.and_then(|entry| entry.manager.as_deref());
    let is_applied = last.is_some_and(|entry| entry.operation.as_deref() == Some("Apply"));
    let by = match (holder, manager) {
        (Some(holder), Some(FIELD_MANAGER)) if is_applied => holder,
        (_, Some(manager)) => shortened(&format!("unknown, with {manager}")),
        (_, None) => "unknown".into(),
    };
    let generation = metadata.generation.unwrap_or_default();
    let changed = vec![if generation == 1 { "created" } else { "spec changed" }.into()];
    Edit { generation, time: now, by, changed }
}

/// Returns the owner's history of changes, newest first. `edits` are those since its last status, oldest first,
/// and `rollout` is its rollout after this reconcile.
pub fn extend_history<P: InstallationOwner>(
    owner: &P,
    edits: Vec<Edit>,
    rollout: Option<&Rollout>,
    package: Option<&Package>,
) -> Vec<ChangeRecord> {
    let record = |Edit { time, by, changed, .. }| ChangeRecord { time, by, changed, rollout: None };
    let mut added: Vec<_> = edits.into_iter().map(record).collect();
    let previous = owner.rollout();
    if let Some(rollout) = rollout.filter(|new| previous.is_none_or(|old| old.number != new.number)) {
        let old_version = previous.map(|old| &old.version).filter(|old| **old != rollout.version);
        if !added.iter().any(may_begin_rollout) {
            added.push(unedited(P::KIND, rollout, old_version.is_some(), package));
        }
        if let Some(cause) = added.iter_mut().rfind(|record| may_begin_rollout(record)) {
            cause.rollout = Some(rollout.number);
            let noun = if P::KIND == OwnerKind::Sync { "revision" } else { "version" };
            if let Some(old) = old_version {
                cause.changed.retain(|line| !line.starts_with(&format!("{noun}: ")));
                cause.changed.insert(0, format!("{noun}: {old} -> {}", rollout.version));
            }
        }
    }
    let earlier = owner.fleet_status().into_iter().flat_map(|status| status.changes.iter().cloned());
    added.into_iter().rev().chain(earlier).take(MAX_RECORDS).collect()
}

/// Returns whether a change can be the cause of a rollout. The controller itself removes one-time permissions
/// when another change arrives, and must not be taken for the author of that change.
fn may_begin_rollout(record: &ChangeRecord) -> bool {
    let is_revocation = |line: &String| {
        matches!(line.strip_suffix(" removed"), Some("allowDeleting" | "allowReplacing" | "forceVersion"))
    };
    record.changed.is_empty() || !record.changed.iter().all(is_revocation)
}

/// Returns the record for a rollout that began while the spec stayed the same.
fn unedited(
    kind: OwnerKind,
    rollout: &Rollout,
    is_new_version: bool,
    package: Option<&Package>,
) -> ChangeRecord {
    let (by, changed) = match (kind, package.and_then(|package| package.channel.as_ref())) {
        (OwnerKind::Addon, Some(channel)) if is_new_version => (format!("channel {channel}"), None),
        (OwnerKind::Sync, _) if is_new_version => ("its source".into(), None),
        (OwnerKind::Addon, _) => ("its inputs".into(), Some("the offering, valuesFrom or clusters")),
        (OwnerKind::Sync, _) => ("its inputs".into(), Some("the source, valuesFrom or clusters")),
    };
    ChangeRecord {
        time: rollout.began,
        by,
        changed: changed.into_iter().map(Into::into).collect(),
        rollout: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{api::Addon, plan::fixtures::from_yaml};

    #[test]
    fn an_edit_shows_settings_and_numbers_but_no_other_text() {
        for (before, after, expected) in [
            ("version: a", "version: b", "version: a -> b"),
            ("version: a", "channel: beta", "channel: beta; version removed"),
            (
                "values: {replicas: 1}",
                "values: {replicas: 2, tls: true}",
                "values.replicas: 1 -> 2; values.tls: true",
            ),
            (
                "values: {dsn: hunter2}",
                "values: {dsn: hunter3, url: hunter4}",
                "values.dsn changed; values.url set",
            ),
            ("values: {password: 1234}", "values: {password: 5678}", "values.password changed"),
            ("values: {pin: hunter2}", "values: {pin: 1}", "values.pin changed"),
            ("values: {version: hunter2}", "values: {version: hunter3}", "values.version changed"),
            ("source: {inline: [hunter2]}", "source: {inline: [hunter3]}", "source.inline changed"),
        ] {
            let [before, after]: [Value; 2] =
                [before, after].map(|spec| from_yaml(&format!("spec: {{{spec}}}")));
            assert_eq!(describe(Some(&before), &after).join("; "), expected);
        }
    }

    fn rollout(number: i64, version: &str) -> String {
        format!(
            "{{id: i, number: {number}, version: {version}, digest: d, traceId: t, state: Succeeded, began: '2026-01-01T00:00:00Z'}}"
        )
    }

    #[test]
    fn a_rollout_is_attributed_to_the_last_edit_or_else_to_what_moved() {
        let owner: Addon = from_yaml(&format!(
            "{{metadata: {{}}, spec: {{offering: o}}, status: {{rollout: {}}}}}",
            rollout(1, "a")
        ));
        let package = Package { channel: Some("stable".into()), ..Package::default() };
        let edit = |by: &str, changed: &str| Edit {
            generation: 2,
            time: Timestamp::UNIX_EPOCH,
            by: by.into(),
            changed: vec![changed.into()],
        };
        for (edits, (number, version), expected) in [
            (vec![], (1, "a"), ""),
            (vec![], (2, "b"), "channel stable Some(2) version: a -> b"),
            (vec![], (2, "a"), "its inputs Some(2) the offering, valuesFrom or clusters"),
            (
                vec![edit("admin", "forceVersion removed")],
                (2, "b"),
                "channel stable Some(2) version: a -> b | admin None forceVersion removed",
            ),
            (vec![edit("ann", "management: Paused")], (1, "a"), "ann None management: Paused"),
            (
                vec![edit("ann", "retry: 1"), edit("bo", "version: b")],
                (2, "b"),
                "bo Some(2) version: a -> b | ann None retry: 1",
            ),
        ] {
            let history =
                extend_history(&owner, edits, Some(&from_yaml(&rollout(number, version))), Some(&package));
            let lines: Vec<_> = history
                .iter()
                .map(|one| format!("{} {:?} {}", one.by, one.rollout, one.changed.join("; ")))
                .collect();
            assert_eq!(lines.join(" | "), expected);
        }
    }
}
