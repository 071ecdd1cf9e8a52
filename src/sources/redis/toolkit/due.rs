//! A sorted set whose scores are due times.

use redis::cmd;

use crate::{
    model::{ReadError, Reading},
    sources::{
        queue::Depth,
        redis::client::{Batch, Redis, Replies, Slot},
    },
};

/// The times that a reading compares with, in seconds on the store's clock.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub now: f64,
    /// The latest due time that counts as soon.
    pub soon: f64,
}

impl Window {
    /// It takes a round trip only on a store's first reading.
    pub async fn open(store: &Redis, depth: Depth, reading: &mut Reading) -> Result<Self, ReadError> {
        let time = store.time().await?;
        if time.refused {
            reading.warn("Redis refuses TIME, so due times are compared on jobweir's clock: grant its ACL user +time");
        }
        Ok(Self { now: time.seconds, soon: time.seconds + depth.horizon.unwrap_or(0.0) })
    }
}

#[derive(Clone, Debug)]
pub struct DueSet {
    pub key: String,
    pub scores_per_second: f64,
}

/// What a `DueSet` holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct DueCounts {
    pub due: f64,
    pub future: f64,
    /// The part of `future` within the window.
    pub soon: f64,
}

pub struct DueSlots([Slot<u64>; 3]);

pub struct EarliestSlot(Slot<Vec<(Vec<u8>, f64)>>, f64);

impl DueSet {
    pub fn in_seconds(key: impl Into<String>) -> Self {
        Self { key: key.into(), scores_per_second: 1.0 }
    }

    pub fn in_millis(key: impl Into<String>) -> Self {
        Self { key: key.into(), scores_per_second: 1000.0 }
    }

    /// Future members first, so that one that comes due meanwhile counts twice rather than not at all.
    pub fn ask(&self, batch: &mut Batch, window: Window) -> DueSlots {
        let after_now = format!("({}", window.now * self.scores_per_second);
        let mut between = |to: f64| batch.add(cmd("ZCOUNT").arg(&self.key).arg(&after_now).arg(to));
        let (future, soon) = (between(f64::INFINITY), between(window.soon * self.scores_per_second));
        DueSlots([future, soon, self.ask_due(batch, window.now)])
    }

    pub fn ask_due(&self, batch: &mut Batch, now: f64) -> Slot<u64> {
        batch.add(cmd("ZCOUNT").arg(&self.key).arg("-inf").arg(now * self.scores_per_second))
    }

    /// Fetches a member, so it is for sets of ids. For sets of payloads there is `Size::peek`.
    pub fn ask_earliest(&self, batch: &mut Batch) -> EarliestSlot {
        EarliestSlot(batch.add(cmd("ZRANGE").arg(&self.key).arg(0).arg(0).arg("WITHSCORES")), self.scores_per_second)
    }
}

impl DueSlots {
    pub fn read(&self, replies: &Replies) -> Result<DueCounts, ReadError> {
        let [future, soon, due] = self.0;
        Ok(DueCounts { due: replies.count(due)?, future: replies.count(future)?, soon: replies.count(soon)? })
    }
}

impl EarliestSlot {
    /// How long the earliest member has been due, if it is.
    pub fn wait(&self, replies: &Replies, now: f64) -> Result<Option<f64>, ReadError> {
        let wait = replies.get(self.0)?.first().map(|(_, score)| now - score / self.1);
        Ok(wait.filter(|seconds| seconds.is_finite() && *seconds >= 0.0))
    }
}

impl DueCounts {
    /// Due members are ready, and the rest deferred.
    pub fn add_to(self, reading: &mut Reading) {
        reading.ready += self.due;
        reading.defer(self.future, self.soon);
    }
}
