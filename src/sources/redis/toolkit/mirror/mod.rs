//! What is remembered of a Redis collection whose payloads say whose a job is and when it is due.
//!
//! A queued job does not change, so each is examined once. A pass then finds out what has come and gone, in rounds of
//! one round trip each. A reading runs the first rounds and the `Examiner` the rest; until a pass ends, a sample stands
//! in for the jobs that it has not reached.

mod census;
mod examiner;
mod hash;
mod job;
mod list;
mod ranges;
mod schedule;
mod sizes;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
pub use census::{Census, Seen};
pub use examiner::Examiner;
use futures_util::future::try_join_all;
pub use job::{Facts, parse_json};
use job::{Parse, Parser};
use tokio::{sync::Mutex, time::Instant};

use crate::{model::ReadError, sources::redis::client::Redis};

/// With the round trip for its counts, a reading then takes four.
const WARM_ROUNDS: usize = 3;
/// A first reading has nothing remembered, and goes on for longer.
const COLD_TIME: Duration = Duration::from_secs(1);
/// Passes are spaced to take about this many bytes a second, where they find changes and where they find none.
const CHANGING_BYTES_PER_SECOND: f64 = 50e3;
const QUIET_BYTES_PER_SECOND: f64 = 10e3;

/// How a collection is stored.
#[derive(Clone)]
pub enum Layout {
    /// Payloads that are added at the head and taken from the tail.
    List,
    /// Payloads in a sorted set, scored by due time in seconds.
    Schedule,
    /// Payloads by id. The sorted set of this name scores each id by when it was added.
    IndexedHash(String),
    /// Payloads by id, each added ahead of its due time.
    DelayHash,
}

#[async_trait]
trait Collection: Send {
    /// Begins a pass. `length` is the collection's, where the caller has just seen it.
    fn begin(&mut self, length: Option<usize>, now: f64);

    fn has_work(&self, room: usize) -> bool;

    /// Changes nothing until it has its replies, so it may be dropped.
    async fn run(&mut self, round: &mut Round<'_>) -> Result<(), ReadError>;

    fn remembered(&self) -> usize;

    fn census(&self) -> Census;
}

/// What one round may do, and what it did.
struct Round<'a> {
    store: &'a Redis,
    key: &'a str,
    parser: &'a mut Parser,
    /// Payloads that it may examine.
    most: usize,
    /// Jobs that the collection may remember.
    room: usize,
    work: Work,
}

#[derive(Clone, Copy, Default)]
struct Work {
    examined: usize,
    /// The server's effort, in entries.
    effort: usize,
    bytes: usize,
    changed: bool,
}

/// What a caller needs of a mirror.
#[derive(Clone, Copy)]
pub struct Need {
    /// The collection's length, where the caller has just seen it.
    pub length: Option<f64>,
    pub now: f64,
    /// The most payloads to examine before answering.
    pub scan: usize,
    /// A change of length must show at once. Otherwise a busy collection is followed at a pace, up to 1 s behind.
    pub at_once: bool,
}

pub struct Mirror {
    key: String,
    layout: Layout,
    examiner: Arc<Examiner>,
    state: Mutex<State>,
}

struct State {
    collection: Box<dyn Collection>,
    parser: Parser,
    /// `None` once a round has outdated it.
    census: Option<Arc<Census>>,
    pass: Option<Pass>,
    /// As the examiner has it on record.
    remembered: usize,
}

#[derive(Clone, Copy)]
struct Pass {
    began: Instant,
    length: Option<f64>,
    /// Of the rounds that a reading ran.
    work: Work,
}

impl Pass {
    fn serves(self, need: Need, asked: Instant) -> bool {
        let resized = need.length.is_some() && need.length != self.length;
        let bytes = self.work.bytes as f64;
        let seconds = match (resized, self.work.changed) {
            (true, _) if need.at_once => 0.0,
            (false, false) => (bytes / QUIET_BYTES_PER_SECOND).clamp(1.0, 30.0),
            (false, true) if need.length.is_none() => 1.0,
            _ => (bytes / CHANGING_BYTES_PER_SECOND).min(1.0),
        };
        self.began + Duration::from_secs_f64(seconds) > asked
    }
}

impl Layout {
    fn empty(&self) -> Box<dyn Collection> {
        match self {
            Self::List => Box::<list::List>::default(),
            Self::Schedule => Box::<schedule::Schedule>::default(),
            Self::IndexedHash(index) => Box::new(hash::Hash::new(Some(index.clone()))),
            Self::DelayHash => Box::new(hash::Hash::new(None)),
        }
    }
}

impl Mirror {
    /// The one that all workloads of the store share.
    pub fn of(store: &Redis, key: &str, layout: Layout, parse: Parse) -> Arc<Self> {
        let examiner = Examiner::of(store);
        store.shared.get(&format!("mirror {:?} {key}", std::mem::discriminant(&layout)), || {
            let (collection, parser) = (layout.empty(), Parser::new(parse));
            let state = Mutex::new(State { collection, parser, census: None, pass: None, remembered: 0 });
            Self { key: key.to_owned(), layout, examiner, state }
        })
    }

    pub async fn census(self: &Arc<Self>, store: &Redis, need: Need) -> Result<Arc<Census>, ReadError> {
        let asked = Instant::now();
        if need.length == Some(0.0) {
            if let Some(mut state) = self.state.try_lock().ok().filter(|state| state.remembered > 0) {
                (state.collection, state.census, state.pass) = (self.layout.empty(), None, None);
                self.examiner.record(&mut state.remembered, 0);
            }
            return Ok(Arc::default());
        }
        let state = &mut *self.state.lock().await;
        if state.pass.is_none_or(|pass| !pass.serves(need, asked)) {
            self.begin_pass(state, store, need).await?;
        }
        if state.collection.has_work(self.examiner.room(state.remembered)) {
            self.examiner.enlist(self);
        }
        Ok(Arc::clone(state.census.get_or_insert_with(|| Arc::new(state.collection.census()))))
    }

    async fn begin_pass(&self, state: &mut State, store: &Redis, need: Need) -> Result<(), ReadError> {
        let (began, cold) = (Instant::now(), state.pass.take().is_none());
        state.collection.begin(need.length.map(|length| length as usize), need.now);
        // A delay hash can change its census without a round.
        state.census = state.census.take().filter(|_| !matches!(self.layout, Layout::DelayHash));
        let mut total = Work::default();
        for round in 0.. {
            let in_time = round < WARM_ROUNDS || (cold && began.elapsed() < COLD_TIME);
            let most = need.scan.saturating_sub(total.examined);
            if !in_time || most == 0 {
                break;
            }
            let Some(work) = self.round(state, store, most).await? else { break };
            total.examined += work.examined;
            total.bytes += work.bytes;
            total.changed |= work.changed;
        }
        state.pass = Some(Pass { began, length: need.length, work: total });
        Ok(())
    }

    /// `None` if nothing is left to do.
    async fn round(&self, state: &mut State, store: &Redis, most: usize) -> Result<Option<Work>, ReadError> {
        let room = self.examiner.room(state.remembered);
        if !state.collection.has_work(room) {
            return Ok(None);
        }
        let mut round = Round { store, key: &self.key, parser: &mut state.parser, most, room, work: Work::default() };
        state.collection.run(&mut round).await?;
        let work = round.work;
        if work.changed {
            state.census = None;
        }
        self.examiner.record(&mut state.remembered, state.collection.remembered());
        Ok(Some(work))
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        self.examiner.record(&mut self.state.get_mut().remembered, 0);
    }
}

/// A workload's hold on a mirror that all queues share.
#[derive(Default)]
pub struct SharedMirror(OnceLock<Arc<Mirror>>);

impl SharedMirror {
    pub fn get(&self, store: &Redis, key: &str, layout: Layout, parse: Parse) -> &Arc<Mirror> {
        self.0.get_or_init(|| Mirror::of(store, key, layout, parse))
    }
}

/// A workload's hold on the mirrors of its own keys, while those are not empty.
#[derive(Default)]
pub struct OwnMirrors(parking_lot::Mutex<Vec<Arc<Mirror>>>);

impl OwnMirrors {
    /// A census for each key and length. The keys share `scan`, and their rounds run side by side.
    pub async fn censuses(
        &self,
        store: &Redis,
        keys: &[(String, f64)],
        (layout, parse): (Layout, Parse),
        need: Need,
    ) -> Result<Vec<Arc<Census>>, ReadError> {
        let mirrors: Vec<_> = keys.iter().map(|(key, _)| Mirror::of(store, key, layout.clone(), parse)).collect();
        self.0.lock().clone_from(&mirrors);
        let scan = need.scan.div_ceil(keys.len().max(1));
        let each = mirrors.iter().zip(keys);
        try_join_all(
            each.map(|(mirror, (_, length))| mirror.census(store, Need { length: Some(*length), scan, ..need })),
        )
        .await
    }
}
