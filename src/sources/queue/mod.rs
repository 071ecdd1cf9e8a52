//! Queue kinds: each turns what a store holds into a `Reading`.
//!
//! A kind is one file or folder under `postgres/kinds/` or `redis/kinds/`, and its `mod` line there.

pub mod command;
mod kind;
pub mod listing;
pub(super) mod missing;
mod probe;
mod record;
mod tail;

use std::sync::Arc;

pub use kind::Kind;
use listing::Matching;
use parking_lot::Mutex;
pub use probe::Probe;
pub use record::{KeptJob, Record};
use tail::Tail;

use super::{postgres, redis};
use crate::{
    config::{KindTraits, Reach, StoreKind},
    model::{ReadError, Reading},
    sources::{
        postgres::client::Postgres,
        redis::client::Redis,
        store::{Budget, Store},
    },
};

/// The names that one workload's workers may go by.
pub const MOST_OWNERS: usize = 16;

/// How far one reading counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Depth {
    /// For stores that must visit jobs to count them.
    pub count: u64,
    /// Where exact counts of waiting jobs stop sooner than that.
    pub head: Option<Head>,
    /// For entries that must be fetched one by one.
    pub scan: usize,
    /// Deferred jobs that come due within this many seconds are counted as `due_soon` too.
    pub horizon: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Head {
    pub rows: u64,
    /// Whether this reading also estimates the ready jobs beyond them.
    pub estimates_rest: bool,
}

impl Depth {
    /// Enough to tell whether there is any job.
    pub const FIRST_JOB: Self = Self { count: 1, head: None, scan: 1, horizon: None };

    /// SQL for the horizon, if there is one.
    pub fn interval(self) -> Option<String> {
        // Timestamps end some 290,000 years from now.
        self.horizon.map(|seconds| format!("interval '{:.3} s'", seconds.min(1e9)))
    }
}

/// A queue that has no store yet.
pub enum AnyQueue {
    Postgres(Box<dyn postgres::Queue>),
    Redis(Box<dyn redis::Queue>),
}

/// A queue with its store.
pub enum Reader {
    Postgres(Box<dyn postgres::Queue>, Arc<Postgres>, Tail),
    Redis(Box<dyn redis::Queue>, Arc<Redis>),
    /// The queues that match a pattern.
    Matching(Box<Matching>),
    /// The demo's queue.
    Memory(Arc<Mutex<Reading>>),
}

impl AnyQueue {
    pub fn traits(&self) -> KindTraits {
        match self {
            Self::Postgres(queue) => queue.traits(),
            Self::Redis(queue) => queue.traits(),
        }
    }

    pub fn reach(&self) -> Reach {
        match self {
            Self::Postgres(queue) => queue.reach(),
            Self::Redis(queue) => queue.reach(),
        }
    }

    pub fn store(&self) -> StoreKind {
        match self {
            Self::Postgres(_) => StoreKind::Postgres,
            Self::Redis(_) => StoreKind::Redis,
        }
    }

    /// `None` for a store of the other kind.
    pub fn attach(self, store: Store) -> Option<Reader> {
        match (self, store) {
            (Self::Postgres(queue), Store::Postgres(store)) => Some(Reader::Postgres(queue, store, Tail::default())),
            (Self::Redis(queue), Store::Redis(store)) => Some(Reader::Redis(queue, store)),
            _ => None,
        }
    }
}

impl Reader {
    pub async fn advice(&self, reading: &Reading, depth: Depth, budget: &Budget) -> Result<Vec<String>, ReadError> {
        match self {
            Self::Postgres(queue, store, _) => queue.advice(&store.within(budget), reading, depth).await,
            Self::Redis(queue, store) => queue.advice(&store.within(budget), reading, depth).await,
            Self::Matching(matching) => Box::pin(matching.reader().advice(reading, depth, budget)).await,
            Self::Memory(_) => Ok(Vec::new()),
        }
    }

    /// For a workload whose probe is costly, the mend: an index to create, or a table to vacuum. It reads no job.
    pub async fn index_advice(&self, depth: Depth, budget: &Budget) -> Result<Option<String>, ReadError> {
        match self {
            Self::Postgres(queue, store, _) => postgres::index_advice(&**queue, &store.within(budget), depth).await,
            Self::Matching(matching) => Box::pin(matching.reader().index_advice(depth, budget)).await,
            Self::Redis(..) | Self::Memory(_) => Ok(None),
        }
    }

    /// `None` where nothing is cheaper than a reading. It asks the store only for a layout that is not yet known.
    pub async fn probe(&self, budget: &Budget) -> Result<Option<Probe>, ReadError> {
        Ok(match self {
            Self::Postgres(queue, store, _) => queue.probe(&store.within(budget)).await?.map(Probe::Postgres),
            Self::Redis(queue, _) => queue.probe().map(Probe::Redis),
            // A probe would not see a new queue.
            Self::Matching(_) | Self::Memory(_) => None,
        })
    }

    /// The rest of a probe that found nothing.
    pub async fn active_in_shared(&self, depth: Depth, budget: &Budget) -> Result<bool, ReadError> {
        match self {
            Self::Redis(queue, store) => queue.active_in_shared(&store.within(budget), depth).await,
            Self::Postgres(..) | Self::Matching(_) | Self::Memory(_) => Ok(false),
        }
    }

    /// The Postgres channels that are notified of a new job, or the Redis keys that it changes.
    pub fn announced_by(&self) -> Vec<String> {
        match self {
            Self::Postgres(queue, ..) => queue.announced_by(),
            Self::Redis(queue, _) => queue.announced_by(),
            Self::Matching(matching) => matching.reader().announced_by(),
            Self::Memory(_) => Vec::new(),
        }
    }

    /// Names a scaled object or a workload, after which this queue's workers may be named.
    pub fn is_for(&self, name: &str) {
        match self {
            Self::Redis(queue, _) => queue.is_for(name),
            Self::Matching(matching) => matching.is_for(name),
            Self::Postgres(..) | Self::Memory(_) => {}
        }
    }

    /// For a command that reads once: waits until patterns have been matched, which may take longer than a read.
    pub async fn prepare(&self) {
        if let Self::Matching(matching) = self {
            matching.listed().await;
        }
    }

    /// Adds the finished jobs that the store has kept. Gives false for a kind that keeps none.
    pub async fn read_finished(&self, record: &mut Record) -> Result<bool, ReadError> {
        match self {
            Self::Postgres(queue, store, _) => postgres::read_kept(&**queue, store, record).await,
            Self::Redis(queue, store) => redis::read_kept(&queue.kept(), store, record).await,
            Self::Matching(matching) => Box::pin(matching.reader().read_finished(record)).await,
            Self::Memory(_) => Ok(false),
        }
    }

    pub async fn read(&self, depth: Depth, budget: &Budget) -> Result<Reading, ReadError> {
        let reading = match self {
            Self::Postgres(queue, store, tail) => {
                let store = store.within(budget);
                tail.read(depth, budget, |depth| queue.read(&store, depth)).await?
            }
            Self::Redis(queue, store) => queue.read(&store.within(budget), depth).await?,
            Self::Matching(matching) => matching.read(depth, budget).await?,
            Self::Memory(reading) => reading.lock().clone(),
        };
        Ok(Reading { due_soon: depth.horizon.and(reading.due_soon), ..reading })
    }
}
