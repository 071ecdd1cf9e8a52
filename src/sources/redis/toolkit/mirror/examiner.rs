//! Finishes the passes that readings began on one store, at a pace, and bounds what its mirrors remember.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

use super::Mirror;
use crate::sources::redis::client::Redis;

/// Jobs, at about 100 bytes each: for one collection, and for all of a store together.
const MOST_REMEMBERED_PER_KEY: usize = 100_000;
const MOST_REMEMBERED_PER_STORE: usize = 200_000;
/// What a collection may remember however full the others are.
const LEAST_ROOM: usize = 256;
/// Either takes Redis under a twentieth of its time.
const ENTRIES_PER_SECOND: f64 = 25_000.0;
const BYTES_PER_SECOND: f64 = 32e6;
const SHORTEST_REST: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Examiner {
    /// Mirrors with a pass to finish, in turn.
    waiting: Mutex<VecDeque<Weak<Mirror>>>,
    enlisted: Notify,
    idle: Notify,
    remembered: AtomicUsize,
}

impl Examiner {
    pub fn of(store: &Redis) -> Arc<Self> {
        store.shared.get("examiner", Self::default)
    }

    /// Runs until dropped.
    pub async fn run(&self, store: &Redis) {
        let mut rested = Instant::now();
        loop {
            let Some(rest) = self.step(store).await else {
                self.idle.notify_waiters();
                self.enlisted.notified().await;
                continue;
            };
            // A timer is too coarse for the rest after one short page, so rests add up.
            rested = rested.max(Instant::now() - SHORTEST_REST) + rest;
            if rested > Instant::now() + SHORTEST_REST {
                sleep_until(rested).await;
            }
        }
    }

    /// Returns once every pass has ended.
    pub async fn finished(&self) {
        let idle = self.idle.notified();
        if !self.waiting.lock().is_empty() {
            idle.await;
        }
    }

    /// Runs one round, and gives the rest that must follow it. `None` if there was nothing to do.
    async fn step(&self, store: &Redis) -> Option<Duration> {
        let next = self.waiting.lock().front().cloned()?;
        let work = match next.upgrade() {
            // After a failure, the next reading enlists it again.
            Some(mirror) => mirror.round(&mut *mirror.state.lock().await, store, usize::MAX).await.ok().flatten(),
            None => None,
        };
        let mut waiting = self.waiting.lock();
        waiting.retain(|mirror| !mirror.ptr_eq(&next));
        waiting.extend(work.map(|_| next));
        let work = work.unwrap_or_default();
        Some(Duration::from_secs_f64(
            (work.effort as f64 / ENTRIES_PER_SECOND).max(work.bytes as f64 / BYTES_PER_SECOND),
        ))
    }

    pub(super) fn enlist(&self, mirror: &Arc<Mirror>) {
        let (mut waiting, mirror) = (self.waiting.lock(), Arc::downgrade(mirror));
        if !waiting.iter().any(|other| other.ptr_eq(&mirror)) {
            waiting.push_back(mirror);
            self.enlisted.notify_one();
        }
    }

    /// For a collection that now remembers `own` jobs.
    pub(super) fn room(&self, own: usize) -> usize {
        (MOST_REMEMBERED_PER_STORE + own)
            .saturating_sub(self.remembered.load(Relaxed))
            .clamp(LEAST_ROOM, MOST_REMEMBERED_PER_KEY)
    }

    pub(super) fn record(&self, own: &mut usize, now: usize) {
        self.remembered.fetch_add(now, Relaxed);
        self.remembered.fetch_sub(std::mem::replace(own, now), Relaxed);
    }
}
