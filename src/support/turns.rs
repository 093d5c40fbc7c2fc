//! Limits on work at once, one for each key.

use std::hash::Hash;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::lines::Lines;

pub struct Turns<K> {
    most: usize,
    by_key: Lines<K, Semaphore>,
}

/// Ends when it is dropped.
pub struct Turn {
    _permit: Option<OwnedSemaphorePermit>,
}

impl<K: Eq + Hash> Turns<K> {
    pub fn new(most: usize) -> Self {
        Self { most, by_key: Lines::default() }
    }

    /// First come, first served, among those with the same key.
    pub async fn take(&self, key: K) -> Turn {
        let line = self.by_key.join(key, || Semaphore::new(self.most));
        Turn { _permit: line.acquire_owned().await.ok() }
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
