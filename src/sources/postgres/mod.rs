//! Postgres: its client, the kinds that read it, and the toolkit that they share.

pub mod client;
mod kinds;
#[cfg(test)]
mod tests;
mod toolkit;

use async_trait::async_trait;
use toolkit::Kept;
pub use toolkit::{Probe, read_kept};

use super::queue::Depth;
use crate::{
    config::{KindTraits, Reach},
    model::{ReadError, Reading},
    sources::postgres::client::{Postgres, Statement},
};

#[async_trait]
pub trait Queue: Send + Sync {
    fn traits(&self) -> KindTraits {
        KindTraits::default()
    }

    fn reach(&self) -> Reach {
        Reach::Library
    }

    async fn read(&self, store: &Postgres, depth: Depth) -> Result<Reading, ReadError>;

    /// `None` where nothing is cheaper than a reading. It asks the store only for a layout that is not yet known.
    async fn probe(&self, _store: &Postgres) -> Result<Option<Probe>, ReadError> {
        Ok(None)
    }

    /// Where its finished jobs are, if the library keeps their times. `values` takes the values that those name.
    async fn kept(&self, _store: &Postgres, _values: &mut Statement) -> Result<Vec<Kept>, ReadError> {
        Ok(Vec::new())
    }

    /// The channels that are notified of a new job.
    fn announced_by(&self) -> Vec<String> {
        Vec::new()
    }

    /// The index to create, if a count has none. It reads no job.
    async fn missing_index(&self, _store: &Postgres, _depth: Depth) -> Result<Option<String>, ReadError> {
        Ok(None)
    }

    /// For `check`: likely mistakes, given a reading that has just been taken.
    async fn advice(&self, store: &Postgres, _reading: &Reading, depth: Depth) -> Result<Vec<String>, ReadError> {
        Ok(Vec::from_iter(self.missing_index(store, depth).await?))
    }
}

pub(super) async fn index_advice(
    queue: &dyn Queue,
    store: &Postgres,
    depth: Depth,
) -> Result<Option<String>, ReadError> {
    match (queue.missing_index(store, depth).await?, queue.probe(store).await?) {
        (None, Some(probe)) => toolkit::vacuum_advice(store, probe.relations()).await,
        (index, _) => Ok(index),
    }
}
