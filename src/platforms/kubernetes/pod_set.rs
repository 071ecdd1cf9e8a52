//! The pods that a selector names, answered from memory.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use kube::runtime::reflector::{Store, store::Writer};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{
    ApiError, Kubernetes,
    marks::Written,
    pod::Pod,
    reflector::{Reflector, View},
};
use crate::config::Pods;

pub struct PodSet {
    pub(super) kubernetes: Arc<Kubernetes>,
    pub(super) target: Pods,
    /// Held for a whole round of marks, so that two workloads on the same pods do not both write one.
    pub(super) written: tokio::sync::Mutex<Written>,
    running: OnceLock<Running>,
}

struct Running {
    pods: Store<Pod>,
    view: watch::Receiver<View>,
    _task: AbortOnDropHandle<()>,
}

/// The sets in use, by namespace and selector.
pub(super) type PodSets = Mutex<std::collections::HashMap<(String, String), std::sync::Weak<PodSet>>>;

impl Kubernetes {
    /// Contacts nothing: the set's task starts on its first use, and ends when its last holder drops it.
    pub fn follow(self: &Arc<Self>, pods: &Pods) -> Arc<PodSet> {
        let mut sets = self.pod_sets.lock();
        let entry = sets.entry((pods.namespace.clone(), pods.selector.clone())).or_default();
        if let Some(set) = entry.upgrade() {
            return set;
        }
        let set = Arc::new(PodSet {
            kubernetes: Arc::clone(self),
            target: pods.clone(),
            written: tokio::sync::Mutex::default(),
            running: OnceLock::new(),
        });
        *entry = Arc::downgrade(&set);
        sets.retain(|_, set| set.strong_count() > 0);
        set
    }
}

impl PodSet {
    /// Returns once the first list has arrived or failed.
    pub async fn synced(&self) {
        // An error means that the task has ended with the runtime, so there is nothing to wait for.
        let _ = self.running().view.clone().wait_for(View::is_settled).await;
    }

    /// The Ready pods. An error before the first list, and once the API server has been lost for over `max_stale`.
    pub fn ready(&self, max_stale: Duration) -> Result<u32, ApiError> {
        self.running().view.borrow().ready(max_stale, &self.target.namespace)
    }

    /// Every pod, unless the API server is lost.
    pub(super) async fn current(&self) -> Result<Vec<Arc<Pod>>, ApiError> {
        self.synced().await;
        self.ready(Duration::ZERO).map(|_| self.running().pods.state())
    }

    fn running(&self) -> &Running {
        self.running.get_or_init(|| {
            let (writer, (sender, view)) = (Writer::default(), watch::channel(View::new()));
            let pods = writer.as_reader();
            let reflector = Reflector::new(Arc::clone(&self.kubernetes), self.target.clone(), writer, sender);
            Running { pods, view, _task: AbortOnDropHandle::new(tokio::spawn(reflector.run())) }
        })
    }
}
