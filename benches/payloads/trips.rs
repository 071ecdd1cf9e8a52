//! The round trips and the time of a warm reading of each Redis kind.

use std::{thread::sleep, time::Duration};

use super::{QUEUE, ROUND_TRIP_MILLIS, at_distance};
use crate::{
    chosen,
    conformance::{Driver, Store, When},
    millis, quantile,
    support::{Scaler, eventually, explain},
};

const JOBS: u32 = 3000;
const READS: usize = 9;

pub fn run() {
    println!("| Kind | Queue | Round trips | Loopback, ms | 20 ms away, ms |\n|---|---|---|---|---|");
    for driver in Driver::all().into_iter().filter(|driver| chosen("KINDS", driver.kind)) {
        let store = (driver.start)();
        if !matches!(store, Store::Redis(_)) {
            continue;
        }
        driver.fill(&store, "mail", When::Now, JOBS);
        let _worker = (driver.work)(&store, "mail");
        driver.fill(&store, QUEUE, When::Future, JOBS);
        let running = || explain(&store.url(), &driver.workload("mail"))["reading"]["running"].clone();
        eventually("the worker has its jobs", || running() == driver.holds);
        for (queue, what) in [("mail", "3,000 ready, and a worker"), (QUEUE, "3,000 future")] {
            let keys = driver.workload(queue) + "; maxStaleSeconds=0";
            let [(_, near), (trips, far)] = ROUND_TRIP_MILLIS.map(|away| measure(&store, &keys, away));
            println!("| `{}` | {what} | {trips} | {near:.1} | {far:.1} |", driver.kind);
        }
    }
}

/// The medians of the round trips and of the milliseconds.
fn measure(store: &Store, keys: &str, away: u64) -> (f64, f64) {
    let (proxy, url) = at_distance(store, away);
    let config = serde_json::json!({"connections": {"default": {"url": url}}});
    let scaler = Scaler::with_flags(&config.to_string(), &["--reuse-millis=0"]);
    let read = || assert!(scaler.metric(keys).is_ok(), "{keys}: {}", scaler.process.output());
    // Warm is when what `serve` does in the background is over, but for Celery's heartbeats.
    read();
    eventually("Redis is left alone", || {
        let before = proxy.bytes_from_server();
        sleep(Duration::from_millis(300));
        proxy.bytes_from_server() == before
    });
    let sample = |_| {
        let mut time = 0.0;
        (proxy.round_trips(|| time = millis(read)) as f64, time)
    };
    let (trips, times) = (0..READS).map(sample).unzip();
    (quantile(trips, 0.5), quantile(times, 0.5))
}
