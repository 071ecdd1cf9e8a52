//! The learned rate: under sustained throttling, the completion rate stands in for the quota.
//!
//! A limit that sends no throttles only makes jobs slow, and is found as a bottleneck instead.

use std::collections::VecDeque;

use super::{JobTime, Policy};
use crate::model::{Positive, Reading};

/// How often `observe` is meant to be called.
pub const SAMPLE_SECONDS: f64 = 1.0;
/// Most providers count by the minute, so completions are measured over whole minutes.
const MINUTE: f64 = 60.0;
/// Throttles further apart than this are separate incidents, and a capped fleet that sees none for as long is let go.
const QUIET_SECONDS: f64 = 75.0;
/// Less throttling than this in one incident is stray 429s.
const SUSTAINED_SECONDS: f64 = 15.0;
/// With no throttle for this long the evidence is too old to hold a burst back.
const FORGET_SECONDS: f64 = 540.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Learned {
    pub jobs_per_second: f64,
    /// As measured while not throttled, or as declared if that is longer.
    pub job_seconds: f64,
}

#[derive(Clone, Copy)]
pub struct Observation<'a> {
    /// Seconds on any steady clock.
    pub now: f64,
    pub reading: &'a Reading,
    pub throttled_seconds: Option<f64>,
    /// Whether a ceiling holds the fleet below what the queue asks for.
    pub capped: bool,
}

#[derive(Clone, Copy, Debug)]
struct Sample {
    at: f64,
    /// Since the first sample.
    completed: f64,
}

/// A run of throttles.
#[derive(Clone, Copy, Debug)]
struct Incident {
    /// When the first throttle was due to end. From then on the completions are the quota's doing.
    first_end: f64,
    last_end: f64,
    throttled_seconds: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Learner {
    samples: VecDeque<Sample>,
    incident: Option<Incident>,
    rate: Option<f64>,
    /// Since when the fleet has been capped without a throttle.
    unhindered_since: Option<f64>,
}

impl Learner {
    pub fn rate(&self) -> Option<f64> {
        self.rate
    }

    pub fn recall(&mut self, rate: Option<f64>) {
        self.rate = self.rate.or(rate);
    }

    pub fn learned(&self, policy: &Policy, job: Option<JobTime>) -> Option<Learned> {
        let times = [job.map(|job| job.seconds), policy.job_seconds.map(Positive::get)];
        Some(Learned { jobs_per_second: self.rate?, job_seconds: times.into_iter().flatten().reduce(f64::max)? })
    }

    /// `finished` is the jobs that ended since the last call.
    pub fn observe(&mut self, observation: Observation<'_>, finished: f64) {
        let Observation { now, throttled_seconds, capped, .. } = observation;
        // After an outage, what happened in between is unknown.
        if self.samples.back().is_some_and(|last| now - last.at > QUIET_SECONDS) {
            *self = Self::default();
        }
        let completed = self.samples.back().map_or(0.0, |last| last.completed + finished);
        self.samples.push_back(Sample { at: now, completed });
        while self.samples.pop_front_if(|oldest| now - oldest.at > 3.0 * MINUTE).is_some() {}

        if let Some(seconds) = throttled_seconds {
            self.note_throttle(now, now + seconds);
            self.unhindered_since = None;
            return;
        }
        // A fleet that runs at full speed at its ceiling has outgrown what was learned.
        self.unhindered_since = capped.then(|| self.unhindered_since.unwrap_or(now));
        let outgrown = self.unhindered_since.is_some_and(|since| now - since > QUIET_SECONDS);
        if outgrown || self.incident.is_none_or(|incident| now - incident.last_end > FORGET_SECONDS) {
            self.rate = None;
        }
    }

    fn note_throttle(&mut self, now: f64, end: f64) {
        let ongoing = self.incident.filter(|incident| now - incident.last_end <= QUIET_SECONDS);
        let incident =
            self.incident.insert(ongoing.unwrap_or(Incident { first_end: end, last_end: now, throttled_seconds: 0.0 }));
        incident.throttled_seconds += (end - incident.last_end.max(now)).max(0.0);
        incident.last_end = incident.last_end.max(end);

        // Nothing more starts before `end`, so completions since an earlier throttle's end are whole periods' worth.
        let minutes = ((end - incident.first_end + SAMPLE_SECONDS) / MINUTE).floor().min(2.0);
        if minutes >= 1.0 && incident.throttled_seconds >= SUSTAINED_SECONDS {
            self.rate =
                self.completed_since(end - minutes * MINUTE).map(|jobs| jobs / (minutes * MINUTE)).or(self.rate);
        }
    }

    fn completed_since(&self, time: f64) -> Option<f64> {
        let (first, last) = (self.samples.iter().rfind(|sample| sample.at <= time)?, self.samples.back()?);
        (first.at < last.at).then_some(last.completed - first.completed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds a second at a time: the jobs done in it, the throttle left, and whether the fleet is capped.
    fn feed(
        learner: &mut Learner,
        seconds: std::ops::Range<u32>,
        each: impl Fn(u32) -> (f64, Option<f64>, bool),
    ) -> Option<Learned> {
        for second in seconds {
            let ((jobs, throttled_seconds, capped), reading) = (each(second), &Reading::default());
            learner.observe(Observation { now: second.into(), reading, throttled_seconds, capped }, jobs);
        }
        learner.learned(&Policy { job_seconds: Some(Positive::of(2.0)), ..Policy::default() }, None)
    }

    /// 200 jobs in the first 20 s of each minute, and then 429s until its end.
    fn window(second: u32) -> (f64, Option<f64>, bool) {
        match second % 60 {
            0 => (0.0, None, true),
            1..=20 => (10.0, None, true),
            past => (0.0, Some((60 - past).into()), true),
        }
    }

    #[test]
    fn a_fixed_window_is_learned_held_and_let_go_once_lifted() {
        let mut learner = Learner::default();
        assert_eq!(feed(&mut learner, 0..60, window), None);
        let found = feed(&mut learner, 60..300, window).unwrap();
        assert!((found.jobs_per_second * 60.0 - 200.0).abs() < 1.0, "{found:?}");
        assert!(feed(&mut learner, 300..360, |_| (10.0, None, true)).is_some());
        assert_eq!(feed(&mut learner, 360..400, |_| (10.0, None, true)), None);
    }

    #[test]
    fn a_quiet_queue_keeps_what_was_learned_but_not_for_ten_minutes() {
        let mut learner = Learner::default();
        feed(&mut learner, 0..300, window);
        assert!(feed(&mut learner, 300..600, |_| (0.5, None, false)).is_some());
        assert_eq!(feed(&mut learner, 600..900, |_| (0.5, None, false)), None);
    }

    #[test]
    fn stray_throttles_and_one_long_throttle_teach_nothing() {
        let strays = |second: u32| (2.0, (second % 100 < 2).then_some(1.0), true);
        assert_eq!(feed(&mut Learner::default(), 0..1000, strays), None);
        assert_eq!(feed(&mut Learner::default(), 0..500, |second| (1.0, Some((600 - second).into()), true)), None);
    }
}
