//! The subscription to workers' events, which every workload on one store and prefix shares.

use std::{sync::Arc, time::Duration};

use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep, sleep_until},
};

use super::roster::{Roster, SLACK, Worker};
use crate::{
    model::{Cause, ReadError},
    sources::{redis::client::Redis, store::READ_TIMEOUT},
};

/// The part of a read's time that may go on waiting for heartbeats.
const PATIENCE: Duration = READ_TIMEOUT.saturating_sub(Duration::from_millis(300));
const RECHECK: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Heartbeats {
    /// Outlives a lost subscription.
    roster: Arc<Mutex<Roster>>,
    listener: tokio::sync::Mutex<Option<Arc<Listener>>>,
}

/// One subscription. It ends when this is dropped.
pub struct Listener {
    roster: Arc<Mutex<Roster>>,
    since: Instant,
    task: JoinHandle<()>,
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Heartbeats {
    /// Subscribes, unless the last subscription still stands.
    pub async fn listen(&self, store: &Redis, prefix: &str) -> Result<Arc<Listener>, ReadError> {
        let mut current = self.listener.lock().await;
        if let Some(listener) = current.as_ref().filter(|listener| !listener.task.is_finished()) {
            return Ok(Arc::clone(listener));
        }
        // Under Sentinel, older versions of kombu leave the placeholder unfilled.
        let channels = [store.database().to_string(), "{db}".to_owned()].map(|database| {
            ["online", "heartbeat", "offline"].map(|event| format!("{prefix}/{database}.celeryev/worker.{event}"))
        });
        let mut messages = store.subscribe(channels.as_flattened()).await?;
        self.roster.lock().reprieve();
        let roster = Arc::clone(&self.roster);
        let task = tokio::spawn(async move {
            while let Some(message) = messages.next().await {
                roster.lock().hear(message.get_payload_bytes());
            }
        });
        let listener = Listener { roster: Arc::clone(&self.roster), since: Instant::now(), task };
        Ok(Arc::clone(current.insert(Arc::new(listener))))
    }
}

/// The live workers that a caller asked for.
pub struct Heard {
    pub workers: Vec<Worker>,
    /// Why there may be others.
    pub incomplete: Option<&'static str>,
}

impl Listener {
    /// Those that are `wanted`, once each has had time to be heard. For a read that `began` then, it also waits a
    /// little while any is `doubtful`.
    pub async fn workers(
        &self,
        began: Instant,
        period: Duration,
        wanted: impl Fn(&Worker) -> bool,
        doubtful: impl Fn(&Worker) -> bool,
    ) -> Result<Heard, ReadError> {
        let all_heard = self.since + period + SLACK;
        if all_heard > began + PATIENCE {
            return Err(ReadError::new(
                Cause::Timeout,
                "celery: running tasks are unknown until jobweir has listened for one heartbeat period: ask a running \
                 jobweir again, or lower heartbeatSeconds and the workers' --heartbeat-interval to 3 or less",
            ));
        }
        if all_heard > Instant::now() {
            sleep_until(all_heard).await;
        }
        let give_up = began + PATIENCE.min(period + SLACK);
        while Instant::now() < give_up && self.roster.lock().live().any(|worker| doubtful(worker) && wanted(worker)) {
            sleep(RECHECK).await;
        }
        if self.task.is_finished() {
            return Err(ReadError::new(
                Cause::Unreachable,
                "celery: the subscription to heartbeats was lost, so running tasks are unknown until the next read",
            ));
        }
        let mut roster = self.roster.lock();
        Ok(Heard {
            incomplete: roster.incomplete(),
            workers: roster.live().filter(|worker| wanted(worker)).cloned().collect(),
        })
    }
}
