//! A scale set, as Azure last showed it.

#[derive(Clone, Debug, Default)]
pub struct Set {
    /// It leads the list: a VM counts here before it is listed.
    pub capacity: u32,
    /// Its latest change failed, so VMs that are not listed will not come.
    pub failed: bool,
    pub vms: Vec<Vm>,
}

#[derive(Clone, Debug)]
pub struct Vm {
    /// What a delete names. Azure gives it to a later VM again.
    pub id: String,
    /// Tells this VM from every other, even one that takes its name later.
    pub key: String,
    /// In lower case. Empty if Azure does not tell.
    pub host: String,
    pub state: State,
    /// The VM's owner has protected it from scale-in.
    pub protected: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Starting,
    Running,
    Stopping,
    Stopped,
    /// One that has power may run a worker all the same.
    Failed {
        powered: bool,
    },
    Deleting,
}

impl State {
    pub const WORDS: [&str; 5] = ["starting", "running", "stopped", "failed", "leaving"];

    pub fn word(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Stopped => "stopped",
            Self::Failed { .. } => "failed",
            Self::Stopping | Self::Deleting => "leaving",
        }
    }
}

impl Set {
    pub fn count(&self, wanted: impl Fn(&Vm) -> bool) -> u32 {
        self.vms.iter().filter(|vm| wanted(vm)).count() as u32
    }

    /// The listed VMs that the capacity stands for.
    pub fn kept(&self) -> u32 {
        self.count(|vm| vm.state != State::Deleting)
    }

    pub fn unlisted(&self) -> u32 {
        if self.failed { 0 } else { self.capacity.saturating_sub(self.kept()) }
    }
}

impl std::fmt::Display for Vm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.id, if self.host.is_empty() { "no host name" } else { &self.host })
    }
}
