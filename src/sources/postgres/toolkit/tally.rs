//! Counts a kind's branches in one statement, and adds them up to a reading that says what each count is.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;

use super::{Branch, Bucket, branch::Counted, rest, row_security};
use crate::{
    model::{Bound, Cause, Completed, ReadError, Reading, Unverified, plural},
    sources::{
        postgres::client::{Postgres, Statement},
        queue::Depth,
    },
};

/// SQL for a fact: whether ready jobs stayed below the limit, so that a pass over them costs little.
pub const FEW_READY: &str = "(SELECT few FROM jobweir_ready)";

const UNEXAMINED: &str = "jobs past countLimit count as ready though they may wait for a serial key: raise countLimit \
                          if the fleet is too large";

/// One statement that counts every branch, and gives `facts`, which is SQL for any one value.
pub fn statement(values: Statement, branches: &[Branch], facts: &str, depth: Depth) -> Statement {
    let counts = |costly| {
        let chosen = branches.iter().enumerate().filter(|(_, branch)| branch.costly == costly);
        let counts: Vec<_> =
            chosen.map(|(index, branch)| format!("({})", branch.sql(index, branch.limit(depth)))).collect();
        format!("ARRAY[{}]::json[]", counts.join(",\n"))
    };
    if !branches.iter().any(|branch| branch.costly) && !facts.contains(FEW_READY) {
        // Less to plan, and planning is most of what a count of few rows costs.
        return values.with_sql(format!("SELECT json_build_array({}, '[]'::json, {facts})::text", counts(false)));
    }
    values.with_sql(format!(
        "WITH jobweir_counts AS (SELECT unnest({}) AS counted), \
         jobweir_ready AS (SELECT coalesce(sum(coalesce((counted ->> 'startable')::int8 + (counted ->> 'unexamined')::int8, \
           (counted ->> 'rows')::int8)), 0) < {} AS few FROM jobweir_counts WHERE counted ->> 'ready' = 'true') \
         SELECT json_build_array(ARRAY(SELECT counted FROM jobweir_counts), \
           CASE WHEN {FEW_READY} THEN {} END, {facts})::text",
        counts(false),
        depth.head.map_or(depth.count, |head| head.rows),
        counts(true),
    ))
}

/// `values` holds the values that the branches refer to. A bucket without a branch stays unknown.
pub async fn tally(
    store: &Postgres,
    values: Statement,
    branches: &[Branch],
    depth: Depth,
) -> Result<Reading, ReadError> {
    let (reading, ()) = tally_with(store, values, branches, "NULL", depth).await?;
    Ok(reading)
}

/// Also reads `facts` in the same statement: SQL for whatever else the kind needs to know, as one JSON value.
pub async fn tally_with<F: DeserializeOwned>(
    store: &Postgres,
    mut values: Statement,
    branches: &[Branch],
    facts: &str,
    depth: Depth,
) -> Result<(Reading, F), ReadError> {
    let facts = format!("json_build_array({facts}, {})", row_security::applies_to(&mut values));
    let (cheap, costly, (facts, secured)): (Vec<Counted>, Option<Vec<_>>, Facts<F>) =
        store.row(&statement(values.clone(), branches, &facts, depth)).await?;
    let left_out = costly.is_none();
    let mut sum = Sum::default();
    for counted in cheap.into_iter().chain(costly.into_iter().flatten()) {
        let unasked = || ReadError::new(Cause::Internal, "unexpected reply from Postgres: a count not asked for");
        let branch = branches.get(counted.branch).ok_or_else(unasked)?;
        let goes_on = branch.bucket == Bucket::Ready
            && depth.head.is_some_and(|head| head.estimates_rest && counted.rows >= head.rows);
        let all = if goes_on { Some(rest::count(store, &values, branch, depth.count).await?) } else { None };
        sum.add(branch, counted, branch.limit(depth), all)?;
    }
    for branch in branches.iter().filter(|branch| left_out && branch.costly) {
        sum.leave_out(branch.bucket);
    }
    let mut reading = sum.finish();
    for table in secured {
        row_security::check(store, &table, &mut reading).await?;
    }
    Ok((reading, facts))
}

/// A kind's own, and the tables to which row-level security applies.
type Facts<F> = (F, Vec<String>);

#[derive(Default)]
struct Sum {
    reading: Reading,
    completed: Option<f64>,
    /// The completed jobs whose time is known, and their seconds.
    timed: Option<(f64, f64)>,
    busy: Option<BTreeSet<String>>,
}

impl Sum {
    fn count(&mut self, bucket: Bucket, jobs: f64, bound: Bound) {
        let Reading { ready, prefetched, running, deferred, due_soon, bounds, .. } = &mut self.reading;
        let (count, so_far) = match bucket {
            Bucket::Ready => (ready, &mut bounds.ready),
            Bucket::Prefetched => (prefetched.get_or_insert(0.0), &mut bounds.prefetched),
            Bucket::Running => (running.get_or_insert(0.0), &mut bounds.running),
            Bucket::Deferred => (deferred.get_or_insert(0.0), &mut bounds.deferred),
            Bucket::DueSoon => (due_soon.get_or_insert(0.0), &mut bounds.due_soon),
            Bucket::Completed => (self.completed.get_or_insert(0.0), &mut bounds.completed),
            Bucket::Abandoned => return,
        };
        *count += jobs;
        *so_far |= bound;
    }

    /// `all` is the number of its rows, where that goes beyond the limit.
    fn add(
        &mut self,
        branch: &Branch,
        counted: Counted,
        limit: u64,
        all: Option<(f64, Bound)>,
    ) -> Result<(), ReadError> {
        if counted.bad_weight {
            return Err(ReadError::mismatch("weightColumn holds a negative, infinite or NaN weight: mend those rows"));
        }
        let (mut jobs, mut bound) = (counted.rows, Bound::at_least_if(counted.rows >= limit));
        if let Some(startable) = counted.startable {
            let unexamined = counted.unexamined > 0;
            // Any of the rows past the limit may wait for a key too.
            let more = Bound::at_least_if(unexamined || startable >= limit);
            for bucket in [Bucket::Deferred, Bucket::DueSoon] {
                self.count(bucket, counted.rows.saturating_sub(startable) as f64, more);
            }
            jobs = (startable + counted.unexamined).min(limit);
            bound = if unexamined { Bound::Estimate } else { more };
        }
        let mut jobs = counted.weight.unwrap_or(jobs as f64);
        if let Some((rows, of_all)) = all {
            // The rows beyond are taken to weigh the same, and to wait for no key.
            let (each, startable) = (counted.weight.map_or(1.0, |weight| weight / limit as f64), counted.startable);
            jobs = (rows - (limit - startable.unwrap_or(limit)) as f64).max(0.0) * each;
            let is_plain = counted.weight.is_none() && startable.is_none_or(|startable| startable >= limit);
            bound = if is_plain { of_all } else { Bound::Estimate };
        }
        self.count(branch.bucket, jobs, bound);
        if let Some((unverified, holders)) = counted.unverified.filter(|(rows, _)| *rows > 0) {
            let so_far = &mut self.reading.unverified;
            so_far.jobs += jobs * unverified as f64 / counted.rows as f64;
            *so_far.holders.get_or_insert(0) += holders;
        }
        if branch.took.is_some() {
            let (timed, seconds) = self.timed.get_or_insert_default();
            if let Some(mean) = counted.took {
                (*timed, *seconds) = (*timed + jobs, *seconds + jobs * mean);
            }
        }

        let warnings = [branch.warning.filter(|_| counted.rows > 0), (counted.unexamined > 0).then_some(UNEXAMINED)];
        for warning in warnings.into_iter().flatten() {
            if !self.reading.warnings.iter().any(|given| given == warning) {
                self.reading.warn(warning);
            }
        }
        if let Some(seconds) = counted.wait {
            self.reading.note_wait(seconds);
        }
        if let Some(workers) = counted.workers {
            self.busy.get_or_insert_default().extend(workers);
            self.reading.bounds.workers |= bound;
        }
        Ok(())
    }

    /// What admission adds up is then "at least", and any other count is unknown.
    fn leave_out(&mut self, bucket: Bucket) {
        match bucket {
            Bucket::Ready | Bucket::Prefetched | Bucket::DueSoon => self.count(bucket, 0.0, Bound::AtLeast),
            Bucket::Running => self.reading.running = None,
            Bucket::Deferred => self.reading.deferred = None,
            Bucket::Completed => self.completed = None,
            Bucket::Abandoned => {}
        }
    }

    fn finish(self) -> Reading {
        let mut reading = self.reading;
        // Rates are made of it, and "at least" would pass for a fleet that can go no faster.
        if reading.bounds.completed == Bound::Exact {
            reading.completed = self.completed.map(Completed::LastMinute);
            // A job without a start time is taken to be like the others.
            reading.worked_seconds = self.completed.zip(self.timed).and_then(|(jobs, (timed, seconds))| {
                if timed > 0.0 { Some(seconds * jobs / timed) } else { (jobs == 0.0).then_some(0.0) }
            });
        } else {
            reading.warn("more jobs finished in a minute than countLimit, so no completion rate is known: raise it");
        }
        if let Unverified { jobs, holders: Some(holders) } = reading.unverified {
            reading.warn(format!(
                "{} been running for over an hour, and nothing shows that {} alive. They hold the workers that took \
                 them, and call for no more: if those have died, have the library rescue the jobs",
                plural(jobs.round(), "job") + if jobs.round() > 1.0 { " have" } else { " has" },
                if holders > 1 { "their workers are" } else { "the worker is" },
            ));
        }
        if let Some(names) = self.busy {
            reading.name_busy(names);
        }
        reading
    }
}
