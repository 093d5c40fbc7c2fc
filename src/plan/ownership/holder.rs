//! Finds the Sync that holds one of Moorage's own objects, and decides which edits to such an object belong
//! in the Sync's source. `operations` refuses those edits.

use kube::api::ObjectMeta;
use serde_json::Value;

use super::{
    field_changes::{self, FieldChange},
    object_owner::{HELD_BY_LABEL, HELD_IN_LABEL, HOLDER_LABEL, installation_digest},
};
use crate::{
    api::{InstallationOwner, LOCAL, SyncObject},
    manifest::ObjectKey,
    plan::values::ValuePath,
};

/// The fields of a spec that operate an object and do not configure it. Commands may set them on a held
/// object, unless its manifest does.
const OPERATIONAL_FIELDS: [&str; 9] = [
    "adopt",
    "allowDeleting",
    "allowReplacing",
    "credentials",
    "forceVersion",
    "management",
    "replaceWith",
    "retry",
    "suspended",
];

/// The Sync that an object's ownership labels name.
#[derive(Debug, PartialEq)]
pub struct Holder {
    pub namespace: String,
    pub name: String,
    id: String,
}

impl Holder {
    pub fn of(metadata: &ObjectMeta) -> Option<Self> {
        let labels = metadata.labels.as_ref()?;
        Some(Self {
            namespace: labels.get(HELD_IN_LABEL)?.clone(),
            name: labels.get(HELD_BY_LABEL)?.strip_prefix("Sync.")?.into(),
            id: labels.get(HOLDER_LABEL)?.clone(),
        })
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new("moorage.dev/v1alpha1", "Sync", Some(&self.namespace), &self.name)
    }

    /// Returns whether this is the holder, and not a Sync of the same name as one on another appliance.
    pub fn is(&self, sync: &SyncObject) -> bool {
        self.id.ends_with(&installation_digest(sync.original_uid(), LOCAL))
    }
}

/// Returns the fields of an edit that must be changed in the holder's source instead. `before` must have its
/// `managedFields`.
///
/// The holder would revert an edit of a declared field. It would leave any other field alone, but the source
/// would then no longer say what is running.
pub fn fields_for_the_source(before: &Value, after: &Value) -> Vec<ValuePath> {
    let roots: [&[&str]; 4] = [&["spec"], &["data"], &["metadata", "labels"], &["metadata", "annotations"]];
    let changes = roots.into_iter().flat_map(|root| field_changes::between(before, after, root));
    changes
        .filter(|change| field_changes::is_declared(before, &change.path) || configures(change))
        .map(|change| change.path)
        .collect()
}

fn configures(FieldChange { path, after, .. }: &FieldChange<'_>) -> bool {
    // Removing what the manifest does not have brings the object closer to it.
    let Some(after) = after else { return false };
    match path.0.get(1).map(String::as_str) {
        Some("annotations") => false,
        Some("management") => **after == "Unmanaged",
        field => !field.is_some_and(|field| OPERATIONAL_FIELDS.contains(&field)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::{fixtures::from_yaml, values};

    #[test]
    fn a_held_object_can_be_operated_but_not_configured() {
        for (declared, edit, expected) in [
            ("version", "spec: {version: 2}", "spec.version"),
            ("version", "spec: {values: {new: 1}}", "spec.values.new"),
            ("version", "spec: {management: Unmanaged}", "spec.management"),
            ("version", "metadata: {labels: {ring: canary}}", "metadata.labels.ring"),
            ("version", "spec: {management: Paused, retry: 1, adopt: [{cluster: a}]}", ""),
            ("version", "metadata: {annotations: {moorage.dev/approve: '1-a/2'}}", ""),
            ("management", "spec: {management: Paused}", "spec.management"),
            ("retry", "spec: {retry: 1}", "spec.retry"),
        ] {
            let before: Value = from_yaml(&format!(
                "{{spec: {{version: 1, management: Managed}}, metadata: {{managedFields:
                   [{{manager: moorage, operation: Apply, fieldsV1: {{'f:spec': {{'f:{declared}': {{}}}}}}}}]}}}}"
            ));
            let mut after = before.clone();
            values::merge(after.as_object_mut().unwrap(), &from_yaml(&format!("{{{edit}}}")));
            let fields: Vec<_> =
                fields_for_the_source(&before, &after).iter().map(ToString::to_string).collect();
            assert_eq!(fields.join(" "), expected, "{edit}");

            let undone = fields_for_the_source(&after, &before);
            assert!(undone.iter().all(|path| path.0[1] == declared), "{edit}: {undone:?}");
        }
    }
}
