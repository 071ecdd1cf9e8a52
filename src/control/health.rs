//! Whether jobs are late, and why.

use serde::{Deserialize, Serialize};

use super::{Finding, Policy, state::Decided};
use crate::model::{Completed, Limit, Positive, plural, rough, span};

/// Waits run close to their target by design. So a workload stays late until its oldest job is under this share of the
/// target, or has been within it for this long.
const RECOVERED_SHARE: f64 = 0.8;
const RECOVERED_SECONDS: f64 = 30.0;
/// Another cause takes the place of one once it has held for this long.
const CAUSE_SECONDS: f64 = 10.0;
/// Workers that take no job for this long, while jobs wait, are not there.
const SILENT_SECONDS: f64 = 15.0;

/// In the order in which they need a person.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Condition {
    /// There is no usable reading.
    Failed,
    Late,
    Stale,
    Ok,
    #[default]
    Idle,
}

impl Condition {
    pub fn name(self) -> &'static str {
        ["failed", "late", "stale", "ok", "idle"][self as usize]
    }

    pub fn needs_a_person(self) -> bool {
        self < Self::Ok
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    NoWorkers,
    MaxReplicas,
    MaxWorkers,
    Quota,
    Bottleneck,
    CatchingUp,
}

impl Cause {
    pub fn name(self) -> &'static str {
        ["noWorkers", "maxReplicas", "maxWorkers", "quota", "bottleneck", "catchingUp"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Health {
    pub state: Condition,
    /// Only while it is late.
    pub cause: Option<Cause>,
    /// When the state began.
    pub since: f64,
}

/// Follows a workload's decisions.
#[derive(Clone, Debug, Default)]
pub struct Monitor {
    health: Option<Health>,
    past_target_at: f64,
    /// When the present cause last held.
    cause_held_at: f64,
    /// Since when workers have been asked for without a pause, and when the fleet or the need for it last grew.
    asked_since: Option<f64>,
    grew_at: f64,
    /// When a job was last seen to run, start or end.
    worked_at: f64,
}

impl Policy {
    /// The longest that a job may wait before the workload is late.
    pub fn longest_wait(&self) -> Option<f64> {
        let (wait, deadline) = (self.wait.map(|wait| wait.seconds), self.deadline.map(|deadline| deadline.seconds));
        wait.into_iter().chain(deadline).map(Positive::get).reduce(f64::min)
    }
}

impl Decided {
    fn oldest_wait(&self) -> f64 {
        let oldest = self.estimate.oldest_wait_seconds.or(self.reading.oldest_ready_seconds);
        oldest.filter(|_| self.reading.waiting() > 0.0).unwrap_or(0.0)
    }

    /// The fleet that the queue calls for, before the platform's limits and its steps.
    pub fn needed(&self) -> f64 {
        let asked = f64::from(self.decision.desired_workers);
        self.plan.map_or(asked, |plan| plan.needed.max(plan.held).min(self.decision.ceiling.workers.into()).max(asked))
    }

    fn has_worked_since(&self, before: &Self) -> bool {
        let (now, then) = (&self.reading, &before.reading);
        let has_ended_a_job = match (then.completed, now.completed) {
            (Some(Completed::Total(then)), Some(Completed::Total(now)))
            | (Some(Completed::LastMinute(then)), Some(Completed::LastMinute(now))) => now > then,
            _ => false,
        };
        let heads = then.oldest_ready_seconds.zip(now.oldest_ready_seconds);
        let head_moved = heads.is_some_and(|(then, now)| now + 1.5 < then + self.at - before.at);
        let is_running = now.running > Some(0.0) && (now.ready_workers != Some(0) || now.busy_workers > Some(0));
        // Without any of those signs, jobs may be passing through a queue that grows.
        let is_blind =
            now.running.is_none() && now.completed.is_none() && heads.is_none() && now.ready_workers != Some(0);
        now.waiting() == 0.0
            || now.waiting() < then.waiting()
            || has_ended_a_job
            || head_moved
            || is_running
            || is_blind
    }
}

impl Monitor {
    pub fn observe(&mut self, policy: &Policy, before: Option<&Decided>, decided: &Decided) -> Health {
        let (now, decision) = (decided.at, &decided.decision);
        self.asked_since = (decision.active && decision.desired_workers > 0).then(|| self.asked_since.unwrap_or(now));
        if before.is_none_or(|before| decided.has_worked_since(before)) {
            self.worked_at = now;
        }
        let size = |decided: &Decided| decided.platform.replicas.map_or(decided.needed(), f64::from);
        if before.is_none_or(|before| size(decided) > size(before)) {
            self.grew_at = now;
        }

        let (known, oldest, limit) = (self.health, decided.oldest_wait(), policy.longest_wait().unwrap_or(f64::MAX));
        if oldest > limit {
            self.past_target_at = now;
        }
        let was_late = known.is_some_and(|known| known.state == Condition::Late);
        let lingers = was_late && oldest > RECOVERED_SHARE * limit && now - self.past_target_at < RECOVERED_SECONDS;
        let state = match () {
            () if oldest > limit || lingers => Condition::Late,
            () if decision.active || decided.reading.waiting() > 0.0 => Condition::Ok,
            () => Condition::Idle,
        };
        let known = known.filter(|known| known.state == state);
        let (found, held) = (
            (state == Condition::Late).then(|| self.cause(policy, decided)).flatten(),
            known.and_then(|known| known.cause),
        );
        let is_provisional = matches!(held, None | Some(Cause::CatchingUp)) && found.is_some();
        let cause = if found == held || is_provisional || known.is_none() || now - self.cause_held_at >= CAUSE_SECONDS {
            self.cause_held_at = now;
            found
        } else {
            held
        };
        *self.health.insert(Health { state, cause, since: known.map_or(now, |known| known.since) })
    }

    fn cause(&self, policy: &Policy, decided: &Decided) -> Option<Cause> {
        let Decided { at: now, decision, estimate, platform, .. } = decided;
        let (limit, finding) =
            (decision.limited_by.as_ref().map(|by| by.limit), estimate.bottleneck.map(|found| found.finding));
        let start = estimate.startup_seconds.unwrap_or(policy.startup_seconds.get()) + platform.sync_seconds();
        let have_had_time = self.asked_since.is_some_and(|since| now - since > start);
        let is_shrinking = estimate.growth.is_some_and(|growth| growth < 0.0);
        let at_most = platform.max_replicas.is_some_and(|most| {
            let is_full = platform.replicas.is_some_and(|replicas| replicas >= most);
            (most < decision.ceiling.workers && decided.needed() > most.into())
                || (is_full && !is_shrinking && limit.is_none())
        });
        Some(match (limit, finding) {
            _ if decided.inputs().throttle().is_some() => Cause::Quota,
            (_, Some(Finding::Unused { .. })) if limit.is_none_or(|limit| !limit.limits_jobs()) => Cause::NoWorkers,
            _ if have_had_time && now - self.worked_at > SILENT_SECONDS => Cause::NoWorkers,
            (
                None | Some(Limit::Bottleneck { .. } | Limit::MaxWorkers),
                Some(Finding::Saturated { .. } | Finding::Stalled { .. }),
            ) => Cause::Bottleneck,
            // Until some worker takes a job, the limit is not yet what holds the fleet.
            _ if now - self.worked_at > SILENT_SECONDS => return self.asked_since.map(|_| Cause::CatchingUp),
            _ if at_most => Cause::MaxReplicas,
            (Some(Limit::MaxWorkers), _) => Cause::MaxWorkers,
            (Some(Limit::Bottleneck { .. }), _) => Cause::CatchingUp,
            (Some(_), _) => Cause::Quota,
            _ if is_shrinking
                || now - self.grew_at <= start
                || platform.replicas < Some(decision.desired_workers) && platform.replicas.is_some() =>
            {
                Cause::CatchingUp
            }
            _ => return None,
        })
    }
}

impl Decided {
    /// The numbers behind its health, and what to do.
    pub fn health_message(&self, policy: &Policy) -> String {
        let Self { reading, decision, platform, estimate, .. } = self;
        let (waiting, oldest) = (plural(reading.waiting().round(), "job"), span(self.oldest_wait()));
        let limit = match (self.health.state, policy.longest_wait()) {
            (Condition::Idle, _) => return "No job is ready or running.".to_owned(),
            (Condition::Late, Some(limit)) => span(limit),
            _ if reading.waiting() == 0.0 => return "No job is waiting.".to_owned(),
            (_, Some(limit)) => return format!("The queue holds {waiting}, and none has waited over {}.", span(limit)),
            (_, None) => {
                return format!("The queue holds {waiting}. Set targetWaitSeconds to learn when they are late.");
            }
        };
        let (ceiling, needed) = (&decision.ceiling, plural(self.needed(), "worker"));
        let (allowed, finding) =
            (plural(ceiling.workers, "worker"), estimate.bottleneck.map(|found| found.finding(None)));
        let why = match self.health.cause {
            Some(Cause::NoWorkers) => {
                let asked = plural(platform.replicas.unwrap_or(0).max(decision.desired_workers), "worker");
                let running = reading.running.filter(|running| *running > 0.0 && reading.ready_workers != Some(0));
                let seen = running
                    .map_or("no job is running".to_owned(), |jobs| format!("only {} at once are running", rough(jobs)));
                format!(
                    "The fleet should have {asked}, and {seen}: check whether they crash, are pending, or read another queue."
                )
            }
            Some(Cause::MaxReplicas) => format!(
                "The platform allows at most {}, and the queue calls for {}: raise maxReplicaCount.",
                plural(platform.max_replicas.unwrap_or(0), "replica"),
                if Some(self.needed()) > platform.max_replicas.map(f64::from) { needed } else { "more".to_owned() },
            ),
            Some(Cause::MaxWorkers) => format!("maxWorkers allows {allowed}, and more would help: raise it."),
            Some(Cause::Quota) => match self.inputs().throttle() {
                Some((name, seconds)) => {
                    format!("The quota {name} is spent for another {}: raise it, or slow the producers.", span(seconds))
                }
                None => format!("The quota {} allows {allowed}: raise it, or slow the producers.", ceiling.name),
            },
            Some(Cause::Bottleneck) => format!(
                "More workers would not help{}. Look at what the jobs share, such as a database or a provider.",
                finding.map_or(String::new(), |finding| format!(": {finding}"))
            ),
            Some(Cause::CatchingUp) => match estimate.growth.filter(|growth| *growth < 0.0) {
                Some(growth) => {
                    format!("The queue is getting shorter by {} jobs a second, and needs no action.", rough(-growth))
                }
                None => format!("The fleet is growing to {needed}, and needs no action yet."),
            },
            None => "No limit holds the fleet: check for jobs that no worker takes, such as those of low priority."
                .to_owned(),
        };
        format!("The oldest of {waiting} has waited {oldest}, against a target of {limit}. {why}")
    }
}
