//! `serve` with many future jobs: how soon it is exact, its memory, and then the traffic of idle streams.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use serde_json::{Map, Value, json};

use super::{CELERY_HELD, CELERY_LIST, DRAMATIQ_DELAYS, Place, QUEUE, ROUND_TRIP_MILLIS, at_distance};
use crate::{
    chosen,
    conformance::{Driver, Store, When},
    keda,
    support::{Proxy, Scaler, http, pairs},
};

const PLACES: [Place; 5] = [
    CELERY_LIST,
    CELERY_HELD,
    Place { kind: "sidekiq", name: "Sidekiq's schedule", moving: "" },
    DRAMATIQ_DELAYS,
    Place { kind: "arq", name: "arq's queue", moving: "" },
];
const SIZES: [u32; 2] = [50_000, 500_000];
const STREAMS: u32 = 20;

pub fn run() {
    println!(
        "| Future jobs in | Jobs | Round trip, ms | Exact after, s | Ready | Deferred | Workers \
         | jobweir's peak, MiB | 20 idle streams, kB/s |\n|---|---|---|---|---|---|---|---|---|"
    );
    for place in PLACES.into_iter().filter(|place| chosen("KINDS", place.kind)) {
        for jobs in SIZES {
            let driver = place.driver();
            let store = (driver.start)();
            driver.fill(&store, QUEUE, When::Future, jobs);
            store.lua(QUEUE, place.moving);
            for millis in ROUND_TRIP_MILLIS {
                println!("| {} | {jobs} | {millis} | {} |", place.name, measure(driver, &store, jobs, millis));
            }
        }
    }
}

fn measure(driver: &Driver, store: &Store, jobs: u32, millis: u64) -> String {
    let (proxy, url) = at_distance(store, millis);
    let keys: Map<_, _> = pairs(&driver.workload(QUEUE)).map(|(key, value)| (key.to_owned(), json!(value))).collect();
    let config = json!({"connections": {"default": {"url": url}}, "workloads": {QUEUE: keys}});
    let patience = Duration::from_secs(30);

    let began = Instant::now();
    let scaler = Scaler::with_flags(&config.to_string(), &[]);
    let (decision, exact_after) = loop {
        let response = scaler.get(&format!("/v1/workloads/{QUEUE}"));
        let decision = if http::status(&response) == 200 { http::json(&response) } else { Value::Null };
        let reading = &decision["reading"];
        if reading["saturated"] == false && reading["deferred"] == jobs && decision["backlog"] == 0 {
            break (decision, format!("{:.1}", began.elapsed().as_secs_f64()));
        } else if began.elapsed() > patience {
            break (decision, format!("not in {}", patience.as_secs()));
        }
        sleep(Duration::from_millis(250));
    };
    let traffic = idle_traffic(driver, &scaler, &proxy);
    let count = |name: &str| {
        let reading = &decision["reading"];
        let bound = reading["bounds"][name].as_str();
        format!("{}{}", reading[name], bound.map_or(String::new(), |bound| format!(" ({bound})")))
    };
    let (workers, memory) = (&decision["desiredWorkers"], scaler.process.mebibytes("VmHWM"));
    format!("{exact_after} | {} | {} | {workers} | {memory:.0} | {traffic}", count("ready"), count("deferred"))
}

/// One stream is on the queue of future jobs, and the others each on an empty queue.
fn idle_traffic(driver: &Driver, scaler: &Scaler, proxy: &Proxy) -> String {
    let open = |number| {
        let queue = if number == 0 { QUEUE.to_owned() } else { format!("empty-{number}") };
        let (mut client, object) = (scaler.client.clone(), keda::object(number, &driver.workload(&queue)));
        async move { client.stream_is_active(object).await.unwrap() }
    };
    let _streams = scaler.runtime.block_on(join_all((0..STREAMS).map(open)));
    sleep(Duration::from_secs(3));
    let (before, began) = (proxy.bytes_from_server(), Instant::now());
    sleep(Duration::from_secs(6));
    format!("{:.0}", (proxy.bytes_from_server() - before) as f64 / 1000.0 / began.elapsed().as_secs_f64())
}
