//! Discovered queues as a table and as JSON.

use serde_json::{Map, Value, json};

use super::{LimiterKey, Queue};
use crate::{cli::yaml, engine::publish::ReadingJson, model::Figure};

pub fn table(queues: &[Queue]) -> String {
    let mut lines = vec![format!("{:>9}{:>9}{:>10}  keys", "waiting", "running", "deferred")];
    for queue @ Queue { status, .. } in queues {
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
        lines.push(format!("{waiting:>9}{running:>9}{deferred:>10}  {}", arguments(queue)));
    }
    lines.join("\n")
}

/// Its keys, as a command line has them.
pub fn arguments(queue: &Queue) -> String {
    queue.all_keys().iter().map(|(key, value)| format!("{key}={}", for_a_shell(value))).collect::<Vec<_>>().join(" ")
}

pub fn for_a_shell(value: &str) -> String {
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
    let entry = |queue @ Queue { status, .. }: &Queue| {
        let keys: Map<String, Value> =
            queue.all_keys().iter().map(|(key, value)| ((*key).to_owned(), json!(value))).collect();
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
