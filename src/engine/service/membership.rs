//! Who shares each quota now: the config's workloads, and those of triggers that have joined and still call.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use super::{
    Configured, Service, Workload,
    sharing::{LiveQuota, QuotaReads},
};
use crate::engine::catalog::{Id, LiveSpec};

#[derive(Default)]
pub(super) struct Membership {
    /// Held, since their members hold them only weakly.
    groups: Vec<Arc<QuotaReads>>,
    live_quotas: HashMap<Id, Arc<LiveQuota>>,
    /// The triggers' workloads in them. One that is made anew from the same spec is another.
    joined: Vec<Weak<Workload>>,
    /// Those that a command defined, which is not called again.
    pub commanded: Vec<Arc<Workload>>,
}

impl Service {
    /// Makes the groups anew, if the config has changed or the triggers have.
    pub(super) fn regroup(&self, configured: &Configured, reloaded: bool) {
        let membership = &mut *self.membership.lock();
        let mut joined = self.registry.lock().sharing_quotas();
        joined.extend(membership.commanded.iter().cloned());
        if !reloaded && joined.iter().map(Arc::as_ptr).eq(membership.joined.iter().map(Weak::as_ptr)) {
            return;
        }
        let users: Vec<_> = configured.named.values().chain(&joined).collect();
        let specs: Vec<_> =
            users.iter().map(|user| (user.feed.name().to_string(), Arc::clone(&user.feed.spec))).collect();
        let (mut groups, mut live_quotas) = (Vec::new(), HashMap::new());
        for (group, places) in configured.catalog.quotas.groups(&specs) {
            let live = |quota: &str, spec: &LiveSpec| {
                membership.live_quotas.get(&spec.id).cloned().or_else(|| self.start_live(quota, spec))
            };
            let live: Vec<_> = group.quotas.iter().map(|(quota, spec)| live(&quota.name, spec.as_ref()?)).collect();
            live_quotas.extend(live.iter().flatten().map(|live| (live.id, Arc::clone(live))));
            let members: Vec<_> = places.into_iter().map(|place| users[place]).collect();
            groups.push(QuotaReads::start(&group, live, &members, self.tuning.reuse));
        }
        (membership.groups, membership.live_quotas, membership.joined) =
            (groups, live_quotas, joined.iter().map(Arc::downgrade).collect());
    }

    /// Before any answer for a workload that metadata defines, since without its group it would have no ceiling.
    pub(super) fn join_quotas(&self, configured: &Configured, workload: &Workload) {
        if !workload.feed.spec.settings.quotas.is_empty() && workload.subject.sharing.read().strong_count() == 0 {
            let others: Vec<_> = self.membership.lock().joined.iter().filter_map(Weak::upgrade).collect();
            workload.feed.join_after(others.iter().map(|other| &*other.feed));
            self.regroup(configured, false);
            self.attend(workload);
        }
    }
}
