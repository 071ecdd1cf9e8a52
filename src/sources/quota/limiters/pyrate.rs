//! `pyrate-limiter`: a sorted set with a member for each unit, or under GCRA a hash with one time. Neither holds the limit.

use redis::cmd;

use super::Usage;
use crate::{
    config::Window,
    model::{Rate, ReadError, ceil},
    sources::{
        queue::listing::Search,
        redis::{
            client::{Batch, Redis},
            finding::{an_entry, each},
        },
    },
};

pub async fn read(store: &Redis, key: &str, rate: Rate, kind: Window) -> Result<Usage, ReadError> {
    let (now, limit, window) = (store.time().await?.seconds, rate.amount().get(), rate.period().get());
    let (mut batch, last) = (Batch::default(), -(limit.max(1.0) as i64));
    let members = batch.add::<f64>(cmd("ZCOUNT").arg(key).arg((now - window) * 1000.0).arg("+inf"));
    let boundary = now - now % window;
    let since_boundary = batch.add::<f64>(cmd("ZCOUNT").arg(key).arg(boundary * 1000.0).arg("+inf"));
    let blocking = batch.add::<Vec<(Vec<u8>, f64)>>(cmd("ZRANGE").arg(key).arg(last).arg(last).arg("WITHSCORES"));
    let times = batch.add::<[Option<f64>; 2]>(cmd("HMGET").arg(key).arg("tat1").arg("tat2"));
    let replies = store.send(batch).await?;
    if replies.error_code(members).is_none() {
        let (used, used_since) = (replies.get(members)?, replies.get(since_boundary)?);
        let slides_in = replies.get(blocking)?.first().map(|(_, millis)| millis / 1000.0 + window - now);
        let (used, reset_seconds) = match kind {
            Window::Sliding => (used, slides_in),
            // No sliding window lets more than its limit through. Short of that, there is a throttle only while both
            // kinds would refuse.
            Window::Either if used <= limit => (used, slides_in.filter(|_| used_since >= limit)),
            Window::Fixed | Window::Either => (used_since, Some(boundary + window - now)),
        };
        return Ok(Usage { left: Some(limit - used), reset_seconds, ..Usage::default() });
    }
    // The bucket would be empty at that time, and each unit puts it off by one interval.
    let [Some(micros), second] = replies.get(times)? else { return Err(ReadError::mismatch("it has no field tat1")) };
    let (ahead, interval) = ((micros / 1e6 - now).max(0.0), window / limit);
    Ok(Usage {
        left: Some(limit - ceil(ahead / interval)),
        reset_seconds: Some(ahead - (limit - 1.0) * interval),
        warning: second.map(|_| "holds several rates, and only the first is read: declare that one"),
        ..Usage::default()
    })
}

pub async fn find(store: &Redis, search: &Search) -> Result<Vec<String>, ReadError> {
    let (sets, hashes) =
        tokio::try_join!(search.scan_some(store, "*", Some("zset")), search.scan_some(store, "*", Some("hash")))?;
    let (sets, hashes) = (sets.0, hashes.0);
    let timed = each::<_, u64>(store, search, &sets, |set| cmd("ZCOUNT").arg(set).arg(1e12).arg(1e13).take()).await?;
    let sets: Vec<_> = sets.into_iter().zip(timed).filter(|(_, timed)| *timed > Some(0)).map(|(set, _)| set).collect();
    // A member is the item's name, ten hex digits and the unit's number.
    let is_unit = |member: Vec<u8>| match member.rsplitn(3, |byte| *byte == b':').collect::<Vec<_>>()[..] {
        [number, id, _] => {
            number.iter().all(u8::is_ascii_digit) && id.len() == 10 && id.iter().all(u8::is_ascii_hexdigit)
        }
        _ => false,
    };
    let buckets = an_entry(store, search, &sets).await?.into_iter().map(|member| member.is_some_and(is_unit));
    let states = each(store, search, &hashes, |hash| cmd("HEXISTS").arg(hash).arg("tat1").take()).await?;
    let all =
        sets.into_iter().zip(buckets).chain(hashes.into_iter().zip(states.into_iter().map(|has| has == Some(true))));
    Ok(all.filter_map(|(key, is_its)| is_its.then_some(key)).collect())
}
