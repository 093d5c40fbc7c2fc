//! The lifecycle of the appliance itself, as opposed to the add-ons that it manages. The daemon and the CLI
//! both call this module, and it calls `engine` and `clusters`.
//!
//! - Data directory: `data_dir_lock` locks it, `first_start` initialises it, `state` stores what changes, and
//!   `reset` removes it.
//! - Backups: `backup` takes and restores them, and `paused_controllers` protects cloud resources after a
//!   restore.
//! - Engine upgrades: `upgrade` runs them, and `write_freeze` refuses users' writes meanwhile.
//! - External clusters: `external` runs the appliance in one, and `relocation` moves the appliance to one.
//! - Leaving: `eject` hands the cluster over to systemd.
//! - Diagnosis: `doctor` checks the machine, and `support_bundle` collects logs and state.
//! - Packaging: `bundle` downloads what an offline installation needs.
//! - Tenants: `tenancy` checks who owns a tenant's namespace, and `usage` stores tenants' usage.

pub mod backup;
pub mod bundle;
pub mod data_dir_lock;
pub mod doctor;
pub mod eject;
pub mod external;
pub mod first_start;
pub mod paused_controllers;
pub mod relocation;
mod reset;
pub mod state;
pub mod support_bundle;
pub mod tenancy;
pub mod upgrade;
pub mod usage;
pub mod write_freeze;

pub use reset::{paths_to_remove, reset};
use state::State;

use crate::{
    clusters::Connection,
    config::Settings,
    engine::{Identity, datastore::Datastore},
};

/// The parts of a running appliance that backups and upgrades read.
#[derive(Clone, Copy)]
pub struct RunningAppliance<'a> {
    pub settings: &'a Settings,
    pub identity: &'a Identity,
    pub state: &'a State,
    pub datastore: &'a Datastore,
    pub api: &'a Connection,
}
