//! The one function that decides. gRPC, HTTP, the CLI and the simulator all present its answer.

use std::sync::LazyLock;

use super::{Allowance, Ceiling, Estimate, KeepBusy, Learned, Plan, Platform, Policy, ceiling};
use crate::model::{Limit, Reading, ceil};

#[derive(Clone, Copy, Debug)]
pub struct Inputs<'a> {
    pub reading: &'a Reading,
    /// The count that the platform multiplies by under `Value`.
    pub ready_workers: Option<u32>,
    /// The workload's parts of shared quotas.
    pub allowances: &'a [Allowance],
    pub learned: Option<Learned>,
    /// The slots that were found working under throttles, until a rate is learned.
    pub found_slots: Option<f64>,
    /// Whether there is a rate to learn.
    pub learns: bool,
    pub platform: Platform,
    pub estimate: &'a Estimate,
    /// Under a wait target, unless the plain backlog is the answer.
    pub plan: Option<&'a Plan>,
}

impl<'a> Inputs<'a> {
    /// A reading alone.
    pub fn of(reading: &'a Reading) -> Self {
        static NOTHING_KNOWN: LazyLock<Estimate> = LazyLock::new(Estimate::default);
        Self {
            reading,
            ready_workers: reading.ready_workers,
            allowances: &[],
            learned: None,
            found_slots: None,
            learns: false,
            platform: Platform::default(),
            estimate: &NOTHING_KNOWN,
            plan: None,
        }
    }

    /// The longest throttle in force: whose it is, and the seconds left.
    pub fn throttle(&self) -> Option<(&'a str, f64)> {
        let shared = self.allowances.iter().filter_map(|part| Some((&*part.name, part.throttled_seconds?)));
        shared
            .chain(self.reading.throttled_seconds.map(|seconds| ("queue", seconds)))
            .max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

impl Decision {
    /// Whether workers beyond those now running would get jobs done sooner.
    pub fn more_workers_would_help(&self, inputs: Inputs<'_>) -> bool {
        inputs.reading.waiting() > 0.0
            && inputs.estimate.bottleneck.is_none_or(|found| !found.is_proven())
            && self.limited_by.as_ref().is_none_or(|by| !by.limit.limits_jobs() || self.quota_is_unused)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub backlog: f64,
    pub busy_workers: f64,
    pub wanted: f64,
    /// Every ceiling that applies, `maxWorkers` last.
    pub ceilings: Vec<Ceiling>,
    /// The lowest of them.
    pub ceiling: Ceiling,
    /// What holds the answer below what the queue asks for, if anything does.
    pub limited_by: Option<Ceiling>,
    /// The quota that limits it is not used up, because jobs take longer than `jobSeconds` says.
    pub quota_is_unused: bool,
    /// The measured job time, where it shows `jobSeconds` to be far off.
    pub contradiction: Option<f64>,
    pub useful_backlog: f64,
    pub desired_workers: u32,
    pub active: bool,
}

pub fn decide(policy: &Policy, inputs: Inputs<'_>) -> Decision {
    let reading = inputs.reading;
    let target = policy.target.get();
    let running = reading.running.unwrap_or(0.0);

    let throttle = inputs
        .throttle()
        .filter(|(_, seconds)| *seconds > policy.startup_seconds.get() && reading.waiting() > 0.0)
        .map(|(name, seconds)| Ceiling::new(name, Limit::Throttled { seconds }, policy));
    let waiting = if throttle.is_some() { 0.0 } else { reading.waiting() };
    let backlog = if policy.count_running { waiting + running } else { waiting };

    let busy_workers = busy_workers(policy, inputs);
    // Jobs that might be ready are worth one worker, however many they are.
    let unexamined = if throttle.is_some() { 0.0 } else { reading.unexamined };
    let expected = inputs.plan.and_then(|plan| plan.expected).map_or(0.0, |burst| burst.cohort.jobs);
    let ahead = if inputs.throttle().is_some() { 0.0 } else { policy.due_ahead(reading) + expected };
    let asked = match inputs.plan {
        Some(plan) if throttle.is_some() => plan.workers.min(plan.workers_filled_by(running)) * target,
        Some(plan) if backlog + ahead > 0.0 => plan.workers.max(1.0) * target,
        _ => backlog,
    };
    let wanted = asked.max(busy_workers * target).max(unexamined.min(target).min(1.0));

    let mut ceilings = ceiling::quotas(policy, inputs);
    let max_workers = Ceiling::new("maxWorkers", Limit::MaxWorkers, policy);
    ceilings.extend(ceiling::bottleneck(policy, inputs));
    ceilings.push(max_workers.clone());
    // On a tie the first wins, and that is a quota: raising maxWorkers would not help.
    let ceiling = ceilings.iter().min_by_key(|ceiling| ceiling.workers).cloned().unwrap_or(max_workers);

    let useful_backlog = wanted.min(f64::from(ceiling.workers) * target);
    let desired_workers = ceil(useful_backlog / target) as u32;
    let capped = ceil(wanted / target) > f64::from(ceiling.workers);
    let contradiction = contradiction(policy, inputs, &ceilings);
    let understated = contradiction.zip(policy.job_seconds).is_some_and(|(real, declared)| real > declared.get());

    Decision {
        quota_is_unused: understated && capped && matches!(ceiling.limit, Limit::Rate { job_seconds: None, .. }),
        contradiction,
        backlog,
        busy_workers,
        wanted,
        limited_by: throttle.or_else(|| capped.then(|| ceiling.clone())),
        ceilings,
        ceiling,
        useful_backlog,
        desired_workers,
        active: backlog + unexamined + ahead > policy.activation_threshold.get() || running > 0.0,
    }
}

/// A job that waits for a quota in its slot looks slow, so a long time counts only while every rate has room.
fn contradiction(policy: &Policy, inputs: Inputs<'_>, ceilings: &[Ceiling]) -> Option<f64> {
    let Estimate { job, completions, bottleneck, .. } = *inputs.estimate;
    let (job, declared) = (job.filter(|job| job.jobs >= 10.0)?, policy.job_seconds?.get());
    let (real, far) = (job.seconds, 1.3 + 1.5 / job.jobs.sqrt());
    let has_room = |ceiling: &Ceiling| match ceiling.limit {
        Limit::Rate { per_second, cost, .. } => completions.is_some_and(|done| done * cost < 0.85 * per_second),
        _ => true,
    };
    let unthrottled = inputs.throttle().is_none()
        && bottleneck.is_none_or(|found| !found.is_proven())
        && ceilings.iter().all(has_room);
    (real * far < declared || (real > declared * far && unthrottled)).then_some(real)
}

fn busy_workers(policy: &Policy, inputs: Inputs<'_>) -> f64 {
    let reading = inputs.reading;
    if policy.wait.zip(inputs.plan).is_some_and(|(wait, plan)| !wait.keeps_any_busy && !plan.has_long_jobs()) {
        return 0.0;
    }
    let running = reading.running.unwrap_or(0.0);
    let slots = inputs.plan.map_or(policy.workers_filled_by(running), |plan| plan.workers_filled_by(running));
    match policy.keep_busy {
        KeepBusy::Off => 0.0,
        KeepBusy::Slots => slots,
        KeepBusy::Workers => reading.busy_workers.map_or(slots, f64::from),
    }
}
