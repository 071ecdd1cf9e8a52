//! One store and one scheduler for each connection in use.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use super::Tuning;
use crate::{
    engine::{
        catalog::{ConnectionSpec, Error, Id},
        meters::Meters,
        scheduler::Scheduler,
    },
    sources::store::Store,
};

pub(super) struct Pool {
    /// `None` for the demo's queue.
    pub store: Option<Store>,
    pub scheduler: Arc<Scheduler>,
    /// A trigger brought its connection string.
    inline: bool,
}

pub(super) struct Pools {
    /// A pool closes with the last config or workload that uses it.
    open: Mutex<HashMap<Id, Weak<Pool>>>,
    tuning: Tuning,
    pub meters: Meters,
}

impl Pools {
    pub fn new(tuning: Tuning) -> Self {
        Self { open: Mutex::default(), tuning, meters: Meters::default() }
    }

    pub fn get(&self, connection: &ConnectionSpec) -> Result<Arc<Pool>, Error> {
        let mut open = self.open.lock();
        if let Some(pool) = open.get(&connection.id).and_then(Weak::upgrade) {
            return Ok(pool);
        }
        open.retain(|_, pool| pool.strong_count() > 0);
        let (inline, most) = (connection.settings.guard.is_some(), self.tuning.most_inline_pools);
        if inline && open.values().filter_map(Weak::upgrade).filter(|pool| pool.inline).count() >= most {
            return Err(Error::Exhausted(format!(
                "connectionFromEnv: {most} inline connections are in use already; use named connections, or raise \
                 --max-inline-pools"
            )));
        }
        for warning in connection.warnings() {
            tracing::warn!("{warning}");
        }
        let store = Some(Store::new(&connection.settings));
        let meter = self.meters.reads(&connection.name, &connection.settings.endpoint.kind().to_string());
        let scheduler = Scheduler::new(Box::new(store.clone()), self.tuning.wake, Some(meter));
        let pool = Arc::new(Pool { store, scheduler, inline });
        open.insert(connection.id, Arc::downgrade(&pool));
        Ok(pool)
    }

    pub fn in_memory(&self) -> Arc<Pool> {
        Arc::new(Pool { store: None, scheduler: Scheduler::new(Box::new(None), self.tuning.wake, None), inline: false })
    }
}
