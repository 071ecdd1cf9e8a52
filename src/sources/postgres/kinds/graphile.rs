//! `graphile`: the jobs of Graphile Worker, by task identifier.
//!
//! Row-level security makes its tables look empty to most roles, and its view hides the column that their index
//! needs. So a role that sees the tables reads those, and any other reads the view.

use async_trait::async_trait;
use serde::Deserialize;

use crate::{
    config::Keys,
    model::{ReadError, Reading, identifier},
    sources::{
        postgres::{
            Queue,
            client::{Postgres, Statement},
            toolkit::{
                Branch, Bucket, Catalog, DueSet, Layout, Missing, Probe, Serial, Time, finding, finding::Sign,
                tally_with,
            },
        },
        queue::{
            AnyQueue, Depth, Kind,
            listing::{Findings, Search},
        },
    },
};

inventory::submit!(Kind::new("graphile", parse).in_postgres(|store, search| Box::pin(find(store, search))));

const FIRST_MIGRATION: u32 = 17;
/// Later migrations are read too, unless Graphile Worker marks one as breaking.
const LAST_MIGRATION: u32 = 20;
/// Workers release locks older than this.
const LOCK_EXPIRY: &str = "now() - interval '4 hours'";

struct Graphile {
    /// Quoted.
    schema: String,
    /// Empty for all.
    tasks: Vec<String>,
    layout: Catalog<Schema>,
}

#[derive(Deserialize)]
struct Schema {
    latest: u32,
    latest_breaking: u32,
    sees_tables: bool,
    /// Graphile Worker has no such index of its own.
    indexes_locks: bool,
}

/// SQL for one way of reading.
struct Rows {
    waiting: DueSet,
    /// Ends in a condition.
    locked: String,
}

fn parse(keys: &mut Keys) -> AnyQueue {
    let schema = identifier(&keys.text_or("schema", "graphile_worker"));
    AnyQueue::Postgres(Box::new(Graphile { layout: Catalog::new(schema.clone()), schema, tasks: keys.list("queues") }))
}

/// Through the view, which every role can read.
async fn find(store: &Postgres, search: &Search) -> Findings {
    let sign = Sign { table: "jobs", column: "task_identifier", schema: "graphile_worker" };
    finding::find(store, search, sign, |schema| format!("SELECT task_identifier FROM {schema}jobs")).await
}

#[async_trait]
impl Queue for Graphile {
    async fn missing_index(&self, store: &Postgres, _: Depth) -> Result<Option<String>, ReadError> {
        let indexed = self.layout.renew(store).await?.indexes_locks;
        let advice =
            format!("running jobs have no index, so counting them reads the whole table: {}", self.lock_index());
        Ok((!indexed).then_some(advice))
    }

    fn announced_by(&self) -> Vec<String> {
        vec!["jobs:insert".to_owned()]
    }

    async fn probe(&self, store: &Postgres) -> Result<Option<Probe>, ReadError> {
        self.layout.with(store, |layout| async move { Ok(Some(self.probe_of(&layout))) }).await
    }

    async fn read(&self, store: &Postgres, depth: Depth) -> Result<Reading, ReadError> {
        self.layout.with(store, |layout| async move { self.count(store, &layout, depth).await }).await
    }
}

impl Layout for Schema {
    async fn read(store: &Postgres, schema: &str) -> Result<Self, ReadError> {
        let mut values = Statement::default();
        let prefix = values.text(&format!("{schema}._private_"));
        let sql = format!(
            "SELECT json_build_object('latest', coalesce(max(id), 0), \
               'latest_breaking', coalesce(max(id) FILTER (WHERE to_jsonb(migrations) -> 'breaking' = 'true'), 0), \
               'sees_tables', (SELECT bool_and((has_table_privilege(oid, 'SELECT') \
                     AND NOT row_security_active(oid)) IS TRUE) \
                  FROM unnest(ARRAY['jobs', 'job_queues', 'tasks']) name, to_regclass({prefix} || name) oid), \
               'indexes_locks', EXISTS (SELECT FROM pg_index WHERE indrelid = to_regclass({prefix} || 'jobs') \
                  AND indisvalid AND pg_get_indexdef(indexrelid, 1, false) = 'locked_at'))::text \
             FROM {schema}.migrations"
        );
        let layout: Self = store.row(&values.with_sql(sql)).await?;
        if layout.latest < FIRST_MIGRATION || layout.latest_breaking > LAST_MIGRATION {
            return Err(ReadError::mismatch(format!(
                "Graphile Worker's schema is at migration {}, and jobweir reads {FIRST_MIGRATION} to {LAST_MIGRATION}: \
                 upgrade {}, or use kind sql",
                layout.latest,
                if layout.latest < FIRST_MIGRATION { "Graphile Worker" } else { "jobweir" },
            )));
        }
        Ok(layout)
    }
}

impl Graphile {
    fn probe_of(&self, layout: &Schema) -> Probe {
        let mut values = Statement::indexed();
        let mut tasks: Vec<_> = self.tasks.iter().map(|task| Some(format!("ARRAY[{}]", values.queue(task)))).collect();
        if tasks.is_empty() {
            tasks.push(None);
        }
        let hidden = format!("(SELECT) once WHERE {}", self.hidden(layout, &mut values));
        let mut branches = vec![Branch::new(Bucket::Ready, hidden)];
        for Rows { waiting, locked } in tasks.into_iter().map(|task| self.rows(layout, task, Depth::FIRST_JOB)) {
            branches
                .extend([waiting.ready, Branch::new(Bucket::Running, format!("{locked} AND locked_at IS NOT NULL"))]);
        }
        Probe::new(self.relations(layout), &values, &branches)
    }

    fn relations(&self, layout: &Schema) -> Vec<String> {
        let names = if layout.sees_tables { &["_private_jobs", "_private_tasks"][..] } else { &["jobs"] };
        names.iter().map(|name| format!("{}.{name}", self.schema)).collect()
    }

    async fn count(&self, store: &Postgres, layout: &Schema, depth: Depth) -> Result<Reading, ReadError> {
        let mut values = Statement::indexed().reading(self.relations(layout));
        let tasks = (!self.tasks.is_empty()).then(|| values.texts(&self.tasks));
        let Rows { waiting, locked } = self.rows(layout, tasks, depth);
        let locked = [
            Branch::new(Bucket::Running, format!("{locked} AND locked_at >= {LOCK_EXPIRY}")),
            Branch::new(Bucket::Ready, format!("{locked} AND locked_at < {LOCK_EXPIRY}"))
                .since("locked_at + interval '4 hours'"),
        ];
        let mut branches = waiting.created("created_at").branches();
        branches.extend(locked.map(|branch| branch.costly(layout.sees_tables && !layout.indexes_locks)));
        let missing = if layout.sees_tables {
            Missing::sql(&mut values, &self.tasks, &format!("{}._private_tasks", self.schema), "identifier")
        } else {
            "NULL".to_owned()
        };
        let (mut reading, missing): (_, Option<Missing>) =
            tally_with(store, values, &branches, &missing, depth).await?;

        if reading.running.is_none() {
            reading.warn(format!("running jobs are not counted behind so many ready ones: {}", self.lock_index()));
        }
        match missing {
            Some(missing) => missing.warn(&mut reading, "queues and schema"),
            None => reading.warn(
                "Graphile Worker's jobs are read through its view, at a cost that grows with the queue: \
                 give jobweir's role BYPASSRLS, and SELECT on the _private_ tables",
            ),
        }
        Ok(reading)
    }

    /// SQL for whether the role has lost sight of the tables since `layout` was read. They would look empty.
    fn hidden(&self, layout: &Schema, values: &mut Statement) -> String {
        if !layout.sees_tables {
            return "false".to_owned();
        }
        format!("row_security_active({})", values.text(&format!("{}._private_jobs", self.schema)))
    }

    /// `tasks` is SQL for an array of them.
    fn rows(&self, layout: &Schema, tasks: Option<String>, depth: Depth) -> Rows {
        if layout.sees_tables { self.tables(tasks, depth) } else { self.view(tasks, depth) }
    }

    fn tables(&self, tasks: Option<String>, depth: Depth) -> Rows {
        let schema = &self.schema;
        let wanted = tasks.map_or("true".to_owned(), |tasks| {
            format!("task_id = ANY(ARRAY(SELECT id FROM {schema}._private_tasks WHERE identifier = ANY({tasks})))")
        });
        // The index is on (priority, run_at), so a range of times is cheap only within one priority.
        let available = |time: &str| {
            format!(
                "(WITH RECURSIVE levels (level) AS ( \
                    SELECT min(priority) FROM {schema}._private_jobs WHERE is_available UNION ALL \
                    SELECT (SELECT min(priority) FROM {schema}._private_jobs WHERE is_available AND priority > level) \
                    FROM levels WHERE level IS NOT NULL) SELECT level FROM levels) levels, \
                 LATERAL (SELECT run_at, created_at, job_queue_id FROM {schema}._private_jobs \
                    WHERE is_available AND priority = level AND {time} AND {wanted} ORDER BY run_at LIMIT {}) job",
                depth.count.saturating_mul(2)
            )
        };
        // A new worker releases an expired lock. If its job is still there, that one counts as ready in its place.
        let free = format!(
            "(SELECT is_available OR (locked_at < {LOCK_EXPIRY} AND id NOT IN (SELECT job_queue_id \
                FROM {schema}._private_jobs WHERE locked_at IS NOT NULL AND job_queue_id IS NOT NULL)) \
              FROM {schema}._private_job_queues WHERE id = job.job_queue_id)"
        );
        let serial = Serial { key: "job_queue_id".to_owned(), free };
        Rows {
            waiting: DueSet::new(&Time::zoned("run_at"), depth, available).serial(Some(serial)),
            locked: format!("{schema}._private_jobs WHERE {wanted}"),
        }
    }

    fn view(&self, tasks: Option<String>, depth: Depth) -> Rows {
        let schema = &self.schema;
        let wanted = tasks.map_or("true".to_owned(), |tasks| format!("task_identifier = ANY({tasks})"));
        let jobs = format!("{schema}.jobs WHERE {wanted}");
        let available = |due: &str| {
            format!("{jobs} AND locked_at IS NULL AND attempts < max_attempts AND {due} ORDER BY priority, run_at")
        };
        let free = format!(
            "queue_name NOT IN (SELECT queue_name FROM {schema}.jobs WHERE locked_at IS NOT NULL AND queue_name IS NOT NULL)"
        );
        let serial = Serial { key: "queue_name".to_owned(), free };
        Rows { waiting: DueSet::new(&Time::zoned("run_at"), depth, available).serial(Some(serial)), locked: jobs }
    }

    fn lock_index(&self) -> String {
        format!("CREATE INDEX ON {}._private_jobs (locked_at) WHERE locked_at IS NOT NULL", self.schema)
    }
}
