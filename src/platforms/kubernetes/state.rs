//! The `ConfigMap` that holds the saved state, in jobweir's own namespace.

use kube::{
    api::{GetParams, Patch, PatchParams, PostParams},
    core::Request,
};
use serde_json::{Value, json};

use super::{Access, ApiError, Kubernetes};

const KEY: &str = "state.json";

fn access<'a>(verb: &'a str, namespace: &'a str) -> Access<'a> {
    Access { verb, resource: "configmaps", namespace, chart_value: "state.enabled" }
}

fn config_maps(namespace: &str) -> Request {
    Request::new(format!("/api/v1/namespaces/{namespace}/configmaps"))
}

impl Kubernetes {
    /// Gives the text, if there is any, and the object's version, if it exists.
    pub async fn read_state(&self, name: &str) -> Result<(Option<String>, Option<String>), ApiError> {
        let client = self.client().await?;
        let (namespace, text) = (client.default_namespace(), |value: &Value| value.as_str().map(str::to_owned));
        let request = config_maps(namespace).get(name, &GetParams::default());
        match client.request::<Value>(request.map_err(|error| access("get", namespace).failed(&error))?).await {
            Ok(object) => Ok((text(&object["data"][KEY]), text(&object["metadata"]["resourceVersion"]))),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok((None, None)),
            Err(error) => Err(access("get", namespace).refused(error)),
        }
    }

    /// Gives false if the object is no longer at that `version`. A patch leaves its labels and annotations to their owners.
    pub async fn write_state(&self, name: &str, text: &str, version: Option<&str>) -> Result<bool, ApiError> {
        let client = self.client().await?;
        let namespace = client.default_namespace();
        let metadata = json!({"name": name, "resourceVersion": version});
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {KEY: text}});
        let manager = Some("jobweir".to_owned());
        let (verb, request) = if version.is_some() {
            let params = PatchParams { field_manager: manager, ..PatchParams::default() };
            ("patch", config_maps(namespace).patch(name, &params, &Patch::Merge(object)))
        } else {
            let params = PostParams { field_manager: manager, ..PostParams::default() };
            ("create", config_maps(namespace).create(&params, object.to_string().into_bytes()))
        };
        match client.request_text(request.map_err(|error| access(verb, namespace).failed(&error))?).await {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
            written => written.map(|_| true).map_err(|error| access(verb, namespace).refused(error)),
        }
    }
}
