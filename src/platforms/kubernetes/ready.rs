//! From a scaled object to its target's Ready pods, by the HPA's own route: the scale subresource's selector.

use kube::api::{GetParams, ListParams};
use serde::Deserialize;
use serde_json::Value;

use super::{Access, ApiError, Kubernetes, is_name, pod::Pod};

/// A `ScaledObject` or a `ScaledJob`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ObjectName {
    pub(super) namespace: String,
    pub(super) name: String,
}

impl ObjectName {
    pub fn new(namespace: &str, name: &str) -> Option<Self> {
        (is_name(namespace) && is_name(name)).then(|| Self { namespace: namespace.to_owned(), name: name.to_owned() })
    }
}

fn access<'a>(namespace: &'a str, verb: &'a str, resource: &'a str) -> Access<'a> {
    Access { verb, resource, namespace, chart_value: "rbac.readyWorkers" }
}

#[derive(Deserialize)]
struct PodList {
    items: Vec<Pod>,
}

impl Kubernetes {
    /// Nothing is cached: a count that lags while pods start multiplies the fleet.
    pub async fn ready_pods(&self, object: &ObjectName) -> Result<u32, ApiError> {
        let (namespace, selector) = (&object.namespace, &self.selector(object).await?);
        // From the API server's watch cache, which is where the HPA's own view comes from.
        let params = ListParams::default().labels(selector).match_any();
        let path = format!("/api/v1/namespaces/{namespace}/pods");
        let pods: PodList = self.call(access(namespace, "list", "pods"), path, |pods| pods.list(&params)).await?;
        Ok(pods.items.iter().filter(|pod| pod.ready).count() as u32)
    }

    async fn selector(&self, object: &ObjectName) -> Result<String, ApiError> {
        let namespace = &object.namespace;
        let path = format!("/apis/keda.sh/v1alpha1/namespaces/{namespace}/scaledobjects");
        let needed = access(namespace, "get", "scaledobjects.keda.sh");
        let scaled: Value = self.call(needed, path, |all| all.get(&object.name, &GetParams::default())).await?;

        let text = |pointer| scaled.pointer(pointer).and_then(Value::as_str).filter(|text| is_name(text));
        let target = (
            text("/spec/scaleTargetRef/name"),
            text("/status/scaleTargetGVKR/version"),
            text("/status/scaleTargetGVKR/resource"),
        );
        let (Some(name), Some(version), Some(resource)) = target else {
            return Err(ApiError(format!(
                "KEDA has not resolved the target of {} yet: check its scaleTargetRef",
                object.name
            )));
        };
        let (api, qualified) = match text("/status/scaleTargetGVKR/group") {
            Some(group) => (format!("apis/{group}"), format!("{resource}.{group}/scale")),
            None => ("api".to_owned(), format!("{resource}/scale")),
        };
        let path = format!("/{api}/{version}/namespaces/{namespace}/{resource}");
        let scale: Value =
            self.call(access(namespace, "get", &qualified), path, |all| all.get_subresource("scale", name)).await?;
        match scale.pointer("/status/selector").and_then(Value::as_str) {
            Some(selector) if !selector.is_empty() => Ok(selector.to_owned()),
            _ => Err(ApiError(format!("{qualified} of {name} has no pod selector: use metricType AverageValue"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_change_the_path() {
        assert!(ObjectName::new("team", "workers.v2").is_some());
        for name in ["", "..", "a/b", "a?watch=1", "a%2Fb"] {
            assert!(ObjectName::new("team", name).is_none() && ObjectName::new(name, "workers").is_none());
        }
    }
}
