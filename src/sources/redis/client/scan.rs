//! `SCAN`, in short steps at a pace that all scans of a store share, on every primary of a Cluster.

use std::{collections::BTreeMap, time::Duration};

use parking_lot::Mutex;
use redis::{
    Cmd, ServerError, Value,
    cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo, SlotAddr},
    cmd,
};
use tokio::time::{Instant, sleep_until};

use super::{Batch, Redis, Replies, describe, topology::Client};
use crate::model::ReadError;

/// Keys that one command passes over. It takes Redis about a millisecond.
const SCAN_STEP: u64 = 2000;

/// When the next step may start.
#[derive(Default)]
pub(super) struct Pace(Mutex<Option<Instant>>);

/// A scan that is under way.
pub struct Scan<'a> {
    store: &'a Redis,
    glob: &'a str,
    of_type: Option<&'a str>,
    /// For each server that is left: in a Cluster one of its slots, and the cursor.
    cursors: Vec<(Option<u16>, u64)>,
}

/// Makes text match only itself in a glob.
pub fn glob_escaped(text: &str) -> String {
    text.chars().flat_map(|c| "\\*?[]".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

impl Redis {
    pub async fn scan<'a>(&'a self, glob: &'a str, of_type: Option<&'a str>) -> Result<Scan<'a>, ReadError> {
        let cursors = match self.in_time(self.client()).await? {
            Client::Node { .. } => vec![(None, 0)],
            Client::Cluster(_) => {
                let ranges: Vec<Vec<Value>> = self.one(cmd("CLUSTER").arg("SLOTS")).await?;
                let primary = |range: &Vec<Value>| match &range[..] {
                    [Value::Int(slot), _, Value::Array(node), ..] => {
                        Some((format!("{:?}", node.get(..2)?), *slot as u16))
                    }
                    _ => None,
                };
                let primaries: BTreeMap<_, _> = ranges.iter().filter_map(primary).collect();
                primaries.into_values().map(|slot| (Some(slot), 0)).collect()
            }
        };
        Ok(Scan { store: self, glob, of_type, cursors })
    }

    async fn on_slot(&self, slot: u16, command: Cmd) -> Result<Value, ReadError> {
        let Client::Cluster(mut cluster) = self.client().await? else { return Ok(Value::Nil) };
        let route = RoutingInfo::SingleNode(SingleNodeRoutingInfo::SpecificNode(Route::new(slot, SlotAddr::Master)));
        let reply = cluster.route_command(command, route).await;
        reply
            .or_else(|error| ServerError::try_from(error).map(Value::ServerError))
            .map_err(|error| describe("cannot read", &self.endpoint, &error))
    }
}

impl Scan<'_> {
    /// The matches among the next `SCAN_STEP` keys, or `None` at the end. Names that are not UTF-8 are left out.
    pub async fn next(&mut self, keys_per_second: f64) -> Result<Option<Vec<String>>, ReadError> {
        let Some((slot, cursor)) = self.cursors.pop() else { return Ok(None) };
        let turn = {
            let mut next = self.store.pace.0.lock();
            let turn = next.map_or(Instant::now(), |next| next.max(Instant::now()));
            *next = Some(turn + Duration::from_secs_f64(SCAN_STEP as f64 / keys_per_second));
            turn
        };
        sleep_until(turn).await;

        let mut command = cmd("SCAN").arg(cursor).arg("MATCH").arg(self.glob).arg("COUNT").arg(SCAN_STEP).take();
        if let Some(name) = self.of_type {
            command.arg("TYPE").arg(name);
        }
        let mut batch = Batch::default();
        let page = batch.add::<(u64, Vec<Vec<u8>>)>(&mut command.clone());
        let replies = match slot {
            Some(slot) => Replies(vec![self.store.in_time(self.store.on_slot(slot, command)).await?]),
            None => self.store.send(batch).await?,
        };
        let (cursor, keys) = replies.get(page)?;
        self.cursors.extend((cursor != 0).then_some((slot, cursor)));
        Ok(Some(keys.into_iter().filter_map(|key| String::from_utf8(key).ok()).collect()))
    }
}
