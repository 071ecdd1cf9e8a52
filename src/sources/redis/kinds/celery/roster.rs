//! The workers that have been heard from, and what each last said.

use std::{collections::BTreeMap, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use tokio::time::Instant;

use super::progress::Progress;

/// The longest time between two heartbeats that is believed, in seconds.
pub const LONGEST_PERIOD: f64 = 300.0;
/// For a heartbeat that is a little late.
pub const SLACK: Duration = Duration::from_millis(500);
/// A starved worker misses a few heartbeats; a killed one misses them all.
const PERIODS_UNTIL_DEAD: u32 = 5;
const MOST_WORKERS: usize = 10_000;
const LONGEST_NAME: usize = 512;
/// How long a heartbeat that could not be taken in leaves the roster incomplete.
const DOUBT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Worker {
    pub name: String,
    /// `None` while it has only answered a monitor's call for heartbeats, which leaves the number out.
    pub active: Option<u32>,
    pub progress: Progress,
    pub period: Duration,
    pub heard: Instant,
    /// It did not start before this time, on its own clock.
    pub started_after: f64,
    /// Of its last heartbeat, on its own clock.
    sent: f64,
    expires: Instant,
}

impl Worker {
    pub fn is_late(&self) -> bool {
        self.heard.elapsed() > self.period + SLACK
    }

    pub fn is_busy(&self) -> bool {
        self.active > Some(0)
    }
}

#[derive(Default)]
pub struct Roster {
    /// By name and process id. Workers in containers may share both.
    workers: BTreeMap<(String, u64), Vec<Worker>>,
    count: usize,
    events: u64,
    missed: Option<(Instant, &'static str)>,
}

#[derive(Deserialize)]
struct Envelope {
    body: String,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    hostname: String,
    #[serde(default)]
    pid: u64,
    active: Option<u32>,
    processed: Option<u64>,
    freq: Option<f64>,
    timestamp: Option<f64>,
    /// Goes up by one or more with each event that the worker sends.
    clock: Option<f64>,
}

fn decode(message: &[u8]) -> Option<Event> {
    let envelope: Envelope = serde_json::from_slice(message).ok()?;
    let event: Event = serde_json::from_slice(&BASE64_STANDARD.decode(envelope.body).ok()?).ok()?;
    (event.hostname.len() <= LONGEST_NAME).then_some(event)
}

impl Roster {
    pub fn hear(&mut self, message: &[u8]) {
        let heard = Instant::now();
        let Some(Event { kind, hostname: name, pid, active, processed, freq, timestamp, clock }) = decode(message)
        else {
            self.missed = Some((heard, "a heartbeat is not in Celery's JSON form: set event_serializer to json"));
            return;
        };
        if self.count >= MOST_WORKERS {
            self.forget_dead();
        }
        let freq = freq.unwrap_or(2.0).clamp(0.1, LONGEST_PERIOD);
        let (period, sent) = (Duration::from_secs_f64(freq), timestamp.unwrap_or(f64::NAN));
        // Timers run a little late, and a worker starts one period before its first heartbeat.
        let uptime =
            if kind == "worker-online" { 0.0 } else { clock.map_or(f64::INFINITY, |beats| beats * freq * 1.05) };
        let (started_after, expires) = ((sent - uptime).max(f64::NEG_INFINITY), heard + period * PERIODS_UNTIL_DEAD);
        self.events += 1;
        let progress = Progress::new(self.events).after(processed, active);
        let worker = Worker { name: name.clone(), active, progress, period, heard, started_after, sent, expires };

        let twins = self.workers.entry((name, pid)).or_default();
        // A timer never fires early, so a heartbeat within a period of another is not the same worker's.
        let earlier = |twin: &&Worker| twin.active.is_none() || sent.is_nan() || sent - twin.sent >= freq * 0.9;
        let same = twins.iter().enumerate().filter(|(_, twin)| earlier(twin)).max_by_key(|(_, twin)| twin.heard);
        match (kind.as_str(), same.map(|(index, _)| index)) {
            // It takes no more tasks, and a replacement would not help with those that it is finishing.
            ("worker-offline", _) => {
                let leaving = twins.iter().position(|twin| twin.active == active).or(twins.len().checked_sub(1));
                self.count -= leaving.map(|index| twins.remove(index)).iter().len();
            }
            _ if active.is_none() && twins.iter().any(|twin| twin.active.is_some()) => {}
            (_, Some(index)) => {
                let progress = twins[index].progress.after(processed, active);
                twins[index] =
                    Worker { started_after: started_after.max(twins[index].started_after), progress, ..worker };
            }
            (_, None) if self.count >= MOST_WORKERS => {
                self.missed = Some((heard, "over 10,000 workers send heartbeats: split them by global_keyprefix"));
            }
            (_, None) => {
                twins.push(worker);
                self.count += 1;
            }
        }
    }

    /// Silence while nobody listened proves nothing, and after an outage the workers must reconnect too.
    pub fn reprieve(&mut self) {
        for worker in self.workers.values_mut().flatten() {
            worker.expires = Instant::now() + worker.period * PERIODS_UNTIL_DEAD;
        }
    }

    pub fn live(&mut self) -> impl Iterator<Item = &Worker> {
        self.forget_dead();
        self.workers.values().flatten()
    }

    /// Why there may be workers beside the live ones.
    pub fn incomplete(&self) -> Option<&'static str> {
        self.missed.filter(|(at, _)| at.elapsed() < DOUBT).map(|(_, why)| why)
    }

    fn forget_dead(&mut self) {
        let now = Instant::now();
        self.workers.retain(|_, twins| {
            self.count -= twins.extract_if(.., |worker| worker.expires <= now).count();
            !twins.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::time::advance;

    use super::*;

    fn heartbeat(name: &str, at: f64, active: Option<u32>) -> Vec<u8> {
        let event = json!({"type": "worker-heartbeat", "hostname": name, "pid": 1, "active": active, "freq": 2.0, "timestamp": at});
        json!({"body": BASE64_STANDARD.encode(event.to_string())}).to_string().into_bytes()
    }

    #[tokio::test(start_paused = true)]
    async fn a_heartbeat_that_cannot_be_taken_in_leaves_a_doubt_for_a_while() {
        let mut roster = Roster::default();
        for number in 0..=MOST_WORKERS {
            roster.hear(&heartbeat(&number.to_string(), 0.0, Some(1)));
        }
        assert_eq!(roster.live().count(), MOST_WORKERS);
        assert!(roster.incomplete().is_some());
        advance(DOUBT).await;
        roster.hear(&heartbeat("new", 10.0, Some(1)));
        assert_eq!((roster.live().count(), roster.incomplete()), (1, None));
        roster.hear(b"pickled");
        assert!(roster.incomplete().is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn only_silence_that_was_listened_to_ends_a_worker() {
        let mut roster = Roster::default();
        roster.hear(&heartbeat("a", 0.0, Some(1)));
        advance(Duration::from_mins(1)).await;
        roster.reprieve();
        assert!(roster.live().next().unwrap().is_late());
        advance(Duration::from_secs(10)).await;
        assert_eq!(roster.live().count(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn workers_with_one_name_and_process_id_are_told_apart_until_one_stops() {
        let mut roster = Roster::default();
        for beat in 0..12 {
            let at = f64::from(beat) * 2.0;
            roster.hear(&heartbeat("same", at, Some(1)));
            advance(Duration::from_millis(700)).await;
            if beat < 5 {
                roster.hear(&heartbeat("same", at + 0.7, Some(2)));
                roster.hear(&heartbeat("same", at + 0.8, None));
                assert_eq!(roster.live().map(|worker| worker.active).sum::<Option<u32>>(), Some(3));
            }
            advance(Duration::from_millis(1300)).await;
        }
        assert_eq!(roster.live().map(|worker| worker.active).collect::<Vec<_>>(), [Some(1)]);
    }
}
