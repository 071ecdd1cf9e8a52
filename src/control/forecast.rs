//! Where the queue is heading, if rates and workers stay as they are.

use super::{Deadline, Estimate, Line};
use crate::model::span;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forecast {
    pub estimate: Estimate,
    pub capacity: Option<f64>,
    /// How long a new job would wait.
    pub wait_seconds: Option<f64>,
    /// Both are infinite for "never".
    pub drain_seconds: Option<f64>,
    pub budget_gone_seconds: Option<f64>,
}

impl Forecast {
    /// A fleet at zero gets a worker within `startup_seconds`. Once that has passed without one, nothing is forecast.
    pub fn new(line: &Line, estimate: &Estimate, deadline: Option<Deadline>, startup_seconds: f64) -> Self {
        let has_no_workers = line.workers == Some(0) && estimate.oldest_wait_seconds > Some(startup_seconds);
        let capacity = line.capacity().filter(|_| !has_no_workers);
        // A fleet that had work all along has shown its real pace. One that idled has not, and could go faster.
        let measured = estimate.completions.filter(|_| estimate.backlogged && line.throttled_seconds == 0.0);
        let is_stalled = estimate.bottleneck.is_some_and(|found| found.is_proven());
        let pace = measured.filter(|rate| *rate > 0.0).or(capacity.filter(|_| !is_stalled));
        let at_capacity = estimate.arrivals.zip(capacity).map(|(arrivals, capacity)| arrivals - capacity);
        let growth = at_capacity.filter(|_| !estimate.backlogged).or(estimate.growth);

        let pace = pace.filter(|_| !has_no_workers).or((line.waiting == 0.0).then_some(1.0));
        let wait_seconds = pace.map(|pace| line.wait_behind(line.waiting, pace));
        let until = |jobs: f64, per_second: f64| if per_second > 0.0 { jobs / per_second } else { f64::INFINITY };
        let budget_gone_seconds = deadline.zip(wait_seconds).and_then(|(deadline, wait)| {
            let left = deadline.wait_budget() - wait;
            if left <= 0.0 { Some(0.0) } else { Some(until(left * capacity.and(pace)?, growth?)) }
        });
        let drain_seconds =
            if line.waiting == 0.0 { Some(0.0) } else { growth.map(|growth| until(line.waiting, -growth)) };
        Self { estimate: *estimate, capacity, wait_seconds, drain_seconds, budget_gone_seconds }
    }

    /// Whether more workers are known to finish no more jobs.
    pub fn has_bottleneck(&self) -> bool {
        self.estimate.bottleneck.is_some_and(|found| found.is_proven())
    }

    /// What is known of it, in sentences.
    pub fn summary(&self) -> String {
        let wait = self.wait_seconds.map(|seconds| format!("A new job waits {}.", span(seconds)));
        let drain = self.drain_seconds.filter(|seconds| *seconds > 0.0).map(|seconds| match seconds {
            f64::INFINITY => "At these rates the queue never drains.".to_owned(),
            _ => format!("The queue drains in {}.", span(seconds)),
        });
        let budget = self.budget_gone_seconds.filter(|seconds| seconds.is_finite()).map(|seconds| match seconds {
            0.0 => "The wait budget is gone.".to_owned(),
            _ => format!("The wait budget is gone in {}.", span(seconds)),
        });
        let bottleneck = self.estimate.bottleneck.filter(|_| self.has_bottleneck());
        let bottleneck = bottleneck.map(|found| format!("Workers are not the bottleneck: {}.", found.finding(None)));
        [wait, drain, budget, bottleneck].into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::control::admission::tests::{DEADLINE, line};

    /// 300 jobs wait.
    fn forecast(arrivals: f64, workers: u32, completions: f64, backlogged: bool) -> Forecast {
        let growth = Some(arrivals - completions);
        let (arrivals, completions) = (Some(arrivals), Some(completions));
        let estimate = Estimate { arrivals, completions, growth, backlogged, ..Estimate::default() };
        Forecast::new(&line(300.0, workers), &estimate, Some(DEADLINE), 20.0)
    }

    #[test]
    fn the_queue_drains_at_the_net_rate() {
        for (arrivals, workers, seconds) in [(4.0, 5, 300.0), (15.0, 20, 60.0), (15.0, 15, f64::INFINITY)] {
            assert_eq!(forecast(arrivals, workers, workers.into(), true).drain_seconds, Some(seconds));
            assert_eq!(forecast(arrivals, workers, 1.0, false).drain_seconds, Some(seconds));
        }
    }

    #[test]
    fn fifteen_arrivals_on_a_capacity_of_five_spend_the_budget_in_thirty_seconds() {
        let forecast = forecast(15.0, 5, 5.0, true);
        assert_eq!(forecast.budget_gone_seconds, Some(30.0));
        assert_eq!(
            forecast.summary(),
            "A new job waits 60 s. At these rates the queue never drains. The wait budget is gone in 30 s."
        );
    }

    #[test]
    fn a_busy_fleet_is_judged_by_what_it_did_rather_than_by_its_size() {
        assert_eq!(forecast(15.0, 20, 5.0, true).drain_seconds, Some(f64::INFINITY));
    }
}
