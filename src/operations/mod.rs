//! The operations that users request, shared by the command line and the HTTP API. A [`Scope`] needs only the
//! Kubernetes API, so both can use it. An [`OperationContext`] also has access to workload clusters, charts
//! and revision records, so it exists only in the daemon. Most operations check a request and change a spec,
//! and the controllers do the rest.
//!
//! - Shared parts: `scope` (reading and editing objects), `validation`, `plan_id` (`--dry-run` and `--plan`)
//!   and `secret_value`.
//! - Reading: `catalog`, `diff`, `files` (linting and comparing manifest files), `inspect` (values and logs) and
//!   `kit`.
//! - Changing: `resume` (and pause), `rollback` (and retry), `rollouts` (approvals and actions), `release`,
//!   `adopt`, `uninstall`, `clusters`, `tenants` and `channels` (an offering's staged releases).

mod adopt;
pub mod catalog;
pub mod channels;
pub mod clusters;
pub mod diff;
pub mod files;
mod held;
pub mod inspect;
pub mod kit;
mod plan_id;
pub mod release;
mod resume;
mod rollback;
mod rollouts;
mod scope;
mod secret_value;
pub mod tenants;
mod uninstall;
mod validation;

use std::ops::Deref;

pub use adopt::{AdoptAddon, AdoptSync};
use anyhow::{Context, Result};
use kube::ResourceExt;
pub use plan_id::{PlanCheck, PlanId, StalePlan};
pub use rollback::{RollbackPlan, SupportsRollback};
pub use rollouts::{Approval, RemovalConfirmation, RunAction};
use schemars::JsonSchema;
pub use scope::{EDIT_ATTEMPTS, Scope, require_managed, without_managed_fields};
pub use secret_value::SecretBackedValue;
use serde::{Deserialize, Serialize};
use serde_json::json;
pub use uninstall::Removal;
pub use validation::{ProposedValues, Validate, ValidatedAddon, ValuesVerdict};

use crate::{
    api::InstallationOwner, clusters::Kind, config::Name, delivery::Delivery,
    plan::addon::resolve::Resolution, text::truncated_list,
};

/// An Addon or a Sync.
pub trait Owner: InstallationOwner + Kind + PartialEq {}
impl<P: InstallationOwner + Kind + PartialEq> Owner for P {}

/// The error for something that does not exist. The HTTP API responds to it with 404.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotFound(pub String);

/// Notes on what an action did or, in a dry run, would do.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Done {
    pub notes: Vec<String>,
}

impl Done {
    pub fn with_note(note: String) -> Self {
        Self { notes: vec![note] }
    }
}

/// One page of a list.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "PageOf{T}")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass this as the `continue` parameter to get the next page. It is null on the last page.
    #[serde(rename = "continue")]
    pub next: Option<String>,
}

/// The context of one operation in the daemon: the caller's [`Scope`], and the appliance's own access to
/// clusters. Check that the caller is authorised for the operation before creating one.
pub struct OperationContext<'a> {
    pub scope: Scope,
    pub delivery: &'a Delivery,
    pub is_dry_run: bool,
    pub review: &'a PlanCheck,
}

impl Deref for OperationContext<'_> {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.scope
    }
}

impl OperationContext<'_> {
    /// Returns a context with the appliance's rights. It can read what the caller may not, such as values in
    /// Secrets, so that data must not appear in a response.
    pub fn privileged(&self) -> Self {
        Self { scope: Scope { api: self.delivery.appliance.clone(), ..self.scope.clone() }, ..*self }
    }

    /// Returns whether the plan's id will be shown or checked. If not, a plan that is expensive to compute
    /// can be skipped.
    pub fn needs_plan_id(&self) -> bool {
        self.is_dry_run || self.review.is_confirming()
    }

    /// Like [`Scope::edit`], but stores nothing in a dry run, and fails if the plan is not the confirmed one.
    ///
    /// The plan consists of the object, the edit, and the result of `change`. It is checked against the same
    /// version of the object that the write requires, so no other change can come between the check and the
    /// write.
    pub async fn edit<K: Kind + PartialEq, T: Serialize>(
        &self,
        name: &str,
        change: impl AsyncFn(&mut K) -> Result<T>,
    ) -> Result<T> {
        self.edit_from(name, async || self.get::<K>(name).await, change).await
    }

    /// Like [`Self::edit`], for an object that `read` fetches in another way, such as a cluster-scoped one.
    async fn edit_from<K: Kind + PartialEq, T: Serialize>(
        &self,
        name: &str,
        read: impl AsyncFn() -> Result<K>,
        change: impl AsyncFn(&mut K) -> Result<T>,
    ) -> Result<T> {
        let outcome = parking_lot::Mutex::new(None);
        let reviewed = async |object: &mut K| {
            let before = object.clone();
            let facts = change(object).await?;
            if self.is_dry_run {
                self.require_editable(&before, object).await?;
            }
            self.review.check(plan_of_edit(&before, object, &facts))?;
            *outcome.lock() = Some(facts);
            if self.is_dry_run {
                *object = before;
            }
            Ok(())
        };
        self.scope.edit_from(name, read, reviewed).await?;
        outcome.into_inner().context("the edit was not tried")
    }

    /// Returns the id of the plan that gives the `stored` owner the spec of `proposed`.
    pub async fn plan_of_spec<P: diff::Resolvable>(&self, stored: &P, proposed: &P) -> Result<PlanId> {
        // A spec can be stored even if its source is unreachable.
        let package = proposed.package(self).await.ok();
        self.plan_of_change(stored, proposed, package.as_ref()).await
    }

    /// Creates the object, unless this is a dry run. The API server rejects this if someone has created it
    /// since the plan was checked.
    async fn create<K: Kind>(&self, object: &K) -> Result<()> {
        if !self.is_dry_run {
            self.api.create(object).await?;
        }
        Ok(())
    }
}

/// Returns the id of the plan for an edit. The status, labels and other tools' annotations do not affect it.
fn plan_of_edit<K: Kind>(before: &K, after: &K, facts: &impl Serialize) -> PlanId {
    let annotations: Vec<_> = after
        .annotations()
        .iter()
        .filter(|(key, value)| before.annotations().get(*key) != Some(value))
        .collect();
    PlanId::of(&json!({
        "uid": before.uid(),
        "generation": before.meta().generation,
        "spec": json!(after)["spec"],
        "annotations": annotations,
        "facts": facts,
    }))
}

/// Returns whether the `--cluster` flags select this cluster. If there are none, every cluster is selected.
pub fn is_selected(chosen: &[Name], cluster: &str) -> bool {
    chosen.is_empty() || chosen.iter().any(|name| **name == *cluster)
}

/// Returns the lines that tell the user which offering, version and preset an Addon resolves to. `doing` is a
/// verb such as "Installing".
pub fn describe_resolution(doing: &str, name: &str, resolution: &Resolution) -> Vec<String> {
    let package = &resolution.package;
    let preset = package.preset.as_ref().map_or(String::new(), |preset| format!(", preset {preset}"));
    let mut lines = vec![format!(
        "{doing} add-on {name} (offering {}, version {}{preset}).",
        package.offering, package.version
    )];
    if !resolution.custom.is_empty() {
        let custom = truncated_list(&resolution.custom, 5);
        lines.push(format!(
            "The add-on is Customized by {custom}, so it takes a new version only when you accept it."
        ));
    }
    lines.extend(resolution.notices(name));
    lines
}
