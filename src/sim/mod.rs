//! A model of arrivals, workers, a provider and a platform. Deterministic, on a clock of its own.

mod arrivals;
mod chart;
mod fleet;
mod hindsight;
mod incidents;
mod jobs;
mod outcome;
mod platform;
mod play;
mod provider;
mod recording;
mod run;
mod scenario;
mod signal;
#[cfg(test)]
mod tests;
mod trace;
mod view;
mod worker;
mod world;

pub use arrivals::{Arrival, MOST_JOBS, span};
pub use chart::svg;
pub use hindsight::best_fixed;
pub use jobs::LARGEST_TRACE;
pub use outcome::Outcome;
use platform::Scaler;
pub use play::play;
pub use recording::workloads_in;
pub use run::{Run, compare};
pub use scenario::{BUILT_IN, Scenario};
pub use signal::Signal;
use world::World;

/// The model's time. Whole numbers keep runs identical from machine to machine.
pub type Millis = u64;

pub fn seconds(time: Millis) -> f64 {
    time as f64 / 1000.0
}

pub fn millis(seconds: f64) -> Millis {
    (seconds * 1000.0).round() as Millis
}
