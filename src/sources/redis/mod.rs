//! Redis: its client, the kinds that read it, and the toolkit that they share.

pub mod client;
mod kinds;
mod toolkit;

use async_trait::async_trait;
pub use kinds::{celery::is_celery_queue, sidekiq::sidekiq_processes};
use toolkit::Kept;
pub use toolkit::{Examiner, Probe, finding, read_kept};

use super::queue::Depth;
use crate::{
    config::{KindTraits, Reach},
    model::{ReadError, Reading},
    sources::redis::client::Redis,
};

#[async_trait]
pub trait Queue: Send + Sync {
    fn traits(&self) -> KindTraits {
        KindTraits::default()
    }

    fn reach(&self) -> Reach {
        Reach::Library
    }

    /// Names a scaled object or a workload, after which this queue's workers may be named.
    fn is_for(&self, _name: &str) {}

    async fn read(&self, store: &Redis, depth: Depth) -> Result<Reading, ReadError>;

    /// The keys of this workload's own that show a job. `None` where nothing is cheaper than a reading.
    fn probe(&self) -> Option<Probe> {
        None
    }

    /// The rest of a probe: whether a job may be ready or running in what all queues share. That is read once for
    /// every workload of the store.
    async fn active_in_shared(&self, _store: &Redis, _depth: Depth) -> Result<bool, ReadError> {
        Ok(false)
    }

    /// Where its finished jobs are, if the library keeps their times.
    fn kept(&self) -> Vec<Kept> {
        Vec::new()
    }

    /// The keys that a new job changes.
    fn announced_by(&self) -> Vec<String> {
        self.probe().map(Probe::keys).unwrap_or_default()
    }

    /// For `check`: likely mistakes, given a reading that has just been taken.
    async fn advice(&self, _store: &Redis, _reading: &Reading, _depth: Depth) -> Result<Vec<String>, ReadError> {
        Ok(Vec::new())
    }
}

#[cfg(any(test, fuzzing))]
pub fn parse_as_every_payload(bytes: &[u8]) {
    kinds::celery::parse_payload(bytes);
    kinds::dramatiq::parse_payload(bytes);
    kinds::sidekiq::parse_payload(bytes);
}
