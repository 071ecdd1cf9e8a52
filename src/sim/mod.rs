//! A model of arrivals, workers, a provider and a platform. Deterministic, on a clock of its own.

mod arrivals;
mod chart;
mod fleet;
mod hindsight;
mod incidents;
mod jobs;
mod outcome;
mod platform;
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

pub use arrivals::span;
pub use chart::svg;
pub use outcome::Outcome;
pub use platform::Scaler;
pub use run::{Run, compare};
pub use scenario::{BUILT_IN, Scenario};
pub use signal::Signal;
pub use world::World;

/// The model's time. Whole numbers keep runs identical from machine to machine.
pub type Millis = u64;

pub fn seconds(time: Millis) -> f64 {
    time as f64 / 1000.0
}

fn millis(seconds: f64) -> Millis {
    (seconds * 1000.0).round() as Millis
}
