//! `jobweir report`: what jobs waited, and what each way of scaling would have cost.

mod appraisal;
mod chart;
mod html;
mod output;
mod subjects;
mod traffic;

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::atomic::Ordering::Relaxed,
};

use appraisal::Appraisal;
use clap::{Args, builder::BoolishValueParser};
use subjects::Subject;
use traffic::Traffic;

use super::{ConfigOptions, Failure, key_values, print, progress::with_progress, seconds, source_and_keys};
use crate::{
    config::{Keys, Metadata, read_file},
    model::{Positive, quote, redact, unix_seconds},
    sim::{LARGEST_TRACE, MOST_JOBS, Scenario, workloads_in},
    sources::queue::Record,
};

const DEFAULT_WAIT: &str = "60";
const LONGEST_DAYS: f64 = 31.0;

#[derive(Args)]
#[allow(clippy::doc_markdown, reason = "these comments are the --help text")]
pub struct Options {
    #[command(flatten)]
    config: ConfigOptions,
    /// How far back to read the finished jobs, up to 31d
    #[arg(long, env = "JOBWEIR_SINCE", default_value = "7d", value_name = "TIME", value_parser = seconds)]
    since: Positive,
    /// How long a job may wait to start, as targetWaitSeconds says. The default is the workload's own, or 60
    #[arg(long, env = "JOBWEIR_WAIT", value_name = "SECONDS", value_parser = seconds)]
    wait: Option<Positive>,
    /// Print the report as JSON
    #[arg(long, env = "JOBWEIR_JSON", value_parser = BoolishValueParser::new())]
    json: bool,
    /// Write the report as one page that needs no other file
    #[arg(long, env = "JOBWEIR_HTML", value_name = "FILE")]
    html: Option<PathBuf>,
    /// A workload from the config. The default is all of them, or else every queue that discover finds
    #[arg(long, env = "JOBWEIR_WORKLOAD", value_name = "NAME")]
    workload: Option<String>,
    /// ScaledObject or Container Apps YAML, whose external triggers to report on; - is standard input
    #[arg(long, env = "JOBWEIR_FILE", value_name = "MANIFEST", conflicts_with = "workload")]
    file: Vec<PathBuf>,
    /// A recording by explain --watch --json or a CSV of jobs, in place of a store; then keys that name a queue, such as
    /// kind=river, or describe its workers, such as concurrency=4 startupSeconds=30 minReplicas=1
    #[arg(value_name = "[RECORDING] [KEY=VALUE]")]
    arguments: Vec<String>,
}

#[derive(Default)]
struct Report {
    workloads: Vec<Appraisal>,
    /// Workloads with nothing to report on, each with the reason.
    skipped: Vec<(String, String)>,
    failures: Vec<String>,
}

pub async fn run(options: Options) -> Result<(), Failure> {
    if options.since.get() > LONGEST_DAYS * 86_400.0 {
        return Err(Failure::input(format!("--since is over {LONGEST_DAYS} days: write {LONGEST_DAYS}d or less")));
    }
    let (recording, keys) = source_and_keys(&options.arguments);
    let mut keys = Keys::normalize(key_values(keys)?);
    keys.extend(options.wait.map(|wait| ("targetWaitSeconds".to_owned(), wait.get().to_string())));
    let mut report = Report::default();
    if let Some(path) = recording {
        keys.extend(options.workload.map(|name| ("traceWorkload".to_owned(), name)));
        report.add_recording(path, keys).await?;
    } else {
        let (service, since) = (options.config.service()?, unix_seconds() - options.since.get());
        keys.extend(options.workload.map(|name| ("workload".to_owned(), name)));
        let model = subjects::take_model_keys(&mut keys)?;
        for subject in subjects::choose(&service, keys, &options.file, &mut report.failures).await? {
            report.add_store(subject, &model, since).await?;
        }
    }

    if report.workloads.is_empty() {
        report.failures.extend(report.skipped.iter().map(|(name, why)| format!("{}: {why}", quote(name))));
    } else if let Some(path) = &options.html {
        fs::write(path, html::page(&report).into_string())
            .map_err(|error| Failure::Runtime(format!("--html: cannot write {}: {error}", path.display())))?;
        writeln!(io::stderr(), "Wrote {}", path.display())?;
    }
    if options.json {
        print(output::json(&report))?;
    } else if !report.workloads.is_empty() {
        print(output::text(&report))?;
    }
    if report.failures.is_empty() { Ok(()) } else { Err(Failure::Runtime(report.failures.join("\n"))) }
}

/// What is assumed where no key says otherwise: KEDA's own limits, unless `most` workers were seen to be needed.
fn with_defaults(keys: Metadata, most: usize) -> Metadata {
    let most = most.clamp(100, 10_000).to_string();
    let defaults = [("targetWaitSeconds", DEFAULT_WAIT), ("minReplicas", "0"), ("maxReplicas", &most)];
    Keys::normalize(defaults).into_iter().chain(keys).collect()
}

impl Report {
    async fn add_recording(&mut self, path: &str, mut keys: Metadata) -> Result<(), Failure> {
        let text = read_file(Path::new(path), LARGEST_TRACE)
            .map_err(|problem| Failure::input(format!("{}: {problem}", redact(path))))?;
        let mut names: Vec<_> = match keys.remove("traceWorkload") {
            Some(name) => vec![Some(name)],
            None => workloads_in(&text).into_iter().map(Some).collect(),
        };
        names.extend(names.is_empty().then_some(None));
        keys.insert("trace".to_owned(), path.to_owned());
        for name in names {
            let mut keys = with_defaults(keys.clone(), 0);
            keys.extend(name.clone().map(|name| ("traceWorkload".to_owned(), name)));
            let scenario = Scenario::parse(keys, Vec::new(), Path::new("")).map_err(Failure::Input)?;
            let file = Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned();
            self.appraise(name.unwrap_or(file), scenario, None).await?;
        }
        Ok(())
    }

    async fn add_store(&mut self, subject: Subject, model: &Metadata, since: f64) -> Result<(), Failure> {
        let (name, mut record) = (subject.name.clone(), Record::new(since, MOST_JOBS));
        let count = record.progress.clone();
        let line = |seconds| format!("Reading {}: {seconds} s, {} finished jobs", quote(&name), count.load(Relaxed));
        let keys: Metadata = subject.keys().into_iter().chain(model.clone()).collect();
        let traffic = match with_progress(line, subject.trigger.read_finished(&mut record)).await {
            Ok(true) => Traffic::of(record, since, keys.get("jobSeconds").and_then(|text| text.parse().ok())),
            Ok(false) => Err(subject.keeps_nothing()),
            Err(error) => {
                self.failures.push(format!("{}: {error}", quote(&name)));
                return Ok(());
            }
        };
        match traffic {
            Ok(mut traffic) => {
                let slots = keys.get("concurrency").and_then(|text| text.parse().ok()).unwrap_or(1_usize).max(1);
                let keys = with_defaults(keys, 2 * traffic.most_running / slots);
                let scenario = Scenario::of_jobs(keys, &traffic.jobs).map_err(Failure::Input)?;
                traffic.reach.notes.extend(subject.notes());
                self.appraise(name, scenario, Some(traffic.reach)).await?;
            }
            Err(why) => self.skipped.push((name, format!("{why} {}", subject.how_to_record()))),
        }
        Ok(())
    }

    async fn appraise(
        &mut self,
        name: String,
        scenario: Scenario,
        reach: Option<traffic::Reach>,
    ) -> Result<(), Failure> {
        let shown = quote(&name);
        let work = tokio::task::spawn_blocking(move || Appraisal::new(name, &scenario, reach));
        let appraisal = with_progress(|seconds| format!("Simulating {shown}: {seconds} s"), work).await;
        self.workloads.push(appraisal.map_err(Failure::runtime)?);
        Ok(())
    }
}
