//! Decisions about the catalog as its users see it. `operations` and the admission webhook call them, so the
//! command line, the HTTP API and kubectl refuse the same things.
//!
//! | Decision | Where it is made |
//! | --- | --- |
//! | Where may this namespace install an offering? | [`Allowed`] |
//! | Is this write of an Addon refused before it is stored? | [`admission`] |
//! | What are a parameter's type, default and description? | [`parameters`] |
//! | Does a value fit the type that the offering gives it? | [`types`] |
//! | Does a value fit the chart's `values.schema.json`? | [`json_schema`] |
//! | What does the chart say about a value? | [`chart_values`], with [`comments`] |
//! | Which parameters does a chart's first Offering get? | [`draft`] |

pub mod admission;
pub mod chart_values;
pub mod comments;
pub mod draft;
pub mod json_schema;
pub mod parameters;
pub mod types;

use schemars::JsonSchema;
use serde::Serialize;

use crate::api::Tenant;

/// The clusters on which a namespace may install an offering.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Allowed {
    /// Whether it may be installed on the clusters that the namespace has enrolled.
    pub own_clusters: bool,
    /// Whether it may be installed on `local`, which is the appliance itself.
    pub local: bool,
}

impl Allowed {
    pub const EVERYWHERE: Self = Self { own_clusters: true, local: true };

    /// Returns what a restricted namespace may do. Without a Tenant, it has no cluster `local`.
    pub fn in_restricted_namespace(tenant: Option<&Tenant>, offering: &str) -> Self {
        let Some(Tenant { spec, .. }) = tenant else { return Self { own_clusters: true, local: false } };
        let lists = |names: &[String]| names.iter().any(|name| name == offering);
        Self {
            own_clusters: spec.offerings.as_deref().is_none_or(lists),
            local: lists(&spec.local_offerings),
        }
    }

    pub fn anywhere(self) -> bool {
        self.own_clusters || self.local
    }
}
