//! Bursts that recur, on workers that take longer to start than jobs may wait; and restarts with saved state.

use super::{Outcome, Signal, cost, decisions, jobweir, play, scenario, seconds};

const SLOW_START: &str =
    "trueJobSeconds=5; startupSeconds=120; targetWaitSeconds=45; minReplicas=0; scaleDownSeconds=60";

/// 400 jobs within 10 s at each of these times.
fn bursts_at(times: &[u32]) -> String {
    let phase = |(end, at): (u32, &u32)| format!("0/s for {}s, 40/s for 10s", at - end);
    let ends = [0].into_iter().chain(times.iter().map(|at| at + 10));
    format!("arrivals={}", ends.zip(times).map(phase).collect::<Vec<_>>().join(", "))
}

/// Of the jobs that came from `from` on: the share that was late. And the worker-seconds from then on.
fn from(keys: &str, from: u32, wait: u32) -> (f64, f64) {
    let scenario = scenario(keys);
    let (run, before) = (
        play(&scenario, Signal::Jobweir),
        scenario.loads[0].jobs.partition_point(|job| seconds(job.arrives) < from.into()),
    );
    let waits = &run.total.waits[before..];
    let late = waits.iter().filter(|waited| seconds(**waited) > wait.into()).count();
    let later = run.series.iter().filter(|point| seconds(point.at) >= from.into());
    (late as f64 / waits.len() as f64, later.map(|point| 15.0 * f64::from(point.workers)).sum())
}

#[test]
fn from_the_fourth_burst_on_the_wait_is_met_for_a_fraction_of_a_fleet_that_is_always_on() {
    let every = |period: u32| (0..9).map(|count| 300 + count * period).collect::<Vec<_>>();
    let drifting = [300, 2112, 3931, 5738, 7560, 9371, 11_190, 13_001, 14_822];
    let skipped: Vec<_> = every(1800).into_iter().filter(|at| *at != 300 + 5 * 1800).collect();
    let restarts = every(1800).iter().map(|at| (at + 900).to_string()).collect::<Vec<_>>().join(",");
    for (name, times, keys) in [
        ("Every 30 minutes", &every(1800)[..], ""),
        ("Replicas hidden", &every(1800), "hidden=replicas,workers,oldest"),
        ("Start not given", &every(1800), "startupSeconds=60; coldStartSeconds=120; concurrency=1; trueConcurrency=4"),
        ("Default window", &every(1800), "scaleDownSeconds="),
        ("Restarts", &every(1800), &format!("restartAt={restarts}; savedState=true")),
        ("One skipped", &skipped, ""),
        ("Drifting", &drifting, ""),
        ("Daily", &every(86_400)[..5], ""),
    ] {
        let keys = format!("{SLOW_START}; {}; {keys}", bursts_at(times));
        let fixed = |count: u32| {
            super::outcome(&format!("{keys}; minReplicas={count}; maxReplicas={count}"), Signal::ListLength)
        };
        let always_on = (8..20).find(|count| fixed(*count).meets_wait()).unwrap();
        let (start, period) = (times[3] - 600, times[1] - times[0]);
        let (late, cost) = from(&keys, start, 45);
        let share = cost / f64::from(always_on * (times[times.len() - 1] - times[3] + period));
        println!("{name}: {:.1}% late, {share:.2} of {always_on} workers always on", late * 100.0);
        assert!(late <= 0.05 && share <= 0.45, "{name}");
    }
}

#[test]
fn a_burst_every_two_minutes_and_one_beside_steady_traffic_are_met_too() {
    let often = bursts_at(&(0..12).map(|count| 100 + count * 120).collect::<Vec<_>>());
    let keys = format!("{SLOW_START}; {often}; startupSeconds=40; targetWaitSeconds=15; scaleDownSeconds=0");
    let beside = format!("{SLOW_START}; minReplicas=3; arrivals={}", ["2/s for 1190s, 42/s for 10s"; 8].join(","));
    for (keys, start, wait) in [(keys, 450, 15), (beside, 4200, 45)] {
        let [with, without] =
            ["true", "false"].map(|anticipate| from(&format!("{keys}; anticipate={anticipate}"), start, wait).0);
        assert!(with <= 0.05 && without > 0.1, "{with} and {without} late: {keys}");
    }
}

#[test]
fn a_burst_is_expected_only_once_predicted_and_no_longer_once_it_has_failed_twice() {
    let (all, _) = decisions(&format!("{SLOW_START}; {}, 0/s for 2h, 20/s for 1s", bursts_at(&[300, 2100, 3900])));
    let mut wakes: Vec<_> = all
        .iter()
        .filter(|it| it.plan.is_some_and(|plan| plan.expected.is_some()))
        .map(|it| ((it.at - 300.0) / 1800.0).round() as u32)
        .collect();
    wakes.dedup();
    assert_eq!(wakes, [3, 4]);
}

#[test]
fn anticipation_costs_next_to_nothing_on_traffic_that_does_not_recur() {
    let mut totals = [0.0; 2];
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let gap = |at: &u32| Some(at + 60 + (-1200.0 * (1.0 - random.f64()).ln()) as u32);
        let keys =
            format!("{SLOW_START}; {}", bursts_at(&std::iter::successors(Some(300), gap).take(20).collect::<Vec<_>>()));
        for (total, anticipate) in totals.iter_mut().zip(["true", "false"]) {
            *total += cost(&jobweir(&format!("{keys}; anticipate={anticipate}")));
        }
    }
    println!("Random bursts: {:.3} times the cost", totals[0] / totals[1]);
    assert!(totals[0] < 1.02 * totals[1]);
}

#[test]
fn saved_state_is_no_worse_than_a_cold_start_when_the_jobs_have_changed_meanwhile() {
    for (before, after) in [(2, 12), (12, 2)] {
        for pause in [60, 3600] {
            let keys = format!(
                "arrivals=4/s for 600s taking {before}s, 0/s for {}s, 40/s for 15s taking {after}s, 4/s for 600s taking {after}s; restartAt={}",
                pause + 100,
                690 + pause
            );
            let [saved, cold] = ["true", "false"].map(|saved| jobweir(&format!("{keys}; savedState={saved}")));
            let row = |outcome: &Outcome| {
                format!("{:.0} worker-seconds, {:.1}% late", cost(outcome), outcome.late_share() * 100.0)
            };
            let rows = format!("{before} s to {after} s after {pause} s: saved {}; cold {}", row(&saved), row(&cold));
            println!("{rows}");
            assert!(
                cost(&saved) <= 1.1 * cost(&cold) && saved.late_share() <= cold.late_share().max(0.03) + 0.02,
                "{rows}"
            );
        }
    }
}
