//! Celery's queues, from the sets in which kombu binds them to exchanges.

use redis::cmd;

use super::{bindings::SEPARATORS, message::is_envelope};
use crate::{
    model::ReadError,
    sources::{
        queue::listing::{Findings, Found, Search},
        redis::{
            client::Redis,
            toolkit::finding::{members, of_an_entry, prefix_glob},
        },
    },
};

pub const BINDINGS: &str = "_kombu.binding.";

pub async fn find(store: &Redis, search: &Search) -> Findings {
    let given = search.given("prefix", "");
    let mut sets = search.scan(store, &format!("{}{BINDINGS}*", prefix_glob(given)), Some("set")).await?;
    sets.push(format!("{}{BINDINGS}celery", given.unwrap_or_default()));
    sets.retain(|set| !is_for_control(set));

    let mut found = Vec::new();
    for (set, bindings) in sets.iter().zip(members(store, search, &sets).await?) {
        let Some((prefix, exchange)) = set.split_once(BINDINGS) else { continue };
        for (queue, separator) in bindings.iter().filter_map(|binding| bound(exchange, binding)) {
            search.claim(format!("{prefix}{queue}"));
            let unusual = if SEPARATORS.contains(&separator) { "" } else { separator };
            let keys = Found::new(queue).with("prefix", prefix, "").with("prioritySeparator", unusual, "");
            found.push(keys);
        }
    }
    if let Some(prefix) = given {
        found.extend(unbound(store, search, prefix, &found).await?);
    }
    Ok(found)
}

/// These exchanges carry events and remote control.
pub fn is_for_control(exchange: &str) -> bool {
    exchange.ends_with("pidbox") || exchange.ends_with("celeryev")
}

/// The queue and the separator of a binding.
fn bound<'a>(exchange: &str, binding: &'a str) -> Option<(&'a str, &'a str)> {
    // A queue that Celery made by itself has one name for its exchange, its routing key and itself.
    let between = binding.strip_prefix(exchange).and_then(|rest| rest.strip_suffix(exchange)).unwrap_or_default();
    match between.split_at_checked(between.len() / 2) {
        Some((first, second)) if first == second && !first.is_empty() => {
            Some((&binding[binding.len() - exchange.len()..], first))
        }
        _ => SEPARATORS.into_iter().find_map(|separator| Some((binding.splitn(3, separator).nth(2)?, separator))),
    }
}

/// Producers in other languages push to a list and bind nothing.
async fn unbound(store: &Redis, search: &Search, prefix: &str, bound: &[Found]) -> Result<Vec<Found>, ReadError> {
    let queue_of = |list: &str| {
        let name = list.strip_prefix(prefix).unwrap_or(list);
        let of_bound =
            |(queue, step): &(&str, &str)| step.parse::<u8>().is_ok() && bound.iter().any(|known| known.name == *queue);
        let split = name.split_once(SEPARATORS[0]).or_else(|| name.rsplit_once(SEPARATORS[1]).filter(of_bound));
        split.map_or(name, |(queue, _)| queue).to_owned()
    };
    let mut lists = search.scan(store, &format!("{}*", prefix_glob(Some(prefix))), Some("list")).await?;
    lists.retain(|list| {
        let queue = queue_of(list);
        search.wants(&queue) && !queue.contains("pidbox") && !bound.iter().any(|known| known.name == queue)
    });
    // Only a whole envelope will do, or a pattern would give away the names of other programs' lists.
    let entries = of_an_entry(store, search, &lists, is_envelope).await?;
    let celerys = lists.iter().zip(entries).filter(|(_, is_task)| *is_task == Some(true));
    Ok(celerys.map(|(list, _)| Found::new(queue_of(list))).collect())
}

/// Whether Celery has declared a queue of this name, without a prefix, on its own exchange or the default one.
pub async fn is_celery_queue(store: &Redis, queue: &str) -> Result<bool, ReadError> {
    for exchange in [queue, "celery"] {
        let bindings: Vec<String> =
            store.one(cmd("SRANDMEMBER").arg(format!("{BINDINGS}{exchange}")).arg(1000)).await?;
        if bindings.iter().filter_map(|binding| bound(exchange, binding)).any(|(name, _)| name == queue) {
            return Ok(true);
        }
    }
    Ok(false)
}
