//! Which rows of a jobs table go in which count.

use super::Table;
use crate::{
    model::ReadError,
    sources::{
        postgres::{
            client::Statement,
            toolkit::{Branch, Bucket, Column, DueSet, Relation, Time},
        },
        queue::Depth,
    },
};

/// States times queues. Each is a scan of its own, and the planner's time grows with them.
const MOST_BRANCHES: usize = 1000;

pub(super) fn plan(table: &Table, layout: &Relation, depth: Depth) -> Result<(Statement, Vec<Branch>), ReadError> {
    let mut statement = Statement::indexed().reading(vec![layout.name.clone()]);
    let queues = queues(table, layout, &mut statement)?;
    let mut plan = Plan { table, layout, statement, queues, weight: None, branches: Vec::new() };
    if let Some(name) = &table.weight_column {
        plan.weight = Some(layout.column("weightColumn", name)?.number("weightColumn")?);
    }
    plan.waiting(depth)?;
    plan.held(Bucket::Prefetched, "prefetchedStates", &table.prefetched_states)?;
    plan.held(Bucket::Running, "runningStates", &table.running_states)?;
    if let Some(Time { column, now, instant }) = plan.time("finishedAtColumn", table.finished_at_column.as_ref())? {
        let took =
            plan.time("startedAtColumn", table.started_at_column.as_ref())?.map(|Time { instant: start, .. }| {
                format!("CASE WHEN isfinite({start}) AND isfinite({instant}) THEN ({instant}) - ({start}) END")
            });
        plan.add(Bucket::Completed, &format!("{column} > {now} - interval '1 minute'"), |branch| Branch {
            took: took.clone(),
            ..branch
        });
    }
    if plan.branches.len() > MOST_BRANCHES {
        return Err(ReadError::mismatch(
            "queues and the states make too many combinations: split the workload".to_owned(),
        ));
    }
    Ok((plan.statement, plan.branches))
}

/// A condition for each of the workload's queues.
pub(super) fn queues(table: &Table, layout: &Relation, statement: &mut Statement) -> Result<Vec<String>, ReadError> {
    let Some(name) = &table.queue_column else { return Ok(vec!["true".to_owned()]) };
    let column = layout.column("queueColumn", name)?;
    table.queues.iter().map(|queue| column.is_queue(statement, "queues", queue)).collect()
}

struct Plan<'a> {
    table: &'a Table,
    layout: &'a Relation,
    statement: Statement,
    /// A condition for each queue. One branch each keeps an index on (queue, run-at) in order.
    queues: Vec<String>,
    weight: Option<String>,
    branches: Vec<Branch>,
}

impl Plan<'_> {
    fn waiting(&mut self, depth: Depth) -> Result<(), ReadError> {
        let table = self.table;
        let created = self.time("createdAtColumn", table.created_at_column.as_ref())?.map(|time| time.instant);
        let run_at = self.time("runAtColumn", table.run_at_column.as_ref())?;
        let undated = |branch| Branch { since: created.clone(), ..branch };
        for state in self.states("readyStates", &table.ready_states)? {
            let (Some(time), Some(name)) = (&run_at, &table.run_at_column) else {
                self.add(Bucket::Ready, &state, undated);
                continue;
            };
            let column = &time.column;
            for queue in &self.queues {
                let rows =
                    |due: &str| format!("{} WHERE {queue} AND {state} AND {due} ORDER BY {column}", self.layout.name);
                let set = DueSet::new(time, depth, rows).created(created.as_deref().unwrap_or("NULL"));
                let weighted = |branch| Branch { weight: self.weight.clone(), ..branch };
                self.branches.extend(set.branches().into_iter().map(weighted));
            }
            if !self.layout.column("runAtColumn", name)?.not_null {
                self.add(Bucket::Ready, &format!("{state} AND {column} IS NULL"), undated);
            }
        }
        Ok(())
    }

    /// Jobs that a worker holds. Past its lease, a job is ready for another.
    fn held(&mut self, bucket: Bucket, key: &str, states: &[String]) -> Result<(), ReadError> {
        let table = self.table;
        let worker = table.worker_column.as_ref().map(|name| self.layout.column("workerColumn", name)).transpose()?;
        let by_worker = |branch| Branch { worker: worker.map(Column::sql), ..branch };
        let lease = self.time("leaseColumn", table.lease_column.as_ref())?;
        let started = self.time("startedAtColumn", table.started_at_column.as_ref())?;
        // With no lease, nothing vouches for an old job. With no worker's name either, each may have its own.
        let unleased = |branch| match &started {
            Some(started) if bucket == Bucket::Running => {
                by_worker(branch).unverified(started, &worker.map_or("random()".to_owned(), Column::sql))
            }
            _ => by_worker(branch),
        };
        for state in self.states(key, states)? {
            let Some(Time { column, now, instant }) = &lease else {
                self.add(bucket, &state, unleased);
                continue;
            };
            self.add(bucket, &format!("{state} AND ({column} > {now} OR {column} IS NULL)"), by_worker);
            self.add(Bucket::Ready, &format!("{state} AND {column} <= {now}"), |branch| branch.since(instant));
        }
        Ok(())
    }

    fn add(&mut self, bucket: Bucket, condition: &str, finish: impl Fn(Branch) -> Branch) {
        for queue in &self.queues {
            let rows = format!("{} WHERE {queue} AND {condition}", self.layout.name);
            self.branches.push(finish(Branch { weight: self.weight.clone(), ..Branch::new(bucket, rows) }));
        }
    }

    fn states(&mut self, key: &str, states: &[String]) -> Result<Vec<String>, ReadError> {
        let column = self.layout.column("stateColumn", &self.table.state_column)?;
        states.iter().map(|state| column.is_state(&mut self.statement, key, state)).collect()
    }

    fn time(&mut self, key: &str, name: Option<&String>) -> Result<Option<Time>, ReadError> {
        name.map(|name| self.layout.column(key, name)?.time(&mut self.statement, key, &self.table.time_zone))
            .transpose()
    }
}
