//! The commands.

mod check;
mod demo;
mod discover;
mod drive;
mod explain;
#[cfg(any(test, fuzzing))]
#[allow(clippy::missing_panics_doc, reason = "a panic is what it looks for")]
pub mod fuzz;
mod logging;
mod manifests;
mod migrate;
mod progress;
mod recommended;
mod reload;
mod replay;
mod report;
mod serve;
mod simulate;
mod startup;
mod text;
mod tuning;
mod yaml;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::{Args, Parser, Subcommand, builder::BoolishValueParser};

use crate::{
    config::Sources,
    engine::{
        catalog,
        catalog::Catalog,
        service::{Service, Tuning},
    },
    model::{Positive, Problems, quote, redact},
};

/// A KEDA external scaler that reports the backlog that more workers could fix.
#[derive(Parser)]
#[command(name = "jobweir", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Answer KEDA over gRPC
    Serve(serve::Options),
    /// Size the Azure VM scale sets of the config, where there is no KEDA
    Drive(drive::Options),
    /// Read a queue once, and show how the number comes about
    Explain(explain::Options),
    /// Validate the config and manifests, connect, and warn of likely mistakes
    Check(check::Options),
    /// List the queues in the connections, with the keys that read them
    Discover(discover::command::Options),
    /// Print manifests with their built-in Postgres and Redis triggers moved to jobweir
    Migrate(migrate::command::Options),
    /// Show what jobs waited, and what each way of scaling would have cost
    Report(report::Options),
    /// Scale made-up jobs beside KEDA's own trigger; needs no database
    Demo(demo::Options),
    /// Replay traffic through a model, and compare jobweir with other signals
    Simulate(simulate::Options),
    /// Read the lines of explain --watch --json on standard input, and print what other keys would decide
    Replay(replay::Options),
}

#[derive(Args)]
struct ConfigOptions {
    /// A YAML or TOML file of connections and workloads
    #[arg(long, env = "JOBWEIR_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The config as YAML text, in place of a file
    #[arg(long, env = "JOBWEIR_CONFIG_YAML", value_name = "TEXT", hide_env_values = true, allow_hyphen_values = true)]
    config_yaml: Option<String>,
    /// A Postgres or Redis URL; defines the connection `default`. Several are named `redis`, `postgres`, `redis-2` and so on
    #[arg(long, env = "JOBWEIR_CONNECTION", value_name = "URL", hide_env_values = true)]
    connection: Vec<String>,
    /// Let triggers send their own `query` to the connection `default`
    #[arg(long, env = "JOBWEIR_ALLOW_SQL", value_parser = BoolishValueParser::new())]
    allow_sql: bool,
    /// More tables that triggers may read on the connection `default`, with `*` for any text
    #[arg(long, env = "JOBWEIR_ALLOW_TABLES", value_name = "TABLES", value_delimiter = ',')]
    allow_tables: Vec<String>,
    /// Let triggers use `*` in the names of plain keys on the connection `default`
    #[arg(long, env = "JOBWEIR_ALLOW_KEY_PATTERNS", value_parser = BoolishValueParser::new())]
    allow_key_patterns: bool,
}

#[derive(Args)]
struct ManifestOptions {
    /// How long a job may wait to start. The manifests then get this target, and the scaling that suits it
    #[arg(long, env = "JOBWEIR_WAIT", value_name = "SECONDS", value_parser = seconds)]
    wait: Option<Positive>,
    /// Where KEDA reaches jobweir, for the manifests
    #[arg(long, env = "JOBWEIR_SCALER_ADDRESS", default_value = "jobweir.keda:9090", value_name = "HOST:PORT")]
    scaler_address: String,
}

fn seconds(text: &str) -> Result<Positive, &'static str> {
    crate::sim::span(text)
        .and_then(|seconds| seconds.to_string().parse().ok())
        .ok_or("write seconds, or a time such as 5min or 7d")
}

impl ConfigOptions {
    fn service(self) -> Result<Service, Failure> {
        Ok(Service::new(Catalog::load(&self.sources()).map_err(Failure::Input)?, Tuning::DEFAULT))
    }

    fn sources(self) -> Sources {
        Sources {
            file: self.config,
            yaml: self.config_yaml.map(Into::into),
            connections: self.connection.into_iter().map(Into::into).collect(),
            allow_sql: self.allow_sql,
            allow_tables: self.allow_tables,
            allow_key_patterns: self.allow_key_patterns,
        }
    }
}

enum Failure {
    /// The settings are wrong: exit status 2, as for a bad flag.
    Input(Problems),
    /// The settings are fine and the work failed: exit status 1.
    Runtime(String),
    /// Whoever read our output has gone, as `head` does.
    Closed,
}

impl Failure {
    fn input(problem: impl Into<String>) -> Self {
        Self::Input(problem.into().into())
    }

    fn runtime(error: impl std::fmt::Display) -> Self {
        Self::Runtime(error.to_string())
    }
}

impl From<catalog::Error> for Failure {
    fn from(error: catalog::Error) -> Self {
        match error {
            catalog::Error::Unavailable(_) | catalog::Error::Unread(_) => Self::runtime(error),
            other => Self::Input(other.into_problems()),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe { Self::Closed } else { Self::runtime(error) }
    }
}

/// Takes a leading argument that is no `KEY=VALUE` off the rest.
fn source_and_keys(arguments: &[String]) -> (Option<&str>, &[String]) {
    match arguments.split_first() {
        Some((first, rest)) if !first.contains('=') || std::path::Path::new(first).is_file() => (Some(first), rest),
        _ => (None, arguments),
    }
}

fn key_values(arguments: &[String]) -> Result<Vec<(&str, &str)>, Failure> {
    let mut pairs: Vec<(&str, &str)> = Vec::new();
    for argument in arguments {
        let pair = argument
            .split_once('=')
            .ok_or_else(|| Failure::input(format!("{} is not KEY=VALUE: see --help", quote(argument))))?;
        if pairs.iter().any(|(earlier, _)| *earlier == pair.0) {
            return Err(Failure::input(format!("{} is given twice: keep one", quote(pair.0))));
        }
        pairs.push(pair);
    }
    Ok(pairs)
}

/// `println!` would panic on a closed pipe.
fn print(text: impl std::fmt::Display) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

/// Runs the `jobweir` command with this process's arguments.
#[must_use]
pub fn run() -> ExitCode {
    let (message, status) = match Cli::try_parse().map(execute) {
        Ok(Ok(()) | Err(Failure::Closed)) => return ExitCode::SUCCESS,
        Ok(Err(Failure::Input(problems))) => (as_errors(&format!("{problems:#}")), 2),
        Ok(Err(Failure::Runtime(cause))) => (as_errors(&cause), 1),
        // clap quotes an argument that it did not expect, and that may be a URL with its password.
        Err(usage) if usage.use_stderr() => (redact(&usage.to_string()), 2),
        Err(help) => help.exit(),
    };
    let _ = writeln!(io::stderr(), "{message}");
    ExitCode::from(status)
}

fn as_errors(lines: &str) -> String {
    lines.lines().map(|line| format!("error: {line}")).collect::<Vec<_>>().join("\n")
}

fn execute(cli: Cli) -> Result<(), Failure> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        match cli.command {
            Command::Serve(options) => serve::run(options).await,
            Command::Drive(options) => drive::run(options).await,
            Command::Explain(options) => explain::run(options).await,
            Command::Check(options) => check::run(options).await,
            Command::Discover(options) => discover::command::run(options).await,
            Command::Migrate(options) => migrate::command::run(options).await,
            Command::Report(options) => report::run(options).await,
            Command::Simulate(options) => simulate::run(&options),
            Command::Replay(options) => replay::run(options).await,
            Command::Demo(options) => demo::run(options).await,
        }
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
