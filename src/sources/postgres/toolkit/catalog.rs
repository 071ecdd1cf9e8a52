//! What the catalog says of a kind's tables, read once for all workloads of a store.

use std::{
    any::type_name,
    sync::{Arc, OnceLock},
    time::Duration,
};

use crate::{
    model::{Cause, ReadError},
    sources::{postgres::client::Postgres, store::Cached},
};

/// How long a migration can go unnoticed, if it breaks no read.
const LIFETIME: Duration = Duration::from_mins(1);

/// Facts that only a migration changes.
pub trait Layout: Sized + Send + Sync + 'static {
    fn read(store: &Postgres, name: &str) -> impl Future<Output = Result<Self, ReadError>> + Send;
}

pub struct Catalog<L> {
    /// Of a table or a schema, as the layout takes it.
    name: String,
    shared: OnceLock<Arc<Cached<L>>>,
}

impl<L: Layout> Catalog<L> {
    pub fn new(name: String) -> Self {
        Self { name, shared: OnceLock::new() }
    }

    /// Runs `work` on the layout. If an older layout does not fit, it is read anew and `work` runs once more.
    /// No other failure drops it.
    pub async fn with<T, F: Future<Output = Result<T, ReadError>>>(
        &self,
        store: &Postgres,
        work: impl Fn(Arc<L>) -> F,
    ) -> Result<T, ReadError> {
        let (layout, new) = self.get(store, LIFETIME).await?;
        match work(layout).await {
            Err(error) if error.cause == Cause::Mismatch && !new => {}
            outcome => return outcome,
        }
        work(self.renew(store).await?).await
    }

    /// The layout as it is now.
    pub async fn renew(&self, store: &Postgres) -> Result<Arc<L>, ReadError> {
        Ok(self.get(store, Duration::ZERO).await?.0)
    }

    /// Also gives whether this call read it.
    async fn get(&self, store: &Postgres, lifetime: Duration) -> Result<(Arc<L>, bool), ReadError> {
        let shared = self
            .shared
            .get_or_init(|| store.shared.get(&format!("{} {}", type_name::<L>(), self.name), Cached::default));
        let mut new = false;
        let read = |_| {
            new = true;
            L::read(store, &self.name)
        };
        let layout = shared.get(lifetime, read).await?;
        Ok((layout, new))
    }
}
