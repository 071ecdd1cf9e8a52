//! One payload of a key, such as its oldest, fetched only if that cannot harm the server.

use std::time::Duration;

use redis::{Cmd, FromRedisValue, cmd};
use tokio::time::timeout;

use crate::{
    model::ReadError,
    sources::redis::client::{Batch, LARGE_PAYLOAD, PAYLOAD_BUDGET, Redis, Replies, Slot},
};

/// Redis measures this many entries of a key and scales up, so its figure is exact for keys with no more.
const MEASURED: u64 = 1024;
/// A reading can do without a peek, so it does not queue long for one.
const PATIENCE: Duration = Duration::from_secs(1);

/// What a key takes of Redis's memory.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    entries: u64,
    /// `None` where the server will not tell.
    bytes: Option<usize>,
}

pub struct SizeSlot(Slot<Option<usize>>);

impl Size {
    pub fn ask(batch: &mut Batch, key: &str) -> SizeSlot {
        SizeSlot(batch.add(cmd("MEMORY").arg("USAGE").arg(key).arg("SAMPLES").arg(MEASURED)))
    }

    /// `None` for a key that does not exist, too.
    pub fn bytes(self) -> Option<usize> {
        self.bytes
    }

    /// The most that the whole key can hold, if that is known.
    pub fn at_most(self) -> Option<usize> {
        self.bytes.filter(|_| self.entries <= MEASURED)
    }

    /// What to allow for all entries together.
    pub fn whole(self) -> usize {
        self.at_most().unwrap_or(self.per_entry().saturating_mul(self.entries as usize))
    }

    /// What to allow for one entry.
    pub fn per_entry(self) -> usize {
        let mean = self.bytes.unwrap_or(0) / self.entries.max(1) as usize;
        mean.max(LARGE_PAYLOAD).min(self.at_most().unwrap_or(usize::MAX))
    }

    /// Runs a command that fetches one entry. `None` where there is none, or it is too large.
    pub async fn peek<T: FromRedisValue>(self, store: &Redis, command: &mut Cmd) -> Result<Option<T>, ReadError> {
        if self.entries == 0 || self.per_entry() > PAYLOAD_BUDGET {
            return Ok(None);
        }
        let mut batch = Batch::default();
        let entry = batch.add::<Option<T>>(command);
        let replies = timeout(PATIENCE, store.fetch(batch, self.per_entry())).await.unwrap_or(Ok(None))?;
        replies.map_or(Ok(None), |replies| replies.get(entry))
    }
}

impl SizeSlot {
    /// `entries` is the key's length, from the same batch.
    pub fn read(&self, replies: &Replies, entries: f64) -> Size {
        Size { entries: entries as u64, bytes: replies.get(self.0).ok().flatten() }
    }
}
