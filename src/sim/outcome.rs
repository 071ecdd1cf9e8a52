//! What a run cost, and how long its jobs took.

use super::{Millis, seconds};

/// A wait target is met when at most one job in this many is late.
pub(super) const ONE_LATE_IN: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub worker_millis: u64,
    pub peak_workers: u32,
    pub peak_backlog: usize,
    /// From arrival to start.
    pub longest_wait: Millis,
    pub last_done: Millis,
    /// 429s.
    pub refusals: u64,
    pub scale_events: u32,
    /// Attempts that a scale-down cut short.
    pub aborted: usize,
    /// Jobs that were left when the run gave up.
    pub unfinished: usize,
    /// From arrival to completion, for each finished job.
    pub latencies: Vec<Millis>,
    /// From arrival to start, for each started job.
    pub waits: Vec<Millis>,
    /// Started jobs that waited longer than the wait target.
    pub late: usize,
}

impl Outcome {
    /// As if several fleets were one. Peaks add up, as each fleet needs its own.
    pub fn sum<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        parts.into_iter().fold(Self::default(), |mut all, part| {
            all.worker_millis += part.worker_millis;
            all.peak_workers += part.peak_workers;
            all.peak_backlog += part.peak_backlog;
            all.longest_wait = all.longest_wait.max(part.longest_wait);
            all.last_done = all.last_done.max(part.last_done);
            all.refusals += part.refusals;
            all.scale_events += part.scale_events;
            all.aborted += part.aborted;
            all.unfinished += part.unfinished;
            all.latencies.extend(&part.latencies);
            all.waits.extend(&part.waits);
            all.late += part.late;
            all
        })
    }

    /// In seconds, by nearest rank. `share` is 0.95 for p95.
    pub fn latency(&self, share: f64) -> f64 {
        quantile(self.latencies.clone(), share)
    }

    /// A quantile of the seconds from arrival to start.
    pub fn wait(&self, share: f64) -> f64 {
        quantile(self.waits.clone(), share)
    }

    pub fn jobs(&self) -> usize {
        self.latencies.len() + self.unfinished
    }

    /// Jobs that started late or never started.
    fn late_jobs(&self) -> usize {
        self.late + self.jobs() - self.waits.len()
    }

    pub fn late_share(&self) -> f64 {
        self.late_jobs() as f64 / self.jobs().max(1) as f64
    }

    pub fn meets_wait(&self) -> bool {
        self.late_jobs() * ONE_LATE_IN <= self.jobs()
    }
}

pub(super) fn quantile(mut times: Vec<Millis>, share: f64) -> f64 {
    let rank = (times.len() as f64 * share).ceil() as usize;
    rank.checked_sub(1).map_or(0.0, |index| seconds(*times.select_nth_unstable(index).1))
}
