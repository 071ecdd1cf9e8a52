//! `airflow`: the task instances that Airflow's scheduler has handed to an executor's workers.

use crate::{
    config::Keys,
    sources::{
        postgres::toolkit::{Branch, Bucket, Described, Library, Relation, Scope, Time},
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

struct Airflow {
    /// `default` stands for tasks that name none.
    executors: Vec<String>,
}

impl Library for Airflow {
    const NAME: &str = "Airflow";
    const TABLES: &[(&str, &[&str])] =
        &[("task_instance", &["queue", "state", "queued_dttm", "hostname", "start_date", "end_date"])];
    const DEFAULT_QUEUE: Option<&str> = Some("default");

    fn parse(keys: &mut Keys) -> Self {
        let given = keys.list("executors");
        Self {
            executors: if given.is_empty() { ["default", "CeleryExecutor"].map(str::to_owned).to_vec() } else { given },
        }
    }

    fn branches(&self, scope: &mut Scope<'_>) -> Vec<Branch> {
        let mut ours = format!("{}task_instance WHERE {}", scope.schema, scope.ours("queue"));
        // From 3.4, earlier attempts stay in the table.
        if scope.jobs.has("working_set") {
            ours.push_str(" AND working_set IS TRUE");
        }
        // From 2.10. A task may name one by its module's path.
        if scope.jobs.has("executor") {
            let names = scope.values.texts(&self.executors);
            ours = format!(
                "{ours} AND ARRAY[coalesce(executor::text, 'default'), substring(executor FROM '[^.]*$')] && {names}"
            );
        }
        let mut branches = vec![
            Branch::new(Bucket::Ready, format!("{ours} AND state = 'queued'")).since("queued_dttm"),
            Branch::new(Bucket::Running, format!("{ours} AND state IN ({RUNNING})")).worker("nullif(hostname, '')"),
            Branch::new(Bucket::Deferred, format!("{ours} AND state IN ({HELD_BACK})")),
        ];
        if Self::missing_index(scope.jobs).is_none() {
            // The end has no index, but a task beats until then.
            if scope.jobs.has(HEARTBEAT) {
                ours = format!("{ours} AND {HEARTBEAT} > now() - interval '10 minutes'");
            }
            // A task that was queued again well after its start was deferred in between, and held no worker then.
            let start = "CASE WHEN queued_dttm > start_date + interval '10 s' THEN NULL ELSE start_date END";
            branches.push(Branch::finished(&ours, &Time::zoned("end_date"), Some(start)));
        }
        branches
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
