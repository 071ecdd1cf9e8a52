//! A count of the units used, which expires with its window: `usedKey`, and `rate-limiter-flexible`.

use redis::cmd;

use super::Usage;
use crate::{
    model::{Rate, ReadError},
    sources::{
        queue::listing::Search,
        redis::client::{Batch, Redis, Replies, Slot},
    },
};

/// The library's default.
pub const FLEXIBLE_PREFIX: &str = "rlflx:";

pub struct Counter {
    text: Slot<Vec<u8>>,
    millis: Slot<f64>,
}

impl Counter {
    /// A range, so that a key which holds something large by mistake is not fetched whole.
    pub fn ask(batch: &mut Batch, key: &str) -> Self {
        Self { text: batch.add(cmd("GETRANGE").arg(key).arg(0).arg(63)), millis: batch.add(cmd("PTTL").arg(key)) }
    }

    /// The number, unless the key is missing, and the seconds until it expires, if it does.
    pub fn read(&self, replies: &Replies) -> Result<(Option<f64>, Option<f64>), ReadError> {
        let bytes = replies.get(self.text)?;
        let number = String::from_utf8_lossy(&bytes).trim().parse().ok().filter(|number: &f64| number.is_finite());
        if number.is_none() && !bytes.is_empty() {
            return Err(ReadError::mismatch("it holds no number"));
        }
        Ok((number, Some(replies.get(self.millis)? / 1000.0).filter(|seconds| *seconds >= 0.0)))
    }
}

/// Refused calls may count too, so the count can pass the limit.
pub async fn read(store: &Redis, key: &str, rate: Rate) -> Result<Usage, ReadError> {
    let mut batch = Batch::default();
    let counter = Counter::ask(&mut batch, key);
    let (used, reset_seconds) = counter.read(&store.send(batch).await?)?;
    Ok(Usage {
        left: Some(rate.amount().get() - used.unwrap_or(0.0).max(0.0)),
        reset_seconds,
        warning: (used.is_some() && reset_seconds.is_none())
            .then_some("never expires, so the time to its reset is unknown: give it the window's TTL"),
        ..Usage::default()
    })
}

pub async fn find(store: &Redis, search: &Search) -> Result<Vec<String>, ReadError> {
    Ok(candidates(store, search).await?.into_iter().filter(|key| key.starts_with(FLEXIBLE_PREFIX)).collect())
}

/// One pass finds the counters of two libraries, by a glob that fits both `LIMITS` and `rlflx`.
pub async fn candidates(store: &Redis, search: &Search) -> Result<Vec<String>, ReadError> {
    Ok(search.scan_some(store, "*[Ll][If][Ml][Ix]*", Some("string")).await?.0)
}
