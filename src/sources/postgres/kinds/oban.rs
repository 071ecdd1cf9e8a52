//! `oban`: the job table of Oban, for Elixir and for Python.

use crate::{
    config::Keys,
    sources::{
        postgres::toolkit::{
            Branch, Bucket, Described, DueSet, Kept, Library, Relation, Scope, Time, finding::stepping,
        },
        queue::Kind,
    },
};

inventory::submit!(
    Kind::new("oban", Described::<Oban>::parse)
        .in_postgres(|store, search| Box::pin(Described::<Oban>::find(store, search)))
);

const PRODUCERS: &str = "oban_producers";
const ABANDONED: &str = "some jobs are executing on a node that is gone, and are not counted: run the Lifeline plugin, \
                         which makes them available again";

struct Oban;

impl Oban {
    /// The running jobs, and those of dead nodes. `live` is the rows of live producers, if they are recorded.
    fn executing(ours: &str, live: Option<&str>) -> Vec<Branch> {
        let (rows, started) = (format!("{ours} AND state = 'executing'"), Time::utc("attempted_at"));
        let running = |rows| Branch::new(Bucket::Running, rows).worker("attempted_by[1]");
        let Some(live) = live else { return vec![running(rows).unverified(&started, "attempted_by[1]")] };
        let vouched = format!(
            "coalesce(attempted_by[2], attempted_by[1]) = ANY(ARRAY(SELECT unnest(ARRAY[uuid::text, node]) FROM {live}))"
        );
        // A node of Oban for Elixir, whose name has an @, may share the tables and have no producer there.
        let unlisted = format!("(attempted_by[1] LIKE '%@%' OR attempted_at > {} - interval '1 minute')", started.now);
        let unvouched = format!("{rows} AND ({vouched}) IS NOT TRUE AND {unlisted}");
        vec![
            running(format!("{rows} AND {vouched}")),
            running(unvouched.clone()).unverified(&started, "attempted_by[1]"),
            Branch::new(Bucket::Abandoned, format!("{unvouched} IS NOT TRUE")).warning(ABANDONED),
        ]
    }
}

impl Library for Oban {
    const NAME: &str = "Oban";
    const TABLES: &[(&str, &[&str])] = &[(
        "oban_jobs",
        &[
            "queue",
            "state",
            "priority",
            "attempt",
            "max_attempts",
            "scheduled_at",
            "attempted_at",
            "attempted_by",
            "completed_at",
        ],
    )];
    /// Oban for Python and Oban Pro have it.
    const OPTIONAL_TABLES: &[(&str, &[&str])] = &[(PRODUCERS, &["uuid", "node", "queue", "meta", "updated_at"])];
    const DEFAULT_QUEUE: Option<&str> = Some("default");

    fn parse(_: &mut Keys) -> Self {
        Self
    }

    fn branches(&self, scope: &mut Scope<'_>) -> Vec<Branch> {
        let ours = format!("{}oban_jobs WHERE {}", scope.schema, scope.ours("queue"));
        let time = Time::utc("scheduled_at");
        let live = scope
            .has_table(PRODUCERS)
            .then(|| format!("{}{PRODUCERS} WHERE updated_at > {} - interval '1 minute'", scope.schema, time.now));
        let mut branches = Self::executing(&ours, live.as_deref());
        // A producer also pauses itself as it shuts down.
        let queues = live.map(|live| {
            let all_paused = "HAVING bool_and(meta ->> 'paused' IS NOT DISTINCT FROM 'true')";
            let staying = "meta ->> 'shutdown_started_at' IS NULL";
            scope.going_and_paused(
                "queue",
                &format!("SELECT queue FROM {live} AND {staying} GROUP BY queue {all_paused}"),
            )
        });
        let jobs = format!("{}oban_jobs WHERE", scope.schema);
        // A worker takes these whatever their time.
        let available = |queue: &str| {
            Branch::new(Bucket::Ready, format!("{jobs} {queue} AND state = 'available' AND attempt < max_attempts"))
        };
        let going = queues.as_ref().map_or(scope.ours("queue"), |[going, _]| going.clone());
        branches.push(available(&going).since(&time.instant));
        branches.extend(queues.iter().flat_map(|[_, paused]| available(paused).paused(scope.depth)));
        // The index has the priority before the time, so naming each usual one keeps future jobs out of the scan.
        for priority in ["= ANY('{0,1,2,3,4,5,6,7,8,9}')", "> 9"] {
            let rows = |queue: &str, when: &str| {
                format!("{jobs} {queue} AND state IN ('scheduled', 'retryable') AND priority {priority} AND {when}")
            };
            branches.extend(match &queues {
                Some(queues) => scope.due(&time, queues, rows),
                None => DueSet::new(&time, scope.depth, |when| rows(&going, when)).branches(),
            });
        }
        if scope.jobs.has_label("state", "suspended") {
            branches.push(Branch::new(Bucket::Deferred, format!("{ours} AND state = 'suspended'")));
        }
        if Self::missing_index(scope.jobs).is_none() {
            let completed = format!("{ours} AND state = 'completed'");
            branches.push(Branch::finished(&completed, &Time::utc("completed_at"), Some("attempted_at")));
            let failed = format!(
                "{ours} AND state IN ('retryable', 'discarded') AND priority = ANY('{{0,1,2,3,4,5,6,7,8,9}}') \
                 AND scheduled_at > {} - interval '1 hour'",
                time.now
            );
            branches.push(Branch::failed(&failed, &Time::utc("attempted_at"), scope.depth));
        }
        branches
    }

    fn kept(&self, scope: &mut Scope<'_>) -> Kept {
        let ended =
            if scope.jobs.has("discarded_at") { "coalesce(completed_at, discarded_at)" } else { "completed_at" };
        Kept::new(&scope.jobs.name, scope.ours("queue"), ["scheduled_at", "attempted_at", ended], "state = 'completed'")
    }

    fn names(schema: &str) -> Vec<String> {
        let of_state = |state| stepping(&format!("{schema}oban_jobs WHERE state = '{state}'"), "queue");
        let mut names = ["available", "scheduled", "retryable", "executing", "completed"].map(of_state).to_vec();
        // Older schemas have no such label, and would refuse it as a constant.
        let suspended = format!(
            "SELECT label FROM unnest(enum_range((NULL::{schema}oban_jobs).state)) label WHERE label::text = 'suspended'"
        );
        names.push(stepping(&format!("{schema}oban_jobs WHERE state = ({suspended})"), "queue"));
        names
    }

    fn missing_index(jobs: &Relation) -> Option<String> {
        jobs.index_advice("completed_at", " WHERE state = 'completed'")
    }

    fn channel(schema: &str) -> Option<String> {
        Some(format!("{schema}.oban_insert"))
    }
}
