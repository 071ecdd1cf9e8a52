//! Every live workload at once, without a burst of reads that would hold up KEDA's calls.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::timeout;

use super::{Service, Trigger, Workload};
use crate::{
    engine::{catalog::Error, publish::Status, scheduler::Purpose},
    sources::store::READ_TIMEOUT,
};

impl Service {
    /// Named workloads, then those that triggers have lately asked for.
    pub fn live(&self) -> Vec<Arc<Workload>> {
        let mut live: Vec<_> = self.configured().named.values().cloned().collect();
        live.extend(self.registry.lock().listed());
        live
    }

    /// Reads the live workloads that it can in the time of one read. `Trigger::last_known` then gives each one's status.
    pub async fn survey(&self) -> Vec<Trigger> {
        let live = self.live();
        // Oldest first, so that those whom one survey did not reach lead the next.
        let mut by_age: Vec<_> = live.iter().map(|workload| &workload.demands).collect();
        by_age.sort_by_cached_key(|demands| demands.last_read());
        let reads = by_age.into_iter().map(|demands| demands.fresh(self.tuning.reuse, 0, Purpose::Tracking));
        let _ = timeout(READ_TIMEOUT, join_all(reads)).await;
        live.into_iter().map(|workload| self.as_configured(workload)).collect()
    }
}

impl Trigger {
    pub fn last_known(&self) -> Result<Status, Error> {
        Ok(self.remembered(self.workload.feed.spec.settings.max_stale.max(self.tuning.reuse + READ_TIMEOUT * 2))?)
    }
}
