//! The jobs that a workload's workers have finished, from each worker's own counters.

use crate::sources::redis::toolkit::{Counter, Done, WorkerTotals};

/// How much of its weight a sample of the busy workers keeps at each later one.
const KEPT: f64 = 0.9;

/// What one worker's hash says of its work.
pub struct Record {
    pub key: String,
    /// In seconds. It tells a worker from an earlier one of the same name.
    pub born: Option<i64>,
    pub done: Done,
    pub busy: bool,
    /// It also listens on queues outside the workload, and its counters do not tell them apart.
    pub shared: bool,
}

#[derive(Default)]
pub struct Finished {
    read_at: Option<f64>,
    own: WorkerTotals<(String, Option<i64>)>,
    shared: WorkerTotals<(String, Option<i64>)>,
    shared_before: Done,
    /// This workload's part of what shared workers have done.
    apportioned: Done,
    /// Shared workers that were seen busy: with this workload's jobs, and with any.
    seen: (f64, f64),
}

impl Finished {
    /// Where a quarter of the busy shared workers run this workload's jobs, a quarter of what they finish counts.
    pub fn total(&mut self, workers: &[Record], running: f64, now: f64) -> Done {
        let read_at = self.read_at.replace(now);
        let those = |shared| workers.iter().filter(move |worker| worker.shared == shared);
        let counter = |worker: &Record| Counter {
            worker: (worker.key.clone(), worker.born),
            done: worker.done,
            is_new: worker.born.zip(read_at).is_some_and(|(born, read_at)| born as f64 >= read_at.floor()),
        };
        let (own, shared) =
            (self.own.advance(those(false).map(counter)), self.shared.advance(those(true).map(counter)));

        let [busy_own, busy_shared] = [false, true].map(|shared| those(shared).filter(|it| it.busy).count() as f64);
        if busy_shared > 0.0 {
            let ours = (running - busy_own).clamp(0.0, busy_shared);
            self.seen = (self.seen.0 * KEPT + ours, self.seen.1 * KEPT + busy_shared);
        }
        let part = if self.seen.1 > 0.0 { self.seen.0 / self.seen.1 } else { 1.0 };
        let before = std::mem::replace(&mut self.shared_before, shared);
        self.apportioned.jobs += part * (shared.jobs - before.jobs);
        self.apportioned.seconds += part * (shared.seconds - before.seconds);
        Done { jobs: own.jobs + self.apportioned.jobs, seconds: own.seconds + self.apportioned.seconds }
    }
}

#[test]
fn shared_workers_count_by_the_part_of_them_that_runs_these_queues() {
    let total = |running| {
        let mut finished = Finished::default();
        [100.0, 110.0].map(|jobs| {
            let done = Done { jobs, seconds: jobs * 3.0 };
            let worker = |n: u8| Record { key: n.to_string(), born: Some(0), done, busy: true, shared: n > 0 };
            finished.total(&[0, 1, 2, 3, 4].map(worker), running, jobs)
        })[1]
    };
    assert_eq!(total(1.0), Done { jobs: 10.0, seconds: 30.0 });
    assert_eq!(total(2.0), Done { jobs: 20.0, seconds: 60.0 });
    assert_eq!(total(5.0), Done { jobs: 50.0, seconds: 150.0 });
}
