//! The external triggers in `ScaledObject`, `ScaledJob` and Container Apps YAML.

use serde_json::Value;

use super::{Keys, Metadata, load_yaml};
use crate::{
    control::{MetricType, PlatformKind, Policy},
    model::{Problems, quote},
};

/// A `maxWorkers` that leaves a formula the whole count.
pub const WHOLE_COUNT_WORKERS: u32 = 1_000_000;

/// The object that a trigger belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Owner {
    ScaledObject { fallback_replicas: Option<i64>, formula: Option<String> },
    ScaledJob { strategy: String },
    ContainerApp,
    ContainerAppJob,
}

/// No `Debug`: metadata may hold secrets.
pub struct ManifestTrigger {
    /// Such as `ScaledObject worker, trigger 1`.
    pub label: String,
    pub namespace: Option<String>,
    pub name: String,
    /// As written: a `connectionFromEnv` still holds its variable's name.
    pub metadata: Metadata,
    /// What the platform would refuse, or could not call.
    pub problems: Problems,
    owner: Owner,
    /// The trigger's own, which KEDA does not send.
    metric_type: MetricType,
    push: bool,
    cached: bool,
    /// Whether it may be given certificates.
    authenticated: bool,
    /// By which a formula knows it.
    trigger_name: Option<String>,
}

/// Documents of other kinds, and triggers of other types, are passed over.
pub fn external_triggers(text: &str) -> Result<Vec<ManifestTrigger>, String> {
    let documents = load_yaml(text)?;
    let objects = documents
        .iter()
        .flat_map(|document| document["items"].as_array().map_or(std::slice::from_ref(document), Vec::as_slice));
    Ok(objects.flat_map(triggers_of).collect())
}

fn triggers_of(object: &Value) -> Vec<ManifestTrigger> {
    let spec = &object["spec"];
    let (kind, owner, entries) = match object["kind"].as_str() {
        Some(kind @ "ScaledObject") => (
            kind,
            Owner::ScaledObject {
                fallback_replicas: spec["fallback"]["replicas"].as_i64(),
                formula: spec["advanced"]["scalingModifiers"]["formula"].as_str().map(str::to_owned),
            },
            &spec["triggers"],
        ),
        Some(kind @ "ScaledJob") => {
            let strategy = spec["scalingStrategy"]["strategy"].as_str().unwrap_or("default").to_owned();
            (kind, Owner::ScaledJob { strategy }, &spec["triggers"])
        }
        _ => container_rules(object),
    };
    let is_kubernetes = matches!(owner, Owner::ScaledObject { .. } | Owner::ScaledJob { .. });
    let name = object["metadata"]["name"].as_str().or(object["name"].as_str()).unwrap_or("unnamed");

    let mut triggers = Vec::new();
    for (index, entry) in entries.as_array().into_iter().flatten().enumerate() {
        let entry = if owner == Owner::ContainerApp { &entry["custom"] } else { entry };
        let Some(trigger_type @ ("external" | "external-push")) = entry["type"].as_str() else { continue };
        let mut problems = Problems::default();
        let metadata = trigger_metadata(&entry["metadata"], is_kubernetes, &mut problems);
        check_address(&metadata, &mut problems);
        triggers.push(ManifestTrigger {
            label: format!("{kind} {name}, trigger {}", index + 1),
            namespace: object["metadata"]["namespace"].as_str().map(str::to_owned),
            name: name.to_owned(),
            metadata,
            problems,
            owner: owner.clone(),
            metric_type: if entry["metricType"].as_str() == Some("Value") {
                MetricType::Value
            } else {
                MetricType::AverageValue
            },
            push: trigger_type == "external-push",
            cached: entry["useCachedMetrics"].as_bool() == Some(true),
            authenticated: !entry["authenticationRef"].is_null()
                || entry["auth"].as_array().is_some_and(|all| !all.is_empty()),
            trigger_name: entry["name"].as_str().map(str::to_owned),
        });
    }
    triggers
}

/// From the whole app or job, or the part of it down to its rules.
fn container_rules(object: &Value) -> (&'static str, Owner, &Value) {
    let rules = |path: &[&'static str]| {
        &path.iter().fold(object, |at, key| if at[*key].is_null() { at } else { &at[*key] })["rules"]
    };
    let of_job = rules(&["properties", "configuration", "eventTriggerConfig", "scale"]);
    // A job's rules have no `custom` around their type.
    if of_job.as_array().is_some_and(|rules| rules.iter().any(|rule| rule["type"].as_str().is_some())) {
        ("Container Apps job", Owner::ContainerAppJob, of_job)
    } else {
        ("Container App", Owner::ContainerApp, rules(&["properties", "template", "scale"]))
    }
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
        let (kind, key) = match self.owner {
            Owner::ScaledObject { .. } => (PlatformKind::Hpa, "hpa"),
            Owner::ScaledJob { .. } | Owner::ContainerAppJob => (PlatformKind::ScaledJob, "scaledJob"),
            Owner::ContainerApp => (PlatformKind::ContainerApps, "containerApps"),
        };
        warn(
            policy.wait.is_some() && policy.platform.kind != kind,
            &format!(
                "targetWaitSeconds would plan for another platform, and jobs would start late: set platform to {key}"
            ),
        );
        warn(
            policy.wait.is_some() && self.cached,
            "useCachedMetrics makes each answer up to a pollingInterval old, so jobs start later than \
             targetWaitSeconds: remove it",
        );
        match &self.owner {
            Owner::ScaledObject { fallback_replicas, formula } => {
                let mut words = formula.iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
                let in_formula = words.any(|word| Some(word) == self.trigger_name.as_deref());
                let most = policy.max_workers.get();
                warn(
                    in_formula && most < WHOLE_COUNT_WORKERS,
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
                warn(theirs != ours, &mismatch);
                warn(
                    by_value && self.cached,
                    "useCachedMetrics serves a stale divisor under Value, which inflates the fleet: remove it",
                );
                warn(
                    *fallback_replicas == Some(0),
                    "fallback.replicas is 0, so an outage of the store stops every worker: set 1 or more",
                );
                warn(
                    !policy.count_running,
                    "countRunning is false, so the HPA will stop workers that are busy: remove it",
                );
            }
            Owner::ScaledJob { strategy } => {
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
