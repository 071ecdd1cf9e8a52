//! Checks a store's count of completions against what the queue itself proves.
//!
//! Counters stop, miss failed attempts and lose pruned rows. A queue that shrinks, or whose head moves, shows that jobs
//! have ended whatever the counter says. Both are lower bounds, so the higher one wins.

/// Jobs that the queue may prove beyond the counter before that means anything.
const SLACK_JOBS: f64 = 5.0;
/// Seconds of a dated queue over which the counter's coverage is measured.
const COVERAGE_SECONDS: f64 = 60.0;
/// A counter that sees less than this share of the jobs is scaled up, and one below the second is not used.
const SHORT_COVERAGE: f64 = 0.8;
const MIN_COVERAGE: f64 = 0.1;

/// What one interval shows of the jobs that ended in it.
#[derive(Clone, Copy)]
pub(super) struct Evidence {
    pub seconds: f64,
    pub counted: Option<f64>,
    /// The fewest that can have ended, by the queue's counts and its head.
    pub proven: f64,
    /// Jobs waited throughout and the store dates the oldest, so `proven` is all of them.
    pub dated: bool,
    /// By the busy slots and the job time so far.
    pub expected: Option<f64>,
}

pub(super) struct Audited {
    pub finished: f64,
    /// The same, if it was observed and so can time the jobs.
    pub observed: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Audit {
    /// Jobs that were proven before the counter had them. They come off its next step.
    ahead: f64,
    /// The counter's largest step of late.
    step: f64,
    /// Jobs that were proven since it last moved.
    uncounted: f64,
    /// Fading sums over dated intervals.
    counted: f64,
    finished: f64,
}

impl Audit {
    /// The share of the ended jobs that the counter sees, if it clearly misses some.
    pub fn coverage(&self) -> Option<f64> {
        if self.uncounted > self.slack() {
            return Some(0.0);
        }
        (self.counted + self.slack() < SHORT_COVERAGE * self.finished).then(|| self.counted / self.finished)
    }

    fn slack(&self) -> f64 {
        SLACK_JOBS + 1.5 * self.step
    }

    pub fn check(&mut self, evidence: Evidence) -> Audited {
        let Evidence { seconds, counted, proven, dated, expected } = evidence;
        match counted {
            Some(jobs) if jobs > 0.0 => (self.step, self.uncounted) = (jobs.max(self.step * 0.9), 0.0),
            Some(_) => self.uncounted += proven,
            None => {}
        }
        let coverage = self.coverage().unwrap_or(1.0);
        let scaled = counted.filter(|_| coverage >= MIN_COVERAGE).map(|jobs| jobs / coverage);
        let Some(claimed) = (if dated { Some(counted.unwrap_or(0.0)) } else { scaled }) else {
            return Audited { finished: expected.unwrap_or(0.0).max(proven), observed: None };
        };
        let finished = (claimed - self.ahead).max(proven);
        self.ahead = (self.ahead + finished - claimed).clamp(0.0, self.slack());
        if dated && counted.is_some() {
            let kept = (-seconds / COVERAGE_SECONDS).exp();
            (self.counted, self.finished) = (self.counted * kept + claimed, self.finished * kept + finished);
        }
        Audited { finished, observed: Some(if dated { finished } else { claimed }) }
    }
}
