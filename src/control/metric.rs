//! The number to hand the platform so that its own arithmetic lands on our worker count.

use super::Policy;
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
    /// For KEDA before 2.17, which reads only integers. It pairs with `Target::whole`.
    pub whole: i64,
}

/// The HPA's arithmetic outside its tolerance, float error included. `metric` and `target` are in the same unit;
/// `ready_pods` is 1 under `AverageValue`.
pub fn platform_replicas(metric: f64, target: f64, ready_pods: f64) -> f64 {
    (metric / target * ready_pods).ceil()
}

impl Metric {
    /// `None` under `Value` when the ready workers are unknown.
    pub(super) fn new(
        policy: &Policy,
        useful_backlog: f64,
        desired_workers: u32,
        ready_workers: Option<u32>,
    ) -> Option<Self> {
        let pods = match policy.metric_type {
            MetricType::AverageValue => 1.0,
            MetricType::Value => f64::from(ready_workers?.max(1)),
        };
        // Rounding up can cost a worker: 8 jobs over 3 pods as 2.667 gives ceil(1.000125) = 2, and 2.666 gives 1.
        let against = |target: f64| {
            let mut metric = ceil(useful_backlog / pods * (target / policy.target.get()));
            while platform_replicas(metric, target, pods) > f64::from(desired_workers) {
                metric = (metric - 1.0).min(metric.next_down());
            }
            metric
        };
        Some(Self {
            value: against(policy.target.thousandths()) / 1000.0,
            whole: against(policy.target.whole() as f64) as i64,
        })
    }
}
