//! Decisions about one Addon and the catalog, which are made before any cluster is changed. The Addon
//! controller, `operations` and [`rollout`](super::rollout) call them.
//!
//! | Decision | Module |
//! | --- | --- |
//! | Which version and preset does the Addon get, and are its values allowed? | [`resolve`] |
//! | Does the Addon wait for the rollout of its channel's new version? | [`channel_version`] |
//! | Through which versions is a cluster upgraded, and is a downgrade refused? | [`upgrade_path`] |
//! | Must an install or an uninstall wait because of `dependsOn`? | [`dependencies`] |
//! | When does a one-time permission, such as `--allow-deleting`, end? | [`permissions`] |
//! | Which preset and values describe a Helm release that is adopted? | [`adoption`] |
//! | Which edits to a bundled Offering survive a new version of Moorage? | [`catalog_update`] |

pub mod adoption;
pub mod catalog_update;
pub mod channel_version;
pub mod dependencies;
pub mod permissions;
pub mod resolve;
pub mod upgrade_path;
