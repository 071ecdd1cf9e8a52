//! What a standby or a replica says of its own lag.

use std::time::Duration;

use tokio::time::Instant;

use crate::model::{Cause, ReadError};

/// What was read is real, but old.
#[derive(Clone, Debug)]
pub struct Behind {
    /// When the store last had all that its primary had, if that is known.
    pub since: Option<Instant>,
    /// It holds no figure, so that it is logged once.
    pub error: ReadError,
}

impl Behind {
    pub fn new(age: Option<Duration>, why: &str) -> Self {
        let since = age.and_then(|age| Instant::now().checked_sub(age));
        Self { since, error: ReadError::new(Cause::Lagging, why) }
    }

    pub fn seconds(&self) -> Option<f64> {
        self.since.map(|since| since.elapsed().as_secs_f64())
    }
}

#[derive(Clone, Debug, Default)]
pub enum Lag {
    /// A primary, or a copy that keeps up.
    #[default]
    None,
    /// Or a copy that will not say.
    Behind(Behind),
}
