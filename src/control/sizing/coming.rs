//! The slots that have been asked for and are still starting.

use std::collections::VecDeque;

/// The HPA's defaults: it acts this often, ignores a change within this part, and at most doubles or adds four.
pub(super) const PLATFORM_PERIOD: f64 = 15.0;
const TOLERANCE: f64 = 0.1;
const LEAST_GROWTH: f64 = 4.0;
/// Asks closer together than this many seconds are kept as one.
const STEP: f64 = 4.0;

#[derive(Clone, Debug, Default)]
pub(super) struct Coming {
    /// Times, and the slots that the platform will have granted.
    asks: VecDeque<(f64, f64)>,
    /// The last of those that must have started by now.
    pub started: f64,
}

impl Coming {
    /// The most of the slots asked for at least `seconds` ago.
    fn granted(&self, now: f64, seconds: f64, present: f64) -> f64 {
        self.asks.iter().filter(|(at, _)| now - at >= seconds).fold(present, |most, (_, slots)| most.max(*slots))
    }

    /// The most that the platform could grant at its next look.
    pub fn next_step(&self, now: f64, present: f64, per_worker: f64) -> f64 {
        grown(self.granted(now, PLATFORM_PERIOD - STEP, present), per_worker)
    }

    pub fn ask(&mut self, now: f64, slots: f64, present: f64, per_worker: f64) {
        let before = self.granted(now, PLATFORM_PERIOD, present);
        let slots = slots.min(grown(before, per_worker));
        let slots = if slots < before * (1.0 + TOLERANCE) { slots.min(before) } else { slots };
        match self.asks.back_mut().filter(|(at, _)| now - at < STEP) {
            Some((_, last)) => *last = slots,
            None => self.asks.push_back((now, slots)),
        }
    }

    /// The least that was asked for throughout the platform's last period, which it has therefore seen.
    pub fn seen(&self, now: f64) -> Option<f64> {
        let from = self.asks.iter().rposition(|(at, _)| now - at >= PLATFORM_PERIOD - STEP)?;
        self.asks.range(from..).map(|(_, slots)| *slots).reduce(f64::min)
    }

    /// The slot-seconds within one `startup`, and the slots at its end.
    pub fn within(&mut self, now: f64, startup: f64, present: f64) -> (f64, f64) {
        let over = |(at, _): &mut (f64, f64)| !(0.0..=startup + PLATFORM_PERIOD).contains(&(now - *at));
        while let Some((_, slots)) = self.asks.pop_front_if(over) {
            self.started = slots;
        }
        let (mut slot_seconds, mut slots, mut from) = (0.0, present, now);
        for (at, asked) in &self.asks {
            let up = (at + startup + PLATFORM_PERIOD / 2.0).clamp(from, now + startup);
            slot_seconds += slots * (up - from);
            (from, slots) = (up, slots.max(*asked));
        }
        (slot_seconds + slots * (now + startup - from), slots)
    }
}

fn grown(slots: f64, per_worker: f64) -> f64 {
    (2.0 * slots).max(slots + LEAST_GROWTH * per_worker)
}
