//! What jobweir keeps of a pod. A list of whole pods runs to megabytes, so the rest is skipped while parsing.

use std::borrow::Cow;

use k8s_openapi::NamespaceResourceScope;
use kube::{Resource, api::ObjectMeta};
use serde::Deserialize;

pub(super) const COST_ANNOTATION: &str = "controller.kubernetes.io/pod-deletion-cost";
/// A cost of any other value is somebody else's, and is left on an idle pod.
pub(super) const BUSY_COST: &str = "1000";

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Manifest")]
pub(super) struct Pod {
    /// Only the name and the resource version.
    metadata: ObjectMeta,
    /// As the HPA has it: a terminating pod counts for as long as it stays Ready.
    pub ready: bool,
    pub terminating: bool,
    /// Carries the deletion cost of a busy pod.
    pub marked: bool,
}

impl Pod {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// Rises with each write to the pod.
    pub fn version(&self) -> Option<u128> {
        self.metadata.resource_version.as_ref()?.parse().ok()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    metadata: Metadata,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: Option<String>,
    resource_version: Option<String>,
    deletion_timestamp: Option<String>,
    annotations: std::collections::BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

impl From<Manifest> for Pod {
    fn from(Manifest { metadata, status }: Manifest) -> Self {
        let Metadata { name, resource_version, deletion_timestamp, annotations } = metadata;
        let is_ready = |condition: &Condition| condition.r#type == "Ready" && condition.status == "True";
        Self {
            metadata: ObjectMeta { name, resource_version, ..ObjectMeta::default() },
            ready: status.phase == "Running" && status.conditions.iter().any(is_ready),
            terminating: deletion_timestamp.is_some(),
            marked: annotations.get(COST_ANNOTATION).is_some_and(|cost| cost == BUSY_COST),
        }
    }
}

impl Resource for Pod {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        "Pod".into()
    }

    fn group((): &()) -> Cow<'_, str> {
        "".into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        "pods".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_is_ready_when_running_with_a_true_ready_condition() {
        let pod = |phase, ready| json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}, "status": {"phase": phase, "conditions": [{"type": "Ready", "status": ready}]}});
        let items = json!([pod("Running", "True"), pod("Running", "False"), pod("Succeeded", "True"), {}]);
        let pods: Vec<Pod> = serde_json::from_value(items).unwrap();
        assert_eq!(pods.iter().map(|pod| pod.ready).collect::<Vec<_>>(), [true, false, false, false]);
    }
}
