//! What is remembered of a workload across a restart. It is part of the saved state's format, which docs/state.md fixes.

use serde::{Deserialize, Serialize};

use super::{Burst, keep_telling};

/// Within this time of a workload's last job, its memory is as good as a running replica's estimates.
pub const FRESH_SECONDS: f64 = 300.0;
/// After this long it is dropped. A daily burst that pauses for a week is still known.
pub const OLD_SECONDS: f64 = 8.0 * 86_400.0;
const BURSTS_SAVED: usize = 16;

/// Times are Unix seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Memory {
    /// When it last had a job.
    pub at: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_seconds: Option<f32>,
    /// What jobs took before they began to wait for something that they share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own_job_seconds: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub startup_seconds: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub learned_per_second: Option<f32>,
    /// The jobs that were waiting, and the seconds for which the oldest had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<[u32; 2]>,
    /// When each began, the seconds that it took to come, and its jobs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    bursts: Vec<[i64; 3]>,
}

impl Memory {
    /// `epoch` is the Unix time at which the bursts' own clock stood at zero.
    pub fn bursts(&self, epoch: f64) -> Vec<Burst> {
        let burst = |[at, seconds, jobs]: &[i64; 3]| Burst {
            at: *at as f64 - epoch,
            seconds: *seconds as f64,
            jobs: *jobs as f64,
        };
        let is_sound =
            |[_, seconds, jobs]: &&[i64; 3]| (0..86_400).contains(seconds) && (1..1_000_000_000).contains(jobs);
        self.bursts.iter().rev().take(BURSTS_SAVED).filter(is_sound).map(burst).collect()
    }

    #[must_use]
    pub fn with_bursts(self, bursts: &[Burst], epoch: f64) -> Self {
        let saved = |burst: Burst| [burst.at + epoch, burst.seconds, burst.jobs].map(|number| number.round() as i64);
        Self { bursts: keep_telling(bursts, &[], BURSTS_SAVED).into_iter().map(saved).collect(), ..self }
    }

    /// The newer one, with its gaps filled from the other, so that a replica that knows little erases nothing.
    #[must_use]
    pub fn merged(&self, other: &Self) -> Self {
        let (new, old) = if self.at >= other.at { (self, other) } else { (other, self) };
        if new.at - old.at > OLD_SECONDS {
            return new.clone();
        }
        let merged = Self {
            job_seconds: new.job_seconds.or(old.job_seconds),
            concurrency: new.concurrency.or(old.concurrency),
            startup_seconds: new.startup_seconds.or(old.startup_seconds),
            ..new.clone()
        };
        merged.with_bursts(&[new.bursts(0.0), old.bursts(0.0)].concat(), 0.0)
    }

    /// A stored figure that could not have been measured is none.
    pub fn figure(value: Option<f32>) -> Option<f64> {
        value.map(f64::from).filter(|value| (1e-3..1e7).contains(value))
    }
}
