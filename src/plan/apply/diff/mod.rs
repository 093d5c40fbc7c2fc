//! Formats the difference between two sets of objects as text, with secret values masked. `delivery::diff`
//! calls [`compare`] for the `diff` commands and the management API. [`estimate`] predicts the result of an
//! apply where a dry run cannot, and [`known_sources`] decides what may be rendered for a viewer.

pub mod estimate;
pub mod known_sources;

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use similar::TextDiff;

use crate::{
    manifest::{LAST_APPLIED, ManifestObject, ObjectKey, yaml},
    plan::{masking::Secrets, values::MASK},
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectChange {
    pub object: ObjectKey,
    pub action: Action,
    /// The change as a unified diff. It is empty for a removal, and for a CRD from the chart's `crds/`
    /// directory.
    pub diff: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Action {
    Create,
    Update,
    Remove,
    /// The object stays on the cluster, and is no longer managed.
    Release,
}

/// Returns a change for each object that differs between `old` and `new`.
pub fn compare(old: &[ManifestObject], new: &[ManifestObject], secrets: &Secrets) -> Vec<ObjectChange> {
    let before: HashMap<_, _> = old.iter().map(|listed| (listed.key.identity(), &listed.object)).collect();
    let after: HashSet<_> = new.iter().map(|listed| listed.key.identity()).collect();
    let kept_or_new = new
        .iter()
        .map(|listed| (&listed.key, before.get(&listed.key.identity()).copied(), Some(&listed.object)));
    let removed = old
        .iter()
        .filter(|listed| !after.contains(&listed.key.identity()))
        .map(|listed| (&listed.key, Some(&listed.object), None));
    let describe = |(key, old, new): (&ObjectKey, Option<&Value>, Option<&Value>)| {
        let is_secret = key.group_kind() == ("", "Secret");
        let show = |object: Option<&Value>, other: Option<&Value>, side| {
            object.map_or(String::new(), |object| {
                yaml::write(&DiffMasker { secrets, side, is_secret }.mask(object, other, 0, false))
            })
        };
        let before = show(old, new, "before");
        let after = show(new, old, "after");
        let action = old.map_or(Action::Create, |_| new.map_or(Action::Remove, |_| Action::Update));
        let diff =
            new.map(|_| TextDiff::from_lines(&before, &after).unified_diff().to_string()).unwrap_or_default();
        ObjectChange { object: key.clone(), action, diff }
    };
    kept_or_new.chain(removed).filter(|(_, old, new)| old != new).map(describe).collect()
}

/// Masks one side of a diff, so that a secret that changed still shows as a change.
struct DiffMasker<'a> {
    secrets: &'a Secrets,
    side: &'static str,
    is_secret: bool,
}

impl DiffMasker<'_> {
    fn mask(&self, value: &Value, other: Option<&Value>, depth: usize, hidden: bool) -> Value {
        let text = match value {
            Value::Object(fields) => {
                let field = |(name, field): (&String, &Value)| {
                    let holds_data =
                        matches!((depth, name.as_str()), (0, "data" | "stringData") | (2, LAST_APPLIED));
                    let hidden = hidden || (self.is_secret && holds_data);
                    (
                        name.clone(),
                        self.mask(field, other.and_then(|other| other.get(name)), depth + 1, hidden),
                    )
                };
                return Value::Object(fields.iter().map(field).collect());
            }
            Value::Array(items) => {
                let item = |(index, item)| {
                    self.mask(item, other.and_then(|other: &Value| other.get(index)), depth + 1, hidden)
                };
                return items.iter().enumerate().map(item).collect();
            }
            Value::String(text) => text.clone(),
            scalar => scalar.to_string(),
        };
        let masked = if hidden { MASK.into() } else { self.secrets.mask(&text) };
        match other {
            _ if masked == text => value.clone(),
            Some(other) if other != value => format!("{masked} ({})", self.side).into(),
            _ => masked.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    fn listed(text: &str) -> ManifestObject {
        let object = from_yaml(text);
        ManifestObject { key: ObjectKey::of(&object), object }
    }

    #[test]
    fn secrets_show_that_they_changed_and_not_what_they_are() {
        let secret = |a, b| {
            listed(&format!(
                "{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {{a: {a}, b: {b}}}}}"
            ))
        };
        let map = |url| {
            listed(&format!(
                "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}, data: {{url: '{url}'}}}}"
            ))
        };
        let mut secrets = Secrets::default();
        secrets.add(&from_yaml("[hunter2, hunter3]"));
        let old = [secret("same", "first"), map("db://u:hunter2@h")];
        let changes = compare(&old, &[secret("same", "second"), map("db://u:hunter3@h")], &secrets);
        let text: String = changes.iter().map(|change| change.diff.as_str()).collect();
        for hidden in ["same", "first", "second", "hunter"] {
            assert!(!text.contains(hidden), "{text}");
        }
        assert_eq!(
            text.lines().filter(|line| line.starts_with('+') && line.contains("(after)")).count(),
            2,
            "{text}"
        );
        assert!(compare(&old, &old, &secrets).is_empty());
        assert_eq!(compare(&old, &old[..1], &secrets)[0].action, Action::Remove);
    }

    #[test]
    fn an_exported_secret_does_not_show_its_data_in_an_annotation() {
        let exported = listed(&format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: s, annotations: {{{LAST_APPLIED}: hunter2, team: shop}}}}}}"
        ));
        let text = compare(&[], &[exported], &Secrets::default()).remove(0).diff;
        assert!(text.contains("shop") && !text.contains("hunter2"), "{text}");
    }
}
