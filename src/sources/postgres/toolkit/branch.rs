//! Rows that belong in one count, and the SQL that counts them up to a limit.
//!
//! Each state gets a branch of its own: an OR across states defeats the partial indexes that job tables have.

use serde::Deserialize;

use super::Time;
use crate::sources::queue::Depth;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bucket {
    Ready,
    Prefetched,
    Running,
    Deferred,
    /// Rows that another branch counts as deferred.
    DueSoon,
    /// Jobs that finished in the last minute.
    Completed,
    /// Marked as running by a worker that is dead. They give only their branch's warning.
    Abandoned,
}

/// Rows that belong in one bucket. Every `String` is SQL.
#[derive(Clone)]
pub struct Branch {
    pub bucket: Bucket,
    /// From after `FROM` to before `LIMIT`.
    pub rows: String,
    pub weight: Option<String>,
    /// When the job became ready, as a timestamptz.
    pub since: Option<String>,
    /// How long the job ran, as an interval.
    pub took: Option<String>,
    pub worker: Option<String>,
    pub serial: Option<Serial>,
    pub liveness: Option<Liveness>,
    /// Given if there are any such rows.
    pub warning: Option<&'static str>,
    /// Finding these rows means passing every ready one, so it is left out while those reach the limit.
    pub costly: bool,
}

/// Due jobs that run one at a time for each key: a free key adds one ready job, and the rest are deferred.
#[derive(Clone)]
pub struct Serial {
    /// NULL for a job that waits for no other.
    pub key: String,
    /// Whether nothing else holds the job's key.
    pub free: String,
}

/// For running jobs whose workers have no heartbeat.
#[derive(Clone)]
pub struct Liveness {
    /// Whether the job has run for so long that its worker may have died.
    pub in_doubt: String,
    /// Who took it.
    pub holder: String,
}

impl Branch {
    pub fn new(bucket: Bucket, rows: String) -> Self {
        Self {
            bucket,
            rows,
            weight: None,
            since: None,
            took: None,
            worker: None,
            serial: None,
            liveness: None,
            warning: None,
            costly: false,
        }
    }

    #[must_use]
    pub fn since(self, since: impl Into<String>) -> Self {
        Self { since: Some(since.into()), ..self }
    }

    #[must_use]
    pub fn warning(self, warning: &'static str) -> Self {
        Self { warning: Some(warning), ..self }
    }

    #[must_use]
    pub fn costly(self, costly: bool) -> Self {
        Self { costly, ..self }
    }

    /// A job that `started` over an hour ago is in doubt, as it is to the libraries' own rescuers.
    #[must_use]
    pub fn unverified(self, started: &Time, holder: &str) -> Self {
        let in_doubt = format!("{} < {} - interval '1 hour'", started.column, started.now);
        Self { liveness: Some(Liveness { in_doubt, holder: holder.to_owned() }), ..self }
    }

    /// Where its count stops.
    pub(super) fn limit(&self, depth: Depth) -> u64 {
        depth.head.map_or(depth.count, |head| match self.bucket {
            Bucket::Ready | Bucket::Deferred | Bucket::Abandoned => head.rows,
            _ => depth.count.min(10 * head.rows),
        })
    }

    /// The same rows in a paused queue: deferred, though their time has come.
    pub fn paused(self, depth: Depth) -> impl Iterator<Item = Self> {
        let soon = depth.horizon.map(|_| Self::new(Bucket::DueSoon, self.rows.clone()));
        soon.into_iter().chain([Self::new(Bucket::Deferred, self.rows)])
    }

    /// A query for one `Counted`, as JSON.
    pub(super) fn sql(&self, index: usize, limit: u64) -> String {
        let mut fields =
            vec![format!("'branch', {index}, 'ready', {}, 'rows', count(*)", self.bucket == Bucket::Ready)];
        let mut columns = vec!["1".to_owned()];
        if let Some(Serial { key, free }) = &self.serial {
            columns.push(format!(
                "({key})::text COLLATE \"C\" AS serial_key, CASE WHEN ({key}) IS NULL THEN true ELSE {free} END AS free"
            ));
            let startable =
                "count(*) FILTER (WHERE serial_key IS NULL) + count(DISTINCT serial_key) FILTER (WHERE free)";
            fields.push(format!(
                "'startable', {startable}, 'unexamined', CASE WHEN count(*) = {limit} AND {startable} < {limit} \
                 THEN (SELECT count(*) FROM (SELECT FROM {} OFFSET {limit} LIMIT {limit}) rest) ELSE 0 END",
                self.rows
            ));
        }
        if let Some(weight) = &self.weight {
            columns.push(format!("coalesce(({weight})::float8, 1) AS weight"));
            fields.push("'weight', sum(weight) FILTER (WHERE weight < 'Infinity')".to_owned());
            fields.push("'bad_weight', bool_or(weight < 0 OR weight >= 'Infinity') IS TRUE".to_owned());
        }
        if let Some(since) = &self.since {
            columns.push(format!("{since} AS since"));
            let free = if self.serial.is_some() { " AND free" } else { "" };
            fields.push(format!("'wait', extract(epoch FROM now() - min(since) FILTER (WHERE isfinite(since){free}))"));
        }
        if let Some(took) = &self.took {
            columns.push(format!("extract(epoch FROM {took})::float8 AS took"));
            let weight = if self.weight.is_some() { "weight" } else { "1" };
            let known = format!("FILTER (WHERE took >= 0 AND {weight} < 'Infinity'::float8)");
            fields.push(format!("'took', sum(took * {weight}) {known} / nullif(sum({weight}) {known}, 0)"));
        }
        if let Some(Liveness { in_doubt, holder }) = &self.liveness {
            columns.push(format!("CASE WHEN {in_doubt} THEN coalesce(({holder})::text, '') END AS doubted"));
            fields.push("'unverified', json_build_array(count(doubted), count(DISTINCT doubted))".to_owned());
        }
        if let Some(worker) = &self.worker {
            columns.push(format!("left(({worker})::text, 253) AS worker"));
            fields.push(
                "'workers', coalesce(json_agg(DISTINCT worker) FILTER (WHERE worker IS NOT NULL), '[]')".to_owned(),
            );
        }
        format!(
            "SELECT json_build_object({}) FROM (SELECT {} FROM {} LIMIT {limit}) counted",
            fields.join(", "),
            columns.join(", "),
            self.rows,
        )
    }
}

#[derive(Deserialize)]
pub(super) struct Counted {
    pub branch: usize,
    pub rows: u64,
    /// Of rows with a serial key, those that could start.
    pub startable: Option<u64>,
    /// Rows past the limit, whose serial keys were not looked at.
    #[serde(default)]
    pub unexamined: u64,
    pub weight: Option<f64>,
    #[serde(default)]
    pub bad_weight: bool,
    pub wait: Option<f64>,
    /// The mean seconds of the rows that tell.
    pub took: Option<f64>,
    pub workers: Option<Vec<String>>,
    /// The rows in doubt, and how many took them.
    pub unverified: Option<(u64, u32)>,
}
