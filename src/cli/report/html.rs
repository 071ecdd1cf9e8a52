//! A report as one page, for a reader who does not know KEDA. It has no script, and loads nothing.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    Report,
    appraisal::{Appraisal, Total, Way, totals},
    chart::cost_against_wait,
    output::{compared, date, observed},
};
use crate::{
    api::http::STYLE,
    control::Behavior,
    model::{grouped, hours, plural, span, unix_seconds},
};

pub(super) fn page(report: &Report) -> Markup {
    let totals = totals(&report.workloads);
    let (keda, ours) = (&totals[0], &totals[totals.len() - 1]);
    let jobs: usize = report.workloads.iter().map(|workload| workload.jobs).sum();
    let period = report.workloads.iter().map(|workload| workload.span_seconds).fold(0.0, f64::max);
    let count = report.workloads.len();
    let mut dearest_first: Vec<_> = report.workloads.iter().collect();
    dearest_first.sort_by(|a, b| b.ways[0].figures.worker_seconds.total_cmp(&a.ways[0].figures.worker_seconds));
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "What job workers would cost – jobweir" }
                style { (PreEscaped(STYLE)) (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header { b { "jobweir report" } span.faint #clock { (date(unix_seconds())) " UTC" } }
                main {
                    h1 {
                        "With jobweir, workers would have cost " (compared(ours.worker_seconds, keda.worker_seconds))
                        " with KEDA's own trigger"
                    }
                    p.lead {
                        "This page replays " (grouped(jobs as f64)) " real jobs, from " (plural(count as f64, "queue")) " over "
                        (span(period)) ", through a simulation of each way to decide how many workers run. "
                        "jobweir starts jobs within the wanted wait in " (ours.met) " of " (count) ", and KEDA's trigger in "
                        (keda.met) "."
                        @if let (Some(ours), Some(keda)) = (ours.recommended_seconds, keda.recommended_seconds) {
                            " If both have the recommended scaling, jobweir costs " (compared(ours, keda)) " that trigger."
                        }
                    }
                    section { h2 { "In total" } (summary(&totals, count)) }
                    @for workload in dearest_first { (section(workload)) }
                    @if !report.skipped.is_empty() || !report.failures.is_empty() {
                        section {
                            h2 { "Not in this report" }
                            ul {
                                @for (name, why) in &report.skipped { li { b { (name) } ": " (why) } }
                                @if !report.failures.is_empty() { li { "Some queues could not be read." } }
                            }
                        }
                    }
                    (glossary())
                }
            }
        }
    }
}

fn summary(totals: &[Total], count: usize) -> Markup {
    html! { div.scroll { table {
        thead { tr {
            th { "Way of scaling" } th.number { "Worker-hours" } th.number { "Waits met" }
            th.number { "Worker-hours with the recommended scaling" }
        } }
        @for total in totals {
            tr.chosen[total.signal == "jobweir"] {
                th { (total.label) }
                td.number { (hours(total.worker_seconds)) }
                td.number.missed[total.met < count] { (total.met) " of " (count) }
                td.number { (total.recommended_seconds.map_or("–".to_owned(), hours)) }
            }
        }
    } } }
}

fn section(workload: &Appraisal) -> Markup {
    let (keda, ours) = (workload.ways[0].figures, workload.ours().figures);
    html! { section {
        h2 { (workload.name) }
        p { (observed(workload)) }
        p {
            "For a wait of " (span(workload.wait)) ", jobweir would have cost " b { (compared(ours.worker_seconds, keda.worker_seconds)) }
            " KEDA's trigger. "
            (match (ours.is_met, keda.is_met) {
                (true, true) => "Both meet that wait.",
                (true, false) => "Only jobweir meets that wait.",
                (false, true) => "Only KEDA's trigger meets that wait.",
                (false, false) => "Neither meets that wait, which may leave too little time to start workers.",
            })
        }
        (cost_against_wait(workload))
        div.scroll { table {
            thead {
                tr { td colspan="4" {} th.number colspan="2" { "Recommended scaling" } }
                tr {
                    th { "Way of scaling" } th.number { "Worker-hours" } th.number { "95% start in" } th.number { "Late" }
                    th.number { "Worker-hours" } th.number { "95% start in" }
                }
            }
            @for Way { rule, figures, recommended } in &workload.ways {
                tr.chosen[*rule == workload.ours().rule] {
                    th { (rule.label()) }
                    td.number { (hours(figures.worker_seconds)) }
                    td.number.missed[!figures.is_met] { (span(figures.wait_p95)) }
                    td.number.missed[!figures.is_met] { (format!("{:.1}%", 100.0 * figures.late_share)) }
                    @if let Some(other) = recommended {
                        td.number { (hours(other.worker_seconds)) }
                        td.number.missed[!other.is_met] { (span(other.wait_p95)) }
                    } @else { td.number { "–" } td.number { "–" } }
                }
            }
        } }
        ul.faint { @for note in &workload.notes { li { (note) } } }
    } }
}

fn glossary() -> Markup {
    html! { section {
        h2 { "How to read this" }
        ul {
            li { "A " b { "worker-hour" } " is one worker that runs for an hour, busy or not. Multiply by a worker's price for the cost." }
            li { "A job's " b { "wait" } " lasts from when it could start until it does. A wait is met when at most 5% of jobs are late." }
            li {
                b { "KEDA" } " is the usual tool for starting workers on Kubernetes. Its own trigger counts the waiting jobs, \
                and asks for one worker for every so many of them."
            }
            li {
                "The " b { "best fixed target" } " counts running jobs too, with the cheapest number that meets the wait. That \
                number is chosen with hindsight, so nobody could have set it beforehand."
            }
            li { b { "jobweir" } " is told only the wait. It measures the jobs, and asks for the fewest workers that start them in time." }
            li {
                "The " b { "recommended scaling" } " stops a spare worker after " (Behavior::SHORT_WINDOW_SECONDS) " s, and starts \
                up to " (Behavior::FAST_PODS) " at once. These are settings of KEDA, so they are shown for its trigger too."
            }
            li {
                "The jobs are real, and the workers are simulated. Each job takes as long as it really did, however many run at \
                once. Of a job that was retried, a store keeps only the last attempt."
            }
        }
    } }
}
