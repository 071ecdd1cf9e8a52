//! Plays a scenario under each signal.

use std::rc::Rc;

use super::{
    Millis, Outcome, Scaler, Scenario, World, hindsight,
    incidents::Fault,
    millis,
    scenario::{HandSet, Load},
    signal::{Jobweir, Signal},
};
use crate::{
    control::{Ceiling, Platform, RateLimit, SAMPLE_SECONDS, SIZING_SECONDS, state::Decided},
    model::Limit,
};

/// After the last arrival. Some settings never finish, such as an activation threshold on a fleet at zero.
const PATIENCE: Millis = 2 * 86_400_000;
/// Under a wait target, every run lasts at least the wait and this long after the last arrival.
const SETTLING: Millis = 360_000;
const MOST_SEARCHED: usize = 2500;

pub struct Run {
    pub signal: Signal,
    /// One for each workload.
    pub outcomes: Vec<Rc<Outcome>>,
    /// Shared with the only workload's, as each holds two times for every job.
    pub total: Rc<Outcome>,
    /// At each poll, over all workloads.
    pub series: Vec<Point>,
}

pub struct Point {
    pub at: Millis,
    pub workers: u32,
    pub backlog: f64,
    pub oldest_wait: f64,
    /// jobweir's only.
    pub ceiling: Option<u32>,
}

/// jobweir first.
pub fn compare(scenario: &Scenario) -> Vec<Run> {
    let jobweir = play(scenario, Signal::Jobweir);
    if scenario.has_wait_target() {
        let others = [Signal::ListLength, Signal::Flink];
        let fixed = hindsight::fixed_targets(scenario);
        let rate = Signal::BacklogOrRate(fixed[0].signal.fixed().unwrap_or_default().to_vec());
        let others = others.into_iter().chain([rate]).map(|signal| play(scenario, signal));
        return [jobweir].into_iter().chain(fixed).chain(others).collect();
    }
    let hand_set = hand_set(scenario, &jobweir.total);
    vec![
        jobweir,
        play(scenario, Signal::AllQueued),
        play(scenario, Signal::ReadyAndRunning),
        hand_set,
        play(scenario, Signal::QueueAge),
    ]
}

impl Run {
    pub fn meets_wait(&self) -> bool {
        self.outcomes.iter().all(|outcome| outcome.meets_wait())
    }
}

pub(super) fn play(scenario: &Scenario, signal: Signal) -> Run {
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
        _ => load.scaler(),
    };
    let mut scalers: Vec<_> = scenario.loads.iter().enumerate().map(scaler).collect();
    let (mut world, mut series, mut latest) = (scenario.world(), Vec::new(), None);
    let mut jobweir = Jobweir::new(scenario, &signal);
    let poll_period = scenario.poll_period();
    let step = match &jobweir {
        Some(_) if scenario.quota == Some(RateLimit::Auto) => millis(SAMPLE_SECONDS),
        Some(_) if signal == Signal::Jobweir && scenario.has_wait_target() => millis(SIZING_SECONDS),
        _ => poll_period,
    };
    let last_arrival =
        scenario.loads.iter().filter_map(|load| load.jobs.last()).map(|job| job.arrives).max().unwrap_or(0);
    let longest_wait = scenario.loads.iter().filter_map(|load| load.workers.wait).max();
    let has_settled = |world: &World| {
        let at_rest =
            || world.fleets.iter().zip(&scenario.loads).all(|(fleet, load)| fleet.replicas() <= load.min_replicas);
        world.is_done() && longest_wait.is_none_or(|wait| world.now >= last_arrival + wait + SETTLING && at_rest())
    };

    while !has_settled(&world)
        && world.now < last_arrival + longest_wait.unwrap_or(0) + PATIENCE
        && !gives_up(&world, latest.as_deref())
    {
        // As under `serve`, a call brings a reading of its own, and the next one is a period after that.
        let now = (world.now + step).min((world.now + 1).next_multiple_of(poll_period));
        if let Some(jobweir) = &mut jobweir
            && scenario.restarts.iter().any(|at| (world.now..now).contains(at))
        {
            jobweir.restart();
        }
        world.run_until(now);
        let own = jobweir.as_mut().map(|jobweir| jobweir.answers(scenario, &world));
        latest = own.as_ref().and_then(|own| Some(own[0].as_ref()?.1.clone()));
        if !now.is_multiple_of(poll_period) {
            for (index, answer) in own.iter().flatten().enumerate() {
                let is_active = answer.as_ref().is_some_and(|(answer, _)| answer.active);
                if is_active && scenario.loads[index].pushes && world.fleets[index].replicas() == 0 {
                    world.fleets[index].scale_to(scalers[index].wake(now));
                }
            }
            continue;
        }
        let readings: Vec<_> = world.fleets.iter().map(super::fleet::Fleet::reading).collect();
        for (index, fleet) in world.fleets.iter_mut().enumerate() {
            let answer = match &own {
                Some(own) => own[index].as_ref().map(|(answer, _)| *answer),
                None => (!fleet.has(Fault::NoReadings)).then(|| signal.plain(scenario, index, &readings[index], now)),
            };
            // Without a metric, the platform leaves the fleet as it is.
            if let Some(answer) = answer {
                fleet.scale_to(scalers[index].next(now, fleet.replicas(), answer));
            }
        }
        series.push(Point {
            at: now,
            workers: world.fleets.iter().map(super::fleet::Fleet::replicas).sum(),
            backlog: readings.iter().map(|reading| reading.waiting() + reading.running.unwrap_or(0.0)).sum(),
            oldest_wait: readings.iter().filter_map(|reading| reading.oldest_ready_seconds).fold(0.0, f64::max),
            ceiling: own
                .iter()
                .flatten()
                .flatten()
                .map(|(_, decided)| decided.decision.ceiling.workers)
                .reduce(u32::saturating_add),
        });
    }
    let outcome = |fleet: super::fleet::Fleet| Rc::new(Outcome { unfinished: fleet.jobs_left(), ..fleet.outcome });
    let outcomes: Vec<_> = world.fleets.into_iter().map(outcome).collect();
    let total = match &outcomes[..] {
        [only] => Rc::clone(only),
        all => Rc::new(Outcome::sum(all.iter().map(Rc::as_ref))),
    };
    Run { signal, outcomes, total, series }
}

/// Among the maximums to try, the best is the cheapest with a p95 no worse than jobweir's, or else the quickest.
fn hand_set(scenario: &Scenario, jobweir: &Outcome) -> Run {
    let mut combinations = vec![Vec::new()];
    for load in &scenario.loads {
        let by_rate = by_rate(scenario, load);
        let choices = match load.hand_set {
            HandSet::Workers(most) => most..=most,
            HandSet::Best if combinations.len() * (by_rate as usize * 2) <= MOST_SEARCHED => {
                load.min_replicas.max(1)..=(by_rate * 2).min(load.max_replicas)
            }
            HandSet::ByRate | HandSet::Best => by_rate..=by_rate,
        };
        combinations = combinations
            .iter()
            .flat_map(|start| choices.clone().map(move |most| [&start[..], &[most]].concat()))
            .collect();
    }
    let bar = jobweir.latency(0.95);
    let rank = |run: &Run| (millis(run.total.latency(0.95).max(bar)), run.total.worker_millis);
    let runs = combinations.into_iter().map(|most| play(scenario, Signal::HandSet(most)));
    runs.min_by_key(rank).unwrap_or_else(|| play(scenario, Signal::ReadyAndRunning))
}

/// The maximum that a careful person would work out from the provider's limit.
fn by_rate(scenario: &Scenario, load: &Load) -> u32 {
    let workers = scenario.provider_rate.map_or(u32::MAX, |rate| {
        let cost = load.settings.quotas.first().map_or(1.0, |used| used.cost.get());
        Ceiling::new("", Limit::Rate { per_second: rate.per_second(), cost, job_seconds: None }, &load.settings.policy)
            .workers
    });
    workers.clamp(load.min_replicas.max(1), load.max_replicas)
}
