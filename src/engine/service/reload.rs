//! Moves to another version of the config. Whatever has the same id in both stays as it is.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use super::{Configured, Service};
use crate::{
    config::Metadata,
    engine::catalog::{Caller, Catalog, Spec},
};

impl Service {
    pub fn reload(&self, catalog: Catalog) {
        let before = self.configured();
        let pools = catalog.connections().filter_map(|connection| self.pools.get(connection).ok()).collect();
        let mut next = Configured { _pools: pools, ..Configured::default() };
        for (name, spec) in &catalog.workloads {
            let old = before.named.get(name);
            let workload = match old.filter(|old| old.feed.spec.id == spec.id) {
                Some(same) => Ok(Arc::clone(same)),
                None => self.start(name.as_str().into(), Arc::clone(spec), old.map(|old| &**old)),
            };
            let workload = workload.inspect(|workload| workload.is_for(name));
            // The catalog has checked all that could fail.
            next.named.extend(workload.ok().map(|workload| (name.clone(), workload)));
        }

        let mut configured = self.configured.write();
        // Namespaces are checked at each call, so here any that is allowed will do.
        let still_holds = |metadata: &Metadata, workload: &super::Workload| {
            let allowed = workload.feed.spec.connection.as_ref().and_then(|old| {
                catalog.connections().find(|new| new.id == old.id)?.settings.namespaces.as_ref()?.first()
            });
            let caller = Caller::Trigger { namespace: allowed.map_or("", String::as_str), name: "" };
            let holds =
                |spec: Spec| spec.id == workload.feed.spec.id && catalog.allow_defined(&spec, Caller::Operator).is_ok();
            catalog.define(metadata.clone(), caller).is_ok_and(holds)
        };
        self.registry.lock().retain(still_holds);
        next.catalog = catalog;
        self.regroup(&next, true);
        let joined = self.registry.lock().sharing_quotas();
        next.named.values().chain(&joined).for_each(|workload| self.attend(workload));
        *configured = Arc::new(next);
        drop(configured);
        self.reloaded.send_replace(());
    }

    /// Starts the reading and the marking that go on between calls.
    pub fn start_serving(&self) {
        self.serving.store(true, Relaxed);
        self.configured().named.values().for_each(|workload| self.attend(workload));
    }

    /// Runs until dropped.
    pub async fn expire_idle(&self) {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.registry.lock().expire(self.tuning.idle);
            self.regroup(&self.configured.read(), false);
        }
    }
}
