//! When the state is loaded and saved.

use std::time::Duration;

use tokio::time::sleep;

use super::{Service, Workload};
use crate::{control::totals::Days, engine::saved::Snapshot, model::unix_seconds};

const SAVE_PERIOD: Duration = Duration::from_mins(1);
const RETRY_PERIOD: Duration = Duration::from_secs(10);

impl Service {
    /// Gives whether it could be read.
    pub async fn load_state(&self) -> bool {
        let is_loaded = self.saved.load(&self.kubernetes, unix_seconds()).await;
        for Workload { feed, .. } in self.live().iter().map(|workload| &**workload) {
            self.saved.entry(&feed.spec.queue_id).inspect(|entry| feed.recall(entry));
        }
        is_loaded
    }

    /// Runs until dropped. Replicas that started together drift apart, so that they seldom write at once.
    pub async fn keep_state(&self, mut is_loaded: bool) {
        while !is_loaded {
            is_loaded = self.load_state().await;
            sleep(RETRY_PERIOD).await;
        }
        loop {
            sleep(SAVE_PERIOD.mul_f64(0.8 + 0.2 * fastrand::f64())).await;
            self.save_state(false).await;
        }
    }

    /// Until it is the `last` time, it writes only if some workload has had a job since the state was saved.
    pub async fn save_state(&self, last: bool) {
        let live = self.live();
        let own: Vec<_> = live.iter().map(|workload| (&workload.feed, workload.feed.memory())).collect();
        let is_news = own.iter().any(|(feed, memory)| {
            let saved = self.saved.entry(&feed.spec.queue_id).and_then(|entry| entry.memory);
            memory.as_ref().map(|memory| memory.at) > saved.map(|memory| memory.at)
        });
        let add = |state: &mut Snapshot| {
            for (feed, memory) in &own {
                let entry = state.workloads.entry(feed.spec.queue_id.clone()).or_default();
                entry.remember(memory.as_ref());
                feed.add_unsaved(&mut entry.days);
            }
        };
        if (is_news || last) && self.saved.save(&self.kubernetes, unix_seconds(), add).await {
            for (feed, _) in own {
                self.saved.entry(&feed.spec.queue_id).inspect(|entry| feed.forget_saved(&entry.days));
            }
        }
    }

    /// With what has not been saved yet.
    pub fn days(&self, workload: &Workload) -> Days {
        let mut days = self.saved.entry(&workload.feed.spec.queue_id).unwrap_or_default().days;
        workload.feed.add_unsaved(&mut days);
        days
    }
}
