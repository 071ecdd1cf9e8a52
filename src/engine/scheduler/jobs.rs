//! Runs one job of the timetable, and reports back however it ends.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};

use super::{
    Inner, Subject, Turn,
    lanes::Lane,
    subject::guarded,
    timetable::{Job, Key},
};
use crate::sources::{
    queue::Probe,
    store::{Budget, Urgency},
};

pub(super) async fn run(scheduler: Arc<Inner>, job: Job) {
    match job {
        Job::Read { key, subject, lane, count } => {
            let turn = Turn { count, budget: Budget::start(lane.urgency()), meter: scheduler.meter.clone() };
            let active = AssertUnwindSafe(subject.read(&turn)).catch_unwind().await.ok().flatten();
            scheduler.change(|timetable, now| timetable.read_ended(key, lane, turn.budget.spent(), active, now));
        }
        Job::Prepare { key, subject } => {
            let budget = Budget::start(Urgency::Background);
            let probe = guarded(&budget, subject.probe(&budget)).await;
            scheduler.change(|timetable, now| timetable.prepared(key, probe, now));
        }
        Job::Probe { lane, members } => probe(&scheduler, lane, members).await,
        Job::ReportCost { subject, cost } => subject.report_cost(cost).await,
    }
}

async fn probe(scheduler: &Inner, lane: Lane, members: Vec<(Key, Arc<dyn Subject>, Arc<Probe>)>) {
    let probes: Vec<_> = members.iter().map(|(_, _, probe)| &**probe).collect();
    let budget = Budget::start(lane.urgency());
    let outcome = guarded(&budget, scheduler.prober.run(&probes, &budget)).await;
    let cost = budget.spent();
    let cause = outcome.as_ref().err().map(|error| error.cause.name());
    tracing::debug!(workloads = probes.len(), store_millis = cost.as_secs_f64() * 1e3, cause, "probe");
    if let Some(meter) = &scheduler.meter {
        meter.count_probes(probes.len());
    }
    let keys: Vec<_> = members.iter().map(|(key, ..)| *key).collect();
    let one_table = probes.iter().all(|probe| probe.relations() == probes[0].relations());
    scheduler
        .change(|timetable, now| timetable.batch_ended(lane, &keys, one_table, (outcome.as_ref().err(), cost), now));

    // Each on its own, since one may have to wait for its workers' heartbeats.
    let finish = |((key, subject, probe), found): ((Key, Arc<dyn Subject>, Arc<Probe>), _)| async move {
        match found {
            Ok(false) if probe.has_shared_part() => {
                let budget = Budget::start(Urgency::Background);
                (key, guarded(&budget, subject.active_in_shared(&budget)).await)
            }
            found => (key, found),
        }
    };
    let answers: FuturesUnordered<_> = members.into_iter().zip(outcome.unwrap_or_default()).map(finish).collect();
    let mut answers = answers.ready_chunks(256);
    while let Some(answers) = answers.next().await {
        scheduler
            .change(|timetable, now| answers.into_iter().for_each(|(key, found)| timetable.probed(key, found, now)));
    }
}
