//! The number to hand the platform so that its own arithmetic lands on our worker count.

use super::{Decision, Policy};
use crate::model::ceil;

/// Who divides by the workers: the platform (`AverageValue`) or we (`Value`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetricType {
    AverageValue,
    Value,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metric {
    /// In whole thousandths, so KEDA's rounding leaves it alone.
    pub value: f64,
}

/// The HPA's arithmetic outside its tolerance, float error included. `metric` and `target` are in the same unit;
/// `ready_pods` is 1 under `AverageValue`.
pub fn platform_replicas(metric: f64, target: f64, ready_pods: f64) -> f64 {
    (metric / target * ready_pods).ceil()
}

impl Decision {
    /// `ready_workers` is what the platform multiplies by under `Value`. There is no metric while that is unknown.
    pub fn metric(&self, policy: &Policy, ready_workers: Option<u32>) -> Option<Metric> {
        let pods = match policy.metric_type {
            MetricType::AverageValue => 1.0,
            MetricType::Value => f64::from(ready_workers?.max(1)),
        };
        // Rounding up can cost a worker: 8 jobs over 3 pods as 2.667 gives ceil(1.000125) = 2, and 2.666 gives 1.
        let target = policy.target.thousandths();
        let mut metric = ceil(self.useful_backlog / pods * (target / policy.target.get()));
        while platform_replicas(metric, target, pods) > f64::from(self.desired_workers) {
            metric = (metric - 1.0).min(metric.next_down());
        }
        Some(Metric { value: metric / 1000.0 })
    }
}
