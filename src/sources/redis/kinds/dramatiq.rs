//! `dramatiq`: a list of waiting ids, a hash that keeps each message until its ack, and the same pair for delays.

use async_trait::async_trait;
use futures_util::future::try_join_all;
use redis::cmd;
use serde::Deserialize;

use crate::{
    config::Keys,
    model::{Positive, ReadError, Reading, plural},
    sources::{
        queue::{
            AnyQueue, Depth, Kind,
            command::{Arguments, CommandLine, Queues, Worker, count},
            listing::{Findings, Found, Search},
        },
        redis::{
            Queue,
            client::{Batch, Redis},
            toolkit::{Facts, Layout, Need, OwnMirrors, Probe, Size, Window, finding, parse_json},
        },
    },
};

inventory::submit!(Kind::new("dramatiq", parse).in_redis(|store, search| Box::pin(find(store, search))).run_by(worker));

/// The latest to have fallen silent. The messages of any before them stay running, and the backlog is the same.
const MOST_DEAD_WORKERS: usize = 200;

struct Dramatiq {
    prefix: String,
    queues: Vec<String>,
    heartbeat_seconds: f64,
    delayed: OwnMirrors,
}

/// `dramatiq`, and django-dramatiq's `rundramatiq`. The default for processes is the node's cores, so it is unknown.
fn worker(line: &CommandLine) -> Option<Result<Worker, &'static str>> {
    let flags = "--skip-logging --use-spawn --watch-use-polling --verbose --reload --reload-use-polling --use-gevent";
    let words = line.after(&["dramatiq", "dramatiq-gevent", "rundramatiq"])?;
    let arguments = Arguments::parse(words, flags, "-Q --queues -P --path");
    let queues = Queues::or(arguments.all("-Q --queues"), arguments.or_default(Queues::AllBut(Vec::new())));
    let (processes, threads) = (arguments.last("-p --processes"), arguments.last("-t --threads").unwrap_or("8"));
    let both = processes.and_then(count).zip(count(threads));
    Some(Ok(Worker::new(queues, both.map(|(processes, threads)| processes.saturating_mul(threads)))))
}

fn parse(keys: &mut Keys) -> AnyQueue {
    AnyQueue::Redis(Box::new(Dramatiq {
        queues: keys.list_or("queues", "default"),
        prefix: keys.text_or("prefix", "dramatiq"),
        heartbeat_seconds: keys.parse("heartbeatSeconds").map_or(60.0, Positive::get),
        delayed: OwnMirrors::default(),
    }))
}

/// A namespace shows in its heartbeats, which producers write too. An idle queue has no keys.
async fn find(store: &Redis, search: &Search) -> Findings {
    let given = search.given("prefix", "dramatiq");
    let hashes = search.scan(store, &format!("{}:*.msgs", finding::prefix_glob(given)), Some("hash")).await?;
    // Either part may hold a colon, so each split is tried.
    let splits = hashes.iter().flat_map(|hash| hash.match_indices(':').map(|(at, _)| (&hash[..at], &hash[at + 1..])));
    let splits: Vec<_> = splits.filter(|(prefix, _)| given.is_none_or(|given| given == *prefix)).collect();
    let heartbeats = |(prefix, _): &(&str, &str)| cmd("EXISTS").arg(format!("{prefix}:__heartbeats__")).take();
    let mut found = Vec::new();
    for ((prefix, rest), beats) in splits.iter().zip(finding::each(store, search, &splits, heartbeats).await?) {
        let name = rest.strip_suffix(".msgs").unwrap_or(rest);
        if beats == Some(true) || *prefix == given.unwrap_or("dramatiq") {
            search.claim(format!("{prefix}:"));
            // Dead letters are no jobs.
            let queue = name.strip_suffix(".XQ").is_none().then(|| name.strip_suffix(".DQ").unwrap_or(name));
            found.extend(queue.map(|queue| Found::new(queue).with("prefix", prefix, "dramatiq")));
        }
    }
    Ok(found)
}

/// Times are in milliseconds.
#[derive(Deserialize)]
struct Message {
    message_timestamp: f64,
    options: Options,
}

#[derive(Deserialize)]
struct Options {
    eta: Option<f64>,
    requeue_timestamp: Option<f64>,
}

/// A message is ready from the latest of its times. Only `eta` may lie ahead: the others are on a producer's clock.
fn ready_since(payload: &[u8]) -> Option<f64> {
    let Message { message_timestamp, options } = parse_json(payload)?;
    Some([options.eta, options.requeue_timestamp].into_iter().flatten().fold(message_timestamp, f64::max) / 1000.0)
}

fn delayed_facts(payload: &[u8]) -> Option<Facts> {
    let Message { options, .. } = parse_json(payload)?;
    Some(Facts { due: options.eta.map(|millis| millis / 1000.0), ..Facts::default() })
}

/// What one queue's keys hold.
struct Counts<'a> {
    name: &'a str,
    waiting: f64,
    /// Waiting, or with a worker.
    unacknowledged: f64,
    size: Size,
    first: Option<Vec<u8>>,
    delayed: f64,
}

#[async_trait]
impl Queue for Dramatiq {
    fn probe(&self) -> Option<Probe> {
        // Only its payload says when a delayed message is due.
        let keys = |queue: &String| [self.list(queue), self.messages(queue), self.delays(queue)];
        Some(Probe { present: self.queues.iter().flat_map(keys).collect(), ..Probe::default() })
    }

    async fn read(&self, store: &Redis, depth: Depth) -> Result<Reading, ReadError> {
        let mut reading = Reading::default();
        let window = Window::open(store, depth, &mut reading).await?;
        let (queues, dead) = self.count(store, window).await?;

        // Workers drain the delay list into memory, so only the hash shows every delayed message.
        let delaying = queues.iter().filter(|queue| queue.delayed > 0.0);
        let delays: Vec<_> = delaying.clone().map(|queue| (self.delays(queue.name), queue.delayed)).collect();
        let need = Need { length: None, now: window.now, scan: depth.scan, at_once: true };
        let first = |queue: &Counts<'_>| {
            let (size, mut command) =
                (queue.size, cmd("HGET").arg(self.messages(queue.name)).arg(queue.first.as_ref()?).take());
            Some(async move { size.peek::<Vec<u8>>(store, &mut command).await })
        };
        let (delays, firsts, stranded) = tokio::try_join!(
            self.delayed.censuses(store, &delays, (Layout::DelayHash, delayed_facts), need),
            try_join_all(queues.iter().filter_map(first)),
            self.held_by(store, &dead, &queues),
        )?;

        let mut unreadable = false;
        for since in firsts.iter().flatten().map(|payload| ready_since(payload)) {
            unreadable |= since.is_none();
            reading.note_waits(since.map(|since| window.now - since));
        }
        reading.defer(0.0, 0.0);
        let mut overdue = 0.0;
        for (queue, tally) in delaying.zip(delays.iter().map(|census| census.whole(window))) {
            tally.add_to(&mut reading);
            reading.note_waits(tally.earliest_due.map(|due| window.now - due));
            unreadable |= tally.unreadable > 0.0;
            overdue += stranded
                .iter()
                .filter(|held| held.queue == queue.name)
                .map(|held| held.delayed)
                .sum::<f64>()
                .min(tally.due);
        }
        let taken: f64 = queues.iter().map(|queue| (queue.unacknowledged - queue.waiting).max(0.0)).sum();
        let abandoned = stranded.iter().map(|held| held.taken).sum::<f64>().min(taken);
        reading.ready += abandoned + queues.iter().map(|queue| queue.waiting).sum::<f64>();
        reading.running = Some(taken - abandoned);
        if abandoned + overdue > 0.0 {
            reading.warn(format!(
                "dead workers hold {}, which by default a live worker takes back on only 1 command in 1,000: raise \
                 the broker's maintenance_chance",
                plural(abandoned + overdue, "message"),
            ));
        }
        if unreadable {
            reading.warn("some messages are not Dramatiq's JSON, so they count as ready even if delayed: use the default encoder");
        }
        Ok(reading)
    }

    async fn advice(&self, _store: &Redis, reading: &Reading, _depth: Depth) -> Result<Vec<String>, ReadError> {
        let empty = reading.ready == 0.0 && reading.running == Some(0.0) && reading.deferred == Some(0.0);
        let advice = "no message was found, and Dramatiq keeps no list of queues: check queues, and that prefix is the \
                      broker's namespace";
        Ok(empty.then(|| advice.to_owned()).into_iter().collect())
    }
}

/// What one dead worker holds of one queue.
struct Held<'a> {
    queue: &'a str,
    taken: f64,
    delayed: f64,
}

impl Dramatiq {
    fn list(&self, queue: &str) -> String {
        format!("{}:{queue}", self.prefix)
    }

    fn messages(&self, queue: &str) -> String {
        self.list(queue) + ".msgs"
    }

    fn delays(&self, queue: &str) -> String {
        self.messages(&format!("{queue}.DQ"))
    }

    /// Also gives the workers that have fallen silent.
    async fn count(&self, store: &Redis, window: Window) -> Result<(Vec<Counts<'_>>, Vec<String>), ReadError> {
        let mut batch = Batch::default();
        let mut ask = |queue: &str| {
            let (list, messages) = (self.list(queue), self.messages(queue));
            // In the order that messages move.
            let lengths =
                [batch.count("HLEN", &self.delays(queue)), batch.count("LLEN", &list), batch.count("HLEN", &messages)];
            (lengths, Size::ask(&mut batch, &messages), batch.add(cmd("LINDEX").arg(list).arg(0)))
        };
        let asked: Vec<_> = self.queues.iter().map(|queue| (queue, ask(queue))).collect();
        let mut silent = cmd("ZREVRANGEBYSCORE");
        silent.arg(self.list("__heartbeats__")).arg((window.now - self.heartbeat_seconds) * 1000.0).arg("-inf");
        let dead = batch.add(silent.arg("LIMIT").arg(0).arg(MOST_DEAD_WORKERS));

        let replies = store.send(batch).await?;
        let mut queues = Vec::new();
        for (name, ([delayed, waiting, unacknowledged], size, first)) in asked {
            let (delayed, waiting) = (replies.count(delayed)?, replies.count(waiting)?);
            let unacknowledged = replies.count(unacknowledged)?;
            let (size, first) = (size.read(&replies, unacknowledged), replies.get(first)?);
            queues.push(Counts { name, waiting, unacknowledged, size, first, delayed });
        }
        Ok((queues, replies.get(dead)?))
    }

    async fn held_by<'a>(
        &self,
        store: &Redis,
        workers: &[String],
        queues: &[Counts<'a>],
    ) -> Result<Vec<Held<'a>>, ReadError> {
        let (mut batch, mut asked) = (Batch::default(), Vec::new());
        for queue in queues.iter().filter(|queue| queue.unacknowledged > queue.waiting || queue.delayed > 0.0) {
            for worker in workers {
                let key = self.list(&format!("__acks__.{worker}.{}", queue.name));
                asked.push((queue.name, batch.count("SCARD", &key), batch.count("SCARD", &(key + ".DQ"))));
            }
        }
        let replies = store.send(batch).await?;
        let held = |(queue, taken, delayed)| {
            Ok(Held { queue, taken: replies.count(taken)?, delayed: replies.count(delayed)? })
        };
        asked.into_iter().map(held).collect()
    }
}

#[cfg(any(test, fuzzing))]
pub fn parse_payload(bytes: &[u8]) {
    assert!(ready_since(bytes).is_none_or(f64::is_finite));
    assert!(delayed_facts(bytes).and_then(|facts| facts.due).is_none_or(f64::is_finite));
}
