//! The jobs that must have passed through a queue, from the lines of `explain --watch --json`.

use std::collections::BTreeSet;

use super::{
    arrivals::{Arrival, LONGEST, MOST_JOBS},
    millis,
};
use crate::{
    config::Recorded,
    control::{Conditions, Estimator, Interval, Policy},
    model::{Reading, quote},
};

/// A job time is the mean over at least this many seconds and completions.
const MIN_SPAN_SECONDS: f64 = 60.0;
const MIN_SPAN_JOBS: f64 = 100.0;
/// With fewer completions in all, the recording gives no job time.
const FEWEST: f64 = 10.0;

#[derive(Clone, Copy)]
pub(super) struct Options<'a> {
    pub workload: Option<&'a str>,
    /// `trueJobSeconds`, which replaces the recorded time, and `jobSeconds`, which stands in for it.
    pub actual: Option<f64>,
    pub declared: Option<f64>,
}

/// The time between two lines, or several such times together.
#[derive(Clone, Copy, Default)]
struct Span {
    seconds: f64,
    slot_seconds: f64,
    /// The change in waiting and running jobs.
    growth: f64,
    /// The jobs that were waiting at its end.
    waiting: f64,
    finished: Option<f64>,
    worker_seconds: Option<f64>,
}

/// Also one in a list, or under a comment or a fence, whose error must not be that of a CSV.
pub(super) fn is_one(text: &str) -> bool {
    let opens_object = |text: &str| text.trim_start().trim_start_matches('[').trim_start().starts_with('{');
    opens_object(text) || text.lines().take(20).any(|line| opens_object(line) && line.contains("\"reading\""))
}

/// The names in a recording. There are none in a CSV.
pub fn workloads_in(text: &str) -> BTreeSet<String> {
    let lines = is_one(text).then(|| text.lines()).into_iter().flatten();
    lines.filter_map(|line| Recorded::parse(line).ok()??.workload).collect()
}

pub(super) fn parse(text: &str, options: Options<'_>, notes: &mut Vec<String>) -> Result<Vec<Arrival>, String> {
    let lines = lines(text, options.workload, notes)?;
    if lines.iter().all(|line| line.reading.completed.is_none() && line.reading.running.is_none()) {
        return Err("it shows neither completed nor running jobs, so arrivals cannot be told from the backlog: \
                    give a CSV of arrival times instead"
            .to_owned());
    }
    let (spans, measured) = spans(&lines, notes);
    let seconds: f64 = spans.iter().map(|span| span.seconds).sum();
    if seconds == 0.0 {
        return Err("it needs two readings within 3 minutes of each other: record for longer".to_owned());
    }
    let times = job_times(&spans);
    let mean = mean_time(&spans).or(measured);
    let (job, source) = match (options.actual, mean, options.declared) {
        (Some(job), ..) => (job, "as trueJobSeconds says"),
        (_, Some(job), _) => (job, "on average, as recorded"),
        (.., Some(job)) => (job, "as jobSeconds says"),
        _ => {
            return Err("it shows too few running and completed jobs to tell how long one takes: record for longer, \
                        or set jobSeconds or trueJobSeconds"
                .to_owned());
        }
    };
    let mut jobs = arrivals(&lines[0].reading, &spans, job)?;
    // Jobs finish about in the order that they came, so the nth takes the time of the span with the nth completion.
    for (index, arrival) in jobs.iter_mut().enumerate() {
        let recorded = times.get(times.partition_point(|(done, _)| *done <= index as f64)).or(times.last());
        arrival.seconds = Some(options.actual.or(recorded.map(|(_, seconds)| *seconds)).unwrap_or(job));
    }
    notes.push(format!("The recording covers {seconds:.0} s. A job takes {job:.2} s, {source}."));
    if let Some(cost) = spans.iter().map(|span| span.worker_seconds).sum::<Option<f64>>() {
        notes.push(format!("The recorded workers were ready for {cost:.0} worker-seconds in that time."));
    }
    Ok(jobs)
}

/// One workload's readings, in order.
fn lines(text: &str, workload: Option<&str>, notes: &mut Vec<String>) -> Result<Vec<Recorded>, String> {
    let mut lines = Vec::new();
    for (line, number) in text.split_inclusive('\n').zip(1_u64..) {
        match Recorded::parse(line.trim()) {
            Ok(recorded) => lines.extend(recorded.map(|recorded| (number, recorded))),
            Err(_) if !line.ends_with('\n') && !line.ends_with('}') && number > 1 => {
                notes.push(format!("Line {number}, the last, is cut short and is left out."));
            }
            Err(problem) => return Err(format!("line {number}: {problem}")),
        }
    }
    let names: BTreeSet<_> = lines.iter().filter_map(|(_, line)| line.workload.as_deref()).collect();
    if workload.map_or(names.len() > 1, |wanted| !names.is_empty() && !names.contains(wanted)) {
        let names: Vec<_> = names.into_iter().map(quote).collect();
        return Err(format!("set traceWorkload to one of the workloads that it records: {}", names.join(", ")));
    }
    lines.retain(|(_, line)| workload.zip(line.workload.as_deref()).is_none_or(|(wanted, name)| wanted == name));
    if let Some((number, _)) = lines.iter().find(|(_, line)| line.reading.more_waiting()) {
        return Err(format!(
            "line {number}: the count of waiting jobs stopped at its limit, which hides arrivals: record with a higher \
             countLimit, or cut the recording before this line"
        ));
    }
    if lines.is_empty() {
        return Err("no line holds a reading: see that explain can read the store, and record again".to_owned());
    }
    lines.sort_by(|(_, a), (_, b)| a.at.total_cmp(&b.at));
    Ok(lines.into_iter().map(|(_, line)| line).collect())
}

fn backlog(reading: &Reading) -> f64 {
    reading.waiting() + reading.running.unwrap_or(0.0)
}

/// With the job time that the estimator ends on, which may come from the store's own durations.
fn spans(lines: &[Recorded], notes: &mut Vec<String>) -> (Vec<Span>, Option<f64>) {
    let (mut estimator, mut spans, mut last, mut missing) = (Estimator::default(), Vec::new(), &lines[0], 0.0);
    let policy = &Policy::default();
    for line in lines {
        let growth = backlog(&line.reading) - backlog(&last.reading);
        let conditions = Conditions { policy, platform: &line.platform, throttled: false };
        if let Some(Interval { seconds, slot_seconds, finished }) =
            estimator.observe(line.at, &line.reading, conditions)
        {
            let slot_seconds = if line.reading.running.is_some() { slot_seconds } else { 0.0 };
            let worker_seconds = line.reading.ready_workers.map(|workers| f64::from(workers) * seconds);
            spans.push(Span {
                seconds,
                slot_seconds,
                growth,
                waiting: line.reading.waiting(),
                finished,
                worker_seconds,
            });
            last = line;
        } else if line.at - last.at >= 1.0 {
            missing += line.at - last.at;
            last = line;
        }
    }
    if missing > 0.0 {
        notes.push(format!("Gaps between readings are left out, {missing:.0} s in all."));
    }
    (spans, estimator.estimate(policy).measured_job_seconds())
}

/// Slot-seconds and completions, where the completions were counted.
fn work(spans: &[Span]) -> (f64, f64) {
    let counted = spans.iter().filter_map(|span| Some((span.slot_seconds, span.finished?)));
    counted.fold((0.0, 0.0), |sum, (slot_seconds, finished)| (sum.0 + slot_seconds, sum.1 + finished))
}

fn mean_time(spans: &[Span]) -> Option<f64> {
    let (slot_seconds, finished) = work(spans);
    (finished >= FEWEST && slot_seconds > 0.0).then(|| slot_seconds / finished)
}

/// For each stretch of the recording, the completions up to its end and the mean time of its jobs.
fn job_times(spans: &[Span]) -> Vec<(f64, f64)> {
    let total = work(spans).1;
    let (mut times, mut from, mut seconds, mut before, mut done) = (Vec::new(), 0, 0.0, 0.0, 0.0);
    for (index, span) in spans.iter().enumerate() {
        (seconds, done) = (seconds + span.seconds, done + span.finished.unwrap_or(0.0));
        let is_whole = seconds >= MIN_SPAN_SECONDS && done - before >= MIN_SPAN_JOBS && total - done >= MIN_SPAN_JOBS;
        if (is_whole || index + 1 == spans.len())
            && let Some(mean) = mean_time(&spans[from..=index])
        {
            times.push((done, mean));
            (from, seconds, before) = (index + 1, 0.0, done);
        }
    }
    times
}

/// The jobs of the first line arrive at once, and those of each span evenly. Counts that are read a moment apart can
/// make a span's arrivals negative; the next spans make up for it. Waits are as if jobs started in the order they came.
fn arrivals(first: &Reading, spans: &[Span], job_seconds: f64) -> Result<Vec<Arrival>, String> {
    let (mut jobs, mut start, mut total, mut started) = (Vec::<Arrival>::new(), 0.0, 0.0, 0);
    for span in [Span { growth: backlog(first), waiting: first.waiting(), ..Span::default() }].iter().chain(spans) {
        total += span.growth + span.finished.unwrap_or(span.slot_seconds / job_seconds);
        if total > MOST_JOBS as f64 || millis(start) > LONGEST {
            return Err(format!("it holds over {MOST_JOBS} jobs or 32 days: cut the recording"));
        }
        let count = (total.round() as usize).saturating_sub(jobs.len());
        let at = |index: usize, count: usize| millis(start + span.seconds * (index as f64 + 0.5) / count as f64);
        jobs.extend((0..count).map(|index| Arrival { at: at(index, count), seconds: None, waited: None }));
        let count = jobs.len().saturating_sub(span.waiting as usize).saturating_sub(started);
        for (index, job) in jobs[started..started + count].iter_mut().enumerate() {
            job.waited = Some(super::seconds(at(index, count).saturating_sub(job.at)));
        }
        started += count;
        start += span.seconds;
    }
    if jobs.is_empty() { Err("no job arrives in it: record while the queue is in use".to_owned()) } else { Ok(jobs) }
}
