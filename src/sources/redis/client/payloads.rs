//! Commands whose replies hold jobs' payloads.
//!
//! Redis builds a whole reply in its own memory, where it counts toward `maxmemory`. So each caller says how many bytes
//! it may be asking for, and all that is in flight to one store stays within a budget. These commands have connections
//! of their own, so that a reply that is too large after all ends no count.

use std::{collections::HashMap, time::Duration};

use futures_util::{FutureExt, future::select_ok};
use parking_lot::Mutex;
use redis::{Arg, Pipeline, Value};
use tokio::{sync::Semaphore, time::Instant};

use super::{Batch, Redis, Replies, describe, node::Node, topology::Client};
use crate::{
    config::Address,
    model::{Cause, ReadError},
};

/// Bytes in flight. Redis's allocator rounds replies up by as much as a quarter, so two replicas stay below 32 MiB.
pub const PAYLOAD_BUDGET: usize = 12 << 20;
/// What an entry of unknown size is taken to hold.
pub const LARGE_PAYLOAD: usize = 1 << 20;

/// How long a key that gave too much is left alone: the server builds the whole reply, even if we hang up on it.
const LEFT_ALONE: Duration = Duration::from_mins(1);
const MOST_REDIRECTS: usize = 4;
const MOST_ROUTES: usize = 10_000;

pub(super) struct Payloads {
    bytes: Semaphore,
    /// Only a cluster has more than one.
    nodes: tokio::sync::Mutex<Vec<(Address, Node)>>,
    /// In a cluster, where each key was last found.
    routes: Mutex<HashMap<Vec<u8>, Address>>,
    /// Keys whose payloads were too large, and when.
    oversized: Mutex<HashMap<Vec<u8>, Instant>>,
}

impl Default for Payloads {
    fn default() -> Self {
        Self {
            bytes: Semaphore::new(PAYLOAD_BUDGET),
            nodes: tokio::sync::Mutex::default(),
            routes: Mutex::default(),
            oversized: Mutex::default(),
        }
    }
}

impl Payloads {
    pub async fn close(&self) {
        self.nodes.lock().await.clear();
    }
}

impl Redis {
    /// Sends commands that all name one key, the first as its first argument, and whose replies hold at most `bytes`.
    /// `None` if they turn out too large to take in.
    pub async fn fetch(&self, batch: Batch, bytes: usize) -> Result<Option<Replies>, ReadError> {
        let key = match batch.0.cmd_iter().next().and_then(|command| command.args_iter().nth(1)) {
            Some(Arg::Simple(key)) => key.to_vec(),
            _ => return Ok(Some(Replies(Vec::new()))),
        };
        self.payloads.oversized.lock().retain(|_, at| at.elapsed() < LEFT_ALONE);
        if self.payloads.oversized.lock().contains_key(&key) {
            return Ok(None);
        }
        self.in_time(async {
            let mut reserved = bytes.min(PAYLOAD_BUDGET);
            let mut may_retry = true;
            loop {
                let _room = self.payloads.bytes.acquire_many(reserved as u32).await;
                match self.routed(&key, &batch.0).await {
                    Ok(values) => return Ok(Some(Replies(super::cost::charged(values, &self.budget)))),
                    // With the whole budget, no other reply was on the connection.
                    Err(error) if error.cause == Cause::TooLarge && reserved == PAYLOAD_BUDGET => {
                        self.payloads.oversized.lock().insert(key, Instant::now());
                        return Ok(None);
                    }
                    Err(error) if error.cause == Cause::TooLarge => reserved = PAYLOAD_BUDGET,
                    Err(error) if error.cause == Cause::Unreachable && std::mem::take(&mut may_retry) => {}
                    Err(error) => return Err(error),
                }
            }
        })
        .await
    }

    /// The cluster client cannot bound a reply, so its redirects are followed here.
    async fn routed(&self, key: &[u8], commands: &Pipeline) -> Result<Vec<Value>, ReadError> {
        if let Client::Node { address, .. } = self.client().await? {
            self.payloads.nodes.lock().await.retain(|(known, _)| *known == address);
            return Ok(self.send_to(&[address], commands).await?.1);
        }
        let known = self.payloads.routes.lock().remove(key);
        let seeds = known.map_or_else(|| self.endpoint.addresses.clone(), |address| vec![address]);
        let (mut address, mut values) = self.send_to(&seeds, commands).await?;
        for _ in 0..MOST_REDIRECTS {
            let Some((target, asking)) = values.first().and_then(|first| redirect(first, &address)) else { break };
            if asking {
                // The key is on its way to another node, which serves it for one command after each ASKING.
                let mut asked = Pipeline::new();
                for command in commands.cmd_iter() {
                    asked.cmd("ASKING").add_command(command.clone());
                }
                return Ok(self.send_to(&[target], &asked).await?.1.into_iter().skip(1).step_by(2).collect());
            }
            (address, values) = self.send_to(&[target], commands).await?;
        }
        let mut routes = self.payloads.routes.lock();
        if routes.len() >= MOST_ROUTES {
            routes.clear();
        }
        routes.insert(key.to_vec(), address);
        Ok(values)
    }

    /// To any one of these servers.
    async fn send_to(&self, addresses: &[Address], commands: &Pipeline) -> Result<(Address, Vec<Value>), ReadError> {
        let (address, mut node) = self.payload_node(addresses).await?;
        match node.send(commands).await {
            Ok(values) => Ok((address, values)),
            Err(error) => {
                self.payloads.nodes.lock().await.retain(|(_, open)| !open.is(&node));
                Err(describe("cannot read", &self.endpoint, &error))
            }
        }
    }

    async fn payload_node(&self, addresses: &[Address]) -> Result<(Address, Node), ReadError> {
        let mut nodes = self.payloads.nodes.lock().await;
        if let Some(open) = nodes.iter().find(|(known, _)| addresses.contains(known)) {
            return Ok(open.clone());
        }
        let dialer = &self.dialer().await?;
        let open = |address: &Address| {
            let address = address.clone();
            async move { dialer.node(&address).await.map(|node| (address, node)) }.boxed()
        };
        let opened = select_ok(addresses.iter().map(open)).await;
        Ok(nodes.push_mut(opened.map_err(|error| describe("cannot connect to", &dialer.endpoint, &error))?.0).clone())
    }
}

/// From `MOVED 3999 host:port`; and whether it was `ASK`. Without a host, it is the same one.
fn redirect(value: &Value, from: &Address) -> Option<(Address, bool)> {
    let Value::ServerError(error) = value else { return None };
    let asking = error.code() == "ASK";
    let (host, port) =
        error.details().filter(|_| asking || error.code() == "MOVED")?.split_once(' ')?.1.rsplit_once(':')?;
    let host = if host.is_empty() { from.host.clone() } else { host.to_owned() };
    Some((Address { host, port: port.parse().ok()? }, asking))
}
