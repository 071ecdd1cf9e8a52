//! Python's `limits`. A key ends in its limit, and what it holds shows the strategy.

use std::collections::BTreeSet;

use redis::cmd;

use super::{
    Usage,
    counter::{Counter, candidates},
};
use crate::{
    config::limits_key,
    model::ReadError,
    sources::{
        queue::listing::Search,
        redis::client::{Batch, Redis},
    },
};

/// A moving window's edge is sought with this many entries a round trip, in this many: exact up to 262,144 entries.
const SEARCH_WIDTH: u64 = 64;
const SEARCH_ROUNDS: usize = 3;

pub async fn read(store: &Redis, given: &str) -> Result<Usage, ReadError> {
    let (key, (limit, window)) = (limits_key::plain(given), limits_key::limit(given).unwrap_or((1.0, 1.0)));
    let braced = if key == given {
        // The storage's prefix, then the limit's namespace.
        let start = key[..key.find('/').unwrap_or(0)].rfind(':').map_or(0, |colon| colon + 1);
        format!("{}{{{}}}", &key[..start], &key[start..])
    } else {
        given.strip_suffix("/-1").unwrap_or(given).to_owned()
    };
    let mut batch = Batch::default();
    let entries = batch.count("LLEN", &key);
    let [fixed, current, previous] = [&key, &braced, &format!("{braced}/-1")].map(|key| Counter::ask(&mut batch, key));
    let replies = store.send(batch).await?;
    let (used, reset_seconds) = match replies.get(entries).unwrap_or(0) {
        0 => match fixed.read(&replies)? {
            (Some(used), reset) => (used, reset),
            (None, _) => sliding(current.read(&replies)?, previous.read(&replies)?, limit, window),
        },
        entries => moving(store, &key, entries, window).await?,
    };
    Ok(Usage { left: Some(limit - used), reset_seconds, stored: Some((limit, window)), warning: None })
}

type Window = (Option<f64>, Option<f64>);

/// A counter lives for two windows, and in the second it fades. The library moves it only at the next call.
fn sliding(current: Window, previous: Window, limit: f64, window: f64) -> (f64, Option<f64>) {
    let [current, previous] = [current, previous].map(|(count, left)| (count.unwrap_or(0.0), left.unwrap_or(0.0)));
    let ((whole, lasts), (fading, left)) =
        if current.1 < window && current.0 > 0.0 { ((0.0, 0.0), current) } else { (current, previous) };
    let free_in = if whole >= limit { lasts - window } else { left - (limit - whole) * window / fading.max(1.0) };
    (whole + (fading * left / window).floor(), Some(free_in))
}

/// The list has a time for each unit, newest first, and keeps those that have left the window.
async fn moving(store: &Redis, key: &str, entries: u64, window: f64) -> Result<(f64, Option<f64>), ReadError> {
    let edge = store.time().await?.seconds - window;
    // Entries before `inside` are in the window, and those from `outside` on are not.
    let (mut inside, mut outside, mut oldest) = (0, entries, None);
    for _ in 0..SEARCH_ROUNDS {
        let (step, mut batch) = ((outside - inside).div_ceil(SEARCH_WIDTH).max(1), Batch::default());
        let places = (inside..outside).rev().step_by(step as usize);
        let asked: Vec<_> = places.map(|at| (at, batch.add::<Option<f64>>(cmd("LINDEX").arg(key).arg(at)))).collect();
        let replies = store.send(batch).await?;
        for (at, slot) in asked {
            if let Some(time) = replies.get(slot)?.filter(|time| *time >= edge) {
                (inside, oldest) = (at + 1, Some(time));
                break;
            }
            outside = at;
        }
    }
    Ok((outside as f64, oldest.map(|time| time - edge)))
}

pub async fn find(store: &Redis, search: &Search) -> Result<Vec<String>, ReadError> {
    let (mut keys, lists) =
        tokio::try_join!(candidates(store, search), search.scan_some(store, "*LIMIT*", Some("list")))?;
    keys.extend(lists.0);
    keys.retain(|key| limits_key::limit(key).is_some());
    for key in &keys {
        search.claim(key.clone());
    }
    Ok(Vec::from_iter(keys.iter().map(|key| limits_key::plain(key)).collect::<BTreeSet<_>>()))
}

#[test]
fn a_sliding_window_fades_whether_or_not_the_library_has_moved_it() {
    let window = |count, left| (Some(count), Some(left));
    let whole = |(used, free_in): (f64, Option<f64>)| (used as i32, free_in.unwrap().round() as i32);
    assert_eq!(whole(sliding(window(10.0, 100.0), (None, None), 10.0, 60.0)), (10, 40));
    assert_eq!(whole(sliding(window(10.0, 30.0), (None, None), 10.0, 60.0)).0, 5);
    assert_eq!(whole(sliding(window(7.0, 90.0), window(10.0, 30.0), 10.0, 60.0)), (12, 12));
}
