//! A decision under a wait target, in words.

use super::{LONG_JOB_SECONDS, Plan};
use crate::{
    control::{Decision, Expected, Given, Inputs, PlatformKind, Policy, Source, Step},
    model::{Figure, Limit, plural, rough, span},
};

/// A declared key is named in a warning when it is off by this factor.
const FAR_OFF: f64 = 1.5;

impl Expected {
    pub fn sentence(&self) -> String {
        let (jobs, period) = (plural(self.cohort.jobs.round(), "job"), span(self.period_seconds));
        let when =
            if self.in_seconds > 0.5 { format!("in {}", span(self.in_seconds.round())) } else { "now".to_owned() };
        format!("A burst of {jobs} is expected {when}, as one has come every {period}.")
    }
}

impl Plan {
    /// Why `needed` workers, for jobs of `job`.
    fn reason(&self, inputs: Inputs<'_>, wait: &str, job: &str) -> String {
        let (needed, waiting) = (plural(self.needed, "worker"), plural(inputs.reading.waiting(), "waiting job"));
        let mut reason = if self.found > self.for_deadline.max(self.for_load) {
            format!("The {needed} found busy will stay until the traffic is measured.")
        } else if let Some(burst) = self.expected.filter(|burst| burst.cohort.jobs > inputs.reading.waiting()) {
            let held = if self.held > self.needed {
                format!(", beside the {} that the platform keeps", self.held)
            } else {
                String::new()
            };
            format!("{} Starting its jobs of {job} within {wait} takes {needed}{held}.", burst.sentence())
        } else if self.held > self.needed && inputs.reading.waiting() > 0.0 {
            let held = plural(self.held, "worker");
            format!(
                "The platform keeps {held} for a while, so starting {waiting} of {job} within {wait} takes {needed} after that."
            )
        } else if self.deadline.is_none() && (self.for_load > 0.0 || inputs.reading.waiting() + self.due_soon == 0.0) {
            format!("Keeping the wait under {wait} for {} jobs a second of {job} takes {needed}.", rough(self.arrivals))
        } else if self.due_soon > inputs.reading.waiting() {
            let due = plural(self.due_soon.round(), "job");
            format!("Starting {due} of {job} within {wait} of their time, which is near, takes {needed}.")
        } else {
            format!("Starting {waiting} of {job} within {wait} takes {needed}.")
        };
        if self.workers < self.needed {
            reason = format!("{reason} The next step toward that is {}.", self.workers);
        }
        reason
    }

    fn steps(&self, policy: &Policy, inputs: Inputs<'_>, wait: f64) -> Vec<Step> {
        let Some(job) = self.job else {
            return vec![Step::new("job time", "-", "not known until jobs have been seen to run")];
        };
        let source = match job.source {
            Source::Measured => "measured",
            Source::Declared => "jobSeconds, until it is measured",
            Source::Guessed => "a first guess, until jobs finish",
        };
        let declared = (self.slots - policy.concurrency.as_f64()).abs() < 1e-9 && inputs.estimate.concurrency.is_none();
        let startup =
            if inputs.estimate.startup_seconds.is_some() { "measured" } else { "startupSeconds, until it is measured" };
        let (arrivals, seconds) = (rough(self.arrivals), rough(job.seconds));
        let mut steps = vec![
            Step::new("job time", format!("{seconds} s"), source),
            Step::new("slots per worker", rough(self.slots), if declared { "concurrency" } else { "measured" }),
            Step::new("start time", span(self.startup_seconds), startup),
            Step::new(
                "load",
                rough(self.arrivals * job.seconds),
                format!("busy slots: {arrivals} arrivals a second x {seconds} s"),
            ),
            Step::new("workers for the load", self.for_load, "most of the part of it that has lasted"),
        ];
        steps
            .extend(self.expected.map(|burst| Step::new("jobs expected", burst.cohort.jobs.round(), burst.sentence())));
        if let Some(deadline) = self.deadline {
            let [due, anyway, started] = [deadline.jobs, self.started_anyway, deadline.started].map(f64::round);
            let by = span(deadline.seconds);
            let allowed = if started < due { format!("; {} may start late", due - started) } else { String::new() };
            steps.extend([
                Step::new(
                    "jobs due",
                    due,
                    format!("within {by} for a wait of {}, with a margin for uneven jobs", span(wait)),
                ),
                Step::new("started anyway", anyway, "by then, on the workers that the platform holds"),
                Step::new(
                    "workers for the queue",
                    self.for_deadline,
                    format!("they start {} more, {started} in all{allowed}", started - anyway),
                ),
            ]);
        }
        if self.found > 0.0 {
            steps.push(Step::new("workers found busy", self.found, "kept while the traffic is first measured"));
        }
        steps.push(Step::new("workers needed", self.needed, "the most of those, and one for any job"));
        if self.workers < self.needed {
            steps.push(Step::new("workers asked for", self.workers, "one scale-up at a time, to see what each brings"));
        }
        steps
    }
}

impl Decision {
    /// `None` where the wait is not what decides.
    pub(in crate::control) fn wait_reason(&self, policy: &Policy, inputs: Inputs<'_>) -> Option<String> {
        let (plan, wait) = (inputs.plan.filter(|plan| plan.workers > 0.0 && self.active)?, policy.wait?.seconds.get());
        let (wait, workers) = (span(wait), plural(self.desired_workers, "worker"));
        if let Some(by) = &self.limited_by {
            let (name, wanted) = (&by.name, plural(plan.needed.max(self.wanted / policy.target.get()), "worker"));
            let cause = match by.limit {
                Limit::Throttled { .. } => return None,
                Limit::Bottleneck { .. } => {
                    return Some(inputs.estimate.bottleneck?.reason(&workers, Some(&wait), inputs));
                }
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
        let Some(job) = plan.job.map(|job| format!("{} s", rough(job.seconds))) else {
            return Some(format!("The job time is not known yet, so it is measured on {workers}."));
        };
        Some(if self.busy_workers > plan.workers {
            format!("Jobs of {job} keep {workers} busy, so none is let go.")
        } else {
            plan.reason(inputs, &wait, &job)
        })
    }

    pub(in crate::control) fn wait_steps(&self, policy: &Policy, inputs: Inputs<'_>) -> Vec<Step> {
        let Some((plan, wait)) = inputs.plan.zip(policy.wait) else { return Vec::new() };
        let mut steps = plan.steps(policy, inputs, wait.seconds.get());
        if self.busy_workers > 0.0 {
            let why = if wait.keeps_any_busy {
                "keepBusy".to_owned()
            } else {
                format!("jobs may take over {LONG_JOB_SECONDS} s")
            };
            steps.push(Step::new("busy workers", Figure(self.busy_workers), format!("none is let go: {why}")));
        }
        let working = format!("workers x target {}", Figure(policy.target.get()));
        steps.push(Step::new("wanted", Figure(self.wanted), working));
        steps
    }

    /// What the measurements say of the settings.
    pub fn warnings(&self, policy: &Policy, inputs: Inputs<'_>) -> Vec<String> {
        let (estimate, mut warnings) = (inputs.estimate, Vec::new());
        if let Some((real, declared)) = self.contradiction.zip(policy.job_seconds) {
            let (real, declared) = (rough(real), Figure(declared.get()));
            warnings.push(format!("jobSeconds is {declared}, but jobs were measured at {real} s: correct jobSeconds"));
        }
        if estimate.counter_coverage.is_some() {
            warnings.push(
                "more jobs leave the queue than the store counts as completed, so jobs are timed by the queue's own \
                 movement: check that finished jobs are kept for a minute"
                    .to_owned(),
            );
        }
        let Some(wait) = policy.wait.map(|wait| wait.seconds.get()) else { return warnings };
        if inputs.platform.kind == PlatformKind::ScaledJob {
            return warnings;
        }
        if inputs.plan.is_none() {
            warnings.push(
                "targetWaitSeconds has no effect, since the store does not show how long jobs take, so the fleet \
                 follows the backlog: check that the workers can be seen, or set jobSeconds"
                    .to_owned(),
            );
        }
        let Given { concurrency, startup_seconds, .. } = policy.given;
        let declared_start = startup_seconds.then_some(policy.startup_seconds.get());
        for (key, declared, measured, noise) in [
            (
                "concurrency",
                concurrency.then_some(policy.concurrency.as_f64()),
                estimate.concurrency.filter(|slots| *slots >= 0.75),
                0.0,
            ),
            ("startupSeconds", declared_start, estimate.startup_seconds, 10.0),
        ] {
            let is_far = |(a, b): &(f64, f64)| a.max(*b) > FAR_OFF * a.min(*b) + noise;
            warnings.extend(declared.zip(measured).filter(is_far).map(|(declared, measured)| {
                let (declared, measured) = (Figure(declared), rough(measured));
                format!("{key} is {declared}, but was measured at {measured}, which is used instead: correct it, or remove it")
            }));
        }
        if let Some(startup) = estimate
            .startup_seconds
            .or(declared_start)
            .filter(|startup| *startup >= wait && estimate.expected.is_none())
        {
            warnings.push(format!(
                "a worker takes {} to start, so a burst that finds no free slot cannot start within {}: raise \
                 targetWaitSeconds above startupSeconds, or keep workers with minReplicaCount",
                span(startup),
                span(wait)
            ));
        }
        let inside = inputs.reading.prefetched.zip(inputs.reading.running.filter(|running| *running > 0.0));
        if let Some(((prefetched, running), job)) = inside.zip(estimate.measured_job_seconds())
            && prefetched / running * job > wait
        {
            warnings.push(
                "workers prefetch more jobs than they can start within targetWaitSeconds, and new workers cannot take \
                 those: lower the workers' prefetch"
                    .to_owned(),
            );
        }
        warnings
    }
}
