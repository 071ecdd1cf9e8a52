//! Jobs that wait for a time: ready once it has come, and deferred until then.

use super::{Branch, Bucket};
use crate::sources::queue::Depth;

/// A time column as SQL. `now` is converted, not the column, so that its index still serves.
pub struct Time {
    pub column: String,
    pub now: String,
    /// The column as a timestamptz.
    pub instant: String,
}

impl Time {
    /// Of a timestamptz column or expression.
    pub fn zoned(column: &str) -> Self {
        Self { column: column.to_owned(), now: "now()".to_owned(), instant: column.to_owned() }
    }

    /// Of a column that holds UTC without a zone, as Rails and Ecto write it.
    pub fn utc(column: &str) -> Self {
        let utc = |time| format!("({time} AT TIME ZONE 'UTC')");
        Self { column: column.to_owned(), now: utc("now()"), instant: utc(column) }
    }
}

/// Due and future jobs are counted apart, so that no number of future ones can hide a due one.
pub struct DueSet {
    pub ready: Branch,
    /// The deferred jobs, and those of them that are due soon.
    pub future: Vec<Branch>,
}

impl DueSet {
    /// `rows` gives the SQL of the waiting jobs that meet a condition on `time`, which is never NULL.
    pub fn new(time: &Time, depth: Depth, rows: impl Fn(&str) -> String) -> Self {
        let Time { column, now, instant } = time;
        let later = format!("{column} > {now}");
        let soon = depth.interval().map(|horizon| rows(&format!("{later} AND {column} <= {now} + {horizon}")));
        let mut future = vec![Branch::new(Bucket::Deferred, rows(&later))];
        future.extend(soon.map(|rows| Branch::new(Bucket::DueSoon, rows)));
        Self { ready: Branch::new(Bucket::Ready, rows(&format!("{column} <= {now}"))).since(instant), future }
    }

    /// A job's wait then starts no earlier than `created`, a timestamptz.
    #[must_use]
    pub fn created(mut self, created: &str) -> Self {
        self.ready.since = self.ready.since.map(|due| format!("greatest({due}, {created})"));
        self
    }

    #[must_use]
    pub fn serial(mut self, serial: Option<super::Serial>) -> Self {
        self.ready.serial = serial;
        self
    }

    pub fn branches(mut self) -> Vec<Branch> {
        self.future.insert(0, self.ready);
        self.future
    }
}
