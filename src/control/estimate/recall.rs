//! From an estimator to a `Memory`, and back. What is recalled is only a first guess, which readings soon replace.

use super::Estimator;
use crate::control::{FRESH_SECONDS, Memory, OLD_SECONDS, Policy};

impl Estimator {
    /// `None` until it has seen a job. `epoch` is the Unix time at which its clock stood at zero.
    pub fn remember(&self, policy: &Policy, epoch: f64) -> Option<Memory> {
        let (estimate, last) = (self.estimate(policy), self.last?);
        let rounded = |value: Option<f64>| value.map(|value| ((value * 1000.0).round() / 1000.0) as f32);
        let mut memory = Memory::default().with_bursts(&self.bursts.all(), epoch);
        memory.at = (epoch + self.active_at?).floor();
        memory.job_seconds = rounded(estimate.measured_job_seconds());
        memory.own_job_seconds = rounded(estimate.bottleneck.map(|found| found.own_seconds).filter(|own| *own > 0.0));
        memory.concurrency = rounded(estimate.concurrency.filter(|_| self.workers.stays_busy()));
        memory.startup_seconds = rounded(estimate.startup_seconds);
        let waiting = [last.waiting, estimate.oldest_wait_seconds.unwrap_or(0.0)];
        memory.waiting = (last.waiting >= 1.0).then_some(waiting.map(|number| number as u32));
        Some(memory)
    }

    pub fn recall(&mut self, memory: &Memory, now: f64, epoch: f64) {
        let age = now + epoch - memory.at;
        if !(-FRESH_SECONDS..OLD_SECONDS).contains(&age) {
            return;
        }
        let is_fresh = age <= FRESH_SECONDS;
        self.timer.remembered = Memory::figure(memory.job_seconds).map(|seconds| (seconds, is_fresh));
        self.workers.remembered_slots = Memory::figure(memory.concurrency).filter(|_| !self.workers.confirmed);
        self.workers.remembered_start = Memory::figure(memory.startup_seconds);
        self.bursts.add(&memory.bursts(epoch));
        if is_fresh {
            self.detector.recall(Memory::figure(memory.own_job_seconds));
            self.remembered_queue = memory.waiting.filter(|_| self.last.is_none()).map(|queue| queue.map(f64::from));
        }
    }
}
