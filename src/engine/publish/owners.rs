//! The scaled objects that call for a workload, and what the cluster shows of their fleet.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    control::{Platform, PlatformKind, Policy},
    platforms::kubernetes::{Event, Kubernetes, ObjectName, Sighting},
};

const MOST_OWNERS: usize = 8;
/// KEDA polls every 30 s by default, so one that has been silent for this long after another's call is gone.
const GONE_AFTER: Duration = Duration::from_secs(100);

#[derive(Default)]
pub struct Owners(Mutex<Option<Seen>>);

struct Seen {
    cluster: Arc<Kubernetes>,
    all: Vec<Owner>,
}

struct Owner {
    name: ObjectName,
    called: Instant,
    /// KEDA asks a `ScaledObject`'s trigger for a metric only once it has made the HPA.
    wants_metrics: bool,
}

impl Owners {
    /// Gives the name of the object's scale target, if that is known.
    pub fn called_by(&self, cluster: &Arc<Kubernetes>, name: ObjectName, wants_metrics: bool) -> Option<String> {
        let target = if let Sighting::Found(hpa) = cluster.hpa(&name) { Some(hpa.target) } else { None };
        let mut seen = self.0.lock();
        let all = &mut seen.get_or_insert_with(|| Seen { cluster: Arc::clone(cluster), all: Vec::new() }).all;
        let wanted_before = all.extract_if(.., |owner| owner.name == name).any(|owner| owner.wants_metrics);
        all.retain(|owner| owner.called.elapsed() < GONE_AFTER);
        all.truncate(MOST_OWNERS - 1);
        all.push(Owner { name, called: Instant::now(), wants_metrics: wants_metrics || wanted_before });
        target
    }

    /// The replicas of two fleets on one queue say nothing of what one worker does, so those give `None`.
    pub(super) fn platform(&self, policy: &Policy) -> Option<Platform> {
        let seen = self.0.lock();
        let Seen { cluster, all } = seen.as_ref()?;
        let (mut found, mut is_a_job) = (Vec::new(), false);
        for owner in all {
            match cluster.hpa(&owner.name) {
                Sighting::Found(hpa) => found.push(hpa.platform),
                Sighting::Absent => is_a_job |= owner.wants_metrics,
                Sighting::Unknown => return None,
            }
        }
        match found[..] {
            [only] => Some(only),
            // A caller from another cluster has no HPA here either, so the key stands.
            [] if is_a_job && !policy.given.platform => {
                Some(Platform { kind: PlatformKind::ScaledJob, ..Platform::default() })
            }
            _ => None,
        }
    }

    pub(super) fn publish(&self, is_warning: bool, reason: &str, message: &str) {
        let Some(Seen { cluster, all }) = &*self.0.lock() else { return };
        for owner in all {
            cluster.publish(Event {
                object: owner.name.clone(),
                is_warning,
                reason: reason.to_owned(),
                message: message.to_owned(),
            });
        }
    }
}
