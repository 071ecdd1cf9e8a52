//! What a store and a cluster show of a modelled fleet.

use super::{Millis, fleet::Fleet, incidents::Fault, millis};
use crate::{config::Keys, model::Reading};

/// A part of a reading that some stores or clusters do not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hidden {
    Completed,
    Oldest,
    Running,
    Workers,
    Replicas,
}

#[derive(Clone, Debug, Default)]
pub(super) struct View {
    hidden: Vec<Hidden>,
    /// How long before it is ready each job shows as deferred.
    scheduled: Millis,
}

impl View {
    pub fn parse(keys: &mut Keys) -> Self {
        let mut hidden = Vec::new();
        for name in keys.list("hidden") {
            match name.as_str() {
                "completed" => hidden.push(Hidden::Completed),
                "oldest" => hidden.push(Hidden::Oldest),
                "running" => hidden.push(Hidden::Running),
                "workers" => hidden.push(Hidden::Workers),
                "replicas" => hidden.push(Hidden::Replicas),
                _ => keys.reject("hidden", &name, "any of completed, oldest, running, workers and replicas"),
            }
        }
        Self { hidden, scheduled: super::scenario::time(keys, "scheduledSeconds").unwrap_or(0) }
    }

    pub fn shows_scheduled(&self) -> bool {
        self.scheduled > 0
    }

    pub fn shows(&self, part: Hidden) -> bool {
        !self.hidden.contains(&part)
    }

    /// `None` while the store cannot be read. `horizon` is how far ahead deferred jobs count as due soon.
    pub fn reading(&self, fleet: &Fleet, horizon: Option<f64>) -> Option<Reading> {
        let whole = Some(fleet.reading()).filter(|_| !fleet.has(Fault::NoReadings))?;
        let scheduled =
            |ahead: Millis| if self.scheduled > 0 { fleet.arriving_within(ahead.min(self.scheduled)) } else { 0.0 };
        Some(Reading {
            deferred: whole.deferred.map(|retries| retries + scheduled(Millis::MAX)),
            due_soon: horizon.map(|seconds| scheduled(millis(seconds))),
            completed: whole.completed.filter(|_| self.shows(Hidden::Completed)),
            oldest_ready_seconds: whole.oldest_ready_seconds.filter(|_| self.shows(Hidden::Oldest)),
            running: whole.running.filter(|_| self.shows(Hidden::Running)),
            ready_workers: whole.ready_workers.filter(|_| self.shows(Hidden::Workers)),
            busy_workers: whole.busy_workers.filter(|_| self.shows(Hidden::Workers)),
            ..whole
        })
    }
}
