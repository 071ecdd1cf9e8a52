//! What a feed takes from the saved state, and what it adds to it.

use super::{Feed, epoch, now};
use crate::{
    control::{
        Memory,
        totals::{Counters, Days},
    },
    engine::saved::Entry,
};

impl Feed {
    pub fn recall(&self, entry: &Entry) {
        if let Some(memory) = &entry.memory {
            self.state.lock().recall(memory, now(), epoch());
        }
    }

    pub fn memory(&self) -> Option<Memory> {
        self.state.lock().remember(&self.spec.settings.policy, epoch())
    }

    pub fn counters(&self) -> Counters {
        self.state.lock().counters()
    }

    pub fn add_unsaved(&self, days: &mut Days) {
        days.add(&self.unsaved.lock(), self.spec.settings.policy.longest_wait());
    }

    pub fn forget_saved(&self, days: &Days) {
        self.unsaved.lock().forget_within(days);
    }

    pub fn is_anticipating(&self) -> bool {
        self.state.lock().is_anticipating()
    }
}
