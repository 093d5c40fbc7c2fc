//! Comparing the wanted objects with the live ones, by a dry run of the apply.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{ObjectChange, compare};
use crate::{
    api::{DriftMode, DriftPolicy},
    clusters::{self, in_parallel},
    delivery::{Site, record::Listed, render::manifests::LAST_APPLIED, tracker::ceded},
    manifest::{Fields, ObjectKey},
    plan::{
        drift,
        holder::{Holder, MARKS},
        secrets::Secrets,
        takeover,
    },
};

/// What the API server keeps for itself in an object's metadata.
const BOOKKEEPING: [&str; 5] = ["managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"];

pub(super) struct Comparison<'a> {
    pub site: &'a Site,
    pub policy: DriftPolicy,
    pub secrets: &'a Secrets,
    /// What was last applied.
    pub old: &'a [Listed],
    pub new: &'a [Listed],
    /// The objects that the change itself applies. Any other is written only if drift is repaired.
    pub applied: HashSet<ObjectKey>,
}

#[derive(Default)]
pub(super) struct Differences {
    pub changes: Vec<ObjectChange>,
    /// Objects that have drifted, and would stay so.
    pub unrepaired: Vec<ObjectKey>,
}

impl Comparison<'_> {
    pub async fn run(&self) -> Result<Differences, clusters::Error> {
        let old: HashMap<_, _> = self.old.iter().map(|one| (one.key.identity(), &one.object)).collect();
        let wanted: HashSet<_> = self.new.iter().map(|one| one.key.identity()).collect();
        let writes = self.new.iter().map(|one| self.write(one, old.get(&one.key.identity()).copied()));
        let mut found = Differences::default();
        for change in in_parallel(writes.collect()).await?.into_iter().flatten() {
            if self.policy.mode == DriftMode::Repair || self.applied.contains(&change.object) {
                found.changes.push(change);
            } else {
                found.unrepaired.push(change.object);
            }
        }
        let leaving = self.old.iter().filter(|one| !wanted.contains(&one.key.identity()));
        let removals = in_parallel(leaving.map(|one| self.removal(&one.key)).collect()).await?;
        found.changes.extend(removals.into_iter().flatten());
        Ok(found)
    }

    async fn removal(&self, key: &ObjectKey) -> Result<Option<ObjectChange>, clusters::Error> {
        let live = self.site.cluster.get_metadata(key).await?;
        Ok(live.and_then(|_| compare(&[Listed::bare(key)], &[], self.secrets).pop()))
    }

    /// What applying `new` would change.
    async fn write(
        &self,
        new: &Listed,
        old: Option<&Value>,
    ) -> Result<Option<ObjectChange>, clusters::Error> {
        let Self { site, policy, .. } = self;
        let key = &new.key;
        // A Job is never repaired, and one that has been cleaned up does not run again.
        if key.is_job() && !self.applied.contains(key) {
            return Ok(None);
        }
        // Another holder's object is refused, and is not for this owner's viewers to read.
        let Some(live) = site.cluster.get(key).await?.filter(|live| !site.holder.has_rival_for(live)) else {
            return Ok(compare(&[], std::slice::from_ref(new), self.secrets).pop());
        };
        let manager = site.holder.manager();
        let mut declared = site.holder.stamp(key, new.object.clone());
        let left_to_others = ceded(site, key, &declared, &live, &policy.ignore).await?;
        drift::defer(&mut declared, &live, &left_to_others);
        if old == Some(&new.object) && drift::is_as_applied(&declared, &live, manager) {
            return Ok(None);
        }
        let mut after = match site.preview(&declared).await {
            Ok(applied) => applied,
            // The server's message may quote a value. The fields that it objects to show in the diff.
            Err(clusters::Error::Refused { code, .. }) if !matches!(code, 401 | 429) => {
                overlaid(live.clone(), &declared)
            }
            Err(error) => return Err(error),
        };
        // The dry run keeps two sorts of dropped fields that the real change removes: those of a release that Helm applies
        // client-side, and those that it inherits from the object's last holder.
        let may_inherit = !site.holder.holds(&live) || matches!(site.holder, Holder::Release { .. });
        let entries = takeover::inherited(&live, manager).filter(|_| may_inherit).unwrap_or_default();
        let own = entries.iter().find(|entry| entry["manager"] == manager && entry["operation"] == "Apply");
        let inherited = own.map(|entry| owned_part(&live, &entry["fieldsV1"]));
        for earlier in old.into_iter().chain(&inherited) {
            remove_dropped(&mut after, earlier, &declared);
        }
        let secrets = self.secrets_with(key, &live);
        let [before, after] =
            [live, after].map(|object| Listed { key: key.clone(), object: content(object) });
        Ok(compare(&[before], &[after], &secrets).pop())
    }

    /// Someone may have put a secret into the live object that Moorage has never seen.
    fn secrets_with(&self, key: &ObjectKey, live: &Value) -> Secrets {
        let mut secrets = self.secrets.clone();
        if let Some(fields) = live.as_object() {
            secrets.add_from(fields, &[]);
        }
        if key.group_kind() == ("", "Secret") {
            secrets.add_data_of(live);
        }
        secrets
    }
}

/// The object without its status, its bookkeeping and Moorage's labels.
fn content(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
    }
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|field, _| !BOOKKEEPING.contains(&field.as_str()));
        for part in ["labels", "annotations"] {
            if let Some(Value::Object(entries)) = metadata.get_mut(part) {
                entries.retain(|key, _| key != LAST_APPLIED && !MARKS.contains(&key.as_str()));
            }
        }
        metadata.retain(|_, value| value.as_object().is_none_or(|entries| !entries.is_empty()));
    }
    object
}

/// An estimate of an apply, for when the API server refuses the dry run.
fn overlaid(live: Value, declared: &Value) -> Value {
    match (live, declared) {
        (Value::Object(mut fields), Value::Object(wanted)) => {
            for (name, value) in wanted.iter().filter(|(_, value)| !value.is_null()) {
                let field = fields.entry(name).or_insert(Value::Null);
                *field = overlaid(field.take(), value);
            }
            fields.into()
        }
        (Value::Array(items), Value::Array(wanted)) if items.len() == wanted.len() => {
            items.into_iter().zip(wanted).map(|(item, wanted)| overlaid(item, wanted)).collect()
        }
        _ => declared.clone(),
    }
}

/// The part of `live` that an entry of `managedFields` owns.
fn owned_part(live: &Value, owned: &Value) -> Value {
    match live {
        Value::Object(fields) if owned.as_object().is_some_and(|steps| !steps.is_empty()) => {
            let part = |(name, field): (&String, &Value)| {
                Some((name.clone(), owned_part(field, owned.get(format!("f:{name}"))?)))
            };
            Value::Object(fields.iter().filter_map(part).collect())
        }
        Value::Array(items) if owned.as_object().is_some_and(|steps| !steps.is_empty()) => {
            let part = |item: &Value| match drift::owned_item(owned, item) {
                Value::Null => owned.get(format!("v:{item}")).map(|_| item.clone()),
                fields => Some(owned_part(item, fields)),
            };
            items.iter().filter_map(part).collect()
        }
        _ => live.clone(),
    }
}

/// Removes from `object` what `old` declares and `new` does not. List items are matched by name, if they have one.
fn remove_dropped(object: &mut Value, old: &Value, new: &Value) {
    match (object, old) {
        (Value::Object(fields), Value::Object(earlier)) => fields.retain(|name, field| {
            let Some(old) = earlier.get(name).filter(|old| !old.is_null()) else { return true };
            remove_dropped(field, old, &new[name]);
            let has_remainder = field.as_object().is_some_and(|rest| !rest.is_empty())
                || field.as_array().is_some_and(|rest| !rest.is_empty());
            // Any other value is the default that took its place, or someone else's.
            !new[name].is_null() || has_remainder || !(field == old || field.is_object() || field.is_array())
        }),
        (Value::Array(items), Value::Array(earlier)) => items.retain_mut(|item| {
            let is_it = |other: &&Value| match item.get("name") {
                Some(name) => other.get("name") == Some(name),
                None => *other == item,
            };
            match (earlier.iter().find(is_it), new.items("").iter().find(is_it)) {
                (Some(old), Some(new)) => remove_dropped(item, old, new),
                (Some(_), None) => return false,
                (None, _) => {}
            }
            true
        }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    #[test]
    fn a_manager_owns_no_default_and_no_item_of_another() {
        let live = from_yaml("{replicas: 1, env: [{name: a, value: x, default: y}, {name: b}]}");
        let owned = from_yaml(r#"{"f:env": {'k:{"name":"a"}': {".": {}, "f:name": {}, "f:value": {}}}}"#);
        assert_eq!(owned_part(&live, &owned), from_yaml::<Value>("{env: [{name: a, value: x}]}"));
    }

    #[test]
    fn only_what_the_manifest_dropped_is_removed() {
        for (live, old, new, expected) in [
            ("{data: {a: 1, b: 2, c: 3}}", "{data: {a: 1, b: 2}}", "{data: {a: 1}}", "{data: {a: 1, c: 3}}"),
            ("{data: {a: 1}, more: {b: 2, c: 3}}", "{data: {a: 1}, more: {b: 2}}", "{}", "{more: {c: 3}}"),
            ("{replicas: 1}", "{replicas: 3}", "{}", "{replicas: 1}"),
            (
                "{env: [{name: a, value: x}, {name: b}, {name: c}]}",
                "{env: [{name: a, value: x}, {name: b}]}",
                "{env: [{name: a}]}",
                "{env: [{name: a}, {name: c}]}",
            ),
        ] {
            let mut object = from_yaml(live);
            remove_dropped(&mut object, &from_yaml(old), &from_yaml(new));
            assert_eq!(object, from_yaml::<Value>(expected), "{live}");
        }
    }
}
