//! What a scale set does, apart from how it is asked.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use crate::support::Process;

/// How long an operation takes. New VMs are not listed for the first half of it.
const OPERATION: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Uniform,
    Flexible,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Resize,
    Delete,
}

/// What runs on a VM. Dropping it kills it at once.
pub struct Guest {
    pub process: Process,
    /// It makes this file to power off.
    pub switch: PathBuf,
}

type Boot = Box<dyn Fn(&str) -> Option<Guest> + Send>;

pub(super) struct Vm {
    pub id: String,
    pub host: String,
    pub provisioning: &'static str,
    pub power: Option<&'static str>,
    since: Instant,
    guest: Option<Guest>,
}

pub(super) struct Operation {
    /// `None` while it is under way.
    pub succeeded: Option<bool>,
    doomed: bool,
    since: Instant,
}

pub struct ScaleSet {
    pub overprovision: bool,
    /// Whether its first VM is protected from scale-in.
    pub protects_first: bool,
    /// The next operation of each of these kinds fails, and changes nothing.
    pub failing: Vec<Change>,
    /// The most VMs that it ever had.
    pub peak: usize,
    /// The power state of each VM that was removed, when it was.
    pub removed: Vec<Option<&'static str>>,
    pub(super) mode: Mode,
    pub(super) version: u32,
    pub(super) vms: Vec<Vm>,
    pub(super) operations: Vec<Operation>,
    made: u32,
    boot: Boot,
}

impl ScaleSet {
    /// `boot` gets the host name of each VM that starts.
    pub fn new(mode: Mode, boot: impl Fn(&str) -> Option<Guest> + Send + 'static) -> Self {
        Self {
            overprovision: false,
            protects_first: false,
            failing: Vec::new(),
            peak: 0,
            removed: Vec::new(),
            mode,
            version: 1,
            vms: Vec::new(),
            operations: Vec::new(),
            made: 0,
            boot: Box::new(boot),
        }
    }

    pub fn capacity(&self) -> usize {
        self.vms.len()
    }

    /// What the guests have printed.
    pub fn consoles(&self) -> String {
        self.vms.iter().filter_map(|vm| Some(vm.guest.as_ref()?.process.output())).collect()
    }

    /// Adds a VM that never started.
    pub fn add_failed(&mut self) {
        self.add().provisioning = "Failed";
    }

    /// As Azure does, a lower capacity removes the newest VMs, working or not.
    pub fn resize(&mut self, capacity: usize) {
        if self.begin(Change::Resize) {
            while self.vms.len() < capacity {
                self.add();
            }
            self.removed.extend(self.vms.drain(capacity..).map(|vm| vm.power));
        }
    }

    pub(super) fn delete(&mut self, ids: &[String]) {
        if self.begin(Change::Delete) {
            for vm in self.vms.iter_mut().filter(|vm| ids.contains(&vm.id) && vm.provisioning != "Deleting") {
                self.removed.push(vm.power);
                (vm.provisioning, vm.since, vm.guest) = ("Deleting", Instant::now(), None);
            }
        }
    }

    pub(super) fn listed(&self) -> impl Iterator<Item = &Vm> {
        self.vms.iter().filter(|vm| vm.provisioning != "Creating" || vm.since.elapsed() > OPERATION / 2)
    }

    pub(super) fn advance(&mut self) {
        let now = Instant::now();
        let before = self.vms.len();
        self.vms.retain(|vm| vm.provisioning != "Deleting" || now - vm.since < OPERATION);
        self.version += u32::from(self.vms.len() != before);
        for vm in &mut self.vms {
            if vm.provisioning == "Creating" && now - vm.since >= OPERATION {
                (vm.provisioning, vm.power, vm.guest) = ("Succeeded", Some("running"), (self.boot)(&vm.host));
            }
            if vm.guest.as_ref().is_some_and(|guest| fs::remove_file(&guest.switch).is_ok()) {
                (vm.power, vm.guest) = (Some("stopped"), None);
            }
        }
        // A little later than its VMs, which were stamped after it.
        for operation in self.operations.iter_mut().filter(|operation| now - operation.since > OPERATION * 11 / 10) {
            operation.succeeded = Some(!operation.doomed);
        }
    }

    /// Whether the change is to happen.
    fn begin(&mut self, change: Change) -> bool {
        let doomed = self.failing.contains(&change);
        self.failing.retain(|failing| *failing != change);
        self.operations.push(Operation { succeeded: None, doomed, since: Instant::now() });
        self.version += 1;
        !doomed
    }

    /// A Uniform set reuses its lowest free id. No host name can be worked out from an id.
    fn add(&mut self) -> &mut Vm {
        self.made += 1;
        let id = match self.mode {
            Mode::Uniform => {
                (0..=self.vms.len()).map(|id| id.to_string()).find(|id| self.vms.iter().all(|vm| vm.id != *id)).unwrap()
            }
            Mode::Flexible => format!("workers_{:08x}", self.made),
        };
        let host = format!("workers{:06X}", 0xA0 + self.made);
        self.vms.push(Vm { id, host, provisioning: "Creating", power: None, since: Instant::now(), guest: None });
        self.peak = self.peak.max(self.vms.len());
        self.vms.last_mut().unwrap()
    }
}
