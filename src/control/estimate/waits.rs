//! How long the jobs that started lately had waited.

use std::collections::VecDeque;

use super::Cohort;

/// The p95 covers the jobs that started within this time.
const WINDOW_SECONDS: f64 = 180.0;
/// Starts this close together share an entry if their waits are alike.
const ENTRY_SECONDS: f64 = 6.0;
const MAX_ENTRIES: usize = 128;
/// The share of late jobs is taken over this many waits, and at least this long.
const LATE_MEMORY_WAITS: f64 = 6.0;
const LATE_MEMORY_SECONDS: f64 = 1800.0;

#[derive(Clone, Copy, Debug)]
struct Started {
    at: f64,
    wait: f32,
    jobs: f32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Waits {
    /// Oldest first.
    recent: VecDeque<Started>,
    /// When jobs of unknown age last waited.
    pub undated_at: Option<f64>,
    /// Fading counts of all starts, and of those past the wait target.
    pub started: f64,
    pub late: f64,
}

impl Waits {
    /// The times of `cohorts` are seconds from their start.
    pub fn add(&mut self, now: f64, seconds: f64, cohorts: &[Cohort], target: Option<f64>) {
        let kept = (-seconds / (LATE_MEMORY_WAITS * target.unwrap_or(0.0)).max(LATE_MEMORY_SECONDS)).exp();
        (self.started, self.late) = (self.started * kept, self.late * kept);
        for cohort in cohorts {
            self.started += cohort.jobs;
            self.late += target.map_or(0.0, |target| cohort.before(-target));
            let (wait, jobs) = ((-cohort.from.midpoint(cohort.until)).max(0.0) as f32, cohort.jobs as f32);
            let alike =
                |last: &&mut Started| now - last.at < ENTRY_SECONDS && (last.wait - wait).abs() <= 1.0 + wait / 10.0;
            match self.recent.back_mut().filter(alike) {
                Some(last) => {
                    last.jobs += jobs;
                    last.wait += (wait - last.wait) * jobs / last.jobs;
                }
                None => self.recent.push_back(Started { at: now, wait, jobs }),
            }
        }
        while self.recent.len() > MAX_ENTRIES
            || self.recent.front().is_some_and(|first| now - first.at > WINDOW_SECONDS)
        {
            self.recent.pop_front();
        }
        self.undated_at.take_if(|at| now - *at > WINDOW_SECONDS);
    }

    /// Jobs that still wait can only raise it. Their times are seconds from now.
    pub fn p95(&self, waiting: &[Cohort]) -> Option<f64> {
        // Each wait is a cohort at minus that many seconds, so the longest come first.
        let point = |started: &Started| Cohort {
            from: -f64::from(started.wait),
            until: -f64::from(started.wait),
            jobs: started.jobs.into(),
        };
        let mut all: Vec<_> = self.recent.iter().map(point).collect();
        let of_started = longest_twentieth(&mut all);
        all.extend(waiting);
        longest_twentieth(&mut all).map(|wait| wait.max(of_started.unwrap_or(0.0)))
    }
}

fn longest_twentieth(cohorts: &mut [Cohort]) -> Option<f64> {
    cohorts.sort_by(|a, b| a.from.total_cmp(&b.from));
    let mut left = Some(cohorts.iter().map(|cohort| cohort.jobs).sum::<f64>()).filter(|jobs| *jobs > 0.1)? / 20.0;
    let found = cohorts.iter().find(|cohort| {
        left -= cohort.jobs;
        left < 0.0
    })?;
    Some((-found.until - (found.until - found.from) * left / found.jobs).max(0.0))
}
