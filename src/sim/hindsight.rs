//! The fixed targets that a wait target is compared with, and the search for the best of them.

use rayon::prelude::*;

use super::{
    Run, Scenario, World,
    outcome::ONE_LATE_IN,
    play::{play, play_unless},
    signal::{Fixed, Signal},
};
use crate::{
    control::{KeepBusy, state::Decided},
    model::Target,
};

/// Each target that is tried is this many times the one below, to the nearest whole number from 10 up.
const STEP: f64 = 1.05;
const LOWEST: f64 = 0.1;
/// Neither lateness nor cost changes evenly with the target, so these many are tried above and below the highest one
/// that a bisection finds in time.
const ABOVE: usize = 6;
const BELOW: usize = 24;

/// The best, if any meets the wait; the default; and the scenario's own, if that is another.
pub(super) fn fixed_targets(scenario: &Scenario) -> Vec<Run> {
    let policies = scenario.loads.iter().map(|load| &load.settings.policy);
    let given: Vec<_> = policies.map(|policy| Fixed { target: policy.target, keep_busy: policy.keep_busy }).collect();
    let default = defaults(scenario);
    let given = (given != default).then(|| play(scenario, Signal::GivenTarget(given)));
    best_fixed(scenario).into_iter().chain([play(scenario, Signal::DefaultTarget(default))]).chain(given).collect()
}

/// The cheapest `targetPerWorker` that meets the wait, if any does.
pub fn best_fixed(scenario: &Scenario) -> Option<Run> {
    best(scenario, Signal::BestFixed, &[KeepBusy::Off, KeepBusy::Slots])
}

pub(super) fn best_list_length(scenario: &Scenario) -> Option<Run> {
    best(scenario, Signal::BestListLength, &[KeepBusy::Off])
}

fn defaults(scenario: &Scenario) -> Vec<Fixed> {
    let policies = scenario.loads.iter().map(|load| &load.settings.policy);
    let default = |policy: &crate::control::Policy| Fixed {
        target: policy.wait.map_or(policy.target, |_| policy.concurrency.into()),
        keep_busy: policy.keep_busy,
    };
    policies.map(default).collect()
}

/// One workload at a time, with the others at their best so far.
fn best(scenario: &Scenario, signal: fn(Vec<Fixed>) -> Signal, keep_busy: &[KeepBusy]) -> Option<Run> {
    let mut best = defaults(scenario);
    for (index, load) in scenario.loads.iter().enumerate().filter(|(_, load)| load.workers.wait.is_some()) {
        let (jobs, targets) = (load.jobs.len(), targets(load.jobs.len()));
        let cost = |fixed: Fixed| {
            let mut all = best.clone();
            all[index] = fixed;
            let is_late = |world: &World, _: Option<&Decided>| world.fleets[index].outcome.late * ONE_LATE_IN > jobs;
            let outcome = play_unless(scenario, signal(all), is_late).outcomes.swap_remove(index);
            outcome.meets_wait().then_some(outcome.worker_millis)
        };
        let near_the_edge = |&keep_busy: &KeepBusy| {
            let edge = targets.partition_point(|&target| cost(Fixed { target, keep_busy }).is_none());
            // Where the highest target is in time, one worker is enough, and more would only cost.
            let near =
                &targets[edge.saturating_sub(ABOVE)..if edge == 0 { 1 } else { (edge + BELOW).min(targets.len()) }];
            near.par_iter().map(move |&target| Fixed { target, keep_busy })
        };
        let tried = keep_busy.par_iter().flat_map(near_the_edge).filter_map(|fixed| Some((cost(fixed)?, fixed)));
        let cheapest = tried.min_by_key(|(cost, _)| *cost);
        best[index] = cheapest.map_or(best[index], |(_, fixed)| fixed);
    }
    Some(play(scenario, signal(best))).filter(Run::meets_wait)
}

/// From one that asks for a single worker, down.
fn targets(jobs: usize) -> Vec<Target> {
    let rising = std::iter::successors(Some(LOWEST), |target| (*target < jobs as f64).then_some(target * STEP));
    let round = |target: f64| format!("{target:.*}", usize::from(target < 10.0)).parse().ok();
    let mut targets: Vec<_> = rising.filter_map(round).collect();
    targets.dedup();
    targets.reverse();
    targets
}
