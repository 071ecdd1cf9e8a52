//! `rq`: RQ's queues and registries. RQ's own counts clean the registries, which is a write, so the keys are read raw.

mod command;
mod finished;
mod limited;
mod queue;
mod workers;

use std::collections::BTreeSet;

use async_trait::async_trait;
use finished::Finished;
use parking_lot::Mutex;
use queue::{Counts, QueueKeys};
use redis::cmd;
use workers::Workers;

use crate::{
    config::{Keys, KindTraits},
    model::{Bound, Completed, ReadError, Reading, plural, quote},
    sources::{
        queue::{
            AnyQueue, Depth, KeptJob, Kind,
            listing::{Findings, Found, Search},
            missing::warn_of_missing,
        },
        redis::{
            Queue,
            client::{Batch, Redis},
            toolkit::{Kept, Probe, Window, finding},
        },
    },
};

inventory::submit!(
    Kind::new("rq", parse).in_redis(|store, search| Box::pin(find(store, search))).run_by(command::worker)
);

struct Rq {
    prefix: Prefix,
    queues: Vec<QueueKeys>,
    /// The workers' keys at the last reading. Asking for them at once saves a round trip while the fleet is steady.
    last_workers: Mutex<BTreeSet<String>>,
    finished: Mutex<Finished>,
}

struct Prefix(String);

impl Prefix {
    fn key(&self, part: &str) -> String {
        format!("{}:{part}", self.0)
    }

    fn named(&self, part: &str, name: &str) -> String {
        self.key(&format!("{part}:{name}"))
    }

    fn job_field(&self, id: &str, field: &str) -> redis::Cmd {
        cmd("HGET").arg(self.named("job", id)).arg(field).take()
    }
}

fn unix_seconds(time: &str) -> Option<f64> {
    Some(time.parse::<jiff::Timestamp>().ok()?.as_duration().as_secs_f64())
}

fn parse(keys: &mut Keys) -> AnyQueue {
    let (names, prefix) = (keys.list_or("queues", "default"), Prefix(keys.text_or("prefix", "rq")));
    let queues = names.into_iter().map(|name| QueueKeys::new(&prefix, name)).collect();
    AnyQueue::Redis(Box::new(Rq { prefix, queues, last_workers: Mutex::default(), finished: Mutex::default() }))
}

/// The registry holds the queues' whole keys, which tells it from any other set of that name.
async fn find(store: &Redis, search: &Search) -> Findings {
    let prefixes: Vec<_> = finding::prefixes(store, search, "rq", ":queues").await?.into_iter().map(Prefix).collect();
    let registries: Vec<_> = prefixes.iter().map(|prefix| prefix.key("queues")).collect();
    let mut found = Vec::new();
    for (prefix, keys) in prefixes.iter().zip(finding::members(store, search, &registries).await?) {
        for name in keys.iter().filter_map(|key| key.strip_prefix(&prefix.named("queue", ""))) {
            search.claim(prefix.key(""));
            found.push(Found::new(name).with("prefix", &prefix.0, "rq"));
        }
    }
    Ok(found)
}

#[async_trait]
impl Queue for Rq {
    fn traits(&self) -> KindTraits {
        KindTraits { tells_ready_workers: true, tells_busy_workers: true, measures: true, ..KindTraits::default() }
    }

    fn kept(&self) -> Vec<Kept> {
        let of_queue = |queue: &QueueKeys| {
            [("finished", true), ("failed", false)].map(|(registry, succeeded)| Kept {
                set: self.prefix.named(registry, &queue.name),
                succeeded,
                job_prefix: self.prefix.named("job", ""),
                fields: &["enqueued_at", "started_at", "ended_at"],
                parse: |values| {
                    let time = |index: usize| unix_seconds(values.get(index)?.as_deref()?);
                    Some(KeptJob { ready: time(0), started: time(1), ended: time(2)? })
                },
            })
        };
        self.queues.iter().flat_map(of_queue).collect()
    }

    fn probe(&self) -> Option<Probe> {
        Some(Probe {
            present: self.queues.iter().flat_map(QueueKeys::holding_jobs).cloned().collect(),
            due: self.queues.iter().map(|queue| queue.scheduled.clone()).collect(),
            ..Probe::default()
        })
    }

    async fn read(&self, store: &Redis, depth: Depth) -> Result<Reading, ReadError> {
        let mut reading = Reading::default();
        let window = Window::open(store, depth, &mut reading).await?;

        let (mut batch, register) = (Batch::default(), self.prefix.key("queues"));
        let suspended = batch.add::<bool>(cmd("EXISTS").arg(self.prefix.key("suspended")));
        let existing = batch.add::<BTreeSet<String>>(cmd("SRANDMEMBER").arg(&register).arg(10));
        let limit_keys = batch.add::<Vec<String>>(cmd("SRANDMEMBER").arg(self.prefix.key("rl-keys")).arg(depth.scan));
        let slots: Vec<_> = self.queues.iter().map(|queue| queue.ask(&mut batch, &register, window, depth)).collect();
        let last_workers = self.last_workers.lock().clone();
        let known_workers = Workers::ask(&mut batch, &last_workers);
        let first = store.send(batch).await?;
        let queues: Vec<_> = slots.iter().map(|slots| slots.read(&first, window.now)).collect::<Result<_, _>>()?;
        let suspended = first.get(suspended)?;

        let mut batch = Batch::default();
        let worker_keys: BTreeSet<_> = queues.iter().flat_map(|counts| &counts.worker_keys).cloned().collect();
        let new_workers = Workers::ask(&mut batch, worker_keys.difference(&last_workers));
        let heads = queues.iter().filter_map(|counts| counts.head.as_ref());
        let heads: Vec<_> =
            heads.map(|id| batch.add::<Option<String>>(&mut self.prefix.job_field(id, "enqueued_at"))).collect();
        let held = self.ask_rate_limited(&mut batch, &first.get(limit_keys)?, depth);
        let second = store.send(batch).await?;
        let (limited, bound) = self.rate_limited(store, &held, &second).await?;
        (reading.bounds.deferred, reading.bounds.due_soon) = (bound, depth.horizon.map_or(Bound::Exact, |_| bound));

        let records =
            workers::count(self, &worker_keys, [(known_workers, &first), (new_workers, &second)], &mut reading)?;
        reading.bounds.workers = Bound::at_least_if(queues.iter().any(|counts| counts.more_workers));
        *self.last_workers.lock() = worker_keys;

        let (existing, start) = (first.get(existing)?, self.prefix.named("queue", ""));
        for (queue, _) in self.queues.iter().zip(&queues).filter(|(_, counts)| !counts.exists) {
            let others = existing.iter().filter_map(|key| key.strip_prefix(&start));
            warn_of_missing(&mut reading, &queue.name, "queues and prefix", others);
        }
        let sum = |part: fn(&Counts) -> f64| queues.iter().map(part).sum::<f64>();
        let ready = sum(|counts| counts.queued + counts.due + counts.abandoned);
        let prefetched = sum(|counts| counts.prefetched);
        let deferred = limited + sum(|counts| counts.deferred);
        let due_soon = limited + sum(|counts| counts.due_soon);
        let running = sum(|counts| counts.running);
        reading.running = Some(running);
        if reading.bounds.workers == Bound::Exact {
            let done = self.finished.lock().total(&records, running, window.now);
            (reading.completed, reading.worked_seconds) = (Some(Completed::Total(done.jobs)), Some(done.seconds));
        }
        if suspended {
            (reading.prefetched, reading.deferred) = (Some(0.0), Some(deferred + ready + prefetched));
            reading.due_soon = Some(due_soon + ready + prefetched);
            reading.warn("RQ is suspended, so waiting jobs count as deferred: to go on, run rq resume");
        } else {
            (reading.ready, reading.prefetched, reading.deferred) = (ready, Some(prefetched), Some(deferred));
            reading.due_soon = Some(due_soon);
            self.warn_of_stuck_jobs(&queues, &mut reading);
            reading.oldest_ready_seconds = queues.iter().filter_map(|counts| counts.scheduled_wait).reduce(f64::max);
            for head in heads {
                // A job that has outlived its ttl leaves its id in the list.
                if let Some(at) = second.get(head)?.as_deref().and_then(unix_seconds) {
                    reading.note_wait(window.now - at);
                }
            }
        }
        Ok(reading)
    }
}

impl Rq {
    fn warn_of_stuck_jobs(&self, queues: &[Counts], reading: &mut Reading) {
        for (QueueKeys { name, .. }, counts) in self.queues.iter().zip(queues) {
            if counts.due > 0.0 && !counts.has_scheduler {
                reading.warn(format!(
                    "the queue {} has {} due and no scheduler, and a plain worker leaves scheduled jobs alone: start \
                     workers with --with-scheduler",
                    quote(name),
                    plural(counts.due, "job"),
                ));
            }
            if counts.abandoned > 0.0 {
                reading.warn(format!(
                    "dead workers left {} in the queue {}, counted as ready: a worker's cleanup fails such jobs \
                     unless you enqueue them with Retry",
                    plural(counts.abandoned, "job"),
                    quote(name),
                ));
            }
        }
    }
}
