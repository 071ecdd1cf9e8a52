//! The entries that a group has not read.
//!
//! Redis's own figure, `lag`, is null after XDEL or SETID and before Redis 7, and stays too high for good once entries
//! were trimmed unread. No command counts a range without its payloads, so they are fetched only as far as is safe.

use futures_util::future::try_join;
use redis::{Cmd, cmd};
use tokio::time::Instant;

use super::{
    Stream,
    estimate::{Id, SAMPLES, Span},
    position::{ENTRY_OVERHEAD, Position},
};
use crate::{
    model::{Bound, ReadError},
    sources::{
        queue::Depth,
        redis::{
            client::{Batch, PAYLOAD_BUDGET, Redis},
            toolkit::{Group, Info},
        },
    },
};

/// Entries are stored in nodes of 4 kB. Measuring this many gives the exact size of any stream that fits in a reply.
const MEASURED_NODES: usize = 4096;
/// The entries in a reply to XINFO STREAM.
const IN_INFO: usize = 2;

#[derive(Default)]
pub struct Unread {
    pub entries: f64,
    pub bound: Bound,
    pub first: Option<Id>,
}

/// The first unread entries, and what the stream says of itself.
struct Front {
    ids: Vec<Id>,
    complete: bool,
    info: Info,
    first_pending: Option<Id>,
    /// The size of the whole stream, if that is known exactly.
    bytes: Option<usize>,
}

impl Stream {
    fn after(&self, id: Id, count: usize) -> Cmd {
        cmd("XRANGE").arg(&self.group.stream).arg(format!("({id}")).arg("+").arg("COUNT").arg(count).take()
    }

    pub(super) async fn unread(&self, store: &Redis, at: Option<Position>, depth: Depth) -> Result<Unread, ReadError> {
        let Some(at) = at else { return Ok(Unread::default()) };
        let caught_up = self.lag_check.lock().is_caught_up(&at);
        let unread = if caught_up { Unread::default() } else { self.count(store, &at, depth).await? };
        if unread.bound == Bound::Exact {
            self.lag_check.lock().note_exact(&at, unread.entries);
        }
        Ok(unread)
    }

    async fn count(&self, store: &Redis, at: &Position, depth: Depth) -> Result<Unread, ReadError> {
        // The two add up to all that was ever added, so nothing has been removed.
        if let Some(entries) = at.lag.filter(|lag| at.read.is_some_and(|read| read + lag <= at.length)) {
            let first = at.size.peek::<Vec<Id>>(store, &mut self.after(at.delivered, 1)).await?;
            return Ok(Unread { entries, bound: Bound::Exact, first: first.and_then(|mut ids| ids.pop()) });
        }
        let Some(front) = self.front(store, at, depth).await? else {
            return Ok(Unread {
                entries: at.lag.unwrap_or(at.length).min(at.length),
                bound: Bound::Estimate,
                first: None,
            });
        };
        let first = front.ids.first().copied();
        let (entries, bound) = if front.complete {
            (front.ids.len() as f64, Bound::Exact)
        } else if front.info.field::<Id>("first-entry") > Some(at.delivered) {
            (at.length, Bound::Exact)
        } else {
            self.count_on(store, at, front, depth).await?
        };
        Ok(Unread { entries, bound, first })
    }

    /// `None` where the entries are too large to fetch.
    async fn front(&self, store: &Redis, at: &Position, depth: Depth) -> Result<Option<Front>, ReadError> {
        let Group { stream: key, name } = &self.group;
        let count = at.blind_page().saturating_sub(IN_INFO).min(depth.scan);
        if count == 0 {
            return Ok(None);
        }
        let (mut payloads, mut plain) = (Batch::default(), Batch::default());
        let ids = payloads.add::<Vec<Id>>(&mut self.after(at.delivered, count));
        let info = payloads.add::<Info>(cmd("XINFO").arg("STREAM").arg(key));
        let pending = plain.add::<(u64, Option<Id>, redis::Value, redis::Value)>(cmd("XPENDING").arg(key).arg(name));
        let bytes = plain.add::<usize>(cmd("MEMORY").arg("USAGE").arg(key).arg("SAMPLES").arg(MEASURED_NODES));
        // XINFO STREAM may repeat entries of the page.
        let reserved = at.bytes(count + IN_INFO, at.size.at_most().map(|whole| whole * (1 + IN_INFO)));
        let (Some(payloads), plain) = try_join(store.fetch(payloads, reserved), store.send(plain)).await? else {
            return Ok(None);
        };
        let (ids, info) = (payloads.get(ids)?, payloads.get(info)?);
        let measured = info.field::<usize>("radix-tree-keys").is_some_and(|nodes| nodes <= MEASURED_NODES);
        Ok(Some(Front {
            complete: ids.len() < count || ids.last().copied() == info.field("last-entry"),
            ids,
            info,
            first_pending: plain.get(pending)?.1,
            bytes: plain.get(bytes).ok().filter(|_| measured),
        }))
    }

    /// Counts up to `scanLimit` entries if the whole stream is small enough for that to be safe, and estimates the rest.
    async fn count_on(
        &self,
        store: &Redis,
        at: &Position,
        mut front: Front,
        depth: Depth,
    ) -> Result<(f64, Bound), ReadError> {
        // The first entry has been read, so not all can be unread.
        let possible = |entries: &f64| *entries < at.length;
        let check = *self.lag_check.lock();
        let lag = at.lag.map(|lag| lag - check.excess).filter(possible);
        if let Some(lag) = lag.filter(|_| check.is_trusted()) {
            return Ok((lag.max(front.ids.len() as f64), Bound::Estimate));
        }
        let fits =
            front.bytes.map_or(0, |whole| PAYLOAD_BUDGET.saturating_sub(whole) / ENTRY_OVERHEAD).max(at.blind_page());
        let count = fits.min(depth.scan.saturating_sub(front.ids.len()));
        let last = front.info.field::<Id>("last-entry").unwrap_or_default();
        if let Some(reached) = front.ids.last().filter(|_| count > 0) {
            let page = self.pages(store, &[*reached], count, at.bytes(count, front.bytes)).await?.pop();
            front.complete = page.as_ref().is_some_and(|page| page.len() < count || page.last() >= Some(&last));
            front.ids.extend(page.into_iter().flatten());
        }
        let counted = front.ids.len() as f64;
        if lag.is_some_and(|lag| lag <= counted || (!front.complete && count > at.blind_page())) {
            self.lag_check.lock().agreed_at = Some(Instant::now());
        }
        if front.complete {
            return Ok((counted, Bound::Exact));
        }

        // Both are too high only by the entries that were removed unread.
        let by_counters = lag.or_else(|| Some(front.info.field::<f64>("entries-added")? - at.read?).filter(possible));
        // Workers that delete what they acknowledge leave no history before the first pending entry.
        let no_history = front.first_pending.is_some() && front.first_pending == front.info.field("first-entry");
        let most = at.length - at.pending;
        let entries = if let Some(entries) = by_counters {
            entries
        } else if no_history && front.info.field::<Id>("max-deleted-entry-id") > front.first_pending {
            most
        } else {
            // Samples may overlap, and so hold an entry more than once.
            let whole = front.bytes.map(|whole| whole * SAMPLES);
            let room = whole.map_or(0, |whole| PAYLOAD_BUDGET.saturating_sub(whole) / ENTRY_OVERHEAD);
            let each = (room.min(depth.scan).max(at.blind_page()) / SAMPLES).max(1);
            let span = Span::new(&front.ids, last);
            let samples = self.pages(store, &span.starts(), each, at.bytes(each * SAMPLES, whole)).await?;
            (counted + span.entries(&samples)).min(most)
        };
        Ok((entries.max(counted + 1.0), Bound::Estimate))
    }

    /// The ids after each start, or no pages if they would be too large.
    async fn pages(&self, store: &Redis, starts: &[Id], count: usize, bytes: usize) -> Result<Vec<Vec<Id>>, ReadError> {
        let mut batch = Batch::default();
        let pages: Vec<_> = starts.iter().map(|start| batch.add(&mut self.after(*start, count))).collect();
        let replies = if bytes <= PAYLOAD_BUDGET { store.fetch(batch, bytes).await? } else { None };
        replies.map_or(Ok(Vec::new()), |replies| pages.into_iter().map(|page| replies.get(page)).collect())
    }
}
