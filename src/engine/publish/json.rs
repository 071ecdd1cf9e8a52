//! The JSON of a decision, of a failure to reach one, and of admission's answer.

use serde::{Serialize, Serializer};

use crate::{
    control::{Allowance, Ceiling, Forecast, Line, MetricType},
    engine::{
        catalog::Error,
        publish::{HealthReport, Status, Verdict},
    },
    model::{Bound, Completed, Limit, Reading},
};

/// Whole numbers print as such, and the rest to thousandths.
#[derive(Clone, Copy, Debug)]
pub struct Number(pub f64);

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let rounded = (self.0 * 1000.0).round() / 1000.0;
        if rounded.fract() == 0.0 && rounded.abs() < 9e15 {
            serializer.serialize_i64(rounded as i64)
        } else {
            serializer.serialize_f64(rounded)
        }
    }
}

/// None of these types has a field that can fail to serialize.
fn line(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[allow(clippy::struct_excessive_bools, reason = "it is the interface")]
pub struct DecisionJson<'a> {
    /// In Unix seconds, where it is one of a series.
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<Number>,
    workload: &'a str,
    kind: &'a str,
    reading: ReadingJson,
    backlog: Number,
    ceiling: u32,
    useful_backlog: Number,
    target: Number,
    metric_type: &'static str,
    metric: Option<Number>,
    desired_workers: u32,
    active: bool,
    stale: bool,
    health: HealthReport,
    limited_by: Option<LimitJson<'a>>,
    ceilings: Vec<CeilingJson<'a>>,
    live: Vec<LiveJson<'a>>,
    more_workers_would_help: bool,
    learned: Option<LearnedJson>,
    measured: MeasuredJson,
    expected: Option<ExpectedJson>,
    platform: PlatformJson,
    idle_workers: Option<&'a [String]>,
    forecast: ForecastJson,
    reason: String,
    warnings: Vec<String>,
}

impl<'a> DecisionJson<'a> {
    pub fn new(status: &'a Status) -> Self {
        let (reading, decision, forecast) = (&status.reading, &status.decision, status.forecast());
        let (estimate, platform) = (status.estimate, status.platform);
        Self {
            at: None,
            workload: &status.name,
            kind: status.spec.kind,
            reading: ReadingJson::new(reading, status.ready_workers),
            backlog: Number(decision.backlog),
            ceiling: decision.ceiling.workers,
            useful_backlog: Number(decision.useful_backlog),
            target: Number(status.policy.target.get()),
            metric_type: match status.policy.metric_type {
                MetricType::AverageValue => "AverageValue",
                MetricType::Value => "Value",
            },
            metric: decision.metric(&status.policy, status.ready_workers).map(|metric| Number(metric.value)),
            desired_workers: decision.desired_workers,
            active: decision.active,
            stale: status.is_stale(),
            health: status.health(),
            limited_by: decision.limited_by.as_ref().map(LimitJson::new),
            ceilings: decision.ceilings.iter().map(CeilingJson::new).collect(),
            live: status.inputs().allowances.iter().filter_map(LiveJson::new).collect(),
            more_workers_would_help: decision.more_workers_would_help(status.inputs()),
            learned: status.learned.map(|learned| LearnedJson {
                jobs_per_second: Number(learned.jobs_per_second),
                job_seconds: Number(learned.job_seconds),
            }),
            measured: MeasuredJson {
                job_seconds: estimate.measured_job_seconds().map(Number),
                arrivals_per_second: estimate.arrivals.map(Number),
                wait_p95_seconds: estimate.wait_p95_seconds.map(Number),
                wait_p95_bound: estimate.wait_p95_seconds.map(|_| estimate.wait_bound()),
                concurrency: estimate.concurrency.map(Number),
                startup_seconds: estimate.startup_seconds.map(Number),
            },
            expected: estimate.expected.map(|burst| ExpectedJson {
                jobs: Number(burst.cohort.jobs.round()),
                at: Number(status.unix_time(burst.in_seconds).round()),
                period_seconds: Number(burst.period_seconds.round()),
            }),
            platform: PlatformJson {
                replicas: platform.replicas,
                min_replicas: platform.min_replicas,
                max_replicas: platform.max_replicas,
                scale_down_seconds: platform.scale_down_seconds.map(Number),
            },
            idle_workers: reading.idle_names.as_deref().filter(|_| !status.is_stale()),
            forecast: ForecastJson::new(&forecast),
            reason: status.reason(),
            warnings: status.warnings(),
        }
    }

    #[must_use]
    pub fn at(self, unix_seconds: f64) -> Self {
        Self { at: Some(Number(unix_seconds)), ..self }
    }

    /// Without the names of idle workers, which could be thousands.
    #[must_use]
    pub fn for_history(self, unix_seconds: f64) -> Self {
        Self { idle_workers: None, ..self.at(unix_seconds) }
    }

    pub fn line(&self) -> String {
        line(self)
    }

    pub fn pretty(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReadingJson {
    ready: Number,
    prefetched: Option<Number>,
    running: Option<Number>,
    deferred: Option<Number>,
    due_soon: Option<Number>,
    oldest_ready_seconds: Option<Number>,
    ready_workers: Option<u32>,
    busy_workers: Option<u32>,
    completed: Option<Number>,
    completed_window_seconds: Option<u32>,
    worked_seconds: Option<Number>,
    saturated: bool,
    unexamined: Number,
    bounds: BoundsJson,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct BoundsJson {
    ready: Bound,
    prefetched: Option<Bound>,
    running: Option<Bound>,
    deferred: Option<Bound>,
    due_soon: Option<Bound>,
    ready_workers: Option<Bound>,
    busy_workers: Option<Bound>,
}

impl ReadingJson {
    pub fn new(reading: &Reading, divisor: Option<u32>) -> Self {
        let (completed, window) = match reading.completed {
            Some(Completed::Total(count)) => (Some(count), None),
            Some(Completed::LastMinute(count)) => (Some(count), Some(60)),
            None => (None, None),
        };
        let (bounds, ready_workers) = (reading.bounds, divisor.or(reading.ready_workers));
        Self {
            ready: Number(reading.ready),
            prefetched: reading.prefetched.map(Number),
            running: reading.running.map(Number),
            deferred: reading.deferred.map(Number),
            due_soon: reading.due_soon.map(Number),
            oldest_ready_seconds: reading.oldest_ready_seconds.map(Number),
            ready_workers,
            busy_workers: reading.busy_workers,
            completed: completed.map(Number),
            completed_window_seconds: window,
            worked_seconds: reading.worked_seconds.map(Number),
            saturated: reading.saturated(),
            unexamined: Number(reading.unexamined),
            bounds: BoundsJson {
                ready: bounds.ready,
                prefetched: reading.prefetched.map(|_| bounds.prefetched),
                running: reading.running.map(|_| bounds.running),
                deferred: reading.deferred.map(|_| bounds.deferred),
                due_soon: reading.due_soon.map(|_| bounds.due_soon),
                ready_workers: ready_workers.map(|_| bounds.workers),
                busy_workers: reading.busy_workers.map(|_| bounds.workers),
            },
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct LiveJson<'a> {
    quota: &'a str,
    remaining: Option<Number>,
    throttled_seconds: Option<Number>,
}

impl<'a> LiveJson<'a> {
    /// `None` for a quota without live values.
    fn new(part: &'a Allowance) -> Option<Self> {
        part.remaining.or(part.throttled_seconds)?;
        Some(Self {
            quota: &part.name,
            remaining: part.remaining.map(Number),
            throttled_seconds: part.throttled_seconds.map(Number),
        })
    }
}

#[derive(Serialize)]
struct LimitJson<'a> {
    kind: &'static str,
    name: &'a str,
}

impl<'a> LimitJson<'a> {
    fn new(ceiling: &'a Ceiling) -> Self {
        Self { kind: ceiling.limit.kind(), name: &ceiling.name }
    }
}

#[derive(Serialize)]
struct CeilingJson<'a> {
    #[serde(flatten)]
    limit: LimitJson<'a>,
    /// A rate's is per minute, the period that people most often mean.
    share: Option<Number>,
    workers: u32,
}

impl<'a> CeilingJson<'a> {
    fn new(ceiling: &'a Ceiling) -> Self {
        let share = match ceiling.limit {
            Limit::Rate { per_second, .. } => Some(per_second * 60.0),
            Limit::InFlight { units, .. } | Limit::Budget { units, .. } => Some(units),
            Limit::MaxWorkers | Limit::Throttled { .. } | Limit::Bottleneck { .. } => None,
        };
        Self { limit: LimitJson::new(ceiling), share: share.map(Number), workers: ceiling.workers }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct LearnedJson {
    jobs_per_second: Number,
    job_seconds: Number,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MeasuredJson {
    job_seconds: Option<Number>,
    arrivals_per_second: Option<Number>,
    wait_p95_seconds: Option<Number>,
    wait_p95_bound: Option<Bound>,
    concurrency: Option<Number>,
    startup_seconds: Option<Number>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ExpectedJson {
    jobs: Number,
    at: Number,
    period_seconds: Number,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PlatformJson {
    replicas: Option<u32>,
    min_replicas: Option<u32>,
    max_replicas: Option<u32>,
    scale_down_seconds: Option<Number>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ForecastJson {
    arrivals_per_second: Option<Number>,
    completions_per_second: Option<Number>,
    measured_over_seconds: Option<Number>,
    capacity_per_second: Option<Number>,
    wait_seconds: Option<Number>,
    drains: Option<bool>,
    drain_seconds: Option<Number>,
    budget_gone_seconds: Option<Number>,
    bottleneck_elsewhere: bool,
    summary: String,
}

impl ForecastJson {
    /// JSON has no infinity, so "never" is a null time beside a false flag.
    fn new(forecast: &Forecast) -> Self {
        let finite = |seconds: Option<f64>| seconds.filter(|seconds| seconds.is_finite()).map(Number);
        Self {
            arrivals_per_second: forecast.estimate.arrivals.map(Number),
            completions_per_second: forecast.estimate.completions.map(Number),
            measured_over_seconds: forecast.estimate.rate_seconds.map(Number),
            capacity_per_second: forecast.capacity.map(Number),
            wait_seconds: finite(forecast.wait_seconds),
            drains: forecast.drain_seconds.map(f64::is_finite),
            drain_seconds: finite(forecast.drain_seconds),
            budget_gone_seconds: finite(forecast.budget_gone_seconds),
            bottleneck_elsewhere: forecast.has_bottleneck(),
            summary: forecast.summary(),
        }
    }
}

#[derive(Serialize)]
pub struct FailureJson<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    workload: Option<&'a str>,
    error: String,
    /// The cause, if a read failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    health: Option<HealthReport>,
}

impl<'a> FailureJson<'a> {
    pub fn new(workload: Option<&'a str>, at: Option<f64>, error: &Error) -> Self {
        let cause = if let Error::Unread(error) = error { Some(error.cause.name()) } else { None };
        Self { at: at.map(Number), workload, error: error.to_string(), cause, health: None }
    }

    #[must_use]
    pub fn with_health(self, health: HealthReport) -> Self {
        Self { health: Some(health), ..self }
    }

    pub fn line(&self) -> String {
        line(self)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VerdictJson<'a> {
    admit: bool,
    cause: &'static str,
    reason: &'a str,
    estimated_wait_seconds: Option<Number>,
    wait_budget_seconds: Number,
    retry_after_seconds: Option<u32>,
    waiting: Option<Number>,
    workers: Option<u32>,
    capacity_per_second: Option<Number>,
    stale: bool,
}

impl<'a> VerdictJson<'a> {
    pub fn new(Verdict { admission, deadline, line, stale }: &'a Verdict) -> Self {
        Self {
            admit: admission.admits(),
            cause: admission.cause.name(),
            reason: &admission.reason,
            estimated_wait_seconds: admission.wait_seconds.map(Number),
            wait_budget_seconds: Number(deadline.wait_budget()),
            retry_after_seconds: admission.retry_after_seconds,
            waiting: line.as_ref().map(|line| Number(line.waiting)),
            workers: line.as_ref().and_then(|line| line.workers),
            capacity_per_second: line.as_ref().and_then(Line::capacity).map(Number),
            stale: *stale,
        }
    }
}
