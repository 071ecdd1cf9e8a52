//! When the waiting jobs became ready. Stores seldom tell, so jobs are taken to start in the order they came.

use std::collections::VecDeque;

/// With more cohorts than this, the two closest are merged.
const MOST: usize = 96;
/// Less of a job than this is a rounding error.
const NOTHING: f64 = 1e-6;

/// Jobs that became ready at about one time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cohort {
    pub at: f64,
    pub jobs: f64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Cohorts {
    /// Oldest first.
    all: VecDeque<Cohort>,
    inherited: Option<Inherited>,
    /// Arrivals below zero, as when a counter lags. They come off the next.
    debt: f64,
}

/// The jobs that were waiting at the first reading. They are the first cohort.
#[derive(Clone, Copy, Debug)]
struct Inherited {
    seen: Cohort,
    oldest_at: f64,
}

impl Cohorts {
    pub fn inherit(now: f64, jobs: f64, oldest_seconds: Option<f64>) -> Self {
        let seen = Some(Cohort { at: now, jobs }).filter(|_| jobs > NOTHING);
        let inherited = seen.map(|seen| Inherited { seen, oldest_at: now - oldest_seconds.unwrap_or(0.0) });
        Self { all: seen.into_iter().collect(), inherited, debt: 0.0 }
    }

    pub fn iter(&self) -> impl Iterator<Item = Cohort> {
        self.all.iter().copied()
    }

    pub fn has_inherited(&self) -> bool {
        self.inherited.is_some()
    }

    /// Adds what has `arrived`, and gives the cohorts that must have started for `waiting` to be left.
    pub fn advance(&mut self, arrived: Cohort, waiting: f64) -> Vec<Cohort> {
        let held: f64 = self.iter().map(|cohort| cohort.jobs).sum();
        let owed = arrived.jobs + self.debt;
        let jobs = owed.max(waiting - held).max(0.0);
        self.debt = owed - jobs;
        if jobs > NOTHING {
            self.push(Cohort { jobs, ..arrived });
        }
        let (mut excess, mut started) = (held + jobs - waiting, Vec::new());
        while let Some(first) = self.all.front_mut().filter(|_| excess > NOTHING) {
            let jobs = first.jobs.min(excess);
            started.push(Cohort { at: first.at, jobs });
            (first.jobs, excess) = (first.jobs - jobs, excess - jobs);
            if self.all.pop_front_if(|first| first.jobs <= NOTHING).is_some() {
                self.inherited = None;
            }
        }
        started
    }

    fn push(&mut self, cohort: Cohort) {
        self.all.push_back(cohort);
        if self.all.len() <= MOST {
            return;
        }
        let gap = |index: &usize| self.all[*index].at - self.all[index - 1].at;
        let closest = (2..self.all.len()).min_by(|a, b| gap(a).total_cmp(&gap(b))).unwrap_or(2);
        if let Some(later) = self.all.remove(closest) {
            let earlier = &mut self.all[closest - 1];
            let jobs = earlier.jobs + later.jobs;
            *earlier = Cohort { at: earlier.at + (later.at - earlier.at) * later.jobs / jobs, jobs };
        }
    }

    /// How far the oldest job's time moves as inherited jobs start shows when the last of them came.
    pub fn date_inherited(&mut self, oldest_at: f64) {
        if let Some((inherited, first)) = self.inherited.zip(self.all.front_mut()) {
            let started = inherited.seen.jobs - first.jobs;
            if started > NOTHING {
                let apart = (oldest_at - inherited.oldest_at).max(0.0) / started;
                first.at = (oldest_at + apart * first.jobs).min(inherited.seen.at);
            }
        }
    }
}
