//! `good-job`: the job table of `GoodJob` 4, with its processes and pauses.

use crate::{
    config::Keys,
    sources::{
        postgres::toolkit::{Branch, Bucket, Described, Kept, Library, Relation, Scope, Time, finding::stepping},
        queue::{
            Kind,
            command::{Arguments, CommandLine, Queues, Worker, count},
        },
    },
};

inventory::submit!(
    Kind::new("good-job", Described::<GoodJob>::parse)
        .in_postgres(|store, search| Box::pin(Described::<GoodJob>::find(store, search)))
        .run_by(worker)
);

/// A process's advisory lock, as `pg_locks` shows its two halves: the first 64 bits of an MD5 of the table and the id.
const HOLDS_ITS_LOCK: &str = "('x' || left(md5('good_job_processes-' || id), 16))::bit(64)::int8 IN \
    (SELECT classid::int8 << 32 | objid::int8 FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1)";

/// `good_job start`. In `+mail,video:2;-mail:3` each pool has its own threads; `+` orders queues, and `-` excludes them.
fn worker(line: &CommandLine) -> Option<Result<Worker, &'static str>> {
    let words = line.after(&["good_job"])?;
    let arguments = Arguments::parse(words, "--enable-cron --enable_cron --no-enable-cron --daemonize", "");
    if arguments.words.first().is_some_and(|command| command.starts_with("cleanup") || *command == "help") {
        return None;
    }
    let threads =
        arguments.last("--max-threads --max_threads").or(line.variable(&["GOOD_JOB_MAX_THREADS", "RAILS_MAX_THREADS"]));
    let pools = arguments.last("--queues").or(line.variable(&["GOOD_JOB_QUEUES"])).unwrap_or("*");
    let (mut served, mut excluded, mut slots) = (Vec::new(), None::<Vec<&str>>, Some(0_u32));
    for pool in pools.split(';').map(str::trim).filter(|pool| !pool.is_empty()) {
        let (queues, own) = pool.split_once(':').map_or((pool, threads), |(queues, own)| (queues, Some(own)));
        slots = slots.zip(own.map_or(Some(5), count)).map(|(all, own)| all.saturating_add(own));
        let names: Vec<_> = queues.trim_start_matches(['+', '-']).split(',').map(str::trim).collect();
        if queues.starts_with('-') {
            excluded.get_or_insert(names.clone()).retain(|name| names.contains(name));
        } else if names.contains(&"*") {
            excluded = Some(Vec::new());
        } else {
            served.extend(names);
        }
    }
    let queues = match excluded {
        Some(names) => {
            Queues::AllBut(names.into_iter().filter(|name| !served.contains(name)).map(str::to_owned).collect())
        }
        None => Queues::or(served, Queues::AllBut(Vec::new())),
    };
    let has_cron = arguments.last("--enable-cron --enable_cron").or(line.variable(&["GOOD_JOB_ENABLE_CRON"]));
    let keeps_one = has_cron.filter(|value| !["false", "0"].contains(value)).map(|_| "These workers also run cron");
    Some(Ok(Worker { keeps_one, ..Worker::new(queues, slots) }))
}

/// Not NULL for a cron job or a failure, which an application that keeps no other records may still keep.
fn special(jobs: &Relation) -> String {
    let [cron, error] = ["cron_key", "error"].map(|column| if jobs.has(column) { column } else { "NULL" });
    format!("coalesce({cron}::text, {error}::text)")
}

struct GoodJob {
    /// The application's `enable_pauses`.
    pauses: bool,
}

impl Library for GoodJob {
    const NAME: &str = "GoodJob";
    const TABLES: &[(&str, &[&str])] = &[
        (
            "good_jobs",
            &["queue_name", "job_class", "labels", "locked_by_id", "scheduled_at", "performed_at", "finished_at"],
        ),
        ("good_job_processes", &["id", "state", "updated_at", "lock_type"]),
        ("good_job_settings", &["key", "value"]),
    ];
    const DEFAULT_QUEUE: Option<&str> = None;

    fn parse(keys: &mut Keys) -> Self {
        Self { pauses: keys.flag("pauses").unwrap_or(true) }
    }

    fn branches(&self, scope: &mut Scope<'_>) -> Vec<Branch> {
        let (schema, ours, time) = (&scope.schema, scope.ours("queue_name"), Time::utc("scheduled_at"));
        // A standby does not see the primary's locks.
        let alive = format!(
            "ARRAY(SELECT id FROM {schema}good_job_processes WHERE CASE WHEN lock_type = 0 AND NOT pg_is_in_recovery() \
             THEN {HOLDS_ITS_LOCK} ELSE updated_at > {} - interval '5 minutes' END)",
            time.now
        );
        let paused = |what| {
            format!(
                "SELECT jsonb_array_elements_text(value -> '{what}') FROM {schema}good_job_settings WHERE key = 'pauses' AND {}",
                self.pauses
            )
        };
        let (classes, labels) = (paused("job_classes"), paused("labels"));
        let held_back = format!("(job_class = ANY(ARRAY({classes})) OR labels && ARRAY({labels}))");
        let [going, stopped] = scope.going_and_paused("queue_name", &paused("queues"));
        let waiting =
            format!("{schema}good_jobs WHERE finished_at IS NULL AND (locked_by_id = ANY({alive})) IS NOT TRUE");

        let queues = [format!("{going} AND {held_back} IS NOT TRUE"), stopped];
        let mut branches = scope.due(&time, &queues, |queue, when| format!("{waiting} AND {queue} AND {when}"));
        let by_class = format!("{waiting} AND EXISTS ({classes} UNION ALL {labels}) AND {going} AND {held_back}");
        let host = format!("(SELECT state ->> 'hostname' FROM {schema}good_job_processes WHERE id = locked_by_id)");
        // The fence keeps the planner on the index of locked jobs, which are few.
        let locked = format!("(SELECT * FROM {schema}good_jobs WHERE locked_by_id = ANY({alive}) OFFSET 0) locked");
        branches.extend([
            Branch::new(Bucket::Deferred, by_class),
            Branch::new(Bucket::Running, format!("{locked} WHERE finished_at IS NULL AND {ours}")).worker(host),
            Branch::finished(
                &format!("{schema}good_jobs WHERE {ours}"),
                &Time::utc("finished_at"),
                Some("performed_at"),
            ),
        ]);
        if scope.jobs.has("error") && scope.jobs.has("updated_at") {
            // A retry keeps its row, with the error and a new time.
            let retried = format!("{waiting} AND {ours} AND scheduled_at > {}", time.now);
            let failed_at = Time::utc("CASE WHEN error IS NOT NULL THEN updated_at END");
            branches.push(Branch::failed(&retried, &failed_at, scope.depth));
        }
        branches
    }

    fn kept(&self, scope: &mut Scope<'_>) -> Kept {
        let succeeded = format!("{} IS NULL", special(scope.jobs));
        Kept::new(
            &scope.jobs.name,
            scope.ours("queue_name"),
            ["scheduled_at", "performed_at", "finished_at"],
            &succeeded,
        )
    }

    fn names(schema: &str) -> Vec<String> {
        vec![
            stepping(&format!("{schema}good_jobs WHERE finished_at IS NULL"), "queue_name"),
            format!(
                "(SELECT queue_name FROM {schema}good_jobs WHERE finished_at IS NOT NULL ORDER BY finished_at DESC LIMIT 2000)"
            ),
        ]
    }

    fn keeps_finished(jobs: &Relation) -> String {
        format!(
            "EXISTS (SELECT FROM (SELECT {} AS special FROM {} \
               WHERE finished_at > {} - interval '1 day' ORDER BY finished_at DESC LIMIT 200) last WHERE special IS NULL)",
            special(jobs),
            jobs.name,
            Time::utc("finished_at").now,
        )
    }

    fn channel(_: &str) -> Option<String> {
        Some("good_job".to_owned())
    }
}
