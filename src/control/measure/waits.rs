//! How long the jobs that started lately had waited.

/// The first bucket ends at this many seconds, and each is wider than the last by this factor: 22 hours in all.
const BUCKETS: (f64, f64, usize) = (1.0, 1.125, 96);
/// Seconds in which a job's weight fades to 1/e.
const MEMORY: f64 = 180.0;

#[derive(Clone, Debug)]
pub(super) struct Waits([f32; BUCKETS.2]);

impl Default for Waits {
    fn default() -> Self {
        Self([0.0; BUCKETS.2])
    }
}

impl Waits {
    pub fn fade(&mut self, seconds: f64) {
        let kept = (-seconds / MEMORY).exp() as f32;
        self.0.iter_mut().for_each(|jobs| *jobs *= kept);
    }

    pub fn add(&mut self, seconds: f64, jobs: f64) {
        let bucket = (seconds / BUCKETS.0).log(BUCKETS.1).ceil() as usize;
        self.0[bucket.min(BUCKETS.2 - 1)] += jobs as f32;
    }

    /// `None` once hardly a job is left.
    pub fn p95(&self) -> Option<f64> {
        let mut above = Some(self.0.iter().sum::<f32>()).filter(|jobs| *jobs > 0.1)? * 0.05;
        let bucket = self.0.iter().rposition(|jobs| {
            above -= jobs;
            above < 0.0
        })?;
        Some(if bucket == 0 { 0.0 } else { BUCKETS.0 * BUCKETS.1.powf(bucket as f64 - 0.5) })
    }
}
