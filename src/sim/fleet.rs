//! One queue and its workers, moved from event to event.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

use super::{Millis, Outcome, provider::Provider, seconds};
use crate::model::{Completed, Reading};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Job {
    pub arrives: Millis,
    pub takes: Millis,
}

/// What a worker does about a 429, until its Retry-After.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnRefusal {
    /// Puts the job back as deferred, and fetches the next.
    Defer,
    /// Sleeps in the job's slot.
    Wait,
    /// Puts the job back as ready, and fetches nothing.
    Pause,
}

/// What every worker of a fleet is like.
#[derive(Clone, Copy, Debug)]
pub struct Workers {
    pub slots: u32,
    pub cold_start: Millis,
    /// Provider units a job.
    pub cost: f64,
    pub on_refusal: OnRefusal,
    /// A job that waits longer than this is late.
    pub wait: Option<Millis>,
}

struct Worker {
    id: u32,
    ready_at: Millis,
    paused_until: Millis,
    jobs: u32,
    /// Told to stop: it takes no job, and is paid for until its last one ends.
    draining: bool,
}

impl Worker {
    fn new(id: u32, ready_at: Millis) -> Self {
        Self { id, ready_at, paused_until: 0, jobs: 0, draining: false }
    }

    fn fetches_from(&self) -> Millis {
        self.ready_at.max(self.paused_until)
    }
}

pub struct Fleet {
    model: Workers,
    now: Millis,
    arrivals: VecDeque<Job>,
    /// With the time that each became ready.
    ready: VecDeque<(Millis, Job)>,
    deferred: BinaryHeap<Reverse<(Millis, Job)>>,
    /// By end time, with the worker's id.
    running: BinaryHeap<Reverse<(Millis, u32, Job)>>,
    /// Holding a slot until their retry. A queue sees them as running.
    blocked: BinaryHeap<Reverse<(Millis, Job, u32)>>,
    /// In the order of their ids.
    workers: Vec<Worker>,
    /// No worker before this index can fetch.
    first_free: usize,
    /// When a start or a pause ends.
    wakes: BinaryHeap<Reverse<Millis>>,
    /// Whether a draining worker may have run out of jobs.
    any_stopping: bool,
    next_id: u32,
    pub outcome: Outcome,
}

impl Fleet {
    /// `arrivals` are in order, and the first `warm` workers need no cold start.
    pub fn new(arrivals: impl IntoIterator<Item = Job>, model: Workers, warm: u32) -> Self {
        Self {
            model,
            now: 0,
            arrivals: arrivals.into_iter().collect(),
            ready: VecDeque::new(),
            deferred: BinaryHeap::new(),
            running: BinaryHeap::new(),
            blocked: BinaryHeap::new(),
            workers: (0..warm).map(|id| Worker::new(id, 0)).collect(),
            first_free: 0,
            wakes: BinaryHeap::new(),
            any_stopping: false,
            next_id: warm,
            outcome: Outcome { peak_workers: warm, ..Outcome::default() },
        }
    }

    /// Jobs that are not done, including those yet to arrive.
    pub fn jobs_left(&self) -> usize {
        self.arrivals.len() + self.deferred.len() + self.backlog()
    }

    fn backlog(&self) -> usize {
        self.ready.len() + self.running.len() + self.blocked.len()
    }

    pub fn replicas(&self) -> u32 {
        self.serving().count() as u32
    }

    fn serving(&self) -> impl Iterator<Item = &Worker> {
        self.workers.iter().filter(|worker| !worker.draining)
    }

    pub fn reading(&self) -> Reading {
        Reading {
            ready: self.ready.len() as f64,
            running: Some((self.running.len() + self.blocked.len()) as f64),
            deferred: Some(self.deferred.len() as f64),
            oldest_ready_seconds: self.ready.front().map(|(since, _)| seconds(self.now - since)),
            ready_workers: Some(self.serving().filter(|worker| worker.ready_at <= self.now).count() as u32),
            busy_workers: Some(self.workers.iter().filter(|worker| worker.jobs > 0).count() as u32),
            completed: Some(Completed::Total(self.outcome.latencies.len() as f64)),
            ..Reading::default()
        }
    }

    /// The newest workers go first.
    pub fn scale_to(&mut self, replicas: u32) {
        let current = self.replicas();
        self.outcome.scale_events += u32::from(replicas != current);
        self.outcome.peak_workers = self.outcome.peak_workers.max(replicas);
        self.any_stopping |= replicas < current;
        if replicas > current {
            self.wakes.push(Reverse(self.now + self.model.cold_start));
        }
        for _ in current..replicas {
            self.workers.push(Worker::new(self.next_id, self.now + self.model.cold_start));
            self.next_id += 1;
        }
        for worker in self.workers.iter_mut().filter(|worker| !worker.draining).skip(replicas as usize) {
            worker.draining = true;
        }
    }

    pub(super) fn next_event(&self) -> Option<Millis> {
        let starting = self.wakes.peek().map(|Reverse(at)| *at);
        let arrival = self.arrivals.front().map(|job| job.arrives);
        let due = self.deferred.peek().map(|Reverse((due, _))| *due);
        let retry = self.blocked.peek().map(|Reverse((at, ..))| *at);
        let end = self.running.peek().map(|Reverse((end, ..))| *end);
        [starting, arrival, due, retry, end].into_iter().flatten().min()
    }

    /// Moves to `now`, which is no later than the next event.
    pub(super) fn advance(&mut self, now: Millis) {
        self.outcome.worker_millis += (now - self.now) * self.workers.len() as u64;
        self.now = now;
        while let Some(&Reverse((end, id, job))) = self.running.peek()
            && end <= now
        {
            self.running.pop();
            self.change(id, |worker| worker.jobs -= 1);
            self.outcome.latencies.push(now - job.arrives);
            self.outcome.last_done = now;
        }
        if std::mem::take(&mut self.any_stopping) {
            self.workers.retain(|worker| !worker.draining || worker.jobs > 0);
            self.first_free = 0;
        }
        while self.wakes.peek().is_some_and(|Reverse(at)| *at <= now) {
            self.wakes.pop();
            self.first_free = 0;
        }
        while let Some(&Reverse((due, job))) = self.deferred.peek()
            && due <= now
        {
            self.deferred.pop();
            self.ready.push_back((due, job));
        }
        while let Some(job) = self.arrivals.pop_front_if(|job| job.arrives <= now) {
            self.ready.push_back((job.arrives, job));
        }
        self.outcome.peak_backlog = self.outcome.peak_backlog.max(self.backlog());
    }

    /// Makes one call to the provider, if any is due: a retry first, else for a newly fetched job.
    pub(super) fn call_once(&mut self, provider: &mut Provider) -> bool {
        let now = self.now;
        let Some((id, since, job)) = self.retry().or_else(|| self.fetch()) else { return false };
        let Err(retry_at) = provider.call(now, self.model.cost) else {
            self.running.push(Reverse((now + job.takes, id, job)));
            self.outcome.longest_wait = self.outcome.longest_wait.max(now - job.arrives);
            self.outcome.waits.push(now - job.arrives);
            self.outcome.late += usize::from(self.model.wait.is_some_and(|wait| now - job.arrives > wait));
            return true;
        };
        self.outcome.refusals += 1;
        match self.model.on_refusal {
            OnRefusal::Wait => self.blocked.push(Reverse((retry_at, job, id))),
            OnRefusal::Defer => {
                self.deferred.push(Reverse((retry_at, job)));
                self.change(id, |worker| worker.jobs -= 1);
            }
            OnRefusal::Pause => {
                self.ready.push_front((since, job));
                self.wakes.push(Reverse(retry_at));
                self.change(id, |worker| (worker.jobs, worker.paused_until) = (worker.jobs - 1, retry_at));
            }
        }
        true
    }

    fn retry(&mut self) -> Option<(u32, Millis, Job)> {
        let Reverse((at, job, id)) = *self.blocked.peek().filter(|Reverse((at, ..))| *at <= self.now)?;
        self.blocked.pop();
        Some((id, at, job))
    }

    fn fetch(&mut self) -> Option<(u32, Millis, Job)> {
        let &(since, job) = self.ready.front()?;
        let free =
            |worker: &Worker| !worker.draining && worker.fetches_from() <= self.now && worker.jobs < self.model.slots;
        let rest = &self.workers[self.first_free..];
        self.first_free += rest.iter().position(free).unwrap_or(rest.len());
        let worker = self.workers.get_mut(self.first_free)?;
        worker.jobs += 1;
        self.ready.pop_front();
        Some((worker.id, since, job))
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
