//! A hash of payloads by id. Ids are listed first, and `HSTRLEN` gives each payload's size before it is fetched.

use std::{collections::HashMap, time::Duration};

use async_trait::async_trait;
use redis::cmd;
use tokio::time::Instant;

use super::{
    Census, Collection, Round,
    census::Unexamined,
    job::{Job, fingerprint},
    ranges::Ranges,
    sizes::FULL_SAMPLE,
};
use crate::{
    model::ReadError,
    sources::redis::client::{Batch, PAYLOAD_BUDGET},
};

/// The most ids, payloads and payload bytes that one round fetches.
const MOST_IDS: usize = 5000;
const MOST_PAYLOADS: usize = 2000;
const MOST_PAYLOAD_BYTES: usize = 4 << 20;
/// Ids in a range of the index that is listed again rather than split.
const SHORT: usize = 256;
/// The newest ids, where most come and go, are listed in every pass.
const NEWEST: usize = 32;
/// Without an index all ids are listed at once, so listings are spaced to average this many a second.
const IDS_PER_SECOND: f64 = 25_000.0;
/// For a change that leaves the length as it was, and for a sample.
const LIFETIME: Duration = Duration::from_mins(1);
/// An id, its score, and the protocol's bytes around them.
const LISTED_BYTES: usize = 70;

pub(super) struct Hash {
    /// The sorted set's key. Without one, all ids are in `ids` with a score of 0.
    index: Option<String>,
    /// Fingerprints of ids, newest first.
    ids: Ranges<u64>,
    jobs: HashMap<u64, Entry>,
    /// Stacks of ids whose sizes, and then whose payloads, are still to be fetched.
    to_measure: Vec<Unfetched>,
    to_fetch: Vec<Unfetched>,
    /// The latest of those that were examined in a random order, and so stand for the rest.
    sample: Vec<Job>,
    /// Drawn from the whole hash, to stand for ids that are not listed.
    drawn: Option<(Instant, Vec<u64>)>,
    /// More have come than one round lists, so the draw does not wait for it.
    many_new: bool,
    /// The hash's length where no index or listing accounts for it.
    unindexed: usize,
    /// Without an index: when the ids were listed, and whether to list them now.
    listed: Option<Instant>,
    must_list: bool,
}

enum Entry {
    Pending,
    /// It left between its listing and its fetch.
    Gone,
    Examined(Job),
}

#[derive(Clone)]
struct Unfetched {
    id: Vec<u8>,
    bytes: usize,
    shuffled: bool,
}

#[async_trait]
impl Collection for Hash {
    fn begin(&mut self, length: Option<usize>, now: f64) {
        if self.index.is_some() {
            self.many_new = length > Some(self.ids.known.len() + MOST_IDS);
            return self.ids.begin(self.ids.known.get(NEWEST).map_or(f64::INFINITY, |(score, _)| *score), true);
        }
        let (known, age) = (self.ids.known.len(), self.listed.map_or(LIFETIME, |at| at.elapsed()));
        let length = length.unwrap_or(known);
        // Only jobs that are due leave, so until one is, the length tells of every change.
        let some_due = || self.jobs.values().any(|entry| matches!(entry, Entry::Examined(job) if job.due <= now));
        self.must_list = age >= LIFETIME
            || ((length != known || some_due()) && age.as_secs_f64() >= length.min(known) as f64 / IDS_PER_SECOND);
        self.unindexed = length;
    }

    fn has_work(&self, room: usize) -> bool {
        let pending = !self.to_measure.is_empty() || !self.to_fetch.is_empty();
        pending || self.must_list || self.ids.has_work(room) || self.must_draw()
    }

    async fn run(&mut self, round: &mut Round<'_>) -> Result<(), ReadError> {
        let (key, mut batch) = (round.key, Batch::default());
        let indexed = self.index.as_ref().filter(|_| self.ids.has_work(round.room)).map(|index| {
            let lengths = [batch.count("HLEN", key), batch.count("ZCARD", index)];
            (lengths, self.ids.ask(&mut batch, index, MOST_IDS, round.room))
        });
        let fits = self.unindexed <= round.room;
        let fields = (self.must_list && fits).then(|| batch.add::<Vec<Vec<u8>>>(cmd("HKEYS").arg(key)));
        let drawn = self.must_draw().then(|| batch.add::<Vec<Vec<u8>>>(cmd("HRANDFIELD").arg(key).arg(FULL_SAMPLE)));
        let measured = self.to_measure.len().min(MOST_PAYLOADS.min(round.most).saturating_sub(self.to_fetch.len() / 2));
        let measured = self.to_measure.len() - measured..;
        let size = |Unfetched { id, .. }: &Unfetched| batch.add::<usize>(cmd("HSTRLEN").arg(key).arg(id));
        let sizes: Vec<_> = self.to_measure[measured.clone()].iter().map(size).collect();

        let (mut page, mut bytes) = (Batch::default(), 0);
        let fitting = self.to_fetch.iter().rev().take(round.most).enumerate().take_while(|(index, id)| {
            let fits = *index == 0 || bytes + id.bytes <= MOST_PAYLOAD_BYTES;
            bytes += if fits { id.bytes } else { 0 };
            fits
        });
        let ids: Vec<_> = fitting.map(|(_, id)| &id.id).collect();
        let payloads = (!ids.is_empty()).then(|| page.add::<Vec<Option<Vec<u8>>>>(cmd("HMGET").arg(key).arg(&ids)));
        let fetched = self.to_fetch.len() - ids.len()..;

        let (replies, page) = tokio::try_join!(round.store.send(batch), round.store.fetch(page, bytes))?;
        let sizes = sizes.into_iter().map(|slot| replies.get(slot)).collect::<Result<Vec<_>, _>>()?;
        let payloads = payloads.zip(page).map(|(slot, page)| page.get(slot)).transpose()?;
        let fields = fields.map(|slot| replies.get(slot)).transpose()?;

        let mut listed = Vec::new();
        self.many_new = false;
        if let Some(([length, index_length], plan)) = indexed {
            let unindexed = if replies.get(index_length)? == 0 { replies.get(length)? as usize } else { 0 };
            round.work.effort += plan.counts;
            round.work.changed |= std::mem::replace(&mut self.unindexed, unindexed) != unindexed;
            round.work.changed |=
                self.ids.take(plan, &replies, round.room, |id, _| fingerprint(listed.push_mut(id)))?;
        }
        if std::mem::take(&mut self.must_list) {
            listed = fields.unwrap_or_default();
            self.ids.known = listed.iter().map(|id| (0.0, fingerprint(id))).collect();
            self.unindexed = if fits { listed.len() } else { self.unindexed };
            (self.listed, round.work.changed) = (fits.then(Instant::now), true);
        }
        round.work.effort += listed.len() / 2 + sizes.len() / 2;
        round.work.bytes += listed.len() * LISTED_BYTES + bytes;
        round.work.changed |= !sizes.is_empty() || bytes > 0 || drawn.is_some();

        self.take_payloads(fetched.start, payloads, round);
        self.take_sizes(measured.start, sizes);
        // The ids that were drawn stand for many, so they stay on top.
        let reordered = !listed.is_empty() || drawn.is_some();
        self.await_payloads(listed, true);
        if let Some(slot) = drawn {
            // Redis before 6.2 refuses this, and there is then no sample.
            let ids = replies.get(slot).unwrap_or_default();
            self.drawn = Some((Instant::now(), ids.iter().map(|id| fingerprint(id)).collect()));
            self.await_payloads(ids, false);
        }
        let drawn = self.drawn.as_ref().map_or(&[][..], |(_, ids)| ids);
        if reordered && drawn.iter().any(|id| matches!(self.jobs.get(id), Some(Entry::Pending))) {
            self.to_measure.sort_by_cached_key(|unfetched| drawn.contains(&fingerprint(&unfetched.id)));
        }
        self.sweep(round.room);
        Ok(())
    }

    fn remembered(&self) -> usize {
        self.ids.known.len()
    }

    fn census(&self) -> Census {
        let drawn = self.drawn.iter().flat_map(|(_, ids)| ids).filter(|_| self.unlisted() > 0);
        let entry = |id: &u64| self.jobs.get(id).unwrap_or(&Entry::Gone);
        let sample: Vec<_> = drawn.filter_map(|id| entry(id).job()).collect();
        // With nothing listed, the jobs drawn are all that has been seen.
        let seen = if self.ids.known.is_empty() { &sample[..] } else { &[] };
        let listed = self.ids.known.iter().filter_map(|(score, id)| Some((entry(id).job()?, -score)));
        let pending = self.ids.known.iter().filter(|(_, id)| matches!(entry(id), Entry::Pending)).count();
        let later = if self.listed.is_some() { self.unindexed.saturating_sub(self.ids.known.len()) } else { 0 };
        let unexamined = vec![
            Unexamined { jobs: pending, sample: self.sample.clone(), may_be_due: true },
            Unexamined {
                jobs: self.unlisted().saturating_sub(seen.len()),
                sample: sample.iter().copied().cloned().collect(),
                may_be_due: true,
            },
            // Delayed since the last listing, moments ago.
            Unexamined { jobs: later, sample: Vec::new(), may_be_due: false },
        ];
        let mut census = Census::new(listed.chain(seen.iter().map(|job| (*job, f64::INFINITY))), unexamined);
        census.outdated = self.ids.is_outdated() || (self.listed.is_some() && self.unindexed < self.ids.known.len());
        census
    }
}

impl Entry {
    fn job(&self) -> Option<&Job> {
        if let Self::Examined(job) = self { Some(job) } else { None }
    }
}

impl Hash {
    pub fn new(index: Option<String>) -> Self {
        Self {
            index,
            ids: Ranges::new(SHORT, true),
            jobs: HashMap::new(),
            to_measure: Vec::new(),
            to_fetch: Vec::new(),
            sample: Vec::new(),
            drawn: None,
            many_new: false,
            unindexed: 0,
            listed: None,
            must_list: false,
        }
    }

    fn unlisted(&self) -> usize {
        let indexed: usize = self.ids.open.iter().map(|open| self.ids.unknown(open)).sum();
        indexed + self.ids.dropped + if self.listed.is_some() || self.must_list { 0 } else { self.unindexed }
    }

    fn must_draw(&self) -> bool {
        let worth_it = self.many_new || self.unlisted() > SHORT || (self.ids.known.is_empty() && self.unlisted() > 0);
        worth_it && self.drawn.as_ref().is_none_or(|(at, _)| at.elapsed() > LIFETIME)
    }

    /// Many new ids are shuffled in with the rest. A few go on top, so that they do not wait behind a backlog.
    fn await_payloads(&mut self, mut ids: Vec<Vec<u8>>, may_shuffle: bool) {
        ids.retain(|id| {
            let entry = self.jobs.entry(fingerprint(id)).or_insert(Entry::Gone);
            matches!(entry, Entry::Gone) && matches!(std::mem::replace(entry, Entry::Pending), Entry::Gone)
        });
        if self.to_measure.is_empty() && self.to_fetch.is_empty() {
            self.sample.clear();
        }
        let shuffled = may_shuffle && !ids.is_empty() && ids.len() >= self.to_measure.len().min(SHORT * 4);
        self.to_measure.extend(ids.into_iter().map(|id| Unfetched { id, bytes: 0, shuffled: false }));
        if shuffled {
            self.to_measure.sort_by_cached_key(|id| fingerprint(&id.id));
            self.to_measure.iter_mut().for_each(|id| id.shuffled = true);
        }
    }

    fn take_sizes(&mut self, from: usize, sizes: Vec<usize>) {
        for (id, bytes) in self.to_measure.split_off(from).into_iter().zip(sizes) {
            match bytes {
                0 => drop(self.jobs.insert(fingerprint(&id.id), Entry::Gone)),
                1..=PAYLOAD_BUDGET => self.to_fetch.push(Unfetched { bytes, ..id }),
                _ => drop(self.jobs.insert(fingerprint(&id.id), Entry::Examined(Job::UNREADABLE))),
            }
        }
    }

    /// `payloads` is `None` if they were too large after all.
    fn take_payloads(&mut self, from: usize, payloads: Option<Vec<Option<Vec<u8>>>>, round: &mut Round<'_>) {
        let mut payloads = payloads.map(Vec::into_iter);
        for Unfetched { id, shuffled, .. } in self.to_fetch.split_off(from).into_iter().rev() {
            let job = match &mut payloads {
                Some(payloads) => payloads.next().flatten().map(|payload| round.parser.job(&payload)),
                None => Some(Job::UNREADABLE),
            };
            round.work.examined += 1;
            round.work.effort += 1;
            self.sample.extend(job.clone().filter(|_| shuffled));
            self.jobs.insert(fingerprint(&id), job.map_or(Entry::Gone, Entry::Examined));
        }
        self.sample.drain(..self.sample.len().saturating_sub(SHORT));
    }

    /// Forgets the jobs that have left. Not in the midst of a pass, when their ids may only be waiting to be listed.
    fn sweep(&mut self, room: usize) {
        let (kept, slack) = (self.ids.known.len(), SHORT + self.ids.known.len() / 16);
        let due_may_linger = self.index.is_none() && self.jobs.len() > kept;
        if (due_may_linger || self.jobs.len() > kept + slack)
            && (!self.ids.has_work(room) || self.jobs.len() > room * 2)
        {
            let wanted = self.ids.known.iter().map(|(_, id)| id).chain(self.drawn.iter().flat_map(|(_, ids)| ids));
            self.jobs = wanted.filter_map(|id| self.jobs.remove_entry(id)).collect();
            self.to_measure.retain(|id| self.jobs.contains_key(&fingerprint(&id.id)));
            self.to_measure.shrink_to_fit();
        }
    }
}
