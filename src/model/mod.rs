//! The types that every other folder shares: readings, units, errors, and how numbers are worded.

mod bounds;
mod error;
mod hosts;
mod limit;
mod problems;
mod reading;
mod units;
mod words;

use std::time::{SystemTime, UNIX_EPOCH};

pub use bounds::{Bound, Bounds};
pub use error::{Cause, ReadError};
pub use hosts::host_of;
pub use limit::Limit;
pub use problems::{Problems, quote, redact};
pub use reading::{Completed, Reading, Unverified};
pub use units::{Count, NonNegative, Positive, Rate, Target, ceil, floor};
pub use words::{Figure, grouped, hours, identifier, plural, rough, span};

pub fn unix_seconds() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

/// Property tests run the same cases every time.
#[cfg(test)]
pub fn seeded() -> proptest::prelude::ProptestConfig {
    use proptest::{prelude::ProptestConfig, test_runner::RngSeed};
    ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}
