//! `arq`: one sorted set holds ready, running and deferred jobs alike; each running job has an in-progress key.

mod running;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use parking_lot::Mutex;
use redis::cmd;
use running::{Examined, Known};

use crate::{
    config::Keys,
    model::{Bound, ReadError, Reading},
    sources::{
        queue::{
            AnyQueue, Depth, Kind,
            listing::{Findings, Found, Search},
        },
        redis::{
            Queue,
            client::{Batch, Redis},
            toolkit::{DueSet, Probe, Window, finding},
        },
    },
};

inventory::submit!(Kind::new("arq", parse).in_redis(|store, search| Box::pin(find(store, search))));

struct Arq {
    queues: Vec<DueSet>,
    /// What is known of each queue's jobs.
    known: OnceLock<Vec<Arc<Mutex<Known>>>>,
}

fn parse(keys: &mut Keys) -> AnyQueue {
    let queues = keys.list_or("queues", "arq:queue").into_iter().map(DueSet::in_millis).collect();
    AnyQueue::Redis(Box::new(Arq { queues, known: OnceLock::new() }))
}

/// A queue may have any name: it is a sorted set of times in milliseconds, whose members have a job's key.
async fn find(store: &Redis, search: &Search) -> Findings {
    let mut sets = search.scan(store, "*", Some("zset")).await?;
    sets.push("arq:queue".to_owned());
    sets.retain(|set| search.wants(set));
    let in_millis = |set: &String| cmd("ZCOUNT").arg(set).arg(1e12).arg(1e13).take();
    let timed = finding::each::<_, u64>(store, search, &sets, in_millis).await?;
    let sets: Vec<_> = sets.into_iter().zip(timed).filter(|(_, timed)| *timed > Some(0)).map(|(set, _)| set).collect();
    let ids = finding::an_entry(store, search, &sets).await?;
    let job =
        |id: &Option<Vec<u8>>| cmd("EXISTS").arg([b"arq:job:", id.as_deref().unwrap_or_default()].concat()).take();
    let has_job = finding::each(store, search, &ids, job).await?;
    let queues = sets.into_iter().zip(has_job).filter(|(set, has_job)| *has_job == Some(true) || set == "arq:queue");
    Ok(queues.map(|(set, _)| Found::new(set)).collect())
}

impl Arq {
    /// Two round trips: the ids, then their in-progress keys.
    async fn examine(
        &self,
        store: &Redis,
        known: Vec<Known>,
        window: Window,
        depth: Depth,
    ) -> Result<Vec<Examined>, ReadError> {
        let (mut batch, share) = (Batch::default(), (depth.scan / self.queues.len()).max(1));
        let ids = known.into_iter().zip(&self.queues).map(|(known, queue)| known.ask(&mut batch, queue, window, share));
        let ids: Vec<_> = ids.collect();
        let replies = store.send(batch).await?;

        let mut batch = Batch::default();
        let in_progress =
            ids.into_iter().zip(&self.queues).map(|(ids, queue)| ids.ask_in_progress(&replies, &mut batch, queue));
        let in_progress: Vec<_> = in_progress.collect::<Result<_, _>>()?;
        let replies = store.send(batch).await?;
        in_progress.into_iter().map(|in_progress| in_progress.read(&replies)).collect()
    }
}

#[async_trait]
impl Queue for Arq {
    fn probe(&self) -> Option<Probe> {
        Some(Probe { due: self.queues.clone(), ..Probe::default() })
    }

    async fn read(&self, store: &Redis, depth: Depth) -> Result<Reading, ReadError> {
        let mut reading = Reading::default();
        let window = Window::open(store, depth, &mut reading).await?;
        let share = |queue: &DueSet| store.shared.get(&format!("arq {}", queue.key), Mutex::default);
        let shared = self.known.get_or_init(|| self.queues.iter().map(share).collect());
        let known = shared.iter().map(|known| known.lock().clone()).collect();
        let mut queues = self.examine(store, known, window, depth).await?;
        if queues.iter().any(|queue| queue.cut_short) {
            queues = self.examine(store, queues.into_iter().map(|queue| queue.known).collect(), window, depth).await?;
        }

        for (queue, known) in queues.into_iter().zip(shared) {
            queue.counts.add_to(&mut reading);
            reading.ready -= queue.running;
            *reading.running.get_or_insert(0.0) += queue.running;
            if !queue.exact {
                // Their sum is exact, so no more can wait than was counted.
                (reading.bounds.ready, reading.bounds.running) = (Bound::Estimate, Bound::AtLeast);
            }
            if let Some(millis) = queue.first_ready_score {
                reading.note_wait(window.now - millis / 1000.0);
            }
            *known.lock() = queue.known;
        }
        Ok(reading)
    }

    async fn advice(&self, _store: &Redis, reading: &Reading, _depth: Depth) -> Result<Vec<String>, ReadError> {
        let advice = if reading.running > Some(0.0) {
            "arq gives no sign of a worker's death, so a dead worker's jobs count as running, and no new worker takes \
             them, for the longest job timeout + 10 s: keep job_timeout short"
        } else if reading.ready == 0.0 && reading.deferred == Some(0.0) {
            "no job was found, and arq keeps no list of queues: check that queues holds the whole queue_name, such as \
             arq:queue"
        } else {
            return Ok(Vec::new());
        };
        Ok(vec![advice.to_owned()])
    }
}
