//! Limits are stored by queue, while a ceiling holds for the whole fleet: one queue's limit must not starve another.

use super::State;
use crate::model::Limit;

pub fn stored(states: &[State]) -> Vec<(String, Limit)> {
    let backlog = |state: &State| state.ready() + state.running;
    // An idle queue needs no workers, so it has no say while another has work.
    let all_idle = states.iter().all(|state| backlog(state) == 0.0);
    let working = || states.iter().filter(|state| all_idle || backlog(state) > 0.0);

    let mut limits = Vec::new();
    if working().any(|state| state.meta.concurrency.is_some()) {
        // A queue without a limit can run all its jobs at once: a limit of 4 beside 3 such jobs makes 7.
        let units = working().map(|state| state.meta.concurrency.unwrap_or_else(|| backlog(state))).sum();
        limits.push(("globalConcurrency".to_owned(), Limit::InFlight { units, cost: 1.0 }));
    }
    if let Some(per_second) = working().map(|state| state.meta.jobs_per_second()).sum() {
        limits.push(("globalRateLimit".to_owned(), Limit::Rate { per_second, cost: 1.0, job_seconds: None }));
    }
    limits
}

/// Until the first queue that has ready jobs may start one.
pub fn throttled_seconds(states: &[State]) -> Option<f64> {
    let none_ready = states.iter().all(|state| state.ready() == 0.0);
    let waiting = states.iter().filter(|state| none_ready || state.ready() > 0.0);
    waiting.map(|state| state.throttled_seconds.unwrap_or(0.0)).reduce(f64::min).filter(|seconds| *seconds > 0.0)
}
