//! Which due jobs of one queue are running.
//!
//! Workers take the earliest due job that has no in-progress key, so jobs start only at the front. One sweep of the
//! queue finds those that were running further back; after it, the front and the jobs last seen running are enough.

use std::{collections::HashSet, time::Duration};

use redis::cmd;
use tokio::time::Instant;

use crate::{
    model::ReadError,
    sources::redis::{
        client::{Batch, Replies, Slot},
        toolkit::{DueCounts, DueSet, DueSlots, Window},
    },
};

const IN_PROGRESS: &[u8] = b"arq:in-progress:";
/// The running jobs at the front are taken to end where this many in a row have no in-progress key.
const UNSTARTED_RUN: usize = 32;
const MOST_REMEMBERED: usize = 100_000;
/// After this long without a reading, too much may have happened unseen.
const REMEMBERED_FOR: Duration = Duration::from_mins(2);

/// An id, and its score.
type Job = (Vec<u8>, f64);

/// What the workloads of a store know of one queue.
#[derive(Clone, Default)]
pub struct Known {
    at: Option<Instant>,
    running: HashSet<Vec<u8>>,
    /// How many jobs the front had, up to its last running one.
    front: usize,
    sweep: Sweep,
}

#[derive(Clone, Copy, Default)]
enum Sweep {
    #[default]
    NotBegun,
    /// It goes on at this score, after so many jobs that have it.
    At(f64, usize),
    Done,
}

pub struct IdSlots {
    known: Known,
    now: f64,
    share: usize,
    asked: usize,
    counts: DueSlots,
    front: Slot<Vec<Job>>,
    swept: Option<Slot<Vec<Job>>>,
}

pub struct ProgressSlots {
    ids: IdSlots,
    counts: DueCounts,
    front: Vec<Job>,
    swept: Vec<Job>,
    /// Each id's in-progress key. A finished cron job keeps it, so an id from memory comes with its score.
    in_progress: Vec<InProgress>,
}

struct InProgress {
    id: Vec<u8>,
    exists: Slot<bool>,
    score: Option<Slot<Option<f64>>>,
}

pub struct Examined {
    pub counts: DueCounts,
    pub running: f64,
    pub exact: bool,
    /// More of the front would have told more.
    pub cut_short: bool,
    pub first_ready_score: Option<f64>,
    pub known: Known,
}

impl Known {
    /// `share` is the most ids to fetch in a page.
    pub fn ask(self, batch: &mut Batch, queue: &DueSet, window: Window, share: usize) -> IdSlots {
        let known = if self.at.is_some_and(|at| at.elapsed() < REMEMBERED_FOR) { self } else { Self::default() };
        let (counts, now) = (queue.ask(batch, window), window.now * queue.scores_per_second);
        let mut page = |from: f64, skip: usize, count: usize| {
            batch.add(
                cmd("ZRANGEBYSCORE")
                    .arg(&queue.key)
                    .arg(from)
                    .arg(now)
                    .arg(&["WITHSCORES", "LIMIT"])
                    .arg(skip)
                    .arg(count),
            )
        };
        let (asked, swept) = match known.sweep {
            Sweep::NotBegun => (share, None),
            Sweep::At(score, skip) => (known.next_front(share), Some(page(score, skip, share))),
            Sweep::Done => (known.next_front(share), None),
        };
        IdSlots { known, now, share, asked, counts, front: page(f64::NEG_INFINITY, 0, asked), swept }
    }

    /// With room for the fleet to have grown.
    fn next_front(&self, share: usize) -> usize {
        (self.front + self.front / 2 + 2 * UNSTARTED_RUN).min(share)
    }
}

impl IdSlots {
    pub fn ask_in_progress(
        self,
        replies: &Replies,
        batch: &mut Batch,
        queue: &DueSet,
    ) -> Result<ProgressSlots, ReadError> {
        let (counts, front) = (self.counts.read(replies)?, replies.get(self.front)?);
        let swept = self.swept.map_or(Ok(Vec::new()), |slot| replies.get(slot))?;
        let fetched: HashSet<_> = front.iter().chain(&swept).map(|(id, _)| id).collect();
        let remembered = self.known.running.iter().filter(|id| front.len() == self.asked && !fetched.contains(id));
        let all = fetched.iter().map(|id| (*id, false)).chain(remembered.map(|id| (id, true)));
        let in_progress = all.map(|(id, remembered)| InProgress {
            id: id.clone(),
            exists: batch.add(cmd("EXISTS").arg([IN_PROGRESS, id].concat())),
            score: remembered.then(|| batch.add(cmd("ZSCORE").arg(&queue.key).arg(id))),
        });
        Ok(ProgressSlots { in_progress: in_progress.collect(), ids: self, counts, front, swept })
    }
}

impl ProgressSlots {
    pub fn read(self, replies: &Replies) -> Result<Examined, ReadError> {
        let IdSlots { known, now, share, asked, .. } = self.ids;
        let mut running = HashSet::new();
        for InProgress { id, exists, score } in self.in_progress {
            let score = score.map_or(Ok(Some(now)), |score| replies.get(score))?;
            if replies.get(exists)? && score.is_some_and(|score| score <= now) {
                running.insert(id);
            }
        }
        let front = self.front.iter().rposition(|(id, _)| running.contains(id)).map_or(0, |last| last + 1);
        let whole = self.front.len() < asked || self.front.len() as f64 >= self.counts.due;
        let front_ended = self.front.len() - front >= UNSTARTED_RUN;
        let cut_short = !whole && !front_ended && asked < share;
        let sweep = match known.sweep {
            _ if whole => Sweep::Done,
            _ if cut_short => Sweep::NotBegun,
            Sweep::NotBegun => Sweep::NotBegun.after(&self.front),
            Sweep::At(..) if self.swept.len() == share => known.sweep.after(&self.swept),
            Sweep::At(..) | Sweep::Done => Sweep::Done,
        };
        Ok(Examined {
            counts: self.counts,
            running: (running.len() as f64).min(self.counts.due),
            exact: whole || (front_ended && matches!(sweep, Sweep::Done)),
            cut_short,
            first_ready_score: self.front.iter().find(|(id, _)| !running.contains(id)).map(|(_, score)| *score),
            known: if running.len() > MOST_REMEMBERED {
                Known::default()
            } else {
                Known { at: Some(Instant::now()), running, front, sweep }
            },
        })
    }
}

impl Sweep {
    fn after(self, page: &[Job]) -> Self {
        let Some((_, last)) = page.last() else { return Self::Done };
        let ties = page.iter().filter(|(_, score)| score >= last).count();
        match self {
            Self::At(score, skipped) if score >= *last => Self::At(score, skipped + ties),
            _ => Self::At(*last, ties),
        }
    }
}
