//! The slots that the platform keeps whatever is asked now, because they were asked for within its scale-down window.
//!
//! Every answer is held for that long again. So a fleet that will clear its backlog within the window is not asked for
//! any more, and goes soon after its last job.

use std::collections::VecDeque;

/// The HPA's default window of 300 s, less a margin for late looks and for jobs that take longer than measured.
const HOLD: f64 = 240.0;
/// A fleet that falls under this part of what should be held shows a shorter window.
const KEPT: f64 = 0.7;
/// Seconds for which nothing is then counted on.
const DOUBTED: f64 = 21_600.0;

#[derive(Clone, Debug, Default)]
pub(super) struct Held {
    /// Until when, and how many. Later steps are lower.
    steps: VecDeque<(f64, f64)>,
    /// The most of those that were seen to be up.
    seen: f64,
    doubted_at: Option<f64>,
}

impl Held {
    /// The platform has seen an answer of `slots`.
    pub fn extend(&mut self, now: f64, slots: f64) {
        while self.steps.pop_back_if(|(_, held)| *held <= slots).is_some() {}
        self.steps.push_back((now + HOLD, slots));
    }

    pub fn slots(&self) -> f64 {
        self.steps.front().map_or(0.0, |(_, slots)| *slots)
    }

    /// Whether an answer below the fleet leaves it in place. `fleet` is `None` where a reading does not show its slots.
    pub fn lingers(&mut self, now: f64, fleet: Option<f64>) -> bool {
        while self.steps.pop_front_if(|(until, _)| !(now..=now + HOLD).contains(until)).is_some() {}
        self.seen = self.seen.max(fleet.unwrap_or(0.0)).min(self.slots());
        if fleet.is_some_and(|slots| slots < KEPT * self.seen) {
            self.doubted_at = Some(now);
        }
        self.doubted_at.is_none_or(|at| now - at > DOUBTED)
    }

    /// The slots to ask for so that `work` slot-seconds get done in the `seconds` after `from`, where at most `present`
    /// are held. With 10 held for 60 s of 100, 800 slot-seconds take 5, and 600 take none.
    pub fn top_up(&self, mut work: f64, from: f64, seconds: f64, present: f64) -> f64 {
        let (mut at, end, mut least) = (from, from + seconds, work / seconds);
        for (until, slots) in self.steps.iter().filter(|(until, _)| *until > from) {
            work -= slots.min(present) * (until.min(end) - at);
            at = *until;
            if work <= 0.0 {
                return 0.0;
            } else if at >= end {
                break;
            }
            least = least.min(work / (end - at));
        }
        least
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ten_slots_until_60() -> Held {
        let mut held = Held::default();
        held.extend(60.0 - HOLD, 10.0);
        held
    }

    #[test]
    fn only_the_work_that_outlasts_the_hold_is_asked_for() {
        let ask = |work, present| ten_slots_until_60().top_up(work, 0.0, 100.0, present);
        let asks = [ask(600.0, 10.0), ask(800.0, 10.0), ask(2000.0, 10.0), ask(800.0, 0.0)];
        assert_eq!(asks.map(|slots| slots.round() as u32), [0, 5, 20, 8]);
    }

    #[test]
    fn a_fleet_that_shrinks_within_the_window_ends_the_trust_in_it() {
        let (mut kept, mut cut) = (ten_slots_until_60(), ten_slots_until_60());
        assert!(kept.lingers(0.0, Some(10.0)) && kept.lingers(61.0, Some(1.0)));
        assert!(cut.lingers(0.0, Some(10.0)) && !cut.lingers(30.0, Some(1.0)) && !cut.lingers(3600.0, None));
    }
}
