//! Finds Laravel's queues, and the prefix that a workload has left out.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::timeout;

use super::bare;
use crate::{
    model::{Cause, ReadError, quote},
    sources::{
        queue::listing::{Findings, Found, Renewal, Search, Watch},
        redis::{client::Redis, toolkit::finding},
    },
};

/// How every payload starts: from Laravel 7 on, and before.
const PAYLOAD_STARTS: [&[u8]; 2] = [br#"{"uuid":"#, br#"{"displayName":"#];
const SEARCH_TIMEOUT: Duration = Duration::from_millis(2500);
const MOST_CANDIDATES: usize = 8;

/// Every application has a prefix unless it was told not to, and an empty queue has no keys. So without `prefix`, no
/// jobs may mean that they are all under another name.
#[derive(Default)]
pub struct PrefixCheck {
    has_no_prefix: AtomicBool,
    keys: OnceLock<Watch>,
}

impl PrefixCheck {
    pub async fn confirm(&self, store: &Redis, queues: &[String], has_jobs: bool) -> Result<(), ReadError> {
        if self.has_no_prefix.fetch_or(has_jobs, Relaxed) || has_jobs {
            return Ok(());
        }
        let watch = self.keys.get_or_init(|| Watch::new(store, "*queues:*", None, Renewal::Constant));
        let unsure = |cause, why: &dyn std::fmt::Display| {
            ReadError::new(cause, format!("prefix: {why}; set prefix to the application's Redis prefix, or to none"))
        };
        let searched = timeout(SEARCH_TIMEOUT, watch.matches()).await;
        let keys =
            searched.map_err(|_| unsure(Cause::Overloaded, &"the store is still being searched for the queues"))?;
        let keys =
            keys.map_err(|error| unsure(error.cause, &format!("the queues cannot be searched for: {error}")))?.keys;
        let is_ours = |key: &String| {
            let name = key.split_once("queues:").map_or("", |(_, name)| name);
            let name = [":delayed", ":reserved"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name);
            !key.starts_with("queues:") && queues.iter().any(|queue| bare(queue) == bare(name))
        };
        let keys = keys.into_iter().filter_map(|key| String::from_utf8(key).ok());
        let keys: Vec<_> = keys.filter(is_ours).take(MOST_CANDIDATES).collect();
        let search = Search::everything(SEARCH_TIMEOUT);
        let entries = finding::of_an_entry(store, &search, &keys, |entry| entry.starts_with(b"{\"")).await?;
        let Some((key, _)) = keys.iter().zip(entries).find(|(_, is_job)| *is_job == Some(true)) else { return Ok(()) };
        let prefix = key.split_once("queues:").map_or("", |(prefix, _)| prefix);
        Err(ReadError::mismatch(format!(
            "prefix is missing, and the jobs are stored as {}: set prefix to {}, or to none if those are another application's",
            quote(key),
            quote(prefix)
        )))
    }
}

/// No registry lists the queues, so each key that could be one has to show a payload.
pub async fn find(store: &Redis, search: &Search) -> Findings {
    let given = search.given("prefix", "").map(super::prefix);
    let glob = finding::prefix_glob(given) + "queues:*";
    let parts = |key: &str| {
        let list = [":delayed", ":reserved"].iter().find_map(|end| key.strip_suffix(end)).unwrap_or(key);
        let (prefix, name) = given.map_or_else(
            || list.split_once("queues:"),
            |prefix| Some((prefix, list.strip_prefix(prefix)?.strip_prefix("queues:")?)),
        )?;
        Some((prefix.to_owned(), name.to_owned()))
    };
    let (lists, sets) =
        tokio::try_join!(search.scan(store, &glob, Some("list")), search.scan(store, &glob, Some("zset")))?;
    let all = [lists.as_slice(), &sets].concat();
    let wanted = |key: &&String| {
        !key.ends_with(":notify")
            && parts(key).is_some_and(|(_, name)| search.wants(&name) || search.wants(bare(&name)))
    };
    let keys: Vec<_> = all.iter().filter(wanted).cloned().collect();
    let horizons =
        if given.is_some() { Vec::new() } else { search.scan(store, "*measured_queues", Some("set")).await? };
    let horizons: Vec<_> = horizons.iter().filter_map(|key| key.strip_suffix("measured_queues")).collect();

    // Under a prefix that the user gave, every such key is Laravel's.
    let entries =
        if given.is_some() { vec![None; keys.len()] } else { finding::an_entry(store, search, &keys).await? };
    let mut found = Vec::new();
    for (key, entry) in keys.iter().zip(entries) {
        // Reserving a job writes its fields again, in any order.
        let requeued = [":reserved", ":delayed"].iter().any(|end| key.ends_with(end))
            || lists.binary_search(&format!("{key}:notify")).is_ok();
        let is_job = |entry: Vec<u8>| {
            PAYLOAD_STARTS.iter().any(|start| entry.starts_with(start)) || requeued && entry.starts_with(b"{\"")
        };
        let Some((prefix, name)) = parts(key).filter(|_| given.is_some() || entry.is_some_and(is_job)) else {
            continue;
        };
        search.claim(format!("{prefix}queues:{name}"));
        let horizon = if let [only] = horizons[..] { only } else { "" };
        let name = if search.wants(&name) { &name } else { bare(&name) };
        found.push(Found::new(name).with("prefix", &prefix, "").with("horizonPrefix", horizon, ""));
    }
    Ok(found)
}
