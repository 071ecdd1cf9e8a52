//! Growth has to be earned.
//!
//! Jobs slow down for two reasons that look the same at first. Heavier jobs need more workers. Jobs that share
//! something saturated get slower with each worker. Only a step in the fleet tells them apart, so once jobs are slow
//! the fleet may take one step, and the completions decide what follows.

use super::rate::Span;

/// Once jobs take this many times their own time, growth is limited to one step. A verdict needs the second factor.
const WATCHED: f64 = 1.2;
const SLOW: f64 = 1.5;
/// The step restores the earlier throughput if the jobs are heavier, within these multiples of the busy slots.
const MIN_STEP: f64 = 2.0;
const MAX_STEP: f64 = 4.0;
/// The log-likelihood ratio that decides between heavier jobs and a shared limit.
const PROOF: f64 = 6.0;
/// A step that has finished this many jobs in this many seconds is decided on the evidence that there is.
const TRIAL_JOBS: f64 = 40.0;
const TRIAL_SECONDS: f64 = 30.0;
/// The ceiling leaves room for this many times the slots that the limit serves. The spare ones show when it lifts.
const HEADROOM: f64 = 1.5;
/// A step has helped if throughput grew by at least this power of it.
const GAIN: f64 = 0.6;
/// The jobs' own time is taken from stretches of at least this long.
const OWN_SECONDS: f64 = 30.0;
/// While jobs are not slow, their own time follows the measured one upward over this long.
const OWN_MEMORY_SECONDS: f64 = 400.0;
/// A verdict is tested again after this long, and then after twice as long each time, up to an hour.
const FIRST_PAUSE_SECONDS: f64 = 600.0;
const MAX_PAUSE_SECONDS: f64 = 3600.0;
/// Busy slots within this factor count as one level.
const SAME_LEVEL: f64 = 1.15;
/// Each level is remembered for this long, and a few job times.
const MEMORY_SECONDS: f64 = 90.0;

/// So many slots finished so many jobs a second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Throughput {
    pub slots: f64,
    pub per_second: f64,
}

impl Throughput {
    fn of(span: Span) -> Self {
        Self { slots: span.exposure / span.seconds.max(1e-9), per_second: span.count / span.seconds.max(1e-9) }
    }
}

/// Why the fleet may not grow freely, and the slots that it may have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bottleneck {
    pub slots: f64,
    /// The job time that was last seen to be the jobs' own.
    pub own_seconds: f64,
    pub finding: Finding,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    /// Jobs are slow, and one step from these slots is to show why.
    Testing { from_slots: f64 },
    /// Jobs run, and none has finished for this long.
    Stalled { seconds: f64 },
    /// More slots finished no more jobs.
    Saturated { before: Throughput, after: Throughput },
    /// Workers that have had the time to start are not taking the jobs that wait.
    Unused { workers: f64, running: f64 },
}

impl Bottleneck {
    /// Whether more workers are known not to help.
    pub fn is_proven(&self) -> bool {
        !matches!(self.finding, Finding::Testing { .. })
    }
}

/// One interval between readings.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub now: f64,
    /// Jobs finished, over the busy slot-seconds.
    pub work: Span,
    pub backlogged: bool,
    /// The same since the job time last changed.
    pub speed: Span,
    /// The work since a job last ended.
    pub unfinished: Span,
    pub dispersion: f64,
    pub completions_per_second: f64,
    pub stalled_seconds: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Detector {
    own_seconds: Option<f64>,
    /// The slots that were busy while jobs ran at their own speed.
    usual_slots: f64,
    pause_seconds: f64,
    stalled_seconds: Option<f64>,
    /// Before a trial, the work of a backlog at its last two levels.
    levels: [Span; 2],
    trial: Option<Trial>,
}

#[derive(Clone, Debug, Default)]
struct Trial {
    /// The work at the lowest level, at all earlier levels, and at this one.
    lowest: Option<Throughput>,
    earlier: Span,
    present: Span,
    /// The part of `present` from one job time on. Completions trail starts, so a growing fleet looks slow until then.
    settled: Span,
    level: f64,
    level_since: f64,
    /// From earlier changes of level. Above zero it speaks for heavier jobs, and below for a shared limit.
    evidence: f64,
    backlogged_at: f64,
    limit: Option<Limit>,
}

#[derive(Clone, Copy, Debug)]
enum Limit {
    Step { from: f64, to: f64 },
    Verdict { before: Throughput, after: Throughput, per_second: f64, until: f64 },
}

impl Detector {
    pub fn bottleneck(&self) -> Option<Bottleneck> {
        let own_seconds = self.own_seconds?;
        let (slots, finding) = match self.trial.as_ref()?.limit? {
            Limit::Step { from, to } => {
                let stalled = self.stalled_seconds.map(|seconds| Finding::Stalled { seconds });
                (to, stalled.unwrap_or(Finding::Testing { from_slots: from }))
            }
            Limit::Verdict { before, after, per_second, .. } => (
                (HEADROOM * per_second * own_seconds).max(self.usual_slots).max(before.slots / SLOW),
                Finding::Saturated { before, after },
            ),
        };
        Some(Bottleneck { slots, own_seconds, finding })
    }

    /// A replica that starts beside a bottleneck must not take the slow jobs' time for their own.
    pub fn recall(&mut self, own_seconds: Option<f64>) {
        self.own_seconds = self.own_seconds.or(own_seconds);
    }

    /// A `declared` job time is taken as the jobs' own until a step shows otherwise.
    pub fn observe(&mut self, sample: Sample, declared: Option<f64>) {
        let Sample { now, work, speed, .. } = sample;
        let [at_least, _] = speed.inverse_bounds(sample.dispersion, 2.0);
        let [_, at_most] = (speed + sample.unfinished).inverse_bounds(sample.dispersion, 1.0);
        // Short jobs finish first, and a short stretch may have been cut out for being quick by chance.
        let needed = if self.own_seconds.is_none() { OWN_SECONDS / 2.0 } else { OWN_SECONDS };
        let is_sure = speed.count >= 3.0 && (speed + sample.unfinished).seconds >= needed;
        self.own_seconds = self.own_seconds.or(declared).into_iter().chain(is_sure.then_some(at_most)).reduce(f64::min);
        self.stalled_seconds = sample.stalled_seconds;
        let Some(own) = self.own_seconds else { return };

        let slowdown = if sample.stalled_seconds.is_some() { SLOW.max(at_least / own) } else { at_least / own };
        self.follow_levels(sample);
        if self.trial.is_none() && slowdown < WATCHED {
            self.usual_slots += (work.exposure / work.seconds - self.usual_slots) * (work.seconds / 60.0).min(1.0);
            if is_sure {
                self.own_seconds =
                    Some(own + (at_most.min(own * SLOW) - own) * (work.seconds / OWN_MEMORY_SECONDS).min(1.0));
            }
        } else if self.trial.is_none() && sample.backlogged {
            self.trial = Some(Trial::after(self.levels, now));
        }
        let ceiling = self.bottleneck().map_or(0.0, |bottleneck| bottleneck.slots);
        let Some(trial) = &mut self.trial else { return };
        match trial.observe(sample, own, slowdown, ceiling, self.pause_seconds.max(FIRST_PAUSE_SECONDS)) {
            Outcome::Open => {}
            Outcome::Retest => {
                self.pause_seconds = (2.0 * self.pause_seconds.max(FIRST_PAUSE_SECONDS)).min(MAX_PAUSE_SECONDS);
            }
            Outcome::Over => (self.trial, self.pause_seconds) = (None, 0.0),
            Outcome::Heavier => (self.trial, self.pause_seconds, self.own_seconds) = (None, 0.0, Some(at_most)),
        }
    }

    fn follow_levels(&mut self, Sample { work, backlogged, .. }: Sample) {
        let [before, present] = self.levels;
        let growth = Throughput::of(work).slots / Throughput::of(present).slots;
        self.levels = match growth {
            _ if !backlogged || self.trial.is_some() => Default::default(),
            // The fleet passes through some levels on its way to the next.
            _ if growth > SAME_LEVEL || growth * SAME_LEVEL < 1.0 => {
                [if present.seconds > 2.0 * work.seconds { present } else { before }, work]
            }
            _ => [before, present.scaled((MEMORY_SECONDS / present.seconds.max(1.0)).min(1.0)) + work],
        };
    }
}

enum Outcome {
    Open,
    Retest,
    /// Jobs are back at their own speed, or none waits.
    Over,
    Heavier,
}

impl Trial {
    /// Jobs that slowed down just as the fleet took a step have had their first one.
    fn after([earlier, present]: [Span; 2], now: f64) -> Self {
        let (before, after, new) =
            (Throughput::of(earlier), Throughput::of(present), Self { backlogged_at: now, ..Self::default() });
        if earlier.seconds < OWN_SECONDS / 3.0 || after.slots < before.slots * MIN_STEP {
            return new;
        }
        Self { lowest: Some(before), earlier, level: after.slots, level_since: now - present.seconds, ..new }
    }

    fn observe(&mut self, sample: Sample, own: f64, slowdown: f64, ceiling: f64, pause: f64) -> Outcome {
        let Sample { now, work, speed, dispersion, .. } = sample;
        let (slots, job) = (work.exposure / work.seconds, speed.rate().map_or(own, |rate| 1.0 / rate.max(1e-9)));
        if sample.backlogged {
            self.record(now, work, job, dispersion);
        }
        let evidence = self.evidence + self.new_evidence(dispersion);
        if evidence > PROOF && sample.stalled_seconds.is_none() && self.job_time_holds() {
            return Outcome::Heavier;
        }
        let at_this_level = if speed.seconds <= now - self.level_since { speed } else { self.settled };
        if let Some(Limit::Verdict { per_second, until, .. }) = &mut self.limit {
            let at_own_speed =
                at_this_level.count > 0.0 && at_this_level.inverse_bounds(dispersion, 2.0)[1] < own * 1.3;
            if at_own_speed && sample.backlogged && slots >= ceiling * 0.9 {
                return Outcome::Over;
            } else if sample.backlogged && slowdown >= WATCHED {
                *per_second = sample.completions_per_second;
            }
            // A fleet that is still well above the ceiling is a test in itself.
            if now < *until || !sample.backlogged || slots > MIN_STEP * ceiling {
                return if !sample.backlogged && now > *until { Outcome::Over } else { Outcome::Open };
            }
            (self.limit, self.evidence) = (Some(Limit::Step { from: slots, to: MIN_STEP * slots }), 0.0);
            (self.lowest, self.settled) = (Some(Throughput::of(self.present)), Span::default());
            self.earlier = std::mem::take(&mut self.present);
            return Outcome::Retest;
        }
        let has_recovered = at_this_level.exposure < own * WATCHED * at_this_level.count
            && job < own * WATCHED
            && sample.stalled_seconds.is_none();
        if has_recovered || now - self.backlogged_at > 30.0 + job {
            return Outcome::Over;
        }

        // A stall says nothing of how much heavier the jobs might be.
        let least_step = if sample.stalled_seconds.is_some() { MIN_STEP.midpoint(MAX_STEP) } else { MIN_STEP };
        let step = |from: f64| Limit::Step { from, to: from * (WATCHED * job / own).clamp(least_step, MAX_STEP) };
        let mut is_decided = false;
        match self.limit {
            None if sample.backlogged => self.limit = Some(step(slots)),
            // The job time is still coming into view.
            Some(Limit::Step { from, .. }) if slots <= from * SAME_LEVEL && self.earlier.seconds == 0.0 => {
                self.limit = Some(step(from));
            }
            Some(Limit::Step { to, .. }) if slots * SAME_LEVEL >= to => {
                is_decided =
                    self.settled.count >= TRIAL_JOBS * dispersion.sqrt() && self.settled.seconds >= TRIAL_SECONDS;
            }
            _ => {}
        }
        match self.lowest.filter(|_| slowdown >= SLOW) {
            Some(before)
                if evidence < -PROOF && slots >= before.slots * SLOW || is_decided && evidence < -PROOF / 4.0 =>
            {
                let (after, per_second) = (Throughput::of(self.present), sample.completions_per_second);
                self.limit = Some(Limit::Verdict { before, after, per_second, until: now + pause });
            }
            _ if is_decided => self.limit = Some(Limit::Step { from: slots, to: MIN_STEP * slots }),
            _ => {}
        }
        Outcome::Open
    }

    fn record(&mut self, now: f64, work: Span, job: f64, dispersion: f64) {
        let slots = work.exposure / work.seconds;
        if slots > self.level * SAME_LEVEL || slots * SAME_LEVEL < self.level {
            self.evidence = (self.evidence + self.new_evidence(dispersion)).max(-1.5 * PROOF);
            let known = if self.settled.seconds > self.present.seconds / 3.0 { self.settled } else { self.present };
            if known.seconds > 2.0 * work.seconds {
                self.earlier = self.earlier + known;
                let level = Throughput::of(known);
                self.lowest = self.lowest.filter(|lowest| lowest.slots <= level.slots).or(Some(level));
            }
            // The first level was not just reached, or the jobs would not have been seen to be slow.
            let since = if self.level > 0.0 { now } else { now - job };
            (self.level, self.level_since, self.present, self.settled) =
                (slots, since, Span::default(), Span::default());
        }
        self.backlogged_at = now;
        self.present = self.present + work;
        if now - self.level_since >= Throughput::of(self.earlier).job_seconds().unwrap_or(job).min(job) {
            self.settled = self.settled + work;
        }
        for span in [&mut self.earlier, &mut self.present, &mut self.settled] {
            *span = span.scaled(((MEMORY_SECONDS + 4.0 * job) / span.seconds.max(1.0)).min(1.0));
        }
    }

    /// Jobs of one length end in waves, and one wave must not pass for a gain.
    fn job_time_holds(&self) -> bool {
        let (present, lowest) = (Throughput::of(self.present), self.lowest.unwrap_or_default());
        present.slots < Throughput::of(self.earlier).slots
            || present.per_second > lowest.per_second * (present.slots / lowest.slots).powf(GAIN)
    }

    /// Whether the jobs finished at this level and at the earlier ones split as their slot-seconds do, as they would
    /// for heavier jobs, or as their seconds do, as under a shared limit.
    fn new_evidence(&self, dispersion: f64) -> f64 {
        let earlier = self.earlier;
        let ratio = |present: Span| {
            if earlier.exposure <= 0.0 || present.exposure <= 0.0 {
                return 0.0;
            }
            let all = earlier + present;
            let of = |part: Span| part.count * ((part.exposure / all.exposure) / (part.seconds / all.seconds)).ln();
            (of(earlier) + of(present)) / dispersion
        };
        // A fleet that is already faster before it has settled will only look better.
        let (early, settled) = (ratio(self.present), ratio(self.settled));
        if early > 0.0 { early.max(settled) } else { settled }
    }
}

impl Throughput {
    fn job_seconds(self) -> Option<f64> {
        (self.per_second > 0.0).then(|| self.slots / self.per_second)
    }
}
