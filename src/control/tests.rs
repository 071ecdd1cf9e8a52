use proptest::prelude::*;

use super::*;
use crate::model::{Rate, Reading, seeded};

fn parsed<T: std::str::FromStr<Err = &'static str>>(value: impl std::fmt::Display) -> T {
    value.to_string().parse().unwrap()
}

prop_compose! {
    fn policies()(
        thousandths in prop_oneof![(1..40u32).prop_map(|whole| whole * 1000), 1..40_000u32],
        threshold in 0..20u32,
        by_value: bool,
        concurrency in 1..12u32,
        max_workers in 1..200u32,
        per_minute in proptest::option::of(1..5000u32),
        tenths in 1..300u32,
        keep_busy in prop_oneof![Just(KeepBusy::Off), Just(KeepBusy::Slots), Just(KeepBusy::Workers)],
        count_running: bool,
    ) -> Policy {
        Policy {
            target: parsed(f64::from(thousandths) / 1000.0),
            activation_threshold: parsed(threshold),
            metric_type: if by_value { MetricType::Value } else { MetricType::AverageValue },
            concurrency: Count::of(concurrency),
            job_seconds: Some(parsed(f64::from(tenths) / 10.0)),
            max_workers: Count::of(max_workers),
            rate_limit: per_minute.map(|amount| parsed(format!("{amount}/min"))),
            keep_busy,
            count_running,
            ..Policy::default()
        }
    }
}

prop_compose! {
    fn readings()(
        ready in prop_oneof![(0..3000u32).prop_map(f64::from), 0.0..50.0],
        prefetched in 0..50u32,
        running in 0..200u32,
        busy in 0..50u32,
        ready_workers in 0..300u32,
    ) -> Reading {
        Reading {
            ready,
            prefetched: Some(prefetched.into()),
            running: Some(running.into()),
            busy_workers: Some(busy.min(running)),
            ready_workers: Some(ready_workers),
            ..Reading::default()
        }
    }
}

fn decision(policy: &Policy, reading: &Reading) -> Decision {
    decide(policy, Inputs::of(reading))
}

/// KEDA and the HPA, written apart from the code under test: both numbers go through three decimals.
fn hpa(policy: &Policy, metric: f64, target: f64, pods: u32) -> u32 {
    let milli = |value: f64| format!("{value:.3}").replace('.', "").parse::<i64>().unwrap() as f64;
    let ratio = milli(metric) / milli(target);
    match policy.metric_type {
        MetricType::AverageValue => ratio.ceil() as u32,
        MetricType::Value => (ratio * f64::from(pods)).ceil() as u32,
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_hpa_never_passes_the_ceiling(policy in policies(), reading in readings()) {
        let decision = decision(&policy, &reading);
        let (metric, pods) = (decision.metric(&policy, reading.ready_workers).unwrap(), reading.ready_workers.unwrap());
        prop_assert!(decision.desired_workers <= decision.ceiling.workers);
        prop_assert!(hpa(&policy, metric.value, policy.target.get(), pods) <= decision.desired_workers);
    }

    #[test]
    fn the_hpa_lands_on_the_desired_workers(policy in policies(), reading in readings()) {
        let pods = reading.ready_workers.unwrap().max(1);
        // Thousandths can tell worker counts apart only while there are more of them in the target than pods.
        prop_assume!(policy.target.thousandths() > 2.0 * f64::from(pods));
        let decision = decision(&policy, &reading);
        prop_assert_eq!(hpa(&policy, decision.metric(&policy, reading.ready_workers).unwrap().value, policy.target.get(), pods), decision.desired_workers);
    }

    #[test]
    fn more_ready_jobs_never_lower_the_metric(policy in policies(), reading in readings(), more in prop_oneof![0.0..2.0, 0.0..500.0]) {
        let before = decision(&policy, &reading);
        let after = decision(&policy, &Reading { ready: reading.ready + more, ..reading.clone() });
        prop_assert!(after.metric(&policy, reading.ready_workers).unwrap().value >= before.metric(&policy, reading.ready_workers).unwrap().value);
        prop_assert!(after.active >= before.active);
    }

    #[test]
    fn deferred_jobs_change_nothing(policy in policies(), reading in readings(), deferred in 0.0..1e6) {
        let before = decision(&policy, &reading);
        prop_assert_eq!(decision(&policy, &Reading { deferred: Some(deferred), ..reading }), before);
    }

    #[test]
    fn stopping_at_the_decisive_count_changes_no_answer(policy in policies(), reading in readings()) {
        let whole = decision(&policy, &reading);
        let ready = reading.ready.min(policy.decisive_count() as f64);
        let bounded = decision(&policy, &Reading { ready, ..reading });
        prop_assert_eq!((bounded.metric(&policy, reading.ready_workers), bounded.active), (whole.metric(&policy, reading.ready_workers), whole.active));
    }
}

#[test]
fn the_largest_settings_and_counts_still_give_a_finite_answer() {
    let policy =
        Policy { target: parsed(1e9), max_workers: parsed(1e9), metric_type: MetricType::Value, ..Policy::default() };
    let decision = decision(&policy, &Reading { ready: f64::MAX, ready_workers: Some(7), ..Reading::default() });
    assert_eq!(decision.desired_workers, 1_000_000_000);
    assert!(decision.metric(&policy, Some(7)).unwrap().value.is_finite());
}

#[test]
fn rates_read_as_people_write_them() {
    for (text, shown) in [
        ("100/min", "100/min"),
        (" 5 / S ", "5/s"),
        ("50/10s", "50/10s"),
        ("1/60 seconds", "1/min"),
        ("1e4/day", "10000/day"),
    ] {
        assert_eq!(text.parse::<Rate>().unwrap().to_string(), shown);
    }
    for text in ["100", "0/s", "-1/s", "5/ms", "5/0s", "/s", "NaN/s", "inf/s", "1,000/min", "5/é"] {
        assert!(text.parse::<Rate>().is_err(), "{text}");
    }
}
