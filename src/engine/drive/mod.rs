//! The loop behind `drive`: one for each fleet of the config.

mod pace;
mod remote;

use std::{
    collections::BTreeMap,
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use remote::{Change, Remote};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::{
    config::FleetSettings,
    control::fleet::{Demand, Plan, Timers, plan},
    engine::{
        publish::{FleetReport, Status},
        service::Service,
    },
    model::quote,
};

const ROUND: Duration = Duration::from_secs(1);
const NEVER_STOP: &str = "idle VMs never stop, and only stopped ones are deleted: start their workers through run-worker, \
                          or add `retire: idle` to the fleet, which can lose a job that starts as its VM goes";

/// Runs until dropped. A reload leaves the fleets that it does not change running.
pub async fn drive(service: Arc<Service>, dry_run: bool) {
    let mut running: BTreeMap<String, (FleetSettings, AbortOnDropHandle<()>)> = BTreeMap::new();
    let mut reloads = service.reloads();
    loop {
        let fleets = service.with_catalog(|catalog| catalog.fleets.clone());
        for (name, (settings, task)) in std::mem::take(&mut running) {
            if fleets.get(&name) == Some(&settings) {
                running.insert(name, (settings, task));
            } else {
                // A set has one writer at a time.
                task.abort();
                let _ = task.await;
                service.fleets.lock().remove(&name);
            }
        }
        for (name, settings) in fleets {
            running.entry(name).or_insert_with_key(|name| {
                let driver = Driver::new(name, settings.clone(), Arc::clone(&service), dry_run);
                let task = tokio::spawn(driver.run().instrument(tracing::error_span!("fleet", name)));
                (settings, AbortOnDropHandle::new(task))
            });
        }
        if reloads.changed().await.is_err() {
            return;
        }
    }
}

struct Driver {
    name: String,
    settings: FleetSettings,
    service: Arc<Service>,
    remote: Remote,
    timers: Timers,
    began: Instant,
    /// In a dry run, the plan that was printed last.
    printed: Option<Vec<String>>,
}

impl Driver {
    fn new(name: &str, settings: FleetSettings, service: Arc<Service>, dry_run: bool) -> Self {
        let (remote, printed) = (Remote::new(&settings), dry_run.then(Vec::new));
        Self {
            name: name.to_owned(),
            settings,
            service,
            remote,
            timers: Timers::default(),
            began: Instant::now(),
            printed,
        }
    }

    async fn run(mut self) {
        loop {
            if self.round(false).await {
                self.round(true).await;
            }
            sleep(ROUND).await;
        }
    }

    /// A change follows straight on a read of the set and then of the queue. Says whether one waits for such reads.
    async fn round(&mut self, to_change: bool) -> bool {
        let fresh = self.remote.refresh(to_change).await;
        let status = self.decision(fresh).await;
        let mut problems: Vec<_> = self.remote.problems().cloned().collect();
        problems
            .extend(status.as_ref().err().map(|why| format!("the queue cannot be read, so the fleet stays: {why}")));
        let set = self.remote.shown.as_ref().map(|shown| &shown.set);
        let demand = status.as_ref().ok().map(demand);
        let now = self.began.elapsed().as_secs_f64();
        let mut plan = set.map(|set| plan(self.settings.rules, demand, set, &self.timers, now)).unwrap_or_default();
        self.timers = std::mem::take(&mut plan.timers);
        problems.extend(plan.stranger.map(|worker| {
            format!("no VM's host name is in that of the worker {}: name workers after their host", quote(worker))
        }));
        problems.extend(plan.never_stop.then(|| NEVER_STOP.to_owned()));
        let (changes, wanted) = (changes(&plan), plan.wanted);
        self.publish(FleetReport::new(
            &self.settings,
            set.filter(|_| self.remote.is_readable()),
            wanted,
            self.remote.errors,
            problems,
        ));

        if let Some(printed) = &mut self.printed {
            let mut lines: Vec<_> = changes.into_iter().map(|(_, words)| format!("would {words}")).collect();
            if lines.is_empty() {
                lines.push("would change nothing".to_owned());
            }
            if self.remote.is_readable() && *printed != lines {
                for line in &lines {
                    let _ = writeln!(io::stdout(), "fleet {}: {line}", self.name);
                }
                *printed = lines;
            }
            return false;
        }
        let Some((change, words)) = changes.into_iter().find(|(change, _)| self.remote.allows(change)) else {
            return false;
        };
        if fresh && self.remote.send(change).await {
            tracing::info!(wanted, "asked Azure to {words}");
        }
        !fresh
    }

    async fn decision(&self, anew: bool) -> Result<Status, String> {
        let trigger = self.service.find(&self.settings.workload).map_err(|error| error.to_string())?;
        let set = self.remote.shown.as_ref().filter(|_| self.remote.is_readable()).map(|shown| &shown.set);
        *trigger.workload.feed.platform.lock() = Some(self.settings.rules.platform(set));
        let status = if anew { trigger.sample().await } else { trigger.status().await };
        let status = status.map_err(|error| error.to_string())?;
        match &status.failure {
            Some(failure) => Err(failure.to_string()),
            None => Ok(status),
        }
    }

    /// Logs each problem when it appears.
    fn publish(&self, report: FleetReport) {
        let mut fleets = self.service.fleets.lock();
        let before = fleets.get(&self.name).map_or(&[][..], |before| &before.problems);
        for problem in report.problems.iter().filter(|problem| !before.contains(problem)) {
            tracing::warn!("{problem}");
        }
        fleets.insert(self.name.clone(), report);
    }
}

fn demand(status: &Status) -> Demand<'_> {
    let decision = &status.decision;
    Demand {
        reading: &status.reading,
        workers: if decision.active { decision.desired_workers } else { 0 },
        ceiling: decision.ceiling.workers,
        startup_seconds: status.policy.startup_seconds.get().max(status.estimate.startup_seconds.unwrap_or(0.0)),
    }
}

/// Growth first, each with its words.
fn changes(plan: &Plan<'_>) -> Vec<(Change, String)> {
    let grow = plan.grow.map(|growth| {
        let words = match growth.by {
            0 => format!("try again for a capacity of {}", growth.capacity),
            by => format!("grow by {by}, to a capacity of {}", growth.capacity),
        };
        (Change::Capacity(growth.capacity), words)
    });
    let delete = (!plan.delete.is_empty()).then(|| {
        let names: Vec<_> = plan.delete.iter().map(ToString::to_string).collect();
        (Change::Delete(plan.delete.iter().copied().cloned().collect()), format!("delete {}", names.join(", ")))
    });
    grow.into_iter().chain(delete).collect()
}
