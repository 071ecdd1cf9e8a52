use super::*;
use crate::{control::rates, model::Completed};

const FOR_EVER: f64 = f64::INFINITY;

fn step(tracker: &mut Tracker, now: f64, sample: Result<Reading, Cause>) {
    let context = Context { policy: &Policy::default(), allowances: &[], learns: false, workers: Workers::Store };
    match sample {
        Ok(reading) => drop(tracker.step(Arc::new(reading), now, context)),
        Err(cause) => tracker.fail(ReadError::new(cause, "it failed"), now),
    }
}

fn ready(ready: f64) -> Reading {
    Reading { ready, ..Reading::default() }
}

fn seen(tracker: &Tracker, now: f64, within: f64) -> Result<(f64, bool), Cause> {
    let found = tracker.at(now, within, 30.0, &Policy::default()).map_err(|error| error.cause)?;
    Ok((found.reading.ready, found.failure.is_some()))
}

#[test]
fn a_failed_read_leaves_the_last_reading_for_a_while_and_is_never_zero() {
    let mut tracker = Tracker::default();
    assert_eq!(seen(&tracker, 0.0, FOR_EVER), Err(Cause::Timeout));
    step(&mut tracker, 1.0, Ok(ready(9.0)));
    step(&mut tracker, 2.0, Err(Cause::Locked));
    assert_eq!([31.0, 31.1].map(|now| seen(&tracker, now, FOR_EVER)), [Ok((9.0, true)), Err(Cause::Locked)]);
    step(&mut tracker, 40.0, Ok(ready(3.0)));
    assert_eq!(seen(&tracker, 40.0, FOR_EVER), Ok((3.0, false)));
}

#[test]
fn a_reading_that_is_not_renewed_in_time_is_stale() {
    let mut tracker = Tracker::default();
    step(&mut tracker, 0.0, Ok(ready(9.0)));
    let answers = [4.0, 6.0, 31.0].map(|now| seen(&tracker, now, 5.0));
    assert_eq!(answers, [Ok((9.0, false)), Ok((9.0, true)), Err(Cause::Timeout)]);
}

#[test]
fn a_throttle_ends_while_reads_fail() {
    let mut tracker = Tracker::default();
    step(&mut tracker, 0.0, Ok(Reading { throttled_seconds: Some(6.0), ..ready(50.0) }));
    step(&mut tracker, 1.0, Err(Cause::Unreachable));
    let left = |now| tracker.at(now, FOR_EVER, 30.0, &Policy::default()).unwrap().reading.throttled_seconds;
    assert_eq!([left(2.0), left(20.0)], [Some(4.0), None]);
}

#[test]
fn a_successor_keeps_the_rates_and_not_the_reading() {
    let mut tracker = Tracker::default();
    let finished = |now: f64| Ok::<_, Cause>(Reading { completed: Some(Completed::Total(now * 3.0)), ..ready(9.0) });
    for now in [0.0, 5.0, 10.0] {
        step(&mut tracker, now, finished(now));
    }
    let mut next = tracker.successor();
    assert!(seen(&next, 10.0, FOR_EVER).is_err());
    step(&mut next, 15.0, finished(15.0));
    let (policy, last) = (Policy::default(), finished(15.0).unwrap());
    let point = sample_of(&policy, Inputs::of(&last), &decide(&policy, Inputs::of(&last)), Workers::Store, 15.0);
    let measured = rates(&next.history.until(point));
    assert_eq!((measured.seconds, measured.completions), (Some(15.0), Some(3.0)));
}
