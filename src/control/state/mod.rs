//! What is known of one workload over time: its last good reading, its estimates and its recent course.
//!
//! There is no I/O and no clock here, so `serve` and the simulator run the same code. Times are seconds on any steady
//! clock.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::{
    control::{
        Allowance, Deadline, Decision, History, Inputs, Learned, Learner, Line, Measured, Meter, Need, Observation,
        Policy, SAMPLE_SECONDS, Sample, Sizer, ThrottleHold, decide,
    },
    model::{Cause, Positive, ReadError, Reading},
};

#[derive(Clone, Default)]
pub struct State {
    /// Of the last reading that could be had.
    decided: Option<Arc<Decided>>,
    /// Why the latest read failed, if it did.
    failure: Option<ReadError>,
    /// When the latest read ended, well or not.
    ended: Option<f64>,
    learner: Learner,
    throttle_hold: ThrottleHold,
    observed: Option<f64>,
    meter: Meter,
    sizer: Sizer,
    history: Arc<History>,
}

/// What a step needs beside the reading.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub policy: &'a Policy,
    pub allowances: &'a [Allowance],
    /// Whether there is a rate to learn.
    pub learns: bool,
    pub workers: Workers,
}

/// Who counts a workload's workers, for admission and the forecast.
#[derive(Clone, Copy)]
pub enum Workers {
    Store,
    /// The Ready pods, if they are known.
    Pods(Option<u32>),
}

/// A reading as it was decided: the decision, with everything that went into it.
#[derive(Clone)]
pub struct Decided {
    pub at: f64,
    pub reading: Arc<Reading>,
    pub allowances: Vec<Allowance>,
    pub learned: Option<Learned>,
    pub found_slots: Option<f64>,
    pub measured: Measured,
    pub need: Option<Need>,
    pub decision: Decision,
}

impl Decided {
    pub fn inputs(&self) -> Inputs<'_> {
        let Self { reading, allowances, learned, found_slots, measured, need, .. } = self;
        Inputs {
            reading,
            ready_workers: reading.ready_workers,
            allowances,
            learned: *learned,
            found_slots: *found_slots,
            measured: *measured,
            need: *need,
        }
    }

    /// The same reading under another target or other quota shares, or `age` seconds on. The estimates stay.
    #[must_use]
    pub fn revised(&self, policy: &Policy, allowances: Vec<Allowance>, age: f64) -> Self {
        let mut revised = Self { allowances, ..self.clone() };
        if let Some(seconds) = self.reading.throttled_seconds {
            // A throttle runs out whether or not the store can be read.
            Arc::make_mut(&mut revised.reading).throttled_seconds = Some(seconds - age).filter(|left| *left > 0.0);
        }
        revised.decision = decide(policy, revised.inputs());
        revised
    }
}

/// The latest decision, and how far it can be trusted now.
pub struct Latest {
    pub decided: Arc<Decided>,
    pub age: f64,
    /// Why there is no newer reading. Set exactly when this one is stale.
    pub failure: Option<ReadError>,
    pub history: Arc<History>,
}

impl State {
    /// For a workload whose settings have changed and whose queue has not. It must be read anew.
    #[must_use]
    pub fn successor(&self) -> Self {
        Self { decided: None, failure: None, ended: None, ..self.clone() }
    }

    pub fn fail(&mut self, error: ReadError, now: f64) {
        (self.ended, self.failure) = (Some(now), Some(error));
    }

    /// After `fail`, a reading of how things stood `at` an earlier time. Nothing is learned from it.
    pub fn take_late(&mut self, reading: Arc<Reading>, at: f64, context: Context<'_>) {
        if self.decided.as_ref().is_none_or(|known| known.at < at) {
            let need = self.decided.as_ref().and_then(|known| known.need);
            self.decide(reading, at, need, context);
        }
    }

    fn decide(&mut self, reading: Arc<Reading>, at: f64, need: Option<Need>, context: Context<'_>) -> Arc<Decided> {
        let Context { policy, allowances, .. } = context;
        let (learned, found_slots, measured) =
            (self.learned(policy), self.throttle_hold.slots(), self.meter.measured());
        let decision =
            decide(policy, Inputs { allowances, learned, found_slots, measured, need, ..Inputs::of(&reading) });
        let decided =
            Decided { at, reading, allowances: allowances.to_vec(), learned, found_slots, measured, need, decision };
        Arc::clone(self.decided.insert(Arc::new(decided)))
    }

    /// Takes in a reading, and decides it.
    pub fn step(&mut self, reading: Arc<Reading>, now: f64, context: Context<'_>) -> Arc<Decided> {
        let Context { policy, allowances, learns, workers } = context;
        let need = self.measure(&reading, now, policy);
        let inputs = Inputs { allowances, ..Inputs::of(&reading) };
        let throttled_seconds = inputs.throttle().map(|(_, seconds)| seconds);
        let observation = Observation { now, reading: &reading, throttled_seconds, capped: false };
        if learns {
            self.throttle_hold.observe(observation, policy, self.learned(policy).is_some());
        }
        let decided = self.decide(reading, now, need, context);
        let Decided { reading, decision, .. } = &*decided;
        if need.is_some() {
            self.sizer.answered(now, policy, reading, decision.desired_workers);
        }
        // Calls may bring readings far more often than the learner is made for.
        if learns && self.observed.is_none_or(|at| now - at >= SAMPLE_SECONDS / 2.0) {
            self.learner.observe(Observation {
                now,
                reading,
                throttled_seconds,
                capped: decision.limited_by.is_some(),
            });
            self.observed = Some(now);
        }
        let point = decided.sample(policy, workers);
        if self.history.wants(&point) {
            Arc::make_mut(&mut self.history).record(point);
        }
        (self.failure, self.ended) = (None, Some(now));
        decided
    }

    fn measure(&mut self, reading: &Reading, now: f64, policy: &Policy) -> Option<Need> {
        let (running, declared) = (self.sizer.running(policy, reading), policy.job_seconds.map(Positive::get));
        if let Some((interval, wait)) = self.meter.observe(now, reading, running, declared).zip(policy.wait) {
            self.sizer.observe(&interval, wait.seconds.get());
        }
        self.sizer.need(now, policy, reading, &self.meter)
    }

    /// How far ahead the next reading is to count the jobs that come due.
    pub fn horizon(&self, policy: &Policy) -> Option<f64> {
        let deferred = self.reading().and_then(|reading| reading.deferred);
        let job_seconds = self
            .decided
            .as_ref()
            .and_then(|decided| decided.need?.job_seconds)
            .or(policy.job_seconds.map(Positive::get));
        let ahead = policy.wait.map(|_| policy.look_ahead(job_seconds, deferred.unwrap_or(0.0)));
        policy.deadline.map(Deadline::wait_budget).or(ahead)
    }

    pub fn learned(&self, policy: &Policy) -> Option<Learned> {
        self.learner.learned(policy)
    }

    pub fn failure(&self) -> Option<&ReadError> {
        self.failure.as_ref()
    }

    pub fn reading(&self) -> Option<&Arc<Reading>> {
        self.decided.as_ref().map(|decided| &decided.reading)
    }

    /// The reading is stale if the last read failed, or none has ended `within` that many seconds. A stale one serves
    /// until it is `max_stale` old.
    pub fn at(&self, now: f64, within: f64, max_stale: f64) -> Result<Latest, ReadError> {
        let slow = || {
            ReadError::new(
                Cause::Timeout,
                "the store is slow to answer: check that it is up, reachable and not overloaded",
            )
        };
        let overdue = self.ended.is_none_or(|ended| now - ended >= within);
        let failure = self.failure.clone().or_else(|| overdue.then(slow));
        let Some(decided) = self.decided.clone().filter(|decided| failure.is_none() || now - decided.at <= max_stale)
        else {
            return Err(failure.unwrap_or_else(slow));
        };
        Ok(Latest { age: (now - decided.at).max(0.0), decided, failure, history: Arc::clone(&self.history) })
    }
}

impl Decided {
    /// Its place in the history.
    pub fn sample(&self, policy: &Policy, workers: Workers) -> Sample {
        let Self { at, reading, decision, .. } = self;
        let jobs = reading.waiting_or_due_soon() + reading.running.unwrap_or(0.0);
        Sample {
            at: *at,
            jobs: (!reading.more_waiting()).then_some(jobs as f32),
            backlogged: reading.waiting() > 0.0,
            workers: match workers {
                Workers::Store => Line::workers(policy, self.inputs()),
                Workers::Pods(pods) => pods,
            },
            completed: reading.completed,
            backlog: decision.backlog as f32,
            ceiling: (f64::from(decision.ceiling.workers) * policy.target.get()) as f32,
        }
    }
}
