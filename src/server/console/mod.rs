//! The web console: its files, and signing in.

pub mod sessions;
