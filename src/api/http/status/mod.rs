//! The status pages. They have no script and load nothing, and the templates escape every value.

mod chart;
mod fleet;
mod graph;
pub(super) mod workload;

use std::sync::Arc;

use axum::{
    extract::State,
    http::header,
    response::{Html, IntoResponse, Response},
};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{
    engine::{
        catalog::Error,
        publish::Status,
        service::{Service, Trigger},
    },
    model::{Figure, plural, span},
};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";
const REFRESH_SECONDS: u32 = 10;

/// In the order of the page: what needs a person comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Unreadable,
    Stale,
    Held,
    Active,
    Idle,
}

impl Standing {
    fn of(status: &Result<Status, Error>) -> Self {
        match status {
            Err(_) => Self::Unreadable,
            Ok(status) if status.is_stale() => Self::Stale,
            Ok(status) if status.decision.limited_by.is_some() => Self::Held,
            Ok(status) if status.decision.active => Self::Active,
            Ok(_) => Self::Idle,
        }
    }

    fn word(self) -> &'static str {
        match self {
            Self::Unreadable => "unreadable",
            Self::Stale => "stale",
            Self::Held => "held",
            Self::Active => "active",
            Self::Idle => "idle",
        }
    }
}

pub(super) async fn page(State(service): State<Arc<Service>>) -> Response {
    let problems = service.config_problems.lock().clone();
    let mut all: Vec<_> = service.survey().await.into_iter().map(|trigger| (trigger.last_known(), trigger)).collect();
    all.sort_by_key(|(status, _)| Standing::of(status));
    let header = html! {
        h1 { "jobweir" }
        p { (plural(all.len() as f64, "live workload")) " on this replica, version " (env!("CARGO_PKG_VERSION")) }
    };
    let main = html! {
        @if let Some(problems) = problems {
            section.unreadable { div {
                h2 { "The config file was not reloaded" }
                p.reason { "The last good one stays in use." }
                @for problem in format!("{problems:#}").lines().take(20) { p.warning { (problem) } }
            } }
        }
        @for (name, fleet) in service.fleets.lock().iter() { (fleet::card(name, fleet)) }
        @for (status, trigger) in &all { (card(trigger, status)) }
        @if all.is_empty() {
            p { "A workload shows here once it is in the config, or a trigger has asked for it." }
        }
    };
    document("jobweir", &header, &main)
}

fn document(title: &str, header: &Markup, main: &Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="refresh" content=(REFRESH_SECONDS);
                link rel="icon" href="data:,";
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { header { (header) } main { (main) } }
        }
    };
    let headers = [(header::CONTENT_SECURITY_POLICY, POLICY), (header::CACHE_CONTROL, "no-store")];
    (headers, Html(page.into_string())).into_response()
}

fn path_segment(name: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(name, ESCAPED).to_string()
}

/// Links are relative, so that they work behind a proxy that adds a prefix.
fn card(trigger: &Trigger, status: &Result<Status, Error>) -> Markup {
    let name = trigger.workload.feed.name();
    html! {
        section class=(Standing::of(status).word()) {
            (summary(trigger, status, &html! { a href={ "workloads/" (path_segment(&name)) } { h2 { (name) } } }))
            @if let Ok(status) = status { (chart::backlog_and_ceiling(&status.history())) }
        }
    }
}

fn summary(trigger: &Trigger, status: &Result<Status, Error>, heading: &Markup) -> Markup {
    let spec = &trigger.workload.feed.spec;
    html! {
        div {
            (heading)
            span.standing { (Standing::of(status).word()) }
            span.source { (spec.kind) @if let Some(connection) = &spec.connection { " on " (connection.name) } }
            @match status {
                Ok(status) => (details(trigger, status)),
                Err(error) => p.reason { (error) },
            }
        }
    }
}

fn details(trigger: &Trigger, status: &Status) -> Markup {
    let (reading, decision) = (&status.reading, &status.decision);
    let counts = reading
        .counts()
        .map(|(state, count, bound)| (state, count.map(|count| format!("{}{}", bound.prefix(), Figure(count)))));
    let others = [
        ("oldest ready", reading.oldest_ready_seconds.map(span)),
        ("ready workers", reading.ready_workers.map(|workers| workers.to_string())),
        ("desired workers", Some(decision.desired_workers.to_string())),
    ];
    let measured = status.estimate;
    let times = [
        (
            "job time",
            measured
                .measured_job_seconds()
                .map(|seconds| if seconds < 1.0 { format!("{} s", Figure(seconds)) } else { span(seconds) }),
        ),
        ("p95 wait", measured.wait_p95_seconds.map(span)),
        ("target wait", status.policy.wait.map(|wait| span(wait.seconds.get()))),
    ];
    html! {
        p.reason { (status.reason()) }
        dl {
            @for (name, value) in counts.iter().chain(&others).chain(times.iter().filter(|(_, value)| value.is_some())) {
                div { dt { (name) } @if let Some(value) = value { dd { (value) } } @else { dd title="not known" { "–" } } }
            }
        }
        @if decision.active || decision.limited_by.is_some() { p { (status.forecast().summary()) } }
        @if let Some(totals) = trigger.admitted().filter(|totals| totals.requests > 0) {
            p { "Admission has refused " (totals.refusals) " of " (plural(totals.requests as f64, "request")) "." }
        }
        @for warning in status.warnings() { p.warning { (warning) } }
    }
}
