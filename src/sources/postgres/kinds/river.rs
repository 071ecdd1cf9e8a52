//! `river`: the job table of River, with its paused queues.

use crate::{
    config::Keys,
    sources::{
        postgres::toolkit::{Branch, Bucket, Described, Kept, Library, Scope, Time, finding::stepping},
        queue::Kind,
    },
};

inventory::submit!(Kind::new("river", Described::<River>::parse).in_postgres(|store, search| Box::pin(Described::<
    River,
>::find(
    store, search
))));

struct River;

impl Library for River {
    const NAME: &str = "River";
    const TABLES: &[(&str, &[&str])] = &[
        ("river_job", &["queue", "state", "priority", "scheduled_at", "attempted_at", "finalized_at"]),
        ("river_queue", &["name", "paused_at"]),
    ];
    const DEFAULT_QUEUE: Option<&str> = Some("default");
    /// A client's id is its host's name with the dots replaced, cut short, and a time added.
    const TELLS_BUSY_WORKERS: bool = false;

    fn parse(_: &mut Keys) -> Self {
        Self
    }

    fn branches(&self, scope: &mut Scope<'_>) -> Vec<Branch> {
        let schema = &scope.schema;
        let ours = format!("{schema}river_job WHERE {}", scope.ours("queue"));
        let queues = scope
            .going_and_paused("queue", &format!("SELECT name FROM {schema}river_queue WHERE paused_at IS NOT NULL"));
        // The index has the priority before the time, and a constraint allows only these.
        let mut branches = scope.due(&Time::zoned("scheduled_at"), &queues, |queue, when| {
            format!(
                "{schema}river_job WHERE state IN ('available', 'scheduled', 'retryable') AND {queue} \
                 AND priority IN (1, 2, 3, 4) AND {when}"
            )
        });
        let ended = format!("{ours} AND state IN ('completed', 'discarded')");
        let retried = format!(
            "{ours} AND state = 'retryable' AND priority IN (1, 2, 3, 4) \
             AND scheduled_at > now() - interval '1 minute'"
        );
        let client = if scope.jobs.has("attempted_by") { "attempted_by[array_upper(attempted_by, 1)]" } else { "NULL" };
        branches.extend([
            Branch::new(Bucket::Deferred, format!("{ours} AND state = 'pending'")),
            Branch::new(Bucket::Running, format!("{ours} AND state = 'running'"))
                .unverified(&Time::zoned("attempted_at"), client),
            Branch::finished(&ended, &Time::zoned("finalized_at"), Some("attempted_at")),
            Branch::failed(&retried, &Time::zoned("attempted_at"), scope.depth),
        ]);
        branches
    }

    fn kept(&self, scope: &mut Scope<'_>) -> Kept {
        let times = ["scheduled_at", "attempted_at", "finalized_at"];
        Kept::new(&scope.jobs.name, scope.ours("queue"), times, "state = 'completed'")
    }

    fn names(schema: &str) -> Vec<String> {
        let of_state = |state| stepping(&format!("{schema}river_job WHERE state = '{state}'"), "queue");
        let mut names =
            ["available", "scheduled", "retryable", "pending", "running", "completed"].map(of_state).to_vec();
        names.push(format!("SELECT name FROM {schema}river_queue"));
        names
    }

    fn channel(schema: &str) -> Option<String> {
        Some(format!("{schema}.river_insert"))
    }
}
