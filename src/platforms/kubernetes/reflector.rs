//! The task that keeps a set's pods current: a list and then a watch, or a list each second where RBAC allows no watch.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::StreamExt;
use kube::{
    Api, Client,
    runtime::{
        reflector::store::Writer,
        watcher::{self, Event, watcher},
    },
};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{Access, ApiError, Kubernetes, is_name, pod::Pod};
use crate::config::Pods;

/// A quiet watch looks like a dead one, so each lasts only this long: its renewal shows that the server is there.
const WATCH_SECONDS: u32 = 5;
/// With no answer for this long, the server has been lost since its last one.
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 2);
const LIST_TIMEOUT: Duration = Duration::from_secs(30);
const LIST_PAUSE: Duration = Duration::from_secs(1);
/// How soon a forbidden watch is tried again, so that granting it needs no restart.
const FORBIDDEN_PAUSE: Duration = Duration::from_mins(1);

/// What the task publishes.
pub(super) struct View {
    /// None before the first list.
    ready: Option<u32>,
    /// When the pods in memory were last known to be current.
    confirmed: Instant,
    /// The latest failure since the last list.
    failure: Option<String>,
}

impl View {
    pub fn new() -> Self {
        Self { ready: None, confirmed: Instant::now(), failure: None }
    }

    pub fn is_settled(&self) -> bool {
        self.ready.is_some() || self.failure.is_some()
    }

    pub fn ready(&self, max_stale: Duration, namespace: &str) -> Result<u32, ApiError> {
        let age = self.confirmed.elapsed();
        let lost = self.failure.is_some() || age > SILENCE;
        self.ready
            .filter(|_| !lost || age < max_stale)
            .ok_or_else(|| self.failure.clone().map_or_else(|| access("list", namespace).failed(&NO_ANSWER), ApiError))
    }
}

const NO_ANSWER: &str = "the API server has given no answer";

fn access<'a>(verb: &'a str, namespace: &'a str) -> Access<'a> {
    Access { verb, resource: "pods", namespace, chart_value: "rbac.readyWorkers or rbac.markBusyPods" }
}

pub(super) struct Reflector {
    kubernetes: Arc<Kubernetes>,
    target: Pods,
    pods: Writer<Pod>,
    view: watch::Sender<View>,
    watch_forbidden_at: Option<Instant>,
}

impl Reflector {
    pub fn new(kubernetes: Arc<Kubernetes>, target: Pods, pods: Writer<Pod>, view: watch::Sender<View>) -> Self {
        Self { kubernetes, target, pods, view, watch_forbidden_at: None }
    }

    pub async fn run(mut self) {
        loop {
            if let Err(ApiError(failure)) = self.list_and_watch().await {
                tracing::debug!(selector = self.target.selector, "{failure}");
                self.view.send_modify(|view| view.failure = Some(failure));
            }
            sleep(LIST_PAUSE).await;
        }
    }

    /// Returns when a new list is needed.
    async fn list_and_watch(&mut self) -> Result<(), ApiError> {
        let namespace = &self.target.namespace.clone();
        if !is_name(namespace) {
            return Err(ApiError("namespace is not the name of a Kubernetes namespace".to_owned()));
        }
        let api = Api::namespaced(self.confirming(self.kubernetes.client().await?.clone()), namespace);
        // From the API server's watch cache, which is where the HPA's own view comes from.
        let config = watcher::Config::default().labels(&self.target.selector).any_semantic().timeout(WATCH_SECONDS);
        let mut events = pin!(watcher(api, config));

        let list = async {
            while let Some(event) = events.next().await.transpose()? {
                self.apply(&event);
                if matches!(event, Event::InitDone) {
                    break;
                }
            }
            Ok(())
        };
        let listing = access("list", namespace);
        let listed = timeout(LIST_TIMEOUT, list).await.map_err(|_| listing.failed(&NO_ANSWER))?;
        listed.map_err(|error| listing.refused(client_error(error)))?;
        if self.watch_forbidden_at.is_some_and(|at| at.elapsed() < FORBIDDEN_PAUSE) {
            return Ok(());
        }

        while let Some(event) = events.next().await {
            match event.map_err(client_error) {
                Ok(event) => self.apply(&event),
                Err(kube::Error::Api(status)) if status.code == 403 => {
                    if self.watch_forbidden_at.replace(Instant::now()).is_none() {
                        let missing = access("watch", namespace).refused(kube::Error::Api(status));
                        tracing::warn!(selector = self.target.selector, "listing pods each second, since {missing}");
                    }
                    break;
                }
                // The next list shows whether the server is lost.
                Err(error) => {
                    tracing::debug!(selector = self.target.selector, "{}", access("watch", namespace).refused(error));
                    break;
                }
            }
        }
        Ok(())
    }

    fn apply(&mut self, event: &Event<Pod>) {
        self.pods.apply_watcher_event(event);
        if !matches!(event, Event::Init | Event::InitApply(_)) {
            let ready = self.pods.as_reader().state().iter().filter(|pod| pod.ready).count() as u32;
            self.view.send_replace(View { ready: Some(ready), confirmed: Instant::now(), failure: None });
        }
    }

    /// A client that notes each watch that the server accepts, since kube's watcher renews them without an event.
    fn confirming(&self, client: Client) -> Client {
        let view = self.view.clone();
        let send = move |request: axum::http::Request<kube::client::Body>| {
            let (client, view) = (client.clone(), view.clone());
            let is_watch = request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
            async move {
                let response = client.send(request).await?;
                if is_watch && response.status().is_success() {
                    view.send_modify(|view| view.confirmed = Instant::now());
                }
                Ok::<_, kube::Error>(response)
            }
        };
        Client::new(tower::service_fn(send), &self.target.namespace)
    }
}

fn client_error(error: watcher::Error) -> kube::Error {
    use watcher::Error::{InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error,
        WatchError(status) => kube::Error::Api(status),
        NoResourceVersion => kube::Error::Service(error.into()),
    }
}
