//! `/`: a row for each workload and each refused object, with those that need a person first.

use std::sync::Arc;

use axum::{extract::State, http::Uri, response::Response};
use maud::{Markup, html};

use super::{Frame, REFUSED, badge, count, fleet, graph, lasted, or_dash, parameter};
use crate::{
    control::{Cause, Condition},
    engine::{
        catalog::Error,
        publish::{HealthReport, Period, Series, Status},
        service::{Refusal, Service, Trigger},
    },
    model::{plural, span, unix_seconds},
};

/// Keeps a page near 150 KB, however many workloads there are.
const ROWS_PER_PAGE: usize = 250;
/// In the order of the page.
const STATES: [&str; 6] = ["failed", "late", REFUSED, "stale", "ok", "idle"];

struct Row<'a> {
    name: Arc<str>,
    subject: Subject<'a>,
}

enum Subject<'a> {
    Workload(&'a Trigger, Box<Result<Status, Error>>, HealthReport),
    /// Those of one object.
    Refusals(&'a [Refusal]),
}

#[derive(Clone, Copy)]
struct Filter<'a> {
    name: &'a str,
    state: Option<&'static str>,
    /// From 1.
    page: usize,
}

pub async fn page(State(service): State<Arc<Service>>, uri: Uri) -> Response {
    let (frame, triggers, refusals) = (Frame::new(&uri), service.survey().await, service.refusals());
    let refused = refusals.chunk_by(|a, b| a.object == b.object).map(Row::refused);
    let mut rows: Vec<_> = triggers.iter().map(Row::workload).chain(refused).collect();
    let (total, troubled) = (rows.len(), rows.iter().filter(|row| row.needs_a_person()).count());

    let (name, state) = (parameter(&uri, "name").unwrap_or_default(), parameter(&uri, "state"));
    let (name, state) = (name.trim(), STATES.into_iter().find(|known| state.as_deref() == Some(known)));
    let part = name.to_lowercase();
    rows.retain(|row| row.name.to_lowercase().contains(&part));
    let counts = STATES.map(|state| (state, rows.iter().filter(|row| row.state() == state).count()));
    rows.retain(|row| state.is_none_or(|state| row.state() == state));
    rows.sort_by_cached_key(Row::rank);
    let pages = rows.len().div_ceil(ROWS_PER_PAGE).max(1);
    let page = parameter(&uri, "page").and_then(|page| page.parse().ok()).unwrap_or(1).clamp(1, pages);
    let filter = Filter { name, state, page };

    let title = match troubled {
        0 => "Nothing needs attention".to_owned(),
        1 => format!("1 of {total} needs attention"),
        _ => format!("{troubled} of {total} need attention"),
    };
    let main = html! {
        div #summary data-live {
            h1 { (title) }
            @for (name, fleet) in service.fleets.lock().iter() { (fleet::card(name, fleet)) }
        }
        div.tools { (filter.states(counts)) (filter.form()) }
        div #rows data-live {
            @if total == 0 {
                section { "A workload shows here once it is in the config, or a trigger has asked for it." }
            } @else if rows.is_empty() {
                section { "No workload matches. " a href="./" { "Show all" } }
            } @else {
                (table(&frame, rows.chunks(ROWS_PER_PAGE).nth(page - 1).unwrap_or_default()))
                @if pages > 1 { (filter.pager(rows.len(), pages)) }
            }
        }
    };
    frame.live(&title, &service, &main)
}

impl Filter<'_> {
    fn link(self) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(self.state.map(|state| ("state", state)));
        query.extend_pairs((!self.name.is_empty()).then_some(("name", self.name)));
        query.extend_pairs((self.page > 1).then(|| ("page", self.page.to_string())));
        format!("?{}", query.finish())
    }

    fn states(self, counts: [(&'static str, usize); STATES.len()]) -> Markup {
        let all = (None, counts.iter().map(|(_, count)| count).sum());
        html! {
            nav.choices #states data-live aria-label="States" {
                @for (state, count) in [all].into_iter().chain(counts.map(|(state, count)| (Some(state), count))) {
                    a class=[state.filter(|_| count > 0)] href=(Self { state, page: 1, ..self }.link())
                        aria-current=[(state == self.state).then_some("true")] {
                        b { (count) } " " (state.unwrap_or("in all"))
                    }
                }
            }
        }
    }

    /// It is not renewed, so it keeps its text and its caret.
    fn form(self) -> Markup {
        html! {
            form role="search" {
                @if let Some(state) = self.state { input type="hidden" name="state" value=(state); }
                input type="search" name="name" value=(self.name) placeholder="Name contains" aria-label="Name contains";
                button { "Filter" }
            }
        }
    }

    fn pager(self, rows: usize, pages: usize) -> Markup {
        html! {
            nav.choices aria-label="Rows" {
                @for page in 1..=pages {
                    a href=(Self { page, ..self }.link()) aria-current=[(page == self.page).then_some("page")] {
                        ((page - 1) * ROWS_PER_PAGE + 1) "–" (rows.min(page * ROWS_PER_PAGE))
                    }
                }
            }
        }
    }
}

fn table(frame: &Frame, rows: &[Row<'_>]) -> Markup {
    let now = unix_seconds();
    html! {
        table.list {
            thead { tr {
                th { "State" } th { "Workload" } th { "Oldest wait" } th { "Workers came" } th { "Backlog" }
                th { "Last 10 min" }
            } }
            @for row in rows { (row.draw(frame, now)) }
        }
    }
}

impl<'a> Row<'a> {
    fn workload(trigger: &'a Trigger) -> Self {
        let status = trigger.last_known();
        let health = trigger.health(&status);
        Self { name: trigger.workload.feed.name(), subject: Subject::Workload(trigger, Box::new(status), health) }
    }

    fn refused(refusals: &'a [Refusal]) -> Self {
        Self { name: refusals[0].object.as_str().into(), subject: Subject::Refusals(refusals) }
    }

    fn state(&self) -> &'static str {
        match &self.subject {
            Subject::Workload(.., health) => health.state.name(),
            Subject::Refusals(_) => REFUSED,
        }
    }

    fn needs_a_person(&self) -> bool {
        !matches!(&self.subject, Subject::Workload(.., health) if !health.state.needs_a_person())
    }

    /// The late go by how many times their target they have waited, and those that are catching up come last of them.
    fn rank(&self) -> impl Ord + use<> {
        let lateness = match &self.subject {
            Subject::Workload(_, status, health) if health.state == Condition::Late => {
                let wait = |series: Series| series.of(status.as_ref().as_ref().ok()?);
                let times = wait(Series::OldestWait).zip(wait(Series::TargetWait)).map(|(wait, target)| wait / target);
                (health.cause == Some(Cause::CatchingUp), -(times.unwrap_or(0.0) as i32))
            }
            _ => (false, 0),
        };
        (STATES.iter().position(|state| *state == self.state()), lateness, Arc::clone(&self.name))
    }

    fn draw(&self, frame: &Frame, now: f64) -> Markup {
        let (state, link) = (self.state(), html! { a href=(frame.page_of(&self.name)) { (self.name) } });
        html! {
            tbody class=(state) {
                @match &self.subject {
                    Subject::Workload(trigger, status, health) => {
                        @let status = status.as_ref().as_ref().ok();
                        tr {
                            td { (badge(state)) }
                            th scope="row" { (link) @if let Some(status) = status { (remarks(status)) } }
                            (figures(status))
                            td { (graph::sparkline(&trigger.workload.feed.timeline(Period::TenMinutes), now)) }
                        }
                        @if health.state.needs_a_person() { (why(health.cause, health.since.0, &health.message)) }
                    }
                    Subject::Refusals(refusals) => {
                        tr { td { (badge(state)) } th scope="row" colspan="5" { (link) } }
                        @for refusal in *refusals { (why(None, refusal.since, &refusal.message)) }
                    }
                }
            }
        }
    }
}

fn remarks(status: &Status) -> Markup {
    let warnings = status.warnings().len();
    html! {
        @if let Some(by) = &status.decision.limited_by { " " small { "held by " (by.name) } }
        @if warnings > 0 { " " small.warning { (plural(warnings as f64, "warning")) } }
    }
}

fn figures(status: Option<&Status>) -> Markup {
    let value = |series: Series, format: fn(f64) -> String| series.of(status?).map(format);
    html! {
        td {
            (or_dash(value(Series::OldestWait, span)))
            @if let Some(target) = value(Series::TargetWait, span) { small { " of " (target) } }
        }
        td {
            (or_dash(value(Series::WorkersUp, count)))
            @if let Some(asked) = value(Series::DesiredWorkers, count) { small { " of " (asked) " asked" } }
        }
        td { (or_dash(value(Series::Backlog, count))) }
    }
}

fn why(cause: Option<Cause>, since: f64, message: &str) -> Markup {
    html! {
        tr.why {
            td { small { "for " (lasted(since)) } }
            td colspan="5" { @if let Some(cause) = cause { b.cause { (cause.name()) } " " } (message) }
        }
    }
}
