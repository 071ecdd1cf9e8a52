//! When the waiting jobs became ready. Stores tell that of the oldest at most, so jobs are taken to start in order.

use std::collections::VecDeque;

/// With more cohorts than this, the two closest are merged.
const MAX_COHORTS: usize = 32;
/// Less of a job than this is a rounding error.
const NOTHING: f64 = 1e-6;
/// The most by which the store's oldest wait may stretch the ages. A job with an old date must not age all the others.
const MAX_STRETCH: f64 = 3.0;

/// Jobs that became ready evenly over a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cohort {
    pub from: f64,
    pub until: f64,
    pub jobs: f64,
}

impl Cohort {
    /// How many had come by `time`.
    pub fn before(self, time: f64) -> f64 {
        match time {
            _ if time >= self.until => self.jobs,
            _ if time <= self.from => 0.0,
            _ => self.jobs * (time - self.from) / (self.until - self.from),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Cohorts {
    /// Oldest first.
    all: VecDeque<Cohort>,
    /// The jobs that were waiting at the first reading, as they were then. What is left of them is the first cohort.
    inherited: Option<Cohort>,
    /// How much older jobs are than the counts say, as when a counter takes in another queue's jobs.
    stretch: Option<f64>,
}

impl Cohorts {
    pub fn inherit(now: f64, jobs: f64, oldest_seconds: Option<f64>) -> Self {
        let found = Cohort { from: now - oldest_seconds.unwrap_or(0.0), until: now, jobs };
        let inherited = Some(found).filter(|_| jobs > NOTHING);
        Self { all: inherited.into_iter().collect(), inherited, stretch: None }
    }

    pub fn has_inherited(&self) -> bool {
        self.inherited.is_some()
    }

    fn jobs(&self) -> f64 {
        self.all.iter().map(|cohort| cohort.jobs).sum()
    }

    /// The `waiting` jobs, oldest first, with their times as seconds from `now`.
    pub fn at(&self, now: f64, waiting: f64) -> Vec<Cohort> {
        let mut present = self.clone();
        present.advance(Cohort { from: now, until: now, jobs: 0.0 }, waiting);
        present.all.iter().map(|cohort| self.aged(*cohort, now)).collect()
    }

    fn aged(&self, cohort: Cohort, now: f64) -> Cohort {
        let stretch = self.stretch.unwrap_or(1.0);
        Cohort { from: (cohort.from - now) * stretch, until: (cohort.until - now) * stretch, ..cohort }
    }

    /// The jobs that came before the one now at the head, and so have left the queue.
    pub fn ahead_of(&self, head: f64) -> f64 {
        let gone = |cohort: &Cohort| match cohort.before(head) {
            // The job at the head is one of these.
            jobs if head < cohort.until => jobs.min(cohort.jobs - 1.0).max(0.0),
            jobs => jobs,
        };
        self.all.iter().map(gone).sum()
    }

    /// Adds what has `arrived`. Gives the cohorts that must have started for `waiting` to be left, with their times as
    /// seconds from their start.
    pub fn advance(&mut self, arrived: Cohort, waiting: f64) -> Vec<Cohort> {
        let held = self.jobs();
        let jobs = arrived.jobs.max(waiting - held).max(0.0);
        if jobs > NOTHING {
            self.push(Cohort { jobs, ..arrived });
        }
        let (mut excess, mut started) = (held + jobs - waiting, Vec::new());
        while let Some(first) = self.all.front_mut().filter(|_| excess > NOTHING) {
            let jobs = first.jobs.min(excess);
            let part =
                Cohort { from: first.from, until: first.from + (first.until - first.from) * jobs / first.jobs, jobs };
            (first.from, first.jobs, excess) = (part.until, first.jobs - jobs, excess - jobs);
            started.push(self.aged(part, arrived.from.midpoint(arrived.until)));
            if self.all.pop_front_if(|first| first.jobs <= NOTHING).is_some() {
                self.inherited = None;
            }
        }
        started
    }

    fn push(&mut self, cohort: Cohort) {
        self.all.push_back(cohort);
        if self.all.len() > MAX_COHORTS {
            let length = |index: &usize| self.all[*index].until - self.all[index - 1].from;
            let index = (2..self.all.len()).min_by(|a, b| length(a).total_cmp(&length(b))).unwrap_or(2);
            let Cohort { until, jobs, .. } = self.all[index];
            (self.all[index - 1].until, self.all[index - 1].jobs) = (until, self.all[index - 1].jobs + jobs);
            self.all.remove(index);
        }
    }

    /// Takes in the store's own time of the job at the head, and whether that `moves`.
    pub fn date(&mut self, now: f64, head: Option<f64>, moves: bool) {
        self.stretch = None;
        let Some((head, first)) = head.zip(self.all.front_mut()) else { return };
        match self.inherited {
            // How far the head moves as inherited jobs start shows when the last of them came.
            Some(found) if found.jobs - first.jobs >= 1.0 => {
                let spacing = (head - found.from).max(0.0) / (found.jobs - first.jobs);
                first.from = head.min(found.until);
                first.until = (head + spacing * first.jobs).min(found.until);
            }
            Some(_) => {}
            None => {
                let ratio = (now - head) / (now - first.from + 2.0);
                self.stretch = (moves && ratio > 1.2).then_some(ratio.min(MAX_STRETCH));
            }
        }
    }
}
