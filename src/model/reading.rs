//! What a store shows of one workload.

use super::{Bound, Bounds, Limit};

/// Counts are in jobs, or in units of weight. What a store cannot tell is `None`, never zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// Could start now.
    pub ready: f64,
    /// Held by a worker, not started.
    pub prefetched: Option<f64>,
    pub running: Option<f64>,
    /// Cannot start yet: a future time, a back-off, a lock, a pause.
    pub deferred: Option<f64>,
    /// The part of `deferred` whose time comes within the horizon, or has come. A deadline or a wait target sets one.
    pub due_soon: Option<f64>,
    pub oldest_ready_seconds: Option<f64>,
    pub ready_workers: Option<u32>,
    pub busy_workers: Option<u32>,
    /// By name, where the store tells. A worker that may be busy is never called idle.
    pub busy_names: Option<Vec<String>>,
    pub idle_names: Option<Vec<String>>,
    /// Live workers that are neither: they run nothing, and may hold a job.
    pub unsure_names: Vec<String>,
    pub completed: Option<Completed>,
    /// The seconds that the `completed` jobs took, by the store's own record: a running total, or the last minute's.
    pub worked_seconds: Option<f64>,
    pub bounds: Bounds,
    /// Jobs whose payloads have not been examined, and that might be ready. The counts hold an estimate of them.
    pub unexamined: f64,
    /// How much longer the provider refuses work, where the queue itself records that.
    pub throttled_seconds: Option<f64>,
    /// Limits that the queue stores and enforces itself, each with its name.
    pub stored_limits: Vec<(String, Limit)>,
    /// How many jobs this replica had admitted, in all, when the read began.
    pub admitted_before: f64,
    /// The running jobs for which nothing shows a live worker.
    pub unverified: Unverified,
    /// The age of the list of queues that a pattern's counts rest on.
    pub listing_seconds: f64,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Unverified {
    pub jobs: f64,
    /// The workers that took them, dead or alive. `None` if those may be another workload's.
    pub holders: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Completed {
    /// A running total; only its growth means anything.
    Total(f64),
    /// For stores that keep finished jobs rather than a counter.
    LastMinute(f64),
}

impl Reading {
    /// Jobs that wait for a slot, in the queue or inside a worker.
    pub fn waiting(&self) -> f64 {
        self.ready + self.prefetched.unwrap_or(0.0)
    }

    /// Jobs that a new one would queue behind.
    pub fn waiting_or_due_soon(&self) -> f64 {
        self.waiting() + self.due_soon.unwrap_or(0.0)
    }

    pub fn has_jobs(&self) -> bool {
        self.counts().iter().any(|(_, count, _)| *count > Some(0.0))
    }

    /// Whether any count is not exact.
    pub fn saturated(&self) -> bool {
        self.bounds != Bounds::default()
    }

    /// Whether a count of waiting jobs stopped at its limit, so that any number more may wait.
    pub fn more_waiting(&self) -> bool {
        [self.bounds.ready, self.bounds.prefetched, self.bounds.due_soon].contains(&Bound::AtLeast)
    }

    /// Adds deferred jobs, of which `soon` come due within the horizon.
    pub fn defer(&mut self, jobs: f64, soon: f64) {
        *self.deferred.get_or_insert(0.0) += jobs;
        *self.due_soon.get_or_insert(0.0) += soon;
    }

    /// Each state by its name.
    pub fn counts(&self) -> [(&'static str, Option<f64>, Bound); 4] {
        [
            ("ready", Some(self.ready), self.bounds.ready),
            ("prefetched", self.prefetched, self.bounds.prefetched),
            ("running", self.running, self.bounds.running),
            ("deferred", self.deferred, self.bounds.deferred),
        ]
    }

    /// Sets the busy count along with the names.
    pub fn name_busy(&mut self, names: impl IntoIterator<Item = String>) {
        let names: std::collections::BTreeSet<_> = names.into_iter().collect();
        self.busy_workers = Some(names.len() as u32);
        self.busy_names = Some(names.into_iter().collect());
    }

    /// Takes in how long one ready job has waited.
    pub fn note_wait(&mut self, seconds: f64) {
        self.oldest_ready_seconds = Some(self.oldest_ready_seconds.unwrap_or(0.0).max(seconds));
    }

    pub fn note_waits(&mut self, waits: impl IntoIterator<Item = f64>) {
        waits.into_iter().for_each(|seconds| self.note_wait(seconds));
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.push(warning.into());
    }
}
