//! A step that a connection takes before each request that would change its cluster.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::{Connection, Error};

/// A trait, since what decides about a write is in a module above this one.
pub trait WriteGuard: Send + Sync {
    /// An error keeps the write from being sent. `connection` has no guard.
    fn before_write<'a>(&'a self, connection: &'a Connection) -> BoxFuture<'a, Result<(), Error>>;
}

impl Connection {
    /// Clones of the result share the guard.
    pub fn guarded_by(mut self, guard: Arc<dyn WriteGuard>) -> Self {
        self.guard = Some(guard);
        self
    }

    pub fn unguarded(&self) -> Self {
        let mut connection = self.clone();
        connection.guard = None;
        connection
    }

    pub(super) async fn before_write(&self) -> Result<(), Error> {
        match &self.guard {
            Some(guard) => guard.before_write(&self.unguarded()).await,
            None => Ok(()),
        }
    }
}
