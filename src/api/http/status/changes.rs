//! A workload's changes of decision and of health, each with its reason.

use maud::{Markup, html};
use serde::Deserialize;

use super::{Frame, count, date, health_badge};
use crate::{
    engine::publish::{Change, Journal},
    model::plural,
};

const MOST_ROWS: usize = 100;

/// What the page takes from a line of the history.
#[derive(Default, Deserialize)]
struct Line {
    backlog: f64,
    reason: String,
    health: Health,
}

#[derive(Default, Deserialize)]
struct Health {
    message: String,
}

/// Newest first.
pub(super) fn section(frame: &Frame, journal: &Journal, name: &str, since: f64) -> Markup {
    let (changes, left_out) = journal.digest(name, since, MOST_ROWS);
    html! {
        section {
            h2 { "Changes" }
            table.changes { @for change in changes.iter().rev() { (row(change)) } }
            p.faint {
                @if changes.is_empty() { "None in this period. " }
                @if left_out > 0 { "The newest and the most notable are shown, and " (left_out) " left out. " }
                a href=(frame.history_of(name)) { "The history" } " has the last 24 hours, as JSON."
            }
        }
    }
}

fn row(change: &Change) -> Markup {
    let line: Line = serde_json::from_str(&change.line).unwrap_or_default();
    let workers = plural(change.workers(), "worker");
    html! {
        tr {
            td.faint { (date(change.at)) }
            @if let Some(run) = change.folded() {
                th scope="row" { (run.fewest_workers) " ⇄ " (plural(run.most_workers, "worker")) }
                td {}
                td.words.faint {
                    (plural(run.changes, "change")) " back and forth since " (date(run.since.0))
                    ", ending at " (workers) "."
                }
            } @else {
                th scope="row" {
                    @if let Some(from) = change.from.filter(|from| *from != change.workers()) { (from) " → " }
                    (workers)
                }
                td.faint { "backlog " (count(line.backlog)) }
                td.words {
                    @if let Some((state, cause)) = change.new_health {
                        (health_badge(state, cause)) " " (line.health.message) " "
                    }
                    (line.reason)
                }
            }
        }
    }
}
