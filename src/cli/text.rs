//! A status as `explain` prints it.

use crate::{
    control::{Admission, Condition, Forecast, Step},
    engine::publish::Status,
    model::{Completed, Figure, span},
};

pub fn for_a_person(status: &Status) -> String {
    let (workload, reading) = (&status.spec, &status.reading);
    let known = |name, value: f64, note| row(name, &Figure(value).to_string(), note);
    let connection = workload.connection.as_ref().map_or("none", |connection| &connection.name);

    let mut lines = vec![format!("Read (kind {}, connection {connection})", workload.kind)];
    let notes = ["could start now", "held by a worker, not started", "", "cannot start yet, so not counted"];
    lines.extend(reading.counts().into_iter().zip(notes).map(|((name, count, bound), note)| match count {
        Some(count) => row(name, &format!("{}{}", bound.prefix(), Figure(count)), note),
        None => row(name, "-", "not known"),
    }));
    lines.extend(reading.due_soon.map(|count| known("due soon", count, "of those, due soon enough to count")));
    lines.extend(reading.oldest_ready_seconds.map(|seconds| row("oldest ready", &format!("{seconds:.1} s"), "")));
    lines.extend(status.ready_workers.map(|workers| row("ready workers", &workers.to_string(), "")));
    lines.extend(reading.busy_workers.map(|workers| row("busy workers", &workers.to_string(), "")));
    lines.extend(reading.completed.map(|completed| match completed {
        Completed::Total(count) => known("completed", count, "in all"),
        Completed::LastMinute(count) => known("completed", count, "in the last minute"),
    }));

    let measured = status.estimate;
    lines.extend(
        measured.measured_job_seconds().map(|seconds| row("job time", &format!("{} s", Figure(seconds)), "measured")),
    );
    lines.extend(
        measured.wait_p95_seconds.map(|seconds| {
            row("p95 wait", &format!("{}{}", measured.wait_bound().prefix(), span(seconds)), "measured")
        }),
    );

    lines.push("\nDecided".to_owned());
    let steps = status.decision.steps(&status.policy, status.inputs());
    lines.extend(steps.iter().map(|Step { name, value, working }| row(name, value, working)));
    let forecast = status.forecast();
    lines.extend(forecast_rows(&forecast));
    lines.push(format!("\n{}", status.reason()));
    if status.health.state == Condition::Late {
        lines.push(format!("It is late. {}", status.health().message));
    }
    if status.decision.limited_by.is_none() && status.decision.more_workers_would_help(status.inputs()) {
        lines.push("No limit binds, so workers up to that count would help.".to_owned());
    }
    lines.extend(Some(forecast.summary()).filter(|summary| !summary.is_empty()));
    if let Some(deadline) = status.policy.deadline {
        let admission = Admission::decide(deadline, &status.line(), 1.0);
        lines.push(format!(
            "Admission {}. {}",
            if admission.admits() { "is open" } else { "is closed" },
            admission.reason
        ));
    }
    lines.extend(status.warnings().iter().map(|warning| format!("warning: {warning}")));
    lines.join("\n")
}

fn row(name: &str, value: &str, note: &str) -> String {
    format!("  {name:<22}{value:>9}   {note}").trim_end().to_owned()
}

fn forecast_rows(forecast: &Forecast) -> Vec<String> {
    let rate = |rate: Option<f64>| rate.map(|rate| format!("{}/s", Figure(rate)));
    let time = |seconds: Option<f64>| {
        seconds.map(|seconds| if seconds.is_finite() { span(seconds) } else { "never".to_owned() })
    };
    let rows = [
        ("arrivals", rate(forecast.estimate.arrivals), ""),
        ("completions", rate(forecast.estimate.completions), ""),
        ("capacity", rate(forecast.capacity), "of the present workers and the quotas"),
        ("a new job's wait", time(forecast.wait_seconds), ""),
        ("time to drain", time(forecast.drain_seconds), "at the net rate"),
        ("wait budget lasts", time(forecast.budget_gone_seconds.filter(|seconds| seconds.is_finite())), ""),
    ];
    let heading = match forecast.estimate.rate_seconds {
        Some(seconds) => format!("\nForecast (measured over {})", span(seconds)),
        None => "\nForecast (from one reading: --sample-seconds 10 measures rates)".to_owned(),
    };
    [heading]
        .into_iter()
        .chain(rows.into_iter().filter_map(|(name, value, note)| Some(row(name, &value?, note))))
        .collect()
}
