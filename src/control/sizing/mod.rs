//! The fewest workers that start jobs within a wait. docs/sizing.md has the rule in words.
//!
//! The platform holds on to the highest answer of the last minutes, so each answer is the lowest that will do.

mod coming;
mod held;
#[cfg(test)]
mod tests;
mod words;

use coming::{Coming, PLATFORM_PERIOD};
use held::Held;

use super::{
    Meter, Policy,
    measure::{Cohort, Fading, Interval},
};
use crate::model::{Positive, Reading, ceil};

/// The part of the wait that is planned with, and the seconds by which an answer trails the queue.
const PLANNED: f64 = 0.98;
const LAG: f64 = 2.5;
/// The jobs of the next seconds count as a cohort, since the platform may not look again before they are there.
const AHEAD: f64 = 8.0;
/// The part of all jobs that may be left to start late, so that a short peak buys no workers.
const LATE_SHARE: f64 = 0.02;
/// Standard deviations that are added to the work of a cohort, since job times vary.
const WORK_MARGIN: f64 = 0.4;
/// A cohort is given at least this part of the wait, so that late jobs cause no stampede.
const LEAST_TIME: f64 = 0.14;
/// A new slot starts a job at once, which is worth this part of a job's time.
const FIRST_JOB: f64 = 0.77;
/// Seconds lost for each doubling that the platform has to go through.
const DOUBLING: f64 = 12.0;
/// The load remembers this part of the wait, and at least so many seconds.
const LOAD_MEMORY: (f64, f64) = (0.18, 9.0);
/// A burst at the very start is no rate yet: growth is spread over at least this part of that memory, and a fall over
/// at least so many seconds.
const FIRST_SPREAD: (f64, f64) = (0.32, 12.0);
/// Too high an answer is held for minutes, and too low a one is soon mended. So a job time from few jobs is taken this
/// many standard errors short, and until so many are timed the answer stays within the platform's next step.
const DOUBT: f64 = 0.25;
const SURE: f64 = 200.0;
/// The part of the load that is held with no job waiting, and the standard deviations on top of it. Both shrink as the
/// wait leaves more room to start a worker.
const STEADY: f64 = 0.4;
const STEADY_MARGIN: f64 = 0.73;
const ROOM: f64 = 170.0;
/// The part of a lasting load that is held, so that a steady line keeps some slack, and how many seconds make it lasting.
const LASTING: f64 = 0.88;
const LASTING_SECONDS: f64 = 400.0;
/// Once jobs are bound to be late: the part of the load that is held, and the waits within which to clear them.
const WHILE_LATE: f64 = 0.55;
const CLEARING: f64 = 2.3;
/// A need this far over a whole number of workers is rounded down.
const ROUNDING: f64 = 0.07;
/// Seconds for which a fleet that was found working is kept.
const FIRST_SECONDS: f64 = 10.0;
/// Jobs longer than Kubernetes' default grace period would be cut short by a scale-down.
const LONG_JOB: f64 = 30.0;

/// `targetWaitSeconds`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WaitTarget {
    pub seconds: Positive,
    /// Unless `keepBusy` was given, only workers with long jobs are kept.
    pub keeps_any_busy: bool,
}

/// What a wait calls for. The parts are in slots.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Need {
    pub workers: f64,
    /// `None` until a job has been seen running.
    pub job_seconds: Option<f64>,
    /// The slots that arriving jobs keep busy.
    pub load: f64,
    pub steady: f64,
    pub catch_up: f64,
    pub ahead: f64,
    /// Found running at the first reading.
    pub found: f64,
    /// At work on the backlog, and kept by the platform for a while whatever is asked.
    pub held: f64,
}

impl Need {
    pub fn has_long_jobs(&self) -> bool {
        self.job_seconds.is_none_or(|seconds| seconds > LONG_JOB)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sizer {
    /// The first reading's time and running jobs.
    first: Option<(f64, f64)>,
    busy: Fading,
    growth: Fading,
    /// The least that the load has been lately. It falls at once and rises slowly.
    lasting: f64,
    started: Fading,
    late: Fading,
    coming: Coming,
    held: Held,
}

/// One reading's terms, in seconds and slots.
#[derive(Clone, Copy)]
struct Terms {
    now: f64,
    wait: f64,
    startup: f64,
    job: f64,
    running: f64,
    waiting: f64,
    /// The slot-seconds before a new worker could be up, and the slots by then.
    meanwhile: f64,
    slots: f64,
    /// Whether those stay even if fewer are asked for.
    lingers: bool,
}

impl Sizer {
    /// Where the store shows no running jobs, the workers that were asked for are taken to be busy while jobs wait.
    pub fn running(&self, policy: &Policy, reading: &Reading) -> f64 {
        let slots = reading.ready_workers.map_or(self.coming.started, |up| f64::from(up) * policy.concurrency.as_f64());
        reading.running.unwrap_or(slots.min(reading.waiting()))
    }

    pub fn observe(&mut self, interval: &Interval, wait: f64) {
        let (seconds, long) = (interval.seconds, (6.0 * wait).max(1800.0));
        self.busy.add(interval.slot_seconds, seconds, load_memory(wait));
        self.lasting +=
            (interval.slot_seconds / seconds - self.lasting).max(0.0) * (seconds / LASTING_SECONDS).min(1.0);
        self.growth.add(interval.growth, seconds, load_memory(wait));
        let over =
            |least: f64| interval.started.iter().filter(|(waited, _)| *waited >= least).map(|(_, jobs)| jobs).sum();
        self.started.add(over(0.0), seconds, long);
        self.late.add(over(wait - seconds / 2.0), seconds, long);
    }

    /// `None` where jobs run and their time cannot be known.
    pub fn need(&mut self, now: f64, policy: &Policy, reading: &Reading, meter: &Meter) -> Option<Need> {
        let wait = policy.wait?.seconds.get();
        let (waiting, running) = (reading.waiting(), self.running(policy, reading));
        let (per_worker, startup) = (policy.concurrency.as_f64(), policy.startup_seconds.get());
        let (began, found) = *self.first.get_or_insert_with(|| {
            // A fleet that is found working has been at it for a while.
            self.lasting = running;
            (now, running)
        });
        // While jobs wait, a slot that is not busy is of no use to them.
        let present = match reading.ready_workers.filter(|_| waiting == 0.0) {
            Some(workers) => f64::from(workers) * per_worker,
            None => running,
        };
        let (meanwhile, slots) = self.coming.within(now, startup, present);
        let fleet = reading.ready_workers.map(|workers| f64::from(workers) * per_worker);
        let lingers = self.held.lingers(now, fleet.or((waiting > running).then_some(running)));
        let mut need = Need {
            job_seconds: meter.job_seconds(policy.job_seconds.map(Positive::get)),
            found: if now - began < FIRST_SECONDS { running.min(found) } else { 0.0 },
            ..Need::default()
        };
        let due_soon = policy.due_ahead(reading);
        if let Some(job) = need.job_seconds {
            let timed = policy.job_seconds.is_none().then(|| meter.jobs_timed());
            let planned = timed.map_or(job, |timed| job / (1.0 + DOUBT / (timed + 1.0).sqrt()));
            let terms = Terms { now, wait, startup, job: planned, running, waiting, meanwhile, slots, lingers };
            let least = if self.growth.sum > 0.0 { FIRST_SPREAD.0 * load_memory(wait) } else { FIRST_SPREAD.1 };
            let growth = self.growth.sum / self.growth.seconds.max(least);
            need.load = (self.busy.per_second().unwrap_or(running) + growth * job).max(0.0);
            self.lasting = self.lasting.min(need.load);
            need.steady = steady(terms, need.load, meter).max(LASTING * self.lasting);
            let unhindered = self.catch_up(terms, meter, need.load, 0.0);
            let doublings = (unhindered / slots.max(2.0 * per_worker)).max(1.0).log2();
            need.catch_up = self.catch_up(terms, meter, need.load, DOUBLING * doublings).min(waiting + running);
            if timed.is_some_and(|timed| timed < SURE) {
                need.catch_up = need.catch_up.min(self.coming.next_step(now, present, per_worker));
            }
            need.held = if lingers && waiting > 0.0 { self.held.slots().min(running) } else { 0.0 };
            // Jobs that come due at the usual rate are in the load already.
            let usual = need.load / job * policy.look_ahead(Some(job), reading.deferred.unwrap_or(0.0));
            let extra = due_soon - usual - 2.0 * usual.sqrt();
            if extra > 0.0 {
                need.ahead = need.load + (extra * job / (PLANNED * wait + FIRST_JOB * job)).min(extra);
            }
        } else if reading.running.is_none_or(|running| running > 0.0 && reading.completed.is_none())
            && waiting + running > 0.0
        {
            return None;
        } else {
            need.found = need.found.max(running.min(found));
        }
        if waiting + running + due_soon > 0.0 {
            let slots = [need.steady, need.catch_up, need.ahead, need.found].into_iter().fold(0.0, f64::max);
            need.workers = ceil(slots / per_worker - ROUNDING).max(1.0);
        }
        Some(need)
    }

    /// What was answered in the end, after the ceilings.
    pub fn answered(&mut self, now: f64, policy: &Policy, reading: &Reading, workers: u32) {
        let per_worker = policy.concurrency.as_f64();
        let present = self.running(policy, reading).max(reading.ready_workers.map_or(0.0, f64::from) * per_worker);
        self.coming.ask(now, f64::from(workers) * per_worker, present, per_worker);
        if let Some(slots) = self.coming.seen(now) {
            self.held.extend(now, slots);
        }
    }

    /// Each cohort needs the work up to it done by its deadline. `delay` is on top of a worker's start.
    fn catch_up(&self, terms: Terms, meter: &Meter, load: f64, delay: f64) -> f64 {
        let Terms { now, wait, startup, job, running, waiting, meanwhile, slots, lingers } = terms;
        let least = (LEAST_TIME * (wait - startup).max(0.6 * wait).min(120.0)).max(1.0);
        let mut jobs = 0.0;
        let next = Cohort { at: now + AHEAD, jobs: load / job * AHEAD };
        let needs = meter.cohorts(now).chain([next]).map(|cohort| {
            jobs += cohort.jobs;
            let time = cohort.at + PLANNED * wait - now - startup - LAG;
            // The present slots' work counts until the cohort is one wait late, and no further.
            let delay = delay.min(time.max(0.0) + wait);
            let left = (time - delay).max(least);
            let work = (jobs + WORK_MARGIN * f64::sqrt(jobs)) * job - meanwhile - slots * delay;
            let growing = (work + running * FIRST_JOB * job) / (left + FIRST_JOB * job);
            // Workers that are still starting are asked for until they are up.
            let from_now = if lingers && slots <= running { 0.0 } else { (jobs * job / (left + startup)).min(slots) };
            let held = if lingers { running } else { 0.0 };
            let even = self.held.top_up(work, now + startup + delay, left, held);
            (growing.min(even).max(from_now), cohort.jobs)
        });
        let mut needs: Vec<_> = needs.collect();
        needs.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut spare = LATE_SHARE * (self.started.sum + waiting) - self.late.sum;
        let binding = needs.into_iter().find(|(_, jobs)| {
            spare -= jobs;
            spare < 0.0
        });
        binding.map_or(0.0, |(slots, _)| slots.max(0.0))
    }
}

fn load_memory(wait: f64) -> f64 {
    (LOAD_MEMORY.0 * wait).max(LOAD_MEMORY.1)
}

/// The slots for the jobs that are yet to arrive.
fn steady(terms: Terms, load: f64, meter: &Meter) -> f64 {
    let Terms { now, wait, startup, job, meanwhile, slots, .. } = terms;
    let room = (wait - startup).max(0.0);
    let usual = STEADY * load * (1.0 - room / ROOM).max(0.0) + STEADY_MARGIN * load.sqrt() * job / (job + 3.0 * room);
    // With no room, a job waits too long whenever the load passes the fleet.
    let usual = usual.max((load + 1.5 * load.sqrt()) * (1.0 - 4.0 * room / wait));

    let (mut jobs, mut behind) = (0.0, 0.0);
    for cohort in meter.cohorts(now) {
        let left = cohort.at + PLANNED * wait - now - startup;
        if left > 0.0 {
            break;
        }
        jobs += cohort.jobs;
        behind = jobs * job - meanwhile - slots * left.max(-startup);
    }
    if behind > 0.0 { usual.max(WHILE_LATE * load + behind / (CLEARING * wait.min(300.0) + job)) } else { usual }
}

impl Policy {
    /// How many seconds before their time `deferred` jobs call for workers: a start, and the doublings that so many
    /// could need, less half the wait.
    pub fn look_ahead(&self, job_seconds: Option<f64>, deferred: f64) -> f64 {
        let Some(wait) = self.wait.map(|wait| wait.seconds.get()) else { return 0.0 };
        let job = job_seconds.unwrap_or(LONG_JOB);
        let workers = (deferred * job / (wait + job) / self.concurrency.as_f64()).min(self.max_workers.as_f64());
        let doublings = (workers / 2.0).max(1.0).log2();
        (self.startup_seconds.get() + PLATFORM_PERIOD * (1.0 + doublings) - wait / 2.0).max(0.0)
    }

    /// The deferred jobs that call for workers now. Under a deadline, `due_soon` goes as far as admission needs, and is
    /// of no use if that is much further.
    pub fn due_ahead(&self, reading: &Reading) -> f64 {
        let far = |budget: f64| budget > self.startup_seconds.get() + 10.0 * PLATFORM_PERIOD;
        let usable = self.wait.is_some() && !self.deadline.is_some_and(|deadline| far(deadline.wait_budget()));
        reading.due_soon.filter(|_| usable).unwrap_or(0.0)
    }
}
