//! `jobweir demo`: the real gRPC server over a modelled queue, and a client that acts as the platform.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use clap::{Args, builder::BoolishValueParser};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;

use super::{Failure, print, serve, simulate};
use crate::{
    api::{
        grpc,
        grpc::{
            METRIC_NAME,
            proto::{GetMetricsRequest, ScaledObjectRef, external_scaler_client::ExternalScalerClient},
        },
    },
    engine::service::Service,
    model::{Figure, Positive, Reading},
    sim::{Outcome, Scenario, seconds},
};

#[derive(Args)]
pub struct Options {
    /// How many times faster than real time
    #[arg(long, env = "JOBWEIR_SPEED", default_value = "40", value_parser = |text: &str| text.parse::<Positive>().map_err(|expected| format!("write {expected}")))]
    speed: Positive,
    /// Afterwards, keep serving a snapshot of the burst for grpcurl, until Ctrl-C
    #[arg(long, env = "JOBWEIR_KEEP_SERVING", value_parser = BoolishValueParser::new())]
    keep_serving: bool,
    /// Where the demo's scaler listens; by default, on a free port
    #[arg(long, env = "JOBWEIR_GRPC_ADDR", default_value = "127.0.0.1:0", value_name = "IP:PORT")]
    grpc_addr: SocketAddr,
}

/// The two named workloads. They read the same queue.
const PLAIN: &str = "burst";
const WITH_QUOTA: &str = "burst-quota";

const QUOTA: [(&str, &str); 2] = [("rateLimit", "100/min"), ("costPerJob", "2")];

struct Demo {
    client: ExternalScalerClient<Channel>,
    queue: Arc<Mutex<Reading>>,
    pause: Duration,
}

pub async fn run(options: Options) -> Result<(), Failure> {
    let queue = Arc::new(Mutex::default());
    let (free, limited) = (
        simulate::load("burst", &[]).map_err(Failure::Input)?,
        simulate::load("burst", &QUOTA).map_err(Failure::Input)?,
    );
    let plain = free.loads[0].settings.clone();
    let mut with_quota = plain.clone();
    (with_quota.policy.rate_limit, with_quota.policy.cost_per_job) =
        (limited.quota, limited.loads[0].settings.quotas[0].cost);
    let workloads = [(PLAIN, plain), (WITH_QUOTA, with_quota)];
    let service = Service::in_memory(workloads.map(|(name, settings)| (name.to_owned(), settings, Arc::clone(&queue))));
    let listener = serve::listen("--grpc-addr", options.grpc_addr).await?;
    let address = listener.local_addr()?;
    tokio::spawn(grpc::serve(listener, None, Arc::new(service), CancellationToken::new()));
    let client = ExternalScalerClient::connect(format!("http://{address}")).await.map_err(Failure::runtime)?;
    let pause = Duration::from_secs_f64(seconds(free.poll_period()) / options.speed.get());
    let mut demo = Demo { client, queue, pause };

    print("180 jobs arrive at 6 a second and take 2.2 s each. A worker runs 4 at once; the target is 8.")?;
    print(format_args!("Every 2 s a client asks the scaler at {address} over gRPC, and sets 1 to 6 workers."))?;
    print("\nWithout a quota")?;
    let unlimited = demo.play(PLAIN, &free, true).await?;
    print("\nWith a quota of 100 calls a minute, at 2 per job. A job that gets a 429 is deferred.")?;
    let told = demo.play(WITH_QUOTA, &limited, true).await?;
    let untold = demo.play(PLAIN, &limited, false).await?;

    print(format_args!(
        "\n{:<28}{:>6}{:>14}{:>16}{:>10}",
        "Summary", "jobs", "peak workers", "worker-seconds", "all done"
    ))?;
    for (name, outcome) in
        [("no quota", unlimited), ("quota, declared to jobweir", told), ("quota, not declared", untold)]
    {
        print(format_args!(
            "{name:<28}{:>6}{:>14}{:>16.0}{:>8.0} s",
            outcome.latencies.len(),
            outcome.peak_workers,
            seconds(outcome.worker_millis),
            seconds(outcome.last_done),
        ))?;
    }
    print("\nNext, list your own queues: jobweir discover --connection URL")?;
    if options.keep_serving {
        demo.keep_serving(&free, address).await?;
    }
    Ok(())
}

impl Demo {
    /// One run, until the jobs are done and the fleet is back at its minimum.
    async fn play(&mut self, workload: &str, scenario: &Scenario, shown: bool) -> Result<Outcome, Failure> {
        let (mut world, mut platform) = (scenario.world(), scenario.loads[0].scaler());
        let (mut before, every) = (0, if workload == PLAIN { 10_000 } else { 40_000 });
        if shown {
            print("   time   ready  running  deferred  metric  workers")?;
        }
        while !world.is_done() || world.fleets[0].replicas() > scenario.loads[0].min_replicas {
            let now = world.now + scenario.poll_period();
            world.run_until(now);
            let fleet = &mut world.fleets[0];
            let reading = fleet.reading();
            self.publish(reading.clone());
            let (metric, target, active) = self.poll(workload).await.map_err(Failure::runtime)?;
            let workers = platform.next_average(now, fleet.replicas(), metric, target, active);
            fleet.scale_to(workers);
            // A row where the fleet changes, and now and then while there is work.
            let has_work = reading.ready + reading.running.unwrap_or(0.0) > 0.0;
            if shown && (std::mem::replace(&mut before, workers) != workers || has_work && now.is_multiple_of(every)) {
                let [ready, running, deferred] =
                    [Some(reading.ready), reading.running, reading.deferred].map(|count| Figure(count.unwrap_or(0.0)));
                let bar = "#".repeat(workers as usize);
                print(format_args!(
                    "{:>5} s{ready:>8}{running:>9}{deferred:>10}{:>8}{workers:>9} {bar}",
                    now / 1000,
                    Figure(metric)
                ))?;
            }
            if shown {
                tokio::time::sleep(self.pause).await;
            }
        }
        Ok(world.fleets.swap_remove(0).outcome)
    }

    /// One poll as KEDA makes it. Gives the metric, its target, and whether the workload is active.
    async fn poll(&mut self, workload: &str) -> Result<(f64, f64, bool), tonic::Status> {
        let object = ScaledObjectRef {
            name: workload.to_owned(),
            namespace: "demo".to_owned(),
            scaler_metadata: [("workload".to_owned(), workload.to_owned())].into(),
        };
        let specs = self.client.get_metric_spec(object.clone()).await?.into_inner().metric_specs;
        let request =
            GetMetricsRequest { scaled_object_ref: Some(object.clone()), metric_name: METRIC_NAME.to_owned() };
        let values = self.client.get_metrics(request).await?.into_inner().metric_values;
        let active = self.client.is_active(object).await?.into_inner().result;

        let target = specs.iter().map(|spec| spec.target_size_float).sum();
        let metric = values.iter().map(|value| value.metric_value_float).sum();
        Ok((metric, target, active))
    }

    async fn keep_serving(&self, scenario: &Scenario, address: SocketAddr) -> Result<(), Failure> {
        let mut world = scenario.world();
        world.run_until(6000);
        self.publish(world.fleets[0].reading());
        let terminated = serve::termination()?;
        print(format_args!(
            "\nStill serving, with the queue as one worker leaves it 6 s into the burst. Ctrl-C stops. Try this, and \
             then with {WITH_QUOTA}:\n  grpcurl -plaintext -d '{{\"scaledObjectRef\":{{\"scalerMetadata\":\
             {{\"workload\":\"{PLAIN}\"}}}}}}' {address} externalscaler.ExternalScaler/GetMetrics"
        ))?;
        terminated.await;
        Ok(())
    }

    fn publish(&self, reading: Reading) {
        *self.queue.lock() = reading;
    }
}
