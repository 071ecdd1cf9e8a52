use proptest::prelude::*;

use super::*;
use crate::{
    control::{Live, Member, Quota, Size, Use, allot},
    model::{NonNegative, Reading, seeded},
};

pub const DEADLINE: Deadline =
    Deadline { seconds: Positive::of(180.0), reserve: NonNegative::of(60.0), admit_when_unknown: true };

/// Workers of one job a second.
pub fn policy() -> Policy {
    Policy { job_seconds: Some(Positive::of(1.0)), deadline: Some(DEADLINE), ..Policy::default() }
}

pub fn line(ready: f64, workers: u32) -> Line {
    Line::new(&policy(), Inputs::of(&Reading { ready, ..Reading::default() }), Some(workers))
}

#[test]
fn retry_after_is_the_time_until_it_would_admit() {
    let retry = |ready| Admission::decide(DEADLINE, &line(ready, 5), 1.0).retry_after_seconds;
    assert_eq!([599.0, 600.0, 700.0, 703.0, 1e6].map(retry), [None, Some(1), Some(20), Some(21), Some(300)]);
}

#[test]
fn a_batch_is_judged_by_its_last_job() {
    assert!(Admission::decide(DEADLINE, &line(500.0, 5), 100.0).admits());
    assert!(!Admission::decide(DEADLINE, &line(500.0, 5), 101.0).admits());
    assert!(Admission::decide(DEADLINE, &line(0.0, 5), 601.0).reason.contains("fewer jobs at once"));
}

#[test]
fn a_quota_refuses_even_while_the_workers_are_unknown() {
    let policy = Policy { rate_limit: Some("5/s".parse().unwrap()), ..policy() };
    let cause = |ready| {
        let line = Line::new(&policy, Inputs::of(&Reading { ready, ..Reading::default() }), None);
        Admission::decide(DEADLINE, &line, 1.0).cause
    };
    assert_eq!([599.0, 600.0].map(cause), [Cause::Unknown, Cause::OverBudget]);
}

#[test]
fn an_idle_member_counts_on_its_weighted_share_and_what_remains_is_spent_once() {
    let (policy, uses) = (policy(), [Use { quota: "api".into(), cost: Positive::of(1.0) }]);
    let readings = [Reading::default(), Reading { ready: 1e4, ..Reading::default() }];
    let members = readings.each_ref().map(|reading| Member {
        tenant: None,
        policy: &policy,
        uses: &uses,
        weight: Positive::of(1.0),
        reading: Some(reading),
        learned: None,
    });
    let capacity = |remaining| {
        let live = Live { remaining, throttled_seconds: None };
        let quota = Quota::new("api", Size::Rate("10/s".parse().unwrap()), live);
        let allowances = &allot(&[quota], &members)[0];
        Line::new(&policy, Inputs { allowances, ..Inputs::of(&readings[0]) }, Some(100)).capacity().unwrap()
    };
    assert!((capacity(None) - 5.0).abs() < 1e-9);
    // Half of 1,200 spare units, over the budget's 120 s.
    assert!((capacity(Some(1200.0)) - 10.0).abs() < 1e-9);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn it_admits_once_retry_after_has_passed(ready in 0..2000u32, workers in 0..9u32, jobs in 1..50u32) {
        let decide = |ready| Admission::decide(DEADLINE, &line(ready, workers), jobs.into());
        let now = decide(ready.into());
        prop_assert_eq!(now.admits(), ready + jobs - 1 < 120 * workers.max(1));
        if let Some(seconds) = now.retry_after_seconds.filter(|seconds| *seconds < 300) {
            prop_assert!(decide(f64::from(ready) - (f64::from(seconds) + 0.01) * f64::from(workers.max(1))).admits());
        }
    }
}
