//! Everything that comes from elsewhere, verified on its way in: programs, charts and manifests.

pub mod archive;
pub mod bundles;
pub mod charts;
mod http;
pub mod images;
mod login;
pub mod offline;
pub mod probe;
pub mod programs;
pub mod registry;
pub mod retention;
pub mod sources;
mod tls;

pub use login::Login;
