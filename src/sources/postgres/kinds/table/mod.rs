//! `table`: any Postgres table with a row per job and a state column.

mod advice;
mod counts;
mod find;

use async_trait::async_trait;

use crate::{
    config::{Keys, KindTraits, Reach},
    model::{ReadError, Reading, identifier, quote},
    sources::{
        postgres::{
            Queue,
            client::{Postgres, Statement},
            toolkit::{Catalog, Kept, Probe, Relation, tally},
        },
        queue::{AnyQueue, Depth, Kind},
    },
};

inventory::submit!(
    Kind::new("table", |keys| AnyQueue::Postgres(Box::new(Table::parse(keys))))
        .named_by("table", &["queues"])
        .in_postgres(|store, search| Box::pin(find::find(store, search)))
);

struct Table {
    state_column: String,
    ready_states: Vec<String>,
    running_states: Vec<String>,
    prefetched_states: Vec<String>,
    run_at_column: Option<String>,
    created_at_column: Option<String>,
    queue_column: Option<String>,
    queues: Vec<String>,
    weight_column: Option<String>,
    worker_column: Option<String>,
    lease_column: Option<String>,
    started_at_column: Option<String>,
    finished_at_column: Option<String>,
    /// The time zone of timestamps that carry none.
    time_zone: String,
    layout: Catalog<Relation>,
    reach: Reach,
}

impl Table {
    fn parse(keys: &mut Keys) -> Self {
        let is_none = |text: &str| text.eq_ignore_ascii_case("none");
        let name = keys.text_or("table", "jobs");
        let (schema, name) = match (keys.text("schema"), name.split_once('.')) {
            (None, Some((schema, name))) => (Some(schema.to_owned()), name.to_owned()),
            (schema, _) => (schema, name),
        };
        let (schema, name) =
            (schema.map(|schema| schema.trim_matches('"').to_owned()), name.trim_matches('"').to_owned());
        let parts: Vec<_> = schema.iter().chain([&name]).map(|part| identifier(part)).collect();
        let mut table = Self {
            state_column: keys.text_or("stateColumn", "state"),
            ready_states: keys.list_or("readyStates", "queued"),
            running_states: keys.list_or("runningStates", "running"),
            prefetched_states: keys.list("prefetchedStates"),
            run_at_column: Some(keys.text_or("runAtColumn", "run_after")).filter(|name| !is_none(name)),
            created_at_column: keys.text("createdAtColumn"),
            queue_column: keys.text("queueColumn"),
            queues: keys.list("queues"),
            weight_column: keys.text("weightColumn"),
            worker_column: keys.text("workerColumn"),
            lease_column: keys.text("leaseColumn"),
            started_at_column: keys.text("startedAtColumn"),
            finished_at_column: keys.text("finishedAtColumn"),
            time_zone: keys.text_or("timeZone", "UTC"),
            layout: Catalog::new(parts.join(".")),
            reach: Reach::Table { schema, name },
        };
        if matches!(&table.running_states[..], [only] if is_none(only)) {
            table.running_states.clear();
        }
        if keys.given("queues") {
            keys.require("queueColumn", "the column that holds the names in queues");
        } else if keys.given("queueColumn") {
            keys.require("queues", "the values of queueColumn to count");
        }
        if keys.given("startedAtColumn") {
            keys.require("finishedAtColumn", "the column that holds when a job ended, which startedAtColumn needs");
        }
        let held = || table.running_states.iter().chain(&table.prefetched_states);
        let twice = held()
            .find(|state| table.ready_states.contains(state) || held().filter(|other| other == state).count() > 1);
        if let Some(state) = twice {
            keys.problem(format!(
                "{} is in more than one of readyStates, runningStates and prefetchedStates: keep it in one",
                quote(state)
            ));
        }
        table
    }
}

#[async_trait]
impl Queue for Table {
    fn traits(&self) -> KindTraits {
        let shows_work = self.started_at_column.is_some() || !self.running_states.is_empty();
        KindTraits {
            tells_busy_workers: self.worker_column.is_some(),
            measures: self.finished_at_column.is_some() && shows_work,
            ..KindTraits::default()
        }
    }

    fn reach(&self) -> Reach {
        self.reach.clone()
    }

    async fn missing_index(&self, store: &Postgres, depth: Depth) -> Result<Option<String>, ReadError> {
        self.layout.with(store, |layout| async move { advice::missing_index(self, store, &layout, depth).await }).await
    }

    async fn advice(&self, store: &Postgres, reading: &Reading, depth: Depth) -> Result<Vec<String>, ReadError> {
        advice::advice(self, store, reading, depth).await
    }

    async fn kept(&self, store: &Postgres, values: &mut Statement) -> Result<Vec<Kept>, ReadError> {
        if self.finished_at_column.is_none() {
            return Ok(Vec::new());
        }
        let layout = self.layout.renew(store).await?;
        let mut time = |key, name: &Option<String>| match name {
            Some(name) => Ok(layout.column(key, name)?.time(values, key, &self.time_zone)?.instant),
            None => Ok::<_, ReadError>(Kept::UNKNOWN.to_owned()),
        };
        let (run_at, created) =
            (time("runAtColumn", &self.run_at_column)?, time("createdAtColumn", &self.created_at_column)?);
        let (started, ended) =
            (time("startedAtColumn", &self.started_at_column)?, time("finishedAtColumn", &self.finished_at_column)?);
        let ours = format!("({})", counts::queues(self, &layout, values)?.join(" OR "));
        Ok(vec![Kept::new(&layout.name, ours, [&format!("greatest({run_at}, {created})"), &started, &ended], "true")])
    }

    async fn probe(&self, store: &Postgres) -> Result<Option<Probe>, ReadError> {
        let probe = self.layout.with(store, |layout| async move {
            let (values, branches) = counts::plan(self, &layout, Depth::FIRST_JOB)?;
            Ok(Some(Probe::new(vec![layout.name.clone()], &values, &branches)))
        });
        probe.await
    }

    async fn read(&self, store: &Postgres, depth: Depth) -> Result<Reading, ReadError> {
        self.layout.with(store, |layout| async move { self.count(store, &layout, depth).await }).await
    }
}

impl Table {
    async fn count(&self, store: &Postgres, layout: &Relation, depth: Depth) -> Result<Reading, ReadError> {
        let (values, branches) = counts::plan(self, layout, depth)?;
        let mut reading = tally(store, values, &branches, depth).await?;
        if self.ready_states.iter().any(|state| state.eq_ignore_ascii_case("null")) {
            reading.warn("readyStates: `null` matches that text only; use kind sql to count rows whose state is NULL");
        }
        Ok(reading)
    }
}
