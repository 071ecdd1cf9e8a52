//! Each change of every workload's decision or health: a line in the log, and a day of history within one budget of
//! memory.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;
use serde::Serialize;

use super::{DecisionJson, Number, Status, timeline::Timeline};
use crate::{
    control::{Cause, Condition},
    model::unix_seconds,
};

const KEPT_SECONDS: f64 = 86_400.0;
/// Some 4,000 lines.
const MOST_BYTES: usize = 5 << 20;
/// A change is a repeat if it returns to one of this many before it, by small steps only.
const REPEAT_WITHIN: usize = 12;
/// This many repeats in a row get a line each. The last of them then stands for all that follow.
const PLAIN_REPEATS: usize = 4;

/// What has to differ for a decision to count as changed.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Summary {
    workers: u32,
    active: bool,
    limited_by: Option<&'static str>,
    /// `None` for `ok` and `idle` alike.
    trouble: Option<(Condition, Option<Cause>)>,
}

impl Summary {
    /// In the same health, and within 2 workers or a fifth.
    fn is_near(self, other: Self) -> bool {
        self.trouble == other.trouble && self.workers.abs_diff(other.workers) <= (self.workers / 5).max(2)
    }
}

#[derive(Clone)]
pub struct Change {
    /// In Unix seconds.
    pub at: f64,
    /// The workers before it, unless it is the first.
    pub from: Option<u32>,
    /// Set where trouble began, changed or ended.
    pub new_health: Option<(Condition, Option<Cause>)>,
    /// The decision, as JSON.
    pub line: Arc<str>,
    summary: Summary,
    /// Set on a repeat.
    run: Option<Run>,
}

/// Repeats in a row, as in 0 → 1 → 0 → 1.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub changes: u32,
    pub since: Number,
    pub fewest_workers: u32,
    pub most_workers: u32,
}

impl Change {
    pub fn workers(&self) -> u32 {
        self.summary.workers
    }

    /// Set if it stands for more changes than itself.
    pub fn folded(&self) -> Option<Run> {
        self.run.filter(|run| run.changes > 1)
    }

    /// Takes the `next` in, if both are repeats.
    fn fold(&mut self, next: &Self) -> bool {
        let Some((run, more)) = self.run.zip(next.run) else { return false };
        let run = Run {
            changes: run.changes.saturating_add(more.changes),
            since: run.since,
            fewest_workers: run.fewest_workers.min(more.fewest_workers),
            most_workers: run.most_workers.max(more.most_workers),
        };
        *self = Self { from: self.from, run: Some(run), ..next.clone() };
        true
    }

    /// With `folded` in its line, where that is set.
    fn marked(mut self) -> Self {
        let run = self.folded().and_then(|run| serde_json::to_string(&run).ok());
        if let Some((run, fields)) = run.zip(self.line.strip_suffix('}')) {
            self.line = format!(r#"{fields},"folded":{run}}}"#).into();
        }
        self
    }

    fn bytes(&self) -> usize {
        self.line.len() + size_of::<Self>()
    }
}

#[derive(Default)]
pub struct Journal {
    lines: Mutex<Lines>,
    /// Each workload starts from a clone, which shares its budget.
    pub(super) empty_timeline: Timeline,
}

#[derive(Default)]
struct Lines {
    /// Oldest first.
    by_workload: HashMap<Arc<str>, Vec<Change>>,
    bytes: usize,
}

impl Journal {
    pub(super) fn record(&self, status: &Status, before: &mut Option<Summary>) {
        let (decision, health) = (&status.decision, status.condition());
        let summary = Summary {
            workers: decision.desired_workers,
            active: decision.active,
            limited_by: decision.limited_by.as_ref().map(|by| by.limit.kind()),
            trouble: health.0.needs_a_person().then_some(health),
        };
        let before = before.replace(summary);
        if before == Some(summary) {
            return;
        }
        let from = before.map(|before| before.workers);
        if from.unwrap_or(0) != summary.workers {
            tracing::info!(
                workload = &*status.name,
                from,
                to = summary.workers,
                reason = status.reason(),
                "desired workers changed"
            );
        }
        let (at, new_health) =
            (unix_seconds(), (before.unwrap_or_default().trouble != summary.trouble).then_some(health));
        let line = DecisionJson::new(status).for_history(at).line().into();
        self.lines.lock().add(&status.name, Change { at, from, new_health, line, summary, run: None }, MOST_BYTES);
    }

    /// Oldest first.
    pub fn of(&self, workload: &str) -> Vec<Change> {
        self.since(workload, unix_seconds() - KEPT_SECONDS).into_iter().map(Change::marked).collect()
    }

    /// For a person: the `most` notable changes, oldest first, with each run folded whole; and how many are left out.
    pub fn digest(&self, workload: &str, since: f64, most: usize) -> (Vec<Change>, usize) {
        let mut changes = self.since(workload, since);
        changes.dedup_by(|next, last| last.fold(next));
        let left_out = changes.len().saturating_sub(most);
        keep_notable(&mut changes, most);
        (changes, left_out)
    }

    fn since(&self, workload: &str, since: f64) -> Vec<Change> {
        let lines = self.lines.lock();
        lines.by_workload.get(workload).into_iter().flatten().filter(|change| change.at >= since).cloned().collect()
    }
}

/// Keeps the `most` newest, but gives up to a quarter of the places to the largest fleets and another to changes of
/// health, so that last night's burst outlasts a busy morning.
fn keep_notable(changes: &mut Vec<Change>, most: usize) {
    if changes.len() <= most {
        return;
    }
    let (newest, quarter) = ((0..changes.len()).rev(), most.div_ceil(4));
    let mut largest: Vec<_> = newest.clone().collect();
    largest.sort_by_key(|index| Reverse(changes[*index].workers()));
    let of_health = newest.clone().filter(|index| changes[*index].new_health.is_some());
    let mut ranked =
        newest.clone().take(1).chain(largest.into_iter().take(quarter)).chain(of_health.take(quarter)).chain(newest);
    let mut kept = BTreeSet::new();
    while kept.len() < most
        && let Some(index) = ranked.next()
    {
        kept.insert(index);
    }
    *changes = kept.into_iter().map(|index| changes[index].clone()).collect();
}

impl Lines {
    fn add(&mut self, workload: &Arc<str>, mut change: Change, most_bytes: usize) {
        let (own, at, summary) = (self.by_workload.entry(Arc::clone(workload)).or_default(), change.at, change.summary);
        let mut near = own.iter().rev().take(REPEAT_WITHIN).take_while(|earlier| summary.is_near(earlier.summary));
        if near.any(|earlier| earlier.summary == summary) {
            let (workers, from) = (summary.workers, change.from.unwrap_or(summary.workers));
            let (fewest_workers, most_workers) = (workers.min(from), workers.max(from));
            change.run = Some(Run { changes: 1, since: Number(at), fewest_workers, most_workers });
        }
        self.bytes += change.bytes();
        let repeats = own.iter().rev().take(PLAIN_REPEATS).take_while(|earlier| earlier.run.is_some()).count();
        match own.last_mut().filter(|_| repeats == PLAIN_REPEATS && change.run.is_some()) {
            Some(last) => {
                self.bytes -= last.bytes();
                last.fold(&change);
            }
            None => own.push(change),
        }
        if self.bytes > most_bytes {
            // An eighth goes at once, so that this is seldom needed.
            self.shrink(at, most_bytes - most_bytes / 8);
        }
    }

    /// The longest histories give way first, so one busy workload cannot push out the others'.
    fn shrink(&mut self, now: f64, most_bytes: usize) {
        let bytes = |changes: &[Change]| changes.iter().map(Change::bytes).sum::<usize>();
        let mut kept = self.by_workload.values().map(Vec::len).max().unwrap_or(0);
        while self.bytes > most_bytes {
            kept -= kept.div_ceil(16);
            self.by_workload.retain(|_, changes| {
                let before = bytes(changes);
                changes.retain(|change| now - change.at <= KEPT_SECONDS);
                if self.bytes > most_bytes {
                    keep_notable(changes, kept);
                }
                self.bytes -= before - bytes(changes);
                !changes.is_empty()
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE_BYTES: usize = 2 + size_of::<Change>();

    /// Records these sizes of a fleet, in a journal with room for 100 lines.
    fn record(journal: &Journal, workload: &str, sizes: impl IntoIterator<Item = u32>) {
        let (mut lines, mut from) = (journal.lines.lock(), None);
        for workers in sizes {
            let (summary, from) = (Summary { workers, ..Summary::default() }, from.replace(workers));
            let change = Change { at: 0.0, from, new_health: None, line: "{}".into(), summary, run: None };
            lines.add(&workload.into(), change, 100 * LINE_BYTES);
            assert!(lines.bytes <= 100 * LINE_BYTES);
        }
        assert_eq!(lines.bytes, lines.by_workload.values().map(Vec::len).sum::<usize>() * LINE_BYTES);
    }

    #[test]
    fn flapping_is_folded_and_two_equal_bursts_are_not() {
        let (journal, flapping) = (Journal::default(), [0, 1].repeat(5000));
        record(&journal, "w", [&flapping[..], &[40, 0, 40], &flapping].concat());
        let (changes, left_out) = journal.digest("w", 0.0, 100);
        let rows: Vec<_> =
            changes.iter().map(|row| (row.workers(), row.folded().map_or(1, |run| run.changes))).collect();
        assert_eq!(rows, [(0, 1), (1, 1), (1, 9998), (40, 1), (0, 1), (40, 1), (0, 1), (1, 1), (1, 9998)]);
        assert_eq!(left_out, 0);
    }

    #[test]
    fn a_busy_workload_loses_its_own_lines_first_and_keeps_its_burst() {
        let journal = Journal::default();
        record(&journal, "calm", [0, 10, 20, 30, 40]);
        record(&journal, "busy", [vec![900], [0, 10].repeat(1000), vec![20]].concat());
        assert_eq!(journal.since("calm", 0.0).len(), 5);
        assert!(journal.since("busy", 0.0).len() >= 75);
        let sizes: Vec<_> = journal.digest("busy", 0.0, 3).0.iter().map(Change::workers).collect();
        assert_eq!(sizes, [900, 10, 20]);
    }
}
