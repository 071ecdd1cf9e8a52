//! What a series of readings shows: job time, rates, waits, what a worker is like, and whether more of them help.
//!
//! The plan, the learned rate, the forecast and `measured` all take their figures from this one estimator.

mod audit;
mod bottleneck;
mod bursts;
mod cohorts;
mod counter;
mod job_time;
mod periods;
mod rate;
mod recall;
mod replicas;
#[cfg(test)]
mod tests;
mod waits;
mod workers;

use audit::{Audit, Audited, Evidence};
pub use bottleneck::{Bottleneck, Finding};
pub use bursts::Expected;
pub use cohorts::Cohort;
use cohorts::Cohorts;
use counter::Counter;
use job_time::Timer;
pub use job_time::{JobTime, Source};
pub use periods::{Burst, keep_telling};
use rate::{Memory, Rate, Span};
pub use replicas::Level;
use replicas::Replicas;
use waits::Waits;
use workers::{Backlogged, Workers};

use super::{Platform, Policy, totals::Counters};
use crate::model::{Bound, Completed, Positive, Reading};

/// Readings closer together than this are noise.
const MIN_INTERVAL_SECONDS: f64 = 0.4;
/// An interval is a gap, and says nothing of the time between, if it is this many times the usual one and over the
/// first of these times, or over the second.
const GAP_FACTOR: f64 = 4.0;
const MIN_GAP_SECONDS: f64 = 20.0;
const MAX_INTERVAL_SECONDS: f64 = 180.0;
/// A store's time for its oldest job may be off by this much, as where it keeps whole seconds.
const HEAD_SLACK_SECONDS: f64 = 1.0;
const RATE_MEMORY: Memory = Memory { seconds: 60.0, count: 60.0, max_seconds: 900.0, change: 10.0, rise_seconds: 3.0 };
/// Once jobs have been starting for this long with none seen running, the store does not show its workers.
const UNSEEN_SECONDS: f64 = 20.0;
/// A load is lasting once it has been there for about this long.
const LASTING_SECONDS: f64 = 300.0;

/// Each `Option` is `None` until it is known. Rates are in jobs a second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    pub job: Option<JobTime>,
    pub arrivals: Option<f64>,
    pub completions: Option<f64>,
    /// Arrivals less completions, which needs no count of either.
    pub growth: Option<f64>,
    /// How long the arrivals have been at their present rate, up to the time that is remembered.
    pub rate_seconds: Option<f64>,
    /// Jobs waited for all the time that the completions were measured over.
    pub backlogged: bool,
    pub wait_p95_seconds: Option<f64>,
    /// Some of the jobs in it were already waiting at the first reading, and the store does not date them.
    pub wait_is_lower_bound: bool,
    /// The store's own figure, or else an estimate.
    pub oldest_wait_seconds: Option<f64>,
    /// Jobs at once on one worker, and the time that it takes to start.
    pub concurrency: Option<f64>,
    pub startup_seconds: Option<f64>,
    pub bottleneck: Option<Bottleneck>,
    /// The share of ended jobs that the store's counter sees, if it misses some.
    pub counter_coverage: Option<f64>,
    /// The next burst that recurs.
    pub expected: Option<Expected>,
}

impl Estimate {
    pub fn wait_bound(&self) -> Bound {
        if self.wait_is_lower_bound { Bound::AtLeast } else { Bound::Estimate }
    }

    /// The job time, if it rests on jobs that have finished.
    pub fn measured_job_seconds(&self) -> Option<f64> {
        self.job.filter(|job| job.source == Source::Measured).map(|job| job.seconds)
    }
}

/// What a reading is taken under.
#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    pub policy: &'a Policy,
    pub platform: &'a Platform,
    /// Jobs sleep in their slots under a throttle, so it says nothing of their time.
    pub throttled: bool,
}

/// What happened between two readings.
#[derive(Clone, Copy)]
pub struct Interval {
    pub seconds: f64,
    pub slot_seconds: f64,
    /// Where the counter or the queue shows it.
    pub finished: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
struct Point {
    at: f64,
    ready: f64,
    waiting: f64,
    bound: Bound,
    /// Running jobs, or where the store does not show them, the slots that are taken to be busy.
    busy: f64,
    shows_busy: bool,
    /// The store shows running jobs, and no worker that could be running them.
    abandoned: bool,
    /// When the oldest ready job came.
    head: Option<f64>,
    throttled: bool,
}

impl Point {
    /// How many more jobs are running than at `last`.
    fn begun_since(self, last: Self) -> f64 {
        let are_comparable = last.shows_busy && self.shows_busy && last.abandoned == self.abandoned;
        if are_comparable { self.busy - last.busy } else { 0.0 }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Estimator {
    last: Option<Point>,
    /// The usual seconds between readings.
    pace: Option<f64>,
    /// When the present run of readings began, and the jobs that were running then.
    pub(super) began_at: f64,
    pub(super) found_running: f64,
    counter: Counter,
    audit: Audit,
    cohorts: Cohorts,
    waits: Waits,
    arrivals: Rate,
    completions: Rate,
    /// When completions were last observed rather than inferred.
    observed_at: Option<f64>,
    /// Whether a count of waiting jobs stopped at its limit, which hides arrivals.
    truncated: bool,
    backlogged_seconds: f64,
    unseen_seconds: f64,
    timer: Timer,
    /// The slots that arrivals have kept busy for a while. It falls at once and rises slowly, so a batch is no load.
    pub(super) lasting_load: f64,
    pub(super) replicas: Replicas,
    workers: Workers,
    detector: bottleneck::Detector,
    bursts: bursts::Bursts,
    pub counters: Counters,
    /// When a job last waited or ran.
    active_at: Option<f64>,
    /// From the saved state, for the first reading: the jobs that were waiting, and the wait of the oldest.
    remembered_queue: Option<[f64; 2]>,
}

impl Estimator {
    /// `None` for a first reading, one that follows a gap, and one that comes too soon after the last.
    pub fn observe(&mut self, now: f64, reading: &Reading, conditions: Conditions<'_>) -> Option<Interval> {
        if self.last.is_some_and(|last| (0.0..MIN_INTERVAL_SECONDS).contains(&(now - last.at))) {
            return None;
        }
        let point = self.point(now, reading, conditions);
        let before = self.last.replace(point);
        let last = before.filter(|last| !self.is_gap(now - last.at));
        self.active_at = (point.waiting + point.busy > 0.0).then_some(now).or(self.active_at);
        self.truncated = reading.more_waiting();
        let Some(last) = last else {
            let waited = before.map(|before| before.waiting).or(self.remembered_queue.map(|[jobs, _]| jobs));
            self.bursts.found(point.waiting - waited.unwrap_or(0.0), point.head.unwrap_or(now));
            self.begin(point, reading, conditions.platform.replicas.map(f64::from));
            return None;
        };
        let (seconds, policy) = (now - last.at, conditions.policy);
        let slot_seconds = point.busy.midpoint(last.busy) * seconds;
        let declared = policy.job_seconds.map(Positive::get);
        let known = self.timer.job_time(declared).filter(|job| job.source != Source::Guessed).map(|job| job.seconds);
        let Audited { mut finished, observed } = self.count(last, point, reading, known.map(|job| slot_seconds / job));

        let backlogged = last.ready > 0.0 && point.ready > 0.0;
        let throttled = point.throttled || last.throttled;
        let timed = observed.filter(|_| !throttled && (point.shows_busy || backlogged)).map(|count| Span {
            count,
            exposure: slot_seconds,
            seconds,
        });
        let removed = self.timer.observe(
            timed,
            reading,
            point.shows_busy && last.busy.min(last.waiting).min(point.waiting) > 0.0,
            known,
        );
        if removed {
            finished = known.map_or(0.0, |job| slot_seconds / job);
        }
        self.backlogged_seconds =
            if last.waiting.min(point.waiting) > 0.0 { self.backlogged_seconds + seconds } else { 0.0 };
        self.observed_at = observed.map(|_| now).or(self.observed_at);
        let workers = conditions.platform.replicas.or(reading.ready_workers).map_or(self.replicas.size(), f64::from);
        self.counters.worker_seconds += workers * seconds;
        self.follow_queue(last, point, finished, removed, policy);

        let job = self.timer.job_time(declared).map(|job| job.seconds);
        let load = job.map_or(point.busy, |job| self.steady_arrivals() * job);
        self.lasting_load =
            load.min(self.lasting_load + (load - self.lasting_load) * (seconds / LASTING_SECONDS).min(1.0));
        if let Some(work) = timed.filter(|_| !removed && slot_seconds > 0.0) {
            let (speed, unfinished, dispersion) = self.timer.speed();
            let sample = bottleneck::Sample {
                now,
                work,
                backlogged: self.backlogged_seconds > 0.0 && self.workers.stays_busy(),
                speed,
                unfinished,
                dispersion,
                completions_per_second: self.completions.current.rate().unwrap_or(0.0),
                stalled_seconds: known.and_then(|job| self.timer.stalled_seconds(job)),
            };
            self.detector.observe(sample, declared);
        }
        let usable =
            backlogged && point.shows_busy && !throttled && (point.busy > 0.0 || point.head.is_some() || job.is_some());
        self.watch_workers(seconds, reading, conditions, usable.then(|| observed.map_or(0.0, |_| finished)));
        Some(Interval { seconds, slot_seconds, finished: observed.map(|_| finished) })
    }

    fn point(&mut self, now: f64, reading: &Reading, conditions: Conditions<'_>) -> Point {
        let Conditions { policy, platform, throttled } = conditions;
        if reading.running > Some(0.0) || reading.worked_seconds.is_some() {
            self.unseen_seconds = 0.0;
        }
        let shown = reading.running.filter(|_| self.unseen_seconds < UNSEEN_SECONDS);
        let (slots, startup, waiting) = (self.slots(policy), self.startup_seconds(now, policy), reading.waiting());
        let all_there = reading.ready > 0.0
            && shown.is_some()
            && self.workers.stays_busy()
            && self.job_time(policy).is_some_and(|job| job.seconds >= 1.0);
        self.replicas.observe(now, platform, shown.unwrap_or(0.0) / slots.max(1.0), all_there && !throttled);
        let up = reading.ready_workers.filter(|up| *up > 0).map_or(self.replicas.there_since(now - startup), f64::from);
        // The jobs of workers that have died are not running, whatever their rows say.
        let are_gone =
            reading.ready_workers == Some(0) && reading.busy_workers.is_none_or(|busy| busy == 0) && waiting > 0.0;
        let abandoned = are_gone && (self.timer.is_silent() || self.last.is_some_and(|last| last.abandoned));
        Point {
            at: now,
            ready: reading.ready,
            waiting,
            bound: reading.bounds.ready,
            busy: shown.map_or((up * slots).min(waiting), |running| if abandoned { 0.0 } else { running }),
            shows_busy: shown.is_some(),
            abandoned,
            head: reading.oldest_ready_seconds.filter(|_| reading.ready > 0.0).map(|age| now - age),
            throttled,
        }
    }

    fn is_gap(&mut self, seconds: f64) -> bool {
        if !(0.0..=MAX_INTERVAL_SECONDS).contains(&seconds) {
            return true;
        }
        let pace = self.pace.unwrap_or(seconds);
        // A slower pace is taken up within a few readings, and a call between two polls hardly counts.
        self.pace =
            Some(if seconds > pace { seconds.min(2.0 * pace) } else { pace + (seconds - pace) * seconds / pace / 2.0 });
        seconds > (GAP_FACTOR * pace).max(MIN_GAP_SECONDS)
    }

    /// What is known of the jobs and the workers outlasts a gap. The rates and the order of the queue do not.
    fn begin(&mut self, point: Point, reading: &Reading, replicas: Option<f64>) {
        let now = point.at;
        (self.began_at, self.found_running, self.lasting_load) = (now, point.busy, point.busy);
        (self.counter, self.arrivals, self.completions, self.waits) = Default::default();
        (self.observed_at, self.backlogged_seconds) = (None, 0.0);
        self.counter.since_last(now, reading.completed);
        // A queue that has mostly gone may since have been replaced by new jobs.
        let remembered =
            self.remembered_queue.take().filter(|[jobs, _]| point.waiting > jobs / 2.0).map(|[_, age]| age);
        self.cohorts = Cohorts::inherit(now, point.waiting, point.head.map(|head| now - head).or(remembered));
        self.waits.undated_at = (point.waiting > 0.0 && point.head.is_none()).then_some(now);
        if let Some(Completed::LastMinute(count)) = reading.completed {
            self.completions.current = Span::timed(count, 60.0);
            self.observed_at = Some(now);
        }
        self.timer.begin(reading);
        self.workers.observe_slack(replicas);
    }

    /// The jobs that ended between two readings.
    fn count(&mut self, last: Point, point: Point, reading: &Reading, expected: Option<f64>) -> Audited {
        let begun = point.begun_since(last);
        let head = last.head.and(point.head).map(|head| head - HEAD_SLACK_SECONDS);
        let passed = head.map_or(0.0, |head| self.cohorts.ahead_of(head) - (point.waiting - point.ready));
        let started = (last.waiting - point.waiting).max(if passed > 0.0 { passed } else { f64::MIN });
        if last.shows_busy && last.busy.max(point.busy) == 0.0 && last.waiting.min(point.waiting) > 0.0 {
            self.unseen_seconds += if started > 0.0 && self.workers.stays_busy() { point.at - last.at } else { 0.0 };
        }
        // A count that is cut short or estimated jumps by itself.
        let is_exact = !self.truncated && last.bound.max(point.bound) == Bound::Exact;
        self.audit.check(Evidence {
            seconds: point.at - last.at,
            counted: self.counter.since_last(point.at, reading.completed),
            proven: if is_exact { (started - begun).max(0.0) } else { 0.0 },
            dated: head.is_some_and(|head| head < last.at - HEAD_SLACK_SECONDS) && is_exact,
            expected,
        })
    }

    /// With `removed`, the jobs that left the queue did not run, as when they are cancelled.
    fn follow_queue(&mut self, last: Point, point: Point, finished: f64, removed: bool, policy: &Policy) {
        let (now, seconds) = (point.at, point.at - last.at);
        let begun = point.begun_since(last);
        let arrived = (point.waiting - last.waiting + begun + finished).max(0.0);
        if self.cohorts.has_inherited() && point.head.is_none() {
            self.waits.undated_at = Some(now);
        }
        let started = self.cohorts.advance(Cohort { from: last.at, until: now, jobs: arrived }, point.waiting);
        let moves = last.head.zip(point.head).is_some_and(|(before, head)| head > before + seconds / 10.0);
        self.cohorts.date(now, point.head, moves);
        let target = policy.wait.map(|wait| wait.seconds.get());
        let started = if removed { &[] } else { &started[..] };
        self.waits.add(now, seconds, started, target);
        self.counters.add(started, policy.longest_wait());
        self.active_at = (arrived > 0.0).then_some(now).or(self.active_at);
        if policy.anticipates() {
            self.bursts.observe(Cohort { from: last.at, until: now, jobs: arrived });
        }
        self.arrivals.add(Span::timed(arrived, seconds), RATE_MEMORY, true);
        self.completions.add(Span::timed(finished, seconds), RATE_MEMORY, true);
    }

    /// `finished` is `None` unless jobs waited throughout, so that every slot there is was busy.
    fn watch_workers(&mut self, seconds: f64, reading: &Reading, conditions: Conditions<'_>, finished: Option<f64>) {
        let Conditions { policy, platform, .. } = conditions;
        let (now, declared) = (self.last.map_or(0.0, |last| last.at), policy.concurrency.as_f64());
        let (replicas, running) = (self.replicas.size(), reading.running.unwrap_or(0.0));
        let job = self.job_time(policy).map_or(0.0, |job| job.seconds);
        // A worker that was told to stop finishes its jobs first.
        let most = self.replicas.most_since(now - 3.0 * job - 90.0);
        if platform.replicas.is_some() && most > 0.0 && job < 10.0 {
            self.workers.observe_at_least(running / most.max(reading.ready_workers.map_or(0.0, f64::from)), declared);
        }
        let Some(finished) = finished else { return self.workers.observe_slack(platform.replicas.map(f64::from)) };
        let unknown_delay = if platform.replicas.is_some() { 0.0 } else { platform.sync_seconds() };
        let there = self.replicas.there_since(now - 1.25 * self.startup_seconds(now, policy) - unknown_delay - 5.0);
        let interval = Backlogged {
            now,
            seconds,
            running,
            finished,
            job_seconds: job,
            due_up: there,
            replicas,
            observed: platform.replicas.is_some(),
            settled: Some(most).filter(|_| most <= (there * 1.15).max(1.0) && (there > 0.0 || running > 0.0)),
            ready_workers: reading.ready_workers.map(f64::from),
            platform: *platform,
            is_declared: policy.given.concurrency,
        };
        self.workers.observe(interval, declared);
    }

    /// What the platform was answered in the end, after the ceilings.
    pub fn answered(&mut self, now: f64, platform: &Platform, workers: u32) {
        self.replicas.answered(now, platform, workers.into());
    }

    pub fn job_time(&self, policy: &Policy) -> Option<JobTime> {
        self.timer.job_time(policy.job_seconds.map(Positive::get))
    }

    /// Jobs at once on one worker: as measured, or else as declared.
    pub fn slots(&self, policy: &Policy) -> f64 {
        let (measured, remembered) = (self.measured_slots(policy), self.workers.remembered_slots);
        measured.into_iter().chain(remembered).reduce(f64::max).unwrap_or(policy.concurrency.as_f64())
    }

    fn measured_slots(&self, policy: &Policy) -> Option<f64> {
        self.workers.slots(self.job_time(policy).map_or(0.0, |job| job.seconds))
    }

    /// As measured. Until then as declared, or as long as workers have been waited for, within most of the wait.
    pub fn startup_seconds(&self, now: f64, policy: &Policy) -> f64 {
        let awaited = self.workers.awaited_seconds(now).min(policy.wait.map_or(0.0, |wait| 0.75 * wait.seconds.get()));
        self.workers.startup_seconds().unwrap_or(policy.startup_seconds.get().max(awaited))
    }

    /// The arrivals a second that are likely to go on.
    pub(super) fn steady_arrivals(&self) -> f64 {
        self.arrivals.without_batch().unwrap_or(0.0)
    }

    /// The slots that are busy, as shown or as inferred.
    pub(super) fn busy_slots(&self, reading: &Reading) -> f64 {
        let last = self.last.filter(|last| !last.shows_busy);
        last.map_or(reading.running.unwrap_or(0.0), |last| last.busy)
    }

    /// Whether the running jobs show how many workers are up, while jobs are ready.
    pub(super) fn shows_workers(&self) -> bool {
        self.last.is_some_and(|last| last.shows_busy) && self.workers.stays_busy()
    }

    /// The waiting jobs, oldest first, with their times as seconds from `now`.
    pub(super) fn waiting(&self, now: f64, reading: &Reading) -> Vec<Cohort> {
        self.cohorts.at(now, reading.waiting())
    }

    /// The next burst of each period.
    pub(super) fn expected(&self, now: f64, policy: &Policy) -> impl Iterator<Item = Expected> {
        self.bursts.expected(now).filter(|_| policy.anticipates())
    }

    /// The arrivals a second between bursts.
    pub(super) fn usual_arrivals(&self) -> f64 {
        self.bursts.usual_rate
    }

    /// Fading counts of the jobs that have started, and of those that started late.
    pub(super) fn started_and_late(&self) -> [f64; 2] {
        [self.waits.started, self.waits.late]
    }

    pub fn estimate(&self, policy: &Policy) -> Estimate {
        let Some(last) = self.last else { return Estimate::default() };
        let (arrivals, completions) = (self.arrivals.current, self.completions.current);
        let is_observed = self.observed_at.is_some_and(|at| last.at - at <= RATE_MEMORY.seconds);
        let rate = |span: Span| span.rate().filter(|_| span.seconds >= 0.9);
        let arriving = rate(arrivals).filter(|_| !self.truncated);
        let waiting = self.cohorts.at(last.at, last.waiting);
        let knows_ages = !self.truncated && (last.head.is_some() || arriving.is_some() && is_observed);
        let oldest = waiting
            .first()
            .map(|first| -first.from)
            .filter(|age| arriving.is_some() || *age > 0.0 && self.cohorts.has_inherited());
        let shortfall = self.workers.shortfall(last.at).map(|shortfall| Bottleneck {
            slots: (2.0 * shortfall.first_size).max(shortfall.first_size + 4.0) * self.slots(policy),
            own_seconds: 0.0,
            finding: Finding::Unused { workers: shortfall.workers, running: shortfall.running },
        });
        Estimate {
            job: self.job_time(policy),
            arrivals: arriving.filter(|_| is_observed),
            completions: rate(completions).filter(|_| is_observed),
            growth: arriving.zip(rate(completions)).map(|(arrivals, completions)| arrivals - completions),
            rate_seconds: rate(arrivals).map(|_| arrivals.seconds),
            backlogged: self.backlogged_seconds > 0.0
                && self.backlogged_seconds >= completions.seconds.min(last.at - self.began_at).min(30.0) - 0.1,
            wait_p95_seconds: self.waits.p95(&waiting).filter(|_| knows_ages),
            wait_is_lower_bound: self.waits.undated_at.is_some(),
            oldest_wait_seconds: last.head.map(|head| last.at - head).or(oldest),
            concurrency: self
                .measured_slots(policy)
                .filter(|_| self.workers.confirmed)
                .or(self.workers.remembered_slots),
            startup_seconds: self.workers.startup_seconds(),
            bottleneck: self
                .detector
                .bottleneck()
                .into_iter()
                .chain(shortfall)
                .min_by(|a, b| a.slots.total_cmp(&b.slots)),
            counter_coverage: self.audit.coverage(),
            expected: self.expected(last.at, policy).min_by(|a, b| a.in_seconds.total_cmp(&b.in_seconds)),
        }
    }
}
