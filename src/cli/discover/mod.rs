//! The queues of a connection, each with the keys that read it and a reading by those keys.

pub mod command;
mod deployments;
mod leftovers;
mod manifests;
pub mod output;
mod places;
mod pools;
mod shell;

use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::progress::with_progress;
use crate::{
    config::{Keys, Limiter},
    engine::{
        catalog::{Caller, ConnectionSpec, Error},
        publish::Status,
        service::Service,
    },
    model::quote,
    sources::{
        queue::{
            Kind, listing,
            listing::{Found, Pattern, Search},
        },
        store::Store,
    },
};

const MOST_QUEUES: usize = 2000;
const READ_AT_ONCE: usize = 32;

pub struct Queue {
    pub kind: Kind,
    pub connection: String,
    /// As the store has it, and as a key has to write it.
    pub name: String,
    pub written: String,
    /// Those that it needs beside its kind, name and connection.
    pub keys: Vec<(&'static str, String)>,
    pub status: Result<Status, Error>,
}

impl Queue {
    pub fn all_keys(&self) -> Vec<(&'static str, String)> {
        let mut keys = vec![("kind", self.kind.name.to_owned()), (self.kind.name_key, self.written.clone())];
        keys.extend(self.keys.iter().cloned());
        keys.extend((self.connection != "default").then(|| ("connectionName", self.connection.clone())));
        keys
    }
}

pub struct LimiterKey {
    pub limiter: Limiter,
    pub key: String,
    pub connection: String,
}

/// What was found on all connections.
pub struct Survey {
    pub queues: Vec<Queue>,
    pub limiters: Vec<LimiterKey>,
    pub notes: Vec<String>,
    /// One for each connection that could not be reached.
    pub failures: Vec<String>,
    pub complete: bool,
}

/// It stops scanning a Redis database after `patience`.
pub async fn survey(service: &Service, patience: Duration) -> Survey {
    let connections: Vec<_> = service.with_catalog(|catalog| catalog.connections().cloned().collect());
    let mut all =
        Survey { queues: Vec::new(), limiters: Vec::new(), notes: Vec::new(), failures: Vec::new(), complete: true };
    for (connection, (name, store)) in connections.iter().zip(service.stores()) {
        if let Err(error) = store.ping().await {
            all.failures.push(format!("connection {name}: {error}"));
            continue;
        }
        all.notes.extend(connection.warnings());
        let search = Search::everything(patience);
        let line = |seconds| format!("Searching {name}: {seconds} s, {} steps of SCAN", search.steps());
        let (queues, limiters) = with_progress(line, everything(service, connection, &store, &search)).await;
        all.queues.extend(queues);
        all.limiters.extend(limiters);
        let (own, whole) = search.notes();
        all.notes.extend(own.into_iter().map(|note| format!("connection {name}: {note}")));
        all.complete &= whole;
    }
    all
}

/// What else there is to say is left in `search`.
async fn everything(
    service: &Service,
    connection: &ConnectionSpec,
    store: &Store,
    search: &Search,
) -> (Vec<Queue>, Vec<LimiterKey>) {
    let limiters = async {
        let Store::Redis(store) = store else { return Vec::new() };
        let found = Box::pin(Limiter::discover(store, search)).await;
        found.map_err(|error| search.note(format!("limiters were not looked for: {error}"))).unwrap_or_default()
    };
    let (found, limiters) = tokio::join!(listing::discover(store, search), limiters);
    if let Err(error) = leftovers::note(&connection.settings, store, search).await {
        search.note(format!("other lists and databases were not looked for: {error}"));
    }
    let limiters =
        limiters.into_iter().map(|(limiter, key)| LimiterKey { limiter, key, connection: connection.name.clone() });
    (read(service, connection, found, search).await, limiters.collect())
}

async fn read(
    service: &Service,
    connection: &ConnectionSpec,
    mut found: Vec<(Kind, Found)>,
    search: &Search,
) -> Vec<Queue> {
    if found.len() > MOST_QUEUES {
        search.incomplete(format!(
            "only {MOST_QUEUES} of {} queues are shown: read the rest with a pattern",
            found.len()
        ));
        found.truncate(MOST_QUEUES);
    }
    let mut triggers = Vec::new();
    for (kind, queue) in &found {
        let Some(name) = written(*kind, queue, &found) else {
            search.incomplete(format!(
                "no key can name the {} queue {} alone: rename it",
                kind.name,
                quote(&queue.name)
            ));
            continue;
        };
        let queue = Queue {
            kind: *kind,
            connection: connection.name.clone(),
            name: queue.name.clone(),
            written: name,
            keys: queue.keys.clone(),
            status: Err(Error::Unavailable(String::new())),
        };
        // All are made first, so that they share what they learn of the store.
        triggers.push((service.trigger(Keys::normalize(queue.all_keys()), Caller::Operator), queue));
    }
    let held: Vec<_> = triggers.iter().filter_map(|(trigger, _)| trigger.as_ref().ok().cloned()).collect();
    let reads = triggers.into_iter().map(|(trigger, queue)| async move {
        let status = match trigger {
            Ok(trigger) => trigger.sample_thoroughly().await,
            Err(error) => Err(Error::Unavailable(error.to_string())),
        };
        Queue { status, ..queue }
    });
    let queues = stream::iter(reads).buffered(READ_AT_ONCE).collect().await;
    drop(held);
    queues
}

/// A key drops the spaces around a name, and a list splits at commas. A pattern can stand in, if it matches no other.
fn written(kind: Kind, queue: &Found, all: &[(Kind, Found)]) -> Option<String> {
    let Found { name, keys } = queue;
    let plain = !name.is_empty() && name.trim() == name && !name.contains('\0');
    if !kind.list_keys.contains(&kind.name_key) || plain && !name.contains([',', '*']) {
        return plain.then(|| name.clone());
    }
    let text = name.replace(|c: char| c == ',' || c == '\0' || c.is_whitespace(), "*");
    let pattern = Pattern::new(&text);
    let matches =
        all.iter().filter(|(of, other)| of.name == kind.name && other.keys == *keys && pattern.matches(&other.name));
    (matches.count() == 1 && !text.is_empty()).then_some(text)
}
