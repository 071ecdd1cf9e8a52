//! The HTTP surface: probes, decisions as JSON, admission, metrics and the status page.

mod admission;
mod connections;
mod status;
mod token;
mod workloads;

use std::{convert::Infallible, sync::Arc};

use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    middleware,
    response::{IntoResponse, Response},
    routing::{MethodRouter, get},
};
pub use status::STYLE;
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
        .route("/", get(status::list::page))
        .route("/workloads/{*name}", get(status::workload::page))
        .route("/report", get(status::days::page))
        .route("/metrics", get(workloads::metrics))
        .route("/v1/workloads", get(workloads::all))
        .merge(workload_routes("/v1/workloads/{name}"))
        .merge(workload_routes("/v1/workloads/{name}/{object}"))
        .fallback(status::not_found)
        .with_state(service);
    if let Some(token) = token {
        api = api.layer(middleware::from_fn_with_state(Arc::new(token), token::require));
    }
    connections::serve(listener, probes.merge(api), tuning).await
}

/// The segments that `path` captures make the workload's name, so `shop/worker` means what `shop%2Fworker` does.
fn workload_routes(path: &str) -> Router<Arc<Service>> {
    fn name(Path(segments): Path<Vec<String>>) -> Path<String> {
        Path(segments.join("/"))
    }
    fn named<F>(handler: fn(State<Arc<Service>>, Path<String>) -> F) -> MethodRouter<Arc<Service>>
    where
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        get(move |service, path| handler(service, name(path)))
    }
    let admit = |service, method, path, query| admission::ask(service, method, name(path), query);
    Router::new()
        .route(path, named(workloads::one))
        .route(&format!("{path}/history"), named(workloads::history))
        .route(&format!("{path}/admission"), get(admit).post(admit))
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
