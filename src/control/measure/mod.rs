//! Job time, arrivals and waits, from a series of readings alone.

mod cohorts;
mod completions;
mod fading;
mod job_time;
#[cfg(test)]
mod tests;
mod waits;

pub(super) use cohorts::Cohort;
use cohorts::Cohorts;
use completions::Completions;
pub(super) use fading::Fading;
use job_time::{JobTime, Work};
use waits::Waits;

use crate::model::{Completed, Reading};

/// Readings closer together than this are noise, and further apart say nothing of the time between.
const APART: (f64, f64) = (0.4, 180.0);
/// Seconds that the rates remember, and the least that they need.
const RATES: (f64, f64) = (60.0, 0.9);
/// Completions before a job time is reported.
const FEWEST: f64 = 3.0;
/// A counter that jumps by this many times what the running jobs explain, and by this many jobs, has taken in another
/// worker's past.
const JUMP: (f64, f64) = (20.0, 50.0);
/// The most by which the store's oldest wait may stretch the ages. A job with an old date must not age all the others.
const STRETCH: f64 = 3.0;

/// Jobs that have not finished are taken to need this many times as long as they have run.
const FIRST_GUESS: f64 = 2.0;

/// Each is `None` until it is known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Measured {
    pub job_seconds: Option<f64>,
    /// How many jobs that is the mean of.
    pub jobs: f64,
    pub arrivals_per_second: Option<f64>,
    pub completions_per_second: Option<f64>,
    pub wait_p95_seconds: Option<f64>,
    /// The store's own figure, or else an estimate.
    pub oldest_wait_seconds: Option<f64>,
}

/// What happened between two readings.
pub struct Interval {
    pub seconds: f64,
    pub slot_seconds: f64,
    /// In waiting jobs.
    pub growth: f64,
    /// By the store's count.
    pub finished: Option<f64>,
    /// The jobs that started, as seconds waited and how many.
    pub started: Vec<(f64, f64)>,
}

#[derive(Clone, Copy, Debug)]
struct Point {
    at: f64,
    waiting: f64,
    running: f64,
    worked: Option<f64>,
    oldest: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub struct Meter {
    last: Option<Point>,
    completions: Completions,
    /// By the running jobs, and by the store's own durations.
    sampled: JobTime,
    recorded: JobTime,
    jumped: bool,
    /// Seconds for which jobs have run while a counter showed no completion.
    unfinished_for: f64,
    cohorts: Cohorts,
    stretch: Option<f64>,
    arrivals: Fading,
    finished: Fading,
    waits: Waits,
}

impl Meter {
    /// `running` stands in where the store does not show it, and `declared` where it counts no completions.
    pub fn observe(&mut self, now: f64, reading: &Reading, running: f64, declared: Option<f64>) -> Option<Interval> {
        if self.last.is_some_and(|last| (0.0..APART.0).contains(&(now - last.at))) {
            return None;
        }
        let (waiting, oldest) = (reading.waiting(), reading.oldest_ready_seconds);
        let point = Point { at: now, waiting, running, worked: reading.worked_seconds, oldest };
        let last = self.last.replace(point).filter(|last| (0.0..APART.1).contains(&(now - last.at)));
        if last.is_none() {
            self.completions = Completions::default();
        }
        let counted = self.completions.since_last(now, reading.completed);
        let Some(last) = last else {
            self.cohorts = Cohorts::inherit(now, waiting, oldest);
            (self.arrivals, self.finished, self.waits) = Default::default();
            return None;
        };

        let seconds = now - last.at;
        let (slot_seconds, begun) = (running.midpoint(last.running) * seconds, running - last.running);
        let counted = counted.filter(|jobs| self.is_plausible(*jobs, slot_seconds));
        if let Some(finished) = counted {
            self.time(reading, last, Work { seconds, slot_seconds, finished, begun });
        }
        let finished = counted.or_else(|| Some(slot_seconds / self.job_seconds(declared)?));
        let growth = waiting - last.waiting;
        let arrived = Cohort { at: now - seconds / 2.0, jobs: growth + begun + finished.unwrap_or(0.0) };
        let started = self.cohorts.advance(arrived, waiting);
        self.correct_ages(point, last);

        let waited = |cohort: &Cohort| ((arrived.at - cohort.at).max(0.0) * self.stretch.unwrap_or(1.0), cohort.jobs);
        let started: Vec<_> = started.iter().map(waited).collect();
        self.waits.fade(seconds);
        // An estimate of completions is good enough to size by, and not to report.
        if let Some(finished) = counted {
            self.finished.add(finished, seconds, RATES.0);
            if !reading.more_waiting() {
                self.arrivals.add(arrived.jobs, seconds, RATES.0);
                for (seconds, jobs) in &started {
                    self.waits.add(*seconds, *jobs);
                }
            }
        }
        Some(Interval { seconds, slot_seconds, growth, finished: counted, started })
    }

    /// Two jumps in a row are real.
    fn is_plausible(&mut self, finished: f64, slot_seconds: f64) -> bool {
        let known = Some(self.sampled.steady()).filter(|work| work.finished >= JUMP.0);
        let expected =
            known.and_then(|work| Some((self.sampled.open.slot_seconds + slot_seconds) / work.job_seconds(None)?));
        let jumped = expected.is_some_and(|jobs| finished > JUMP.0 * jobs + JUMP.1);
        std::mem::replace(&mut self.jumped, jumped) || !jumped
    }

    fn time(&mut self, reading: &Reading, last: Point, work: Work) {
        if reading.running.is_some() {
            self.sampled.add(work);
            if work.finished > 0.0 {
                self.unfinished_for = 0.0;
            } else if last.running.min(last.running + work.begun) > 0.0 {
                self.unfinished_for += work.seconds;
            }
        }
        if reading.worked_seconds.is_none() && work.finished > 0.0 {
            self.recorded = JobTime::default();
        }
        let recorded = match (reading.completed, reading.worked_seconds) {
            (Some(Completed::LastMinute(count)), Some(worked)) => {
                Some((worked * work.seconds / 60.0, count * work.seconds / 60.0))
            }
            (_, worked) => worked.zip(last.worked).map(|(total, before)| (total - before, work.finished)),
        };
        if let Some((slot_seconds, finished)) = recorded.filter(|(seconds, _)| *seconds >= 0.0) {
            self.recorded.add(Work { slot_seconds, finished, begun: 0.0, ..work });
        }
    }

    /// A counter that takes in other queues' jobs makes the line seem to move faster than it does.
    fn correct_ages(&mut self, point: Point, last: Point) {
        let Some(oldest) = point.oldest else { return self.stretch = None };
        self.cohorts.date_inherited(point.at - oldest);
        let seconds = point.at - last.at;
        let moves = last.oldest.is_some_and(|before| oldest < before + seconds * 0.9) && !self.cohorts.has_inherited();
        let ratio = self.cohorts.iter().next().map(|first| oldest / (point.at - first.at + seconds));
        self.stretch = ratio.filter(|ratio| moves && *ratio > 1.2).map(|ratio| ratio.min(STRETCH));
    }

    /// The waiting jobs, oldest first.
    pub(super) fn cohorts(&self, now: f64) -> impl Iterator<Item = Cohort> {
        let stretch = self.stretch.unwrap_or(1.0);
        self.cohorts.iter().map(move |cohort| Cohort { at: now - (now - cohort.at) * stretch, ..cohort })
    }

    /// The time to size by. Until a job has finished, jobs take at least as long as they have run.
    pub fn job_seconds(&self, declared: Option<f64>) -> Option<f64> {
        let [sampled, recorded] = [&self.sampled, &self.recorded].map(|time| time.steady().job_seconds(declared));
        match (recorded, sampled) {
            // Durations say nothing of the jobs that have not ended.
            (Some(recorded), Some(sampled)) => Some(if sampled > 1.5 * recorded { sampled } else { recorded }),
            (None, None) => match declared {
                Some(declared) => Some(declared.max(self.unfinished_for)),
                None => Some(FIRST_GUESS * self.unfinished_for).filter(|seconds| *seconds > 0.0),
            },
            _ => recorded.or(sampled),
        }
    }

    /// How many finished jobs the job time rests on.
    pub fn jobs_timed(&self) -> f64 {
        self.sampled.steady().finished.max(self.recorded.steady().finished)
    }

    pub fn measured(&self) -> Measured {
        let Some(last) = self.last else { return Measured::default() };
        let enough = |work: &Work| work.finished >= FEWEST && work.slot_seconds > 0.0;
        let work = [&self.recorded, &self.sampled].map(JobTime::steady).into_iter().find(enough);
        let rate = |fading: Fading| fading.per_second().filter(|_| fading.seconds >= RATES.1).map(|rate| rate.max(0.0));
        // Jobs that still wait can only raise it.
        let mut with_waiting = self.waits.clone();
        self.cohorts(last.at).for_each(|cohort| with_waiting.add(last.at - cohort.at, cohort.jobs));
        let p95 = with_waiting.p95().filter(|_| self.arrivals.seconds > 0.0);
        Measured {
            job_seconds: work.and_then(|work| work.job_seconds(None)),
            jobs: work.map_or(0.0, |work| work.finished),
            arrivals_per_second: rate(self.arrivals),
            completions_per_second: rate(self.finished),
            wait_p95_seconds: p95.map(|p95| p95.max(self.waits.p95().unwrap_or(0.0))),
            oldest_wait_seconds: last
                .oldest
                .or_else(|| Some(last.at - self.cohorts(last.at).next().filter(|_| self.arrivals.seconds > 0.0)?.at)),
        }
    }
}
