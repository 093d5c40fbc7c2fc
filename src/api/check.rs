//! A condition on a cluster, which must hold before or after an operation.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DNS_LABEL, Span, Values, is_default};

pub const LONGEST_EXPRESSION: usize = 2048;

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    /// What the check is called in status and in problems.
    #[schemars(regex(pattern = DNS_LABEL))]
    pub name: String,
    /// The operations that it applies to. Install and Upgrade if omitted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub during: Vec<Operation>,
    /// Objects to look at, which `expect` sees as the list `items`. A check has this, `http`, `prometheus` or `job`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// A request, whose answer `expect` sees as `status`, `body` and `json`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http: Option<HttpCheck>,
    /// A query, whose result `expect` sees as `value` and `baseline`; or weighted objectives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<PrometheusCheck>,
    /// A container that must succeed. It runs once for each attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<JobCheck>,
    /// A CEL expression that must be true. For `http`, any 2xx status if omitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = LONGEST_EXPRESSION))]
    pub expect: Option<String>,
    /// How long it must hold without a break.
    #[serde(default, rename = "for", skip_serializing_if = "Option::is_none")]
    pub period: Option<Span>,
    /// Only report it if it does not hold: at once, or after `timeout` if that is set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warn: bool,
    /// Run it only for those who name it in `withChecks`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
    /// What a person should do while it is false. `${items.size()}` and the like are filled in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// How long it may take, on top of `for`, before that counts as a failure. 10m if omitted.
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

    /// Whether running it does something, so that it waits its turn and is not repeated.
    pub fn has_effects(&self) -> bool {
        self.job.is_some() || self.http.as_ref().is_some_and(|http| http.method == HttpMethod::Post)
    }

    /// From its first look to its deadline.
    pub fn patience(&self) -> Duration {
        let period = self.period.as_ref().map(Span::duration).unwrap_or_default();
        self.timeout.as_ref().map_or(DEFAULT_TIMEOUT, Span::duration).saturating_add(period)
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
    /// Only objects with these fields, such as `status.phase!=Running`. The kind must support selecting by them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub field_selector: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckEndpoint {
    /// An address that the appliance can reach. Set this or `service`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048))]
    pub url: Option<String>,
    /// A Service on the cluster, which is reached through its API server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service: Option<CheckService>,
    /// For `url`: a Secret in the tenant's namespace with `token`, `username` and `password`, or `ca.crt`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<CheckSecret>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckSecret {
    /// The Secret's name.
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckService {
    /// The Service's name.
    #[schemars(regex(pattern = DNS_LABEL))]
    pub name: String,
    /// Its namespace. The target namespace if omitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = DNS_LABEL))]
    pub namespace: Option<String>,
    /// Its port.
    #[schemars(range(min = 1))]
    pub port: u16,
    /// Whether it speaks HTTPS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tls: bool,
    /// The path, with any query.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HttpCheck {
    #[serde(flatten)]
    pub endpoint: CheckEndpoint,
    /// GET, or POST. A POST is repeated only until it passes or its time is up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub method: HttpMethod,
    /// What a POST sends as JSON. The cluster and the versions if omitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<Values>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum HttpMethod {
    #[default]
    Get,
    Post,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PrometheusCheck {
    #[serde(flatten)]
    pub endpoint: CheckEndpoint,
    /// PromQL. Every series must meet `expect`, and there must be one. Set this or `objectives`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// Queries that are scored together.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub objectives: Vec<Objective>,
    /// The score, in percent, at which the objectives pass. 100 if omitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub pass_score: Option<u8>,
    /// A lower score at which they pass with a warning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub warn_score: Option<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Objective {
    /// What it is called in messages.
    #[schemars(regex(pattern = DNS_LABEL))]
    pub name: String,
    /// PromQL.
    pub query: String,
    /// CEL over `value` and `baseline`, which earns the whole weight.
    #[schemars(length(min = 1, max = LONGEST_EXPRESSION))]
    pub expect: String,
    /// A looser expression, which earns half of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = LONGEST_EXPRESSION))]
    pub warn: Option<String>,
    /// Its share of the score. 1 if omitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub weight: Option<u16>,
    /// If it earns nothing, the check does not hold, whatever the score.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobCheck {
    /// The container's image.
    #[schemars(length(min = 1))]
    pub image: String,
    /// Its command, in place of the image's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// Its arguments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// Environment variables, beside those that Moorage sets.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Secrets in the Job's namespace whose keys become environment variables.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env_from_secrets: Vec<String>,
    /// Where it runs. The target namespace if omitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = DNS_LABEL))]
    pub namespace: Option<String>,
    /// The ServiceAccount that it runs as. Without one it gets no token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
    /// The user that it runs as. 65534 if omitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 2_147_483_647))]
    pub run_as_user: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Moment {
    Before,
    After,
    Promotion,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum CheckState {
    Pending,
    Running,
    Passed,
    Warned,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckResult {
    /// A digest of the check, since two may share a name.
    pub id: String,
    /// The check's name.
    pub name: String,
    /// Before, After or Promotion.
    pub moment: Moment,
    /// Pending, Running, Passed, Warned or Failed.
    pub state: CheckState,
    /// When it was first looked at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub began: Option<Timestamp>,
    /// When it passed, warned or failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
    /// Since when it has held, for a check with `for`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holding_since: Option<Timestamp>,
    /// What was seen.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// The Job that was started for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// By objective, the value from before the change.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub baselines: BTreeMap<String, String>,
}

impl CheckResult {
    pub fn lets_pass(&self) -> bool {
        matches!(self.state, CheckState::Passed | CheckState::Warned)
    }

    /// Makes it as if it had never been looked at. Its baselines stay.
    pub fn forget_verdict(&mut self) {
        (self.state, self.detail, self.job) = (CheckState::Pending, String::new(), None);
        (self.began, self.ended, self.holding_since) = (None, None, None);
    }

    pub fn warning(&self) -> Option<String> {
        (self.state == CheckState::Warned).then(|| format!("check {} warns: {}", self.name, self.detail))
    }
}
