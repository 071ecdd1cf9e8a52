//! What a workload's jobs waited and its workers cost: running counters, and totals by day.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Cohort;

pub const DAY_SECONDS: f64 = 86_400.0;
pub const DAYS_KEPT: i64 = 35;
/// The upper bounds of the histogram of waits, in seconds.
pub const WAIT_BUCKETS: [f64; 12] = [2.0, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 14_400.0];
/// What has not been saved is kept in slices of this length, and in longer ones once there are this many.
const SLICE_SECONDS: f64 = 10.0;
const MOST_SLICES: usize = 48;

/// Since this replica first read the workload. Waits are inferred from the counts, as if jobs started in order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counters {
    pub started: f64,
    pub late: f64,
    pub worker_seconds: f64,
    pub wait_seconds: f64,
    /// The jobs that started within each of `WAIT_BUCKETS`.
    pub within: [f64; WAIT_BUCKETS.len()],
}

impl Counters {
    /// The times of `started` are seconds from their start.
    pub fn add(&mut self, started: &[Cohort], limit: Option<f64>) {
        for cohort in started {
            self.started += cohort.jobs;
            self.late += limit.map_or(0.0, |limit| cohort.before(-limit));
            self.wait_seconds += cohort.jobs * (-cohort.from.midpoint(cohort.until)).max(0.0);
            for (count, bound) in self.within.iter_mut().zip(WAIT_BUCKETS) {
                *count += cohort.jobs - cohort.before(-bound);
            }
        }
    }
}

/// Jobs started, jobs late and worker-seconds.
type Amounts = [f64; 3];

/// What one replica has counted and not yet saved. Times are Unix seconds.
#[derive(Clone, Debug, Default)]
pub struct Unsaved {
    slices: VecDeque<(f64, f64, Amounts)>,
    last: Option<(f64, Amounts)>,
}

impl Unsaved {
    pub fn observe(&mut self, now: f64, counters: &Counters) {
        let totals = [counters.started, counters.late, counters.worker_seconds];
        let Some((from, before)) = self.last.replace((now, totals)).filter(|(from, _)| *from < now) else { return };
        let added: Amounts = std::array::from_fn(|index| (totals[index] - before[index]).max(0.0));
        let sum = |a: Amounts, b: Amounts| std::array::from_fn(|index| a[index] + b[index]);
        match self.slices.back_mut().filter(|(start, ..)| now - start < SLICE_SECONDS) {
            Some((_, until, amounts)) => (*until, *amounts) = (now, sum(*amounts, added)),
            None if added.iter().any(|amount| *amount > 0.0) => self.slices.push_back((from, now, added)),
            None => {}
        }
        if self.slices.len() > MOST_SLICES {
            let same_day = |index: &usize| day_of(self.slices[*index].0) == day_of(self.slices[index - 1].0);
            let index = (1..self.slices.len()).find(same_day).unwrap_or(1);
            if let Some((_, until, amounts)) = self.slices.remove(index) {
                let earlier = &mut self.slices[index - 1];
                (earlier.1, earlier.2) = (until, sum(earlier.2, amounts));
            }
        }
    }

    /// After `days` have been saved.
    pub fn forget_within(&mut self, days: &Days) {
        while self.slices.pop_front_if(|(_, until, _)| *until <= days.counted_until).is_some() {}
    }
}

pub fn day_of(unix_seconds: f64) -> i64 {
    (unix_seconds / DAY_SECONDS).floor() as i64
}

/// Part of the saved state's format. Every replica counts the same jobs, so each adds only what came after
/// `counted_until`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Days {
    pub counted_until: f64,
    /// Oldest first.
    pub all: Vec<Day>,
}

/// Days since 1970 in UTC, jobs started, jobs late, worker-seconds, and the wait target in seconds or 0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Day(pub i64, pub f32, pub f32, pub f32, pub f32);

impl Days {
    pub fn add(&mut self, unsaved: &Unsaved, target: Option<f64>) {
        let mut sums = Vec::<(i64, Amounts)>::new();
        for (from, until, amounts) in unsaved.slices.iter().filter(|(_, until, _)| *until > self.counted_until) {
            let (share, day) = ((until - from.max(self.counted_until)) / (until - from), day_of(*from));
            sums.extend(sums.last().is_none_or(|(last, _)| *last != day).then_some((day, Amounts::default())));
            for (sum, amount) in sums.last_mut().iter_mut().flat_map(|(_, sums)| sums).zip(amounts) {
                *sum += share * amount;
            }
        }
        for (day, amounts) in sums {
            let index = self.all.partition_point(|known| known.0 < day);
            if self.all.get(index).is_none_or(|known| known.0 != day) {
                self.all.insert(index, Day(day, 0.0, 0.0, 0.0, 0.0));
            }
            let Day(_, started, late, worker_seconds, wait) = &mut self.all[index];
            for (total, amount) in [started, late, worker_seconds].into_iter().zip(amounts) {
                *total = ((f64::from(*total) + amount) * 10.0).round() as f32 / 10.0;
            }
            *wait = target.unwrap_or(0.0) as f32;
        }
        self.counted_until = unsaved.slices.back().map_or(0.0, |(_, until, _)| *until).max(self.counted_until);
    }

    pub fn keep_last(&mut self, days: i64, now: f64) {
        self.all.retain(|day| day.0 > day_of(now) - days);
        // A clock that was wrong must not stop the counting until its time comes.
        self.counted_until = self.counted_until.min(now + 60.0);
    }
}

#[test]
fn two_replicas_that_save_in_turns_count_each_job_once() {
    let (mut days, mut replicas) = (Days::default(), [Unsaved::default(), Unsaved::default()]);
    for second in 0..=7200_u32 {
        let (now, index) = (DAY_SECONDS - 3600.0 + f64::from(second), second as usize % 2);
        let counters =
            Counters { started: 5.0 * f64::from(second), worker_seconds: second.into(), ..Counters::default() };
        replicas[index].observe(now, &counters);
        if second % 45 == 0 {
            days.add(&replicas[index], Some(60.0));
            replicas[index].forget_within(&days);
        }
    }
    let started: Vec<_> = days.all.iter().map(|day| (day.0, (day.1 / 100.0).round() as u32)).collect();
    assert_eq!(started, [(0, 180), (1, 180)]);
}
