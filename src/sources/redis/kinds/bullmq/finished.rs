//! The jobs that a queue has finished, whether or not its workers keep them or set `metrics`.

use std::collections::HashSet;

use redis::cmd;
use tokio::{
    sync::Mutex,
    time::{Duration, timeout},
};

use super::state::State;
use crate::sources::redis::client::{Batch, Redis};

/// A job makes about four events.
const MOST_EVENTS: usize = 2000;
/// Events hold jobs' return values, so a larger stream is left alone.
const LARGEST_STREAM: usize = 4 << 20;
/// A reading can do without the events, so it does not queue long for them.
const PATIENCE: Duration = Duration::from_secs(1);

/// An id, and names and values in turn.
type Event = (String, Vec<Vec<u8>>);

#[derive(Default)]
pub struct Finished(Mutex<Option<Last>>);

struct Last {
    total: f64,
    newest_event: Option<String>,
    gone: f64,
    metric: Option<f64>,
    /// The jobs whose attempt had begun and not ended by that event.
    active: HashSet<Vec<u8>>,
}

impl Finished {
    /// A running total. Every attempt that ends counts. It starts at the count that `metrics` keeps.
    pub async fn total(&self, store: &Redis, state: &State<'_>) -> f64 {
        let mut last = self.0.lock().await;
        let since = last.as_ref().and_then(|last| last.newest_event.as_deref());
        let events = events(store, state, since).await.unwrap_or_default();
        let found = || state.active.iter().map(|id| id.clone().into_bytes()).collect();
        let mut active = last.as_mut().map(|last| std::mem::take(&mut last.active)).unwrap_or_default();
        let mut is_unbroken = false;
        let since = last.as_ref().and_then(|last| last.newest_event.as_deref());
        let total = last.as_ref().map_or(state.completed.unwrap_or(0.0), |last| {
            let jobs = match events.split_last() {
                Some(((oldest, _), newer)) if since == Some(oldest) => {
                    is_unbroken = true;
                    newer.iter().rev().filter(|event| ends_attempt(event, &mut active)).count() as f64
                }
                _ => state.completed.zip(last.metric).map_or(state.gone - last.gone, |(now, before)| now - before),
            };
            last.total + jobs.max(0.0)
        });
        let newest_event = events.into_iter().next().map(|(id, _)| id);
        let active = if is_unbroken && active.len() <= state.active.len() + MOST_EVENTS { active } else { found() };
        *last = Some(Last { total, newest_event, gone: state.gone, metric: state.completed, active });
        total
    }
}

/// Newest first, and back to `since` itself unless there are too many. Without `since`, only the newest.
async fn events(store: &Redis, state: &State<'_>, since: Option<&str>) -> Option<Vec<Event>> {
    let bytes = state.events.bytes().filter(|bytes| *bytes <= LARGEST_STREAM)?;
    let (from, count) = since.map_or(("-", 1), |id| (id, MOST_EVENTS));
    let mut batch = Batch::default();
    let slot = batch.add(cmd("XREVRANGE").arg(state.keys.key("events")).arg("+").arg(from).arg("COUNT").arg(count));
    let replies = timeout(PATIENCE, store.fetch(batch, bytes)).await.ok()?.ok()??;
    let events: Vec<redis::Value> = replies.get(slot).ok()?;
    events.into_iter().map(|event| redis::from_redis_value(event).ok()).collect()
}

/// An attempt that is to be retried has no event of its own: the job just goes from active to waiting or delayed.
fn ends_attempt((_, fields): &Event, active: &mut HashSet<Vec<u8>>) -> bool {
    let [_, what, _, id, ..] = &fields[..] else { return false };
    match &what[..] {
        b"active" => {
            active.insert(id.clone());
            false
        }
        b"completed" | b"failed" => {
            active.remove(id);
            true
        }
        b"waiting" | b"delayed" | b"waiting-children" => active.remove(id),
        _ => false,
    }
}
