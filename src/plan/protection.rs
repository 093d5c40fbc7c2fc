//! What may be deleted when an object leaves a release, and whose a live object is.

use serde_json::Value;

use crate::{
    api::Precious,
    manifest::{Fields, GroupKind, ObjectKey},
};

pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// The Helm release that a live object says it belongs to, as (namespace, name).
pub fn release_of(object: &Value) -> Option<(&str, &str)> {
    let annotations = &object["metadata"]["annotations"];
    Some((annotations[RELEASE_NAMESPACE].as_str()?, annotations[RELEASE_NAME].as_str()?))
}

/// Whose a live object is, in words.
pub fn owner(object: &Value) -> String {
    if let Some((namespace, name)) = release_of(object) {
        return format!("the Helm release {namespace}/{name}");
    }
    match object.items("/metadata/managedFields").iter().find(|entry| entry.get("subresource").is_none()) {
        Some(entry) => format!("whoever made it with `{}`", entry.text("/manager")),
        None => "someone else".into(),
    }
}

impl Precious {
    pub fn covers(&self, (group, kind): GroupKind<'_>, categories: &[String]) -> bool {
        self.group.as_ref().is_none_or(|wanted| wanted == group)
            && self.kind.as_ref().is_none_or(|wanted| wanted == kind)
            && self.category.as_ref().is_none_or(|wanted| categories.contains(wanted))
    }
}

/// `allowDeleting`: kinds, API groups and names of CRDs.
#[derive(Clone, Copy)]
pub struct Allowed<'a>(pub &'a [String]);

impl Allowed<'_> {
    pub fn covers(self, (group, kind): GroupKind<'_>, plural: &str) -> bool {
        let full_name = format!("{plural}.{group}");
        self.0.iter().any(|name| {
            !name.is_empty() && (name.eq_ignore_ascii_case(kind) || *name == group || *name == full_name)
        })
    }
}

/// `categories` are those of the object's kind.
pub fn may_hold_data(key: &ObjectKey, categories: &[String], precious: &[Precious]) -> bool {
    matches!(key.group_kind(), ("", "Namespace" | "PersistentVolumeClaim" | "PersistentVolume"))
        || precious.iter().any(|rule| rule.covers(key.group_kind(), categories))
}

pub const KEPT: &str = "it is marked to be kept";

pub fn is_kept(object: &Value) -> bool {
    object["metadata"]["annotations"]["helm.sh/resource-policy"]
        .as_str()
        .is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}

/// Why an object that leaves the release must stay on the cluster, if it must.
pub fn reason_to_keep(
    key: &ObjectKey,
    live: &Value,
    release: (&str, &str),
    precious: bool,
    allowed: bool,
) -> Option<String> {
    if release_of(live) != Some(release) {
        Some(format!("it belongs to {}", owner(live)))
    } else if is_kept(live) {
        Some(KEPT.into())
    } else if (precious || may_hold_data(key, &[], &[])) && !allowed {
        Some("it may hold data".into())
    } else {
        None
    }
}

/// Whether an object of one of the add-on's kinds is a user's: not in the release, nor made by something in it.
pub fn is_users(key: &ObjectKey, object: &Value, own: &[ObjectKey]) -> bool {
    let made_by = |parent: &ObjectKey, reference: &Value| {
        reference["kind"] == parent.kind.as_str()
            && reference["name"] == parent.name.as_str()
            && (parent.namespace.is_none() || parent.namespace == key.namespace)
    };
    let references = object.items("/metadata/ownerReferences");
    !own.iter().any(|ours| {
        ours.identity() == key.identity() || references.iter().any(|reference| made_by(ours, reference))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn data_and_other_peoples_objects_are_kept() {
        let in_release =
            |name: &str| json!({"metadata": {"annotations": {RELEASE_NAME: name, RELEASE_NAMESPACE: "n"}}});
        let mut marked = in_release("ours");
        marked["metadata"]["annotations"]["helm.sh/resource-policy"] = "keep".into();
        let by_hand = json!({"metadata": {"managedFields": [{"manager": "kubectl-create"}]}});

        for (kind, live, precious, allowed, expected) in [
            ("ConfigMap", in_release("ours"), false, false, None),
            ("ConfigMap", in_release("ours"), true, false, Some("it may hold data")),
            ("Namespace", in_release("ours"), false, false, Some("it may hold data")),
            ("PersistentVolumeClaim", in_release("ours"), false, false, Some("it may hold data")),
            ("PersistentVolumeClaim", in_release("ours"), false, true, None),
            ("ConfigMap", marked, false, true, Some("it is marked to be kept")),
            ("ConfigMap", in_release("other"), false, true, Some("it belongs to the Helm release n/other")),
            ("ConfigMap", by_hand, false, true, Some("it belongs to whoever made it with `kubectl-create`")),
        ] {
            let reason =
                reason_to_keep(&ObjectKey::core(kind, None, "a"), &live, ("n", "ours"), precious, allowed);
            assert_eq!(reason.as_deref(), expected, "{kind} {live}");
        }
    }

    #[test]
    fn an_override_names_a_kind_a_group_or_a_crd() {
        let covers = |name: &str| Allowed(&[name.into()]).covers(("example.com", "Widget"), "widgets");
        assert_eq!(
            ["Widget", "example.com", "widgets.example.com", "widgets.other.com", ""].map(covers),
            [true, true, true, false, false]
        );
    }

    #[test]
    fn what_the_release_made_is_not_a_users() {
        let widget = |namespace, name| ObjectKey::new("example.com/v1", "Widget", Some(namespace), name);
        let own = [widget("n", "default")];
        let child = json!({"metadata": {"ownerReferences": [{"kind": "Widget", "name": "default"}]}});
        assert!(!is_users(&widget("n", "default"), &json!({}), &own));
        assert!(!is_users(&widget("n", "child"), &child, &own));
        assert!(is_users(&widget("elsewhere", "child"), &child, &own));
        assert!(is_users(&widget("n", "mine"), &json!({}), &own));
    }
}
