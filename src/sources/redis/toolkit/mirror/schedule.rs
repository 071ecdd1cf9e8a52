//! A sorted set whose members are payloads and whose scores are due times.

use std::{ops::Range, time::Duration};

use async_trait::async_trait;
use redis::cmd;
use tokio::time::Instant;

use super::{
    Census, Collection, Round,
    census::Unexamined,
    job::Job,
    ranges::{Open, Ranges},
    sizes::{BLIND_PAGE, Contents, FULL_SAMPLE, MIN_SAMPLE, QUICKLY_MEASURED, Sizes, nth, spread},
};
use crate::{
    model::ReadError,
    sources::redis::client::{Batch, LARGE_PAYLOAD, PAYLOAD_BUDGET},
};

/// Beside a change, up to this many jobs are examined again.
const SHORT: usize = 4;
/// A skip list's node and a hash table's entry.
const OVERHEAD: usize = 64;
const SAMPLE_LIFETIME: Duration = Duration::from_mins(1);

pub(super) struct Schedule {
    ranges: Ranges<Job>,
    sizes: Sizes,
    /// When the pass began, on the store's clock.
    now: f64,
    length: Option<usize>,
    /// Each job's due time is its score.
    sampled: Vec<(Instant, Job)>,
    /// How many this pass has drawn.
    draws: usize,
    too_large: bool,
}

impl Default for Schedule {
    fn default() -> Self {
        let (ranges, sizes) = (Ranges::new(SHORT, false), Sizes::default());
        Self { ranges, sizes, now: 0.0, length: None, sampled: Vec::new(), draws: 0, too_large: false }
    }
}

#[async_trait]
impl Collection for Schedule {
    fn begin(&mut self, length: Option<usize>, now: f64) {
        (self.now, self.length, self.too_large, self.draws) = (now, length, false, 0);
        self.ranges.begin(now, false);
        self.sampled.retain(|(at, _)| at.elapsed() < SAMPLE_LIFETIME);
        self.sizes.forget();
    }

    fn has_work(&self, room: usize) -> bool {
        !self.too_large && (self.ranges.has_work(room) || self.to_sample().is_some())
    }

    async fn run(&mut self, round: &mut Round<'_>) -> Result<(), ReadError> {
        let known = self.ranges.known.len();
        let unknown = self.unknown(true) + self.unknown(false);
        let length = self.length.unwrap_or(known + unknown);
        let known_bytes = || self.ranges.known.iter().map(|(_, job)| job.bytes as usize).sum();
        let sample: Vec<_> = self.sampled.iter().map(|(_, job)| job.clone()).collect();
        let page = self.sizes.page(&Contents {
            length,
            unknown,
            known_bytes: &known_bytes,
            sample: &sample,
            overhead: OVERHEAD,
        });
        let most = page.entries.min(round.most);

        let mut batch = Batch::default();
        let length_slot = batch.count("ZCARD", round.key);
        let worth_it = length.abs_diff(known) > if length <= QUICKLY_MEASURED { 0 } else { BLIND_PAGE / 2 };
        let measuring = worth_it.then(|| self.sizes.ask(&mut batch, round.key, length)).flatten();
        let ranks = self
            .to_sample()
            .filter(|_| !self.ranges.is_beginning() && (unknown > most || !self.ranges.has_work(round.room)));
        let ranks: Vec<_> = ranks.map(|due| self.ranks(due, most.min(FULL_SAMPLE))).unwrap_or_default();
        let draw =
            |rank| batch.add::<Vec<(Vec<u8>, f64)>>(cmd("ZRANGE").arg(round.key).arg(rank).arg(rank).arg("WITHSCORES"));
        let drawn: Vec<_> = ranks.into_iter().map(draw).collect();
        let plan = self.ranges.ask(&mut batch, round.key, if drawn.is_empty() { most } else { 0 }, round.room);

        let entries = plan.entries + drawn.len();
        round.work.effort = entries + plan.counts;
        let replies = match entries {
            0 => Some(round.store.send(batch).await?),
            _ if self.sizes.mean() > PAYLOAD_BUDGET => None,
            // Known jobs that are listed again are not among the unexplained bytes.
            _ => round.store.fetch(batch, page.bytes(entries) + SHORT * self.sizes.largest).await?,
        };
        let Some(replies) = replies else {
            (self.too_large, round.work.changed) = (true, true);
            return Ok(());
        };
        let length = replies.get(length_slot)? as usize;
        self.length = Some(length);
        self.sizes.take(measuring.as_ref(), &replies, length);
        let drawn = drawn.into_iter().map(|slot| replies.get(slot)).collect::<Result<Vec<_>, _>>()?;

        let mut largest = if entries == 0 { self.sizes.largest } else { 0 };
        let mut examine = |payload: Vec<u8>, due: f64| {
            largest = largest.max(payload.len());
            round.work.examined += 1;
            round.work.bytes += payload.len();
            Job { due, ..round.parser.job(&payload) }
        };
        let changed = self.ranges.take(plan, &replies, round.room, &mut examine)?;
        self.draws += drawn.len();
        self.sampled.extend(drawn.into_iter().flatten().map(|(payload, due)| (Instant::now(), examine(payload, due))));
        let unknown = |due: f64| {
            let beyond = self.ranges.dropped > 0 && self.ranges.known.last().is_some_and(|(last, _)| due >= *last);
            let within = |open: &Open| (open.scores.0..=open.scores.1).contains(&due) && self.ranges.unknown(open) > 0;
            beyond || self.ranges.open.iter().any(within)
        };
        self.sampled.retain(|(_, job)| unknown(job.due));
        (self.sizes.largest, round.work.changed) = (largest, changed || entries > 0);
        Ok(())
    }

    fn remembered(&self) -> usize {
        self.ranges.known.len()
    }

    fn census(&self) -> Census {
        let part = |due: bool| {
            let unreadable = self.too_large && due && self.sizes.mean() > LARGE_PAYLOAD;
            let sample = if unreadable { vec![Job::UNREADABLE] } else { self.sample(due).cloned().collect() };
            Unexamined { jobs: self.unknown(due), sample, may_be_due: due }
        };
        let mut census =
            Census::new(self.ranges.known.iter().map(|(_, job)| (job, 0.0)), vec![part(true), part(false)]);
        census.outdated = self.ranges.is_outdated();
        census
    }
}

impl Schedule {
    /// The ranks of the unknown jobs that were due when the pass began, or of those that were not.
    fn unknown_ranks(&self, due: bool) -> Vec<Range<usize>> {
        let mut before = 0;
        let open = self
            .ranges
            .open
            .iter()
            .map(|open| (open.scores.1, self.ranges.span(open.scores).end, self.ranges.unknown(open)));
        let dropped = self.ranges.known.last().map(|(last, _)| (*last, self.ranges.known.len(), self.ranges.dropped));
        let ranks = open.chain(dropped).map(|(score, known, unknown)| {
            before += unknown;
            (score, known + before - unknown..known + before)
        });
        ranks.filter(|(score, _)| (*score <= self.now) == due).map(|(_, ranks)| ranks).collect()
    }

    fn unknown(&self, due: bool) -> usize {
        self.unknown_ranks(due).iter().map(ExactSizeIterator::len).sum()
    }

    fn sample(&self, due: bool) -> impl Iterator<Item = &Job> {
        self.sampled.iter().map(|(_, job)| job).filter(move |job| (job.due <= self.now) == due)
    }

    /// Which half needs a sample now. Due jobs decide the scaling, so the future ones wait for them.
    fn to_sample(&self) -> Option<bool> {
        let due = self.unknown(true) > 0;
        let lacking = self.unknown(due) > FULL_SAMPLE * 2 && self.sample(due).count() < MIN_SAMPLE;
        // Draws that miss, as in a set that changes fast, must not go on for ever.
        (lacking && self.draws < FULL_SAMPLE * 16).then_some(due)
    }

    fn ranks(&self, due: bool, count: usize) -> Vec<usize> {
        let (ranks, seed) = (self.unknown_ranks(due), (self.ranges.known.len() + self.draws) as u64);
        spread(count, self.unknown(due), seed).filter_map(|place| nth(&ranks, place)).collect()
    }
}
