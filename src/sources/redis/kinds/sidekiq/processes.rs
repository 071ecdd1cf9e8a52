//! Workers and their running jobs, as of each process's last heartbeat. They are read once for all workloads.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use futures_util::future::try_join_all;
use redis::cmd;
use serde::Deserialize;

use super::Job;
use crate::{
    model::{Bound, ReadError, Reading, plural, quote},
    sources::redis::{
        client::{Batch, PAYLOAD_BUDGET, Redis},
        toolkit::Size,
    },
};

/// A beat, every 10 s at most, gives its key 60 s to live. With less than this left, three were missed.
const SILENT_BELOW_SECONDS: i64 = 30;
const MOST_PROCESSES: usize = 10_000;
/// The hash of a process's running jobs was `workers` up to 6.4.1.
const WORK_HASHES: [&str; 2] = ["work", "workers"];

#[derive(Deserialize)]
struct Info {
    queues: Option<Vec<String>>,
    /// Sidekiq 8 lists queues by capsule too.
    capsules: Option<HashMap<String, Capsule>>,
}

#[derive(Deserialize)]
struct Capsule {
    weights: HashMap<String, serde_json::Value>,
}

pub(super) fn queues_in(info: &[u8]) -> Option<BTreeSet<String>> {
    let Info { queues, capsules } = serde_json::from_slice(info).ok()?;
    let by_capsule = || Some(capsules?.into_values().flat_map(|capsule| capsule.weights.into_keys()).collect());
    queues.map(BTreeSet::from_iter).or_else(by_capsule)
}

struct Process {
    /// `host:pid:nonce`
    identity: String,
    beat: Option<String>,
    queues: BTreeSet<String>,
    busy: u32,
    quiet: bool,
    silent: bool,
    /// The queue of each running job, for a process that serves several. `None` where that could not be read.
    running: Option<Vec<String>>,
}

pub(super) struct Processes {
    all: Vec<Process>,
    /// There were more than `MOST_PROCESSES`.
    cut: bool,
}

impl Processes {
    pub async fn read(store: &Redis, prefix: &str, before: Option<Arc<Self>>) -> Result<Self, ReadError> {
        // SRANDMEMBER gives the whole set if it is within the bound.
        let identities: BTreeSet<String> =
            store.one(cmd("SRANDMEMBER").arg(format!("{prefix}processes")).arg(MOST_PROCESSES)).await?;
        let (mut batch, cut) = (Batch::default(), identities.len() >= MOST_PROCESSES);
        let ask = |identity: String| {
            let key = format!("{prefix}{identity}");
            let fields = batch.add::<(Option<Vec<u8>>, Option<u32>, Option<String>, Option<String>)>(
                cmd("HMGET").arg(&key).arg(&["info", "busy", "quiet", "beat"]),
            );
            let work = WORK_HASHES.map(|hash| format!("{key}:{hash}"));
            let work = work.map(|key| (batch.count("HLEN", &key), Size::ask(&mut batch, &key), key));
            (identity, fields, batch.add::<i64>(cmd("TTL").arg(key)), work)
        };
        let asked: Vec<_> = identities.into_iter().map(ask).collect();
        let replies = store.send(batch).await?;

        let mut reads = Vec::new();
        for (identity, fields, ttl, work) in asked {
            // The set keeps dead members, whose hashes have expired.
            let (Some(info), busy, quiet, beat) = replies.get(fields)? else { continue };
            let (Some(queues), Some(busy)) = (queues_in(&info), busy) else {
                return Err(ReadError::mismatch(format!(
                    "the heartbeat of {} is not in the layout of Sidekiq 6 to 8: upgrade jobweir, or use kind keys",
                    quote(&identity),
                )));
            };
            let silent = (0..SILENT_BELOW_SECONDS).contains(&replies.get(ttl)?);
            let same = before
                .as_ref()
                .and_then(|before| before.find(&identity))
                .filter(|old| beat.is_some() && old.beat == beat);
            let running = same.and_then(|old| old.running.clone());
            let mut hash = None;
            for (length, size, key) in work {
                let length = replies.count(length)?;
                hash = hash.or((length > 0.0).then(|| (key, size.read(&replies, length))));
            }
            let quiet = quiet.as_deref() == Some("true");
            reads.push(Process { identity, beat, queues, busy, quiet, silent, running }.with_running(store, hash));
        }
        Ok(Self { all: try_join_all(reads).await?, cut })
    }

    fn find(&self, identity: &str) -> Option<&Process> {
        self.all.binary_search_by(|process| process.identity.as_str().cmp(identity)).ok().map(|index| &self.all[index])
    }

    fn serving<'a>(&'a self, queues: &'a [String]) -> impl Iterator<Item = &'a Process> {
        self.all.iter().filter(|process| queues.iter().any(|name| process.queues.contains(name)))
    }

    /// Every job of the processes that serve these queues, except those seen to be another queue's.
    pub fn running(&self, queues: &[String]) -> f64 {
        let ours = |process: &Process| {
            let running = process.running.as_deref().unwrap_or_default();
            running.len().max(process.busy as usize) - running.iter().filter(|queue| !queues.contains(queue)).count()
        };
        self.serving(queues).map(ours).sum::<usize>() as f64
    }

    /// After the ready jobs.
    pub fn add_to(&self, queues: &[String], reading: &mut Reading) {
        let busy = || self.serving(queues).filter(|process| process.busy > 0);
        let fetching = || self.serving(queues).filter(|process| !process.quiet && !process.silent);
        reading.running = Some(self.running(queues));
        let unsorted =
            |process: &Process| process.running.is_none() && process.queues.iter().any(|name| !queues.contains(name));
        reading.bounds.running = Bound::estimate_if(busy().any(unsorted)).max(Bound::at_least_if(self.cut));
        reading.bounds.workers = Bound::at_least_if(self.cut);
        reading.ready_workers = Some(fetching().count() as u32);
        // Stopping a process cuts its jobs short, whichever queue they came from.
        reading.name_busy(busy().map(|process| process.identity.clone()));
        // While jobs are ready, a process that was idle at its last beat has probably taken one since.
        let idle = fetching().filter(|process| process.busy == 0 && reading.ready == 0.0);
        reading.idle_names = Some(idle.map(|process| process.identity.clone()).collect());

        let doubtful: f64 = busy().filter(|process| process.silent).map(|process| f64::from(process.busy)).sum();
        if doubtful > 0.0 {
            reading.warn(format!(
                "silent processes hold {}, counted as running: if they were killed, no new worker gets those jobs \
                 back, so enqueue them again, and give pods a grace period longer than Sidekiq's timeout",
                plural(doubtful, "job"),
            ));
        }
    }
}

impl Process {
    /// Each record holds its job's payload, so they are fetched only where they can tell queues apart.
    async fn with_running(mut self, store: &Redis, hash: Option<(String, Size)>) -> Result<Self, ReadError> {
        let wanted = hash.filter(|_| self.running.is_none() && self.busy > 0 && self.queues.len() > 1);
        let Some((key, bytes)) =
            wanted.map(|(key, size)| (key, size.whole())).filter(|(_, bytes)| *bytes <= PAYLOAD_BUDGET)
        else {
            return Ok(self);
        };
        let mut batch = Batch::default();
        let records = batch.add::<Vec<Vec<u8>>>(cmd("HVALS").arg(key));
        let records = store.fetch(batch, bytes).await?.map(|replies| replies.get(records)).transpose()?;
        self.running = records.map(|records| records.iter().filter_map(|json| Some(Job::parse(json)?.queue)).collect());
        Ok(self)
    }
}

/// The host and the queues of each live process.
pub async fn sidekiq_processes(
    store: &Redis,
    namespace: Option<&str>,
) -> Result<Vec<(String, Vec<String>)>, ReadError> {
    let prefix = namespace.map(|name| format!("{name}:")).unwrap_or_default();
    let describe = |process: Process| {
        (process.identity.split(':').next().unwrap_or_default().to_owned(), Vec::from_iter(process.queues))
    };
    Ok(Processes::read(store, &prefix, None).await?.all.into_iter().map(describe).collect())
}
