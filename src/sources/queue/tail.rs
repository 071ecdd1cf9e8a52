//! The ready jobs behind the head of a long queue. They are counted seldom, and carried forward in between.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Depth, Head};
use crate::{
    model::{Bound, Completed, ReadError, Reading},
    sources::store::Budget,
};

/// A count stands for this many times as long as it took the store, and for a minute at most.
const LIFETIME_PER_COST: u32 = 400;
const LONGEST_LIFETIME: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Tail(Mutex<Option<Count>>);

struct Count {
    /// All the ready jobs, less those that have been done since they were counted.
    ready: f64,
    at: Instant,
    expires: Instant,
}

impl Tail {
    pub(super) async fn read<F: Future<Output = Result<Reading, ReadError>>>(
        &self,
        depth: Depth,
        budget: &Budget,
        read: impl FnOnce(Depth) -> F,
    ) -> Result<Reading, ReadError> {
        let Some(Head { rows, .. }) = depth.head else { return read(depth).await };
        let estimates_rest = self.0.lock().as_ref().is_none_or(|count| count.expires <= Instant::now());
        let mut reading = read(Depth { head: Some(Head { rows, estimates_rest }), ..depth }).await?;
        let (known, now) = (&mut *self.0.lock(), Instant::now());
        match known {
            Some(count) if !estimates_rest && reading.bounds.ready != Bound::Exact => {
                if let Some(Completed::LastMinute(done)) = reading.completed {
                    count.ready -= done * (now - count.at).as_secs_f64() / 60.0;
                }
                count.at = now;
                (reading.ready, reading.bounds.ready) = (reading.ready.max(count.ready), Bound::Estimate);
            }
            _ => {
                let expires = now + (budget.spent() * LIFETIME_PER_COST).min(LONGEST_LIFETIME);
                let is_long = estimates_rest && (reading.ready >= rows as f64 || reading.bounds.ready != Bound::Exact);
                *known = is_long.then_some(Count { ready: reading.ready, at: now, expires });
            }
        }
        Ok(reading)
    }
}
