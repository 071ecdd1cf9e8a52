//! What the kinds' finders ask of the keys that a scan gives them. A key of another type is no error here.

use futures_util::{StreamExt, TryStreamExt, stream};
use redis::{Cmd, FromRedisValue, cmd};

use super::Size;
use crate::{
    model::{Cause, ReadError},
    sources::{
        queue::listing::Search,
        redis::client::{Batch, Redis, glob_escaped},
    },
};

const BATCH: usize = 1000;
const MEMBERS_A_PAGE: usize = 5000;
const MOST_MEMBERS: usize = 200_000;
/// Keys that one finder fetches a payload of, and how many at once.
const MOST_PEEKS: usize = 5000;
const CONCURRENT_PEEKS: usize = 32;

/// A glob for the workload's prefix, or for any.
pub fn prefix_glob(prefix: Option<&str>) -> String {
    prefix.map_or("*".to_owned(), glob_escaped)
}

/// The prefixes that stand before a key named `end`: the workload's, or else the default and those that a scan finds.
pub async fn prefixes(store: &Redis, search: &Search, default: &str, end: &str) -> Result<Vec<String>, ReadError> {
    if let Some(prefix) = search.given("prefix", default) {
        return Ok(vec![prefix.to_owned()]);
    }
    let keys = search.scan(store, &format!("*{end}"), Some("set")).await?;
    let others = keys.iter().filter_map(|key| key.strip_suffix(end)).filter(|prefix| *prefix != default);
    Ok(others.chain([default]).map(str::to_owned).collect())
}

/// One command for each item. `None` where the key holds something else.
pub async fn each<I, T: FromRedisValue>(
    store: &Redis,
    search: &Search,
    items: &[I],
    command: impl Fn(&I) -> Cmd,
) -> Result<Vec<Option<T>>, ReadError> {
    let mut answers = Vec::new();
    for items in items.chunks(BATCH) {
        let mut batch = Batch::default();
        let slots: Vec<_> = items.iter().map(|item| batch.add::<T>(&mut command(item))).collect();
        let replies = store.send(batch).await?;
        for slot in slots {
            let answer = replies.get(slot);
            if let Some(error) = answer.as_ref().err().filter(|error| error.cause != Cause::Mismatch) {
                search.falls_short(error.clone())?;
            }
            answers.push(answer.ok());
        }
    }
    Ok(answers)
}

/// The members of each set.
pub async fn members(store: &Redis, search: &Search, sets: &[String]) -> Result<Vec<Vec<String>>, ReadError> {
    let page = |set: &String, cursor: u64| cmd("SSCAN").arg(set).arg(cursor).arg("COUNT").arg(MEMBERS_A_PAGE).take();
    let firsts = each::<_, (u64, Vec<Vec<u8>>)>(store, search, sets, |set| page(set, 0)).await?;
    let mut all = Vec::new();
    for (set, first) in sets.iter().zip(firsts) {
        let (mut cursor, mut members) = first.unwrap_or_default();
        while cursor != 0 && members.len() <= MOST_MEMBERS {
            let (next, more): (u64, Vec<Vec<u8>>) = store.one(&mut page(set, cursor)).await?;
            cursor = next;
            members.extend(more);
        }
        if cursor != 0 {
            let why = format!("a registry has more than {MOST_MEMBERS} queues, and the rest are not listed");
            search.falls_short(ReadError::new(Cause::TooLarge, why))?;
        }
        all.push(search.texts(members));
    }
    Ok(all)
}

/// The start of an entry of each list or sorted set, which is enough to tell whose payload it is.
pub async fn an_entry(store: &Redis, search: &Search, keys: &[String]) -> Result<Vec<Option<Vec<u8>>>, ReadError> {
    of_an_entry(store, search, keys, |entry| entry[..entry.len().min(256)].to_vec()).await
}

/// What `look` finds in an entry of each list or sorted set, unless that is empty or too large to fetch.
pub async fn of_an_entry<T>(
    store: &Redis,
    search: &Search,
    keys: &[String],
    look: fn(&[u8]) -> T,
) -> Result<Vec<Option<T>>, ReadError> {
    if keys.len() > MOST_PEEKS {
        let why = format!("more than {MOST_PEEKS} keys might be queues, and the rest were not examined");
        search.falls_short(ReadError::new(Cause::TooLarge, why))?;
    }
    let peek = |key: String| async move {
        let mut batch = Batch::default();
        let (list, set) = (batch.count("LLEN", &key), batch.count("ZCARD", &key));
        let size = Size::ask(&mut batch, &key);
        let replies = store.send(batch).await?;
        let (entries, command) = match (replies.count(list), replies.count(set)) {
            (Ok(entries), _) => (entries, "LRANGE"),
            (_, entries) => (entries.unwrap_or(0.0), "ZRANGE"),
        };
        let first =
            size.read(&replies, entries).peek::<Vec<Vec<u8>>>(store, cmd(command).arg(&key).arg(0).arg(0)).await;
        Ok::<_, ReadError>(first?.and_then(|mut entries| entries.pop()))
    };
    let keys: Vec<_> = keys.iter().take(MOST_PEEKS).cloned().collect();
    stream::iter(keys)
        .map(peek)
        .buffered(CONCURRENT_PEEKS)
        .map_ok(|entry| entry.as_deref().map(look))
        .try_collect()
        .await
}
