//! One bounded sequence of records in the journal.

use std::{io, marker::PhantomData};

use tracing::warn;

use crate::support::{blocking, files::Stamped};

/// Past its bound the oldest records give way. A failure to read or write is only a warning.
pub struct Log<T> {
    database: sled::Db,
    /// The history has none, since it is in sled's default tree.
    name: Option<String>,
    most: u64,
    records: PhantomData<fn() -> T>,
}

/// A record's place in its log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number(u64);

impl<T: Stamped + Send + 'static> Log<T> {
    pub(super) fn new(database: sled::Db, name: Option<String>, most: u64) -> Self {
        Self { database, name, most, records: PhantomData }
    }

    fn tree(&self) -> sled::Result<sled::Tree> {
        self.name.as_ref().map_or_else(|| Ok((*self.database).clone()), |name| self.database.open_tree(name))
    }

    async fn with<R: Default + Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> io::Result<R> + Send + 'static,
    ) -> R {
        let log = Self::new(self.database.clone(), self.name.clone(), self.most);
        blocking(move || work(&log)).await.unwrap_or_else(|error| {
            warn!(%error, "cannot use the journal");
            R::default()
        })
    }

    pub(super) fn write(&self, records: &[T]) -> io::Result<()> {
        let tree = self.tree()?;
        for record in records {
            let json = record.to_json()?;
            let number = loop {
                let number = tree.last()?.and_then(|(key, _)| number_of(&key)).map_or(0, |last| last.0 + 1);
                if tree.compare_and_swap(number.to_be_bytes(), None::<&[u8]>, Some(json.as_slice()))?.is_ok()
                {
                    break number;
                }
            };
            if let Some(expired) = number.checked_sub(self.most) {
                tree.remove(expired.to_be_bytes())?;
            }
        }
        Ok(tree.flush().map(drop)?)
    }

    /// They are on the disk when it returns.
    pub async fn add(&self, records: impl IntoIterator<Item = T>) {
        let records: Vec<_> = records.into_iter().collect();
        if !records.is_empty() {
            self.with(move |log| log.write(&records)).await;
        }
    }

    pub async fn remove(&self, numbers: Vec<Number>) {
        self.with(move |log| {
            let tree = log.tree()?;
            numbers.iter().try_for_each(|number| tree.remove(number.0.to_be_bytes()).map(drop))?;
            Ok(tree.flush().map(drop)?)
        })
        .await;
    }

    pub async fn clear(&self) {
        self.with(|log| {
            let tree = log.tree()?;
            tree.clear()?;
            Ok(tree.flush().map(drop)?)
        })
        .await;
    }

    /// The first records, oldest first.
    pub async fn oldest(&self, most: usize) -> Vec<(Number, T)> {
        self.with(move |log| Ok(readable(log.tree()?.iter()).take(most).collect())).await
    }

    /// The last of the wanted records, oldest first.
    pub async fn latest(&self, most: usize, is_wanted: impl Fn(&T) -> bool + Send + 'static) -> Vec<T> {
        self.with(move |log| {
            let all = readable(log.tree()?.iter().rev()).map(|(_, record)| record);
            let mut records: Vec<_> = all.filter(is_wanted).take(most).collect();
            records.reverse();
            Ok(records)
        })
        .await
    }
}

fn number_of(key: &[u8]) -> Option<Number> {
    Some(Number(u64::from_be_bytes(key.try_into().ok()?)))
}

fn readable<T: Stamped>(
    stored: impl Iterator<Item = sled::Result<(sled::IVec, sled::IVec)>>,
) -> impl Iterator<Item = (Number, T)> {
    stored.map_while(Result::ok).filter_map(|(key, json)| Some((number_of(&key)?, T::from_json(&json).ok()?)))
}
