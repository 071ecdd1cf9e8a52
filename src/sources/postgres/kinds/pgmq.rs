//! `pgmq`: a table for each queue, in which a message is hidden until its time `vt`.

use std::collections::BTreeMap;

use async_trait::async_trait;

use crate::{
    config::Keys,
    model::{ReadError, Reading, identifier, quote},
    sources::{
        postgres::{
            Queue,
            client::{Postgres, Statement},
            toolkit::{
                Branch, Bucket, Catalog, DueSet, Kept, Layout, Missing, Probe, Relation, Serial, Time, finding,
                finding::Sign, tally,
            },
        },
        queue::{
            AnyQueue, Depth, Kind,
            listing::{Findings, Search},
        },
    },
};

inventory::submit!(Kind::new("pgmq", parse).in_postgres(|store, search| Box::pin(find(store, search))));

/// Messages without the header share one group.
const GROUP: &str = "coalesce(headers ->> 'x-pgmq-group', '_default_fifo_group')";
const COLUMNS: [&str; 4] = ["vt", "read_ct", "enqueued_at", "headers"];

struct Pgmq {
    queues: Vec<String>,
    grouped: bool,
    tables: Catalog<Tables>,
}

/// Each queue, with those of `COLUMNS` that its table has. Installed from plain SQL, pgmq records no version.
struct Tables(BTreeMap<String, Vec<String>>);

impl Layout for Tables {
    async fn read(store: &Postgres, schema: &str) -> Result<Self, ReadError> {
        let mut values = Statement::default();
        // pgmq folds the case of a name for its table.
        let sql = format!(
            "SELECT json_build_array(name, ARRAY(SELECT attname FROM pg_attribute \
               WHERE attrelid = to_regclass('{schema}.' || quote_ident('q_' || name)) AND attname = ANY({})))::text \
             FROM (SELECT DISTINCT lower(queue_name) AS name FROM {schema}.meta) names",
            values.texts(&COLUMNS)
        );
        Ok(Self(store.rows(&values.with_sql(sql)).await?.into_iter().collect()))
    }
}

fn parse(keys: &mut Keys) -> AnyQueue {
    keys.require("queues", "the names of the pgmq queues to count");
    let mut queues: Vec<_> = keys.list("queues").iter().map(|name| name.to_lowercase()).collect();
    queues.sort();
    queues.dedup();
    let grouped = keys.flag("grouped").unwrap_or(false);
    AnyQueue::Postgres(Box::new(Pgmq { queues, grouped, tables: Catalog::new("pgmq".to_owned()) }))
}

async fn find(store: &Postgres, search: &Search) -> Findings {
    let sign = Sign { table: "meta", column: "is_unlogged", schema: "pgmq" };
    finding::find(store, search, sign, |schema| format!("SELECT lower(queue_name) FROM {schema}meta")).await
}

#[async_trait]
impl Queue for Pgmq {
    /// Only after `pgmq.enable_notify_insert`.
    fn announced_by(&self) -> Vec<String> {
        self.queues.iter().map(|queue| format!("pgmq.q_{queue}.INSERT")).collect()
    }

    /// Those that were archived rather than deleted.
    async fn kept(&self, store: &Postgres, _: &mut Statement) -> Result<Vec<Kept>, ReadError> {
        let mut all = Vec::new();
        for queue in &self.queues {
            let archive = Relation::read(store, &format!("pgmq.{}", identifier(&format!("a_{queue}")))).await?;
            let started = if archive.has("last_read_at") { "last_read_at" } else { Kept::UNKNOWN };
            all.push(Kept::new(&archive.name, "true", ["enqueued_at", started, "archived_at"], "true"));
        }
        Ok(all)
    }

    async fn probe(&self, store: &Postgres) -> Result<Option<Probe>, ReadError> {
        let probe = self.tables.with(store, |tables| async move {
            let (existing, missing) = self.split(&tables)?;
            let mut relations: Vec<_> = existing.iter().map(|queue| table(queue)).collect();
            let mut branches = self.branches(&existing, Depth::FIRST_JOB);
            let mut values = Statement::indexed();
            // A queue that has been created since may have a job, and the reading that follows finds its table.
            for queue in &missing {
                let created = format!("pgmq.meta WHERE lower(queue_name) = {}", values.queue(queue));
                branches.push(Branch::new(Bucket::Ready, created));
            }
            relations.extend(missing.first().map(|_| "pgmq.meta".to_owned()));
            Ok(Some(Probe::new(relations, &values, &branches)))
        });
        probe.await
    }

    async fn read(&self, store: &Postgres, depth: Depth) -> Result<Reading, ReadError> {
        let reading = self.tables.with(store, |mut tables| async move {
            if self.queues.iter().any(|queue| !tables.0.contains_key(queue)) {
                tables = self.tables.renew(store).await?;
            }
            let (existing, queues) = self.split(&tables)?;
            let mut reading = if existing.is_empty() {
                Reading { running: Some(0.0), deferred: Some(0.0), ..Reading::default() }
            } else {
                let values = Statement::indexed().reading(existing.iter().map(|queue| table(queue)).collect());
                tally(store, values, &self.branches(&existing, depth), depth).await?
            };
            Missing { queues, others: tables.0.keys().take(10).cloned().collect() }.warn(&mut reading, "queues");
            Ok(reading)
        });
        reading.await
    }
}

fn table(queue: &str) -> String {
    format!("pgmq.{}", identifier(&format!("q_{queue}")))
}

impl Pgmq {
    /// The queues that exist, and those that do not.
    fn split(&self, tables: &Tables) -> Result<(Vec<String>, Vec<String>), ReadError> {
        let needed = &COLUMNS[..if self.grouped { 4 } else { 3 }];
        for (queue, columns) in self.queues.iter().filter_map(|queue| tables.0.get_key_value(queue)) {
            if let Some(column) = needed.iter().find(|needed| !columns.iter().any(|column| column == *needed)) {
                return Err(ReadError::mismatch(format!(
                    "the pgmq queue {} has a layout that jobweir does not know, without {column}: use kind sql",
                    quote(queue)
                )));
            }
        }
        Ok(self.queues.iter().cloned().partition(|queue| tables.0.contains_key(queue)))
    }

    fn branches(&self, queues: &[String], depth: Depth) -> Vec<Branch> {
        let mut branches = Vec::new();
        for table in queues.iter().map(|queue| table(queue)) {
            let hidden = format!("{table} WHERE vt > now()");
            // A group waits for any earlier message of its own that is hidden.
            let serial = self.grouped.then(|| Serial {
                key: GROUP.to_owned(),
                free: format!(
                    "coalesce(msg_id < ((SELECT jsonb_object_agg(name, first) FROM (SELECT {GROUP} AS name, \
                     min(msg_id) AS first FROM {hidden} GROUP BY 1) firsts) ->> {GROUP})::bigint, true)"
                ),
            });
            let waiting = |due: &str| format!("{table} WHERE {due} AND (vt <= now() OR read_ct = 0) ORDER BY vt");
            let set = DueSet::new(&Time::zoned("vt"), depth, waiting);
            branches.extend(set.created("enqueued_at").serial(serial).branches());
            branches.push(Branch::new(Bucket::Running, format!("{hidden} AND read_ct > 0 ORDER BY vt")));
        }
        branches
    }
}
