//! `queue:pause`, which leaves a key in the application's cache.

use redis::cmd;

use super::bare;
use crate::{
    config::Keys,
    sources::redis::client::{Batch, Redis, Replies, Slot},
};

/// Where Laravel's own config puts the cache.
const CACHE_DATABASE: u16 = 1;

/// For each queue, the keys that pause it.
pub struct Pauses(Vec<Vec<String>>);

pub struct PauseSlots(Vec<Vec<Slot<u64>>>);

impl Pauses {
    pub fn parse(keys: &mut Keys, prefix: &str, queues: &[String]) -> Self {
        // Both prefixes are made of the application's name, in a form that has changed between versions.
        let usual = prefix.rsplit_once("database").map(|(app, end)| format!("{app}cache{end}"));
        let usual = usual.into_iter().flat_map(|usual| [format!("{usual}:"), usual]).chain([String::new()]);
        let caches: Vec<_> = keys.text("cachePrefix").map_or_else(|| usual.collect(), |given| vec![given]);
        let connection = keys.text_or("queueConnection", "redis");
        let of_queue = |queue: &String| {
            let own = [queue.as_str(), bare(queue)].map(|name| format!("queue:paused:{connection}:{name}"));
            let ends = own.into_iter().chain(["queues:paused".to_owned()]);
            ends.flat_map(|end| caches.iter().map(move |cache| format!("{prefix}{cache}illuminate:{end}"))).collect()
        };
        Self(queues.iter().map(of_queue).collect())
    }

    /// A batch is sent whole, so no other command runs in the cache's database.
    pub fn ask(&self, store: &Redis, batch: &mut Batch) -> PauseSlots {
        let exist = |batch: &mut Batch| self.0.iter().map(|keys| batch.add(cmd("EXISTS").arg(keys))).collect();
        let mut slots = vec![exist(batch)];
        if !store.is_cluster() && store.database() != CACHE_DATABASE {
            batch.add::<()>(cmd("SELECT").arg(CACHE_DATABASE));
            slots.push(exist(batch));
            batch.add::<()>(cmd("SELECT").arg(store.database()));
        }
        PauseSlots(slots)
    }
}

impl PauseSlots {
    /// An ACL may keep jobweir out of the cache.
    pub fn is_paused(&self, replies: &Replies, queue: usize) -> bool {
        self.0.iter().any(|database| replies.get(database[queue]).is_ok_and(|keys| keys > 0))
    }
}
