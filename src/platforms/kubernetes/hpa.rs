//! What jobweir keeps of the HPA that KEDA makes for a `ScaledObject`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::ObjectName;
use crate::control::{Behavior, Platform};

pub(super) const LABEL: &str = "scaledobject.keda.sh/name";

#[derive(Clone, Debug)]
pub struct Hpa {
    pub platform: Platform,
    /// The name of the Deployment, or of whatever else it scales.
    pub target: String,
    /// The `ScaledObject`'s.
    pub(super) owner_uid: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Manifest {
    pub metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    namespace: String,
    pub resource_version: String,
    labels: BTreeMap<String, String>,
    owner_references: Vec<Reference>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Reference {
    kind: String,
    name: String,
    uid: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    scale_target_ref: Reference,
    min_replicas: Option<u32>,
    max_replicas: Option<u32>,
    behavior: Option<Behavior>,
    metrics: Vec<serde::de::IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    current_replicas: Option<u32>,
    desired_replicas: Option<u32>,
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

impl Manifest {
    pub fn into_parts(self) -> Option<(ObjectName, Hpa)> {
        let Self { metadata, spec, status } = self;
        let owner = metadata.owner_references.into_iter().find(|owner| owner.kind == "ScaledObject");
        let name = owner.as_ref().map(|owner| &owner.name).or(metadata.labels.get(LABEL))?;
        // The desired replicas are those that it has just set, unless it cannot scale now. The current ones trail them.
        let is_held = status.conditions.iter().any(|it| it.status == "False" && it.r#type != "ScalingLimited");
        let desired = status.desired_replicas.filter(|desired| *desired > 0 && !is_held);
        let platform = Platform {
            replicas: desired
                .or(status.current_replicas)
                .or(status.desired_replicas.filter(|_| !status.conditions.is_empty())),
            min_replicas: Some(spec.min_replicas.unwrap_or(1)),
            max_replicas: spec.max_replicas,
            is_shared: spec.metrics.len() > 1,
            shows_waking_late: true,
            ..Behavior::platform(spec.behavior.as_ref())
        };
        let name = ObjectName::new(&metadata.namespace, name)?;
        Some((name, Hpa { platform, target: spec.scale_target_ref.name, owner_uid: owner.and_then(|owner| owner.uid) }))
    }
}

#[test]
fn the_replicas_are_those_just_set_unless_the_hpa_cannot_scale() {
    let replicas = |current: Option<u32>, desired: u32, active: &str| {
        let conditions = serde_json::json!([{"type": "ScalingActive", "status": active}]);
        let status =
            serde_json::json!({"currentReplicas": current, "desiredReplicas": desired, "conditions": conditions});
        let hpa = serde_json::json!({"metadata": {"namespace": "a", "labels": {LABEL: "b"}}, "status": status});
        serde_json::from_value::<Manifest>(hpa).unwrap().into_parts().unwrap().1.platform.replicas
    };
    assert_eq!(
        [replicas(Some(2), 4, "True"), replicas(Some(2), 4, "False"), replicas(None, 0, "False")],
        [4, 2, 0].map(Some)
    );
}
