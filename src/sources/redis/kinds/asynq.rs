//! `asynq`: lists and sorted sets of task ids for each queue, and a register of servers.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use prost::Message;
use redis::cmd;

use crate::{
    config::{Keys, KindTraits},
    model::{Completed, ReadError, Reading, plural},
    sources::{
        queue::{
            AnyQueue, Depth, Kind,
            listing::{Findings, Found, Search},
            missing::warn_of_missing,
        },
        redis::{
            Queue,
            client::{Batch, Redis, Replies, Slot},
            toolkit::{DueSet, DueSlots, EarliestSlot, Probe, Window, finding},
        },
        store::Cached,
    },
};

inventory::submit!(Kind::new("asynq", parse).in_redis(|store, search| Box::pin(find(store, search))));

const REGISTRY: &str = "asynq:queues";
/// Servers write their state every 5 s.
const SERVERS_LIFETIME: Duration = Duration::from_secs(1);
const MOST_SERVERS: usize = 5000;

struct Asynq {
    queues: Vec<String>,
    servers: OnceLock<Arc<Cached<Vec<Server>>>>,
}

/// The fields of Asynq's `ServerInfo` that matter here.
#[derive(Message)]
struct Server {
    #[prost(string, tag = "1")]
    host: String,
    #[prost(map = "string, int32", tag = "5")]
    queues: HashMap<String, i32>,
    #[prost(string, tag = "7")]
    status: String,
    #[prost(int32, tag = "9")]
    running: i32,
}

struct Slots {
    registered: Slot<bool>,
    paused: Slot<bool>,
    groups: Slot<u64>,
    timed: [(DueSlots, EarliestSlot); 2],
    pending: Slot<u64>,
    oldest: Slot<Option<String>>,
    active: Slot<u64>,
    orphans: Slot<u64>,
    /// Before and after `active`, since a task may start or end in between.
    leases: [Slot<u64>; 2],
    processed: Slot<Option<f64>>,
}

fn parse(keys: &mut Keys) -> AnyQueue {
    AnyQueue::Redis(Box::new(Asynq { queues: keys.list_or("queues", "default"), servers: OnceLock::new() }))
}

async fn find(store: &Redis, search: &Search) -> Findings {
    search.claim("asynq:".to_owned());
    Ok(finding::members(store, search, &[REGISTRY.to_owned()]).await?.into_iter().flatten().map(Found::new).collect())
}

fn key(queue: &str, part: &str) -> String {
    format!("asynq:{{{queue}}}:{part}")
}

fn timed(queue: &str) -> [DueSet; 2] {
    ["scheduled", "retry"].map(|part| DueSet::in_seconds(key(queue, part)))
}

#[async_trait]
impl Queue for Asynq {
    fn traits(&self) -> KindTraits {
        KindTraits { tells_ready_workers: true, tells_busy_workers: true, measures: true, ..KindTraits::default() }
    }

    fn probe(&self) -> Option<Probe> {
        let present = self.queues.iter().flat_map(|queue| ["pending", "active", "groups"].map(|part| key(queue, part)));
        let due = self.queues.iter().flat_map(|queue| timed(queue));
        Some(Probe { present: present.collect(), due: due.collect(), ..Probe::default() })
    }

    async fn read(&self, store: &Redis, depth: Depth) -> Result<Reading, ReadError> {
        let mut reading = Reading { running: Some(0.0), ..Reading::default() };
        let window = Window::open(store, depth, &mut reading).await?;
        let mut batch = Batch::default();
        let slots: Vec<_> = self.queues.iter().map(|queue| Slots::ask(&mut batch, queue, window)).collect();
        let others = batch.add::<Vec<String>>(cmd("SRANDMEMBER").arg(REGISTRY).arg(10));
        let shared = self.servers.get_or_init(|| store.shared.get("asynq servers", Cached::default));
        let (replies, servers) =
            tokio::try_join!(store.send(batch), shared.get(SERVERS_LIFETIME, |_| servers(store, window.now)))?;

        let (mut batch, mut oldest, mut processed) = (Batch::default(), Vec::new(), 0.0);
        for (queue, slots) in self.queues.iter().zip(slots) {
            if !replies.get(slots.registered)? {
                warn_of_missing(&mut reading, queue, "queues and the database's number", replies.get(others)?);
            }
            processed += replies.get(slots.processed)?.unwrap_or(0.0);
            let served = servers
                .iter()
                .filter(|server| server.queues.contains_key(queue))
                .map(|server| f64::from(server.running));
            if let Some(id) = slots.add_to(&replies, window, served.sum(), &mut reading)? {
                oldest.push(
                    batch.add::<Option<f64>>(cmd("HGET").arg(key(queue, &format!("t:{id}"))).arg("pending_since")),
                );
            }
        }
        let replies = store.send(batch).await?;
        for since in oldest {
            reading.note_waits(replies.get(since)?.map(|nanos| window.now - nanos / 1e9));
        }
        reading.completed = Some(Completed::Total(processed));
        let ours = servers.iter().filter(|server| self.queues.iter().any(|queue| server.queues.contains_key(queue)));
        reading.ready_workers = Some(ours.clone().filter(|server| server.status == "active").count() as u32);
        reading.name_busy(ours.filter(|server| server.running > 0).map(|server| server.host.clone()));
        Ok(reading)
    }
}

impl Slots {
    /// In the order that tasks move, so that one that moves meanwhile counts twice rather than not at all.
    fn ask(batch: &mut Batch, queue: &str, window: Window) -> Self {
        let registered = batch.add(cmd("SISMEMBER").arg(REGISTRY).arg(queue));
        let paused = batch.add(cmd("EXISTS").arg(key(queue, "paused")));
        let groups = batch.count("SCARD", &key(queue, "groups"));
        let timed = timed(queue).map(|set| (set.ask(batch, window), set.ask_earliest(batch)));
        let pending = batch.count("LLEN", &key(queue, "pending"));
        let oldest = batch.add(cmd("LINDEX").arg(key(queue, "pending")).arg(-1));
        let [before, active, after] = [("ZCARD", "lease"), ("LLEN", "active"), ("ZCARD", "lease")]
            .map(|(size, part)| batch.count(size, &key(queue, part)));
        let orphans = DueSet::in_seconds(key(queue, "lease")).ask_due(batch, window.now);
        let processed = batch.add(cmd("GET").arg(key(queue, "processed")));
        Self { registered, paused, groups, timed, pending, oldest, active, orphans, leases: [before, after], processed }
    }

    /// Gives the id of the oldest pending task, unless the queue is paused. Live servers run `served` tasks at most.
    fn add_to(
        &self,
        replies: &Replies,
        window: Window,
        served: f64,
        reading: &mut Reading,
    ) -> Result<Option<String>, ReadError> {
        let (paused, active) = (replies.get(self.paused)?, replies.count(self.active)?);
        let orphans = replies.count(self.orphans)?.min(active);
        // A group becomes one task, and only a live server makes it.
        let mut due = replies.count(self.pending)? + replies.count(self.groups)? + orphans;
        for (counts, earliest) in &self.timed {
            let counts = counts.read(replies)?;
            reading.defer(counts.future, counts.soon);
            reading.note_waits(earliest.wait(replies, window.now)?.filter(|_| !paused));
            due += counts.due;
        }
        let leases = replies.count(self.leases[0])?.max(replies.count(self.leases[1])?);
        let abandoned = (active - leases.max(served + orphans)).max(0.0);
        if abandoned > 0.0 {
            reading.warn(format!(
                "{} in the active list with no lease, which no server runs or recovers, and which are not counted: enqueue \
                 them again",
                plural(abandoned, "task")
            ));
        }
        *reading.running.get_or_insert(0.0) += active - orphans - abandoned;
        if paused {
            reading.defer(due, due);
            return Ok(None);
        }
        reading.ready += due;
        replies.get(self.oldest)
    }
}

/// The servers whose entry has not expired.
async fn servers(store: &Redis, now: f64) -> Result<Vec<Server>, ReadError> {
    let mut live = cmd("ZRANGEBYSCORE");
    live.arg("asynq:servers").arg(now).arg("+inf").arg("LIMIT").arg(0).arg(MOST_SERVERS);
    let (keys, mut batch) = (store.one::<Vec<String>>(&mut live).await?, Batch::default());
    let slots: Vec<_> = keys.iter().map(|key| batch.add::<Option<Vec<u8>>>(cmd("GET").arg(key))).collect();
    let replies = store.send(batch).await?;
    let infos: Vec<_> = slots.into_iter().map(|slot| replies.get(slot)).collect::<Result<_, _>>()?;
    Ok(infos.into_iter().flatten().filter_map(|info| Server::decode(&info[..]).ok()).collect())
}
