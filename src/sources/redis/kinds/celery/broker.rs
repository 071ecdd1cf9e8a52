//! The keys of kombu's Redis transport: a list for each queue and priority, and one hash of what all workers hold.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use redis::cmd;
use tokio::time::timeout;

use super::{
    bindings::{Bindings, Exchanges, SEPARATORS},
    find::{BINDINGS, is_for_control},
    message,
};
use crate::{
    config::Keys,
    model::{Positive, ReadError, Reading, plural, quote},
    sources::{
        queue::{
            Depth,
            listing::{Renewal, Watch},
            missing::warn_of_missing,
        },
        redis::{
            client::{Batch, Redis, glob_escaped},
            toolkit::{Census, Layout, Need, OwnMirrors, Seen, SharedMirror, Window},
        },
    },
};

/// The name of the default queue, and of the default exchange.
const DEFAULT: &str = "celery";

/// How long a reading waits for the search for other queues.
const SEARCH_TIMEOUT: Duration = Duration::from_millis(800);

pub struct Broker {
    pub prefix: String,
    pub queues: Vec<String>,
    /// Where these are not given, the lists of every usual setting are read.
    separator: Option<String>,
    steps: Option<BTreeSet<u8>>,
    visibility_seconds: f64,
    lists: OwnMirrors,
    unacked: SharedMirror,
    exchanges: Exchanges,
    /// The lists' length at the last reading.
    listed_before: AtomicU64,
    declared: OnceLock<Watch>,
}

/// One of a queue's lists.
struct List<'a> {
    queue: &'a String,
    /// `None` for priority 0, whose list is the queue's own name.
    separator: Option<&'a str>,
    key: String,
}

/// These queues' tasks that workers have taken and not acknowledged.
pub struct Held {
    census: Arc<Census>,
    routes: Vec<String>,
    /// Due, and within the visibility timeout.
    pub due: f64,
    pub now: f64,
    /// Those delivered before this time are past it.
    expired_before: f64,
}

impl Held {
    /// Those that no worker would yet put back, due or not.
    pub fn tasks(&self) -> impl Iterator<Item = &Seen> {
        self.routes.iter().flat_map(|route| self.census.jobs(route)).filter(|task| task.added >= self.expired_before)
    }

    pub fn last_delivery(&self) -> Option<f64> {
        self.routes.iter().flat_map(|route| self.census.jobs(route)).map(|task| task.added).reduce(f64::max)
    }
}

impl Broker {
    pub fn parse(keys: &mut Keys) -> Self {
        let mut steps = BTreeSet::new();
        for step in keys.list("prioritySteps") {
            match step.parse() {
                Ok(step) => drop(steps.insert(step)),
                Err(_) => keys.reject("prioritySteps", &step, "whole numbers up to 255, such as 0,3,6,9"),
            }
        }
        Self {
            prefix: keys.text_or("prefix", ""),
            queues: keys.list_or("queues", DEFAULT),
            separator: keys.text("prioritySeparator"),
            steps: Some(steps).filter(|steps| !steps.is_empty()),
            visibility_seconds: keys.parse("visibilityTimeoutSeconds").map_or(3600.0, Positive::get),
            lists: OwnMirrors::default(),
            unacked: SharedMirror::default(),
            exchanges: Exchanges::default(),
            listed_before: AtomicU64::new(0),
            declared: OnceLock::new(),
        }
    }

    pub fn list_keys(&self) -> Vec<String> {
        self.lists(self.separator.as_deref(), self.steps.as_ref()).into_iter().map(|list| list.key).collect()
    }

    fn lists<'a>(&'a self, separator: Option<&'a str>, steps: Option<&BTreeSet<u8>>) -> Vec<List<'a>> {
        let mut lists = Vec::new();
        for queue in &self.queues {
            let base = format!("{}{queue}", self.prefix);
            for separator in separator.map_or(SEPARATORS.to_vec(), |separator| vec![separator]) {
                let steps = (1..=u8::MAX).filter(|step| steps.map_or(*step <= 9, |steps| steps.contains(step)));
                lists.extend(steps.map(|step| List {
                    queue,
                    separator: Some(separator),
                    key: format!("{base}{separator}{step}"),
                }));
            }
            lists.push(List { queue, separator: None, key: base });
        }
        // Beside a queue `a`, one named `a:1` is not its priority list.
        lists.retain(|list| {
            list.separator.is_none() || !self.queues.iter().any(|queue| list.key[self.prefix.len()..] == **queue)
        });
        lists
    }

    /// Counts ready and deferred tasks into `reading`.
    pub async fn count(&self, store: &Redis, depth: Depth, reading: &mut Reading) -> Result<Held, ReadError> {
        let window = Window::open(store, depth, reading).await?;
        let (lists, mut batch) = (self.lists(self.separator.as_deref(), self.steps.as_ref()), Batch::default());
        let lengths: Vec<_> = lists.iter().map(|list| batch.count("LLEN", &list.key)).collect();
        let unacked = batch.count("HLEN", &self.unacked_key());
        let exchanges = self.queues.iter().map(String::as_str).chain([DEFAULT]).collect();
        let (replies, bindings) = tokio::try_join!(store.send(batch), self.bindings(store, exchanges))?;

        let (mut filled, mut used) = (Vec::new(), BTreeSet::new());
        for (list, length) in lists.into_iter().zip(lengths) {
            // A key that only looks like a priority list may be another queue, or no queue at all.
            let guessed = self.separator.is_none() && list.separator == Some(SEPARATORS[1]);
            let length = if guessed { replies.count(length).unwrap_or(0.0) } else { replies.count(length)? };
            if length > 0.0 && !(guessed && bindings.separator_of(list.queue) == Some(SEPARATORS[0])) {
                used.insert(list.queue);
                filled.push((list.key, length));
            }
        }
        // A task that has left a list may be in `unacked` now, and must not be missed in both.
        let listed = filled.iter().map(|(_, length)| *length as u64).sum();
        let some_left = self.listed_before.swap(listed, Relaxed) > listed;
        let need =
            Need { length: Some(replies.count(unacked)?), now: window.now, scan: depth.scan, at_once: some_left };
        let (lists, (census, routes)) = tokio::try_join!(
            self.lists.censuses(store, &filled, (Layout::List, message::listed), Need { at_once: true, ..need }),
            self.held(store, need, Some(&bindings)),
        )?;

        let (tally, mut unreadable) = (census.tally(&routes, window), 0.0);
        for tally in lists.iter().map(|census| census.whole(window)) {
            tally.add_to(reading);
            unreadable += tally.unreadable;
        }
        // Any live worker puts those past the visibility timeout back in their list.
        let expired_before = window.now - self.visibility_seconds;
        let due = routes.iter().flat_map(|route| census.jobs(route).iter().take_while(|task| task.due <= window.now));
        let ready = due.filter(|task| task.added < expired_before).count() as f64 + tally.unreadable;
        tally.add_rest_to(reading);
        reading.ready += ready;
        reading.bounds.prefetched |= tally.due_bound;
        if unreadable + tally.unreadable > 0.0 {
            let count = plural(unreadable + tally.unreadable, "message");
            reading.warn(format!("{count} not in Celery's form, counted as ready: check queues and prefix"));
        }

        // An empty list does not exist, but a queue that was ever used has a binding.
        let unused = |queue: &&String| !used.contains(queue) && bindings.separator_of(queue).is_none();
        let held_through_exchange = routes.len() > self.queues.len();
        for queue in
            self.queues.iter().filter(unused).filter(|queue| census.jobs(queue).is_empty() && !held_through_exchange)
        {
            let routes = census.routes().map(|route| message::through_exchange(route).map_or(route, |(_, key)| key));
            warn_of_missing(
                reading,
                queue,
                "queues and prefix",
                routes.chain(bindings.queues()).take(100).collect::<BTreeSet<_>>(),
            );
        }
        Ok(Held { census, routes, due: tally.due - ready, now: window.now, expired_before })
    }

    /// Whether a worker may hold a due task of these queues.
    pub async fn may_hold_due(&self, store: &Redis, depth: Depth) -> Result<bool, ReadError> {
        let window = Window::open(store, depth, &mut Reading::default()).await?;
        let need = Need { length: None, now: window.now, scan: depth.scan, at_once: false };
        let (census, routes) = self.held(store, need, None).await?;
        Ok(census.tally(&routes, window).may_have_due())
    }

    /// The other queues that have been declared in the broker, or `None` if that is not known.
    pub async fn other_queues(&self, store: &Redis) -> Option<BTreeSet<String>> {
        let start = format!("{}{BINDINGS}", self.prefix);
        let watch = self
            .declared
            .get_or_init(|| Watch::new(store, &(glob_escaped(&start) + "*"), Some("set"), Renewal::Seldom));
        let sets = timeout(SEARCH_TIMEOUT, watch.matches()).await.ok()?.ok()?.keys;
        let sets = sets.iter().filter_map(|set| str::from_utf8(set).ok()?.strip_prefix(&start));
        let exchanges: Vec<_> = sets.filter(|exchange| !is_for_control(exchange)).collect();
        let bindings = self.bindings(store, exchanges).await.ok()?;
        Some(bindings.queues().map(str::to_owned).filter(|queue| !self.queues.contains(queue)).collect())
    }

    fn unacked_key(&self) -> String {
        format!("{}unacked", self.prefix)
    }

    async fn bindings(&self, store: &Redis, exchanges: Vec<&str>) -> Result<Bindings<'_>, ReadError> {
        self.exchanges.read(store, &self.prefix, self.separator.as_deref(), exchanges).await
    }

    /// What all workers hold, and the routes in it that lead to these queues.
    async fn held(
        &self,
        store: &Redis,
        need: Need,
        known: Option<&Bindings<'_>>,
    ) -> Result<(Arc<Census>, Vec<String>), ReadError> {
        let key = self.unacked_key();
        let mirror = self.unacked.get(store, &key, Layout::IndexedHash(format!("{key}_index")), message::held);
        let census = mirror.census(store, need).await?;
        let indirect: Vec<_> =
            census.routes().map_while(|route| Some((route, message::through_exchange(route)?))).collect();
        let mut routes = self.queues.clone();
        if !indirect.is_empty() {
            let exchanges: Vec<_> = indirect.iter().map(|(_, (exchange, _))| *exchange).collect();
            let bindings = match known.filter(|known| exchanges.iter().all(|name| known.has_exchange(name))) {
                Some(known) => known,
                None => &self.bindings(store, exchanges).await?,
            };
            let ours = |(exchange, key): (&str, &str)| {
                self.queues.iter().any(|queue| bindings.may_reach(exchange, key, queue))
            };
            routes.extend(indirect.into_iter().filter(|(_, parts)| ours(*parts)).map(|(route, _)| route.to_owned()));
        }
        Ok((census, routes))
    }

    /// Priority lists under the usual settings that `prioritySeparator` and `prioritySteps` leave out.
    pub async fn unread_lists(&self, store: &Redis) -> Result<Vec<String>, ReadError> {
        let (read, mut batch) = (self.list_keys(), Batch::default());
        let mut usual = self.lists(None, None);
        usual.extend(self.lists(self.separator.as_deref(), None));
        usual.retain(|list| !read.contains(&list.key));
        let types: Vec<_> = usual.iter().map(|list| batch.add::<String>(cmd("TYPE").arg(&list.key))).collect();
        let replies = store.send(batch).await?;
        let mut advice = BTreeSet::new();
        for (list, held) in usual.iter().zip(types) {
            if replies.get(held)? == "list" {
                advice.insert(format!(
                    "the queue {} has priority lists that are not counted: set prioritySeparator and prioritySteps to \
                     Celery's sep and priority_steps, or remove them",
                    quote(list.queue)
                ));
            }
        }
        Ok(advice.into_iter().collect())
    }
}
