//! A report as text and as JSON, and the sentences that its page shares.

use serde_json::{Value, json};

use super::{
    Report,
    appraisal::{Appraisal, Figures, Rule, Way, totals},
};
use crate::{
    engine::publish::Number,
    model::{grouped, hours, quote, span},
};

/// "30 Dec 2026 03:15".
pub fn date(unix_seconds: f64) -> String {
    jiff::Timestamp::from_second(unix_seconds as i64).unwrap_or_default().strftime("%-d %b %Y %H:%M").to_string()
}

/// What really happened.
pub fn observed(workload: &Appraisal) -> String {
    let period = match &workload.reach {
        Some(reach) => format!("finished from {} to {} UTC", date(reach.from), date(reach.until)),
        None => format!("came in {}", span(workload.span_seconds)),
    };
    let waited = workload.observed_wait.map_or(String::new(), |wait| {
        let inferred = if workload.infers_waits() { ", by inference" } else { "" };
        format!(" 95% of them started within {}{inferred}.", span(wait))
    });
    let whole = if workload.reach.as_ref().is_some_and(|reach| reach.is_whole) { " The record is whole." } else { "" };
    format!(
        "{} jobs {period}, and took {} on average.{waited}{whole}",
        grouped(workload.jobs as f64),
        span(workload.job_seconds)
    )
}

/// "40% less than", "12% more than" or "as much as".
pub fn compared(ours: f64, theirs: f64) -> String {
    match (100.0 * (ours / theirs.max(1.0) - 1.0)).round() {
        change @ ..0.0 => format!("{}% less than", -change),
        change @ 1.0.. => format!("{change}% more than"),
        _ => "as much as".to_owned(),
    }
}

pub fn text(report: &Report) -> String {
    let row = |cells: [&str; 6]| {
        let [label, cost, wait, late, other_cost, other_wait] = cells;
        format!("  {label:<54}{cost:>13}{wait:>10}{late:>8}{other_cost:>15}{other_wait:>10}").trim_end().to_owned()
    };
    let head = format!(
        "{:>112}\n{}",
        "with recommended scaling",
        row(["Simulated", "worker-hours", "p95 wait", "late", "worker-hours", "p95 wait"])
    );
    let mut lines = Vec::new();
    for workload in &report.workloads {
        lines.extend([format!("{}: {}", quote(&workload.name), observed(workload)), head.clone()]);
        for Way { rule, figures, recommended } in &workload.ways {
            let [cost, wait] = [hours(figures.worker_seconds), span(figures.wait_p95)];
            let [other_cost, other_wait] =
                recommended.map(|it| [hours(it.worker_seconds), span(it.wait_p95)]).unwrap_or_default();
            lines.push(row([
                &rule.label(),
                &cost,
                &wait,
                &format!("{:.1}%", 100.0 * figures.late_share),
                &other_cost,
                &other_wait,
            ]));
        }
        lines.extend(workload.notes.iter().map(|note| format!("  {note}")).chain([String::new()]));
    }
    lines.extend(report.skipped.iter().map(|(name, why)| format!("{}: {why}\n", quote(name))));
    let totals = totals(&report.workloads);
    lines.push("In total".to_owned());
    for total in &totals {
        let beside = format!(", {} KEDA's trigger", compared(total.worker_seconds, totals[0].worker_seconds));
        lines.push(format!(
            "  {}: {} worker-hours{}; meets {} of {} waits",
            total.label,
            hours(total.worker_seconds),
            if total.signal == totals[0].signal { "" } else { &beside },
            total.met,
            report.workloads.len(),
        ));
    }
    lines.join("\n")
}

fn figures(figures: Figures) -> Value {
    json!({
        "workerSeconds": Number(figures.worker_seconds),
        "waitP95Seconds": Number(figures.wait_p95),
        "lateShare": Number(figures.late_share),
        "waitMet": figures.is_met,
    })
}

fn way(way: &Way) -> Value {
    let (signal, key, setting) = match way.rule {
        Rule::BuiltIn(jobs) => ("builtIn", "builtInTarget", jobs),
        Rule::BestFixed { target, .. } => ("bestFixed", "targetPerWorker", target),
        Rule::Jobweir(wait) => ("jobweir", "targetWaitSeconds", wait),
    };
    let mut json = figures(way.figures);
    (json["signal"], json[key], json["recommended"]) =
        (signal.into(), json!(Number(setting)), way.recommended.map(figures).into());
    json
}

pub fn json(report: &Report) -> Value {
    let workload = |workload: &Appraisal| {
        json!({
            "workload": workload.name,
            "jobs": workload.jobs,
            "record": workload.reach.as_ref().map(|reach| {
                json!({"from": Number(reach.from), "until": Number(reach.until), "whole": reach.is_whole})
            }),
            "observed": {
                "waitP95Seconds": workload.observed_wait.map(Number),
                "waitIsInferred": workload.infers_waits(),
                "jobSeconds": Number(workload.job_seconds),
            },
            "simulated": workload.ways.iter().map(way).collect::<Vec<_>>(),
            "notes": workload.notes,
        })
    };
    let totals = totals(&report.workloads).into_iter().map(
        |total| json!({"signal": total.signal, "workerSeconds": Number(total.worker_seconds), "waitsMet": total.met}),
    );
    json!({
        "workloads": report.workloads.iter().map(workload).collect::<Vec<_>>(),
        "total": totals.collect::<Vec<_>>(),
        "skipped": report.skipped.iter().map(|(name, why)| json!({"workload": name, "reason": why})).collect::<Vec<_>>(),
    })
}
