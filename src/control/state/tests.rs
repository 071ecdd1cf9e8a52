use super::*;
use crate::model::Completed;

const FOR_EVER: f64 = f64::INFINITY;

fn step(state: &mut State, now: f64, sample: Result<Reading, Cause>) {
    match sample {
        Ok(reading) => drop(state.step(Arc::new(reading), now, Context::of(&Policy::default()))),
        Err(cause) => state.fail(ReadError::new(cause, "it failed"), now),
    }
}

fn ready(ready: f64) -> Reading {
    Reading { ready, ..Reading::default() }
}

fn seen(state: &State, now: f64, within: f64) -> Result<(f64, bool), Cause> {
    let found = state.at(now, within, 30.0).map_err(|error| error.cause)?;
    Ok((found.decided.reading.ready, found.failure.is_some()))
}

#[test]
fn a_failed_read_leaves_the_last_reading_for_a_while_and_is_never_zero() {
    let mut state = State::default();
    assert_eq!(seen(&state, 0.0, FOR_EVER), Err(Cause::Timeout));
    step(&mut state, 1.0, Ok(ready(9.0)));
    step(&mut state, 2.0, Err(Cause::Locked));
    assert_eq!([31.0, 31.1].map(|now| seen(&state, now, FOR_EVER)), [Ok((9.0, true)), Err(Cause::Locked)]);
    step(&mut state, 40.0, Ok(ready(3.0)));
    assert_eq!(seen(&state, 40.0, FOR_EVER), Ok((3.0, false)));
}

#[test]
fn a_reading_that_is_not_renewed_in_time_is_stale() {
    let mut state = State::default();
    step(&mut state, 0.0, Ok(ready(9.0)));
    let answers = [4.0, 6.0, 31.0].map(|now| seen(&state, now, 5.0));
    assert_eq!(answers, [Ok((9.0, false)), Ok((9.0, true)), Err(Cause::Timeout)]);
}

#[test]
fn a_throttle_ends_while_reads_fail() {
    let mut state = State::default();
    step(&mut state, 0.0, Ok(Reading { throttled_seconds: Some(6.0), ..ready(50.0) }));
    step(&mut state, 1.0, Err(Cause::Unreachable));
    let left = |now| {
        let latest = state.at(now, FOR_EVER, 30.0).unwrap();
        latest.decided.revised(&Policy::default(), Vec::new(), latest.age).reading.throttled_seconds
    };
    assert_eq!([left(2.0), left(20.0)], [Some(4.0), None]);
}

#[test]
fn a_successor_keeps_the_rates_and_not_the_reading() {
    let mut state = State::default();
    let finished = |now: f64| Ok::<_, Cause>(Reading { completed: Some(Completed::Total(now * 3.0)), ..ready(9.0) });
    for now in [0.0, 5.0, 10.0] {
        step(&mut state, now, finished(now));
    }
    let mut next = state.successor();
    assert!(seen(&next, 10.0, FOR_EVER).is_err());
    step(&mut next, 15.0, finished(15.0));
    let estimate = next.decided.unwrap().estimate;
    assert_eq!((estimate.rate_seconds, estimate.completions), (Some(15.0), Some(3.0)));
}
