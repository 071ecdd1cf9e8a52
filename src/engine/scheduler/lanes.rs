//! Queues of work, each with its own room and its own share of the store's time, so that none can starve another.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use crate::sources::store::{BACKGROUND_SHARE, Urgency};

/// The first is the most pressing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    /// Quotas' live state. Calls wait for it, so it never waits behind them.
    Quotas,
    Calls,
    /// The standing readings that admission answers from.
    Admission,
    /// The reading that follows when a probe's answer changes.
    Waking,
    Tracking,
    Streams,
    /// Background work that is known to cost the store much, or may.
    Costly,
}

pub(super) const LANES: [Lane; 7] =
    [Lane::Quotas, Lane::Calls, Lane::Admission, Lane::Waking, Lane::Tracking, Lane::Streams, Lane::Costly];

impl Lane {
    pub fn urgency(self) -> Urgency {
        if self <= Self::Admission { Urgency::Call } else { Urgency::Background }
    }

    fn most_running(self) -> usize {
        match self {
            Self::Quotas | Self::Calls | Self::Admission => 1024,
            Self::Waking | Self::Tracking => 128,
            Self::Streams => 64,
            Self::Costly => 2,
        }
    }

    /// The share of one server process's time, and the seconds of it that may be saved up.
    fn share(self) -> Option<(f64, f64)> {
        match self {
            Self::Quotas | Self::Calls | Self::Waking => None,
            Self::Admission | Self::Tracking => Some((BACKGROUND_SHARE, 3.0)),
            Self::Streams => Some((0.05, 0.5)),
            Self::Costly => Some((0.1, 0.5)),
        }
    }
}

pub(super) struct Queue<T> {
    lane: Lane,
    pub waiting: VecDeque<T>,
    pub running: usize,
    /// All that it has spent is paid for at this time.
    paid_at: Instant,
}

impl<T> Queue<T> {
    pub fn new(lane: Lane, now: Instant) -> Self {
        Self { lane, waiting: VecDeque::new(), running: 0, paid_at: now }
    }

    /// When the next may start. `None` if that depends on other work coming or ending.
    pub fn next_start(&self, now: Instant) -> Option<Instant> {
        let ahead = self.lane.share().map_or(Duration::MAX, |(share, saved)| Duration::from_secs_f64(saved / share));
        let can_start = !self.waiting.is_empty() && self.running < self.lane.most_running();
        can_start.then(|| now + self.paid_at.saturating_duration_since(now).saturating_sub(ahead))
    }

    /// At a share of a tenth, 200 ms of the store's time take 2 s to pay for.
    pub fn charge(&mut self, cost: Duration, now: Instant) {
        if let Some((share, _)) = self.lane.share() {
            self.paid_at = self.paid_at.max(now) + cost.div_f64(share);
        }
    }
}
