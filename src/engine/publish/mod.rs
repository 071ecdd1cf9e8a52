//! The latest of everything, for whoever asks. Samples come in through a `Feed`; asking changes no estimate.

mod feed;
mod fleet;
mod group;
mod health;
mod journal;
mod json;
mod keeping;
mod ledger;
mod owners;
mod status;
#[cfg(test)]
mod tests;
mod timeline;

use std::sync::LazyLock;

pub use feed::{Divisor, Feed};
pub use fleet::FleetReport;
pub use group::{Group, LiveFeed};
pub use health::HealthReport;
pub use journal::{Change, Journal};
pub use json::{DecisionJson, FailureJson, Number, ReadingJson, VerdictJson};
pub use ledger::{Admitted, Verdict};
pub use owners::Owners;
use parking_lot::Mutex;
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

/// The Unix time at which that clock stood at zero. It moves only if the system's clock is set.
fn epoch() -> f64 {
    static EPOCH: Mutex<f64> = Mutex::new(0.0);
    let (mut known, found) = (EPOCH.lock(), crate::model::unix_seconds() - now());
    if (*known - found).abs() > 1.0 {
        *known = found;
    }
    *known
}
