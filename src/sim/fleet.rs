//! One queue and its workers, moved from event to event.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
    sync::Arc,
};

use super::{
    Millis, Outcome,
    incidents::{Fault, Incidents},
    provider::Provider,
    seconds,
    worker::{Attempt, OnRefusal, Worker, Workers},
};
use crate::model::{Completed, Reading};

/// A failed job is tried again after this long, and is given up after this many attempts.
const RETRY_DELAY: Millis = 5000;
const MAX_ATTEMPTS: u8 = 5;
/// Work is kept in thousandths of a millisecond, so that a shared dependency can slow it in whole numbers.
const WORK_PER_MILLI: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Job {
    pub arrives: Millis,
    pub takes: Millis,
}

pub struct Fleet {
    model: Workers,
    incidents: Incidents,
    now: Millis,
    /// How much work a job that ran all along would have done. All running jobs share one speed.
    work: u64,
    jobs: Arc<[Job]>,
    arrived: usize,
    ready: VecDeque<Attempt>,
    /// By the time at which each is due.
    deferred: BinaryHeap<Reverse<(Millis, Attempt)>>,
    /// By the `work` at which each ends, with the worker's id.
    running: BinaryHeap<Reverse<(u64, u32, Attempt)>>,
    /// Holding a slot until their retry. A queue sees them as running.
    blocked: BinaryHeap<Reverse<(Millis, Attempt, u32)>>,
    /// Held by workers that crashed. A queue sees them as running.
    stranded: Vec<Attempt>,
    prefetched: usize,
    /// When each sleeping slot wakes, with the worker's id.
    sleeping: VecDeque<(Millis, u32)>,
    /// In the order of their ids.
    workers: Vec<Worker>,
    /// No worker before this index can start a job.
    first_free: usize,
    /// When a start or a pause ends.
    wakes: BinaryHeap<Reverse<Millis>>,
    /// When the grace period of each stopped worker ends, with its id.
    kills: VecDeque<(Millis, u32)>,
    /// Whether a draining worker may have run out of jobs.
    any_stopping: bool,
    next_id: u32,
    /// Counts the prefetches, so that workers take turns.
    turns: u64,
    /// The attempts that the store has counted as ended.
    counted: f64,
    /// Goes up by the share of failures at each attempt, and one fails whenever it reaches 1.
    bad_luck: f64,
    pub outcome: Outcome,
}

impl Fleet {
    /// `jobs` are in order, and the first `warm` workers need no cold start.
    pub(super) fn new(jobs: Arc<[Job]>, model: Workers, incidents: Incidents, warm: u32) -> Self {
        Self {
            model,
            incidents,
            now: 0,
            work: 0,
            jobs,
            arrived: 0,
            ready: VecDeque::new(),
            deferred: BinaryHeap::new(),
            running: BinaryHeap::new(),
            blocked: BinaryHeap::new(),
            stranded: Vec::new(),
            prefetched: 0,
            sleeping: VecDeque::new(),
            workers: (0..warm).map(|id| Worker::new(id, 0)).collect(),
            first_free: 0,
            wakes: BinaryHeap::new(),
            kills: VecDeque::new(),
            any_stopping: false,
            next_id: warm,
            turns: 0,
            counted: 0.0,
            bad_luck: 0.0,
            outcome: Outcome { peak_workers: warm, ..Outcome::default() },
        }
    }

    /// Jobs that are not done, including those yet to arrive.
    pub fn jobs_left(&self) -> usize {
        self.arrivals().len() + self.deferred.len() + self.backlog()
    }

    fn arrivals(&self) -> &[Job] {
        &self.jobs[self.arrived..]
    }

    fn shown_running(&self) -> usize {
        self.running.len() + self.blocked.len() + self.stranded.len()
    }

    pub(super) fn waiting(&self) -> usize {
        self.ready.len() + self.prefetched + self.deferred.len()
    }

    pub(super) fn backlog(&self) -> usize {
        self.ready.len() + self.prefetched + self.shown_running()
    }

    pub(super) fn oldest_wait(&self) -> Option<f64> {
        self.ready.front().map(|first| seconds(self.now - first.ready_since))
    }

    pub fn replicas(&self) -> u32 {
        self.serving().count() as u32
    }

    pub(super) fn ready_workers(&self) -> u32 {
        self.serving().filter(|worker| worker.ready_at <= self.now).count() as u32
    }

    fn serving(&self) -> impl Iterator<Item = &Worker> {
        self.workers.iter().filter(|worker| !worker.draining)
    }

    pub(super) fn has(&self, fault: Fault) -> bool {
        self.incidents.at(self.now).any(|each| each == fault)
    }

    pub fn reading(&self) -> Reading {
        let orphans = self.incidents.at(self.now).map(|fault| if let Fault::Orphans(jobs) = fault { jobs } else { 0 });
        Reading {
            ready: self.ready.len() as f64,
            prefetched: (self.model.prefetch > 0).then_some(self.prefetched as f64),
            running: Some(self.shown_running() as f64 + orphans.map(f64::from).sum::<f64>()),
            deferred: Some(self.deferred.len() as f64),
            oldest_ready_seconds: self.oldest_wait(),
            ready_workers: Some(self.ready_workers()),
            busy_workers: Some(self.workers.iter().filter(|worker| worker.jobs > 0).count() as u32),
            completed: Some(Completed::Total(self.counted.floor())),
            ..Reading::default()
        }
    }

    /// The jobs that become ready within `ahead`.
    pub(super) fn arriving_within(&self, ahead: Millis) -> f64 {
        self.arrivals().partition_point(|job| job.arrives <= self.now.saturating_add(ahead)) as f64
    }

    /// The newest workers go first, and give back the jobs that they have not started.
    pub fn scale_to(&mut self, replicas: u32) {
        let current = self.replicas();
        if replicas == current {
            return;
        }
        self.outcome.scale_events += 1;
        self.outcome.peak_workers = self.outcome.peak_workers.max(replicas);
        self.any_stopping |= replicas < current;
        for _ in current..replicas {
            self.workers.push(Worker::new(self.next_id, Millis::MAX));
            self.next_id += 1;
        }
        self.start_workers();
        for worker in self.workers.iter_mut().filter(|worker| !worker.draining).skip(replicas as usize) {
            worker.draining = true;
            self.kills.extend(self.model.grace.filter(|_| worker.jobs > 0).map(|grace| (self.now + grace, worker.id)));
            self.prefetched -= worker.prefetched.len();
            worker.prefetched.drain(..).rev().for_each(|attempt| self.ready.push_front(attempt));
        }
    }

    /// Those that have been asked for begin their cold start, unless an incident keeps them from it.
    fn start_workers(&mut self) {
        if !self.has(Fault::NoStarts) && !self.has(Fault::Crash) {
            let ready_at = self.now + self.model.cold_start;
            let pending = self.workers.iter_mut().filter(|worker| worker.ready_at == Millis::MAX);
            if pending.map(|worker| worker.ready_at = ready_at).count() > 0 {
                self.wakes.push(Reverse(ready_at));
            }
        }
    }

    /// How many of the running jobs the dependency serves at full speed.
    fn served(&self) -> u64 {
        let limit = |fault| if let Fault::Dependency(slots) = fault { Some(u64::from(slots)) } else { None };
        self.incidents.at(self.now).filter_map(limit).fold(self.running.len() as u64, u64::min)
    }

    pub(super) fn next_event(&self) -> Option<Millis> {
        let starting = self.wakes.peek().map(|Reverse(at)| *at);
        let arrival = self.arrivals().first().map(|job| job.arrives);
        let due = self.deferred.peek().map(|Reverse((due, _))| *due);
        let retry = self.blocked.peek().map(|Reverse((at, ..))| *at);
        let (served, sharing) = (self.served(), self.running.len() as u64);
        let end = self.running.peek().filter(|_| served > 0).map(|Reverse((end, ..))| {
            self.now + (end - self.work).saturating_mul(sharing).div_ceil(served * WORK_PER_MILLI)
        });
        let [wake, kill] = [&self.sleeping, &self.kills].map(|times| times.front().map(|(at, _)| *at));
        [starting, arrival, due, retry, end, wake, kill, self.incidents.next_change(self.now)]
            .into_iter()
            .flatten()
            .min()
    }

    /// Moves to `now`, which is no later than the next event.
    pub(super) fn advance(&mut self, now: Millis) {
        let (elapsed, changes) = (now - self.now, self.incidents.next_change(self.now) == Some(now));
        self.outcome.worker_millis += elapsed * self.workers.len() as u64;
        self.work += (elapsed * WORK_PER_MILLI * self.served()).div_ceil((self.running.len() as u64).max(1));
        self.now = now;
        while let Some(&Reverse((end, id, attempt))) = self.running.peek()
            && end <= self.work
        {
            self.running.pop();
            self.end(id, attempt);
        }
        while let Some((_, id)) = self.sleeping.pop_front_if(|(at, _)| *at <= now) {
            self.change(id, |worker| worker.sleeping -= 1);
        }
        while let Some((_, id)) = self.kills.pop_front_if(|(at, _)| *at <= now) {
            self.kill(id);
        }
        if changes {
            self.follow_incidents();
        }
        if std::mem::take(&mut self.any_stopping) {
            self.workers.retain(|worker| !worker.draining || worker.jobs > 0);
            self.first_free = 0;
        }
        while self.wakes.peek().is_some_and(|Reverse(at)| *at <= now) {
            self.wakes.pop();
            self.first_free = 0;
        }
        while let Some(&Reverse((due, attempt))) = self.deferred.peek()
            && due <= now
        {
            self.deferred.pop();
            self.ready.push_back(Attempt { ready_since: due, ..attempt });
        }
        while let Some(&job) = self.arrivals().first().filter(|job| job.arrives <= now) {
            self.arrived += 1;
            self.ready.push_back(Attempt { job, ready_since: job.arrives, failures: 0, has_started: false });
        }
        self.outcome.peak_backlog = self.outcome.peak_backlog.max(self.backlog());
    }

    fn end(&mut self, id: u32, attempt: Attempt) {
        let (mut counted, sleeps) = (1.0, u32::from(self.model.pause > 0));
        for fault in self.incidents.at(self.now) {
            match fault {
                Fault::Failures(share) => self.bad_luck += share,
                Fault::Counter(share) => counted = share,
                _ => {}
            }
        }
        self.counted += counted;
        self.change(id, |worker| (worker.jobs, worker.sleeping) = (worker.jobs - 1, worker.sleeping + sleeps));
        self.sleeping.extend((sleeps > 0).then_some((self.now + self.model.pause, id)));
        let failed = self.bad_luck >= 1.0;
        self.bad_luck -= f64::from(failed);
        if failed && attempt.failures + 1 < MAX_ATTEMPTS {
            self.deferred
                .push(Reverse((self.now + RETRY_DELAY, Attempt { failures: attempt.failures + 1, ..attempt })));
        } else {
            self.outcome.latencies.push(self.now - attempt.job.arrives);
            self.outcome.last_done = self.now;
        }
    }

    /// The jobs that it had not finished start again from the beginning.
    fn kill(&mut self, id: u32) {
        let mut aborted = Vec::new();
        let mut stays = |worker: u32, attempt: Attempt| {
            aborted.extend((worker == id).then_some(attempt));
            worker != id
        };
        self.running.retain(|Reverse((_, worker, attempt))| stays(*worker, *attempt));
        self.blocked.retain(|Reverse((_, attempt, worker))| stays(*worker, *attempt));
        self.change(id, |worker| worker.jobs = 0);
        self.outcome.aborted += aborted.len();
        self.ready.extend(aborted.into_iter().map(|attempt| Attempt { ready_since: self.now, ..attempt }));
    }

    fn follow_incidents(&mut self) {
        if self.has(Fault::Crash) {
            self.stranded.extend(self.running.drain().map(|Reverse((.., attempt))| attempt));
            self.stranded.extend(self.blocked.drain().map(|Reverse((_, attempt, _))| attempt));
            self.workers.retain(|worker| !worker.draining);
            for worker in &mut self.workers {
                worker.prefetched.drain(..).rev().for_each(|attempt| self.ready.push_front(attempt));
                *worker = Worker::new(worker.id, Millis::MAX);
            }
            (self.prefetched, self.first_free) = (0, 0);
            self.sleeping.clear();
        } else {
            self.stranded.drain(..).for_each(|attempt| self.ready.push_front(attempt));
        }
        self.start_workers();
    }

    /// Makes one call to the provider, if any is due: a retry first, else for a newly fetched job.
    pub(super) fn call_once(&mut self, provider: &mut Provider) -> bool {
        let now = self.now;
        let Some((id, attempt)) = self.retry().or_else(|| self.fetch()) else { return false };
        let Err(retry_at) = provider.call(now, self.model.cost) else {
            let end = self.work + attempt.job.takes * WORK_PER_MILLI;
            self.running.push(Reverse((end, id, Attempt { has_started: true, ..attempt })));
            if !attempt.has_started {
                let wait = now - attempt.job.arrives;
                self.outcome.longest_wait = self.outcome.longest_wait.max(wait);
                self.outcome.waits.push(wait);
                self.outcome.late += usize::from(self.model.wait.is_some_and(|most| wait > most));
            }
            return true;
        };
        self.outcome.refusals += 1;
        match self.model.on_refusal {
            OnRefusal::Wait => self.blocked.push(Reverse((retry_at, attempt, id))),
            OnRefusal::Defer => {
                self.deferred.push(Reverse((retry_at, attempt)));
                self.change(id, |worker| worker.jobs -= 1);
            }
            OnRefusal::Pause => {
                self.ready.push_front(attempt);
                self.wakes.push(Reverse(retry_at));
                self.change(id, |worker| (worker.jobs, worker.paused_until) = (worker.jobs - 1, retry_at));
            }
        }
        true
    }

    fn retry(&mut self) -> Option<(u32, Attempt)> {
        let Reverse((_, attempt, id)) = *self.blocked.peek().filter(|Reverse((at, ..))| *at <= self.now)?;
        self.blocked.pop();
        Some((id, attempt))
    }

    fn fetch(&mut self) -> Option<(u32, Attempt)> {
        let (now, Workers { slots, prefetch, .. }) = (self.now, self.model);
        let is_free = |worker: &Worker| worker.fetches(now) && worker.jobs + worker.sleeping < slots;
        if prefetch > 0 {
            self.prefetch();
            let worker = self.workers.iter_mut().find(|worker| is_free(worker) && !worker.prefetched.is_empty())?;
            (worker.jobs, self.prefetched) = (worker.jobs + 1, self.prefetched - 1);
            return Some((worker.id, worker.prefetched.pop_front()?));
        }
        self.ready.front()?;
        let rest = &self.workers[self.first_free..];
        self.first_free += rest.iter().position(is_free).unwrap_or(rest.len());
        let worker = self.workers.get_mut(self.first_free)?;
        worker.jobs += 1;
        Some((worker.id, self.ready.pop_front()?))
    }

    /// Workers with room take the ready jobs in turns, whether or not they have a free slot.
    fn prefetch(&mut self) {
        let (now, most) = (self.now, (self.model.slots + self.model.prefetch) as usize);
        while let Some(&attempt) = self.ready.front() {
            let has_room =
                |worker: &&mut Worker| worker.fetches(now) && worker.jobs as usize + worker.prefetched.len() < most;
            let Some(worker) = self.workers.iter_mut().filter(has_room).min_by_key(|worker| worker.fetched_at) else {
                return;
            };
            self.turns += 1;
            worker.fetched_at = self.turns;
            worker.prefetched.push_back(attempt);
            self.prefetched += 1;
            self.ready.pop_front();
        }
    }

    fn change(&mut self, id: u32, change: impl FnOnce(&mut Worker)) {
        if let Ok(index) = self.workers.binary_search_by_key(&id, |worker| worker.id) {
            let worker = &mut self.workers[index];
            change(worker);
            self.any_stopping |= worker.draining && worker.jobs == 0;
            self.first_free = self.first_free.min(index);
        }
    }
}
