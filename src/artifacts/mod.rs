//! Everything that comes from elsewhere, verified on its way in: programs and charts.

pub mod bundles;
pub mod charts;
mod http;
pub mod programs;
