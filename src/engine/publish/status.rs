//! A workload's latest decision as one caller sees it. Every output presents this.

use std::sync::Arc;

use super::{HealthReport, Number};
use crate::{
    control::{
        Allowance, Cause, Condition, Forecast, Inputs, Line, Metric, Policy,
        state::{Decided, Latest, Workers},
    },
    engine::catalog::{Error, Spec},
    model::{Bound, ReadError, plural, span},
};

pub struct Status {
    pub name: Arc<str>,
    pub spec: Arc<Spec>,
    /// The workload's, but for a target or a metric type that a trigger brings.
    pub policy: Policy,
    decided: Arc<Decided>,
    /// The reading's age in seconds.
    pub age: f64,
    /// Why there is no newer reading. Set exactly when this one is stale.
    pub failure: Option<ReadError>,
    /// The divisor under `Value`.
    pub ready_workers: Option<u32>,
    /// Those that admission and the forecast count on.
    workers: Option<u32>,
    /// Warnings beside the reading's own.
    pub notes: Vec<String>,
    failing_since: Option<f64>,
    epoch: f64,
}

/// What a status takes from outside its state.
pub struct StatusContext {
    pub allowances: Vec<Allowance>,
    pub learns: bool,
    pub workers: Workers,
    pub ready_workers: Option<u32>,
    pub notes: Vec<String>,
    /// The Unix time at which the state's clock stood at zero.
    pub epoch: f64,
}

impl std::ops::Deref for Status {
    type Target = Decided;

    fn deref(&self) -> &Decided {
        &self.decided
    }
}

impl Status {
    pub fn new(name: Arc<str>, spec: Arc<Spec>, policy: Policy, latest: Latest, around: StatusContext) -> Self {
        let StatusContext { allowances, learns, workers, ready_workers, mut notes, epoch } = around;
        let Latest { mut decided, age, failure, failing_since } = latest;
        // Between readings, a quota's other users move its shares, and a throttle runs down.
        if policy.target != spec.settings.policy.target
            || allowances != decided.allowances
            || decided.reading.throttled_seconds.is_some()
        {
            decided = Arc::new(decided.revised(&policy, allowances, age));
        }
        let (reading, counted_by, workers) = (&decided.reading, workers, decided.workers(&policy, workers));

        let unusable = reading.stored_limits.iter().filter(|(_, limit)| !limit.applies(&policy));
        notes
            .extend(unusable.map(|(name, _)| format!("the queue's rate limit {name} sets no ceiling: set jobSeconds")));
        if reading.completed.is_none() && learns {
            notes.push(
                "auto can learn nothing without a count of completed jobs: on kind table set finishedAtColumn, or \
                 declare the rate"
                    .to_owned(),
            );
        }
        if matches!(counted_by, Workers::Store) && workers.is_none() && policy.deadline.is_some() {
            notes.push(
                "admission cannot count workers, so whenUnknown decides: let the reading show running jobs, or set \
                 namespace and podSelector"
                    .to_owned(),
            );
        }
        Self { name, spec, policy, decided, age, failure, ready_workers, workers, notes, failing_since, epoch }
    }

    pub fn inputs(&self) -> Inputs<'_> {
        Inputs { ready_workers: self.ready_workers, ..self.decided.inputs() }
    }

    /// So many seconds after its reading.
    pub fn unix_time(&self, seconds: f64) -> f64 {
        self.epoch + self.at + seconds
    }

    pub fn is_stale(&self) -> bool {
        self.failure.is_some()
    }

    pub fn condition(&self) -> (Condition, Option<Cause>) {
        if self.is_stale() { (Condition::Stale, None) } else { (self.health.state, self.health.cause) }
    }

    pub fn health(&self) -> HealthReport {
        let ((state, cause), age) = (self.condition(), span(self.age));
        let (since, message) = match &self.failure {
            Some(failure) => (
                self.failing_since.unwrap_or(self.at),
                format!("The last reading is {age} old, and the fleet is sized by it: {failure}."),
            ),
            None => (self.health.since, self.health_message(&self.policy)),
        };
        HealthReport { state, cause, since: Number((self.epoch + since).floor()), message }
    }

    pub fn reason(&self) -> String {
        self.decision.reason(&self.policy, self.inputs())
    }

    pub fn line(&self) -> Line {
        Line::new(&self.policy, self.inputs(), self.workers)
    }

    /// The workers that are seen to be up: by the store's list, or else by their jobs while more jobs wait.
    pub fn workers_up(&self) -> Option<f64> {
        let slots =
            self.estimate.concurrency.or(self.policy.given.concurrency.then_some(self.policy.concurrency.as_f64()));
        let busy = self.reading.running.zip(slots).filter(|_| self.reading.ready > 0.0);
        self.reading.ready_workers.map(f64::from).or(busy.map(|(running, slots)| (running / slots.max(1.0)).round()))
    }

    pub fn forecast(&self) -> Forecast {
        let startup = self.estimate.startup_seconds.unwrap_or(self.policy.startup_seconds.get());
        Forecast::new(&self.line(), &self.estimate, self.policy.deadline, startup + self.platform.sync_seconds())
    }

    pub fn metric(&self) -> Result<Metric, Error> {
        self.decision.metric(&self.policy, self.ready_workers).ok_or_else(|| {
            let cause = self.failure.as_ref().map_or_else(
                || "the queue gave none (a query needs a ready_workers column); or use AverageValue".to_owned(),
                ToString::to_string,
            );
            Error::Unavailable(format!("metricType Value needs a fresh count of ready workers: {cause}"))
        })
    }

    pub fn warnings(&self) -> Vec<String> {
        let (reading, failure, age) = (&self.reading, &self.failure, self.age);
        let mut warnings =
            [&reading.warnings[..], &self.notes, &self.decision.warnings(&self.policy, self.inputs())].concat();
        warnings.extend(self.spec.connection.iter().flat_map(|connection| connection.warnings()));
        let stopped =
            [reading.bounds.ready, reading.bounds.prefetched, reading.bounds.running].contains(&Bound::AtLeast);
        if stopped && self.decision.desired_workers < self.decision.ceiling.workers {
            warnings.push(
                "a count stopped at its limit below the ceiling: raise countLimit, or the limit in your query, if the \
                 fleet is too small"
                    .to_owned(),
            );
        }
        if reading.unexamined > 0.0 {
            warnings.push(format!(
                "the counts hold an estimate for {} not examined. serve examines up to 100,000 of one key between \
                 readings, and explain as many as scanLimit allows",
                plural(reading.unexamined, "job")
            ));
        }
        warnings.extend(failure.as_ref().map(|failure| format!("this reading is {} s old: {failure}", age.floor())));
        warnings
    }
}
