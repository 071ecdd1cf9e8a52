//! Which workloads a report is on, and what is known of their workers.

use std::{path::PathBuf, time::Duration};

use crate::{
    cli::{
        Failure, discover,
        discover::output::{arguments, for_a_shell},
        explain,
    },
    config::{Keys, Metadata},
    engine::{
        catalog::Caller,
        service::{Service, Trigger},
    },
    model::quote,
    sim::{Arrival, Scenario},
};

/// Those that describe the workers and the platform. Every other key names the queue.
const MODEL_KEYS: [&str; 22] = [
    "targetWaitSeconds",
    "concurrency",
    "startupSeconds",
    "coldStartSeconds",
    "jobSeconds",
    "anticipate",
    "maxWorkers",
    "rateLimit",
    "costPerJob",
    "platform",
    "minReplicas",
    "maxReplicas",
    "scaleDownSeconds",
    "scaleUpPods",
    "scaleUpPercent",
    "cooldownSeconds",
    "graceSeconds",
    "push",
    "builtInTarget",
    "prefetchMultiplier",
    "pauseSeconds",
    "hidden",
];
const SCAN_PATIENCE: Duration = Duration::from_mins(2);

pub struct Subject {
    pub name: String,
    pub trigger: Trigger,
    /// What names it to `explain`.
    arguments: String,
}

/// They are checked here, before a long read.
pub fn take_model_keys(keys: &mut Metadata) -> Result<Metadata, Failure> {
    let model: Metadata = keys.extract_if(.., |key, _| MODEL_KEYS.contains(&key.as_str())).collect();
    let job = Arrival { at: 0, seconds: Some(1.0), waited: None };
    Scenario::of_jobs(super::with_defaults(model.clone(), 10_000), &[job]).map_err(Failure::Input)?;
    Ok(model)
}

/// The one that `keys` name; or those of the manifests; or those of the config; or every queue that can be found.
pub async fn choose(
    service: &Service,
    keys: Metadata,
    manifests: &[PathBuf],
    failures: &mut Vec<String>,
) -> Result<Vec<Subject>, Failure> {
    let subject = |name: &str, keys, arguments: String| {
        Ok(Subject { name: name.to_owned(), trigger: service.trigger(keys, Caller::Operator)?, arguments })
    };
    if !keys.is_empty() {
        if let Some(key) = keys.keys().next().filter(|_| !manifests.is_empty()) {
            return Err(Failure::input(format!(
                "{} cannot stand beside --file, whose triggers name the queues",
                quote(key)
            )));
        }
        let name = ["workload", "queues", "table", "kind"].iter().find_map(|key| keys.get(*key));
        return Ok(vec![subject(name.map_or("command line", String::as_str), keys.clone(), "KEY=VALUE…".to_owned())?]);
    }
    if !manifests.is_empty() {
        let mut all = Vec::new();
        for path in manifests {
            all.extend(explain::from_manifest(service, path, "default")?.into_iter().map(|found| Subject {
                name: found.label.unwrap_or_default(),
                trigger: found.trigger,
                arguments: format!("--file {}", for_a_shell(&path.display().to_string())),
            }));
        }
        return Ok(all);
    }
    let named = |name: &String| {
        subject(name, Keys::normalize([("workload", name)]), format!("--workload {}", for_a_shell(name)))
    };
    if !service.names().is_empty() {
        return service.names().iter().map(named).collect();
    }
    if service.stores().is_empty() {
        return Err(Failure::input("there is nothing to report on: give --connection, --config or a recording"));
    }
    let survey = discover::survey(service, SCAN_PATIENCE).await;
    failures.extend(survey.failures);
    if !survey.complete || survey.queues.is_empty() && failures.is_empty() {
        failures.push(
            if survey.complete { "no queue was found" } else { "some queues may be missing" }.to_owned()
                + ": see jobweir discover",
        );
    }
    let found = |queue: &discover::Queue| {
        let is_unique = survey.queues.iter().filter(|other| other.name == queue.name).count() == 1;
        subject(
            &if is_unique { queue.name.clone() } else { arguments(queue) },
            Keys::normalize(queue.all_keys()),
            arguments(queue),
        )
    };
    survey.queues.iter().map(found).collect()
}

impl Subject {
    /// What its own keys and its manifest say, as keys of a scenario.
    pub fn keys(&self) -> Metadata {
        let policy = &self.trigger.policy;
        let platform = self.trigger.workload.feed.platform.lock().unwrap_or_default().or(policy.platform);
        let numbers = [
            ("targetWaitSeconds", policy.wait.map(|wait| wait.seconds.get())),
            ("concurrency", policy.given.concurrency.then(|| policy.concurrency.as_f64())),
            ("startupSeconds", policy.given.startup_seconds.then(|| policy.startup_seconds.get())),
            ("jobSeconds", policy.job_seconds.map(crate::model::Positive::get)),
            ("maxWorkers", Some(policy.max_workers.as_f64())),
            ("minReplicas", platform.min_replicas.map(|count| count.min(10_000).into())),
            ("maxReplicas", platform.max_replicas.map(|count| count.min(10_000).into())),
            ("scaleDownSeconds", platform.scale_down_seconds),
            ("scaleUpPods", platform.scale_up.map(|policy| policy.pods.ceil().min(1e4))),
            ("scaleUpPercent", platform.scale_up.map(|policy| (100.0 * (policy.factor - 1.0)).round().min(1e4))),
        ];
        let mut keys =
            Keys::normalize(numbers.into_iter().filter_map(|(key, number)| Some((key, number?.to_string()))));
        if platform.kind == crate::control::PlatformKind::ContainerApps {
            keys.insert("platform".to_owned(), "containerApps".to_owned());
        }
        keys
    }

    pub fn notes(&self) -> Option<String> {
        let has_quota =
            self.trigger.policy.rate_limit.is_some() || !self.trigger.workload.feed.spec.settings.quotas.is_empty();
        has_quota.then(|| "Its quota is left out: each job takes the time that it took, throttled or not.".to_owned())
    }

    pub fn keeps_nothing(&self) -> String {
        match self.trigger.workload.feed.spec.kind {
            "table" => "Set startedAtColumn and finishedAtColumn, if the table keeps finished jobs.".to_owned(),
            kind => format!("The kind {kind} keeps no times of finished jobs."),
        }
    }

    pub fn how_to_record(&self) -> String {
        format!(
            "To make a recording instead, run jobweir explain --watch --json {} > day.jsonl for a day, and then jobweir \
             report day.jsonl.",
            self.arguments
        )
    }
}
