//! Operations on the manifests that a user keeps in files, before they are applied or merged.
//!
//! - [`lint`] checks each object with no appliance, and `references` checks the objects against each other.
//! - [`objects`] shows what the files would change on the appliance, with the caller's own rights.
//! - [`owners`] runs in the daemon, and shows what those changes would do on each cluster.
//! - `declared` parses the objects for `lint` and `owners`.

mod declared;
pub mod lint;
pub mod objects;
pub mod owners;
mod references;

use std::path::PathBuf;

use serde_json::Value;

/// One object from a user's files.
pub struct FileObject {
    /// The file, or the directory of the kustomization, that has the object.
    pub file: PathBuf,
    pub object: Value,
}
