//! There is no register of workers: the busy ones show in locks, and the rest only as Redis clients.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use redis::cmd;

use super::{QueueKeys, State};
use crate::{
    model::{Bound, ReadError, Reading},
    sources::redis::{
        client::{Batch, Replies, Slot},
        toolkit::Info,
    },
};

/// Python names two or more connections for each worker. The one that waits for jobs runs only these.
const WAITING_COMMANDS: [&str; 3] = ["bzpopmin", "client|setname", "client"];

/// For each queue, of each active job.
pub struct Locks(Vec<Vec<Lock>>);

struct Lock {
    token: Slot<Option<String>>,
    worker: Slot<Option<String>>,
}

impl Locks {
    pub fn ask(batch: &mut Batch, states: &[State]) -> Self {
        let mut ask = |job: String| Lock {
            token: batch.add(cmd("GET").arg(format!("{job}:lock"))),
            worker: batch.add(cmd("HGET").arg(job).arg("pb")),
        };
        Self(states.iter().map(|state| state.active.iter().map(|id| ask(state.keys.key(id))).collect()).collect())
    }

    /// An active job without a lock has stalled. Only a live worker puts it back, so it is demand.
    pub fn read(self, replies: &Replies, states: &mut [State], reading: &mut Reading) -> Result<(), ReadError> {
        let mut busy = Vec::new();
        for (state, locks) in states.iter_mut().zip(self.0) {
            for lock in locks {
                let Some(token) = replies.get(lock.token)? else {
                    state.running -= 1.0;
                    state.due += 1.0;
                    continue;
                };
                // A token is the worker's random id, a colon and a counter.
                let id = token.split(':').next().unwrap_or_default();
                busy.push(replies.get(lock.worker)?.unwrap_or_else(|| id.to_owned()));
            }
            if state.more_active {
                // Any of the unchecked jobs may have stalled.
                let bounds = &mut reading.bounds;
                *(if state.meta.paused { &mut bounds.deferred } else { &mut bounds.ready }) = Bound::Estimate;
                (bounds.running, bounds.workers) = (Bound::Estimate, Bound::AtLeast);
            }
        }
        reading.name_busy(busy);
        Ok(())
    }
}

pub struct Clients {
    server: Slot<Info>,
    list: Slot<String>,
}

impl Clients {
    pub fn ask(batch: &mut Batch) -> Self {
        Self { server: batch.add(&mut cmd("HELLO")), list: batch.add(cmd("CLIENT").arg("LIST")) }
    }

    /// Leaves the count unknown, with a warning, where Redis will not tell.
    pub fn count(
        &self,
        replies: &Replies,
        database: u16,
        queues: &[QueueKeys],
        reading: &mut Reading,
    ) -> Result<(), ReadError> {
        if replies.get(self.server).unwrap_or_default().field::<String>("mode").as_deref() == Some("cluster") {
            reading.warn(
                "workers cannot be counted on Redis Cluster, where a node lists only its own clients: remove countWorkers",
            );
            return Ok(());
        }
        if replies.error_code(self.list).is_some() {
            reading.warn(
                "Redis refuses CLIENT LIST, so workers cannot be counted: grant its ACL user +client|list, or remove \
                 countWorkers",
            );
            return Ok(());
        }
        let (clients, database) = (replies.get(self.list)?, database.to_string());
        let (mut named, mut waiting) = (HashMap::<&str, u32>::new(), HashMap::<&str, u32>::new());
        for client in clients.lines() {
            let field = |start| client.split(' ').find_map(|field| field.strip_prefix(start)).unwrap_or_default();
            if field("db=") == database {
                let queue = field("name=").split(":w:").next().unwrap_or_default();
                *named.entry(queue).or_default() += 1;
                *waiting.entry(queue).or_default() += u32::from(WAITING_COMMANDS.contains(&field("cmd=")));
            }
        }
        // Node writes the queue's name in base64, and Python as it is.
        let serving = |QueueKeys { prefix, name, .. }: &QueueKeys| {
            named.get(format!("{prefix}:{}", BASE64_STANDARD.encode(name)).as_str()).unwrap_or(&0)
                + waiting.get(format!("{prefix}:{name}").as_str()).unwrap_or(&0)
        };
        // A process that serves three queues has a connection for each, so a sum would count it three times.
        reading.ready_workers = queues.iter().map(serving).max();
        Ok(())
    }
}
