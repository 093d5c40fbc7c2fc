//! Decisions about who owns a Helm release, an object or a field on a cluster. `crate::delivery` calls them
//! when it applies, adopts and releases.
//!
//! | Decision | Module |
//! | --- | --- |
//! | Which Addon manages a Helm release? | [`release_labels`] |
//! | Which Helm release or Installation owns an object? | [`object_owner`] |
//! | Which fields does Moorage take over from other tools on adoption? | [`field_takeover`] |
//! | Which fields go to helm or kubectl when an add-on is released? | [`field_handover`] |
//! | Which edits of an object belong in the source of the Sync that holds it? | [`holder`] |
//! | Who changed an Addon or a Sync, and what changed? | [`authors`] |
//!
//! [`managed_fields`] and [`field_changes`] have the operations on fields that these share.

pub mod authors;
pub mod field_changes;
pub mod field_handover;
pub mod field_takeover;
pub mod holder;
pub mod managed_fields;
pub mod object_owner;
pub mod release_labels;
