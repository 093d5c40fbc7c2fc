//! Reads and edits objects as an API server stores them, which may not fit Moorage's types. The clients and
//! watchers in `crate::clusters` are the main callers.
//!
//! - [`decode`] parses a stored object, and decides what happens to one that is unreadable.
//! - [`edit`] applies a typed edit without losing fields that this version of Moorage does not know.
//! - [`own_kinds`] decides whether an API server would accept one of Moorage's own objects.
//! - [`unknown_fields`] finds the fields of a manifest that its kind does not have.

pub mod decode;
pub mod edit;
pub mod own_kinds;
pub mod unknown_fields;
