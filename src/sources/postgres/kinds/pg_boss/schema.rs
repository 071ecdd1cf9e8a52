//! What one installation of pg-boss has. Its schema number changes with most releases, so the columns decide.

use serde::Deserialize;

use crate::{
    model::{ReadError, quote},
    sources::postgres::{
        client::{Postgres, Statement},
        toolkit::{Layout, Relation},
    },
};

/// Every release since 10 has these.
const JOB_COLUMNS: [&str; 8] =
    ["name", "state", "policy", "singleton_key", "start_after", "created_on", "started_on", "completed_on"];

#[derive(Deserialize)]
pub(super) struct Schema {
    pub job: Relation,
    pub queue: Option<Relation>,
    instance: Option<Relation>,
    pub indexes_states: bool,
}

impl Layout for Schema {
    /// pg-boss does not quote its schema, so `MyJobs` is `myjobs` unless a schema has that very name.
    async fn read(store: &Postgres, name: &str) -> Result<Self, ReadError> {
        let mut values = Statement::default();
        let [job, queue, instance] = ["job", "queue", "instance"]
            .map(|table| Relation::sql(&format!("quote_ident(chosen.nspname) || '.{table}'")));
        let sql = format!(
            "SELECT json_build_object('job', {job}, 'queue', {queue}, 'instance', {instance}, \
               'indexes_states', EXISTS (SELECT FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid \
                  WHERE relnamespace = chosen.oid AND relkind = 'i' AND attnum = 3 AND attname = 'blocked'))::text \
             FROM (SELECT oid, nspname FROM pg_namespace WHERE nspname IN (btrim({0}, '\"'), lower({0})) \
               AND EXISTS (SELECT FROM pg_class WHERE relnamespace = pg_namespace.oid AND relname = 'job') \
               ORDER BY nspname = {0} DESC LIMIT 1) chosen",
            values.text(name)
        );
        let Some(schema) = store.rows::<Self>(&values.with_sql(sql)).await?.pop() else {
            return Err(ReadError::mismatch(format!(
                "there is no table {}: check schema and the database, and that migrations have run",
                quote(&format!("{name}.job"))
            )));
        };
        let expiry = if schema.job.has("expire_in") { "expire_in" } else { "expire_seconds" };
        match JOB_COLUMNS.into_iter().chain([expiry]).find(|column| !schema.job.has(column)) {
            Some(column) => Err(unknown(&format!("{} has no column {column}", schema.job.name))),
            None => Ok(schema),
        }
    }
}

pub(super) fn unknown(what: &str) -> ReadError {
    ReadError::mismatch(format!(
        "{what}, so this is not a pg-boss that jobweir reads: upgrade pg-boss if it is older than 10, \
         or else upgrade jobweir or use kind sql"
    ))
}

impl Schema {
    /// A condition on an active job: it has expired, or lost its heartbeat.
    pub fn abandoned(&self) -> String {
        let allowed = if self.job.has("expire_in") { "expire_in" } else { "expire_seconds * interval '1s'" };
        let silent = if self.job.has("heartbeat_on") {
            "heartbeat_on + heartbeat_seconds * interval '1s' < now()"
        } else {
            "false"
        };
        format!("(started_on + {allowed} < now() OR {silent})")
    }

    /// SQL for the number of live instances that work on one of `names`. Producers register too.
    pub fn workers(&self, names: &str) -> String {
        let columns = ["stopped_on", "heartbeat_on", "heartbeat_seconds", "workers"];
        let instance = self.instance.as_ref().filter(|table| columns.iter().all(|column| table.has(column)));
        instance.map_or("NULL".to_owned(), |Relation { name, .. }| {
            format!(
                "(SELECT count(*) FROM {name} \
                 WHERE stopped_on IS NULL AND heartbeat_on + heartbeat_seconds * interval '3s' > now() \
                 AND EXISTS (SELECT FROM jsonb_array_elements(workers) entry WHERE entry ->> 'queue' = ANY({names})))"
            )
        })
    }
}
