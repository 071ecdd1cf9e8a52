//! One built-in trigger, and the external one that counts the same. KEDA 2.20's scalers are the reference.

use serde_json::{Map, Value, json};

use super::connections::Connections;
use crate::{
    cli::{ManifestOptions, recommended, yaml::Comments},
    config::{Metadata, Owner, Path, Scaled, WHOLE_COUNT_WORKERS, trigger_metadata},
    control::Policy,
    engine::catalog,
    model::{Figure, Positive, Problems, quote, rough},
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

/// A trigger that is not jobweir's already. No `Debug`: metadata may hold secrets.
pub(super) struct BuiltIn<'a> {
    pub label: String,
    pub path: Path,
    pub trigger_type: &'a str,
    pub metadata: Metadata,
    /// The parameters that its authentication gives. `None` if it has one that is not in the files.
    pub authenticated: Option<Vec<String>>,
    pub entry: &'a Value,
    pub scaled: Scaled<'a>,
}

pub(super) struct Moved {
    pub entry: Value,
    pub comments: Comments,
    /// What its owner should know. Each is among the comments too.
    pub remarks: Vec<String>,
}

impl Moved {
    /// A comment follows its key to its new name. Those of keys that have gone stand above the metadata.
    pub fn keep_comment(&mut self, key: &str, words: &str) {
        let key = match key {
            "listLength" | "targetQueryValue" | "lagCount" | "pendingEntriesCount" | "streamLength" => {
                "targetPerWorker"
            }
            "listName" if self.entry["metadata"]["queues"].is_string() => "queues",
            _ if key.starts_with("activation") => "activationThreshold",
            _ => key,
        };
        let is_kept = self.entry.get(key).or(self.entry["metadata"].get(key)).is_some();
        self.comments.add(if is_kept { key } else { "metadata" }, words);
    }
}

/// Every `parameter` of a `TriggerAuthentication`, from whichever source, or of a Container Apps rule.
fn parameters(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(parameters).collect(),
        Value::Object(map) => match value["parameter"].as_str().or(value["triggerParameter"].as_str()) {
            Some(name) => vec![name.to_owned()],
            None => map.values().flat_map(parameters).collect(),
        },
        _ => Vec::new(),
    }
}

impl<'a> BuiltIn<'a> {
    /// `all` are the objects of every file.
    pub fn all_in(document: &'a Value, all: &[&Value]) -> Vec<Self> {
        let mut found = Vec::new();
        for scaled in Scaled::all_in(document) {
            for (index, (path, entry)) in scaled.triggers().enumerate() {
                let Some(trigger_type) = entry["type"].as_str().filter(|name| !name.starts_with("external")) else {
                    continue;
                };
                let reference = &entry["authenticationRef"];
                let kind = reference["kind"].as_str().unwrap_or("TriggerAuthentication");
                let is_named = |object: &&&Value| {
                    let is_near =
                        kind.starts_with("Cluster") || object["metadata"]["namespace"].as_str() == scaled.namespace();
                    object["kind"] == kind && object["metadata"]["name"] == reference["name"] && is_near
                };
                let authentication = if reference.is_null() {
                    Some(&entry["auth"])
                } else {
                    all.iter().find(is_named).map(|it| &it["spec"])
                };
                found.push(Self {
                    label: scaled.label(index),
                    path,
                    trigger_type,
                    metadata: trigger_metadata(&entry["metadata"], false, &mut Problems::default()),
                    authenticated: authentication.map(parameters),
                    entry,
                    scaled: scaled.clone(),
                });
            }
        }
        found
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.metadata.get(key).map(String::as_str)
    }

    /// The keys that count the queue, and what then counts otherwise. `Err` says why there are none.
    pub fn keys(&self) -> Result<(Pairs, Option<&'static str>), String> {
        if !TYPES.contains(&self.trigger_type) {
            return Err(format!("its type is {}, and jobweir reads only Postgres and Redis", quote(self.trigger_type)));
        }
        let (needed, has_formula) =
            (|key| self.get(key).ok_or(format!("it has no {key}")), self.scaled.formula().is_some());
        let given = |key| self.get(key).filter(|value| value.parse() != Ok(0.0));
        let (mut keys, mut remark) = (Vec::new(), None);
        let (target_key, activation_key) = if self.trigger_type == "postgresql" {
            keys.extend([("kind", "sql"), ("query", needed("query")?), ("firstValue", "true")]);
            ("targetQueryValue", "activationTargetQueryValue")
        } else if !self.trigger_type.ends_with("streams") {
            keys.extend([("kind", "keys"), ("listName", needed("listName")?)]);
            if keys[1].1.contains([',', '*']) {
                return Err("jobweir would take the , or * in its listName for a list or a pattern".to_owned());
            }
            ("listLength", "activationListLength")
        } else {
            keys.extend([("kind", "stream"), ("stream", needed("stream")?)]);
            keys.push(self.get("consumerGroup").map_or(("countAll", "true"), |group| ("consumerGroup", group)));
            let count = match (self.get("consumerGroup"), given("lagCount")) {
                (None, _) => "streamLength",
                (_, Some(_)) if has_formula => {
                    keys.push(("countRunning", "false"));
                    "lagCount"
                }
                (_, Some(_)) => {
                    remark = Some(
                        "jobweir also counts pending entries, so busy workers are kept: set countRunning to \"false\" for KEDA's count",
                    );
                    "lagCount"
                }
                _ if has_formula => {
                    return Err("its formula needs the pending entries alone, which jobweir does not give".to_owned());
                }
                _ => {
                    remark = Some(
                        "jobweir also counts unread entries, so it may ask for more workers, and wakes the fleet from zero",
                    );
                    "pendingEntriesCount"
                }
            };
            (count, "activationLagCount")
        };
        let default = (self.trigger_type != "postgresql" && self.get(target_key).is_none()).then_some(DEFAULT_TARGET);
        match given(target_key).or(default) {
            Some(target) => keys.push(("targetPerWorker", target)),
            // A formula has a target of its own.
            None if has_formula => {}
            None => return Err(format!("its {target_key} is 0 or missing, on which KEDA cannot scale either: set it")),
        }
        keys.extend(given(activation_key).map(|activation| ("activationThreshold", activation)));
        let keys: Pairs = keys.into_iter().map(|(key, value)| (key, value.to_owned())).collect();
        catalog::validate(keys.iter().map(|(key, value)| ((*key).to_owned(), value.clone())).collect())
            .map_err(|error| error.to_string())?;
        Ok((keys, remark))
    }

    pub async fn moved(&self, connections: &Connections, options: &ManifestOptions) -> Result<Moved, String> {
        let ((mut keys, remark), connection) = (self.keys()?, connections.of_trigger(self));
        let (mut remarks, mut comments) = (Vec::from_iter(remark.map(str::to_owned)), Comments::default());
        if let (Some(Store::Redis(store)), true) = (&connection.store, keys[1].0 == "listName" && self.stands_alone()) {
            match in_time(is_celery_queue(store, &keys[1].1)).await {
                Ok(true) => {
                    (keys[0].1, keys[1].0) = ("celery".to_owned(), "queues");
                    remarks.push(
                        "it is a Celery queue, so the count differs: it takes in priority lists and this fleet's running \
                         tasks, and leaves out those not due"
                            .to_owned(),
                    );
                }
                Ok(false) => {}
                Err(error) => {
                    remarks.push(format!("it stays a plain list, since the store could not be asked: {error}"));
                }
            }
        }
        self.fit_platform(&mut keys, &mut remarks);
        match options.wait {
            Some(_) if self.scaled.formula().is_some() => {
                remarks.push("it gets no wait, since its formula needs the count".to_owned());
            }
            Some(wait) => remarks.push(self.add_wait(wait, &mut keys, &mut comments)),
            None => {}
        }
        keys.splice(
            0..0,
            [("scalerAddress", options.scaler_address.clone()), ("connectionName", connection.name.clone())],
        );

        // A push would wake the fleet whatever a formula says.
        let pushes = self.scaled.owner == Owner::ScaledObject && self.scaled.formula().is_none();
        let mut entry = json!({"type": if pushes { "external-push" } else { "external" }});
        for (key, value) in self.entry.as_object().into_iter().flatten() {
            if !["type", "metadata", "authenticationRef", "auth"].contains(&key.as_str()) {
                entry[key] = value.clone();
            }
        }
        entry["metadata"] =
            keys.into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect::<Map<_, _>>().into();
        for remark in &remarks {
            comments.add("metadata", format!("Moved to jobweir: {remark}."));
        }
        Ok(Moved { entry, comments, remarks })
    }

    /// Whether its count may change. A formula, or another trigger on its priority lists, counts on it as it is.
    fn stands_alone(&self) -> bool {
        let own = self.get("listName").unwrap_or_default();
        let lists = self.scaled.triggers().filter_map(|(_, entry)| entry["metadata"]["listName"].as_str());
        let is_priority = |list: &str| list.strip_prefix(own).is_some_and(|rest| rest.starts_with(['\u{6}', ':']));
        self.scaled.formula().is_none() && !lists.into_iter().any(is_priority)
    }

    /// Gives the remark.
    fn add_wait(&self, wait: Positive, keys: &mut Pairs, comments: &mut Comments) -> String {
        let target =
            keys.iter().find(|(key, _)| *key == "targetPerWorker").and_then(|(_, value)| value.parse::<f64>().ok());
        keys.push(("targetWaitSeconds", Figure(wait.get()).to_string()));
        comments.add("targetWaitSeconds", recommended::WAIT);
        if self.scaled.owner != Owner::ScaledObject {
            keys.push(("platform", self.scaled.platform_key().to_owned()));
        }
        if self.scaled.platform_key() == "scaledJob" {
            return "a job's pods exit when they are done, so the wait only says when jobs are late".to_owned();
        }
        // A single count shows no job ending. The old target implies that one worker clears so many in time.
        if keys[0].1 != "celery" && keys.iter().all(|(key, _)| *key != "consumerGroup") {
            keys.push(("jobSeconds", rough((wait.get() / target.unwrap_or(1.0)).max(0.001)).to_string()));
            comments.add("jobSeconds", recommended::JOB_SECONDS);
        }
        "the wait sizes the fleet now, in place of the old target, so the replicas will differ".to_owned()
    }

    /// Adds what the object's own settings call for.
    fn fit_platform(&self, keys: &mut Pairs, remarks: &mut Vec<String>) {
        let Scaled { spec, owner, .. } = self.scaled;
        let most = self.scaled.platform().max_replicas.filter(|most| *most > Policy::default().max_workers.get());
        // A formula needs the whole count.
        let most = most.max(self.scaled.formula().map(|_| WHOLE_COUNT_WORKERS));
        keys.extend(most.map(|most| ("maxWorkers", most.to_string())));
        if matches!(spec["scalingStrategy"]["strategy"].as_str(), Some("accurate" | "eager")) {
            keys.push(("countRunning", "false".to_owned()));
        }
        if owner == Owner::ScaledObject && self.entry["metricType"] == "Value" && self.scaled.formula().is_none() {
            keys.push(("metricType", "Value".to_owned()));
            remarks.push(
                "under metricType Value the built-in count is multiplied by the replicas, up to the maximum. jobweir \
                 divides by the Ready pods, so it asks for count / target, and needs the right to list pods"
                    .to_owned(),
            );
        }
        if spec["fallback"]["replicas"] == 0 {
            remarks
                .push("fallback.replicas is 0, so an outage of the store stops every worker: set 1 or more".to_owned());
        }
    }
}
