//! One built-in trigger, and the external one that counts the same. KEDA 2.20's scalers are the reference.

use serde_json::Value;

use super::{connections::Connections, file::label};
use crate::{
    config::{Metadata, trigger_metadata},
    control::Policy,
    engine::catalog,
    model::Problems,
    sources::{
        redis::is_celery_queue,
        store::{Store, in_time},
    },
};

const TYPES: [&str; 7] = [
    "postgresql",
    "redis",
    "redis-sentinel",
    "redis-cluster",
    "redis-streams",
    "redis-sentinel-streams",
    "redis-cluster-streams",
];
/// Of `listLength`, `pendingEntriesCount` and `streamLength`.
const DEFAULT_TARGET: &str = "5";

type Pairs = Vec<(&'static str, String)>;

/// No `Debug`: metadata may hold secrets.
pub(super) struct BuiltIn<'a> {
    pub label: String,
    pub path: Vec<Value>,
    pub trigger_type: &'a str,
    pub metadata: Metadata,
    pub entry: &'a Value,
    pub object: &'a Value,
}

fn text(value: &str) -> Value {
    Value::String(value.to_owned())
}

impl<'a> BuiltIn<'a> {
    pub fn all_in(document: &'a Value) -> Vec<Self> {
        let items = document["items"].as_array().into_iter().flatten().zip(0_usize..);
        let objects =
            items.map(|(item, index)| (item, vec![text("items"), index.into()])).chain([(document, Vec::new())]);
        let mut all = Vec::new();
        for (object, path) in
            objects.filter(|(object, _)| matches!(object["kind"].as_str(), Some("ScaledObject" | "ScaledJob")))
        {
            for (entry, index) in object["spec"]["triggers"].as_array().into_iter().flatten().zip(0_usize..) {
                let Some(trigger_type) = entry["type"].as_str().filter(|name| TYPES.contains(name)) else { continue };
                all.push(Self {
                    label: format!("{}, trigger {}", label(object), index + 1),
                    path: [&path[..], &[text("spec"), text("triggers"), index.into()]].concat(),
                    trigger_type,
                    metadata: trigger_metadata(&entry["metadata"], false, &mut Problems::default()),
                    entry,
                    object,
                });
            }
        }
        all
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.metadata.get(key).map(String::as_str)
    }

    /// The keys that count the queue, and what then counts otherwise. `Err` says why there are none.
    pub fn keys(&self) -> Result<(Pairs, Option<&'static str>), String> {
        let needed = |key| self.get(key).ok_or(format!("it has no {key}"));
        // KEDA takes 0 for "not given", where it allows that.
        let given = |key| self.get(key).filter(|value| value.parse() != Ok(0.0));
        let (mut keys, target, activation, remark);
        if self.trigger_type == "postgresql" {
            keys = vec![("kind", "sql"), ("query", needed("query")?)];
            (target, activation, remark) = (given("targetQueryValue"), given("activationTargetQueryValue"), None);
        } else if !self.trigger_type.ends_with("streams") {
            keys = vec![("kind", "keys"), ("listName", needed("listName")?)];
            if keys[1].1.contains([',', '*']) {
                return Err("jobweir would take the , or * in its listName for a list or a pattern".to_owned());
            }
            (target, activation) = (given("listLength").or(Some(DEFAULT_TARGET)), given("activationListLength"));
            remark = None;
        } else {
            keys = vec![("kind", "stream"), ("stream", needed("stream")?)];
            keys.push(self.get("consumerGroup").map_or(("countAll", "true"), |group| ("consumerGroup", group)));
            let (count, difference) = match (self.get("consumerGroup"), given("lagCount")) {
                (None, _) => ("streamLength", None),
                (_, Some(_)) => (
                    "lagCount",
                    Some(
                        "jobweir also counts pending entries, so busy workers are kept: set countRunning to \"false\" for KEDA's count",
                    ),
                ),
                (_, None) => (
                    "pendingEntriesCount",
                    Some(
                        "jobweir also counts unread entries, so it may ask for more workers, and wakes the fleet from zero",
                    ),
                ),
            };
            (target, activation, remark) =
                (given(count).or(Some(DEFAULT_TARGET)), given("activationLagCount"), difference);
        }
        keys.extend(target.map(|target| ("targetPerWorker", target)));
        keys.extend(activation.map(|activation| ("activationThreshold", activation)));
        let keys: Pairs = keys.into_iter().map(|(key, value)| (key, value.to_owned())).collect();
        catalog::validate(keys.iter().map(|(key, value)| ((*key).to_owned(), value.clone())).collect())
            .map_err(|error| error.to_string())?;
        Ok((keys, remark))
    }

    /// The new entry of `triggers`, and what its owner should know.
    pub async fn moved(&self, connections: &Connections, scaler_address: &str) -> Result<(Value, Vec<String>), String> {
        let ((mut keys, remark), connection) = (self.keys()?, connections.of_trigger(self));
        let mut remarks = Vec::from_iter(remark.map(str::to_owned));
        if let (Some(Store::Redis(store)), "listName") = (&connection.store, keys[1].0) {
            match in_time(is_celery_queue(store, &keys[1].1)).await {
                Ok(true) => {
                    (keys[0].1, keys[1].0) = ("celery".to_owned(), "queues");
                    keys.insert(2, ("workerPattern", "*".to_owned()));
                    remarks.push(
                        "it is a Celery queue, so the count differs: it takes in priority lists and running tasks, and \
                         leaves out those not due. If workers serve other queues too, set workerPattern to this one's"
                            .to_owned(),
                    );
                }
                Ok(false) => {}
                Err(error) => {
                    remarks.push(format!("it stays a plain list, since the store could not be asked: {error}"));
                }
            }
        }
        keys.splice(0..0, [("scalerAddress", scaler_address.to_owned()), ("connectionName", connection.name.clone())]);
        let push = self.fit_platform(&mut keys, &mut remarks);

        let mut entry = vec![("type".to_owned(), text(if push { "external-push" } else { "external" }))];
        let kept = |key: &str| !matches!(key, "type" | "metadata" | "authenticationRef");
        entry.extend(
            self.entry
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| kept(key))
                .map(|(key, value)| (key.clone(), value.clone())),
        );
        entry.push((
            "metadata".to_owned(),
            Value::Object(keys.iter().map(|(key, value)| ((*key).to_owned(), text(value))).collect()),
        ));
        Ok((Value::Object(entry.into_iter().collect()), remarks))
    }

    /// Adds what the object's own settings call for. Gives whether the trigger can push.
    fn fit_platform(&self, keys: &mut Pairs, remarks: &mut Vec<String>) -> bool {
        let (spec, is_job) = (&self.object["spec"], self.object["kind"].as_str() == Some("ScaledJob"));
        let most = spec["maxReplicaCount"].as_i64().filter(|most| *most > Policy::default().max_workers.get().into());
        let has_formula = !spec["advanced"]["scalingModifiers"].is_null();
        // A formula needs the whole count.
        let most = most.max(has_formula.then_some(crate::config::WHOLE_COUNT_WORKERS.into()));
        keys.extend(most.map(|most| ("maxWorkers", most.to_string())));
        if is_job && matches!(spec["scalingStrategy"]["strategy"].as_str(), Some("accurate" | "eager")) {
            keys.push(("countRunning", "false".to_owned()));
        }
        if !is_job && self.entry["metricType"].as_str() == Some("Value") {
            keys.push(("metricType", "Value".to_owned()));
            remarks.push(
                "under metricType Value the built-in count is multiplied by the replicas, up to the maximum. jobweir \
                 divides by the Ready pods, so it asks for count / target, and needs the right to list pods"
                    .to_owned(),
            );
        }
        if spec["fallback"]["replicas"].as_i64() == Some(0) {
            remarks
                .push("fallback.replicas is 0, so an outage of the store stops every worker: set 1 or more".to_owned());
        }
        // A push would wake the fleet whatever the formula says.
        !is_job && !has_formula
    }
}
