//! Times and errors of store reads and of RPCs, for `/metrics`.

use std::time::Duration;

use prometheus_client::{
    metrics::{counter::Counter, family::Family, histogram::Histogram},
    registry::{Registry, Unit},
};

type Labels<const N: usize> = [(&'static str, String); N];

/// From a read out of memory to the 5 s within which every call ends.
const BUCKETS: [f64; 12] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0];

pub struct Meters {
    read_seconds: Family<Labels<2>, Histogram>,
    read_errors: Family<Labels<2>, Counter>,
    probes: Family<Labels<2>, Counter>,
    rpc_seconds: Family<Labels<1>, Histogram>,
    rpc_errors: Family<Labels<2>, Counter>,
}

/// One connection's series.
#[derive(Clone)]
pub struct ReadMeter {
    seconds: Histogram,
    errors: Counter,
    probes: Counter,
}

impl Default for Meters {
    fn default() -> Self {
        let histogram: fn() -> Histogram = || Histogram::new(BUCKETS);
        Self {
            read_seconds: Family::new_with_constructor(histogram),
            read_errors: Family::default(),
            probes: Family::default(),
            rpc_seconds: Family::new_with_constructor(histogram),
            rpc_errors: Family::default(),
        }
    }
}

impl Meters {
    pub fn reads(&self, connection: &str, store: &str) -> ReadMeter {
        let labels = [("connection", connection.to_owned()), ("store", store.to_lowercase())];
        ReadMeter {
            seconds: self.read_seconds.get_or_create_owned(&labels),
            errors: self.read_errors.get_or_create_owned(&labels),
            probes: self.probes.get_or_create_owned(&labels),
        }
    }

    pub fn rpc_seconds(&self, rpc: &str) -> Histogram {
        self.rpc_seconds.get_or_create_owned(&[("rpc", rpc.to_owned())])
    }

    pub fn rpc_errors(&self, rpc: &str, code: &str) -> Counter {
        self.rpc_errors.get_or_create_owned(&[("rpc", rpc.to_owned()), ("code", code.to_owned())])
    }

    pub fn register(&self, registry: &mut Registry) {
        let help = "Time of one reading, with its wait for a connection";
        registry.register_with_unit("store_read", help, Unit::Seconds, self.read_seconds.clone());
        registry.register("store_read_errors", "Readings that failed", self.read_errors.clone());
        registry.register(
            "store_probes",
            "Probes for open streams, one for each workload of a batch",
            self.probes.clone(),
        );
        let help = "Time to answer a call, or to open a stream";
        registry.register_with_unit("rpc", help, Unit::Seconds, self.rpc_seconds.clone());
        registry.register("rpc_errors", "Calls that ended in an error", self.rpc_errors.clone());
    }
}

impl ReadMeter {
    pub fn count_probes(&self, workloads: usize) {
        self.probes.inc_by(workloads as u64);
    }

    pub fn record(&self, took: Duration, failed: bool) {
        self.seconds.observe(took.as_secs_f64());
        self.errors.inc_by(failed.into());
    }
}
