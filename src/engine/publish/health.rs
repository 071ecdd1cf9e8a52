//! A workload's health as people see it, and the log line and the Event that each change of it gets.

use serde::Serialize;

use super::{Number, Owners};
use crate::control::{Cause, Condition};

/// A change is announced once it has lasted this long, and a recovery once it has lasted the second time.
const TROUBLE_SECONDS: f64 = 5.0;
const RECOVERY_SECONDS: f64 = 20.0;
/// Kubernetes forgets an Event after an hour.
const REPEAT_SECONDS: f64 = 1800.0;

#[derive(Clone, Debug, Serialize)]
pub struct HealthReport {
    pub state: Condition,
    pub cause: Option<Cause>,
    /// In Unix seconds.
    pub since: Number,
    pub message: String,
}

/// `None` stands for `ok` and `idle` alike, between which a healthy workload moves all day.
type Trouble = Option<(Condition, Option<Cause>)>;

#[derive(Clone, Copy, Default)]
pub(super) struct Announcer {
    announced: Trouble,
    announced_at: f64,
    /// What differs from that, and since when.
    pending: Option<(Trouble, f64)>,
}

impl Announcer {
    /// Whether this is to be announced now.
    pub fn is_news(&mut self, state: Condition, cause: Option<Cause>, now: f64) -> bool {
        let trouble = state.needs_a_person().then_some((state, cause));
        let is_news = if trouble == self.announced {
            self.pending = None;
            trouble.is_some() && now - self.announced_at >= REPEAT_SECONDS
        } else {
            // Trouble whose cause is still changing is trouble all the same.
            let goes_on = |(pending, _): &(Trouble, f64)| *pending == trouble || self.announced.is_none();
            let since = self.pending.filter(goes_on).map_or(now, |(_, since)| since);
            self.pending = Some((trouble, since));
            now - since >= if trouble.is_some() { TROUBLE_SECONDS } else { RECOVERY_SECONDS }
        };
        if is_news {
            *self = Self { announced: trouble, announced_at: now, pending: None };
        }
        is_news
    }
}

impl HealthReport {
    pub(super) fn announce(&self, workload: &str, owners: &Owners) {
        let (state, cause, is_trouble) = (self.state.name(), self.cause.map(Cause::name), self.state.needs_a_person());
        if is_trouble {
            tracing::warn!(workload, state, cause, detail = self.message, "health changed");
        } else {
            tracing::info!(workload, state, detail = self.message, "health changed");
        }
        let word = cause.unwrap_or(if is_trouble { state } else { "healthy" });
        let reason = word[..1].to_uppercase() + &word[1..];
        let because = cause.map_or(String::new(), |cause| format!(" ({cause})"));
        owners.publish(is_trouble, &reason, &format!("{workload}: {state}{because}. {}", self.message));
    }
}

#[test]
fn a_blip_is_no_news_and_a_lasting_change_is_announced_once() {
    let mut announcer = Announcer::default();
    let mut news = |state, seconds: std::ops::Range<u32>| {
        seconds.filter(|at| announcer.is_news(state, None, (*at).into())).count()
    };
    let course = [
        (Condition::Late, 0..3),
        (Condition::Ok, 3..60),
        (Condition::Late, 60..90),
        (Condition::Idle, 90..100),
        (Condition::Late, 100..130),
        (Condition::Ok, 130..4000),
    ];
    assert_eq!(course.map(|(state, seconds)| news(state, seconds)), [0, 0, 1, 0, 0, 1]);
}
