//! The two ports: gRPC for KEDA, and HTTP for people, proxies and Prometheus.

pub mod grpc;
pub mod http;
pub mod listener;
mod metrics;
