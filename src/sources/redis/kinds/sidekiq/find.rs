//! Sidekiq's queues: those in its registry, and those that have only scheduled jobs so far.

use std::{collections::BTreeSet, time::Duration};

use redis::cmd;
use tokio::time::timeout;

use super::{Sidekiq, TIMED_SETS};
use crate::{
    model::{Bound, Cause, ReadError, Reading},
    sources::{
        queue::{
            Depth,
            listing::{Findings, Found, Search},
        },
        redis::{
            client::Redis,
            toolkit::{
                Examiner, Window,
                finding::{an_entry, each, members, prefixes},
            },
        },
    },
};

const DEPTH: Depth = Depth { count: 1, head: None, scan: 2000, horizon: None };
/// How long `discover` goes on examining a schedule.
const EXAMINING: Duration = Duration::from_secs(20);

pub async fn find(store: &Redis, search: &Search) -> Findings {
    let mut all = BTreeSet::from_iter(prefixes(store, search, "", ":queues").await?);
    if search.keys().is_none() {
        let sets = search.scan(store, "*", Some("zset")).await?;
        all.extend(sets.iter().filter_map(|set| set.strip_suffix(":schedule")).take(100).map(str::to_owned));
        // It has the same keys, and other payloads.
        all.remove("resque");
    }
    let mut found = Vec::new();
    for prefix in all {
        let sidekiq = Sidekiq::new(Vec::new(), Some(&prefix).filter(|prefix| !prefix.is_empty()).cloned());
        let mut names = scheduled(store, search, &sidekiq).await?;
        let listed = members(store, search, &[sidekiq.key("queues")]).await?.concat();
        if !listed.is_empty()
            && (search.keys().is_some() || !names.is_empty() || shows_itself(store, search, &sidekiq, &listed).await?)
        {
            search.claim(sidekiq.list(""));
            names.extend(listed);
        }
        found.extend(names.into_iter().map(|name| Found::new(name).with("prefix", &prefix, "")));
    }
    Ok(found)
}

/// Any program may have a set named `queues`.
async fn shows_itself(store: &Redis, search: &Search, sidekiq: &Sidekiq, listed: &[String]) -> Result<bool, ReadError> {
    let own = ["processes", "stat:processed"].map(|name| sidekiq.key(name));
    if each(store, search, &own, |key| cmd("EXISTS").arg(key).take()).await?.contains(&Some(true)) {
        return Ok(true);
    }
    let lists: Vec<_> = listed.iter().map(|name| sidekiq.list(name)).collect();
    Ok(an_entry(store, search, &lists).await?.iter().flatten().any(|entry| entry.starts_with(b"{")))
}

async fn scheduled(store: &Redis, search: &Search, sidekiq: &Sidekiq) -> Result<Vec<String>, ReadError> {
    let sets = TIMED_SETS.map(|set| sidekiq.key(set));
    let lengths = each::<_, f64>(store, search, &sets, |set| cmd("ZCARD").arg(set).take()).await?;
    let lengths = [lengths[0], lengths[1]].map(|length| length.or(Some(0.0)));
    let window = Window::open(store, DEPTH, &mut Reading::default()).await?;
    let mut censuses = sidekiq.timed(store, lengths, window, DEPTH).await?;
    let known = censuses.iter().any(|census| census.routes().next().is_some());
    // While jobweir serves, the store's scheduler examines the rest.
    if known && search.keys().is_none() {
        let examiner = Examiner::of(store);
        let whole = tokio::select! {
            () = examiner.run(store) => true,
            finished = timeout(EXAMINING, examiner.finished()) => finished.is_ok(),
        };
        censuses = sidekiq.timed(store, lengths, window, DEPTH).await?;
        if !whole || censuses.iter().any(|census| census.whole(window).future_bound != Bound::Exact) {
            let why =
                "Sidekiq's schedule is too long to examine whole, so a queue with only scheduled jobs may be missing";
            search.falls_short(ReadError::new(Cause::TooLarge, why))?;
        }
    }
    Ok(censuses.iter().flat_map(|census| census.routes()).map(str::to_owned).collect())
}
