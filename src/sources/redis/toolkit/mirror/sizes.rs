//! How many entries of a list or sorted set may be asked for at once, when Redis will not say how large each is.
//!
//! It does say how large the whole key is. Say that is 52 MB for 50,000 entries, and a sample shows 1 kB to be usual:
//! then only 2 MB are unexplained, and a page of 1,000 holds at most 3 MB wherever the large entries are. Where much is
//! unexplained, any entry may be large, and a page has 12.

use std::{ops::Range, time::Duration};

use redis::cmd;
use tokio::time::Instant;

use super::job::Job;
use crate::sources::redis::client::{Batch, LARGE_PAYLOAD, PAYLOAD_BUDGET, Replies, Slot};

pub(super) const BLIND_PAGE: usize = PAYLOAD_BUDGET / LARGE_PAYLOAD;
const LARGEST_PAGE: usize = 1000;
/// Measuring visits every entry: for this many it takes some milliseconds, and for the second next to none.
const MOST_MEASURED: usize = 100_000;
pub(super) const QUICKLY_MEASURED: usize = 1024;
/// A sample that falls below this is topped up to `FULL_SAMPLE`.
pub(super) const MIN_SAMPLE: usize = 24;
pub(super) const FULL_SAMPLE: usize = 48;

#[derive(Default)]
pub(super) struct Sizes {
    measure: Option<Measure>,
    /// The largest payload of the last round.
    pub largest: usize,
}

#[derive(Clone, Copy)]
struct Measure {
    at: Instant,
    length: usize,
    /// `None` where the server will not tell.
    bytes: Option<usize>,
    exact: bool,
}

pub(super) struct Measuring(Slot<Option<usize>>, bool);

/// What a collection holds, as far as is known.
pub(super) struct Contents<'a> {
    pub length: usize,
    pub unknown: usize,
    pub known_bytes: &'a dyn Fn() -> usize,
    pub sample: &'a [Job],
    /// The least that Redis spends on an entry beside its payload.
    pub overhead: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Page {
    pub entries: usize,
    unexplained: usize,
    usual: usize,
    /// What one entry of unknown size may hold.
    large: usize,
}

impl Page {
    pub fn bytes(self, entries: usize) -> usize {
        self.unexplained.saturating_add(entries * self.usual).min(entries * self.large)
    }
}

impl Sizes {
    /// A pass begins because the contents may have changed.
    pub fn forget(&mut self) {
        self.measure = None;
    }

    fn current(&self, length: usize, ages: [u64; 2]) -> Option<Measure> {
        let [resized, same] = ages.map(Duration::from_millis);
        self.measure.filter(|measure| measure.at.elapsed() < if measure.length == length { same } else { resized })
    }

    pub fn is_measured(&self, length: usize) -> bool {
        self.current(length, [500, 5000]).is_some()
    }

    /// Unless the last measure will still do for the next round.
    pub fn ask(&self, batch: &mut Batch, key: &str, length: usize) -> Option<Measuring> {
        let exact = length <= MOST_MEASURED;
        let samples = if exact { 0 } else { QUICKLY_MEASURED };
        let measure = || Measuring(batch.add(cmd("MEMORY").arg("USAGE").arg(key).arg("SAMPLES").arg(samples)), exact);
        self.current(length, [200, 2000]).is_none().then(measure)
    }

    pub fn take(&mut self, measuring: Option<&Measuring>, replies: &Replies, length: usize) {
        if let Some(Measuring(slot, exact)) = measuring {
            let bytes = replies.get(*slot).ok().flatten();
            self.measure = Some(Measure { at: Instant::now(), length, bytes, exact: *exact });
        }
    }

    /// Bytes an entry.
    pub fn mean(&self) -> usize {
        self.measure.and_then(|measure| measure.bytes?.checked_div(measure.length)).unwrap_or(0)
    }

    pub fn page(&self, contents: &Contents<'_>) -> Page {
        // A megabyte of arguments comes with headers, and in base64 is a third more.
        let largest = self.largest.max(self.mean());
        let large = largest.max(LARGE_PAYLOAD);
        let entries = if largest > LARGE_PAYLOAD * 2 { 1 } else { PAYLOAD_BUDGET / large };
        let blind = Page { entries, unexplained: usize::MAX, usual: 0, large };
        let measure = self.current(contents.length, [500, 5000]).filter(|measure| measure.exact);
        let Some(total) = measure.and_then(|measure| measure.bytes) else { return blind };

        let usual = usual_size(contents.sample);
        let explained = (contents.known_bytes)() + contents.unknown * usual + contents.length * contents.overhead;
        let unexplained = total.saturating_sub(explained);
        // A compressed list measures less than it holds, which shows in what is known of it.
        let compressed = explained > total + total / 4 + LARGE_PAYLOAD || self.largest > total;
        if compressed || unexplained > PAYLOAD_BUDGET - LARGE_PAYLOAD {
            return blind;
        }
        Page { entries: (LARGE_PAYLOAD / usual.max(1)).clamp(entries, LARGEST_PAGE), unexplained, usual, large }
    }
}

/// The mean without the largest eighth, so that it errs low: too high a figure would explain large entries away.
fn usual_size(sample: &[Job]) -> usize {
    let mut sizes: Vec<_> = sample.iter().map(|job| job.bytes as usize).collect();
    sizes.sort_unstable();
    sizes.truncate(sizes.len() - sizes.len() / 8);
    // Only sizes that are alike say much of the entries between them.
    let alike = sample.len() >= MIN_SAMPLE - BLIND_PAGE / 2 && sizes.last().is_some_and(|size| *size <= 32 << 10);
    if alike { sizes.iter().sum::<usize>() / sizes.len() } else { 0 }
}

/// `count` places spread over `0..among`, one in each equal part. Even steps could fall in with a pattern in the jobs.
pub(super) fn spread(count: usize, among: usize, seed: u64) -> impl Iterator<Item = usize> {
    let count = count.min(among);
    (0..count).map(move |part| {
        let (from, to) = (among * part / count, among * (part + 1) / count);
        from + super::job::fingerprint(&(seed ^ from as u64).to_le_bytes()) as usize % (to - from)
    })
}

/// The position that has `place` of the ranges' positions before it.
pub(super) fn nth(ranges: &[Range<usize>], mut place: usize) -> Option<usize> {
    ranges.iter().find_map(|range| {
        let found = (place < range.len()).then_some(range.start + place);
        place = place.saturating_sub(range.len());
        found
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For 50,000 unknown entries of which a sample shows 1 kB each.
    fn page(total: Option<usize>) -> Page {
        let measure = Measure { at: Instant::now(), length: 50_000, bytes: total, exact: true };
        let sample = vec![Job { bytes: 1000, ..Job::UNREADABLE }; MIN_SAMPLE];
        let contents = Contents { length: 50_000, unknown: 50_000, known_bytes: &|| 0, sample: &sample, overhead: 0 };
        Sizes { measure: Some(measure), largest: 1000 }.page(&contents)
    }

    #[test]
    fn a_page_is_long_only_where_the_keys_size_leaves_no_room_for_large_entries() {
        let long = page(Some(52_000_000));
        assert_eq!((long.entries, long.bytes(long.entries)), (1000, 3_000_000));
        for total in [Some(250_000_000), Some(5_000_000), None] {
            let short = page(total);
            assert_eq!((short.entries, short.bytes(short.entries)), (12, PAYLOAD_BUDGET), "{total:?}");
        }
    }
}
