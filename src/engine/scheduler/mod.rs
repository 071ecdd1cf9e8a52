//! One scheduler for each store. Nothing else reads a store while jobweir serves.
//!
//! Callers state demands on a `Subject` through its `Demands`: a reading this fresh, readings this often, or probes
//! for as long as a stream is open. The `Timetable` turns demands into jobs, and this module runs them.

mod jobs;
mod lanes;
mod probing;
mod subject;
#[cfg(test)]
mod tests;
mod timetable;

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::FutureExt;
use parking_lot::Mutex;
pub use subject::{Prober, Subject, Turn};
pub use timetable::Purpose;
use timetable::{Key, Timetable};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use crate::engine::meters::ReadMeter;

pub struct Scheduler {
    inner: Arc<Inner>,
    /// Started by the first demand, so that loading a config needs no runtime and reads nothing.
    task: OnceLock<AbortOnDropHandle<()>>,
}

struct Inner {
    timetable: Mutex<Timetable>,
    changed: Notify,
    prober: Box<dyn Prober>,
    meter: Option<ReadMeter>,
}

/// A subject is in the timetable for as long as this lives.
pub struct Demands {
    scheduler: Arc<Scheduler>,
    key: Key,
}

/// The subject is probed for as long as any of these lives.
pub struct Probing(Arc<Demands>);

impl Scheduler {
    /// `wake` is the time between two probes of an inactive workload.
    pub fn new(prober: Box<dyn Prober>, wake: Duration, meter: Option<ReadMeter>) -> Arc<Self> {
        let timetable = Mutex::new(Timetable::new(wake, Instant::now()));
        Arc::new(Self {
            inner: Arc::new(Inner { timetable, changed: Notify::new(), prober, meter }),
            task: OnceLock::new(),
        })
    }

    pub fn add(self: &Arc<Self>, subject: Arc<dyn Subject>) -> Arc<Demands> {
        Arc::new(Demands { key: self.inner.timetable.lock().add(subject), scheduler: Arc::clone(self) })
    }

    fn change<T>(&self, change: impl FnOnce(&mut Timetable, Instant) -> T) -> T {
        self.task.get_or_init(|| AbortOnDropHandle::new(tokio::spawn(Arc::clone(&self.inner).supervise())));
        self.inner.change(change)
    }
}

impl Inner {
    fn change<T>(&self, change: impl FnOnce(&mut Timetable, Instant) -> T) -> T {
        let outcome = change(&mut self.timetable.lock(), Instant::now());
        self.changed.notify_one();
        outcome
    }

    async fn supervise(self: Arc<Self>) {
        loop {
            let work = async { tokio::join!(self.start_jobs(), self.prober.examine()) };
            if AssertUnwindSafe(work).catch_unwind().await.is_err() {
                tracing::error!("a scheduler failed, and starts again");
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    async fn start_jobs(self: &Arc<Self>) {
        loop {
            let (jobs, next) = self.timetable.lock().jobs(Instant::now());
            for job in jobs {
                tokio::spawn(jobs::run(Arc::clone(self), job));
            }
            tokio::select! {
                () = self.changed.notified() => {}
                () = sleep_until(next) => {}
            }
        }
    }
}

impl Demands {
    /// Returns once a read has ended, well or not, that is at most `age` older than this call and counted as far as
    /// `count`. It may take any time, so the caller sets a limit.
    pub async fn fresh(&self, age: Duration, count: u64, purpose: Purpose) {
        let asked = Instant::now();
        while !self.scheduler.inner.timetable.lock().is_fresh(self.key, asked, age, count) {
            let ended =
                self.scheduler.change(|timetable, now| timetable.demand(self.key, (asked, age), count, purpose, now));
            let Some(mut ended) = ended else { return };
            if ended.changed().await.is_err() {
                return;
            }
        }
    }

    /// Readings this often from now on, in place of any such demand before.
    pub fn every(&self, standing: Option<(Duration, Purpose)>) {
        self.scheduler.change(|timetable, now| timetable.stand(self.key, standing, now));
    }

    /// Begins with a probe now.
    pub fn probe(self: &Arc<Self>) -> Probing {
        self.scheduler.change(|timetable, now| timetable.open_stream(self.key, now));
        Probing(Arc::clone(self))
    }

    /// The store has announced a change, so the next probe comes sooner.
    pub fn notified(&self) {
        self.scheduler.change(|timetable, now| timetable.notified(self.key, now));
    }

    pub fn last_read(&self) -> Option<Instant> {
        self.scheduler.inner.timetable.lock().last_read(self.key)
    }
}

impl Drop for Demands {
    fn drop(&mut self) {
        // Dropped outside the lock, since a subject may hold other demands.
        let _subject = self.scheduler.inner.timetable.lock().remove(self.key);
    }
}

impl Drop for Probing {
    fn drop(&mut self) {
        self.0.scheduler.inner.timetable.lock().close_stream(self.0.key);
    }
}
