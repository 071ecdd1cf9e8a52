//! What one worker is like: how many jobs it runs at once, and how long it takes to start.
//!
//! Both show only while jobs wait, since every slot that exists is then busy. Workers that crash or never come make
//! either look worse than it is and never better, so a worse figure needs more proof than a better one.

use std::collections::VecDeque;

use crate::control::Platform;

/// Seconds of one fleet size before its jobs per worker are believed. A single worker is either up or not.
const SETTLED_SECONDS: f64 = 12.0;
const SETTLED_ALONE_SECONDS: f64 = 4.0;
/// Fleet sizes, or figures for one worker, that are within this factor count as the same.
const SAME: f64 = 1.25;
/// A lower figure is believed once it holds for two fleets whose sizes differ by this factor.
const OTHER_SIZE: f64 = 1.6;
const MIN_SLOTS: f64 = 0.001;
const MEMORY_SECONDS: f64 = 60.0;
/// Workers that run under this share of their jobs for this long, while jobs wait, are absent or idle.
const IDLE_SHARE: f64 = 0.6;
const IDLE_SECONDS: f64 = 20.0;
/// The start time is the median of this many scale-ups.
const STARTS_KEPT: usize = 3;
/// A longer start is an incident.
const MAX_START_SECONDS: f64 = 900.0;

/// One interval in which jobs waited throughout.
#[derive(Clone, Copy)]
pub(super) struct Backlogged {
    pub now: f64,
    pub seconds: f64,
    /// Running jobs at its end.
    pub running: f64,
    pub finished: f64,
    pub job_seconds: f64,
    /// The replicas, and whether they are in view rather than inferred.
    pub replicas: f64,
    pub observed: bool,
    /// Those that have had the time to start.
    pub due_up: f64,
    /// The replicas, if all are due up and none has left lately.
    pub settled: Option<f64>,
    pub ready_workers: Option<f64>,
    pub platform: Platform,
    /// Whether `concurrency` was set. Its default agrees with a crashed fleet too easily to be evidence.
    pub is_declared: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Stretch {
    workers: f64,
    seconds: f64,
    worker_seconds: f64,
    slot_seconds: f64,
    finished: f64,
    /// Readings with far fewer jobs running than its mean. Workers that never sleep show none while jobs wait.
    dips: u32,
    /// Whether the present figure comes from it, so that it goes on refining that.
    is_source: bool,
}

/// Jobs at once on one worker.
#[derive(Clone, Copy, Debug)]
enum Slots {
    Busy(f64),
    /// A worker that sleeps between short jobs has a pace of its own, in jobs a second, whatever they take.
    Paced(f64),
}

impl Slots {
    fn at(self, job_seconds: f64) -> f64 {
        match self {
            Self::Busy(slots) => slots,
            Self::Paced(per_second) => per_second * job_seconds,
        }
        .max(MIN_SLOTS)
    }
}

impl Stretch {
    fn slots(self, short_job: Option<f64>, declared: f64) -> Slots {
        let paced = Slots::Paced(self.finished / self.worker_seconds);
        let sleeps = short_job.is_some_and(|job| paced.at(job) < IDLE_SHARE * declared);
        if sleeps { paced } else { Slots::Busy(self.slot_seconds / self.worker_seconds) }
    }
}

/// A scale-up whose workers have not been seen yet.
#[derive(Clone, Copy, Debug)]
struct PendingScaleUp {
    at: f64,
    from: f64,
    /// More running jobs than this show that some have come.
    beyond: f64,
}

/// Workers that should be taking jobs, and are not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shortfall {
    /// The fleet when that was first seen.
    pub first_size: f64,
    pub workers: f64,
    pub running: f64,
    pub since: f64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Workers {
    /// As far as anything shows it.
    slots: Option<Slots>,
    /// The figure before the last rise, which the extra pods of a rollout may have caused.
    before_rise: Option<f64>,
    /// Whether absent workers cannot explain that figure.
    pub confirmed: bool,
    stretch: Stretch,
    /// The last stretch with a fleet of another size.
    other: Option<Stretch>,
    replicas: Option<f64>,
    running: f64,
    pending: VecDeque<PendingScaleUp>,
    starts: VecDeque<f64>,
    last_start_at: Option<f64>,
    /// The last scale-up that could not be timed.
    untimed_at: Option<f64>,
    shortfall: Option<Shortfall>,
    /// From the saved state, until the workers show otherwise.
    pub remembered_slots: Option<f64>,
    pub remembered_start: Option<f64>,
}

fn same(a: f64, b: f64) -> bool {
    a <= b * SAME && b <= a * SAME
}

impl Workers {
    pub fn slots(&self, job_seconds: f64) -> Option<f64> {
        self.slots.map(|slots| slots.at(job_seconds))
    }

    /// Whether a worker's running jobs show that it is up.
    pub fn stays_busy(&self) -> bool {
        !matches!(self.slots, Some(Slots::Paced(_)))
    }

    pub fn startup_seconds(&self) -> Option<f64> {
        let mut starts: Vec<_> = self.starts.iter().copied().collect();
        starts.sort_by(f64::total_cmp);
        starts.get(starts.len().saturating_sub(1) / 2).copied().or(self.remembered_start)
    }

    /// How long the oldest scale-up has been waited for.
    pub fn awaited_seconds(&self, now: f64) -> f64 {
        self.pending.front().map_or(0.0, |first| now - first.at)
    }

    pub fn shortfall(&self, now: f64) -> Option<Shortfall> {
        self.shortfall.filter(|shortfall| now - shortfall.since >= IDLE_SECONDS)
    }

    /// With no job waiting, workers may come unseen.
    pub fn observe_slack(&mut self, replicas: Option<f64>) {
        (self.replicas, self.shortfall) = (replicas, None);
        self.pending.clear();
    }

    /// The running jobs always show how many slots there are at least.
    pub fn observe_at_least(&mut self, slots_at_least: f64, declared: f64) {
        if self.stays_busy() && slots_at_least > self.slots(0.0).unwrap_or(declared) * SAME {
            self.before_rise = self.slots(0.0).filter(|_| self.confirmed).or(self.before_rise);
            (self.slots, self.confirmed) = (Some(Slots::Busy(slots_at_least)), false);
        }
    }

    pub fn observe(&mut self, interval: Backlogged, declared: f64) {
        self.time_start(interval);
        let Backlogged { now, seconds, running, finished, job_seconds, observed, due_up, ready_workers, .. } = interval;
        // Jobs that are shorter than an interval are seldom caught running, but their completions tell as much.
        let short_job = Some(job_seconds).filter(|job| *job > 0.0 && *job < seconds / 2.0);
        self.slots.take_if(|slots| matches!(slots, Slots::Paced(_)) && job_seconds > seconds);
        let busy = short_job.map_or(running, |job| running.max(job * finished / seconds));
        if let Some(settled) = interval.settled.filter(|workers| *workers >= 1.0 && (busy > 0.0 || !self.stays_busy()))
        {
            self.count_slots(interval, settled, short_job, declared);
        }
        // Inferred replicas may never have been started, so only those that the store confirms can be at fault.
        let workers = if observed { due_up } else { ready_workers.unwrap_or(0.0).min(due_up) };
        let expected = workers * self.slots(job_seconds).unwrap_or(declared);
        self.shortfall = (expected >= 1.0 && busy < IDLE_SHARE * expected && !interval.platform.is_shared).then(|| {
            let first = self.shortfall.unwrap_or(Shortfall {
                first_size: interval.replicas,
                workers,
                running: busy,
                since: now,
            });
            Shortfall { workers, running: busy, ..first }
        });
    }

    fn count_slots(&mut self, interval: Backlogged, workers: f64, short_job: Option<f64>, declared: f64) {
        let Backlogged { seconds, running, finished, job_seconds, observed, ready_workers, .. } = interval;
        if observed && (ready_workers > Some(workers) || ready_workers == Some(0.0)) {
            // As in a rollout, or a crash.
            return;
        }
        if !same(workers, self.stretch.workers) {
            let ended = std::mem::replace(&mut self.stretch, Stretch { workers, ..Stretch::default() });
            self.other = Some(ended).filter(|ended| ended.seconds >= SETTLED_SECONDS).or(self.other);
        }
        let (kept, stretch) = ((-seconds / MEMORY_SECONDS).exp(), &mut self.stretch);
        stretch.seconds += seconds;
        stretch.worker_seconds = stretch.worker_seconds * kept + workers * seconds;
        stretch.slot_seconds = stretch.slot_seconds * kept + running * seconds;
        stretch.finished = stretch.finished * kept + finished;

        let mean = job_seconds * stretch.finished / stretch.worker_seconds * workers;
        stretch.dips += u32::from(running < IDLE_SHARE * mean);

        let (found, alone) = (stretch.slots(short_job, declared), workers < 2.0);
        let needed = if alone && matches!(found, Slots::Busy(_)) { SETTLED_ALONE_SECONDS } else { SETTLED_SECONDS };
        if stretch.seconds < needed {
            return;
        }
        self.remembered_slots.take_if(|slots| self.confirmed || !same(*slots, found.at(job_seconds)));
        let sleeps = matches!(found, Slots::Paced(_)) && stretch.dips >= 2;
        if sleeps && (stretch.is_source || !matches!(self.slots, Some(Slots::Paced(_)))) {
            (stretch.is_source, self.slots, self.confirmed) = (true, Some(found), observed);
            return;
        }
        let (slots, believed) = (found.at(job_seconds), self.slots(job_seconds));
        let scales = self.other.is_some_and(|other| {
            let sizes = (other.workers / workers).max(workers / other.workers);
            sizes >= OTHER_SIZE && same(other.slots(short_job, declared).at(job_seconds), slots)
        });
        let as_declared = same(slots, declared) && (interval.is_declared || !observed);
        let is_better = believed.is_some_and(|believed| slots > believed * SAME);
        let is_back =
            self.before_rise.is_some_and(|before| same(slots, before) && !believed.is_some_and(|now| same(slots, now)));
        // Workers that also serve another trigger may be busy with its jobs, and so show too few slots.
        if interval.platform.is_shared && slots * SAME < believed.unwrap_or(declared) && !is_back {
            return;
        }
        // Inferred replicas are the fewest there can be, so they can show too few slots and never too many.
        if !observed {
            if as_declared || slots > declared {
                self.slots = self.slots.filter(|_| !is_better);
            } else if alone || scales && believed.unwrap_or(declared) > slots * OTHER_SIZE {
                self.slots = Some(found);
            }
        } else if alone
            || scales
            || is_better
            || is_back
            || believed.is_none_or(|slots| as_declared && !same(slots, declared))
        {
            self.slots = Some(if (slots / declared - 1.0).abs() < 0.15 { Slots::Busy(declared) } else { found });
            let all_up = ready_workers.is_some_and(|ready| ready >= workers);
            self.before_rise = believed.filter(|_| is_better && self.confirmed).or(self.before_rise);
            self.confirmed |= alone || scales || all_up || as_declared || is_back;
        } else if as_declared {
            self.confirmed = true;
        }
    }

    fn time_start(&mut self, interval: Backlogged) {
        let Backlogged { now, seconds, running, replicas, observed, .. } = interval;
        let before = std::mem::replace(&mut self.replicas, observed.then_some(replicas));
        let before = before.map(|before| if interval.platform.shows_waking_late { before.max(1.0) } else { before });
        let at = now - seconds / 2.0;
        self.pending.retain(|scale_up| scale_up.from < replicas && now - scale_up.at < MAX_START_SECONDS);
        let running_before = std::mem::replace(&mut self.running, running);
        let has_come = |scale_up: &mut PendingScaleUp| running > running_before && running > scale_up.beyond;
        // Of scale-ups that come together, as when a full cluster gets a node, the latest is nearest a real start.
        let came = std::iter::from_fn(|| self.pending.pop_front_if(has_come)).last();
        if let Some(scale_up) = came.filter(|scale_up| self.last_start_at.is_none_or(|last| scale_up.at > last)) {
            self.starts.push_front(at - scale_up.at);
            self.starts.truncate(STARTS_KEPT);
            self.last_start_at = Some(now);
        }
        let Some(from) = before.filter(|before| observed && replicas > *before && self.pending.len() < 16) else {
            return;
        };
        // Unless all earlier workers are up or being timed, their arrival would pass for that of these.
        let is_clear = self
            .untimed_at
            .is_none_or(|untimed| at - untimed > self.startup_seconds().unwrap_or(MAX_START_SECONDS / 5.0));
        let first = self.pending.front().map(|first| first.beyond / (first.from + 0.5));
        let known = self.slots(interval.job_seconds).filter(|_| self.confirmed || !self.stays_busy());
        let slots = known.or(first.or(Some(running / from.max(1.0))).filter(|_| is_clear)).unwrap_or(0.0);
        let beyond = (from + 0.5) * slots;
        // Workers that were told to stop may still be busy, and must not pass for new ones.
        if running <= beyond && (beyond > 0.0 || from == 0.0) && self.stays_busy() {
            self.pending.push_back(PendingScaleUp { at, from, beyond });
        } else {
            self.untimed_at = Some(at);
        }
    }
}
