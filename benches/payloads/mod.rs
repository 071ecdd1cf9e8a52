//! What reading payloads costs Redis and jobweir. `PARTS=peak,future,trips` chooses some parts.

mod future;
mod peak;
mod trips;

use std::time::Duration;

use crate::{
    conformance::{Driver, Store},
    run_parts,
    support::Proxy,
};

const ROUND_TRIP_MILLIS: [u64; 2] = [0, 20];
const QUEUE: &str = "later";

pub fn run() {
    run_parts(&[("peak", peak::run), ("future", future::run), ("trips", trips::run)]);
}

/// Somewhere that a kind keeps payloads.
#[derive(Clone, Copy)]
struct Place {
    kind: &'static str,
    name: &'static str,
    /// Lua that moves the queue's jobs there, from where they were enqueued.
    moving: &'static str,
}

const CELERY_LIST: Place = Place { kind: "celery", name: "Celery's list", moving: "" };
/// As kombu records a task that a worker has taken.
const CELERY_HELD: Place = Place {
    kind: "celery",
    name: "Celery's held tasks",
    moving: r#"
        local now = call('TIME')[1]
        for _ = 1, call('LLEN', queue) do
          local task = call('RPOP', queue)
          local tag = task:sub(-100):match('"delivery_tag": "(.-)"')
          call('HSET', 'unacked', tag, '[' .. task .. ', "", "' .. queue .. '"]')
          call('ZADD', 'unacked_index', now, tag)
        end"#,
};
const DRAMATIQ_DELAYS: Place = Place { kind: "dramatiq", name: "Dramatiq's delays", moving: "" };

impl Place {
    fn driver(self) -> &'static Driver {
        Driver::all().into_iter().find(|driver| driver.kind == self.kind).unwrap()
    }
}

/// A proxy that adds this round trip, and the URL through it.
fn at_distance(store: &Store, millis: u64) -> (Proxy, String) {
    let proxy = Proxy::delayed(store.port(), Duration::from_millis(millis));
    let url = proxy.url(&store.url());
    (proxy, url)
}
