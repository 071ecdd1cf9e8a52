//! The little that is kept of a payload.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hasher},
    sync::Arc,
};

use serde::de::DeserializeOwned;

/// Longer than any queue's name, and what bounds a job's memory.
const LONGEST_ROUTE: usize = 512;

/// What a kind reads in a payload.
#[derive(Default)]
pub struct Facts {
    /// Whose job it is. Empty in a collection that belongs to one queue.
    pub route: String,
    /// In seconds. `None` for a job that is due as soon as it is queued.
    pub due: Option<f64>,
}

/// `None` for a payload that is not in the library's form.
pub type Parse = fn(&[u8]) -> Option<Facts>;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Job {
    /// `None` if the payload could not be read.
    pub route: Option<Arc<String>>,
    pub due: f64,
    /// Of the payload, to know it again.
    pub fingerprint: u64,
    pub bytes: u32,
}

impl Job {
    pub const UNREADABLE: Self = Self { route: None, due: f64::NEG_INFINITY, fingerprint: 0, bytes: 0 };
}

pub(super) fn fingerprint(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

/// Keeps each route's name once.
pub(super) struct Parser {
    parse: Parse,
    routes: HashSet<Arc<String>>,
}

impl Parser {
    pub fn new(parse: Parse) -> Self {
        Self { parse, routes: HashSet::new() }
    }

    pub fn job(&mut self, payload: &[u8]) -> Job {
        let unreadable = Job { fingerprint: fingerprint(payload), bytes: payload.len() as u32, ..Job::UNREADABLE };
        let Some(Facts { route, due }) = (self.parse)(payload).filter(|facts| facts.route.len() <= LONGEST_ROUTE)
        else {
            return unreadable;
        };
        let route = self.routes.get(&route).cloned().unwrap_or_else(|| {
            if self.routes.len() == self.routes.capacity() {
                self.routes.retain(|route| Arc::strong_count(route) > 1);
            }
            let route = Arc::new(route);
            self.routes.insert(Arc::clone(&route));
            route
        });
        Job { route: Some(route), due: due.unwrap_or(f64::NEG_INFINITY), ..unreadable }
    }
}

/// JSON as Python writes it, where a job's arguments may hold a bare `NaN` or `Infinity`.
pub fn parse_json<T: DeserializeOwned>(payload: &[u8]) -> Option<T> {
    serde_json::from_slice(payload).ok().or_else(|| {
        let text = String::from_utf8_lossy(payload);
        serde_json::from_str(&text.replace("NaN", "0").replace("Infinity", "0")).ok()
    })
}
