//! The store's clock, which is the one that due times are compared on.
//!
//! `TIME` rides along with other commands now and then, so that a reading needs no round trip to learn it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use redis::cmd;
use tokio::time::Instant;

use super::{Batch, Redis, Replies, Slot};
use crate::model::ReadError;

const RENEWED_AFTER: Duration = Duration::from_secs(1);
/// Two clocks drift apart by some milliseconds in this time.
const TRUSTED_FOR: Duration = Duration::from_mins(5);
/// A command that took longer says too little of when it ran.
const LONGEST_TRIP: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub struct Time {
    /// Since 1970.
    pub seconds: f64,
    /// The ACL refuses `TIME`, so this is jobweir's own clock.
    pub refused: bool,
}

/// The time, and when it was asked for. Counting from then gives the time at which a command sent now will run.
#[derive(Default)]
pub(super) struct Clock(Mutex<Option<(Instant, Time)>>);

pub(super) struct Asked(Instant, Slot<(f64, f64)>);

impl Clock {
    pub fn ask_if_old(&self, batch: &mut Batch) -> Option<Asked> {
        self.0.lock().is_some_and(|(at, _)| at.elapsed() > RENEWED_AFTER).then(|| ask(batch))
    }

    pub fn set(&self, Asked(sent, slot): &Asked, replies: &Replies) -> Result<Time, ReadError> {
        let time = if replies.error_code(*slot) == Some("NOPERM") {
            let own = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
            Time { seconds: own.as_secs_f64() - sent.elapsed().as_secs_f64(), refused: true }
        } else {
            let (seconds, micros) = replies.get(*slot)?;
            Time { seconds: seconds + micros / 1e6, refused: false }
        };
        if sent.elapsed() < LONGEST_TRIP {
            *self.0.lock() = Some((*sent, time));
        }
        Ok(time)
    }
}

fn ask(batch: &mut Batch) -> Asked {
    Asked(Instant::now(), batch.add(&mut cmd("TIME")))
}

impl Redis {
    pub async fn time(&self) -> Result<Time, ReadError> {
        if let Some((at, time)) = self.clock.0.lock().filter(|(at, _)| at.elapsed() < TRUSTED_FOR) {
            return Ok(Time { seconds: time.seconds + at.elapsed().as_secs_f64(), ..time });
        }
        // Connected first, or the handshake would count as time that has passed since.
        self.in_time(self.client()).await?;
        let mut batch = Batch::default();
        let asked = ask(&mut batch);
        self.clock.set(&asked, &self.send(batch).await?)
    }
}
