//! What to simulate, from flat keys. Under `workloads`, each entry adds to or replaces the top-level ones.

use std::{path::Path, sync::Arc};

use super::{
    Millis, Scaler, World,
    arrivals::{Arrival, LONGEST},
    fleet::{Fleet, Job},
    incidents::Incidents,
    jobs,
    jobs::Traffic,
    millis,
    provider::{Limiter, Provider},
    seconds,
    view::View,
    worker::{OnRefusal, Workers},
};
use crate::{
    config::{Keys, KindTraits, Metadata, WorkloadSettings},
    control::{Behavior, Platform, PlatformKind, RateLimit, ScaleUp, Use},
    model::{Count, NonNegative, Positive, Problems, Rate},
};

pub const BUILT_IN: [(&str, &str); 6] = [
    ("quota", include_str!("scenarios/quota.yaml")),
    ("burst", include_str!("scenarios/burst.yaml")),
    ("shared", include_str!("scenarios/shared.yaml")),
    ("learned", include_str!("scenarios/learned.yaml")),
    ("wait", include_str!("scenarios/wait.yaml")),
    ("dependency", include_str!("scenarios/dependency.yaml")),
];

/// KEDA's default for a Redis list.
const LIST_LENGTH: f64 = 5.0;
/// How often the platform `local` stops a worker.
const LOCAL_STOP_SECONDS: f64 = 20.0;
/// The one provider and platform are set at the top only.
const WORLD_KEYS: [&str; 9] = [
    "version",
    "platform",
    "provider",
    "providerRate",
    "providerLiftedAt",
    "strayRefusalAt",
    "live",
    "restartAt",
    "savedState",
];
/// Workload keys that describe a store or a cluster, which the model does not have.
const NOT_MODELLED: [&str; 13] = [
    "deadlineSeconds",
    "reserveSeconds",
    "whenUnknown",
    "connectionName",
    "connectionFromEnv",
    "readyWorkersFrom",
    "maxStaleSeconds",
    "countLimit",
    "scanLimit",
    "markBusyPods",
    "namespace",
    "podSelector",
    "quotas",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HandSet {
    /// What the provider's whole rate can use.
    ByRate,
    Workers(u32),
    /// Searched for, with hindsight.
    Best,
}

#[derive(Clone)]
pub struct Scenario {
    platform: PlatformKind,
    pub(super) provider: Provider,
    pub(super) provider_rate: Option<Rate>,
    /// What jobweir is told; all workloads share it.
    pub quota: Option<RateLimit>,
    /// Whether workers publish `remaining`. Throttles are published for this and for `auto`.
    pub(super) live: bool,
    /// When jobweir restarts, and whether it then has its saved state.
    pub(super) restarts: Vec<Millis>,
    pub(super) saves_state: bool,
    pub loads: Vec<Load>,
}

#[derive(Clone)]
pub struct Load {
    pub name: String,
    pub settings: WorkloadSettings,
    pub(super) jobs: Arc<[Job]>,
    /// The p95 of what the jobs really waited, where their source tells.
    pub observed_wait: Option<f64>,
    /// What the reader of the results should know of the jobs.
    pub notes: Vec<String>,
    pub(super) workers: Workers,
    incidents: Incidents,
    pub(super) view: View,
    /// As it really is. jobweir is told only what the keys and the view show.
    pub(super) platform: Platform,
    cooldown: Millis,
    /// Whether jobweir wakes a fleet from zero at once, rather than at KEDA's next poll.
    pushes: bool,
    pub min_replicas: u32,
    pub max_replicas: u32,
    pub(super) hand_set: HandSet,
    pub(super) age_target: Positive,
    /// The length that KEDA's own trigger is given for each worker.
    pub built_in_target: Positive,
}

impl Scenario {
    /// `folder` is where a `trace` is looked for.
    pub fn parse(top: Metadata, workloads: Vec<(String, Metadata)>, folder: &Path) -> Result<Self, Problems> {
        Self::read(top, workloads, jobs::Source::Keys(folder))
    }

    /// `jobs` are in order.
    pub fn of_jobs(keys: Metadata, jobs: &[Arrival]) -> Result<Self, Problems> {
        Self::read(keys, Vec::new(), jobs::Source::Given(jobs))
    }

    fn read(mut top: Metadata, workloads: Vec<(String, Metadata)>, source: jobs::Source<'_>) -> Result<Self, Problems> {
        let mut keys =
            Keys::new(top.extract_if(.., |key, _| WORLD_KEYS.contains(&key.as_str()) || key == "rateLimit").collect());
        keys.choice("version", &[("1", ())]);
        let platforms = [
            ("hpa", PlatformKind::Hpa),
            ("containerApps", PlatformKind::ContainerApps),
            ("local", PlatformKind::Direct),
        ];
        let quota = keys.parse("rateLimit");
        let provider_rate =
            keys.parse("providerRate").or(if let Some(RateLimit::Declared(rate)) = quota { Some(rate) } else { None });
        let mut scenario = Self {
            platform: keys.choice("platform", &platforms).unwrap_or_default(),
            provider: provider(&mut keys, provider_rate),
            provider_rate,
            quota,
            live: keys.flag("live").unwrap_or(false),
            restarts: restarts(&mut keys),
            saves_state: keys.flag("savedState") == Some(true),
            loads: Vec::new(),
        };
        let mut problems = keys.finish();

        let several = !workloads.is_empty();
        for (name, own) in if several { workloads } else { vec![("main".to_owned(), Metadata::new())] } {
            let mut keys = Keys::new(top.clone().into_iter().chain(own).collect());
            if matches!(quota, Some(RateLimit::Declared(_))) {
                keys.require("jobSeconds", "the unthrottled seconds of one job");
            }
            let load = Load::parse(name, &scenario, &mut keys, source);
            if provider_rate.is_some_and(|rate| rate.amount().get() < load.workers.cost) {
                keys.problem("costPerJob is more than the provider allows in a period, so no job could run: lower it");
            }
            if several {
                problems.nest(&format!("workloads.{}", load.name), keys.finish());
            } else {
                problems.extend(keys.finish());
            }
            scenario.loads.push(load);
        }
        problems.or(scenario)
    }

    pub fn has_wait_target(&self) -> bool {
        self.loads.iter().any(|load| load.workers.wait.is_some())
    }

    /// The same traffic under another wait target.
    #[must_use]
    pub fn with_wait(&self, wait: Positive) -> Self {
        let mut other = self.clone();
        for load in &mut other.loads {
            load.workers.wait = Some(millis(wait.get()).min(LONGEST));
            load.settings.policy.wait.iter_mut().for_each(|target| target.seconds = wait);
        }
        other
    }

    /// The same traffic under the scaling that `discover --wait` prints.
    #[must_use]
    pub fn recommended(&self) -> Self {
        let mut other = self.clone();
        for load in &mut other.loads {
            let window = Some(Behavior::SHORT_WINDOW_SECONDS.into());
            let scale_up = Some(growth(Behavior::FAST_PODS, Behavior::FAST_PERCENT));
            load.platform = Platform { scale_down_seconds: window, scale_up, ..load.platform };
            (load.cooldown, load.pushes) = (millis(Behavior::SHORT_COOLDOWN_SECONDS.into()), true);
        }
        other
    }

    pub fn world(&self) -> World {
        let fleet =
            |load: &Load| Fleet::new(Arc::clone(&load.jobs), load.workers, load.incidents.clone(), load.min_replicas);
        World { now: 0, fleets: self.loads.iter().map(fleet).collect(), provider: self.provider.clone() }
    }

    pub(super) fn poll_period(&self) -> Millis {
        millis(Platform { kind: self.platform, ..Platform::default() }.sync_seconds())
    }
}

fn restarts(keys: &mut Keys) -> Vec<Millis> {
    let texts = keys.list("restartAt");
    let time = |text: &String| {
        let seconds = text.parse().map_err(|_| keys.reject("restartAt", text, "seconds, such as 600, 1500"));
        seconds.ok().map(|seconds: NonNegative| millis(seconds.get()))
    };
    texts.iter().filter_map(time).collect()
}

pub(super) fn time(keys: &mut Keys, key: &'static str) -> Option<Millis> {
    keys.parse(key).map(|seconds: NonNegative| millis(seconds.get()))
}

fn provider(keys: &mut Keys, rate: Option<Rate>) -> Provider {
    let limiters =
        [("fixedWindow", Limiter::FixedWindow), ("tokenBucket", Limiter::TokenBucket), ("none", Limiter::None)];
    let limiter = keys.choice("provider", &limiters);
    if rate.is_none() && limiter.is_some_and(|limiter| limiter != Limiter::None) {
        keys.require("providerRate", "the provider's true limit, such as 200/min");
    }
    let mut provider = match rate {
        Some(rate) => {
            Provider::new(limiter.unwrap_or(Limiter::FixedWindow), rate.amount().get(), millis(rate.period().get()))
        }
        None => Provider::new(Limiter::None, 0.0, 1),
    };
    provider.lifted_at = time(keys, "providerLiftedAt");
    provider.stray_at = time(keys, "strayRefusalAt");
    provider
}

impl Load {
    pub(super) fn scaler(&self, can_push: bool) -> Scaler {
        let mut scaler = Scaler::new(self.platform);
        (scaler.cooldown, scaler.is_pushed) = (self.cooldown, self.pushes && can_push);
        scaler
    }

    pub fn cold_start(&self) -> Millis {
        self.workers.cold_start
    }

    pub fn job_count(&self) -> usize {
        self.jobs.len()
    }

    /// The seconds that all its jobs take.
    pub fn work_seconds(&self) -> f64 {
        seconds(self.jobs.iter().map(|job| job.takes).sum())
    }

    /// From the first arrival to the last.
    pub fn span_seconds(&self) -> f64 {
        self.jobs.first().zip(self.jobs.last()).map_or(0.0, |(first, last)| seconds(last.arrives - first.arrives))
    }

    pub fn window_seconds(&self) -> f64 {
        self.platform.window_seconds()
    }

    fn parse(name: String, scenario: &Scenario, keys: &mut Keys, source: jobs::Source<'_>) -> Self {
        keys.suggest(&WORLD_KEYS);
        for key in NOT_MODELLED
            .iter()
            .chain(&WORLD_KEYS)
            .chain(&["rateLimit"])
            .filter(|key| keys.given(key))
            .collect::<Vec<_>>()
        {
            keys.discard(key);
            let mend = if NOT_MODELLED.contains(key) {
                "it has no meaning in a simulation, so remove it"
            } else {
                "set it at the top"
            };
            keys.problem(format!("{key}: {mend}"));
        }
        let cost = keys.parse("costPerJob").unwrap_or(Positive::of(1.0));
        // The provider charges it even where jobweir is told of no rateLimit.
        keys.discard("costPerJob");
        let traits =
            KindTraits { tells_ready_workers: true, tells_busy_workers: true, measures: true, ..KindTraits::default() };
        let mut settings = WorkloadSettings::parse(keys, traits);
        settings.quotas = vec![Use { quota: "provider".into(), cost }];

        let wait = settings.policy.wait.map(|wait| millis(wait.seconds.get()).min(LONGEST));
        // Under a wait target, the start that jobweir is told and the true one each default to the other.
        let told =
            (wait.is_some() && keys.given("startupSeconds")).then(|| millis(settings.policy.startup_seconds.get()));
        let cold_start = time(keys, "coldStartSeconds").or(told).unwrap_or(20_000);
        if wait.is_some() && told.is_none() {
            settings.policy.startup_seconds = NonNegative::of(seconds(cold_start));
        }
        let refusals = [("wait", OnRefusal::Wait), ("defer", OnRefusal::Defer), ("pause", OnRefusal::Pause)];
        let slots = keys.parse("trueConcurrency").unwrap_or(settings.policy.concurrency).get();
        let workers = Workers {
            slots,
            prefetch: replicas(keys, "prefetchMultiplier", 0).saturating_mul(slots).min(1_000_000),
            pause: time(keys, "pauseSeconds").unwrap_or(0).min(LONGEST),
            cold_start,
            grace: time(keys, "graceSeconds").map(|grace| grace.clamp(1, LONGEST)),
            wait,
            cost: cost.get(),
            on_refusal: keys.choice("onRefusal", &refusals).unwrap_or(OnRefusal::Wait),
        };
        let (min_replicas, max_replicas) = (replicas(keys, "minReplicas", 1), replicas(keys, "maxReplicas", 50));
        if max_replicas < min_replicas.max(1) {
            keys.problem("maxReplicas is 0 or below minReplicas: raise it");
        }
        let hand_set = match keys.text("handSetMax") {
            None => HandSet::ByRate,
            Some(text) if text.eq_ignore_ascii_case("best") => HandSet::Best,
            Some(text) => text.parse::<Count>().map_or_else(
                |_| {
                    keys.reject("handSetMax", &text, "a number of workers, or best");
                    HandSet::ByRate
                },
                |count| HandSet::Workers(count.get()),
            ),
        };
        let Traffic { jobs, observed_wait, notes } = jobs::parse(keys, &settings.policy, scenario.loads.len(), source);
        let age_target = keys.parse("ageTargetSeconds").unwrap_or(Positive::of(5.0));
        let incidents = keys.text("incidents").and_then(|text| {
            Incidents::parse(&text).map_err(|expected| keys.reject("incidents", &text, expected)).ok()
        });
        let declared = &mut settings.policy.platform;
        declared.kind = scenario.platform;
        if declared.kind == PlatformKind::Direct {
            declared.scale_down_seconds.get_or_insert(LOCAL_STOP_SECONDS);
        }
        let platform = Platform {
            scale_up: scale_up(keys),
            min_replicas: Some(min_replicas),
            max_replicas: Some(max_replicas),
            scale_down_seconds: time(keys, "trueScaleDownSeconds").map(seconds).or(declared.scale_down_seconds),
            ..*declared
        };
        let (incidents, view) = (incidents.unwrap_or_default(), View::parse(keys));
        Self {
            name,
            settings,
            jobs: jobs.into(),
            observed_wait,
            notes,
            workers,
            incidents,
            view,
            platform,
            cooldown: time(keys, "cooldownSeconds").unwrap_or(super::platform::COOLDOWN),
            pushes: keys.flag("push") == Some(true),
            min_replicas,
            max_replicas,
            hand_set,
            age_target,
            built_in_target: keys.parse("builtInTarget").unwrap_or(Positive::of(LIST_LENGTH)),
        }
    }
}

/// The policies of an HPA's `scaleUp`, each for 15 s.
fn scale_up(keys: &mut Keys) -> Option<ScaleUp> {
    let (pods, percent) = (replicas(keys, "scaleUpPods", 4), replicas(keys, "scaleUpPercent", 100));
    (keys.given("scaleUpPods") || keys.given("scaleUpPercent")).then(|| growth(pods, percent))
}

fn growth(pods: u32, percent: u32) -> ScaleUp {
    ScaleUp { factor: 1.0 + f64::from(percent) / 100.0, pods: pods.into(), delay_seconds: 0.0 }
}

fn replicas(keys: &mut Keys, key: &'static str, default: u32) -> u32 {
    let Some(text) = keys.text(key) else { return default };
    text.parse().ok().filter(|count| *count <= 10_000).unwrap_or_else(|| {
        keys.reject(key, &text, "a whole number from 0 to 10000");
        default
    })
}
