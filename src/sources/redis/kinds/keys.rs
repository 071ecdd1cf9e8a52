//! `keys`: plain Redis lists, sets, sorted sets and hashes, counted by their size.

use async_trait::async_trait;
use parking_lot::Mutex;
use redis::cmd;

use crate::{
    config::{Keys, KindTraits, Reach},
    model::{Count, ReadError, Reading, quote},
    sources::{
        queue::{
            AnyQueue, Depth, Kind,
            listing::{Findings, Found, Search},
        },
        redis::{
            Queue,
            client::{Batch, Redis, Replies, Slot, glob_escaped},
            is_celery_queue,
            toolkit::{Delayed, DueSet, Probe, Window, finding},
        },
    },
};

inventory::submit!(
    Kind::new("keys", parse)
        .implied_by("listName")
        .named_by("listName", &["listName", "runningKeys", "delayedKeys"])
        .in_redis(|store, search| Box::pin(find(store, search)))
);

struct PlainKeys {
    ready: Vec<Collection>,
    running: Vec<Collection>,
    delayed: Delayed,
}

struct Collection {
    key: String,
    /// The command for the type that the key last had, so that a count needs no round trip to learn it.
    counted_by: Mutex<Option<&'static str>>,
}

struct CollectionSlots<'a> {
    collection: &'a Collection,
    held: Slot<String>,
    size: Option<Slot<u64>>,
}

fn parse(keys: &mut Keys) -> AnyQueue {
    if !keys.given("delayedKeys") {
        keys.require("listName", "the keys that hold ready jobs");
    }
    let mut list =
        |name| keys.list(name).into_iter().map(|key| Collection { key, counted_by: Mutex::default() }).collect();
    let queue = PlainKeys {
        ready: list("listName"),
        running: list("runningKeys"),
        delayed: Delayed::parse(keys, DueSet::in_seconds),
    };
    let all: Vec<_> = queue.probe().map(Probe::keys).unwrap_or_default();
    if let Some(twice) = (0..all.len()).find(|index| all[..*index].contains(&all[*index])) {
        keys.problem(format!(
            "{} is in more than one of listName, runningKeys and delayedKeys: keep it in one",
            quote(&all[twice])
        ));
    }
    AnyQueue::Redis(Box::new(queue))
}

/// Only for patterns: nothing tells a plain queue from any other list.
async fn find(store: &Redis, search: &Search) -> Findings {
    let mut found = Vec::new();
    for pattern in search.patterns() {
        let glob = pattern.pattern().split('*').map(glob_escaped).collect::<Vec<_>>().join("*");
        let keys = search.scan(store, &glob, None).await?;
        let types = finding::each::<_, String>(store, search, &keys, |key| cmd("TYPE").arg(key).take()).await?;
        let counts =
            |(_, held): &(String, Option<String>)| matches!(held.as_deref(), Some("list" | "set" | "zset" | "hash"));
        found.extend(keys.into_iter().zip(types).filter(counts).map(|(key, _)| Found::new(key)));
    }
    Ok(found)
}

#[async_trait]
impl Queue for PlainKeys {
    fn traits(&self) -> KindTraits {
        KindTraits { default_target: Some(Count::of(5)), ..KindTraits::default() }
    }

    fn reach(&self) -> Reach {
        let pattern = self.probe().into_iter().flat_map(Probe::keys).find(|key| key.contains('*'));
        pattern.map_or(Reach::Library, Reach::KeyPattern)
    }

    async fn advice(&self, store: &Redis, reading: &Reading, _: Depth) -> Result<Vec<String>, ReadError> {
        let empty = reading.ready + reading.running.unwrap_or(0.0) + reading.deferred.unwrap_or(0.0) == 0.0;
        let hint = if store.one::<u64>(&mut cmd("DBSIZE")).await? == 0 {
            "this database has no keys at all, so check its number in the URL"
        } else {
            "check their spelling"
        };
        let advice =
            format!("none of the keys exists, as is normal for an empty queue; if it should hold jobs, {hint}");
        let mut advice = Vec::from_iter(empty.then_some(advice));
        for Collection { key, .. } in self.ready.iter().take(10) {
            // An ACL may keep jobweir to its own keys.
            if is_celery_queue(store, key).await.unwrap_or(false) {
                advice.push(format!(
                    "{} is a Celery queue, so one list misses its priority lists and its running tasks, and counts \
                     those that are not due: write kind celery, with queues in place of listName",
                    quote(key)
                ));
            }
        }
        Ok(advice)
    }

    fn probe(&self) -> Option<Probe> {
        let present = self.ready.iter().chain(&self.running).map(|collection| collection.key.clone()).collect();
        Some(Probe { present, due: self.delayed.0.clone(), ..Probe::default() })
    }

    /// Keys are read in the order that jobs move, so one that moves meanwhile counts twice rather than not at all.
    async fn read(&self, store: &Redis, depth: Depth) -> Result<Reading, ReadError> {
        // A try that meets a key of a new type learns how to count it.
        for _ in 0..3 {
            let (mut reading, mut batch) = (Reading::default(), Batch::default());
            let delayed = if self.delayed.0.is_empty() {
                None
            } else {
                Some(self.delayed.ask(&mut batch, Window::open(store, depth, &mut reading).await?))
            };
            let [ready, running] = [&self.ready, &self.running]
                .map(|keys| keys.iter().map(|collection| collection.ask(&mut batch)).collect::<Vec<_>>());
            let replies = store.send(batch).await?;
            let overdue = delayed.map(|slots| slots.add_to(&replies, &mut reading)).transpose()?;
            let (Some(ready), Some(running)) = (total(&ready, &replies)?, total(&running, &replies)?) else { continue };
            reading.ready += ready;
            reading.running = (!self.running.is_empty()).then_some(running);
            // Plain entries carry no time, and any of them may be the oldest.
            if let Some(overdue) = overdue.filter(|_| ready == 0.0) {
                reading.oldest_ready_seconds = overdue.wait(store).await?;
            }
            return Ok(reading);
        }
        Err(ReadError::mismatch("a key keeps changing its type: check listName and runningKeys"))
    }
}

/// `None` if a key has to be counted again.
fn total(keys: &[CollectionSlots], replies: &Replies) -> Result<Option<f64>, ReadError> {
    let sizes: Vec<_> = keys.iter().map(|slots| slots.read(replies)).collect::<Result<_, _>>()?;
    Ok(sizes.into_iter().try_fold(0.0, |sum, size| Some(sum + size?)))
}

impl Collection {
    fn ask(&self, batch: &mut Batch) -> CollectionSlots<'_> {
        let size = self.counted_by.lock().map(|command| batch.count(command, &self.key));
        CollectionSlots { collection: self, size, held: batch.add(cmd("TYPE").arg(&self.key)) }
    }
}

impl CollectionSlots<'_> {
    fn read(&self, replies: &Replies) -> Result<Option<f64>, ReadError> {
        if let Some(size) = self.size.filter(|size| replies.error_code(*size) != Some("WRONGTYPE")) {
            return replies.count(size).map(Some);
        }
        let key = quote(&self.collection.key);
        let command = match replies.get(self.held)?.as_str() {
            // Redis deletes a collection when it empties.
            "none" => return Ok(Some(0.0)),
            "list" => "LLEN",
            "set" => "SCARD",
            "zset" => "ZCARD",
            "hash" => "HLEN",
            "stream" => return Err(ReadError::mismatch(format!("the key {key} is a stream: use kind stream"))),
            other => {
                return Err(ReadError::mismatch(format!(
                    "the key {key} is a {other}: name a list, set, sorted set or hash"
                )));
            }
        };
        *self.collection.counted_by.lock() = Some(command);
        Ok(None)
    }
}
