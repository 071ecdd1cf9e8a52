//! The keys that every workload has, whatever its kind.

use std::time::Duration;

use secrecy::SecretString;

use super::Keys;
use crate::{
    control::{Given, KeepBusy, MetricType, Platform, PlatformKind, Policy, RateLimit, Use, WaitTarget},
    model::{Count, NonNegative, Positive, Target},
};

/// Keys with which a gRPC caller could reach beyond its own workload.
pub const CONFIG_ONLY: [&str; 3] = ["markBusyPods", "namespace", "podSelector"];

const LEAST_COUNT: u64 = 10_000;

/// What the common keys need to know of a queue kind.
#[derive(Clone, Copy, Debug, Default)]
pub struct KindTraits {
    pub default_target: Option<Count>,
    pub tells_ready_workers: bool,
    pub tells_busy_workers: bool,
    /// Whether its readings show how long jobs take.
    pub measures: bool,
}

#[derive(Clone, Debug)]
pub enum ConnectionRef {
    Unnamed,
    Named(String),
    Inline(SecretString),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadyWorkersFrom {
    Kubernetes,
    Queue,
}

/// Which notifications bring an open stream's next probe forward.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notify {
    /// Listen to the channels or keys that the kind knows.
    Default,
    Channel(String),
    Off,
}

/// The workers' pods.
#[derive(Clone, Debug)]
pub struct Pods {
    pub namespace: String,
    pub selector: String,
}

#[derive(Clone, Debug)]
pub struct WorkloadSettings {
    pub policy: Policy,
    pub connection: ConnectionRef,
    pub ready_workers_from: ReadyWorkersFrom,
    pub traits: KindTraits,
    pub max_stale: Duration,
    count_limit: Option<Count>,
    pub scan_limit: Option<Count>,
    pub pods: Option<Pods>,
    pub mark_busy_pods: bool,
    pub quotas: Vec<Use>,
    pub quota_weight: Positive,
    pub notify: Notify,
}

impl WorkloadSettings {
    /// Problems are left in `keys`, and a default stands in for each bad value.
    pub fn parse(keys: &mut Keys, traits: KindTraits) -> Self {
        let sources = [("kubernetes", ReadyWorkersFrom::Kubernetes), ("queue", ReadyWorkersFrom::Queue)];
        let max_stale = keys.parse("maxStaleSeconds").map_or(30.0, NonNegative::get);
        let settings = Self {
            policy: policy(keys, traits),
            connection: connection(keys),
            ready_workers_from: keys.choice("readyWorkersFrom", &sources).unwrap_or(ReadyWorkersFrom::Kubernetes),
            traits,
            max_stale: Duration::from_secs_f64(max_stale),
            count_limit: keys.parse("countLimit"),
            scan_limit: keys.parse("scanLimit"),
            pods: pods(keys),
            mark_busy_pods: mark_busy_pods(keys, traits),
            quotas: super::quota::uses(keys),
            quota_weight: keys.parse("quotaWeight").unwrap_or(Positive::of(1.0)),
            notify: notify(keys),
        };
        settings.check_ready_workers(keys, settings.policy.metric_type);
        settings
    }

    /// Reports a `Value` metric whose divisor could never be known.
    pub fn check_ready_workers(&self, keys: &mut Keys, metric_type: MetricType) {
        let from_queue = metric_type == MetricType::Value && self.ready_workers_from == ReadyWorkersFrom::Queue;
        if from_queue && !self.traits.tells_ready_workers {
            keys.problem("readyWorkersFrom is queue, but this kind cannot count ready workers: write kubernetes, or use metricType AverageValue");
        }
    }

    /// The pods that admission counts as its workers, if it does not ask the queue.
    pub fn counted_pods(&self) -> Option<&Pods> {
        self.policy.deadline?;
        self.pods.as_ref().filter(|_| self.ready_workers_from == ReadyWorkersFrom::Kubernetes)
    }

    /// Whether the metric is divided by the Ready pods. `policy` may differ from the workload's own in its metric type.
    pub fn divides_by_pods(&self, policy: &Policy) -> bool {
        policy.metric_type == MetricType::Value && self.ready_workers_from == ReadyWorkersFrom::Kubernetes
    }

    /// Where a count stops. `policy` may differ from the workload's own in its target.
    pub fn count_limit(&self, policy: &Policy) -> u64 {
        self.count_limit.map_or_else(|| policy.decisive_count().max(LEAST_COUNT), |limit| limit.get().into())
    }

    /// A wait target is read every few seconds and may need a million jobs counted, so past this many they are estimated.
    pub fn exact_count(&self) -> Option<u64> {
        (self.policy.wait.is_some() && self.policy.deadline.is_none() && self.count_limit.is_none())
            .then_some(LEAST_COUNT)
    }
}

pub fn metric_type(keys: &mut Keys) -> Option<MetricType> {
    keys.choice("metricType", &[("AverageValue", MetricType::AverageValue), ("Value", MetricType::Value)])
}

fn notify(keys: &mut Keys) -> Notify {
    match keys.text("notifyChannel") {
        None => Notify::Default,
        Some(text) if text.eq_ignore_ascii_case("none") => Notify::Off,
        Some(channel) => {
            if channel.len() > 63 {
                keys.reject("notifyChannel", &channel, "a Postgres channel of up to 63 bytes, or none");
            }
            Notify::Channel(channel)
        }
    }
}

fn pods(keys: &mut Keys) -> Option<Pods> {
    let (namespace, selector) = (keys.text("namespace"), keys.text("podSelector"));
    if keys.given("namespace") || keys.given("podSelector") {
        require_pods(keys);
    }
    Some(Pods { namespace: namespace?, selector: selector? })
}

fn require_pods(keys: &mut Keys) {
    keys.require("namespace", "the namespace of the workers' pods");
    keys.require("podSelector", "the labels of the workers' pods, as in app=worker");
}

fn mark_busy_pods(keys: &mut Keys, traits: KindTraits) -> bool {
    if keys.flag("markBusyPods") != Some(true) {
        return false;
    }
    if !keys.given("namespace") && !keys.given("podSelector") {
        require_pods(keys);
    }
    if !traits.tells_busy_workers {
        keys.problem("markBusyPods needs the names of busy workers, which this workload cannot tell: remove it, or on kind table set workerColumn");
    }
    true
}

fn connection(keys: &mut Keys) -> ConnectionRef {
    match (keys.text("connectionName"), keys.text("connectionFromEnv")) {
        (None, None) => ConnectionRef::Unnamed,
        (None, Some(text)) => ConnectionRef::Inline(text.into()),
        (Some(name), inline) => {
            if inline.is_some() {
                keys.problem("connectionName and connectionFromEnv are both set: keep one");
            }
            ConnectionRef::Named(name)
        }
    }
}

fn policy(keys: &mut Keys, traits: KindTraits) -> Policy {
    let default = Policy::default();
    let concurrency: Option<Count> = keys.parse("concurrency");
    let count_running = keys.flag("countRunning").unwrap_or(true);
    let platform = platform(keys);
    let wait = wait_target(keys, traits, count_running, platform.kind);
    let mut policy = Policy {
        wait,
        platform,
        target: keys
            .parse_aliased(&["targetPerWorker", "targetQueryValue", "listLength"])
            .or(concurrency.or(traits.default_target.filter(|_| wait.is_none())).map(Target::from))
            .unwrap_or(default.target),
        activation_threshold: keys
            .parse_aliased(&["activationThreshold", "activationTargetQueryValue", "activationListLength"])
            .unwrap_or(default.activation_threshold),
        metric_type: metric_type(keys).unwrap_or(default.metric_type),
        concurrency: concurrency.unwrap_or(default.concurrency),
        job_seconds: keys.parse("jobSeconds"),
        max_workers: keys.parse("maxWorkers").unwrap_or(default.max_workers),
        rate_limit: keys.parse("rateLimit"),
        cost_per_job: keys.parse("costPerJob").unwrap_or(default.cost_per_job),
        headroom: keys.parse("headroom").unwrap_or(default.headroom),
        keep_busy: keep_busy(keys, traits, count_running),
        count_running,
        startup_seconds: keys.parse("startupSeconds").unwrap_or(default.startup_seconds),
        deadline: None,
        given: Given {
            concurrency: keys.given("concurrency"),
            startup_seconds: keys.given("startupSeconds"),
            platform: keys.given("platform"),
        },
    };
    policy.deadline = super::deadline::parse(keys, &policy);
    if matches!(policy.rate_limit, Some(RateLimit::Declared(_))) {
        keys.require("jobSeconds", "the unthrottled seconds of one job, which turn rateLimit into workers");
    } else if keys.given("costPerJob") && !keys.given("rateLimit") {
        keys.problem("costPerJob has no effect without rateLimit: set that too, or remove it");
    }
    policy
}

fn platform(keys: &mut Keys) -> Platform {
    let kinds = [
        ("hpa", PlatformKind::Hpa),
        ("containerApps", PlatformKind::ContainerApps),
        ("scaledJob", PlatformKind::ScaledJob),
    ];
    Platform {
        kind: keys.choice("platform", &kinds).unwrap_or_default(),
        scale_down_seconds: keys.parse("scaleDownSeconds").map(NonNegative::get),
        ..Platform::default()
    }
}

fn wait_target(keys: &mut Keys, traits: KindTraits, count_running: bool, platform: PlatformKind) -> Option<WaitTarget> {
    let anticipates = keys.flag("anticipate").unwrap_or(true);
    let seconds = keys.parse("targetWaitSeconds")?;
    // Pods that exit after their jobs are not sized from the wait.
    let is_planned = platform != PlatformKind::ScaledJob;
    if is_planned && !count_running {
        keys.problem(
            "targetWaitSeconds sizes the whole fleet and countRunning false leaves running jobs out: remove one",
        );
    }
    if is_planned && !traits.measures {
        keys.require(
            "jobSeconds",
            "the seconds of one job, which targetWaitSeconds needs since this workload cannot measure them (kind \
             table can, with finishedAtColumn)",
        );
    }
    Some(WaitTarget { seconds, keeps_any_busy: keys.given("keepBusy"), anticipates })
}

fn keep_busy(keys: &mut Keys, traits: KindTraits, count_running: bool) -> KeepBusy {
    // YAML 1.1 tools, Helm among them, turn a bare `off` into `false`.
    let options =
        [("slots", KeepBusy::Slots), ("workers", KeepBusy::Workers), ("off", KeepBusy::Off), ("false", KeepBusy::Off)];
    let Some(chosen) = keys.choice("keepBusy", &options) else {
        let knows_slots = keys.given("concurrency") || keys.given("targetWaitSeconds");
        return if count_running && knows_slots { KeepBusy::Slots } else { KeepBusy::Off };
    };
    if chosen != KeepBusy::Off && !count_running {
        keys.problem("keepBusy puts running jobs in the metric and countRunning false leaves them out: remove one");
    }
    if chosen == KeepBusy::Workers && !traits.tells_busy_workers {
        keys.problem(
            "keepBusy is workers, but this workload cannot tell which workers hold jobs: use keepBusy slots, \
             or on kind table set workerColumn",
        );
    }
    chosen
}
