//! From the finished jobs that a store has kept to traffic for the simulator, with what the record lacks.

use crate::{
    model::{Positive, plural, span, unix_seconds},
    sim::{Arrival, millis},
    sources::queue::{KeptJob, Record},
};

/// A job that was ready even earlier than this before the record begins arrives then.
const EARLIEST_SECONDS: f64 = 3600.0;

pub struct Traffic {
    pub jobs: Vec<Arrival>,
    /// The most jobs that ran at once.
    pub most_running: usize,
    pub reach: Reach,
}

/// How far back a record goes. Times are Unix seconds.
pub struct Reach {
    pub from: f64,
    pub until: f64,
    /// Whether it goes back as far as was asked, and every job in it could be used.
    pub is_whole: bool,
    /// The store does not keep when jobs started.
    pub infers_waits: bool,
    pub notes: Vec<String>,
}

impl Traffic {
    /// The error is a sentence on why there is none.
    pub fn of(record: Record, asked_since: f64, job_seconds: Option<Positive>) -> Result<Self, String> {
        let asked = span(unix_seconds() - asked_since);
        let first =
            record.first_success.ok_or("The store has kept no job that succeeded: its workers may delete them.")?;
        let (from, mut kept) = (first.max(record.since), record.jobs);
        kept.retain(|job| job.ended >= from);
        kept.sort_unstable_by(|a, b| a.ended.total_cmp(&b.ended));
        let until = kept.last().ok_or(format!("No job has finished in the last {asked}: try a longer --since."))?.ended;
        let (total, mut notes) = (kept.len(), Vec::new());

        let pause = kept.windows(2).map(|pair| pair[1].ended - pair[0].ended).fold(0.02 * (until - from), f64::max);
        let reaches = from - asked_since <= pause && record.since <= asked_since;
        if !reaches {
            let why = if record.since > first.max(asked_since) {
                "A report takes only so many jobs"
            } else {
                "The store has no older job that succeeded"
            };
            notes.push(format!(
                "{why}, so this covers {} of the {asked} that were asked for.",
                span(unix_seconds() - from)
            ));
        }
        let infers_waits = kept.iter().all(|job| job.started.is_none());
        if infers_waits {
            let seconds =
                job_seconds.ok_or("The store does not keep when jobs started: set jobSeconds to the time of one.")?;
            for job in &mut kept {
                job.started = job.ready.map(|ready| (job.ended - seconds.get()).max(ready).min(job.ended));
            }
            notes.push("The store does not keep when jobs started, so waits are inferred from jobSeconds.".to_owned());
        }
        let started: Vec<_> =
            kept.iter().filter_map(|job| Some((job, job.started.filter(|at| *at <= job.ended)?))).collect();
        let arrives =
            |job: &KeptJob, started: f64| job.ready.unwrap_or(started).min(started).max(from - EARLIEST_SECONDS);
        let zero = started
            .iter()
            .map(|(job, at)| arrives(job, *at))
            .reduce(f64::min)
            .ok_or("None of its jobs has its times.")?;
        let arrival = |&(job, at): &(&KeptJob, f64)| Arrival {
            at: millis(arrives(job, at) - zero),
            seconds: Some(job.ended - at),
            waited: job.ready.map(|ready| (at - ready).max(0.0)),
        };
        let mut jobs: Vec<_> = started.iter().map(arrival).collect();
        jobs.sort_by_key(|job| job.at);

        let undated = jobs.iter().filter(|job| job.waited.is_none()).count();
        let remarks = [
            (total - jobs.len(), "Left out, since they never started or lack a time"),
            (undated, "Taken to have come as they started, since nothing tells when they were ready"),
        ];
        notes.extend(
            remarks
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, what)| format!("{what}: {}.", plural(*count as f64, "job"))),
        );
        let mut starts: Vec<_> = started.iter().map(|(_, at)| *at).collect();
        starts.sort_unstable_by(f64::total_cmp);
        let running = |(index, at): (usize, &f64)| {
            (index + 1).saturating_sub(started.partition_point(|(job, _)| job.ended <= *at))
        };
        let most_running = starts.iter().enumerate().map(running).max().unwrap_or(0);
        let is_whole = reaches && total == jobs.len();
        Ok(Self { jobs, most_running, reach: Reach { from, until, is_whole, infers_waits, notes } })
    }
}
