//! `procrastinate`: the job table of Procrastinate, with its locks and worker heartbeats.

use async_trait::async_trait;

use crate::{
    config::Keys,
    model::{Count, ReadError, Reading, identifier, quote},
    sources::{
        postgres::{
            Queue,
            client::{Postgres, Statement},
            toolkit::{
                Branch, Bucket, Catalog, DueSet, FEW_READY, Kept, Layout, Missing, Probe, Serial, Time, finding,
                finding::Sign, tally_with,
            },
        },
        queue::{
            AnyQueue, Depth, Kind,
            command::{Arguments, CommandLine, Queues, Worker, count},
            listing::{Findings, Search},
        },
    },
};

inventory::submit!(
    Kind::new("procrastinate", parse).in_postgres(|store, search| Box::pin(find(store, search))).run_by(worker)
);

/// The events after which a job waits.
const QUEUED: &str = "'deferred', 'deferred_for_retry', 'retried'";

struct Procrastinate {
    jobs: String,
    events: String,
    workers: String,
    queues: Vec<String>,
    /// Whether `queues` was left to its default.
    unchosen: bool,
    stalled_seconds: Count,
    layout: Catalog<Tables>,
}

/// The schema records no version, but the table of workers came with the last change that matters here.
struct Tables;

impl Layout for Tables {
    async fn read(store: &Postgres, prefix: &str) -> Result<Self, ReadError> {
        let mut values = Statement::default();
        let sql = format!(
            "SELECT json_build_array(to_regclass({0} || 'procrastinate_jobs') IS NOT NULL, \
               to_regclass({0} || 'procrastinate_workers') IS NOT NULL)::text",
            values.text(prefix)
        );
        Err(ReadError::mismatch(match store.row(&values.with_sql(sql)).await? {
            (true, true) => return Ok(Self),
            (true, false) => "this Procrastinate schema has no procrastinate_workers: upgrade it, or use kind table",
            _ => "there is no table procrastinate_jobs: check schema and the database, and that migrations have run",
        }))
    }
}

/// `procrastinate worker`, also through Django's `manage.py`.
fn worker(line: &CommandLine) -> Option<Result<Worker, &'static str>> {
    let flags = "-v --verbose -w --wait --one-shot -l --listen-notify --no-listen-notify";
    let arguments = Arguments::parse(line.after(&["procrastinate"])?, flags, "");
    arguments.words.iter().take(2).find(|command| **command == "worker")?;
    let named = arguments.last("-q --queues --queue").or(line.variable(&["PROCRASTINATE_WORKER_QUEUES"]));
    let all = arguments.or_default(Queues::AllBut(Vec::new()));
    let concurrency = arguments.last("-c --concurrency").or(line.variable(&["PROCRASTINATE_WORKER_CONCURRENCY"]));
    Some(Ok(Worker::new(
        Queues::or(named.into_iter().flat_map(|list| list.split(',')), all),
        concurrency.map_or(Some(1), count),
    )))
}

fn parse(keys: &mut Keys) -> AnyQueue {
    let schema = keys.text("schema").map(|schema| identifier(&schema) + ".").unwrap_or_default();
    AnyQueue::Postgres(Box::new(Procrastinate {
        jobs: format!("{schema}procrastinate_jobs"),
        events: format!("{schema}procrastinate_events"),
        workers: format!("{schema}procrastinate_workers"),
        unchosen: !keys.given("queues"),
        queues: keys.list_or("queues", "default"),
        stalled_seconds: keys.parse("stalledSeconds").unwrap_or(Count::of(30)),
        layout: Catalog::new(schema),
    }))
}

async fn find(store: &Postgres, search: &Search) -> Findings {
    let sign = Sign { table: "procrastinate_jobs", column: "queue_name", schema: "" };
    finding::find(store, search, sign, |schema| {
        finding::stepping(&format!("{schema}procrastinate_jobs WHERE true"), "queue_name")
    })
    .await
}

#[async_trait]
impl Queue for Procrastinate {
    fn announced_by(&self) -> Vec<String> {
        self.queues.iter().map(|queue| format!("procrastinate_queue_v1#{queue}")).collect()
    }

    async fn kept(&self, _: &Postgres, values: &mut Statement) -> Result<Vec<Kept>, ReadError> {
        let ours = format!("queue_name = ANY({}) AND status IN ('succeeded', 'failed')", values.texts(&self.queues));
        let ready = format!("greatest(scheduled_at, {})", self.last_event(QUEUED));
        let [started, ended] = ["'started'", "'succeeded', 'failed'"].map(|types| self.last_event(types));
        Ok(vec![Kept::new(&self.jobs, ours, [&ready, &started, &ended], "status = 'succeeded'")])
    }

    async fn probe(&self, _: &Postgres) -> Result<Option<Probe>, ReadError> {
        let (mut values, mut branches) = (Statement::indexed(), Vec::new());
        for queue in &self.queues {
            let ours = format!("{} job WHERE queue_name = {}", self.jobs, values.queue(queue));
            branches.push(waiting(&ours, Depth::FIRST_JOB).ready);
            branches.push(Branch::new(Bucket::Running, format!("{ours} AND status = 'doing'")));
        }
        Ok(Some(Probe::new(vec![self.jobs.clone()], &values, &branches)))
    }

    async fn read(&self, store: &Postgres, depth: Depth) -> Result<Reading, ReadError> {
        self.layout.with(store, |_| self.count(store, depth)).await
    }
}

fn waiting(ours: &str, depth: Depth) -> DueSet {
    let rows = |due: &str| format!("{ours} AND status = 'todo' AND {due} ORDER BY priority DESC, id");
    DueSet::new(&Time::zoned("coalesce(scheduled_at, '-infinity')"), depth, rows)
}

impl Procrastinate {
    fn last_event(&self, types: &str) -> String {
        format!("(SELECT max(at) FROM {} WHERE job_id = job.id AND type::text IN ({types}))", self.events)
    }

    async fn count(&self, store: &Postgres, depth: Depth) -> Result<Reading, ReadError> {
        let Self { jobs, workers, unchosen, .. } = self;
        let mut values = Statement::indexed().reading(vec![self.jobs.clone()]);
        let queues = values.texts(&self.queues);
        let ours = format!("{jobs} job WHERE queue_name = ANY({queues})");
        let alive = format!(
            "EXISTS (SELECT FROM {workers} WHERE id = job.worker_id AND last_heartbeat >= now() - interval '{} s')",
            self.stalled_seconds.get()
        );
        let DueSet { ready, future } = waiting(&ours, depth).created(&self.last_event(QUEUED));
        let mut branches = vec![
            Branch { serial: Some(self.locks(&ready.rows, depth)), ..ready },
            Branch::new(Bucket::Running, format!("{ours} AND status = 'doing' AND {alive}")),
            Branch::new(Bucket::Ready, format!("{ours} AND status = 'doing' AND NOT {alive}")).warning(
                "some jobs belong to a dead worker and count as ready, but a new worker does not free them: \
                 add a periodic task that calls get_stalled_jobs and retry_job",
            ),
        ];
        // No index has scheduled_at.
        branches.extend(future.into_iter().map(|branch| branch.costly(true)));
        let facts = format!(
            "json_build_array({}, ARRAY(SELECT DISTINCT queue_name FROM (SELECT queue_name FROM {jobs} \
               WHERE {unchosen} AND {FEW_READY} AND status = 'todo' AND queue_name <> ALL({queues}) \
               ORDER BY priority DESC, id LIMIT 1000) others ORDER BY 1 LIMIT 10))",
            Missing::sql(&mut values, &self.queues, jobs, "queue_name")
        );
        let (mut reading, (missing, others)): (_, (Missing, Vec<String>)) =
            tally_with(store, values, &branches, &facts, depth).await?;

        if !others.is_empty() {
            let others: Vec<_> = others.iter().map(|name| quote(name)).collect();
            reading.warn(format!(
                "only the queue `default` is counted, and jobs wait in {}: set queues to those that the workers take",
                others.join(", ")
            ));
        } else if reading.ready + reading.running.unwrap_or(0.0) + reading.deferred.unwrap_or(0.0) == 0.0 {
            // A queue exists only through its jobs, so one that is empty beside a busy one is no sign of a mistake.
            missing.warn(&mut reading, "queues");
        }
        Ok(reading)
    }

    /// A lock goes to its running job, or else to its first waiting one, even if that is not due or in another queue.
    /// Waiting jobs have no index by lock, so one pass up to the last job examined finds every lock's holder.
    fn locks(&self, due: &str, depth: Depth) -> Serial {
        let claims =
            format!("SELECT lock, status, priority, id FROM {} WHERE lock IS NOT NULL AND status =", self.jobs);
        let holders = format!(
            "WITH last AS (SELECT * FROM (SELECT priority, id FROM {due} LIMIT {}) examined \
                ORDER BY priority, id DESC LIMIT 1) \
             SELECT jsonb_object_agg(lock, id) FROM (SELECT DISTINCT ON (lock) lock, id FROM ({claims} 'doing' \
                UNION ALL ({claims} 'todo' AND priority > (SELECT priority FROM last) ORDER BY priority DESC, id) \
                UNION ALL ({claims} 'todo' AND priority = (SELECT priority FROM last) AND id <= (SELECT id FROM last)) \
             ) claims ORDER BY lock, status = 'todo', priority DESC, id) holders",
            depth.count
        );
        Serial { key: "lock".to_owned(), free: format!("({holders}) ->> lock = id::text") }
    }
}
