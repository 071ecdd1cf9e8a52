//! Events on scaled objects. They are written in the background, a few a second, and dropped when too many wait.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use kube::api::{ListParams, PostParams};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{Access, ApiError, Kubernetes, ObjectName, Sighting};

const COMPONENT: &str = "jobweir";
const MOST_WAITING: usize = 2048;
const PAUSE: Duration = Duration::from_millis(200);
const TIMEOUT: Duration = Duration::from_secs(10);
/// By then KEDA has written its own Event on an object that it could not set up, and the watch has any new HPA.
const DELAY: Duration = Duration::from_secs(2);
/// Replicas that find the same within this time write one Event.
const SAME_SECONDS: i64 = 300;
/// The API server's limit.
const LONGEST_MESSAGE: usize = 1024;

#[derive(Clone)]
pub struct Event {
    pub object: ObjectName,
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

pub(super) type Queue = mpsc::Sender<(Instant, Event)>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Earlier {
    involved_object: Value,
    reason: String,
    message: String,
    source: Value,
    last_timestamp: Option<String>,
}

#[derive(Deserialize)]
struct List {
    items: Option<Vec<Earlier>>,
}

impl Kubernetes {
    pub fn publish(self: &Arc<Self>, event: Event) {
        let queue = self.events.get_or_init(|| {
            let (queue, waiting) = mpsc::channel(MOST_WAITING);
            tokio::spawn(Arc::clone(self).write_events(waiting));
            queue
        });
        // The log has it too.
        let _ = queue.try_send((Instant::now() + DELAY, event));
    }

    async fn write_events(self: Arc<Self>, mut waiting: mpsc::Receiver<(Instant, Event)>) {
        let mut logged = None::<Instant>;
        while let Some((due, event)) = waiting.recv().await {
            sleep_until(due).await;
            let written = timeout(TIMEOUT, self.write_event(&event)).await;
            if let Err(why) =
                written.unwrap_or_else(|_| Err(ApiError("the API server gave no answer in time".to_owned())))
                && logged.is_none_or(|at| at.elapsed() > Duration::from_mins(10))
            {
                logged = Some(Instant::now());
                tracing::warn!("an Event was not written: {why}");
            }
            sleep(PAUSE).await;
        }
    }

    async fn write_event(self: &Arc<Self>, event: &Event) -> Result<(), ApiError> {
        let Event { object: object @ ObjectName { namespace, name }, reason, is_warning, .. } = event;
        let (path, now) = (format!("/api/v1/namespaces/{namespace}/events"), Timestamp::now());
        let access = |verb| Access { verb, resource: "events", namespace, chart_value: "rbac.fleet" };
        let of_object = ListParams::default()
            .fields(&format!("involvedObject.name={name},involvedObject.apiVersion=keda.sh/v1alpha1"));
        let listed: Result<List, _> = self.call(access("list"), path.clone(), |events| events.list(&of_object)).await;
        let mut earlier = listed.ok().and_then(|list| list.items).unwrap_or_default();
        earlier.sort_by(|a, b| a.last_timestamp.cmp(&b.last_timestamp));

        let message: String = event.message.chars().take(LONGEST_MESSAGE).collect();
        let subject = |message: &str| message.split(": ").next().unwrap_or_default().to_owned();
        let last =
            earlier.iter().rfind(|it| it.source["component"] == COMPONENT && subject(&it.message) == subject(&message));
        let is_recent = |last: &Earlier| {
            let at = last.last_timestamp.as_ref().and_then(|at| at.parse::<Timestamp>().ok());
            at.is_some_and(|at| now.as_second() - at.as_second() < SAME_SECONDS)
        };
        if last.is_some_and(|last| last.reason == *reason && is_recent(last)) {
            return Ok(());
        }
        // `kubectl describe` finds an object's Events by its uid. Without an HPA, only KEDA's own Events give that.
        let uid = if let Sighting::Found(hpa) = self.hpa(object) { hpa.owner_uid } else { None };
        let known = earlier.iter().rfind(|it| uid.is_none() && it.involved_object["uid"].is_string());
        let kind = known.and_then(|it| it.involved_object["kind"].as_str()).unwrap_or("ScaledObject");
        let uid = uid.as_deref().or(known.and_then(|it| it.involved_object["uid"].as_str()));
        // Replicas that write at the same moment choose the same name, and the second is refused.
        let mut id = DefaultHasher::new();
        (subject(&message), reason, last.map(|last| &last.last_timestamp), now.as_second() / SAME_SECONDS)
            .hash(&mut id);
        let stamp = now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let body = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("{name:.200}.{:016x}", id.finish()), "namespace": namespace},
            "involvedObject": {"apiVersion": "keda.sh/v1alpha1", "kind": kind, "namespace": namespace, "name": name, "uid": uid},
            "type": if *is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": message,
            "source": {"component": COMPONENT},
            "reportingComponent": COMPONENT,
            "firstTimestamp": stamp,
            "lastTimestamp": stamp,
            "count": 1,
        });
        let request = kube::core::Request::new(path).create(&PostParams::default(), body.to_string().into_bytes());
        match self.client().await?.request_text(request.map_err(|error| access("create").failed(&error))?).await {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
            written => written.map(drop).map_err(|error| access("create").refused(error)),
        }
    }
}
