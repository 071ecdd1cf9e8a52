//! The status pages. They load nothing from outside and work without their script, and the templates escape every value.

mod changes;
pub(super) mod days;
mod fleet;
mod frame;
mod graph;
pub(super) mod list;
pub(super) mod workload;

use std::sync::Arc;

use axum::{
    extract::State,
    http::{StatusCode, Uri},
    response::{IntoResponse, Response},
};
use frame::Frame;
use maud::{Markup, html};

use crate::{
    control::{Cause, Condition},
    engine::{catalog::Error, service::Service},
    model::{Figure, span, unix_seconds},
};

pub const STYLE: &str = include_str!("style.css");
/// The word for a trigger that has no workload, and so no health.
const REFUSED: &str = "refused";

/// Whether a path is for programs, which get their errors as JSON.
pub(super) fn is_api(uri: &Uri) -> bool {
    uri.path().starts_with("/v1/") || uri.path() == "/metrics"
}

pub(super) async fn not_found(State(service): State<Arc<Service>>, uri: Uri) -> Response {
    if is_api(&uri) {
        return Error::NotFound("there is no such route: /v1/workloads lists the workloads".to_owned()).into_response();
    }
    let frame = Frame::new(&uri);
    let main = html! {
        section { h1 { "There is no such page" } p { "See " a href=(frame.root) { "all workloads" } "." } }
    };
    (StatusCode::NOT_FOUND, frame.live("No such page", &service, &main)).into_response()
}

pub(super) fn token_needed(uri: &Uri) -> Response {
    let main = html! {
        section {
            h1 { "This page needs a token" }
            p { "Reload it, and give the token as the password, with any user name." }
            p.faint {
                "The token is in the file that " code { "--http-token-file" } " names. With the Helm chart, it is in the \
                 Secret that " code { "httpToken.secretName" } " names."
            }
        }
    };
    Frame::new(uri).still("Token needed", &main)
}

/// The first value of this key in the query.
fn parameter(uri: &Uri, key: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(uri.query()?.as_bytes());
    pairs.find(|(found, _)| found == key).map(|(_, value)| value.into_owned())
}

fn badge(state: &str) -> Markup {
    html! { span class={ "badge " (state) } { (state) } }
}

fn health_badge(state: Condition, cause: Option<Cause>) -> Markup {
    html! { (badge(state.name())) @if let Some(cause) = cause { " " b.cause { (cause.name()) } } }
}

/// "30 Dec 03:15:48", in UTC.
fn date(unix_seconds: f64) -> String {
    let time = jiff::Timestamp::from_second(unix_seconds as i64).unwrap_or_default();
    time.strftime("%-d %b %H:%M:%S").to_string()
}

/// How long something has lasted.
fn lasted(since: f64) -> String {
    span((unix_seconds() - since).max(0.0).floor())
}

fn count(value: f64) -> String {
    Figure(value.round()).to_string()
}

fn or_dash(value: Option<String>) -> String {
    value.unwrap_or_else(|| "–".to_owned())
}
