//! Decides what a tenant may do, and builds the objects on the appliance that enforce it. The Tenant
//! controller applies those objects, and the admission webhook and the Installation controller call the
//! checks.
//!
//! | Decision | Where it is made |
//! | --- | --- |
//! | May the tenant install this offering, with these values, on this cluster? | [`admit`] |
//! | May the Tenant have the namespace of its name? | [`namespace_conflict`] |
//! | Which RBAC rights do its members and credentials get? | [`roles`] |
//! | Which quota and admission policies apply in its namespace? | [`objects`] |
//! | Which images may its pods use? | [`images`] |
//! | Which writes does the API server ask the daemon about? | [`webhook`] |
//! | Is a write within its storage and rate budgets? | [`budget`] |
//! | May a credential be renewed? | [`credentials`] |
//! | How much of each quota does it use? | [`quota`] |
//! | How much has it used each month, and how available were its add-ons? | [`usage`] |

pub mod budget;
pub mod credentials;
pub mod images;
pub mod objects;
pub mod quota;
pub mod roles;
pub mod usage;
pub mod webhook;

use ipnet::IpNet;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

use super::{outcome::Outcome, values::OwnValues};
use crate::{
    api::{InstallationSpec, LOCAL, OwnerKind, Reason, Report, SYSTEM_NAMESPACE, TENANT_LABEL, Tenant},
    text::{suggest, truncated_list},
};

/// Why a tenant may not have an Installation.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("this tenant may not install {0}")]
    Offering(String),
    #[error("this tenant may not install {0} on `local`")]
    LocalOffering(String),
    #[error("on `local` a tenant may set only the offering's parameters, and not {0}")]
    CustomValues(String),
    #[error("on `local` a tenant has only its own namespace, and not {0}")]
    Namespace(String),
}

impl From<&Refusal> for Outcome {
    fn from(refusal: &Refusal) -> Self {
        Self::failed(Reason::NotAllowed, refusal.to_string()).with_next_step(match refusal {
            Refusal::Offering(_) => "Ask the appliance owner to add it to the Tenant's `offerings`.",
            Refusal::LocalOffering(_) => {
                "Choose a cluster of your own, or ask the appliance owner to add it to the Tenant's `localOfferings`."
            }
            Refusal::CustomValues(_) => "Remove those values, or choose a cluster of your own.",
            Refusal::Namespace(_) => "Create it again without a targetNamespace.",
        })
    }
}

/// Checks that the tenant may have this Installation, with these values of its own.
pub fn admit(
    tenant: &Tenant,
    installation: &InstallationSpec,
    own_values: &OwnValues,
) -> Result<(), Refusal> {
    let spec = &tenant.spec;
    let offering = &installation.package.offering;
    let is_addon = installation.owner.kind == OwnerKind::Addon;
    if installation.cluster != LOCAL {
        let is_allowed =
            !is_addon || spec.offerings.as_ref().is_none_or(|allowed| allowed.contains(offering));
        return if is_allowed { Ok(()) } else { Err(Refusal::Offering(offering.clone())) };
    }
    let custom = own_values.outside_parameters(&installation.package.rules.parameters);
    if is_addon && !spec.local_offerings.contains(offering) {
        Err(Refusal::LocalOffering(offering.clone()))
    } else if is_addon && !custom.is_empty() {
        Err(Refusal::CustomValues(truncated_list(&custom, 10)))
    } else if installation.target_namespace != tenant.name_any() {
        Err(Refusal::Namespace(installation.target_namespace.clone()))
    } else {
        Ok(())
    }
}

/// The state of the namespace that has a Tenant's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NamespaceState {
    Absent,
    /// The namespace was created for this Tenant, or adopted by it.
    Own,
    /// The namespace exists, and does not belong to the Tenant.
    Foreign,
    /// The namespace was deleted, but the revision records of what was deployed from it still exist.
    DeletedWithRecords,
    /// The namespace is one of the `ownerNamespaces`.
    OwnerNamespace,
}

impl NamespaceState {
    pub fn of(namespace: Option<&Namespace>, is_restricted: bool) -> Self {
        match namespace {
            _ if !is_restricted => Self::OwnerNamespace,
            None => Self::Absent,
            Some(found) if found.labels().get(TENANT_LABEL) == found.metadata.name.as_ref() => Self::Own,
            Some(_) => Self::Foreign,
        }
    }
}

/// Returns whether the report comes from [`namespace_conflict`].
pub fn is_namespace_conflict(report: &Report) -> bool {
    [Reason::ReservedName, Reason::NamespaceExists].contains(&report.reason())
}

/// Returns whether the report comes from [`invalid_entry`].
pub fn is_invalid_entry(report: &Report) -> bool {
    report.reason == Reason::InvalidEntry
}

/// Returns why the tenant cannot have the namespace. An existing namespace must be adopted explicitly, since
/// the tenant's admins would get the rights of its ServiceAccounts.
pub fn namespace_conflict(tenant: &Tenant, state: NamespaceState) -> Option<Outcome> {
    let name = tenant.name_any();
    if state == NamespaceState::OwnerNamespace || name == SYSTEM_NAMESPACE || name.starts_with("kube-") {
        let refusal =
            Outcome::failed(Reason::ReservedName, format!("the namespace {name} is the appliance's own"));
        Some(refusal.with_next_step("Choose another name for the Tenant."))
    } else if state == NamespaceState::Foreign && !tenant.spec.adopt_namespace {
        let refusal =
            Outcome::failed(Reason::NamespaceExists, format!("the namespace {name} exists already"));
        Some(refusal.with_next_step(
            "To hand all that is in it to the tenant, pass --adopt-namespace (spec.adoptNamespace).",
        ))
    } else if state == NamespaceState::DeletedWithRecords && !tenant.spec.adopt_namespace {
        let message =
            format!("an earlier namespace {name} has left revision records, with its secret values");
        Some(Outcome::failed(Reason::NamespaceExists, message).with_next_step(format!(
            "To hand them to the tenant, pass --adopt-namespace (spec.adoptNamespace). To be rid of them, run \
             `moorage kubectl -n {SYSTEM_NAMESPACE} delete secrets -l moorage.dev/namespace={name}`."
        )))
    } else {
        None
    }
}

/// Returns the failure for an invalid network or an unknown offering in the spec. Such an entry grants
/// nothing, so the rest of the Tenant still applies.
pub fn invalid_entry(tenant: &Tenant, catalog: &[String]) -> Option<Outcome> {
    let spec = &tenant.spec;
    if let Some(range) = spec.allowed_networks.iter().find(|range| range.parse::<IpNet>().is_err()) {
        let invalid_entry =
            Outcome::failed(Reason::InvalidEntry, format!("`{range}` in allowedNetworks is not a range"));
        return Some(invalid_entry.with_next_step("Write it like 127.0.0.2/32."));
    }
    let mut named = spec.offerings.iter().flatten().chain(&spec.local_offerings).chain(&spec.grants);
    let unknown = named.find(|name| !catalog.contains(name))?;
    let hint = suggest::hint(unknown, catalog.iter().map(String::as_str));
    let invalid_entry =
        Outcome::failed(Reason::InvalidEntry, format!("there is no offering `{unknown}`; {hint}"));
    Some(invalid_entry.with_next_step("Correct the Tenant. The rest of it is in force."))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    #[test]
    fn local_takes_only_local_offerings_with_their_parameters() {
        let tenant = Tenant::new("a", from_yaml("{offerings: [far], localOfferings: [near]}"));
        for (kind, offering, cluster, namespace, values, expected) in [
            (OwnerKind::Addon, "far", "eu", "x", "{any: 1}", ""),
            (OwnerKind::Addon, "near", "eu", "x", "{}", "may not install near"),
            (OwnerKind::Addon, "far", LOCAL, "a", "{}", "may not install far on `local`"),
            (OwnerKind::Addon, "near", LOCAL, "a", "{size: 1}", ""),
            (OwnerKind::Addon, "near", LOCAL, "a", "{image: x}", "and not image"),
            (OwnerKind::Addon, "near", LOCAL, "x", "{}", "and not x"),
            (OwnerKind::Sync, "sync/s", "eu", "x", "{}", ""),
            (OwnerKind::Sync, "sync/s", LOCAL, "a", "{any: 1}", ""),
            (OwnerKind::Sync, "sync/s", LOCAL, "x", "{}", "and not x"),
        ] {
            let mut spec = InstallationSpec {
                cluster: cluster.into(),
                target_namespace: namespace.into(),
                ..Default::default()
            };
            spec.owner.kind = kind;
            spec.package.offering = offering.into();
            spec.package.rules.parameters = vec!["size".into()];
            match admit(&tenant, &spec, &OwnValues::from(from_yaml::<crate::plan::values::Tree>(values))) {
                Ok(()) => assert_eq!(expected, ""),
                Err(refusal) => {
                    assert!(!expected.is_empty() && refusal.to_string().ends_with(expected), "{refusal}")
                }
            }
        }
    }

    #[test]
    fn a_namespace_is_never_handed_over_by_accident() {
        for (name, adopts, state, expected) in [
            ("a", false, NamespaceState::Absent, None),
            ("a", false, NamespaceState::Own, None),
            ("a", false, NamespaceState::Foreign, Some("NamespaceExists")),
            ("a", true, NamespaceState::Foreign, None),
            ("a", false, NamespaceState::DeletedWithRecords, Some("NamespaceExists")),
            ("a", true, NamespaceState::DeletedWithRecords, None),
            ("a", true, NamespaceState::OwnerNamespace, Some("ReservedName")),
            ("kube-system", true, NamespaceState::Foreign, Some("ReservedName")),
            (SYSTEM_NAMESPACE, true, NamespaceState::Foreign, Some("ReservedName")),
        ] {
            let tenant = Tenant::new(name, from_yaml(&format!("adoptNamespace: {adopts}")));
            assert_eq!(
                namespace_conflict(&tenant, state).map(|refusal| refusal.reason.as_str()),
                expected,
                "{name}"
            );
        }
    }
}
