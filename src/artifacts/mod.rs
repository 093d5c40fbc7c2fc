//! Everything that comes from elsewhere, verified on its way in: programs, charts and manifests.

pub mod archive;
pub mod bundles;
pub mod charts;
mod http;
mod login;
pub mod programs;
mod registry;
pub mod sources;

pub use login::Login;
