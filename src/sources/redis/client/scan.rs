//! `SCAN`, in short steps at a pace that all scans of a store share, on every primary of a Cluster.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use parking_lot::Mutex;
use redis::{Value, cmd};
use tokio::time::{Instant, sleep_until};

use super::{Batch, Redis, Replies, describe, node::Node};
use crate::{
    config::Address,
    model::{Cause, ReadError},
};

/// Keys that one command passes over. It takes Redis about a millisecond.
const SCAN_STEP: u64 = 2000;
/// So all scans together pass over at most 400,000 keys a second, in about half of Redis's time.
const SHORTEST_STEP: Duration = Duration::from_millis(5);
const SLOTS: i64 = 16_384;

/// What the scans of one store share.
#[derive(Default)]
pub(super) struct Scans {
    next_step: Mutex<Option<Instant>>,
    /// A Cluster's client sends a command without a key to any node that it can reach, and a cursor means something
    /// only to the node that gave it. So each primary is scanned over a connection of its own.
    primaries: Mutex<HashMap<String, Node>>,
}

/// Each range of slots, with the host and the port of its primary.
type Layout = BTreeMap<(i64, i64), (String, u16)>;

/// A scan that is under way.
pub struct Scan<'a> {
    store: &'a Redis,
    glob: &'a str,
    of_type: Option<&'a str>,
    /// For each server that is left: in a Cluster its address, and the cursor.
    cursors: Vec<(Option<Address>, u64)>,
    layout: Option<Layout>,
}

/// Makes text match only itself in a glob.
pub fn glob_escaped(text: &str) -> String {
    text.chars().flat_map(|c| "\\*?[]".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

impl Redis {
    pub async fn scan<'a>(&'a self, glob: &'a str, of_type: Option<&'a str>) -> Result<Scan<'a>, ReadError> {
        let mut scan = Scan { store: self, glob, of_type, cursors: vec![(None, 0)], layout: None };
        if self.is_cluster() {
            let layout = self.layout().await?;
            let primaries: BTreeSet<_> = layout.values().cloned().collect();
            scan.cursors = primaries.into_iter().map(|(host, port)| (Some(Address { host, port }), 0)).collect();
            let is_primary =
                |name: &String| scan.cursors.iter().flat_map(|(at, _)| at).any(|at| at.to_string() == *name);
            self.scans.primaries.lock().retain(|name, _| is_primary(name));
            scan.layout = Some(layout);
        }
        Ok(scan)
    }

    async fn layout(&self) -> Result<Layout, ReadError> {
        let ranges: Vec<Vec<Value>> = self.one(cmd("CLUSTER").arg("SLOTS")).await?;
        let range = |range: &Vec<Value>| {
            let [Value::Int(first), Value::Int(last), Value::Array(node), ..] = &range[..] else { return None };
            let [host, Value::Int(port), ..] = &node[..] else { return None };
            let host = match host {
                Value::BulkString(host) if !host.is_empty() => String::from_utf8(host.clone()).ok()?,
                // It is then reached at the same host as any other node.
                _ => self.endpoint.addresses[0].host.clone(),
            };
            Some(((*first, *last), (host, u16::try_from(*port).ok()?)))
        };
        let layout: Layout = ranges.iter().filter_map(range).collect();
        if layout.keys().map(|(first, last)| last - first + 1).sum::<i64>() < SLOTS {
            let problem = "some of the Cluster's slots have no primary, so not all its keys can be listed: mend it";
            return Err(ReadError::new(Cause::Unreachable, problem));
        }
        Ok(layout)
    }

    async fn on_primary(&self, address: &Address, batch: Batch) -> Result<Replies, ReadError> {
        let (name, failed) =
            (address.to_string(), |error| describe("cannot scan a primary of", &self.endpoint, &error));
        let known = self.scans.primaries.lock().remove(&name);
        let mut node = match known {
            Some(node) => node,
            None => Box::pin(self.dialer().await?.node(address)).await.map_err(failed)?,
        };
        let replies = Replies(node.send(&batch.0).await.map_err(failed)?);
        self.scans.primaries.lock().insert(name, node);
        Ok(replies)
    }
}

impl Scan<'_> {
    pub fn is_done(&self) -> bool {
        self.cursors.is_empty()
    }

    /// The matches among the next `SCAN_STEP` keys, or `None` once every key has been passed.
    pub async fn next(&mut self) -> Result<Option<Vec<Vec<u8>>>, ReadError> {
        let Some((address, cursor)) = self.cursors.pop() else {
            if self.layout.is_some() && self.layout != Some(self.store.layout().await?) {
                let problem = "the Cluster's primaries changed during a scan, which may have missed keys";
                return Err(ReadError::new(Cause::Unreachable, problem));
            }
            return Ok(None);
        };
        let turn = {
            let mut next = self.store.scans.next_step.lock();
            let turn = next.map_or(Instant::now(), |next| next.max(Instant::now()));
            *next = Some(turn + SHORTEST_STEP);
            turn
        };
        sleep_until(turn).await;

        let mut command = cmd("SCAN").arg(cursor).arg("MATCH").arg(self.glob).arg("COUNT").arg(SCAN_STEP).take();
        if let Some(name) = self.of_type {
            command.arg("TYPE").arg(name);
        }
        let mut batch = Batch::default();
        let page = batch.add::<(u64, Vec<Vec<u8>>)>(&mut command);
        let replies = match &address {
            Some(address) => self.store.in_time(self.store.on_primary(address, batch)).await?,
            None => self.store.send(batch).await?,
        };
        let (cursor, keys) = replies.get(page)?;
        self.cursors.extend((cursor != 0).then_some((address, cursor)));
        Ok(Some(keys))
    }
}
