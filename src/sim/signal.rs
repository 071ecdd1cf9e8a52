//! What a platform can be told to scale on.

use std::sync::Arc;

use super::{Millis, Scenario, World, fleet::Fleet, platform::Answer, scenario::Load, seconds, view::Hidden};
use crate::{
    control::{
        Decision, Inputs, KeepBusy, Live, Member, MetricType, Platform, Policy, Quota, RateLimit, Size, allot, decide,
        state::{Context, Decided, State},
    },
    model::{Figure, Reading, Target},
};

/// The part of the time for which Flink's autoscaler wants workers busy.
const UTILISATION: f64 = 0.7;
/// The rules that use a rate take it over this long, and the job time from those jobs or at least this many.
const RATE_WINDOW: Millis = 60_000;
const MIN_TIMED_JOBS: usize = 30;

/// A `targetPerWorker` in place of a wait target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fixed {
    pub target: Target,
    pub keep_busy: KeepBusy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Signal {
    Jobweir,
    /// Ready and deferred, as a queue's length is.
    AllQueued,
    ReadyAndRunning,
    /// The same, under a maximum for each workload.
    HandSet(Vec<u32>),
    QueueAge,
    /// jobweir without its wait target. These three hold a target for each workload.
    BestFixed(Vec<Fixed>),
    DefaultTarget(Vec<Fixed>),
    GivenTarget(Vec<Fixed>),
    /// KEDA's own trigger, which counts ready jobs: at the scenario's length, and at the best for each workload.
    ListLength,
    BestListLength(Vec<Fixed>),
    Flink,
    /// The larger of the backlog over these targets, and the workers that the arrivals keep busy.
    BacklogOrRate(Vec<Fixed>),
}

impl Signal {
    /// The name in JSON.
    pub fn id(&self) -> &'static str {
        match self {
            Self::Jobweir => "jobweir",
            Self::AllQueued => "allQueued",
            Self::ReadyAndRunning => "readyAndRunning",
            Self::HandSet(_) => "handSetMax",
            Self::QueueAge => "queueAge",
            Self::BestFixed(_) => "bestFixedTarget",
            Self::DefaultTarget(_) => "defaultTarget",
            Self::GivenTarget(_) => "givenTarget",
            Self::ListLength => "listLength",
            Self::BestListLength(_) => "bestListLength",
            Self::Flink => "flink",
            Self::BacklogOrRate(_) => "backlogOrRate",
        }
    }

    pub fn label(&self, scenario: &Scenario) -> String {
        let targets = |all: &[Fixed]| {
            all.iter().map(|fixed| Figure(fixed.target.get()).to_string()).collect::<Vec<_>>().join("+")
        };
        match self {
            Self::Jobweir => "jobweir".to_owned(),
            Self::AllQueued => "all queued jobs".to_owned(),
            Self::ReadyAndRunning => "ready + running".to_owned(),
            Self::HandSet(most) => {
                format!("ready + running, max {}", most.iter().map(u32::to_string).collect::<Vec<_>>().join("+"))
            }
            Self::QueueAge => "queue age".to_owned(),
            Self::BestFixed(all) if all.iter().all(|fixed| fixed.keep_busy == KeepBusy::Off) => {
                format!("best fixed target {}, keepBusy off", targets(all))
            }
            Self::BestFixed(all) => format!("best fixed target {}", targets(all)),
            Self::DefaultTarget(all) => format!("default target {}", targets(all)),
            Self::GivenTarget(all) => format!("given target {}", targets(all)),
            Self::ListLength => {
                let mut lengths: Vec<_> =
                    scenario.loads.iter().map(|load| load.built_in_target.get().to_string()).collect();
                lengths.dedup();
                format!("KEDA's list length of {}", lengths.join("+"))
            }
            Self::BestListLength(all) => format!("KEDA's best list length, {}", targets(all)),
            Self::Flink => "Flink's rule".to_owned(),
            Self::BacklogOrRate(all) => format!("backlog / {} or rate x time", targets(all)),
        }
    }

    pub fn fixed(&self) -> Option<&[Fixed]> {
        match self {
            Self::BestFixed(all) | Self::DefaultTarget(all) | Self::GivenTarget(all) => Some(all),
            _ => None,
        }
    }

    /// For the signals that jobweir does not decide.
    pub(super) fn plain(&self, scenario: &Scenario, index: usize, reading: &Reading, now: Millis) -> Answer {
        let load = &scenario.loads[index];
        let (per_worker, slots) = (load.settings.policy.target.get(), f64::from(load.workers.slots));
        let backlog = reading.waiting() + reading.running.unwrap_or(0.0);
        let (metric, target) = match self {
            Self::AllQueued => (reading.ready + reading.deferred.unwrap_or(0.0), per_worker),
            Self::QueueAge => (reading.oldest_ready_seconds.unwrap_or(0.0), load.age_target.get()),
            Self::ListLength => (reading.ready, load.built_in_target.get()),
            Self::BestListLength(all) => (reading.ready, all[index].target.get()),
            Self::Flink => {
                let wait = load.workers.wait.unwrap_or(RATE_WINDOW);
                let (rate, job) = recent(load, now);
                let behind = reading.ready + rate * seconds(load.workers.cold_start);
                ((rate / UTILISATION + behind / seconds(wait.max(1))) * job, slots)
            }
            Self::BacklogOrRate(all) => {
                let (rate, job) = recent(load, now);
                ((backlog / all[index].target.get() * slots).max(rate * job), slots)
            }
            _ => (backlog, per_worker),
        };
        Answer { metric, target, ready_pods: None, active: metric > 0.0 }
    }
}

/// The true arrivals a second and mean job time of late, which spares a rule the errors of measuring them.
fn recent(load: &Load, now: Millis) -> (f64, f64) {
    let arrived = &load.jobs[..load.jobs.partition_point(|job| job.arrives <= now)];
    let count = arrived.len() - arrived.partition_point(|job| job.arrives + RATE_WINDOW <= now);
    let timed = &arrived[arrived.len().saturating_sub(count.max(MIN_TIMED_JOBS))..];
    let work = seconds(timed.iter().map(|job| job.takes).sum());
    (count as f64 / seconds(RATE_WINDOW), work / timed.len().max(1) as f64)
}

/// For each workload: none while its store cannot be read.
pub(super) type Answers = Vec<Option<(Answer, Option<Arc<Decided>>)>>;

/// jobweir's side: the real split, state and decision, fed from the model.
pub(super) struct Jobweir {
    policies: Vec<Policy>,
    /// Empty for fixed targets without a quota, whose answer rests on the reading alone.
    states: Vec<State>,
}

impl Jobweir {
    /// `None` for a signal that jobweir does not decide.
    pub fn new(scenario: &Scenario, signal: &Signal) -> Option<Self> {
        let mut policies: Vec<_> = scenario.loads.iter().map(|load| load.settings.policy.clone()).collect();
        if *signal != Signal::Jobweir {
            for (policy, fixed) in policies.iter_mut().zip(signal.fixed()?) {
                (policy.wait, policy.target, policy.keep_busy) = (None, fixed.target, fixed.keep_busy);
            }
        }
        let has_state = *signal == Signal::Jobweir || scenario.quota.is_some();
        Some(Self { states: vec![State::default(); if has_state { policies.len() } else { 0 }], policies })
    }

    pub fn has_state(&self) -> bool {
        !self.states.is_empty()
    }

    pub fn restart(&mut self, now: f64, saves_state: bool) {
        for (state, policy) in self.states.iter_mut().zip(&self.policies) {
            let memory = std::mem::take(state).remember(policy, 0.0).filter(|_| saves_state);
            memory.inspect(|memory| state.recall(memory, now, 0.0));
        }
    }

    /// Adds each workload's answer, if its store can be read, and its decision where there is state.
    pub fn answer(&mut self, scenario: &Scenario, world: &World, answers: &mut Answers) {
        if !self.has_state() {
            return answers.extend(self.policies.iter().enumerate().map(|(index, policy)| {
                let reading = scenario.loads[index].view.reading(&world.fleets[index], None)?;
                Some((answer_of(&decide(policy, Inputs::of(&reading)), policy, &world.fleets[index])?, None))
            }));
        }
        let read = |(index, load): (usize, &Load)| {
            load.view.reading(&world.fleets[index], self.states[index].horizon(&self.policies[index])).map(Arc::new)
        };
        let (now, readings): (_, Vec<_>) = (world.now, scenario.loads.iter().enumerate().map(read).collect());
        let published = world.provider.published(now);
        let learns = scenario.quota == Some(RateLimit::Auto);
        let live = Live {
            remaining: published.remaining.filter(|_| scenario.live),
            throttled_seconds: published.throttled_seconds.filter(|_| scenario.live || learns),
        };
        let quota = scenario.quota.map(|rate| Quota::new("provider", Size::Rate(rate), live));
        let members: Vec<_> = (scenario.loads.iter().zip(&readings).zip(self.policies.iter().zip(&self.states)))
            .map(|((Load { settings, .. }, reading), (policy, state))| Member {
                tenant: None,
                policy,
                uses: &settings.quotas,
                weight: settings.quota_weight,
                reading: reading.as_deref(),
                learned: state.learned(policy),
            })
            .collect();

        let answer = |(index, allowances): (usize, Vec<_>)| {
            let (load, policy, reading) = (&scenario.loads[index], members[index].policy, readings[index].clone()?);
            let observed = Platform { replicas: Some(world.fleets[index].replicas()), ..load.platform };
            let platform = if load.view.shows(Hidden::Replicas) { observed } else { policy.platform };
            let context = Context { policy, allowances: &allowances, learns, platform };
            let decided = self.states[index].step(reading, seconds(now), context);
            Some((answer_of(&decided.decision, policy, &world.fleets[index])?, Some(decided)))
        };
        answers.extend(allot(quota.as_slice(), &members).into_iter().enumerate().map(answer));
    }
}

fn answer_of(decision: &Decision, policy: &Policy, fleet: &Fleet) -> Option<Answer> {
    let ready_pods = (policy.metric_type == MetricType::Value).then(|| fleet.ready_workers());
    let metric = decision.metric(policy, ready_pods)?.value;
    Some(Answer { metric, target: policy.target.get(), ready_pods, active: decision.active })
}
