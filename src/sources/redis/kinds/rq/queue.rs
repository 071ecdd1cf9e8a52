//! What each queue's own keys hold.

use redis::cmd;

use super::Prefix;
use crate::{
    model::ReadError,
    sources::{
        queue::Depth,
        redis::{
            client::{Batch, Replies, Slot},
            toolkit::{DueSet, DueSlots, EarliestSlot, Window},
        },
    },
};

pub struct QueueKeys {
    pub name: String,
    /// Jobs that wait for others.
    deferred: String,
    pub scheduled: DueSet,
    /// Released by the jobs that they depend on, and about to join the list.
    released: String,
    list: String,
    intermediate: String,
    /// Scored by when each job's heartbeat expires.
    started: DueSet,
    scheduler_lock: String,
    workers: String,
}

pub struct Slots {
    deferred: Slot<u64>,
    scheduled: DueSlots,
    first_scheduled: EarliestSlot,
    released: Slot<u64>,
    list: Slot<u64>,
    head: Slot<Option<String>>,
    intermediate: Slot<u64>,
    started: DueSlots,
    has_scheduler: Slot<bool>,
    registered: Slot<bool>,
    workers: Slot<u64>,
    worker_keys: Slot<Vec<String>>,
    most_workers: u64,
}

pub struct Counts {
    /// For other jobs, or for their time.
    pub deferred: f64,
    pub due_soon: f64,
    pub due: f64,
    /// How long the earliest scheduled job has been due.
    pub scheduled_wait: Option<f64>,
    pub queued: f64,
    pub head: Option<String>,
    pub prefetched: f64,
    pub running: f64,
    /// Started by a worker that has stopped renewing them.
    pub abandoned: f64,
    pub has_scheduler: bool,
    pub exists: bool,
    pub worker_keys: Vec<String>,
    pub more_workers: bool,
}

impl QueueKeys {
    pub(super) fn new(prefix: &Prefix, name: String) -> Self {
        let key = |part| prefix.named(part, &name);
        let list = key("queue");
        Self {
            deferred: key("deferred"),
            scheduled: DueSet::in_seconds(key("scheduled")),
            released: key("ready"),
            intermediate: format!("{list}:intermediate"),
            list,
            started: DueSet::in_seconds(key("wip")),
            scheduler_lock: key("scheduler-lock"),
            workers: key("workers"),
            name,
        }
    }

    pub fn holding_jobs(&self) -> [&String; 4] {
        [&self.released, &self.list, &self.intermediate, &self.started.key]
    }

    /// In the order that jobs move. `register` is the set of all queues.
    pub fn ask(&self, batch: &mut Batch, register: &str, window: Window, depth: Depth) -> Slots {
        Slots {
            deferred: batch.count("ZCARD", &self.deferred),
            scheduled: self.scheduled.ask(batch, window),
            first_scheduled: self.scheduled.ask_earliest(batch),
            released: batch.count("ZCARD", &self.released),
            list: batch.count("LLEN", &self.list),
            head: batch.add(cmd("LINDEX").arg(&self.list).arg(0)),
            intermediate: batch.count("LLEN", &self.intermediate),
            started: self.started.ask(batch, window),
            has_scheduler: batch.add(cmd("EXISTS").arg(&self.scheduler_lock)),
            registered: batch.add(cmd("SISMEMBER").arg(register).arg(&self.list)),
            workers: batch.count("SCARD", &self.workers),
            worker_keys: batch.add(cmd("SRANDMEMBER").arg(&self.workers).arg(depth.count)),
            most_workers: depth.count,
        }
    }
}

impl Slots {
    pub fn read(&self, replies: &Replies, now: f64) -> Result<Counts, ReadError> {
        let (scheduled, started) = (self.scheduled.read(replies)?, self.started.read(replies)?);
        let workers = replies.get(self.workers)?;
        Ok(Counts {
            deferred: replies.count(self.deferred)? + scheduled.future,
            due_soon: scheduled.soon,
            due: scheduled.due,
            scheduled_wait: self.first_scheduled.wait(replies, now)?,
            queued: replies.count(self.released)? + replies.count(self.list)?,
            head: replies.get(self.head)?,
            prefetched: replies.count(self.intermediate)?,
            abandoned: started.due,
            running: started.future,
            has_scheduler: replies.get(self.has_scheduler)?,
            // RQ lists a queue at its first job; until then, a worker that listens vouches for the name.
            exists: replies.get(self.registered)? || workers > 0,
            worker_keys: replies.get(self.worker_keys)?,
            more_workers: workers > self.most_workers,
        })
    }
}
