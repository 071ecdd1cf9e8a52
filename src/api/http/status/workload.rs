//! One workload's page: its health, its course over time, its plan, and each change with its reason.

use std::sync::Arc;

use axum::{
    extract::State,
    http::{StatusCode, Uri},
    response::{IntoResponse, Response},
};
use maud::{Markup, html};
use percent_encoding::percent_decode_str;

use super::{Frame, REFUSED, badge, changes, count, date, graph::GRAPHS, health_badge, lasted, or_dash, parameter};
use crate::{
    engine::{
        catalog::Error,
        publish::{Period, Series, Status},
        service::{Refusal, Service, Trigger},
    },
    model::{Figure, plural, rough, span, unix_seconds},
};

/// Each with its word in the query and its label.
const PERIODS: [(Period, &str, &str); 3] =
    [(Period::TenMinutes, "10min", "10 minutes"), (Period::Hour, "hour", "1 hour"), (Period::Day, "day", "24 hours")];

pub async fn page(State(service): State<Arc<Service>>, uri: Uri) -> Response {
    let name = percent_decode_str(uri.path().strip_prefix("/workloads/").unwrap_or_default()).decode_utf8_lossy();
    let (frame, found, mut refusals) = (Frame::new(&uri), service.find(&name), service.refusals());
    // An object's second trigger goes by `shop/worker~2`.
    refusals.retain(|refusal| {
        name.strip_prefix(&refusal.object).is_some_and(|rest| rest.is_empty() || rest.starts_with('~'))
    });
    let asked = parameter(&uri, "period");
    let period = PERIODS.iter().find(|(_, word, _)| asked.as_deref() == Some(word)).map_or(Period::Hour, |own| own.0);
    let status = match &found {
        Ok(trigger) => trigger.status().await,
        Err(error) => Err(error.clone()),
    };
    let now = unix_seconds();
    let main = html! {
        div #workload data-live {
            h1 { (name) }
            @for refusal in &refusals { (refused(refusal)) }
            @match &found {
                Ok(trigger) => {
                    (health(trigger, &status))
                    (course(trigger, period, status.as_ref().ok(), now))
                    @if let Ok(status) = &status { (plan(status)) }
                    (changes::section(&frame, &service.journal, &name, now - f64::from(period.seconds())))
                }
                Err(error) => @if refusals.is_empty() {
                    section {
                        h2 { "This replica has no such workload" }
                        p { (error) }
                        p.faint {
                            "A trigger's workload is known only to the replicas that KEDA has lately called. See "
                            a href=(frame.root) { "all workloads" } "."
                        }
                    }
                },
            }
        }
    };
    let code = if found.is_err() && refusals.is_empty() { StatusCode::NOT_FOUND } else { StatusCode::OK };
    (code, frame.live(&name, &service, &main)).into_response()
}

fn since(unix_seconds: f64) -> Markup {
    html! { span.faint { "for " (lasted(unix_seconds)) ", since " (date(unix_seconds)) } }
}

fn refused(refusal: &Refusal) -> Markup {
    html! {
        section.refused {
            div.heading { (badge(REFUSED)) (since(refusal.since)) }
            p.lead { "KEDA gets no metric for a trigger of this object: " (refusal.message) }
        }
    }
}

fn health(trigger: &Trigger, status: &Result<Status, Error>) -> Markup {
    let (health, spec) = (trigger.health(status), &trigger.workload.feed.spec);
    html! {
        section class=(health.state.name()) {
            div.heading {
                (health_badge(health.state, health.cause))
                (since(health.since.0))
                span.faint.aside { (spec.kind) @if let Some(connection) = &spec.connection { " on " (connection.name) } }
            }
            p.lead { (health.message) }
            @if let Ok(status) = status {
                (figures(status))
                @if let Some(totals) = trigger.admitted().filter(|totals| totals.requests > 0) {
                    p { "Admission has refused " (totals.refusals) " of " (plural(totals.requests as f64, "request")) "." }
                }
                @for warning in status.warnings() { p.warning { (warning) } }
            }
        }
    }
}

/// The counts, known or not, and then whatever else is known.
fn figures(status: &Status) -> Markup {
    let (estimate, platform) = (&status.estimate, &status.platform);
    let counts = status
        .reading
        .counts()
        .map(|(state, count, bound)| (state, count.map(|count| format!("{}{}", bound.prefix(), Figure(count)))));
    let limits = platform.min_replicas.zip(platform.max_replicas);
    let job = |seconds| if seconds < 1.0 { format!("{} s", Figure(seconds)) } else { span(seconds) };
    let others = [
        ("oldest wait", Series::OldestWait.of(status).map(span)),
        ("target wait", Series::TargetWait.of(status).map(span)),
        ("workers asked for", Series::DesiredWorkers.of(status).map(count)),
        ("replicas", Series::Replicas.of(status).map(count)),
        ("workers that came", Series::WorkersUp.of(status).map(count)),
        ("replica limits", limits.map(|(fewest, most)| format!("{fewest}–{most}"))),
        ("job time", estimate.measured_job_seconds().map(job)),
        ("slots per worker", estimate.concurrency.map(|slots| rough(slots).to_string())),
        ("start time", estimate.startup_seconds.map(span)),
    ];
    html! {
        dl {
            @for (name, value) in counts.into_iter().chain(others.into_iter().filter(|(_, value)| value.is_some())) {
                div { dt { (name) } dd title=[value.is_none().then_some("not known")] { (or_dash(value)) } }
            }
        }
    }
}

fn course(trigger: &Trigger, period: Period, status: Option<&Status>, now: f64) -> Markup {
    let (points, start) = (trigger.workload.feed.timeline(period), now - f64::from(period.seconds()));
    let points = &points[points.partition_point(|point| f64::from(point.until) < start)..];
    html! {
        section {
            div.heading {
                nav.choices aria-label="Period" {
                    @for (each, word, label) in PERIODS {
                        a href={ "?period=" (word) } aria-current=[(each == period).then_some("page")] { (label) }
                    }
                }
                span.faint.aside {
                    @if let Some(first) = points.first().filter(|first| f64::from(first.from) > start + 60.0) {
                        "The readings begin " (lasted(first.from.into())) " ago. "
                    }
                    "Times are UTC."
                }
            }
            @for graph in &GRAPHS { (graph.draw(points, period, status, now)) }
        }
    }
}

fn plan(status: &Status) -> Markup {
    let (decision, platform) = (&status.decision, &status.platform);
    let is_held = platform.replicas.is_some_and(|replicas| replicas > decision.desired_workers)
        && platform.replicas > platform.min_replicas
        && !platform.is_shared;
    html! {
        section {
            h2 { "The plan" }
            p { (status.reason()) }
            @if is_held {
                p { "There are more replicas than that, and the platform keeps a size for " (span(platform.window_seconds())) "." }
            }
            @if decision.active || decision.limited_by.is_some() { p { (status.forecast().summary()) } }
            table.steps {
                @for step in decision.steps(&status.policy, status.inputs()) {
                    tr { th scope="row" { (step.name) } td.number { (step.value) } td.words.faint { (step.working) } }
                }
            }
        }
    }
}
