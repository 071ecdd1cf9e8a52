//! `pg-boss`: the job table of pg-boss, with its pauses, queue policies and dependencies.

mod schema;

use std::collections::BTreeMap;

use async_trait::async_trait;
use parking_lot::Mutex;
use schema::Schema;
use serde::Deserialize;
use sha2::{Digest, Sha224};

use crate::{
    config::{Keys, KindTraits},
    model::{ReadError, Reading, quote},
    sources::{
        postgres::{
            Queue,
            client::{Postgres, Statement},
            toolkit::{
                Branch, Bucket, Catalog, DueSet, Kept, Missing, Probe, Serial, Time, finding, finding::Sign, tally_with,
            },
        },
        queue::{
            AnyQueue, Depth, Kind,
            listing::{Findings, Search},
        },
    },
};

inventory::submit!(Kind::new("pg-boss", parse).in_postgres(|store, search| Box::pin(find(store, search))));

struct PgBoss {
    queues: Vec<String>,
    channel: String,
    schema: Catalog<Schema>,
    /// As the last reading found them. They shape the statement, which also tells whether they still hold.
    rules: Mutex<BTreeMap<String, Rules>>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
struct Rules {
    /// Only one that runs jobs one at a time for each key.
    policy: Option<String>,
    paused: bool,
}

#[derive(Deserialize)]
struct Facts {
    /// The rules of each queue that has any.
    rules: BTreeMap<String, Rules>,
    /// Queues in which a failed job holds its key.
    stuck: Vec<String>,
    workers: Option<u32>,
    missing: Missing,
}

fn parse(keys: &mut Keys) -> AnyQueue {
    keys.require("queues", "the names of the pg-boss queues to count");
    let schema = keys.text_or("schema", "pgboss");
    let channel =
        Sha224::digest(&schema)[..12].iter().fold("pgboss_".to_owned(), |name, byte| format!("{name}{byte:02x}"));
    AnyQueue::Postgres(Box::new(PgBoss {
        queues: keys.list("queues"),
        channel,
        schema: Catalog::new(schema),
        rules: Mutex::default(),
    }))
}

async fn find(store: &Postgres, search: &Search) -> Findings {
    let sign = Sign { table: "job", column: "singleton_key", schema: "pgboss" };
    finding::find(store, search, sign, |schema| {
        format!("SELECT name FROM {schema}queue WHERE left(name, 10) <> '__pgboss__'")
    })
    .await
}

#[async_trait]
impl Queue for PgBoss {
    fn traits(&self) -> KindTraits {
        KindTraits { tells_ready_workers: true, measures: true, ..KindTraits::default() }
    }

    /// Only for queues that were created with `notify`.
    fn announced_by(&self) -> Vec<String> {
        vec![self.channel.clone()]
    }

    /// Version 10 moves jobs to an archive after 12 hours.
    async fn kept(&self, store: &Postgres, values: &mut Statement) -> Result<Vec<Kept>, ReadError> {
        let job = self.schema.renew(store).await?.job.name.clone();
        let (ours, times) = (
            format!("name = ANY({})", values.texts(&self.queues)),
            ["greatest(start_after, created_on)", "started_on", "completed_on"],
        );
        let archive = format!("{}archive", job.trim_end_matches("job"));
        Ok([job, archive].map(|table| Kept::new(&table, &ours, times, "state = 'completed'")).into())
    }

    /// As if no queue were paused or had a policy, which can only show more.
    async fn probe(&self, store: &Postgres) -> Result<Option<Probe>, ReadError> {
        let probe = self.schema.with(store, |schema| async move {
            let (values, branches) = self.plan(&schema, &BTreeMap::new(), Depth::FIRST_JOB);
            Ok(Some(Probe::new(vec![schema.job.name.clone()], &values, &branches)))
        });
        probe.await
    }

    async fn read(&self, store: &Postgres, depth: Depth) -> Result<Reading, ReadError> {
        let reading = self.schema.with(store, |schema| async move {
            let assumed = self.rules.lock().clone();
            let (reading, found) = self.count(store, &schema, &assumed, depth).await?;
            if found == assumed {
                return Ok(reading);
            }
            self.rules.lock().clone_from(&found);
            Ok(self.count(store, &schema, &found, depth).await?.0)
        });
        reading.await
    }
}

impl PgBoss {
    fn plan(&self, schema: &Schema, rules: &BTreeMap<String, Rules>, depth: Depth) -> (Statement, Vec<Branch>) {
        let (mut values, none) = (Statement::indexed().reading(vec![schema.job.name.clone()]), Rules::default());
        let of_queue = |name: &String| branches(schema, rules.get(name).unwrap_or(&none), &values.queue(name), depth);
        let branches = self.queues.iter().flat_map(of_queue).collect();
        (values, branches)
    }

    /// Counts by `rules`, and also gives the rules that the queues have now.
    async fn count(
        &self,
        store: &Postgres,
        schema: &Schema,
        rules: &BTreeMap<String, Rules>,
        depth: Depth,
    ) -> Result<(Reading, BTreeMap<String, Rules>), ReadError> {
        let (mut values, branches) = self.plan(schema, rules, depth);
        let queue = schema.queue.as_ref().ok_or_else(|| schema::unknown("there is no table of queues"))?;
        let (job, queue, names) = (&schema.job.name, &queue.name, values.texts(&self.queues));
        // Through JSON, because paused_on may come with any migration.
        let facts = format!(
            "json_build_object('rules', (SELECT coalesce(json_object_agg(name, rules), '{{}}') FROM ( \
                 SELECT name, CASE WHEN policy IN ('singleton', 'stately', 'key_strict_fifo') THEN policy END AS policy, \
                   to_jsonb(queue) ->> 'paused_on' IS NOT NULL AS paused FROM {queue} WHERE name = ANY({names})) rules \
               WHERE paused OR policy IS NOT NULL), \
             'stuck', ARRAY(SELECT name FROM {queue} WHERE name = ANY({names}) AND policy = 'key_strict_fifo' \
               AND (SELECT true FROM {job} WHERE job.name = queue.name AND state = 'failed' \
                 AND job.policy = 'key_strict_fifo' LIMIT 1)), \
             'workers', {}, 'missing', {})",
            schema.workers(&names),
            Missing::sql(&mut values, &self.queues, queue, "name"),
        );
        let (mut reading, facts): (_, Facts) = tally_with(store, values, &branches, &facts, depth).await?;

        reading.ready_workers = facts.workers;
        for queue in &facts.stuck {
            reading.warn(format!(
                "failed jobs in {} hold their keys, and no worker will free them: retry or delete them",
                quote(queue)
            ));
        }
        if !schema.indexes_states {
            reading.warn("this pg-boss schema has no index by state, so large queues read slowly: upgrade pg-boss");
        }
        facts.missing.warn(&mut reading, "queues and schema");
        Ok((reading, facts.rules))
    }
}

/// Each ORDER BY steers the planner to the index on (name, state, blocked, `start_after`).
fn branches(schema: &Schema, rules: &Rules, name: &str, depth: Depth) -> Vec<Branch> {
    let jobs = format!("{} WHERE name = {name}", schema.job.name);
    let (blocked, order) =
        if schema.job.has("blocked") { ("blocked", "ORDER BY blocked, start_after") } else { ("false", "") };
    let waiting = |condition: &str| {
        let states = ["retry", "created"].map(|state| {
            format!(
                "(SELECT state, singleton_key, created_on, start_after FROM {jobs} AND state = '{state}' \
                 AND {condition} ORDER BY start_after LIMIT {})",
                depth.count.saturating_mul(2)
            )
        });
        format!("({}) waiting", states.join(" UNION ALL "))
    };
    let active = |condition: &str| format!("{jobs} AND state = 'active' AND {condition} {order}");
    let DueSet { ready, future: mut branches } =
        DueSet::new(&Time::zoned("start_after"), depth, |due| waiting(&format!("NOT {blocked} AND {due}")))
            .created("created_on")
            .serial(rules.policy.as_ref().and_then(|policy| serial(policy, &jobs)));
    let abandoned = Branch::new(Bucket::Ready, active(&schema.abandoned())).warning(
        "some active jobs have expired or lost their heartbeat, and count as ready: \
         if that lasts, run an instance with supervise on",
    );
    branches.extend([
        Branch::new(Bucket::Deferred, waiting(blocked)),
        Branch::new(Bucket::Running, active(&format!("{} IS NOT TRUE", schema.abandoned()))),
        Branch { took: Some("completed_on - started_on".to_owned()), ..Branch::new(
            Bucket::Completed,
            format!(
                "{jobs} AND completed_on > now() - interval '1 minute' AND state IN ('completed', 'failed') ORDER BY completed_on"
            ),
        )},
        Branch::failed(
            &format!("{jobs} AND state = 'retry' AND start_after > now() - interval '1 minute'"),
            &Time::zoned("started_on"),
            depth,
        ),
    ]);
    if schema.job.has("blocking") {
        // Dependants stay blocked until a live instance notices that their parent is done.
        branches.push(Branch::new(Bucket::Ready, format!("{jobs} AND blocking AND state = 'completed'")));
    }
    if rules.paused {
        branches.extend(ready.paused(depth).chain(abandoned.paused(depth)));
    } else {
        branches.extend([ready, abandoned]);
    }
    branches
}

/// The conditions match those of each policy's unique index.
fn serial(policy: &str, jobs: &str) -> Option<Serial> {
    match policy {
        "singleton" | "stately" => Some(Serial {
            key: "coalesce(singleton_key, '')".to_owned(),
            free: format!(
                "NOT EXISTS (SELECT FROM {jobs} AND state = 'active' AND policy = '{policy}' \
                 AND coalesce(singleton_key, '') = coalesce(waiting.singleton_key, ''))"
            ),
        }),
        // A job in retry is itself the one that holds its key.
        "key_strict_fifo" => Some(Serial {
            key: "singleton_key".to_owned(),
            free: format!(
                "state = 'retry' OR NOT EXISTS (SELECT FROM {jobs} AND state IN ('active', 'retry', 'failed') \
                 AND policy = 'key_strict_fifo' AND singleton_key = waiting.singleton_key)"
            ),
        }),
        _ => None,
    }
}
