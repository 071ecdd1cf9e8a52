//! Where one workload's samples arrive, and its status is had.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use super::{
    Admitted, FIRST_POLL_SECONDS, Group, HealthReport, Journal, Number, Owners, Period, Point, Status, epoch,
    group::QuotaShares, health::Announcer, journal::Summary, now, status::StatusContext, timeline::Timeline,
};
use crate::{
    control::{
        Allowance, Condition, Platform, Policy, RateLimit, Use,
        state::{Context, State, Workers},
        totals::Unsaved,
    },
    engine::catalog::Spec,
    model::{Cause, ReadError, Reading, unix_seconds},
    platforms::kubernetes::PodSet,
    sources::store::Lag,
};

/// A list of queues is renewed every few seconds at best, whatever `maxStaleSeconds` says.
const TOLERATED_LISTING_SECONDS: f64 = 5.0;
const OLD_LISTING: &str = "the list of queues that match is older than maxStaleSeconds, since the store takes that long to \
                           search: name the queues, or raise maxStaleSeconds";

pub struct Feed {
    /// A trigger's workload gives its name up when the trigger is edited.
    name: RwLock<Arc<str>>,
    pub spec: Arc<Spec>,
    pub(super) state: Mutex<State>,
    pub(super) unsaved: Mutex<Unsaved>,
    pub(super) admitted: Mutex<Admitted>,
    /// The workload's quota group, and its index among that group's members.
    group: RwLock<(Weak<Group>, usize)>,
    /// The pods that admission counts as the workload's workers.
    pub pods: Option<Arc<PodSet>>,
    /// Sent after each reading or probe that worked.
    pub activity: watch::Sender<bool>,
    /// Set while its probe costs the store much.
    pub cost_warning: Mutex<Option<String>>,
    pub owners: Owners,
    announcer: Mutex<Announcer>,
    /// What `drive` sees of its fleet, or what a manifest says of it.
    pub platform: Mutex<Option<Platform>>,
    standing: Mutex<Standing>,
    journal: Arc<Journal>,
    decided: Mutex<Option<Summary>>,
    timeline: Mutex<Timeline>,
}

/// Whether the platform has been given a metric for a workload.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    New,
    /// Its part of a quota went to another trigger, which has yet to be given a smaller one.
    Latecomer,
    Answered,
}

/// The divisor of a `Value` metric.
#[derive(Clone, Copy)]
pub enum Divisor {
    Queue,
    /// Counted for this very call, or not at all.
    Pods(Option<u32>),
}

impl Feed {
    /// It takes over the estimates of the workload `before`, if that read the same queue.
    pub fn new(
        name: Arc<str>,
        spec: Arc<Spec>,
        pods: Option<Arc<PodSet>>,
        journal: &Arc<Journal>,
        before: Option<&Self>,
    ) -> Self {
        let before = before.filter(|before| before.spec.queue_id == spec.queue_id);
        Self {
            name: RwLock::new(name),
            spec,
            state: Mutex::new(before.map(|before| before.state.lock().successor()).unwrap_or_default()),
            unsaved: Mutex::new(before.map(|before| before.unsaved.lock().clone()).unwrap_or_default()),
            admitted: Mutex::new(before.map(|before| *before.admitted.lock()).unwrap_or_default()),
            group: RwLock::default(),
            pods,
            activity: watch::Sender::new(false),
            cost_warning: Mutex::default(),
            owners: Owners::default(),
            announcer: Mutex::new(before.map(|before| *before.announcer.lock()).unwrap_or_default()),
            platform: Mutex::default(),
            standing: Mutex::new(Standing::New),
            journal: Arc::clone(journal),
            decided: Mutex::new(before.and_then(|before| *before.decided.lock())),
            timeline: Mutex::new(
                before.map_or_else(|| journal.empty_timeline.clone(), |before| before.timeline.lock().clone()),
            ),
        }
    }

    pub fn name(&self) -> Arc<str> {
        Arc::clone(&self.name.read())
    }

    pub fn timeline(&self, period: Period) -> Vec<Point> {
        self.timeline.lock().points(period)
    }

    pub fn rename(&self, name: Arc<str>) {
        *self.name.write() = name;
    }

    /// `None` takes it out of any group.
    pub fn join(&self, membership: Option<(&Arc<Group>, usize)>) {
        let state = self.state.lock();
        if let Some((group, place)) = membership {
            let policy = &self.spec.settings.policy;
            if let Ok(latest) = state.at(now(), f64::INFINITY, self.max_stale()) {
                group.take(place, Ok(&latest.decided.reading), latest.decided.at);
            }
            group.take_learned(place, state.learned(policy));
        }
        *self.group.write() = membership.map(|(group, place)| (Arc::downgrade(group), place)).unwrap_or_default();
    }

    pub fn answered(&self) {
        *self.standing.lock() = Standing::Answered;
    }

    /// A new replica meets a tenant's triggers one by one, and the first has been given all of the tenant's part. So
    /// that the first poll adds up to the quota, the others get theirs from their second call on.
    pub fn join_after<'a>(&self, mut others: impl Iterator<Item = &'a Self>) {
        let is_sibling = |other: &Self| {
            let shared = |used: &Use| other.spec.settings.quotas.iter().any(|other| other.quota == used.quota);
            other.spec.tenant == self.spec.tenant && self.spec.settings.quotas.iter().any(shared)
        };
        if now() < FIRST_POLL_SECONDS
            && others.any(|other| is_sibling(other) && *other.standing.lock() == Standing::Answered)
        {
            let standing = &mut *self.standing.lock();
            *standing = if *standing == Standing::New { Standing::Latecomer } else { *standing };
        }
    }

    fn group(&self) -> Option<(Arc<Group>, usize)> {
        let (group, place) = &*self.group.read();
        Some((group.upgrade()?, *place))
    }

    /// Whether it has a rate to learn: its own, or that of a quota that it uses.
    pub fn learns(&self) -> bool {
        self.spec.settings.policy.rate_limit == Some(RateLimit::Auto)
            || self.group().is_some_and(|(group, _)| group.spec.learns(&self.spec))
    }

    /// As it is seen, with the gaps filled from the keys.
    pub fn observed_platform(&self) -> Platform {
        let policy = &self.spec.settings.policy;
        let driven = *self.platform.lock();
        driven.or_else(|| self.owners.platform(policy)).map_or(policy.platform, |seen| seen.or(policy.platform))
    }

    pub fn has_changed_platform(&self) -> bool {
        let kind = self.observed_platform().kind;
        self.state.lock().platform().is_some_and(|decided_for| decided_for.kind != kind)
    }

    /// Its health while it has no usable reading.
    pub fn failed(&self, error: &dyn std::fmt::Display) -> HealthReport {
        let since = Number((epoch() + self.state.lock().failing_since().unwrap_or_else(now)).floor());
        let message =
            format!("The queue cannot be read, so the fleet keeps its size or goes to its fallback: {error}.");
        HealthReport { state: Condition::Failed, cause: None, since, message }
    }

    pub fn horizon(&self) -> Option<f64> {
        self.state.lock().horizon(&self.spec.settings.policy)
    }

    /// Gives whether the workload is active, if the read worked.
    pub async fn take(&self, sample: Result<Reading, ReadError>, lag: Lag) -> Option<bool> {
        let (sample, late) = match (sample, lag) {
            (Ok(reading), Lag::Behind(behind)) => {
                (Err(behind.error.clone()), behind.seconds().map(|age| (reading, age)))
            }
            (Ok(reading), _) if reading.listing_seconds > self.max_stale().max(TOLERATED_LISTING_SECONDS) => {
                (Err(ReadError::new(Cause::Lagging, OLD_LISTING)), None)
            }
            (sample, _) => (sample, None),
        };
        let (sample, group, policy) = (sample.map(Arc::new), self.group(), &self.spec.settings.policy);
        let at = now();
        if let Some((group, place)) = &group
            && group.take(*place, sample.as_ref(), at)
        {
            group.until_split().await;
        }
        let (QuotaShares { allowances, .. }, learns) = (self.part(), self.learns());
        let platform = self.observed_platform();
        let learned = {
            let mut state = self.state.lock();
            self.log(&state, sample.as_ref());
            let context = Context { policy, allowances: &allowances, learns, platform };
            match sample {
                Ok(reading) => drop(state.step(reading, at, context)),
                Err(error) => state.fail(error, at),
            }
            if let Some((reading, age)) = late {
                state.take_late(Arc::new(reading), at - age, context);
            }
            self.unsaved.lock().observe(epoch() + at, &state.counters());
            state.learned(policy)
        };
        if let Some((group, place)) = &group {
            group.take_learned(*place, learned);
        }

        let status = self.status(policy, Duration::MAX, self.own_divisor());
        let (state, cause) = status.as_ref().map_or((Condition::Failed, None), Status::condition);
        if self.announcer.lock().is_news(state, cause, at) {
            status
                .as_ref()
                .map_or_else(|error| self.failed(error), Status::health)
                .announce(&self.name(), &self.owners);
        }
        self.timeline.lock().record(status.as_ref().ok(), unix_seconds());
        let status = status.ok()?;
        self.journal.record(&status, &mut self.decided.lock());
        let active = status.decision.active;
        if status.is_stale() {
            // A throttle has run out, or a standby that is behind shows jobs.
            self.activity.send_if_modified(|was| active && !std::mem::replace(was, true));
            return None;
        }
        self.activity.send_replace(active);
        Some(active)
    }

    /// Changes only: a broken store is asked again every second.
    fn log(&self, state: &State, sample: Result<&Arc<Reading>, &ReadError>) {
        let subject = || format!("workload {}", self.name());
        match (sample, state.failure()) {
            (Err(error), before) if before != Some(error) => {
                tracing::warn!(subject = subject(), cause = error.cause.name(), %error, "read failed");
            }
            (Ok(_), Some(_)) => tracing::info!(subject = subject(), "reads work again"),
            _ => {}
        }
        // A warning whose figures or plurals have changed is the same one.
        let words = |warning: &String| {
            let is_figure = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit());
            warning
                .split(' ')
                .filter(|word| !is_figure(word))
                .map(|word| word.trim_end_matches('s'))
                .collect::<String>()
        };
        let known: Vec<_> = state.reading().iter().flat_map(|before| &before.warnings).map(words).collect();
        for warning in sample.iter().flat_map(|reading| &reading.warnings).filter(|new| !known.contains(&words(new))) {
            tracing::warn!(subject = subject(), "{warning}");
        }
    }

    pub fn own_divisor(&self) -> Divisor {
        if self.spec.settings.divides_by_pods(&self.spec.settings.policy) {
            Divisor::Pods(None)
        } else {
            Divisor::Queue
        }
    }

    /// From memory. It is stale unless a read has ended `within` that time.
    pub fn status(&self, policy: &Policy, within: Duration, divisor: Divisor) -> Result<Status, ReadError> {
        let latest = self.state.lock().at(now(), within.as_secs_f64(), self.max_stale())?;
        let ready_workers = match divisor {
            // The platform multiplies by today's ready pods, so yesterday's count as the divisor would inflate the fleet.
            Divisor::Queue => latest.decided.reading.ready_workers.filter(|_| latest.failure.is_none()),
            Divisor::Pods(pods) => pods,
        };
        let (QuotaShares { allowances, warnings: mut notes }, (workers, unknown)) = (self.part(), self.workers());
        notes.extend(unknown.into_iter().chain(self.cost_warning.lock().clone()));
        let around = StatusContext { allowances, learns: self.learns(), workers, ready_workers, notes, epoch: epoch() };
        Ok(Status::new(self.name(), Arc::clone(&self.spec), policy.clone(), latest, around))
    }

    fn max_stale(&self) -> f64 {
        self.spec.settings.max_stale.as_secs_f64()
    }

    fn part(&self) -> QuotaShares {
        let mut shares = self.group().map(|(group, place)| group.part(place)).unwrap_or_default();
        if *self.standing.lock() == Standing::Latecomer && now() < FIRST_POLL_SECONDS {
            shares.allowances.iter_mut().for_each(Allowance::withhold);
        }
        shares
    }

    /// Who counts the workers, and a warning if the pods should be known and are not.
    fn workers(&self) -> (Workers, Option<String>) {
        match self.pods.as_ref().map(|pods| pods.ready(self.spec.settings.max_stale)) {
            None => (Workers::Store, None),
            Some(Ok(pods)) => (Workers::Pods(Some(pods)), None),
            Some(Err(error)) => (Workers::Pods(None), Some(format!("admission cannot count the Ready pods: {error}"))),
        }
    }
}
