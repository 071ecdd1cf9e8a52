//! The latest of everything, for whoever asks. Samples come in through a `Feed`; asking changes no estimate.

mod feed;
mod fleet;
mod group;
mod journal;
mod json;
mod ledger;
mod status;
#[cfg(test)]
mod tests;
mod timeline;

use std::sync::LazyLock;

pub use feed::{Divisor, Feed};
pub use fleet::FleetReport;
pub use group::{Group, LiveFeed};
pub use journal::Journal;
pub use json::{DecisionJson, FailureJson, Number, ReadingJson, VerdictJson};
pub use ledger::{Admitted, Verdict};
pub use status::{Status, StatusContext};
pub use timeline::{Period, Point, Series};
use tokio::time::Instant;

/// By then, KEDA has called a new replica for each of its triggers.
const FIRST_POLL_SECONDS: f64 = 35.0;

/// Seconds on the steady clock that states run on. It starts with the first workload.
fn now() -> f64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_secs_f64()
}
