//! What turns a metric into a worker count over time.

use std::collections::VecDeque;

use super::{Millis, millis};
use crate::control::{Platform, PlatformKind, platform_replicas};

/// KEDA's defaults; Container Apps has the same.
pub(super) const COOLDOWN: Millis = 300_000;
const KEDA_POLL: Millis = 30_000;

/// What a scaler tells the platform.
#[derive(Clone, Copy, Debug)]
pub struct Answer {
    pub metric: f64,
    pub target: f64,
    /// The pods that the platform multiplies by under `Value`.
    pub ready_pods: Option<u32>,
    pub active: bool,
}

#[derive(Clone, Debug)]
pub struct Scaler {
    platform: Platform,
    min: u32,
    max: u32,
    pub(super) cooldown: Millis,
    pub(super) is_pushed: bool,
    recommendations: VecDeque<(Millis, u32)>,
    active_at: Millis,
    /// Local: when the fleet was last needed whole, or last shrank.
    needed_at: Millis,
}

impl Scaler {
    pub fn new(platform: Platform) -> Self {
        let (min, max) = (platform.min_replicas.unwrap_or(0), platform.max_replicas.unwrap_or(u32::MAX));
        Self {
            platform,
            min,
            max: max.max(min),
            cooldown: COOLDOWN,
            is_pushed: false,
            recommendations: VecDeque::new(),
            active_at: 0,
            needed_at: 0,
        }
    }

    /// After a pushed "active".
    pub(super) fn wake(&mut self, now: Millis) -> u32 {
        self.active_at = now;
        1
    }

    pub(super) fn next(&mut self, now: Millis, current: u32, answer: Answer) -> u32 {
        let (metric, target) = ((answer.metric * 1000.0).round(), (answer.target * 1000.0).round());
        let asked = platform_replicas(metric, target, answer.ready_pods.map_or(1.0, f64::from)) as u32;
        if self.platform.kind == PlatformKind::Direct {
            return self.local(now, current, if answer.active { asked } else { 0 });
        }

        // Zero is KEDA's business, at its own polls; the HPA works from one replica up.
        if answer.active {
            self.active_at = now;
        }
        let polls = now.is_multiple_of(KEDA_POLL);
        if current == 0 {
            return u32::from((polls || self.is_pushed) && answer.active);
        }
        if self.min == 0 && polls && now - self.active_at >= self.cooldown {
            self.recommendations.clear();
            return 0;
        }

        let window = millis(self.platform.window_seconds());
        let usage = if answer.ready_pods.is_some() { metric / target } else { metric / (target * f64::from(current)) };
        let tolerated = self.platform.kind == PlatformKind::Hpa && (1.0 - usage).abs() <= 0.1;
        self.recommendations.push_back((now, if tolerated { current } else { asked }));
        while self.recommendations.pop_front_if(|(at, _)| now - *at > window).is_some() {}
        let highest = self.recommendations.iter().map(|(_, replicas)| *replicas).max().unwrap_or(current);
        let latest = self.recommendations.back().map_or(current, |(_, replicas)| *replicas);
        let stabilized = if self.platform.chases_peak() { highest } else { highest.min(current.max(latest)) };
        stabilized.min(self.platform.grown(current.into()) as u32).clamp(self.min.max(1), self.max.max(1))
    }

    /// A plain supervisor grows at once, and stops one worker in each window.
    fn local(&mut self, now: Millis, current: u32, asked: u32) -> u32 {
        let wanted = asked.clamp(self.min, self.max);
        if wanted < current && now - self.needed_at < millis(self.platform.window_seconds()) {
            return current;
        }
        self.needed_at = now;
        wanted.max(current.saturating_sub(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The replicas after each poll, at a target of 8.
    fn path(min: u32, start: u32, metrics: &[f64]) -> Vec<u32> {
        let mut scaler =
            Scaler::new(Platform { min_replicas: Some(min), max_replicas: Some(50), ..Platform::default() });
        let answer = |current: &mut u32, (metric, index): (&f64, u64)| {
            *current = scaler.next(
                index * 15_000,
                *current,
                Answer { metric: *metric, target: 8.0, ready_pods: None, active: *metric > 0.0 },
            );
            Some(*current)
        };
        metrics.iter().zip(1..).scan(start, answer).collect()
    }

    #[test]
    fn the_hpa_rounds_up_tolerates_a_tenth_and_ramps_by_doubling() {
        assert_eq!(path(1, 1, &[27.0, 35.0, 36.0]), [4, 4, 5]);
        assert_eq!(path(0, 0, &[1000.0; 7]), [0, 1, 4, 8, 16, 32, 50]);
    }

    #[test]
    fn a_fleet_shrinks_only_after_the_window_and_goes_to_zero_after_the_cooldown() {
        let metrics = [&[32.0][..], &[0.0; 23]].concat();
        assert_eq!(path(1, 4, &metrics)[20..], [4, 1, 1, 1]);
        assert_eq!(path(0, 4, &metrics)[20..], [4, 0, 0, 0]);
    }

    #[test]
    fn under_value_the_hpa_multiplies_by_the_ready_pods() {
        let next = |current, metric, pods| {
            Scaler::new(Platform { min_replicas: Some(1), ..Platform::default() }).next(
                15_000,
                current,
                Answer { metric, target: 15.0, ready_pods: Some(pods), active: true },
            )
        };
        // A backlog of 300: over 5 Ready pods while 15 start; over a stale count of 5 once 20 are Ready; with none Ready.
        assert_eq!([next(20, 60.0, 5), next(40, 60.0, 20), next(20, 300.0, 0)], [20, 80, 1]);
    }
}
