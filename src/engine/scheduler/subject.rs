//! What a scheduler reads, and the store that it probes.

use std::{panic::AssertUnwindSafe, time::Duration};

use async_trait::async_trait;
use futures_util::FutureExt;
use tokio::time::Instant;

use crate::{
    engine::meters::ReadMeter,
    model::{Cause, ReadError},
    sources::{
        queue::Probe,
        redis::Examiner,
        store::{Budget, Lag, Store},
    },
};

/// A workload's queue, or a quota's live state.
#[async_trait]
pub trait Subject: Send + Sync + 'static {
    /// Reads within `turn` and hands the sample on. Gives whether the workload is active, if the read worked.
    async fn read(&self, turn: &Turn) -> Option<bool>;

    /// `None` where nothing is cheaper than a reading.
    async fn probe(&self, _budget: &Budget) -> Result<Option<Probe>, ReadError> {
        Ok(None)
    }

    /// The rest of a probe that found nothing: whether a job may be in what all queues share.
    async fn active_in_shared(&self, _budget: &Budget) -> Result<bool, ReadError> {
        Ok(false)
    }

    /// Whether any job at all makes the workload active, so that a probe alone can say that it still is.
    fn any_job_activates(&self) -> bool {
        true
    }

    /// A probe has shown that the workload is still active, or still not.
    fn confirm(&self, _active: bool) {}

    /// Its probes or its standing readings take the store this long each time.
    async fn report_cost(&self, _cost: Duration) {}

    /// They have become cheap again.
    fn report_cheap(&self) {}
}

#[async_trait]
pub trait Prober: Send + Sync + 'static {
    /// Whether each finds a job, in one round trip for all.
    async fn run(&self, probes: &[&Probe], budget: &Budget) -> Result<Vec<Result<bool, ReadError>>, ReadError>;

    /// Examines payloads between readings, where the store has any.
    async fn examine(&self) {}
}

/// `None` is the demo's store.
#[async_trait]
impl Prober for Option<Store> {
    async fn run(&self, probes: &[&Probe], budget: &Budget) -> Result<Vec<Result<bool, ReadError>>, ReadError> {
        let Some(store) = self else { return Ok(Vec::new()) };
        let mut answers = Probe::run(&store.within(budget), probes).await?;
        if let Lag::Behind(behind) = store.lag() {
            // The primary may have jobs that have not come here.
            answers
                .iter_mut()
                .filter(|found| **found == Ok(false))
                .for_each(|found| *found = Err(behind.error.clone()));
        }
        Ok(answers)
    }

    async fn examine(&self) {
        if let Some(Store::Redis(store)) = self {
            Examiner::of(store).run(store).await;
        }
    }
}

/// The right to one read.
pub struct Turn {
    /// Where some caller needs counts to go further than the workload's own limit; otherwise 0.
    pub count: u64,
    pub budget: Budget,
    pub(super) meter: Option<ReadMeter>,
}

impl Turn {
    pub async fn run<T>(
        &self,
        subject: &str,
        read: impl Future<Output = Result<T, ReadError>>,
    ) -> Result<T, ReadError> {
        let began = Instant::now();
        let outcome = guarded(&self.budget, read).await;
        let (millis, store_millis) = (began.elapsed().as_secs_f64() * 1e3, self.budget.spent().as_secs_f64() * 1e3);
        let cause = outcome.as_ref().err().map(|error| error.cause.name());
        tracing::debug!(subject, urgency = ?self.budget.urgency, millis, store_millis, cause, "read");
        if let Some(meter) = &self.meter {
            meter.record(began.elapsed(), outcome.is_err());
        }
        outcome
    }
}

/// Runs a read within its budget. A panic in a driver becomes a failed read.
pub(super) async fn guarded<T>(
    budget: &Budget,
    read: impl Future<Output = Result<T, ReadError>>,
) -> Result<T, ReadError> {
    let abnormal = |_| Err(ReadError::new(Cause::Internal, "the read ended abnormally: see jobweir's log"));
    AssertUnwindSafe(budget.limit(read)).catch_unwind().await.unwrap_or_else(abnormal)
}
