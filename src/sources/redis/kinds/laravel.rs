//! `laravel`: Laravel's Redis queue. Each has a list of payloads, and sorted sets of the delayed and reserved ones.

use async_trait::async_trait;
use futures_util::future::try_join_all;
use redis::cmd;
use serde::Deserialize;

use crate::{
    config::{Keys, KindTraits},
    model::{Completed, ReadError, Reading},
    sources::{
        queue::{
            AnyQueue, Depth, Kind,
            listing::{Findings, Found, Search},
        },
        redis::{
            Queue,
            client::{Batch, Redis},
            toolkit::{Delayed, DueSet, Probe, Size, Window, finding},
        },
    },
};

inventory::submit!(Kind::new("laravel", parse).in_redis(|store, search| Box::pin(find(store, search))));

/// How every payload starts: from Laravel 7 on, and before.
const PAYLOAD_STARTS: [&[u8]; 2] = [br#"{"uuid":"#, br#"{"displayName":"#];

struct Laravel {
    lists: Vec<String>,
    delayed: Delayed,
    /// Horizon's hash of metrics for each queue.
    horizon: Vec<String>,
}

/// Laravel 12 writes the first, and Horizon the second, as text.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payload {
    created_at: Option<f64>,
    pushed_at: Option<String>,
    delay: Option<f64>,
}

fn parse(keys: &mut Keys) -> AnyQueue {
    let (names, prefix) = (keys.list_or("queues", "default"), keys.text_or("prefix", ""));
    let lists: Vec<_> = names.iter().map(|name| format!("{prefix}queues:{name}")).collect();
    let horizon = keys.text("horizonPrefix");
    AnyQueue::Redis(Box::new(Laravel {
        delayed: Delayed(lists.iter().map(|list| DueSet::in_seconds(format!("{list}:delayed"))).collect()),
        horizon: horizon
            .iter()
            .flat_map(|start| names.iter().map(move |name| format!("{start}queue:{name}")))
            .collect(),
        lists,
    }))
}

/// No registry lists the queues, so each key that could be one has to show a payload.
async fn find(store: &Redis, search: &Search) -> Findings {
    let given = search.given("prefix", "");
    let glob = finding::prefix_glob(given) + "queues:*";
    let parts = |key: &str| {
        let list = [":delayed", ":reserved"].iter().find_map(|end| key.strip_suffix(end)).unwrap_or(key);
        let (prefix, name) = given.map_or_else(
            || list.split_once("queues:"),
            |prefix| Some((prefix, list.strip_prefix(prefix)?.strip_prefix("queues:")?)),
        )?;
        Some((prefix.to_owned(), name.to_owned()))
    };
    let (lists, sets) =
        tokio::try_join!(search.scan(store, &glob, Some("list")), search.scan(store, &glob, Some("zset")))?;
    let all = [lists.as_slice(), &sets].concat();
    let wanted = |key: &&String| !key.ends_with(":notify") && parts(key).is_some_and(|(_, name)| search.wants(&name));
    let keys: Vec<_> = all.iter().filter(wanted).cloned().collect();
    let horizons =
        if given.is_some() { Vec::new() } else { search.scan(store, "*measured_queues", Some("set")).await? };
    let horizons: Vec<_> = horizons.iter().filter_map(|key| key.strip_suffix("measured_queues")).collect();

    // Under a prefix that the user gave, every such key is Laravel's.
    let entries =
        if given.is_some() { vec![None; keys.len()] } else { finding::an_entry(store, search, &keys).await? };
    let mut found = Vec::new();
    for (key, entry) in keys.iter().zip(entries) {
        // Reserving a job writes its fields again, in any order.
        let requeued = [":reserved", ":delayed"].iter().any(|end| key.ends_with(end))
            || lists.binary_search(&format!("{key}:notify")).is_ok();
        let is_job = |entry: Vec<u8>| {
            PAYLOAD_STARTS.iter().any(|start| entry.starts_with(start)) || requeued && entry.starts_with(b"{\"")
        };
        let Some((prefix, name)) = parts(key).filter(|_| given.is_some() || entry.is_some_and(is_job)) else {
            continue;
        };
        search.claim(format!("{prefix}queues:{name}"));
        let horizon = if let [only] = horizons[..] { only } else { "" };
        found.push(Found::new(name).with("prefix", &prefix, "").with("horizonPrefix", horizon, ""));
    }
    Ok(found)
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
        let present = self.lists.iter().flat_map(|list| [list.clone(), reserved(list).key]);
        Some(Probe { present: present.collect(), due: self.delayed.0.clone(), ..Probe::default() })
    }

    async fn advice(&self, _: &Redis, reading: &Reading, _: Depth) -> Result<Vec<String>, ReadError> {
        let empty = reading.counts().iter().all(|(_, count, _)| count.unwrap_or(0.0) == 0.0);
        let advice = "the queue has no keys, as is normal when it is empty; if it should hold jobs, set prefix to the \
                      application's Redis prefix, such as laravel_database_";
        Ok(Vec::from_iter(empty.then(|| advice.to_owned())))
    }

    async fn read(&self, store: &Redis, depth: Depth) -> Result<Reading, ReadError> {
        let mut reading = Reading { running: Some(0.0), ..Reading::default() };
        let (window, mut batch) = (Window::open(store, depth, &mut reading).await?, Batch::default());
        let delayed = self.delayed.ask(&mut batch, window);
        let ask =
            |list| (batch.count("LLEN", list), Size::ask(&mut batch, list), reserved(list).ask(&mut batch, window));
        let slots: Vec<_> = self.lists.iter().map(String::as_str).map(ask).collect();
        let metrics = |key| batch.add::<[Option<f64>; 2]>(cmd("HMGET").arg(key).arg(&["throughput", "runtime"]));
        let metrics: Vec<_> = self.horizon.iter().map(metrics).collect();
        let replies = store.send(batch).await?;

        let (overdue, mut oldest) = (delayed.add_to(&replies, &mut reading)?, Vec::new());
        for (list, (length, size, reserved)) in self.lists.iter().zip(slots) {
            let (length, reserved) = (replies.count(length)?, reserved.read(&replies)?);
            reading.ready += length + reserved.due;
            *reading.running.get_or_insert(0.0) += reserved.future;
            let size = size.read(&replies, length);
            oldest.push(async move { size.peek::<Vec<u8>>(store, cmd("LINDEX").arg(list).arg(0)).await });
        }
        let (mut jobs, mut seconds) = (0.0, 0.0);
        for slot in &metrics {
            let [count, mean_millis] = replies.get(*slot)?.map(|value| value.filter(|n| n.is_finite()).unwrap_or(0.0));
            (jobs, seconds) = (jobs + count, seconds + count * mean_millis / 1000.0);
        }
        if !metrics.is_empty() {
            (reading.completed, reading.worked_seconds) = (Some(Completed::Total(jobs)), Some(seconds));
        }

        let (oldest, overdue) = tokio::try_join!(try_join_all(oldest), overdue.wait(store))?;
        // A payload without a time may be the oldest.
        let times: Option<Vec<_>> = oldest.iter().flatten().map(|payload| ready_since(payload)).collect();
        if let Some(times) = times {
            reading.note_waits(times.into_iter().map(|since| window.now - since).chain(overdue));
        }
        Ok(reading)
    }
}
