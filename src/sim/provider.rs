//! The rate-limited service that jobs call, and what workers publish of its answers.

use super::{Millis, seconds};
use crate::control::Live;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limiter {
    None,
    FixedWindow,
    /// Starts full, and holds one period's units.
    TokenBucket,
}

#[derive(Clone, Debug)]
pub struct Provider {
    limiter: Limiter,
    units: f64,
    period: Millis,
    /// From then on there is no limit.
    pub lifted_at: Option<Millis>,
    /// The first call from then on is refused for no reason.
    pub stray_at: Option<Millis>,
    left: f64,
    last_call: Millis,
    blocked_until: Millis,
}

/// Retry-After is in whole seconds.
const SHORTEST_RETRY: Millis = 1000;

impl Provider {
    pub fn new(limiter: Limiter, units: f64, period: Millis) -> Self {
        Self {
            limiter,
            units,
            period: period.max(1),
            lifted_at: None,
            stray_at: None,
            left: units,
            last_call: 0,
            blocked_until: 0,
        }
    }

    /// Spends `cost`, or refuses with the time to try again: a 429 and its Retry-After.
    pub fn call(&mut self, now: Millis, cost: f64) -> Result<(), Millis> {
        let answer = self.answer(now, cost);
        self.last_call = now;
        answer.inspect_err(|until| self.blocked_until = self.blocked_until.max(*until))
    }

    fn answer(&mut self, now: Millis, cost: f64) -> Result<(), Millis> {
        if self.stray_at.take_if(|at| now >= *at).is_some() {
            return Err(now + SHORTEST_RETRY);
        }
        if self.lifted_at.is_some_and(|at| now >= at) {
            self.limiter = Limiter::None;
        }
        let per_milli = self.units / self.period as f64;
        let retry_at = match self.limiter {
            Limiter::None => return Ok(()),
            Limiter::FixedWindow => {
                if now / self.period != self.last_call / self.period {
                    self.left = self.units;
                }
                (now / self.period + 1) * self.period
            }
            Limiter::TokenBucket => {
                self.left = (self.left + (now - self.last_call) as f64 * per_milli).min(self.units);
                now + (((cost - self.left) / per_milli).ceil() as Millis)
                    .next_multiple_of(SHORTEST_RETRY)
                    .max(SHORTEST_RETRY)
            }
        };
        if self.left < cost {
            return Err(retry_at);
        }
        self.left -= cost;
        Ok(())
    }

    /// As workers would have it in Redis: the headers of the latest answer, and not the limiter's present truth.
    pub fn published(&self, now: Millis) -> Live {
        Live {
            remaining: (self.limiter != Limiter::None && now - self.last_call < self.period).then_some(self.left),
            throttled_seconds: (self.blocked_until > now).then(|| seconds(self.blocked_until - now)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_refills_at_its_end_and_a_bucket_all_the_time() {
        let calls = |limiter| {
            let mut provider = Provider::new(limiter, 2.0, 60_000);
            [0, 0, 0, 30_000, 60_000].map(|now| provider.call(now, 1.0))
        };
        assert_eq!(calls(Limiter::FixedWindow), [Ok(()), Ok(()), Err(60_000), Err(60_000), Ok(())]);
        assert_eq!(calls(Limiter::TokenBucket), [Ok(()), Ok(()), Err(30_000), Ok(()), Ok(())]);
    }
}
