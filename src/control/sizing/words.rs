//! A decision under a wait target, in words.

use super::LONG_JOB;
use crate::{
    control::{Decision, Inputs, Policy, Step},
    model::{Figure, Limit, plural, span},
};

fn tenths(value: f64) -> Figure {
    Figure((value * 10.0).round() / 10.0)
}

/// Short times keep a decimal or two.
fn job_time(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{} s", Figure(seconds)),
        _ => format!("{} s", tenths(seconds)),
    }
}

impl Decision {
    /// `None` where the wait is not what decides.
    pub(in crate::control) fn wait_reason(&self, policy: &Policy, inputs: Inputs<'_>) -> Option<String> {
        let (need, wait) = (inputs.need.filter(|need| need.workers > 0.0 && self.active)?, policy.wait?.seconds.get());
        let (wait, workers) = (span(wait), plural(self.desired_workers, "worker"));
        if let Some(by) = &self.limited_by {
            let (name, wanted) = (&by.name, plural(self.wanted / policy.target.get(), "worker"));
            let cause = match by.limit {
                Limit::Throttled { .. } => return None,
                Limit::MaxWorkers => format!("maxWorkers allows {workers}: more workers would help"),
                Limit::Budget { .. } => {
                    format!("the budget {name} allows {workers}: more would help, but overspend it")
                }
                _ if self.quota_is_unused => {
                    format!("the quota {name} allows {workers}, which do not use it up: correct jobSeconds")
                }
                _ => format!("the quota {name} allows {workers}: more workers would not help"),
            };
            return Some(format!("A wait of {wait} cannot be met. It takes {wanted}, and {cause}."));
        }
        let Some(job) = need.job_seconds.map(job_time) else {
            return Some(format!("The job time is not known yet, so it is measured on {workers}."));
        };
        let most = [need.steady, need.catch_up, need.ahead].into_iter().fold(0.0, f64::max);
        Some(if self.busy_workers > need.workers {
            format!("Jobs of {job} keep {workers} busy, so none is let go.")
        } else if need.found > most {
            format!("The {workers} found busy will stay until the traffic is measured.")
        } else if need.held > f64::from(self.desired_workers) * policy.concurrency.as_f64() {
            let waiting = plural(inputs.reading.waiting(), "waiting job");
            format!(
                "The platform keeps the busy workers for a while, so starting {waiting} of {job} within {wait} takes {workers} after that."
            )
        } else if need.ahead >= most && need.ahead > 0.0 {
            let due = plural(policy.due_ahead(inputs.reading), "job");
            format!("Starting {due} of {job} within {wait} of their time, which is near, takes {workers}.")
        } else if need.catch_up >= most && need.catch_up > 0.0 {
            let waiting = plural(inputs.reading.waiting(), "waiting job");
            format!("Starting {waiting} of {job} within {wait} takes {workers}.")
        } else {
            format!("Keeping the wait under {wait} for arriving jobs of {job} takes {workers}.")
        })
    }

    pub(in crate::control) fn wait_steps(&self, policy: &Policy, inputs: Inputs<'_>) -> Vec<Step> {
        let Some((need, wait)) = inputs.need.zip(policy.wait) else { return Vec::new() };
        let source = match (inputs.measured.job_seconds, policy.job_seconds) {
            (Some(_), _) => "measured",
            (None, Some(_)) => "jobSeconds, until it is measured",
            (None, None) => "a first guess, until jobs finish",
        };
        let mut steps = vec![match need.job_seconds {
            Some(seconds) => Step::new("job time", job_time(seconds), source),
            None => Step::new("job time", "-", "not known yet: --sample-seconds 60 measures it"),
        }];
        let (seconds, startup) = (span(wait.seconds.get()), span(policy.startup_seconds.get()));
        steps.extend([
            Step::new("load", tenths(need.load), "slots that arriving jobs keep busy"),
            Step::new("slots for arrivals", tenths(need.steady), "the part of the load that cannot wait for a start"),
            Step::new(
                "slots for the backlog",
                tenths(need.catch_up),
                format!("to start each job within {seconds}, with {startup} to start a worker"),
            ),
        ]);
        let others = [
            ("slots for jobs due", need.ahead, "for those that come due before a worker could start"),
            ("slots found busy", need.found, "kept while the traffic is first measured"),
        ];
        let others = others.into_iter().filter(|(_, slots, _)| *slots > 0.0);
        steps.extend(others.map(|(name, slots, working)| Step::new(name, tenths(slots), working)));
        let working = format!("the most of those slots / {} at once", policy.concurrency);
        steps.push(Step::new("workers needed", Figure(need.workers), working));
        if need.held > 0.0 {
            let working = "kept by the platform's scale-down window, so not asked for again";
            steps.push(Step::new("slots held", tenths(need.held), working));
        }
        if self.busy_workers > 0.0 {
            let why =
                if wait.keeps_any_busy { "keepBusy".to_owned() } else { format!("jobs may take over {LONG_JOB} s") };
            steps.push(Step::new("busy workers", Figure(self.busy_workers), format!("none is let go: {why}")));
        }
        let working = format!("workers x target {}", Figure(policy.target.get()));
        steps.push(Step::new("wanted", Figure(self.wanted), working));
        steps
    }

    /// What the measurements say of the settings.
    pub fn warnings(&self, policy: &Policy, inputs: Inputs<'_>) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some((real, declared)) = self.contradiction.zip(policy.job_seconds) {
            let (real, declared) = (job_time(real), Figure(declared.get()));
            warnings.push(format!("jobSeconds is {declared}, but jobs were measured at {real}: correct jobSeconds"));
        }
        let Some(wait) = policy.wait.map(|wait| wait.seconds.get()) else { return warnings };
        if inputs.need.is_none() {
            warnings.push(
                "targetWaitSeconds has no effect, since the store does not show both running and completed jobs: set \
                 jobSeconds"
                    .to_owned(),
            );
        }
        if policy.startup_seconds.get() >= wait {
            warnings.push(format!(
                "a worker takes {} to start, so a burst that finds no free slot cannot start within {}: set \
                 startupSeconds to the real time, raise targetWaitSeconds, or keep workers with minReplicaCount",
                span(policy.startup_seconds.get()),
                span(wait)
            ));
        }
        warnings
    }
}
