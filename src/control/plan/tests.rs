use proptest::prelude::*;

use super::*;
use crate::{
    control::{
        Decision, KeepBusy, Source,
        state::{Context, State},
    },
    model::{Completed, Count, NonNegative, seeded},
};

fn policy(wait: f64, job_seconds: Option<f64>) -> Policy {
    Policy {
        target: Count::of(4).into(),
        concurrency: Count::of(4),
        keep_busy: KeepBusy::Slots,
        startup_seconds: NonNegative::of(20.0),
        job_seconds: job_seconds.map(Positive::of),
        wait: Some(WaitTarget { seconds: Positive::of(wait), keeps_any_busy: false, anticipates: true }),
        ..Policy::default()
    }
}

fn reading(ready: f64, running: f64, done: f64) -> Reading {
    Reading { ready, running: Some(running), completed: Some(Completed::Total(done)), ..Reading::default() }
}

/// One decision for each reading, 5 s apart.
fn decisions(policy: &Policy, readings: impl IntoIterator<Item = Reading>) -> Vec<Decision> {
    let (mut state, context) = (State::default(), Context::of(policy));
    let step = |(reading, at): (Reading, u32)| state.step(reading.into(), f64::from(at * 5), context).decision.clone();
    readings.into_iter().zip(0..).map(step).collect()
}

fn first(policy: &Policy, reading: Reading) -> Decision {
    decisions(policy, [reading]).remove(0)
}

#[test]
fn a_first_reading_uses_the_declared_time_or_one_worker() {
    assert_eq!(first(&policy(600.0, None), reading(5000.0, 0.0, 0.0)).desired_workers, 1);
    // 30,000 slot-seconds in the 580 s after a start are 13 workers.
    assert!((13..=15).contains(&first(&policy(600.0, Some(6.0)), reading(5000.0, 0.0, 0.0)).desired_workers));
}

#[test]
fn a_working_fleet_is_neither_dropped_nor_flooded() {
    // 20 workers are busy. The plan holds 0.7 of a lasting load, and leaves it to the queue to call for the rest.
    for ready in [0.0, 200.0] {
        let readings = (0..200).map(|step| reading(ready, 80.0, 1e6 + f64::from(step) * 50.0));
        for (step, decision) in decisions(&policy(60.0, None), readings).iter().enumerate() {
            assert!((14..=22).contains(&decision.desired_workers), "{ready} ready, step {step}: {decision:?}");
        }
    }
}

#[test]
fn jobs_that_come_due_soon_start_workers_only_under_a_wait_target() {
    let due = Reading { deferred: Some(5000.0), due_soon: Some(5000.0), ..reading(0.0, 0.0, 0.0) };
    let slow = Policy { startup_seconds: NonNegative::of(90.0), ..policy(60.0, Some(6.0)) };
    let decision = first(&slow, due.clone());
    let plan =
        Plan { job: Some(JobTime { seconds: 6.0, source: Source::Declared, jobs: 0.0 }), ..Plan::declared(&slow) };
    assert!(decision.active && (110..=140).contains(&decision.desired_workers), "{decision:?}");
    assert!((120.0..200.0).contains(&plan.look_ahead(&slow, &slow.platform, &due)));
    assert!(!first(&Policy { wait: None, ..slow }, due).active);
}

#[test]
fn busy_workers_are_kept_for_long_jobs_or_on_request() {
    let asked = Some(WaitTarget { seconds: Positive::of(600.0), keeps_any_busy: true, anticipates: true });
    let cases =
        [policy(600.0, Some(2.0)), policy(600.0, Some(40.0)), Policy { wait: asked, ..policy(600.0, Some(2.0)) }];
    assert_eq!(cases.map(|policy| first(&policy, reading(0.0, 40.0, 0.0)).busy_workers as u32), [0, 10, 10]);
}

#[test]
fn a_long_job_time_is_reported_only_while_the_quota_has_room() {
    let limited = Policy { rate_limit: Some("120/min".parse().unwrap()), ..policy(60.0, Some(2.0)) };
    for (per_second, unused) in [(1.4, true), (2.0, false)] {
        let readings = (0..30).map(|step| reading(300.0, 8.0, f64::from(step) * 5.0 * per_second));
        let last = decisions(&limited, readings).pop().unwrap();
        assert_eq!((last.desired_workers, last.quota_is_unused, last.contradiction.is_some()), (2, unused, unused));
    }
}

#[test]
fn without_a_job_time_to_be_had_the_backlog_decides() {
    let blind = Reading { completed: None, ..reading(36.0, 4.0, 0.0) };
    assert_eq!(first(&policy(60.0, None), blind).desired_workers, 10);
}

#[test]
fn pods_that_exit_after_their_jobs_all_start_at_once() {
    let platform = Platform { kind: PlatformKind::ScaledJob, ..Platform::default() };
    assert_eq!(first(&Policy { platform, ..policy(120.0, Some(2.0)) }, reading(160.0, 0.0, 0.0)).desired_workers, 40);
}

#[test]
fn jobs_inside_workers_call_for_no_new_ones() {
    let held = |ready, prefetched| Reading { prefetched: Some(prefetched), ..reading(ready, 4.0, 0.0) };
    let workers =
        [held(0.0, 200.0), held(200.0, 0.0)].map(|each| first(&policy(60.0, Some(10.0)), each).desired_workers);
    assert!(workers[0] == 1 && workers[1] > 8, "{workers:?}");
}

#[test]
fn the_steps_of_a_plan_add_up() {
    let (policy, mut state) = (policy(600.0, Some(6.0)), State::default());
    let decided = state.step(reading(5000.0, 0.0, 0.0).into(), 0.0, Context::of(&policy));
    let plan = decided.plan.unwrap();
    let deadline = plan.deadline.unwrap();
    // The workers do a job in 6 s on each of 4 slots, once they have been asked for and have started.
    let by_hand =
        plan.workers * 4.0 / 6.0 * (deadline.seconds - 20.0 - policy.platform.ramp_seconds(0.0, plan.workers));
    assert!(
        (deadline.jobs / 5000.0 - 1.0).abs() < 0.02
            && (deadline.started / by_hand.min(deadline.jobs) - 1.0).abs() < 0.05
    );
    let steps = decided.decision.steps(&policy, decided.inputs());
    let value = |name: &str| steps.iter().find(|step| step.name == name).unwrap().value.clone();
    assert_eq!(
        [value("jobs due"), value("workers needed")],
        [deadline.jobs.round().to_string(), value("desired workers")]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, ..seeded() })]

    #[test]
    fn any_readings_give_an_answer_within_the_work_and_the_ceiling(
        wait in 1..4000u32,
        job in proptest::option::of(1..500u32),
        most in 1..300u32,
        counts in proptest::collection::vec((0..3000u32, 0..200u32, 0..5000u32, any::<bool>()), 1..40),
    ) {
        let policy = Policy { max_workers: Count::of(most), ..policy(wait.into(), job.map(f64::from)) };
        let readings = counts.iter().map(|&(ready, running, done, idle)| {
            if idle { reading(0.0, 0.0, done.into()) } else { reading(ready.into(), running.into(), done.into()) }
        });
        for decision in decisions(&policy, readings) {
            prop_assert!(decision.wanted.is_finite() && decision.desired_workers <= most);
            prop_assert_eq!(decision.desired_workers > 0, decision.backlog > 0.0);
            prop_assert_eq!(decision.metric(&policy, None).unwrap().value as i64, i64::from(decision.desired_workers) * 4);
        }
    }

    #[test]
    fn more_jobs_longer_jobs_or_less_time_never_take_fewer_workers(
        ready in 1..20_000u32, more in 0..5000u32, job in 1..200u32, wait in 30..2000u32, longer in 0..500u32,
    ) {
        let workers = |ready: u32, job: u32, wait: u32| {
            first(&policy(wait.into(), Some(job.into())), reading(ready.into(), 0.0, 0.0)).desired_workers
        };
        let base = workers(ready, job, wait);
        prop_assert!(workers(ready + more, job, wait) >= base && workers(ready, job + longer, wait) >= base);
        prop_assert!(workers(ready, job, wait + longer) <= base);
        prop_assert!(base <= ready.div_ceil(4));
    }
}
