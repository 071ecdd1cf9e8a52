//! How many workers a limit leaves useful.

use std::sync::Arc;

use super::{Inputs, Policy, RateLimit};
use crate::model::{Count, Limit, Positive, ceil, floor};

#[derive(Clone, Debug, PartialEq)]
pub struct Ceiling {
    pub name: Arc<str>,
    pub limit: Limit,
    pub workers: u32,
}

impl Ceiling {
    pub fn new(name: impl Into<Arc<str>>, limit: Limit, policy: &Policy) -> Self {
        let filled =
            limit.jobs_at_once(policy.job_seconds.map(Positive::get)).unwrap_or(f64::MAX) / policy.concurrency.as_f64();
        let workers = match limit {
            Limit::MaxWorkers => policy.max_workers.as_f64(),
            Limit::Rate { .. } => ceil(filled * policy.headroom.get()).max(1.0),
            Limit::InFlight { .. } => ceil(filled).max(1.0),
            // Rounded down: one worker more would take connections that are not there.
            Limit::Budget { units, cost } => floor(units / cost),
            Limit::Throttled { .. } => 0.0,
            Limit::Bottleneck { workers } => ceil(workers).max(1.0),
        };
        Self { name: name.into(), limit, workers: workers as u32 }
    }
}

/// The workload's quotas: its own, its shares, and those that its queue stores.
pub(super) fn quotas(policy: &Policy, inputs: Inputs<'_>) -> Vec<Ceiling> {
    // Under a wait target, a worker's measured slots replace the declared ones here too.
    let measured = inputs.estimate.concurrency.filter(|slots| *slots >= 0.75 && policy.wait.is_some());
    let policy = &Policy {
        concurrency: measured.map_or(policy.concurrency, |slots| Count::of(slots.round() as u32)),
        ..policy.clone()
    };
    let own = match policy.rate_limit {
        Some(RateLimit::Declared(rate)) => {
            Some(Limit::Rate { per_second: rate.per_second(), cost: policy.cost_per_job.get(), job_seconds: None })
        }
        Some(RateLimit::Auto) => inputs.learned.filter(|learned| learned.jobs_per_second > 0.0).map(|learned| {
            Limit::Rate { per_second: learned.jobs_per_second, cost: 1.0, job_seconds: Some(learned.job_seconds) }
        }),
        None => None,
    };
    let own = own.map(|limit| Ceiling::new("rateLimit", limit, policy));
    let shared =
        inputs.allowances.iter().filter_map(|part| Some(Ceiling::new(Arc::clone(&part.name), part.limit?, policy)));
    let stored = inputs.reading.stored_limits.iter().filter(|(_, limit)| limit.applies(policy));
    let found =
        inputs.found_slots.map(|units| Ceiling::new("beingLearned", Limit::InFlight { units, cost: 1.0 }, policy));
    own.into_iter()
        .chain(found)
        .chain(shared)
        .chain(stored.map(|(name, limit)| Ceiling::new(name.as_str(), *limit, policy)))
        .collect()
}

/// It applies under a wait target, and where a limit is to be learned. Otherwise the metric stays the plain backlog.
pub(super) fn bottleneck(policy: &Policy, inputs: Inputs<'_>) -> Option<Ceiling> {
    let applies = inputs.plan.is_some() || inputs.learns;
    let slots = inputs.estimate.bottleneck.filter(|_| applies)?.slots;
    let workers = slots / inputs.plan.map_or(policy.concurrency.as_f64(), |plan| plan.slots);
    Some(Ceiling::new("bottleneck", Limit::Bottleneck { workers }, policy))
}

impl Limit {
    /// A rate says nothing of workers without the time that a job takes.
    pub fn applies(self, policy: &Policy) -> bool {
        !matches!(self, Self::Rate { job_seconds: None, .. }) || policy.job_seconds.is_some()
    }
}
