//! `ScaledObject`s as we recommend them, and the config that they need.

use std::{collections::HashSet, sync::Arc};

use serde_json::{Map, Value, json};

use super::Queue;
use crate::{
    cli::{
        ManifestOptions, recommended,
        yaml::{self, Comments},
    },
    config::{Keys, ScaleTarget},
    engine::catalog::{self, ConnectionSpec},
    model::Figure,
    sources::queue::{Kind, listing::Pattern},
};

/// KEDA names the HPA `keda-hpa-` and this, within 63 characters. Five are left for a number.
const LONGEST_NAME: usize = 49;
const DEFAULT_MAX_REPLICAS: u32 = 100;
/// A job that is guessed too long costs some workers, and one that is guessed too short misses the wait.
const GUESSED_JOB_SECONDS: &str = "5";

pub struct Pool {
    pub target: ScaleTarget,
    /// `None` if the target is only a guess.
    pub replicas: Option<u32>,
    pub triggers: Vec<Trigger>,
}

pub struct Trigger {
    kind: Kind,
    connection: String,
    /// As the store shows them, and as the worker's command does.
    keys: Vec<(&'static str, String)>,
    pub own_keys: Vec<(&'static str, String)>,
    pub queues: Vec<String>,
    pub concurrency: Option<u32>,
    pub keeps_one: Option<&'static str>,
    pub comments: Comments,
}

impl Trigger {
    pub fn new(kind: Kind, connection: &str, keys: &[(&'static str, String)]) -> Self {
        let (connection, keys, comments) = (connection.to_owned(), keys.to_vec(), Comments::default());
        Self {
            kind,
            connection,
            keys,
            own_keys: Vec::new(),
            queues: Vec::new(),
            concurrency: None,
            keeps_one: None,
            comments,
        }
    }

    pub fn reads(&self, queue: &Queue) -> bool {
        (self.kind.name, &self.connection, &self.keys) == (queue.kind.name, &queue.connection, &queue.keys)
            && self.queues.iter().any(|name| Pattern::new(name).matches(&queue.name))
    }

    fn written(&self, options: &ManifestOptions) -> String {
        let mut comments = self.comments.clone();
        let mut keys = vec![("kind", self.kind.name.to_owned()), (self.kind.name_key, self.queues.join(","))];
        keys.extend(self.keys.iter().chain(&self.own_keys).cloned());
        keys.extend(self.concurrency.map(|slots| ("concurrency", slots.to_string())));
        if let Some(wait) = options.wait {
            let traits = catalog::validate(Keys::normalize(keys.iter().map(|(key, value)| (key, value))));
            keys.push(("targetWaitSeconds", Figure(wait.get()).to_string()));
            keys.extend(
                traits.is_ok_and(|traits| !traits.measures).then(|| ("jobSeconds", GUESSED_JOB_SECONDS.to_owned())),
            );
            comments.add("targetWaitSeconds", recommended::WAIT);
            comments.add("jobSeconds", recommended::JOB_SECONDS);
        } else if self.concurrency.is_none() {
            comments
                .add("metadata", "This asks for a worker for each job. Add concurrency, or else targetWaitSeconds.");
        }
        let address = [("scalerAddress", options.scaler_address.clone()), ("connectionName", self.connection.clone())];
        let metadata: Map<_, _> =
            address.into_iter().chain(keys).map(|(key, value)| (key.to_owned(), value.into())).collect();
        yaml::item(&json!({"type": "external-push", "metadata": metadata}), "  ", &comments)
    }
}

impl Pool {
    /// For a queue whose workers are not known.
    pub fn of(queue: &Queue) -> Self {
        let words = format!("{} {}", queue.kind.name, queue.name).to_ascii_lowercase();
        let words: Vec<_> = words.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let trigger =
            Trigger { queues: vec![queue.written.clone()], ..Trigger::new(queue.kind, &queue.connection, &queue.keys) };
        let target = ScaleTarget { namespace: None, kind: "Deployment".to_owned(), name: words.join("-") };
        Self { target, replicas: None, triggers: vec![trigger] }
    }

    fn written(&self, name: &str, options: &ManifestOptions) -> String {
        let (mut comments, ScaleTarget { namespace, kind, name: target }) = (Comments::default(), &self.target);
        let keeps_one = self.triggers.iter().find_map(|trigger| trigger.keeps_one);
        let mut object = json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"name": name}});
        if let Some(namespace) = namespace {
            object["metadata"]["namespace"] = json!(namespace);
        }
        object["spec"] = json!({
            "scaleTargetRef": {"name": if self.replicas.is_some() { target } else { name }},
            "minReplicaCount": u32::from(keeps_one.is_some()),
            "maxReplicaCount": DEFAULT_MAX_REPLICAS.max(2 * self.replicas.unwrap_or(0)),
        });
        if kind != "Deployment" {
            object["spec"]["scaleTargetRef"]["kind"] = json!(kind);
        }
        if self.replicas.is_none() {
            comments.add("scaleTargetRef", "Name the workers' Deployment here, or let --file find it.");
        }
        let least = keeps_one.map(|why| format!("{why}, so one is kept."));
        comments
            .add("minReplicaCount", least.unwrap_or("Raise it if these workers also start periodic jobs.".to_owned()));
        comments.add("maxReplicaCount", "The most that you would pay for. An Event says when it makes jobs late.");
        for (path, value) in options.wait.into_iter().flat_map(|_| recommended::scaling(&mut comments)) {
            *path.iter().fold(&mut object["spec"], |at, key| &mut at[*key]) = value;
        }
        let triggers: String = self.triggers.iter().map(|trigger| trigger.written(options)).collect();
        format!("{}  triggers:\n{triggers}", yaml::block(&object, "", &comments))
    }
}

pub fn documents(pools: &[Pool], options: &ManifestOptions) -> String {
    let mut taken = HashSet::new();
    let document = |pool: &Pool| {
        let stem: String = pool.target.name.chars().take(LONGEST_NAME).collect();
        let stem = stem.trim_end_matches(['-', '.']);
        let mut names =
            [stem.to_owned()].into_iter().chain((2..=pools.len() + 1).map(|number| format!("{stem}-{number}")));
        let name = names.find(|name| taken.insert((pool.target.namespace.clone(), name.clone())));
        pool.written(&name.unwrap_or_default(), options)
    };
    pools.iter().map(document).collect::<Vec<_>>().join("---\n")
}

/// Empty where one connection with its defaults will do.
pub fn config(pools: &[Pool], connections: &[Arc<ConnectionSpec>]) -> String {
    let mut all = Map::new();
    for connection in connections {
        let own = pools.iter().flat_map(|pool| &pool.triggers).filter(|trigger| trigger.connection == connection.name);
        let table = |trigger: &Trigger| {
            let schema = trigger.keys.iter().find(|(key, _)| *key == "schema").map(|(_, schema)| format!("{schema}."));
            schema.unwrap_or_default() + &trigger.queues.concat()
        };
        let tables: Vec<_> = own.filter(|trigger| trigger.kind.name == "table").map(table).collect();
        let mut entry = json!({"urlFromEnv": recommended::variable(&connection.name)});
        if tables.iter().any(|table| table != "jobs") {
            entry["allowTables"] = json!(tables);
        }
        all.insert(connection.name.clone(), entry);
    }
    if all.len() == 1 && all.values().all(|entry| entry["allowTables"].is_null()) {
        return String::new();
    }
    let mut comments = Comments::default();
    comments
        .add("connections", "For jobweir's config. Set each variable to its store's URL, as seen from the cluster.");
    yaml::block(&json!({"connections": Value::Object(all)}), "", &comments)
}
