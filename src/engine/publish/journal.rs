//! Each change of every workload's decision: a line in the log, and a day of history within one budget of memory.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{Status, timeline, timeline::Timeline};
use crate::{engine::publish::DecisionJson, model::unix_seconds};

const KEPT_SECONDS: f64 = 86_400.0;
/// Some 5,000 lines.
const MOST_BYTES: usize = (6 << 20) - timeline::MOST_BYTES;

/// What has to differ for a decision to count as changed.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Summary {
    workers: u32,
    active: bool,
    limited_by: Option<&'static str>,
    stale: bool,
}

#[derive(Default)]
pub struct Journal {
    lines: Mutex<Lines>,
    /// Each workload starts from a clone, which shares its budget.
    pub(super) empty_timeline: Timeline,
}

#[derive(Default)]
struct Lines {
    /// Oldest first, each with its time.
    by_workload: HashMap<Arc<str>, VecDeque<(f64, Box<str>)>>,
    bytes: usize,
}

impl Journal {
    pub(super) fn record(&self, status: &Status, before: &mut Option<Summary>) {
        let decision = &status.decision;
        let limited_by = decision.limited_by.as_ref().map(|by| by.limit.kind());
        let summary = Summary {
            workers: decision.desired_workers,
            active: decision.active,
            limited_by,
            stale: status.is_stale(),
        };
        let from = match before.replace(summary) {
            Some(before) if before == summary => return,
            before => before.map(|before| before.workers),
        };
        if from.unwrap_or(0) != summary.workers {
            tracing::info!(
                workload = &*status.name,
                from,
                to = summary.workers,
                reason = status.reason(),
                "desired workers changed"
            );
        }
        let at = unix_seconds();
        self.lines.lock().add(&status.name, at, DecisionJson::new(status).for_history(at).line(), MOST_BYTES);
    }

    /// One line of JSON each, oldest first.
    pub fn of(&self, workload: &str) -> Vec<String> {
        let (lines, since) = (self.lines.lock(), unix_seconds() - KEPT_SECONDS);
        let own = lines.by_workload.get(workload).into_iter().flatten();
        own.filter(|(at, _)| *at >= since).map(|(_, line)| line.to_string()).collect()
    }
}

impl Lines {
    fn add(&mut self, workload: &Arc<str>, at: f64, line: String, most_bytes: usize) {
        self.bytes += line.len();
        self.by_workload.entry(Arc::clone(workload)).or_default().push_back((at, line.into()));
        if self.bytes <= most_bytes {
            return;
        }
        // The longest histories give way first, so one workload that flaps cannot push out the others'. An eighth
        // goes at once, so that this is seldom needed.
        let mut kept = self.by_workload.values().map(VecDeque::len).max().unwrap_or(0);
        while self.bytes > most_bytes - most_bytes / 8 {
            kept -= kept.div_ceil(16);
            self.by_workload.retain(|_, lines| {
                let spare = |lines: &VecDeque<_>, bytes| lines.len() > kept && bytes > most_bytes - most_bytes / 8;
                while spare(lines, self.bytes) || lines.front().is_some_and(|(then, _)| at - then > KEPT_SECONDS) {
                    self.bytes -= lines.pop_front().map_or(0, |(_, line)| line.len());
                }
                !lines.is_empty()
            });
        }
    }
}

#[test]
fn a_workload_that_flaps_loses_its_own_oldest_lines_first() {
    let (mut lines, [calm, flapping]) = (Lines::default(), ["calm", "flapping"].map(Arc::<str>::from));
    for at in 0..1000 {
        lines.add(if at < 5 { &calm } else { &flapping }, at.into(), "x".repeat(100), 10_000);
        assert!(lines.bytes <= 10_000);
    }
    assert_eq!(lines.by_workload[&calm].len(), 5);
    assert_eq!(lines.by_workload[&flapping].back().map(|(at, _)| *at), Some(999.0));
    assert!(lines.by_workload[&flapping].len() >= 75);
}
