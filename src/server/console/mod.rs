//! The web console: its files, and signing in.

pub mod sessions;

pub use sessions::Sessions;
