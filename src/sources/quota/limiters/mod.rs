//! The rate limiters whose state jobweir can read. It only reads, in a bounded number of small commands.

mod bottleneck;
pub(super) mod counter;
mod limits;
mod pyrate;

use crate::{
    model::{Rate, ReadError},
    sources::{queue::listing::Search, redis::client::Redis},
};

/// Of each library. Some write a key for each user of an application.
const MOST_LISTED: usize = 100;

use crate::config::{Limiter, Window, limits_key};

/// What a limiter's key shows.
#[derive(Debug, Default, PartialEq)]
pub struct Usage {
    /// `None` for one that lets no burst through.
    pub left: Option<f64>,
    /// Until it has a unit again. It counts only while none is left.
    pub reset_seconds: Option<f64>,
    /// Its own limit, as units in so many seconds.
    pub stored: Option<(f64, f64)>,
    pub warning: Option<&'static str>,
}

impl Limiter {
    /// The one that writes keys of this name and type.
    pub fn resembled_by(key: &str, held: &str) -> Option<Self> {
        match held {
            "list" => Some(Self::Limits),
            "hash" if bottleneck::is_its_key(key) => Some(Self::Bottleneck),
            "zset" | "hash" => Some(Self::Pyrate(Window::Either)),
            _ if limits_key::limit(key).is_some() => Some(Self::Limits),
            _ => key.starts_with(counter::FLEXIBLE_PREFIX).then_some(Self::Flexible),
        }
    }

    /// Without a limiter, the key is a plain counter.
    pub async fn read(limiter: Option<Self>, store: &Redis, key: &str, rate: Rate) -> Result<Usage, ReadError> {
        match limiter {
            None | Some(Self::Flexible) => counter::read(store, key, rate).await,
            Some(Self::Limits) => limits::read(store, key).await,
            Some(Self::Pyrate(window)) => pyrate::read(store, key, rate, window).await,
            Some(Self::Bottleneck) => bottleneck::read(store, key, rate).await,
        }
    }

    /// The keys of the limiters that are in use now.
    pub async fn discover(store: &Redis, search: &Search) -> Result<Vec<(Self, String)>, ReadError> {
        let found = tokio::try_join!(
            limits::find(store, search),
            pyrate::find(store, search),
            counter::find(store, search),
            bottleneck::find(store, search)
        )?;
        let mut all = Vec::new();
        for ((name, limiter), keys) in Self::NAMES.into_iter().zip(<[Vec<String>; 4]>::from(found)) {
            if keys.len() > MOST_LISTED {
                search.note(format!("only {MOST_LISTED} of the {} keys of {name} are shown", keys.len()));
            }
            all.extend(keys.into_iter().take(MOST_LISTED).map(|key| (limiter, key)));
        }
        Ok(all)
    }
}
