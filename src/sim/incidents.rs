//! What goes wrong in a scenario, and when: `dependency 2 from 600s to 900s, crash from 20min to 22min`.

use super::{Millis, arrivals::span, millis};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    /// What the jobs share serves this many at full speed. With 0 it hangs.
    Dependency(u32),
    /// This share of the attempts fails, and is tried again.
    Failures(f64),
    /// The store counts only this share of the attempts that end.
    Counter(f64),
    /// New workers do not start.
    NoStarts,
    /// Every worker dies, and none starts. The store shows their jobs as running until the end.
    Crash,
    /// The store cannot be read.
    NoReadings,
    /// The store shows this many jobs as running that nobody runs.
    Orphans(u32),
}

#[derive(Clone, Copy, Debug)]
struct Incident {
    fault: Fault,
    from: Millis,
    until: Millis,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Incidents(Vec<Incident>);

impl Incidents {
    /// The error completes "write".
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let all: Option<_> = text.split(',').map(incident).collect();
        all.map(Self).ok_or(
            "incidents such as dependency 2 from 600s to 900s, crash from 20min to 22min; the others are failures 0.8, \
             counter 0.5, orphans 1, noStarts and noReadings",
        )
    }

    pub fn at(&self, now: Millis) -> impl Iterator<Item = Fault> {
        self.0
            .iter()
            .filter(move |incident| (incident.from..incident.until).contains(&now))
            .map(|incident| incident.fault)
    }

    /// When the next one begins or ends.
    pub fn next_change(&self, now: Millis) -> Option<Millis> {
        let times = self.0.iter().flat_map(|incident| [incident.from, incident.until]);
        times.filter(|time| (now + 1..Millis::MAX).contains(time)).min()
    }
}

fn incident(text: &str) -> Option<Incident> {
    let time = |text: &str| if matches!(text.trim(), "0" | "0s") { Some(0) } else { span(text.trim()).map(millis) };
    let (text, until) =
        text.split_once(" to ").map_or(Some((text, Millis::MAX)), |(text, end)| Some((text, time(end)?)))?;
    let (text, from) = text.split_once(" from ").map_or(Some((text, 0)), |(text, start)| Some((text, time(start)?)))?;
    let share = |text: &str| text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    let fault = match text.split_whitespace().collect::<Vec<_>>()[..] {
        ["dependency", slots] => Fault::Dependency(slots.parse().ok()?),
        ["failures", part] => Fault::Failures(share(part)?),
        ["counter", part] => Fault::Counter(share(part)?),
        ["orphans", jobs] => Fault::Orphans(jobs.parse().ok()?),
        ["noStarts"] => Fault::NoStarts,
        ["crash"] => Fault::Crash,
        ["noReadings"] => Fault::NoReadings,
        _ => return None,
    };
    (from < until).then_some(Incident { fault, from, until })
}
