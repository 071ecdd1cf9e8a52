//! The Deployments in a file, and the workers that their containers run.

use serde_json::Value;

use super::shell;
use crate::{
    config::{ScaleTarget, objects},
    sources::queue::{
        Kind,
        command::{UNKNOWN, Variables, Worker},
    },
};

/// A Deployment with one of these in its name or its command is worth a note even if it cannot be read.
const WORKER_WORDS: [&str; 7] = ["worker", "celery", "sidekiq", "queue", "consumer", "job", "horizon"];

/// No `Debug`: it holds variables.
pub struct Deployment {
    pub target: ScaleTarget,
    pub replicas: u32,
    /// It was read from a cluster, rather than written for one.
    pub is_live: bool,
    /// The error completes "It cannot be scaled, since".
    pub workers: Result<Vec<(Kind, Worker)>, &'static str>,
    /// The values of its variables that may name a store.
    pub urls: Vec<String>,
}

pub fn all_in(documents: &[Value]) -> Vec<Deployment> {
    let all: Vec<_> = documents.iter().flat_map(objects).map(|(_, object)| object).collect();
    let scalable = all.iter().filter(|object| object["kind"] == "Deployment" || object["kind"] == "StatefulSet");
    scalable.filter_map(|object| Deployment::of(object, &all)).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// People leave numbers unquoted.
fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, str::to_owned)
}

impl Deployment {
    fn of(object: &Value, all: &[&Value]) -> Option<Self> {
        let name = object["metadata"]["name"].as_str()?.to_owned();
        let namespace = object["metadata"]["namespace"].as_str().map(str::to_owned);
        let (mut workers, mut urls, mut signs) = (Ok(Vec::new()), Vec::new(), name.clone());
        let mut schedules = false;
        for container in items(&object["spec"]["template"]["spec"]["containers"]) {
            let variables = variables(container, &object["metadata"]["namespace"], all);
            urls.extend(variables.values().filter(|value| value.contains("://")).cloned());
            let written = items(&container["command"]).chain(items(&container["args"]));
            let mut words: Vec<_> = written.map(|word| shell::expand(&text(word), &variables)).collect();
            signs
                .extend(words.iter().flat_map(|word| word.split_whitespace()).filter(|word| word.contains(['/', '.'])));
            if container["command"].is_null() && words.first().is_some_and(|first| first == "worker") {
                // An image such as n8n's is named after its entrypoint.
                let image = text(&container["image"]);
                words.insert(0, image.rsplit('/').next()?.split([':', '@']).next()?.to_owned());
            }
            let lines = shell::commands(words, variables);
            for line in &lines {
                let found = Kind::all().find_map(|kind| Some((kind, kind.worker?(line)?)));
                match (found, &mut workers) {
                    (Some((kind, Ok(worker))), Ok(workers)) => add(workers, kind, worker),
                    (Some((_, Err(why))), _) => workers = Err(why),
                    _ => {}
                }
            }
            schedules |= lines.iter().any(|line| line.after(&["schedule:work"]).is_some());
        }
        if let (true, Ok([.., (_, last)])) = (schedules, workers.as_deref_mut()) {
            last.keeps_one = Some("These pods also run the scheduler");
        }
        if workers.as_ref().is_ok_and(Vec::is_empty) && WORKER_WORDS.iter().any(|word| signs.contains(word)) {
            workers = Err("its command shows no worker that jobweir knows, and may be in its image or in a script");
        }
        let (target, replicas) =
            (ScaleTarget { namespace, kind: text(&object["kind"]), name }, &object["spec"]["replicas"]);
        let (replicas, is_live) =
            (replicas.as_u64().unwrap_or(1).min(10_000) as u32, object["metadata"]["uid"].is_string());
        Some(Self { target, replicas, is_live, workers, urls })
    }

    pub fn label(&self) -> String {
        let ScaleTarget { namespace, kind, name } = &self.target;
        format!("{kind} {}{name}", namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default())
    }

    /// Whether a host is one of its pods: `mail-7d9f8c6b5-x2x9z`, or `mail-0`.
    pub fn has_pod(&self, host: &str) -> bool {
        let added = host.strip_prefix(&self.target.name).and_then(|rest| rest.strip_prefix('-'));
        added.is_some_and(|added| added.split('-').count() == if self.target.kind == "Deployment" { 2 } else { 1 })
    }
}

/// Copies of one worker in a pod are one worker with more slots.
fn add(workers: &mut Vec<(Kind, Worker)>, kind: Kind, worker: Worker) {
    let is_twin = |(of, other): &&mut (Kind, Worker)| {
        of.name == kind.name && (&other.queues, &other.store) == (&worker.queues, &worker.store)
    };
    match workers.iter_mut().find(is_twin) {
        Some((_, twin)) => {
            twin.concurrency = twin.concurrency.zip(worker.concurrency).map(|(a, b)| a.saturating_add(b));
        }
        None => workers.push((kind, worker)),
    }
}

/// With the `ConfigMap`s that the file holds. The empty name is set if other sources add more.
fn variables(container: &Value, namespace: &Value, all: &[&Value]) -> Variables {
    let data = |reference: &Value| {
        let is_named =
            |map: &&&Value| map["metadata"]["name"] == reference["name"] && map["metadata"]["namespace"] == *namespace;
        all.iter().filter(|object| object["kind"] == "ConfigMap").find(is_named).and_then(|map| map["data"].as_object())
    };
    let mut variables = Variables::new();
    for source in items(&container["envFrom"]) {
        match data(&source["configMapRef"]) {
            Some(data) => {
                variables.extend(data.iter().map(|(name, value)| (text(&source["prefix"]) + name, text(value))));
            }
            None => drop(variables.insert(String::new(), UNKNOWN.into())),
        }
    }
    for variable in items(&container["env"]).take(1000) {
        let reference = &variable["valueFrom"]["configMapKeyRef"];
        let value = if variable["valueFrom"].is_null() {
            shell::expand(&text(&variable["value"]), &variables)
        } else {
            data(reference).and_then(|data| data.get(reference["key"].as_str()?)).map_or(UNKNOWN.into(), text)
        };
        variables.insert(text(&variable["name"]), value);
    }
    variables
}
