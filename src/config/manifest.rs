//! The external triggers in `ScaledObject`, `ScaledJob` and Container Apps YAML.

use serde_json::Value;

use super::{Keys, Metadata, Owner, Scaled};
use crate::{
    control::{MetricType, Platform, Policy, ScaleUp},
    model::{Problems, plural, quote, span},
};

/// A `maxWorkers` that leaves a formula the whole count.
pub const WHOLE_COUNT_WORKERS: u32 = 1_000_000;

/// No `Debug`: metadata may hold secrets.
#[allow(clippy::struct_excessive_bools, reason = "each is a field of the manifest")]
pub struct ManifestTrigger {
    /// Such as `ScaledObject worker, trigger 1`.
    pub label: String,
    pub namespace: Option<String>,
    pub name: String,
    /// As written: a `connectionFromEnv` still holds its variable's name.
    pub metadata: Metadata,
    /// What the platform would refuse, or could not call.
    pub problems: Problems,
    pub platform: Platform,
    platform_key: &'static str,
    owner: Owner,
    fallback_replicas: Option<i64>,
    strategy: String,
    polling_seconds: f64,
    /// The trigger's own, which KEDA does not send.
    metric_type: MetricType,
    push: bool,
    cached: bool,
    /// Whether it may be given certificates.
    authenticated: bool,
    in_formula: bool,
}

/// Documents of other kinds, and triggers of other types, are passed over.
pub fn external_triggers(documents: &[Value]) -> Vec<ManifestTrigger> {
    let mut triggers = Vec::new();
    for scaled in documents.iter().flat_map(Scaled::all_in) {
        for (index, (_, entry)) in scaled.triggers().enumerate() {
            let Some(trigger_type @ ("external" | "external-push")) = entry["type"].as_str() else { continue };
            let mut problems = Problems::default();
            let metadata = trigger_metadata(&entry["metadata"], scaled.is_in_kubernetes(), &mut problems);
            check_address(&metadata, &mut problems);
            let mut words =
                scaled.formula().into_iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
            triggers.push(ManifestTrigger {
                label: scaled.label(index),
                namespace: scaled.namespace().map(str::to_owned),
                name: scaled.name().to_owned(),
                metadata,
                problems,
                platform: scaled.platform(),
                platform_key: scaled.platform_key(),
                owner: scaled.owner,
                fallback_replicas: scaled.spec["fallback"]["replicas"].as_i64(),
                strategy: scaled.spec["scalingStrategy"]["strategy"].as_str().unwrap_or("default").to_owned(),
                polling_seconds: scaled.spec["pollingInterval"].as_f64().unwrap_or(30.0),
                metric_type: if entry["metricType"] == "Value" { MetricType::Value } else { MetricType::AverageValue },
                push: trigger_type == "external-push",
                cached: entry["useCachedMetrics"] == true,
                authenticated: !entry["authenticationRef"].is_null()
                    || entry["auth"].as_array().is_some_and(|all| !all.is_empty()),
                in_formula: words.any(|word| entry["name"] == word),
            });
        }
    }
    triggers
}

pub fn trigger_metadata(map: &Value, strings_only: bool, problems: &mut Problems) -> Metadata {
    let mut pairs = Vec::new();
    for (key, value) in map.as_object().into_iter().flatten() {
        let (text, is_string) = match value {
            // Kubernetes reads YAML 1.1, where a bare `off` is false; the loader does not tell us if it was quoted.
            Value::String(text) => (text.clone(), true),
            Value::Null => (String::new(), true),
            Value::Number(number) => (number.to_string(), !strings_only),
            Value::Bool(flag) => (flag.to_string(), !strings_only),
            _ => (String::new(), false),
        };
        if !is_string {
            problems.push(format!("{} is not a string, as metadata must be: put its value in quotes", quote(key)));
        }
        pairs.push((key.as_str(), text));
    }
    Keys::normalize(pairs)
}

fn check_address(metadata: &Metadata, problems: &mut Problems) {
    match metadata.get("scalerAddress") {
        None => problems.push("scalerAddress is missing: set it to jobweir's host:port"),
        Some(address) if address.starts_with("http://") || address.starts_with("https://") => {
            problems.push("scalerAddress has a scheme, which gRPC takes for part of the host: write host:port");
        }
        Some(_) => {}
    }
}

impl ManifestTrigger {
    /// Where the manifest and the workload's policy are each valid, and go wrong together.
    pub fn warnings(&self, policy: &Policy) -> Vec<String> {
        let by_value = policy.metric_type == MetricType::Value;
        let mut warnings = Vec::new();
        let mut warn = |applies: bool, warning: &str| warnings.extend(applies.then(|| warning.to_owned()));
        warn(
            self.enables_tls_in_vain(),
            "enableTLS makes KEDA call jobweir over TLS, not the store, and scalerAddress is a name that no public CA \
             signs: remove it, and give a private CA as caCert in a TriggerAuthentication",
        );
        warn(
            policy.wait.is_some() && policy.platform.kind != self.platform.kind,
            &format!(
                "targetWaitSeconds would plan for another platform, and jobs would start late: set platform to {}",
                self.platform_key
            ),
        );
        warn(
            policy.wait.is_some() && self.cached,
            "useCachedMetrics makes each answer up to a pollingInterval old, so jobs start later than \
             targetWaitSeconds: remove it",
        );
        match self.owner {
            Owner::ScaledObject => {
                let most = policy.max_workers.get();
                warn(
                    self.in_formula && most < WHOLE_COUNT_WORKERS,
                    &format!(
                        "scalingModifiers gets a metric that stops at what {most} workers take, not the whole count: \
                         set maxWorkers to \"{WHOLE_COUNT_WORKERS}\", and cap the fleet with maxReplicaCount"
                    ),
                );
                let (theirs, ours) = (self.metric_type, policy.metric_type);
                let mismatch = format!(
                    "the trigger's metricType is {theirs:?} and jobweir's is {ours:?}, which gives a wrong fleet: set \
                     the same on the trigger and in its metadata"
                );
                warn(theirs != ours && !self.in_formula, &mismatch);
                warn(
                    by_value && self.cached,
                    "useCachedMetrics serves a stale divisor under Value, which inflates the fleet: remove it",
                );
                warn(
                    self.fallback_replicas == Some(0),
                    "fallback.replicas is 0, so an outage of the store stops every worker: set 1 or more",
                );
                warn(
                    !policy.count_running && !self.in_formula,
                    "countRunning is false, so the HPA will stop workers that are busy: remove it",
                );
            }
            Owner::ScaledJob => {
                let strategy = &self.strategy;
                let counts_itself = strategy == "accurate" || strategy == "eager";
                warn(
                    counts_itself && policy.count_running,
                    &format!("the {strategy} strategy would count running jobs twice: set countRunning to \"false\""),
                );
                warn(
                    strategy == "default" && !policy.count_running,
                    "the default strategy subtracts running jobs, so the metric must hold them: remove countRunning",
                );
                warn(by_value, "a ScaledJob divides the metric by the target itself: remove metricType");
                warn(self.push, "a ScaledJob ignores pushes: write type external");
            }
            Owner::ContainerApp | Owner::ContainerAppJob => {
                warn(by_value, "Container Apps only has AverageValue: remove metricType");
            }
        }
        warnings
    }

    /// Where the object's limits keep the fleet from what its jobs need. The queue calls for `needed` workers, if it
    /// was read.
    pub fn limit_warnings(&self, policy: &Policy, needed: Option<f64>) -> Vec<String> {
        let (platform, mut warnings) = (self.platform, Vec::new());
        let [least, most] = [platform.min_replicas, platform.max_replicas].map(|count| f64::from(count.unwrap_or(0)));
        let limit = ["maxReplicaCount", "maxReplicaCount", "maxReplicas", "maxExecutions"][self.owner as usize];
        if let Some(needed) = needed.filter(|needed| *needed > most && !self.in_formula) {
            warnings
                .push(format!("{limit} is {most}, and the queue now calls for {}: raise it", plural(needed, "worker")));
        }
        let Some(wait) = policy.wait.map(|wait| wait.seconds.get()).filter(|_| self.owner == Owner::ScaledObject)
        else {
            return warnings;
        };
        let start = if policy.given.startup_seconds { policy.startup_seconds.get() } else { 0.0 };
        // An empty queue says nothing of its bursts, so a modest one is assumed.
        let (from, to) = (least.max(1.0), needed.unwrap_or(0.0).max(least + 10.0).min(most));
        let usual = Platform { scale_up: Some(ScaleUp::DEFAULT), ..platform }.ramp_seconds(from, to);
        let ramp = platform.ramp_seconds(from, to);
        if platform.scale_up.is_some() && to > from && ramp > usual && ramp + start >= wait {
            warnings.push(format!(
                "behavior.scaleUp takes {} to go from {from} to {to} replicas, so a burst cannot start within {}: \
                 remove its stabilization window, and allow larger steps",
                span(ramp),
                span(wait)
            ));
        }
        if least == 0.0 && !self.push && self.polling_seconds + start >= wait {
            warnings.push(format!(
                "at zero replicas KEDA looks only every {}, so the first job cannot start within {}: write type \
                 external-push, or lower pollingInterval",
                span(self.polling_seconds),
                span(wait)
            ));
        }
        if let Some(key) =
            policy.platform.scale_down_seconds.filter(|key| (key - platform.window_seconds()).abs() >= 1.0)
        {
            warnings.push(format!(
                "scaleDownSeconds is {key}, and the object's scale-down window is {}: make them the same",
                platform.window_seconds()
            ));
        }
        warnings
    }

    /// On its own, `enableTLS` trusts only public CAs. In a built-in Redis trigger it meant the store's TLS.
    fn enables_tls_in_vain(&self) -> bool {
        let is_set = |key| self.metadata.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let address = self.metadata.get("scalerAddress").map_or("", String::as_str);
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_end_matches('.');
        // Such as jobweir, jobweir.keda or jobweir.keda.svc.cluster.local.
        let in_cluster = host.matches('.').count() < 2 || matches!(host.rsplit('.').next(), Some("svc" | "local"));
        is_set("enableTLS") && !is_set("unsafeSsl") && !self.authenticated && in_cluster
    }
}
