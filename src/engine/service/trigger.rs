//! A workload as one caller sees it, and the answers that caller gets.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout, timeout_at};

use super::{Service, Tuning, Workload};
use crate::{
    control::Policy,
    engine::{
        catalog::Error,
        publish::{Admitted, Divisor, HealthReport, Status, Verdict},
        scheduler::Purpose,
    },
    model::{Cause, ReadError},
    platforms::kubernetes::{ApiError, Kubernetes, ObjectName},
    sources::{
        queue::Record,
        redis::Examiner,
        store::{READ_TIMEOUT, Store},
    },
};

/// KEDA sets no deadline, and a call that hangs blocks its other triggers.
const CALL_TIMEOUT: Duration = Duration::from_millis(4800);
/// The part of that for reading the queue, which leaves time to count pods.
const QUEUE_TIMEOUT: Duration = Duration::from_millis(4500);
/// A workload with a deadline is read at least every second, so an older reading means that the store is slow.
const ADMISSION_AGE: Duration = Duration::from_secs(5);
/// How long a command that reads once waits for payloads to be examined.
const EXAMINING: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Trigger {
    pub workload: Arc<Workload>,
    /// The workload's, but for a target or a metric type that stands beside `workload` in the metadata.
    pub policy: Policy,
    /// Whose pods to count, where that is needed.
    object: Option<ObjectName>,
    pub(super) tuning: Tuning,
    kubernetes: Arc<Kubernetes>,
}

impl Trigger {
    pub(super) fn new(workload: Arc<Workload>, policy: Policy, service: &Service) -> Self {
        Self { workload, policy, object: None, tuning: service.tuning, kubernetes: Arc::clone(&service.kubernetes) }
    }

    /// Names the scaled object that this trigger belongs to.
    pub fn scale(&mut self, namespace: &str, name: &str) {
        if self.divides_by_pods() {
            self.object = ObjectName::new(namespace, name);
        }
    }

    fn divides_by_pods(&self) -> bool {
        self.workload.feed.spec.settings.divides_by_pods(&self.policy)
    }

    /// From memory. It is stale unless a read has ended `within` that time.
    pub(super) fn remembered(&self, within: Duration) -> Result<Status, ReadError> {
        let divisor = if self.divides_by_pods() { Divisor::Pods(None) } else { Divisor::Queue };
        self.workload.feed.status(&self.policy, within, divisor)
    }

    /// Demands a reading of at most this age. Gives the `within` that makes a status stale if none came in time.
    pub(super) async fn demand(&self, age: Duration, purpose: Purpose) -> Duration {
        let Workload { feed, subject, demands, .. } = &*self.workload;
        let count = subject.raised_to(feed.spec.settings.count_limit(&self.policy));
        let sharing = subject.sharing.read().upgrade();
        let others = async {
            if let Some(sharing) = &sharing {
                Box::pin(sharing.refresh(feed)).await;
            }
        };
        let (own, ()) = tokio::join!(timeout(QUEUE_TIMEOUT, demands.fresh(age, count, purpose)), others);
        if own.is_ok() { Duration::MAX } else { Duration::ZERO }
    }

    /// Leaves Kubernetes alone, so under `Value` it may have no metric.
    pub async fn status(&self) -> Result<Status, Error> {
        Ok(self.remembered(self.demand(self.reuse(), Purpose::Call).await)?)
    }

    /// A reading that was decided for another kind of platform does not serve.
    fn reuse(&self) -> Duration {
        if self.workload.feed.has_changed_platform() { Duration::ZERO } else { self.tuning.reuse }
    }

    /// Of a status, or of the failure to get one.
    pub fn health(&self, status: &Result<Status, Error>) -> HealthReport {
        status.as_ref().map_or_else(|error| self.workload.feed.failed(error), Status::health)
    }

    /// As `status`, with the pods counted where the metric needs them. They are counted last, to be freshest.
    pub async fn measure(&self) -> Result<Status, Error> {
        if !self.divides_by_pods() {
            return self.status().await;
        }
        let object = self.object.as_ref().ok_or_else(|| {
            Error::invalid(
                "metricType Value with readyWorkersFrom kubernetes needs the ScaledObject's name and namespace: send \
                 them (explain takes them from --file), or set readyWorkersFrom to queue",
            )
        })?;
        let deadline = Instant::now() + CALL_TIMEOUT;
        let within = self.demand(self.reuse(), Purpose::Call).await;
        self.remembered(within)?;
        let counted = timeout_at(deadline, self.kubernetes.ready_pods(object)).await;
        match counted.unwrap_or_else(|_| Err(ApiError("the API server gave no answer in time".to_owned()))) {
            Ok(pods) => Ok(self.workload.feed.status(&self.policy, within, Divisor::Pods(Some(pods)))?),
            Err(error) => Err(Error::Unavailable(format!("readyWorkersFrom kubernetes: {error}"))),
        }
    }

    /// A new reading, with the pods that admission counts known too.
    pub async fn sample(&self) -> Result<Status, Error> {
        let pods = async {
            if let Some(pods) = &self.workload.feed.pods {
                let _ = timeout(READ_TIMEOUT, pods.synced()).await;
            }
        };
        let (within, ()) = tokio::join!(self.demand(Duration::ZERO, Purpose::Call), pods);
        let status = self.remembered(within)?;
        // What a lagging store holds serves as a stale reading, and is no new one.
        match &status.failure {
            Some(error) if error.cause == Cause::Lagging => Err(error.clone().into()),
            _ => Ok(status),
        }
    }

    /// For a command that reads once: it waits for the payloads to be examined, unless `scanLimit` says how many.
    pub async fn sample_thoroughly(&self) -> Result<Status, Error> {
        self.workload.subject.reader.prepare().await;
        let horizon = self.workload.feed.horizon();
        let mut first = self.sample().await?;
        // How far ahead scheduled jobs count depends on how many there are, which only a reading tells.
        if self.workload.feed.horizon() > horizon {
            first = self.sample().await?;
        }
        match self.workload.store().filter(|_| first.spec.settings.scan_limit.is_none() && first.reading.saturated()) {
            Some(Store::Redis(store)) => {
                let _ = timeout(EXAMINING, Examiner::of(store).finished()).await;
                self.sample().await
            }
            _ => Ok(first),
        }
    }

    /// Adds the finished jobs that the store has kept. Gives false for a kind that keeps none.
    pub async fn read_finished(&self, record: &mut Record) -> Result<bool, Error> {
        // A reading settles which queues a pattern matches, and names what is wrong with the keys.
        self.workload.subject.reader.prepare().await;
        self.sample().await?;
        Ok(self.workload.subject.reader.read_finished(record).await?)
    }

    /// If it admits, `jobs` count as waiting until the next reading. With none, it only asks.
    pub async fn admission(&self, jobs: f64) -> Result<Verdict, Error> {
        let deadline = self.policy.deadline.ok_or_else(|| {
            Error::invalid("the workload has no deadlineSeconds: set it, with jobSeconds, to use admission")
        })?;
        if self.workload.demands.last_read().is_none() {
            // A failure is remembered too.
            let _ = Box::pin(self.sample()).await;
        }
        Ok(self.workload.feed.admit(self.remembered(ADMISSION_AGE), deadline, jobs, self.tuning.replicas))
    }

    pub fn admitted(&self) -> Option<Admitted> {
        self.policy.deadline.map(|_| self.workload.feed.admitted())
    }
}
