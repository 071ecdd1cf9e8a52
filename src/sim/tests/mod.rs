//! The sizing rule against the model. These cases guard the figures in docs/simulator.md, which
//! `cargo test --lib sim::tests -- --nocapture` prints.

mod bursts;
mod clean;
mod fleet;
mod incidents;

use std::{path::Path, sync::Arc};

use super::{
    Outcome, Scenario, Signal,
    play::{play, play_unless},
    seconds,
};
use crate::{
    config::Keys,
    control::{Behavior, state::Decided},
};

const COMMON: &str = "arrivalPattern=poisson; jobSigma=0.8; concurrency=4; startupSeconds=20; targetWaitSeconds=60; \
                      maxReplicas=500";

/// Later keys replace earlier ones, and an empty value removes its key.
fn scenario(keys: &str) -> Scenario {
    let pairs = COMMON.split(';').chain(keys.split(';')).filter_map(|pair| pair.trim().split_once('='));
    let metadata = Keys::normalize(pairs.collect::<std::collections::BTreeMap<_, _>>());
    Scenario::parse(metadata, Vec::new(), Path::new("")).unwrap_or_else(|problems| panic!("{keys}: {problems:#}"))
}

fn outcome(keys: &str, signal: Signal) -> Arc<Outcome> {
    play(&scenario(keys), signal).total
}

fn jobweir(keys: &str) -> Arc<Outcome> {
    outcome(keys, Signal::Jobweir)
}

/// Each of jobweir's decisions, beside the outcome.
fn decisions(keys: &str) -> (Vec<Decided>, Arc<Outcome>) {
    let mut all = Vec::new();
    let run = play_unless(&scenario(keys), Signal::Jobweir, |_, decided| {
        all.extend(decided.cloned());
        false
    });
    (all, run.total)
}

/// What `discover --wait` prints.
fn recommended() -> String {
    let (window, cooldown) = (Behavior::SHORT_WINDOW_SECONDS, Behavior::SHORT_COOLDOWN_SECONDS);
    let (pods, percent) = (Behavior::FAST_PODS, Behavior::FAST_PERCENT);
    format!(
        "scaleDownSeconds={window}; cooldownSeconds={cooldown}; scaleUpPods={pods}; scaleUpPercent={percent}; push=true"
    )
}

fn cost(outcome: &Outcome) -> f64 {
    seconds(outcome.worker_millis)
}
