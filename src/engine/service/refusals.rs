//! Triggers that were refused. KEDA reports only that it has no metric, so jobweir says why itself.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use super::registry::ONE_POLL;
use crate::model::unix_seconds;

const MOST_KEPT: usize = 500;
const LONGEST_MESSAGE: usize = 1000;
/// KEDA tries a refused object again within this time, for as long as it exists.
const KEPT_FOR: Duration = Duration::from_mins(20);
/// Kubernetes forgets an Event after an hour.
const REPEAT_AFTER: Duration = Duration::from_mins(30);

#[derive(Clone)]
pub struct Refusal {
    /// `namespace/name`.
    pub object: String,
    pub message: String,
    /// In Unix seconds.
    pub since: f64,
    last: Instant,
    announced: Instant,
    /// A later call of the object has worked.
    is_mended: bool,
}

/// By object and message.
#[derive(Default)]
pub(super) struct Refusals(BTreeMap<(String, String), Refusal>);

impl Refusals {
    /// Gives the message, if it is news.
    pub fn refuse(&mut self, object: &str, message: &str) -> Option<String> {
        let (message, now): (String, _) = (message.chars().take(LONGEST_MESSAGE).collect(), Instant::now());
        let key = (object.to_owned(), message.clone());
        if let Some(known) = self.0.get_mut(&key).filter(|known| now - known.last < KEPT_FOR) {
            (known.last, known.is_mended) = (now, false);
            let is_due = now - known.announced > REPEAT_AFTER;
            known.announced = if is_due { now } else { known.announced };
            return is_due.then_some(message);
        }
        self.0.retain(|_, known| now - known.last < KEPT_FOR);
        if self.0.len() >= MOST_KEPT || self.of(object).count() >= 8 {
            return None;
        }
        let (object, since) = (object.to_owned(), unix_seconds());
        self.0.insert(
            key,
            Refusal { object, message: message.clone(), since, last: now, announced: now, is_mended: false },
        );
        Some(message)
    }

    pub fn accept(&mut self, object: &str) {
        for known in self.of(object) {
            known.is_mended |= known.last.elapsed() > ONE_POLL;
        }
    }

    fn of(&mut self, object: &str) -> impl Iterator<Item = &mut Refusal> {
        let from = self.0.range_mut((object.to_owned(), String::new())..);
        from.map(|(_, known)| known).take_while(move |known| known.object == object)
    }

    pub fn current(&self) -> Vec<Refusal> {
        self.0.values().filter(|known| !known.is_mended && known.last.elapsed() < KEPT_FOR).cloned().collect()
    }
}
