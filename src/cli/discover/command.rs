//! `jobweir discover`.

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use clap::{Args, builder::BoolishValueParser};

use crate::{
    cli::{AddressOption, ConfigOptions, Failure, discover, discover::output, print},
    model::quote,
    sources::queue::listing::Search,
};

#[derive(Args)]
#[allow(clippy::doc_markdown, reason = "these comments are the --help text")]
pub struct Options {
    #[command(flatten)]
    config: ConfigOptions,
    /// Print the queues as JSON
    #[arg(long, env = "JOBWEIR_JSON", value_parser = BoolishValueParser::new())]
    json: bool,
    /// Print a ScaledObject for each queue
    #[arg(long, env = "JOBWEIR_MANIFESTS", value_parser = BoolishValueParser::new())]
    manifests: bool,
    #[command(flatten)]
    address: AddressOption,
    /// Stop scanning a Redis database after this long
    #[arg(long, env = "JOBWEIR_SCAN_SECONDS", default_value_t = 120, value_name = "SECONDS")]
    scan_seconds: u16,
}

pub async fn run(options: Options) -> Result<(), Failure> {
    if options.json && options.manifests {
        return Err(Failure::input("--json and --manifests are both set: keep one"));
    }
    let service = options.config.service()?;
    let connections: Vec<_> = service.with_catalog(|catalog| catalog.connections().cloned().collect());
    if connections.is_empty() {
        return Err(Failure::input("there is no store to search: give --connection or --config"));
    }
    let (mut queues, mut notes, mut failures, mut complete) = (Vec::new(), Vec::new(), Vec::new(), true);
    let mut limiters = Vec::new();
    for (connection, (name, store)) in connections.iter().zip(service.stores()) {
        if let Err(error) = store.ping().await {
            failures.push(format!("connection {name}: {error}"));
            continue;
        }
        notes.extend(connection.warnings());
        let search = Search::everything(Duration::from_secs(options.scan_seconds.into()));
        let found = with_progress(&name, &search, discover::everything(&service, connection, &store, &search)).await;
        queues.extend(found.0);
        limiters.extend(found.1);
        let (own, whole) = search.notes();
        notes.extend(own.into_iter().map(|note| format!("connection {name}: {note}")));
        complete &= whole;
    }
    for queue in &queues {
        let failure = queue.status.as_ref().err();
        failures.extend(failure.map(|error| format!("the {} queue {}: {error}", queue.keys[0].1, quote(&queue.name))));
    }

    if options.json {
        print(output::json(&queues, &limiters, &notes, complete && failures.is_empty()))?;
    } else if queues.is_empty() {
        notes.extend(failures.is_empty().then(|| "no queue was found".to_owned()));
    } else if options.manifests {
        print(output::manifests(&queues, &options.address.scaler_address))?;
    } else {
        print(output::table(&queues))?;
    }
    if !(options.json || options.manifests || limiters.is_empty()) {
        print(format_args!("\n{}", output::limiter_lines(&limiters)))?;
    }
    for note in notes {
        writeln!(io::stderr(), "note: {note}")?;
    }
    if failures.is_empty() { Ok(()) } else { Err(Failure::Runtime(failures.join("\n"))) }
}

async fn with_progress<T>(connection: &str, search: &Search, work: impl Future<Output = T>) -> T {
    if !io::stderr().is_terminal() {
        return work.await;
    }
    let (mut work, mut ticks) = (std::pin::pin!(work), tokio::time::interval(Duration::from_millis(200)));
    let began = tokio::time::Instant::now();
    loop {
        tokio::select! {
            outcome = &mut work => {
                let _ = write!(io::stderr(), "\r\x1b[K");
                return outcome;
            }
            _ = ticks.tick() => {
                let (seconds, steps) = (began.elapsed().as_secs(), search.steps());
                let _ = write!(io::stderr(), "\r\x1b[KSearching {connection}: {seconds} s, {steps} steps of SCAN");
            }
        }
    }
}
