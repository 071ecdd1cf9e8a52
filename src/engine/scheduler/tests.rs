//! The scheduler on a paused clock, over a scripted store.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::time::timeout;

use super::*;
use crate::{
    model::{Cause, ReadError},
    sources::{postgres, queue::Probe, store::Budget},
};

const SECOND: Duration = Duration::from_secs(1);
const ROUND_TRIP: Duration = Duration::from_millis(20);

/// A probe finds a job if its table has one.
#[derive(Default)]
struct Store {
    /// The size of each batch, and its tables.
    batches: Mutex<Vec<(usize, Vec<String>)>>,
    with_jobs: Mutex<Vec<&'static str>>,
    panics: AtomicBool,
    /// Makes the next batch of probes slow.
    stalls: AtomicBool,
}

#[async_trait]
impl Prober for Arc<Store> {
    async fn run(&self, probes: &[&Probe], budget: &Budget) -> Result<Vec<Result<bool, ReadError>>, ReadError> {
        assert!(!self.panics.swap(false, Relaxed), "a scripted panic");
        let mut tables: Vec<_> = probes.iter().map(|probe| probe.relations()[0].clone()).collect();
        let found = tables.iter().map(|table| Ok(self.with_jobs.lock().contains(&table.as_str()))).collect();
        tables.sort();
        tables.dedup();
        let locked = tables.contains(&"locked".to_owned());
        self.batches.lock().push((probes.len(), tables));
        sleep(if locked { SECOND } else { ROUND_TRIP }).await;
        if self.stalls.swap(false, Relaxed) {
            budget.charge(ROUND_TRIP);
        }
        if locked { Err(ReadError::new(Cause::Locked, "it is locked")) } else { Ok(found) }
    }
}

struct Workload {
    store: Arc<Store>,
    /// Without one it has no probe.
    table: Option<&'static str>,
    cost: Duration,
    /// When each read began, and how far it was to count.
    reads: Mutex<Vec<(Instant, u64)>>,
    told: Mutex<Option<bool>>,
}

#[async_trait]
impl Subject for Workload {
    async fn read(&self, turn: &Turn) -> Option<bool> {
        self.reads.lock().push((Instant::now(), turn.count));
        sleep(ROUND_TRIP + self.cost).await;
        turn.budget.charge(self.cost);
        Some(*self.told.lock().insert(self.table.is_some_and(|table| self.store.with_jobs.lock().contains(&table))))
    }

    async fn probe(&self, _: &Budget) -> Result<Option<Probe>, ReadError> {
        Ok(self.table.map(|table| Probe::Postgres(postgres::Probe::of_table(table))))
    }

    fn confirm(&self, active: bool) {
        *self.told.lock() = Some(active);
    }
}

struct Trial {
    store: Arc<Store>,
    scheduler: Arc<Scheduler>,
}

impl Trial {
    fn new(wake: Duration) -> Self {
        let store = Arc::<Store>::default();
        Self { scheduler: Scheduler::new(Box::new(Arc::clone(&store)), wake, None), store }
    }

    fn add(&self, table: Option<&'static str>, millis: u64) -> (Arc<Workload>, Arc<Demands>) {
        let (store, cost) = (Arc::clone(&self.store), Duration::from_millis(millis));
        let workload = Arc::new(Workload { store, table, cost, reads: Mutex::default(), told: Mutex::default() });
        (Arc::clone(&workload), self.scheduler.add(workload))
    }

    fn streams(&self, count: usize, table: Option<&'static str>, millis: u64) -> Vec<(Arc<Workload>, Probing)> {
        (0..count).map(|_| self.add(table, millis)).map(|(workload, demands)| (workload, demands.probe())).collect()
    }
}

fn reads(streams: &[(Arc<Workload>, Probing)]) -> usize {
    streams.iter().map(|(workload, _)| workload.reads.lock().len()).sum()
}

#[tokio::test(start_paused = true)]
async fn calls_share_a_read_until_it_is_too_old_or_counted_too_little() {
    let (workload, demands) = Trial::new(SECOND).add(None, 1);
    join_all((0..50).map(|_| demands.fresh(SECOND, 0, Purpose::Call))).await;
    demands.fresh(SECOND, 0, Purpose::Call).await;
    demands.fresh(SECOND, 500_000, Purpose::Call).await;
    for _ in 0..2 {
        sleep(SECOND * 3).await;
        demands.fresh(SECOND, 0, Purpose::Call).await;
    }
    let counts: Vec<_> = workload.reads.lock().iter().map(|(_, count)| *count).collect();
    assert_eq!(counts, [0, 500_000, 500_000, 0], "the higher limit expires");
}

#[tokio::test(start_paused = true)]
async fn a_standing_demand_reads_until_it_is_withdrawn_or_dropped() {
    let trial = Trial::new(SECOND);
    let [(withdrawn, first), (dropped, second)] = [(); 2].map(|()| trial.add(None, 1));
    for demands in [&first, &second] {
        demands.every(Some((SECOND, Purpose::Tracking)));
    }
    sleep(SECOND * 19 / 2).await;
    first.every(None);
    drop(second);
    sleep(SECOND * 10).await;
    assert_eq!([withdrawn, dropped].map(|workload| workload.reads.lock().len()), [10, 10]);
}

#[tokio::test(start_paused = true)]
async fn idle_streams_share_one_probe_a_period_and_a_job_brings_one_reading() {
    let trial = Trial::new(SECOND / 2);
    let (idle, woken) = (trial.streams(2000, Some("a"), 1), trial.streams(1, Some("b"), 1));
    sleep(SECOND).await;
    trial.store.batches.lock().clear();
    sleep(SECOND * 10).await;
    assert_eq!(trial.store.batches.lock().iter().map(|(size, _)| *size).collect::<Vec<_>>(), [2001; 20]);
    assert!(idle.iter().all(|(workload, _)| *workload.told.lock() == Some(false)));

    trial.store.with_jobs.lock().push("b");
    sleep(SECOND / 2 + ROUND_TRIP * 3).await;
    assert_eq!(*woken[0].0.told.lock(), Some(true));
    sleep(SECOND * 10).await;
    assert_eq!((reads(&idle), reads(&woken)), (0, 1));

    drop((idle, woken));
    trial.store.batches.lock().clear();
    sleep(SECOND * 10).await;
    assert_eq!(trial.store.batches.lock().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_locked_table_delays_only_its_own_workloads() {
    let trial = Trial::new(SECOND / 2);
    let (locked, free) = (trial.streams(200, Some("locked"), 1), trial.streams(1, Some("free"), 1));
    sleep(SECOND * 60).await;
    let together = trial.store.batches.lock().iter().filter(|(_, tables)| tables.len() > 1).count();
    assert_eq!(together, 1);
    trial.store.with_jobs.lock().push("free");
    sleep(SECOND / 2 + ROUND_TRIP * 3).await;
    assert_eq!((*free[0].0.told.lock(), *locked[0].0.told.lock()), (Some(true), None));
}

#[tokio::test(start_paused = true)]
async fn one_slow_probe_does_not_send_a_stream_behind_the_costly() {
    let trial = Trial::new(SECOND / 2);
    let (_costly, cheap) = (trial.streams(400, None, 100), trial.streams(1, Some("a"), 1));
    sleep(SECOND * 10).await;
    trial.store.stalls.store(true, Relaxed);
    sleep(SECOND * 2).await;
    trial.store.with_jobs.lock().push("a");
    sleep(SECOND).await;
    assert_eq!(*cheap[0].0.told.lock(), Some(true));
}

#[tokio::test(start_paused = true)]
async fn costly_streams_keep_to_a_tenth_and_hold_up_neither_calls_nor_probes() {
    let trial = Trial::new(SECOND / 2);
    let (costly, cheap) = (trial.streams(400, None, 100), trial.streams(1, Some("a"), 1));
    sleep(SECOND * 100).await;
    assert!((100..=108).contains(&reads(&costly)), "{}", reads(&costly));

    // This one waits far back among the costly.
    let (_, demands) = trial.add(None, 100);
    let _stream = demands.probe();
    sleep(SECOND).await;
    assert!(timeout(SECOND / 5, demands.fresh(SECOND, 0, Purpose::Call)).await.is_ok());
    trial.store.with_jobs.lock().push("a");
    sleep(SECOND / 2 + ROUND_TRIP * 3).await;
    assert_eq!(*cheap[0].0.told.lock(), Some(true));
}

#[tokio::test(start_paused = true)]
async fn a_storm_of_notifications_brings_three_probes_a_second() {
    let trial = Trial::new(SECOND * 60);
    let (_, demands) = trial.add(Some("a"), 1);
    let _stream = demands.probe();
    for _ in 0..1000 {
        demands.notified();
        sleep(SECOND / 100).await;
    }
    assert!((30..=34).contains(&trial.store.batches.lock().len()));
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_panics_leaves_its_streams_informed() {
    let trial = Trial::new(SECOND / 2);
    trial.store.panics.store(true, Relaxed);
    trial.store.with_jobs.lock().push("a");
    let streams = trial.streams(3, Some("a"), 1);
    sleep(SECOND * 2).await;
    assert!(streams.iter().all(|(workload, _)| *workload.told.lock() == Some(true)));
}
