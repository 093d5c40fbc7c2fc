//! What people ask of Moorage, whether through the command line or the HTTP API.
//!
//! A [`Scope`] needs only Kubernetes, so both use it. An [`Operator`] also reaches clusters, charts and records, so
//! it runs in the daemon.

mod adopt;
pub mod clusters;
pub mod diff;
mod kept_value;
pub mod kit;
pub mod release;
mod rollback;
mod rollouts;
mod scope;
mod uninstall;

use std::ops::Deref;

pub use adopt::{AdoptAddon, AdoptSync};
use anyhow::Result;
pub use kept_value::KeptValue;
pub use rollback::{Rewind, Rewindable};
pub use rollouts::{Approval, RunAction};
use schemars::JsonSchema;
pub use scope::{Scope, require_managed, tidied};
use serde::{Deserialize, Serialize};
pub use uninstall::Removal;

use crate::{
    api::{Management, Placed},
    clusters::Kind,
    config::Name,
    delivery::Delivery,
    plan::resolve::Resolution,
    support::text::some_of,
};

/// An Addon or a Sync.
pub trait Owner: Placed + Kind + PartialEq {}
impl<P: Placed + Kind + PartialEq> Owner for P {}

/// What was asked for does not exist.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Missing(pub String);

/// What was done or, in a dry run, would be.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Done {
    pub notes: Vec<String>,
}

impl Done {
    pub fn saying(note: String) -> Self {
        Self { notes: vec![note] }
    }
}

/// Part of a list.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "PageOf{T}")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `continue` for the next page. Null on the last.
    #[serde(rename = "continue")]
    pub next: Option<String>,
}

/// A caller's scope, with the appliance's reach. Whoever makes one has checked that the caller may do what follows.
pub struct Operator<'a> {
    pub scope: Scope,
    pub delivery: &'a Delivery,
    pub is_dry_run: bool,
}

impl Deref for Operator<'_> {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.scope
    }
}

impl Operator<'_> {
    /// As [`Scope::edit`], but a dry run stores nothing.
    pub async fn edit<K: Kind + PartialEq>(
        &self,
        name: &str,
        change: impl AsyncFn(&mut K) -> Result<()>,
    ) -> Result<()> {
        if self.is_dry_run {
            return change(&mut self.get(name).await?).await;
        }
        self.scope.edit(name, change).await.map(drop)
    }

    async fn create<K: Kind>(&self, object: &K) -> Result<()> {
        if !self.is_dry_run {
            self.api.create(object).await?;
        }
        Ok(())
    }

    /// Pauses or resumes.
    pub async fn manage<P: Owner>(&self, name: &str, management: Management) -> Result<Done> {
        let set = async |owner: &mut P| {
            require_managed(self, owner).map(|()| owner.stance_mut().management = management)
        };
        self.edit(name, set).await.map(|()| Done::default())
    }
}

/// Whether `--cluster` flags take this cluster in. With none, all are.
pub fn is_chosen(chosen: &[Name], cluster: &str) -> bool {
    chosen.is_empty() || chosen.iter().any(|name| **name == *cluster)
}

/// What an Addon resolves to, in sentences.
pub fn announcement(doing: &str, name: &str, resolution: &Resolution) -> Vec<String> {
    let package = &resolution.package;
    let preset = package.preset.as_ref().map_or(String::new(), |preset| format!(", preset {preset}"));
    let mut lines = vec![format!("{doing} {name}: {} {}{preset}.", package.offering, package.version)];
    if !resolution.custom.is_empty() {
        let custom = some_of(&resolution.custom, 5);
        lines
            .push(format!("It is Customized by {custom}, so it waits for your consent to each new version."));
    }
    lines.extend(resolution.notices(name));
    lines
}
