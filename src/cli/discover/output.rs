//! Discovered queues as a table, as JSON and as `ScaledObject`s.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::{LimiterKey, Queue};
use crate::{cli::yaml, engine::publish::ReadingJson, model::Figure};

/// KEDA names the HPA `keda-hpa-` and this, within 63 characters. Five are left for a number.
const LONGEST_NAME: usize = 49;

pub fn table(queues: &[Queue]) -> String {
    let mut lines = vec![format!("{:>9}{:>9}{:>10}  keys", "waiting", "running", "deferred")];
    for Queue { keys, status, .. } in queues {
        let counts = status.as_ref().map_or([None; 3], |status| {
            let reading = &status.reading;
            let counts = [
                (Some(reading.waiting()), reading.bounds.ready),
                (reading.running, reading.bounds.running),
                (reading.deferred, reading.bounds.deferred),
            ];
            counts.map(|(count, bound)| count.map(|count| (count, bound)))
        });
        let [waiting, running, deferred] = counts
            .map(|count| count.map_or("-".to_owned(), |(count, bound)| format!("{}{}", bound.sign(), Figure(count))));
        let keys: Vec<_> = keys.iter().map(|(key, value)| format!("{key}={}", for_a_shell(value))).collect();
        lines.push(format!("{waiting:>9}{running:>9}{deferred:>10}  {}", keys.join(" ")));
    }
    lines.join("\n")
}

fn for_a_shell(value: &str) -> String {
    if value.chars().all(|c| c.is_alphanumeric() || "-_.:/@+".contains(c)) {
        value.to_owned()
    } else if value.contains(char::is_control) {
        let escaped = |c: char| {
            if c.is_control() || "'\\".contains(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() }
        };
        format!("$'{}'", value.chars().map(escaped).collect::<String>())
    } else {
        format!("'{}'", value.replace('\'', r"'\''"))
    }
}

/// Writes each limiter as the `live` section of a quota.
pub fn limiter_lines(limiters: &[LimiterKey]) -> String {
    let line = |LimiterKey { limiter, key, connection }: &LimiterKey| {
        let (connection, key) = (yaml::text(connection), yaml::quoted(key));
        format!("\n  live: {{connectionName: {connection}, limiter: {}, key: {key}}}", limiter.name())
    };
    format!("Limiters, for a quota:{}", limiters.iter().map(line).collect::<String>())
}

pub fn json(queues: &[Queue], limiters: &[LimiterKey], notes: &[String], complete: bool) -> String {
    let entry = |Queue { keys, status, .. }: &Queue| {
        let keys: Map<String, Value> = keys.iter().map(|(key, value)| ((*key).to_owned(), json!(value))).collect();
        match status {
            Ok(status) => {
                json!({"keys": keys, "reading": ReadingJson::new(&status.reading, None), "warnings": status.warnings()})
            }
            Err(error) => json!({"keys": keys, "reading": null, "error": error.to_string()}),
        }
    };
    let limiter = |LimiterKey { limiter, key, connection }: &LimiterKey| json!({"connectionName": connection, "limiter": limiter.name(), "key": key});
    let (queues, limiters): (Vec<_>, Vec<_>) =
        (queues.iter().map(entry).collect(), limiters.iter().map(limiter).collect());
    format!("{:#}", json!({"queues": queues, "limiters": limiters, "complete": complete, "notes": notes}))
}

/// One for each queue that could be read.
pub fn manifests(queues: &[Queue], scaler_address: &str) -> String {
    let mut names = HashSet::new();
    let documents = queues.iter().filter(|queue| queue.status.is_ok()).map(|Queue { name, keys, .. }| {
        let words = format!("{} {name}", keys[0].1).to_ascii_lowercase();
        let words: Vec<_> = words.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let stem: String = words.join("-").chars().take(LONGEST_NAME).collect();
        let stem = stem.trim_end_matches('-');
        let numbered = (2..=queues.len() + 1).map(|number| format!("{stem}-{number}"));
        let name =
            [stem.to_owned()].into_iter().chain(numbered).find(|name| names.insert(name.clone())).unwrap_or_default();

        let mut metadata = vec![("scalerAddress", scaler_address)];
        metadata.extend(keys.iter().all(|(key, _)| *key != "connectionName").then_some(("connectionName", "default")));
        metadata.extend(keys.iter().map(|(key, value)| (*key, value.as_str())));
        let metadata: Vec<_> =
            metadata.iter().map(|(key, value)| format!("        {key}: {}", yaml::text(value))).collect();
        format!(
            "apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {name}
spec:
  scaleTargetRef:
    name: {name}   # set to the workers' Deployment
  triggers:
    - type: external-push
      metadata:
{}
        concurrency: \"1\"   # set to the jobs that one worker runs at once",
            metadata.join("\n")
        )
    });
    documents.collect::<Vec<_>>().join("\n---\n")
}
