//! `queue.rateLimit()` stops only workers that have a `limiter` option, unless the queue has a global rate limit.
//! That option is not stored.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;

use super::State;
use crate::model::{Reading, quote};

pub struct ManualLimits {
    /// What the user says of the workers.
    worker_limiter: Option<bool>,
    /// By queue.
    seen: Mutex<HashMap<String, Seen>>,
}

/// One call of `rateLimit()`, as first seen.
struct Seen {
    ends_at: f64,
    active: HashSet<String>,
    /// A job has started since.
    ignored: bool,
}

impl ManualLimits {
    pub fn new(worker_limiter: Option<bool>) -> Self {
        Self { worker_limiter, seen: Mutex::default() }
    }

    /// Lifts the throttles that workers ignore, and warns of those that they may.
    pub fn judge(&self, states: &mut [State], now: f64, reading: &mut Reading) {
        for state in states.iter_mut().filter(|state| state.manually_limited) {
            match self.worker_limiter.or_else(|| self.is_ignored(state, now).then_some(false)) {
                Some(true) => {}
                Some(false) => state.throttled_seconds = None,
                None => reading.warn(format!(
                    "rateLimit() was called on the queue {}, which counts as throttled, but workers with no limiter \
                     option run on: set workerLimiter to true or false",
                    quote(&state.keys.name),
                )),
            }
        }
    }

    fn is_ignored(&self, state: &State, now: f64) -> bool {
        let ends_at = now + state.throttled_seconds.unwrap_or(0.0);
        let mut all = self.seen.lock();
        if let Some(seen) = all.get_mut(&state.keys.name).filter(|seen| (seen.ends_at - ends_at).abs() < 1.0) {
            seen.ignored |= state.active.iter().any(|id| !seen.active.contains(id));
            return seen.ignored;
        }
        if !state.more_active {
            let active = state.active.iter().cloned().collect();
            all.insert(state.keys.name.clone(), Seen { ends_at, active, ignored: false });
        }
        false
    }
}
