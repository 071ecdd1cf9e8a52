//! Keeps a flood out of the log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const INTERVAL: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    /// True at first, and then once a minute.
    pub fn passes(&self) -> bool {
        let mut last = self.0.lock();
        let due = last.is_none_or(|at| at.elapsed() > INTERVAL);
        if due {
            *last = Some(Instant::now());
        }
        due
    }
}
