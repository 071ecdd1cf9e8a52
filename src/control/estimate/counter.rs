//! Turns either form of a completion count into the jobs that finished between two readings.

use std::collections::VecDeque;

use crate::model::Completed;

const MINUTE: f64 = 60.0;

#[derive(Clone, Debug, Default)]
pub(super) enum Counter {
    #[default]
    Unread,
    Total(f64),
    /// What the last minute's count is made of, oldest first.
    LastMinute(VecDeque<Finished>),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Finished {
    from: f64,
    until: f64,
    jobs: f64,
}

impl Counter {
    /// `None` at first, and where the count was reset or its rows were deleted.
    pub fn since_last(&mut self, now: f64, completed: Option<Completed>) -> Option<f64> {
        let (jobs, next) = match (std::mem::take(self), completed?) {
            (Self::Total(before), Completed::Total(total)) => (Some(total - before), Self::Total(total)),
            (_, Completed::Total(total)) => (None, Self::Total(total)),
            (before, Completed::LastMinute(count)) => {
                if let Self::LastMinute(mut parts) = before {
                    (slide(&mut parts, now, count), Self::LastMinute(parts))
                } else {
                    (None, Self::LastMinute([Finished { from: now - MINUTE, until: now, jobs: count }].into()))
                }
            }
        };
        *self = next;
        jobs.filter(|jobs| *jobs >= 0.0)
    }
}

/// The new jobs are the count, less the earlier ones that it still holds.
fn slide(parts: &mut VecDeque<Finished>, now: f64, count: f64) -> Option<f64> {
    let (start, from) = (now - MINUTE, parts.back()?.until);
    while parts.pop_front_if(|part| part.until <= start).is_some() {}
    // A lump, as from cancelled rows, leaves the count all at once, and the count shows when.
    let is_lump =
        |part: &Finished| part.jobs > 100.0 && part.jobs > count / 2.0 && part.until - part.from < MINUTE / 4.0;
    if let Some(first) = parts.front_mut().filter(|first| first.from < start && !is_lump(first)) {
        first.jobs *= (first.until - start) / (first.until - first.from);
        first.from = start;
    }
    let jobs = count - parts.iter().map(|part| part.jobs).sum::<f64>();
    parts.push_back(Finished { from: from.max(start), until: now, jobs: jobs.max(0.0) });
    if -jobs > 5.0 + count / 10.0 {
        // Rows were deleted, and the oldest go first.
        parts.iter_mut().fold(-jobs, |excess, part| {
            let deleted = excess.min(part.jobs);
            part.jobs -= deleted;
            excess - deleted
        });
        return None;
    }
    // Readings over a minute apart see only its last minute.
    Some(jobs.max(0.0) * ((now - from) / MINUTE).max(1.0))
}
