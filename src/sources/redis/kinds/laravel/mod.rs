//! `laravel`: Laravel's Redis queue. Each has a list of payloads, and sorted sets of the delayed and reserved ones.

mod find;
mod pause;

use std::collections::BTreeSet;

use async_trait::async_trait;
use find::{PrefixCheck, find};
use futures_util::future::try_join_all;
use pause::Pauses;
use redis::cmd;
use serde::Deserialize;

use crate::{
    config::{Keys, KindTraits},
    model::{Completed, ReadError, Reading},
    sources::{
        queue::{
            AnyQueue, Depth, Kind,
            command::{Arguments, CommandLine, Queues, UNKNOWN, Worker},
        },
        redis::{
            Queue,
            client::{Batch, Redis},
            toolkit::{Delayed, DueSet, Probe, Size, Window},
        },
    },
};

inventory::submit!(Kind::new("laravel", parse).in_redis(|store, search| Box::pin(find(store, search))).run_by(worker));

struct Laravel {
    names: Vec<String>,
    /// For each of those.
    queues: Vec<Lists>,
    pauses: Pauses,
    /// Horizon's hashes of metrics.
    horizon: BTreeSet<String>,
    prefix_check: Option<PrefixCheck>,
}

/// In a Cluster, Laravel 13 puts a queue's name in braces. So a queue may have either of two lists.
struct Lists {
    keys: Vec<String>,
    delayed: Delayed,
}

/// Laravel 12 writes the first, and Horizon the second, as text.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payload {
    created_at: Option<f64>,
    pushed_at: Option<String>,
    delay: Option<f64>,
}

/// `artisan queue:work` and `queue:listen`, which run one job at a time.
fn worker(line: &CommandLine) -> Option<Result<Worker, &'static str>> {
    let flags = "--daemon --once --stop-when-empty --force --json -q --quiet --silent -v --verbose --ansi --no-ansi -n \
                 --no-interaction";
    let arguments = Arguments::parse(line.after(&["artisan"])?, flags, "");
    let connection = match arguments.words[..] {
        ["horizon"] => return Some(Err("Horizon's queues are in config/horizon.php: write its trigger by hand")),
        ["queue:work" | "queue:listen", connection, ..] => Some(connection),
        ["queue:work" | "queue:listen"] => line.variable(&["QUEUE_CONNECTION"]),
        _ => return None,
    };
    if connection.is_some_and(|name| ["database", "sqs", "beanstalkd", "rabbitmq", "sync"].contains(&name)) {
        return Some(Err("its queue connection is not Redis"));
    }
    let named =
        arguments.last("--queue").or(line.variable(&["REDIS_QUEUE"])).into_iter().flat_map(|list| list.split(','));
    let mut worker = Worker::new(Queues::or(named, arguments.or_default(Queues::Default("default"))), Some(1));
    let connection = connection.filter(|name| *name != "redis" && !name.contains(UNKNOWN));
    worker.keys.extend(connection.map(|name| ("queueConnection", name.to_owned())));
    Some(Ok(worker))
}

fn parse(keys: &mut Keys) -> AnyQueue {
    let (mut names, given) = (keys.list_or("queues", "default"), keys.text("prefix"));
    let (prefix, all) = (prefix(given.as_deref().unwrap_or_default()), names.clone());
    names.retain(|name| name == bare(name) || !all.iter().any(|other| other == bare(name)));
    let lists = |name: &String| {
        let braced = (!name.contains('{')).then(|| format!("{{{name}}}"));
        let keys: Vec<_> =
            [name.clone()].into_iter().chain(braced).map(|name| format!("{prefix}queues:{name}")).collect();
        Lists {
            delayed: Delayed(keys.iter().map(|list| DueSet::in_seconds(format!("{list}:delayed"))).collect()),
            keys,
        }
    };
    let (horizon, spellings) = (keys.text("horizonPrefix"), names.iter().flat_map(|name| [name, bare(name)]));
    AnyQueue::Redis(Box::new(Laravel {
        queues: names.iter().map(lists).collect(),
        pauses: Pauses::parse(keys, prefix, &names),
        horizon: spellings.filter_map(|name| Some(format!("{}queue:{name}", horizon.as_ref()?))).collect(),
        prefix_check: given.is_none().then(PrefixCheck::default),
        names,
    }))
}

fn prefix(given: &str) -> &str {
    if given.eq_ignore_ascii_case("none") { "" } else { given }
}

fn bare(name: &str) -> &str {
    name.strip_prefix('{').and_then(|name| name.strip_suffix('}')).unwrap_or(name)
}

/// Scored by when a job may be taken again.
fn reserved(list: &str) -> DueSet {
    DueSet::in_seconds(format!("{list}:reserved"))
}

fn ready_since(payload: &[u8]) -> Option<f64> {
    let Payload { created_at, pushed_at, delay } = serde_json::from_slice(payload).ok()?;
    Some(created_at.or_else(|| pushed_at?.parse().ok())? + delay.unwrap_or(0.0)).filter(|time| time.is_finite())
}

#[async_trait]
impl Queue for Laravel {
    fn traits(&self) -> KindTraits {
        KindTraits { measures: !self.horizon.is_empty(), ..KindTraits::default() }
    }

    fn probe(&self) -> Option<Probe> {
        let lists = self.queues.iter().flat_map(|queue| &queue.keys);
        let present = lists.flat_map(|list| [list.clone(), reserved(list).key]).collect();
        Some(Probe {
            present,
            due: self.queues.iter().flat_map(|queue| queue.delayed.0.clone()).collect(),
            ..Probe::default()
        })
    }

    async fn advice(&self, _: &Redis, reading: &Reading, _: Depth) -> Result<Vec<String>, ReadError> {
        let advice = "the queue has no keys, as is normal when it is empty; if it should hold jobs, set prefix to the \
                      application's Redis prefix, such as laravel_database_";
        Ok(Vec::from_iter((!reading.has_jobs()).then(|| advice.to_owned())))
    }

    async fn read(&self, store: &Redis, depth: Depth) -> Result<Reading, ReadError> {
        let mut reading = Reading { running: Some(0.0), ..Reading::default() };
        let (window, mut batch) = (Window::open(store, depth, &mut reading).await?, Batch::default());
        let mut slots = Vec::new();
        for Lists { keys, delayed } in &self.queues {
            let delayed = delayed.ask(&mut batch, window);
            let ask =
                |list| (batch.count("LLEN", list), Size::ask(&mut batch, list), reserved(list).ask(&mut batch, window));
            slots.push((delayed, keys.iter().map(String::as_str).map(ask).collect::<Vec<_>>()));
        }
        let metrics = |key| batch.add::<[Option<f64>; 2]>(cmd("HMGET").arg(key).arg(&["throughput", "runtime"]));
        let metrics: Vec<_> = self.horizon.iter().map(metrics).collect();
        let pauses = self.pauses.ask(store, &mut batch);
        let replies = store.send(batch).await?;

        let (mut overdue, mut oldest) = (Vec::new(), Vec::new());
        for (place, (queue, (delayed, lists))) in self.queues.iter().zip(slots).enumerate() {
            let (ready_before, is_paused) = (reading.ready, pauses.is_paused(&replies, place));
            let late = delayed.add_to(&replies, &mut reading)?;
            for (list, (length, size, reserved)) in queue.keys.iter().zip(lists) {
                let (length, reserved) = (replies.count(length)?, reserved.read(&replies)?);
                reading.ready += length + reserved.due;
                *reading.running.get_or_insert(0.0) += reserved.future;
                let size = size.read(&replies, length);
                let first = async move { size.peek::<Vec<u8>>(store, cmd("LINDEX").arg(list).arg(0)).await };
                oldest.extend((!is_paused).then_some(first));
            }
            if is_paused {
                let held = std::mem::replace(&mut reading.ready, ready_before) - ready_before;
                reading.defer(held, held);
            } else {
                overdue.push(async move { late.wait(store).await });
            }
        }
        if let Some(check) = &self.prefix_check {
            check.confirm(store, &self.names, reading.has_jobs()).await?;
        }
        let (mut jobs, mut seconds) = (0.0, 0.0);
        for slot in &metrics {
            let [count, mean_millis] = replies.get(*slot)?.map(|value| value.filter(|n| n.is_finite()).unwrap_or(0.0));
            (jobs, seconds) = (jobs + count, seconds + count * mean_millis / 1000.0);
        }
        if !metrics.is_empty() {
            (reading.completed, reading.worked_seconds) = (Some(Completed::Total(jobs)), Some(seconds));
        }

        let (oldest, overdue) = tokio::try_join!(try_join_all(oldest), try_join_all(overdue))?;
        // A payload without a time may be the oldest.
        let times: Option<Vec<_>> = oldest.iter().flatten().map(|payload| ready_since(payload)).collect();
        if let Some(times) = times {
            reading.note_waits(times.into_iter().map(|since| window.now - since).chain(overdue.into_iter().flatten()));
        }
        Ok(reading)
    }
}
