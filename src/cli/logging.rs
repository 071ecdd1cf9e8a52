//! Logs, on standard error.

use std::io::{self, IsTerminal};

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Args)]
#[group(id = "logging")]
pub struct Options {
    /// How log lines are written
    #[arg(long, env = "JOBWEIR_LOG_FORMAT", default_value = "text", ignore_case = true)]
    log_format: Format,
    /// off, error, warn, info or debug
    #[arg(long, env = "JOBWEIR_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: LevelFilter,
}

impl Options {
    pub fn install(&self) {
        // Only our own events: a driver's debug output can hold credentials.
        let ours = Targets::new().with_target("jobweir", self.log_level);
        let layer = fmt::layer().with_writer(io::stderr).with_target(false);
        let layer = match self.log_format {
            Format::Text => layer.with_ansi(io::stderr().is_terminal()).boxed(),
            Format::Json => layer.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(layer).with(ours).init();
    }
}

/// For a command whose standard output is its result.
pub fn warnings_only() {
    Options { log_format: Format::Text, log_level: LevelFilter::WARN }.install();
}
