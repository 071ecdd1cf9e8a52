//! What is known of one workload over time: its last good reading and its estimates.
//!
//! There is no I/O and no clock here, so `serve` and the simulator run the same code. Times are seconds on any steady
//! clock.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::{
    control::{
        Allowance, Conditions, Deadline, Decision, Estimate, Estimator, FRESH_SECONDS, Health, Inputs, Interval,
        Learned, Learner, Line, Memory, Monitor, Observation, Plan, Platform, Policy, RateLimit, Situation,
        ThrottleHold, decide, plan, totals::Counters,
    },
    model::{Cause, ReadError, Reading, Unverified},
};

#[derive(Clone, Default)]
pub struct State {
    /// Of the last reading that could be had.
    decided: Option<Arc<Decided>>,
    /// Why the latest read failed, if it did.
    failure: Option<ReadError>,
    /// Since when reads have failed.
    failing_since: Option<f64>,
    /// When the latest read ended, well or not.
    ended: Option<f64>,
    learner: Learner,
    throttle_hold: ThrottleHold,
    estimator: Estimator,
    monitor: Monitor,
}

/// What a step needs beside the reading.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub policy: &'a Policy,
    pub allowances: &'a [Allowance],
    /// Whether there is a rate to learn.
    pub learns: bool,
    /// As observed, with the gaps filled from the keys.
    pub platform: Platform,
}

impl<'a> Context<'a> {
    /// A workload that shares no quota, on the platform that its keys declare.
    pub fn of(policy: &'a Policy) -> Self {
        Self { policy, allowances: &[], learns: policy.rate_limit == Some(RateLimit::Auto), platform: policy.platform }
    }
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
    learns: bool,
    pub platform: Platform,
    pub estimate: Estimate,
    pub plan: Option<Plan>,
    pub decision: Decision,
    pub health: Health,
}

impl Decided {
    pub fn inputs(&self) -> Inputs<'_> {
        let Self { reading, allowances, learned, found_slots, learns, platform, estimate, plan, .. } = self;
        Inputs {
            reading,
            ready_workers: reading.ready_workers,
            allowances,
            learned: *learned,
            found_slots: *found_slots,
            learns: *learns,
            platform: *platform,
            estimate,
            plan: plan.as_ref(),
        }
    }

    /// The same reading under another target or other quota shares, or `age` seconds on. The estimates stay.
    #[must_use]
    pub fn revised(&self, policy: &Policy, allowances: Vec<Allowance>, age: f64) -> Self {
        let mut revised = Self { allowances, ..self.clone() };
        if let Some(seconds) = self.reading.throttled_seconds {
            // A throttle runs out whether or not the store can be read.
            Arc::make_mut(&mut revised.reading).throttled_seconds =
                Some(seconds - age + self.reading.listing_seconds).filter(|left| *left > 0.0);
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
    pub failing_since: Option<f64>,
}

impl State {
    /// For a workload whose settings have changed and whose queue has not. It must be read anew.
    #[must_use]
    pub fn successor(&self) -> Self {
        Self { decided: None, failure: None, ended: None, ..self.clone() }
    }

    /// `None` until it has seen a job. `epoch` is the Unix time at which its clock stood at zero.
    pub fn remember(&self, policy: &Policy, epoch: f64) -> Option<Memory> {
        let mut memory = self.estimator.remember(policy, epoch)?;
        memory.learned_per_second = self.learner.rate().map(|rate| rate as f32);
        Some(memory)
    }

    pub fn recall(&mut self, memory: &Memory, now: f64, epoch: f64) {
        self.estimator.recall(memory, now, epoch);
        // A quota may since have been raised, and a low rate would be found out only slowly.
        self.learner
            .recall(Memory::figure(memory.learned_per_second).filter(|_| now + epoch - memory.at <= FRESH_SECONDS));
    }

    pub fn counters(&self) -> Counters {
        self.estimator.counters
    }

    /// Whether workers are wanted for jobs that no probe of the store can see yet.
    pub fn is_anticipating(&self) -> bool {
        self.decided.as_ref().is_some_and(|decided| decided.plan.is_some_and(|plan| plan.expected.is_some()))
    }

    pub fn fail(&mut self, error: ReadError, now: f64) {
        (self.ended, self.failure) = (Some(now), Some(error));
        self.failing_since.get_or_insert(now);
    }

    /// After `fail`, a reading of how things stood `at` an earlier time. Nothing is learned from it.
    pub fn take_late(&mut self, reading: Arc<Reading>, at: f64, context: Context<'_>) {
        if self.decided.as_ref().is_none_or(|known| known.at < at) {
            let plan = self.decided.as_ref().and_then(|known| known.plan);
            self.decide(reading, at, &self.estimator.estimate(context.policy), plan, context);
        }
    }

    fn decide(
        &mut self,
        reading: Arc<Reading>,
        at: f64,
        &estimate: &Estimate,
        plan: Option<Plan>,
        context: Context<'_>,
    ) -> Arc<Decided> {
        let Context { policy, allowances, learns, platform } = context;
        let (learned, found_slots) = (self.learner.learned(policy, estimate.job), self.throttle_hold.slots());
        let inputs = Inputs {
            allowances,
            learned,
            found_slots,
            learns,
            platform,
            estimate: &estimate,
            plan: plan.as_ref(),
            ..Inputs::of(&reading)
        };
        let (decision, allowances) = (decide(policy, inputs), allowances.to_vec());
        let health = Health::default();
        let mut decided = Decided {
            at,
            reading,
            allowances,
            learned,
            found_slots,
            learns,
            platform,
            estimate,
            plan,
            decision,
            health,
        };
        decided.health = self.monitor.observe(policy, self.decided.as_deref(), &decided);
        Arc::clone(self.decided.insert(Arc::new(decided)))
    }

    /// Takes in a reading, and decides it.
    pub fn step(&mut self, reading: Arc<Reading>, now: f64, context: Context<'_>) -> Arc<Decided> {
        let Context { policy, allowances, learns, ref platform } = context;
        let reading = self.with_possible_running(reading, policy, platform);
        let throttled_seconds = Inputs { allowances, ..Inputs::of(&reading) }.throttle().map(|(_, seconds)| seconds);
        let conditions = Conditions { policy, platform, throttled: throttled_seconds.is_some() };
        let interval = self.estimator.observe(now, &reading, conditions);
        let (estimator, estimate) = (&self.estimator, self.estimator.estimate(policy));
        let plan = plan(Situation { now, policy, platform, reading: &reading, estimator, estimate: &estimate });
        if learns {
            let observation = Observation { now, reading: &reading, throttled_seconds, capped: false };
            self.throttle_hold.observe(observation, policy, self.learner.learned(policy, estimate.job).is_some());
        }
        let decided = self.decide(reading, now, &estimate, plan, context);
        let Decided { reading, decision, .. } = &*decided;
        self.estimator.answered(now, platform, if decision.active { decision.desired_workers } else { 0 });
        if let Some(finished) = interval.and_then(|Interval { finished, .. }| finished).filter(|_| learns) {
            let capped = decision.limited_by.is_some();
            self.learner.observe(Observation { now, reading, throttled_seconds, capped }, finished);
        }
        (self.failure, self.failing_since, self.ended) = (None, None, Some(now));
        decided
    }

    /// A job that no live worker vouches for may really run for a day, or may have died with its node. Such jobs keep
    /// the workers that took them, as far as those exist, and call for no other.
    fn with_possible_running(&self, mut reading: Arc<Reading>, policy: &Policy, platform: &Platform) -> Arc<Reading> {
        let Unverified { jobs, holders } = reading.unverified;
        if jobs > 0.0 {
            let asked = self.decided.as_ref().map_or(0, |last| last.decision.desired_workers);
            let workers = platform.replicas.into_iter().chain(holders).min().unwrap_or(asked);
            let slots = if holders.is_some() {
                self.estimator.slots(policy).max(policy.target.get())
            } else {
                policy.target.get()
            };
            let impossible = (jobs - f64::from(workers) * slots).max(0.0);
            let Reading { running, busy_workers, .. } = Arc::make_mut(&mut reading);
            *running = running.map(|running| running - impossible);
            *busy_workers = busy_workers.map(|busy| busy.min(platform.replicas.unwrap_or(busy)));
        }
        reading
    }

    /// How far ahead the next reading is to count the jobs that come due.
    pub fn horizon(&self, policy: &Policy) -> Option<f64> {
        let ahead = policy.wait.map(|_| match self.decided.as_deref() {
            Some(Decided { reading, platform, plan: Some(plan), .. }) => plan.look_ahead(policy, platform, reading),
            _ => Plan::declared(policy).look_ahead(policy, &policy.platform, &Reading::default()),
        });
        policy.deadline.map(Deadline::wait_budget).or(ahead)
    }

    pub fn learned(&self, policy: &Policy) -> Option<Learned> {
        self.learner.learned(policy, self.estimator.job_time(policy))
    }

    pub fn failure(&self) -> Option<&ReadError> {
        self.failure.as_ref()
    }

    pub fn failing_since(&self) -> Option<f64> {
        self.failing_since
    }

    pub fn platform(&self) -> Option<Platform> {
        self.decided.as_ref().map(|decided| decided.platform)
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
        let age = |decided: &Decided| (now - decided.at).max(0.0) + decided.reading.listing_seconds;
        let Some(decided) = self.decided.clone().filter(|decided| failure.is_none() || age(decided) <= max_stale)
        else {
            return Err(failure.unwrap_or_else(slow));
        };
        Ok(Latest { age: age(&decided), decided, failure, failing_since: self.failing_since })
    }
}

impl Decided {
    /// The workers that admission and the forecast count on.
    pub fn workers(&self, policy: &Policy, counted_by: Workers) -> Option<u32> {
        match counted_by {
            Workers::Store => Line::workers(policy, self.inputs()),
            Workers::Pods(pods) => pods,
        }
    }
}
