//! What `drive` shows of a fleet.

use crate::{
    config::FleetSettings,
    control::fleet::{Set, State},
};

#[derive(Clone, Debug)]
pub struct FleetReport {
    pub workload: String,
    /// By state. Empty while the set cannot be read.
    pub vms: Vec<(&'static str, u32)>,
    pub wanted: Option<u32>,
    pub errors: u64,
    pub problems: Vec<String>,
}

impl FleetReport {
    pub fn new(
        fleet: &FleetSettings,
        set: Option<&Set>,
        wanted: Option<u32>,
        errors: u64,
        problems: Vec<String>,
    ) -> Self {
        let count = |set: &Set, word| {
            set.count(|vm| vm.state.word() == word) + if word == State::Starting.word() { set.unlisted() } else { 0 }
        };
        let vms = set.into_iter().flat_map(|set| State::WORDS.map(|word| (word, count(set, word)))).collect();
        Self { workload: fleet.workload.clone(), vms, wanted, errors, problems }
    }
}
