//! Limits on work at once, one for each key.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Turns<K> {
    most: usize,
    by_key: Mutex<HashMap<K, Weak<Semaphore>>>,
}

/// Ends when it is dropped.
pub struct Turn {
    _permit: Option<OwnedSemaphorePermit>,
}

impl<K: Eq + Hash> Turns<K> {
    pub fn new(most: usize) -> Self {
        Self { most, by_key: Mutex::default() }
    }

    /// First come, first served, among those with the same key.
    pub async fn take(&self, key: K) -> Turn {
        Turn { _permit: self.line(key).acquire_owned().await.ok() }
    }

    fn line(&self, key: K) -> Arc<Semaphore> {
        let mut by_key = self.by_key.lock();
        by_key.retain(|_, line| line.strong_count() > 0);
        let line =
            by_key.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| Semaphore::new(self.most).into());
        by_key.insert(key, Arc::downgrade(&line));
        line
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_full_line_holds_up_only_its_own() {
        let turns = Turns::new(1);
        let first = turns.take("a").await;
        assert!(turns.take("a").now_or_never().is_none() && turns.take("b").now_or_never().is_some());
        drop(first);
        assert!(turns.take("a").now_or_never().is_some());
    }
}
