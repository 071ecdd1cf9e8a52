//! Finished jobs with their times. Few libraries index them, so a table is read once, in ranges of its blocks.

use crate::{
    model::{ReadError, unix_seconds},
    sources::{
        postgres::{
            Queue,
            client::{Postgres, Statement},
        },
        queue::{KeptJob, Record},
    },
};

/// 4 MiB, which takes the server some 20 ms.
const BLOCKS_PER_PAGE: u64 = 512;
/// From this version on, a range of blocks is read without the rest of the table.
const FIRST_VERSION: u32 = 140_000;

/// Where a workload's finished jobs are. Each field is SQL, and a time without a zone is in UTC.
pub struct Kept {
    /// Quoted. One that does not exist has no jobs.
    pub table: String,
    /// A condition on its rows, which go by the name `job`.
    pub ours: String,
    /// When each became ready, started and ended.
    pub times: [String; 3],
    pub succeeded: String,
}

impl Kept {
    pub const UNKNOWN: &str = "NULL::timestamptz";

    pub fn new(table: &str, ours: impl Into<String>, times: [&str; 3], succeeded: &str) -> Self {
        Self {
            table: table.to_owned(),
            ours: ours.into(),
            times: times.map(str::to_owned),
            succeeded: succeeded.to_owned(),
        }
    }

    /// The blocks of its largest partition, and of all together.
    async fn blocks(&self, store: &Postgres) -> Result<(u64, u64), ReadError> {
        let mut values = Statement::default();
        let sql = format!(
            "WITH RECURSIVE parts AS (SELECT to_regclass({})::oid AS oid \
               UNION SELECT inhrelid FROM pg_inherits JOIN parts ON inhparent = parts.oid) \
             SELECT json_build_array(coalesce(max(blocks), 0), coalesce(sum(blocks), 0), \
               bool_and(relkind IN ('r', 'p', 'm')) IS NOT FALSE, current_setting('server_version_num')::int)::text \
             FROM (SELECT relkind, pg_relation_size(oid) / current_setting('block_size')::int AS blocks \
               FROM pg_class JOIN parts USING (oid)) sizes",
            values.text(&self.table)
        );
        let why = match store.row(&values.with_sql(sql)).await? {
            (largest, all, true, FIRST_VERSION..) => return Ok((largest, all)),
            (.., true, _) => "Postgres is older than 14",
            _ => "the jobs are in a view or a foreign table",
        };
        Err(ReadError::mismatch(format!("{why}, so finished jobs cannot be read in pages: give a recording instead")))
    }

    fn page(&self, blocks: std::ops::Range<u64>, since: f64) -> String {
        let Self { table, ours, times: [ready, started, ended], succeeded } = self;
        let epoch = |name| format!("CASE WHEN isfinite({name}) THEN date_part('epoch', {name}) END AS {name}");
        let recent = |name| format!("coalesce(array_agg({name}) FILTER (WHERE ended >= {since}), '{{}}')");
        format!(
            "SELECT json_build_array({}, min(ended) FILTER (WHERE succeeded))::text FROM (SELECT {}, succeeded FROM ( \
               SELECT {ready} AS ready, {started} AS started, {ended} AS ended, {succeeded} AS succeeded FROM {table} job \
               WHERE ctid >= '({},0)' AND ctid < '({},0)' AND {ours} OFFSET 0) kept OFFSET 0) page WHERE ended <= {}",
            ["ready", "started", "ended"].map(recent).join(", "),
            ["ready", "started", "ended"].map(epoch).join(", "),
            blocks.start,
            blocks.end,
            unix_seconds() + 3600.0,
        )
    }
}

type Page = (Vec<Option<f64>>, Vec<Option<f64>>, Vec<f64>, Option<f64>);

/// Gives false for a kind that keeps none.
pub async fn read_kept(queue: &dyn Queue, store: &Postgres, record: &mut Record) -> Result<bool, ReadError> {
    let mut values = Statement::default();
    let all = queue.kept(store, &mut values).await?;
    for kept in &all {
        let (largest, total) = kept.blocks(store).await?;
        let step = (BLOCKS_PER_PAGE * largest / total.max(1)).max(1);
        for start in (0..largest).step_by(step as usize) {
            let sql = kept.page(start..start + step, record.since);
            let statement = values.clone().reading(vec![kept.table.clone()]).with_sql(sql);
            let (ready, started, ended, success): Page =
                Record::paced(|budget| async move { store.within(&budget).row(&statement).await }).await?;
            let jobs = ready.into_iter().zip(started).zip(ended);
            record.add(jobs.map(|((ready, started), ended)| KeptJob { ready, started, ended }), success);
        }
    }
    Ok(!all.is_empty())
}
