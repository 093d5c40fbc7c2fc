//! Deletes the charts and sources in the data directory that nothing needs any more.

use std::sync::Arc;

use super::Context;

pub(super) async fn run(_context: Arc<Context>) {}
