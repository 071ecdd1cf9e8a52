//! A workload's last minutes, and the rates that they show.

use std::collections::VecDeque;

use crate::model::Completed;

pub const HISTORY_SECONDS: f64 = 600.0;
const STEP_SECONDS: f64 = 5.0;
/// A minute, and a little for polls that come late.
const RATE_SECONDS: f64 = 65.0;
/// Less than this between two readings gives noise rather than a rate.
const SHORTEST_SECONDS: f64 = 0.9;
/// For comparing two sizes of a fleet: the least time at each, the most that counts, and the least growth.
const MIN_COMPARED_SECONDS: f64 = 9.0;
const MAX_COMPARED_SECONDS: f64 = 120.0;
const GROWTH: f64 = 1.25;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    /// Seconds on any steady clock.
    pub at: f64,
    /// Waiting and running. `None` if a count stopped at its limit.
    pub jobs: Option<f32>,
    /// Whether jobs waited for a slot, so that the workers were going as fast as they could.
    pub backlogged: bool,
    pub workers: Option<u32>,
    pub completed: Option<Completed>,
    pub backlog: f32,
    /// The ceiling in jobs, so that it shares an axis with the backlog.
    pub ceiling: f32,
}

/// All in jobs a second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rates {
    /// How long they were measured over.
    pub seconds: Option<f64>,
    pub completions: Option<f64>,
    /// Arrivals less completions, which needs no count of either.
    pub growth: Option<f64>,
    /// Jobs waited all that time.
    pub backlogged: bool,
}

impl Rates {
    pub fn arrivals(self) -> Option<f64> {
        Some((self.completions? + self.growth?).max(0.0))
    }
}

/// A fleet of one size with work to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Throughput {
    pub workers: f64,
    pub jobs: f64,
    pub seconds: f64,
}

impl Throughput {
    pub fn per_second(self) -> f64 {
        self.jobs / self.seconds
    }
}

/// More workers came, and completions did not follow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plateau {
    pub before: Throughput,
    pub after: Throughput,
}

#[derive(Clone, Debug, Default)]
pub struct History(VecDeque<Sample>);

impl History {
    /// Whether it is a step on from the last.
    pub fn wants(&self, sample: &Sample) -> bool {
        self.0.back().is_none_or(|last| sample.at - last.at >= STEP_SECONDS)
    }

    pub fn record(&mut self, sample: Sample) {
        if self.wants(&sample) {
            while self.0.pop_front_if(|first| sample.at - first.at >= HISTORY_SECONDS).is_some() {}
            self.0.push_back(sample);
        }
    }

    /// Oldest first, ending with `now`.
    pub fn until(&self, now: Sample) -> Vec<Sample> {
        let kept = |sample: &&Sample| sample.at < now.at && now.at - sample.at <= HISTORY_SECONDS;
        self.0.iter().filter(kept).copied().chain([now]).collect()
    }
}

/// Over the last minute of `samples`.
pub fn rates(samples: &[Sample]) -> Rates {
    let Some(last) = samples.last() else { return Rates::default() };
    let recent = &samples[samples.partition_point(|sample| last.at - sample.at > RATE_SECONDS)..];
    let seconds = Some(last.at - recent[0].at).filter(|seconds| *seconds >= SHORTEST_SECONDS);
    let per_second = |change: Option<f64>| Some(change? / seconds?);
    Rates {
        seconds,
        completions: match last.completed {
            Some(Completed::LastMinute(count)) => Some(count / 60.0),
            _ => per_second(recent.windows(2).map(|pair| finished(&pair[0], &pair[1])).sum()),
        },
        growth: per_second(last.jobs.zip(recent[0].jobs).map(|(now, then)| f64::from(now - then))),
        backlogged: recent.iter().all(|sample| sample.backlogged),
    }
}

/// `None` where a total was reset.
fn finished(from: &Sample, to: &Sample) -> Option<f64> {
    match (from.completed?, to.completed?) {
        (Completed::Total(before), Completed::Total(now)) if now < before => None,
        (before, now) => Some(now.since(before, to.at - from.at)),
    }
}

/// Compares the fleet as it is now with the same fleet when it was smaller, both times with jobs waiting.
pub fn plateau(samples: &[Sample], job_seconds: f64) -> Option<Plateau> {
    let last = samples.last().filter(|last| last.backlogged)?;
    let size = |sample: &Sample| sample.workers.map_or(0.0, f64::from);
    let grown = samples.iter().rposition(|sample| size(sample) * GROWTH <= size(last))?;
    // New workers finish nothing for one job's time, and a minute's count takes a minute to show them.
    let lag = job_seconds + if matches!(last.completed, Some(Completed::LastMinute(_))) { 60.0 } else { 0.0 };
    let settled = samples.partition_point(|sample| sample.at < samples.get(grown + 1).unwrap_or(last).at + lag);
    let (before, after) = (pace(&samples[..=grown])?, pace(&samples[settled..])?);

    let growth = after.workers / before.workers;
    let gain = after.per_second() / before.per_second();
    // Counts of n jobs vary by sqrt(n), so a shortfall within three such steps may be chance.
    let expected = before.per_second() * growth * after.seconds;
    let beyond_chance = (growth / gain).ln() > 3.0 * (1.0 / before.jobs + 1.0 / expected).sqrt();
    (growth >= GROWTH && gain - 1.0 < (growth - 1.0) / 4.0 && beyond_chance).then_some(Plateau { before, after })
}

/// Over the latest stretches in which jobs waited and workers were up.
fn pace(samples: &[Sample]) -> Option<Throughput> {
    let (mut worker_seconds, mut jobs, mut seconds) = (0.0, 0.0, 0.0);
    for [from, to] in samples.array_windows().rev().filter(|[from, to]| from.backlogged && to.backlogged) {
        let workers = from.workers.min(to.workers).filter(|workers| *workers > 0);
        if let (Some(workers), Some(count), true) = (workers, finished(from, to), seconds < MAX_COMPARED_SECONDS) {
            worker_seconds += f64::from(workers) * (to.at - from.at);
            jobs += count;
            seconds += to.at - from.at;
        }
    }
    (seconds >= MIN_COMPARED_SECONDS).then(|| Throughput { workers: worker_seconds / seconds, jobs, seconds })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stages of seconds, workers, and completions a second. Jobs arrive at 15 a second.
    fn played(stages: &[(u32, u32, f64)]) -> Vec<Sample> {
        let mut history = History::default();
        let (mut at, mut done) = (0.0, 0.0);
        let mut last = None;
        for &(seconds, workers, rate) in stages {
            for _ in 0..seconds {
                (at, done) = (at + 1.0, done + rate);
                history.record(*last.insert(Sample {
                    at,
                    jobs: Some((1e5 + at * 15.0 - done) as f32),
                    backlogged: true,
                    workers: Some(workers),
                    completed: Some(Completed::Total(done)),
                    backlog: 0.0,
                    ceiling: 0.0,
                }));
            }
        }
        history.until(last.unwrap())
    }

    #[test]
    fn rates_are_those_of_the_last_minute_and_the_history_is_bounded() {
        let samples = played(&[(5000, 1, 1.0), (70, 5, 5.0)]);
        let rates = rates(&samples);
        assert_eq!((rates.arrivals(), rates.completions, rates.growth), (Some(15.0), Some(5.0), Some(10.0)));
        assert_eq!(samples.len(), 121);
    }

    #[test]
    fn one_reading_or_a_reset_counter_gives_no_rate() {
        assert_eq!(rates(&played(&[(1, 5, 5.0)])), Rates { backlogged: true, ..Rates::default() });
        assert_eq!(rates(&played(&[(30, 5, 5.0), (1, 5, -150.0)])).completions, None);
    }

    #[test]
    fn a_plateau_needs_more_workers_without_more_completions() {
        let found = plateau(&played(&[(60, 5, 5.0), (30, 20, 5.0)]), 1.0).unwrap();
        assert_eq!(
            [found.before, found.after].map(|pace| (pace.workers, pace.per_second())),
            [(5.0, 5.0), (20.0, 5.0)]
        );
        for (why, stages, job_seconds) in [
            ("completions followed", [(60, 5, 5.0), (60, 20, 19.0)], 1.0),
            ("they followed halfway", [(60, 5, 5.0), (60, 20, 12.0)], 1.0),
            ("the fleet did not grow", [(60, 5, 5.0), (60, 5, 2.0)], 1.0),
            ("the new workers' first jobs still run", [(60, 5, 5.0), (50, 20, 5.0)], 60.0),
            ("too few jobs to tell", [(60, 4, 0.1), (60, 6, 0.1)], 1.0),
            ("nothing ever finished", [(60, 5, 0.0), (60, 20, 0.0)], 1.0),
        ] {
            assert_eq!(plateau(&played(&stages), job_seconds), None, "{why}");
        }
    }
}
