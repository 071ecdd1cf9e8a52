//! Jobs that a `RateLimit` holds back. RQ keeps them by limit key, apart from their queues.

use redis::cmd;

use super::Rq;
use crate::{
    model::{Bound, ReadError},
    sources::{
        queue::Depth,
        redis::client::{Batch, Redis, Replies, Slot},
    },
};

/// Of one limit key. The rest are taken to be spread over the queues as these are.
const MOST_EXAMINED: usize = 100;

pub struct Held {
    /// Each limit key's count, and its oldest ids.
    keys: Vec<(Slot<u64>, Slot<Vec<String>>)>,
    more_keys: bool,
}

impl Rq {
    pub(super) fn ask_rate_limited(&self, batch: &mut Batch, limit_keys: &[String], depth: Depth) -> Held {
        let share = (depth.scan / limit_keys.len().max(1)).clamp(1, MOST_EXAMINED);
        let keys = limit_keys.iter().map(|name| {
            let key = format!("{}:rate_limited", self.prefix.named("rl", name));
            (batch.count("ZCARD", &key), batch.add(cmd("ZRANGE").arg(&key).arg(0).arg(share - 1)))
        });
        Held { keys: keys.collect(), more_keys: limit_keys.len() >= depth.scan }
    }

    /// How many are from this workload's queues.
    pub(super) async fn rate_limited(
        &self,
        store: &Redis,
        held: &Held,
        replies: &Replies,
    ) -> Result<(f64, Bound), ReadError> {
        let (mut batch, mut origins) = (Batch::default(), Vec::new());
        let mut bound = Bound::estimate_if(held.more_keys);
        for (count, ids) in &held.keys {
            let (count, ids) = (replies.count(*count)?, replies.get(*ids)?);
            let stands_for = count / ids.len() as f64;
            bound |= Bound::estimate_if(count > ids.len() as f64);
            origins.extend(
                ids.iter()
                    .map(|id| (stands_for, batch.add::<Option<String>>(&mut self.prefix.job_field(id, "origin")))),
            );
        }
        let (replies, mut total) = (store.send(batch).await?, 0.0);
        for (jobs, origin) in origins {
            if replies.get(origin)?.is_some_and(|origin| self.queues.iter().any(|queue| queue.name == origin)) {
                total += jobs;
            }
        }
        Ok((total.round(), bound))
    }
}
