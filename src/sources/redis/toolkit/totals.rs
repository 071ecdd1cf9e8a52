//! One running total from the counters of workers that come and go.

use std::collections::BTreeMap;

use parking_lot::Mutex;

/// Finished jobs, and the seconds that they took.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Done {
    pub jobs: f64,
    pub seconds: f64,
}

/// What one worker has done in all.
pub struct Counter<Id> {
    /// Differs after a restart.
    pub worker: Id,
    pub done: Done,
    /// It began at zero since the last reading. Otherwise, what it shows when first seen is its past, and is left out.
    pub is_new: bool,
}

/// Never goes down, and grows only by what was done between two readings.
pub struct WorkerTotals<Id>(Mutex<(Done, BTreeMap<Id, Done>)>);

impl<Id> Default for WorkerTotals<Id> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Id: Ord> WorkerTotals<Id> {
    /// Takes in one reading's workers, forgets the others, and gives the total.
    pub fn advance(&self, counters: impl IntoIterator<Item = Counter<Id>>) -> Done {
        let (total, workers) = &mut *self.0.lock();
        let last = std::mem::take(workers);
        for Counter { worker, done, is_new } in counters {
            let before = last.get(&worker).copied().unwrap_or(if is_new { Done::default() } else { done });
            let done = Done { jobs: done.jobs.max(before.jobs), seconds: done.seconds.max(before.seconds) };
            total.jobs += done.jobs - before.jobs;
            total.seconds += done.seconds - before.seconds;
            workers.insert(worker, done);
        }
        *total
    }
}

#[test]
fn the_total_neither_falls_nor_jumps_as_workers_come_and_go() {
    let totals = WorkerTotals::default();
    let read = |workers: &[(&'static str, f64, bool)]| {
        let counter = |&(worker, jobs, is_new)| Counter { worker, done: Done { jobs, seconds: jobs * 2.0 }, is_new };
        let total = totals.advance(workers.iter().map(counter));
        (total.jobs, total.seconds)
    };
    assert_eq!(read(&[]), (0.0, 0.0));
    assert_eq!(read(&[("old", 900.0, false)]), (0.0, 0.0));
    assert_eq!(read(&[("old", 903.0, false), ("new", 2.0, true)]), (5.0, 10.0));
    assert_eq!(read(&[("old", 902.0, false), ("new", 2.0, true)]), (5.0, 10.0));
    assert_eq!(read(&[("old", 904.0, false)]), (6.0, 12.0));
    assert_eq!(read(&[]), (6.0, 12.0));
    assert_eq!(read(&[("old", 990.0, false)]), (6.0, 12.0));
}
