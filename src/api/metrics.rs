//! `/metrics`. A workload's series are made anew for each scrape, so they end when it expires.

use std::{collections::BTreeMap, fmt, sync::Arc};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, text},
    metrics::{MetricType, gauge::ConstGauge},
    registry::Registry,
};

use crate::{
    control::{
        Cause, Ceiling, Forecast, Policy,
        totals::{Counters, WAIT_BUCKETS},
    },
    engine::{
        meters::Meters,
        publish::{Admitted, FleetReport, HealthReport, Series, Status},
    },
    model::{Reading, unix_seconds},
};

/// One workload.
pub struct Row {
    name: Arc<str>,
    deadline_seconds: Option<f64>,
    target_wait_seconds: Option<f64>,
    admitted: Option<Admitted>,
    /// Its state and its cause, and the seconds for which the state has lasted.
    health: ([&'static str; 2], f64),
    read: Option<(Status, Forecast)>,
    counters: Counters,
}

/// A name, its help, and its value. What is unknown has no series.
type Gauge = (&'static str, &'static str, fn(&Status, &Forecast) -> Option<f64>);

const GAUGES: [Gauge; 21] = [
    ("backlog_jobs", "Ready, prefetched and running jobs", |status, _| Some(status.decision.backlog)),
    ("useful_backlog_jobs", "The backlog that more workers could fix", |status, _| {
        Some(status.decision.useful_backlog)
    }),
    ("oldest_ready_seconds", "Wait of the oldest ready job", |status, _| {
        let reading = &status.reading;
        reading.oldest_ready_seconds.or((reading.ready == 0.0).then_some(0.0))
    }),
    ("ready_workers", "Workers that the store shows as alive", |status, _| status.reading.ready_workers.map(f64::from)),
    ("busy_workers", "Workers that hold a job", |status, _| status.reading.busy_workers.map(f64::from)),
    ("desired_workers", "Workers that the metric asks for", |status, _| Some(status.decision.desired_workers.into())),
    ("active", "Whether the workload is active", |status, _| Some(status.decision.active.into())),
    ("saturated", "Whether a count is not exact", |status, _| Some(status.reading.saturated().into())),
    ("stale", "Whether the latest read failed", |status, _| Some(status.is_stale().into())),
    ("reading_age_seconds", "Age of the reading", |status, _| Some(status.age)),
    ("capacity_jobs_per_second", "What the workers and quotas allow", |_, forecast| forecast.capacity),
    ("estimated_wait_seconds", "How long a new job would wait", |_, forecast| forecast.wait_seconds),
    ("measured_job_seconds", "Mean time of a job", |status, _| status.estimate.measured_job_seconds()),
    ("measured_arrivals_per_second", "Jobs that become ready", |status, _| status.estimate.arrivals),
    ("measured_wait_p95_seconds", "The wait within which 95% of recent jobs started", |status, _| {
        Series::WaitP95.of(status)
    }),
    (
        "measured_oldest_wait_seconds",
        "Wait of the oldest waiting job, estimated where the store does not tell",
        |status, _| Series::OldestWait.of(status),
    ),
    ("measured_concurrency", "Jobs at once on one worker", |status, _| status.estimate.concurrency),
    ("measured_startup_seconds", "From a scale-up to its first job", |status, _| status.estimate.startup_seconds),
    ("replicas", "The replicas that the platform has set", |status, _| status.platform.replicas.map(f64::from)),
    ("max_replicas", "The most that it may set", |status, _| status.platform.max_replicas.map(f64::from)),
    ("bottleneck_elsewhere", "Whether more workers finished no more jobs", |_, forecast| {
        Some(forecast.has_bottleneck().into())
    }),
];

type Labels<'a> = Vec<(&'static str, &'a str)>;

pub fn encode(
    rows: Vec<Row>,
    fleets: BTreeMap<String, FleetReport>,
    meters: &Meters,
    config_valid: bool,
    refused: usize,
) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("jobweir");
    let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
    registry.register("workloads", "Live workloads", ConstGauge::new(rows.len() as f64));
    registry.register("refused_triggers", "Triggers that are being refused", ConstGauge::new(refused as f64));
    registry.register("tasks", "Asynchronous tasks that are alive", ConstGauge::new(tasks as f64));
    registry.register(
        "config_valid",
        "Whether the config file is the one in use",
        ConstGauge::new(f64::from(config_valid)),
    );
    registry.register_collector(Box::new(Workloads(rows)));
    if !fleets.is_empty() {
        registry.register_collector(Box::new(Fleets(fleets)));
    }
    meters.register(&mut registry);
    let mut text = String::new();
    text::encode(&mut text, &registry).map(|()| text)
}

struct Workloads(Vec<Row>);

impl fmt::Debug for Workloads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Workloads")
    }
}

impl Collector for Workloads {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let mut family = |kind, name, help, series: &dyn Fn(&Row) -> Vec<(Labels<'_>, f64)>| {
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for row in &self.0 {
                for (mut labels, value) in series(row) {
                    labels.insert(0, ("workload", &row.name));
                    let mut one = family.encode_family(&labels)?;
                    match kind {
                        MetricType::Counter => one.encode_counter::<Labels<'_>, _, f64>(&value, None)?,
                        _ => one.encode_gauge(&value)?,
                    }
                }
            }
            Ok(())
        };
        let (gauge, counter) = (MetricType::Gauge, MetricType::Counter);
        family(gauge, "readable", "Whether there is a usable reading", &|row| plain(Some(row.read.is_some().into())))?;
        family(gauge, "health", "The workload's state, and why it is late", &|row| {
            vec![(["state", "cause"].into_iter().zip(row.health.0).collect(), 1.0)]
        })?;
        family(gauge, "health_seconds", "How long it has been in that state", &|row| plain(Some(row.health.1)))?;
        family(gauge, "jobs", "Jobs by state", &|row| {
            row.statuses().flat_map(|status| jobs(&status.reading)).collect()
        })?;
        for (name, help, value) in GAUGES {
            family(gauge, name, help, &|row| {
                plain(row.read.as_ref().and_then(|(status, forecast)| value(status, forecast)))
            })?;
        }
        family(gauge, "ceiling_workers", "The lowest ceiling, and what sets it", &|row| {
            let ceilings = row.statuses().map(|status| &status.decision.ceiling);
            ceilings.map(|ceiling| (labels(ceiling), ceiling.workers.into())).collect()
        })?;
        family(gauge, "limited", "Whether that limit holds the fleet below what the queue asks for", &|row| {
            let limits = row.statuses().map(|status| (status.decision.limited_by.as_ref(), &status.decision.ceiling));
            limits.map(|(by, lowest)| (labels(by.unwrap_or(lowest)), by.is_some().into())).collect()
        })?;
        family(gauge, "deadline_seconds", "The workload's deadlineSeconds", &|row| plain(row.deadline_seconds))?;
        family(gauge, "target_wait_seconds", "The workload's targetWaitSeconds", &|row| {
            plain(row.target_wait_seconds)
        })?;
        family(counter, "admission_requests", "Answers of the admission route", &|row| {
            plain(row.admitted.map(|totals| totals.requests as f64))
        })?;
        family(counter, "admission_refusals", "Those that refused", &|row| {
            plain(row.admitted.map(|totals| totals.refusals as f64))
        })?;
        family(counter, "jobs_started", "Jobs that started, as inferred from the counts", &|row| {
            plain(Some(row.counters.started))
        })?;
        family(counter, "jobs_late", "Those that had waited past the wait target or the deadline", &|row| {
            plain(row.target_wait_seconds.or(row.deadline_seconds).map(|_| row.counters.late))
        })?;
        family(counter, "worker_seconds", "The replicas, summed over time", &|row| {
            plain(Some(row.counters.worker_seconds))
        })?;

        let help = "What started jobs had waited, as inferred from the counts";
        let mut waits = encoder.encode_descriptor("wait_seconds", help, None, MetricType::Histogram)?;
        for Row { name, counters, .. } in self.0.iter().filter(|row| row.counters.started > 0.0) {
            let (mut below, totals) = (0, counters.within.into_iter().chain([counters.started]));
            let buckets = WAIT_BUCKETS.into_iter().chain([f64::INFINITY]).zip(totals.map(|total| total.round() as u64));
            let buckets: Vec<_> = buckets
                .map(|(bound, total)| (bound, total.saturating_sub(std::mem::replace(&mut below, total))))
                .collect();
            waits.encode_family(&[("workload", &**name)])?.encode_histogram::<Labels<'_>>(
                counters.wait_seconds,
                below,
                &buckets,
                None,
            )?;
        }
        Ok(())
    }
}

impl Row {
    pub fn new(
        name: Arc<str>,
        policy: &Policy,
        admitted: Option<Admitted>,
        health: &HealthReport,
        status: Option<Status>,
        counters: Counters,
    ) -> Self {
        let read = status.map(|status| (status.forecast(), status)).map(|(forecast, status)| (status, forecast));
        Self {
            name,
            deadline_seconds: policy.deadline.map(|deadline| deadline.seconds.get()),
            target_wait_seconds: policy.wait.map(|wait| wait.seconds.get()),
            admitted,
            health: (
                [health.state.name(), health.cause.map_or("", Cause::name)],
                (unix_seconds() - health.since.0).floor(),
            ),
            read,
            counters,
        }
    }

    fn statuses(&self) -> impl Iterator<Item = &Status> {
        self.read.iter().map(|(status, _)| status)
    }
}

fn plain(value: Option<f64>) -> Vec<(Labels<'static>, f64)> {
    value.map(|value| (Vec::new(), value)).into_iter().collect()
}

fn jobs(reading: &Reading) -> impl Iterator<Item = (Labels<'_>, f64)> {
    reading.counts().into_iter().filter_map(|(state, count, _)| Some((vec![("state", state)], count?)))
}

fn labels(ceiling: &Ceiling) -> Labels<'_> {
    vec![("kind", ceiling.limit.kind()), ("name", &ceiling.name)]
}

#[derive(Debug)]
struct Fleets(BTreeMap<String, FleetReport>);

impl Collector for Fleets {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let mut family = encoder.encode_descriptor("fleet_vms", "VMs by state", None, MetricType::Gauge)?;
        for (name, fleet) in &self.0 {
            for (state, count) in &fleet.vms {
                family.encode_family(&[("fleet", name.as_str()), ("state", state)])?.encode_gauge(count)?;
            }
        }
        let mut family = encoder.encode_descriptor("fleet_wanted_vms", "VMs called for", None, MetricType::Gauge)?;
        for (name, wanted) in self.0.iter().filter_map(|(name, fleet)| Some((name, fleet.wanted?))) {
            family.encode_family(&[("fleet", name.as_str())])?.encode_gauge(&wanted)?;
        }
        let help = "Calls and operations on Azure that failed";
        let mut family = encoder.encode_descriptor("fleet_errors", help, None, MetricType::Counter)?;
        for (name, fleet) in &self.0 {
            let labels = [("fleet", name.as_str())];
            family.encode_family(&labels)?.encode_counter::<Vec<(&str, &str)>, _, f64>(&fleet.errors, None)?;
        }
        Ok(())
    }
}
