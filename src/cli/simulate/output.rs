//! A comparison, as a table and as JSON.

use serde_json::{Value, json};

use crate::{
    control::KeepBusy,
    engine::publish::Number,
    model::Figure,
    sim::{Outcome, Run, Scenario, Signal, seconds},
};

pub fn text(scenario: &Scenario, runs: &[Run]) -> String {
    let table = if scenario.has_wait_target() { wait_table(scenario, runs) } else { table(scenario, runs) };
    [notes(scenario), vec![table]].concat().join("\n")
}

pub fn json(scenario: &Scenario, runs: &[Run]) -> Value {
    let mut json = json!({ "signals": runs.iter().map(|run| as_json(scenario, run, runs)).collect::<Vec<_>>() });
    let notes = notes(scenario);
    if !notes.is_empty() {
        json["notes"] = notes.into();
    }
    json
}

/// What was assumed of each workload.
fn notes(scenario: &Scenario) -> Vec<String> {
    let mut lines = Vec::new();
    for load in &scenario.loads {
        let policy = &load.settings.policy;
        let terms = policy.wait.map(|wait| {
            let job = policy.job_seconds.map_or("no job time".to_owned(), |job| format!("jobSeconds={}", job.get()));
            format!(
                "{} to {} workers of concurrency {} start in {} s. jobweir is told targetWaitSeconds={}, startupSeconds={} and {job}.",
                load.min_replicas,
                load.max_replicas,
                policy.concurrency,
                Figure(seconds(load.cold_start())),
                wait.seconds.get(),
                policy.startup_seconds.get(),
            )
        });
        let name = if scenario.loads.len() > 1 { format!("{}: ", load.name) } else { String::new() };
        lines.extend(load.notes.iter().chain(&terms).map(|note| format!("{name}{note}")));
    }
    lines
}

/// Worker-seconds over those of the best fixed target, if one meets the wait.
fn relative(run: &Run, runs: &[Run]) -> Option<f64> {
    let best = runs.iter().find(|run| matches!(run.signal, Signal::BestFixed(_)))?;
    Some(run.total.worker_millis as f64 / best.total.worker_millis.max(1) as f64)
}

fn wait_table(scenario: &Scenario, runs: &[Run]) -> String {
    let width = runs.iter().map(|run| run.signal.label(scenario).len()).max().unwrap_or(0);
    let row = |name: &str, outcome: &Outcome, met: bool, relative: Option<f64>| {
        format!(
            "{name:<width$}{:>10.1}{:>7.1}%{:>5}{:>16.0}{:>9}{:>6}{}",
            outcome.wait(0.95),
            outcome.late_share() * 100.0,
            if met { "yes" } else { "no" },
            seconds(outcome.worker_millis),
            relative.map_or("-".to_owned(), |ratio| format!("{ratio:.2}")),
            outcome.peak_workers,
            unfinished(outcome),
        )
    };
    let jobs = runs.first().map_or(0, |run| run.total.jobs());
    let mut lines = vec![
        format!("{jobs} jobs. A wait is seconds from arrival to start, and is met when at most 5% are late.\n"),
        format!("{:<width$}  p95 wait    late  met  worker-seconds  of best  peak", "signal"),
    ];
    for run in runs {
        lines.push(row(&run.signal.label(scenario), &run.total, run.meets_wait(), relative(run, runs)));
        for (load, outcome) in scenario.loads.iter().zip(&run.outcomes).filter(|_| scenario.loads.len() > 1) {
            lines.push(row(&format!("  {}", load.name), outcome, outcome.meets_wait(), None));
        }
    }
    if runs.iter().all(|run| relative(run, runs).is_none()) {
        lines.push("\nNo fixed target meets the wait: see whether maxReplicas, a quota or the time to start workers allows it.".to_owned());
    }
    lines.join("\n")
}

fn unfinished(outcome: &Outcome) -> String {
    let remarks = [(outcome.unfinished, "never finished"), (outcome.aborted, "cut short by a scale-down")];
    remarks
        .iter()
        .filter(|(jobs, _)| *jobs > 0)
        .fold(String::new(), |text, (jobs, what)| format!("{text}  ({jobs} jobs {what})"))
}

fn table(scenario: &Scenario, runs: &[Run]) -> String {
    let row = |name: &str, outcome: &Outcome| {
        let unfinished = unfinished(outcome);
        format!(
            "{name:<28}{:>15.0}{:>6}{:>9.1}{:>9.1}{:>9}{:>14}{unfinished}",
            seconds(outcome.worker_millis),
            outcome.peak_workers,
            outcome.latency(0.5),
            outcome.latency(0.95),
            outcome.refusals,
            outcome.scale_events,
        )
    };
    let jobs = runs.first().map_or(0, |run| run.total.jobs());
    let mut lines = vec![
        format!("{jobs} jobs. p50 and p95 are seconds from arrival to completion.\n"),
        format!(
            "{:<28}{:>15}{:>6}{:>9}{:>9}{:>9}{:>14}",
            "signal", "worker-seconds", "peak", "p50", "p95", "429s", "scale events"
        ),
    ];
    for run in runs {
        lines.push(row(&run.signal.label(scenario), &run.total));
        if scenario.loads.len() > 1 {
            lines.extend(
                scenario
                    .loads
                    .iter()
                    .zip(&run.outcomes)
                    .map(|(load, outcome)| row(&format!("  {}", load.name), outcome)),
            );
        }
    }
    lines.join("\n")
}

fn figures(scenario: &Scenario, outcome: &Outcome) -> Value {
    let mut json = json!({
        "jobs": outcome.latencies.len(),
        "unfinished": outcome.unfinished,
        "aborted": outcome.aborted,
        "workerSeconds": Number(seconds(outcome.worker_millis)),
        "peakWorkers": outcome.peak_workers,
        "peakBacklog": outcome.peak_backlog,
        "p50Seconds": Number(outcome.latency(0.5)),
        "p95Seconds": Number(outcome.latency(0.95)),
        "longestWaitSeconds": Number(seconds(outcome.longest_wait)),
        "doneAtSeconds": Number(seconds(outcome.last_done)),
        "refusals": outcome.refusals,
        "scaleEvents": outcome.scale_events,
    });
    if scenario.has_wait_target() {
        json["p95WaitSeconds"] = json!(Number(outcome.wait(0.95)));
        json["lateShare"] = outcome.late_share().into();
        json["waitMet"] = outcome.meets_wait().into();
    }
    json
}

fn as_json(scenario: &Scenario, run: &Run, runs: &[Run]) -> Value {
    let mut json = figures(scenario, &run.total);
    if scenario.has_wait_target() {
        json["waitMet"] = run.meets_wait().into();
        json["ofBestFixed"] = relative(run, runs).into();
    }
    json["signal"] = run.signal.id().into();
    json["label"] = run.signal.label(scenario).into();
    json["workloads"] = scenario
        .loads
        .iter()
        .zip(&run.outcomes)
        .map(|(load, outcome)| (load.name.clone(), figures(scenario, outcome)))
        .collect();
    for (load, fixed) in scenario.loads.iter().zip(run.signal.fixed().unwrap_or_default()) {
        let own = &mut json["workloads"][&load.name];
        own["targetPerWorker"] = json!(Number(fixed.target.get()));
        own["keepBusy"] = match fixed.keep_busy {
            KeepBusy::Off => "off",
            KeepBusy::Slots => "slots",
            KeepBusy::Workers => "workers",
        }
        .into();
    }
    if let Signal::BestListLength(all) = &run.signal {
        for (load, fixed) in scenario.loads.iter().zip(all) {
            json["workloads"][&load.name]["builtInTarget"] = json!(Number(fixed.target.get()));
        }
    }
    json["series"] = (run.series.iter())
        .map(|point| json!({ "seconds": Number(seconds(point.at)), "workers": point.workers, "backlog": Number(point.backlog), "ceiling": point.ceiling }))
        .collect();
    json
}
