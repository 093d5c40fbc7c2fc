//! Moorage's decisions, as pure functions: nothing here has a client or reads a clock. The controllers and
//! `operations` read the state and call these functions, and then they and `delivery` carry out the result.
//! Every rule can therefore be tested without a cluster.
//!
//! A change to an Addon goes through three modules. [`addon`] resolves the Addon to a package, [`rollout`]
//! decides which clusters get that package now, and [`installation`] decides each step on one cluster.
//!
//! | Decision | Where it is made |
//! | --- | --- |
//! | Which version and preset does an Addon get? | [`addon::resolve::resolve`] |
//! | Which Addons get a channel's new version now? | [`channel::advance`] |
//! | Is an Addon refused before it is stored, and what are its parameters? | [`catalog`] |
//! | Which revision does a Sync deliver? | [`sync`] |
//! | Is this upgrade allowed, and through which versions? | [`addon::upgrade_path::steps`] |
//! | Must an operation wait for `dependsOn`? | [`addon::dependencies::blocker`] |
//! | Which clusters are selected? | [`rollout::placement::targets`] |
//! | Is an add-on managed, released or uninstalled on a cluster? | [`rollout::placement::goal`] |
//! | Does the next wave begin, or does the rollout halt? | `rollout/waves.rs` |
//! | What does a reconcile of an Installation do next? | [`installation::decide`] |
//! | **Is a failed change rolled back?** | [`installation::attempt::next_state`] |
//! | What does the `rollback` command change in a spec? | [`rollout::manual_rollback`] |
//! | May a Helm release be adopted? | [`installation::helm_history::may_adopt`] |
//! | What counts as drift? | [`apply::drift`] |
//! | May an object be pruned? | [`apply::prune_protection::reason_to_keep`] |
//! | Who owns an object, or one of its fields? | [`ownership`] |
//! | May a cluster be enrolled, and may this appliance write to it? | [`cluster`] |
//! | What may a tenant install, and how much may it store? | [`tenant`] |
//! | When does an Application get a new revision? | [`application::update_revision`] |
//! | May the engine be upgraded, or a stored chart deleted? | [`appliance`] |
//! | When does a wait become a failure? | [`outcome::Outcome::into_report`] |
//! | Is an add-on outdated, and why? | [`fleet`] |
//! | What is hidden in messages and diffs? | [`masking`] |
//!
//! The other modules are helpers for data: [`values`] merges Helm values, [`render`] patches manifests and
//! fills in placeholders, [`stored`] reads and edits stored objects, and [`versions`] parses versions and
//! ranges.

pub mod addon;
pub mod appliance;
pub mod application;
pub mod apply;
pub mod catalog;
pub mod channel;
pub mod cluster;
pub mod fleet;
pub mod installation;
pub mod masking;
pub mod outcome;
pub mod ownership;
pub mod render;
pub mod rollout;
pub mod stored;
pub mod sync;
pub mod tenant;
pub mod values;
pub mod versions;

#[cfg(test)]
pub mod fixtures {
    use serde::de::DeserializeOwned;

    pub fn from_yaml<T: DeserializeOwned>(text: &str) -> T {
        serde_json::from_value(crate::manifest::yaml::documents(text).unwrap().remove(0)).unwrap()
    }
}
