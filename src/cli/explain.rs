//! `jobweir explain`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use clap::{Args, builder::BoolishValueParser};
use futures_util::future::join_all;
use tokio::time::MissedTickBehavior;

use super::{ConfigOptions, Failure, key_values, manifests, print};
use crate::{
    cli::text::for_a_person,
    config::{Keys, Metadata},
    engine::{
        catalog::Caller,
        publish::{DecisionJson, FailureJson},
        service::{Service, Trigger},
    },
    model::unix_seconds,
};

const WATCH_PERIOD: Duration = Duration::from_secs(5);

#[allow(clippy::doc_markdown, reason = "these comments are the --help text")]
#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    config: ConfigOptions,
    #[command(flatten)]
    style: Style,
    /// A workload from the config
    #[arg(long, env = "JOBWEIR_WORKLOAD", value_name = "NAME")]
    workload: Option<String>,
    /// ScaledObject, ScaledJob or Container Apps YAML, whose external triggers to explain; - is standard input
    #[arg(long, env = "JOBWEIR_FILE", value_name = "MANIFEST", conflicts_with_all = ["workload", "keys"])]
    file: Option<PathBuf>,
    /// The namespace of a manifest that names none
    #[arg(long, env = "JOBWEIR_NAMESPACE", default_value = "default")]
    namespace: String,
    /// Trigger metadata, such as kind=table targetPerWorker=8
    #[arg(value_name = "KEY=VALUE")]
    keys: Vec<String>,
}

#[derive(Args, Clone, Copy)]
struct Style {
    /// Print the decision as JSON
    #[arg(long, env = "JOBWEIR_JSON", value_parser = BoolishValueParser::new())]
    json: bool,
    /// First watch the queue for this long, to measure the rates that the forecast needs
    #[arg(long, env = "JOBWEIR_SAMPLE_SECONDS", default_value_t = 0, value_name = "SECONDS")]
    sample_seconds: u16,
    /// Print a decision every 5 s until stopped, one a line. It scales nothing
    #[arg(long, env = "JOBWEIR_WATCH", value_parser = BoolishValueParser::new())]
    watch: bool,
}

pub async fn run(options: Options) -> Result<(), Failure> {
    let service = options.config.service()?;
    let subjects = if let Some(path) = &options.file {
        from_manifest(&service, path, &options.namespace)?
    } else {
        let trigger = service.trigger(metadata(&options.keys, options.workload.as_deref())?, Caller::Operator)?;
        vec![Subject { trigger, label: None, warnings: Vec::new() }]
    };
    if options.style.watch {
        return watch(&subjects, options.style).await;
    }
    for subject in subjects {
        explain(subject, options.style).await?;
    }
    Ok(())
}

pub struct Subject {
    pub trigger: Trigger,
    /// The trigger's place in a manifest.
    pub label: Option<String>,
    warnings: Vec<String>,
}

pub fn from_manifest(service: &Service, path: &Path, namespace: &str) -> Result<Vec<Subject>, Failure> {
    let triggers = crate::config::external_triggers(&manifests::read(path)?);
    if triggers.is_empty() {
        return Err(Failure::input(format!("{} has no trigger of type external or external-push", path.display())));
    }
    let mut subjects = Vec::new();
    for mut written in triggers {
        if !manifests::resolve_connection(&mut written.metadata) {
            return Err(Failure::input("connectionFromEnv names a variable that is not set here: set it"));
        }
        let mut trigger = service.trigger(written.metadata.clone(), Caller::Operator)?;
        trigger.scale(written.namespace.as_deref().unwrap_or(namespace), &written.name);
        *trigger.workload.feed.platform.lock() = Some(written.platform).filter(|_| !trigger.policy.given.platform);
        let mut warnings = written.warnings(&trigger.policy);
        warnings.extend(format!("{:#}", written.problems).lines().map(str::to_owned));
        subjects.push(Subject { trigger, label: Some(written.label), warnings });
    }
    Ok(subjects)
}

async fn explain(Subject { trigger, label, warnings }: Subject, style: Style) -> Result<(), Failure> {
    if let Some(label) = label.filter(|_| !style.json) {
        print(format_args!("{label}\n"))?;
    }
    trigger.sample_thoroughly().await?;
    for _ in 0..style.sample_seconds {
        tokio::time::sleep(Duration::from_secs(1)).await;
        trigger.sample().await?;
    }
    let mut status = trigger.measure().await?;
    status.metric()?;
    status.notes.extend(warnings);
    Ok(print(if style.json { DecisionJson::new(&status).pretty() } else { for_a_person(&status) })?)
}

/// Until it is stopped. A failed read is a line like any other.
async fn watch(subjects: &[Subject], style: Style) -> Result<(), Failure> {
    for Subject { trigger, label, .. } in subjects {
        trigger.workload.track_closely();
        if let Some(label) =
            label.as_ref().filter(|_| subjects.len() > 1 && &*trigger.workload.feed.name() == "command line")
        {
            trigger.workload.feed.rename(label.as_str().into());
        }
    }
    let mut ticks = tokio::time::interval(WATCH_PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        ticks.tick().await;
        let outcomes = join_all(subjects.iter().map(|subject| subject.trigger.status())).await;
        for (Subject { trigger, warnings, .. }, outcome) in subjects.iter().zip(outcomes) {
            let (at, name) = (unix_seconds(), trigger.workload.feed.name());
            let time = jiff::Timestamp::from_second(at as i64).unwrap_or_default();
            // A recording holds each reading once.
            let outcome =
                outcome.and_then(|mut status| status.failure.take().map_or(Ok(status), |error| Err(error.into())));
            print(match outcome {
                Ok(mut status) if style.json => {
                    status.notes.extend_from_slice(warnings);
                    DecisionJson::new(&status).at(at).line()
                }
                Err(error) if style.json => FailureJson::new(Some(&name), Some(at), &error)
                    .with_health(trigger.workload.feed.failed(&error))
                    .line(),
                Ok(status) => format!("{time} {name}: {}", status.reason()),
                Err(error) => format!("{time} {name}: {error}"),
            })?;
        }
    }
}

fn metadata(arguments: &[String], workload: Option<&str>) -> Result<Metadata, Failure> {
    let mut pairs = key_values(arguments)?;
    pairs.extend(workload.map(|name| ("workload", name)));
    if pairs.is_empty() {
        return Err(Failure::input(
            "nothing to explain: give --workload NAME, --file MANIFEST, or keys such as kind=table",
        ));
    }
    let mut metadata = Keys::normalize(pairs);
    // Where it names no variable, it is taken for the connection string itself.
    manifests::resolve_connection(&mut metadata);
    Ok(metadata)
}
