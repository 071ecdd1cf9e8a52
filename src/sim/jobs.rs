//! A workload's jobs, from its keys: when each arrives, and how long it takes.
//!
//! These times are the model's. jobweir is told only `jobSeconds`, which stands in where nothing else gives a time.

use std::{f64::consts::TAU, path::Path};

use fastrand::Rng;

use super::{
    Millis, arrivals,
    arrivals::Arrival,
    fleet::Job,
    millis,
    outcome::quantile,
    recording,
    scenario::time,
    trace,
    trace::{DateOrder, Durations},
};
use crate::{
    config::{Keys, read_file},
    control::Policy,
    model::{Count, NonNegative, Positive, quote},
};

/// Beyond it, nearly all the work is in jobs too rare to be drawn.
const LARGEST_SIGMA: f64 = 3.0;

/// The largest trace file, in MiB.
pub const LARGEST_TRACE: u64 = 512;

#[derive(Default)]
pub(super) struct Traffic {
    pub jobs: Vec<Job>,
    pub observed_wait: Option<f64>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// The keys describe the jobs, or name a file in this folder.
    Keys(&'a Path),
    Given(&'a [Arrival]),
}

/// `index` gives each workload random numbers of its own.
pub(super) fn parse(keys: &mut Keys, policy: &Policy, index: usize, source: Source<'_>) -> Traffic {
    let seed = keys.parse("seed").map_or(1, Count::get);
    let mut random = Rng::with_seed(u64::from(seed) + ((index as u64) << 32));
    let (actual, declared) = (keys.parse("trueJobSeconds").map(Positive::get), policy.job_seconds.map(Positive::get));
    let sigma = keys.parse("jobSigma").map_or(0.0, NonNegative::get);
    if sigma > LARGEST_SIGMA {
        keys.reject("jobSigma", &sigma.to_string(), "a number from 0 to 3, such as 0.8");
    }
    let heavier_at = time(keys, "heavierAt").unwrap_or(Millis::MAX);
    let heavier_by = keys.parse("heavierBy").map_or(5.0, Positive::get);

    let mut notes = Vec::new();
    let arrivals = match source {
        Source::Keys(folder) => arrivals(keys, policy, actual, folder, &mut random.fork(), &mut notes),
        Source::Given(jobs) => Ok(jobs.to_vec()),
    };
    let arrivals = arrivals.map_err(|problem| keys.problem(problem)).unwrap_or_default();
    let waits: Vec<_> = arrivals.iter().filter_map(|job| job.waited.map(millis)).collect();
    let observed_wait = (!waits.is_empty()).then(|| quantile(waits, 0.95));
    if arrivals.iter().any(|job| job.seconds.is_none()) && !keys.given("trueJobSeconds") {
        let column =
            if keys.given("trace") { "; or name the column of each job's seconds in traceSecondsColumn" } else { "" };
        keys.require(
            "jobSeconds",
            &format!("the unthrottled seconds of one job, or set trueJobSeconds, which jobweir is not told{column}"),
        );
    }
    let job = |Arrival { at, seconds, .. }| {
        let mean = seconds.or(actual).or(declared).unwrap_or(1.0) * if at >= heavier_at { heavier_by } else { 1.0 };
        Job { arrives: at, takes: millis(mean * log_normal(sigma, &mut random)).clamp(1, arrivals::LONGEST) }
    };
    Traffic { jobs: arrivals.into_iter().map(job).collect(), observed_wait, notes }
}

/// With a mean of 1, by Box and Muller's method.
fn log_normal(sigma: f64, random: &mut Rng) -> f64 {
    if sigma == 0.0 {
        return 1.0;
    }
    let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos();
    (sigma * normal - sigma * sigma / 2.0).exp()
}

fn arrivals(
    keys: &mut Keys,
    policy: &Policy,
    actual: Option<f64>,
    folder: &Path,
    random: &mut Rng,
    notes: &mut Vec<String>,
) -> Result<Vec<Arrival>, String> {
    let (column, seconds_column, workload) =
        (keys.text("traceColumn"), keys.text("traceSecondsColumn"), keys.text("traceWorkload"));
    let options = trace::Options {
        date_order: keys.choice("traceDates", &[("dmy", DateOrder::DayFirst), ("mdy", DateOrder::MonthFirst)]),
        unit_seconds: keys.choice("traceUnit", &[("s", 1.0), ("ms", 0.001), ("days", 86_400.0)]),
    };
    let poisson = keys.choice("arrivalPattern", &[("even", false), ("poisson", true)]) == Some(true);
    let path = match (keys.text("trace"), keys.text("arrivals")) {
        (Some(path), _) => path,
        (None, Some(text)) => {
            return arrivals::parse(&text, poisson.then_some(random))
                .map_err(|expected| format!("arrivals is {}: write {expected}", quote(&text)));
        }
        (None, None) => {
            return Err("arrivals is missing: write phases such as 6/s for 30s, or set trace to a CSV file".to_owned());
        }
    };
    let durations = match &seconds_column {
        Some(_) if actual.is_some() => {
            return Err("traceSecondsColumn and trueJobSeconds both give the jobs' time: keep one".to_owned());
        }
        Some(name) => Durations::Column(name),
        // Without a wait target, jobSeconds is every job's time, whatever else the file holds.
        None if actual.is_some() || (policy.job_seconds.is_some() && policy.wait.is_none()) => Durations::Unused,
        None => Durations::ByName,
    };
    let mut read = || {
        let text = read_file(&folder.join(&path), LARGEST_TRACE)?;
        if recording::is_one(&text) {
            let declared = policy.job_seconds.map(Positive::get);
            return recording::parse(
                &text,
                recording::Options { workload: workload.as_deref(), actual, declared },
                notes,
            );
        }
        let jobs = trace::parse(&text, column.as_deref(), durations, options)?;
        if let Some(total) = jobs.iter().map(|job| job.seconds).sum::<Option<f64>>() {
            notes.push(format!("Each job takes the time in its row, {:.2} s on average.", total / jobs.len() as f64));
        }
        Ok(jobs)
    };
    read().map_err(|problem: String| format!("trace {}: {problem}", quote(&path)))
}
