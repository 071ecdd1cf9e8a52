//! A decision in words: one sentence, or every step.

use std::fmt;

use super::{Bottleneck, Ceiling, Decision, Finding, Inputs, KeepBusy, MetricType, Policy};
use crate::model::{Figure, Limit, plural, rough, span};

/// One line of the arithmetic.
pub struct Step {
    pub name: String,
    pub value: String,
    pub working: String,
}

impl Step {
    pub(super) fn new(name: &str, value: impl fmt::Display, working: impl Into<String>) -> Self {
        Self { name: name.to_owned(), value: value.to_string(), working: working.into() }
    }
}

impl Ceiling {
    fn working(&self, policy: &Policy) -> String {
        match self.limit {
            Limit::MaxWorkers => "as set".to_owned(),
            Limit::Budget { units, cost } => {
                format!("floor({} of the budget / {} per worker)", Figure(units), Figure(cost))
            }
            Limit::Rate { per_second, cost, job_seconds } => format!(
                "ceil({}/s / {} per job x {} s / {} at once x {} headroom)",
                Figure(per_second),
                Figure(cost),
                Figure(job_seconds.or(policy.job_seconds.map(super::Positive::get)).unwrap_or(0.0)),
                policy.concurrency,
                Figure(policy.headroom.get()),
            ),
            Limit::InFlight { units, cost } => format!(
                "ceil({} in flight / ({} per job x {} at once))",
                Figure(units),
                Figure(cost),
                policy.concurrency
            ),
            Limit::Throttled { seconds } => format!("throttled for {seconds:.0} s more"),
            Limit::Bottleneck { .. } => "more have not been shown to get more done".to_owned(),
        }
    }
}

impl Bottleneck {
    /// What was seen, as a clause.
    pub fn finding(&self, job_seconds: Option<f64>) -> String {
        match self.finding {
            Finding::Testing { .. } => {
                format!("jobs take {} s, up from {}", rough(job_seconds.unwrap_or(0.0)), rough(self.own_seconds))
            }
            Finding::Stalled { seconds } => format!("jobs are running, and none has finished for {}", span(seconds)),
            Finding::Saturated { before, after } => format!(
                "running jobs went from {:.0} to {:.0}, and completions from {} to {} a second",
                before.slots,
                after.slots,
                rough(before.per_second),
                rough(after.per_second),
            ),
            Finding::Unused { workers, running } => {
                format!("{} should be up, and only {running:.0} jobs are running", plural(workers, "worker"))
            }
        }
    }

    /// Why the fleet is held to `workers`.
    pub(super) fn reason(&self, workers: &str, wait: Option<&str>, inputs: Inputs<'_>) -> String {
        let finding = self.finding(inputs.estimate.job.map(|job| job.seconds));
        if !self.is_proven() {
            return format!("The fleet is held to {workers} until completions show that more workers help: {finding}.");
        }
        let missed = wait.map(|wait| format!("A wait of {wait} cannot be met. ")).unwrap_or_default();
        format!("{missed}A bottleneck holds the fleet to {workers}: {finding}, so more workers would not help.")
    }
}

impl Decision {
    /// Why this many workers, in a sentence.
    pub fn reason(&self, policy: &Policy, inputs: Inputs<'_>) -> String {
        let reason = self.present_reason(policy, inputs);
        match inputs.estimate.expected.filter(|_| inputs.plan.is_some_and(|plan| plan.expected.is_none())) {
            Some(later) => format!("{reason} {}", later.sentence()),
            None => reason,
        }
    }

    fn present_reason(&self, policy: &Policy, inputs: Inputs<'_>) -> String {
        let backlog = Figure(self.backlog);
        let workers = plural(self.desired_workers, "worker");
        if let Some(reason) = self.wait_reason(policy, inputs) {
            return reason;
        }
        if let Some(Ceiling { name, limit, .. }) = &self.limited_by {
            return match limit {
                Limit::Bottleneck { .. } => {
                    inputs.estimate.bottleneck.map(|found| found.reason(&workers, None, inputs)).unwrap_or_default()
                }
                Limit::Throttled { seconds } => format!(
                    "{name} is throttled for {seconds:.0} s more, so {} cannot start: more workers would not help.",
                    plural(inputs.reading.waiting(), "waiting job"),
                ),
                Limit::MaxWorkers => {
                    format!("A backlog of {backlog} is held to {workers} by maxWorkers: more workers would help.")
                }
                Limit::Budget { .. } => format!(
                    "A backlog of {backlog} is held to {workers} by the budget {name}: more workers would help, but overspend it."
                ),
                Limit::Rate { .. } if self.quota_is_unused => format!(
                    "A backlog of {backlog} is held to {workers} by the quota {name}, which they do not use up: correct jobSeconds."
                ),
                Limit::Rate { .. } | Limit::InFlight { .. } => {
                    format!(
                        "A backlog of {backlog} is held to {workers} by the quota {name}: more workers would not help."
                    )
                }
            };
        }
        if self.backlog == 0.0 && self.busy_workers == 0.0 && self.wanted > 0.0 {
            return format!(
                "No ready job was seen, but {} not been examined: one worker stands by.",
                plural(inputs.reading.unexamined, "job")
                    + if inputs.reading.unexamined > 1.0 { " have" } else { " has" }
            );
        }
        if self.wanted > self.backlog && inputs.plan.is_none() {
            return format!("A backlog of {backlog} keeps {workers} busy, so none is let go.");
        }
        match (self.active, self.backlog > 0.0, inputs.reading.deferred) {
            (true, true, _) => {
                format!("A backlog of {backlog} at {} per worker needs {workers}.", Figure(policy.target.get()))
            }
            (true, false, _) => "Jobs are running and none is waiting.".to_owned(),
            (false, true, _) => format!(
                "A backlog of {backlog} is not above the activation threshold of {}.",
                Figure(policy.activation_threshold.get())
            ),
            (false, false, Some(deferred)) if deferred > 0.0 => {
                format!("Nothing can run now, with {} deferred.", plural(deferred, "job"))
            }
            (false, false, _) => "Nothing is ready or running.".to_owned(),
        }
    }

    /// The arithmetic, in order.
    pub fn steps(&self, policy: &Policy, inputs: Inputs<'_>) -> Vec<Step> {
        let target = Figure(policy.target.get());
        let useful = Figure(self.useful_backlog);
        let running = Figure(inputs.reading.running.unwrap_or(0.0));
        let busy = Figure(self.busy_workers);

        let mut steps = vec![Step::new("backlog", Figure(self.backlog), self.backlog_working(policy, inputs))];
        let kept = match policy.keep_busy {
            KeepBusy::Off => None,
            KeepBusy::Slots => Some(format!("ceil({running} running / {} at once)", policy.concurrency)),
            KeepBusy::Workers => Some("workers that hold a job".to_owned()),
        };
        if inputs.plan.is_some() {
            steps.extend(self.wait_steps(policy, inputs));
        } else if let Some(working) = kept {
            steps.push(Step::new("busy workers", busy, working));
            let working = format!("max(backlog {}, {busy} busy x target {target})", Figure(self.backlog));
            steps.push(Step::new("wanted", Figure(self.wanted), working));
        }
        if inputs.reading.unexamined > 0.0 {
            let working = "might be ready: they keep it active, and ask for at most 1 worker";
            steps.push(Step::new("unexamined", Figure(inputs.reading.unexamined), working));
        }
        for part in inputs.allowances {
            let name = |what| format!("{}: {what}", part.name);
            let spent = format!("live; spendable within {}", span(part.spent_in));
            steps.extend(part.remaining.map(|units| Step::new(&name("remaining"), Figure(units), spent)));
            steps.extend(
                part.throttled_seconds
                    .map(|seconds| Step::new(&name("throttled"), span(seconds), "live; until the reset")),
            );
        }
        for ceiling in &self.ceilings {
            steps.push(Step::new(&format!("ceiling: {}", ceiling.name), ceiling.workers, ceiling.working(policy)));
        }
        let working = format!("min({}, ceiling {} x target {target})", Figure(self.wanted), self.ceiling.workers);
        steps.push(Step::new("useful backlog", useful, working));
        steps.push(Step::new("desired workers", self.desired_workers, format!("ceil({useful} / target {target})")));

        let working = match (policy.metric_type, inputs.ready_workers) {
            (MetricType::AverageValue, _) => "AverageValue: the useful backlog".to_owned(),
            (MetricType::Value, Some(ready)) => format!("Value: {useful} / max(1, {ready} ready workers)"),
            (MetricType::Value, None) => "Value: the ready workers are unknown".to_owned(),
        };
        let metric = self
            .metric(policy, inputs.ready_workers)
            .map_or("unknown".to_owned(), |metric| Figure(metric.value).to_string());
        steps.push(Step::new("metric", metric, working));
        let working = format!("backlog above {}, or any job running", Figure(policy.activation_threshold.get()));
        steps.push(Step::new("active", if self.active { "yes" } else { "no" }, working));
        steps
    }

    fn backlog_working(&self, policy: &Policy, inputs: Inputs<'_>) -> String {
        let reading = inputs.reading;
        let throttled = matches!(self.limited_by, Some(Ceiling { limit: Limit::Throttled { .. }, .. }));
        let mut terms = Vec::new();
        if throttled {
            terms.push("0 waiting (throttled)".to_owned());
        } else {
            terms.push(format!("{} ready", Figure(reading.ready)));
            terms.extend(reading.prefetched.map(|count| format!("{} prefetched", Figure(count))));
        }
        let running = reading.running.filter(|_| policy.count_running);
        terms.extend(running.map(|count| format!("{} running", Figure(count))));
        terms.join(" + ")
    }
}
