//! `sidekiq`: Sidekiq 6 to 8. A list for each queue, and two sorted sets, `schedule` and `retry`, for all queues together.

mod command;
mod find;
mod processes;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use futures_util::future::try_join_all;
use processes::Processes;
pub use processes::sidekiq_processes;
use redis::cmd;
use serde::Deserialize;

use crate::{
    config::{Keys, KindTraits},
    model::{Completed, ReadError, Reading, plural, quote},
    sources::{
        queue::{AnyQueue, Depth, Kind, missing::warn_of_missing},
        redis::{
            Queue,
            client::{Batch, Redis},
            toolkit::{Census, Facts, Layout, Need, Probe, SharedMirror, Size, Window},
        },
        store::Cached,
    },
};

inventory::submit!(
    Kind::new("sidekiq", parse).in_redis(|store, search| Box::pin(find::find(store, search))).run_by(command::worker)
);

const TIMED_SETS: [&str; 2] = ["retry", "schedule"];
/// Processes beat every 5 or 10 s.
const PROCESSES_LIFETIME: Duration = Duration::from_secs(1);
/// Enough to name some.
const LISTED_QUEUES: usize = 10;

struct Sidekiq {
    queues: Vec<String>,
    /// Empty, or a namespace and its colon.
    prefix: String,
    timed: [SharedMirror; 2],
    processes: OnceLock<Arc<Cached<Processes>>>,
}

/// A job, or a thread's record of the job that it runs.
#[derive(Deserialize)]
struct Job {
    queue: String,
    enqueued_at: Option<f64>,
}

impl Job {
    fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok()
    }

    /// Sidekiq 8 writes milliseconds, and earlier versions seconds. 1e11 is 1973 in one and 5138 in the other.
    fn enqueued_seconds(&self) -> Option<f64> {
        self.enqueued_at.map(|time| if time > 1e11 { time / 1000.0 } else { time })
    }
}

fn parse(keys: &mut Keys) -> AnyQueue {
    AnyQueue::Redis(Box::new(Sidekiq::new(keys.list_or("queues", "default"), keys.text("prefix"))))
}

/// What the first round trip gives.
struct Counts<'a> {
    queues: Vec<List<'a>>,
    timed: [f64; 2],
    /// Some of the queues that Sidekiq has.
    listed: Vec<String>,
    completed: Option<f64>,
}

struct List<'a> {
    name: &'a String,
    length: f64,
    size: Size,
    exists: bool,
    paused: bool,
}

#[async_trait]
impl Queue for Sidekiq {
    fn traits(&self) -> KindTraits {
        // Its counter serves only while it has no other queue, which the keys cannot promise.
        KindTraits { tells_ready_workers: true, tells_busy_workers: true, ..KindTraits::default() }
    }

    fn probe(&self) -> Option<Probe> {
        Some(Probe { present: self.queues.iter().map(|name| self.list(name)).collect(), ..Probe::default() })
    }

    async fn active_in_shared(&self, store: &Redis, depth: Depth) -> Result<bool, ReadError> {
        let window = Window::open(store, depth, &mut Reading::default()).await?;
        let (timed, processes) = tokio::try_join!(self.timed(store, [None; 2], window, depth), self.processes(store))?;
        Ok(timed.iter().any(|census| census.tally(&self.queues, window).may_have_due())
            || processes.running(&self.queues) > 0.0)
    }

    async fn read(&self, store: &Redis, depth: Depth) -> Result<Reading, ReadError> {
        let mut reading = Reading::default();
        let window = Window::open(store, depth, &mut reading).await?;
        let own = async {
            let counts = self.count(store).await?;
            let oldest = counts.queues.iter().map(|queue| async {
                queue.size.peek::<Vec<u8>>(store, cmd("LINDEX").arg(self.list(queue.name)).arg(-1)).await
            });
            let rest =
                tokio::try_join!(try_join_all(oldest), self.timed(store, counts.timed.map(Some), window, depth))?;
            Ok((counts, rest))
        };
        let ((counts, (oldest, timed)), processes) = tokio::try_join!(own, self.processes(store))?;

        for (queue, oldest) in counts.queues.iter().zip(oldest) {
            let scheduled = timed.iter().any(|census| !census.jobs(queue.name).is_empty());
            if !queue.exists && queue.length == 0.0 && !scheduled {
                warn_of_missing(&mut reading, queue.name, "queues and prefix", &counts.listed);
            }
            queue.add_to(&mut reading, oldest.as_deref(), window);
        }
        Self::add_timed(&counts.queues, &timed, window, &mut reading);
        reading.completed = counts.completed.map(Completed::Total);
        processes.add_to(&self.queues, &mut reading);
        Ok(reading)
    }
}

impl List<'_> {
    fn add_to(&self, reading: &mut Reading, oldest: Option<&[u8]>, window: Window) {
        if self.paused {
            return reading.defer(self.length, self.length);
        }
        reading.ready += self.length;
        match oldest.map(Job::parse) {
            Some(Some(job)) => reading.note_waits(job.enqueued_seconds().map(|enqueued| window.now - enqueued)),
            Some(None) => reading.warn(format!(
                "the oldest entry of the queue {} is not a Sidekiq job, and counts as ready: check what writes there",
                quote(self.name),
            )),
            None => {}
        }
    }
}

impl Sidekiq {
    fn new(queues: Vec<String>, prefix: Option<String>) -> Self {
        let prefix = prefix.map(|prefix| format!("{}:", prefix.strip_suffix(':').unwrap_or(&prefix)));
        Self { queues, prefix: prefix.unwrap_or_default(), timed: Default::default(), processes: OnceLock::new() }
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn list(&self, queue: &str) -> String {
        self.key(&format!("queue:{queue}"))
    }

    async fn count(&self, store: &Redis) -> Result<Counts<'_>, ReadError> {
        let (mut batch, registry) = (Batch::default(), self.key("queues"));
        let timed = TIMED_SETS.map(|set| batch.count("ZCARD", &self.key(set)));
        let mut ask = |name: &String| {
            let member = [&registry, &self.key("paused")].map(|set| batch.add(cmd("SISMEMBER").arg(set).arg(name)));
            (member, batch.count("LLEN", &self.list(name)), Size::ask(&mut batch, &self.list(name)))
        };
        let asked: Vec<_> = self.queues.iter().map(|name| (name, ask(name))).collect();
        let (registered, listed) =
            (batch.count("SCARD", &registry), batch.add(cmd("SRANDMEMBER").arg(&registry).arg(LISTED_QUEUES)));
        let processed = batch.add::<Option<f64>>(cmd("GET").arg(self.key("stat:processed")));

        let replies = store.send(batch).await?;
        let mut queues = Vec::new();
        for (name, ([exists, paused], length, size)) in asked {
            let (length, exists, paused) = (replies.count(length)?, replies.get(exists)?, replies.get(paused)?);
            queues.push(List { name, length, size: size.read(&replies, length), exists, paused });
        }
        let mut listed: Vec<String> = replies.get(listed)?;
        listed.sort();
        // The counter is for all queues together.
        let only_ours = queues.iter().filter(|queue| queue.exists).count() as u64 == replies.get(registered)?;
        let completed = replies.get(processed)?.filter(|_| only_ours);
        Ok(Counts { queues, timed: [replies.count(timed[0])?, replies.count(timed[1])?], listed, completed })
    }

    async fn timed(
        &self,
        store: &Redis,
        lengths: [Option<f64>; 2],
        window: Window,
        depth: Depth,
    ) -> Result<Vec<Arc<Census>>, ReadError> {
        let facts = |payload: &[u8]| Some(Facts { route: Job::parse(payload)?.queue, due: None });
        let censuses = self.timed.iter().zip(TIMED_SETS).zip(lengths).map(|((mirror, set), length)| {
            let need = Need { length, now: window.now, scan: depth.scan, at_once: false };
            mirror.get(store, &self.key(set), Layout::Schedule, facts).census(store, need)
        });
        try_join_all(censuses).await
    }

    fn add_timed(queues: &[List<'_>], timed: &[Arc<Census>], window: Window, reading: &mut Reading) {
        let names = |paused| {
            queues.iter().filter(|queue| queue.paused == paused).map(|queue| queue.name.clone()).collect::<Vec<_>>()
        };
        let (going, paused, mut unreadable) = (names(false), names(true), 0.0);
        for census in timed {
            let tally = census.tally(&going, window);
            tally.add_to(reading);
            reading.note_waits(tally.earliest_due.map(|due| window.now - due));
            unreadable += tally.unreadable;
            // What every tally holds is counted already.
            let (held, common) = (census.tally(&paused, window), census.tally(&[], window));
            let due = held.due - common.due;
            reading.defer(due + held.future - common.future, due + held.soon - common.soon);
        }
        if going.is_empty() {
            reading.unexamined = 0.0;
        }
        if unreadable > 0.0 {
            reading.warn(format!(
                "schedule and retry hold {} whose queue cannot be read, counted as ready: check what writes there",
                plural(unreadable, "due job"),
            ));
        }
    }

    async fn processes(&self, store: &Redis) -> Result<Arc<Processes>, ReadError> {
        let shared = self.processes.get_or_init(|| store.shared.get(&self.key("sidekiq processes"), Cached::default));
        shared.get(PROCESSES_LIFETIME, |before| Processes::read(store, &self.prefix, before)).await
    }
}

#[cfg(any(test, fuzzing))]
pub fn parse_payload(bytes: &[u8]) {
    assert!(Job::parse(bytes).and_then(|job| job.enqueued_seconds()).is_none_or(f64::is_finite));
    processes::queues_in(bytes);
}
