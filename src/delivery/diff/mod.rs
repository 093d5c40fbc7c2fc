//! What a change would do to the live objects, with nothing secret in it.

mod live;

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use similar::TextDiff;

use self::live::{Comparison, Differences};
use super::{
    Delivery, Error, Target, Wanted,
    record::{Listed, Record},
    render::manifests::LAST_APPLIED,
    require_supported,
};
use crate::{
    api::{Cluster, Installation},
    manifest::{ObjectKey, yaml},
    plan::{
        adoption,
        secrets::{MASK, Secrets},
    },
    support::text::some_of,
};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Diff {
    pub changes: Vec<ObjectChange>,
    pub notices: Vec<String>,
    /// Why Moorage would not make the change.
    pub refusal: Option<String>,
}

impl From<Differences> for Diff {
    fn from(Differences { changes, unrepaired }: Differences) -> Self {
        let notice = format!("drift is only reported, so it would stay in {}", some_of(&unrepaired, 10));
        Self { changes, notices: Vec::from_iter((!unrepaired.is_empty()).then_some(notice)), refusal: None }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectChange {
    pub object: ObjectKey,
    pub action: Action,
    /// In unified form. Empty for a removal, and for a definition from `crds/`.
    pub diff: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Action {
    Create,
    Update,
    Remove,
    /// It stays on the cluster, unmanaged.
    Release,
}

/// Compares the live objects with what the Installation's spec would make.
pub async fn of(delivery: &Delivery, installation: &Installation, cluster: &Cluster) -> Result<Diff, Error> {
    let mut target = Target::new(delivery, installation, delivery.connect(cluster).await?);
    target.read_history().await?;
    let wanted = delivery.wanted(installation, cluster).await?;
    let mut diff = Diff::default();
    match fill(&mut diff, &target, &wanted).await {
        Err(Error::Refused(refusal)) => diff.refusal = Some(format!("{refusal}. {}", refusal.next_step())),
        filled => filled?,
    }
    Ok(diff)
}

/// Takes the steps of a change up to its verdict. If that is a refusal, the diff still has what was found before it.
async fn fill(diff: &mut Diff, target: &Target<'_>, wanted: &Wanted) -> Result<(), Error> {
    let spec = &target.installation.spec;
    let status = target.installation.status.clone().unwrap_or_default();
    let secrets = secrets_around(target, wanted).await?;
    let comparison = async |old: &[Listed], new: &[Listed], applied| {
        let comparison = Comparison {
            site: &target.site,
            policy: spec.drift_policy(),
            secrets: &secrets,
            old,
            new,
            applied,
        };
        comparison.run().await.map(Diff::from)
    };
    // Many charts render new certificates each time, which reach the cluster only if there is an upgrade.
    if let Some((release, deployed)) = target.release.as_ref().zip(target.history.latest())
        && target.has_equivalent_release(wanted).await?
    {
        let objects = Listed::parse_all(release.packed(deployed).await?);
        *diff = comparison(&objects, &objects, HashSet::new()).await?;
        return Ok(());
    }
    let definitions = target.plan_definitions(wanted, status.crds_from.as_deref()).await?;
    let mut update = target.render(wanted, definitions, false).await?;
    let held = target.compare(&mut update, &status, &status.finished_jobs).await?;
    let mut new = update.record.listed();
    new.truncate(update.wanted_keys().len());
    let wanted_keys: HashSet<_> = update.record.inventory.iter().map(ObjectKey::identity).collect();
    let old = held.listed_where(|key| wanted_keys.contains(&key.identity()));
    *diff = comparison(&old, &new, target.tracker.unapplied().into_iter().collect()).await?;
    diff.changes.extend(update.definitions.changes.iter().map(|(crd, exists)| ObjectChange {
        object: ObjectKey::of(crd),
        action: if *exists { Action::Update } else { Action::Create },
        diff: String::new(),
    }));
    require_supported(&target.site.cluster, &spec.package).await?;
    target.judge(&mut update, &status).await?;
    let doomed = update.departure.doomed();
    for change in diff.changes.iter_mut().filter(|change| change.action == Action::Remove) {
        if !doomed.contains(&change.object.identity()) {
            change.action = Action::Release;
        }
    }
    diff.notices.extend(update.notices());
    Ok(())
}

/// The secrets among the values that are wanted, and those that are deployed.
async fn secrets_around(target: &Target<'_>, wanted: &Wanted) -> Result<Secrets, Error> {
    let mut secrets = wanted.secrets();
    let mut paths = wanted.secret_paths.clone();
    if let Some(record) = Record::load(&target.delivery.appliance, target.installation).await? {
        paths.extend(record.secret_paths());
        secrets.add_from(&record.values, &paths);
    }
    for (release, revision) in target
        .release
        .iter()
        .flat_map(|release| target.history.live().iter().map(move |one| (release, one)))
        .collect::<Vec<_>>()
    {
        // A release that someone else has made has no record to say which of its values are secret.
        let live = release.read(revision).await?.values();
        paths.extend(adoption::declared_secret_paths(&live, &target.installation.spec.package.rules.recipe));
        secrets.add_from(&live, &paths);
    }
    Ok(secrets)
}

fn compare(old: &[Listed], new: &[Listed], secrets: &Secrets) -> Vec<ObjectChange> {
    let (before, after): (HashMap<_, _>, HashSet<_>) = (
        old.iter().map(|listed| (listed.key.identity(), &listed.object)).collect(),
        new.iter().map(|listed| listed.key.identity()).collect(),
    );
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
                yaml::write(&Masking { secrets, side, is_secret }.mask(object, other, 0, false))
            })
        };
        let (before, after) = (show(old, new, "before"), show(new, old, "after"));
        let action = old.map_or(Action::Create, |_| new.map_or(Action::Remove, |_| Action::Update));
        let diff =
            new.map(|_| TextDiff::from_lines(&before, &after).unified_diff().to_string()).unwrap_or_default();
        ObjectChange { object: key.clone(), action, diff }
    };
    kept_or_new.chain(removed).filter(|(_, old, new)| old != new).map(describe).collect()
}

/// Masks one side of a diff, so that a secret that changed still shows as a change.
struct Masking<'a> {
    secrets: &'a Secrets,
    side: &'static str,
    is_secret: bool,
}

impl Masking<'_> {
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

    fn listed(text: &str) -> Listed {
        let object = from_yaml(text);
        Listed { key: ObjectKey::of(&object), object }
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
