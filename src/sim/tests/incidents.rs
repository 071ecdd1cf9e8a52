//! Traffic with something wrong: a dependency, the counter, the workers or the readings.

use super::{Signal, cost, decisions, jobweir, outcome, scenario, seconds};
use crate::model::Limit;

const STEADY: &str = "trueJobSeconds=2; arrivals=5/s for 30min";
const RUSH: &str = "trueJobSeconds=3; arrivals=2/s for 400s, 10/s for 600s, 2/s for 600s";
/// What different stores and clusters show.
const VIEWS: [&str; 3] = ["hidden=", "seed=2; hidden=replicas", "seed=3; hidden=replicas,workers,oldest"];

#[test]
fn a_dependency_that_is_saturated_slow_or_hung_draws_no_flood() {
    let cases = [
        ("Saturated", "trueJobSeconds=2; arrivals=2/s for 5min, 10/s for 5min, 2/s for 20min; incidents=dependency 12"),
        (
            "Saturated, larger",
            "trueJobSeconds=6; arrivals=3/s for 400s, 12/s for 500s, 3/s for 1200s; targetWaitSeconds=120; \
             incidents=dependency 48",
        ),
        ("Slow", &format!("{STEADY}; incidents=dependency 2 from 600s to 900s")),
        ("Hung", &format!("{STEADY}; incidents=dependency 0 from 600s to 780s")),
    ];
    for (name, case) in cases {
        for view in VIEWS.into_iter().chain(["jobSigma=0.1", "prefetchMultiplier=4; hidden=oldest"]) {
            let keys = format!("{case}; maxReplicas=300; {view}");
            let busy = seconds(scenario(&keys).loads[0].jobs.iter().map(|job| job.takes).sum()) / 4.0;
            let ((all, ours), keda) = (decisions(&keys), outcome(&keys, Signal::ListLength));
            let row = |outcome: &super::Outcome| {
                format!("{:.1}; {}; {:.0}", cost(outcome) / busy, outcome.peak_workers, outcome.latency(0.95))
            };
            println!("{name}, {view}: jobweir {}, KEDA {}", row(&ours), row(&keda));
            assert!(cost(&ours) <= 4.0 * busy && ours.latency(0.95) <= keda.latency(0.95) + 90.0, "{name}, {view}");
            let limits = all.iter().filter_map(|decided| decided.decision.limited_by.as_ref());
            assert!(limits.into_iter().any(|by| matches!(by.limit, Limit::Bottleneck { .. })), "{name}, {view}");
        }
    }
}

#[test]
fn a_limit_that_lasts_is_tested_again_and_one_that_lifts_is_let_go() {
    let keys = "trueJobSeconds=2; arrivals=2/s for 5min, 7/s for 60min; incidents=dependency 12 to 50min";
    let (all, _) = decisions(keys);
    let is_proven = |at: usize| all[at].estimate.bottleneck.map(|found| found.is_proven());
    let retests = (1..all.len()).filter(|at| is_proven(at - 1) == Some(true) && is_proven(*at) == Some(false));
    assert!((1..=3).contains(&retests.count()));
    let last_held = all.iter().rfind(|decided| decided.decision.limited_by.is_some()).unwrap().at;
    assert!((3000.0..3090.0).contains(&last_held), "{last_held}");
}

#[test]
fn a_counter_that_stops_or_misses_jobs_costs_little() {
    for view in VIEWS {
        let honest = cost(&jobweir(&format!("{RUSH}; {view}")));
        for fault in ["counter 0 from 300s", "counter 0 from 500s", "counter 0.5"] {
            let ours = jobweir(&format!("{RUSH}; {view}; incidents={fault}"));
            println!("{fault}, {view}: {:.2}; {:.1}% late", cost(&ours) / honest, ours.late_share() * 100.0);
            assert!(ours.meets_wait() && cost(&ours) <= 1.35 * honest, "{fault}, {view}");
        }
    }
}

#[test]
fn jobs_that_turn_heavier_get_their_workers() {
    let heavier = "arrivals=5/s for 600s taking 2s, 5/s for 900s taking 8s; targetWaitSeconds=150";
    for view in VIEWS.into_iter().chain(["hidden=completed,workers,replicas; jobSeconds=2"]) {
        let ours = jobweir(&format!("{heavier}; {view}"));
        println!("Heavier, {view}: p95 wait {:.0}", ours.wait(0.95));
        assert!(ours.meets_wait(), "{view}");
    }
    let hard = jobweir("arrivals=5/s for 600s taking 2s, 5/s for 900s taking 10s");
    println!("Five times heavier under a 60 s wait: p95 wait {:.0}", hard.wait(0.95));
    assert!(hard.wait(0.95) <= 90.0);
}

#[test]
fn workers_that_show_nothing_still_grow_with_the_queue() {
    for keys in ["", ",oldest", ",oldest; jobSeconds=3"] {
        let ours = jobweir(&format!("{RUSH}; hidden=completed,running,workers,replicas{keys}"));
        println!("Nothing shown{keys}: p95 wait {:.0}, {:.0} worker-seconds", ours.wait(0.95), cost(&ours));
        assert!(ours.wait(0.95) <= 120.0, "{keys}");
    }
}

#[test]
fn failed_attempts_are_no_longer_than_others_even_if_the_counter_leaves_them_out() {
    for counter in ["", ", counter 0.5 from 500s to 800s"] {
        let (all, ours) = decisions(&format!("{RUSH}; incidents=failures 0.5 from 500s to 800s{counter}"));
        let during = all.iter().filter(|decided| (560.0..800.0).contains(&decided.at));
        let longest = during.filter_map(|decided| decided.estimate.measured_job_seconds()).fold(0.0, f64::max);
        assert!(ours.meets_wait() && (2.5..4.0).contains(&longest), "{counter}: {longest} s");
    }
}

#[test]
fn workers_that_die_with_their_jobs_leave_the_job_time_alone() {
    for view in VIEWS {
        let (all, ours) = decisions(&format!("{STEADY}; {view}; incidents=crash from 600s to 800s"));
        let times = all.iter().filter(|decided| decided.at > 300.0).filter_map(|decided| decided.estimate.job);
        let longest = times.map(|job| job.seconds).fold(0.0, f64::max);
        assert!(longest < 3.0 && ours.peak_workers <= 30, "{view}: {longest} s, {} workers", ours.peak_workers);
    }
}

#[test]
fn workers_that_never_come_are_not_asked_for_without_end() {
    let (all, ours) = decisions(&format!("{RUSH}; incidents=noStarts from 300s to 1000s"));
    let during = all.iter().filter(|decided| decided.at < 1000.0);
    assert!(during.map(|decided| decided.decision.desired_workers).max() <= Some(40) && ours.unfinished == 0);
}

#[test]
fn neither_a_lock_nor_an_orphaned_row_inflates_the_next_burst() {
    let burst = "platform=local; trueJobSeconds=2; arrivals=15/s for 300s, 0/s for 60s, 900/s for 1s, 15/s for 100s";
    let lone = "platform=local; trueJobSeconds=2; arrivals=0/s for 1h, 600/s for 1s";
    // The 800 jobs that waited before the lock are late after it, beside the 900 new ones.
    for incidents in ["dependency 0 from 300s to 360s, noReadings from 300s to 360s", "dependency 0 from 300s to 360s"]
    {
        let peak = jobweir(&format!("{burst}; incidents={incidents}")).peak_workers;
        assert!(peak <= 24, "{incidents}: {peak} workers");
    }
    let [plain, ours] =
        ["", "orphans 1"].map(|incidents| jobweir(&format!("{lone}; incidents={incidents}")).peak_workers);
    assert!(ours * 4 <= plain * 5, "{ours} workers for {plain}");
}
