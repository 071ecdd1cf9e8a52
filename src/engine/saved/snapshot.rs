//! The saved state's format, which docs/state.md describes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    control::{
        Memory, OLD_SECONDS,
        totals::{DAYS_KEPT, Days},
    },
    engine::catalog::QueueId,
};

const VERSION: u32 = 1;
/// A `ConfigMap` holds 1 MiB.
pub const MOST_BYTES: usize = 900 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    version: u32,
    pub saved_at: f64,
    pub workloads: BTreeMap<QueueId, Entry>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
    pub days: Days,
}

#[derive(Debug, PartialEq)]
pub enum Unreadable {
    Torn,
    /// It must not be overwritten.
    Newer(u64),
}

impl Entry {
    pub fn remember(&mut self, memory: Option<&Memory>) {
        self.memory = match (&self.memory, memory) {
            (Some(own), Some(other)) => Some(other.merged(own)),
            (own, other) => own.as_ref().or(other).cloned(),
        };
    }
}

impl Snapshot {
    pub fn parse(text: &str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        // The version is written first, so it shows even in a file that is cut short.
        let leading = || text.strip_prefix("{\"version\":")?.split(',').next()?.parse().ok();
        match serde_json::from_str(text).ok().map(|Versioned { version }| version).or_else(leading) {
            Some(version) if version > VERSION.into() => Err(Unreadable::Newer(version)),
            _ => serde_json::from_str(text).map_err(|_| Unreadable::Torn),
        }
    }

    /// Takes in what `other` knows and this does not, as after the store was emptied.
    pub fn merge(&mut self, other: &Self) {
        for (id, theirs) in &other.workloads {
            let entry = self.workloads.entry(id.clone()).or_default();
            entry.remember(theirs.memory.as_ref());
            if theirs.days.counted_until > entry.days.counted_until {
                entry.days = theirs.days.clone();
            }
        }
    }

    /// Drops what is too old, and then what does not fit: the daily totals, oldest first, and after those the
    /// workloads that have been idle longest.
    pub fn fit(&mut self, now: f64) -> String {
        (self.version, self.saved_at) = (VERSION, now.floor());
        let mut days = DAYS_KEPT;
        loop {
            for entry in self.workloads.values_mut() {
                entry.days.keep_last(days, now);
                entry.memory.take_if(|memory| (now - memory.at).abs() > OLD_SECONDS);
            }
            self.workloads.retain(|_, entry| entry.memory.is_some() || !entry.days.all.is_empty());
            let text = serde_json::to_string(self).unwrap_or_default();
            if text.len() <= MOST_BYTES {
                return text;
            }
            if days > 0 {
                days = (days as f64 * MOST_BYTES as f64 / text.len() as f64) as i64;
                continue;
            }
            let at = |entry: &Entry| entry.memory.as_ref().map_or(0, |memory| memory.at as i64);
            let mut idlest: Vec<_> = self.workloads.iter().map(|(id, entry)| (at(entry), id.clone())).collect();
            idlest.sort();
            for (_, id) in &idlest[..idlest.len().div_ceil(20)] {
                self.workloads.remove(id);
            }
        }
    }
}
