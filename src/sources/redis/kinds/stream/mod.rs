//! `stream`: a Redis stream as one consumer group sees it.

mod estimate;
mod position;
mod unread;

use async_trait::async_trait;
use futures_util::future::try_join;
use parking_lot::Mutex;
use position::{LagCheck, Position};
use redis::cmd;

use crate::{
    config::{Keys, KindTraits},
    model::{Completed, Positive, ReadError, Reading, Unverified, plural, quote},
    sources::{
        queue::{
            AnyQueue, Depth, Kind,
            listing::{Findings, Found, Search},
            missing::warn_of_missing,
        },
        redis::{
            Queue,
            client::{Batch, Redis},
            toolkit::{Delayed, DueSet, Group, Info, Probe, Size, Window, finding},
        },
    },
};

inventory::submit!(
    Kind::new("stream", parse)
        .implied_by("stream")
        .named_by("stream", &[])
        .in_redis(|store, search| Box::pin(find(store, search)))
);

struct Stream {
    group: Group,
    /// No group is read, and every entry is ready.
    count_all: bool,
    delayed: Delayed,
    lag_check: Mutex<LagCheck>,
    /// Dead consumers stay listed; one that is silent for longer than this is not a ready worker.
    idle_seconds: f64,
}

fn parse(keys: &mut Keys) -> AnyQueue {
    keys.require("stream", "the stream's key");
    let count_all = keys.flag("countAll") == Some(true);
    if !count_all {
        keys.require("consumerGroup", "the group that the workers read as");
    } else if keys.given("consumerGroup") {
        keys.problem("countAll counts a stream without a group, and consumerGroup names one: remove either");
    }
    AnyQueue::Redis(Box::new(Stream {
        group: Group { stream: keys.text_or("stream", ""), name: keys.text_or("consumerGroup", "") },
        count_all,
        // As a stream's ids are, and Symfony Messenger's scores.
        delayed: Delayed::parse(keys, DueSet::in_millis),
        lag_check: Mutex::default(),
        idle_seconds: keys.parse("consumerIdleSeconds").map_or(60.0, Positive::get),
    }))
}

/// Each group of each stream. Symfony Messenger keeps delayed messages in a sorted set beside it.
async fn find(store: &Redis, search: &Search) -> Findings {
    let streams = search.scan(store, "*", Some("stream")).await?;
    let groups =
        finding::each::<_, Vec<Info>>(store, search, &streams, |key| cmd("XINFO").arg("GROUPS").arg(key).take());
    let delayed = |key: &String| cmd("TYPE").arg(format!("{key}__queue")).take();
    let (groups, delayed) = (groups.await?, finding::each::<_, String>(store, search, &streams, delayed).await?);
    let mut found = Vec::new();
    for ((stream, groups), delayed) in streams.iter().zip(groups).zip(delayed) {
        for group in groups.iter().flatten().map(Info::name) {
            let delays = group == "symfony" || delayed.as_deref() == Some("zset");
            let delayed = if delays { format!("{stream}__queue") } else { String::new() };
            found.push(Found::new(stream).with("consumerGroup", &group, "").with("delayedKeys", &delayed, ""));
        }
    }
    Ok(found)
}

#[async_trait]
impl Queue for Stream {
    fn traits(&self) -> KindTraits {
        KindTraits { tells_ready_workers: true, tells_busy_workers: true, measures: true, ..KindTraits::default() }
    }

    fn probe(&self) -> Option<Probe> {
        Some(Probe { group: Some(self.group.clone()), due: self.delayed.0.clone(), ..Probe::default() })
    }

    async fn read(&self, store: &Redis, depth: Depth) -> Result<Reading, ReadError> {
        let Group { stream: key, name } = &self.group;
        let mut reading =
            Reading { running: Some(0.0), ready_workers: Some(0), busy_workers: Some(0), ..Reading::default() };
        let window = Window::open(store, depth, &mut reading).await?;
        let mut batch = Batch::default();
        let delayed = self.delayed.ask(&mut batch, window);
        let held = batch.add::<String>(cmd("TYPE").arg(key));
        let slots = self.group.ask(&mut batch);
        let consumers = batch.add::<Vec<Info>>(cmd("XINFO").arg("CONSUMERS").arg(key).arg(name));
        let size = Size::ask(&mut batch, key);
        let replies = store.send(batch).await?;
        let overdue = delayed.add_to(&replies, &mut reading)?;

        let mut position = None;
        match replies.get(held)?.as_str() {
            "stream" => {
                let (length, groups) = (replies.count(slots.length)?, replies.get(slots.groups)?);
                if let Some(group) = groups.iter().find(|group| group.name() == *name) {
                    let at = position.insert(Position::new(group, length, size.read(&replies, length)));
                    reading.running = Some(at.pending);
                    reading.completed = at.read.map(|read| Completed::Total((read - at.pending).max(0.0)));
                    self.read_consumers(&replies.get(consumers)?, &mut reading);
                } else {
                    // Workers usually create their group, so with none running a zero here would last for ever.
                    reading.ready += length;
                    reading.warnings.extend((!self.count_all).then(|| self.missing_group(&groups)));
                }
            }
            "none" => warn_of_missing(&mut reading, key, "stream", None::<&str>),
            other => {
                return Err(ReadError::mismatch(format!(
                    "stream: the key {} is a {other}; for that use kind keys",
                    quote(key)
                )));
            }
        }

        let (unread, delayed_wait) = try_join(self.unread(store, position, depth), overdue.wait(store)).await?;
        reading.ready += unread.entries;
        reading.bounds.ready = unread.bound;
        let unread_wait = unread.first.and_then(estimate::Id::added_at).map(|added| window.now - added);
        for wait in unread_wait.into_iter().chain(delayed_wait) {
            reading.note_wait(wait);
        }
        Ok(reading)
    }
}

impl Stream {
    fn missing_group(&self, groups: &[Info]) -> String {
        let others: Vec<_> = groups.iter().take(10).map(|group| quote(&group.name())).collect();
        format!(
            "the group {} does not exist yet, so every entry counts as ready: if it should, check consumerGroup (the \
             stream has {})",
            quote(&self.group.name),
            if others.is_empty() { "none".to_owned() } else { others.join(", ") },
        )
    }

    fn read_consumers(&self, consumers: &[Info], reading: &mut Reading) {
        let pending = |consumer: &Info| consumer.field::<f64>("pending").unwrap_or(0.0);
        let silent = |consumer: &&Info| consumer.field::<f64>("idle").unwrap_or(0.0) > self.idle_seconds * 1000.0;
        reading.ready_workers = Some(consumers.iter().filter(|consumer| !silent(consumer)).count() as u32);
        reading.name_busy(consumers.iter().filter(|consumer| pending(consumer) > 0.0).map(Info::name));
        reading.idle_names = Some(
            consumers.iter().filter(|consumer| pending(consumer) == 0.0 && !silent(consumer)).map(Info::name).collect(),
        );
        let stuck: f64 = consumers.iter().filter(silent).map(pending).sum();
        if stuck > 0.0 {
            let holders = consumers.iter().filter(silent).filter(|consumer| pending(consumer) > 0.0).count();
            reading.unverified = Unverified { jobs: stuck, holders: Some(holders as u32) };
            reading.warn(format!(
                "silent consumers hold {}, which keep only those workers: have workers reclaim entries with XAUTOCLAIM, or for \
                 long jobs raise consumerIdleSeconds",
                plural(stuck, "job"),
            ));
        }
    }
}
