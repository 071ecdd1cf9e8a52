//! A replica that starts while a fleet is being throttled has learned no rate yet, and must not flood that fleet.

use super::{Observation, Policy};
use crate::model::Completed;

/// A throttle within this many seconds of the first reading shows one that began before it.
const FIRST_WINDOW: f64 = 60.0;
/// Seconds without a throttle that end the hold: after stray ones, and after throttles of `SUSTAINED` seconds.
const QUIET_AFTER_STRAY: f64 = 25.0;
const QUIET_AFTER_SUSTAINED: f64 = 75.0;
const SUSTAINED: f64 = 15.0;

#[derive(Clone, Copy, Debug, Default)]
pub enum ThrottleHold {
    #[default]
    Unread,
    /// It found these slots at work, at this time.
    Watching(f64, f64),
    Holding {
        slots: f64,
        first: f64,
        last_end: f64,
    },
    Settled,
}

impl ThrottleHold {
    pub fn observe(&mut self, observation: Observation<'_>, policy: &Policy, has_learned: bool) {
        let Observation { now, reading, throttled_seconds, .. } = observation;
        let (running, end) = (reading.running.unwrap_or(0.0), throttled_seconds.map(|seconds| now + seconds));
        if matches!(self, Self::Unread) {
            let slots = running.max(reading.ready_workers.map_or(0.0, f64::from) * policy.concurrency.as_f64());
            let (Completed::Total(done) | Completed::LastMinute(done)) =
                reading.completed.unwrap_or(Completed::Total(0.0));
            let at_work = end.is_some() || running > 0.0 && done > running;
            *self = if at_work && slots > 0.0 && reading.waiting() > 0.0 {
                Self::Watching(slots, now)
            } else {
                Self::Settled
            };
        }
        *self = match (*self, end) {
            _ if has_learned => Self::Settled,
            (Self::Watching(_, since), _) if now - since > FIRST_WINDOW => Self::Settled,
            (Self::Watching(slots, _), Some(last_end)) => {
                Self::Holding { slots: slots.max(running), first: now, last_end }
            }
            (Self::Holding { slots, first, .. }, Some(last_end)) => Self::Holding { slots, first, last_end },
            (Self::Holding { first, last_end, .. }, None)
                if now - last_end
                    > if last_end - first < SUSTAINED { QUIET_AFTER_STRAY } else { QUIET_AFTER_SUSTAINED } =>
            {
                Self::Settled
            }
            (same, _) => same,
        };
    }

    /// The slots to stay within.
    pub fn slots(self) -> Option<f64> {
        if let Self::Holding { slots, .. } = self { Some(slots) } else { None }
    }
}

#[test]
fn only_a_fleet_found_at_work_under_throttles_is_held_and_only_while_they_last() {
    use crate::model::Reading;
    let held = |running: f64, throttled: fn(u32) -> bool| {
        let mut throttle_hold = ThrottleHold::default();
        let completed = Some(Completed::Total(running * 100.0));
        let reading = Reading { ready: 5000.0, running: Some(running), completed, ..Reading::default() };
        let seconds = (0..300).filter(|second| {
            let throttled_seconds = throttled(*second).then_some(1.0);
            let observation =
                Observation { now: (*second).into(), reading: &reading, throttled_seconds, capped: false };
            throttle_hold.observe(observation, &Policy::default(), *second >= 200);
            throttle_hold.slots() == Some(running)
        });
        seconds.count()
    };
    assert_eq!([held(15.0, |_| true), held(15.0, |at| at % 60 >= 20), held(15.0, |at| at == 0)], [200, 180, 27]);
    assert_eq!([held(15.0, |_| false), held(15.0, |at| at > 100), held(0.0, |_| true)], [0, 0, 0]);
}
