//! `sidekiq`, and Sidekiq Enterprise's `sidekiqswarm`.

use crate::sources::queue::command::{Arguments, CommandLine, Queues, Worker, count};

pub fn worker(line: &CommandLine) -> Option<Result<Worker, &'static str>> {
    let swarm = line.after(&["sidekiqswarm"]);
    let arguments = Arguments::parse(swarm.or(line.after(&["sidekiq"]))?, "-v --verbose -d --daemon", "");
    // A weight follows the comma.
    let named = arguments.all("-q --queue").filter_map(|queue| queue.split(',').next());
    let has_file = arguments.last("-C --config").is_some();
    let unnamed = arguments.or_default(if has_file { Queues::InFile } else { Queues::Default("default") });
    // The file's concurrency wins over the variable, and the default has changed between versions.
    let threads = arguments.last("-c --concurrency").or(line.variable(&["RAILS_MAX_THREADS"]).filter(|_| !has_file));
    let processes = if swarm.is_some() { line.variable(&["SIDEKIQ_COUNT"]).and_then(count) } else { Some(1) };
    let concurrency =
        threads.and_then(count).zip(processes).map(|(threads, processes)| threads.saturating_mul(processes));
    // An application that has a variable of its own for Sidekiq uses REDIS_URL for something else.
    let has_own =
        line.variables.keys().any(|name| name != "REDIS_URL" && name.contains("REDIS") && name.contains("URL"));
    let store = line.variable(&[line.variable(&["REDIS_PROVIDER"]).unwrap_or("REDIS_URL")]).filter(|_| !has_own);
    Some(Ok(Worker::new(Queues::or(named, unnamed), concurrency).on(store)))
}
