//! Follows a sorted set by comparing counts: a range of scores that holds as many members as are remembered is left
//! alone, and one that does not is split until it is short enough to list again.
//!
//! One new member among 50,000 costs 200 counts, then 64, then a list of 5.

use std::ops::Range;

use redis::cmd;

use super::job::fingerprint;
use crate::{
    model::ReadError,
    sources::redis::client::{Batch, Replies, Slot},
};

const MOST_PARTS: usize = 256;
/// The most counts in one round trip.
const MOST_COUNTS: usize = 1024;

pub(super) struct Ranges<E> {
    /// In order. Under `descending` the scores are negated, so the first are always the last to be forgotten.
    pub known: Vec<(f64, E)>,
    /// Where the store's count is not ours, in order.
    pub open: Vec<Open>,
    /// Members that this pass has dropped from the end for lack of room.
    pub dropped: usize,
    /// Until a pass has made its first round: the score that divides its two halves, and whether to list the first.
    beginning: Option<(f64, bool)>,
    /// A range with no more known members than this is listed rather than split.
    short: usize,
    descending: bool,
    /// Moves the edges from pass to pass, so that one member gone and one come between two edges do not stay hidden.
    shift: usize,
}

/// Above one score and up to another. The lowest range includes -inf.
#[derive(Clone, Copy)]
pub(super) struct Scores(pub f64, pub f64);

#[derive(Clone, Copy)]
pub(super) struct Open {
    pub scores: Scores,
    pub count: usize,
    /// Its known members came with the last page, so the next goes on from them.
    continues: bool,
}

#[derive(Default)]
pub(super) struct Plan {
    asked: Vec<(Scores, Slot<u64>, Option<Listing>)>,
    waiting: Vec<Open>,
    /// The members that its lists may give.
    pub entries: usize,
    pub counts: usize,
}

struct Listing {
    slot: Slot<Vec<(Vec<u8>, f64)>>,
    /// Known members that stay. With `check`, the list begins with the last of them.
    kept: usize,
    check: bool,
    limit: usize,
}

impl<E: PartialEq> Ranges<E> {
    pub fn new(short: usize, descending: bool) -> Self {
        Self { known: Vec::new(), open: Vec::new(), dropped: 0, beginning: None, short, descending, shift: 0 }
    }

    pub fn begin(&mut self, divide: f64, list_first: bool) {
        self.beginning = Some((divide, list_first));
        self.shift = fingerprint(&self.shift.to_le_bytes()) as usize;
    }

    pub fn is_beginning(&self) -> bool {
        self.beginning.is_some()
    }

    pub fn has_work(&self, room: usize) -> bool {
        self.beginning.is_some() || self.open.iter().any(|open| !self.lacks_room(open, room))
    }

    pub fn span(&self, Scores(above, to): Scores) -> Range<usize> {
        let until = |score: f64| self.known.partition_point(|(known, _)| *known <= score);
        (if above == f64::NEG_INFINITY { 0 } else { until(above) })..until(to)
    }

    pub fn unknown(&self, open: &Open) -> usize {
        open.count.saturating_sub(self.span(open.scores).len())
    }

    /// Whether members are remembered that have gone.
    pub fn is_outdated(&self) -> bool {
        self.open.iter().any(|open| open.count < self.span(open.scores).len())
    }

    fn lacks_room(&self, open: &Open, room: usize) -> bool {
        self.known.len() >= room && self.span(open.scores).end == self.known.len() && self.unknown(open) > 0
    }

    /// Lists at most `entries` members.
    pub fn ask(&self, batch: &mut Batch, key: &str, entries: usize, room: usize) -> Plan {
        let mut plan = Plan::default();
        let mut ask = |plan: &mut Plan, scores: Scores, list: Option<(usize, bool, usize)>| {
            let [low, high] = self.arguments(scores);
            let count = batch.add(cmd("ZCOUNT").arg(key).arg(&low).arg(&high));
            let listing = list.map(|(kept, check, limit)| {
                let (name, from, to) =
                    if self.descending { ("ZREVRANGEBYSCORE", high, low) } else { ("ZRANGEBYSCORE", low, high) };
                let mut list = cmd(name);
                list.arg(key)
                    .arg(from)
                    .arg(to)
                    .arg("WITHSCORES")
                    .arg("LIMIT")
                    .arg(kept - usize::from(check))
                    .arg(limit);
                plan.entries += limit;
                Listing { slot: batch.add(&mut list), kept, check, limit }
            });
            plan.counts += 1;
            plan.asked.push((scores, count, listing));
        };
        if let Some((divide, list_first)) = self.beginning {
            let halves = [Scores(f64::NEG_INFINITY, divide), Scores(divide, f64::INFINITY)];
            for (half, list) in halves.into_iter().zip([list_first, false]).filter(|(half, _)| half.0 < half.1) {
                if list && self.span(half).len() <= self.short {
                    ask(&mut plan, half, Some((0, false, entries)));
                } else {
                    self.parts(half).into_iter().for_each(|part| ask(&mut plan, part, None));
                }
            }
            return plan;
        }
        for open in &self.open {
            let (known, left) = (self.span(open.scores).len(), entries.saturating_sub(plan.entries));
            let parts = if known > self.short && !open.continues { self.parts(open.scores) } else { Vec::new() };
            // What cannot be split has one score throughout. It may only have grown, which its last known member shows.
            let check = parts.len() == 1 && open.count > known;
            let kept = if open.continues || check { known } else { 0 };
            let wanted = open.count.saturating_sub(kept) + 1 + usize::from(check);
            if self.lacks_room(open, room) || plan.counts >= MOST_COUNTS {
                plan.waiting.push(*open);
            } else if parts.len() > 1 {
                for part in parts {
                    ask(&mut plan, part, None);
                }
            } else if left >= wanted || (left > 0 && plan.entries == 0) {
                ask(&mut plan, open.scores, Some((kept, check, wanted.min(left.max(1 + usize::from(check))))));
            } else {
                plan.waiting.push(*open);
            }
        }
        plan
    }

    /// Gives whether anything differs from before.
    pub fn take(
        &mut self,
        plan: Plan,
        replies: &Replies,
        room: usize,
        mut entry: impl FnMut(Vec<u8>, f64) -> E,
    ) -> Result<bool, ReadError> {
        let sign = if self.descending { -1.0 } else { 1.0 };
        let mut answers = Vec::new();
        for (scores, count, listing) in plan.asked {
            let listed = listing.map(|listing| replies.get(listing.slot).map(|members| (listing, members)));
            answers.push((scores, replies.get(count)? as usize, listed.transpose()?));
        }
        let mut changed = !std::mem::replace(&mut self.open, plan.waiting).is_empty();
        if self.beginning.take().is_some() {
            changed |= std::mem::take(&mut self.dropped) > 0;
        }
        for (scores, count, listed) in answers {
            let span = self.span(scores);
            let Some((Listing { kept, check, limit, .. }, members)) = listed else {
                changed |= count != span.len();
                if count == 0 {
                    self.known.drain(span);
                } else if count != span.len() {
                    self.open.push(Open { scores, count, continues: false });
                }
                continue;
            };
            let whole = members.len() < limit || kept + members.len() - usize::from(check) >= count;
            let mut members: Vec<_> =
                members.into_iter().map(|(member, score)| (score * sign, entry(member, score))).collect();
            if check && (members.is_empty() || members.remove(0) != self.known[span.end - 1]) {
                self.known.drain(span);
                self.open.push(Open { scores, count, continues: false });
                continue;
            }
            let (replaced, last) = (span.start + kept..span.end, members.last().map(|(score, _)| *score));
            changed |= members[..] != self.known[replaced.clone()];
            self.known.splice(replaced, members);
            if let Some(last) = last.filter(|_| !whole) {
                let rest = Scores(last.next_down().max(scores.0), scores.1);
                let count = count.saturating_sub(self.span(rest).start - span.start);
                self.open.push(Open { scores: rest, count, continues: true });
            }
        }
        self.open.sort_by(|a, b| a.scores.0.total_cmp(&b.scores.0));
        self.shorten_to(room);
        Ok(changed || !self.open.is_empty())
    }

    fn shorten_to(&mut self, room: usize) {
        let Some(&(cut, _)) = self.known.get(room) else { return };
        let beyond = self.open.iter().filter(|open| open.scores.1 >= cut);
        self.dropped += beyond.map(|open| self.unknown(open)).sum::<usize>() + self.known.len() - room;
        self.open.retain(|open| open.scores.1 < cut);
        self.known.truncate(room);
    }

    /// Divided at known scores, with what lies above the last of them as a part of its own.
    fn parts(&self, Scores(above, to): Scores) -> Vec<Scores> {
        let known = &self.known[self.span(Scores(above, to))];
        let inner = &known[..known.partition_point(|(score, _)| *score < to)];
        let step = self.short.max(inner.len().div_ceil(MOST_PARTS));
        let edge =
            |(score, _): &(f64, E)| if (self.shift / step).is_multiple_of(2) { *score } else { score.next_down() };
        let edges = inner.iter().skip(self.shift % step).step_by(step).map(edge);
        let mut edges: Vec<_> = edges.chain(inner.last().map(|(score, _)| *score)).collect();
        edges.retain(|edge| edge.is_finite() && *edge > above);
        edges.dedup();
        let starts = [above].into_iter().chain(edges.iter().copied());
        starts.zip(edges.iter().copied().chain([to])).map(|(above, to)| Scores(above, to)).collect()
    }

    /// The lower and the higher bound, as Redis takes them.
    fn arguments(&self, Scores(above, to): Scores) -> [String; 2] {
        let sign = if self.descending { -1.0 } else { 1.0 };
        let excluded = if above == f64::NEG_INFINITY { "" } else { "(" };
        let [start, end] = [format!("{excluded}{:e}", above * sign), format!("{:e}", to * sign)];
        if self.descending { [end, start] } else { [start, end] }
    }
}
