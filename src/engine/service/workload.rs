//! A running workload: its feed, and its place with its store's scheduler.

use std::{
    sync::{Arc, OnceLock, Weak, atomic::Ordering::Relaxed},
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::{Mutex, RwLock};
use tokio::{sync::watch, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use super::{Service, Tuning, pools::Pool, sharing::QuotaReads};
use crate::{
    config::Notify,
    control::{Deadline, SAMPLE_SECONDS, SIZING_SECONDS},
    engine::{
        catalog::{Error, Spec},
        marks::{MARKS_INTERVAL, keep_marks},
        publish::Feed,
        scheduler::{Demands, Probing, Purpose, Subject, Turn},
    },
    model::{Count, ReadError, Reading, span},
    sources::{
        queue::{Depth, Head, Probe, Reader},
        store::{Budget, OnNotification, Store, Urgency},
    },
};

const DEFAULT_SCAN_LIMIT: u32 = 2000;
const SHORTEST_PERIOD: Duration = Duration::from_millis(50);

pub struct Workload {
    pub feed: Arc<Feed>,
    pub(super) subject: Arc<QueueSubject>,
    pub(super) demands: Arc<Demands>,
    pool: Arc<Pool>,
    /// While any stream is open.
    listener: Mutex<Option<Weak<OnNotification>>>,
    /// When a trigger last asked for it, or closed a stream.
    pub(super) used: Mutex<Instant>,
    marks: OnceLock<AbortOnDropHandle<()>>,
}

/// What the scheduler reads for a workload. It keeps no state: readings go to the feed.
pub(super) struct QueueSubject {
    pub reader: Reader,
    store: Option<Store>,
    depth: Depth,
    feed: Arc<Feed>,
    pub sharing: RwLock<Weak<QuotaReads>>,
}

/// An open stream's hold on a workload.
pub struct Subscription {
    pub activity: watch::Receiver<bool>,
    workload: Arc<Workload>,
    _probing: Probing,
    _listener: Arc<OnNotification>,
}

impl Service {
    /// It takes over the estimates of the workload `before`, if that read the same queue.
    pub(super) fn start(
        &self,
        name: Arc<str>,
        spec: Arc<Spec>,
        before: Option<&Workload>,
    ) -> Result<Arc<Workload>, Error> {
        let pool = spec.connection.as_ref().map(|connection| self.pools.get(connection)).transpose()?;
        let reader = pool.as_ref().and_then(|pool| spec.reader(pool.store.clone()?));
        let (pool, reader) =
            pool.zip(reader).ok_or_else(|| Error::invalid("the workload has no queue on its store"))?;
        Ok(self.start_reading(name, spec, &pool, reader, before))
    }

    pub(super) fn start_reading(
        &self,
        name: Arc<str>,
        spec: Arc<Spec>,
        pool: &Arc<Pool>,
        reader: Reader,
        before: Option<&Workload>,
    ) -> Arc<Workload> {
        let settings = &spec.settings;
        let depth = Depth {
            count: settings.count_limit(&settings.policy),
            head: settings.exact_count().map(|rows| Head { rows, estimates_rest: false }),
            scan: settings.scan_limit.map_or(DEFAULT_SCAN_LIMIT, Count::get) as usize,
            horizon: settings.policy.deadline.map(Deadline::wait_budget),
        };
        let pods = settings.counted_pods().map(|pods| self.kubernetes.follow(pods));
        let feed = Arc::new(Feed::new(name, spec, pods, &self.journal, before.map(|before| &*before.feed)));
        if before.is_none_or(|before| before.feed.spec.queue_id != feed.spec.queue_id) {
            self.saved.entry(&feed.spec.queue_id).inspect(|entry| feed.recall(entry));
        }
        let subject = Arc::new(QueueSubject {
            reader,
            store: pool.store.clone(),
            depth,
            feed: Arc::clone(&feed),
            sharing: RwLock::default(),
        });
        Arc::new(Workload {
            feed,
            demands: pool.scheduler.add(Arc::clone(&subject) as _),
            subject,
            pool: Arc::clone(pool),
            listener: Mutex::default(),
            used: Mutex::new(Instant::now()),
            marks: OnceLock::new(),
        })
    }

    /// Starts what goes on between calls, if this is `serve`.
    pub(super) fn attend(&self, workload: &Workload) {
        if !self.serving.load(Relaxed) {
            return;
        }
        workload.track(self.tuning);
        let settings = &workload.feed.spec.settings;
        if let Some(pods) = settings.pods.as_ref().filter(|_| settings.mark_busy_pods) {
            let marking = || tokio::spawn(keep_marks(Arc::clone(&workload.feed), self.kubernetes.follow(pods)));
            workload.marks.get_or_init(|| AbortOnDropHandle::new(marking()));
        }
    }
}

impl Workload {
    /// Admission answers from memory, a learner must catch throttles of a few seconds, a wait target needs the job
    /// time, and marks follow the workers: none can wait for KEDA's calls.
    fn track(&self, tuning: Tuning) {
        let (settings, second) = (&self.feed.spec.settings, Duration::from_secs_f64(SAMPLE_SECONDS));
        let admission =
            settings.policy.deadline.map(|_| (tuning.reuse.clamp(SHORTEST_PERIOD, second), Purpose::Admission));
        let periods = [
            self.feed.learns().then_some(second),
            settings.policy.wait.map(|_| Duration::from_secs_f64(SIZING_SECONDS)),
            settings.mark_busy_pods.then_some(MARKS_INTERVAL),
        ];
        self.demands.every(admission.or(periods.into_iter().flatten().min().map(|period| (period, Purpose::Tracking))));
    }

    /// For a command that watches: the running jobs are sampled often enough to time short ones.
    pub fn track_closely(&self) {
        self.demands.every(Some((Duration::from_secs_f64(SAMPLE_SECONDS), Purpose::Tracking)));
    }

    pub fn store(&self) -> Option<&Store> {
        self.pool.store.as_ref()
    }

    /// Likely mistakes that take more work to find than a reading should.
    pub async fn advice(&self, reading: &Reading) -> Vec<String> {
        let budget = Budget::start(Urgency::Call);
        let advice = budget.limit(self.subject.reader.advice(reading, self.subject.depth, &budget)).await;
        advice.unwrap_or_else(|error| vec![format!("some checks could not run: {error}")])
    }

    /// Names a scaled object, or a workload of the config, after which its workers may be named.
    pub(super) fn is_for(&self, name: &str) {
        self.subject.reader.is_for(name);
    }

    pub(super) fn has_streams(&self) -> bool {
        self.listener.lock().as_ref().is_some_and(|listener| listener.strong_count() > 0)
    }

    /// Its activity changes after each reading or probe, starting with one made now.
    pub fn subscribe(self: &Arc<Self>) -> Subscription {
        let activity = self.feed.activity.subscribe();
        Subscription { activity, _listener: self.listen(), _probing: self.demands.probe(), workload: Arc::clone(self) }
    }

    fn listen(&self) -> Arc<OnNotification> {
        let mut current = self.listener.lock();
        current.as_ref().and_then(Weak::upgrade).unwrap_or_else(|| {
            let demands = Arc::downgrade(&self.demands);
            let listener: Arc<OnNotification> =
                Arc::new(move || demands.upgrade().iter().for_each(|demands| demands.notified()));
            let names = match &self.feed.spec.settings.notify {
                Notify::Default => self.subject.reader.announced_by(),
                Notify::Channel(channel) => vec![channel.clone()],
                Notify::Off => Vec::new(),
            };
            if let Some(store) = self.store() {
                store.listen_to(names, &listener);
            }
            *current = Some(Arc::downgrade(&listener));
            listener
        })
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        *self.workload.used.lock() = Instant::now();
    }
}

impl QueueSubject {
    /// What to ask of the scheduler for counts that go as far as `count`.
    pub fn raised_to(&self, count: u64) -> u64 {
        if count > self.depth.count { count } else { 0 }
    }
}

#[async_trait]
impl Subject for QueueSubject {
    async fn read(&self, turn: &Turn) -> Option<bool> {
        let depth = Depth { count: self.depth.count.max(turn.count), horizon: self.feed.horizon(), ..self.depth };
        let (subject, admitted_before) = (self.feed.name(), self.feed.admitted().jobs);
        let sharing = self.sharing.read().upgrade();
        let quotas = async {
            if let Some(sharing) = &sharing {
                sharing.beside_a_reading(&self.feed).await;
            }
        };
        let (sample, ()) = tokio::join!(turn.run(&subject, self.reader.read(depth, &turn.budget)), quotas);
        let lag = self.store.as_ref().map(Store::lag).unwrap_or_default();
        self.feed.take(sample.map(|reading| Reading { admitted_before, ..reading }), lag).await
    }

    async fn probe(&self, budget: &Budget) -> Result<Option<Probe>, ReadError> {
        self.reader.probe(budget).await
    }

    async fn active_in_shared(&self, budget: &Budget) -> Result<bool, ReadError> {
        self.reader.active_in_shared(self.depth, budget).await
    }

    fn any_job_activates(&self) -> bool {
        self.feed.spec.settings.policy.activation_threshold.get() == 0.0
    }

    fn confirm(&self, active: bool) {
        self.feed.activity.send_replace(active || self.feed.is_anticipating());
    }

    async fn report_cost(&self, cost: Duration) {
        let budget = Budget::start(Urgency::Background);
        let Ok(Some(mend)) = budget.limit(self.reader.index_advice(self.depth, &budget)).await else { return };
        let took = if cost.as_secs() > 0 { span(cost.as_secs_f64()) } else { format!("{} ms", cost.as_millis()) };
        let warning = format!(
            "each probe or reading takes the store {took}, so jobweir looks less often, and reacts later: {mend}"
        );
        tracing::warn!(subject = format!("workload {}", self.feed.name()), "{warning}");
        *self.feed.cost_warning.lock() = Some(warning);
    }

    fn report_cheap(&self) {
        *self.feed.cost_warning.lock() = None;
    }
}
