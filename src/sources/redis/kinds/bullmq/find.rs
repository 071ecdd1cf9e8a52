//! Neither library has a registry. Both count a queue's ids in `id`, and only `BullMQ` signs its `meta`.

use redis::cmd;

use crate::{
    model::ReadError,
    sources::{
        queue::listing::{Findings, Found, Search},
        redis::{
            client::Redis,
            toolkit::finding::{each, prefix_glob},
        },
    },
};

/// Any of them shows that a counter under another prefix is Bull's.
const BULLS_OWN: [&str; 7] = ["wait", "active", "delayed", "paused", "completed", "failed", "stalled-check"];

pub async fn bullmq(store: &Redis, search: &Search) -> Findings {
    let stems = stems(store, search, ":meta", "hash").await?;
    let signed = signed(store, search, &stems).await?;
    // A pattern on kind bullmq also takes a Bull queue that has been paused, and reads it rightly.
    let ours = stems.iter().zip(signed).filter(|(_, signed)| *signed || search.keys().is_some());
    Ok(ours.filter_map(|(stem, _)| found(search, stem)).collect())
}

pub async fn bull(store: &Redis, search: &Search) -> Findings {
    let stems = stems(store, search, ":id", "string").await?;
    let signed = signed(store, search, &stems).await?;
    let own = |stem: &String| cmd("EXISTS").arg(&BULLS_OWN.map(|part| format!("{stem}:{part}"))).take();
    let own = each::<_, u64>(store, search, &stems, own).await?;
    let is_bulls = |index: &usize| {
        let known_prefix = search.keys().is_some() || stems[*index].starts_with("bull:");
        !signed[*index] && (known_prefix || own[*index] > Some(0))
    };
    Ok((0..stems.len()).filter(is_bulls).filter_map(|index| found(search, &stems[index])).collect())
}

/// Each `prefix:queue` that has a key with this end.
async fn stems(store: &Redis, search: &Search, end: &str, of_type: &'static str) -> Result<Vec<String>, ReadError> {
    let prefix = search.given("prefix", "bull");
    let glob = if prefix.is_some() { format!("{}:*{end}", prefix_glob(prefix)) } else { format!("*{end}") };
    let keys = search.scan(store, &glob, Some(of_type)).await?;
    let stems = keys.iter().filter_map(|key| key.strip_suffix(end));
    Ok(stems
        .filter(|stem| split(search, stem).is_some_and(|(_, name)| search.wants(name)))
        .map(str::to_owned)
        .collect())
}

async fn signed(store: &Redis, search: &Search, stems: &[String]) -> Result<Vec<bool>, ReadError> {
    let fields = |stem: &String| cmd("HMGET").arg(format!("{stem}:meta")).arg(&["version", "opts.maxLenEvents"]).take();
    let fields = each::<_, [Option<String>; 2]>(store, search, stems, fields).await?;
    let is_signed = |[version, events]: [Option<String>; 2]| {
        events.is_some() || version.is_some_and(|version| version.starts_with("bullmq"))
    };
    Ok(fields.into_iter().map(|fields| fields.is_some_and(is_signed)).collect())
}

/// Either part may hold a colon, and any split reads the same keys.
fn split<'a>(search: &'a Search, stem: &'a str) -> Option<(&'a str, &'a str)> {
    let prefix = search.given("prefix", "bull").unwrap_or("bull");
    let name = stem.strip_prefix(prefix).and_then(|rest| rest.strip_prefix(':'));
    name.map(|name| (prefix, name)).or_else(|| stem.rsplit_once(':'))
}

fn found(search: &Search, stem: &str) -> Option<Found> {
    search.claim(format!("{stem}:"));
    split(search, stem).map(|(prefix, name)| Found::new(name).with("prefix", prefix, "bull"))
}
