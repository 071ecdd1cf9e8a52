//! A connection and a workload, as settings describe them.

use std::{
    hash::{BuildHasher, Hash, RandomState},
    sync::{Arc, LazyLock},
};

use super::{Error, QueueId};
use crate::{
    config::{Connection, Keys, KindTraits, Metadata, Notify, Reach, StoreKind, WorkloadSettings},
    sources::{
        queue::{AnyQueue, Kind, Reader, listing::Matching},
        store::Store,
    },
};

/// Equal for equal settings, for as long as the process runs. Its key is secret, so no caller can forge another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(u64);

impl Id {
    pub(super) fn of(value: impl Hash) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one(value))
    }
}

pub struct ConnectionSpec {
    /// Of what a pool depends on, which leaves out who may use it.
    pub id: Id,
    /// From the config, or `inline`.
    pub name: String,
    pub settings: Connection,
}

impl ConnectionSpec {
    pub(super) fn named(name: &str, settings: Connection) -> Self {
        Self { id: Id::of((name, settings.identity())), name: name.to_owned(), settings }
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.settings.endpoint.warnings().iter().map(|warning| format!("connection {}: {warning}", self.name))
    }
}

pub struct Spec {
    pub id: Id,
    /// Equal for workloads that read the same queue.
    pub queue_id: QueueId,
    pub kind: &'static str,
    pub settings: WorkloadSettings,
    /// `None` for the demo's queue.
    pub connection: Option<Arc<ConnectionSpec>>,
    /// The namespace of the trigger that first defined it.
    pub tenant: Option<Arc<str>>,
    /// `kind`, and that kind's own.
    queue_keys: Metadata,
}

/// A workload's keys, before they have a connection.
pub(super) struct Parsed {
    pub kind: &'static str,
    pub settings: WorkloadSettings,
    pub reach: Reach,
    store: StoreKind,
    keys: Id,
    queue_keys: Metadata,
}

pub(super) fn parse(mut keys: Keys) -> Result<Parsed, Error> {
    let mut queue_keys = keys.values().clone();
    let all = Id::of(&queue_keys);
    let queue = Kind::parse(&mut keys);
    queue_keys.retain(|key, _| !keys.values().contains_key(key));

    // Without a kind, nothing can be said against what it tells.
    let unknown =
        KindTraits { tells_ready_workers: true, tells_busy_workers: true, measures: true, ..KindTraits::default() };
    let settings = WorkloadSettings::parse(&mut keys, queue.as_ref().map_or(unknown, |(_, queue)| queue.traits()));
    if matches!((&queue, &settings.notify), (Some((_, AnyQueue::Redis(_))), Notify::Channel(_))) {
        keys.problem(
            "notifyChannel names a Postgres channel, and this kind reads Redis: remove it, and turn on Redis's \
             notify-keyspace-events",
        );
    }
    let problems = keys.finish_workload();
    let Some((kind, queue)) = queue.filter(|_| problems.is_empty()) else { return Err(Error::Invalid(problems)) };
    Ok(Parsed { kind, settings, reach: queue.reach(), store: queue.store(), keys: all, queue_keys })
}

impl Parsed {
    pub fn on(self, connection: Arc<ConnectionSpec>) -> Result<Spec, Error> {
        let Self { kind, settings, store, keys, queue_keys, .. } = self;
        let given = connection.settings.endpoint.kind();
        if given != store {
            return Err(Error::invalid(format!(
                "kind {kind} reads {store}, but the connection {} is {given}: set connectionName to a {store} connection",
                connection.name,
            )));
        }
        let (id, queue_id) =
            (Id::of((keys, connection.id)), QueueId::of(kind, &queue_keys, &connection.settings.endpoint));
        Ok(Spec { id, queue_id, kind, settings, connection: Some(connection), tenant: None, queue_keys })
    }
}

impl Spec {
    /// For readings that come from no store.
    pub fn without_store(name: &str, settings: WorkloadSettings) -> Self {
        Self {
            id: Id::of(name),
            queue_id: QueueId::digest(&[name.to_owned()]),
            kind: "memory",
            settings,
            connection: None,
            tenant: None,
            queue_keys: Metadata::new(),
        }
    }

    /// A new one each time, since a queue remembers things of its store.
    pub fn reader(&self, store: Store) -> Option<Reader> {
        let (_, queue) = Kind::parse(&mut Keys::new(self.queue_keys.clone()))?;
        Some(Matching::around(queue.attach(store.clone())?, &self.queue_keys, store))
    }
}
