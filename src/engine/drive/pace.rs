//! When the next call to Azure may go.

use std::time::Duration;

use tokio::time::Instant;

/// One of Azure's limits on a scale set, kept on this side too.
pub struct Bucket {
    burst: f64,
    per_minute: f64,
    left: f64,
    at: Instant,
}

impl Bucket {
    pub fn new(burst: u8, per_minute: u8) -> Self {
        Self { burst: burst.into(), per_minute: per_minute.into(), left: burst.into(), at: Instant::now() }
    }

    pub fn left(&self) -> f64 {
        (self.left + self.at.elapsed().as_secs_f64() / 60.0 * self.per_minute).min(self.burst)
    }

    pub fn take(&mut self) -> bool {
        (self.left, self.at) = (self.left(), Instant::now());
        let allowed = self.left >= 1.0;
        self.left -= f64::from(allowed);
        allowed
    }
}

/// A pause that doubles with each failure in a row, from 2 s.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
    /// The latest failure, and when its pause ends.
    latest: Option<(String, Instant)>,
}

impl Backoff {
    pub fn is_over(&self) -> bool {
        self.latest.as_ref().is_none_or(|(_, until)| *until <= Instant::now())
    }

    /// The latest, until a success, or until nothing has called for another try in a while.
    pub fn problem(&self) -> Option<&String> {
        let (problem, until) = self.latest.as_ref()?;
        (until.elapsed() < Duration::from_mins(10)).then_some(problem)
    }

    pub fn has_failed(&self) -> bool {
        self.failures > 0
    }

    pub fn fail(&mut self, problem: String, longest: Duration) {
        self.failures = (self.failures + 1).min(8);
        self.latest = Some((problem, Instant::now() + Duration::from_secs(1 << self.failures).min(longest)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_bucket_gives_its_burst_and_then_its_rate() {
        let mut updates = Bucket::new(12, 4);
        assert_eq!((0..20).filter(|_| updates.take()).count(), 12);
        tokio::time::advance(Duration::from_secs(61)).await;
        assert_eq!((0..20).filter(|_| updates.take()).count(), 4);
    }
}
