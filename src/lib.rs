//! A KEDA external scaler that reports the backlog that more workers could fix.
//!
//! The product is the `jobweir` command; see the README. The library exposes only its entry point.
//! docs/architecture.md describes the nine folders, and the order in which they may import each other.

mod api;
mod cli;
mod config;
mod control;
mod engine;
mod model;
mod platforms;
mod sim;
mod sources;

#[cfg(fuzzing)]
#[doc(hidden)]
pub use cli::fuzz;
pub use cli::run;
