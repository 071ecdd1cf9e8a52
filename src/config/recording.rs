//! Reads back the lines that `explain --watch --json` prints.

use serde::Deserialize;

use crate::{
    control::Platform,
    model::{Bound, Bounds, Completed, Reading},
};

/// More than any store counts, and small enough that no sum or product of such numbers overflows.
const LARGEST: f64 = 1e18;

pub struct Recorded {
    /// When the reading was taken, in Unix seconds.
    pub at: f64,
    pub workload: Option<String>,
    pub reading: Reading,
    /// What the line tells of the platform, which leaves out its kind.
    pub platform: Platform,
}

#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
struct Line {
    at: Option<f64>,
    workload: Option<String>,
    reading: Option<Counts>,
    platform: Option<RecordedPlatform>,
    error: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a platform as an object")]
struct RecordedPlatform {
    replicas: Option<f64>,
    min_replicas: Option<f64>,
    max_replicas: Option<f64>,
    scale_down_seconds: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a reading as an object")]
struct Counts {
    ready: Option<f64>,
    prefetched: Option<f64>,
    running: Option<f64>,
    deferred: Option<f64>,
    due_soon: Option<f64>,
    oldest_ready_seconds: Option<f64>,
    ready_workers: Option<f64>,
    busy_workers: Option<f64>,
    completed: Option<f64>,
    completed_window_seconds: Option<f64>,
    worked_seconds: Option<f64>,
    unexamined: Option<f64>,
    bounds: Option<RecordedBounds>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RecordedBounds {
    ready: Option<Bound>,
    prefetched: Option<Bound>,
    running: Option<Bound>,
    deferred: Option<Bound>,
    due_soon: Option<Bound>,
    ready_workers: Option<Bound>,
}

impl Recorded {
    /// `None` for a blank line, and for one that records a failed read.
    pub fn parse(line: &str) -> Result<Option<Self>, String> {
        const MEND: &str = "give one line of explain --watch --json on each line";
        let line = line.trim();
        if line.is_empty() {
            return Ok(None);
        }
        let line: Line = serde_json::from_str(line).map_err(|error| {
            let error = error.to_string().replace(" at line 1 column ", " at column ");
            format!("{}: {MEND}", crate::model::redact(&error))
        })?;
        let counts = match (line.reading, line.error) {
            (Some(counts), _) => counts,
            (None, Some(_)) => return Ok(None),
            (None, None) => return Err(format!("reading is missing: {MEND}")),
        };
        let at = number("at", line.at)?.ok_or("at is missing: give the reading's time in Unix seconds")?;
        if (1e11..).contains(&at) {
            return Err("at looks like milliseconds: give it in Unix seconds".to_owned());
        }
        let recorded = line.platform.unwrap_or_default();
        let count = |name, value| Ok::<_, String>(number(name, value)?.map(|count| count as u32));
        let platform = Platform {
            replicas: count("replicas", recorded.replicas)?,
            min_replicas: count("minReplicas", recorded.min_replicas)?,
            max_replicas: count("maxReplicas", recorded.max_replicas)?,
            scale_down_seconds: number("scaleDownSeconds", recorded.scale_down_seconds)?,
            ..Platform::default()
        };
        Ok(Some(Self { at, workload: line.workload, reading: counts.reading()?, platform }))
    }
}

fn number(name: &str, value: Option<f64>) -> Result<Option<f64>, String> {
    match value {
        Some(value) if !(0.0..=LARGEST).contains(&value) => {
            Err(format!("{name} must be a number from 0 to {LARGEST:e}"))
        }
        _ => Ok(value),
    }
}

impl Counts {
    fn reading(self) -> Result<Reading, String> {
        let window = number("completedWindowSeconds", self.completed_window_seconds)?;
        let per_minute = match window {
            Some(seconds) if seconds < 1.0 => {
                return Err("completedWindowSeconds must be 1 or more, or null".to_owned());
            }
            _ => window.map(|seconds| 60.0 / seconds),
        };
        let completed = |jobs| per_minute.map_or(Completed::Total(jobs), |factor| Completed::LastMinute(jobs * factor));
        let bounds = self.bounds.unwrap_or_default();
        Ok(Reading {
            ready: number("ready", self.ready)?.ok_or("ready is missing: a reading needs its count of ready jobs")?,
            prefetched: number("prefetched", self.prefetched)?,
            running: number("running", self.running)?,
            deferred: number("deferred", self.deferred)?,
            due_soon: number("dueSoon", self.due_soon)?,
            oldest_ready_seconds: number("oldestReadySeconds", self.oldest_ready_seconds)?,
            ready_workers: number("readyWorkers", self.ready_workers)?.map(|workers| workers as u32),
            busy_workers: number("busyWorkers", self.busy_workers)?.map(|workers| workers as u32),
            completed: number("completed", self.completed)?.map(completed),
            worked_seconds: number("workedSeconds", self.worked_seconds)?.map(|sum| sum * per_minute.unwrap_or(1.0)),
            unexamined: number("unexamined", self.unexamined)?.unwrap_or(0.0),
            bounds: Bounds {
                ready: bounds.ready.unwrap_or_default(),
                prefetched: bounds.prefetched.unwrap_or_default(),
                running: bounds.running.unwrap_or_default(),
                deferred: bounds.deferred.unwrap_or_default(),
                due_soon: bounds.due_soon.unwrap_or_default(),
                workers: bounds.ready_workers.unwrap_or_default(),
                ..Bounds::default()
            },
            ..Reading::default()
        })
    }
}
