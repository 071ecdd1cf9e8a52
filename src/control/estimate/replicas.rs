//! The size of the fleet over time: what the platform has started, and what its scale-down window holds.
//!
//! Where the replicas are not in view, they are inferred from the answers that the platform was given.

use std::collections::VecDeque;

use crate::control::Platform;

/// Changes that are remembered. A fleet changes once a sync period at most, and only the latest matter.
const MAX_CHANGES: usize = 48;
const SIZES_SECONDS: f64 = 1800.0;
/// The share of the window that is counted on, since the platform may have read an answer up to a period early.
const HELD_SHARE: f64 = 0.9;
/// A fleet that falls under this share of what should be held has a shorter window than was assumed.
const KEPT_SHARE: f64 = 0.7;
/// For this long after that, nothing is taken as held.
const DISTRUST_SECONDS: f64 = 21_600.0;

/// So many workers from a time on, or until it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Level {
    pub at: f64,
    pub workers: f64,
}

/// A number of workers that changes in steps. The first step also stands for the time before it.
#[derive(Clone, Debug, Default)]
struct Steps(VecDeque<Level>);

impl Steps {
    fn set(&mut self, now: f64, workers: f64, kept_seconds: f64) {
        if self.0.back().is_none_or(|last| (last.workers - workers).abs() > 0.0) {
            self.0.push_back(Level { at: now, workers });
        }
        while self.0.len() > MAX_CHANGES || self.0.get(1).is_some_and(|next| now - next.at > kept_seconds) {
            self.0.pop_front();
        }
    }

    /// The step in force at `time`, and those after it.
    fn since(&self, time: f64) -> impl Iterator<Item = f64> + Clone {
        let first = self.0.iter().rposition(|level| level.at <= time).unwrap_or(0);
        self.0.range(first..).map(|level| level.workers)
    }

    fn at(&self, time: f64) -> f64 {
        self.since(time).next().unwrap_or(0.0)
    }

    fn least_since(&self, time: f64) -> f64 {
        self.since(time).reduce(f64::min).unwrap_or(0.0)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Replicas {
    answers: Steps,
    sizes: Steps,
    /// Until when the window holds each size. Later ones are lower.
    held: VecDeque<Level>,
    /// The most of the held workers that were seen at work.
    seen_working: f64,
    shrank_early_at: Option<f64>,
    was_in_view: bool,
}

impl Replicas {
    /// `busy` workers hold jobs. While jobs wait, those are `all_there` are.
    pub(super) fn observe(&mut self, now: f64, platform: &Platform, busy: f64, all_there: bool) {
        let (sync, window) = (platform.sync_seconds(), platform.window_seconds());
        while self.held.pop_front_if(|level| !(now..=now + window).contains(&level.at)).is_some() {}
        let held = self.held.front().map_or(0.0, |level| level.workers);
        let inferred = || {
            let (before, answer) = (self.sizes.at(now - sync), self.answers.at(now - sync / 2.0));
            let asked = if platform.tolerates(before, answer) { before } else { answer };
            asked.max(held).min(platform.grown(before)).max((busy - 0.25).ceil())
        };
        let size = platform.replicas.map_or_else(inferred, f64::from);
        // Sizes that were only inferred must not pass for changes of the real ones.
        if !std::mem::replace(&mut self.was_in_view, platform.replicas.is_some()) && self.was_in_view {
            self.sizes = Steps::default();
        }
        self.sizes.set(now, size, SIZES_SECONDS);

        let present = platform.replicas.map(f64::from).or(all_there.then_some(busy));
        self.seen_working = self.seen_working.max(present.unwrap_or(0.0)).min(held);
        if platform.scale_down_seconds.is_some() {
            self.shrank_early_at = None;
        } else if present.is_some_and(|workers| workers < KEPT_SHARE * self.seen_working) {
            self.shrank_early_at = Some(now);
        }
        self.shrank_early_at.take_if(|at| now - *at > DISTRUST_SECONDS);
    }

    /// What was answered in the end, after the ceilings.
    pub fn answered(&mut self, now: f64, platform: &Platform, workers: f64) {
        let (sync, size) = (platform.sync_seconds(), self.size());
        if self.answers.0.is_empty() {
            self.answers.set(now - sync, 0.0, sync);
        }
        self.answers.set(now, workers, sync);
        // The platform has surely read what was answered throughout its last period.
        let read = self.answers.least_since(now - sync + 2.0);
        let kept = match read {
            _ if platform.tolerates(size, read) => size.min(read + 1.0),
            _ if platform.chases_peak() => read,
            _ => read.min(size),
        };
        let kept = kept.min(platform.max_replicas.map_or(f64::MAX, f64::from));
        let until = now + (platform.window_seconds() - sync).max(0.0) * HELD_SHARE;
        while self.held.pop_back_if(|level| level.workers <= kept).is_some() {}
        if self.held.len() < MAX_CHANGES {
            self.held.push_back(Level { at: until, workers: kept });
        }
    }

    /// The replicas, whether they have started or not.
    pub fn size(&self) -> f64 {
        self.sizes.0.back().map_or(0.0, |level| level.workers)
    }

    /// The replicas that have been there since `time`.
    pub fn there_since(&self, time: f64) -> f64 {
        self.sizes.least_since(time)
    }

    /// The most replicas that there were since `time`.
    pub fn most_since(&self, time: f64) -> f64 {
        self.sizes.since(time).fold(0.0, f64::max)
    }

    /// When each size that was set after `time` was set.
    pub fn added_since(&self, time: f64) -> impl Iterator<Item = Level> {
        let added = self.sizes.0.iter().skip(1).filter(move |level| level.at > time);
        added.map(|level| Level { workers: self.there_since(level.at), ..*level })
    }

    /// Until when the platform keeps each size whatever is asked now. Later ones are lower.
    pub fn held(&self) -> impl Iterator<Item = Level> {
        self.held.iter().copied().filter(|_| self.shrank_early_at.is_none())
    }
}
