//! What every call has in common: its status code, and its place in the metrics.

use std::{sync::Arc, time::Instant};

use axum::http;
use prometheus_client::metrics::histogram::Histogram;
use tonic::{Code, Response, Status};

use crate::engine::{catalog::Error, service::Service};

const CODES: [(Code, &str); 5] = [
    (Code::InvalidArgument, "INVALID_ARGUMENT"),
    (Code::NotFound, "NOT_FOUND"),
    (Code::PermissionDenied, "PERMISSION_DENIED"),
    (Code::Unavailable, "UNAVAILABLE"),
    (Code::ResourceExhausted, "RESOURCE_EXHAUSTED"),
];

fn code(error: &Error) -> (Code, &'static str) {
    CODES[match error {
        Error::Invalid(_) => 0,
        Error::NotFound(_) => 1,
        Error::Forbidden(_) => 2,
        Error::Unavailable(_) | Error::Unread(_) => 3,
        Error::Exhausted(_) => 4,
    }]
}

pub(super) fn status(error: &Error) -> Status {
    Status::new(code(error).0, error.to_string())
}

/// tonic refuses a message that is too large before any call sees it, as `OUT_OF_RANGE` and without the mend.
pub(super) fn explain_oversize<B>(mut response: http::Response<B>, most: usize) -> http::Response<B> {
    if response
        .headers()
        .get(Status::GRPC_STATUS)
        .is_some_and(|code| Code::from_bytes(code.as_bytes()) == Code::OutOfRange)
    {
        let message = format!("the request is over {most} bytes: shorten its metadata, or raise --max-message-bytes");
        // The text is plain ASCII, which is all that this can fail on.
        let _ = Status::resource_exhausted(message).add_header(response.headers_mut());
    }
    response
}

pub(super) struct Rpc {
    name: &'static str,
    service: Arc<Service>,
    seconds: Histogram,
}

impl Rpc {
    pub fn new(name: &'static str, service: &Arc<Service>) -> Self {
        // `increase` cannot see the first error of a series that starts with it.
        for (_, code) in CODES {
            service.meters().rpc_errors(name, code);
        }
        Self { name, service: Arc::clone(service), seconds: service.meters().rpc_seconds(name) }
    }

    pub async fn answer<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<Response<T>, Status> {
        let began = Instant::now();
        let outcome = call.await;
        self.seconds.observe(began.elapsed().as_secs_f64());
        outcome.map(Response::new).map_err(|error| {
            self.service.meters().rpc_errors(self.name, code(&error).1).inc();
            status(&error)
        })
    }
}
