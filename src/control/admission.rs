//! Whether a new job could still finish within the deadline.

use std::sync::Arc;

use super::{Deadline, Inputs, Policy, ceiling};
use crate::model::{Figure, Limit, Positive, ceil, floor, plural};

const MIN_RETRY_SECONDS: f64 = 1.0;
const MAX_RETRY_SECONDS: f64 = 300.0;
/// When nothing says how long the wait is: a store that is back is read again within seconds.
const RETRY_UNKNOWN_SECONDS: u32 = 5;

/// The queue as a new job meets it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    /// Ready, prefetched, and deferred but due within the wait budget: a retry does not restart a job's clock.
    pub waiting: f64,
    /// A count of those stopped at its limit.
    pub more_waiting: bool,
    pub workers: Option<u32>,
    /// Jobs a second that the workers could do.
    by_workers: Option<f64>,
    /// The tightest quota, in jobs a second.
    by_quota: Option<(Arc<str>, f64)>,
    pub throttled_seconds: f64,
}

impl Line {
    /// Where the store cannot count workers, those that hold jobs stand in: a long queue leaves none idle.
    pub fn workers(policy: &Policy, inputs: Inputs<'_>) -> Option<u32> {
        let reading = inputs.reading;
        let filled = reading.running.map(|running| policy.workers_filled_by(running) as u32);
        reading.ready_workers.or(reading.busy_workers.max(filled))
    }

    pub fn new(policy: &Policy, inputs: Inputs<'_>, workers: Option<u32>) -> Self {
        let (reading, job_seconds) = (inputs.reading, policy.job_seconds.map(Positive::get));
        let per_second = |limit: Limit| match limit {
            Limit::Rate { per_second, cost, .. } => Some(per_second / cost),
            other => Some(other.jobs_at_once(None)? / job_seconds?),
        };
        let budget = policy.deadline.map_or(0.0, Deadline::wait_budget);
        let shared = inputs.allowances.iter().filter_map(|part| {
            let rate = [part.limit, part.assured].into_iter().flatten().filter_map(per_second).reduce(f64::max)?;
            Some((Arc::clone(&part.name), rate * part.lasting(budget)))
        });
        let own = ceiling::quotas(policy, Inputs { allowances: &[], ..inputs });
        let own = own.into_iter().filter_map(|quota| Some((quota.name, per_second(quota.limit)?)));
        // A fleet at zero gets its first worker as soon as a job waits.
        let slots = workers.map(|workers| f64::from(workers.max(1)) * policy.concurrency.as_f64());
        Self {
            waiting: reading.waiting_or_due_soon(),
            more_waiting: reading.more_waiting(),
            workers,
            by_workers: slots.zip(job_seconds).map(|(slots, seconds)| slots / seconds),
            by_quota: own.chain(shared).min_by(|a, b| a.1.total_cmp(&b.1)),
            throttled_seconds: inputs.throttle().map_or(0.0, |(_, seconds)| seconds),
        }
    }

    /// Jobs a second, without headroom.
    pub fn capacity(&self) -> Option<f64> {
        self.by_workers.and(self.best_capacity())
    }

    /// What no number of workers could exceed, while their number is unknown.
    fn best_capacity(&self) -> Option<f64> {
        self.by_workers.into_iter().chain(self.by_quota.as_ref().map(|(_, rate)| *rate)).reduce(f64::min)
    }

    /// The quota that sets the capacity, if the workers do not.
    pub fn quota(&self) -> Option<&str> {
        let (name, rate) = self.by_quota.as_ref()?;
        self.by_workers.is_none_or(|workers| *rate <= workers).then_some(name)
    }

    pub(super) fn wait_behind(&self, jobs: f64, capacity: f64) -> f64 {
        self.throttled_seconds + if jobs > 0.0 { jobs / capacity } else { 0.0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    WithinBudget,
    OverBudget,
    Throttled,
    Saturated,
    /// `whenUnknown` has decided.
    Unknown,
}

impl Cause {
    /// The name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::WithinBudget => "withinBudget",
            Self::OverBudget => "overBudget",
            Self::Throttled => "throttled",
            Self::Saturated => "saturated",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Admission {
    pub cause: Cause,
    /// How long the last of the new jobs would wait.
    pub wait_seconds: Option<f64>,
    /// Set exactly when it refuses.
    pub retry_after_seconds: Option<u32>,
    pub reason: String,
}

impl Admission {
    /// `jobs` is how many ask to join; they are let in together or not at all.
    pub fn decide(deadline: Deadline, line: &Line, jobs: f64) -> Self {
        let budget = deadline.wait_budget();
        let others = (jobs - 1.0).max(0.0);
        let capacity = line.best_capacity().unwrap_or(f64::INFINITY);
        // The least that the wait can be: with the workers unknown, a quota or a throttle may still rule a job out.
        let wait = line.wait_behind(line.waiting + others, capacity);
        // Forgiving float error: 3 jobs at 0.1 a second wait 30 s, not 29.999999999999996.
        let within = floor(wait / budget) < 1.0;
        let (seconds, allowed) = (Figure((wait * 10.0).round() / 10.0), Figure(budget));

        let (cause, reason) = if line.throttled_seconds >= budget {
            let left = line.throttled_seconds;
            (Cause::Throttled, format!("Work is throttled for {left:.0} s more, past the wait budget of {allowed} s."))
        } else if line.more_waiting {
            let reason = "More jobs wait than were counted, so the wait cannot be estimated: if the fleet can take \
                          them in time, raise countLimit.";
            (Cause::Saturated, reason.to_owned())
        } else if !within {
            let mend = match line.quota() {
                _ if others / capacity >= budget => "send fewer jobs at once".to_owned(),
                Some(name) => format!("the quota {name} sets the pace"),
                None => format!("the fleet of {} sets the pace", plural(line.workers.unwrap_or(0).max(1), "worker")),
            };
            (
                Cause::OverBudget,
                format!("A new job would wait {seconds} s, and the wait budget is {allowed} s: {mend}."),
            )
        } else if line.capacity().is_none() {
            return Self::unknown(deadline, "the ready workers cannot be counted");
        } else {
            (Cause::WithinBudget, format!("A new job would wait {seconds} s, within the wait budget of {allowed} s."))
        };
        // With nothing let in, the wait shrinks by a second each second.
        let retry = ceil(wait - budget).clamp(MIN_RETRY_SECONDS, MAX_RETRY_SECONDS) as u32;
        Self {
            cause,
            wait_seconds: Some(wait),
            retry_after_seconds: (cause != Cause::WithinBudget).then_some(retry),
            reason,
        }
    }

    pub fn unknown(deadline: Deadline, why: &str) -> Self {
        let choice = if deadline.admit_when_unknown { "admit" } else { "refuse" };
        Self {
            cause: Cause::Unknown,
            wait_seconds: None,
            retry_after_seconds: (!deadline.admit_when_unknown).then_some(RETRY_UNKNOWN_SECONDS),
            reason: format!("The wait is unknown, and whenUnknown is {choice}: {why}."),
        }
    }

    pub fn admits(&self) -> bool {
        self.retry_after_seconds.is_none()
    }
}

#[cfg(test)]
pub(super) mod tests;
