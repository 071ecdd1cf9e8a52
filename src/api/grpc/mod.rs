//! KEDA's external scaler protocol, with health and reflection.

mod codec;
mod connections;
mod rpc;
mod scaler;
mod streams;
mod tls;

use std::{sync::Arc, time::Duration};

use proto::external_scaler_server::{ExternalScalerServer, SERVICE_NAME};
pub use tls::{Tls, TlsFiles};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::transport::Server;
use tonic_health::ServingStatus;
use tower::util::{MapRequestLayer, MapResponseLayer};

use crate::{
    api::listener::{Listener, Protocol},
    engine::service::Service,
};

#[allow(clippy::pedantic, reason = "generated")]
pub mod proto {
    use super::codec::Lean as Codec;

    tonic::include_proto!("externalscaler");

    pub(super) const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
}

pub const METRIC_NAME: &str = "backlog";

const KEEPALIVE: Duration = Duration::from_secs(30);
/// h2 cuts a connection once its unread small frames, at up to 256 bytes each, pass half of this. KEDA opens all
/// its streams at once, and the default of 1 MiB has room for as few as 2,000.
const CONNECTION_WINDOW: u32 = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot build the reflection service: {0}")]
    Reflection(#[from] tonic_reflection::server::Error),
    #[error("the gRPC server failed: {0}")]
    Transport(#[from] tonic::transport::Error),
}

/// Serves until `stop`; then ends every stream with OK and returns once open calls have finished.
pub async fn serve(
    listener: TcpListener,
    tls: Option<Tls>,
    service: Arc<Service>,
    stop: CancellationToken,
) -> Result<(), ServeError> {
    let (mut reporter, health) = tonic_health::server::health_reporter();
    reporter.set_service_status(SERVICE_NAME, ServingStatus::Serving).await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET)
            .include_reflection_service(false)
    };
    let stopped = async {
        stop.cancelled().await;
        for name in ["", SERVICE_NAME] {
            reporter.set_service_status(name, ServingStatus::NotServing).await;
            // This ends health watches, on which the shutdown would otherwise wait for ever.
            reporter.clear_service_status(name).await;
        }
    };
    let tuning = service.tuning;
    let most = tuning.most_message_bytes;
    let server = Server::builder()
        // The pings keep an idle channel from counting as silent.
        .http2_keepalive_interval(Some(KEEPALIVE.min(tuning.most_silence / 3)))
        .initial_connection_window_size(CONNECTION_WINDOW)
        .http2_max_header_list_size(tuning.most_header_bytes)
        // KEDA sends everything down one connection, so a cap here would let push streams starve GetMetrics.
        .max_concurrent_streams(u32::MAX)
        .layer(MapRequestLayer::new(connections::establish))
        .layer(MapResponseLayer::new(move |response| rpc::explain_oversize(response, most)))
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .add_service(
            ExternalScalerServer::new(scaler::Scaler::new(service, stop.clone())).max_decoding_message_size(most),
        );
    let sockets = connections::incoming(Listener::new(
        listener,
        Protocol::Grpc,
        tuning.most_grpc_connections,
        tuning.most_silence,
    ));
    match tls {
        Some(tls) => server.serve_with_incoming_shutdown(tls.accept(sockets), stopped).await?,
        None => server.serve_with_incoming_shutdown(sockets, stopped).await?,
    }
    Ok(())
}
