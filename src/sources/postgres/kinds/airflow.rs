//! `airflow`: the task instances that Airflow's scheduler has handed to an executor's workers.

use crate::{
    config::Keys,
    sources::{
        postgres::toolkit::{Branch, Bucket, Described, Kept, Library, Relation, Scope, Time},
        queue::Kind,
    },
};

inventory::submit!(
    Kind::new("airflow", Described::<Airflow>::parse)
        .in_postgres(|store, search| Box::pin(Described::<Airflow>::find(store, search)))
);

const RUNNING: &str = "'running', 'restarting'";
/// They wait for the scheduler, a time, a trigger or a person, and hold no worker.
const HELD_BACK: &str = "'scheduled', 'up_for_retry', 'up_for_reschedule', 'deferred', 'awaiting_input'";
const HEARTBEAT: &str = "last_heartbeat_at";
/// A task that was queued again well after its start was deferred in between, and held no worker then.
const STARTED: &str = "CASE WHEN queued_dttm > start_date + interval '10 s' THEN NULL ELSE start_date END";

const CALLBACKS: &str = "callback";
const ABANDONED: &str = "some tasks are marked as running and have sent no heartbeat for 10 minutes, so they are not \
                         counted: check that the scheduler is up, which fails or retries them";

struct Airflow {
    /// `default` stands for tasks that name none.
    executors: Vec<String>,
    names_executors: bool,
}

/// A task may name its executor by its module's path.
fn is_among(executor: &str, names: &str) -> String {
    format!("ARRAY[coalesce({executor}, 'default'), substring({executor} FROM '[^.]*$')] && {names}")
}

impl Airflow {
    fn in_queues(scope: &Scope<'_>) -> String {
        // From 3.4, earlier attempts stay in the table.
        let current = if scope.jobs.has("working_set") { " AND working_set IS TRUE" } else { "" };
        format!("{}task_instance WHERE {}{current}", scope.schema, scope.ours("queue"))
    }
}

impl Library for Airflow {
    const NAME: &str = "Airflow";
    const TABLES: &[(&str, &[&str])] =
        &[("task_instance", &["queue", "state", "queued_dttm", "hostname", "start_date", "end_date"])];
    const OPTIONAL_TABLES: &[(&str, &[&str])] = &[(CALLBACKS, &["type", "state", "data", "created_at"])];
    const DEFAULT_QUEUE: Option<&str> = Some("default");

    fn parse(keys: &mut Keys) -> Self {
        let given = keys.list("executors");
        Self {
            names_executors: !given.is_empty(),
            executors: if given.is_empty() { ["default", "CeleryExecutor"].map(str::to_owned).to_vec() } else { given },
        }
    }

    fn branches(&self, scope: &mut Scope<'_>) -> Vec<Branch> {
        let mut ours = Self::in_queues(scope);
        let names = scope.values.texts(&self.executors);
        // From 2.10.
        if scope.jobs.has("executor") {
            ours = format!("{ours} AND {}", is_among("executor::text", &names));
        }
        let (running, started) = (format!("{ours} AND state IN ({RUNNING})"), Time::zoned("start_date"));
        let by_host = |rows| Branch::new(Bucket::Running, rows).worker("nullif(hostname, '')");
        let mut branches = vec![
            Branch::new(Bucket::Ready, format!("{ours} AND state = 'queued'")).since("queued_dttm"),
            Branch::new(Bucket::Deferred, format!("{ours} AND state IN ({HELD_BACK})")),
        ];
        if scope.jobs.has(HEARTBEAT) {
            // Twice the time after which a scheduler gives a task up by default.
            let beat = |relation| format!("{running} AND {HEARTBEAT} {relation} now() - interval '10 minutes'");
            branches.extend([
                by_host(beat(">")),
                by_host(format!("{running} AND {HEARTBEAT} IS NULL")).unverified(&started, "hostname"),
                Branch::new(Bucket::Abandoned, beat("<=")).warning(ABANDONED),
            ]);
        } else {
            branches.push(by_host(running).unverified(&started, "hostname"));
        }
        if scope.has_table(CALLBACKS) {
            let field = |name| format!("coalesce(data::jsonb #>> '{{__var,{name}}}', data::jsonb ->> '{name}')");
            let rows = format!(
                "{}{CALLBACKS} WHERE type = 'executor' AND {} AND {}",
                scope.schema,
                scope.ours(&format!("coalesce({}, 'default')", field("queue"))),
                is_among(&field("executor"), &names),
            );
            let running = Branch::new(Bucket::Running, format!("{rows} AND state = 'running'"));
            branches.push(Branch::new(Bucket::Ready, format!("{rows} AND state = 'queued'")).since("created_at"));
            branches.push(running.unverified(&Time::zoned("created_at"), "NULL"));
        }
        if Self::missing_index(scope.jobs).is_none() {
            // The end has no index, but a task beats until then.
            if scope.jobs.has(HEARTBEAT) {
                ours = format!("{ours} AND {HEARTBEAT} > now() - interval '10 minutes'");
            }
            branches.push(Branch::finished(&ours, &Time::zoned("end_date"), Some(STARTED)));
        }
        branches
    }

    /// An alias may stand for any executor. A class's name says which it is.
    fn warnings(&self, scope: &mut Scope<'_>) -> String {
        if !scope.jobs.has("executor") || self.names_executors {
            return "NULL".to_owned();
        }
        format!(
            "ARRAY(SELECT DISTINCT 'tasks are queued for the executor `' || left(executor, 60) || '`, and are not counted: \
               set executors to all those that these workers serve' \
             FROM (SELECT executor FROM {} AND state = 'queued' LIMIT 2000) first \
             WHERE executor NOT LIKE '%Executor' AND executor <> 'default' LIMIT 10)",
            Self::in_queues(scope)
        )
    }

    fn kept(&self, scope: &mut Scope<'_>) -> Kept {
        let mut ours = scope.ours("queue");
        if scope.jobs.has("executor") {
            ours = format!("{ours} AND {}", is_among("executor::text", &scope.values.texts(&self.executors)));
        }
        Kept::new(&scope.jobs.name, ours, ["queued_dttm", STARTED, "end_date"], "state = 'success'")
    }

    fn names(schema: &str) -> Vec<String> {
        vec![format!(
            "SELECT DISTINCT queue::text FROM {schema}task_instance WHERE state IN ('queued', {RUNNING}, {HELD_BACK})"
        )]
    }

    fn missing_index(jobs: &Relation) -> Option<String> {
        jobs.index_advice(if jobs.has(HEARTBEAT) { HEARTBEAT } else { "end_date" }, "")
    }
}
