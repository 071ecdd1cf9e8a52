//! The HTTP surface: probes, decisions as JSON, admission, metrics and the status page.

mod admission;
mod connections;
mod status;
mod token;
mod workloads;

use std::{convert::Infallible, sync::Arc};

use axum::{
    Json, Router,
    extract::State,
    http::StatusCode,
    middleware,
    response::{IntoResponse, Response},
    routing::get,
};
pub use token::Token;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::engine::{catalog::Error, publish::FailureJson, service::Service};

/// Serves until dropped, so that the probes answer while gRPC drains. A broken store fails neither probe:
/// restarting the scaler would not mend it, and would stop the workloads on other stores.
pub async fn serve(
    listener: TcpListener,
    token: Option<Token>,
    service: Arc<Service>,
    stop: CancellationToken,
) -> Infallible {
    let tuning = service.tuning;
    let probes = Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready)).with_state(stop);
    let mut api = Router::new()
        .route("/", get(status::page))
        .route("/workloads/{name}", get(status::workload::page))
        .route("/metrics", get(workloads::metrics))
        .route("/v1/workloads", get(workloads::all))
        .route("/v1/workloads/{name}", get(workloads::one))
        .route("/v1/workloads/{name}/history", get(workloads::history))
        .route("/v1/workloads/{name}/admission", get(admission::ask).post(admission::ask))
        .with_state(service);
    if let Some(token) = token {
        api = api.layer(middleware::from_fn_with_state(Arc::new(token), token::require));
    }
    connections::serve(listener, probes.merge(api), tuning).await
}

async fn ready(State(stop): State<CancellationToken>) -> (StatusCode, &'static str) {
    if stop.is_cancelled() { (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n") } else { (StatusCode::OK, "ok\n") }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::Unavailable(_) | Self::Unread(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Exhausted(_) => StatusCode::TOO_MANY_REQUESTS,
        };
        (status, Json(FailureJson::new(None, None, &self))).into_response()
    }
}
