//! Saved state: each workload's estimates, bursts and daily totals. It improves answers, and no answer waits for it.
//!
//! Replicas need no leader. Each reads the state, merges its own into it, and writes it back unless another came between.

mod place;
mod snapshot;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
pub use place::Place;
use snapshot::Unreadable;
pub use snapshot::{Entry, Snapshot};
use tokio::time::timeout;

use crate::{control::OLD_SECONDS, engine::catalog::QueueId, model::span, platforms::kubernetes::Kubernetes};

const TIMEOUT: Duration = Duration::from_secs(10);
const MOST_TRIES: u32 = 4;

/// Without a place, the daily totals are kept in memory all the same.
#[derive(Default)]
pub struct Saved {
    place: Mutex<Option<Place>>,
    /// As it was last read or written.
    known: Mutex<Snapshot>,
    /// What has been logged, and not mended since.
    problem: Mutex<Option<String>>,
}

impl Saved {
    pub fn keep_in(&self, place: Option<Place>) {
        *self.place.lock() = place;
    }

    pub fn is_kept(&self) -> bool {
        self.place.lock().is_some()
    }

    pub fn entry(&self, id: &QueueId) -> Option<Entry> {
        self.known.lock().workloads.get(id).cloned()
    }

    pub fn problem(&self) -> Option<String> {
        self.problem.lock().clone()
    }

    /// Gives whether it could be read. A first start and a torn file are cold starts, with a warning.
    pub async fn load(&self, cluster: &Arc<Kubernetes>, now: f64) -> bool {
        let Some(place) = self.place.lock().clone() else { return true };
        let read =
            timeout(TIMEOUT, place.read(cluster)).await.unwrap_or_else(|_| Err("it gave no answer in time".to_owned()));
        let cold = |why: &str| tracing::warn!("--state: this is a cold start, since {why}");
        match read.map(|held| held.text.map(|text| Snapshot::parse(&text))) {
            Err(why) => return self.report(Err(format!("it cannot be read: {why}"))),
            Ok(None) => cold("nothing has been saved yet"),
            Ok(Some(Err(Unreadable::Torn))) => cold("the saved state is damaged"),
            Ok(Some(Err(Unreadable::Newer(version)))) => drop(self.report(Err(newer(version)))),
            Ok(Some(Ok(stored))) => {
                if now - stored.saved_at > OLD_SECONDS {
                    cold(&format!("the saved state is {} old", span(now - stored.saved_at)));
                }
                self.known.lock().merge(&stored);
            }
        }
        true
    }

    /// `add` puts this replica's own into the state, and may be called again. Gives whether that was saved.
    pub async fn save(&self, cluster: &Arc<Kubernetes>, now: f64, add: impl Fn(&mut Snapshot)) -> bool {
        let Some(place) = self.place.lock().clone() else {
            let mut known = self.known.lock();
            add(&mut known);
            known.fit(now);
            return true;
        };
        let attempts = async {
            for _ in 0..MOST_TRIES {
                let held = place.read(cluster).await?;
                let (mut state, is_torn) = match held.text.as_deref().map(Snapshot::parse) {
                    Some(Err(Unreadable::Newer(version))) => return Err(newer(version)),
                    Some(Ok(stored)) => (stored, false),
                    other => (Snapshot::default(), other.is_some()),
                };
                state.merge(&self.known.lock());
                add(&mut state);
                if place.write(cluster, held, state.fit(now), is_torn).await? {
                    *self.known.lock() = state;
                    return Ok(());
                }
                tokio::time::sleep(Duration::from_millis(fastrand::u64(20..300))).await;
            }
            Err("other replicas kept writing it".to_owned())
        };
        let outcome = timeout(TIMEOUT, attempts).await.unwrap_or_else(|_| Err("it gave no answer in time".to_owned()));
        self.report(outcome.map_err(|why| format!("nothing is saved: {why}")))
    }

    fn report(&self, outcome: Result<(), String>) -> bool {
        let (mut logged, problem) = (self.problem.lock(), outcome.err());
        match (&problem, &*logged) {
            (Some(why), _) if problem != *logged => tracing::warn!("--state: {why}"),
            (None, Some(_)) => tracing::info!("--state: it is saved again"),
            _ => {}
        }
        *logged = problem;
        logged.is_none()
    }
}

fn newer(version: u64) -> String {
    format!(
        "it has the format {version} of a newer jobweir, so it is neither used nor overwritten: upgrade, or delete it"
    )
}
