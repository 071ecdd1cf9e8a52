//! `jobweir replay`.

use std::{
    io::{self, BufRead, Read},
    sync::Arc,
};

use clap::Args;

use super::{Failure, key_values, logging, print, startup::StateOption};
use crate::{
    config::{Keys, KindTraits, Recorded, WorkloadSettings, decoded},
    control::{
        Platform,
        state::{Context, State, Workers},
        totals::Unsaved,
    },
    engine::{
        catalog::{Error, Spec},
        publish::{DecisionJson, FailureJson, Status, StatusContext},
        saved::{Saved, Snapshot},
    },
    platforms::kubernetes::Kubernetes,
    sources::queue::Kind,
};

/// Seconds by which a clock may step back, or within which two workloads' lines belong to one round.
const SAME_TIME: f64 = 1.0;

const SAVE_SECONDS: f64 = 60.0;
const LONGEST_LINE: u64 = 1 << 20;

#[derive(Args)]
#[allow(clippy::doc_markdown, reason = "these comments are the --help text")]
pub struct Options {
    #[command(flatten)]
    state: StateOption,
    /// The keys to decide by, such as targetWaitSeconds=60 concurrency=4
    #[arg(value_name = "KEY=VALUE")]
    keys: Vec<String>,
}

/// The recording's clock stands in for the real one, in the saved state too.
struct Replay {
    spec: Arc<Spec>,
    state: State,
    saved: Saved,
    unsaved: Unsaved,
    cluster: Arc<Kubernetes>,
    /// The time of the last line, and of the last save.
    now: Option<f64>,
    saved_at: f64,
}

pub async fn run(options: Options) -> Result<(), Failure> {
    let spec = Arc::new(Spec::without_store("replay", settings(&options.keys)?));
    let (state, saved, unsaved, cluster) = Default::default();
    let mut replay = Replay { spec, state, saved, unsaved, cluster, now: None, saved_at: 0.0 };
    logging::warnings_only();
    replay.saved.keep_in(options.state.state);
    let outcome = read(&mut replay).await;
    replay.save().await;
    outcome
}

impl Replay {
    async fn move_to(&mut self, at: f64) {
        if self.now.is_none() {
            self.saved.load(&self.cluster, at).await;
            let memory = self.saved.entry(&self.spec.queue_id).and_then(|entry| entry.memory);
            memory.inspect(|memory| self.state.recall(memory, at, 0.0));
            self.saved_at = at;
        } else if at - self.saved_at >= SAVE_SECONDS {
            self.save().await;
        }
        self.now = Some(at);
    }

    async fn save(&mut self) {
        let Some(now) = self.now.filter(|_| self.saved.is_kept()) else { return };
        let (Spec { queue_id, settings, .. }, unsaved) = (&*self.spec, &self.unsaved);
        let memory = self.state.remember(&settings.policy, 0.0);
        let add = |state: &mut Snapshot| {
            let entry = state.workloads.entry(queue_id.clone()).or_default();
            entry.remember(memory.as_ref());
            entry.days.add(unsaved, settings.policy.longest_wait());
        };
        self.saved.save(&self.cluster, now, add).await;
        self.saved.entry(queue_id).inspect(|entry| self.unsaved.forget_within(&entry.days));
        self.saved_at = now;
    }
}

async fn read(replay: &mut Replay) -> Result<(), Failure> {
    let (spec, mut last) = (Arc::clone(&replay.spec), None::<(f64, Option<String>)>);
    let mut input = io::BufReader::new(decoded(io::stdin()));
    for number in 1_u64.. {
        let (at_line, mut line) =
            (|problem: String| Failure::input(format!("line {number}: {problem}")), String::new());
        match input.by_ref().take(LONGEST_LINE).read_line(&mut line) {
            Ok(0) => break,
            Ok(length) if (length as u64) < LONGEST_LINE => {}
            _ => {
                return Err(at_line(
                    "it is unreadable, or over the limit of 1 MiB: give one decision a line".to_owned(),
                ));
            }
        }
        let Some(Recorded { at, workload, reading, platform }) = Recorded::parse(&line).map_err(at_line)? else {
            if line.contains('{') {
                let error = Error::Unavailable(format!("line {number} records a failed read"));
                print(FailureJson::new(None, None, &error).line())?;
            }
            continue;
        };
        match last.replace((at, workload.clone())) {
            Some((before, _)) if at < before - SAME_TIME => {
                return Err(at_line("at is before that of the line above: give the oldest line first".to_owned()));
            }
            Some((before, name)) if at < before + SAME_TIME && name != workload => {
                return Err(at_line("the recording holds several workloads: give the lines of one".to_owned()));
            }
            _ => {}
        }
        let policy = &spec.settings.policy;
        let platform = Platform { kind: policy.platform.kind, ..platform }.or(policy.platform);
        let context = Context { platform, ..Context::of(policy) };
        let (learns, ready_workers) = (context.learns, reading.ready_workers);
        replay.move_to(at).await;
        replay.state.step(Arc::new(reading), at, context);
        replay.unsaved.observe(at, &replay.state.counters());
        let known = replay.state.at(at, f64::INFINITY, 0.0).map_err(Failure::runtime)?;
        let around = StatusContext {
            allowances: Vec::new(),
            learns,
            workers: Workers::Store,
            ready_workers,
            notes: Vec::new(),
            epoch: 0.0,
        };
        let status = Status::new("replay".into(), Arc::clone(&spec), policy.clone(), known, around);
        print(DecisionJson::new(&status).at(at).line())?;
    }
    Ok(())
}

/// A trigger's keys can be given whole: those that describe its queue are checked, and not used.
fn settings(arguments: &[String]) -> Result<WorkloadSettings, Failure> {
    let metadata = Keys::normalize(key_values(arguments)?);
    let mut keys = Keys::new(metadata.clone());
    let queue = (keys.given("kind") || Kind::parse(&mut Keys::new(metadata)).is_some()).then(|| Kind::parse(&mut keys));
    let default_target = queue.flatten().and_then(|(_, queue)| queue.traits().default_target);
    let traits = KindTraits { default_target, tells_ready_workers: true, tells_busy_workers: true, measures: true };
    let settings = WorkloadSettings::parse(&mut keys, traits);
    if !settings.quotas.is_empty() {
        keys.problem(
            "quotas are shared with workloads that a recording does not hold: give this one's part as rateLimit",
        );
    }
    let problems = keys.finish_workload();
    if problems.is_empty() { Ok(settings) } else { Err(Failure::Input(problems)) }
}
