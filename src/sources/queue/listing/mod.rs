//! Lists the queues that a store holds: all of them for `discover`, or those that a workload's patterns match.
//!
//! Each kind has one `Finder` for both. It asks its `Search` where to look, and which names are wanted.

mod glob;
mod matching;
mod search;
mod sweep;

use futures_util::future::{BoxFuture, join_all};
pub use matching::Matching;
pub use search::{Pattern, Search};
pub use sweep::{Renewal, Watch};

use super::Kind;
use crate::{
    model::ReadError,
    sources::{postgres::client::Postgres, redis::client::Redis, store::Store},
};

pub type Findings = Result<Vec<Found>, ReadError>;
pub type Find<S> = for<'a> fn(&'a S, &'a Search) -> BoxFuture<'a, Findings>;

#[derive(Clone, Copy)]
pub enum Finder {
    Postgres(Find<Postgres>),
    Redis(Find<Redis>),
}

/// One queue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Found {
    /// The other keys that read it, where they differ from their defaults.
    pub keys: Vec<(&'static str, String)>,
    pub name: String,
}

impl Found {
    pub fn new(name: impl Into<String>) -> Self {
        Self { keys: Vec::new(), name: name.into() }
    }

    #[must_use]
    pub fn with(mut self, key: &'static str, value: &str, default: &str) -> Self {
        self.keys.extend((value != default).then(|| (key, value.to_owned())));
        self
    }
}

impl Finder {
    /// Sorted, and each once. A finder for the other kind of store finds nothing.
    async fn run(self, store: &Store, search: &Search) -> Findings {
        let mut found = match (self, store) {
            (Self::Postgres(find), Store::Postgres(store)) => find(store, search).await?,
            (Self::Redis(find), Store::Redis(store)) => find(store, search).await?,
            _ => Vec::new(),
        };
        found.retain(|queue| search.wants(&queue.name));
        found.sort();
        found.dedup();
        Ok(found)
    }
}

/// Every queue of every kind. What goes wrong for one kind is left in the search's notes.
pub async fn discover(store: &Store, search: &Search) -> Vec<(Kind, Found)> {
    let of_kind = |kind: Kind| async move {
        let found = kind.finder?.run(store, search).await;
        let found = found.map_err(|error| search.incomplete(format!("kind {} was not searched: {error}", kind.name)));
        Some(found.ok()?.into_iter().map(move |queue| (kind, queue)))
    };
    join_all(Kind::all().map(of_kind)).await.into_iter().flatten().flatten().collect()
}
