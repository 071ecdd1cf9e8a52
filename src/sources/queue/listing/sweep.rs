//! One `SCAN` of a store that serves every workload which looks for keys in it.
//!
//! A pass costs Redis the same however many globs it is for, so they share it. Each key counts as soon as a pass meets it.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use redis::cmd;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use super::glob::Glob;
use crate::{
    model::{Cause, ReadError},
    sources::{
        redis::client::{Batch, Redis},
        store::Budget,
    },
};

pub(super) const MOST_MATCHES: usize = 100_000;
/// Steps are spread so that a pass takes this long, within these pauses: a twentieth to an eighth of Redis's time.
const PASS: Duration = Duration::from_secs(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(40);
const SHORTEST_PAUSE: Duration = Duration::from_millis(16);
/// While someone waits for a first list there are no pauses, until that has saved this much time. It is then earned back.
const MOST_HASTE: Duration = Duration::from_secs(80);
/// A store that takes no longer than this to pass over is passed over whenever a list is this old, and waited for.
const QUICK: Duration = Duration::from_secs(1);
/// On a larger one, passes go on for this long after the last question, so that the next poll finds a recent list.
const KEPT_UP_FOR: Duration = Duration::from_mins(2);
/// A list that may be old stands for this many times as long as a pass takes.
const SELDOM: u32 = 15;
/// How long a glob with too many matches is left alone.
const REFUSED_FOR: Duration = Duration::from_mins(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Renewal {
    /// A count rests on the list.
    Constant,
    Seldom,
}

/// A hold on the keys that match one glob. The sweep ends with the last one.
pub struct Watch {
    sweep: Arc<Sweep>,
    wanted: Arc<Wanted>,
}

pub struct Matches {
    pub keys: Vec<Vec<u8>>,
    /// Every key that has existed since then is among them.
    pub since: Instant,
}

struct Sweep {
    inner: Arc<Inner>,
    task: Mutex<Option<AbortOnDropHandle<()>>>,
}

struct Inner {
    store: Redis,
    /// Redis filters by type only for a glob that matches every name.
    of_type: Option<&'static str>,
    state: Mutex<State>,
    passed: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    wanted: Vec<Weak<Wanted>>,
    /// When each step that this pass has yet to repeat was last taken, and then this pass's own.
    steps: VecDeque<Instant>,
    steps_in_a_pass: u32,
    haste_paid_at: Option<Instant>,
    is_running: bool,
}

struct Wanted {
    glob: Glob,
    of_type: Option<&'static str>,
    renewal: Renewal,
    list: Mutex<List>,
}

#[derive(Default)]
struct List {
    /// Each with the start of the pass that last met it.
    keys: BTreeMap<Vec<u8>, Instant>,
    /// When the last pass for it began, and how that ended.
    outcome: Option<(Instant, Result<(), ReadError>)>,
    /// Whether the latest pass is or was for it too.
    is_followed: bool,
    asked: Option<Instant>,
}

impl Watch {
    /// In `glob`, only `*` and the backslash are special.
    pub fn new(store: &Redis, glob: &str, of_type: Option<&'static str>, renewal: Renewal) -> Self {
        let filter = of_type.filter(|_| glob == "*");
        let sweep = store.shared.get(&format!("sweep {filter:?}"), || {
            let (store, passed) = (store.within(&Budget::default()), watch::Sender::new(()));
            Sweep {
                inner: Arc::new(Inner { store, of_type: filter, state: Mutex::default(), passed }),
                task: Mutex::default(),
            }
        });
        let mut is_new = false;
        let wanted = store.shared.get(&format!("sweep {} {of_type:?} {glob}", renewal as u8), || {
            is_new = true;
            Wanted { glob: Glob::new(glob), of_type, renewal, list: Mutex::default() }
        });
        if is_new {
            sweep.inner.state.lock().wanted.push(Arc::downgrade(&wanted));
        }
        Self { sweep, wanted }
    }

    /// It waits for a first list, and on a small store for a new one.
    pub async fn matches(&self) -> Result<Matches, ReadError> {
        let (inner, asked) = (&self.sweep.inner, Instant::now());
        let mut passed = inner.passed.subscribe();
        loop {
            {
                let state = &mut *inner.state.lock();
                let list = &mut *self.wanted.list.lock();
                list.asked = Some(asked);
                let is_due = state.is_due(list, self.wanted.renewal);
                if is_due && !std::mem::replace(&mut state.is_running, true) {
                    *self.sweep.task.lock() = Some(AbortOnDropHandle::new(tokio::spawn(Arc::clone(inner).run())));
                }
                match &list.outcome {
                    None => {}
                    Some(_) if is_due && state.pass_time() <= QUICK => {}
                    Some((_, Err(error))) => return Err(error.clone()),
                    Some((began, Ok(()))) => {
                        let since =
                            state.steps.front().filter(|_| list.is_followed).map_or(*began, |step| *step.max(began));
                        return Ok(Matches { keys: list.keys.keys().cloned().collect(), since });
                    }
                }
            }
            let _ = passed.changed().await;
        }
    }
}

impl State {
    fn pause(&self) -> Duration {
        (PASS / self.steps_in_a_pass.max(1)).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }

    fn pass_time(&self) -> Duration {
        self.pause() * self.steps_in_a_pass
    }

    fn is_due(&self, list: &List, renewal: Renewal) -> bool {
        let Some(asked) = list.asked else { return false };
        let Some((began, outcome)) = &list.outcome else { return true };
        match outcome {
            Err(error) if error.cause == Cause::TooLarge => asked > *began + REFUSED_FOR,
            Ok(()) if renewal == Renewal::Seldom => asked > *began + QUICK.max(self.pass_time() * SELDOM),
            Ok(()) if self.pass_time() > QUICK => asked.elapsed() < KEPT_UP_FOR,
            _ => asked > *began + QUICK,
        }
    }

    /// When the step after one that began `at` may start.
    fn next_step(&mut self, at: Instant) -> Instant {
        let is_first = |wanted: Arc<Wanted>| {
            let list = wanted.list.lock();
            list.asked.is_some() && list.outcome.is_none()
        };
        let paid_at = self.haste_paid_at.map_or(at, |paid_at| paid_at.max(at));
        if paid_at - at < MOST_HASTE && self.wanted.iter().filter_map(Weak::upgrade).any(is_first) {
            self.haste_paid_at = Some(paid_at + LONGEST_PAUSE);
            return at;
        }
        at + self.pause()
    }
}

impl Inner {
    async fn run(self: Arc<Self>) {
        while let Some(all) = self.due() {
            let began = Instant::now();
            let outcome = self.pass(&all, began).await;
            for wanted in all {
                let list = &mut *wanted.list.lock();
                list.keys.retain(|_, met| *met == began);
                let outcome = if list.keys.len() > MOST_MATCHES { Err(too_many()) } else { outcome.clone() };
                if outcome.is_err() {
                    list.keys.clear();
                }
                list.outcome = Some((began, outcome));
            }
            self.passed.send_replace(());
        }
    }

    fn due(&self) -> Option<Vec<Arc<Wanted>>> {
        let state = &mut *self.state.lock();
        state.wanted.retain(|wanted| wanted.strong_count() > 0);
        let joins = |wanted: &Arc<Wanted>| state.is_due(&wanted.list.lock(), wanted.renewal);
        let (due, others): (Vec<_>, Vec<_>) = state.wanted.iter().filter_map(Weak::upgrade).partition(joins);
        state.is_running = !due.is_empty();
        if state.is_running {
            for wanted in others {
                wanted.list.lock().is_followed = false;
            }
        }
        Some(due).filter(|due| !due.is_empty())
    }

    async fn pass(&self, all: &[Arc<Wanted>], began: Instant) -> Result<(), ReadError> {
        let cover = Glob::covering(&all.iter().map(|wanted| &wanted.glob).collect::<Vec<_>>());
        let (mut scan, mut steps) = (self.store.scan(&cover, self.of_type).await?, 0);
        loop {
            let at = Instant::now();
            let Some(page) = scan.next().await? else { break };
            let open: Vec<_> = all.iter().filter(|wanted| wanted.list.lock().keys.len() <= 2 * MOST_MATCHES).collect();
            if open.is_empty() {
                return Err(too_many());
            }
            self.take(&open, &page, began).await?;
            steps += 1;
            let next = {
                let state = &mut *self.state.lock();
                state.steps.push_back(at);
                state.steps_in_a_pass = state.steps_in_a_pass.max(steps);
                state.steps.drain(..state.steps.len().saturating_sub(state.steps_in_a_pass as usize));
                state.next_step(at)
            };
            if !scan.is_done() {
                sleep_until(next).await;
            }
        }
        let state = &mut *self.state.lock();
        state.steps_in_a_pass = steps;
        state.steps.retain(|at| *at >= began);
        for wanted in all {
            wanted.list.lock().is_followed = true;
        }
        Ok(())
    }

    async fn take(&self, all: &[&Arc<Wanted>], page: &[Vec<u8>], began: Instant) -> Result<(), ReadError> {
        let found = all.iter().flat_map(|wanted| page.iter().map(move |key| (wanted, key)));
        let found: Vec<_> = found.filter(|(wanted, key)| wanted.glob.matches(key)).collect();
        let untyped = found.iter().filter(|(wanted, _)| wanted.of_type != self.of_type).map(|(_, key)| *key);
        let mut batch = Batch::default();
        let types: BTreeMap<_, _> = untyped
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(|key| (key, batch.add::<String>(cmd("TYPE").arg(key))))
            .collect();
        let replies = self.store.send(batch).await?;
        for (wanted, key) in found {
            if wanted.of_type == self.of_type || Some(&*replies.get(types[key])?) == wanted.of_type {
                wanted.list.lock().keys.insert(key.clone(), began);
            }
        }
        Ok(())
    }
}

fn too_many() -> ReadError {
    ReadError::new(
        Cause::TooLarge,
        format!("more than {MOST_MATCHES} keys might be its queues: narrow the pattern, or name them"),
    )
}
