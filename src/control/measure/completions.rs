//! Turns either form of a completion count into the jobs that finished between two readings.

use std::collections::VecDeque;

use crate::model::Completed;

const MINUTE: f64 = 60.0;

#[derive(Clone, Debug, Default)]
pub(super) struct Completions {
    last: Option<Completed>,
    /// For a count of the last minute: times, and the running total that it implies.
    totals: VecDeque<(f64, f64)>,
}

impl Completions {
    /// `None` at first, and where a total was reset.
    pub fn since_last(&mut self, now: f64, completed: Option<Completed>) -> Option<f64> {
        let last = std::mem::replace(&mut self.last, completed);
        match (last, completed?) {
            (Some(Completed::Total(before)), Completed::Total(total)) => {
                Some(total - before).filter(|jobs| *jobs >= 0.0)
            }
            (Some(Completed::LastMinute(_)), Completed::LastMinute(count)) => {
                while self.totals.get(1).is_some_and(|(at, _)| *at <= now - MINUTE) {
                    self.totals.pop_front();
                }
                let (&(from, first), &(latest, before)) = (self.totals.front()?, self.totals.back()?);
                let a_minute_ago = match self.totals.get(1) {
                    Some((to, second)) => first + (second - first) * ((now - MINUTE - from) / (to - from)).max(0.0),
                    None => first + count / MINUTE * (now - MINUTE - latest).max(0.0),
                };
                let total = before.max(a_minute_ago + count);
                self.totals.push_back((now, total));
                Some(total - before)
            }
            (_, Completed::LastMinute(count)) => {
                self.totals = [(now - MINUTE, 0.0), (now, count)].into();
                None
            }
            (_, Completed::Total(_)) => None,
        }
    }
}
