//! From readings to decisions: estimates, quotas, admission and the size of a fleet. No I/O and no clock.

mod admission;
mod behavior;
mod ceiling;
mod decision;
mod estimate;
pub mod fleet;
mod forecast;
mod health;
mod learn;
mod memory;
mod metric;
mod plan;
mod platform;
mod quota;
mod reason;
mod share;
pub mod state;
mod throttle_hold;
pub mod totals;

#[cfg(test)]
mod tests;

pub use admission::{Admission, Line};
pub use behavior::Behavior;
pub use ceiling::Ceiling;
pub use decision::{Decision, Inputs, decide};
pub use estimate::{
    Bottleneck, Burst, Cohort, Conditions, Estimate, Estimator, Expected, Finding, Interval, JobTime, Level, Source,
    keep_telling,
};
pub use forecast::Forecast;
pub use health::{Cause, Condition, Health, Monitor};
pub use learn::{Learned, Learner, Observation, SAMPLE_SECONDS};
pub use memory::{FRESH_SECONDS, Memory, OLD_SECONDS};
pub use metric::{Metric, MetricType, platform_replicas};
pub use plan::{Plan, Situation, WaitTarget, plan};
pub use platform::{Platform, PlatformKind, ScaleUp};
pub use quota::{Allowance, Live, Member, Quota, RateLimit, Size, Tenants, Use, allot};
pub use reason::Step;
pub use throttle_hold::ThrottleHold;

use crate::model::{Count, NonNegative, Positive, Target, ceil};

/// The seconds between the readings of a workload with a wait target.
pub const SIZING_SECONDS: f64 = 2.0;
const MOST_COUNTED_FOR_A_WAIT: f64 = 1e6;

/// How a workload turns a reading into workers.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub target: Target,
    pub activation_threshold: NonNegative,
    pub metric_type: MetricType,
    pub concurrency: Count,
    pub job_seconds: Option<Positive>,
    pub max_workers: Count,
    pub rate_limit: Option<RateLimit>,
    pub cost_per_job: Positive,
    pub headroom: Positive,
    pub keep_busy: KeepBusy,
    pub count_running: bool,
    pub startup_seconds: NonNegative,
    pub deadline: Option<Deadline>,
    pub wait: Option<WaitTarget>,
    /// As the keys declare it.
    pub platform: Platform,
    pub given: Given,
}

/// Which of the keys that can be measured or observed were set, rather than left at their defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Given {
    pub concurrency: bool,
    pub startup_seconds: bool,
    pub platform: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            target: Count::ONE.into(),
            activation_threshold: NonNegative::of(0.0),
            metric_type: MetricType::AverageValue,
            concurrency: Count::ONE,
            job_seconds: None,
            max_workers: Count::of(1000),
            rate_limit: None,
            cost_per_job: Positive::of(1.0),
            headroom: Positive::of(1.25),
            keep_busy: KeepBusy::Off,
            count_running: true,
            startup_seconds: NonNegative::of(60.0),
            deadline: None,
            wait: None,
            platform: Platform::default(),
            given: Given::default(),
        }
    }
}

impl Policy {
    fn workers_filled_by(&self, running: f64) -> f64 {
        ceil(running / self.concurrency.as_f64())
    }

    /// The count past which more jobs cannot change a decision.
    pub fn decisive_count(&self) -> u64 {
        let full_fleet = self.max_workers.as_f64() * self.target.get();
        let drained = |(deadline, job): (Deadline, Positive)| {
            deadline.wait_budget() * self.max_workers.as_f64() * self.concurrency.as_f64() / job.get()
        };
        let admissible = self.deadline.zip(self.job_seconds).map_or(0.0, drained);
        let slots = self.max_workers.as_f64() * self.concurrency.as_f64();
        // Without a declared time, jobs of a second.
        let in_time =
            |wait: WaitTarget| slots * (1.0 + wait.seconds.get() / self.job_seconds.map_or(1.0, Positive::get));
        let full_fleet = self.wait.map_or(full_fleet, |wait| in_time(wait).min(MOST_COUNTED_FOR_A_WAIT));
        // Far more than any store holds, and within what a LIMIT takes.
        ceil(full_fleet.max(self.activation_threshold.get() + 1.0).max(admissible)).min(1e18) as u64
    }
}

/// The promise that admission keeps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deadline {
    /// From a job's arrival to its completion.
    pub seconds: Positive,
    /// The part of that which is not for waiting.
    pub reserve: NonNegative,
    pub admit_when_unknown: bool,
}

impl Deadline {
    pub fn wait_budget(self) -> f64 {
        self.seconds.get() - self.reserve.get()
    }
}

/// Which workers count as busy, and so are kept whatever the target says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeepBusy {
    Off,
    /// As many as the running jobs fill.
    Slots,
    /// Every worker that holds a job.
    Workers,
}
