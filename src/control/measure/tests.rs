use super::*;

/// Forty slots, always busy with jobs of 4 s, and `counter` as what the store shows of the `done` ones at a time.
fn measured(counter: impl Fn(f64, f64) -> Completed) -> Vec<Measured> {
    let mut meter = Meter::default();
    let step = |at: u32| {
        let at = f64::from(at);
        let reading = Reading {
            ready: 300.0,
            running: Some(40.0),
            completed: Some(counter(at, at * 10.0)),
            ..Reading::default()
        };
        meter.observe(at, &reading, 40.0, None);
        meter.measured()
    };
    (0..1200).step_by(5).map(step).collect()
}

fn assert_near(found: Option<f64>, truth: f64, part: f64, why: &str) {
    assert!(found.is_some_and(|found| (found / truth - 1.0).abs() <= part), "{why}: {found:?}, not {truth}");
}

#[test]
fn nothing_is_known_from_one_reading() {
    assert_eq!(measured(|_, done| Completed::Total(done))[0], Measured::default());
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
            assert_near(found.job_seconds, 4.0, 0.05, why);
            assert_near(found.arrivals_per_second, 10.0, 0.1, why);
        }
        assert_near(all.last().unwrap().wait_p95_seconds, 30.0, 0.2, why);
    }
}

#[test]
fn a_counter_that_moves_once_a_minute_leaves_the_job_time_alone() {
    for found in &measured(|_, done| Completed::Total(done - done % 600.0))[12..] {
        assert_near(found.job_seconds, 4.0, 0.01, "steps");
    }
}

#[test]
fn a_change_of_job_time_shows_within_half_a_minute() {
    let all = measured(|at, done| Completed::Total(if at < 600.0 { done } else { 6000.0 + (at - 600.0) * 2.0 }));
    assert_near(all[120].job_seconds, 4.0, 0.01, "before");
    assert_near(all[126].job_seconds, 20.0, 0.1, "after");
}

#[test]
fn the_stores_own_durations_come_first_and_outlive_an_idle_spell() {
    let mut meter = Meter::default();
    for at in (0..600).step_by(5).chain([90_000, 90_005]).map(f64::from) {
        let done = at.min(100.0);
        let (completed, worked_seconds) = (Some(Completed::Total(done)), Some(done * 0.3));
        meter.observe(at, &Reading { running: Some(0.0), completed, worked_seconds, ..Reading::default() }, 0.0, None);
    }
    assert_near(meter.measured().job_seconds, 0.3, 0.01, "reported");
    assert_near(meter.job_seconds(Some(9.0)), 0.3, 0.01, "to size by");
}
