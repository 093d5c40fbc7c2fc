//! Moorage: a hosted Kubernetes control plane that runs add-ons as managed services, and lets them go.
//!
//! Its interface is the `moorage` command and the kinds of `moorage.dev`. `docs/architecture.md` maps the modules.

mod api;
mod appliance;
mod artifacts;
mod checks;
mod cli;
mod clusters;
mod config;
#[cfg(test)]
mod contracts;
mod controllers;
mod daemon;
mod delivery;
mod engine;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod journal;
mod manifest;
mod notify;
mod operations;
mod plan;
mod problems;
mod server;
mod support;

pub use cli::run;
