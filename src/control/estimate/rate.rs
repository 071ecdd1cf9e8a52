//! A count over an exposure, taken since the last change: jobs a second, or jobs a slot-second.
//!
//! A long mean is steady and a short one is quick. This keeps a long one, and cuts it where a likelihood-ratio test
//! shows that the rate has changed.

use std::{collections::VecDeque, ops::Add};

/// A change of less than this factor is left to the mean.
const MIN_CHANGE: f64 = 1.2;
/// A fall has to last this long, since any pause looks like one.
const MIN_FALL_SECONDS: f64 = 9.0;
/// A rise of this factor needs only two readings.
const STEEP_RISE: f64 = 4.0;
const STEEP_RISE_SECONDS: f64 = 3.0;
/// With more spans than this, the older ones are merged.
const MAX_SPANS: usize = 24;
/// A count that moves less often than this is not a counter with steps, but a quiet queue.
const MAX_STEP_SECONDS: f64 = 65.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    pub count: f64,
    pub exposure: f64,
    pub seconds: f64,
}

impl Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            exposure: self.exposure + other.exposure,
            seconds: self.seconds + other.seconds,
        }
    }
}

impl Span {
    pub fn timed(count: f64, seconds: f64) -> Self {
        Self { count, exposure: seconds, seconds }
    }

    pub fn rate(self) -> Option<f64> {
        (self.exposure > 0.0).then(|| self.count / self.exposure)
    }

    #[must_use]
    pub fn scaled(self, factor: f64) -> Self {
        Self { count: self.count * factor, exposure: self.exposure * factor, seconds: self.seconds * factor }
    }

    /// The least and the most exposure that one count can take, at so many standard errors.
    pub fn inverse_bounds(self, dispersion: f64, errors: f64) -> [f64; 2] {
        let error = errors * (dispersion * (self.count + dispersion)).sqrt();
        [self.exposure / (self.count + error), self.exposure / (self.count - error).max(self.count / 4.0).max(1e-9)]
    }

    /// The squared difference from the `other`'s rate, in standard errors of independent counts.
    pub fn residual(self, other: Self) -> Option<f64> {
        let (count, share) = (self.count + other.count, self.exposure / (self.exposure + other.exposure));
        let residual = (self.count - count * share).powi(2) / (count * share * (1.0 - share)).max(0.25);
        (count > 0.0 && self.exposure.min(other.exposure) > 0.0).then_some(residual)
    }

    /// The log-likelihood of the count, if it came at `rate`, up to a constant.
    fn likelihood(self, rate: f64) -> f64 {
        if self.count > 0.0 { self.count * rate.ln() } else { 0.0 }
    }
}

/// How much of the past a mean rests on: at least these seconds and this count, and no more than `max_seconds`.
#[derive(Clone, Copy)]
pub struct Memory {
    pub seconds: f64,
    pub count: f64,
    pub max_seconds: f64,
    /// The log-likelihood ratio that shows a change. 8 is four standard errors.
    pub change: f64,
    /// How long any other rise has to last.
    pub rise_seconds: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Rate {
    /// Newest first. Each ends as the count moves, so a counter that moves in steps gives whole steps.
    spans: VecDeque<Span>,
    /// Since the count last moved.
    pub open: Span,
    /// The longest time between two moves, of late.
    step_seconds: f64,
    /// The last span before any merging, and how many there were, for the dispersion.
    last: Span,
    compared: f64,
    /// Variance over mean of the counts. It is 1 for independent jobs, and more for jobs that come in clumps.
    dispersion: f64,
    /// What its owner knows the dispersion to be at least.
    pub min_dispersion: f64,
    /// The spans since the last change.
    pub current: Span,
    /// The part of that which came all at once.
    batch: Span,
}

impl Rate {
    pub fn dispersion(&self) -> f64 {
        self.dispersion.max(self.min_dispersion).max(1.0)
    }

    /// Whether the count has stood still for longer than its steps explain.
    pub fn is_silent(&self) -> bool {
        self.open.seconds > 1.5 * self.step_seconds
    }

    /// The rate that is likely to go on: 600 jobs at once, beside 2 a second, leave it at 2.
    pub fn without_batch(&self) -> Option<f64> {
        Span { count: self.current.count - self.batch.count, ..self.current }.rate()
    }

    /// With `counts_silence`, time without a count lowers the rate. Otherwise it waits for the next count.
    pub fn add(&mut self, span: Span, memory: Memory, counts_silence: bool) {
        self.open = self.open + span;
        if self.open.count.min(self.open.exposure) > 0.0
            || (counts_silence && self.open.seconds > 2.0 * MAX_STEP_SECONDS)
        {
            let closed = std::mem::take(&mut self.open);
            self.close(closed, memory);
        }
        let silence = Some(self.open).filter(|_| counts_silence && (self.is_silent() || self.spans.is_empty()));
        let spans: Vec<_> = silence.into_iter().chain(self.spans.iter().copied()).collect();
        let steady = since_last_change(&spans, memory.change * self.dispersion(), memory.rise_seconds);
        self.current = sum(steady);
        let is_batch = |span: &&Span| span.count > 10.0 + self.current.count / 2.0;
        let is_brief = |span: &&Span| steady.len() > 1 && span.seconds < self.current.seconds * 0.6;
        self.batch = steady.iter().filter(is_batch).find(is_brief).copied().unwrap_or_default();
    }

    fn close(&mut self, span: Span, memory: Memory) {
        let last = std::mem::replace(&mut self.last, span);
        if let Some(residual) = span.residual(last) {
            // Clipped, so that one real change does not pass for noise.
            self.compared = (self.compared + 1.0).min(40.0);
            self.dispersion += (residual.min(8.0 * self.dispersion()) - self.dispersion) / (self.compared + 2.0);
        }
        let step =
            if span.count.min(last.count) > 0.0 { span.seconds.min(last.seconds).min(MAX_STEP_SECONDS) } else { 0.0 };
        self.step_seconds = step.max(self.step_seconds * 0.9);

        self.spans.push_front(span);
        let (mut kept, enough) = (Span::default(), memory.count * self.dispersion());
        let needed = self.spans.iter().take_while(|span| {
            let has_enough =
                kept.seconds >= memory.max_seconds || kept.seconds >= memory.seconds && kept.count >= enough;
            kept = kept + **span;
            !has_enough
        });
        self.spans.truncate(needed.count());
        if self.spans.len() > MAX_SPANS {
            // The pair that is shortest for its age, so that recent changes can still be placed exactly.
            let mut age = 0.0;
            let lengths = (1..self.spans.len()).map(|index| {
                age += self.spans[index - 1].seconds;
                (index, (self.spans[index - 1].seconds + self.spans[index].seconds) / age)
            });
            let index = lengths.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(1, |(index, _)| index);
            self.spans[index - 1] = self.spans[index - 1] + self.spans[index];
            self.spans.remove(index);
        }
    }
}

fn sum(spans: &[Span]) -> Span {
    spans.iter().fold(Span::default(), |sum, span| sum + *span)
}

/// The newest of `spans` that share one rate.
fn since_last_change(spans: &[Span], threshold: f64, rise_seconds: f64) -> &[Span] {
    let all = sum(spans);
    let (mut recent, mut best) = (Span::default(), (spans.len(), threshold));
    for (length, span) in (1..spans.len()).zip(spans) {
        recent = recent + *span;
        let earlier = all + recent.scaled(-1.0);
        let (Some(now), Some(before), Some(mean)) = (recent.rate(), earlier.rate(), all.rate()) else { continue };
        let has_fallen = now * MIN_CHANGE < before && recent.seconds >= MIN_FALL_SECONDS;
        let needed = if now > before * STEEP_RISE { STEEP_RISE_SECONDS } else { rise_seconds };
        if has_fallen || now > before * MIN_CHANGE && recent.seconds >= needed {
            let evidence = recent.likelihood(now / mean) + earlier.likelihood(before.max(1e-12) / mean);
            if evidence > best.1 {
                best = (length, evidence);
            }
        }
    }
    if best.0 < spans.len() { since_last_change(&spans[..best.0], threshold, rise_seconds) } else { spans }
}
