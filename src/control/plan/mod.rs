//! The fewest workers that start jobs within a wait. docs/sizing.md has the rule in words.
//!
//! The plan is a pure function of the estimates. It rolls the queue forward under the platform, and takes the smallest
//! answer that is in time. A platform holds each answer for minutes, so too high a one costs far more than too low a
//! one, which the next sync corrects.

mod roll;
#[cfg(test)]
mod tests;
mod words;

pub use roll::Deadline;
use roll::{Demand, Roll, Supply};

use super::{Cohort, Estimate, Estimator, Expected, JobTime, Level, Platform, PlatformKind, Policy};
use crate::model::{Positive, Reading, ceil};

/// An answer trails the queue by one reading.
const LAG_SECONDS: f64 = 2.0;
/// Standard deviations that are added to a number of jobs, since their times vary.
const MARGIN: f64 = 0.5;
/// More are added as a start takes more of the wait, since a shortfall then takes longer to correct.
const START_MARGIN: f64 = 0.8;
/// The share of all jobs that may start late, so that a short peak buys no workers. The promise allows 5%.
const LATE_SHARE: f64 = 0.02;
/// Arrivals are planned for over this share of a sync period, and longer where the next answer would come too late.
const LOOKAHEAD_SYNCS: f64 = 0.3;
/// Jobs that no answer can start in time get this share of a wait once new workers are up, so they cause no stampede.
const GRACE_SHARE: f64 = 0.14;
/// That time grows by this many seconds for each second that the queue is late, up to this share of a wait.
const GRACE_GROWTH: f64 = 0.5;
const MAX_GRACE_SHARE: f64 = 0.6;
/// The share of a lasting load that is held with no job waiting. The queue calls for the rest.
const LASTING_SHARE: f64 = 0.7;
/// A load this far over a whole number of workers is rounded down.
const ROUNDING: f64 = 0.25;
/// Until this many jobs are timed, the answer at most doubles each sync period.
const SURE_JOBS: f64 = 200.0;
/// Until a first worker comes, this many are asked for with each wait that passes.
const UNMEASURED_STEP: f64 = 4.0;
/// A fleet that is found working is kept for this long, while its traffic is measured.
const FOUND_SECONDS: f64 = 10.0;
/// Jobs longer than Kubernetes' default grace period would be cut short by a scale-down.
const LONG_JOB_SECONDS: f64 = 30.0;

/// `targetWaitSeconds`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WaitTarget {
    pub seconds: Positive,
    /// Unless `keepBusy` was given, only workers with long jobs are kept.
    pub keeps_any_busy: bool,
    /// Whether workers start ahead of bursts that recur.
    pub anticipates: bool,
}

/// What a wait calls for, with the figures that it rests on. Workers are whole numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Plan {
    /// The answer: `needed`, or the step toward it that is taken now.
    pub workers: f64,
    /// The most of the three below.
    pub needed: f64,
    pub for_deadline: f64,
    pub for_load: f64,
    /// Found at work at the first reading.
    pub found: f64,
    /// `None` until a job has been seen running.
    pub job: Option<JobTime>,
    pub slots: f64,
    pub startup_seconds: f64,
    /// Arrivals a second, without batches.
    pub arrivals: f64,
    /// The deadline that one worker fewer would miss, with what `for_deadline` starts by then.
    pub deadline: Option<Deadline>,
    /// What the workers that are up, starting or held would start by then, whatever is asked.
    pub started_anyway: f64,
    /// The most workers that the platform holds whatever is asked.
    pub held: f64,
    /// Deferred jobs that are planned for.
    pub due_soon: f64,
    /// The largest of the recurring bursts that are planned for.
    pub expected: Option<Expected>,
}

impl Plan {
    /// The terms that the keys give, before any reading.
    pub fn declared(policy: &Policy) -> Self {
        Self { slots: policy.concurrency.as_f64(), startup_seconds: policy.startup_seconds.get(), ..Self::default() }
    }

    /// How many seconds before their time deferred jobs call for workers: a sync period, the scale-ups that so many
    /// could need and a start, less half the wait.
    pub fn look_ahead(&self, policy: &Policy, platform: &Platform, reading: &Reading) -> f64 {
        let (wait, job) =
            (policy.wait.map_or(0.0, |wait| wait.seconds.get()), self.job.map_or(LONG_JOB_SECONDS, |job| job.seconds));
        let workers =
            (reading.deferred.unwrap_or(0.0) * job / (wait + job) / self.slots).min(policy.max_workers.as_f64());
        (self.startup_seconds + platform.sync_seconds() + platform.ramp_seconds(0.0, workers) - wait / 2.0).max(0.0)
    }

    /// Whether workers have to be asked for now to be up as the burst comes. Where half the wait is time enough for
    /// that, it is cheaper to see the burst first.
    fn is_time_for(&self, burst: &Expected, situation: Situation<'_>, wait: f64) -> bool {
        let (Some(job), platform) = (self.job, situation.platform) else { return false };
        let Cohort { from, until, jobs } = burst.cohort;
        let workers = jobs * job.seconds / (wait + until - from + job.seconds) / self.slots;
        let workers =
            workers.min(situation.policy.max_workers.as_f64()).min(platform.max_replicas.map_or(f64::MAX, f64::from));
        let lead = self.startup_seconds + platform.ramp_seconds(0.0, workers) + platform.waking_seconds();
        from <= lead && lead - platform.waking_seconds() > wait / 2.0
    }

    pub fn workers_filled_by(&self, running: f64) -> f64 {
        // Measured slots are a mean, and 3.9 of them must not make a fifth worker of 16 jobs.
        ceil(running / self.slots.round().max(1.0))
    }

    pub fn has_long_jobs(&self) -> bool {
        self.job.is_none_or(|job| job.seconds > LONG_JOB_SECONDS)
    }
}

/// What a plan is made from.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub now: f64,
    pub policy: &'a Policy,
    pub platform: &'a Platform,
    pub reading: &'a Reading,
    pub estimator: &'a Estimator,
    pub estimate: &'a Estimate,
}

/// `None` where the plain backlog is the answer: without a wait target, for pods that exit after their jobs, and
/// where jobs wait and there is nothing to measure by.
pub fn plan(situation: Situation<'_>) -> Option<Plan> {
    let Situation { now, policy, platform, reading, estimator, estimate } = situation;
    let wait = policy.wait.filter(|_| platform.kind != PlatformKind::ScaledJob)?.seconds.get();
    let (slots, busy) = (estimator.slots(policy), estimator.busy_slots(reading));
    let is_new = now - estimator.began_at < FOUND_SECONDS || estimate.job.is_none();
    let mut plan = Plan {
        job: estimate.job,
        slots,
        startup_seconds: estimator.startup_seconds(now, policy),
        arrivals: estimator.steady_arrivals(),
        found: if is_new { ceil(busy.min(estimator.found_running) / slots.max(1.0)) } else { 0.0 },
        held: estimator.replicas.held().next().map_or(0.0, |level| level.workers),
        ..Plan::default()
    };
    let due_soon = policy.due_ahead(reading);
    let bursts: Vec<_> =
        estimator.expected(now, policy).filter(|burst| plan.is_time_for(burst, situation, wait)).collect();
    plan.expected = bursts.iter().copied().max_by(|a, b| a.cohort.jobs.total_cmp(&b.cohort.jobs));
    if reading.waiting() + busy + due_soon == 0.0 && bursts.is_empty() {
        return Some(plan);
    }
    if platform.replicas.is_some() && estimate.startup_seconds.is_none() && reading.deferred.unwrap_or(0.0) == 0.0 {
        // The first scale-up will measure the start. If it does take longer than the wait, no answer is in time anyway.
        plan.startup_seconds = plan.startup_seconds.min(wait);
    }
    match plan.job {
        Some(job) => size(&mut plan, situation, wait, job.seconds, due_soon, &bursts),
        None if can_measure_soon(situation, wait, plan.startup_seconds) => {}
        None if no_job_has_ended(situation) => {
            let overdue = estimate.oldest_wait_seconds.unwrap_or(0.0) / wait;
            plan.for_deadline = ceil((UNMEASURED_STEP * overdue).min(reading.waiting() / slots));
        }
        None => return None,
    }
    plan.needed = plan.for_deadline.max(plan.for_load).max(plan.found).max(1.0);

    // A job time from few jobs may be far off. And a platform that chases its highest answer would go on growing after
    // the first new workers have shown that more do not help, while it grows no faster for being told the whole need.
    let is_unsure =
        policy.job_seconds.is_none() && bursts.is_empty() && plan.job.is_none_or(|job| job.jobs < SURE_JOBS);
    let step = match platform.replicas {
        Some(replicas) if platform.chases_peak() => platform.grown(f64::from(replicas).max(1.0)),
        _ if is_unsure => {
            let before = estimator.replicas.there_since(now - (15.0 - platform.sync_seconds()).max(0.0));
            (2.0 * before).max(before + 4.0)
        }
        _ => f64::MAX,
    };
    plan.workers = plan.needed.min(step.max(plan.found));
    Some(plan)
}

/// Whether one worker is about to show how long jobs take, and no job has to be late for it.
fn can_measure_soon(situation: Situation<'_>, wait: f64, startup: f64) -> bool {
    let Situation { now, platform, reading, estimator, estimate, .. } = situation;
    let counts = reading.completed.is_some() && estimate.counter_coverage.is_none();
    let shows_jobs_end = counts || reading.oldest_ready_seconds.is_some() || reading.ready == 0.0;
    let waited = estimate.oldest_wait_seconds.unwrap_or(0.0);
    let patience = wait.min(startup + 2.0 * platform.sync_seconds() + FOUND_SECONDS);
    let is_first_look = now - estimator.began_at < FOUND_SECONDS && reading.running > Some(0.0);
    shows_jobs_end && (waited < patience || is_first_look)
}

/// Whether jobs are unmeasured only because none has ended yet. The backlog would then start hundreds of slow workers.
fn no_job_has_ended(situation: Situation<'_>) -> bool {
    let Situation { now, policy, platform, reading, estimator, estimate } = situation;
    let are_starting = estimator.replicas.there_since(now - estimator.startup_seconds(now, policy)) < 1.0;
    let is_untouched = reading.running == Some(0.0) && reading.waiting() <= reading.ready && estimator.shows_workers();
    platform.replicas.is_some()
        && (are_starting || is_untouched || reading.running > Some(0.0))
        && estimate.completions.is_none_or(|rate| rate <= 0.0)
}

fn size(plan: &mut Plan, situation: Situation<'_>, wait: f64, job: f64, due_soon: f64, bursts: &[Expected]) {
    let Situation { now, policy, platform, reading, estimator, estimate } = situation;
    let (startup, sync, load) = (plan.startup_seconds, platform.sync_seconds(), plan.arrivals * job);
    let per_worker = plan.slots;
    let whole_workers = |slots: f64| ceil(slots / per_worker - ROUNDING).max(0.0);

    plan.for_load = whole_workers(LASTING_SHARE * estimator.lasting_load);

    let mut cohorts = estimator.waiting(now, reading);
    let oldest = cohorts.first().map_or(0.0, |first| -first.from);
    if reading.oldest_ready_seconds > Some(wait) && oldest < wait {
        // Jobs are not starting in the order they came. Only an emptier queue reaches the late one.
        plan.for_load = plan.for_load.max(whole_workers(load + reading.ready * job / (wait + job)));
    }
    let (running, prefetched) = (estimator.busy_slots(reading), reading.prefetched.unwrap_or(0.0));
    if bursts.iter().any(|burst| burst.in_seconds < 0.0) {
        // Workers that were started for a burst stay while it comes, since how it goes on is only a guess.
        plan.for_load = plan.for_load.max(whole_workers(running));
    }
    // The last jobs of a backlog wait inside one worker while others are idle.
    let inside = (prefetched / running.max(1.0) * job / 2.0).min(wait / 4.0);
    let planned = (wait - LAG_SECONDS - inside).max(wait / 2.0);
    let usual_grace = (GRACE_SHARE * wait.min(120.0)).max(1.0);
    let grace = (usual_grace + GRACE_GROWTH * (oldest - wait).max(0.0)).min((MAX_GRACE_SHARE * wait).max(usual_grace));

    let lookahead = (LOOKAHEAD_SYNCS * sync).max(sync + startup + usual_grace - planned);
    // A rate is expected to go on for no longer than it has lasted.
    let lookahead = lookahead.min(estimate.rate_seconds.unwrap_or(0.0));
    cohorts.push(Cohort { from: 0.0, until: lookahead, jobs: plan.arrivals * lookahead });
    // Jobs that come due at the usual rate are among the arrivals already.
    let horizon = plan.look_ahead(policy, platform, reading);
    let usual = plan.arrivals * horizon;
    if due_soon > usual + 2.0 * usual.sqrt() {
        plan.due_soon = due_soon - usual;
        let at = (horizon + wait / 2.0).max(lookahead);
        cohorts.push(Cohort { from: at, until: at + 0.1, jobs: plan.due_soon });
    }

    for Expected { cohort, .. } in bursts {
        // Its jobs may be among the scheduled ones, or among the arrivals once it has begun.
        let counted =
            plan.due_soon + (plan.arrivals - estimator.usual_arrivals()).max(0.0) * (lookahead - cohort.from).max(0.0);
        cohorts.push(Cohort { jobs: (cohort.jobs - counted).max(0.0), ..*cohort });
    }
    if let Some(until) = bursts.iter().map(|burst| burst.cohort.until).reduce(f64::max) {
        let until = until.max(lookahead + 0.1);
        cohorts.push(Cohort { from: lookahead, until, jobs: estimator.usual_arrivals() * (until - lookahead) });
        cohorts.sort_by(|a, b| a.from.total_cmp(&b.from));
    }

    let takeable = cohorts.iter().map(|cohort| cohort.jobs).sum::<f64>() - prefetched;
    let most = ceil((takeable + running) / plan.slots).max(1.0);
    let margin = MARGIN + START_MARGIN * (startup / wait).min(1.0);
    let supply = supply(situation, plan, job);
    let roll = Roll::new(&supply, &Demand { cohorts, prefetched, wait_seconds: planned, margin }, most, grace);
    let [started, late] = estimator.started_and_late();
    let allowed = (LATE_SHARE * (started + reading.waiting()) - late).max(0.0) + 1e-3;
    let late_if_kept = roll.outcome(supply.replicas, 0.0).late_jobs;
    // A smaller fleet must make no job late. A larger one cannot help the jobs that are due before it is up.
    let missed = |answer: f64| {
        let shrunk = (answer < supply.replicas).then(|| roll.outcome(answer, 0.0));
        let grown = || Some(roll.outcome(answer, roll.earliest(answer))).filter(|outcome| outcome.late_jobs > allowed);
        shrunk.filter(|outcome| outcome.late_jobs > late_if_kept + allowed).or_else(grown)
    };
    let (mut low, mut high) = (plan.for_load.max(1.0) - 1.0, most.max(plan.for_load));
    let mut binding = None;
    while high - low > 1.0 && high < 1e15 {
        // The floor is most often enough, so it is tried first.
        let answer = if binding.is_none() { low + 1.0 } else { low.midpoint(high).floor() };
        match missed(answer) {
            Some(miss) => (low, binding) = (answer, Some(miss)),
            None => high = answer,
        }
    }
    if let Some(outcome) = binding {
        let by = |answer| roll.started_by(answer, outcome.tightest.seconds);
        plan.for_deadline = high;
        plan.deadline = Some(Deadline { started: by(high), ..outcome.tightest });
        plan.started_anyway = by(0.0);
    }
}

fn supply<'a>(situation: Situation<'a>, plan: &Plan, job_seconds: f64) -> Supply<'a> {
    let Situation { now, platform, reading, estimator, .. } = situation;
    let (replicas, startup, busy_slots) = (&estimator.replicas, plan.startup_seconds, estimator.busy_slots(reading));
    let (due_up, busy) = (replicas.there_since(now - startup), busy_slots / plan.slots.max(1.0));
    // While jobs are ready, every worker that is up is busy.
    let up = if reading.ready > 0.0 && estimator.shows_workers() {
        busy
    } else {
        let alive = reading.ready_workers.filter(|_| estimator.shows_workers());
        alive.map_or(due_up, |alive| due_up.min(alive.into())).max(busy)
    };
    let overdue = Level { at: startup / 2.0, workers: due_up };
    let added = replicas.added_since(now - startup).map(|level| Level { at: level.at + startup - now, ..level });
    let is_overdue = due_up > up + 0.5;
    let starting =
        added.map(|level| Level { at: if is_overdue { level.at.max(overdue.at) } else { level.at }, ..level });
    Supply {
        platform,
        replicas: replicas.size(),
        up,
        busy_slots,
        starting: is_overdue.then_some(overdue).into_iter().chain(starting).collect(),
        held: replicas.held().map(|level| Level { at: level.at - now, ..level }).collect(),
        startup_seconds: startup,
        slots: plan.slots,
        job_seconds,
    }
}

impl Policy {
    pub fn anticipates(&self) -> bool {
        self.wait.is_some_and(|wait| wait.anticipates)
    }

    /// The deferred jobs that call for workers now. Under a deadline, `due_soon` goes as far as admission needs, and is
    /// of no use if that is much further.
    pub fn due_ahead(&self, reading: &Reading) -> f64 {
        let far = |budget: f64| budget > self.startup_seconds.get() + 150.0;
        let usable = self.wait.is_some() && !self.deadline.is_some_and(|deadline| far(deadline.wait_budget()));
        reading.due_soon.filter(|_| usable).unwrap_or(0.0)
    }
}
