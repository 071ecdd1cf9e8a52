//! The workers that listen on a workload's queues.

use std::collections::BTreeSet;

use redis::cmd;

use super::{Rq, finished::Record};
use crate::{
    model::{ReadError, Reading},
    sources::redis::{
        client::{Batch, Replies, Slot},
        toolkit::Done,
    },
};

const FIELDS: [&str; 9] = [
    "last_heartbeat",
    "death",
    "state",
    "hostname",
    "birth",
    "queues",
    "successful_job_count",
    "failed_job_count",
    "total_working_time",
];
type Fields = [Option<String>; FIELDS.len()];

/// Workers' hashes, each with its key.
pub struct Workers<'a>(Vec<(&'a String, Slot<Fields>)>);

impl<'a> Workers<'a> {
    pub fn ask(batch: &mut Batch, keys: impl IntoIterator<Item = &'a String>) -> Self {
        Self(keys.into_iter().map(|key| (key, batch.add(cmd("HMGET").arg(key).arg(&FIELDS)))).collect())
    }
}

/// Of those that were asked for, only the `listening` count. One that has just stopped still gives its last record.
pub(super) fn count(
    rq: &Rq,
    listening: &BTreeSet<String>,
    asked: [(Workers, &Replies); 2],
    reading: &mut Reading,
) -> Result<Vec<Record>, ReadError> {
    let (start, mut records) = (rq.prefix.named("worker", ""), Vec::new());
    let (mut live, mut busy, mut idle) = (0, Vec::new(), Vec::new());
    for (workers, replies) in asked {
        for (key, slot) in workers.0 {
            let [heartbeat, death, state, host, birth, queues, succeeded, failed, seconds] = replies.get(slot)?;
            // The set keeps a killed worker after its hash has expired.
            let is_live = listening.contains(key) && heartbeat.is_some() && death.is_none();
            let is_ours = |name: &str| rq.queues.iter().any(|queue| queue.name == name);
            records.push(Record {
                key: key.clone(),
                born: birth.and_then(|at| at.parse().ok()).map(jiff::Timestamp::as_second),
                done: Done { jobs: number(succeeded) + number(failed), seconds: number(seconds) },
                busy: is_live && state.as_deref() == Some("busy"),
                shared: queues.is_some_and(|names| !names.split(',').all(is_ours)),
            });
            if !is_live {
                continue;
            }
            live += 1;
            // The default name is random, so only the host ties a worker to its pod.
            let name = key.strip_prefix(&start).unwrap_or(key);
            let name = host.map_or_else(|| name.to_owned(), |host| format!("{name}@{host}"));
            match state.as_deref() {
                Some("busy") => busy.push(name),
                Some("idle" | "suspended") => idle.push(name),
                _ => {}
            }
        }
    }
    idle.sort();
    reading.ready_workers = Some(live);
    reading.name_busy(busy);
    reading.idle_names = Some(idle);
    Ok(records)
}

/// A counter is absent until the worker's first job ends.
fn number(field: Option<String>) -> f64 {
    field.and_then(|text| text.parse().ok()).filter(|value: &f64| value.is_finite()).unwrap_or(0.0)
}
