//! `/v1/workloads`, and `/metrics`.

use std::{convert::Infallible, sync::Arc};

use axum::{
    body::Body,
    extract::{Path, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::stream;

use crate::{
    api::{metrics, metrics::Row},
    engine::{
        catalog::Error,
        publish::{DecisionJson, FailureJson},
        service::{Service, Trigger},
    },
};

const JSON: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "application/json")];

/// A workload that cannot be read is listed with its error. Each entry is made as it is sent.
pub(super) async fn all(State(service): State<Arc<Service>>) -> impl IntoResponse {
    let entry = |(index, trigger): (usize, Trigger)| {
        let line = match trigger.last_known() {
            Ok(status) => DecisionJson::new(&status).line(),
            Err(error) => failure(&trigger, &error),
        };
        if index == 0 { line } else { format!(",{line}") }
    };
    let entries = service.survey().await.into_iter().enumerate().map(entry);
    let parts = [r#"{"workloads":["#.to_owned()].into_iter().chain(entries).chain(["]}".to_owned()]);
    (JSON, Body::from_stream(stream::iter(parts.map(Ok::<_, Infallible>))))
}

pub(super) async fn one(State(service): State<Arc<Service>>, Path(name): Path<String>) -> Result<Response, Error> {
    let trigger = service.find(&name)?;
    Ok(match trigger.status().await {
        Ok(status) => (JSON, DecisionJson::new(&status).line()).into_response(),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, JSON, failure(&trigger, &error)).into_response(),
    })
}

fn failure(trigger: &Trigger, error: &Error) -> String {
    let feed = &trigger.workload.feed;
    FailureJson::new(Some(&feed.name()), None, error).with_health(feed.failed(error)).line()
}

pub(super) async fn history(
    State(service): State<Arc<Service>>,
    Path(name): Path<String>,
) -> Result<impl IntoResponse, Error> {
    let lines = service.journal.of(&name);
    if lines.is_empty() {
        service.find(&name)?;
    }
    Ok((
        [(header::CONTENT_TYPE, "application/x-ndjson")],
        lines.iter().flat_map(|change| [&change.line, "\n"]).collect::<String>(),
    ))
}

pub(super) async fn metrics(State(service): State<Arc<Service>>) -> Response {
    let row = |trigger: Trigger| {
        let status = trigger.last_known();
        Row::new(
            trigger.workload.feed.name(),
            &trigger.policy,
            trigger.admitted(),
            &trigger.health(&status),
            status.ok(),
            trigger.workload.feed.counters(),
        )
    };
    let rows = service.survey().await.into_iter().map(row).collect();
    let config_valid = service.config_problems.lock().is_none();
    let fleets = service.fleets.lock().clone();
    match metrics::encode(rows, fleets, service.meters(), config_valid, service.refusals().len()) {
        Ok(text) => ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
            .into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
