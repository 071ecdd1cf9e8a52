//! Which queues an exchange leads to. A binding is a routing key, a pattern and a queue, joined by the separator.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use redis::cmd;

use crate::{
    model::ReadError,
    sources::{redis::client::Redis, store::Cached},
};

/// Celery's own, and the one that its manual suggests in its place.
pub const SEPARATORS: [&str; 2] = ["\x06\x16", ":"];
const MOST_BINDINGS: usize = 1000;
const MOST_EXCHANGES: usize = 300;
const LIFETIME: Duration = Duration::from_secs(10);

/// A workload's hold on the exchanges that it has asked for. Each is read once for all workloads.
#[derive(Default)]
pub struct Exchanges(Mutex<BTreeMap<String, Arc<Cached<Vec<String>>>>>);

pub struct Bindings<'a> {
    by_exchange: BTreeMap<String, Arc<Vec<String>>>,
    /// Where the workload names one.
    separator: Option<&'a str>,
}

impl Exchanges {
    /// Reads the bindings of these exchanges, and of those asked for before.
    pub async fn read<'a>(
        &self,
        store: &Redis,
        prefix: &str,
        separator: Option<&'a str>,
        names: Vec<&str>,
    ) -> Result<Bindings<'a>, ReadError> {
        let key = |name: &str| format!("{prefix}_kombu.binding.{name}");
        let held = {
            let mut held = self.0.lock();
            for name in names {
                if held.len() < MOST_EXCHANGES && !held.contains_key(name) {
                    held.insert(name.to_owned(), store.shared.get(&key(name), Cached::default));
                }
            }
            held.clone()
        };
        let reads = held.into_iter().map(|(name, cached)| async move {
            let mut members = cmd("SRANDMEMBER").arg(key(&name)).arg(MOST_BINDINGS).take();
            Ok((name, cached.get(LIFETIME, |_| store.one(&mut members)).await?))
        });
        Ok(Bindings { by_exchange: try_join_all(reads).await?.into_iter().collect(), separator })
    }
}

impl Bindings<'_> {
    fn all(&self) -> impl Iterator<Item = &String> {
        self.by_exchange.values().flat_map(|bindings| bindings.iter())
    }

    fn separator_in(&self, binding: &str) -> &str {
        self.separator.unwrap_or(SEPARATORS[usize::from(!binding.contains(SEPARATORS[0]))])
    }

    fn leads_to(&self, binding: &str, queue: &str) -> bool {
        binding.strip_suffix(queue).is_some_and(|rest| rest.ends_with(self.separator_in(binding)))
    }

    pub fn has_exchange(&self, name: &str) -> bool {
        self.by_exchange.contains_key(name)
    }

    /// The separator of the app that declared the queue. `None` if none has.
    pub fn separator_of(&self, queue: &str) -> Option<&str> {
        self.all().find(|binding| self.leads_to(binding, queue)).map(|binding| self.separator_in(binding))
    }

    pub fn queues(&self) -> impl Iterator<Item = &str> {
        self.all().filter_map(|binding| binding.splitn(3, self.separator_in(binding)).nth(2))
    }

    /// Topic patterns are not evaluated: a task that may be the queue's counts.
    pub fn may_reach(&self, exchange: &str, routing_key: &str, queue: &str) -> bool {
        let matches = |binding: &String| {
            let exact =
                binding.strip_prefix(routing_key).is_some_and(|rest| rest.starts_with(self.separator_in(binding)));
            self.leads_to(binding, queue) && (exact || binding.contains(['*', '#']))
        };
        self.by_exchange.get(exchange).is_none_or(|bindings| bindings.is_empty() || bindings.iter().any(matches))
    }
}
