//! Made-up traffic, such as `6/s for 30s, 0/s for 5min, 2/s for 1min taking 10s`.

use fastrand::Rng;

use super::{Millis, millis};
use crate::model::{Positive, Rate};

/// Keeps a run within memory and patience.
pub const MOST_JOBS: usize = 5_000_000;
pub const LONGEST: Millis = 32 * 86_400_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arrival {
    pub at: Millis,
    /// What the job takes, where its source tells.
    pub seconds: Option<f64>,
    /// What it really waited, where its source tells.
    pub waited: Option<f64>,
}

/// Jobs come evenly within each phase, or as a `poisson` process. The error completes "write".
pub(super) fn parse(text: &str, mut poisson: Option<&mut Rng>) -> Result<Vec<Arrival>, &'static str> {
    let (mut jobs, mut start) = (Vec::new(), 0.0);
    for phase in text.split(',') {
        let (per_second, length, seconds) =
            parse_phase(phase).ok_or("phases such as 6/s for 30s, 0/s for 5min, 2/s for 1min taking 10s")?;
        let count = crate::model::ceil(per_second * length);
        if jobs.len() as f64 + count > MOST_JOBS as f64 || millis(start + length) > LONGEST {
            return Err("at most 5000000 jobs over at most 32 days");
        }
        let job = |offset: f64| Arrival { at: millis(start + offset), seconds, waited: None };
        if let Some(random) = &mut poisson {
            let next = |offset: &f64| Some(offset - (1.0 - random.f64()).ln() / per_second);
            jobs.extend(std::iter::successors(Some(0.0), next).skip(1).take_while(|offset| *offset < length).map(job));
        } else {
            jobs.extend((0..count as u32).map(|index| job(f64::from(index) / per_second)));
        }
        start += length;
    }
    if jobs.is_empty() { Err("at least one phase with jobs") } else { Ok(jobs) }
}

fn parse_phase(phase: &str) -> Option<(f64, f64, Option<f64>)> {
    let (rate, rest) = phase.split_once(" for ")?;
    let quiet = rate.split('/').next()?.trim().parse::<f64>() == Ok(0.0);
    let per_second = if quiet { 0.0 } else { rate.parse::<Rate>().ok()?.per_second() };
    match rest.split_once(" taking ") {
        Some((length, job)) => Some((per_second, span(length)?, Some(span(job)?))),
        None => Some((per_second, span(rest)?, None)),
    }
}

/// In seconds. It is written as the period of a rate is.
pub fn span(text: &str) -> Option<f64> {
    let period = || Some(format!("1/{text}").parse::<Rate>().ok()?.period());
    text.parse().ok().or_else(period).map(Positive::get)
}
