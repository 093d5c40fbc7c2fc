//! The order in which `delivery` applies objects. Each kind belongs to one [`Stage`], and within a stage the
//! order does not matter.

use crate::manifest::ObjectKey;

/// A group of kinds that are applied together. The variants are in the order in which they are applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// CRDs, namespaces, Offerings and Tenants, which must exist before the objects that use them.
    Definitions,
    /// Objects that pods and claims refer to. Without them, a pod may be rejected or start with the wrong
    /// settings.
    Foundations,
    /// Objects that a pod reads as it starts. Secrets come after ServiceAccounts, since Kubernetes deletes a
    /// token Secret whose account does not exist.
    Inputs,
    Rest,
    /// Admission configuration and APIServices. They come last, since they block requests until their
    /// backends are up.
    Interceptors,
}

impl Stage {
    pub const ALL: [Self; 5] =
        [Self::Definitions, Self::Foundations, Self::Inputs, Self::Rest, Self::Interceptors];

    pub fn of(key: &ObjectKey) -> Self {
        match key.group_kind() {
            ObjectKey::CRD | ("", "Namespace") | ("moorage.dev", "Offering" | "Tenant") => Self::Definitions,
            ("admissionregistration.k8s.io", _) | ("apiregistration.k8s.io", "APIService") => {
                Self::Interceptors
            }
            ("", "ServiceAccount" | "ConfigMap" | "LimitRange" | "ResourceQuota")
            | ("rbac.authorization.k8s.io", _) => Self::Foundations,
            // An Application's `before` checks can delay its members only if it exists before them.
            ("moorage.dev", "Application") => Self::Foundations,
            (_, kind) if kind.ends_with("Class") => Self::Foundations,
            ("", "Secret" | "Service" | "PersistentVolume" | "PersistentVolumeClaim")
            | ("networking.k8s.io", "NetworkPolicy") => Self::Inputs,
            _ => Self::Rest,
        }
    }
}
