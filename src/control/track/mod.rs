//! What is known of one workload over time: its last good reading, its estimates and its recent course.
//!
//! There is no I/O and no clock here, so `serve` and the simulator run the same code. Times are seconds on any steady
//! clock.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::{
    control::{
        Allowance, Deadline, Decision, History, Inputs, Learned, Learner, Line, Measured, Meter, Need, Newcomer,
        Observation, Policy, SAMPLE_SECONDS, Sample, Sizer, decide,
    },
    model::{Cause, Positive, ReadError, Reading},
};

#[derive(Clone, Default)]
pub struct Tracker {
    good: Option<(f64, Arc<Reading>)>,
    /// Of the latest read.
    failure: Option<ReadError>,
    /// When the latest read ended, well or not.
    ended: Option<f64>,
    learner: Learner,
    newcomer: Newcomer,
    observed: Option<f64>,
    meter: Meter,
    sizer: Sizer,
    measured: Measured,
    need: Option<Need>,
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

/// All that a decision takes from a tracker.
#[derive(Clone)]
pub struct Tracked {
    pub reading: Arc<Reading>,
    pub at: f64,
    pub age: f64,
    /// Why there is no newer reading. Set exactly when this one is stale.
    pub failure: Option<ReadError>,
    pub learned: Option<Learned>,
    pub found_slots: Option<f64>,
    pub measured: Measured,
    pub need: Option<Need>,
    pub history: Arc<History>,
}

impl Tracked {
    pub fn inputs<'a>(&'a self, allowances: &'a [Allowance], ready_workers: Option<u32>) -> Inputs<'a> {
        let Self { reading, learned, found_slots, measured, need, .. } = self;
        Inputs {
            reading,
            ready_workers,
            allowances,
            learned: *learned,
            found_slots: *found_slots,
            measured: *measured,
            need: *need,
        }
    }
}

impl Tracker {
    /// For a workload whose settings have changed and whose queue has not. It must be read anew.
    #[must_use]
    pub fn successor(&self) -> Self {
        Self { good: None, failure: None, ended: None, ..self.clone() }
    }

    pub fn fail(&mut self, error: ReadError, now: f64) {
        (self.ended, self.failure) = (Some(now), Some(error));
    }

    /// After `fail`, a reading of how things stood `at` an earlier time. Nothing is learned from it.
    pub fn take_late(&mut self, reading: Arc<Reading>, at: f64) {
        if self.good.as_ref().is_none_or(|(known, _)| *known < at) {
            self.good = Some((at, reading));
        }
    }

    /// Takes in a reading, and gives what it calls for.
    pub fn step(&mut self, reading: Arc<Reading>, now: f64, context: Context<'_>) -> Decision {
        let Context { policy, allowances, learns, workers } = context;
        self.measure(&reading, now, policy);
        let (learned, measured, need) = (self.learned(policy), self.measured, self.need);
        let mut inputs = Inputs { allowances, learned, measured, need, ..Inputs::of(&reading) };
        let throttled_seconds = inputs.throttle().map(|(_, seconds)| seconds);
        let observation = Observation { now, reading: &reading, throttled_seconds, capped: false };
        if learns {
            self.newcomer.observe(observation, policy, learned.is_some());
            inputs.found_slots = self.newcomer.slots();
        }
        let decision = decide(policy, inputs);
        if need.is_some() {
            self.sizer.answered(now, policy, &reading, decision.desired_workers);
        }
        // Calls may bring readings far more often than the learner is made for.
        if learns && self.observed.is_none_or(|at| now - at >= SAMPLE_SECONDS / 2.0) {
            self.learner.observe(Observation { capped: decision.limited_by.is_some(), ..observation });
            self.observed = Some(now);
        }
        let point = sample_of(policy, inputs, &decision, workers, now);
        if self.history.wants(&point) {
            Arc::make_mut(&mut self.history).record(point);
        }
        (self.good, self.failure, self.ended) = (Some((now, reading)), None, Some(now));
        decision
    }

    fn measure(&mut self, reading: &Reading, now: f64, policy: &Policy) {
        let (running, declared) = (self.sizer.running(policy, reading), policy.job_seconds.map(Positive::get));
        if let Some((interval, wait)) = self.meter.observe(now, reading, running, declared).zip(policy.wait) {
            self.sizer.observe(&interval, wait.seconds.get());
        }
        (self.measured, self.need) = (self.meter.measured(), self.sizer.need(now, policy, reading, &self.meter));
    }

    /// How far ahead the next reading is to count the jobs that come due.
    pub fn horizon(&self, policy: &Policy) -> Option<f64> {
        let deferred = self.reading().and_then(|reading| reading.deferred);
        let job_seconds = self.need.and_then(|need| need.job_seconds).or(policy.job_seconds.map(Positive::get));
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
        self.good.as_ref().map(|(_, reading)| reading)
    }

    /// The reading is stale if the last read failed, or none has ended `within` that many seconds. A stale one serves
    /// until it is `max_stale` old.
    pub fn at(&self, now: f64, within: f64, max_stale: f64, policy: &Policy) -> Result<Tracked, ReadError> {
        let slow = || {
            ReadError::new(
                Cause::Timeout,
                "the store is slow to answer: check that it is up, reachable and not overloaded",
            )
        };
        let overdue = self.ended.is_none_or(|ended| now - ended >= within);
        let failure = self.failure.clone().or_else(|| overdue.then(slow));
        let Some((at, reading)) = self.good.as_ref().filter(|(at, _)| failure.is_none() || now - at <= max_stale)
        else {
            return Err(failure.unwrap_or_else(slow));
        };
        let age = (now - at).max(0.0);
        let mut reading = Arc::clone(reading);
        if let Some(seconds) = reading.throttled_seconds.filter(|_| age > 0.0) {
            // A throttle runs out whether or not the store can be read.
            Arc::make_mut(&mut reading).throttled_seconds = Some(seconds - age).filter(|left| *left > 0.0);
        }
        Ok(Tracked {
            reading,
            at: *at,
            age,
            failure,
            learned: self.learned(policy),
            found_slots: self.newcomer.slots(),
            measured: self.measured,
            need: self.need,
            history: Arc::clone(&self.history),
        })
    }
}

/// A decision's place in the history.
pub fn sample_of(policy: &Policy, inputs: Inputs<'_>, decision: &Decision, workers: Workers, at: f64) -> Sample {
    let reading = inputs.reading;
    let jobs = reading.waiting_or_due_soon() + reading.running.unwrap_or(0.0);
    Sample {
        at,
        jobs: (!reading.more_waiting()).then_some(jobs as f32),
        backlogged: reading.waiting() > 0.0,
        workers: match workers {
            Workers::Store => Line::workers(policy, inputs),
            Workers::Pods(pods) => pods,
        },
        completed: reading.completed,
        backlog: decision.backlog as f32,
        ceiling: (f64::from(decision.ceiling.workers) * policy.target.get()) as f32,
    }
}
