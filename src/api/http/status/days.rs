//! `/report`: each workload's days against its wait target.

use std::sync::Arc;

use axum::{extract::State, http::Uri, response::Response};
use maud::{Markup, html};

use super::{Frame, or_dash, parameter};
use crate::{
    control::totals::{DAY_SECONDS, DAYS_KEPT, Day, day_of},
    engine::service::Service,
    model::{grouped, hours, span, unix_seconds},
};

/// Keeps a page near 300 KB, however many workloads there are.
const ROWS_PER_PAGE: usize = 100;
const WEEK: i64 = 7;
/// A wait is met when no more than this share of the jobs is late.
const LATE_SHARE: f64 = 0.05;

/// Of one day or several.
#[derive(Default)]
struct Sum {
    started: f64,
    late: f64,
    worker_seconds: f64,
    has_target: bool,
}

impl Sum {
    fn of<'a>(days: impl IntoIterator<Item = &'a Day>) -> Self {
        days.into_iter().fold(Self::default(), |sum, &Day(_, started, late, worker_seconds, wait)| Self {
            started: sum.started + f64::from(started),
            late: sum.late + f64::from(late),
            worker_seconds: sum.worker_seconds + f64::from(worker_seconds),
            has_target: sum.has_target || wait > 0.0,
        })
    }

    fn late_share(&self) -> Option<f64> {
        (self.has_target && self.started >= 0.5).then(|| self.late / self.started)
    }

    /// Its class, and its word.
    fn verdict(&self) -> [&'static str; 2] {
        match self.late_share() {
            Some(share) if share > LATE_SHARE => ["late", "missed"],
            Some(_) => ["ok", "met"],
            None if self.started >= 0.5 => ["idle", "no target"],
            None => ["idle", "no jobs"],
        }
    }

    fn cells(&self) -> Markup {
        let [class, word] = self.verdict();
        html! {
            td { span class={ "badge " (class) } { (word) } }
            td.number { (grouped(self.started)) }
            td.number { (or_dash(self.late_share().map(|share| format!("{:.1}%", 100.0 * share)))) }
            td.number { (hours(self.worker_seconds)) }
        }
    }
}

fn heads() -> Markup {
    html! { th { "Wait" } th.number { "Jobs" } th.number { "Late" } th.number { "Worker-hours" } }
}

/// "Wed 30 Dec".
fn name_of(day: i64) -> String {
    jiff::Timestamp::from_second(day.saturating_mul(DAY_SECONDS as i64))
        .unwrap_or_default()
        .strftime("%a %-d %b")
        .to_string()
}

pub async fn page(State(service): State<Arc<Service>>, uri: Uri) -> Response {
    let (frame, chosen) = (Frame::new(&uri), parameter(&uri, "workload"));
    let named = service.live().into_iter().map(|workload| (workload.feed.name(), workload));
    let all: Vec<_> = named
        .filter(|(name, _)| chosen.as_deref().is_none_or(|chosen| chosen == &**name))
        .map(|(name, workload)| (name, service.days(&workload).all))
        .collect();
    let main = html! {
        @match (&chosen, all.first()) {
            (Some(_), Some((name, days))) => (one(&frame, name, days)),
            (Some(_), None) => section { "There is no such workload now. " a href="report" { "Show all" } },
            (None, _) => (list(&frame, &all, parameter(&uri, "page").and_then(|page| page.parse().ok()).unwrap_or(1))),
        }
        @if !service.saved.is_kept() {
            p.warning { "These totals end with this process. To keep them, start it with " code { "--state" } "." }
        } @else if let Some(problem) = service.saved.problem() {
            p.warning { "These totals may have gaps, since " (problem) "." }
        }
        p.faint {
            "Days are in UTC, and a wait is met when at most 5% of the jobs are late. Jobs and their waits are inferred from \
             the queue's counts, as if jobs started in the order they came. Worker-hours are the platform's replicas, or an \
             estimate where those are not in view."
        }
    };
    frame.still("Report", &main)
}

fn one(frame: &Frame, name: &str, days: &[Day]) -> Markup {
    html! {
        h1 { a href=(frame.page_of(name)) { (name) } }
        section.scroll { table {
            thead { tr { th { "Day" } (heads()) th.number { "Target" } } }
            @for day in days.iter().rev() {
                tr { th { (name_of(day.0)) } (Sum::of([day]).cells()) td.number { @if day.4 > 0.0 { (span(day.4.into())) } @else { "–" } } }
            }
            tr { th { "In all" } (Sum::of(days).cells()) td {} }
        } }
    }
}

fn list(frame: &Frame, all: &[(Arc<str>, Vec<Day>)], page: usize) -> Markup {
    let today = day_of(unix_seconds());
    let week = |days: &[Day]| Sum::of(days.iter().filter(|day| day.0 > today - WEEK));
    let mut rows: Vec<_> = all.iter().map(|(name, days)| (name, days, week(days))).collect();
    rows.sort_by(|a, b| {
        b.2.late_share().unwrap_or(-1.0).total_cmp(&a.2.late_share().unwrap_or(-1.0)).then(a.0.cmp(b.0))
    });
    let judged: Vec<_> = rows.iter().filter_map(|(.., sum)| sum.late_share()).collect();
    let met = judged.iter().filter(|share| **share <= LATE_SHARE).count();
    let pages = rows.len().div_ceil(ROWS_PER_PAGE).max(1);
    let page = page.clamp(1, pages);
    html! {
        h1 {
            @if judged.is_empty() { "No job has started under a wait target in the last " (WEEK) " days" }
            @else { (met) " of " (judged.len()) " met their wait in the last " (WEEK) " days" }
        }
        section.scroll { table {
            thead { tr { th { "Workload" } (heads()) th { "The last " (DAYS_KEPT) " days" } } }
            @for (name, days, sum) in rows.iter().skip((page - 1) * ROWS_PER_PAGE).take(ROWS_PER_PAGE) {
                tr {
                    th { a href=(frame.days_of(name)) { (name) } }
                    (sum.cells())
                    td.days { @for number in today + 1 - DAYS_KEPT..=today {
                        @if let Some(day) = days.iter().find(|day| day.0 == number) {
                            @let [class, word] = Sum::of([day]).verdict();
                            i class=(class) title={ (name_of(number)) ": " (word) } {}
                        } @else { i {} }
                    } }
                }
            }
        } }
        @if pages > 1 {
            nav.choices aria-label="Pages" {
                @for number in 1..=pages { a href={ "?page=" (number) } aria-current=[(number == page).then_some("true")] { (number) } }
            }
        }
    }
}
