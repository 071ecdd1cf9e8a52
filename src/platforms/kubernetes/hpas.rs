//! One watch on KEDA's HPAs, answered from memory. Where RBAC allows none across the cluster, there is one for each
//! namespace that calls.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::TryStreamExt;
use kube::{
    api::{ListParams, WatchEvent, WatchParams},
    core::Request,
};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Access, ApiError, Kubernetes, ObjectName,
    hpa::{Hpa, LABEL, Manifest, Metadata},
};

/// A quiet watch looks like a dead one, so each lasts only this long: its renewal shows that the server is there.
const WATCH_SECONDS: u32 = 10;
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
const LIST_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How soon a forbidden watch is tried again, so that granting it needs no restart.
const FORBIDDEN_PAUSE: Duration = Duration::from_mins(2);
const MOST_NAMESPACES: usize = 256;

/// What is known of a scaled object's HPA.
pub enum Sighting {
    /// The API cannot be asked.
    Unknown,
    /// It has none, so it is no `ScaledObject`.
    Absent,
    Found(Hpa),
}

/// By namespace, with the empty name for all.
pub(super) type Watches = Mutex<HashMap<String, (Arc<Scope>, AbortOnDropHandle<()>)>>;

#[derive(Default)]
pub(super) struct Scope {
    /// `None` while they are not current.
    hpas: Mutex<Option<HashMap<ObjectName, Hpa>>>,
    is_forbidden: AtomicBool,
}

#[derive(Deserialize)]
struct List {
    metadata: Metadata,
    items: Option<Vec<Manifest>>,
}

enum Lost {
    Api(kube::Error),
    Other(String),
}

impl From<kube::Error> for Lost {
    fn from(error: kube::Error) -> Self {
        Self::Api(error)
    }
}

impl Kubernetes {
    /// It never waits: the first question starts the watch.
    pub fn hpa(self: &Arc<Self>, object: &ObjectName) -> Sighting {
        let all = self.scope("");
        let scope = if all.as_ref().is_some_and(|all| all.is_forbidden.load(Relaxed)) {
            self.scope(&object.namespace)
        } else {
            all
        };
        let found = scope.and_then(|scope| Some(scope.hpas.lock().as_ref()?.get(object).cloned()));
        found.map_or(Sighting::Unknown, |hpa| hpa.map_or(Sighting::Absent, Sighting::Found))
    }

    /// Every HPA of the cluster, KEDA's or not.
    pub async fn all_hpas(&self) -> Result<Vec<serde_json::Value>, ApiError> {
        let access =
            Access { verb: "list", resource: "horizontalpodautoscalers", namespace: "", chart_value: "rbac.fleet" };
        let path = "/apis/autoscaling/v2/horizontalpodautoscalers".to_owned();
        let list: serde_json::Value = self.call(access, path, |all| all.list(&ListParams::default())).await?;
        let mut items = list["items"].as_array().cloned().unwrap_or_default();
        for item in items.iter_mut().filter_map(serde_json::Value::as_object_mut) {
            item.insert("kind".to_owned(), "HorizontalPodAutoscaler".into());
        }
        Ok(items)
    }

    fn scope(self: &Arc<Self>, namespace: &str) -> Option<Arc<Scope>> {
        let mut watches = self.hpa_watches.lock();
        if !watches.contains_key(namespace) {
            if watches.len() > MOST_NAMESPACES {
                let refused =
                    watches.iter().find(|(name, (scope, _))| !name.is_empty() && scope.is_forbidden.load(Relaxed));
                let name = refused?.0.clone();
                watches.remove(&name);
            }
            let scope = Arc::<Scope>::default();
            let task = tokio::spawn(Arc::clone(&scope).follow(Arc::clone(self), namespace.to_owned()));
            watches.insert(namespace.to_owned(), (scope, AbortOnDropHandle::new(task)));
        }
        watches.get(namespace).map(|(scope, _)| Arc::clone(scope))
    }
}

impl Scope {
    async fn follow(self: Arc<Self>, kubernetes: Arc<Kubernetes>, namespace: String) {
        let (mut pause, mut logged) = (FIRST_PAUSE, false);
        let access = Access {
            verb: "watch",
            resource: "horizontalpodautoscalers.autoscaling",
            namespace: &namespace,
            chart_value: "rbac.fleet",
        };
        loop {
            let began = Instant::now();
            let lost = self.list_and_watch(&kubernetes, &namespace).await;
            let code = if let Lost::Api(kube::Error::Api(status)) = &lost { status.code } else { 0 };
            let has_worked = began.elapsed() > SILENCE && self.hpas.lock().is_some();
            if has_worked {
                (pause, logged) = (FIRST_PAUSE, false);
            }
            // A watch that has merely expired starts over at once, and its HPAs stand meanwhile.
            if code == 410 && has_worked {
                continue;
            }
            *self.hpas.lock() = None;
            self.is_forbidden.store(code == 403, Relaxed);
            if !(code == 403 && namespace.is_empty() || std::mem::replace(&mut logged, true)) {
                let ApiError(why) = match lost {
                    Lost::Api(error) => access.refused(error),
                    Lost::Other(why) => access.failed(&why),
                };
                tracing::warn!("the fleets are not in view, so the keys and their defaults apply: {why}");
            }
            sleep(if code == 403 { FORBIDDEN_PAUSE } else { pause }).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    async fn list_and_watch(&self, kubernetes: &Kubernetes, namespace: &str) -> Lost {
        let within = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        let requests = Request::new(format!("/apis/autoscaling/v2{within}/horizontalpodautoscalers"));
        let silent = |_| Lost::Other("the API server has given no answer".to_owned());
        let work = async {
            let client = kubernetes.client().await.map_err(|error| Lost::Other(error.0))?;
            // From the API server's watch cache.
            let listing =
                requests.list(&ListParams::default().labels(LABEL).match_any()).map_err(kube::Error::BuildRequest)?;
            let list: List = timeout(LIST_TIMEOUT, client.request(listing)).await.map_err(silent)??;
            let mut version = list.metadata.resource_version;
            *self.hpas.lock() = Some(list.items.into_iter().flatten().filter_map(Manifest::into_parts).collect());
            self.is_forbidden.store(false, Relaxed);
            loop {
                let watching = requests.watch(&WatchParams::default().labels(LABEL).timeout(WATCH_SECONDS), &version);
                let one_watch = async {
                    let mut events = pin!(client.request_events(watching.map_err(kube::Error::BuildRequest)?).await?);
                    while let Some(event) = events.try_next().await? {
                        version = self.apply(event)?;
                    }
                    Ok::<_, kube::Error>(())
                };
                let (outcome, ()) = tokio::join!(timeout(SILENCE, one_watch), sleep(FIRST_PAUSE));
                outcome.map_err(silent)??;
            }
        };
        let Err(lost): Result<std::convert::Infallible, Lost> = work.await;
        lost
    }

    /// Gives the version that it has reached.
    fn apply(&self, event: WatchEvent<Manifest>) -> Result<String, kube::Error> {
        let (manifest, exists) = match event {
            WatchEvent::Added(manifest) | WatchEvent::Modified(manifest) => (manifest, true),
            WatchEvent::Deleted(manifest) => (manifest, false),
            WatchEvent::Bookmark(bookmark) => return Ok(bookmark.metadata.resource_version),
            WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
        };
        let version = manifest.metadata.resource_version.clone();
        if let Some(((name, hpa), all)) = manifest.into_parts().zip(self.hpas.lock().as_mut()) {
            drop(if exists { all.insert(name, hpa) } else { all.remove(&name) });
        }
        Ok(version)
    }
}
