//! The Kubernetes API, which is contacted only once a trigger or a workload has a use for it.

mod events;
mod hpa;
mod hpas;
mod marks;
mod pod;
mod pod_set;
mod ready;
mod reflector;
mod state;

use std::sync::OnceLock;

pub use events::Event;
pub use hpas::Sighting;
use kube::{Client, Config, core::Request};
pub use pod_set::PodSet;
pub use ready::ObjectName;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

/// The cause and the mend, such as the permission that is missing.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ApiError(pub String);

#[derive(Default)]
pub struct Kubernetes {
    client: OnceCell<Client>,
    pod_sets: pod_set::PodSets,
    hpa_watches: hpas::Watches,
    events: OnceLock<events::Queue>,
}

/// A call as RBAC sees it.
struct Access<'a> {
    verb: &'a str,
    /// As `kubectl auth can-i` takes it, such as `deployments.apps/scale`.
    resource: &'a str,
    namespace: &'a str,
    /// The chart's value that grants it.
    chart_value: &'a str,
}

impl Access<'_> {
    fn failed(&self, cause: &dyn std::fmt::Display) -> ApiError {
        let Self { verb, resource, namespace, .. } = self;
        let place = if namespace.is_empty() { "the cluster".to_owned() } else { format!("the namespace {namespace}") };
        ApiError(format!("cannot {verb} {resource} in {place}: {cause}"))
    }

    fn refused(&self, error: kube::Error) -> ApiError {
        let Self { verb, resource, namespace, chart_value } = self;
        match error {
            kube::Error::Api(status) if status.code == 403 => ApiError(format!(
                "jobweir's service account may not {verb} {resource} in the namespace {namespace}: grant that \
                 permission (the chart's {chart_value})"
            )),
            kube::Error::Api(status) => self.failed(&status.message),
            other => self.failed(&other),
        }
    }
}

impl Kubernetes {
    /// Whether the process was given a cluster. The one in a user's `~/.kube/config` is not written to unasked.
    pub fn is_configured() -> bool {
        ["KUBERNETES_SERVICE_HOST", "KUBECONFIG"]
            .iter()
            .any(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()))
    }

    async fn client(&self) -> Result<&Client, ApiError> {
        let connect = || async {
            // The cause is left out: an error from parsing a kubeconfig can quote its token.
            let config = Config::infer().await.ok()?;
            Client::try_from(config).ok()
        };
        self.client.get_or_try_init(|| async { connect().await.ok_or(()) }).await.map_err(|()| {
            ApiError(
                "jobweir has no Kubernetes credentials: mount its service account's token (the chart does with any \
                 rbac value), or set KUBECONFIG"
                    .to_owned(),
            )
        })
    }

    /// Sends the request that `build` makes for the collection at `path`.
    async fn call<T: DeserializeOwned>(
        &self,
        access: Access<'_>,
        path: String,
        build: impl FnOnce(Request) -> Result<axum::http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<T, ApiError> {
        let request = build(Request::new(path)).map_err(|error| access.failed(&error))?;
        self.client().await?.request(request).await.map_err(|error| access.refused(error))
    }
}

/// Names go into URL paths, and a gRPC caller chooses them.
pub fn is_name(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
    text.len() <= 253 && text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(allowed)
}
