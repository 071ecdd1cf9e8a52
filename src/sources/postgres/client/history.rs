//! What recent statements have shown of themselves and of their tables, which decides how the next ones are run.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use super::{transaction::SHORT_TRY, waiting::Request};
use crate::model::ReadError;

/// Longer than KEDA's polling interval, so that a slow statement is not cut short anew for each poll.
const COST_KEPT: Duration = Duration::from_mins(2);
const LOCK_KEPT: Duration = Duration::from_secs(2);
/// After this many slow statements in a row on the same tables, new ones there are taken to be slow too.
const SLOW_IN_A_ROW: u32 = 3;
const ASSUMED_COST: Duration = Duration::from_millis(1);

struct Cost {
    at: Instant,
    took: Duration,
    /// How many runs in a row were slow.
    slow: u32,
    error: Option<ReadError>,
}

#[derive(Default)]
pub(super) struct History {
    by_statement: HashMap<u64, Cost>,
    by_group: HashMap<u64, Cost>,
    locked: HashMap<String, (Instant, ReadError)>,
}

impl History {
    /// `error` is given if it was cut short.
    pub fn note_cost(&mut self, request: &Request, took: Duration, error: Option<&ReadError>) {
        let note = |costs: &mut HashMap<u64, Cost>, key| {
            if costs.len() == costs.capacity() {
                costs.retain(|_, cost| cost.at.elapsed() < COST_KEPT);
                costs.reserve(costs.len());
            }
            let slow = if took < SHORT_TRY { 0 } else { recent(costs, key).map_or(0, |cost| cost.slow) + 1 };
            costs.insert(key, Cost { at: Instant::now(), took, slow, error: error.cloned() });
        };
        note(&mut self.by_statement, request.identity);
        if !request.relations.is_empty() {
            note(&mut self.by_group, request.group);
        }
    }

    pub fn note_lock(&mut self, relation: &str, error: &ReadError) {
        self.locked.retain(|_, (at, _)| at.elapsed() < LOCK_KEPT);
        self.locked.insert(relation.to_owned(), (Instant::now(), error.clone()));
    }

    pub fn note_unlocked(&mut self, relations: &[String]) {
        self.locked.retain(|relation, _| !relations.contains(relation));
    }

    /// A table of the request's that was locked a moment ago.
    pub fn lock(&self, request: &Request) -> Option<(&String, &ReadError)> {
        let mut known = request.relations.iter().filter_map(|relation| self.locked.get_key_value(relation));
        known.find(|(_, (at, _))| at.elapsed() < LOCK_KEPT).map(|(relation, (_, error))| (relation, error))
    }

    /// `None` for a statement that needs more than a short try.
    pub fn expected_cost(&self, request: &Request) -> Option<Duration> {
        match (recent(&self.by_statement, request.identity), recent(&self.by_group, request.group)) {
            (Some(own), _) => (own.slow == 0).then_some(own.took),
            (None, Some(others)) => (others.slow < SLOW_IN_A_ROW).then_some(others.took),
            (None, None) => Some(ASSUMED_COST),
        }
    }

    /// Why the request has had to wait, if it is known.
    pub fn obstacle(&self, request: &Request) -> Option<ReadError> {
        let cost = || recent(&self.by_statement, request.identity).or_else(|| recent(&self.by_group, request.group));
        self.lock(request).map(|(_, error)| error.clone()).or_else(|| cost()?.error.clone())
    }
}

fn recent(costs: &HashMap<u64, Cost>, key: u64) -> Option<&Cost> {
    costs.get(&key).filter(|cost| cost.at.elapsed() < COST_KEPT)
}
