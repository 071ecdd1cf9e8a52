//! `remainingKey`, and the signs that it names a count of the units used.

use parking_lot::Mutex;

use super::limiters::counter::Counter;
use crate::{
    config::Limiter,
    model::ReadError,
    sources::redis::client::{Batch, Redis},
};

/// Two readings of one expiry differ by less than this many seconds.
const SAME_EXPIRY: f64 = 0.3;
const RISES_PER_FALL: u64 = 4;

#[derive(Default)]
pub struct Remaining(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    /// The number, and when the key was to expire.
    last: Option<(f64, f64)>,
    /// Within a window. What is left falls, but for a write that comes late; what is used rises, but for a refund.
    rises: u64,
    falls: u64,
}

impl Remaining {
    /// `Err` completes "remainingKey KEY".
    pub async fn read(&self, store: &Redis, key: &str) -> Result<Result<f64, String>, ReadError> {
        let (now, mut batch) = (store.time().await?.seconds, Batch::default());
        let counter = Counter::ask(&mut batch, key);
        let (units, lasts) = counter.read(&store.send(batch).await?)?;
        if let Some(limiter) = Limiter::resembled_by(key, "string") {
            let name = limiter.name();
            return Ok(Err(format!("counts the units used, as a usedKey does: write limiter: {name}, and key")));
        }
        let Some(units) = units else { return Ok(Err("is missing".to_owned())) };
        let seen = &mut *self.0.lock();
        let this = lasts.map(|seconds| (units, now + seconds));
        if let Some(((before, _), _)) = seen.last.zip(this).filter(|(last, this)| (last.1 - this.1).abs() < SAME_EXPIRY)
        {
            seen.rises += u64::from(units > before);
            seen.falls += u64::from(units < before);
        }
        seen.last = this;
        if seen.rises > RISES_PER_FALL * seen.falls {
            return Ok(Err(
                "rises within its window, as a count of the units used does: write usedKey in its place".to_owned()
            ));
        }
        // Limiters that count down may pass zero.
        Ok(Ok(units.max(0.0)))
    }
}
