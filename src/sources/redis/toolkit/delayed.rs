//! `delayedKeys` and `scoreUnit`: sorted sets of payloads, scored by due time, that the user names.

use futures_util::future::try_join_all;
use redis::cmd;

use super::{DueSet, Size, Window, due::DueSlots, peek::SizeSlot};
use crate::{
    config::Keys,
    model::{ReadError, Reading, quote},
    sources::redis::client::{Batch, PAYLOAD_BUDGET, Redis, Replies, Slot},
};

pub struct Delayed(pub Vec<DueSet>);

pub struct DelayedSlots<'a>(Vec<SetSlots<'a>>, Window);

struct SetSlots<'a> {
    set: &'a DueSet,
    members: Slot<u64>,
    counts: DueSlots,
    far_behind: Slot<u64>,
    far_ahead: Slot<u64>,
    size: SizeSlot,
}

/// The sets that have due members.
pub struct Overdue<'a>(Vec<(&'a DueSet, Size)>, Window);

impl Delayed {
    pub fn parse(keys: &mut Keys, default: fn(String) -> DueSet) -> Self {
        let names = keys.list("delayedKeys");
        let unit =
            keys.choice::<fn(String) -> DueSet>("scoreUnit", &[("s", DueSet::in_seconds), ("ms", DueSet::in_millis)]);
        Self(names.into_iter().map(unit.unwrap_or(default)).collect())
    }

    pub fn ask(&self, batch: &mut Batch, window: Window) -> DelayedSlots<'_> {
        let each = self.0.iter().map(|set| {
            // The wrong unit puts a time out by a factor of 1000.
            let now = window.now * set.scores_per_second;
            SetSlots {
                set,
                members: batch.count("ZCARD", &set.key),
                counts: set.ask(batch, window),
                far_behind: batch.add(cmd("ZCOUNT").arg(&set.key).arg(now / 10_000.0).arg(now / 100.0)),
                far_ahead: batch.add(cmd("ZCOUNT").arg(&set.key).arg(now * 100.0).arg("(+inf")),
                size: Size::ask(batch, &set.key),
            }
        });
        DelayedSlots(each.collect(), window)
    }
}

impl<'a> DelayedSlots<'a> {
    pub fn add_to(&self, replies: &Replies, reading: &mut Reading) -> Result<Overdue<'a>, ReadError> {
        let mut overdue = Vec::new();
        for slots in &self.0 {
            let key = quote(&slots.set.key);
            if replies.error_code(slots.members) == Some("WRONGTYPE") {
                return Err(ReadError::mismatch(format!(
                    "delayedKeys: {key} is not a sorted set; name one scored by due time"
                )));
            }
            let (members, counts) = (replies.count(slots.members)?, slots.counts.read(replies)?);
            counts.add_to(reading);
            if replies.get(slots.far_behind)? > 0 || replies.count(slots.far_ahead)? >= members.max(1.0) {
                reading.warn(format!("the scores in {key} are far from the present time: check scoreUnit"));
            }
            if counts.due > 0.0 {
                overdue.push((slots.set, slots.size.read(replies, members)));
            }
        }
        Ok(Overdue(overdue, self.1))
    }
}

impl Overdue<'_> {
    /// How long the earliest member has been due. A score comes only with its payload, so this is unknown where one
    /// member of each set would not fit in one round trip.
    pub async fn wait(&self, store: &Redis) -> Result<Option<f64>, ReadError> {
        if self.0.iter().map(|(_, size)| size.per_entry()).sum::<usize>() > PAYLOAD_BUDGET {
            return Ok(None);
        }
        let waits = self.0.iter().map(|(set, size)| async move {
            let mut earliest = cmd("ZRANGE").arg(&set.key).arg(0).arg(0).arg("WITHSCORES").take();
            let member = size.peek::<Vec<(Vec<u8>, f64)>>(store, &mut earliest).await?.unwrap_or_default().pop();
            Ok::<_, ReadError>(member.map(|(_, score)| self.1.now - score / set.scores_per_second))
        });
        let waits = try_join_all(waits).await?.into_iter().flatten();
        Ok(waits.filter(|seconds| seconds.is_finite() && *seconds >= 0.0).reduce(f64::max))
    }
}
