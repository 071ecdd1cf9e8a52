//! `jobweir check`.

use std::{collections::BTreeMap, path::PathBuf};

use clap::{Args, builder::BoolishValueParser};

use super::{ConfigOptions, Failure, manifests, print};
use crate::{
    config::{Keys, ManifestTrigger, ScaleTarget, external_triggers, label, objects},
    engine::{
        catalog::{Caller, Error},
        service::{Service, Trigger},
    },
    model::plural,
};

#[derive(Args)]
#[allow(clippy::doc_markdown, reason = "these comments are the --help text")]
pub struct Options {
    #[command(flatten)]
    config: ConfigOptions,
    /// Validate only; connect to nothing
    #[arg(long, env = "JOBWEIR_OFFLINE", value_parser = BoolishValueParser::new())]
    offline: bool,
    /// Fail on warnings too
    #[arg(long, env = "JOBWEIR_STRICT", value_parser = BoolishValueParser::new())]
    strict: bool,
    /// The namespace of manifests that name none
    #[arg(long, env = "JOBWEIR_NAMESPACE", default_value = "default")]
    namespace: String,
    /// A manifest, as with explain
    #[arg(long, env = "JOBWEIR_FILE", value_name = "MANIFEST")]
    file: Vec<PathBuf>,
    /// ScaledObject, ScaledJob or Container Apps YAML; - is standard input
    #[arg(value_name = "MANIFEST")]
    manifests: Vec<PathBuf>,
}

/// What is wrong with one connection, workload or trigger.
#[derive(Default)]
struct Findings {
    errors: Vec<String>,
    warnings: Vec<String>,
    /// The workload's decision, if it was read.
    reason: Option<String>,
    needed: Option<f64>,
}

impl Findings {
    fn error(&mut self, error: Error) {
        self.errors.extend(format!("{:#}", error.into_problems()).lines().map(str::to_owned));
    }

    async fn read(&mut self, trigger: &Trigger) {
        match trigger.sample_thoroughly().await {
            Ok(status) => {
                (self.reason, self.needed) = (Some(status.reason()), Some(status.needed()));
                self.warnings.extend(status.warnings());
                self.warnings.extend(trigger.workload.advice(&status.reading).await);
            }
            Err(error) => self.error(error),
        }
    }
}

#[derive(Default)]
struct Totals {
    checked: u32,
    errors: u32,
    warnings: u32,
}

impl Totals {
    fn report(&mut self, subject: &str, findings: &Findings) -> Result<(), Failure> {
        self.checked += 1;
        self.errors += findings.errors.len() as u32;
        self.warnings += findings.warnings.len() as u32;
        if findings.errors.is_empty() {
            print(format_args!(
                "ok: {subject}{}",
                findings.reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"))
            ))?;
        }
        for (level, messages) in [("error", &findings.errors), ("warning", &findings.warnings)] {
            for message in messages {
                print(format_args!("{level}: {subject}: {message}"))?;
            }
        }
        Ok(())
    }
}

pub async fn run(options: Options) -> Result<(), Failure> {
    let service = options.config.service()?;
    let mut totals = Totals::default();
    let connections: Vec<_> = service.with_catalog(|catalog| catalog.connections().cloned().collect());
    for (connection, (name, store)) in connections.iter().zip(service.stores()) {
        let mut findings =
            Findings { warnings: connection.settings.endpoint.warnings().to_vec(), ..Findings::default() };
        if !options.offline {
            findings.errors.extend(store.ping().await.err().map(|error| error.to_string()));
        }
        totals.report(&format!("connection {name}"), &findings)?;
    }
    for name in service.names() {
        let trigger = service.trigger(Keys::normalize([("workload", &name)]), Caller::Operator)?;
        let mut findings = Findings::default();
        if !options.offline {
            findings.read(&trigger).await;
        }
        totals.report(&format!("workload {name}"), &findings)?;
    }
    let mut scalers = BTreeMap::<ScaleTarget, Vec<String>>::new();
    for path in options.file.iter().chain(&options.manifests) {
        let documents = manifests::read(path)?;
        for (_, object) in documents.iter().flat_map(objects) {
            // KEDA's own HPA is part of its ScaledObject.
            let is_kedas = object["metadata"]["labels"]["scaledobject.keda.sh/name"].is_string()
                && object["kind"] != "ScaledObject";
            if let Some(mut target) = ScaleTarget::of(object).filter(|_| !is_kedas) {
                target.namespace.get_or_insert_with(|| options.namespace.clone());
                scalers.entry(target).or_default().push(label(object));
            }
        }
        let triggers = external_triggers(&documents);
        if triggers.is_empty() {
            print(format_args!("skipped: {}: it has no trigger of type external or external-push", path.display()))?;
        }
        for trigger in triggers {
            let subject = format!("{}: {}", path.display(), trigger.label);
            totals.report(&subject, &check_trigger(&service, trigger, &options.namespace, options.offline).await)?;
        }
    }
    for (ScaleTarget { kind, name, .. }, all) in scalers.iter().filter(|(_, all)| all.len() > 1) {
        let warning =
            format!("{} would fight over its replicas: put all their triggers in one ScaledObject", all.join(" and "));
        totals.report(&format!("{kind} {name}"), &Findings { warnings: vec![warning], ..Findings::default() })?;
    }

    let summary = format!(
        "{} checked: {}, {}",
        totals.checked,
        plural(totals.errors, "error"),
        plural(totals.warnings, "warning")
    );
    if totals.checked == 0 {
        Err(Failure::input("nothing to check: give --config, --connection or a manifest with an external trigger"))
    } else if totals.errors > 0 || (options.strict && totals.warnings > 0) {
        Err(Failure::Runtime(summary))
    } else {
        Ok(print(summary)?)
    }
}

/// With the rights of a gRPC caller, since that is how it will arrive.
async fn check_trigger(service: &Service, mut written: ManifestTrigger, namespace: &str, offline: bool) -> Findings {
    let mut findings = Findings::default();
    findings.error(Error::Invalid(written.problems.clone()));
    if !manifests::resolve_connection(&mut written.metadata) {
        findings.warnings.push(
            "the variable that connectionFromEnv names is not set here, so the connection went unchecked".to_owned(),
        );
        match service.with_catalog(|catalog| catalog.inline_policy(written.metadata.clone())) {
            Ok(policy) => {
                findings.warnings.extend([written.warnings(&policy), written.limit_warnings(&policy, None)].concat());
            }
            Err(error) => findings.error(error),
        }
        return findings;
    }
    let caller = Caller::Trigger { namespace: written.namespace.as_deref().unwrap_or(namespace), name: &written.name };
    match service.trigger(written.metadata.clone(), caller) {
        Ok(trigger) => {
            findings.warnings.extend(written.warnings(&trigger.policy));
            *trigger.workload.feed.platform.lock() = Some(written.platform);
            if !offline {
                findings.read(&trigger).await;
            }
            findings.warnings.extend(written.limit_warnings(&trigger.policy, findings.needed));
        }
        Err(error) => findings.error(error),
    }
    findings
}
