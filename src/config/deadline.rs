//! The keys of admission, and settings under which its promise could not be kept.

use super::Keys;
use crate::{
    control::{Deadline, Policy, RateLimit},
    model::{Figure, NonNegative, Positive},
};

/// The HPA ignores a metric that is within a tenth of its target.
const HPA_TOLERANCE: f64 = 1.1;

pub(super) fn parse(keys: &mut Keys, policy: &Policy) -> Option<Deadline> {
    let seconds: Option<Positive> = keys.parse("deadlineSeconds");
    let reserve: Option<NonNegative> = keys.parse("reserveSeconds");
    let admit_when_unknown = keys.choice("whenUnknown", &[("admit", true), ("refuse", false)]).unwrap_or(true);
    if keys.given("reserveSeconds") || keys.given("whenUnknown") {
        keys.require("deadlineSeconds", "the time within which an admitted job must finish");
    }
    if keys.given("deadlineSeconds") {
        keys.require("jobSeconds", "the seconds of one job, which turn deadlineSeconds into a queue length");
    }
    let job_seconds = policy.job_seconds?;
    let deadline = Deadline { seconds: seconds?, reserve: reserve.unwrap_or(job_seconds.into()), admit_when_unknown };
    check(keys, &Policy { deadline: Some(deadline), ..policy.clone() });
    Some(deadline)
}

pub fn check(keys: &mut Keys, policy: &Policy) {
    let promise = policy.deadline.zip(policy.job_seconds);
    if let Some(flaw) = promise.and_then(|(deadline, job)| flaw(deadline, job.get(), policy)) {
        keys.problem(flaw);
    }
}

fn flaw(deadline: Deadline, job_seconds: f64, policy: &Policy) -> Option<String> {
    if job_seconds > deadline.seconds.get() {
        return Some(
            "jobSeconds is above deadlineSeconds, and no fleet can keep that promise: raise deadlineSeconds".to_owned(),
        );
    }
    if deadline.wait_budget() <= 0.0 {
        return Some(
            "reserveSeconds (by default jobSeconds) leaves no time to wait: lower it, or raise deadlineSeconds"
                .to_owned(),
        );
    }

    // The most jobs that the gate lets wait for one worker.
    let slots = policy.concurrency.as_f64();
    let by_rate = match policy.rate_limit {
        Some(RateLimit::Declared(rate)) => rate.per_second() / policy.cost_per_job.get(),
        _ => f64::MAX,
    };
    let one_worker = slots / job_seconds;
    let room = (deadline.wait_budget() * one_worker.min(by_rate)).ceil();
    if room <= policy.activation_threshold.get() {
        return Some(format!(
            "admission would close at {} waiting jobs, before activationThreshold starts a worker: lower that, or raise deadlineSeconds",
            Figure(room)
        ));
    }
    let backlog = room + if policy.count_running { slots } else { 0.0 };
    let could_grow = policy.max_workers.get() > 1 && by_rate > one_worker;
    (could_grow && backlog <= policy.target.get() * HPA_TOLERANCE).then(|| {
        format!(
            "admission would close at a backlog of {} per worker, before targetPerWorker adds one: lower that, or raise deadlineSeconds",
            Figure(backlog)
        )
    })
}
