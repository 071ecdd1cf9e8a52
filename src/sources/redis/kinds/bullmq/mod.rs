//! `bullmq`, versions 5 and 6 on Redis, and `bull`, whose keys are a part of those.

mod find;
mod finished;
mod limits;
mod state;
mod throttle;
mod workers;

use async_trait::async_trait;
use finished::Finished;
use futures_util::future::join_all;
use redis::cmd;
use serde::Deserialize;
use state::{QueueKeys, State};
use throttle::ManualLimits;
use workers::{Clients, Locks};

use crate::{
    config::{Keys, KindTraits},
    model::{Completed, ReadError, Reading, quote},
    sources::{
        queue::{
            AnyQueue, Depth, KeptJob, Kind,
            command::{Arguments, CommandLine, Queues, Worker, count},
            missing::warn_of_missing,
        },
        redis::{
            Queue,
            client::{Batch, Redis, Replies, Slot},
            toolkit::{Kept, Probe, Window},
        },
    },
};

inventory::submit!(Kind::new("bullmq", parse).in_redis(|store, search| Box::pin(find::bullmq(store, search))));
inventory::submit!(
    Kind::new("bull", parse_bull).in_redis(|store, search| Box::pin(find::bull(store, search))).run_by(n8n_worker)
);

struct BullMq {
    queues: Vec<QueueKeys>,
    /// One for each queue.
    finished: Vec<Finished>,
    manual_limits: ManualLimits,
    /// Off unless asked for: CLIENT LIST is an admin command, and costs Redis time for every client.
    count_workers: bool,
}

/// `n8n worker`, whose one queue is `jobs`. The variable wins over the option unless it is -1.
fn n8n_worker(line: &CommandLine) -> Option<Result<Worker, &'static str>> {
    let arguments = Arguments::parse(line.after(&["n8n"])?, "", "");
    arguments.words.first().filter(|command| **command == "worker")?;
    let limit = line.variable(&["N8N_CONCURRENCY_PRODUCTION_LIMIT"]).filter(|limit| *limit != "-1");
    let concurrency = count(limit.or(arguments.last("--concurrency")).unwrap_or("10"));
    let mut worker = Worker::new(Queues::Named(vec!["jobs".to_owned()]), concurrency);
    worker.keys.extend(line.variable(&["QUEUE_BULL_PREFIX"]).map(|prefix| ("prefix", prefix.to_owned())));
    let database = line.variable(&["QUEUE_BULL_REDIS_DB"]).unwrap_or("0");
    let port = line.variable(&["QUEUE_BULL_REDIS_PORT"]).unwrap_or("6379");
    let store = line.variable(&["QUEUE_BULL_REDIS_HOST"]).map(|host| format!("redis://{host}:{port}/{database}"));
    Some(Ok(worker.on(store.as_deref())))
}

fn parse(keys: &mut Keys) -> AnyQueue {
    let worker_limiter = keys.flag("workerLimiter");
    parse_with(keys, worker_limiter)
}

/// Bull has no `rateLimit()`.
fn parse_bull(keys: &mut Keys) -> AnyQueue {
    parse_with(keys, Some(false))
}

fn parse_with(keys: &mut Keys, worker_limiter: Option<bool>) -> AnyQueue {
    keys.require("queues", "the names that the workers are given");
    let (names, prefix) = (keys.list("queues"), keys.text_or("prefix", "bull"));
    AnyQueue::Redis(Box::new(BullMq {
        finished: names.iter().map(|_| Finished::default()).collect(),
        queues: names.into_iter().map(|name| QueueKeys::new(&prefix, name)).collect(),
        manual_limits: ManualLimits::new(worker_limiter),
        count_workers: keys.flag("countWorkers").unwrap_or(false),
    }))
}

#[async_trait]
impl Queue for BullMq {
    fn traits(&self) -> KindTraits {
        KindTraits {
            tells_ready_workers: self.count_workers,
            tells_busy_workers: true,
            measures: true,
            ..KindTraits::default()
        }
    }

    fn kept(&self) -> Vec<Kept> {
        let of_queue = |queue: &QueueKeys| {
            [("completed", true), ("failed", false)].map(|(set, succeeded)| Kept {
                set: queue.key(set),
                succeeded,
                job_prefix: queue.key(""),
                fields: &["timestamp", "processedOn", "finishedOn", "ats", "attemptsMade", "opts"],
                parse: kept_job,
            })
        };
        self.queues.iter().flat_map(of_queue).collect()
    }

    fn probe(&self) -> Option<Probe> {
        Some(Probe {
            present: self
                .queues
                .iter()
                .flat_map(|queue| [&queue.wait, &queue.prioritized, &queue.active])
                .cloned()
                .collect(),
            due: self.queues.iter().map(|queue| queue.delayed.clone()).collect(),
            ..Probe::default()
        })
    }

    async fn read(&self, store: &Redis, depth: Depth) -> Result<Reading, ReadError> {
        let mut reading = Reading::default();
        let window = Window::open(store, depth, &mut reading).await?;
        let most_active = depth.scan.div_ceil(self.queues.len()).max(1);

        let mut batch = Batch::default();
        let slots: Vec<_> = self.queues.iter().map(|queue| queue.ask(&mut batch, window, most_active)).collect();
        let clients = self.count_workers.then(|| Clients::ask(&mut batch));
        let replies = store.send(batch).await?;
        let mut states: Vec<_> = slots.iter().map(|slots| slots.read(&replies)).collect::<Result<_, _>>()?;
        if let Some(clients) = clients {
            clients.count(&replies, store.database(), &self.queues, &mut reading)?;
        }

        let mut batch = Batch::default();
        let locks = Locks::ask(&mut batch, &states);
        let unpaused = || states.iter().filter(|state| !state.meta.paused);
        let next = unpaused().flat_map(|state| state.next.iter().map(|id| state.keys.key(id)));
        let next: Vec<_> = next.map(|job| batch.add(cmd("HMGET").arg(job).arg(&["timestamp", "opts"]))).collect();
        let totals = self.finished.iter().zip(&states).map(|(finished, state)| finished.total(store, state));
        let (replies, totals) = tokio::join!(store.send(batch), join_all(totals));
        let replies = replies?;
        reading.oldest_ready_seconds = unpaused().filter_map(|state| state.delayed_wait).reduce(f64::max);
        note_waits(&next, &replies, window.now, &mut reading)?;
        locks.read(&replies, &mut states, &mut reading)?;
        self.manual_limits.judge(&mut states, window.now, &mut reading);

        reading.ready = states.iter().map(State::ready).sum();
        reading.running = Some(states.iter().map(|state| state.running).sum());
        reading.deferred = Some(states.iter().map(State::deferred).sum());
        reading.due_soon = Some(states.iter().map(State::due_soon).sum());
        reading.completed = Some(Completed::Total(totals.iter().sum()));
        reading.stored_limits = limits::stored(&states);
        reading.throttled_seconds = limits::throttled_seconds(&states);
        for state in &states {
            let name = &state.keys.name;
            if !state.meta.exists && state.ready() + state.running + state.deferred() == 0.0 {
                let check = format!("queues, the prefix {} and the database's number", quote(&state.keys.prefix));
                warn_of_missing(&mut reading, name, &check, None::<&str>);
            }
            if state.meta.pro {
                reading.warn(format!(
                    "the queue {} is BullMQ Pro's, whose grouped jobs are not counted while they wait: if it has \
                     groups, keep a minimum of workers",
                    quote(name),
                ));
            }
        }
        Ok(reading)
    }
}

/// Promotion zeroes a job's `delay` field, but its options still say what it was.
#[derive(Deserialize)]
struct Options {
    delay: f64,
}

/// Nothing tells when a later attempt became ready. Bull counts only the attempts that failed.
fn kept_job(values: &[Option<String>]) -> Option<KeptJob> {
    let number = |index: usize| values.get(index)?.as_deref()?.parse::<f64>().ok().filter(|number| number.is_finite());
    let options = values.last()?.as_deref().and_then(|json| serde_json::from_str::<Options>(json).ok());
    let is_retry = number(3).map_or(number(4) > Some(1.0), |started| started > 1.0);
    let ready = number(0).filter(|_| !is_retry).map(|added| added + options.map_or(0.0, |options| options.delay));
    let seconds = |millis: f64| millis / 1000.0;
    Some(KeptJob { ready: ready.map(seconds), started: number(1).map(seconds), ended: seconds(number(2)?) })
}

/// When a job was added, and its options.
type Added = (Option<f64>, Option<Vec<u8>>);

fn note_waits(jobs: &[Slot<Added>], replies: &Replies, now: f64, reading: &mut Reading) -> Result<(), ReadError> {
    for job in jobs {
        if let (Some(added), options) = replies.get(*job)? {
            let options = options.and_then(|json| serde_json::from_slice::<Options>(&json).ok());
            reading.note_wait(now - (added + options.map_or(0.0, |options| options.delay)) / 1000.0);
        }
    }
    Ok(())
}
