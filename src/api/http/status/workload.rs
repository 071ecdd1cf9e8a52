//! One workload's page: its course over time, the arithmetic of its decision, and each change with its reason.

use std::sync::Arc;

use axum::{
    extract::{Path, RawQuery, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    Standing, document,
    graph::{GRAPHS, clock},
    path_segment, summary,
};
use crate::{
    engine::{
        publish::{Period, Status},
        service::Service,
    },
    model::{Figure, plural, unix_seconds},
};

const MOST_CHANGES: usize = 100;
/// Each with its query and its label.
const PERIODS: [(Period, &str, &str); 2] =
    [(Period::Hour, "period=hour", "Last hour"), (Period::Day, "period=day", "Last 24 hours")];

/// What the page takes from a line of the history.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Change {
    at: f64,
    desired_workers: u32,
    backlog: f64,
    stale: bool,
    reason: String,
}

pub async fn page(
    State(service): State<Arc<Service>>,
    Path(name): Path<String>,
    RawQuery(query): RawQuery,
) -> Response {
    let header = html! { h1 { "jobweir" } p { a href="../" { "All workloads" } " on this replica" } };
    let title = format!("{name} – jobweir");
    let trigger = match service.find(&name) {
        Ok(trigger) => trigger,
        Err(error) => {
            let main = html! { section.unreadable { div { h2 { (name) } p.reason { (error) } } } };
            return (StatusCode::NOT_FOUND, document(&title, &header, &main)).into_response();
        }
    };
    let period = PERIODS.iter().find(|(_, own, _)| query.as_deref() == Some(own)).map_or(Period::Hour, |found| found.0);
    let status = trigger.status().await;
    let (points, now) = (trigger.workload.feed.timeline(period), unix_seconds());
    let main = html! {
        section class=(Standing::of(&status).word()) { (summary(&trigger, &status, &html! { h2 { (name) } })) }
        section.plain {
            nav {
                @for (each, query, label) in PERIODS {
                    a href={ "?" (query) } aria-current=[(each == period).then_some("page")] { (label) }
                }
                span.source { "Times are UTC." }
            }
            @for graph in &GRAPHS { (graph.draw(&points, status.as_ref().ok(), now)) }
        }
        @if let Ok(status) = &status { (steps(status)) }
        (changes(&name, &service.journal.of(&name), now - f64::from(period.seconds())))
    };
    document(&title, &header, &main)
}

fn steps(status: &Status) -> Markup {
    html! {
        section.plain {
            h2 { "The present decision" }
            table.steps {
                @for step in status.decision.steps(&status.policy, status.inputs()) {
                    tr { th scope="row" { (step.name) } td.number { (step.value) } td.words { (step.working) } }
                }
            }
        }
    }
}

/// Newest first.
fn changes(name: &str, lines: &[String], since: f64) -> Markup {
    let parsed = lines.iter().rev().filter_map(|line| serde_json::from_str::<Change>(line).ok());
    // One more than is shown, for the workers before the oldest.
    let newest: Vec<_> = parsed.take(MOST_CHANGES + 1).collect();
    let shown = newest.iter().take(MOST_CHANGES).take_while(|change| change.at >= since).count();
    html! {
        section.plain {
            h2 { "Changes" }
            table.changes {
                @for (index, change) in newest[..shown].iter().enumerate() {
                    @let before = newest.get(index + 1).map(|before| before.desired_workers);
                    tr {
                        td.time { (clock(change.at)) }
                        th scope="row" {
                            @if let Some(before) = before.filter(|before| *before != change.desired_workers) { (before) " → " }
                            (plural(change.desired_workers, "worker"))
                        }
                        td.time { "backlog " (Figure(change.backlog.round())) }
                        td.words { @if change.stale { span.warning { "The reading is stale. " } } (change.reason) }
                    }
                }
            }
            p {
                @if shown == 0 { "None in this period. " }
                a href={ "../v1/workloads/" (path_segment(name)) "/history" } { "The history" }
                " has " (plural(lines.len() as f64, "change")) " of the last 24 hours, as JSON."
            }
        }
    }
}
