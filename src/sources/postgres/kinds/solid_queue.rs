//! `solid-queue`: Solid Queue's table for each state of a job.

use crate::{
    config::Keys,
    model::Count,
    sources::{
        postgres::toolkit::{
            Branch, Bucket, Described, Kept, Library, Relation, Scope, Serial, Time, finding::stepping,
        },
        queue::Kind,
    },
};

inventory::submit!(
    Kind::new("solid-queue", Described::<SolidQueue>::parse).in_postgres(|store, search| Box::pin(Described::<
        SolidQueue,
    >::find(
        store, search
    )))
);

struct SolidQueue {
    stalled_seconds: Count,
}

impl Library for SolidQueue {
    const NAME: &str = "Solid Queue";
    const TABLES: &[(&str, &[&str])] = &[
        ("solid_queue_jobs", &["queue_name", "finished_at"]),
        ("solid_queue_ready_executions", &["queue_name", "created_at"]),
        ("solid_queue_scheduled_executions", &["queue_name", "scheduled_at"]),
        ("solid_queue_blocked_executions", &["queue_name", "concurrency_key", "expires_at"]),
        ("solid_queue_claimed_executions", &["job_id", "process_id", "created_at"]),
        ("solid_queue_semaphores", &["key", "value", "expires_at"]),
        ("solid_queue_processes", &["hostname", "last_heartbeat_at"]),
        ("solid_queue_pauses", &["queue_name"]),
    ];
    const DEFAULT_QUEUE: Option<&str> = None;

    fn parse(keys: &mut Keys) -> Self {
        Self { stalled_seconds: keys.parse("stalledSeconds").unwrap_or(Count::of(300)) }
    }

    fn branches(&self, scope: &mut Scope<'_>) -> Vec<Branch> {
        let (tables, ours) = (format!("{}solid_queue", scope.schema), scope.ours("queue_name"));
        let queues = scope.going_and_paused("queue_name", &format!("SELECT queue_name::text FROM {tables}_pauses"));
        let ([going, paused], Time { now, instant: created, .. }) = (&queues, Time::utc("created_at"));
        let mut branches = scope.due(&Time::utc("scheduled_at"), &queues, |queue, when| {
            format!("{tables}_scheduled_executions WHERE {queue} AND {when}")
        });
        let ready = |queue| Branch::new(Bucket::Ready, format!("{tables}_ready_executions WHERE {queue}"));
        branches.push(ready(going).since(&created));
        branches.extend(ready(paused).paused(scope.depth));

        // A live dispatcher releases one job for each key whose block has expired and whose semaphore has room.
        let blocked = format!("{tables}_blocked_executions blocked WHERE");
        let free = format!(
            "NOT EXISTS (SELECT FROM {tables}_semaphores held \
             WHERE key = blocked.concurrency_key AND value <= 0 AND held.expires_at > {now})"
        );
        let expired = Branch::new(Bucket::Ready, format!("{blocked} {going} AND expires_at <= {now}"));
        branches.push(Branch { serial: Some(Serial { key: "concurrency_key".to_owned(), free }), ..expired });
        branches.push(Branch::new(Bucket::Deferred, format!("{blocked} {ours} AND (expires_at > {now} OR {paused})")));

        // Subqueries, so that the few claims lead and not the queue's many jobs.
        let claimed = format!(
            "(SELECT (SELECT queue_name FROM {tables}_jobs WHERE id = job_id) AS queue_name, hostname, \
               last_heartbeat_at > {now} - interval '{} s' AS alive \
             FROM {tables}_claimed_executions LEFT JOIN {tables}_processes process ON process.id = process_id) claimed \
             WHERE {ours} AND alive",
            self.stalled_seconds.get()
        );
        branches.extend([
            Branch::new(Bucket::Running, claimed.clone()).worker("hostname"),
            Branch::new(Bucket::Ready, format!("{claimed} IS NOT TRUE")),
            Branch::finished(&format!("{tables}_jobs WHERE {ours}"), &Time::utc("finished_at"), None),
        ]);
        branches
    }

    fn kept(&self, scope: &mut Scope<'_>) -> Kept {
        let ready = if scope.jobs.has("scheduled_at") { "scheduled_at" } else { Kept::UNKNOWN };
        Kept::new(&scope.jobs.name, scope.ours("queue_name"), [ready, Kept::UNKNOWN, "finished_at"], "true")
    }

    fn names(schema: &str) -> Vec<String> {
        vec![stepping(&format!("{schema}solid_queue_jobs WHERE true"), "queue_name")]
    }

    fn keeps_finished(jobs: &Relation) -> String {
        let now = Time::utc("finished_at").now;
        format!("((SELECT max(finished_at) FROM {}) > {now} - interval '1 day') IS TRUE", jobs.name)
    }
}
