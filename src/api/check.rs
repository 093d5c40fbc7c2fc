//! A condition on a cluster, which must hold before or after an operation.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DNS_LABEL, Span};

pub const LONGEST_EXPRESSION: usize = 2048;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    /// What the check is called in status and in problems.
    #[schemars(regex(pattern = DNS_LABEL))]
    pub name: String,
    /// The operations that it applies to. Install and Upgrade if omitted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub during: Vec<Operation>,
    /// The objects to look at, which `expect` sees as the list `items`.
    pub resources: Resources,
    /// A CEL expression that must be true.
    #[schemars(length(min = 1, max = LONGEST_EXPRESSION))]
    pub expect: String,
    /// What a person should do while it is false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// How long it may be false before that counts as a failure. 10m if omitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
}

impl Check {
    pub fn applies_to(&self, operation: Operation) -> bool {
        if self.during.is_empty() {
            operation != Operation::Uninstall
        } else {
            self.during.contains(&operation)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Operation {
    Install,
    Upgrade,
    Uninstall,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resources {
    /// The group and version, such as `storage.k8s.io/v1`.
    #[schemars(regex(pattern = "^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$"))]
    pub api_version: String,
    /// The kind. If the cluster does not serve it, there are no items.
    #[schemars(length(min = 1))]
    pub kind: String,
    /// Only objects in this namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = DNS_LABEL))]
    pub namespace: Option<String>,
    /// Only objects of this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Only objects with these labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
}
