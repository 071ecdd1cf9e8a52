//! What all workloads of a store have in common, kept once.

use std::{
    any::Any,
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::model::ReadError;

/// Values by name. Each lives for as long as any workload holds it.
#[derive(Default)]
pub struct Shared(Mutex<HashMap<String, Weak<dyn Any + Send + Sync>>>);

impl Shared {
    pub fn get<T: Any + Send + Sync>(&self, name: &str, make: impl FnOnce() -> T) -> Arc<T> {
        let mut all = self.0.lock();
        all.get(name).and_then(Weak::upgrade).and_then(|value| value.downcast().ok()).unwrap_or_else(|| {
            if all.len() == all.capacity() {
                all.retain(|_, value| value.strong_count() > 0);
            }
            let value = Arc::new(make());
            all.insert(name.to_owned(), Arc::downgrade(&value) as Weak<dyn Any + Send + Sync>);
            value
        })
    }
}

type Outcome<T> = Result<Arc<T>, ReadError>;

/// A value that one caller reads from the store for all who ask meanwhile. They share a failure too.
pub struct Cached<T> {
    /// The latest value or failure, and when its read ended.
    latest: Mutex<Option<(Instant, Outcome<T>)>>,
    reading: tokio::sync::Mutex<()>,
}

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self { latest: Mutex::default(), reading: tokio::sync::Mutex::default() }
    }
}

impl<T> Cached<T> {
    /// `read` is given the value before, if there was one.
    pub async fn get<F: Future<Output = Result<T, ReadError>>>(
        &self,
        lifetime: Duration,
        read: impl FnOnce(Option<Arc<T>>) -> F,
    ) -> Result<Arc<T>, ReadError> {
        let asked = Instant::now();
        let usable = || match &*self.latest.lock() {
            Some((at, outcome)) if *at > asked || (outcome.is_ok() && asked - *at < lifetime) => Some(outcome.clone()),
            _ => None,
        };
        if let Some(outcome) = usable() {
            return outcome;
        }
        let _turn = self.reading.lock().await;
        if let Some(outcome) = usable() {
            return outcome;
        }
        let before = self.latest.lock().clone().and_then(|(_, outcome)| outcome.ok());
        let outcome = read(before).await.map(Arc::new);
        *self.latest.lock() = Some((Instant::now(), outcome.clone()));
        outcome
    }
}
