//! What the operator may trade against the stores' load, and the limits on what callers can make jobweir hold.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// How long a reading serves further calls.
    pub reuse: Duration,
    /// Between two probes of an inactive workload that has an open stream.
    pub wake: Duration,
    /// How long a trigger's workload outlives its last call.
    pub idle: Duration,
    /// How many scaler replicas answer admission requests.
    pub replicas: u32,
    /// Whether to watch the callers' HPAs, and write Events on their objects.
    pub sees_cluster: bool,
    pub most_message_bytes: usize,
    /// The most bytes of a trigger's keys and values together.
    pub most_metadata_bytes: usize,
    /// The most workloads that triggers may define.
    pub most_workloads: usize,
    pub most_inline_pools: usize,
    pub most_streams: usize,
    pub most_grpc_connections: usize,
    pub most_http_connections: usize,
    /// The most header bytes of one request, on either port.
    pub most_header_bytes: u32,
    /// How long a connection may send and take nothing.
    pub most_silence: Duration,
}

impl Tuning {
    pub const DEFAULT: Self = Self {
        // Long enough for the three calls of one KEDA poll to share a read.
        reuse: Duration::from_secs(1),
        wake: Duration::from_millis(500),
        // Several of KEDA's default polls.
        idle: Duration::from_mins(5),
        replicas: 1,
        sees_cluster: false,
        most_message_bytes: 256 << 10,
        most_metadata_bytes: 32 << 10,
        // With the streams and connections below, these fit the chart's 256 MiB.
        most_workloads: 4_000,
        most_inline_pools: 64,
        // KEDA opens up to two for a push trigger.
        most_streams: 8_000,
        most_grpc_connections: 128,
        most_http_connections: 1024,
        // A proxy that asks for admission passes its client's cookies on.
        most_header_bytes: 32 << 10,
        // Over the 90 s for which Go's clients keep an idle connection, so that they close it first.
        most_silence: Duration::from_secs(100),
    };
}
