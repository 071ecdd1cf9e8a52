//! What each queue's own keys hold, read in one round trip.

use redis::cmd;

use crate::{
    model::{ReadError, quote},
    sources::redis::{
        client::{Batch, Replies, Slot},
        toolkit::{DueSet, DueSlots, EarliestSlot, Size, SizeSlot, Window},
    },
};

const NEWEST_MAJOR: u32 = 6;
/// A delayed job's score is its due time in milliseconds times this, plus a sequence number.
const SCORES_PER_MILLI: f64 = 4096.0;
/// What `rateLimit()` sets the limiter to: JavaScript's largest safe integer.
const MANUAL_LIMIT: f64 = 9_007_199_254_740_991.0;

pub struct QueueKeys {
    pub prefix: String,
    pub name: String,
    pub wait: String,
    pub prioritized: String,
    pub active: String,
    pub delayed: DueSet,
}

pub struct Meta {
    pub exists: bool,
    pub pro: bool,
    pub paused: bool,
    pub concurrency: Option<f64>,
    /// Jobs a window, and the window in milliseconds.
    max: Option<f64>,
    duration: Option<f64>,
}

pub struct State<'a> {
    pub keys: &'a QueueKeys,
    pub meta: Meta,
    /// Ready unless the queue is paused.
    pub due: f64,
    held_back: f64,
    /// The part of that whose time comes within the horizon, or has come.
    held_soon: f64,
    /// All of `active`, until the locks show which jobs have stalled.
    pub running: f64,
    /// As many ids as the bound allows.
    pub active: Vec<String>,
    /// Whether there are more.
    pub more_active: bool,
    /// The ids at the front of `wait` and `prioritized`.
    pub next: Vec<String>,
    /// How long the earliest delayed job has been due.
    pub delayed_wait: Option<f64>,
    pub throttled_seconds: Option<f64>,
    /// The throttle is from `rateLimit()`, on a queue with no global rate limit.
    pub manually_limited: bool,
    /// The count of completed jobs, which exists only where workers set `metrics`.
    pub completed: Option<f64>,
    /// Jobs ever added, less those still to finish. Rejected duplicates and removed jobs count too.
    pub gone: f64,
    pub events: Size,
}

pub struct Slots<'a> {
    keys: &'a QueueKeys,
    now: f64,
    most_active: usize,
    exists: Slot<bool>,
    /// As Bull marks it.
    paused_by_key: Slot<bool>,
    meta: Slot<[Option<String>; 5]>,
    limiter: Slot<Option<f64>>,
    limiter_millis: Slot<f64>,
    parents: Slot<u64>,
    delayed: DueSlots,
    first_delayed: EarliestSlot,
    paused: Slot<u64>,
    wait: Slot<u64>,
    wait_front: Slot<Vec<String>>,
    prioritized: Slot<u64>,
    prioritized_front: Slot<Vec<String>>,
    active: Slot<u64>,
    active_ids: Slot<Vec<String>>,
    completed: Slot<Option<f64>>,
    added: Slot<Option<f64>>,
    events: SizeSlot,
}

impl QueueKeys {
    pub fn new(prefix: &str, name: String) -> Self {
        let [wait, prioritized, active, delayed] =
            ["wait", "prioritized", "active", "delayed"].map(|part| key(prefix, &name, part));
        let delayed = DueSet { key: delayed, scores_per_second: SCORES_PER_MILLI * 1000.0 };
        Self { prefix: prefix.to_owned(), name, wait, prioritized, active, delayed }
    }

    /// A job's hash is named by its id.
    pub fn key(&self, part: &str) -> String {
        key(&self.prefix, &self.name, part)
    }

    /// In the order that jobs move, so that one that moves meanwhile counts twice rather than not at all.
    pub fn ask(&self, batch: &mut Batch, window: Window, most_active: usize) -> Slots<'_> {
        let (meta, limiter) = (self.key("meta"), self.key("limiter"));
        Slots {
            keys: self,
            now: window.now,
            most_active,
            exists: batch.add(cmd("EXISTS").arg(&meta)),
            paused_by_key: batch.add(cmd("EXISTS").arg(self.key("meta-paused"))),
            meta: batch.add(cmd("HMGET").arg(&meta).arg(&["version", "paused", "concurrency", "max", "duration"])),
            limiter: batch.add(cmd("GET").arg(&limiter)),
            limiter_millis: batch.add(cmd("PTTL").arg(&limiter)),
            parents: batch.count("ZCARD", &self.key("waiting-children")),
            delayed: self.delayed.ask(batch, window),
            first_delayed: self.delayed.ask_earliest(batch),
            paused: batch.count("LLEN", &self.key("paused")),
            wait: batch.count("LLEN", &self.wait),
            wait_front: batch.add(cmd("LRANGE").arg(&self.wait).arg(-2).arg(-1)),
            prioritized: batch.count("ZCARD", &self.prioritized),
            prioritized_front: batch.add(cmd("ZRANGE").arg(&self.prioritized).arg(0).arg(0)),
            active: batch.count("LLEN", &self.active),
            active_ids: batch.add(cmd("LRANGE").arg(&self.active).arg(0).arg(most_active - 1)),
            completed: batch.add(cmd("HGET").arg(self.key("metrics:completed")).arg("count")),
            added: batch.add(cmd("GET").arg(self.key("id"))),
            events: Size::ask(batch, &self.key("events")),
        }
    }
}

fn key(prefix: &str, queue: &str, part: &str) -> String {
    format!("{prefix}:{queue}:{part}")
}

impl<'a> Slots<'a> {
    pub fn read(&self, replies: &Replies) -> Result<State<'a>, ReadError> {
        let exists = replies.get(self.exists)? || replies.get(self.added)?.is_some();
        let mut meta = Meta::new(&self.keys.name, exists, replies.get(self.meta)?)?;
        meta.paused |= replies.get(self.paused_by_key)?;
        let (paused, delayed) = (replies.count(self.paused)?, self.delayed.read(replies)?);

        // Before version 5, a marker `0:<time>` at the front of `wait` woke the workers. It is no job.
        let mut front = replies.get(self.wait_front)?;
        let markers = f64::from(front.pop_if(|id| id.starts_with("0:")).is_some());
        let spent = replies.get(self.limiter)?.is_some_and(|used| used >= meta.max.unwrap_or(MANUAL_LIMIT));
        let throttled_seconds = Some(replies.get(self.limiter_millis)? / 1000.0).filter(|left| spent && *left > 0.0);
        let ids = replies.get(self.active_ids)?;
        // The list may change between its count and its ids, so the count matters only past the bound.
        let unchecked =
            if ids.len() < self.most_active { 0.0 } else { (replies.count(self.active)? - ids.len() as f64).max(0.0) };
        let due = delayed.due + (replies.count(self.wait)? - markers).max(0.0) + replies.count(self.prioritized)?;
        let (held_back, running) =
            (replies.count(self.parents)? + delayed.future + paused, ids.len() as f64 + unchecked);
        Ok(State {
            keys: self.keys,
            due,
            held_back,
            held_soon: delayed.soon + paused,
            running,
            active: ids,
            more_active: unchecked > 0.0,
            next: front.pop().into_iter().chain(replies.get(self.prioritized_front)?).collect(),
            delayed_wait: self.first_delayed.wait(replies, self.now)?,
            throttled_seconds,
            manually_limited: throttled_seconds.is_some() && meta.max.is_none(),
            completed: replies.get(self.completed)?,
            gone: replies.get(self.added)?.unwrap_or(0.0) - due - held_back - running,
            events: self.events.read(replies, 0.0),
            meta,
        })
    }
}

impl State<'_> {
    pub fn ready(&self) -> f64 {
        if self.meta.paused { 0.0 } else { self.due }
    }

    pub fn deferred(&self) -> f64 {
        self.held_back + self.due - self.ready()
    }

    pub fn due_soon(&self) -> f64 {
        self.held_soon + self.due - self.ready()
    }
}

impl Meta {
    fn new(name: &str, exists: bool, fields: [Option<String>; 5]) -> Result<Self, ReadError> {
        let [version, paused, concurrency, max, duration] = fields;
        let version = version.unwrap_or_default();
        // Ports to other languages sign with their own names and numbers.
        let major = version.strip_prefix("bullmq:").and_then(|number| number.split('.').next()?.parse::<u32>().ok());
        if major.is_some_and(|major| major > NEWEST_MAJOR) {
            return Err(ReadError::mismatch(format!(
                "the queue {} was written by {}, and jobweir knows BullMQ up to version {NEWEST_MAJOR}: upgrade \
                 jobweir, or use kind keys",
                quote(name),
                quote(&version),
            )));
        }
        let positive =
            |text: Option<String>| text?.parse().ok().filter(|value: &f64| value.is_finite() && *value > 0.0);
        Ok(Self {
            exists,
            pro: version.starts_with("bullmq-pro:"),
            paused: paused.is_some(),
            concurrency: positive(concurrency),
            max: positive(max),
            duration: positive(duration),
        })
    }

    pub fn jobs_per_second(&self) -> Option<f64> {
        Some(self.max? * 1000.0 / self.duration?)
    }
}
