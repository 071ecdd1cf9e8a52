//! Picks bursts out of the arrivals, and says when those that recur are due.
//!
//! A burst is a run of arrivals at over twice the usual rate, found by a cumulative sum (CUSUM).

use std::collections::VecDeque;

use super::{
    Cohort,
    periods::{Burst, Period, keep_telling, periods},
};

/// The usual rate is this quantile of so many bins, so bursts may fill over half the time without raising it.
const USUAL_QUANTILE: f64 = 0.35;
const BINS: usize = 30;
const BIN_SECONDS: f64 = 20.0;
/// A burst has ended once it has not grown for this long.
const QUIET_SECONDS: f64 = 20.0;
/// Its excess is at least this many standard deviations of one bin's jobs.
const MIN_EXCESS: f64 = 4.0;
const BURSTS_KEPT: usize = 24;
/// Workers are kept for a burst that is this much later than any has been, and no longer.
const PATIENCE_SECONDS: f64 = 20.0;

/// A burst that is due. Times are seconds from now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Expected {
    /// What has yet to come of it, at the earliest.
    pub cohort: Cohort,
    /// Its likeliest start, which is past while it is late or under way.
    pub in_seconds: f64,
    pub period_seconds: f64,
}

#[derive(Clone, Copy, Debug)]
struct Open {
    burst: Burst,
    /// The cumulative sum, its peak so far, and the jobs beyond the usual ones since the start.
    excess: f64,
    peak: f64,
    jobs: f64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Bursts {
    /// Arrivals a second, newest last, and the jobs and the seconds of the bin that is being filled.
    bins: VecDeque<f32>,
    filling: [f64; 2],
    pub usual_rate: f64,
    open: Option<Open>,
    /// Oldest first.
    past: Vec<Burst>,
    periods: Vec<Period>,
}

impl Bursts {
    pub fn observe(&mut self, arrived: Cohort) {
        let (now, seconds) = (arrived.until, arrived.until - arrived.from);
        let excess = arrived.jobs - 2.0 * self.usual_rate * seconds;
        // A stray job or two just before a burst are not its start.
        self.open.take_if(|open| open.peak < 5.0 && excess > 5.0 * open.peak);
        if self.open.is_none() && excess > 0.0 {
            let burst = Burst { at: arrived.from.midpoint(now), seconds: 0.0, jobs: 0.0 };
            self.open = Some(Open { burst, excess: 0.0, peak: 0.0, jobs: 0.0 });
        }
        if let Some(open) = &mut self.open {
            (open.excess, open.jobs) = (open.excess + excess, open.jobs + arrived.jobs - self.usual_rate * seconds);
            // One more job on top of hundreds does not prolong it.
            if excess > 0.0 && open.excess > open.peak * (1.0 + 0.0005 * seconds) {
                (open.peak, open.burst.jobs, open.burst.seconds) = (open.excess, open.jobs, now - open.burst.at);
            }
            if open.excess <= 0.0 || now - open.burst.at - open.burst.seconds >= QUIET_SECONDS {
                self.close();
            }
        }
        self.filling = [self.filling[0] + arrived.jobs, self.filling[1] + seconds];
        if self.filling[1] >= BIN_SECONDS {
            let [jobs, seconds] = std::mem::take(&mut self.filling);
            self.bins.drain(..self.bins.len().saturating_sub(BINS - 1));
            self.bins.push_back((jobs / seconds) as f32);
            let mut sorted = Vec::from(self.bins.clone());
            sorted.sort_by(f32::total_cmp);
            self.usual_rate = sorted[(USUAL_QUANTILE * (sorted.len() - 1) as f64) as usize].into();
        }
    }

    /// Jobs that are found waiting after a time without readings may be a burst too.
    pub fn found(&mut self, jobs: f64, since: f64) {
        self.close();
        if jobs >= 1.0 && self.past.last().is_none_or(|last| since > last.at + last.seconds + QUIET_SECONDS) {
            self.open = Some(Open { burst: Burst { at: since, seconds: 0.0, jobs }, excess: jobs, peak: jobs, jobs });
        }
    }

    fn under_way(&self) -> Option<Burst> {
        let least = 0.9 + MIN_EXCESS * (self.usual_rate * BIN_SECONDS).sqrt();
        self.open.filter(|open| open.peak >= least).map(|open| open.burst)
    }

    fn close(&mut self) {
        let ended = self.under_way();
        self.open = None;
        self.add(ended.as_slice());
    }

    pub fn add(&mut self, bursts: &[Burst]) {
        if !bursts.is_empty() {
            self.past = keep_telling(&self.past, bursts, BURSTS_KEPT);
            self.periods = periods(&self.past);
        }
    }

    pub fn all(&self) -> Vec<Burst> {
        self.past.iter().copied().chain(self.under_way()).collect()
    }

    /// The next burst of each period, unless that has failed to come twice.
    pub fn expected(&self, now: f64) -> impl Iterator<Item = Expected> {
        self.periods.iter().filter_map(move |period| {
            let dues = [1.0, 2.0].map(|count| period.last + count * period.seconds);
            let is_it = |burst: &Burst| dues.iter().any(|due| (burst.at - due).abs() <= period.tolerance());
            let expected = |from: f64, seconds: f64, jobs, due: f64| Expected {
                cohort: Cohort { from, until: from + seconds.max(0.1), jobs },
                in_seconds: due - now,
                period_seconds: period.seconds,
            };
            if let Some(begun) = self.under_way().filter(is_it) {
                let (left, jobs) = (begun.at + period.lasts - now, period.jobs - begun.jobs);
                let next = begun.at + period.seconds;
                return Some(if left > 0.0 && jobs >= 1.0 {
                    expected(0.0, left, jobs, begun.at)
                } else {
                    expected((next - period.jitter - now).max(0.0), period.lasts, period.jobs, next)
                });
            }
            let due = dues.into_iter().find(|due| now < due + 2.0 * period.jitter + PATIENCE_SECONDS)?;
            Some(expected((due - period.jitter - now).max(0.0), period.lasts, period.jobs, due))
        })
    }
}
