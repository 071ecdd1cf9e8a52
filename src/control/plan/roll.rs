//! Rolls the queue forward as a fluid, under one answer that the platform is given from now on.
//!
//! All times are seconds from now.

use crate::control::{Cohort, Level, Platform};

/// A slot that is new or idle starts a job at once, and then one each job time. That first job is worth a little less
/// than a whole one, since few jobs end soon after they start.
const FIRST_JOB: f64 = 0.8;

/// The workers that there are, and those that can be had.
pub struct Supply<'a> {
    pub platform: &'a Platform,
    pub replicas: f64,
    /// Workers that take jobs now, and the slots of theirs that are busy.
    pub up: f64,
    pub busy_slots: f64,
    /// How many will be up from each time on.
    pub starting: Vec<Level>,
    /// How many the scale-down window holds until each time.
    pub held: Vec<Level>,
    pub startup_seconds: f64,
    pub slots: f64,
    pub job_seconds: f64,
}

pub struct Demand {
    /// In the order in which they start. The times are those at which they become ready.
    pub cohorts: Vec<Cohort>,
    /// The first so many are inside workers, and no new worker can take them.
    pub prefetched: f64,
    /// How long after that each has to start.
    pub wait_seconds: f64,
    /// Standard deviations that are added to any number of jobs, since their times vary.
    pub margin: f64,
}

/// The state of things at one time, and since the one before.
struct Point {
    at: f64,
    seconds: f64,
    present: f64,
    held: f64,
    /// The most workers that an answer can have up.
    reachable: f64,
    ready: f64,
    due: f64,
}

/// How one answer turns out.
#[derive(Clone, Copy, Default)]
pub struct Outcome {
    pub late_jobs: f64,
    /// Where it is furthest behind.
    pub tightest: Deadline,
}

/// So many jobs are due by then, and so many will have started.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Deadline {
    pub seconds: f64,
    pub jobs: f64,
    pub started: f64,
}

pub struct Roll<'a> {
    supply: &'a Supply<'a>,
    points: Vec<Point>,
    /// When each size that the platform can step to is up.
    ramp: Vec<Level>,
    grace_seconds: f64,
}

impl<'a> Roll<'a> {
    /// No answer is above `most`. New workers get `grace_seconds` for jobs that are due before they are up.
    pub fn new(supply: &'a Supply<'a>, demand: &Demand, most: f64, grace_seconds: f64) -> Self {
        let (platform, wait) = (supply.platform, demand.wait_seconds);
        let first = supply.startup_seconds + platform.scale_up_delay();
        let mut ramp = vec![Level { at: first, workers: platform.grown(supply.replicas) }];
        while let Some(last) = ramp.last().filter(|last| last.workers < most && ramp.len() < 24).copied() {
            ramp.push(Level { at: last.at + platform.sync_seconds(), workers: platform.grown(last.workers) });
        }
        let mut times: Vec<_> = ramp.iter().flat_map(|step| [step.at, step.at + grace_seconds]).collect();
        times.extend(demand.cohorts.iter().flat_map(|cohort| [cohort.from, cohort.until, cohort.until + wait]));
        times.extend(demand.cohorts.first().map(|first| first.from + wait));
        let end = times.iter().copied().fold(0.0, f64::max);
        times.extend(supply.starting.iter().chain(&supply.held).map(|level| level.at).filter(|at| *at < end));
        times.retain(|at| *at > 0.0);
        times.sort_by(f64::total_cmp);
        times.dedup_by(|later, earlier| *later - *earlier < 1e-6);

        let padded = |jobs: f64| jobs + demand.margin * jobs.sqrt();
        let (mut ready, mut due, mut before) = (Cumulative::of(&demand.cohorts), Cumulative::of(&demand.cohorts), 0.0);
        let by = |levels: &[Level], time: f64| levels.iter().rfind(|level| level.at <= time).map(|level| level.workers);
        let point = |at: f64| {
            let from = std::mem::replace(&mut before, at) + 1e-6;
            Point {
                at,
                seconds: at - from,
                present: by(&supply.starting, from).unwrap_or(0.0).max(supply.up),
                held: supply.held.iter().find(|level| level.at > from).map_or(0.0, |level| level.workers),
                reachable: by(&ramp, from).unwrap_or(0.0),
                ready: padded(ready.until(at)),
                due: Some(due.until(at - wait + 1e-6))
                    .filter(|jobs| *jobs > demand.prefetched + 1e-6)
                    .map_or(0.0, padded),
            }
        };
        let points = times.into_iter().map(point).collect();
        Self { supply, points, ramp, grace_seconds }
    }

    /// The earliest time by which `answer` can be expected to have caught up.
    pub fn earliest(&self, answer: f64) -> f64 {
        let step = self.ramp.iter().find(|step| step.workers >= answer).or(self.ramp.last());
        step.map_or(0.0, |step| step.at) + self.grace_seconds
    }

    /// Jobs that are due before `earliest` count as due then.
    pub fn outcome(&self, answer: f64, earliest: f64) -> Outcome {
        let (mut outcome, mut due_before, mut behind_before, mut worst) = (Outcome::default(), 0.0, 0.0_f64, f64::MIN);
        for (point, started) in self.course(answer) {
            let behind = point.due - started;
            if point.at >= earliest - 1e-6 {
                let (high, low) = (behind.max(behind_before), behind.min(behind_before));
                let late_share = if low >= 0.0 { 1.0 } else { high.max(0.0) / (high - low).max(1e-9) };
                let first = due_before == 0.0;
                outcome.late_jobs += if first { behind.max(0.0) } else { (point.due - due_before) * late_share };
                if point.due > due_before && behind > worst {
                    (worst, outcome.tightest) = (behind, Deadline { seconds: point.at, jobs: point.due, started });
                }
                due_before = point.due;
            }
            behind_before = behind - 1e-6;
        }
        outcome
    }

    pub fn started_by(&self, answer: f64, seconds: f64) -> f64 {
        self.course(answer).find(|(point, _)| point.at >= seconds).map_or(0.0, |(_, started)| started)
    }

    /// The jobs that have started by each point.
    fn course(&self, answer: f64) -> impl Iterator<Item = (&Point, f64)> {
        let Supply { platform, replicas, up, busy_slots, slots: per_worker, job_seconds, .. } = *self.supply;
        let answer = if answer > replicas && platform.tolerates(replicas, answer) { replicas } else { answer };
        let mut slots = up * per_worker;
        let (mut started, mut free) = (0.0, (slots - busy_slots).max(0.0));
        self.points.iter().map(move |point| {
            let workers = point.present.min(answer.max(point.held)).max(answer.min(point.reachable));
            free += (workers * per_worker - slots).max(0.0) * FIRST_JOB;
            slots = workers * per_worker;
            let possible = free.min(slots) + slots * point.seconds / job_seconds;
            let starts = possible.min(point.ready - started);
            (started, free) = (started + starts, possible - starts);
            (point, started)
        })
    }
}

/// The jobs of some cohorts up to a time that only moves forward.
struct Cumulative<'a> {
    rest: &'a [Cohort],
    passed: f64,
}

impl<'a> Cumulative<'a> {
    fn of(cohorts: &'a [Cohort]) -> Self {
        Self { rest: cohorts, passed: 0.0 }
    }

    fn until(&mut self, time: f64) -> f64 {
        while let Some((first, rest)) = self.rest.split_first().filter(|(first, _)| first.until <= time) {
            (self.rest, self.passed) = (rest, self.passed + first.jobs);
        }
        let begun = self.rest.iter().take_while(|cohort| cohort.from < time);
        self.passed + begun.map(|cohort| cohort.before(time)).sum::<f64>()
    }
}
