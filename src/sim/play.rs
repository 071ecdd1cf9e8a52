//! Plays a scenario under one signal: readings, the platform's polls, and the time between them.

use std::sync::Arc;

use super::{
    Millis, Outcome, Run, Scaler, Scenario, World,
    fleet::Fleet,
    incidents::Fault,
    millis,
    platform::Answer,
    run::Point,
    scenario::Load,
    seconds,
    signal::{Answers, Jobweir, Signal},
};
use crate::control::{Platform, RateLimit, SAMPLE_SECONDS, SIZING_SECONDS, state::Decided};

/// After the last arrival. Some settings never finish, such as an activation threshold on a fleet at zero.
const PATIENCE: Millis = 2 * 86_400_000;
/// Under a wait target, every run lasts at least the wait and this long after the last arrival.
const SETTLING: Millis = 360_000;
/// Readings of an idle queue may get this many times rarer each time, and this rare, before the estimator sees a gap.
const STRIDE_GROWTH: Millis = 2;
const LONGEST_STRIDE: Millis = 180_000;
/// Beside a worker's start, no ramp toward an expected burst takes longer.
const LONGEST_RAMP: Millis = 3_900_000;

pub fn play(scenario: &Scenario, signal: Signal) -> Run {
    play_unless(scenario, signal, |_, _| false)
}

/// `gives_up` sees each step, with jobweir's decision for the first workload.
///
/// It runs until the last job is done. The idle fleet's scale-down after that is left out, which flatters the
/// larger fleets, except under a wait target: there a fleet that was too large is what is being measured.
pub(super) fn play_unless(
    scenario: &Scenario,
    signal: Signal,
    mut gives_up: impl FnMut(&World, Option<&Decided>) -> bool,
) -> Run {
    let scaler = |(index, load): (usize, &Load)| match &signal {
        Signal::HandSet(most) => Scaler::new(Platform { max_replicas: Some(most[index]), ..load.platform }),
        // KEDA's own triggers are only polled.
        _ => load.scaler(signal == Signal::Jobweir || signal.fixed().is_some()),
    };
    let mut scalers: Vec<_> = scenario.loads.iter().enumerate().map(scaler).collect();
    let (mut world, mut series, mut answers) = (scenario.world(), Vec::<Point>::new(), Answers::new());
    let mut jobweir = Jobweir::new(scenario, &signal);
    let mut pace = Pace::new(scenario, &signal, jobweir.as_ref().is_some_and(Jobweir::has_state));

    while !pace.is_over(&world) && !gives_up(&world, answers.first().and_then(|own| own.as_ref()?.1.as_deref())) {
        let now = pace.next(&world, &answers);
        if let Some(jobweir) = &mut jobweir
            && scenario.restarts.iter().any(|at| (world.now..now).contains(at))
        {
            jobweir.restart(seconds(world.now), scenario.saves_state);
        }
        world.run_until(now);
        answers.clear();
        match &mut jobweir {
            Some(jobweir) => jobweir.answer(scenario, &world, &mut answers),
            None => answers.extend(world.fleets.iter().enumerate().map(|(index, fleet)| {
                (!fleet.has(Fault::NoReadings)).then(|| (signal.plain(scenario, index, &fleet.reading(), now), None))
            })),
        }
        let is_poll = now.is_multiple_of(pace.poll);
        for ((fleet, scaler), answer) in world.fleets.iter_mut().zip(&mut scalers).zip(&answers) {
            // Without a metric, the platform leaves the fleet as it is.
            match answer {
                Some((answer, _)) if is_poll => fleet.scale_to(scaler.next(now, fleet.replicas(), *answer)),
                Some((answer, _)) if answer.active && scaler.is_pushed && fleet.replicas() == 0 => {
                    fleet.scale_to(scaler.wake(now));
                }
                _ => {}
            }
        }
        if is_poll {
            while let Some(last) = series.last().filter(|last| last.at + pace.poll < now) {
                series.push(Point { at: last.at + pace.poll, ..*last });
            }
            let decisions = answers.iter().flatten().filter_map(|(_, decided)| decided.as_ref());
            series.push(Point {
                at: now,
                workers: world.fleets.iter().map(Fleet::replicas).sum(),
                backlog: world.fleets.iter().map(Fleet::backlog).sum::<usize>() as f64,
                oldest_wait: world.fleets.iter().filter_map(Fleet::oldest_wait).fold(0.0, f64::max),
                ceiling: decisions.map(|decided| decided.decision.ceiling.workers).reduce(u32::saturating_add),
            });
        }
    }
    let outcome = |fleet: Fleet| Arc::new(Outcome { unfinished: fleet.jobs_left(), ..fleet.outcome });
    let outcomes: Vec<_> = world.fleets.into_iter().map(outcome).collect();
    let total = match &outcomes[..] {
        [only] => Arc::clone(only),
        all => Arc::new(Outcome::sum(all.iter().map(Arc::as_ref))),
    };
    Run { signal, outcomes, total, series }
}

/// When the queues are read: as often as `serve` reads them, less the readings that could only repeat the last.
struct Pace<'a> {
    scenario: &'a Scenario,
    step: Millis,
    poll: Millis,
    /// Whether the signal has an estimator, to which a long time without a reading is a gap.
    has_state: bool,
    stride: Millis,
    last_arrival: Millis,
    longest_wait: Option<Millis>,
}

impl<'a> Pace<'a> {
    fn new(scenario: &'a Scenario, signal: &Signal, has_state: bool) -> Self {
        let poll = scenario.poll_period();
        let step = match signal {
            _ if has_state && scenario.quota == Some(RateLimit::Auto) => millis(SAMPLE_SECONDS),
            Signal::Jobweir if scenario.has_wait_target() => millis(SIZING_SECONDS),
            _ => poll,
        };
        let loads = || scenario.loads.iter();
        let last_arrival = loads().filter_map(|load| load.jobs.last()).map(|job| job.arrives).max().unwrap_or(0);
        let longest_wait = loads().filter_map(|load| load.workers.wait).max();
        Self { scenario, step, poll, has_state, stride: poll, last_arrival, longest_wait }
    }

    fn is_at_minimum(&self, world: &World) -> bool {
        world.fleets.iter().zip(&self.scenario.loads).all(|(fleet, load)| fleet.replicas() <= load.min_replicas)
    }

    fn settles_at(&self) -> Millis {
        self.last_arrival + self.longest_wait.map_or(0, |wait| wait + SETTLING)
    }

    fn is_over(&self, world: &World) -> bool {
        let has_settled = self.longest_wait.is_none() || world.now >= self.settles_at() && self.is_at_minimum(world);
        has_settled && world.is_done() || world.now >= self.last_arrival + self.longest_wait.unwrap_or(0) + PATIENCE
    }

    fn next(&mut self, world: &World, answers: &Answers) -> Millis {
        let (now, loads) = (world.now, &self.scenario.loads);
        // As under `serve`, a call brings a reading of its own, and the next one is a step after that.
        let next_poll = (now + 1).next_multiple_of(self.poll);
        let usual = (now + self.step).min(next_poll);
        let stride = std::mem::replace(&mut self.stride, self.poll);
        // A quota, a scheduled job and a waiting job all change an answer as time alone passes.
        let is_still = self.scenario.quota.is_none()
            && loads.iter().all(|load| !load.view.shows_scheduled())
            && world.fleets.iter().all(|fleet| fleet.waiting() == 0);
        if !is_still {
            return usual;
        }
        let due = answers.iter().zip(loads).filter_map(|(answer, load)| {
            let burst = answer.as_ref()?.1.as_ref()?.estimate.expected?;
            Some((now + millis(burst.cohort.from)).saturating_sub(load.workers.cold_start + LONGEST_RAMP))
        });
        let events = world.fleets.iter().filter_map(Fleet::next_event).chain(due);
        let end = Some(self.settles_at()).filter(|end| *end > now);
        let still_until = events.chain(end).min().unwrap_or(next_poll).saturating_sub(1).max(now);
        let is_idle = |answer: &Option<(Answer, _)>| answer.as_ref().is_some_and(|(answer, _)| answer.metric == 0.0);
        if now > 0 && now.is_multiple_of(self.poll) && answers.iter().all(is_idle) && self.is_at_minimum(world) {
            let most = if self.has_state { (stride * STRIDE_GROWTH).min(LONGEST_STRIDE) } else { Millis::MAX };
            let skipped = (still_until - now).min(most) / self.poll * self.poll;
            if skipped > 0 {
                self.stride = skipped;
                return now + skipped;
            }
        }
        (now + (still_until - now) / self.step * self.step).clamp(usual, next_poll)
    }
}
