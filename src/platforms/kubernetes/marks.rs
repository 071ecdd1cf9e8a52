//! Keeps `pod-deletion-cost` on busy pods, so that a scale-in takes idle ones first.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::{
    Access, ApiError, PodSet,
    pod::{BUSY_COST, COST_ANNOTATION, Pod},
};
use crate::model::host_of;

/// Pods as jobweir's own writes left them, by name, until the reflector has caught up.
#[derive(Default)]
pub(super) struct Written(BTreeMap<String, Arc<Pod>>);

impl Written {
    /// Puts each write that `pods` does not show yet in its place, and forgets the others.
    fn overlay(&mut self, pods: &mut [Arc<Pod>]) {
        let mut writes = std::mem::take(&mut self.0);
        for pod in pods {
            if let Some((name, newer)) =
                writes.remove_entry(pod.name()).filter(|(_, own)| own.version() > pod.version())
            {
                *pod = Arc::clone(&newer);
                self.0.insert(name, newer);
            }
        }
    }
}

impl PodSet {
    /// Writes only where a mark is wrong. `doubted` carries, from call to call, the pods found marked and idle.
    pub async fn mark_busy(&self, busy_workers: &[String], doubted: &mut BTreeSet<String>) -> Result<(), ApiError> {
        let mut written = self.written.lock().await;
        let mut pods = self.current().await?;
        written.overlay(&mut pods);

        let namespace = &self.target.namespace;
        let mut outcome = Ok(());
        for (name, busy) in confirmed(changes(&pods, busy_workers), doubted) {
            let patch =
                Patch::Merge(json!({"metadata": {"annotations": {COST_ANNOTATION: busy.then_some(BUSY_COST)}}}));
            let access = Access { verb: "patch", resource: "pods", namespace, chart_value: "rbac.markBusyPods" };
            let patched = self.kubernetes.call(access, format!("/api/v1/namespaces/{namespace}/pods"), |pods| {
                pods.patch(name, &PatchParams::default(), &patch)
            });
            // A pod that has just gone must not keep the rest unmarked.
            outcome = outcome.and(patched.await.map(|pod| drop(written.0.insert(name.to_owned(), Arc::new(pod)))));
        }
        if !busy_workers.is_empty() && busy_workers.iter().all(|worker| pod_of(worker, &pods).is_none()) {
            return Err(ApiError("no busy worker's name holds the name of a selected pod: check podSelector, and name workers after their host".to_owned()));
        }
        outcome
    }
}

/// Pods whose mark is wrong, and whether each is busy. Busy ones come first, since they are the ones at risk.
fn changes<'a>(pods: &'a [Arc<Pod>], busy_workers: &[String]) -> Vec<(&'a str, bool)> {
    let busy: BTreeSet<_> = busy_workers.iter().filter_map(|worker| pod_of(worker, pods)).collect();
    let wrong = |pod: &'a Arc<Pod>| {
        let is_busy = busy.contains(pod.name());
        (is_busy != pod.marked && !pod.terminating).then_some((pod.name(), is_busy))
    };
    let mut changes: Vec<_> = pods.iter().filter_map(wrong).collect();
    changes.sort_by_key(|(_, is_busy)| !is_busy);
    changes
}

/// A mark goes only when found wrong twice running: another replica may have just set it from a newer reading.
fn confirmed<'a>(mut changes: Vec<(&'a str, bool)>, doubted: &mut BTreeSet<String>) -> Vec<(&'a str, bool)> {
    let idle = changes.iter().filter(|(_, is_busy)| !is_busy).map(|(pod, _)| (*pod).to_owned()).collect();
    let before = std::mem::replace(doubted, idle);
    changes.retain(|(pod, is_busy)| *is_busy || before.contains(*pod));
    changes
}

fn pod_of<'a>(worker: &str, pods: &'a [Arc<Pod>]) -> Option<&'a str> {
    host_of(worker, pods.iter().map(|pod| pod.name()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(name: &str, cost: Option<&str>) -> Arc<Pod> {
        let annotations: BTreeMap<_, _> = cost.map(|cost| (COST_ANNOTATION, cost)).into_iter().collect();
        Arc::new(serde_json::from_value(json!({"metadata": {"name": name, "annotations": annotations}})).unwrap())
    }

    #[test]
    fn a_worker_belongs_to_the_pod_that_its_name_holds() {
        let pods = ["web-1", "web-10", "web-1-canary"].map(|name| pod(name, None));
        for (worker, expected) in [
            ("celery@web-1", Some("web-1")),
            ("web-10:7:a1b2", Some("web-10")),
            ("web-1-canary.team.svc", Some("web-1-canary")),
            ("web-1-4711", Some("web-1")),
            ("cobweb-1", None),
            ("web-100", None),
        ] {
            assert_eq!(pod_of(worker, &pods), expected, "{worker}");
        }
    }

    #[test]
    fn a_mark_is_set_at_once_and_removed_at_the_second_look() {
        let (changes, mut doubted) = (vec![("new", true), ("done", false)], BTreeSet::new());
        assert_eq!(confirmed(changes.clone(), &mut doubted), [("new", true)]);
        assert_eq!(confirmed(changes.clone(), &mut doubted), changes);
    }

    #[test]
    fn only_wrong_marks_are_written_and_others_costs_stay() {
        let pods = [
            pod("done", Some(BUSY_COST)),
            pod("new", None),
            pod("still", Some(BUSY_COST)),
            pod("idle", None),
            pod("theirs", Some("-5")),
        ];
        assert_eq!(changes(&pods, &["new".to_owned(), "still".to_owned()]), [("new", true), ("done", false)]);
    }
}
