//! How far one `jobweir explain` raises Redis's peak memory, with payloads of 100 B to 1 MB in several orders.

use serde_json::Value;

use super::{CELERY_HELD, CELERY_LIST, DRAMATIQ_DELAYS, Place, QUEUE, ROUND_TRIP_MILLIS, at_distance};
use crate::{
    chosen,
    conformance::{Copies, Store, When},
    support::{Redis, jobweir, pairs},
};

const PLACES: [Place; 5] = [
    CELERY_LIST,
    CELERY_HELD,
    Place {
        kind: "sidekiq",
        name: "Sidekiq's retries, due",
        moving: "call('ZUNIONSTORE', 'retry', 1, 'schedule', 'WEIGHTS', 0.999) call('DEL', 'schedule')",
    },
    DRAMATIQ_DELAYS,
    // After a deletion Redis gives no lag, so the entries have to be counted.
    Place {
        kind: "stream",
        name: "A stream with no lag",
        moving: "call('XDEL', queue, call('XRANGE', queue, '-', '+', 'COUNT', 2)[2][1])",
    },
];

/// Runs of jobs, each as how many, and the bytes of their arguments.
fn orders() -> [(&'static str, Vec<(u32, usize)>); 4] {
    [
        ("small, then large", vec![(72, 100), (200, 1_000_000)]),
        ("large, then small", vec![(200, 1_000_000), (1000, 100)]),
        ("rising", vec![(600, 100), (300, 1000), (100, 10_000), (100, 100_000), (200, 1_000_000)]),
        ("in turns", [(150, 100), (40, 1_000_000)].repeat(5)),
    ]
}

pub fn run() {
    println!("| Payloads in | Order | Jobs | Loopback, MiB | 20 ms, MiB |\n|---|---|---|---|---|");
    for place in PLACES.into_iter().filter(|place| chosen("KINDS", place.kind)) {
        for (order, runs) in orders() {
            let driver = place.driver();
            let mut store = (driver.start)();
            (driver.add)(&store, QUEUE, if place.kind == "stream" { When::Now } else { When::Future }, 1);
            for &(count, padding) in &runs {
                (driver.copy)(&store, QUEUE, Copies { count, padding });
            }
            store.lua(QUEUE, place.moving);
            store.send("SAVE");
            let jobs = 1 + runs.iter().map(|(count, _)| count).sum::<u32>() - u32::from(place.kind == "stream");
            let [near, far] = ROUND_TRIP_MILLIS.map(|millis| rise(&mut store, place, millis));
            println!("| {} | {order} | {jobs} | {near} | {far} |", place.name);
        }
    }
}

/// With the jobs that were counted, since a reading that gives up costs nothing.
fn rise(store: &mut Store, place: Place, millis: u64) -> String {
    // Only a restart resets the peak.
    let Store::Redis(redis) = store else { unreachable!() };
    redis.stop();
    redis.resume();
    let (_proxy, url) = at_distance(store, millis);
    let before = mebibytes(store.redis(), "used_memory");
    let mut explain = jobweir(&["explain", "--json", "--connection", &url]);
    explain.args(pairs(&place.driver().workload(QUEUE)).map(|(key, value)| format!("{key}={value}")));
    let counted = match serde_json::from_slice::<Value>(&explain.output().unwrap().stdout) {
        Ok(Value::Object(decision)) => {
            let reading = &decision["reading"];
            let count = |name: &str| reading[name].as_f64().unwrap_or(0.0);
            let inexact = if reading["saturated"] == true { ", inexact" } else { "" };
            format!("{} ready, {} deferred{inexact}", count("ready") + count("prefetched"), count("deferred"))
        }
        _ => "the read failed".to_owned(),
    };
    format!("{:.1} ({counted})", mebibytes(store.redis(), "used_memory_peak") - before)
}

fn mebibytes(redis: &Redis, field: &str) -> f64 {
    let info: redis::InfoDict = redis::cmd("INFO").arg("memory").query(&mut redis.connect()).unwrap();
    info.get::<f64>(field).unwrap() / 1024.0 / 1024.0
}
