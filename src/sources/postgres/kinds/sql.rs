//! `sql`: the user's own query gives the counts.

use async_trait::async_trait;

use crate::{
    config::{Keys, KindTraits, Reach},
    model::{Bound, Bounds, Completed, ReadError, Reading},
    sources::{
        postgres::{
            Queue,
            client::{Postgres, UserQuery},
        },
        queue::{AnyQueue, Depth, Kind},
    },
};

inventory::submit!(Kind::new("sql", parse).implied_by("query"));

/// The first four count jobs.
const COLUMNS: [&str; 10] = [
    "ready",
    "running",
    "prefetched",
    "deferred",
    "due_soon",
    "oldest_ready_seconds",
    "ready_workers",
    "completed",
    "throttled_until",
    "saturated",
];

struct Sql(UserQuery);

fn parse(keys: &mut Keys) -> AnyQueue {
    keys.require("query", "a SELECT that gives the backlog");
    AnyQueue::Postgres(Box::new(Sql(UserQuery::new(&keys.text_or("query", ""), keys.flag("firstValue") == Some(true)))))
}

#[async_trait]
impl Queue for Sql {
    fn reach(&self) -> Reach {
        Reach::Sql
    }

    fn traits(&self) -> KindTraits {
        KindTraits { tells_ready_workers: true, measures: true, ..KindTraits::default() }
    }

    async fn missing_index(&self, store: &Postgres, _: Depth) -> Result<Option<String>, ReadError> {
        let scans = store.scans_a_table(&self.0.0).await?;
        Ok(scans.then(|| {
            "query has no index to use and reads a whole table: index the columns that it filters on".to_owned()
        }))
    }

    async fn read(&self, store: &Postgres, depth: Depth) -> Result<Reading, ReadError> {
        let row = self.0.row(store).await?;
        if let Some(only) = row.only().filter(|name| !COLUMNS.contains(name)) {
            return Ok(Reading { ready: row.number(only)?.unwrap_or(0.0), ..Reading::default() });
        }
        row.check_names(&COLUMNS)?;
        if !COLUMNS[..4].iter().any(|name| row.has(name)) {
            return Err(ReadError::mismatch("query gave no count of jobs: add a column named ready".to_owned()));
        }
        // A sum over no rows is NULL, and means none.
        let count = |name| row.number(name).map(|count| count.or(row.has(name).then_some(0.0)));
        let mut reading = Reading {
            ready: count("ready")?.unwrap_or(0.0),
            running: count("running")?,
            prefetched: count("prefetched")?,
            deferred: count("deferred")?,
            due_soon: count("due_soon")?,
            oldest_ready_seconds: row.number("oldest_ready_seconds")?,
            ready_workers: row.number("ready_workers")?.map(|workers| workers as u32),
            completed: count("completed")?.map(Completed::Total),
            throttled_seconds: row.seconds_until("throttled_until")?,
            bounds: Bounds { ready: Bound::at_least_if(row.flag("saturated")?), ..Bounds::default() },
            ..Reading::default()
        };
        if depth.horizon.is_some() && row.has("deferred") && !row.has("due_soon") {
            reading.warn("jobweir cannot tell which deferred jobs are due soon, and counts none: give the query a column due_soon");
        }
        Ok(reading)
    }
}
