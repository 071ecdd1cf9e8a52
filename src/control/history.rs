//! A workload's backlog and ceiling over the last minutes.

use std::collections::VecDeque;

pub const HISTORY_SECONDS: f64 = 600.0;
const STEP_SECONDS: f64 = 5.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    /// Seconds on any steady clock.
    pub at: f64,
    pub backlog: f32,
    /// The ceiling in jobs, so that it shares an axis with the backlog.
    pub ceiling: f32,
}

#[derive(Clone, Debug, Default)]
pub struct History(VecDeque<Sample>);

impl History {
    /// Whether it is a step on from the last.
    pub fn wants(&self, sample: &Sample) -> bool {
        self.0.back().is_none_or(|last| sample.at - last.at >= STEP_SECONDS)
    }

    pub fn record(&mut self, sample: Sample) {
        if self.wants(&sample) {
            while self.0.pop_front_if(|first| sample.at - first.at >= HISTORY_SECONDS).is_some() {}
            self.0.push_back(sample);
        }
    }

    /// Oldest first, ending with `now`.
    pub fn until(&self, now: Sample) -> Vec<Sample> {
        let kept = |sample: &&Sample| sample.at < now.at && now.at - sample.at <= HISTORY_SECONDS;
        self.0.iter().filter(kept).copied().chain([now]).collect()
    }
}
