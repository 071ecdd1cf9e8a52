//! `jobweir demo`: two scenarios from the simulator, beside KEDA's own trigger.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use clap::{Args, builder::BoolishValueParser};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Failure, print, serve, simulate};
use crate::{
    api::grpc,
    engine::service::Service,
    model::{Positive, hours, span},
    sim::{Millis, Run, Scenario, Signal, play, seconds},
};

#[derive(Args)]
pub struct Options {
    /// How many times faster than real time
    #[arg(long, env = "JOBWEIR_SPEED", default_value = "600", value_parser = |text: &str| text.parse::<Positive>().map_err(|expected| format!("write {expected}")))]
    speed: Positive,
    /// Afterwards, serve a made-up queue for grpcurl, until Ctrl-C
    #[arg(long, env = "JOBWEIR_KEEP_SERVING", value_parser = BoolishValueParser::new())]
    keep_serving: bool,
    /// Where that is served; by default, on a free port
    #[arg(long, env = "JOBWEIR_GRPC_ADDR", default_value = "127.0.0.1:0", value_name = "IP:PORT")]
    grpc_addr: SocketAddr,
}

/// A built-in scenario, the time between its rows, and what it shows.
const ACTS: [(&str, Millis, &str); 2] = [
    (
        "wait",
        300_000,
        "1. A wait that is met. Jobs of 5 s come in two rushes, and may wait 120 s. jobweir is not told how long they take.",
    ),
    (
        "dependency",
        120_000,
        "2. No flood. A rush of jobs shares a pool of 12 connections, so more workers finish no more of them.",
    ),
];
const MOST_ROWS: u64 = 10;
const BAR_WIDTH: u32 = 22;

/// The two workloads that are served. They read the same queue.
const PLAIN: &str = "burst";
const WITH_QUOTA: &str = "burst-quota";

pub async fn run(options: Options) -> Result<(), Failure> {
    print(
        "The same simulated jobs go to two fleets. KEDA and its trigger keep their defaults, and a worker runs 4 jobs at once.",
    )?;
    for (name, every, title) in ACTS {
        print(format_args!("\n{title}"))?;
        let scenario = simulate::load(name, &[]).map_err(Failure::Input)?;
        show(&scenario, every, Duration::from_secs_f64(seconds(every) / options.speed.get())).await?;
    }
    print("\nNext, see what it would save on your own jobs: jobweir report --connection URL")?;
    if options.keep_serving { keep_serving(options.grpc_addr).await } else { Ok(()) }
}

async fn show(scenario: &Scenario, every: Millis, pause: Duration) -> Result<(), Failure> {
    let runs = [Signal::Jobweir, Signal::ListLength].map(|signal| play(scenario, signal));
    let most = runs.iter().map(|run| run.total.peak_workers).fold(1, u32::max);
    print(format_args!("{:10}{:36}KEDA's own trigger", "", "jobweir"))?;
    print(format_args!("{:>6}{1:>8}{2:28}{1:>8}{2}", "minute", "wait", "  workers"))?;
    for end in (1..=MOST_ROWS).map(|row| row * every) {
        let cells = |run: &Run| {
            let points = || run.series.iter().filter(|point| (end - every + 1..=end).contains(&point.at));
            let wait = points().map(|point| point.oldest_wait).fold(0.0, f64::max);
            let workers = points().map(|point| point.workers).fold(0, u32::max);
            format!("{wait:>6.0} s{workers:>5} {:22}", "#".repeat((BAR_WIDTH * workers).div_ceil(most) as usize))
        };
        print(format!("{:>6}{}{}", end / 60_000, cells(&runs[0]), cells(&runs[1])).trim_end())?;
        tokio::time::sleep(pause).await;
    }
    for (name, Run { total, .. }) in ["jobweir", "KEDA"].into_iter().zip(&runs) {
        print(format_args!(
            "{name:>8}: at most {} workers, {} worker-hours; 95% of jobs start within {}, and finish within {}",
            total.peak_workers,
            hours(seconds(total.worker_millis)),
            span(total.wait(0.95)),
            span(total.latency(0.95)),
        ))?;
    }
    Ok(())
}

async fn keep_serving(address: SocketAddr) -> Result<(), Failure> {
    let free = simulate::load("burst", &[]).map_err(Failure::Input)?;
    let limited = simulate::load("burst", &[("rateLimit", "100/min"), ("costPerJob", "2")]).map_err(Failure::Input)?;
    let plain = free.loads[0].settings.clone();
    let mut with_quota = plain.clone();
    (with_quota.policy.rate_limit, with_quota.policy.cost_per_job) =
        (limited.quota, limited.loads[0].settings.quotas[0].cost);
    let mut world = free.world();
    world.run_until(6000);
    let queue = Arc::new(Mutex::new(world.fleets[0].reading()));
    let workloads = [(PLAIN, plain), (WITH_QUOTA, with_quota)];
    let service = Service::in_memory(workloads.map(|(name, settings)| (name.to_owned(), settings, Arc::clone(&queue))));

    let listener = serve::listen("--grpc-addr", address).await?;
    let (address, terminated) = (listener.local_addr()?, serve::termination()?);
    tokio::spawn(grpc::serve(listener, None, Arc::new(service), CancellationToken::new()));
    print(format_args!(
        "\nServing a queue as one worker leaves it 6 s into a burst. Ctrl-C stops. Try this, and then with \
         {WITH_QUOTA}:\n  grpcurl -plaintext -d '{{\"scaledObjectRef\":{{\"scalerMetadata\":\
         {{\"workload\":\"{PLAIN}\"}}}}}}' {address} externalscaler.ExternalScaler/GetMetrics"
    ))?;
    terminated.await;
    Ok(())
}
