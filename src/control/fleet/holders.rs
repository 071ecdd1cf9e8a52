//! What a reading tells of the jobs on each VM.

use std::collections::BTreeMap;

use super::{Set, Vm};
use crate::model::{Bound, Reading, host_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Heard {
    /// A worker on the VM holds a job, or may.
    Busy,
    Idle,
    /// The store names no worker on it.
    Silent,
}

#[derive(Default)]
pub struct Holders<'a> {
    hosts: BTreeMap<&'a str, Heard>,
    /// A busy worker whose name holds no VM's host name.
    pub stranger: Option<&'a str>,
    /// Every job that is held is on a known VM, so the others hold none.
    pub complete: bool,
    /// The store names idle workers too, so silence means that none is heard.
    pub names_idle: bool,
}

impl<'a> Holders<'a> {
    pub fn new(reading: &'a Reading, set: &'a Set) -> Self {
        let Some(busy) = &reading.busy_names else { return Self::default() };
        let host = |worker: &str| host_of(&worker.to_lowercase(), set.vms.iter().map(|vm| vm.host.as_str()));
        let idle = reading.idle_names.iter().flatten().filter_map(|worker| Some((host(worker)?, Heard::Idle)));
        // A list that was cut short may lack a busy worker beside an idle one.
        let whole = reading.bounds.workers == Bound::Exact;
        let (mut hosts, mut stranger) = (idle.filter(|_| whole).collect::<BTreeMap<_, _>>(), None);
        for worker in busy.iter().chain(&reading.unsure_names) {
            match host(worker) {
                Some(host) => drop(hosts.insert(host, Heard::Busy)),
                None => stranger = Some(worker.as_str()),
            }
        }
        let named = reading.running.is_some_and(|running| running == 0.0 || !busy.is_empty());
        let complete = whole && named && stranger.is_none() && reading.bounds.running == Bound::Exact;
        Self { hosts, stranger, complete, names_idle: reading.idle_names.is_some() }
    }

    pub fn on(&self, vm: &Vm) -> Heard {
        self.hosts.get(vm.host.as_str()).copied().unwrap_or(Heard::Silent)
    }
}
