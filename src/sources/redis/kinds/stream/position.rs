//! Where a group is in its stream, and what earlier counts have shown of its `lag`.

use std::time::Duration;

use tokio::time::Instant;

use super::estimate::Id;
use crate::sources::redis::{
    client::{LARGE_PAYLOAD, PAYLOAD_BUDGET},
    toolkit::{Info, Size},
};

/// What an entry may take in a reply beyond what it takes in a node: its id, its fields' names and the framing.
pub const ENTRY_OVERHEAD: usize = 1024;
const LAG_TRUSTED_FOR: Duration = Duration::from_mins(1);

/// Where a group is in its stream.
pub struct Position {
    pub pending: f64,
    pub read: Option<f64>,
    pub lag: Option<f64>,
    pub delivered: Id,
    pub length: f64,
    pub size: Size,
}

impl Position {
    pub fn new(group: &Info, length: f64, size: Size) -> Self {
        Self {
            pending: group.field("pending").unwrap_or(0.0),
            read: group.field("entries-read"),
            lag: group.field("lag"),
            delivered: group.field("last-delivered-id").unwrap_or_default(),
            length,
            size,
        }
    }

    /// How many entries one reply may hold, when nothing is known of each.
    pub fn blind_page(&self) -> usize {
        PAYLOAD_BUDGET / self.size.per_entry().max(LARGE_PAYLOAD)
    }

    /// The most that so many entries can take in a reply.
    pub fn bytes(&self, entries: usize, whole: Option<usize>) -> usize {
        let blind = entries.saturating_mul(self.size.per_entry().max(LARGE_PAYLOAD));
        whole.map_or(blind, |whole| blind.min(whole + entries * ENTRY_OVERHEAD))
    }
}

#[derive(Clone, Copy, Default)]
pub struct LagCheck {
    /// When a long count last agreed with `lag`.
    pub agreed_at: Option<Instant>,
    /// By how much `lag` was too high at the last exact count.
    pub excess: f64,
    /// The last delivered id and the `lag` at which nothing was unread.
    caught_up: Option<(Id, f64)>,
}

impl LagCheck {
    pub fn is_trusted(self) -> bool {
        self.agreed_at.is_some_and(|at| at.elapsed() < LAG_TRUSTED_FOR)
    }

    /// A new entry would have raised `lag`.
    pub fn is_caught_up(self, at: &Position) -> bool {
        at.length == 0.0 || at.lag.is_some_and(|lag| lag == 0.0 || self.caught_up == Some((at.delivered, lag)))
    }

    pub fn note_exact(&mut self, at: &Position, unread: f64) {
        self.excess = at.lag.map_or(0.0, |lag| (lag - unread).max(0.0));
        self.caught_up = at.lag.filter(|_| unread == 0.0).map(|lag| (at.delivered, lag));
    }
}
