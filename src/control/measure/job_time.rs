//! How long a job takes: the time that jobs spent running, over the jobs that finished.

use std::collections::VecDeque;

/// In completions and seconds: the shortest stretch that is trusted by itself, the longest that is kept, and the least
/// that a span holds, which bounds their number.
const ENOUGH: (f64, f64) = (FEWEST_JOBS, 15.0);
const PLENTY: (f64, f64) = (500.0, 120.0);
const SPAN: (f64, f64) = (4.0, 4.0);
const FEWEST_JOBS: f64 = 20.0;
/// Standard errors between a longer mean and a shorter one that show that the job time has changed.
const CHANGED: f64 = 3.4;
/// A job that is still running has used slot time too, so it counts as this part of a completion.
const UNFINISHED: f64 = 0.37;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Work {
    pub seconds: f64,
    /// Running jobs times seconds.
    pub slot_seconds: f64,
    pub finished: f64,
    /// The growth in running jobs.
    pub begun: f64,
}

impl Work {
    fn plus(self, other: Self) -> Self {
        Self {
            seconds: self.seconds + other.seconds,
            slot_seconds: self.slot_seconds + other.slot_seconds,
            finished: self.finished + other.finished,
            begun: self.begun + other.begun,
        }
    }

    fn jobs(self) -> f64 {
        (self.finished + UNFINISHED * self.begun).max(self.finished / 2.0)
    }

    fn holds(self, (jobs, seconds): (f64, f64)) -> bool {
        self.finished >= jobs && self.seconds >= seconds
    }

    /// A `declared` time counts as five jobs at first, and as none once twenty have finished.
    pub fn job_seconds(self, declared: Option<f64>) -> Option<f64> {
        let weight = declared.map_or(0.0, |_| (5.0 - self.finished / 4.0).max(0.0));
        let mean = (self.slot_seconds + declared.unwrap_or(0.0) * weight) / (self.jobs() + weight);
        (self.finished > 0.0 && self.slot_seconds > 0.0).then_some(mean)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct JobTime {
    /// Newest first. Each ends as the counter moves, so a counter that moves in steps gives whole steps.
    spans: VecDeque<Work>,
    /// Since the counter last moved.
    pub open: Work,
}

impl JobTime {
    pub fn add(&mut self, work: Work) {
        if work.slot_seconds > 0.0 || work.finished > 0.0 || work.begun != 0.0 {
            self.open = self.open.plus(work);
        }
        if work.finished <= 0.0 {
            return;
        }
        let closed = std::mem::take(&mut self.open);
        match self.spans.front_mut().filter(|last| !last.holds(SPAN)) {
            Some(last) => *last = last.plus(closed),
            None => self.spans.push_front(closed),
        }
        let mut sum = Work::default();
        let kept = self.spans.iter().take_while(|span| {
            let needed = !sum.holds(PLENTY);
            sum = sum.plus(**span);
            needed
        });
        self.spans.truncate(kept.count());
    }

    /// The longest recent stretch over which the job time has not changed.
    pub fn steady(&self) -> Work {
        // A long silence is no step of the counter: the jobs have become slow.
        let step = self.spans.iter().take(8).map(|span| span.seconds).fold(0.0, f64::max);
        let mut sum = if self.open.seconds > 1.5 * step { self.open } else { Work::default() };
        let (mut trusted, mut low, mut high) = (None::<Work>, 0.0, f64::INFINITY);
        for span in &self.spans {
            sum = sum.plus(*span);
            if !sum.holds(ENOUGH) || sum.slot_seconds <= 0.0 {
                continue;
            }
            let mean = sum.slot_seconds / sum.jobs();
            if let Some(trusted) = trusted.filter(|_| mean < low || mean > high) {
                return trusted;
            }
            // The running jobs are only sampled, which adds to the error where few were seen.
            let error = 1.0 + CHANGED / sum.finished.min(sum.slot_seconds).sqrt();
            (trusted, low, high) = (Some(sum), f64::max(low, mean / error), f64::min(high, mean * error));
        }
        sum
    }
}
