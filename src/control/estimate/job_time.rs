//! How long a job takes: by Little's law, the seconds that slots were busy over the jobs that ended.
//!
//! The store's own durations and `jobSeconds` are first guesses, which give way as jobs are timed.

use super::rate::{Memory, Rate, Span};
use crate::model::{Completed, Reading};

/// Where most jobs are short and a few long, a run of short ones must not pass for a change.
const MEMORY: Memory = Memory { seconds: 120.0, count: 500.0, max_seconds: 86_400.0, change: 7.0, rise_seconds: 25.0 };
/// A first guess counts as this many timed jobs, and as none once the second number are timed.
const GUESS_JOBS: f64 = 5.0;
const SURE_JOBS: f64 = 20.0;
const YOUNG_JOBS: f64 = 200.0;
/// Jobs before a time is reported as measured.
const MIN_JOBS: f64 = 3.0;
/// One stretch that is off by this factor is an accident: cancelled rows, a lock, a row that nobody runs. Two in a row
/// are a change.
const OUTLIER_FACTOR: f64 = 8.0;
/// Completions trail a change in the busy slots by about this share of a job's time.
const COMPLETION_LAG: f64 = 0.25;
/// Jobs that have not finished are taken to need this many times as long as they have run.
const UNFINISHED_FACTOR: f64 = 2.0;
/// Waves are measured over so many blocks of so many seconds.
const WAVE_BLOCKS: f64 = 20.0;
const BLOCK_SECONDS: f64 = 12.0;
/// Jobs have stalled once this many should have ended, over at least this long, and none has.
const STALLED_JOBS: f64 = 12.0;
const STALLED_SECONDS: f64 = 15.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Measured,
    /// `jobSeconds`.
    Declared,
    /// From jobs that are still running, or from very few.
    Guessed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JobTime {
    pub seconds: f64,
    pub source: Source,
    /// How many finished jobs it rests on.
    pub jobs: f64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Timer {
    /// Jobs that ended, over busy slot-seconds.
    speed: Rate,
    /// The busy slots, lagged as their completions are.
    lagged_slots: f64,
    /// The seconds between readings, each of which samples the running jobs once.
    pace: f64,
    was_outlier: bool,
    /// All that were ever timed.
    all_jobs: f64,
    /// The present and the last block of work, and the dispersion between such blocks.
    blocks: [Span; 2],
    waves: f64,
    /// How long slots have been busy and jobs have waited since a job last ended.
    silent_seconds: f64,
    /// By the store's own record: jobs, and their seconds as the exposure.
    recorded: Span,
    last_totals: Option<[f64; 2]>,
    /// From a first reading that has both the running jobs and the last minute's completions.
    first_guess: Option<f64>,
    /// From the saved state, and whether that is only minutes old.
    pub remembered: Option<(f64, bool)>,
}

impl Timer {
    /// For a first reading, or one after a gap.
    pub fn begin(&mut self, reading: &Reading) {
        (self.speed.open, self.silent_seconds, self.last_totals) = (Span::default(), 0.0, None);
        self.lagged_slots = reading.running.unwrap_or(0.0);
        self.record(reading, 60.0);
        if let Some(Completed::LastMinute(jobs @ SURE_JOBS..)) = reading.completed {
            self.first_guess = reading.running.filter(|running| *running > 0.0).map(|running| running * 60.0 / jobs);
        }
    }

    /// `work` is `None` where the interval does not show how many jobs ended. Says whether far more ended than the
    /// slots can have run, so that they were removed rather than done.
    pub fn observe(&mut self, work: Option<Span>, reading: &Reading, jobs_wait: bool, known: Option<f64>) -> bool {
        let Some(mut work) = work else {
            (self.speed.open, self.silent_seconds) = (Span::default(), 0.0);
            return false;
        };
        let slots = work.exposure / work.seconds;
        let lag = known.filter(|job| *job > work.seconds / 2.0).map_or(0.0, |job| COMPLETION_LAG * job);
        let lagged = slots + (self.lagged_slots - slots) * (-work.seconds / lag.max(1e-9)).exp();
        work.exposure -= (lagged - std::mem::replace(&mut self.lagged_slots, lagged)) * lag;
        self.pace = work.seconds;
        // Jobs that are shorter than an interval are caught running only by chance.
        self.speed.min_dispersion = known.map_or(0.0, |job| (work.seconds / job / 2.0).min(100.0)).max(self.waves);
        let counted_silence = self.all_jobs < YOUNG_JOBS && self.silent_seconds > 0.0;
        self.silent_seconds = match work.count {
            0.0 if slots > 0.0 => self.silent_seconds + if jobs_wait { work.seconds } else { 0.0 },
            _ => 0.0,
        };

        if work.count > 0.0 {
            let whole = self.speed.open + work;
            let (expected, noise) = (known.map(|job| whole.exposure / job), 2.0 * self.speed.dispersion());
            let too_many = expected.is_some_and(|jobs| work.count > OUTLIER_FACTOR * (jobs + 3.0 * noise));
            let too_few =
                expected.is_some_and(|jobs| !counted_silence && jobs > OUTLIER_FACTOR * (whole.count + noise));
            if !std::mem::replace(&mut self.was_outlier, too_many || too_few) && (too_many || too_few) {
                (self.speed.open, self.last_totals) = (Span::default(), None);
                return too_many;
            }
        }
        if work.count == 0.0 && slots == 0.0 && lag > 0.0 && reading.ready > 0.0 {
            // Jobs wait and none runs, so the workers are gone, and the jobs that they held will not end.
            (self.speed.open, self.lagged_slots) = (Span::default(), 0.0);
        } else if work.count > 0.0 || work.exposure > 1e-3 {
            self.speed.add(work, MEMORY, false);
            self.watch_waves(work);
            self.all_jobs += work.count;
        }
        self.record(reading, work.seconds);
        false
    }

    /// Long jobs among short ones end in waves, which readings seconds apart do not show as noise. Only the rises are
    /// counted, twice, so that a slowdown never passes for a wave.
    fn watch_waves(&mut self, work: Span) {
        let (block, last) = (self.blocks[0] + work, self.blocks[1]);
        self.blocks = if block.seconds < BLOCK_SECONDS { [block, last] } else { [Span::default(), block] };
        if let Some(residual) = block.residual(last).filter(|_| block.seconds >= BLOCK_SECONDS) {
            let rise = if block.rate() > last.rate() { 2.0 * residual.min(8.0 * self.speed.dispersion()) } else { 0.0 };
            self.waves += (rise - self.waves) / WAVE_BLOCKS;
        }
    }

    fn record(&mut self, reading: &Reading, seconds: f64) {
        let (jobs, worked) = match reading.completed.zip(reading.worked_seconds) {
            Some((Completed::LastMinute(jobs), worked)) => (jobs * seconds / 60.0, worked * seconds / 60.0),
            Some((Completed::Total(jobs), worked)) => {
                let [jobs_before, worked_before] = self.last_totals.replace([jobs, worked]).unwrap_or([jobs, worked]);
                (jobs - jobs_before, worked - worked_before)
            }
            None => return self.recorded = Span::default(),
        };
        if jobs > 0.0 && worked >= 0.0 {
            let kept = (-(seconds / MEMORY.seconds).min(jobs / SURE_JOBS)).exp();
            self.recorded = self.recorded.scaled(kept) + Span { count: jobs, exposure: worked, seconds };
        }
    }

    /// The work since the job time last changed, the work since a job last ended, and the dispersion of the count.
    pub fn speed(&self) -> (Span, Span, f64) {
        (self.speed.current, self.speed.open, self.speed.dispersion())
    }

    pub fn is_silent(&self) -> bool {
        self.speed.open.seconds > 0.0
    }

    pub fn stalled_seconds(&self, job: f64) -> Option<f64> {
        let overdue = self.speed.open.exposure / job > STALLED_JOBS * self.speed.dispersion() && self.speed.is_silent();
        Some(self.silent_seconds).filter(|seconds| overdue && *seconds >= STALLED_SECONDS.max(job))
    }

    pub fn job_time(&self, declared: Option<f64>) -> Option<JobTime> {
        // Short jobs finish first, so at first the time of those that are still running has to count too. Later, a
        // silence is more likely a hang or a crash.
        let is_young = self.all_jobs < YOUNG_JOBS;
        let unfinished = if is_young && self.silent_seconds > 0.0 { self.speed.open } else { Span::default() };
        let mut sampled = self.speed.current + unfinished;
        if sampled.exposure == 0.0 && self.speed.open.count >= MIN_JOBS && declared.is_none() {
            // Jobs that end without ever being caught running are short: half a sample is the most that they took.
            sampled = Span { exposure: self.pace / 2.0, ..self.speed.open };
        }
        // Jobs that are shorter than an interval count only as often as they were caught running.
        let timed = sampled.count.min(sampled.exposure / self.pace.max(1e-9) + sampled.count / 100.0);
        let recorded = Some(self.recorded).filter(|recorded| recorded.count >= 1.0 && recorded.exposure > 0.0);
        let recent = self.remembered.filter(|(_, is_fresh)| *is_fresh).map(|(seconds, _)| seconds);
        let guess =
            recorded.map(|recorded| recorded.exposure / recorded.count).or(recent).or(declared).or(self.first_guess);
        let guess = guess.or(self.remembered.map(|(seconds, _)| seconds));
        let jobs = sampled.count.max(recorded.map_or(0.0, |recorded| recorded.count));
        let seconds = match (sampled.rate().filter(|rate| *rate > 0.0).map(f64::recip), guess) {
            (Some(sampled), Some(guess)) => {
                let weight = timed / (timed + GUESS_JOBS * (1.0 - timed / SURE_JOBS).max(0.0));
                sampled.powf(weight) * guess.powf(1.0 - weight)
            }
            (Some(sampled), None) => sampled,
            (None, Some(guess)) if recorded.is_some() => guess,
            (None, Some(guess)) => guess.max(self.silent_seconds),
            (None, None) => Some(UNFINISHED_FACTOR * self.silent_seconds).filter(|seconds| *seconds > 0.0)?,
        };
        let source = match declared {
            _ if jobs >= MIN_JOBS && (recorded.is_some() || self.speed.current.exposure > 0.0) => Source::Measured,
            _ if recent.is_some() => Source::Measured,
            Some(_) => Source::Declared,
            None => Source::Guessed,
        };
        Some(JobTime { seconds, source, jobs })
    }
}
