//! `celery`: waiting tasks from the broker's keys, and running ones from the workers' heartbeats.

mod bindings;
mod broker;
mod command;
mod find;
mod heartbeats;
mod message;
mod pools;
mod progress;
mod roster;

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use broker::{Broker, Held};
pub use find::is_celery_queue;
use heartbeats::{Heard, Heartbeats, Listener};
use parking_lot::Mutex;
use pools::{Pools, Queues, Whose};
use roster::Worker;
use tokio::time::Instant;
use wildmatch::WildMatch;

use crate::{
    config::{Keys, KindTraits},
    model::{Bound, Completed, Positive, ReadError, Reading, Unverified, plural, quote},
    sources::{
        queue::{AnyQueue, Depth, Kind},
        redis::{
            Queue,
            client::Redis,
            toolkit::{Counter, Done, Probe, WorkerTotals},
        },
    },
};

inventory::submit!(
    Kind::new("celery", parse).in_redis(|store, search| Box::pin(find::find(store, search))).run_by(command::worker)
);

struct Celery {
    broker: Broker,
    pattern: Option<WildMatch>,
    pools: Mutex<Pools>,
    /// Nothing in the broker tells, so the user must.
    acks_late: bool,
    period: Duration,
    heartbeats: OnceLock<Arc<Heartbeats>>,
    /// What the broker held at the last reading.
    waiting_before: AtomicU64,
    totals: WorkerTotals<u64>,
}

fn parse(keys: &mut Keys) -> AnyQueue {
    let period = keys.parse("heartbeatSeconds").map_or(2.0, Positive::get);
    if period > roster::LONGEST_PERIOD {
        keys.reject("heartbeatSeconds", &period.to_string(), &format!("at most {}", roster::LONGEST_PERIOD));
    }
    AnyQueue::Redis(Box::new(Celery {
        broker: Broker::parse(keys),
        pattern: keys.text("workerPattern").map(|pattern| WildMatch::new(&pattern)),
        pools: Mutex::default(),
        acks_late: keys.flag("acksLate") == Some(true),
        period: Duration::from_secs_f64(period.min(roster::LONGEST_PERIOD)),
        heartbeats: OnceLock::new(),
        waiting_before: AtomicU64::new(0),
        totals: WorkerTotals::default(),
    }))
}

#[async_trait]
impl Queue for Celery {
    fn traits(&self) -> KindTraits {
        KindTraits { tells_ready_workers: true, tells_busy_workers: true, measures: true, ..KindTraits::default() }
    }

    fn is_for(&self, name: &str) {
        self.pools.lock().is_for(name);
    }

    fn probe(&self) -> Option<Probe> {
        Some(Probe { present: self.broker.list_keys(), ..Probe::default() })
    }

    async fn active_in_shared(&self, store: &Redis, depth: Depth) -> Result<bool, ReadError> {
        let (began, listener) = (Instant::now(), self.listener(store).await?);
        let busy = listener.workers(began, self.period, |worker| worker.is_busy() && self.may_serve(worker), |_| false);
        let [ours, unknown] = self.sort(store, busy.await?.workers, false).await;
        Ok(!ours.is_empty() || !unknown.is_empty() || self.broker.may_hold_due(store, depth).await?)
    }

    async fn read(&self, store: &Redis, depth: Depth) -> Result<Reading, ReadError> {
        let (began, listener) = (Instant::now(), self.listener(store).await?);
        let mut reading = Reading::default();
        let held = self.broker.count(store, depth, &mut reading).await?;
        let counted = Instant::now();

        // A task that has left the broker shows in no heartbeat yet, so "idle" must then be heard anew.
        let waiting = (reading.ready + held.due) as u64;
        let some_left = waiting < self.waiting_before.load(Ordering::Relaxed);
        let doubtful = |worker: &Worker| some_left && !worker.is_busy() && worker.heard < counted;
        let mut heard = listener.workers(began, self.period, |worker| self.may_serve(worker), doubtful).await?;
        self.waiting_before.store(waiting, Ordering::Relaxed);
        let all = std::mem::take(&mut heard.workers);
        let [ours, unknown] = self.sort(store, all.clone(), held.due > 0.0 || some_left).await;
        heard.workers = ours;

        let workers = &heard.workers;
        let running = workers.iter().map(|worker| worker.active.map(f64::from)).sum::<Option<f64>>();
        let running = running.filter(|_| heard.incomplete.is_none());
        let acknowledged_late = running.filter(|_| self.acks_late).unwrap_or(0.0);
        reading.prefetched = Some((held.due - acknowledged_late).max(0.0));
        reading.ready_workers = heard.incomplete.is_none().then_some(workers.len() as u32);
        // The same workers give `running`, so the two make a true job time even where they serve other queues too.
        let done = self.totals.advance(workers.iter().map(|Worker { progress, .. }| Counter {
            worker: progress.serial,
            done: Done { jobs: progress.finished as f64, seconds: 0.0 },
            is_new: true,
        }));
        if running.is_some() {
            (reading.running, reading.completed) = (running, Some(Completed::Total(done.jobs)));
            // No worker that may be ours is ever called idle by mistake.
            Self::name_workers(&all, &held, doubtful, &mut reading);
            reading.busy_workers = Some(workers.iter().filter(|worker| worker.is_busy()).count() as u32);
        } else {
            // Those that were heard still hold the fleet.
            reading.running =
                Some(workers.iter().filter_map(|worker| worker.active).map(f64::from).sum()).filter(|seen| *seen > 0.0);
            reading.bounds.running = Bound::estimate_if(reading.running.is_some());
            let why = heard
                .incomplete
                .unwrap_or("a worker's heartbeats leave them out: start it without --without-heartbeat");
            reading.warn(format!("running tasks are unknown, and a scale-in may stop them, because {why}"));
        }
        if unknown.is_empty() {
            self.warn(&held, &heard, &mut reading);
        } else {
            Self::allow_for(&unknown, workers.is_empty(), &mut reading);
        }
        Ok(reading)
    }

    async fn advice(&self, store: &Redis, _: &Reading, _: Depth) -> Result<Vec<String>, ReadError> {
        let mut advice = self.broker.unread_lists(store).await?;
        let (began, listener) = (Instant::now(), self.listener(store).await?);
        let workers = listener.workers(began, self.period, |_| true, |_| false).await?.workers;
        let names = workers.iter().take(5).map(|worker| quote(&worker.name)).collect::<Vec<_>>().join(", ");
        if workers.is_empty() {
            // Without a name none can be wrong, and a reading warns if silent workers hold tasks.
            advice.extend(self.pattern.as_ref().is_some_and(|pattern| pattern.pattern() != "*").then(|| {
                "no worker's heartbeat was heard. If workers are up, their running tasks cannot be seen: check \
                 prefix, and start them without --without-heartbeat or --pool=solo"
                    .to_owned()
            }));
        } else if !workers.iter().any(|worker| self.may_serve(worker)) {
            advice
                .push(format!("workerPattern matches no live worker ({names}): unless the fleet is at zero, mend it"));
        }
        Ok(advice)
    }
}

impl Celery {
    async fn listener(&self, store: &Redis) -> Result<Arc<Listener>, ReadError> {
        let prefix = &self.broker.prefix;
        let shared = || store.shared.get(&format!("celery heartbeats {prefix}"), Heartbeats::default);
        self.heartbeats.get_or_init(shared).listen(store, prefix).await
    }

    fn may_serve(&self, worker: &Worker) -> bool {
        self.pattern.as_ref().is_none_or(|pattern| pattern.matches(&worker.name))
    }

    /// Those that serve these queues, and those that may. `taken` says that some of their tasks have just been taken.
    async fn sort(&self, store: &Redis, workers: Vec<Worker>, taken: bool) -> [Vec<Worker>; 2] {
        if self.pattern.is_some() || workers.is_empty() {
            return [workers, Vec::new()];
        }
        let names = || workers.iter().map(|worker| worker.name.as_str());
        let is_known = self.pools.lock().knows(names());
        let others = if is_known { None } else { self.broker.other_queues(store).await };
        let (queues, mut pools) = (Queues { ours: &self.broker.queues, others }, self.pools.lock());
        if taken {
            pools.saw_tasks_taken(names(), &queues);
        }
        let of = |whose| workers.iter().filter(|worker| pools.whose(&worker.name, &queues) == whose).cloned().collect();
        [of(Whose::Ours), of(Whose::Unknown)]
    }

    /// Tasks that may be another pool's add no worker and time no job. They only keep the workers that there are.
    fn allow_for(unknown: &[Worker], none_is_ours: bool, reading: &mut Reading) {
        if none_is_ours {
            (reading.running, reading.completed, reading.busy_workers) = (None, None, None);
            reading.ready_workers = Some(unknown.len() as u32);
        }
        let jobs: f64 = unknown.iter().filter_map(|worker| worker.active).map(f64::from).sum();
        if none_is_ours && reading.waiting() == 0.0 {
            (reading.running, reading.unverified) = (Some(jobs), Unverified { jobs, holders: None });
        }
        reading.warn(format!(
            "heartbeats name no queues, and nothing shows whether workers such as {} serve these, so their tasks add no \
             worker: set workerPattern to the names of this workload's workers",
            quote(&unknown[0].name)
        ));
    }

    fn name_workers(workers: &[Worker], held: &Held, doubtful: impl Fn(&Worker) -> bool, reading: &mut Reading) {
        let busy = workers.iter().filter(|worker| worker.is_busy());
        reading.name_busy(busy.map(|worker| worker.name.clone()));
        // The broker does not say who holds a task, so only a worker that started after it was delivered surely does not.
        let last_delivery = held.last_delivery().or((reading.unexamined > 0.0).then_some(f64::INFINITY));
        let is_idle = |worker: &Worker| {
            !worker.is_busy()
                && !worker.is_late()
                && !doubtful(worker)
                && last_delivery.is_none_or(|at| at < worker.started_after)
        };
        let names = workers.chunk_by(|a, b| a.name == b.name).filter(|namesakes| namesakes.iter().all(is_idle));
        let unsure = workers.iter().filter(|worker| !worker.is_busy() && !is_idle(worker));
        reading.unsure_names = unsure.map(|worker| worker.name.clone()).collect();
        reading.idle_names = Some(names.map(|namesakes| namesakes[0].name.clone()).collect());
    }

    fn warn(&self, held: &Held, Heard { workers, incomplete }: &Heard, reading: &mut Reading) {
        let first_start = workers.iter().map(|worker| worker.started_after).fold(f64::INFINITY, f64::min);
        let before_any = held.tasks().filter(|task| incomplete.is_none() && task.added <= first_start);
        let (stranded, future) =
            before_any.fold((0, 0), |(all, future), task| (all + 1, future + u32::from(task.due > held.now)));
        let tasks = match (stranded - future, future) {
            (due, 0) => plural(due, "task"),
            (0, future) => plural(future, "task") + " for later",
            (due, future) => format!("{} and {future} for later", plural(due, "task")),
        };
        if stranded > 0 && workers.is_empty() {
            reading.warn(format!(
                "no worker is heard, yet workers hold {tasks}. If they died, a new worker gets none until \
                 visibility_timeout has passed: lower it. If they live, check workerPattern, and start them without \
                 --without-heartbeat or --pool=solo",
            ));
        } else if stranded > 0 {
            reading.warn(format!(
                "a worker that is gone took {tasks} before any live one started, and they are stranded until \
                 visibility_timeout has passed: lower it, and give workers the time to stop cleanly",
            ));
        }
        if workers.iter().any(|worker| worker.active.is_some() && worker.period > self.period) {
            reading.warn(
                "a worker's heartbeats are further apart than heartbeatSeconds, so a jobweir that has just started \
                 may miss its tasks: set heartbeatSeconds to its --heartbeat-interval",
            );
        }
    }
}

#[cfg(any(test, fuzzing))]
pub fn parse_payload(bytes: &[u8]) {
    use base64::{Engine, prelude::BASE64_STANDARD};

    let mut roster = roster::Roster::default();
    roster.hear(bytes);
    roster.hear(format!(r#"{{"body": "{}"}}"#, BASE64_STANDARD.encode(bytes)).as_bytes());
    roster.reprieve();
    let facts = [message::listed(bytes), message::held(bytes)];
    assert!(facts.into_iter().flatten().filter_map(|facts| facts.due).all(f64::is_finite));
}
