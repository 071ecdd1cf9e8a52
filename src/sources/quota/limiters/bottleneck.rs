//! `bottleneck`: a hash of settings, with a reservoir that is refilled only when a client next asks.

use redis::cmd;

use super::Usage;
use crate::{
    model::{Rate, ReadError},
    sources::{
        queue::listing::Search,
        redis::{client::Redis, finding::each},
    },
};

/// Times are in milliseconds. One that is not set is empty.
const FIELDS: [&str; 9] = [
    "minTime",
    "reservoir",
    "reservoirRefreshAmount",
    "reservoirRefreshInterval",
    "lastReservoirRefresh",
    "reservoirIncreaseAmount",
    "reservoirIncreaseInterval",
    "lastReservoirIncrease",
    "reservoirIncreaseMaximum",
];

pub fn is_its_key(key: &str) -> bool {
    key.contains("b_") && key.ends_with("_settings")
}

pub async fn read(store: &Redis, key: &str, rate: Rate) -> Result<Usage, ReadError> {
    let now = store.time().await?.seconds * 1000.0;
    let fields: [Option<String>; 9] = store.one(cmd("HMGET").arg(key).arg(&FIELDS)).await?;
    if fields.iter().all(Option::is_none) {
        return Ok(Usage { left: Some(rate.amount().get()), ..Usage::default() });
    }
    let [gap, mut left, refill, refill_every, refilled, step, step_every, stepped, most] =
        fields.map(|text| text?.parse().ok().filter(|number: &f64| number.is_finite()));
    let [gap, refill_every, step_every] = [gap, refill_every, step_every].map(|time| time.filter(|time| *time > 0.0));
    let (mut limits, mut next) = (Vec::from_iter(gap.map(|gap| (1.0, gap))), Vec::new());
    if let Some(((units, every), last)) = refill.zip(refill_every).zip(refilled) {
        left = if now >= last + every { Some(units) } else { left };
        limits.push((units, every));
        next.push(last + every);
    }
    if let Some(((units, every), last)) = step.zip(step_every).zip(stepped) {
        let (steps, before) = (((now - last) / every).floor().max(0.0), left.unwrap_or(0.0));
        left = Some((before + units * steps).min(most.unwrap_or(f64::INFINITY)).max(before));
        limits.push((units, every));
        next.push(last + every * (steps + 1.0));
    }
    let slowest = limits.into_iter().min_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    Ok(Usage {
        left,
        reset_seconds: next.into_iter().reduce(f64::min).map(|at| (at - now) / 1000.0),
        stored: slowest.map(|(units, millis)| (units, millis / 1000.0)),
        warning: None,
    })
}

pub async fn find(store: &Redis, search: &Search) -> Result<Vec<String>, ReadError> {
    let keys = search.scan_some(store, "*b_*_settings", Some("hash")).await?.0;
    let own = each(store, search, &keys, |key| cmd("HEXISTS").arg(key).arg("nextRequest").take()).await?;
    Ok(keys.into_iter().zip(own).filter_map(|(key, own)| (own == Some(true)).then_some(key)).collect())
}
