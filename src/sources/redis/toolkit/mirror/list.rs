//! A list whose jobs are added at the head and taken from the tail.
//!
//! Each job keeps its position, counted from the first tail that was seen. The tail's fingerprint then tells how many
//! have been taken, and the length how many have come. Anything else, such as jobs put back, shows as a conflict with
//! what is remembered, and the list is examined anew.

use std::{collections::BTreeMap, ops::Range};

use async_trait::async_trait;
use redis::cmd;

use super::{
    Census, Collection, Round,
    census::Unexamined,
    job::{Job, fingerprint},
    sizes::{BLIND_PAGE, Contents, FULL_SAMPLE, MIN_SAMPLE, QUICKLY_MEASURED, Sizes, nth, spread},
};
use crate::{
    model::ReadError,
    sources::redis::client::{Batch, LARGE_PAYLOAD, PAYLOAD_BUDGET},
};

/// Of a list too long to remember, this many at each end are: what workers take next, and what has just come.
const ENDS: usize = 2000;
/// Redis walks to a position from the nearer end, and this many steps cost as much as one entry.
const STEPS_PER_ENTRY: usize = 1000;
/// The tail twice, and the newest known job.
const CHECKS: usize = 3;

#[derive(Default)]
pub(super) struct List {
    jobs: BTreeMap<usize, Job>,
    /// The positions in use when the pass began, less those taken since.
    span: Range<usize>,
    /// Those of them that are not in `jobs`, in order.
    holes: Vec<Range<usize>>,
    sampled: Vec<usize>,
    sizes: Sizes,
    /// Until a pass has compared the ends: the length that its caller saw.
    unchecked: Option<usize>,
    /// The newest job that was known then, until it is found in its place. If it is, so are all before it.
    unverified: Option<usize>,
    /// How many were taken during the last round, which moves every index by as much.
    drift: usize,
    trouble: Option<Trouble>,
}

#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    /// Workers took all that was remembered between two rounds, so only one page that is read whole tells anything.
    Outrun,
    /// The last round learned nothing.
    Stalled,
    TooLarge,
}

#[async_trait]
impl Collection for List {
    fn begin(&mut self, length: Option<usize>, _: f64) {
        self.unchecked = Some(length.unwrap_or(self.span.len()));
        self.trouble = self.trouble.filter(|trouble| *trouble == Trouble::Outrun);
        self.unverified = self.unverified.or(self.jobs.last_key_value().map(|(at, _)| *at));
        self.drift = 0;
        self.sizes.forget();
    }

    fn has_work(&self, room: usize) -> bool {
        let wanted = !self.wanted(room).is_empty() || (!self.holes.is_empty() && self.needs_sample());
        matches!(self.trouble, None | Some(Trouble::Outrun)) && (self.unchecked.or(self.unverified).is_some() || wanted)
    }

    async fn run(&mut self, round: &mut Round<'_>) -> Result<(), ReadError> {
        let length = self.unchecked.unwrap_or(self.span.len());
        let mut batch = Batch::default();
        let length_slot = batch.count("LLEN", round.key);
        let quiet = self.holes.is_empty() && length == self.span.len() && self.trouble.is_none();
        let measuring = (!quiet || length <= QUICKLY_MEASURED).then(|| self.sizes.ask(&mut batch, round.key, length));
        let measuring = measuring.flatten();
        // A short list's size first: its payloads then need little of the budget, and many lists are read at once.
        if length <= QUICKLY_MEASURED && !self.sizes.is_measured(length) {
            let replies = round.store.send(batch).await?;
            self.sizes.take(measuring.as_ref(), &replies, length);
            return Ok(());
        }

        let (runs, sampling, bytes) = self.plan(length, round);
        let from_tail = |offset: usize| -1 - offset.cast_signed();
        let mut page = |run: &Range<usize>| {
            round.work.effort += run.len() + run.start.min(length.saturating_sub(run.end)) / STEPS_PER_ENTRY;
            batch
                .add::<Vec<Vec<u8>>>(cmd("LRANGE").arg(round.key).arg(from_tail(run.end - 1)).arg(from_tail(run.start)))
        };
        let pages: Vec<_> = runs.iter().map(&mut page).collect();
        // A pipeline is not atomic, and a job taken in the midst of it would shift the later pages.
        let tail_again = (runs.len() > 1).then(|| page(&(0..1)));
        let too_large = self.sizes.mean() > PAYLOAD_BUDGET / CHECKS;
        let replies = if too_large { None } else { round.store.fetch(batch, bytes).await? };
        let Some(replies) = replies else {
            self.start_over(length);
            (self.trouble, self.unchecked, round.work.changed) = (Some(Trouble::TooLarge), None, true);
            return Ok(());
        };

        let length = replies.get(length_slot)? as usize;
        self.sizes.take(measuring.as_ref(), &replies, length);
        let mut pages = pages.into_iter().map(|page| replies.get(page)).collect::<Result<Vec<_>, _>>()?;
        if tail_again.map(|page| replies.get(page)).transpose()?.is_some_and(|tail| tail.last() != pages[0].last()) {
            pages.truncate(1);
        }
        let entries = runs.iter().zip(&pages).flat_map(|(run, page)| (run.start..).zip(page.iter().rev()));
        self.take_in(length, &entries.collect::<Vec<_>>(), sampling, round);
        Ok(())
    }

    fn remembered(&self) -> usize {
        self.jobs.len()
    }

    fn census(&self) -> Census {
        let mut sample = self.sample();
        if self.trouble == Some(Trouble::TooLarge) && self.sizes.mean() > LARGE_PAYLOAD {
            sample = vec![Job::UNREADABLE];
        } else if sample.is_empty() {
            // Jobs that have just come are most like those that came before them.
            sample = self.jobs.values().rev().take(MIN_SAMPLE).cloned().collect();
        }
        let unexamined = Unexamined { jobs: self.unknown(), sample, may_be_due: true };
        Census::new(self.jobs.values().map(|job| (job, 0.0)), vec![unexamined])
    }
}

impl List {
    fn unknown(&self) -> usize {
        self.holes.iter().map(ExactSizeIterator::len).sum()
    }

    /// The examined jobs that still border on an unexamined stretch.
    fn sample(&self) -> Vec<Job> {
        let borders = |at: &&usize| self.holes.iter().any(|hole| hole.end == **at || hole.start == **at + 1);
        self.sampled.iter().filter(borders).filter_map(|at| self.jobs.get(at).cloned()).collect()
    }

    fn needs_sample(&self) -> bool {
        self.unknown() > FULL_SAMPLE * 2 && self.sample().len() < MIN_SAMPLE
    }

    /// The middle of a list that is too long to remember.
    fn forgotten(&self, room: usize) -> Range<usize> {
        let kept = ENDS.min(room / 3);
        if self.span.len() > room { self.span.start + kept..self.span.end - kept } else { 0..0 }
    }

    /// The holes to fill, those nearest to an end first.
    fn wanted(&self, room: usize) -> Vec<Range<usize>> {
        let mut holes = without(&self.holes, &self.forgotten(room));
        holes.sort_by_key(|hole| (hole.start - self.span.start).min(self.span.end - hole.end));
        holes
    }

    /// Offsets from the tail to fetch, the first of them at the tail; whether they are a sample; and their bytes.
    fn plan(&mut self, length: usize, round: &Round<'_>) -> (Vec<Range<usize>>, bool, usize) {
        let outrun = self.trouble == Some(Trouble::Outrun);
        let known_bytes = || if outrun { 0 } else { self.jobs.values().map(|job| job.bytes as usize).sum() };
        let unknown = if outrun { length } else { length.saturating_sub(self.jobs.len()) };
        let sample = self.sample();
        let page =
            self.sizes.page(&Contents { length, unknown, known_bytes: &known_bytes, sample: &sample, overhead: 0 });
        let checks = if page.entries > BLIND_PAGE { 0 } else { CHECKS };
        let mut left = page.entries.saturating_sub(checks).clamp(1, round.most);
        if (outrun || self.jobs.is_empty()) && length <= left.max(page.entries.min(round.most)) {
            let whole = 0..length.max(1);
            return (vec![whole], false, page.bytes(length) + self.sizes.largest);
        }

        if self.unchecked.is_some() {
            self.resize(self.span.start + length.max(self.span.len()));
        }
        let tail = self.span.start;
        let newest = self
            .unverified
            .filter(|at| *at > tail)
            .map(|at| at.saturating_sub((self.drift * 2).min(left / 2)).max(tail)..at + 1);
        left -= newest.as_ref().map_or(0, |run| run.len() - 1);
        let mut runs: Vec<_> = std::iter::once(tail..tail + 1).chain(newest).collect();
        let sampling = self.unknown() > left && self.needs_sample();
        if sampling {
            let places = spread(left.min(FULL_SAMPLE), self.unknown(), (tail + self.jobs.len()) as u64);
            runs.extend(places.filter_map(|place| nth(&self.holes, place)).map(|at| at..at + 1));
        }
        for hole in self.wanted(round.room).into_iter().filter(|_| !sampling).take(BLIND_PAGE * 2) {
            let start = hole.start.saturating_sub((self.drift * 2).min(left / 2)).max(tail);
            let count = left.min(hole.end - start);
            let near_tail = hole.start - tail <= self.span.end - hole.end;
            runs.extend((count > 0).then(|| if near_tail { start..start + count } else { hole.end - count..hole.end }));
            left -= count;
        }
        let entries = runs.iter().map(ExactSizeIterator::len).sum::<usize>() + 1;
        let bytes = page.bytes(entries) + self.sizes.largest * (CHECKS + self.drift.min(left) * 2);
        (runs.into_iter().map(|run| run.start - tail..run.end - tail).collect(), sampling, bytes)
    }

    /// `entries` come with their offsets from the tail as it now is.
    fn take_in(&mut self, length: usize, entries: &[(usize, &Vec<u8>)], sampling: bool, round: &mut Round<'_>) {
        let before = (self.span.clone(), self.jobs.len());
        let prints: Vec<_> = entries.iter().map(|(_, payload)| fingerprint(payload)).collect();
        let tail = self.jobs.iter().find(|(_, job)| Some(&job.fingerprint) == prints.first()).map(|(at, _)| *at);
        let agrees = |tail: &usize| {
            let same = |((offset, _), print): (&(usize, _), &u64)| {
                self.jobs.get(&(tail + offset)).is_none_or(|job| job.fingerprint == *print)
            };
            self.jobs.last_key_value().is_some_and(|(last, _)| *last < tail + length)
                && entries.iter().zip(&prints).all(same)
        };
        let tail = tail.filter(agrees);
        let (first, lost) = (self.unchecked.take().is_some(), tail.is_none());
        if let Some(tail) = tail {
            self.drift = if first { 0 } else { tail - self.span.start };
            self.jobs = self.jobs.split_off(&tail);
            (self.span.start, self.holes) = (tail, without(&self.holes, &(0..tail)));
            // Jobs that come during a pass are for the next one, or a busy list's would never end.
            self.resize(if first { tail + length } else { self.span.end.min(tail + length) });
        } else {
            self.start_over(length);
        }

        let (tail, seen) =
            (self.span.start, |at: usize| entries.iter().any(|(offset, _)| self.span.start + offset == at));
        self.unverified = self.unverified.filter(|at| *at >= tail && self.jobs.contains_key(at) && !seen(*at));
        self.sizes.largest = 0;
        for (offset, payload) in entries {
            let at = self.span.start + offset;
            round.work.bytes += payload.len();
            self.sizes.largest = self.sizes.largest.max(payload.len());
            if self.span.contains(&at) && !self.jobs.contains_key(&at) {
                self.jobs.insert(at, round.parser.job(payload));
                self.holes = without(&self.holes, &(at..at + 1));
                self.sampled.extend((sampling && *offset > 0).then_some(at));
                round.work.examined += 1;
            }
        }
        self.sampled.retain(|at| self.holes.iter().any(|hole| hole.end == *at || hole.start == at + 1));
        if first {
            self.forget(self.forgotten(round.room));
        }
        round.work.changed = lost || round.work.examined > 0 || before != (self.span.clone(), self.jobs.len());
        self.trouble = match (lost && before.1 > 0, round.work.examined) {
            (true, _) if !first && self.trouble == Some(Trouble::Outrun) => Some(Trouble::Stalled),
            (true, _) => Some(Trouble::Outrun),
            (false, 0) if !first => Some(Trouble::Stalled),
            (false, _) => None,
        };
    }

    fn resize(&mut self, end: usize) {
        match self.holes.last_mut().filter(|last| last.end == self.span.end) {
            Some(last) => last.end = last.end.max(end),
            None => self.holes.push(self.span.end..end.max(self.span.end)),
        }
        (self.span.end, self.holes) = (end, without(&self.holes, &(end..usize::MAX)));
    }

    fn start_over(&mut self, length: usize) {
        *self = Self { sizes: std::mem::take(&mut self.sizes), trouble: self.trouble, ..Self::default() };
        self.resize(length);
    }

    fn forget(&mut self, middle: Range<usize>) {
        if middle.is_empty() {
            return;
        }
        self.jobs.retain(|at, _| !middle.contains(at) || self.sampled.contains(at));
        let starts = [self.span.start].into_iter().chain(self.jobs.keys().map(|at| at + 1));
        let ends = self.jobs.keys().copied().chain([self.span.end]);
        self.holes = starts.zip(ends).map(|(start, end)| start..end).filter(|hole| !hole.is_empty()).collect();
    }
}

fn without(ranges: &[Range<usize>], cut: &Range<usize>) -> Vec<Range<usize>> {
    let sides = |range: &Range<usize>| [range.start..range.end.min(cut.start), range.start.max(cut.end)..range.end];
    ranges.iter().flat_map(sides).filter(|range| !range.is_empty()).collect()
}
