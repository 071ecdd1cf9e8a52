//! `oban`: the job table of Oban, for Elixir and for Python.

use crate::{
    config::Keys,
    sources::{
        postgres::toolkit::{Branch, Bucket, Described, DueSet, Library, Relation, Scope, Time, finding::stepping},
        queue::Kind,
    },
};

inventory::submit!(
    Kind::new("oban", Described::<Oban>::parse)
        .in_postgres(|store, search| Box::pin(Described::<Oban>::find(store, search)))
);

struct Oban;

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
    const DEFAULT_QUEUE: Option<&str> = Some("default");

    fn parse(_: &mut Keys) -> Self {
        Self
    }

    fn branches(&self, scope: &mut Scope<'_>) -> Vec<Branch> {
        let ours = format!("{}oban_jobs WHERE {}", scope.schema, scope.ours("queue"));
        let time = Time::utc("scheduled_at");
        let mut branches = vec![
            // A worker takes these whatever their time.
            Branch::new(Bucket::Ready, format!("{ours} AND state = 'available' AND attempt < max_attempts"))
                .since(&time.instant),
            Branch::new(Bucket::Running, format!("{ours} AND state = 'executing'")).worker("attempted_by[1]"),
        ];
        // The index has the priority before the time, so naming each usual one keeps future jobs out of the scan.
        for priority in ["= ANY('{0,1,2,3,4,5,6,7,8,9}')", "> 9"] {
            let rows = |when: &str| {
                format!("{ours} AND state IN ('scheduled', 'retryable') AND priority {priority} AND {when}")
            };
            branches.extend(DueSet::new(&time, scope.depth, rows).branches());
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
