//! The signals that a scenario is compared under.

use std::sync::Arc;

use rayon::prelude::*;

use super::{
    Millis, Outcome, Scenario, hindsight, millis,
    play::play,
    scenario::{HandSet, Load},
    signal::Signal,
};
use crate::{control::Ceiling, model::Limit};

const MOST_SEARCHED: usize = 2500;

pub struct Run {
    pub signal: Signal,
    /// One for each workload.
    pub outcomes: Vec<Arc<Outcome>>,
    /// Shared with the only workload's, as each holds two times for every job.
    pub total: Arc<Outcome>,
    /// At each poll, over all workloads.
    pub series: Vec<Point>,
}

#[derive(Clone, Copy)]
pub struct Point {
    pub at: Millis,
    pub workers: u32,
    pub backlog: f64,
    pub oldest_wait: f64,
    /// jobweir's only.
    pub ceiling: Option<u32>,
}

/// jobweir first.
pub fn compare(scenario: &Scenario) -> Vec<Run> {
    let each = |signals: Vec<Signal>| signals.into_par_iter().map(|signal| play(scenario, signal)).collect::<Vec<_>>();
    if scenario.has_wait_target() {
        let searched = || rayon::join(|| hindsight::fixed_targets(scenario), || hindsight::best_list_length(scenario));
        let (mut runs, (fixed, list_length)) =
            rayon::join(|| each(vec![Signal::Jobweir, Signal::ListLength, Signal::Flink]), searched);
        let rate = Signal::BacklogOrRate(fixed[0].signal.fixed().unwrap_or_default().to_vec());
        runs.splice(2..2, list_length);
        runs.splice(1..1, fixed);
        runs.push(play(scenario, rate));
        return runs;
    }
    let mut runs = each(vec![Signal::Jobweir, Signal::AllQueued, Signal::ReadyAndRunning, Signal::QueueAge]);
    runs.insert(3, hand_set(scenario, &runs[0].total));
    runs
}

impl Run {
    pub fn meets_wait(&self) -> bool {
        self.outcomes.iter().all(|outcome| outcome.meets_wait())
    }
}

/// Among the maximums to try, the best is the cheapest with a p95 no worse than jobweir's, or else the quickest.
fn hand_set(scenario: &Scenario, jobweir: &Outcome) -> Run {
    let mut combinations = vec![Vec::new()];
    for load in &scenario.loads {
        let by_rate = by_rate(scenario, load);
        let choices = match load.hand_set {
            HandSet::Workers(most) => most..=most,
            HandSet::Best if combinations.len() * (by_rate as usize * 2) <= MOST_SEARCHED => {
                load.min_replicas.max(1)..=(by_rate * 2).min(load.max_replicas)
            }
            HandSet::ByRate | HandSet::Best => by_rate..=by_rate,
        };
        combinations = combinations
            .iter()
            .flat_map(|start| choices.clone().map(move |most| [&start[..], &[most]].concat()))
            .collect();
    }
    let bar = jobweir.latency(0.95);
    let rank = |run: &Run| (millis(run.total.latency(0.95).max(bar)), run.total.worker_millis);
    let runs = combinations.into_par_iter().map(|most| play(scenario, Signal::HandSet(most)));
    runs.min_by_key(rank).unwrap_or_else(|| play(scenario, Signal::ReadyAndRunning))
}

/// The maximum that a careful person would work out from the provider's limit.
fn by_rate(scenario: &Scenario, load: &Load) -> u32 {
    let workers = scenario.provider_rate.map_or(u32::MAX, |rate| {
        let cost = load.settings.quotas.first().map_or(1.0, |used| used.cost.get());
        Ceiling::new("", Limit::Rate { per_second: rate.per_second(), cost, job_seconds: None }, &load.settings.policy)
            .workers
    });
    workers.clamp(load.min_replicas.max(1), load.max_replicas)
}
