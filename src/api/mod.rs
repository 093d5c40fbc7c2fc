//! The kinds of the API group `moorage.dev/v1alpha1`, as Rust types from which the CRDs are generated. Doc
//! comments on their fields become the descriptions in `kubectl explain` and in `docs/reference/kinds.md`, so
//! write them for users.
//!
//! Each kind has its own file: `offering`, `addon`, `sync`, `cluster`, `installation`, `application` and
//! `tenant`. The other files have the parts that those kinds are made of:
//!
//! - Addons and Syncs: `delivery_spec` (their shared fields), `rollout`, `drift` and `source`.
//! - Offerings: `channel`, `parameters`, `recipe`, `health_rules`, `resource_protection` and `upgrades`.
//! - An Installation's status: `attempt` and `change`.
//! - Several kinds: `check`, `status`, `reason`, `field_types` and `free_form`.
//!
//! `ranges` adds the limits of Rust's number and time types to the generated CRDs.

mod addon;
mod application;
mod attempt;
mod change;
mod channel;
mod check;
mod cluster;
mod delivery_spec;
mod drift;
mod field_types;
mod free_form;
mod health_rules;
mod installation;
mod offering;
mod parameters;
mod ranges;
mod reason;
mod recipe;
mod resource_protection;
mod rollout;
mod source;
mod status;
mod sync;
mod tenant;
mod upgrades;

pub use addon::*;
pub use application::*;
pub use attempt::*;
pub use change::*;
pub use channel::*;
pub use check::*;
pub use cluster::*;
pub use delivery_spec::*;
pub use drift::*;
pub use field_types::*;
pub use free_form::*;
pub use health_rules::*;
pub use installation::*;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
pub use offering::*;
pub use parameters::*;
pub use reason::*;
pub use recipe::*;
pub use resource_protection::*;
pub use rollout::*;
pub use source::*;
pub use status::*;
pub use sync::*;
pub use tenant::*;
pub use upgrades::*;

/// The only image that the appliance's node can run without pulling from a registry.
pub const BUNDLED_IMAGE: &str = "localhost/busybox:bundled";
/// The field manager that Moorage uses for server-side apply.
pub const FIELD_MANAGER: &str = "moorage";
/// The finalizer that delays an object's deletion until Moorage has released what the object installed.
pub const FINALIZER: &str = "moorage.dev/release";
/// The namespace on the appliance that stores revision records and the credentials of chart sources.
pub const SYSTEM_NAMESPACE: &str = "moorage-system";

/// The label on the Secrets of a revision record that has the namespace of the record's Addon or Sync.
pub const RECORD_NAMESPACE_LABEL: &str = "moorage.dev/namespace";

const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$";
const RELEASE_NAME: &str = "^[a-z0-9]([-.a-z0-9]{0,51}[a-z0-9])?$";

/// Calls one function of `CustomResourceExt` on every kind.
macro_rules! of_each_kind {
    ($function:ident) => {
        [
            Offering::$function(),
            Addon::$function(),
            SyncObject::$function(),
            Cluster::$function(),
            Installation::$function(),
            Tenant::$function(),
            Application::$function(),
        ]
    };
}

/// Returns the CRDs of all of Moorage's kinds.
pub fn definitions() -> [CustomResourceDefinition; 7] {
    of_each_kind!(crd).map(ranges::with_ranges)
}

pub fn definition_names() -> [&'static str; 7] {
    of_each_kind!(crd_name)
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn every_field_of_every_kind_has_a_description() {
        fn check(schema: &Value, path: &str) {
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                assert!(field["description"].is_string(), "{path}.{name}");
                check(field, &format!("{path}.{name}"));
            }
            for inner in ["items", "additionalProperties"].iter().filter_map(|key| schema.get(key)) {
                check(inner, path);
            }
        }
        for crd in definitions() {
            let json = serde_json::to_value(&crd).unwrap();
            let schema = &json["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
            assert!(!schema["description"].as_str().unwrap().contains("Auto-generated"));
            for part in ["spec", "status"] {
                check(&schema["properties"][part], &crd.spec.names.kind);
            }
        }
    }
}
