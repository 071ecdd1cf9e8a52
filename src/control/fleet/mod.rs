//! The plan for a fleet of VMs: a pure function of the decision, the VMs and the time.

mod holders;
mod set;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use holders::{Heard, Holders};
pub use set::{Set, State, Vm};

use super::{Platform, PlatformKind};
use crate::model::Reading;

/// A worker that falls silent over a job may be finishing it: Celery's sends no heartbeat in a warm shutdown.
const SILENT_WORK_SECONDS: f64 = 3600.0;
/// Azure's limit.
const LARGEST_SET: u32 = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rules {
    pub min_workers: u32,
    pub idle_seconds: f64,
    pub retire: Retire,
}

impl Rules {
    /// The fleet as a platform. It starts VMs as soon as they are asked for, and keeps them until they have been idle.
    pub fn platform(self, set: Option<&Set>) -> Platform {
        Platform {
            kind: PlatformKind::Direct,
            replicas: set.map(|set| set.count(|vm| matches!(vm.state, State::Starting | State::Running))),
            min_replicas: Some(self.min_workers),
            scale_down_seconds: Some(self.idle_seconds),
            ..Platform::default()
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Retire {
    Idle,
    /// It alone cannot lose a job.
    #[default]
    Stopped,
}

/// A decision on a fresh reading.
#[derive(Clone, Copy)]
pub struct Demand<'a> {
    pub reading: &'a Reading,
    /// Zero unless the workload is active.
    pub workers: u32,
    pub ceiling: u32,
    pub startup_seconds: f64,
}

/// By VM key. Losing it only makes VMs wait their `idleSeconds` again.
#[derive(Clone, Debug, Default)]
pub struct Timers {
    spare_since: BTreeMap<String, f64>,
    /// Of those that have not been heard idle since.
    busy_at: BTreeMap<String, f64>,
    /// Since when the fleet has had idle VMs that it does not need.
    surplus_since: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Growth {
    /// Zero where a capacity that failed is asked for again.
    pub by: u32,
    pub capacity: u32,
}

#[derive(Debug, Default)]
pub struct Plan<'a> {
    pub wanted: Option<u32>,
    pub grow: Option<Growth>,
    pub delete: Vec<&'a Vm>,
    /// A busy worker that could be on any VM.
    pub stranger: Option<&'a str>,
    /// Spare VMs have had the time to stop themselves, and have not.
    pub never_stop: bool,
    pub timers: Timers,
}

/// Without a demand, only VMs that have stopped go.
pub fn plan<'a>(rules: Rules, demand: Option<Demand<'a>>, set: &'a Set, timers: &Timers, now: f64) -> Plan<'a> {
    let mut delete: Vec<_> = set.vms.iter().filter(|vm| vm.state == State::Stopped && !vm.protected).collect();
    let Some(demand) = demand else {
        return Plan {
            delete,
            timers: Timers { busy_at: timers.busy_at.clone(), ..Timers::default() },
            ..Plan::default()
        };
    };
    let ceiling = demand.ceiling.min(LARGEST_SET);
    let wanted = demand.workers.max(rules.min_workers).min(ceiling);
    let holders = Holders::new(demand.reading, set);
    let works = |vm: &Vm| match vm.state {
        State::Running => true,
        State::Failed { .. } => holders.on(vm) != Heard::Silent,
        _ => false,
    };
    let never_ran = |vm: &&Vm| vm.state == State::Failed { powered: false } && !works(vm) && !vm.protected;
    delete.extend(set.vms.iter().filter(never_ran));

    let busy_at = set.vms.iter().filter_map(|vm| match holders.on(vm) {
        Heard::Busy => Some((vm.key.clone(), now)),
        Heard::Silent if holders.names_idle => Some((vm.key.clone(), *timers.busy_at.get(&vm.key)?)),
        _ => None,
    });
    let mut next = Timers { busy_at: busy_at.collect(), ..Timers::default() };
    if rules.retire == Retire::Idle {
        let holds_nothing = |vm: &&Vm| match holders.on(vm) {
            Heard::Busy => false,
            Heard::Idle => true,
            Heard::Silent => {
                let may_be_finishing = next.busy_at.get(&vm.key).is_some_and(|at| now - at < SILENT_WORK_SECONDS);
                holders.complete && !vm.host.is_empty() && !may_be_finishing
            }
        };
        let since = |vm: &Vm| timers.spare_since.get(&vm.key).copied().unwrap_or(now);
        let free = set.vms.iter().filter(|vm| !vm.protected).filter(holds_nothing);
        let mut spare: Vec<_> = free.clone().filter(|vm| works(vm)).collect();
        spare.sort_by(|a, b| since(a).total_cmp(&since(b)));
        spare.truncate(set.count(works).saturating_sub(wanted) as usize);
        spare.extend(free.filter(|vm| vm.state == State::Failed { powered: true } && !works(vm)));

        let reading = demand.reading;
        let jobs_wait = reading.waiting() > 0.0 || reading.unexamined > 0.0;
        let has_waited = |vm: &&Vm| {
            let may_be_starting = holders.names_idle && holders.on(vm) == Heard::Silent;
            now - since(vm) >= rules.idle_seconds + if may_be_starting { demand.startup_seconds } else { 0.0 }
        };
        delete.extend(spare.iter().copied().filter(has_waited).filter(|_| !jobs_wait));
        next.spare_since = spare.iter().map(|vm| (vm.key.clone(), since(vm))).collect();
    }
    let is_idle = |vm: &Vm| works(vm) && !vm.protected && holders.on(vm) != Heard::Busy;
    let shows_idle = demand.reading.busy_names.is_some() || demand.reading.running <= Some(0.0);
    let has_surplus =
        set.count(works) > wanted && set.count(is_idle) > 0 && shows_idle && demand.reading.waiting() == 0.0;
    next.surplus_since = (has_surplus && rules.retire == Retire::Stopped).then(|| timers.surplus_since.unwrap_or(now));
    let never_stop = next.surplus_since.is_some_and(|since| now - since > 2.0 * rules.idle_seconds);
    let missing = wanted.saturating_sub(set.count(|vm| works(vm) || vm.state == State::Starting));
    let stranger = holders.stranger.filter(|_| rules.retire == Retire::Idle && !set.vms.is_empty());
    Plan { wanted: Some(wanted), grow: growth(set, missing, ceiling), delete, stranger, never_stop, timers: next }
}

/// The capacity is worked out from the list, so asking twice asks for the same VMs. It is never lowered, since Azure
/// would then choose whom to delete. Every VM counts towards the ceiling until it has gone.
fn growth(set: &Set, missing: u32, ceiling: u32) -> Option<Growth> {
    let (kept, room) = (set.kept(), ceiling.saturating_sub(set.count(|vm| vm.state == State::Deleting)));
    let capacity = (kept + missing).min(room);
    if capacity > kept.max(set.capacity) {
        Some(Growth { by: capacity - kept.max(set.capacity), capacity })
    } else {
        (set.failed && capacity > kept && set.capacity <= room).then_some(Growth { by: 0, capacity: set.capacity })
    }
}
