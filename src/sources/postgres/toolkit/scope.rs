//! What a `Library` writes its branches from: the workload's schema, queues and depth, as SQL.

use super::{Branch, Bucket, DueSet, Relation, Time};
use crate::sources::{postgres::client::Statement, queue::Depth};

const MOST_FAILED: u64 = 10_000;

pub struct Scope<'a> {
    /// Empty, or quoted and with its dot.
    pub schema: String,
    /// The library's first table.
    pub jobs: &'a Relation,
    pub(super) optional: &'a [(&'static str, Relation)],
    pub values: &'a mut Statement,
    /// An array of names, or `None` for all queues.
    pub(super) queues: Option<String>,
    pub depth: Depth,
}

impl Scope<'_> {
    /// Whether this optional table can be used.
    pub fn has_table(&self, name: &str) -> bool {
        self.optional.iter().any(|(table, relation)| *table == name && relation.readable)
    }

    /// A condition that `column` holds one of the workload's queues.
    pub fn ours(&self, column: &str) -> String {
        self.queues.as_ref().map_or("true".to_owned(), |queues| format!("{column} = ANY({queues})"))
    }

    /// Such conditions for those that go on and those that are paused, given a query for the names of the paused.
    /// Arrays let an index on the column pass over no other queue's jobs, and the workload's own array gives the planner
    /// the statistics to choose that index. `EXISTS` saves the whole scan when there is no such queue.
    pub fn going_and_paused(&self, column: &str, paused: &str) -> [String; 2] {
        let Some(queues) = &self.queues else {
            return [
                format!("{column} <> ALL(ARRAY({paused}))"),
                format!("EXISTS ({paused}) AND {column} = ANY(ARRAY({paused}))"),
            ];
        };
        ["EXCEPT", "INTERSECT"].map(|operator| {
            let names = format!("SELECT unnest({queues}) {operator} {paused}");
            format!("EXISTS ({names}) AND {column} = ANY({queues}) AND {column} = ANY(ARRAY({names}))")
        })
    }

    /// Jobs that wait for `time`, in queues that may be paused. `rows` takes a condition on the queue and one on the time.
    pub fn due(&self, time: &Time, [going, paused]: &[String; 2], rows: impl Fn(&str, &str) -> String) -> Vec<Branch> {
        let held = DueSet::new(time, self.depth, |when| rows(paused, when));
        let mut branches = DueSet::new(time, self.depth, |when| rows(going, when)).branches();
        branches.extend(held.ready.paused(self.depth).chain(held.future));
        branches
    }
}

impl Branch {
    /// Jobs that ended in the last minute. `rows` ends in a condition, and `started` is of the same type as `finished`.
    pub fn finished(rows: &str, finished: &Time, started: Option<&str>) -> Self {
        let Time { column, now, .. } = finished;
        let recent = Self::new(Bucket::Completed, format!("{rows} AND {column} > {now} - interval '1 minute'"));
        Self { took: started.map(|started| format!("{column} - {started}")), ..recent }
    }

    /// Attempts that began in the last minute and have failed. `rows` holds jobs that wait for a retry or were given
    /// up, and only so many of them are looked at. No library records when such an attempt ended in a form to count by.
    pub fn failed(rows: &str, attempted: &Time, depth: Depth) -> Self {
        let (Time { column, now, .. }, most) = (attempted, depth.count.min(MOST_FAILED));
        let rows = format!("(SELECT {column} AS at FROM {rows} LIMIT {}) failed", most - 1);
        Self::new(Bucket::Completed, format!("{rows} WHERE at > {now} - interval '1 minute'"))
    }

    #[must_use]
    pub fn worker(self, worker: impl Into<String>) -> Self {
        Self { worker: Some(worker.into()), ..self }
    }
}
