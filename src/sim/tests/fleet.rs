//! What is learned of the workers with the replicas in view, and why jobs are said to be late.

use super::{cost, decisions, jobweir};
use crate::control::{Cause, Condition};

const RUSH: &str = "trueJobSeconds=3; arrivals=1/s for 400s, 10/s for 900s, 1/s for 400s; targetWaitSeconds=120; \
                    trueConcurrency=8; coldStartSeconds=80";

#[test]
fn keys_that_are_left_out_or_wrong_fourfold_cost_little() {
    for seed in 1..=3 {
        let right = cost(&jobweir(&format!("{RUSH}; seed={seed}; concurrency=8; startupSeconds=80")));
        // The first pair are the defaults.
        for (slots, start) in [(1, 60), (32, 20), (2, 320), (32, 320), (2, 20)] {
            let keys = format!("seed={seed}; concurrency={slots}; startupSeconds={start}");
            let (all, ours) = decisions(&format!("{RUSH}; {keys}"));
            let (ratio, known) = (cost(&ours) / right, all.last().unwrap().estimate);
            println!("{keys}: {ratio:.2}; {:.1}% late", ours.late_share() * 100.0);
            assert!(ours.meets_wait() && ratio <= 1.2, "{keys}");
            let errors = [known.concurrency.unwrap() / 8.0, known.startup_seconds.unwrap() / 80.0];
            assert!(errors.iter().all(|error| (error - 1.0).abs() < 0.25), "{keys}: {known:?}");
        }
    }
}

#[test]
fn crashes_a_full_cluster_and_a_minimum_teach_nothing_wrong() {
    let traffic = "trueJobSeconds=3; concurrency=; trueConcurrency=4; coldStartSeconds=20; \
                   arrivals=1/s for 200s, 6/s for 400s, 12/s for 600s, 20/s for 600s";
    for trouble in ["incidents=crash from 620s to 900s", "incidents=noStarts from 590s to 1000s", "minReplicas=8"] {
        let (all, _) = decisions(&format!("{traffic}; {trouble}"));
        for decided in &all {
            let (slots, start) = (decided.estimate.concurrency, decided.estimate.startup_seconds);
            assert!(slots.is_none_or(|slots| (3.0..=5.0).contains(&slots)), "{trouble}: {slots:?} at {}", decided.at);
            assert!(start.is_none_or(|start| (15.0..=25.0).contains(&start)), "{trouble}: {start:?} at {}", decided.at);
        }
        assert!(all.last().unwrap().estimate.concurrency.is_some(), "{trouble}");
    }
}

#[test]
fn each_trouble_is_named_within_a_minute_of_the_first_late_job_and_stays_named() {
    let traffic = "trueJobSeconds=2; arrivals=2/s for 5min, 10/s for 10min";
    for (trouble, cause) in [
        ("incidents=crash from 400s to 900s", Cause::NoWorkers),
        ("incidents=noStarts from 200s to 900s", Cause::NoWorkers),
        ("maxReplicas=2", Cause::MaxReplicas),
        ("maxWorkers=2", Cause::MaxWorkers),
        ("rateLimit=4/s; jobSeconds=2", Cause::Quota),
        ("incidents=dependency 12", Cause::Bottleneck),
    ] {
        let (all, _) = decisions(&format!("{traffic}; {trouble}"));
        let first = all.iter().find(|decided| decided.health.state == Condition::Late).unwrap().at;
        let later = all.iter().filter(|decided| (first + 60.0..890.0).contains(&decided.at));
        let mut causes: Vec<_> = later.map(|decided| decided.health.cause).collect();
        causes.dedup();
        assert_eq!(causes, [Some(cause)], "{trouble}");
    }
}
