//! The inputs of the rollout decisions, besides the Addon or Sync itself. `controllers::owner` and
//! `operations` fill in [`OwnerContext`], and the other modules of `rollout` read it.

use jiff::Timestamp;

use super::labels::LabelUse;
use crate::{
    api::{Application, Cluster, Installation, OfferingSpec},
    plan::outcome::Outcome,
};

/// The objects around one Addon or Sync, as they are at one moment.
#[derive(Default)]
pub struct OwnerContext<'a> {
    /// The Clusters in the owner's namespace.
    pub clusters: Vec<&'a Cluster>,
    /// The Installations that have the owner's name, even if an earlier object of that name created them.
    pub installations: &'a [Installation],
    /// Whether the namespace or one of Moorage's CRDs is being deleted.
    pub is_parent_deleting: bool,
    /// Whether the owner is in a restricted namespace.
    pub restricted: bool,
    /// An Addon's offering, which has the versions on the upgrade path.
    pub offering: Option<&'a OfferingSpec>,
    /// Why no further cluster may get an Addon's version, if the rollout of its channel has stopped.
    pub channel_halt: Option<Outcome>,
    /// A digest of what `valuesFrom` provides, if changes to that are rolled out in waves.
    pub values_digest: Option<String>,
    /// A digest of the wanted package's local chart or mirrored objects, if changes to those are rolled out
    /// in waves.
    pub source_digest: Option<String>,
    /// The cluster labels that the wanted package's manifests read.
    pub source_label_use: LabelUse,
    /// The Applications of the namespace, whose `before` checks may delay a rollout.
    pub applications: Vec<&'a Application>,
    pub now: Timestamp,
}
