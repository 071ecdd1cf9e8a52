//! The flags of `serve` that tune it and set its limits.

use std::time::Duration;

use clap::{ArgAction, Args, builder::BoolishValueParser, value_parser};

use crate::{engine::service::Tuning, platforms::kubernetes::Kubernetes};

const DEFAULT: Tuning = Tuning::DEFAULT;

#[derive(Args)]
#[group(id = "tuning")]
pub struct Options {
    /// How long one reading of a queue serves further calls
    #[arg(long, env = "JOBWEIR_REUSE_MILLIS", default_value_t = DEFAULT.reuse.as_millis() as u16, value_name = "MS")]
    reuse_millis: u16,
    /// How often an inactive queue with an open stream is probed. Longer costs the store less, and wakes later
    #[arg(long, env = "JOBWEIR_WAKE_MILLIS", default_value_t = DEFAULT.wake.as_millis() as u32, value_name = "MS", value_parser = value_parser!(u32).range(10..=60_000))]
    wake_millis: u32,
    /// How long a workload that a trigger defined stays live after its last call
    #[arg(long, env = "JOBWEIR_IDLE_SECONDS", default_value_t = DEFAULT.idle.as_secs() as u32, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    idle_seconds: u32,
    /// How many replicas answer admission. Each then admits only its part of the room
    #[arg(long, env = "JOBWEIR_REPLICAS", default_value_t = DEFAULT.replicas, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    replicas: u32,
    /// Watch the HPAs and write Events, when in a pod or given KUBECONFIG
    #[arg(long, env = "JOBWEIR_WATCH_FLEET", default_value_t = true, value_name = "BOOL", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    watch_fleet: bool,
    /// The largest gRPC request
    #[arg(long, env = "JOBWEIR_MAX_MESSAGE_BYTES", default_value_t = DEFAULT.most_message_bytes, value_name = "BYTES")]
    max_message_bytes: usize,
    /// The most that a trigger's keys and values may hold together
    #[arg(long, env = "JOBWEIR_MAX_METADATA_BYTES", default_value_t = DEFAULT.most_metadata_bytes, value_name = "BYTES")]
    max_metadata_bytes: usize,
    /// The most workloads that triggers may define; those in the config do not count
    #[arg(long, env = "JOBWEIR_MAX_WORKLOADS", default_value_t = DEFAULT.most_workloads, value_name = "N")]
    max_workloads: usize,
    /// The most connection strings that triggers may bring
    #[arg(long, env = "JOBWEIR_MAX_INLINE_POOLS", default_value_t = DEFAULT.most_inline_pools, value_name = "N")]
    max_inline_pools: usize,
    /// The most open streams
    #[arg(long, env = "JOBWEIR_MAX_STREAMS", default_value_t = DEFAULT.most_streams as u32, value_name = "N")]
    max_streams: u32,
    /// The most connections to the gRPC port; no more than an eighth of the limit on open files
    #[arg(long, env = "JOBWEIR_MAX_GRPC_CONNECTIONS", default_value_t = DEFAULT.most_grpc_connections as u32, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    max_grpc_connections: u32,
    /// The most connections to the HTTP port; no more than three eighths of the limit on open files
    #[arg(long, env = "JOBWEIR_MAX_HTTP_CONNECTIONS", default_value_t = DEFAULT.most_http_connections as u32, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    max_http_connections: u32,
    /// The largest header of a request, on either port
    #[arg(long, env = "JOBWEIR_MAX_HEADER_BYTES", default_value_t = DEFAULT.most_header_bytes, value_name = "BYTES", value_parser = value_parser!(u32).range(8192..=1 << 20))]
    max_header_bytes: u32,
    /// How long a connection may be silent. An idle gRPC channel answers pings, and so stays open
    #[arg(long, env = "JOBWEIR_MAX_SILENCE_SECONDS", default_value_t = DEFAULT.most_silence.as_secs() as u16, value_name = "SECONDS", value_parser = value_parser!(u16).range(10..))]
    max_silence_seconds: u16,
}

impl From<Options> for Tuning {
    fn from(options: Options) -> Self {
        Self {
            reuse: Duration::from_millis(options.reuse_millis.into()),
            wake: Duration::from_millis(options.wake_millis.into()),
            idle: Duration::from_secs(options.idle_seconds.into()),
            replicas: options.replicas,
            sees_cluster: options.watch_fleet && Kubernetes::is_configured(),
            most_message_bytes: options.max_message_bytes,
            most_metadata_bytes: options.max_metadata_bytes,
            most_workloads: options.max_workloads,
            most_inline_pools: options.max_inline_pools,
            most_streams: options.max_streams as usize,
            most_grpc_connections: options.max_grpc_connections as usize,
            most_http_connections: options.max_http_connections as usize,
            most_header_bytes: options.max_header_bytes,
            most_silence: Duration::from_secs(options.max_silence_seconds.into()),
        }
    }
}
