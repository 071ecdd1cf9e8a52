//! Failed polls with the store far away: as the streams open, over the HPA's period, and after the store restarts.
//!
//! Most of a trial is waiting, so several run side by side, each with a store and a scaler of its own. They take
//! turns for the polls that come all at once.

use std::{
    thread::{self, sleep},
    time::Duration,
};

use super::{SYNC, sizes, yes_or_no};
use crate::{
    chosen,
    crowd::{Crowd, Plan, Round},
    support::jobweir,
};

const RECOVERY: Duration = Duration::from_secs(10);
/// Of the polls after the restart.
const SHORT_SPREAD: Duration = Duration::from_secs(5);

pub fn run() {
    println!(
        "| Kind | Triggers | Round trip, ms | One quota | Failed, all at once | Longest of those polls, s \
         | Failed, over 15 s | Failed, 10 to 15 s after a restart |\n|---|---|---|---|---|---|---|---|"
    );
    let [few, many] = sizes();
    for (triggers, round_trip_millis, quotas) in
        [(few, 80, &[false, true][..]), (many, 20, &[false]), (many, 20, &[true])]
    {
        let kinds = ["table", "celery", "sidekiq"].into_iter().filter(|kind| chosen("KINDS", kind));
        let plans: Vec<_> = kinds
            .flat_map(|kind| quotas.iter().map(move |&quota| Plan { kind, triggers, round_trip_millis, quota }))
            .collect();
        for (plan, cells) in plans.iter().zip(side_by_side(&plans)) {
            println!("| `{}` | {triggers} | {round_trip_millis} | {} | {cells} |", plan.kind, yes_or_no(plan.quota));
        }
    }
}

fn side_by_side(plans: &[Plan]) -> Vec<String> {
    let mut crowds: Vec<_> = plans.iter().map(|&plan| Crowd::start(plan, jobweir(&["serve"]))).collect();
    let openings: Vec<_> = crowds
        .iter_mut()
        .map(|crowd| {
            crowd.open_streams();
            crowd.poll(Duration::ZERO)
        })
        .collect();
    let finish = |(mut crowd, opening): (Crowd, Round)| {
        let steady = crowd.poll(SYNC);
        crowd.restart_store();
        sleep(RECOVERY);
        let restarted = crowd.poll(SHORT_SPREAD);
        let [first, second, third] = [&opening, &steady, &restarted].map(|round| {
            if let Some(failure) = round.failures.first() {
                eprintln!("a poll failed: {failure}");
            }
            round.failures.len()
        });
        format!("{first} | {:.1} | {second} | {third}", opening.longest.as_secs_f64())
    };
    thread::scope(|scope| {
        let trials: Vec<_> = crowds.into_iter().zip(openings).map(|trial| scope.spawn(move || finish(trial))).collect();
        trials.into_iter().map(|trial| trial.join().unwrap()).collect()
    })
}
