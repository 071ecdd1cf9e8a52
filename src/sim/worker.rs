//! One modelled worker, and what all workers of a fleet are like.

use std::collections::VecDeque;

use super::{Millis, fleet::Job};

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
    /// Jobs that a worker holds beside those that it runs.
    pub prefetch: u32,
    /// How long a slot sleeps after each job.
    pub pause: Millis,
    pub cold_start: Millis,
    /// How long a stopped worker has to finish its jobs. `None` for as long as they take.
    pub grace: Option<Millis>,
    /// Provider units a job.
    pub cost: f64,
    pub on_refusal: OnRefusal,
    /// A job that waits longer than this is late.
    pub wait: Option<Millis>,
}

/// One try of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Attempt {
    pub job: Job,
    pub ready_since: Millis,
    /// How many have failed before it.
    pub failures: u8,
    /// Whether the job's wait has been counted.
    pub has_started: bool,
}

pub(super) struct Worker {
    pub id: u32,
    pub ready_at: Millis,
    pub paused_until: Millis,
    /// Slots that run a job, and slots that sleep after one.
    pub jobs: u32,
    pub sleeping: u32,
    pub prefetched: VecDeque<Attempt>,
    /// The turn in which it last prefetched.
    pub fetched_at: u64,
    /// Told to stop: it takes no job, and is paid for until its last one ends.
    pub draining: bool,
}

impl Worker {
    pub fn new(id: u32, ready_at: Millis) -> Self {
        Self {
            id,
            ready_at,
            paused_until: 0,
            jobs: 0,
            sleeping: 0,
            prefetched: VecDeque::new(),
            fetched_at: 0,
            draining: false,
        }
    }

    pub fn fetches(&self, now: Millis) -> bool {
        !self.draining && self.ready_at.max(self.paused_until) <= now
    }
}
