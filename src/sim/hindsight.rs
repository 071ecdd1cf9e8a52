//! The fixed targets that a wait target is compared with, and the search for the best of them.

use super::{
    Run, Scenario, World,
    outcome::ONE_LATE_IN,
    run::{play, play_unless},
    signal::{Fixed, Signal},
};
use crate::{
    control::{KeepBusy, state::Decided},
    model::Target,
};

/// Each target that is tried is this many times the one below, to the nearest whole number from 10 up.
const STEP: f64 = 1.05;
const LOWEST: f64 = 0.1;
/// Lower targets buy more workers, so the search ends after this many in a row cost this many times the best.
const MAX_COSTLY_IN_A_ROW: u32 = 3;
const COSTLY_FACTOR: f64 = 1.3;

/// The best, if any meets the wait; the default; and the scenario's own, if that is another.
pub(super) fn fixed_targets(scenario: &Scenario) -> Vec<Run> {
    let (mut given, mut default) = (Vec::new(), Vec::new());
    for policy in scenario.loads.iter().map(|load| &load.settings.policy) {
        let own = Fixed { target: policy.target, keep_busy: policy.keep_busy };
        given.push(own);
        default.push(policy.wait.map_or(own, |_| Fixed { target: policy.concurrency.into(), ..own }));
    }
    // One workload at a time, with the others at their best so far.
    let mut best = default.clone();
    for index in (0..best.len()).filter(|index| scenario.loads[*index].workers.wait.is_some()) {
        best[index] = cheapest(scenario, &best, index).unwrap_or(best[index]);
    }
    let best = Some(play(scenario, Signal::BestFixed(best))).filter(Run::meets_wait);
    let given = (given != default).then(|| play(scenario, Signal::GivenTarget(given)));
    best.into_iter().chain([play(scenario, Signal::DefaultTarget(default))]).chain(given).collect()
}

fn cheapest(scenario: &Scenario, others: &[Fixed], index: usize) -> Option<Fixed> {
    let jobs = scenario.loads[index].jobs.len();
    let mut best: Option<(u64, Fixed)> = None;
    for keep_busy in [KeepBusy::Off, KeepBusy::Slots] {
        let mut far_off = 0;
        for target in targets(jobs) {
            let (fixed, mut all) = (Fixed { target, keep_busy }, others.to_vec());
            all[index] = fixed;
            let most = best.map_or(u64::MAX, |(cost, _)| (cost as f64 * COSTLY_FACTOR) as u64);
            let has_lost = |world: &World, _: Option<&Decided>| {
                let outcome = &world.fleets[index].outcome;
                outcome.worker_millis > most || outcome.late * ONE_LATE_IN > jobs
            };
            let outcome = play_unless(scenario, Signal::BestFixed(all), has_lost).outcomes.swap_remove(index);
            if outcome.meets_wait() && best.is_none_or(|(cost, _)| outcome.worker_millis < cost) {
                best = Some((outcome.worker_millis, fixed));
            }
            // A target so high that jobs are late can cost more too, by dragging the run out.
            let costly = outcome.worker_millis > most && outcome.late == 0;
            far_off = if costly { far_off + 1 } else { 0 };
            if far_off == MAX_COSTLY_IN_A_ROW {
                break;
            }
        }
    }
    best.map(|(_, fixed)| fixed)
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
