//! The jobs that a queue has finished, whether or not its workers keep them or set `metrics`.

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
}

impl Finished {
    /// A running total. It starts at the count that `metrics` keeps, and like that count then leaves failures out.
    pub async fn total(&self, store: &Redis, state: &State<'_>) -> f64 {
        let mut last = self.0.lock().await;
        let since = last.as_ref().and_then(|last| last.newest_event.as_deref());
        let events = events(store, state, since).await.unwrap_or_default();
        let total = last.as_ref().map_or(state.completed.unwrap_or(0.0), |last| {
            let jobs = match events.split_last() {
                Some(((oldest, _), newer)) if since == Some(oldest) => {
                    newer.iter().filter(|event| ends_job(event, state.completed.is_none())).count() as f64
                }
                _ => state.completed.zip(last.metric).map_or(state.gone - last.gone, |(now, before)| now - before),
            };
            last.total + jobs.max(0.0)
        });
        let newest_event = events.into_iter().next().map(|(id, _)| id);
        *last = Some(Last { total, newest_event, gone: state.gone, metric: state.completed });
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

fn ends_job((_, fields): &Event, or_fails: bool) -> bool {
    matches!(&fields[..], [name, what, ..] if name == b"event" && (what == b"completed" || or_fails && what == b"failed"))
}
