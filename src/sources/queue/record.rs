//! The finished jobs that a store has kept, as `report` collects them page by page.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use tokio::time::{Instant, sleep_until};

use crate::{
    model::ReadError,
    sources::store::{BACKGROUND_SHARE, Budget, Urgency},
};

/// A job's last attempt. Times are Unix seconds.
#[derive(Clone, Copy, Debug)]
pub struct KeptJob {
    /// When it could first have started.
    pub ready: Option<f64>,
    pub started: Option<f64>,
    pub ended: f64,
}

pub struct Record {
    /// Jobs that ended earlier are left out. It moves on whenever there are more than `most`.
    pub since: f64,
    most: usize,
    pub jobs: Vec<KeptJob>,
    /// Stores keep failures for longer than successes, so only this tells how far back they keep everything.
    pub first_success: Option<f64>,
    /// The count of `jobs`, for whoever shows progress.
    pub progress: Arc<AtomicUsize>,
}

impl Record {
    pub fn new(since: f64, most: usize) -> Self {
        Self { since, most, jobs: Vec::new(), first_success: None, progress: Arc::default() }
    }

    pub fn add(&mut self, jobs: impl IntoIterator<Item = KeptJob>, success: Option<f64>) {
        self.first_success = self.first_success.into_iter().chain(success).reduce(f64::min);
        self.jobs.extend(jobs.into_iter().filter(|job| job.ended >= self.since));
        if self.jobs.len() > self.most {
            let dropped = self.jobs.len() - self.most * 4 / 5;
            self.since = self.jobs.select_nth_unstable_by(dropped, |a, b| a.ended.total_cmp(&b.ended)).1.ended;
            self.jobs.drain(..dropped);
        }
        self.progress.store(self.jobs.len(), Relaxed);
    }

    /// Reads one page, and then pauses for long enough to keep the store's time within the share of background reads.
    pub async fn paced<T, F: Future<Output = Result<T, ReadError>>>(
        read: impl FnOnce(Budget) -> F,
    ) -> Result<T, ReadError> {
        let (budget, began) = (Budget::start(Urgency::Background), Instant::now());
        let page = budget.limit(read(budget.clone())).await?;
        sleep_until(began + budget.spent().div_f64(BACKGROUND_SHARE)).await;
        Ok(page)
    }
}

#[test]
fn past_its_limit_a_record_keeps_the_newest_jobs() {
    let mut record = Record::new(0.0, 100);
    for ended in (0..1000).map(|number| f64::from(number * 37 % 1000)) {
        record.add([KeptJob { ready: None, started: None, ended }], None);
    }
    assert!((80..=100).contains(&record.jobs.len()) && record.since as usize == 1000 - record.jobs.len());
}
