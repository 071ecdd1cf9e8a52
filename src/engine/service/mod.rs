//! Wires the catalog to running workloads: each spec gets a reader on its store's scheduler, and a feed.

mod membership;
mod pools;
mod refusals;
mod registry;
mod reload;
mod saving;
mod sharing;
mod survey;
#[cfg(test)]
mod tests;
mod trigger;
mod tuning;
mod workload;

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use pools::Pools;
pub use refusals::Refusal;
use refusals::Refusals;
use registry::{Registry, base_name};
use tokio::sync::watch;
pub use trigger::Trigger;
pub use tuning::Tuning;
pub use workload::{Subscription, Workload};

use crate::{
    config::{Metadata, WorkloadSettings},
    engine::{
        catalog::{Caller, Catalog, ConnectionSpec, Error, Request, Spec},
        meters::Meters,
        publish::{FleetReport, Journal},
        saved::Saved,
    },
    model::{Problems, Reading},
    platforms::kubernetes::{Event, Kubernetes, ObjectName},
    sources::{queue::Reader, store::Store},
};

pub struct Service {
    pub tuning: Tuning,
    pub journal: Arc<Journal>,
    /// Why the config file is not the one in use, if it is not.
    pub config_problems: Mutex<Option<Problems>>,
    /// Under `drive`, by name.
    pub fleets: Mutex<BTreeMap<String, FleetReport>>,
    pub saved: Saved,
    configured: RwLock<Arc<Configured>>,
    reloaded: watch::Sender<()>,
    /// Locked after `configured`, and before `registry`.
    membership: Mutex<membership::Membership>,
    registry: Mutex<Registry>,
    refusals: Mutex<Refusals>,
    pools: Pools,
    kubernetes: Arc<Kubernetes>,
    /// Only `serve` and `drive` read unasked, and mark pods.
    serving: AtomicBool,
}

/// One version of the config, running.
#[derive(Default)]
struct Configured {
    catalog: Catalog,
    named: BTreeMap<String, Arc<Workload>>,
    /// Held, so that they stay open with no workload on them.
    _pools: Vec<Arc<pools::Pool>>,
}

impl Service {
    /// Connects to nothing.
    pub fn new(catalog: Catalog, tuning: Tuning) -> Self {
        let service = Self {
            tuning,
            journal: Arc::default(),
            config_problems: Mutex::default(),
            fleets: Mutex::default(),
            saved: Saved::default(),
            configured: RwLock::default(),
            reloaded: watch::Sender::new(()),
            membership: Mutex::default(),
            registry: Mutex::default(),
            refusals: Mutex::default(),
            pools: Pools::new(tuning),
            kubernetes: Arc::default(),
            serving: AtomicBool::new(false),
        };
        service.reload(catalog);
        service
    }

    /// Named workloads over readings that the caller keeps up to date, on a clock of its own: nothing is reused.
    pub fn in_memory(workloads: impl IntoIterator<Item = (String, WorkloadSettings, Arc<Mutex<Reading>>)>) -> Self {
        let service = Self::new(Catalog::default(), Tuning { reuse: Duration::ZERO, ..Tuning::DEFAULT });
        let (mut configured, pool) = (Configured::default(), service.pools.in_memory());
        for (name, settings, reading) in workloads {
            let spec = Arc::new(Spec::without_store(&name, settings));
            let workload =
                service.start_reading(name.as_str().into(), Arc::clone(&spec), &pool, Reader::Memory(reading), None);
            configured.catalog.workloads.insert(name.clone(), spec);
            configured.named.insert(name, workload);
        }
        *service.configured.write() = Arc::new(configured);
        service
    }

    fn configured(&self) -> Arc<Configured> {
        Arc::clone(&self.configured.read())
    }

    pub fn meters(&self) -> &Meters {
        &self.pools.meters
    }

    /// The config's connections, by name.
    pub fn stores(&self) -> Vec<(String, Store)> {
        let store = |spec: &Arc<ConnectionSpec>| Some((spec.name.clone(), self.pools.get(spec).ok()?.store.clone()?));
        self.configured().catalog.connections().filter_map(store).collect()
    }

    /// The names of the workloads in the config.
    pub fn names(&self) -> Vec<String> {
        self.configured().named.keys().cloned().collect()
    }

    pub fn with_catalog<T>(&self, look_up: impl FnOnce(&Catalog) -> T) -> T {
        look_up(&self.configured().catalog)
    }

    /// Changes at each reload.
    pub fn reloads(&self) -> watch::Receiver<()> {
        self.reloaded.subscribe()
    }

    /// A named workload, or a live one as `namespace/name`.
    pub fn find(&self, name: &str) -> Result<Trigger, Error> {
        let configured = self.configured();
        let found = configured.named.get(name).cloned().or_else(|| self.registry.lock().find(name));
        found
            .map(|workload| self.as_configured(workload))
            .ok_or_else(|| configured.catalog.unknown_workload(name, Caller::Operator))
    }

    fn as_configured(&self, workload: Arc<Workload>) -> Trigger {
        let policy = workload.feed.spec.settings.policy.clone();
        Trigger::new(workload, policy, self)
    }

    /// Triggers that have lately been refused, and not mended since.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.refusals.lock().current()
    }

    /// Takes note of a call from KEDA: whose workload it is, or why it is refused.
    pub fn note_call(&self, [namespace, name]: [&str; 2], outcome: &Result<Trigger, Error>, wants_metrics: bool) {
        let (label, object) =
            (base_name(namespace, name), ObjectName::new(namespace, name).filter(|_| self.tuning.sees_cluster));
        match outcome {
            Ok(Trigger { workload, .. }) => {
                self.refusals.lock().accept(&label);
                let target =
                    object.and_then(|object| workload.feed.owners.called_by(&self.kubernetes, object, wants_metrics));
                target.inspect(|target| workload.is_for(target));
            }
            Err(error) => {
                let Some(message) = self.refusals.lock().refuse(&label, &error.to_string()) else { return };
                tracing::warn!(object = label, error = message, "trigger refused");
                if let Some(object) = object {
                    self.kubernetes.publish(Event {
                        object,
                        is_warning: true,
                        reason: "TriggerRefused".to_owned(),
                        message,
                    });
                }
            }
        }
    }

    /// Touches no store.
    pub fn trigger(&self, metadata: Metadata, caller: Caller<'_>) -> Result<Trigger, Error> {
        // Held throughout, so that a reload cannot pass between the checks and the registry.
        let configured = self.configured.read();
        let catalog = &configured.catalog;
        let mut trigger = match (catalog.request(metadata, caller)?, caller) {
            (Request::Named(name, policy), _) => {
                let workload = configured.named.get(&name).ok_or_else(|| catalog.unknown_workload(&name, caller))?;
                Trigger::new(Arc::clone(workload), *policy, self)
            }
            (Request::Defined(metadata), Caller::Operator) => {
                let spec = catalog.define(metadata, caller)?;
                catalog.allow_defined(&spec, caller)?;
                let workload = self.start("command line".into(), Arc::new(spec), None)?;
                if !workload.feed.spec.settings.quotas.is_empty() {
                    self.membership.lock().commanded.push(Arc::clone(&workload));
                }
                self.join_quotas(&configured, &workload);
                self.as_configured(workload)
            }
            (Request::Defined(metadata), Caller::Trigger { namespace, name }) => {
                let workload = self.registry.lock().get_or_add(self, catalog, metadata, [namespace, name])?;
                self.join_quotas(&configured, &workload);
                self.as_configured(workload)
            }
        };
        if let Caller::Trigger { namespace, name } = caller {
            trigger.workload.is_for(name);
            trigger.scale(namespace, name);
        }
        Ok(trigger)
    }
}
