use super::*;

/// The estimate after each reading, for the readings at these times.
fn estimates(times: impl Iterator<Item = u32>, reading: impl Fn(f64) -> Reading) -> Vec<Estimate> {
    let (mut estimator, policy) = (Estimator::default(), &Policy::default());
    let step = |at: f64| {
        estimator.observe(at, &reading(at), Conditions { policy, platform: &policy.platform, throttled: false });
        estimator.estimate(policy)
    };
    times.map(f64::from).map(step).collect()
}

fn busy(ready: f64, running: f64, completed: Completed) -> Reading {
    Reading { ready, running: Some(running), completed: Some(completed), ..Reading::default() }
}

/// Forty slots, always busy with jobs of 4 s, and `counter` as what the store shows of the `done` ones at a time.
fn measured(counter: impl Fn(f64, f64) -> Completed) -> Vec<Estimate> {
    estimates((0..1200).step_by(5), |at| busy(300.0, 40.0, counter(at, at * 10.0)))
}

#[track_caller]
fn assert_near(found: Option<f64>, truth: f64, part: f64, why: &str) {
    assert!(found.is_some_and(|found| (found / truth - 1.0).abs() <= part), "{why}: {found:?}, not {truth}");
}

#[test]
fn nothing_is_known_from_one_reading() {
    let first = measured(|_, done| Completed::Total(done))[0];
    assert_eq!((first.job, first.arrivals, first.completions, first.wait_p95_seconds), (None, None, None, None));
}

#[test]
fn job_time_arrivals_and_waits_follow_from_any_counter() {
    type Counter = fn(f64, f64) -> Completed;
    let counters: [(&str, Counter); 5] = [
        ("a total", |_, done| Completed::Total(done)),
        ("the last minute's", |_, _| Completed::LastMinute(600.0)),
        ("one that moves every 10 s", |_, done| Completed::Total(done - done % 100.0)),
        ("one that is reset", |_, done| Completed::Total(done % 3000.0)),
        ("one that takes in a worker's past", |at, done| Completed::Total(done + if at > 700.0 { 1e6 } else { 0.0 })),
    ];
    for (why, counter) in counters {
        let all = measured(counter);
        for found in &all[24..] {
            assert_near(found.measured_job_seconds(), 4.0, 0.05, why);
            assert_near(found.arrivals, 10.0, 0.1, why);
        }
        assert_near(all.last().unwrap().wait_p95_seconds, 30.0, 0.2, why);
    }
}

#[test]
fn a_counter_that_moves_once_a_minute_leaves_the_job_time_alone() {
    for found in &measured(|_, done| Completed::Total(done - done % 600.0))[12..] {
        assert_near(found.measured_job_seconds(), 4.0, 0.01, "steps");
    }
}

#[test]
fn a_change_of_job_time_shows_within_half_a_minute() {
    let all = measured(|at, done| Completed::Total(if at < 600.0 { done } else { 6000.0 + (at - 600.0) * 2.0 }));
    assert_near(all[120].measured_job_seconds(), 4.0, 0.01, "before");
    assert_near(all[126].measured_job_seconds(), 20.0, 0.1, "after");
}

#[test]
fn the_stores_own_durations_stand_in_and_outlive_an_idle_spell() {
    let all = estimates((0..600).step_by(5).chain([90_000, 90_005]), |at| Reading {
        worked_seconds: Some(at.min(100.0) * 0.3),
        ..busy(0.0, 0.0, Completed::Total(at.min(100.0)))
    });
    assert_near(all.last().unwrap().measured_job_seconds(), 0.3, 0.01, "recorded");
}

#[test]
fn what_the_fleet_gets_done_outweighs_the_stores_durations() {
    let all = estimates((0..120).step_by(2), |_| Reading {
        worked_seconds: Some(600.0 * 507.0),
        ..busy(300.0, 40.0, Completed::LastMinute(600.0))
    });
    assert_near(all[5].measured_job_seconds(), 4.0, 0.01, "time spent deferred");
}

#[test]
fn cancelled_rows_are_neither_work_nor_arrivals() {
    let all = estimates((0..400).step_by(2), |at| {
        let cancelled = if (200.7..260.7).contains(&at) { 20_000.0 } else { 0.0 };
        busy(if at < 200.7 { 20_000.0 } else { 0.0 }, 40.0, Completed::LastMinute(600.0 + cancelled))
    });
    for found in &all[50..] {
        assert_near(found.measured_job_seconds(), 4.0, 0.1, "job time");
        assert_near(found.arrivals, 10.0, 0.15, "arrivals");
    }
}

#[test]
fn rows_that_are_pruned_within_the_minute_leave_the_job_time_alone() {
    // Every 30 s, all that finished over 10 s ago go.
    let all = estimates((0..600).step_by(2), |at| Reading {
        oldest_ready_seconds: Some(50.0),
        ..busy(500.0, 40.0, Completed::LastMinute(100.0 + at % 30.0 * 10.0))
    });
    all[45..].iter().for_each(|found| assert_near(found.measured_job_seconds(), 4.0, 0.15, "pruned"));
}

#[test]
fn a_gap_is_no_job_time_and_leaves_no_load() {
    let reading = |at: f64| {
        if at < 600.0 { busy(0.0, 400.0, Completed::Total(at * 100.0)) } else { busy(1.0, 0.0, Completed::Total(6e4)) }
    };
    let last = estimates((0..600).step_by(2).chain([4200, 4202]), reading).pop().unwrap();
    assert_near(last.measured_job_seconds(), 4.0, 0.01, "kept");
    assert_eq!(last.arrivals, Some(0.0));
}

#[test]
fn a_backlog_that_is_found_waiting_is_as_old_as_the_store_says_or_else_a_lower_bound() {
    let found = |oldest| {
        let reading =
            |at: f64| Reading { oldest_ready_seconds: oldest, ..busy(3000.0, 40.0, Completed::Total(at * 10.0)) };
        estimates((0..20).step_by(2), reading).pop().unwrap()
    };
    assert_near(found(Some(300.0)).wait_p95_seconds, 295.0, 0.03, "dated");
    assert_eq!([found(Some(300.0)).wait_bound(), found(None).wait_bound()], [Bound::Estimate, Bound::AtLeast]);
}

#[test]
fn the_p95_covers_three_minutes_and_the_rate_follows_a_fall() {
    let all = estimates((0..700).step_by(2), |at| match at {
        ..300.0 => busy(1000.0, 40.0, Completed::Total(at * 10.0)),
        ..400.0 => busy(1000.0 - (at - 300.0) * 9.0, 40.0, Completed::Total(at * 10.0)),
        _ => busy(0.0, 4.0, Completed::Total(4136.0 + at - 400.0)),
    });
    assert_near(all[145].wait_p95_seconds, 100.0, 0.05, "while jobs wait");
    assert_near(all[160].arrivals, 1.0, 0.01, "20 s after the fall");
    assert!(all[295].wait_p95_seconds < Some(1.0), "{:?}", all[295]);
}

#[test]
fn a_restart_with_saved_state_keeps_the_job_time_and_the_age_of_an_undated_backlog() {
    let (policy, platform) = (Policy::default(), Platform::default());
    let reading = |at: u32| Reading {
        ready: 900.0,
        running: Some(4.0),
        completed: Some(Completed::Total(2.0 * f64::from(at))),
        ..Reading::default()
    };
    let conditions = Conditions { policy: &policy, platform: &platform, throttled: false };
    let (mut old, mut new) = (Estimator::default(), Estimator::default());
    for at in (0..=300).step_by(2) {
        old.observe(at.into(), &reading(at), conditions);
    }
    new.recall(&old.remember(&policy, 1.8e9).unwrap(), 0.0, 1.8e9 + 302.0);
    new.observe(0.0, &reading(302), conditions);
    let figures = |estimator: &Estimator| {
        let estimate = estimator.estimate(&policy);
        [estimate.measured_job_seconds(), estimate.oldest_wait_seconds].map(|figure| figure.map(|it| it.round() as u32))
    };
    assert_eq!([figures(&old), figures(&new)], [[Some(2), Some(300)]; 2]);
}
