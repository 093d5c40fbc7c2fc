//! Plans how the ownership of an object's declared fields goes to helm or kubectl when an add-on is released.
//! The user's next `helm upgrade` or `kubectl apply` then has no conflict. `delivery::field_handover` makes
//! the dry run and sends the patch.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    managed_fields,
    object_owner::{self, ObjectOwner},
};
use crate::{
    api::SOURCE_FILE_ANNOTATION,
    manifest::{
        Fields, ObjectKey,
        fields::{self, FieldSet},
    },
    text::truncated_list,
};

/// Declared fields of an object that another field manager owns.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Repair {
    pub object: ObjectKey,
    pub manager: String,
    pub fields: Vec<String>,
}

/// The plan for one object: the fields that change their manager, and the warnings for the user.
#[derive(Default)]
pub struct FieldHandoverPlan {
    pub repairs: Vec<Repair>,
    pub findings: Vec<String>,
    /// The patch that makes the next manager the only owner of the declared fields, if one is needed.
    pub patch: Option<Value>,
}

impl FieldHandoverPlan {
    pub fn finding(text: String) -> Self {
        Self { findings: vec![text], ..Self::default() }
    }
}

/// Returns the plan for one object. `after` is the `managedFields` that a forced apply of the declared object
/// would leave.
pub fn plan_handover(
    owner: &ObjectOwner,
    key: &ObjectKey,
    live: &Value,
    after: &[Value],
) -> FieldHandoverPlan {
    let entries = live.items("/metadata/managedFields");
    let manager = owner.manager();
    let (next_manager, command) = owner.next_manager();
    let declared =
        &managed_fields::applied_by(after, manager) | &managed_fields::applied_by(entries, manager);
    let mut plan = FieldHandoverPlan::default();
    for (other_manager, shared) in managed_fields::other_owners(entries, &declared, manager) {
        // A forced apply takes from other managers only the fields whose values differ.
        let kept: FieldSet = after
            .iter()
            .filter(|entry| entry["manager"] == other_manager)
            .flat_map(fields::owned_by)
            .collect();
        let changed: Vec<_> = shared.difference(&kept).map(fields::display).collect();
        if !changed.is_empty() {
            let again = if other_manager.starts_with(object_owner::KUBECTL) {
                ""
            } else {
                ", and if it changes that again, later ones need --force-conflicts"
            };
            let changed = truncated_list(&changed, 3);
            plan.findings.push(format!("`{other_manager}` changed {changed} of {key}; the next `{command}` puts the declared value back{again}"));
        }
        plan.repairs.push(Repair {
            object: key.clone(),
            manager: other_manager,
            fields: shared.iter().map(fields::display).collect(),
        });
    }
    if manager != next_manager || !plan.repairs.is_empty() {
        let repaired = managed_fields::moved_to(entries, &declared, next_manager, &key.api_version);
        let mut metadata =
            json!({"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": repaired});
        if manager != next_manager {
            metadata["labels"] =
                object_owner::OWNERSHIP_LABELS.map(|label| (label, Value::Null)).into_iter().collect();
            if live["metadata"]["annotations"].get(SOURCE_FILE_ANNOTATION).is_some() {
                metadata["annotations"] = json!({SOURCE_FILE_ANNOTATION: null});
            }
        }
        plan.patch = Some(json!({"metadata": metadata}));
    }
    plan
}
