//! Traffic with nothing wrong, against the best fixed target chosen with hindsight.

use std::sync::LazyLock;

use super::{Signal, cost, decisions, jobweir, outcome, seconds};
use crate::{control::KeepBusy, sim::signal::Fixed};

struct Case {
    name: &'static str,
    keys: &'static str,
    /// Of the best fixed target: its cost at the default window, and when its last job was done.
    best_cost: f64,
    seconds: f64,
}

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let case = |line: &'static str| {
        let [name, best, keys] = line.split(" | ").collect::<Vec<_>>()[..] else { panic!("{line}") };
        let (target, keep_busy) = best.split_once(' ').unwrap();
        let keep_busy = if keep_busy == "off" { KeepBusy::Off } else { KeepBusy::Slots };
        let best = outcome(keys, Signal::BestFixed(vec![Fixed { target: target.parse().unwrap(), keep_busy }]));
        assert!(best.meets_wait(), "{name}: the fixed target misses the wait");
        Case { name, keys, best_cost: cost(&best), seconds: seconds(best.last_done) }
    };
    include_str!("clean.txt").lines().skip(1).map(case).collect()
});

/// The geometric mean and the worst of the cost over the best fixed target's, and the waits that were missed.
fn compare(title: &str, cases: &[Case], more_keys: impl Fn(&Case) -> String) -> (f64, f64, usize) {
    let (mut ratios, mut missed, mut rows) = (Vec::new(), 0, Vec::new());
    for case in cases {
        let ours = jobweir(&format!("{}; {}", case.keys, more_keys(case)));
        let ratio = cost(&ours) / case.best_cost;
        rows.push(format!("{title}, {}: {ratio:.2}; {:.1}% late", case.name, ours.late_share() * 100.0));
        ratios.push(ratio);
        missed += usize::from(!ours.meets_wait());
    }
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    let worst = ratios.iter().copied().fold(0.0, f64::max);
    println!("{}\n{title}: mean {mean:.3}, worst {worst:.2}, {missed} of {} missed", rows.join("\n"), ratios.len());
    (mean, worst, missed)
}

#[test]
fn the_wait_is_met_for_about_the_cost_of_the_best_fixed_target() {
    for (title, hidden) in [("Replicas in view", ""), ("Replicas hidden", "replicas")] {
        let (mean, worst, missed) = compare(title, &CASES, |_| format!("hidden={hidden}"));
        assert!(mean <= 1.058 && worst <= 1.35 && missed <= 1, "{title}");
    }
}

#[test]
fn three_restarts_cost_little() {
    let restarts = |case: &Case| [0.3, 0.55, 0.8].map(|part| (case.seconds * part).round().to_string()).join(",");
    let (mean, _, missed) = compare("Restarts", &CASES, |case| format!("restartAt={}", restarts(case)));
    assert!(mean <= 1.085 && missed == 0);
}

#[test]
fn a_window_of_a_minute_saves_a_tenth() {
    let (named, drawn) = CASES.split_at(CASES.partition_point(|case| !case.name.starts_with("Drawn")));
    let window = |_: &Case| "scaleDownSeconds=60".to_owned();
    let (mean, _, missed) = compare("60 s window, named", named, window);
    assert!(mean <= 0.9 && missed == 0);
    // Most of these are steady, and their jobs alone keep workers busy for over 0.85 of the best fixed target's cost.
    let (mean, _, missed) = compare("60 s window, drawn", drawn, window);
    assert!(mean <= 0.95 && missed == 0);
}

#[test]
fn the_recommended_scaling_meets_every_wait_for_less() {
    let (mean, _, missed) = compare("Recommended", &CASES, |_| super::recommended());
    let (by_default, ..) = compare("KEDA's defaults", &CASES, |_| String::new());
    assert!(mean <= 0.87 * by_default && missed == 0);
}

#[test]
fn a_batch_is_in_time_without_a_window_whether_or_not_that_is_declared() {
    let batch = "trueJobSeconds=10; targetWaitSeconds=180; arrivals=60/s for 10s";
    for keys in
        ["scaleDownSeconds=0; hidden=replicas", "trueScaleDownSeconds=0", "trueScaleDownSeconds=0; hidden=replicas"]
    {
        assert!(jobweir(&format!("{batch}; {keys}")).meets_wait(), "{keys}");
    }
}

#[test]
fn scheduled_jobs_find_workers_that_take_longer_to_start_than_the_wait() {
    let keys =
        "jobSeconds=2; startupSeconds=90; targetWaitSeconds=30; minReplicas=0; arrivals=0/s for 600s, 600/s for 1s";
    assert!(!jobweir(keys).meets_wait());
    assert!(jobweir(&format!("{keys}; scheduledSeconds=600")).meets_wait());
}

#[test]
fn bursts_meet_the_wait_on_workers_that_prefetch() {
    let bursts = "arrivals=72/s for 10s, 0/s for 400s, 72/s for 10s; trueJobSeconds=3; targetWaitSeconds=120";
    for start in [20, 35] {
        let keys = format!("{bursts}; prefetchMultiplier=4; hidden=oldest,replicas; coldStartSeconds={start}");
        assert!(jobweir(&keys).meets_wait(), "{keys}");
    }
}

#[test]
fn workers_that_sleep_between_short_jobs_meet_the_wait() {
    let sleepers = "trueJobSeconds=0.2; pauseSeconds=2; arrivals=2/s for 400s, 10/s for 600s, 2/s for 600s";
    for keys in ["hidden=workers", "hidden=workers,replicas", "hidden=workers,replicas; jobSeconds=0.2"] {
        assert!(jobweir(&format!("{sleepers}; {keys}")).meets_wait(), "{keys}");
    }
}

#[test]
fn mixed_job_times_do_not_swing_the_answer() {
    // Nine jobs in ten take 0.2 s and the tenth 40 s, which keeps 10.5 workers busy.
    let phases = vec!["10/s for 0.9s taking 0.2s, 10/s for 0.1s taking 40s"; 1500].join(",");
    let (all, ours) = decisions(&format!("arrivals={phases}; jobSigma=0"));
    let steady = all.iter().filter(|decided| (600.0..1500.0).contains(&decided.at));
    let least = steady.map(|decided| decided.decision.desired_workers).min();
    assert!(least >= Some(5) && ours.meets_wait(), "{least:?} workers, {} late", ours.late_share());
}

#[test]
fn healthy_workers_are_never_called_a_bottleneck() {
    for case in CASES.iter().step_by(3) {
        let (all, _) = decisions(case.keys);
        let blamed = all.iter().find(|decided| decided.estimate.bottleneck.is_some_and(|found| found.is_proven()));
        assert_eq!(blamed.map(|decided| (decided.at, decided.estimate.bottleneck)), None, "{}", case.name);
    }
}
